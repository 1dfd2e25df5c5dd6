"""Building the histograms of a batch of large nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.batch import DeviceBatch, cut_into_pieces
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import MAX_WIDE_THREADS, QUAD, RANGE
from jtree_kernels.cuda.rows.histogram_plan import count_cells, ints_per_bin
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, Shape, thread_each, threads_for

# Many, so that clearing and merging a block's histogram costs little; but counts have 16 bits.
_PIECES_PER_BLOCK, _MOST_PER_BLOCK = 7, 2**16 - 1


class Histograms(NamedTuple):
    packed: Group
    codes: Group
    plans: Array
    n_cells: int
    long_pieces: Group  # the batch's Nodes, in pieces as long as a histogram's


def _draw_cuts(batch: DeviceBatch, search: Group, pieces: Group) -> None:
    n_pairs = search["cuts"].size
    ranges = batch.problem.memory.zeros(n_pairs, RANGE)
    shape = batch.per_piece()._replace(grid=pieces["n_pieces"] * search["n_slots"])
    batch.launch("find_ranges", shape, nodes=pieces, search=search, ranges=ranges)
    batch.launch("draw_boundaries", thread_each(n_pairs), search=search, ranges=ranges)


def _share_out(problem: DeviceProblem, n_bins: Array) -> tuple[int, int]:
    """How many slots a block takes together, and the 32-bit words of shared memory for each."""
    ints, room = (n_bins + 1) * ints_per_bin(problem), 2 * problem.gpu.all_shared_words
    # Features with too many levels for shared memory must not take it from the others.
    n_ints = int(ints.max(initial=1, where=ints <= room))
    n_together = 1 if problem.rule["random_cuts"] else QUAD
    while n_together * n_ints > room:
        n_together //= 2
    return n_together, n_ints


def build_histograms(batch: DeviceBatch, search: Group, codes: Group, plans: Array) -> Histograms:
    problem, memory = batch.problem, batch.problem.memory
    n_cells = count_cells(problem, plans["bits"])
    plans["first_cell"] = n_cells.cumsum() - n_cells
    size = min(_PIECES_PER_BLOCK * limits.PIECE_SIZE, _MOST_PER_BLOCK)
    own_plans, own_pieces = memory.upload_all(plans, cut_into_pieces(batch.on_host, size))
    pieces = batch.nodes.but(pieces=own_pieces, n_pieces=own_pieces.size)
    histograms = Group(
        "Histograms",
        cells=memory.zeros(n_cells.sum() * (problem.width + 1), np.int64),
        parents=batch.parents and batch.parents.cells,
        plans=own_plans,
        ahead=problem.ahead if problem.n_slots == problem.n_features else None,
    )
    if problem.rule["random_cuts"]:
        _draw_cuts(batch, search, pieces)
    n_bins = np.maximum(problem.n_levels, 1 << int(plans["bits"].max()), dtype=np.int64)
    n_together, n_ints = _share_out(problem, n_bins)
    shape = Shape(
        own_pieces.size * -(-problem.n_slots // n_together),
        threads_for(min(batch.largest, size), per_thread=8, most=MAX_WIDE_THREADS),
        (n_together * n_ints + 1) // 2,
    )
    sizes = {"n_together": n_together, "n_ints": n_ints}
    pairs = {"search": search, "histograms": histograms}
    batch.launch("build_histograms", shape, nodes=pieces, codes=codes, **sizes, **pairs)
    shape = Shape(search["cuts"].size, threads_for(n_bins.max(), per_thread=2, most=MEDIUM_BLOCK))
    batch.launch("accumulate_histograms", shape, **pairs)
    if (plans["parent_cell"] >= 0).any():
        batch.launch("subtract_histograms", shape, **pairs)
    return Histograms(histograms, codes, plans, int(n_cells.sum()), pieces)
