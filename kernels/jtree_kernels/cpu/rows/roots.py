"""The entries of a tree's root, or of the roots of a grove with its bootstraps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Grove, Sample
from jtree_kernels.cpu.rows.dense import DenseStore, Tools
from jtree_kernels.cpu.rows.partition import blank_entries
from jtree_kernels.rule.chances import Chances, add_draws_by_chance, guide_to
from jtree_kernels.rule.records import Entries
from jtree_kernels.rule.resampling import add_draws
from jtree_kernels.runtime.intrinsics import at, pointers
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.primitives import clear

_ROWS_PER_JOB = 2**18  # of numbering them


def _with_weights(
    tools: Tools, sample: Sample, rows: Array, targets: Array, weights: Array | None
) -> Entries:
    if tools.problem.criterion.shares:
        shares = np.ones(len(targets) // sample.targets.shape[1])
        return Entries(
            rows, targets, shares if weights is None else np.asarray(weights, float), shares
        )
    if weights is not None and sample.are_counts:
        weights = weights.astype(np.int32, copy=False)
    return Entries(rows, targets, np.empty(0) if weights is None else weights, np.empty(0))


def _number_rows(tools: Tools, numbers: Array) -> Array:
    first = np.arange(_ROWS_PER_JOB, dtype=np.int32)

    def number_rows(start: int, end: int) -> None:
        np.add(first[: end - start], start, out=numbers[start:end])

    tools.team.each_range(len(numbers), _ROWS_PER_JOB, number_rows)
    return numbers


def store_sample(tools: Tools, sample: Sample) -> DenseStore:
    n, rows = len(sample.targets), sample.rows
    if rows is None:
        rows = np.arange(n if n <= _ROWS_PER_JOB else 0, dtype=np.int32)
    entries = _with_weights(tools, sample, rows, sample.targets.ravel(), sample.weights)
    if len(rows) == n:
        return DenseStore(tools, entries)
    if not tools.has_halves:
        return DenseStore(
            tools, entries._replace(rows=_number_rows(tools, tools.flat(n, np.int32)))
        )
    halves = blank_entries(tools.problem.criterion, entries, 2 * n, tools.flat)
    rows = _number_rows(tools, halves.rows[n:])  # which is free until the root's grandchildren come
    return DenseStore(tools, entries._replace(rows=rows), halves=halves)


class _Drawing(NamedTuple):
    seeds: Array
    n_draws: int
    counts: Array  # of the tree at hand


@kernel
def _draw_entries(
    drawing: _Drawing, chances: Chances | None, whole: Entries, drawn: Entries, ends: Array
) -> None:
    """`ends` has, for each tree, where its entries end and the most draws of one row."""
    seeds, n_draws, counts = drawing
    source, target, n_rows, end = pointers(whole), pointers(drawn), len(counts), 0
    n_outputs = len(whole.targets) // n_rows
    for tree in range(len(seeds)):
        clear(at(counts, 0), n_rows)
        if chances is None:
            add_draws(seeds[tree], n_draws, counts)
        else:
            add_draws_by_chance(seeds[tree], n_draws, chances, counts)
        for i in range(n_rows):
            target.rows[end], target.weights[end] = source.rows[i], counts[i]
            target.targets[end * n_outputs] = source.targets[i * n_outputs]
            for output in range(1, n_outputs):
                target.targets[end * n_outputs + output] = source.targets[i * n_outputs + output]
            end += counts[i] > 0
        most = 0
        for count in counts:
            most = max(most, count)
        ends[tree, 0], ends[tree, 1] = end, most


def store_grove(tools: Tools, sample: Sample, grove: Grove) -> tuple[DenseStore, Array, Array]:
    """With each root's size, and whether it drew all its rows equally often."""
    (n, n_outputs), n_trees = sample.targets.shape, len(grove.seeds)
    rows = np.arange(n, dtype=np.int32) if sample.rows is None else sample.rows
    whole = Entries(rows, sample.targets.ravel(), np.empty(0), np.empty(0))
    if not grove.n_draws:
        weights = None if sample.weights is None else np.tile(sample.weights, n_trees)
        copies = np.tile(rows, n_trees), np.tile(whole.targets, n_trees), weights
        store = DenseStore(tools, _with_weights(tools, sample, *copies))
        return store, np.full(n_trees, n), np.zeros(n_trees, np.bool_)
    room, ends = n_trees * min(n, grove.n_draws) + 1, np.empty((n_trees, 2), np.int64)
    targets = tools.flat(room * n_outputs, whole.targets.dtype)
    drawn = Entries(tools.flat(room, np.int32), targets, tools.flat(room, np.int32), whole.shares)
    seeds, counts = np.array(grove.bootstrap_seeds, np.int64), tools.flat(n, np.int32)
    chances = None if grove.ends is None else Chances.of(grove.ends, guide_to(grove.ends))
    _draw_entries(_Drawing(seeds, grove.n_draws, counts), chances, whole, drawn, ends)
    end, sizes = ends[-1, 0], np.diff(ends[:, 0], prepend=0)
    parts = drawn.rows[:end], targets[: end * n_outputs], drawn.weights[:end]
    entries = _with_weights(tools, sample.as_drawn(grove.n_draws), *parts)
    return DenseStore(tools, entries), sizes, sizes * ends[:, 1] == grove.n_draws
