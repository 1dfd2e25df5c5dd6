"""Finishing a small node: its whole subtree, depth first, in one thread's cache.

Each feature is sorted once, and children inherit the lists by stable partition. Nodes that draw
their features, and children of multiway splits or with shared rows, sort what they need afresh.
"""

from __future__ import annotations

from jtree_kernels.contract import Array, Batch, Record, Subtrees, TreeArrays
from jtree_kernels.cpu.rows.partition import copy_entries
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.description import choose_scales, describe, make_leaf
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.subtrees.division import divide
from jtree_kernels.cpu.subtrees.splitting import find_split, place_entries
from jtree_kernels.cpu.subtrees.stack import UNSETTLED, UNSORTED, Scratch, Slots, Stack
from jtree_kernels.rule.criteria.hooks import evaluate_entries
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary, Work
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_add,
    lesser,
    or_one,
    pointers,
    prefetch,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.runtime.threads import is_cancelled

ALL_DONE = -1


@inline
def _describe(problem: Problem, stack: Stack, work: Work, out: TreeArrays) -> None:
    summary = Summary(stack.nodes[0], stack.centres, stack.extent, stack.totals)
    criterion, node, frame, arena = problem.criterion, summary.node, stack.frames[0], stack.arena
    record, values = out.nodes[node.id], at(out.values, node.id * out.values.shape[1])
    choose_scales(criterion, summary, measure(criterion, summary, arena, (node.start, node.end)))
    add_up(criterion, summary, arena, (node.start, node.end))
    describe(problem, summary, record, values)
    ids = at(stack.ids, node.start)
    for i in range(node.n_entries if frame.half == UNSORTED else 0):
        ids[i] = frame.first_id + i
    evaluate_entries(criterion, summary, arena, ids, work, record, values)


@inline
def _has_room(problem: Problem, node: Record, used: Record, out: TreeArrays) -> bool:
    rule, n_levels = problem.rule, lesser(node.n_entries, problem.max_levels)
    return (
        used.nodes + 2 + problem.max_levels * rule.multiway <= len(out.nodes)
        and used.surrogates + rule.max_surrogates <= len(out.surrogates)
        and used.levels + (1 + rule.max_surrogates) * n_levels <= len(out.levels)
    )


@inline
def _grow_subtree(
    problem: Problem, binned: Binned, scratch: Scratch, out: TreeArrays, queue: Array
) -> bool:
    """Grow the node at position 1 of the stack; return whether there was room for it."""
    stack, lists, n_features = scratch.stack, scratch.lists, len(problem.columns)
    node, frame, used = stack.nodes[0], stack.frames[0], stack.used[0]
    root, stride, n_outputs = (
        used.nodes - 1,
        stack.nodes[1].end | 1,
        or_one(problem.criterion.outputs),
    )
    n_waiting = 1
    while n_waiting > 0:
        stack.nodes[0], stack.frames[0] = stack.nodes[n_waiting], stack.frames[n_waiting]
        copy(stack.centres, at(stack.centres, n_waiting * n_outputs), n_outputs)
        n_waiting -= 1
        _describe(problem, stack, scratch.work, out)
        if not node.splittable or (node.n_entries > 256 and is_cancelled(queue)):
            continue
        if not _has_room(problem, node, used, out):
            return False
        start = (n_features * stride if frame.half == 1 else 0) + frame.first_id
        slots = Slots(lists.features, n_features, start, stride, frame.first_id)
        if find_split(problem, binned, slots, scratch, out):
            place_entries(problem, binned, slots, scratch, out)
            out.nodes[node.id].first_child = used.nodes - root
            n_waiting = divide(problem, slots, n_waiting, stack, lists, out)
    return n_waiting == 0


@inline
def _fetch_codes(binned: Binned, rows: Pointer, n: int) -> None:
    n_features = len(binned.maps)
    for i in range(n):
        prefetch(binned.codes, rows[i] * n_features)
        prefetch(binned.codes, rows[i] * n_features + lesser(n_features - 1, 32))


@kernel
def finish_nodes(
    problem: Problem,
    binned: Binned,
    batch: Batch,
    own: Scratch,
    out: Subtrees,
    job: int,
    queue: Array,
) -> int:
    """Grow node `job`, unless it is ALL_DONE, then nodes from the queue.

    Return ALL_DONE, or the job that needs more scratch or output than is left.
    """
    scratch, codes, n_outputs = pointers(own), pointers(binned), or_one(problem.criterion.outputs)
    stack, lists, used = scratch.stack, scratch.lists, scratch.stack.used[0]
    job = atomic_add(queue, 0, 1) if job == ALL_DONE else job
    while job < len(batch.open):
        if used.nodes == len(out.tree.nodes):
            return job
        stack.nodes[1] = batch.open[job]
        node, frame, span = stack.nodes[1], stack.frames[1], out.spans[used.subtrees]
        n = node.n_entries
        copy_entries(problem.criterion, pointers(batch.entries), node.start, n, stack.arena, 0)
        copy(at(stack.centres, n_outputs), at(batch.centres, job * n_outputs), n_outputs)
        if binned.n_rows and node.depth < problem.rule.max_depth:
            _fetch_codes(codes, stack.arena.rows, n)
        span.id, span.start = node.id, used.nodes
        node.id, node.start, node.end = used.nodes, 0, n
        frame.first_id, frame.half, frame.in_use = 0, UNSORTED, n
        used.nodes += 1
        for feature in range(len(problem.columns)):
            lists.features[feature], lists.settled[feature] = feature, UNSETTLED
        if n == 0:
            make_leaf(out.tree.nodes[node.id])
        elif not _grow_subtree(pointers(problem), codes, scratch, out.tree, queue):
            return job
        span.n_nodes = used.nodes - span.start
        used.subtrees += 1
        job = atomic_add(queue, 0, 1)
    return ALL_DONE
