"""The node at hand where nodes are counted: its split and its entries' places, without lists."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import SUBSET, Record
from jtree_kernels.cpu.counting.bounding import bound_subsets, bound_thresholds, whole_of
from jtree_kernels.cpu.counting.cells import fill_cells, write_labels, write_steps
from jtree_kernels.cpu.counting.dealing import deal
from jtree_kernels.cpu.counting.records import (
    Cells,
    Counter,
    add_cells,
    cells_of,
    mix_width,
    weight_shift,
)
from jtree_kernels.cpu.rows.partition import place_by_code, tally_sides
from jtree_kernels.cpu.search.categories import list_levels, search_levels
from jtree_kernels.cpu.search.cuts import (
    cut_at,
    cut_between,
    cut_off_missing,
    forget,
    grade_of,
    open_feature,
    precedence,
)
from jtree_kernels.cpu.search.scan import add_between, offer_bounded
from jtree_kernels.cpu.search.selection import accept, settle_missing_child
from jtree_kernels.cpu.storage.coding import Coding, only_value
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.storage.reading import codes_around, stride_for
from jtree_kernels.cpu.subtrees.search import choose_slot, examine_slot
from jtree_kernels.cpu.subtrees.splitting import choose_cut, find_split, place_entries, search_drawn
from jtree_kernels.cpu.subtrees.stack import Lists, Output, Scratch, Slots
from jtree_kernels.rule.constants import NONE_CHOSEN
from jtree_kernels.rule.criteria.hooks import Criterion, has_classes
from jtree_kernels.rule.criteria.labels import renumber_classes
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Levels, Span, Summary, Work
from jtree_kernels.runtime.intrinsics import Pointer, at, with_first
from jtree_kernels.runtime.jit import apart, by_type, inline, subroutine, variant
from jtree_kernels.runtime.primitives import clear


class _CellCuts(NamedTuple):
    """The cuts after each of a lane's cells. One after an empty cell only repeats the last."""

    bounds: Pointer
    n: int
    top: float
    cells: Cells
    shift: int  # the node's `weight_shift`


@variant(add_between, _CellCuts)
def _(cuts: _CellCuts, criterion: Criterion, span: Span, work: Work) -> None:
    add_cells(criterion, cuts.cells, (span[0] + 1, span[1] + 1), cuts.shift, work.left)


@by_type
def _search_subsets(
    levels: Levels | None, problem: Problem, judge: Judge, cuts: _CellCuts, work: Work, cut: Record
) -> int:
    """Return how many levels are present."""
    return 0


@variant(_search_subsets, Levels)
def _(
    levels: Levels, problem: Problem, judge: Judge, cuts: _CellCuts, work: Work, cut: Record
) -> int:
    criterion, cells, n = problem.criterion, cuts.cells, 0
    for level in range(problem.columns[cut.feature].n_levels):
        if cells.pairs[2 * level + 2]:
            sums, levels.numbers[n] = at(levels.sums, n * sums_width(criterion)), level
            clear(sums, sums_width(criterion))
            add_cells(criterion, cells, (level + 1, level + 2), cuts.shift, sums)
            n += 1
    search_levels(levels, problem, judge, n, work, cut)
    return n


@subroutine
def _examine_lane(
    problem: Problem,
    summary: Summary,
    counter: Counter,
    slot: int,
    least: int,
    work: Work,
    cut: Record,
) -> None:
    """Fill a forgotten `cut`. For now its `last_left_code` is a bucket."""
    criterion, node, lane = problem.criterion, summary.node, counter.lanes[slot]
    bounds, cells = (
        at(counter.bounds, 2 * lane.first),
        cells_of(counter, slot, mix_width(criterion)),
    )
    cuts = _CellCuts(bounds, lane.n_cells, lane.top, cells, weight_shift(node))
    clear(work.before, sums_width(criterion))
    clear(work.missing, sums_width(criterion))
    if cells.pairs[0]:
        add_cells(criterion, cells, (0, 1), cuts.shift, work.missing)
    limits = open_feature(criterion, problem.rule, summary, problem.trends[cut.feature], work)
    judge = Judge(node, summary.centres, limits)
    if problem.columns[cut.feature].n_levels:
        counter.searched[0] = slot
        counter.searched[1] = _search_subsets(work.levels, problem, judge, cuts, work, cut)
    else:
        cut.last_left_code = offer_bounded(criterion, judge, cuts, work, least, cut)


@variant(examine_slot, Counter)
def _(
    counter: Counter,
    problem: Problem,
    summary: Summary,
    slots: Slots,
    slot: int,
    least: int,
    lists: Lists,
    work: Work,
) -> None:
    _examine_lane(problem, summary, counter, slot, least, work, lists.cuts[slot])


@apart
def _bound_lanes(
    problem: Problem, summary: Summary, slots: Slots, counter: Counter, reaches: Pointer
) -> int:
    """Return a bit for each feature of which no cut leaves enough rows on both sides."""
    whole, without_cut = whole_of(problem, summary), 0
    for slot in range(slots.n):
        lane, feature = counter.lanes[slot], slots.features[slot]
        cells = cells_of(counter, slot, mix_width(problem.criterion))
        if problem.columns[feature].n_levels:
            lane.top = bound_subsets(whole, cells, lane.n_cells)
        else:
            bounds = at(counter.bounds, 2 * lane.first)
            lane.top = bound_thresholds(whole, cells, lane.n_cells, bounds)
        reaches[slot] = precedence(grade_of(summary.node, lane.top), feature)
        without_cut |= (lane.top < 0) << feature
    return without_cut


@variant(search_drawn, Counter)
def _(
    counter: Counter,
    problem: Problem,
    binned: Binned,
    summary: Summary,
    slots: Slots,
    scratch: Scratch,
) -> int:
    node, frame, rule, n_slots = summary.node, scratch.stack.frames[0], problem.rule, 0
    for slot in range(slots.n):
        counter.features[n_slots] = slots.features[slot]
        n_slots += ~frame.exhausted >> slots.features[slot] & 1
    if n_slots == 0:
        return NONE_CHOSEN
    live = Slots(counter.features, n_slots, slots.start, slots.stride, slots.first_id)
    deal(binned, node, at(scratch.stack.arena.rows, node.start), n_slots, rule.random_cuts, counter)
    fill_cells(problem.criterion, summary, n_slots, counter)
    without_cut = _bound_lanes(problem, summary, live, counter, scratch.lists.reaches)
    if not rule.random_cuts or rule.min_rows_leaf <= 1:  # or else another draw might do
        frame.exhausted |= without_cut
    return choose_slot(counter, problem, summary, live, scratch.lists, scratch.work)


@inline
def _set_threshold(
    binned: Binned, counter: Counter, slot: int, n: int, is_drawn: bool, cut: Record
) -> None:
    keys, coding = at(counter.keys, slot * stride_for(n)), Coding(binned.maps, binned.extremes)
    buckets = at(counter.keys, counter.lanes[slot].buckets)
    cut.last_left_code, above = codes_around(keys, buckets, n, cut.last_left_code)
    if above == binned.maps[cut.feature].missing_code:
        cut_off_missing(cut)
    else:
        values = (
            only_value(coding, cut.feature, cut.last_left_code),
            only_value(coding, cut.feature, above),
        )
        cut_between(cut, values[0], values[1])
        if is_drawn:
            cut_at(cut, counter.lanes[slot].threshold, values[0], values[1])


@by_type
def _list_subset(
    levels: Levels | None, problem: Problem, summary: Summary, scratch: Scratch, out: Output
) -> None:
    pass


@variant(_list_subset, Levels)
def _(levels: Levels, problem: Problem, summary: Summary, scratch: Scratch, out: Output) -> None:
    counter: Counter = scratch.counter
    slot, record, used = scratch.stack.frames[0].slot, out.tree.nodes[summary.node.id], out.used[0]
    if counter.searched[0] != slot:  # a later search has overwritten the levels
        cut = scratch.lists.cuts[slot]
        forget(cut, record.feature)
        _examine_lane(problem, summary, counter, slot, 0, scratch.work, cut)
    used.levels = list_levels(levels, counter.searched[1], record, out.tree.levels, used.levels)


@variant(find_split, Counter)
def _(
    counter: Counter, problem: Problem, binned: Binned, slots: Slots, scratch: Scratch, out: Output
) -> bool:
    stack = scratch.stack
    summary = Summary(stack.nodes[0], stack.centres, stack.extent, stack.totals)
    node, cut, record = stack.nodes[0], stack.cut[0], out.tree.nodes[stack.nodes[0].id]
    if has_classes(problem.criterion) and mix_width(problem.criterion):
        n_present = renumber_classes(problem.criterion, stack.totals, scratch.work.trial)
        problem = with_first(problem, with_first(problem.criterion, n_present))
        write_labels(problem.criterion, summary, stack.arena, scratch.work.trial, counter)
    else:
        write_steps(problem.criterion, summary, stack.arena, counter.steps)
    slot = choose_cut(problem, binned, summary, slots, scratch)
    if slot == NONE_CHOSEN:
        return False
    if problem.columns[cut.feature].n_levels == 0:
        _set_threshold(binned, counter, slot, node.n_entries, problem.rule.random_cuts, cut)
    if not accept(problem, summary, cut, record):
        return False
    if record.kind == SUBSET:
        _list_subset(scratch.work.levels, problem, summary, scratch, out)
    return True


@variant(place_entries, Counter)
def _(
    counter: Counter, problem: Problem, binned: Binned, slots: Slots, scratch: Scratch, out: Output
) -> None:
    stack, levels = scratch.stack, out.tree.levels
    node, cut, record = stack.nodes[0], stack.cut[0], out.tree.nodes[stack.nodes[0].id]
    n, places = node.n_entries, at(stack.places, node.start)
    keys = at(counter.keys, stack.frames[0].slot * stride_for(n))
    missing = binned.maps[cut.feature].missing_code
    if record.kind == SUBSET:
        child_of = counter.cells  # which are done with
        child_of[missing] = cut.missing_child
        for k in range(record.levels_start, record.levels_start + record.n_listed):
            child_of[levels[k].level] = levels[k].child
        for id in range(n):
            places[id] = child_of[keys[id]]
    else:
        place_by_code(keys, n, missing, cut, places)
    tally_sides(places, n, stack.tally)
    settle_missing_child(problem.rule, record, stack.tally)
