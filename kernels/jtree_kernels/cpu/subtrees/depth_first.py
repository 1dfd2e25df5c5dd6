"""Finishing a small node: its whole subtree, depth first, in one thread's cache.

Each feature is sorted once, and children inherit the lists by stable partition. Nodes that draw
their features, and children of multiway splits or with shared rows, sort what they need afresh,
or else are screened or counted.
"""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array, Record, TreeArrays
from jtree_kernels.cpu.batch import Local, row
from jtree_kernels.cpu.rows.partition import copy_entries
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.description import choose_scales, describe, make_leaf
from jtree_kernels.cpu.search.selection import is_sound
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.subtrees import counted  # noqa: F401 (it registers its variants)
from jtree_kernels.cpu.subtrees.division import NO_ROOM, divide
from jtree_kernels.cpu.subtrees.splitting import find_split, place_entries
from jtree_kernels.cpu.subtrees.stack import (
    GROWN,
    OUTPUT_FULL,
    TOO_LARGE,
    UNSETTLED,
    UNSORTED,
    UNSOUND,
    Output,
    Scratch,
    Slots,
)
from jtree_kernels.rule.criteria.hooks import evaluate_entries, has_classes
from jtree_kernels.rule.criteria.sums import are_whole
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.rule.runs import MAX_CODED_RUN
from jtree_kernels.runtime.board import Board, is_cancelled, run_jobs
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    given,
    greater,
    lesser,
    or_one,
    own,
    pointers,
    prefetch,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import copy


class Roots(NamedTuple):
    open: Array
    centres: Array
    outcomes: Array


@inline
def _describe(problem: Problem, scratch: Scratch, tree: TreeArrays) -> None:
    stack, work = scratch.stack, scratch.work
    summary = Summary(stack.nodes[0], stack.centres, stack.extent, stack.totals)
    criterion, node, frame, arena = problem.criterion, summary.node, stack.frames[0], stack.arena
    n_values = or_one(criterion.outputs) * greater(criterion.n_classes, 1)
    record, values = tree.nodes[node.id], at(tree.values, node.id * n_values)
    # Sums of whole weights by class are exact on any scale.
    if not (has_classes(criterion) and are_whole(criterion, arena) and node.target_scale):
        measure(criterion, summary, arena, (node.start, node.end))
        choose_scales(criterion, summary)
    add_up(criterion, summary, arena, (node.start, node.end))
    describe(problem, summary, record, values)
    ids = at(stack.ids, node.start)
    for i in range(node.n_entries if frame.half == UNSORTED and not given(scratch.counter) else 0):
        ids[i] = frame.first_id + i
    evaluate_entries(criterion, summary, arena, ids, work, record, values)


@inline
def _has_room(problem: Problem, node: Record, used: Record, tree: TreeArrays) -> bool:
    rule, n_levels = problem.rule, lesser(node.n_entries, problem.max_levels)
    return (
        used.nodes + 2 + problem.max_levels * rule.multiway <= len(tree.nodes)
        and used.surrogates + rule.max_surrogates <= len(tree.surrogates)
        and used.levels + (1 + rule.max_surrogates) * n_levels <= len(tree.levels)
    )


@inline
def _grow(
    board: Board, thread: int, problem: Problem, binned: Binned, scratch: Scratch, out: Output
) -> int:
    """Grow the node at position 1 of the stack; return the outcome."""
    stack, lists, n_features = scratch.stack, scratch.lists, len(problem.columns)
    node, frame, used = stack.nodes[0], stack.frames[0], out.used[0]
    root, stride = used.nodes - 1, stack.nodes[1].end | 1
    n_waiting, n_outputs = 1, or_one(problem.criterion.outputs)
    while n_waiting > 0:
        stack.nodes[0], stack.frames[0] = stack.nodes[n_waiting], stack.frames[n_waiting]
        copy(stack.centres, at(stack.centres, n_waiting * n_outputs), n_outputs)
        n_waiting -= 1
        _describe(problem, scratch, out.tree)
        if not node.splittable or (node.n_entries > 1024 and is_cancelled(board, thread)):
            continue
        if not _has_room(problem, node, used, out.tree):
            return OUTPUT_FULL if root else TOO_LARGE
        start = (n_features * stride if frame.half == 1 else 0) + frame.first_id
        slots = Slots(lists.features, n_features, start, stride, frame.first_id)
        if find_split(scratch.counter, problem, binned, slots, scratch, out):
            place_entries(scratch.counter, problem, binned, slots, scratch, out)
            record = out.tree.nodes[node.id]
            if not is_sound(problem.criterion, record.n_children, stack.tally):
                return UNSOUND
            record.first_child = used.nodes - root
            n_waiting = divide(problem, slots, n_waiting, scratch, out)
    return TOO_LARGE if n_waiting == NO_ROOM else GROWN


@inline
def _most_nodes(problem: Problem, root: Record) -> int:
    """Of a binary subtree whose rows are not shared."""
    return lesser(2 * root.n_entries + 1, 2 << lesser(problem.rule.max_depth - root.depth, 40))


@inline
def _fetch_codes(binned: Binned, rows: Pointer, n: int) -> None:
    n_features = len(binned.maps)
    for i in range(n):
        prefetch(binned.codes, rows[i] * n_features)
        prefetch(binned.codes, rows[i] * n_features + lesser(n_features - 1, 32))


@inline
def _finish_node(
    job: int,
    thread: int,
    board: Board,
    problem: Problem,
    local: Local,
    roots: Roots,
    shared: tuple[Scratch, Output],
) -> None:
    (scratch, out), n_outputs = own(shared, thread), or_one(problem.criterion.outputs)
    stack, lists, used = scratch.stack, scratch.lists, out.used[0]
    roots.outcomes[job] = OUTPUT_FULL
    if used.is_closed or used.subtrees == len(out.spans):
        return
    if used.nodes and used.nodes + _most_nodes(problem, roots.open[job]) > len(out.tree.nodes):
        return  # rather than give up a large subtree half-way
    stack.nodes[1] = roots.open[job]
    node, frame, span = stack.nodes[1], stack.frames[1], out.spans[used.subtrees]
    n, n_levels, n_surrogates = node.n_entries, used.levels, used.surrogates
    copy_entries(problem.criterion, local.entries, node.start, n, stack.arena, 0)
    copy(at(stack.centres, n_outputs), row(roots.centres, job), n_outputs)
    reads_codes = local.binned.n_rows and node.depth < problem.rule.max_depth
    if reads_codes and n <= MAX_CODED_RUN and not problem.rule.random_cuts:
        _fetch_codes(local.binned, stack.arena.rows, n)
    span.id, span.start = node.id, used.nodes
    node.id, node.start, node.end = used.nodes, 0, n
    frame.first_id, frame.half, frame.in_use, frame.exhausted = 0, UNSORTED, n, 0
    used.nodes += 1
    for feature in range(len(problem.columns)):
        lists.features[feature], lists.settled[feature] = feature, UNSETTLED
    make_leaf(out.tree.nodes[node.id])
    roots.outcomes[job] = _grow(board, thread, problem, local.binned, scratch, out) if n else GROWN
    if roots.outcomes[job] == GROWN:
        span.n_nodes, used.subtrees = used.nodes - span.start, used.subtrees + 1
    else:
        used.nodes, used.levels, used.surrogates = span.start, n_levels, n_surrogates
        used.is_closed = True


@kernel
def finish_nodes(
    board: Board, problem: Problem, local: Local, roots: Roots, scratch: Scratch, out: Output
) -> int:
    """Return the worst of the outcomes."""
    arguments = board, pointers(problem), pointers(local), roots, pointers((scratch, out))
    run_jobs(board, len(roots.open), _finish_node, arguments)
    worst = GROWN
    for outcome in roots.outcomes:
        worst = greater(worst, outcome)
    return worst
