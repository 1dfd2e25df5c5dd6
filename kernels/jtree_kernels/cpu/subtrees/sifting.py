"""Choosing a node's cut exactly, from the few edges and buckets that pass the screen."""

from __future__ import annotations

import math

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.rows.partition import place_by_code, tally_sides
from jtree_kernels.cpu.screen.picking import pick, sum_below
from jtree_kernels.cpu.screen.records import Screen, buckets_of, keys_of, scores_of
from jtree_kernels.cpu.screen.sweeping import score_lanes
from jtree_kernels.cpu.search.cuts import (
    NO_BOUNDS,
    cut_between,
    cut_off_missing,
    forget,
    grade_of,
    grade_to_match,
    offer,
    open_feature,
    precedence,
)
from jtree_kernels.cpu.search.scan import scan
from jtree_kernels.cpu.storage.coding import Coding, only_value
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.storage.reading import Codes, Keys, codes_around, read_keys
from jtree_kernels.cpu.subtrees.lists import settle_threshold, sort_coded
from jtree_kernels.cpu.subtrees.stack import Scratch, Slots
from jtree_kernels.cpu.subtrees.subsets import examine_levels, place_by_subset
from jtree_kernels.rule.constants import FEATURE_BITS, NO_PRECEDENCE, NONE_CHOSEN
from jtree_kernels.rule.criteria.sums import add_entry, most_gain, sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Span, Summary
from jtree_kernels.rule.runs import CODE_SHIFT
from jtree_kernels.runtime.intrinsics import Pointer, bits_of, greater, lesser, select
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant
from jtree_kernels.runtime.lanes import N_LANES
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.table.bin_maps import CATEGORICAL
from jtree_kernels.table.columns import value_at

_MOST_PASSES = 8  # over a node's entries for one feature; beyond that, sorting them is cheaper
_HAS_THRESHOLD = -1  # in place of the bucket after which a cut lies
_TRUSTED = 2.0**-12


@inline
def _lowest_score(node: Record, gauge: Record, grade: int) -> float:
    """No cut with a lower score has this grade."""
    return greater(((grade - 1) * node.grid - 4 * node.slack) / gauge.gain_per_score, 0.0)


@inline
def _scan_buckets(
    problem: Problem, binned: Binned, judge: Judge, span: Span, scratch: Scratch, cut: Record
) -> bool:
    """Improve `cut` by one inside or between the lane's buckets from span[0] to span[1]."""
    lists, work = scratch.lists, scratch.work
    screen: Screen = scratch.screen
    column = problem.columns[cut.feature]
    run = screen.run
    keys = keys_of(screen, screen.gauge[0].lane)
    sum_below(problem.criterion, screen, span[0], work, work.before)
    m = pick(screen, (span[0], span[1] + 1), run)
    for i in range(m):
        run[i] |= keys[run[i]] << CODE_SHIFT
    sort_coded(binned, column, cut.feature, run, m, lists, work)
    best = scan(problem.criterion, judge, run, m - 1, work, 0, cut)
    if best >= 0:
        cut.threshold, cut.last_left_code = math.nan, best
        settle_threshold(Coding(binned.maps, binned.extremes), column, run, lists.rows, cut)
        cut.last_left_code, cut.first_right_code = (
            run[best] >> CODE_SHIFT,
            run[best + 1] >> CODE_SHIFT,
        )
    return best >= 0


@subroutine
def _examine_lane(
    problem: Problem, binned: Binned, summary: Summary, bar: float, scratch: Scratch, cut: Record
) -> int:
    """Fill a forgotten `cut` from what scores `bar`, in order; return the bucket before it."""
    criterion, work = problem.criterion, scratch.work
    screen: Screen = scratch.screen
    gauge, edge, n_passes, bucket = screen.gauge[0], _HAS_THRESHOLD, 0, 0
    n_buckets, scores = screen.n_used[gauge.lane], scores_of(screen, gauge.lane)
    clear(work.missing, sums_width(criterion))
    if screen.n_missing[gauge.lane]:
        for i in range(pick(screen, (gauge.n_buckets, gauge.n_buckets + 1), screen.run)):
            add_entry(criterion, work.missing, work.units, screen.run[i])
    limits = open_feature(criterion, problem.rule, summary, problem.trends[cut.feature], work)
    judge = Judge(summary.node, summary.centres, limits)
    while bucket < n_buckets:
        takes_rest = n_passes >= _MOST_PASSES and scores[2 * bucket * N_LANES] >= bar
        if scores[(2 * bucket + 1) * N_LANES] >= bar or takes_rest:
            first, later = bucket, bucket + 1
            while later < n_buckets and (takes_rest or later < bucket + 2 + (n_buckets >> 4)):
                is_wanted = scores[(2 * later + 1) * N_LANES] >= bar
                is_wanted |= takes_rest & (scores[2 * later * N_LANES] >= bar)
                bucket, later = select(is_wanted, later, bucket), later + 1
            if _scan_buckets(problem, binned, judge, (first, bucket), scratch, cut):
                edge = _HAS_THRESHOLD
            n_passes += 1
        if scores[2 * bucket * N_LANES] >= bar:
            sum_below(criterion, screen, bucket + 1, work, work.left)
            edge = bucket if offer(criterion, judge, work, NO_BOUNDS, cut) else edge
            n_passes += 1
        bucket += 1
    return edge


@inline
def _set_threshold(
    problem: Problem, binned: Binned, edge: int, rows: Pointer, screen: Screen, cut: Record
) -> None:
    """Between the values on either side of an edge. The table is read only if codes do not tell."""
    gauge, coding = screen.gauge[0], Coding(binned.maps, binned.extremes)
    keys, buckets = keys_of(screen, gauge.lane), buckets_of(screen, gauge.lane)
    last, first = codes_around(keys, buckets, gauge.n_entries, edge)
    cut.last_left_code, cut.first_right_code = last, first
    if first == binned.maps[cut.feature].missing_code:
        cut_off_missing(cut)
        return
    below = only_value(coding, cut.feature, cut.last_left_code)
    above = only_value(coding, cut.feature, cut.first_right_code)
    if math.isnan(below) or math.isnan(above):
        picks, n_picked = screen.run, 0
        for id in range(gauge.n_entries):
            picks[n_picked] = id
            n_picked += (keys[id] == last) & math.isnan(below) | (keys[id] == first) & math.isnan(
                above
            )
        below, above = greater(below, -math.inf), lesser(above, math.inf)
        for k in range(n_picked):
            value, is_left = (
                value_at(problem.columns[cut.feature], rows[picks[k]]),
                keys[picks[k]] == last,
            )
            below = greater(select(is_left, value, -math.inf), below)
            above = lesser(select(is_left, math.inf, value), above)
    cut_between(cut, below, above)


@inline
def _score_features(problem: Problem, binned: Binned, slots: Slots, scratch: Scratch) -> int:
    """Give each feature a lane, the numeric ones first; return how many of those there are."""
    screen: Screen = scratch.screen
    n_lanes, end = 0, slots.n
    for slot in range(slots.n):
        is_numeric = problem.columns[slots.features[slot]].n_levels == 0
        lane = select(is_numeric, n_lanes, end - 1)
        screen.slots[lane], screen.features[lane] = slot, slots.features[slot]
        n_lanes, end = n_lanes + is_numeric, end - 1 + is_numeric
    codes, keys = (
        Codes(binned.codes, len(binned.maps), 1),
        Keys(screen.keys, screen.gauge[0].stride),
    )
    read_keys(codes, screen.features, slots.n, scratch.lists.rows, screen.gauge[0].n_entries, keys)
    coding = Coding(binned.maps, binned.extremes)
    for lane in range(0, n_lanes, N_LANES):
        lanes = lane, lesser(lane + N_LANES, n_lanes)
        score_lanes(problem.criterion, coding, lanes, screen)
    return n_lanes


@subroutine
def best_screened(
    problem: Problem, binned: Binned, summary: Summary, slots: Slots, scratch: Scratch
) -> int:
    """The slot whose cut wins, or NONE_CHOSEN. The node is gauged, and its ids start at 0."""
    node, lists = summary.node, scratch.lists
    screen: Screen = scratch.screen
    gauge, n_lanes = screen.gauge[0], _score_features(problem, binned, slots, scratch)
    best, floor, best_lane, best_edge = NONE_CHOSEN, NO_PRECEDENCE, 0, _HAS_THRESHOLD
    for lane in range(n_lanes, slots.n):
        slot, gauge.lane = screen.slots[lane], lane
        cut = lists.cuts[slot]
        forget(cut, slots.features[slot])
        examine_levels(scratch.work.levels, problem, summary, floor, screen, scratch.work, cut)
        if precedence(cut.grade, cut.feature) > floor:
            best, floor, best_lane = slot, precedence(cut.grade, cut.feature), lane
    first, highest = 0, NO_PRECEDENCE
    for lane in range(n_lanes):  # of those that look alike, the first column is likely to win
        rough = bits_of(np.float64(screen.best_edge[lane])) >> 42
        rank = precedence(rough, screen.features[lane])
        first, highest = select(rank > highest, lane, first), greater(rank, highest)
    # First trust that the best edge nearly gains what it scores. If it does not, go through again.
    bar = screen.best_edge[first] * (1 - _TRUSTED) if n_lanes else 0.0
    perfect = grade_of(node, most_gain(node))
    while True:
        for step in range(-1, n_lanes if n_lanes else -1):
            lane = first if step < 0 else step
            if screen.best[lane] < bar or step == first:
                continue
            slot = screen.slots[lane]
            cut, feature = lists.cuts[slot], slots.features[slot]
            least = grade_to_match(floor, feature)
            lowest = greater(bar, _lowest_score(node, gauge, least))
            if least > perfect or screen.best[lane] < lowest:
                continue
            gauge.lane = lane
            forget(cut, feature)
            edge = _examine_lane(problem, binned, summary, lowest, scratch, cut)
            if cut.grade >= least:
                best, floor, best_lane, best_edge = slot, precedence(cut.grade, feature), lane, edge
        lowest = _lowest_score(node, gauge, floor >> FEATURE_BITS)
        if lowest >= bar:
            break
        bar = lowest
    gauge.lane = best_lane
    if best_edge >= 0:
        _set_threshold(problem, binned, best_edge, lists.rows, screen, lists.cuts[best])
    return best


@by_type
def place_by_keys(
    screen: Screen | None, bin_map: Record, cut: Record, places: Pointer, tally: Pointer
) -> bool:
    """For the cut that `best_screened` chose, if codes tell the sides. Weights are not tallied."""
    return False


@variant(place_by_keys, Screen)
def _(screen: Screen, bin_map: Record, cut: Record, places: Pointer, tally: Pointer) -> bool:
    n, keys = screen.gauge[0].n_entries, keys_of(screen, screen.gauge[0].lane)
    if bin_map.kind == CATEGORICAL:
        place_by_subset(screen, bin_map.missing_code, cut, places)
    elif cut.last_left_code < cut.first_right_code:
        place_by_code(keys, n, bin_map.missing_code, cut, places)
    else:
        return False
    tally_sides(places, n, tally)
    return True
