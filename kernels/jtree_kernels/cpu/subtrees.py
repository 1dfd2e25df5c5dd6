"""Finishing small nodes: a whole subtree at a time, depth first, in one thread's cache.

Each feature is sorted once, and children inherit the lists by stable partition. Nodes that draw
their features, and children of multiway splits or with shared rows, sort what they need afresh.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import NO_CHILD, SUBSET, Array, Record, TreeArrays
from jtree_kernels.cpu.binning import Binned
from jtree_kernels.cpu.categories import list_levels
from jtree_kernels.cpu.columns import read_rows
from jtree_kernels.cpu.cuts import forget
from jtree_kernels.cpu.intrinsics import (
    Pointer,
    at,
    atomic_add,
    given,
    lesser,
    or_one,
    pointers,
    prefetch,
    select,
)
from jtree_kernels.cpu.jit import by_type, inline, kernel, variant
from jtree_kernels.cpu.lists import examine_list
from jtree_kernels.cpu.medians import describe_medians
from jtree_kernels.cpu.partition import (
    COUNT,
    HEFT,
    copy_entries,
    fallback_child,
    move,
    place_rest,
    settle_missing_child,
    spread,
    tally_places,
)
from jtree_kernels.cpu.random_cuts import AtRandom
from jtree_kernels.cpu.routing import child_of
from jtree_kernels.cpu.selection import NONE_CHOSEN, accept, inherit
from jtree_kernels.cpu.small_search import (
    UNSETTLED,
    ByRatio,
    Lists,
    Place,
    best_slot,
    divide_lists,
    draw_features,
    drop_absent_classes,
    examine_all,
    list_at,
    make_lists,
    return_features,
)
from jtree_kernels.cpu.summary import add_up, choose_scales, describe, make_leaf, measure
from jtree_kernels.cpu.sums import clear, copy, quantise
from jtree_kernels.cpu.surrogates import keep_surrogates, open_agreement
from jtree_kernels.cpu.task import Agreement, Entries, Task, sums_width
from jtree_kernels.cpu.threads import is_cancelled
from jtree_kernels.cpu.tops import prepare_tops
from jtree_kernels.cpu.workspace import Levels, Problem, Work

FRAME = np.dtype(
    [
        ("first_id", "i8"),  # also where its lists start
        ("half", "i8"),  # of `Lists.words` that holds them, or UNSORTED
        ("in_use", "i8"),  # entries of the arena that it and the nodes below it on the stack need
    ]
)
UNSORTED = -1
N_NODES, N_LEVELS, N_SURROGATES, N_SUBTREES = range(4)  # of the output, in `Stack.used`
ALL_DONE = -1


class Imitation(NamedTuple):
    """Scratch for the search for surrogates. Its presence compiles that search in."""

    task: Agreement
    problem: Problem
    node: Array
    totals: Array
    work: Work


class Stack(NamedTuple):
    """The nodes that wait, and scratch for the one at hand, which is copied to position 0."""

    nodes: Array  # OPEN; `id` is the position in the output
    centres: Array
    frames: Array
    arena: Entries  # two halves: children's entries go to the same range of the other
    ids: Array  # of the arena's entries
    places: Array
    half_size: int
    extent: Array
    totals: Array
    tally: Array
    cursors: Array
    cut: Array  # the chosen one
    used: Array
    choice: ByRatio | AtRandom | None  # None: the best cut, by gain
    imitation: Imitation | None


@by_type
def _list_subset(
    levels: Levels | None,
    task: Task,
    problem: Problem,
    node: Record,
    totals: Pointer,
    run: Pointer,
    test: Record,
    stack: Stack,
    lists: Lists,
    work: Work,
    out: TreeArrays,
) -> None:
    """Write the levels of a test's subset, which later searches have overwritten."""


@variant(_list_subset, Levels)
def _(
    levels: Levels,
    task: Task,
    problem: Problem,
    node: Record,
    totals: Pointer,
    run: Pointer,
    test: Record,
    stack: Stack,
    lists: Lists,
    work: Work,
    out: TreeArrays,
) -> None:
    if test.kind == SUBSET:
        cut = lists.cuts[0]
        forget(cut, test.feature)
        n = examine_list(task, problem, node, stack.centres, totals, run, work, 0, cut)
        stack.used[N_LEVELS] = list_levels(levels, n, test, out.levels, stack.used[N_LEVELS])


@by_type
def _find_surrogates(
    imitation: Imitation | None,
    binned: Binned,
    resorts: bool,
    place: Place,
    record: Record,
    stack: Stack,
    lists: Lists,
    out: TreeArrays,
) -> None:
    pass


@variant(_find_surrogates, Imitation)
def _(
    imitation: Imitation,
    binned: Binned,
    resorts: bool,
    place: Place,
    record: Record,
    stack: Stack,
    lists: Lists,
    out: TreeArrays,
) -> None:
    task, problem, copies, totals, work = imitation
    copies[0] = stack.nodes[0]
    node, arena, n_features = copies[0], stack.arena, len(problem.columns)
    open_agreement(node, stack.tally, totals)
    sides = Entries(arena.rows, stack.places, arena.weights, arena.shares)
    for i in range(node.start, node.end):
        quantise(task, node, stack.centres, sides, i, work, stack.ids[i])
    if resorts:
        make_lists(problem, binned, node, lists.features, n_features, place, lists, work)
    examine_all(task, problem, node, stack.centres, totals, place, lists, work)
    keep_surrogates(problem, lists.cuts, totals, record, out.surrogates, stack.used[N_SURROGATES])
    stack.used[N_SURROGATES] += record.n_surrogates
    for rank in range(record.n_surrogates):
        test = out.surrogates[record.surrogates_start + rank]
        run = list_at(lists, place, test.feature)
        _list_subset(work.levels, task, problem, node, totals, run, test, stack, lists, work, out)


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
def _search(
    task: Task,
    problem: Problem,
    binned: Binned,
    place: Place,
    record: Record,
    stack: Stack,
    lists: Lists,
    work: Work,
    out: TreeArrays,
) -> bool:
    """Make `record` the node's split, if it has one."""
    node, frame, totals, centres = stack.nodes[0], stack.frames[0], stack.totals, stack.centres
    ids, n = at(stack.ids, node.start), node.end - node.start
    for i in range(n):
        quantise(task, node, centres, stack.arena, node.start + i, work, ids[i])
    task = drop_absent_classes(task, totals, ids, n, work)
    prepare_tops(task, totals, ids, n, work, lists.tops)
    rule, n_features, n_tried, slot = problem.rule, len(problem.columns), 0, NONE_CHOSEN
    draws = rule.n_drawn < n_features
    while slot == NONE_CHOSEN and n_tried < n_features:  # draw again if no feature has a cut
        features, n_slots = at(lists.features, n_tried), lesser(rule.n_drawn, n_features - n_tried)
        draw_features(node, lists, n_features, n_tried, n_tried + n_slots if draws else 0)
        n_tried += n_slots
        if frame.half == UNSORTED:
            make_lists(problem, binned, node, features, n_slots, place, lists, work)
        slot = best_slot(
            stack.choice,
            task,
            problem,
            node,
            centres,
            totals,
            features,
            n_slots,
            place,
            lists,
            work,
        )
    return_features(node, lists, n_features, n_tried if draws else 0)
    if slot == NONE_CHOSEN:
        return False
    stack.cut[0] = lists.cuts[slot]
    cut, run = stack.cut[0], list_at(lists, place, slot)
    if not accept(task, rule, node, totals, cut, problem.columns[cut.feature], record):
        return False
    _list_subset(work.levels, task, problem, node, totals, run, record, stack, lists, work, out)
    return True


@inline
def _place_entries(
    task: Task,
    problem: Problem,
    binned: Binned,
    resorts: bool,
    place: Place,
    record: Record,
    stack: Stack,
    lists: Lists,
    work: Work,
    out: TreeArrays,
) -> None:
    node, arena, places, tally = stack.nodes[0], stack.arena, stack.places, stack.tally
    span, n = (node.start, node.end), node.end - node.start
    read_rows(problem.columns[record.feature], at(arena.rows, node.start), n, work.values)
    for i in range(n):
        places[node.start + i] = child_of(record, work.values[i], out.levels)
    tally_places(task, node, arena, span, places, record.n_children, tally)
    _find_surrogates(stack.imitation, binned, resorts, place, record, stack, lists, out)
    fallback = fallback_child(problem.rule, record, tally)
    if tally[2 * record.n_children + COUNT] and fallback != NO_CHILD:
        place_rest(out, record, problem.columns, arena.rows, span, fallback, places)
        tally_places(task, node, arena, span, places, record.n_children, tally)
    settle_missing_child(problem.rule, record, tally)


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
def _divide(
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
        if _search(task, problem, binned, place, record, stack, lists, work, out):
            resorts = not keeps_lists
            _place_entries(task, problem, binned, resorts, place, record, stack, lists, work, out)
            record.first_child = stack.used[N_NODES] - root
            n_waiting = _divide(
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
