"""The node at hand: its split, its surrogates, and the child that each entry goes to.

`counted` has the variants for a Counter.
"""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import NO_CHILD, SUBSET, THRESHOLD, Array, Record
from jtree_kernels.cpu.counting.records import Counter
from jtree_kernels.cpu.rows.partition import place_rest, tally_places
from jtree_kernels.cpu.rows.random_cuts import recall_values
from jtree_kernels.cpu.screen.gauging import gauge_node
from jtree_kernels.cpu.screen.records import Screen
from jtree_kernels.cpu.search.categories import list_levels
from jtree_kernels.cpu.search.cuts import forget
from jtree_kernels.cpu.search.selection import accept, settle_missing_child
from jtree_kernels.cpu.search.surrogates import keep_surrogates, open_agreement
from jtree_kernels.cpu.storage.coding import Coding
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.subtrees.lists import make_lists, settle_threshold
from jtree_kernels.cpu.subtrees.search import best_slot, examine_all, examine_list
from jtree_kernels.cpu.subtrees.sifting import best_screened, place_by_keys
from jtree_kernels.cpu.subtrees.stack import (
    UNSORTED,
    AtRandom,
    ByRatio,
    Imitation,
    Output,
    Scratch,
    Slots,
    Stack,
    list_at,
)
from jtree_kernels.cpu.subtrees.subsets import recall_subset
from jtree_kernels.rule.constants import COUNT, NONE_CHOSEN, SURROGATES, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, narrowed, needs_runs, prepare_lists
from jtree_kernels.rule.criteria.sums import are_whole, quantise
from jtree_kernels.rule.draws import shuffle, unshuffle
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries, Levels, Summary
from jtree_kernels.rule.runs import ID_MASK, count_known
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, select, with_first
from jtree_kernels.runtime.jit import by_type, inline, variant
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.table.bin_maps import LISTED
from jtree_kernels.table.columns import read_rows
from jtree_kernels.trees.routing import child_of


@by_type
def _list_subset(
    levels: Levels | None,
    problem: Problem,
    summary: Summary,
    run: Pointer,
    test: Record,
    scratch: Scratch,
    out: Output,
) -> None:
    """Write the levels of a test's subset, which later searches have overwritten."""


@variant(_list_subset, Levels)
def _(
    levels: Levels,
    problem: Problem,
    summary: Summary,
    run: Pointer,
    test: Record,
    scratch: Scratch,
    out: Output,
) -> None:
    if test.kind == SUBSET:
        cut, used = scratch.lists.cuts[0], out.used[0]
        if scratch.stack.frames[0].is_screened:
            n = recall_subset(scratch.screen, levels)
        else:
            forget(cut, test.feature)
            n = examine_list(problem, summary, run, scratch.lists.rows, scratch.work, 0, cut)
        used.levels = list_levels(levels, n, test, out.tree.levels, used.levels)


@by_type
def _find_surrogates(
    imitation: Imitation | None,
    binned: Binned,
    has_lists: bool,
    slots: Slots,
    scratch: Scratch,
    out: Output,
) -> None:
    pass


@variant(_find_surrogates, Imitation)
def _(
    imitation: Imitation,
    binned: Binned,
    has_lists: bool,
    slots: Slots,
    scratch: Scratch,
    out: Output,
) -> None:
    (problem, copies, totals, work), stack, lists = imitation, scratch.stack, scratch.lists
    copies[0] = stack.nodes[0]
    node, arena, used = copies[0], stack.arena, out.used[0]
    summary, record = Summary(node, stack.centres, stack.extent, totals), out.tree.nodes[node.id]
    open_agreement(summary, stack.tally)
    sides = Entries(arena.rows, stack.places, arena.weights, arena.shares)
    for i in range(node.start, node.end):
        quantise(problem.criterion, summary, sides, i, work.units, stack.ids[i])
    if not has_lists:
        make_lists(problem, binned, node, slots, lists, work)
    examine_all(problem, summary, slots, lists, work)
    for feature in range(slots.n):
        column, run = problem.columns[feature], list_at(lists, slots, feature)
        settle_threshold(
            Coding(binned.maps, binned.extremes), column, run, lists.rows, lists.cuts[feature]
        )
    keep_surrogates(problem, lists.cuts, totals, record, out.tree.surrogates, used.surrogates)
    used.surrogates += record.n_surrogates
    own = Scratch(stack, lists, work, None, None, None, None)
    for rank in range(record.n_surrogates):
        test = out.tree.surrogates[record.surrogates_start + rank]
        run = list_at(lists, slots, test.feature)
        _list_subset(work.levels, problem, summary, run, test, own, out)


@inline
def keeps_lists(problem: Problem) -> bool:
    """Whether every node searches the same lists, so that children can inherit them."""
    return problem.rule.n_drawn == len(problem.columns) and not problem.rule.random_cuts


@by_type
def _open_screen(
    screen: Screen | None, problem: Problem, binned: Binned, summary: Summary, scratch: Scratch
) -> bool:
    """Whether to search the node through the screen, which is then ready for it."""
    return False


@variant(_open_screen, Screen)
def _(screen: Screen, problem: Problem, binned: Binned, summary: Summary, scratch: Scratch) -> bool:
    criterion, gauge = problem.criterion, screen.gauge[0]
    gauge.min_rows = greater(problem.rule.min_rows_leaf, 1)
    unit = int(summary.node.weight_scale) if are_whole(criterion, scratch.stack.arena) else 0
    return binned.n_rows > 0 and gauge_node(criterion, summary, unit, scratch.work.units, screen)


@by_type
def _screen_slots(
    screen: Screen | None,
    problem: Problem,
    binned: Binned,
    summary: Summary,
    slots: Slots,
    scratch: Scratch,
) -> int:
    return NONE_CHOSEN


@variant(_screen_slots, Screen)
def _(
    screen: Screen,
    problem: Problem,
    binned: Binned,
    summary: Summary,
    slots: Slots,
    scratch: Scratch,
) -> int:
    return best_screened(problem, binned, summary, slots, scratch)


@inline
def _note_entries(criterion: Criterion, summary: Summary, to_id: int, scratch: Scratch) -> None:
    arena, (start, end) = scratch.stack.arena, (summary.node.start, summary.node.end)
    copy(at(scratch.lists.rows, start + to_id), at(arena.rows, start), end - start)
    for i in range(start, end):
        quantise(criterion, summary, arena, i, scratch.work.units, i + to_id)


@by_type
def search_drawn(
    counter: Counter | None,
    problem: Problem,
    binned: Binned,
    summary: Summary,
    slots: Slots,
    scratch: Scratch,
) -> int:
    """The slot whose cut wins, or NONE_CHOSEN."""
    frame, lists, work = scratch.stack.frames[0], scratch.lists, scratch.work
    if frame.is_screened:
        return _screen_slots(scratch.screen, problem, binned, summary, slots, scratch)
    if frame.half == UNSORTED:
        make_lists(problem, binned, summary.node, slots, lists, work)
    return best_slot(scratch.choice, problem, summary, slots, lists, work)


@inline
def choose_cut(
    problem: Problem, binned: Binned, summary: Summary, slots: Slots, scratch: Scratch
) -> int:
    """Draw features until one has a cut, and put the best on the stack; return its slot."""
    n_drawn, n_tried, slot, seed = problem.rule.n_drawn, 0, NONE_CHOSEN, summary.node.seed
    n_shuffled = slots.n if n_drawn < slots.n else 0
    while slot == NONE_CHOSEN and n_tried < slots.n:
        features, n = at(slots.features, n_tried), lesser(n_drawn, slots.n - n_tried)
        drawn = Slots(features, n, slots.start, slots.stride, slots.first_id)
        shuffle(seed, slots.features, n_shuffled, n_tried, n_tried + n)
        n_tried += n
        slot = search_drawn(scratch.counter, problem, binned, summary, drawn, scratch)
    unshuffle(seed, slots.features, n_shuffled, n_tried)
    if slot != NONE_CHOSEN:
        scratch.stack.cut[0], scratch.stack.frames[0].slot = scratch.lists.cuts[slot], slot
    return slot


@by_type
def find_split(
    counter: Counter | None,
    problem: Problem,
    binned: Binned,
    slots: Slots,
    scratch: Scratch,
    out: Output,
) -> bool:
    """Make the node's record its split, if it has one. `slots` has room for every feature."""
    stack, lists, work = scratch.stack, scratch.lists, scratch.work
    summary = Summary(stack.nodes[0], stack.centres, stack.extent, stack.totals)
    node, is_unsorted = stack.nodes[0], stack.frames[0].half == UNSORTED
    if is_unsorted:  # the ids follow each other, so this loop vectorises
        _note_entries(problem.criterion, summary, slots.first_id - node.start, scratch)
    else:
        for i in range(node.start, node.end):
            quantise(problem.criterion, summary, stack.arena, i, work.units, stack.ids[i])
            lists.rows[stack.ids[i]] = stack.arena.rows[i]  # a node without lists reuses ids
    ids = at(stack.ids, node.start)
    problem = with_first(problem, narrowed(problem.criterion, summary, ids, work))
    is_screened = _open_screen(scratch.screen, problem, binned, summary, scratch)
    stack.frames[0].is_screened = is_screened
    if not (is_screened or problem.rule.random_cuts):
        prepare_lists(problem.criterion, summary, ids, work)
    slot = choose_cut(problem, binned, summary, slots, scratch)
    if slot == NONE_CHOSEN:
        return False
    record, run = out.tree.nodes[node.id], list_at(lists, slots, slot)
    column = problem.columns[stack.cut[0].feature]
    settle_threshold(Coding(binned.maps, binned.extremes), column, run, lists.rows, stack.cut[0])
    if not accept(problem, summary, stack.cut[0], record):
        return False
    _list_subset(work.levels, problem, summary, run, record, scratch, out)
    return True


@inline
def _is_listed(problem: Problem, binned: Binned, feature: int) -> bool:
    """Other features' cells are worth reading: that fetches them for the thresholds below."""
    return binned.n_rows and not problem.rule.random_cuts and binned.maps[feature].kind == LISTED


@inline
def _place_by_list(run: Pointer, scratch: Scratch, places: Pointer) -> None:
    node, cut, sides = scratch.stack.nodes[0], scratch.stack.cut[0], scratch.lists.sides
    n, ids, last_left = node.n_entries, at(scratch.stack.ids, node.start), cut.last_left_code
    n_known = count_known(run, n)
    for i in range(n):
        sides[run[i] & ID_MASK] = (i > last_left) + (i >= n_known)
    for i in range(n):
        places[i] = select(sides[ids[i]] == 2, cut.missing_child, np.int32(sides[ids[i]]))


@by_type
def _recall_values(
    choice: ByRatio | AtRandom | None, problem: Problem, stack: Stack, values: Pointer
) -> bool:
    """Write those of the cut's feature, if the search still has them."""
    return False


@variant(_recall_values, AtRandom)
def _(choice: AtRandom, problem: Problem, stack: Stack, values: Pointer) -> bool:
    if needs_runs(problem.criterion) or problem.columns[stack.cut[0].feature].n_levels:
        return False
    return recall_values(choice.tile, stack.frames[0].slot, stack.nodes[0].n_entries, values)


@inline
def _place_by_values(
    record: Record, cut: Record, values: Pointer, n: int, levels: Array, places: Pointer
) -> None:
    threshold, missing_child = cut.threshold, cut.missing_child
    if record.kind == THRESHOLD:  # a loop of its own vectorises
        for i in range(n):
            side = np.int32(values[i] > threshold)
            places[i] = select(values[i] != values[i], missing_child, side)
        return
    for i in range(n):
        child = child_of(record, values[i], levels)
        places[i] = select(child == NO_CHILD, missing_child, child)


@by_type
def place_entries(
    counter: Counter | None,
    problem: Problem,
    binned: Binned,
    slots: Slots,
    scratch: Scratch,
    out: Output,
) -> None:
    stack, values, criterion = scratch.stack, scratch.work.values, problem.criterion
    node, arena, places, tally = stack.nodes[0], stack.arena, stack.places, stack.tally
    record, span = out.tree.nodes[node.id], (node.start, node.end)
    cut, own = stack.cut[0], at(places, node.start)
    is_screened = stack.frames[0].is_screened
    if is_screened and place_by_keys(scratch.screen, binned.maps[cut.feature], cut, own, tally):
        settle_missing_child(problem.rule, record, tally)
        return
    if not is_screened and _is_listed(problem, binned, cut.feature):
        _place_by_list(list_at(scratch.lists, slots, stack.frames[0].slot), scratch, own)
    else:
        if not _recall_values(scratch.choice, problem, stack, values):
            read_rows(problem.columns[cut.feature], at(arena.rows, span[0]), node.n_entries, values)
        _place_by_values(record, cut, values, node.n_entries, out.tree.levels, own)
    tally_places(criterion, node, arena, span, places, record.n_children, tally)
    _find_surrogates(scratch.imitation, binned, keeps_lists(problem), slots, scratch, out)
    if problem.rule.missing == SURROGATES:
        record.known_majority = tally[2 + WEIGHT] > tally[WEIGHT]
        if tally[4 + COUNT]:
            place_rest(out.tree, record, problem.columns, arena.rows, span, places)
            tally_places(criterion, node, arena, span, places, record.n_children, tally)
    settle_missing_child(problem.rule, record, tally)
