"""Adding a node's entries into the cells of their buckets."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.cpu.counting.records import (
    WEIGHT_SHIFT,
    Cells,
    Counter,
    cells_of,
    mix_width,
    weight_shift,
)
from jtree_kernels.rule.constants import HEAD, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, one_sum_of, one_sum_units, target_units
from jtree_kernels.rule.criteria.sums import weight_units
from jtree_kernels.rule.records import Entries, Summary
from jtree_kernels.runtime.intrinsics import Pointer, at, given
from jtree_kernels.runtime.jit import apart, inline
from jtree_kernels.runtime.lanes import Lanes, lane_at, load_four, load_pair, pair_of, store_lanes
from jtree_kernels.runtime.primitives import clear, four_from

_FEW_BUCKETS = 3  # among which additions to memory would wait for each other
_MANY = 8  # entries, from which that is so


@inline
def _count_of(criterion: Criterion, entries: Entries, i: int) -> int:
    return np.int64(entries.weights[i]) if given(criterion.weighted) else 1


@inline
def write_steps(criterion: Criterion, summary: Summary, entries: Entries, steps: Pointer) -> None:
    node, centre = summary.node, summary.centres[0]
    start, weight_scale, scale = node.start, node.weight_scale, node.target_scale
    for id in range(node.n_entries):
        weight = weight_units(criterion, weight_scale, entries, start + id)
        target = target_units(criterion, entries.targets[start + id], centre, scale, weight)
        steps[2 * id] = _count_of(criterion, entries, start + id) << WEIGHT_SHIFT | 1
        steps[2 * id + 1] = one_sum_units(criterion, target, weight)


@inline
def write_labels(
    criterion: Criterion, summary: Summary, entries: Entries, renumbered: Pointer, counter: Counter
) -> None:
    """In place of `write_steps`, where the table has more than two classes."""
    node, has_mixes = summary.node, mix_width(criterion) > 0
    start, shift = node.start, weight_shift(node)
    for id in range(node.n_entries):
        weight = _count_of(criterion, entries, start + id)
        label = counter.labels[id] = renumbered[np.int64(entries.targets[start + id])]
        factor = summary.totals[HEAD + label] >> shift if has_mixes else label << shift
        counter.steps[2 * id] = weight << WEIGHT_SHIFT | 1
        counter.steps[2 * id + 1] = weight * factor


class _Target(NamedTuple):
    """A lane's cells from its first bucket on."""

    pairs: Pointer
    mixes: Pointer
    buckets: Pointer


@inline
def _target_of(counter: Counter, slot: int, width: int) -> _Target:
    cells, buckets = cells_of(counter, slot, width), at(counter.keys, counter.lanes[slot].buckets)
    return _Target(at(cells.pairs, 2), at(cells.mixes, width), buckets)


@inline
def _add_step(target: _Target, id: int, step: Lanes, label: int, width: int) -> None:
    bucket = np.int64(target.buckets[id])
    store_lanes(target.pairs, 2 * bucket, load_pair(target.pairs, 2 * bucket) + step)
    if width:
        target.mixes[bucket * width + label] += lane_at(step, 0) >> WEIGHT_SHIFT


@inline
def _add_steps(first: int, end: int, n: int, width: int, counter: Counter) -> None:
    """Up to four lanes take turns, so that entries of one cell do not wait for each other."""
    (b, c, d), n_lanes, slots = four_from(first, end), end - first, counter.scattered
    one, two = _target_of(counter, slots[first], width), _target_of(counter, slots[b], width)
    three, four = _target_of(counter, slots[c], width), _target_of(counter, slots[d], width)
    for id in range(n):
        step, label = load_pair(counter.steps, 2 * id), counter.labels[id] + 0 if width else 0
        _add_step(one, id, step, label, width)
        if n_lanes > 1:
            _add_step(two, id, step, label, width)
        if n_lanes > 2:
            _add_step(three, id, step, label, width)
        if n_lanes > 3:
            _add_step(four, id, step, label, width)


@inline
def _sum_by_bucket(target: _Target, n_buckets: int, n: int, steps: Pointer, whole: Lanes) -> None:
    """A pass for each bucket but the first, which gets the rest."""
    for bucket in range(1, n_buckets):
        head = total = 0
        for id in range(n):
            mask = -np.int64(target.buckets[id] == np.uint16(bucket))
            head, total = head + (steps[2 * id] & mask), total + (steps[2 * id + 1] & mask)
        store_lanes(target.pairs, 2 * bucket, pair_of(head, total))
        whole = whole - pair_of(head, total)
    store_lanes(target.pairs, 0, whole)


@inline
def _move_to_front(cells: Cells, j: int) -> None:
    pair = load_pair(cells.pairs, 2 * j)
    store_lanes(cells.pairs, 0, pair)
    store_lanes(cells.pairs, 2 * j, pair & 0)
    for k in range(0, cells.width, 4):
        four = load_four(cells.mixes, j * cells.width + k)
        store_lanes(cells.mixes, k, four)
        store_lanes(cells.mixes, j * cells.width + k, four & 0)


@apart
def fill_cells(criterion: Criterion, summary: Summary, n_slots: int, counter: Counter) -> None:
    """For a node whose steps are written, and whose entries are dealt."""
    n, width, n_cells, n_scattered = summary.node.n_entries, mix_width(criterion), 0, 0
    for slot in range(n_slots):
        counter.lanes[slot].first = n_cells
        n_cells += 1 + (counter.lanes[slot].n_cells + 4 & -4)
    clear(counter.cells, 2 * n_cells)
    clear(counter.mixes, width * n_cells)
    weight = summary.totals[WEIGHT] >> weight_shift(summary.node)
    whole = pair_of(weight << WEIGHT_SHIFT | n, one_sum_of(criterion, summary.totals))
    for slot in range(n_slots):
        n_buckets = counter.lanes[slot].n_cells + counter.lanes[slot].has_gaps
        if n_buckets <= _FEW_BUCKETS and n >= _MANY and not width:
            _sum_by_bucket(_target_of(counter, slot, 0), n_buckets, n, counter.steps, whole)
        else:
            counter.scattered[n_scattered], n_scattered = slot, n_scattered + 1
    for first in range(0, n_scattered, 4):
        if width:
            _add_steps(first, n_scattered, n, width, counter)
        else:  # compiled without the mixes
            _add_steps(first, n_scattered, n, 0, counter)
    for slot in range(n_slots):
        lane, cells = counter.lanes[slot], cells_of(counter, slot, width)
        if cells.pairs[2 * (lane.n_cells + 1)]:  # the missing entries' bucket is the last
            _move_to_front(cells, lane.n_cells + 1)
        lane.n_cells = lane.n_cells + 3 & -4
