"""Handing the entries and sorted lists of the node at hand down to its children."""

from __future__ import annotations

from jtree_kernels.contract import Record, TreeArrays
from jtree_kernels.cpu.rule.partition import COUNT, HEFT, move, spread
from jtree_kernels.cpu.rule.selection import inherit
from jtree_kernels.cpu.rule.summary import make_leaf
from jtree_kernels.cpu.rule.sums import copy
from jtree_kernels.cpu.rule.task import Task
from jtree_kernels.cpu.rule.workspace import Problem
from jtree_kernels.cpu.small.search import Lists, Place, divide_lists
from jtree_kernels.cpu.small.stack import N_NODES, UNSORTED, Stack
from jtree_kernels.runtime.intrinsics import at, given, or_one, select
from jtree_kernels.runtime.jit import inline


@inline
def _any_child_is_mixed(task: Task, stack: Stack, start: int, middle: int, end: int) -> bool:
    targets, n_outputs = stack.arena.targets, or_one(task.outputs)
    for i in range((start + 1) * n_outputs, end * n_outputs):
        if targets[i] != targets[i - n_outputs] and not 0 <= i - middle * n_outputs < n_outputs:
            return True
    return False


@inline
def _hand_down_lists(
    task: Task,
    problem: Problem,
    place: Place,
    twin: int,
    is_binary: bool,
    stack: Stack,
    lists: Lists,
) -> int:
    """Partition the lists if the children will search them; return their half."""
    node, frame, n_slots = stack.nodes[0], stack.frames[0], len(problem.columns)
    n_left, half, to = stack.tally[COUNT], UNSORTED, -1
    if is_binary and node.depth + 1 < problem.rule.max_depth:
        end = twin + node.end - node.start
        if _any_child_is_mixed(task, stack, twin, twin + n_left, end):
            half = 0 if frame.half == 1 else 1
            to = half * n_slots * place.stride + frame.first_id
            left, right = twin, twin + n_left
            for i in range(node.start, node.end):
                side = lists.sides[stack.ids[i]] = stack.places[i]
                stack.ids[select(side != 0, right, left)] = stack.ids[i]
                left, right = left + 1 - side, right + side
    if to >= 0 or not is_binary:
        divide_lists(node, n_slots, place, to, n_left, lists)
    return half


@inline
def divide(
    task: Task,
    problem: Problem,
    keeps_lists: bool,
    place: Place,
    record: Record,
    n_waiting: int,
    stack: Stack,
    lists: Lists,
    out: TreeArrays,
) -> int:
    """Push the node's children, the first on top; return the new height, or -1 for want of room."""
    node, frame, arena, tally = stack.nodes[0], stack.frames[0], stack.arena, stack.tally
    n_children, n_outputs = record.n_children + 0, or_one(task.outputs)
    n_unplaced = tally[2 * n_children + COUNT]
    twin = node.start + (stack.half_size if node.start < stack.half_size else -stack.half_size)
    end, known_weight, n_filled = twin, 0, 0
    for child in range(n_children + 1):
        stack.cursors[child] = end
        end += tally[2 * child + COUNT]
        if child < n_children and tally[2 * child + COUNT]:
            known_weight, n_filled = known_weight + tally[2 * child + HEFT], n_filled + 1
    in_use = frame.in_use
    if n_waiting + n_filled >= len(stack.nodes) or (
        n_unplaced and in_use + end - twin + n_filled * n_unplaced > stack.half_size
    ):
        return -1
    move(task, arena, (node.start, node.end), stack.places, n_children, stack.cursors, arena)
    half = UNSORTED
    if keeps_lists:
        is_binary = n_children == 2 and n_unplaced == 0
        half = _hand_down_lists(task, problem, place, twin, is_binary, stack, lists)
    unplaced, end = (end - n_unplaced, end), end - n_unplaced
    for child in range(n_children - 1, -1, -1):
        start, index = end - tally[2 * child + COUNT], stack.used[N_NODES] + child
        if start == end:
            make_leaf(out.nodes[index])
            continue
        n_waiting += 1
        stack.nodes[n_waiting] = node
        copy(at(stack.centres, n_waiting * n_outputs), stack.centres, n_outputs)
        opened, opened_frame = stack.nodes[n_waiting], stack.frames[n_waiting]
        inherit(opened, child, stack.cut[0], problem.trends[record.feature])
        opened.id, opened.start, opened.end = index, start, end
        opened_frame.first_id, opened_frame.half = frame.first_id + start - twin, half
        if given(task.shares) and n_unplaced:
            share = tally[2 * child + HEFT] / known_weight
            opened.start = in_use
            opened.end = in_use = spread(task, arena, (start, end), unplaced, share, arena, in_use)
            opened_frame.first_id = frame.first_id  # one after another, they reuse the same ids
        opened_frame.in_use, end = in_use, start
    stack.used[N_NODES] += n_children
    return n_waiting
