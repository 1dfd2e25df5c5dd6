"""Which rows each node has.

Rows are divided into shards of neighbours, and a row never leaves its shard. So a thread divides a
shard's part of a node by itself, in its cache. Children take their parent's range in the other
half:

    depth d       | . . . . . . . parent . . . . . . . |
    depth d + 1   | left ->                   <- right |

Each shard has two lists: the rows that the tree is grown on, and the passengers. Those were left
out of this round or are held out, and follow the splits only to get their scores.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import NO_CHILD, Array
from jtree_kernels.cpu.boosting.codes import DenseCodes
from jtree_kernels.rule.boosting.gains import weight_units
from jtree_kernels.rule.boosting.nodes import is_in_bag
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, select
from jtree_kernels.runtime.jit import by_type, inline, kernel, subroutine
from jtree_kernels.runtime.team import Board, Team, run_jobs, team_size
from jtree_kernels.runtime.workspace import Workspace

BAGGED, PASSENGERS = range(2)
START, END = range(2)
_SHARD = 2**15  # rows whose scores stay in the second-level cache
_LEAST_ROWS = 1500  # of a job


class Lists(NamedTuple):
    halves: Array  # (2, rows) uint32; a node's rows are in the half `depth % 2`
    spans: Array  # (nodes, shards, BAGGED or PASSENGERS, START or END) int32
    n_trained: int


def new_lists(n_rows: int, n_trained: int, n_nodes: int, team: Team, workspace: Workspace) -> Lists:
    n_threads = max(1, min(team.n_threads, n_rows // _LEAST_ROWS))
    n_each = max(1, min(n_rows // _SHARD, n_rows // n_nodes) // n_threads)
    spans = workspace.empty((n_nodes, n_threads * n_each, 2, 2), np.int32)
    return Lists(workspace.empty((2, n_rows), np.uint32), spans, n_trained)


@inline
def half_of(lists: Lists, depth: int) -> Pointer:
    return at(lists.halves, (depth & 1) * lists.halves.shape[1])


@inline
def _count_jobs(board: Board, lists: Lists, n_rows: int) -> int:
    """One for each thread, which then tends to meet the same shards in every stage."""
    n_jobs = greater(lesser(team_size(board), n_rows // _LEAST_ROWS), n_rows >> 22)
    return greater(lesser(n_jobs, lists.spans.shape[1]), 1)


@inline
def _shards_of(lists: Lists, job: int, n_jobs: int) -> tuple[int, int]:
    n_shards = lists.spans.shape[1]
    return job * n_shards // n_jobs, (job + 1) * n_shards // n_jobs


@inline
def _list_shards(job: int, thread: int, lists: Lists, n_jobs: int, seed: int, share: float) -> None:
    rows, n_rows, n_shards = half_of(lists, 0), lists.halves.shape[1], lists.spans.shape[1]
    first, last = _shards_of(lists, job, n_jobs)
    for shard in range(first, last):
        start, end = shard * n_rows // n_shards, (shard + 1) * n_rows // n_shards
        for row in range(start, end):
            rows[row] = row
        middle = lesser(greater(lists.n_trained, start), end)
        if share < 1:
            end_trained, back, middle = middle, middle - 1, start
            for row in range(start, end_trained):
                is_in = is_in_bag(seed, row, lists.n_trained, share)
                rows[select(is_in, middle, back)] = row
                middle, back = middle + is_in, back - 1 + is_in
        spans = at(lists.spans, 4 * shard)
        spans[0], spans[1], spans[2], spans[3] = start, middle, middle, end


@inline
def list_root(board: Board, lists: Lists, round_seed: int, share: float) -> int:
    """Return how many rows are in the bag."""
    n_jobs, n_bagged = _count_jobs(board, lists, lists.halves.shape[1] // 8), 0
    run_jobs(board, n_jobs, _list_shards, (lists, n_jobs, round_seed, share))
    for shard in range(lists.spans.shape[1]):
        n_bagged += lists.spans[0, shard, BAGGED, END] - lists.spans[0, shard, BAGGED, START]
    return n_bagged


class Division(NamedTuple):
    node: int
    depth: int
    first_child: int
    feature: int
    sides: Array  # uint8: the child of each code


@by_type
def open_column(codes: DenseCodes, division: Division) -> Pointer:
    """What to look up in `division.sides`, by row."""
    return at(codes.by_column, division.feature * codes.n_rows)


@by_type
def close_column(codes: DenseCodes, feature: int) -> None:
    pass


@subroutine
def _divide(column: Pointer, sides: Pointer, source: Pointer, target: Pointer, n: int) -> int:
    left, right = 0, n - 1
    for i in range(n):
        row = source[i]
        side = np.int64(sides[column[row]])
        target[select(side != 0, right, left)] = row
        left, right = left + 1 - side, right - side
    return left


@inline
def _divide_shards(
    job: int, thread: int, column: Pointer, lists: Lists, division: Division, n_jobs: int
) -> None:
    source, target = half_of(lists, division.depth), half_of(lists, division.depth + 1)
    (first, last), width = _shards_of(lists, job, n_jobs), 4 * lists.spans.shape[1]
    parent, sides = at(lists.spans, division.node * width), at(division.sides, 0)
    left = at(lists.spans, division.first_child * width)
    right = at(left, width)
    for span in range(4 * first, 4 * last, 2):
        start, end = parent[span + START] + 0, parent[span + END] + 0
        middle = start + _divide(column, sides, at(source, start), at(target, start), end - start)
        left[span + START], left[span + END] = start, middle
        right[span + START], right[span + END] = middle, end


@inline
def divide(board: Board, codes: Any, lists: Lists, division: Division, n_rows: int) -> None:
    n_jobs, column = _count_jobs(board, lists, n_rows), open_column(codes, division)
    run_jobs(board, n_jobs, _divide_shards, (column, lists, division, n_jobs))
    close_column(codes, division.feature)


@inline
def _weigh_leaf(
    job: int, thread: int, lists: Lists, nodes: Array, weights: Array, scale: float
) -> None:
    node, total = nodes[job], 0
    for shard in range(lists.spans.shape[1] if node.first_child == NO_CHILD else 0):
        rows, span = half_of(lists, node.depth), lists.spans[job, shard, BAGGED]
        for i in range(span[START], span[END]):
            total += weight_units(weights[rows[i]], scale)
    node.weight = total


@kernel
def weigh_leaves(board: Board, lists: Lists, nodes: Array, weights: Array, scale: float) -> None:
    run_jobs(board, len(nodes), _weigh_leaf, (lists, nodes, weights, scale))


@inline
def _add_to_shards(
    job: int, thread: int, lists: Lists, nodes: Array, scores: Pointer, n_jobs: int
) -> None:
    first, last = _shards_of(lists, job, n_jobs)
    for shard in range(first, last):
        for index in range(len(nodes)):
            if nodes[index].first_child == NO_CHILD:
                rows, value = half_of(lists, nodes[index].depth), nodes[index].value
                for kind in range(2):
                    span = lists.spans[index, shard, kind]
                    for i in range(span[START], span[END]):
                        scores[rows[i]] += value


@kernel
def add_values(board: Board, lists: Lists, nodes: Array, scores: Array) -> None:
    """Add to each row's score the value of its leaf among the GROWN nodes."""
    n_jobs = _count_jobs(board, lists, len(scores))
    run_jobs(board, n_jobs, _add_to_shards, (lists, nodes, at(scores, 0), n_jobs))


@kernel
def mark_leaves(lists: Lists, nodes: Array, numbers: Array, leaves: Array) -> None:
    """Write for each row in the bag its leaf's element of `numbers`."""
    for shard in range(lists.spans.shape[1]):
        for index in range(len(nodes)):
            if nodes[index].first_child == NO_CHILD:
                rows, span = half_of(lists, nodes[index].depth), lists.spans[index, shard, BAGGED]
                for i in range(span[START], span[END]):
                    leaves[rows[i]] = numbers[index]
