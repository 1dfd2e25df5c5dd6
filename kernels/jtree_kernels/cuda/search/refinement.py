"""From histograms to exact cuts: score the edges, bound the bins, and sort what remains."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cuda.batch import DeviceBatch
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import CUT, END_CELLS, GATHERING, MAX_THREADS, QUAD, SEGMENT
from jtree_kernels.cuda.rows.histogram import Histograms
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import (
    MEDIUM_BLOCK,
    SMALL_BLOCK,
    Shape,
    run_words,
    sort_tile,
    thread_each,
    threads_for,
)
from jtree_kernels.cuda.search.scan import scan_block
from jtree_kernels.rule.constants import BY_C45

_CELLS_PER_SEGMENT = 8  # a first guess at their number: bounds usually leave far fewer
_KEY_BYTES = 12  # with its id
_MOST_ROUNDS = 4  # over one feature of one node: every round passes over the entries again
_BUCKET_BITS = range(8, 2, -1)  # of a long segment: the first whose cells fit shared memory
_NARROWED_TILES = 4  # times LONG_SEGMENT: few segments stay longer, and those are sorted in tiles


def search_bins(batch: DeviceBatch, search: Group, histograms: Histograms) -> None:
    """Write each numeric pair's best cut, unless its node's floor shows that it cannot win."""
    memory, n_pairs = batch.problem.memory, search["cuts"].size
    flags = memory.zeros(2 * n_pairs + batch.n_nodes, np.int32)
    segments = Group(
        "Segments",
        rankings=memory.zeros(n_pairs, np.int64),
        in_pair=flags.part(0, n_pairs),
        tops=flags.part(n_pairs, 2 * n_pairs),
        leads=flags.part(2 * n_pairs),
    )
    n_bins = 1 << int(histograms.plans["bits"].max())
    shape = Shape(n_pairs, threads_for(n_bins, per_thread=2, most=MEDIUM_BLOCK))
    pairs = {"search": search, "codes": histograms.codes, "histograms": histograms.packed}
    batch.launch("score_edges", shape, **pairs, segments=segments)
    if batch.problem.rule["random_cuts"]:
        return
    segments = segments.but(of_cell=memory.empty(histograms.n_cells, np.int32), capacity=-1)
    n_segments = histograms.n_cells // _CELLS_PER_SEGMENT
    while segments["capacity"] < n_segments:
        counters = memory.zeros(1, GATHERING)
        segments = segments.but(all=memory.empty(n_segments, SEGMENT), capacity=n_segments)
        batch.launch("bound_bins", shape, **pairs, segments=segments, gathering=counters)
        gathering = memory.download(counters)[0][0]
        n_segments = int(gathering["n_segments"])
    if n_segments:
        _refine(batch, search, histograms, segments, gathering)


def _bucket_words(problem: DeviceProblem, bits: int) -> int:
    return problem.width + (problem.width + 1) * ((1 << bits) + END_CELLS)


def _bucket_bits(problem: DeviceProblem, longest: int) -> int:
    """0 if segments are to be sorted whole. C4.5 must count all their cuts."""
    if longest <= limits.LONG_SEGMENT or problem.rule["selection"] == BY_C45:
        return 0
    room = problem.gpu.shared_words // 3
    return next((bits for bits in _BUCKET_BITS if _bucket_words(problem, bits) <= room), 0)


def _refine(
    batch: DeviceBatch, search: Group, histograms: Histograms, segments: Group, gathering: Record
) -> None:
    problem, memory, pieces = batch.problem, batch.problem.memory, histograms.long_pieces
    n_segments, n_entries, largest = gathering.tolist()
    per_round = max(problem.budget // _KEY_BYTES, batch.largest // _MOST_ROUNDS)
    room = min(n_entries, per_round + largest)
    bits = _bucket_bits(problem, largest)
    segments = segments.but(
        cuts=memory.empty(n_segments, CUT),
        befores=memory.empty(n_segments * problem.width, np.int64) if bits else None,
        keys=memory.empty(room, np.int64),
        ids=memory.empty(room, np.int32),
    )
    per_quad = Shape(
        pieces["n_pieces"] * -(-problem.n_slots // QUAD), threads_for(batch.largest, per_thread=16)
    )
    narrowing_block = threads_for(largest, per_thread=8, most=SMALL_BLOCK)
    per_segment = Shape(n_segments, narrowing_block, _bucket_words(problem, bits))
    to_sort = min(largest, _NARROWED_TILES * limits.LONG_SEGMENT) if bits else largest
    block, sums = scan_block(problem, to_sort, SMALL_BLOCK if bits else MAX_THREADS)
    tile = sort_tile(to_sort, problem.gpu.shared_words - sums)
    shape, scratch = memory.with_scratch(Shape(n_segments, block, sums + run_words(tile)))
    for start in range(0, n_entries, per_round):
        segments = segments.but(round_start=start, round_end=start + per_round)
        own = {"search": search, "histograms": histograms.packed, "segments": segments}
        batch.launch("gather_segments", per_quad, **own, nodes=pieces, codes=histograms.codes)
        if bits:
            sizes = {"longest": limits.LONG_SEGMENT, "most_bits": bits}
            batch.launch("narrow_segments", per_segment, **own, **sizes)
        batch.launch(
            "refine_segments", shape, **own, n_segments=n_segments, tile=tile, scratch=scratch
        )
    shape = thread_each(n_segments)
    batch.launch("adopt_refined", shape, search=search, segments=segments, n_segments=n_segments)
