"""Handing the entries and sorted lists of the node at hand down to its children."""

from __future__ import annotations

from jtree_kernels.cpu.counting.records import Counter
from jtree_kernels.cpu.rows.partition import move, spread
from jtree_kernels.cpu.search.description import make_leaf
from jtree_kernels.cpu.search.selection import inherit
from jtree_kernels.cpu.subtrees.lists import divide_lists
from jtree_kernels.cpu.subtrees.splitting import keeps_lists
from jtree_kernels.cpu.subtrees.stack import UNSORTED, Output, Scratch, Slots
from jtree_kernels.rule.constants import COUNT, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.problem import Problem
from jtree_kernels.runtime.intrinsics import Pointer, at, given, or_one, select
from jtree_kernels.runtime.jit import by_type, inline, variant
from jtree_kernels.runtime.primitives import copy

NO_ROOM = -1


@inline
def _any_child_is_mixed(criterion: Criterion, targets: Pointer, n_left: int, n: int) -> bool:
    n_outputs = or_one(criterion.outputs)
    for i in range(n_outputs, n * n_outputs):
        if targets[i] != targets[i - n_outputs] and not 0 <= i - n_left * n_outputs < n_outputs:
            return True
    return False


@by_type
def _hand_down_lists(
    counter: Counter | None,
    problem: Problem,
    slots: Slots,
    twin: int,
    is_binary: bool,
    scratch: Scratch,
) -> int:
    """Partition the lists if the children will search them; return their half."""
    stack, lists = scratch.stack, scratch.lists
    node, frame, criterion = stack.nodes[0], stack.frames[0], problem.criterion
    n_left, half, to = stack.tally[COUNT], UNSORTED, -1
    if is_binary and node.depth + 1 < problem.rule.max_depth:
        targets = at(stack.arena.targets, twin * or_one(criterion.outputs))
        if _any_child_is_mixed(criterion, targets, n_left, node.n_entries):
            half = 0 if frame.half == 1 else 1
            to = half * slots.n * slots.stride + frame.first_id
            left, right = twin, twin + n_left
            for i in range(node.start, node.end):
                side = lists.sides[stack.ids[i]] = stack.places[i]
                stack.ids[select(side != 0, right, left)] = stack.ids[i]
                left, right = left + 1 - side, right + side
    if to >= 0 or not is_binary:
        divide_lists(node, slots, to, n_left, lists)
    return half


@variant(_hand_down_lists, Counter)
def _(
    counter: Counter, problem: Problem, slots: Slots, twin: int, is_binary: bool, scratch: Scratch
) -> int:
    return UNSORTED


@inline
def divide(problem: Problem, slots: Slots, n_waiting: int, scratch: Scratch, out: Output) -> int:
    """Push the node's children, the first on top; return the new height, or NO_ROOM."""
    stack = scratch.stack
    node, frame, arena, tally = stack.nodes[0], stack.frames[0], stack.arena, stack.tally
    criterion, record, used = problem.criterion, out.tree.nodes[node.id], out.used[0]
    n_children, n_outputs = record.n_children + 0, or_one(criterion.outputs)
    n_unplaced = tally[2 * n_children + COUNT]
    twin = node.start + (stack.half_size if node.start < stack.half_size else -stack.half_size)
    end, known_weight, n_filled = twin, 0, 0
    for child in range(n_children + 1):
        stack.cursors[child] = end
        end += tally[2 * child + COUNT]
        if child < n_children and tally[2 * child + COUNT]:
            known_weight, n_filled = known_weight + tally[2 * child + WEIGHT], n_filled + 1
    in_use = frame.in_use
    if n_waiting + n_filled >= len(stack.nodes) or (
        n_unplaced and in_use + end - twin + n_filled * n_unplaced > stack.half_size
    ):
        return NO_ROOM
    move(criterion, arena, (node.start, node.end), stack.places, n_children, stack.cursors, arena)
    half = UNSORTED
    if keeps_lists(problem):
        is_binary = n_children == 2 and n_unplaced == 0
        half = _hand_down_lists(scratch.counter, problem, slots, twin, is_binary, scratch)
    unplaced, end = (end - n_unplaced, end), end - n_unplaced
    for child in range(n_children - 1, -1, -1):
        start, index = end - tally[2 * child + COUNT], used.nodes + child
        if start == end:
            make_leaf(out.tree.nodes[index])
            continue
        n_waiting += 1
        stack.nodes[n_waiting] = node
        copy(at(stack.centres, n_waiting * n_outputs), stack.centres, n_outputs)
        opened, opened_frame = stack.nodes[n_waiting], stack.frames[n_waiting]
        inherit(opened, child, stack.cut[0], problem.trends[record.feature])
        opened.id, opened.start, opened.end = index, start, end
        # Without lists the children, one after another, reuse the same ids.
        opened_frame.first_id = frame.first_id + (0 if half == UNSORTED else start - twin)
        opened_frame.half, opened_frame.exhausted = half, frame.exhausted
        if given(criterion.shares) and n_unplaced:
            share, opened.start = tally[2 * child + WEIGHT] / known_weight, in_use
            in_use = spread(criterion, arena, (start, end), unplaced, share, arena, in_use)
            opened.end = in_use
        opened.n_entries, opened_frame.in_use, end = opened.end - opened.start, in_use, start
    used.nodes += n_children
    return n_waiting
