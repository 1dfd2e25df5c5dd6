"""Choosing, from a sample, how each feature's values map to 16-bit codes.

Any map that keeps the order is correct, so nothing here can change a tree, only its speed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    bit_length,
    bits_of,
    greater,
    lesser,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    Lanes,
    converted,
    load_eight,
    load_lanes,
    maximum,
    minimum,
    store_lanes,
    viewed,
    where,
)
from jtree_kernels.runtime.primitives import clear, from_ordered_bits, ordered_bits, take
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.columns import read_rows

# A feature with few distinct values has a bin for each (LISTED), and a categorical one its levels.
# Any other is INTERPOLATED along the sample's distribution, and histograms use only the leading
# bits of its codes. The last bin always holds the missing values.
INTERPOLATED, LISTED, CATEGORICAL = range(3)
BIN_MAP = np.dtype(
    [
        ("kind", "i8"),
        ("missing_code", "i8"),
        ("coarse_shift", "i8"),  # from a code to its one-byte summary
        ("centre", "f8"),  # the commonest or a central value; its bin holds no other
        ("centre_code", "i8"),
        ("nearest", "i8"),  # bits of the least distance from the centre that is told apart
        ("span", "i8"),  # from there to the greatest
        ("shift", "i8"),  # brings the span within the buckets
        ("first_extreme", "i8"),  # the position of its listed bins among all features'
        ("has_gaps", "i8"),  # as it turned out
        ("is_exact", "i8"),  # every bin turned out to hold a single value
    ]
)
CODE_BITS = 16
MAX_LISTED = 1023
MAX_WHOLE_SPAN = 2**13 - 2  # listed whole numbers lie within `span` from `centre`, if it is not 0
COARSE_MISSING = 255
_SIDE = 256  # buckets on each side of the centre, evenly spaced in the logarithm of the distance
_N_VALUED = 2 * _SIDE + 1
N_BUCKETS = _N_VALUED + 1  # the last is for missing values
_INFINITY = 0x7FF00000  # the upper half of its bits
_BLOCK = 256  # codes that share a bin in the coarsest histogram


class BinMaps(NamedTuple):
    maps: Array  # BIN_MAP per feature
    edges: Array  # (features, MAX_LISTED): the greatest value of each listed bin
    buckets: Array  # (features, N_BUCKETS): first code << 16 | number of codes


class Coder(NamedTuple):
    """Scratch for coding some values."""

    values: Array
    positions: Array
    buckets: Array


def new_coder(n: int, allocate: Callable[[int, Any], Array]) -> Coder:
    return Coder(allocate(n, np.float64), allocate(n, np.int32), allocate(n, np.int32))


@subroutine
def _locate(bin_map: Record, values: Pointer, n: int, positions: Pointer) -> None:
    """Each value's bucket << 16 | its way through that, by the upper half of a distance's bits."""
    centre, nearest, span = bin_map.centre, bin_map.nearest >> 32, bin_map.span >> 32
    shift = bin_map.shift - 32
    for first in range(0, n, N_LANES):
        bits = viewed(load_eight(values, first) - centre, np.int64)
        high = converted(bits >> 32, np.int32)
        size = high & 2**31 - 1
        along = minimum(maximum(size - nearest, 0), span) >> shift
        position = where(high >= 0, along + (_SIDE + 1 << 16), (_SIDE << 16) - 1 - along)
        position = where(size | converted(bits, np.int32) == 0, _SIDE << 16, position)
        store_lanes(positions, first, where(size > _INFINITY, _N_VALUED << 16, position))


@inline
def interpolate(bin_map: Record, buckets: Pointer, n: int, coder: Coder, codes: Pointer) -> None:
    """Write the codes of the coder's values, in whole vectors."""
    values, positions, found = coder
    _locate(bin_map, values, n, positions)
    take(found, buckets, positions, n, 16)
    for first in range(0, n, N_LANES):
        bucket, way = load_lanes(found, first), load_lanes(positions, first) & 0xFFFF
        code = (bucket >> 16) + (way * (bucket & 0xFFFF) >> 16)
        store_lanes(codes, first, converted(code, np.uint16))


@inline
def coarse_code(code: int, missing_code: int, shift: int) -> int:
    return select(code == missing_code, COARSE_MISSING, lesser(code >> shift, COARSE_MISSING - 1))


@inline
def coarse_codes(codes: Lanes, missing_code: int, shift: int) -> Lanes:
    known = minimum(codes >> shift, COARSE_MISSING - 1)
    return converted(where(codes == missing_code, COARSE_MISSING, known), np.uint8)


@inline
def _end_of_value(sample: Pointer, start: int, n: int) -> int:
    end = start + 1
    while end < n and sample[end] == sample[start]:
        end += 1
    return end


@subroutine
def _list_values(sample: Pointer, n: int, step: float, edges: Pointer) -> int:
    """A bin per value, and one for each gap wider than `step`; 0 if that makes too many."""
    n_bins, start = 0, 0
    while start < n:
        if n_bins + 3 > MAX_LISTED:
            return 0
        value = sample[start]
        if value > -np.inf and (start == 0 or not value - sample[start - 1] <= step):
            edges[n_bins] = from_ordered_bits(ordered_bits(value) - (2 if value == 0 else 1))
            n_bins += 1
        edges[n_bins] = value
        n_bins, start = n_bins + 1, _end_of_value(sample, start, n)
    edges[n_bins] = np.inf
    return n_bins + 1


@subroutine
def _deal_codes(
    counts: Pointer, first: int, end: int, first_code: int, end_code: int, buckets: Pointer
) -> None:
    total, seen, code = 0, 0, first_code
    for bucket in range(first, end):
        total += counts[bucket]
    for bucket in range(first, end):
        seen += counts[bucket]
        next_code = first_code + (end_code - first_code - 1) * seen // total
        buckets[bucket], code = code << 16 | next_code - code, next_code


@inline
def _from_end(part: float) -> float:
    return math.sqrt(part / 2) if part < 0.5 else 1 - math.sqrt((1 - part) / 2)


@subroutine
def _weigh_buckets(counts: Pointer, n_beside: int) -> None:
    """Turn the sample's counts into claims on codes.

    A few rows at either end of a feature can gain as much by chance as many in the middle. So
    that bounds prune equally well everywhere, a bin's rows should go as the root of the rows
    between it and the nearer end.
    """
    counts[_SIDE], total, lowest, highest = 0, 0, _SIDE, _SIDE
    for bucket in range(_N_VALUED):
        if counts[bucket]:
            lowest, highest = bucket if total == 0 else lowest, bucket
            total += counts[bucket]
    seen, whole = 0, 2**24
    for bucket in range(_SIDE - 1 - n_beside, _SIDE + 2 + n_beside):
        before, seen = seen, seen + counts[bucket]
        claim = _from_end(seen / greater(total, 1)) - _from_end(before / greater(total, 1))
        # Rows that the sample missed lie anywhere, but most likely just beyond it.
        beyond = greater(lowest - bucket, bucket - highest)
        counts[bucket] = int(claim * whole) + (whole // 128 // beyond if beyond > 0 else 256)


@subroutine
def _fit_buckets(
    sample: Pointer, n: int, centre: float, bin_map: Record, counts: Pointer, buckets: Pointer
) -> None:
    closest, farthest = np.inf, 0.0
    for i in range(n):
        distance = abs(sample[i] - centre)
        if 0 < distance < np.inf:
            closest, farthest = lesser(distance, closest), greater(distance, farthest)
    two_octaves = 2 << 52
    nearest = greater(bits_of(lesser(closest, farthest)) - two_octaves, 0)
    span = lesser(bits_of(farthest) - nearest, 2**63 - 1 - two_octaves) + two_octaves
    shift = greater(bit_length(span) - bit_length((_SIDE << 16) - 1), 32)
    bin_map.centre, bin_map.nearest, bin_map.span, bin_map.shift = centre, nearest, span, shift
    positions = at(counts, _N_VALUED)
    _locate(bin_map, sample, n, positions)
    clear(counts, _N_VALUED)
    for i in range(n):
        counts[positions[i] >> 16] += 1
    _weigh_buckets(counts, span >> shift + 16)
    below = above = 0
    for bucket in range(_SIDE):
        below, above = below + counts[bucket], above + counts[_SIDE + 1 + bucket]
    n_blocks = (1 << CODE_BITS) // _BLOCK - 1  # the last is for missing values
    centre_code = (1 + (n_blocks - 3) * below // (below + above)) * _BLOCK
    _deal_codes(counts, 0, _SIDE, 0, centre_code, buckets)
    buckets[_SIDE], buckets[_N_VALUED] = centre_code << 16, (1 << CODE_BITS) - 1 << 16
    _deal_codes(counts, _SIDE + 1, _N_VALUED, centre_code + _BLOCK, n_blocks * _BLOCK, buckets)
    bin_map.centre_code = centre_code


@subroutine
def _choose_map(
    sample: Pointer, n: int, bin_map: Record, edges: Pointer, counts: Pointer, buckets: Pointer
) -> None:
    """`sample` is sorted and has no missing values."""
    n_values, n_lone, mode, mode_count, least_gap, start = 0, 0, 0.0, 0, np.inf, 0
    all_whole = True
    while start < n:
        end = _end_of_value(sample, start, n)
        all_whole &= sample[start] == np.floor(sample[start])
        n_values, n_lone = n_values + 1, n_lone + (end - start == 1)
        if end - start > mode_count and abs(sample[start]) < np.inf:
            mode, mode_count = sample[start], end - start
        if start:
            least_gap = lesser(sample[start] - sample[start - 1], least_gap)
        start = end
    # Values that mostly repeat, or whole numbers that often do. Sparse real values are neither.
    if 5 * n_lone <= (n if all_whole else n - mode_count):
        # Among evenly spaced values, such as counts, a gap of one step hides nothing.
        step = 1.5 * least_gap if n_values >= 16 or n_lone == 0 else 0.0
        bin_map.kind, bin_map.missing_code = LISTED, _list_values(sample, n, step, edges)
        if bin_map.missing_code:
            if all_whole and n and sample[n - 1] - sample[0] < MAX_WHOLE_SPAN:
                bin_map.centre, bin_map.span = sample[0], int(sample[n - 1] - sample[0]) + 1
            return
    low, high, centre = sample[n // 10], sample[n - 1 - n // 10], 0.0
    if 50 * mode_count > n:
        centre = mode
    elif 0.25 < low / high < 4:  # far from zero, where logarithmic buckets would be too wide
        centre = sample[n // 2]
    bin_map.kind, bin_map.missing_code = INTERPOLATED, (1 << CODE_BITS) - 1
    _fit_buckets(sample, n, centre, bin_map, counts, buckets)


@kernel
def _read_sample(columns: Array, rows: Array, samples: Array) -> None:
    for feature in range(len(columns)):
        read_rows(columns[feature], at(rows, 0), len(rows), at(samples, feature * len(rows)))


@kernel
def _choose_maps(columns: Array, first: int, samples: Array, counts: Array, out: BinMaps) -> None:
    for feature in range(first, first + len(samples)):
        bin_map, n = out.maps[feature], samples.shape[1]
        bin_map.first_extreme = feature * MAX_LISTED
        sample = at(samples, (feature - first) * n)
        while n and sample[n - 1] != sample[n - 1]:
            n -= 1
        if columns[feature].n_levels:
            bin_map.kind, bin_map.missing_code = CATEGORICAL, columns[feature].n_levels
        else:
            edges = at(out.edges, feature * MAX_LISTED)
            buckets = at(out.buckets, feature * N_BUCKETS)
            _choose_map(sample, n, bin_map, edges, at(counts, 0), buckets)
        while bin_map.missing_code >> bin_map.coarse_shift > 300:  # a few may share the top code
            bin_map.coarse_shift += 1


def sampled_rows(n_rows: int, most: int = 8192) -> Array:
    """Evenly spread, with a jitter so that periodic rows do not fool the sample."""
    places = np.arange(min(n_rows, max(256, min(n_rows // 32, most))))
    turns = places * 0.6180339887
    return ((places + (turns - np.floor(turns))) * (n_rows / len(places))).astype(np.int32)


def sorted_samples(columns: Array, rows: Array) -> Array:
    """A row for each column."""
    room = np.empty(len(columns) * len(rows) + N_LANES)  # `_locate` reads whole vectors
    samples = room[:-N_LANES].reshape(-1, len(rows))
    _read_sample(columns, rows, samples)
    samples.sort()
    return samples


def choose_maps(columns: Array, rows: Array, team: Team) -> BinMaps:
    n_features, n_sampled = len(columns), len(rows)
    out = BinMaps(
        np.zeros(n_features, BIN_MAP),
        np.empty((n_features, MAX_LISTED)),
        np.empty((n_features, N_BUCKETS), np.int32),
    )

    def choose(start: int, end: int) -> None:
        counts = np.empty(_N_VALUED + n_sampled + N_LANES, np.int32)
        _choose_maps(columns, start, sorted_samples(columns[start:end], rows), counts, out)

    size = team.job_size(n_features, -(-(2**12) // n_sampled), 2**18 // n_sampled)
    team.each_range(n_features, size, choose)
    return out
