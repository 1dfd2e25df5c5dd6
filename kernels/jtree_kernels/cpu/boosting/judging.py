"""From a node's rows to its best cut, and its sibling's, divided among the threads.

A job takes some features. If there are too few to go round, the rows are first summed in pieces.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.boosting.codes import PANEL
from jtree_kernels.cpu.boosting.histograms import Piece, Summands, Tile, add_piece, complete_sums
from jtree_kernels.cpu.boosting.search import (
    Scratch,
    search_subsets,
    search_thresholds,
    settle_threshold,
)
from jtree_kernels.cpu.boosting.vectors import run_sums
from jtree_kernels.rule.boosting.gains import Whole
from jtree_kernels.rule.boosting.interface import Bins
from jtree_kernels.rule.boosting.records import CELL, GRADIENT, MASS
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, own
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.runtime.team import Board, is_cancelled, run_jobs, team_size

NOBODY = -1
JOBS_PER_THREAD = 4
_STRIPS_PER_PIECE = 16  # at most, which bounds the memory of the pieces
_LEAST_PIECE = 1024  # rows
_LEAST_JOB = 1500  # cells added to or searched
_LONGEST_PIECE = 2**22  # rows between two looks for Ctrl-C


class Judging(NamedTuple):
    """All that the jobs read and write."""

    summands: Summands
    bins: Bins
    nodes: Array
    histograms: Array  # (slots, cells x CELL); a node's are running sums, feature by feature
    pieces: Array  # histograms for the pieces after the first
    least_piece: int  # rows, which must outweigh clearing and merging its cells
    allowed: Array  # (2, features): whether the node, and its sibling, may use each
    found: Array  # (jobs, 2) BEST_CUT
    tiles: Tile
    scratch: Scratch


class _Task(NamedTuple):
    node: int
    sibling: int  # whose slot holds the parent's histogram; or NOBODY
    n_rows: int
    n_pieces: int
    n_groups: int  # of features
    is_summed: bool


def plan_pieces(codes: Any, bins: Bins, n_threads: int) -> tuple[int, int]:
    """The most pieces of a node, and the fewest rows of one."""
    if codes.is_sparse:
        n_stored = int(codes.row_starts[-1]) + 1
        least = max(_LEAST_PIECE // 8, bins.n_cells * codes.n_rows // n_stored)
        return max(1, min(n_threads, codes.n_rows // least)), least
    n_features = len(bins.features)
    n_groups = -(-n_features // (_STRIPS_PER_PIECE * codes.strip_width))
    return max(1, n_threads // n_groups), max(_LEAST_PIECE, 3 * bins.n_cells // n_features)


@inline
def _count_strips(summands: Summands) -> int:
    return -(-len(summands.features) // summands.codes.strip_width)


@inline
def _group_of(summands: Summands, group: int, n_groups: int) -> tuple[int, int]:
    n_strips, width = _count_strips(summands), summands.codes.strip_width
    end = lesser((group + 1) * n_strips // n_groups * width, len(summands.features))
    return group * n_strips // n_groups * width, end


@inline
def _end_of_panel(summands: Summands, first: int, end: int) -> int:
    width = summands.codes.panel_width
    return lesser((first // width + 1) * width, end)


@inline
def _cells_of(judging: Judging, task: _Task, piece: int) -> Pointer:
    length = judging.histograms.shape[1]
    if piece:
        return at(judging.pieces, (piece - 1) * length)
    return at(judging.histograms, judging.nodes[task.node].slot * length)


@subroutine
def _sum_panel(
    board: Board, thread: int, judging: Judging, task: _Task, piece: int, span: tuple[int, int]
) -> None:
    summands, cells = judging.summands, _cells_of(judging, task, piece)
    first_cell, last = summands.features[span[0]].first_cell, summands.features[span[1] - 1]
    end_cell = last.first_cell + last.n_bins + 1 + (span[1] == len(summands.features))
    clear(at(cells, CELL * first_cell), CELL * (end_cell - first_cell))
    depth, end = judging.nodes[task.node].depth, (piece + 1) * task.n_rows // task.n_pieces
    for start in range(piece * task.n_rows // task.n_pieces, end, _LONGEST_PIECE):
        if not is_cancelled(board, thread):
            rows = Piece(task.node, depth, start, lesser(start + _LONGEST_PIECE, end))
            add_piece(summands.codes, summands, rows, span, own(judging.tiles, thread), cells)


@inline
def _sum_piece(job: int, thread: int, board: Board, judging: Judging, task: _Task) -> None:
    piece, group = divmod(job, task.n_groups)
    first, end = _group_of(judging.summands, group, task.n_groups)
    while first < end:
        span = first, _end_of_panel(judging.summands, first, end)
        _sum_panel(board, thread, judging, task, piece, span)
        first = span[1]


@inline
def _total_of(judging: Judging, task: _Task) -> tuple[int, int]:
    """The cell after the last feature's, in which a sparse table sums all the rows."""
    last, gradient, mass = judging.summands.features[-1], 0, 0
    for piece in range(task.n_pieces):
        cell = at(_cells_of(judging, task, piece), CELL * (last.first_cell + last.n_bins + 1))
        gradient, mass = gradient + cell[GRADIENT], mass + cell[MASS]
    return gradient, mass


@inline
def _accumulate(judging: Judging, task: _Task, index: int, total: tuple[int, int]) -> None:
    """Make the node's running sums from its pieces, and its sibling's from its parent's."""
    feature = judging.summands.features[index]
    start, n = CELL * feature.first_cell, CELL * (feature.n_bins + 1)
    cells = at(_cells_of(judging, task, 0), start)
    for piece in range(1, task.n_pieces):
        more = at(_cells_of(judging, task, piece), start)
        for i in range(n):
            cells[i] += more[i]
    run_sums(cells, feature.n_bins + 1)
    complete_sums(judging.summands.codes, index, cells, feature.n_bins + 1, total)
    if task.sibling != NOBODY:
        slot = judging.nodes[task.sibling].slot
        others = at(judging.histograms, slot * judging.histograms.shape[1] + start)
        for i in range(n):
            others[i] -= cells[i]


@inline
def _search(judging: Judging, node: Record, index: int, scratch: Scratch, best: Record) -> None:
    feature, units = judging.summands.features[index], judging.summands.units
    start = node.slot * judging.histograms.shape[1] + CELL * feature.first_cell
    cells = at(judging.histograms, start)
    last = at(cells, CELL * feature.n_bins)
    whole = Whole(last[GRADIENT], last[MASS], node.lowest, node.highest)
    if feature.is_categorical:
        is_better = search_subsets(units, whole, feature, cells, scratch, best)
    else:
        is_better = search_thresholds(units, whole, feature, cells, scratch, best)
        if is_better:
            settle_threshold(judging.bins, feature, cells, best)
    if is_better:
        best.feature = index


@inline
def _judge_group(job: int, thread: int, board: Board, judging: Judging, task: _Task) -> None:
    summands, scratch = judging.summands, own(judging.scratch, thread)
    judging.found[job, 0].gain = judging.found[job, 1].gain = 0.0
    (first, end), total = _group_of(summands, job, task.n_groups), _total_of(judging, task)
    while first < end:  # by panels, whose cells are still in the cache when they are searched
        span = first, _end_of_panel(summands, first, end)
        if not task.is_summed:
            _sum_panel(board, thread, judging, task, 0, span)
        for index in range(span[0], span[1]):
            _accumulate(judging, task, index, total)
            for which in range(1 if task.sibling == NOBODY else 2):
                if judging.allowed[which, index]:
                    node = judging.nodes[task.sibling if which else task.node]
                    _search(judging, node, index, scratch, judging.found[job, which])
        first = span[1]


@subroutine
def judge(
    board: Board, judging: Judging, node: int, sibling: int, n_rows: int, cuts: Array
) -> None:
    """Fill the slots and `cuts` of a node that has `n_rows`, and of its sibling."""
    n_threads, n_strips = team_size(board), _count_strips(judging.summands)
    n_pieces = greater(lesser(len(judging.pieces) + 1, n_rows // judging.least_piece), 1)
    work, is_sparse = judging.histograms.shape[1] // CELL, judging.summands.codes.is_sparse
    is_summed = n_pieces > 1 or is_sparse
    if is_summed:
        n_groups = 1 if is_sparse else lesser(greater(n_threads // n_pieces, 1), n_strips)
        task = _Task(node, sibling, n_rows, n_pieces, n_groups, False)
        run_jobs(board, n_pieces * n_groups, _sum_piece, (board, judging, task))
    else:
        work += n_rows * len(judging.summands.features) // 4
    n_each = lesser(greater(n_strips // (PANEL * n_threads), 1), JOBS_PER_THREAD)
    n_groups = greater(lesser(lesser(n_threads * n_each, n_strips), work // _LEAST_JOB), 1)
    task = _Task(node, sibling, n_rows, n_pieces, n_groups, is_summed)
    run_jobs(board, n_groups, _judge_group, (board, judging, task))
    for which in range(1 if sibling == NOBODY else 2):
        best = 0
        for job in range(1, n_groups):
            if judging.found[job, which].gain > judging.found[best, which].gain:
                best = job
        cuts[sibling if which else node] = judging.found[best, which]
