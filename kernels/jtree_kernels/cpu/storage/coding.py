"""What codes and bins stand for: all that decisions need to know of the table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.primitives import from_ordered_bits
from jtree_kernels.table.bin_maps import (
    CATEGORICAL,
    CODE_BITS,
    INTERPOLATED,
    coarse_code,
)

MIN_BITS, MAX_BITS = 8, 14  # of a histogram's resolution


class Coding(NamedTuple):
    maps: Array
    # Two for each listed bin, over all rows: the greatest `ordered_bits` in it, and the
    # complement of the least.
    extremes: Array


@inline
def bin_shift(bin_map: Record, bits: int) -> int:
    """From a code to its bin in a histogram with this resolution."""
    return CODE_BITS - bits if bin_map.kind == INTERPOLATED else 0


@inline
def count_bins(bin_map: Record, bits: int) -> int:
    return (bin_map.missing_code >> bin_shift(bin_map, bits)) + 1


@inline
def coarse_of(bin_map: Record, bin: int, shift: int) -> int:
    return coarse_code(bin << shift, bin_map.missing_code, bin_map.coarse_shift)


@inline
def only_value(coding: Coding, feature: int, code: int) -> float:
    """The one value that all rows with this code have, or NaN if they may differ."""
    bin_map = coding.maps[feature]
    if bin_map.kind == INTERPOLATED:
        return bin_map.centre if code == bin_map.centre_code else np.nan
    if bin_map.kind == CATEGORICAL:
        return float(code)
    extremes = at(coding.extremes, 2 * (bin_map.first_extreme + code))
    return from_ordered_bits(extremes[0]) if extremes[0] == ~extremes[1] else np.nan
