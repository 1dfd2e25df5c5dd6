"""Dividing the rows that histograms sum among the threads, and putting the results together.

All the rows are laid end to end and cut into jobs of equal cost. Only a node that a cut falls in
needs a second histogram, so there are fewer such extras than jobs:

    nodes    |  a  |        b        | c |   d   |
    pieces   |  a  | b |    b'   |b''| c |   d   |
    jobs     |    0    |    1    |       2       |
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.batch import NO_SIBLING, Histograms, count_jobs, part_of
from jtree_kernels.rule.records import Span
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import at, greater, lesser
from jtree_kernels.runtime.jit import inline, kernel

PIECE = np.dtype([("node", "i8"), ("start", "i8"), ("end", "i8"), ("extra", "i8")])
NO_EXTRA = -1  # otherwise the first bin of the piece's histogram among the extras
FEATURES_PER_JOB = 32
_BYTES_PER_ROW = 16  # of a histogram that are cleared in the time it takes to add a row to it


class Pieces(NamedTuple):
    list: Array  # PIECE, in order of node
    job_ends: Array


def most_jobs(n_threads: int, n_entries: int) -> int:
    return 8 * n_threads + (n_entries >> 22) + 1


@inline
def _spans_to_sum(node: Record, plan: Record, families: Array) -> tuple[Span, Span]:
    if plan.bits == 0 or plan.sibling != NO_SIBLING:
        return (0, 0), (0, 0)
    if plan.derived:
        return (families[node.parent, 0], node.start), (node.end, families[node.parent, 1])
    return (node.start, node.end), (0, 0)


@kernel
def cut_pieces(
    n_threads: int, nodes: Array, families: Array, planned: Histograms, cell_bytes: int, out: Pieces
) -> tuple[int, int, int]:
    """Return the numbers of jobs, of pieces and of extra bins."""
    n_slots, total, dearest = planned.features.shape[1], 0, 1
    for index in range(len(nodes)):
        size = planned.offsets[index, n_slots] - planned.offsets[index, 0]
        overhead = size * cell_bytes // (n_slots * _BYTES_PER_ROW)  # in rows
        for start, end in _spans_to_sum(nodes[index], planned.plans[index], families):
            total += end - start + overhead if end > start else 0
        dearest = greater(dearest, overhead)
    # Several jobs a thread even out their speeds, where the extras cost little.
    n_jobs = n_threads * lesser(total // (n_threads * 32 * dearest) + 1, 8) if n_threads > 1 else 1
    n_jobs = -(-lesser(n_jobs, (total * n_slots >> 13) + 1) // -(-n_slots // FEATURES_PER_JOB))
    n_jobs = lesser(greater(n_jobs, (total >> 22) + 1), len(out.job_ends))
    job, n_pieces, n_extra, done = 0, 0, 0, 0
    for index in range(len(nodes)):
        size, first = planned.offsets[index, n_slots] - planned.offsets[index, 0], n_pieces
        overhead = size * cell_bytes // (n_slots * _BYTES_PER_ROW)
        for start, end in _spans_to_sum(nodes[index], planned.plans[index], families):
            done += overhead if end > start else 0
            while start < end:
                room = total * (job + 1) // n_jobs - done
                n = end - start if room >= end - start - overhead else room
                if n > overhead or n == end - start:
                    piece = out.list[n_pieces]
                    piece.node, piece.start, piece.end = index, start, start + n
                    piece.extra = NO_EXTRA if n_pieces == first else n_extra
                    n_extra += 0 if n_pieces == first else size
                    start, done, n_pieces = start + n, done + n, n_pieces + 1
                if start < end:
                    out.job_ends[job], job = n_pieces, job + 1
    out.job_ends[job] = n_pieces
    return job + 1, n_pieces, n_extra


@inline
def _add_extras(
    job: int, thread: int, n_jobs: int, width: int, pieces: Array, extras: Array, out: Histograms
) -> None:
    """The same part of every node's cells."""
    for piece in pieces:
        if piece.extra != NO_EXTRA:
            first, last = out.offsets[piece.node, 0], out.offsets[piece.node, out.features.shape[1]]
            start, end = part_of((last - first) * width, job, n_jobs)
            cells, extra = at(out.cells, first * width), at(extras, piece.extra * width)
            for i in range(start, end):
                cells[i] += extra[i]


@inline
def _derive(
    job: int,
    thread: int,
    n_jobs: int,
    width: int,
    nodes: Array,
    parents: Histograms,
    out: Histograms,
) -> None:
    """The parent's cells, merged if they are finer, less those of the rest of the family."""
    start, end = part_of(out.features.size, job, n_jobs)
    for pair in range(start, end):
        index, slot = divmod(pair, out.features.shape[1])
        plan, parent = out.plans[index], nodes[index].parent
        if not plan.derived:
            continue
        first, above = out.offsets[index, slot], parents.offsets[parent, slot]
        n_bins, other = out.offsets[index, slot + 1] - first, plan.sibling
        ratio = (parents.offsets[parent, slot + 1] - above) // n_bins
        cells, whole = at(out.cells, first * width), at(parents.cells, above * width)
        rest = at(out.cells, out.offsets[index if other == NO_SIBLING else other, slot] * width)
        for i in range(n_bins * width if ratio == 1 else 0):
            cells[i] = whole[i] - rest[i]
        for bin in range(n_bins if ratio > 1 else 0):
            for k in range(width):
                total = -rest[bin * width + k]
                for part in range(ratio):
                    total += whole[(bin * ratio + part) * width + k]
                cells[bin * width + k] = total


@kernel
def complete_histograms(
    board: Board,
    width: int,
    nodes: Array,
    pieces: Array,
    extras: Array,
    parents: Histograms,
    out: Histograms,
) -> None:
    n_jobs = count_jobs(board, len(extras)) if len(extras) else 0
    run_in_ranges(board, n_jobs, _add_extras, (n_jobs, width, pieces, extras, out))
    n_jobs = count_jobs(board, len(out.cells) // 4)
    run_in_ranges(board, n_jobs, _derive, (n_jobs, width, nodes, parents, out))
