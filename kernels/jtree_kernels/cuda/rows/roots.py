"""The entries of the roots of one tree, or of a grove with its bootstraps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree_kernels.contract import Array, Grove, Sample
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import BAG
from jtree_kernels.cuda.rows.entries import blank_entries
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import find_gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, Shape, thread_each, threads_for
from jtree_kernels.cuda.storage.arrays import array_of, buffer_of


def _locate(memory: Memory, sample: Sample, n_threads: int) -> Group:
    given = {"rows": sample.rows, "targets": sample.targets, "weights": sample.weights}
    buffers = {k: buffer_of(memory, v, n_threads) for k, v in given.items() if v is not None}
    return Group("Sample", **buffers, n_rows=len(sample.targets))


def root_entries(problem: DeviceProblem, sample: Sample, n_threads: int, n_trees: int = 1) -> Group:
    """The whole sample for each tree, one after another."""
    n = n_trees * len(sample.targets)
    entries, located = blank_entries(problem, n), _locate(problem.memory, sample, n_threads)
    problem.launch(
        "open_entries", thread_each(n), p=problem.packed, sample=located, entries=entries
    )
    return entries


def _per_piece(n_trees: int, n_items: int) -> Shape:
    block = threads_for(n_items, per_thread=8, most=MEDIUM_BLOCK)
    return Shape(n_trees * -(-n_items // limits.PIECE_SIZE), block)


def count_draws(
    memory: Memory, seeds: Sequence[int], n_draws: int, n_rows: int, ends: Array | None
) -> tuple[Buffer, Buffer]:
    """How often each tree draws each row, as (trees, rows), and each tree's BAG."""
    counts, bags = memory.zeros(len(seeds) * n_rows, np.int32), memory.zeros(len(seeds), BAG)
    memory.gpu.launch(
        "count_draws",
        _per_piece(len(seeds), n_draws),
        seeds=memory.upload(np.asarray(seeds, np.int64)),
        n_draws=n_draws,
        n_rows=n_rows,
        ends=None if ends is None else buffer_of(memory, ends),
        piece_size=limits.PIECE_SIZE,
        counts=counts,
        bags=bags,
    )
    return counts, bags


def draw_one_tree(index: int, seed: int, n_draws: int, n_rows: int, ends: Array | None) -> Array:
    """Its counts as float64, on the GPU with this number."""
    memory = Memory(find_gpu(index))
    with memory.gpu.current():
        counts = count_draws(memory, [seed], n_draws, n_rows, ends)[0]
        floats = array_of(counts, (n_rows,)).astype(np.float64)
        memory.gpu.synchronize()
    return floats


def drawn_entries(
    problem: DeviceProblem, sample: Sample, grove: Grove, n_threads: int
) -> tuple[Group, Array]:
    """The rows that each tree draws, one tree after another, and each one's BAG."""
    memory, n_rows = problem.memory, len(sample.targets)
    counts, own_bags = count_draws(memory, grove.bootstrap_seeds, grove.n_draws, n_rows, grove.ends)
    (bags,) = memory.download(own_bags)
    ends = bags["n_entries"].cumsum()
    entries = blank_entries(problem, int(ends[-1]))
    problem.launch(
        "open_drawn_entries",
        _per_piece(len(bags), n_rows),
        p=problem.packed,
        sample=_locate(memory, sample, n_threads),
        counts=counts,
        piece_size=limits.PIECE_SIZE,
        cursors=memory.upload((ends - bags["n_entries"]).astype(np.int32)),
        entries=entries,
    )
    return entries, bags
