"""Finishing small nodes: a whole subtree at a time, depth first, in one thread's cache.

Each feature is sorted once, and children inherit the lists by stable partition. Nodes that draw
their features, and children of multiway splits or with shared rows, sort what they need afresh.
"""

from __future__ import annotations

from jtree_kernels.contract import Array, Record, TreeArrays
from jtree_kernels.cpu.rule.partition import copy_entries
from jtree_kernels.cpu.rule.summary import add_up, choose_scales, describe, make_leaf, measure
from jtree_kernels.cpu.rule.sums import clear, copy
from jtree_kernels.cpu.rule.task import Entries, Task, sums_width
from jtree_kernels.cpu.rule.workspace import Problem, Work
from jtree_kernels.cpu.runs.medians import describe_medians
from jtree_kernels.cpu.small.division import divide
from jtree_kernels.cpu.small.search import UNSETTLED, Lists, Place
from jtree_kernels.cpu.small.splitting import find_split, place_entries
from jtree_kernels.cpu.small.stack import (
    ALL_DONE,
    N_LEVELS,
    N_NODES,
    N_SUBTREES,
    N_SURROGATES,
    UNSORTED,
    Stack,
)
from jtree_kernels.cpu.storage.dense import Binned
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
from jtree_kernels.runtime.threads import is_cancelled


@inline
def _describe(
    task: Task, rule: Record, stack: Stack, work: Work, record: Record, values: Pointer
) -> None:
    node, frame, arena, centres = stack.nodes[0], stack.frames[0], stack.arena, stack.centres
    units = measure(task, node, arena, node.start, node.end, stack.extent)
    choose_scales(task, node, stack.extent, units, centres)
    clear(stack.totals, sums_width(task) + 2 * or_one(task.outputs))
    add_up(task, node, centres, stack.extent, arena, (node.start, node.end), stack.totals)
    describe(task, rule, node, stack.extent, stack.totals, record, values)
    if frame.half == UNSORTED:
        for i in range(node.end - node.start):
            stack.ids[node.start + i] = frame.first_id + i
    describe_medians(task, node, centres, arena, stack.ids, work, record, values)


@inline
def _has_room(
    rule: Record, n_entries: int, max_children: int, used: Pointer, out: TreeArrays
) -> bool:
    return (
        used[N_NODES] + max_children <= len(out.nodes)
        and used[N_SURROGATES] + rule.max_surrogates <= len(out.surrogates)
        and used[N_LEVELS] + (1 + rule.max_surrogates) * n_entries <= len(out.levels)
    )


@inline
def _grow_subtree(
    task: Task,
    problem: Problem,
    binned: Binned,
    max_levels: int,
    stack: Stack,
    lists: Lists,
    work: Work,
    out: TreeArrays,
    queue: Array,
) -> bool:
    """Grow the node at position 1 of the stack; return whether there was room for it."""
    rule, n_outputs, n_features = problem.rule, or_one(task.outputs), len(problem.columns)
    root, stride = stack.used[N_NODES] - 1, stack.nodes[1].end | 1
    keeps_lists = rule.n_drawn == n_features and not rule.random_cuts
    max_children = max_levels + 2 if rule.multiway else 2
    n_waiting = 1
    while n_waiting > 0:
        stack.nodes[0], stack.frames[0] = stack.nodes[n_waiting], stack.frames[n_waiting]
        copy(stack.centres, at(stack.centres, n_waiting * n_outputs), n_outputs)
        n_waiting -= 1
        node, frame = stack.nodes[0], stack.frames[0]
        record, n = out.nodes[node.id], node.end - node.start
        _describe(task, rule, stack, work, record, at(out.values, node.id * out.values.shape[1]))
        if not node.splittable or (n > 256 and is_cancelled(queue)):
            continue
        if not _has_room(rule, lesser(n, max_levels), max_children, stack.used, out):
            return False
        place = Place(
            (n_features * stride if frame.half == 1 else 0) + frame.first_id, stride, frame.first_id
        )
        if find_split(task, problem, binned, place, record, stack, lists, work, out):
            resorts = not keeps_lists
            place_entries(task, problem, binned, resorts, place, record, stack, lists, work, out)
            record.first_child = stack.used[N_NODES] - root
            n_waiting = divide(
                task, problem, keeps_lists, place, record, n_waiting, stack, lists, out
            )
    return n_waiting == 0


@inline
def _warm_up(binned: Binned, rows: Pointer, n: int) -> None:
    n_features = len(binned.maps)
    for i in range(n):
        prefetch(binned.codes, rows[i] * n_features)
        prefetch(binned.codes, rows[i] * n_features + lesser(n_features - 1, 32))


@kernel
def finish_nodes(
    task: Task,
    problem: Problem,
    binned: Binned,
    max_levels: int,
    entries: Entries,
    nodes: Array,
    centres: Array,
    scratch: tuple[Stack, Lists, Work],
    out: TreeArrays,
    spans: Array,
    job: int,
    queue: Array,
) -> int:
    """Grow node `job`, unless it is ALL_DONE, then nodes from the queue, into `out` and `spans`.

    Return ALL_DONE, or the job that needs more scratch or output than is left.
    """
    stack, lists, work = pointers(scratch[0]), pointers(scratch[1]), pointers(scratch[2])
    codes, used, n_outputs = pointers(binned), stack.used, or_one(task.outputs)
    job = atomic_add(queue, 0, 1) if job == ALL_DONE else job
    while job < len(nodes):
        if used[N_NODES] == len(out.nodes):
            return job
        stack.nodes[1] = nodes[job]
        node, frame, span = stack.nodes[1], stack.frames[1], spans[used[N_SUBTREES]]
        n = node.end - node.start
        copy_entries(task, pointers(entries), node.start, n, stack.arena, 0)
        copy(at(stack.centres, n_outputs), at(centres, job * n_outputs), n_outputs)
        _warm_up(
            codes,
            stack.arena.rows,
            n if binned.n_rows and node.depth < problem.rule.max_depth else 0,
        )
        span.id, span.start = node.id, used[N_NODES]
        node.id, node.start, node.end = used[N_NODES], 0, n
        frame.first_id, frame.half, frame.in_use = 0, UNSORTED, n
        used[N_NODES] += 1
        for slot in range(len(problem.columns)):
            lists.settled[slot] = UNSETTLED
        if n == 0:
            make_leaf(out.nodes[node.id])
        elif not _grow_subtree(
            task, pointers(problem), codes, max_levels, stack, lists, work, out, queue
        ):
            return job
        span.n_nodes = used[N_NODES] - span.start
        used[N_SUBTREES] += 1
        job = atomic_add(queue, 0, 1)
    return ALL_DONE
