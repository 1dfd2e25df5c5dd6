"""Searching categorical features, in nodes of any size."""

from __future__ import annotations

from jtree_kernels.cuda.batch import DeviceBatch
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.rows.histogram import Histograms
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import Shape, run_words
from jtree_kernels.cuda.search.scan import scan_block

_WORDS_PER_LEVEL = 3  # beside its sums: a key, and its order, number and side
_MOST_SUBSET_BITS = 9  # trying every subset of a dozen levels keeps a few warps busy too


def level_words(problem: DeviceProblem, n_levels: int, n_threads: int) -> int:
    """Of the Levels that so many threads work on."""
    return problem.width * (n_threads + 1) + n_levels * (problem.width + _WORDS_PER_LEVEL)


def search_levels(
    batch: DeviceBatch, search: Group, histograms: Histograms | None, *, listing: bool = False
) -> None:
    """Search the categorical pairs or, if `listing`, list the picked ones' levels in the tree."""
    problem, n_entries = batch.problem, 0 if histograms else batch.largest
    n_levels = min(problem.max_levels, batch.largest)
    n_subsets = 1 << min(n_levels - 1, _MOST_SUBSET_BITS)
    block, _ = scan_block(problem, max(n_entries, n_levels, n_subsets))
    words = problem.width + run_words(n_entries) + level_words(problem, n_levels, block)
    n_jobs = search["picks" if listing else "cuts"].size
    shape, scratch = problem.memory.with_scratch(Shape(n_jobs, block, words))
    batch.launch(
        "search_levels",
        shape,
        search=search,
        histograms=histograms.packed if histograms else Group("Histograms"),
        listed=batch.counts if listing else None,
        capacity=Group("Capacity", n_entries=n_entries, n_levels=n_levels),
        scratch=scratch,
    )
