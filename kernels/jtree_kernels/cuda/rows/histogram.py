"""Building the histograms of a batch of large nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.batch import DeviceBatch
from jtree_kernels.cuda.records import MAX_WIDE_THREADS, RANGE
from jtree_kernels.cuda.rows.entries import in_pieces
from jtree_kernels.cuda.rows.histogram_plan import count_cells, ints_per_bin
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, Shape, thread_each, threads_for

_PIECES_PER_BLOCK = 4  # so that clearing and merging a block's histogram costs little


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


def build_histograms(batch: DeviceBatch, search: Group, codes: Group, plans: Array) -> Histograms:
    problem, memory = batch.problem, batch.problem.memory
    n_cells = count_cells(problem, plans["bits"])
    plans["first_cell"] = n_cells.cumsum() - n_cells
    histograms = Group(
        "Histograms",
        cells=memory.zeros(n_cells.sum() * (problem.width + 1), np.int64),
        parents=batch.parents and batch.parents.cells,
        plans=memory.upload(plans),
        ahead=problem.ahead if problem.n_slots == problem.n_features else None,
    )
    size = _PIECES_PER_BLOCK * limits.PIECE_SIZE
    pieces = in_pieces(memory, batch.nodes, batch.on_host, size)
    if problem.rule["random_cuts"]:
        _draw_cuts(batch, search, pieces)
    # Features with too many levels for shared memory must not take it from the others.
    n_bins = np.append(problem.n_levels, 1 << int(plans["bits"].max())).astype(np.int64)
    ints = (n_bins + 1) * ints_per_bin(problem)
    n_ints = int(ints.max(initial=0, where=ints <= 2 * problem.gpu.shared_words))
    block = threads_for(min(batch.largest, size), per_thread=16, most=MAX_WIDE_THREADS)
    shape = Shape(pieces["n_pieces"] * problem.n_slots, block, (n_ints + 1) // 2)
    pairs = {"search": search, "histograms": histograms}
    batch.launch("build_histograms", shape, nodes=pieces, codes=codes, n_ints=n_ints, **pairs)
    shape = Shape(search["cuts"].size, threads_for(n_bins.max(), per_thread=2, most=MEDIUM_BLOCK))
    batch.launch("accumulate_histograms", shape, **pairs)
    if (plans["parent_cell"] >= 0).any():
        batch.launch("subtract_histograms", shape, **pairs)
    return Histograms(histograms, codes, plans, int(n_cells.sum()), pieces)
