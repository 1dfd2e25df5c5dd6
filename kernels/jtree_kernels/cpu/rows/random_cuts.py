"""One random cut per feature, as extremely randomised trees make them. Nothing is sorted."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.batch import NO_FEATURE, Nodes, count_jobs, figures_of, part_of
from jtree_kernels.rule.arithmetic import needs_float64
from jtree_kernels.rule.constants import HEAD, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    has_classes,
    has_one_sum,
    one_sum_units,
    set_one_sum,
)
from jtree_kernels.rule.criteria.means import SUM
from jtree_kernels.rule.criteria.sums import quantise, rows_of, sums_width, weight_of
from jtree_kernels.rule.draws import pick_threshold
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Allocate, Entries, Span, Summary, Units
from jtree_kernels.runtime.board import Board, run_jobs
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    greater,
    lesser,
    load,
    or_one,
    own,
    pointers,
    prefetch,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.lanes import lane_bits, load_lanes, maximum, minimum, store_lanes, where
from jtree_kernels.runtime.primitives import clear, from_ordered_bits, ordered_bits
from jtree_kernels.table.columns import FLOAT32, value_at

_FOUR = 4  # lanes of 64 bits
_TILE = 2**15  # entries
_CACHED, _AHEAD = 512, 32  # in nodes of more entries than the first, cells are fetched ahead
# A tile's figures. Minima and maxima take turns; _LEAST and _MOST are of the finite values.
_LOW, _HIGH, _LEAST, _MOST, _ABOVE, _BELOW, _THRESHOLD, _N_FIGURES = range(8)


@inline
def _extremes(values: Pointer, n: int, largest: float) -> tuple[float, float]:
    """Of the values no larger than this in magnitude. As ordered integers, to vectorise."""
    none_low, none_high = ordered_bits(math.inf), ordered_bits(-math.inf)
    low, high = none_low, none_high
    for i in range(n):
        key, counts = ordered_bits(values[i]), abs(values[i]) <= largest
        low = lesser(select(counts, key, none_low), low)
        high = greater(select(counts, key, none_high), high)
    return from_ordered_bits(low), from_ordered_bits(high)


@inline
def draw_threshold(node: Record, values: Pointer, n: int, cut: Record) -> bool:
    """For one feature whose values are at hand. Return whether any is missing."""
    extremes = finite = _extremes(values, n, math.inf)
    if not extremes[1] - extremes[0] < math.inf:
        finite = _extremes(values, n, np.finfo(np.float64).max)
    threshold, n_crossing, n_missing = pick_threshold(node, cut.feature, extremes, finite), 0, 0
    for i in range(n):
        n_crossing += (np.float32(values[i]) > threshold) != (values[i] > threshold)
        n_missing += values[i] != values[i]
    cut.threshold, cut.needs_float64 = threshold, n_crossing > 0
    return n_missing > 0


class Tile(NamedTuple):
    """One thread's scratch for four features, each of which has a lane."""

    slots: Array
    values: Array  # (entries, lanes)
    figures: Array  # (_N_FIGURES, lanes)
    sums: Array  # (2, sums, lanes): left of the threshold, and missing


class Members(NamedTuple):
    """A node's entries."""

    rows: Pointer
    units: Units
    first_id: int


def new_tile(criterion: Criterion, n: int, allocate: Allocate) -> Tile:
    return Tile(
        slots=allocate(_FOUR, np.int64),
        values=allocate(_FOUR * min(n, _TILE), np.float64),
        figures=allocate(_FOUR * _N_FIGURES, np.float64),
        sums=allocate(_FOUR * 2 * sums_width(criterion), np.int64),
    )


@subroutine
def _read_tile(columns: Array, features: Pointer, rows: Pointer, n: int, tile: Tile) -> bool:
    """Return whether all four columns hold float32."""
    slots = tile.slots
    a, b = columns[features[slots[0]]], columns[features[slots[1]]]
    c, d = columns[features[slots[2]]], columns[features[slots[3]]]
    is_float32 = a.type == b.type == c.type == d.type == FLOAT32
    addresses = a.address, b.address, c.address, d.address
    strides = a.stride, b.stride, c.stride, d.stride
    for i in range(n):
        out, row = at(tile.values, _FOUR * i), rows[i]
        if n > _CACHED:
            ahead = rows[lesser(i + _AHEAD, n - 1)]
            for lane in range(_FOUR):
                prefetch(addresses[lane], ahead * strides[lane])
        if is_float32:
            for lane in range(_FOUR):
                out[lane] = load(addresses[lane] + row * strides[lane], np.float32)
        else:
            out[0], out[1] = value_at(a, row), value_at(b, row)
            out[2], out[3] = value_at(c, row), value_at(d, row)
    return is_float32


@inline
def _figure(tile: Tile, which: int) -> Pointer:
    return at(tile.figures, _FOUR * which)


@inline
def _widen(tile: Tile, n: int) -> bool:
    """Take the tile's values into the extremes; return whether any is missing."""
    low, high = load_lanes(_figure(tile, _LOW), 0), load_lanes(_figure(tile, _HIGH), 0)
    least, most = load_lanes(_figure(tile, _LEAST), 0), load_lanes(_figure(tile, _MOST), 0)
    are_known = low >= -math.inf
    for i in range(n):
        values = load_lanes(tile.values, _FOUR * i)
        finite = values + (values - values)  # or else NaN
        low, high = minimum(values, low), maximum(values, high)
        least, most = minimum(finite, least), maximum(finite, most)
        are_known = are_known & (values >= -math.inf)
    store_lanes(_figure(tile, _LOW), 0, low)
    store_lanes(_figure(tile, _HIGH), 0, high)
    store_lanes(_figure(tile, _LEAST), 0, least)
    store_lanes(_figure(tile, _MOST), 0, most)
    return lane_bits(are_known) != (1 << _FOUR) - 1


@inline
def _close_in(tile: Tile, n: int) -> None:
    """Take the tile's values into those next to the thresholds."""
    below, above = load_lanes(_figure(tile, _BELOW), 0), load_lanes(_figure(tile, _ABOVE), 0)
    thresholds = load_lanes(_figure(tile, _THRESHOLD), 0)
    for i in range(n):
        values = load_lanes(tile.values, _FOUR * i)
        below = maximum(where(thresholds >= values, values, -math.inf), below)
        above = minimum(where(values > thresholds, values, math.inf), above)
    store_lanes(_figure(tile, _BELOW), 0, below)
    store_lanes(_figure(tile, _ABOVE), 0, above)


@inline
def _sum_tile(criterion: Criterion, units: Units, ids: Span, of_missing: int, tile: Tile) -> None:
    """A criterion's one sum, if it has one, stands at HEAD."""
    sums = at(tile.sums, of_missing * _FOUR * sums_width(criterion))
    n_outputs = or_one(criterion.outputs)
    rows, weight = load_lanes(sums, _FOUR * ROWS), load_lanes(sums, _FOUR * WEIGHT)
    total, nothing = load_lanes(sums, _FOUR * HEAD), rows - rows
    thresholds = load_lanes(_figure(tile, _THRESHOLD), 0)
    for id in range(ids[0], ids[1]):
        values = load_lanes(tile.values, _FOUR * (id - ids[0]))
        own = weight_of(criterion, units, id)
        if of_missing:
            values = where(values >= -math.inf, values + math.nan, -math.inf)
        counts = thresholds >= values
        rows = rows + where(counts, rows_of(criterion, units, id), nothing)
        weight = weight + where(counts, own, nothing)
        if has_one_sum(criterion):
            total = total + where(counts, one_sum_units(criterion, units.targets[id], own), nothing)
            continue
        for output in range(n_outputs):
            target = units.targets[id * n_outputs + output]
            k, amount = (target, own) if has_classes(criterion) else (2 * output + SUM, target)
            place = _FOUR * (HEAD + k)
            store_lanes(sums, place, load_lanes(sums, place) + where(counts, amount, nothing))
    store_lanes(sums, _FOUR * ROWS, rows)
    store_lanes(sums, _FOUR * WEIGHT, weight)
    if has_one_sum(criterion):
        store_lanes(sums, _FOUR * HEAD, total)


@inline
def _draw_four(
    problem: Problem, node: Record, members: Members, features: Pointer, tile: Tile
) -> None:
    """Fill the tile's figures and sums. Entries that do not fit in it are read twice."""
    criterion, n, has_missing, is_float32 = problem.criterion, node.n_entries, False, False
    for k in range(_FOUR * _THRESHOLD):
        tile.figures[k] = -math.inf if k & _FOUR else math.inf
    clear(tile.sums, _FOUR * 2 * sums_width(criterion))
    for start in range(0, n, _TILE):
        size = lesser(n - start, _TILE)
        is_float32 = _read_tile(problem.columns, features, at(members.rows, start), size, tile)
        has_missing |= _widen(tile, size)
    for lane in range(_FOUR):
        extremes = _figure(tile, _LOW)[lane], _figure(tile, _HIGH)[lane]
        finite = _figure(tile, _LEAST)[lane], _figure(tile, _MOST)[lane]
        _figure(tile, _THRESHOLD)[lane] = pick_threshold(
            node, features[tile.slots[lane]], extremes, finite
        )
    for start in range(0, n, _TILE):
        size, first = lesser(n - start, _TILE), members.first_id + start
        if n > _TILE:
            _read_tile(problem.columns, features, at(members.rows, start), size, tile)
        for of_missing in range(1 + has_missing):
            _sum_tile(criterion, members.units, (first, first + size), of_missing, tile)
        if not is_float32:
            _close_in(tile, size)


@subroutine
def draw_cuts_of(
    problem: Problem,
    node: Record,
    members: Members,
    features: Pointer,
    cuts: Array,
    sums: Pointer,
    tile: Tile,
) -> None:
    """For each numeric feature, its cut's threshold and (2, sums): to its left, and missing."""
    criterion, width, slot = problem.criterion, sums_width(problem.criterion), 0
    while slot < len(cuts):
        n_lanes = 0
        while slot < len(cuts) and n_lanes < _FOUR:
            if features[slot] != NO_FEATURE and problem.columns[features[slot]].n_levels == 0:
                tile.slots[n_lanes], n_lanes = slot, n_lanes + 1
            slot += 1
        if n_lanes == 0:
            return
        for lane in range(1, _FOUR):
            tile.slots[lane] = tile.slots[lesser(lane, n_lanes - 1)]
        _draw_four(problem, node, members, features, tile)
        for lane in range(n_lanes):
            cut, out = cuts[tile.slots[lane]], at(sums, 2 * width * tile.slots[lane])
            below, above = _figure(tile, _BELOW)[lane], _figure(tile, _ABOVE)[lane]
            cut.threshold = _figure(tile, _THRESHOLD)[lane]
            cut.needs_float64 = needs_float64(cut.threshold, below, above)
            for k in range(2 * width):
                out[k] = tile.sums[_FOUR * k + lane]
            if has_one_sum(criterion):
                set_one_sum(criterion, out, out[HEAD])
                set_one_sum(criterion, at(out, width), out[width + HEAD])


@inline
def recall_values(tile: Tile, slot: int, n: int, values: Pointer) -> bool:
    """Copy a slot's values out of the tile, if they are still there."""
    for lane in range(_FOUR if n <= _TILE else 0):
        if tile.slots[lane] == slot:
            for i in range(n):
                values[i] = tile.values[_FOUR * i + lane]
            return True
    return False


class Drawing(NamedTuple):
    entries: Entries
    features: Array  # (nodes, slots)
    cuts: Array  # by pair
    sums: Array  # (pairs, 2, sums)
    units: Units
    tile: Tile


@inline
def _draw_some(
    job: int, thread: int, n_jobs: int, problem: Problem, nodes: Nodes, shared: Drawing
) -> None:
    """A job takes whole fours of a node's slots."""
    entries, features, cuts, sums, units, tile = own(shared, thread)
    n_slots, width, prepared = shared.features.shape[1], sums_width(problem.criterion), -1
    n_fours = -(-n_slots // _FOUR)
    start, end = part_of(len(nodes.open) * n_fours, job, n_jobs)
    for four in range(start, end):
        index, slot = four // n_fours, four % n_fours * _FOUR
        node, pair = nodes.open[index], index * n_slots + slot
        if features[pair] == NO_FEATURE:
            continue
        summary = Summary(node, *figures_of(nodes, index))
        for i in range(0 if index == prepared else node.n_entries):
            quantise(problem.criterion, summary, entries, node.start + i, units, i)
        members, prepared = Members(at(entries.rows, node.start), units, 0), index
        own_cuts = cuts[pair : pair + lesser(n_slots - slot, _FOUR)]
        own_sums = at(sums, 2 * pair * width)
        draw_cuts_of(problem, node, members, at(features, pair), own_cuts, own_sums, tile)


@kernel
def draw_cuts(board: Board, problem: Problem, nodes: Nodes, n_steps: int, drawing: Drawing) -> None:
    n_jobs = lesser(count_jobs(board, n_steps), len(drawing.cuts))
    run_jobs(board, n_jobs, _draw_some, (n_jobs, pointers(problem), nodes, drawing))
