"""Dealing a node's entries into buckets by their codes. Each way returns the buckets it uses."""

from __future__ import annotations

import math

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.screen.records import (
    IS_PURE,
    Screen,
    buckets_of,
    keys_of,
    row_width,
)
from jtree_kernels.cpu.storage.coding import Coding, only_value
from jtree_kernels.cpu.storage.reading import rank_by_pairs
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    has_one_sum,
)
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    add_four,
    at,
    greater,
    lesser,
    select,
)
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    high_product,
    lane_bits,
    load_lanes,
    store_lanes,
    where,
)
from jtree_kernels.runtime.primitives import clear, four_from, list_bits, take
from jtree_kernels.table.bin_maps import LISTED


@inline
def _mark_pure(criterion: Criterion, screen: Screen, lane: int, bucket: int, is_pure: bool) -> None:
    screen.cells[bucket * row_width(criterion) + IS_PURE + (lane & N_LANES - 1)] = is_pure


@inline
def _is_pure(coding: Coding, feature: int, code: int) -> bool:
    return not math.isnan(only_value(coding, feature, code))


@inline
def deal_by_rank(
    criterion: Criterion, coding: Coding, feature: int, lane: int, screen: Screen
) -> int:
    n, bin_map = screen.gauge[0].n_entries, coding.maps[feature]
    keys, buckets, missing = keys_of(screen, lane), buckets_of(screen, lane), bin_map.missing_code
    rank_by_pairs(keys, n, missing, buckets)
    screen.may_mix[lane] = 1 - bin_map.is_exact
    if bin_map.kind == LISTED:
        for i in range(0 if bin_map.is_exact else n):
            if keys[i] != missing and not _is_pure(coding, feature, keys[i]):
                return n
        screen.may_mix[lane] = 0
    else:
        bucket = n
        for i in range(n):
            bucket = select(keys[i] == bin_map.centre_code, buckets[i], bucket)
        _mark_pure(criterion, screen, lane, bucket, True)
    return n


@subroutine
def list_present(keys: Pointer, missing: int, screen: Screen) -> int:
    """Fill `screen.present` with the codes that the entries have, in order; return how many."""
    is_present, n_present = screen.is_present, 0
    clear(is_present, missing + 33)
    for i in range(screen.gauge[0].n_entries):
        is_present[keys[i]] = 1
    is_present[missing] = 0
    for first in range(0, missing, 32):
        bits = lane_bits(load_lanes(is_present, first) != 0)
        n_present = list_bits(bits, first, screen.present, n_present)
    return n_present


@inline
def deal_listed(
    criterion: Criterion, coding: Coding, feature: int, lane: int, screen: Screen
) -> int:
    """As many of the codes that are present to each bucket: one, if there are enough."""
    gauge, bin_map, bucket_of = screen.gauge[0], coding.maps[feature], screen.bucket_of
    keys, buckets, missing = keys_of(screen, lane), buckets_of(screen, lane), bin_map.missing_code
    takes_all = missing <= lesser(gauge.n_buckets, gauge.n_entries >> 2)  # cheaper than finding out
    n_present = missing if takes_all else list_present(keys, missing, screen)
    bucket_of[missing], previous = gauge.n_buckets, -1
    factor = lesser((gauge.n_buckets << 16) // greater(n_present, 1), 1 << 16)
    for k in range(n_present):
        code, bucket = k if takes_all else screen.present[k], k * factor >> 16
        is_pure = bin_map.is_exact or _is_pure(coding, feature, code)
        _mark_pure(criterion, screen, lane, bucket, (bucket != previous) & is_pure)
        bucket_of[code] = previous = bucket
    for first in range(0, gauge.n_entries if takes_all else 0, 2 * N_LANES):
        own = load_lanes(keys, first)
        store_lanes(buckets, first, where(own != missing, own, gauge.n_buckets))
    take(buckets, bucket_of, keys, 0 if takes_all else gauge.n_entries, 0)
    screen.may_mix[lane] = 1
    return previous + 1


@inline
def deal_evenly(criterion: Criterion, bin_map: Record, lane: int, screen: Screen) -> int:
    """By equal ranges of codes. The centre, which may be most entries' value, is kept apart."""
    n, n_buckets, centre = screen.gauge[0].n_entries, screen.gauge[0].n_buckets, bin_map.centre_code
    keys, buckets, missing = keys_of(screen, lane), buckets_of(screen, lane), bin_map.missing_code
    low, past = np.uint16(missing), np.uint16(0)
    for i in range(n):
        following = np.uint16(keys[i] + 1)  # 0 for a missing value
        low, past = select(keys[i] < low, keys[i], low), select(following > past, following, past)
    factor = lesser(((n_buckets - 2) << 16) // greater(past - np.int64(low), 1), 2**16 - 1)
    for first in range(0, n, 2 * N_LANES):
        own = load_lanes(keys, first)
        bucket = high_product(own - low, factor)
        bucket = where(own >= centre, bucket + 1, bucket)
        bucket = where(own > centre, bucket + 1, bucket)
        store_lanes(buckets, first, where(own != missing, bucket, n_buckets))
    if low <= centre < past:
        _mark_pure(criterion, screen, lane, ((centre - low) * factor >> 16) + 1, True)
    screen.may_mix[lane] = 1
    return n_buckets


@inline
def add_to_cells(criterion: Criterion, first: int, n_lanes: int, screen: Screen) -> None:
    """Up to four lanes take turns, so that entries of one bucket do not wait for each other."""
    width, within = row_width(criterion), first & N_LANES - 1
    cells = at(screen.cells, within)
    b, c, d = four_from(first, first + n_lanes)
    lanes = (
        buckets_of(screen, first),
        buckets_of(screen, b),
        buckets_of(screen, c),
        buckets_of(screen, d),
    )
    for i in range(screen.gauge[0].n_entries):
        step = at(screen.steps, 4 * i)
        _add_step(criterion, at(cells, lanes[0][i] * width), 0, step)
        if n_lanes > 1:
            _add_step(criterion, at(cells, lanes[1][i] * width), 1, step)
        if n_lanes > 2:
            _add_step(criterion, at(cells, lanes[2][i] * width), 2, step)
        if n_lanes > 3:
            _add_step(criterion, at(cells, lanes[3][i] * width), 3, step)


@inline
def _add_step(criterion: Criterion, cells: Pointer, lane: int, step: Pointer) -> None:
    add_four(at(cells, 8 * lane), step)  # in the order that `load_fields` reads
    if not has_one_sum(criterion):
        cells[step[3] + lane] += step[1]
