"""The node at hand: its split, its surrogates, and the child that each entry goes to."""

from __future__ import annotations

from jtree_kernels.contract import NO_CHILD, SUBSET, Record, TreeArrays
from jtree_kernels.cpu.rule.categories import list_levels
from jtree_kernels.cpu.rule.cuts import forget
from jtree_kernels.cpu.rule.partition import (
    COUNT,
    fallback_child,
    place_rest,
    settle_missing_child,
    tally_places,
)
from jtree_kernels.cpu.rule.selection import NONE_CHOSEN, accept
from jtree_kernels.cpu.rule.sums import quantise
from jtree_kernels.cpu.rule.surrogates import keep_surrogates, open_agreement
from jtree_kernels.cpu.rule.task import Entries, Task
from jtree_kernels.cpu.rule.workspace import Levels, Problem, Work
from jtree_kernels.cpu.runs.lists import examine_list
from jtree_kernels.cpu.small.search import (
    Lists,
    Place,
    best_slot,
    draw_features,
    drop_absent_classes,
    examine_all,
    list_at,
    make_lists,
    return_features,
)
from jtree_kernels.cpu.small.stack import N_LEVELS, N_SURROGATES, UNSORTED, Imitation, Stack
from jtree_kernels.cpu.small.tops import prepare_tops
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser
from jtree_kernels.runtime.jit import by_type, inline, variant
from jtree_kernels.table.columns import read_rows
from jtree_kernels.trees.routing import child_of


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
def find_split(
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
    prepare_tops(task, node, totals, ids, n, work, lists.tops)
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
def place_entries(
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
