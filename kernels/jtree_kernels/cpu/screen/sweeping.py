"""From the buckets' sums to a score for each edge and each inside: |D|² / (left x right)."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.screen.dealing import add_to_cells, deal_by_rank, deal_evenly, deal_listed
from jtree_kernels.cpu.screen.records import (
    CLASSES,
    IS_PURE,
    RANKED,
    RULED_OUT,
    Screen,
    row_width,
)
from jtree_kernels.cpu.storage.coding import Coding
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    has_classes,
    has_one_sum,
)
from jtree_kernels.rule.records import Span
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    greater,
)
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    Lanes,
    converted,
    lane_bits,
    load_fields,
    load_lanes,
    maximum,
    minimum,
    square_root,
    store_lanes,
    where,
)
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.table.bin_maps import LISTED


@inline
def _floats(lanes: Lanes) -> Lanes:
    return converted(lanes, np.float32)


@inline
def _length(criterion: Criterion, cell: Pointer, sums: tuple[Lanes, ...], screen: Screen) -> Lanes:
    """At least the length of D, given the count, weight and deviation up to and with this cell."""
    gauge, (count, weight, deviation) = screen.gauge[0], sums
    if not has_classes(criterion):  # D is also minus the right side's, which may be known better
        rest = gauge.deviation - deviation
        from_left = maximum(deviation, 0 - deviation) + count + count
        from_right = maximum(rest, 0 - rest) + (2 * gauge.n_entries - count - count)
        return _floats(minimum(from_left, from_right))
    left = _floats(weight)
    if has_one_sum(criterion):
        length = _floats(deviation) - left * screen.parts[0]
        length = maximum(length, 0 - length)
    else:
        squares = left - left
        for label in range(criterion.n_classes):
            place = label * N_LANES
            own = load_lanes(screen.left, place) + load_lanes(cell, CLASSES + place)
            store_lanes(screen.left, place, own)
            part = _floats(own) - left * screen.parts[label]
            squares = squares + part * part
        length = square_root(squares)
    lighter = _floats(minimum(weight, gauge.weight - weight))
    return minimum(length + gauge.error, lighter * gauge.speed)


@inline
def _peak_by_class(
    criterion: Criterion, cell: Pointer, before: Lanes, through: Lanes, screen: Screen
) -> Lanes:
    """Inside a bucket, each class's part of D is at its extremes if it comes first or last."""
    squares = before - before
    for label in range(criterion.n_classes):
        place, part = label * N_LANES, screen.parts[label]
        with_all = load_lanes(screen.left, place)
        with_none = _floats(with_all - load_lanes(cell, CLASSES + place))
        extreme = maximum(_floats(with_all) - before * part, through * part - with_none)
        squares = squares + extreme * extreme
    return square_root(squares) + screen.gauge[0].error


@inline
def _bound_inside(
    gauge: Record,
    peak: Lanes,
    before: tuple[Lanes, Lanes],
    after: tuple[Lanes, Lanes],
    between: Lanes,
) -> Lanes:
    """D gets no longer than `peak`, and needs weight to get there from either edge.

    `before` and `after` are D's length at an edge, and the weight beyond that edge.
    """
    lightest, slowness = np.float32(gauge.lightest), gauge.slowness
    way_up = maximum((peak - before[0]) * slowness, lightest)
    way_down = maximum((peak - after[0]) * slowness, lightest)
    most = between - lightest
    early = (before[1] + minimum(way_up, most)) * (after[1] + maximum(between - way_up, lightest))
    late = (after[1] + minimum(way_down, most)) * (
        before[1] + maximum(between - way_down, lightest)
    )
    return peak * peak / minimum(early, late)


@inline
def _sweep(criterion: Criterion, lane: int, side: int, screen: Screen) -> None:
    """With the missing entries on the left if `side`, whose scores can only raise the other's."""
    gauge, width = screen.gauge[0], row_width(criterion)
    n, n_buckets, min_rows = gauge.n_entries, gauge.n_buckets, gauge.min_rows
    may_mix, scores = load_lanes(screen.may_mix, lane), at(screen.scores, lane * 2 * n_buckets)
    best_edge, best = load_lanes(screen.best_edge, lane), load_lanes(screen.best, lane)
    count = weight = deviation = may_mix - may_mix
    length = score = _floats(count)
    ruled_out = score + RULED_OUT
    clear(screen.left, 0 if has_one_sum(criterion) else criterion.n_classes * N_LANES)
    for bucket in range(-side, gauge.n_used):
        cell = at(screen.cells, (n_buckets if bucket < 0 else bucket) * width)
        own_count, own_weight, travel, own_deviation = load_fields(cell, 0)
        length_before, score_before = length, score
        count, weight, deviation = count + own_count, weight + own_weight, deviation + own_deviation
        length = _length(criterion, cell, (count, weight, deviation), screen)
        right = _floats(gauge.weight - weight)
        score = length * length / maximum(_floats(weight) * right, 1.0)
        if bucket < 0:
            continue
        edge = where((own_count > 0) & (minimum(count, n - count) >= min_rows), score, ruled_out)
        inside, is_mixed = ruled_out, (own_count > 1) & (may_mix > load_lanes(cell, IS_PURE))
        if lane_bits(is_mixed):
            peak = (length_before + length + _floats(travel)) * 0.5
            before = length_before, _floats(weight - own_weight)
            if not has_one_sum(criterion):
                by_class = _peak_by_class(criterion, cell, before[1], _floats(weight), screen)
                peak = minimum(by_class, peak)
            inside = _bound_inside(gauge, peak, before, (length, right), _floats(own_weight))
            is_open = is_mixed & (minimum(count, n - count + own_count) > min_rows)
            inside = where(is_open, maximum(inside, maximum(score_before, score)), ruled_out)
        best_edge, best = maximum(edge, best_edge), maximum(inside, best)
        place = 2 * bucket * N_LANES
        if side:
            edge = maximum(edge, load_lanes(scores, place))
            inside = maximum(inside, load_lanes(scores, place + N_LANES))
        store_lanes(scores, place, edge)
        store_lanes(scores, place + N_LANES, inside)
    store_lanes(screen.best_edge, lane, best_edge)
    store_lanes(screen.best, lane, maximum(best, best_edge))


@subroutine
def score_lanes(criterion: Criterion, coding: Coding, lanes: Span, screen: Screen) -> None:
    """Write the scores of up to eight lanes whose keys are read."""
    gauge, (first, end), width, n_used = screen.gauge[0], lanes, row_width(criterion), 0
    clear(screen.cells, (gauge.n_buckets + 1) * width)
    for lane in range(first, end):
        feature = screen.features[lane]
        if gauge.n_entries <= RANKED:
            screen.n_used[lane] = deal_by_rank(criterion, coding, feature, lane, screen)
        elif coding.maps[feature].kind == LISTED:
            screen.n_used[lane] = deal_listed(criterion, coding, feature, lane, screen)
        else:
            screen.n_used[lane] = deal_evenly(criterion, coding.maps[feature], lane, screen)
        n_used = greater(screen.n_used[lane], n_used)
    for lane in range(first, end, 4):
        add_to_cells(criterion, lane, end - lane, screen)
    n_missing, gauge.n_used = load_fields(screen.cells, gauge.n_buckets * width)[0], n_used
    store_lanes(screen.n_missing, first, n_missing)
    store_lanes(screen.best_edge, first, _floats(n_missing - n_missing) + RULED_OUT)
    store_lanes(screen.best, first, load_lanes(screen.best_edge, first))
    for side in range(2 if lane_bits(n_missing > 0) else 1):
        _sweep(criterion, first, side, screen)
