"""Building the histograms of a batch of large nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.batch import DeviceBatch, cut_into_pieces
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import MAX_WIDE_THREADS, QUAD, RANGE
from jtree_kernels.cuda.rows.histogram_plan import Plans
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


def _share_out(problem: DeviceProblem, n_bins: int) -> tuple[int, int]:
    """How many slots a block takes together, and the 32-bit words of shared memory for each."""
    n_bins, room = max(n_bins, problem.most_shared_levels), 2 * problem.gpu.all_shared_words
    n_ints = (n_bins + 1) * problem.ints_per_bin if n_bins <= problem.most_shared_bins else 1
    n_together = 1 if problem.rule["random_cuts"] else QUAD
    while n_together * n_ints > room:
        n_together //= 2
    return n_together, n_ints


def build_histograms(batch: DeviceBatch, search: Group, codes: Group, plans: Plans) -> Histograms:
    problem, memory = batch.problem, batch.problem.memory
    size = min(_PIECES_PER_BLOCK * limits.PIECE_SIZE, _MOST_PER_BLOCK)
    own_plans, own_pieces = memory.upload_all(plans.records, cut_into_pieces(batch.on_host, size))
    pieces = batch.nodes.but(pieces=own_pieces, n_pieces=own_pieces.size)
    histograms = Group(
        "Histograms",
        cells=memory.zeros(plans.n_cells * (problem.width + 1), np.int64),
        parents=batch.parents and batch.parents.cells,
        plans=own_plans,
        ahead=problem.ahead if problem.n_slots == problem.n_features else None,
    )
    if problem.rule["random_cuts"]:
        _draw_cuts(batch, search, pieces)
    n_together, n_ints = _share_out(problem, 1 << plans.most_bits)
    shape = Shape(
        own_pieces.size * -(-problem.n_slots // n_together),
        threads_for(min(batch.largest, size), per_thread=8, most=MAX_WIDE_THREADS),
        (n_together * n_ints + 1) // 2,
    )
    sizes = {"n_together": n_together, "n_ints": n_ints}
    pairs = {"search": search, "histograms": histograms}
    batch.launch("build_histograms", shape, nodes=pieces, codes=codes, **sizes, **pairs)
    n_bins = max(1 << plans.most_bits, problem.max_levels)
    shape = Shape(search["cuts"].size, threads_for(n_bins, per_thread=2, most=MEDIUM_BLOCK))
    batch.launch("accumulate_histograms", shape, **pairs)
    if plans.n_derived:
        batch.launch("subtract_histograms", shape, **pairs)
    return Histograms(histograms, codes, plans.records, plans.n_cells, pieces)
