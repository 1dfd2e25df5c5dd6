"""Sorting entries by a feature, in time linear in their number whatever the values.

A run is an array of words, one per entry. Neighbours have equal keys only if their values are
equal, so a cut may fall wherever the key changes:

    bit 62            47 46           32 31                     0
        |   bin code    |  rank in bin  |           id           |
        '---------- key ----------------'
"""

from __future__ import annotations

import numpy as np

from jtree_kernels.rule.records import Allocate, Sorting
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_length, greater, lesser
from jtree_kernels.runtime.jit import apart, inline, subroutine
from jtree_kernels.runtime.lanes import N_LANES, Lanes, load_lanes, store_lanes, where
from jtree_kernels.runtime.primitives import clear, copy, ordered_bits

KEY_SHIFT, CODE_SHIFT = 32, 47
ID_MASK = 2**KEY_SHIFT - 1
MISSING_KEY = (2**31 - 1) << KEY_SHIFT  # missing values end a run
MAX_CODED_RUN = 2 ** (CODE_SHIFT - KEY_SHIFT) - 1
RANK_SORT_LIMIT = 128
_DIGITS, _MAX_PASSES = 256, 3
_MAX_BITS = 24  # with a position below RANK_SORT_LIMIT they fill a positive int32


def new_sorting(n: int, allocate: Allocate) -> Sorting:
    keys, ranks = (allocate(RANK_SORT_LIMIT + 2 * N_LANES, np.int32) for _ in range(2))
    return Sorting(allocate(n, np.int64), allocate(_MAX_PASSES * _DIGITS, np.int32), keys, ranks)


@inline
def keys_differ(word: int, other: int) -> bool:
    return (word ^ other) > ID_MASK


@inline
def count_known(run: Pointer, n: int) -> int:
    while n and run[n - 1] >= MISSING_KEY:
        n -= 1
    return n


@inline
def count_keys(run: Pointer, n: int) -> int:
    """How many different values a run has."""
    n_known, n_keys = count_known(run, n), 0
    for i in range(n_known):
        n_keys += i == 0 or keys_differ(run[i - 1], run[i])
    return n_keys


@inline
def count_below(keys: Pointer, first: int, n: int) -> Lanes:
    """For the keys from `first` on, one to a lane: how many of `keys[:n]` are smaller."""
    own = load_lanes(keys, first)
    counts = own - own
    for i in range(n):
        counts = where(own > keys[i], counts + 1, counts)
    return counts


@apart
def sort_words(run: Pointer, n: int, low_bit: int, n_bits: int, scratch: Sorting) -> None:
    """A stable sort by the `n_bits` from `low_bit` up. The words have no higher bits."""
    spare = scratch.spare
    if n <= RANK_SORT_LIMIT:  # comparing every pair in vector registers beats counting
        for i in range(n):
            spare[i] = run[i]
            scratch.keys[i] = (run[i] >> low_bit) * RANK_SORT_LIMIT + i
        for first in range(0, n, N_LANES):
            store_lanes(scratch.ranks, first, count_below(scratch.keys, first, n))
        for i in range(n):
            run[scratch.ranks[i]] = spare[i]
        return
    source, target, n_passes = run, spare, (n_bits + 7) >> 3
    clear(scratch.counts, n_passes * _DIGITS)
    for i in range(n):  # counting two digits at once lets the increments overlap
        key = run[i] >> low_bit
        scratch.counts[key & 255] += 1
        if n_passes > 1:
            scratch.counts[_DIGITS + (key >> 8 & 255)] += 1
    for i in range(n if n_passes > 2 else 0):
        scratch.counts[2 * _DIGITS + (run[i] >> low_bit + 16 & 255)] += 1
    for digit in range(n_passes):
        shift, places, total = low_bit + 8 * digit, at(scratch.counts, digit * _DIGITS), 0
        for byte in range(_DIGITS):
            places[byte], total = total, total + places[byte]
        for i in range(n):
            word = source[i]
            place = places[(word >> shift) & 255]
            places[(word >> shift) & 255] = place + 1
            target[place] = word
        source, target = target, source
    if n_passes & 1:
        copy(run, spare, n)


@subroutine
def sort_by_value(run: Pointer, n: int, values: Pointer, scratch: Sorting) -> bool:
    """Order words of one key by `values[id]`, none NaN, and add each value's rank to the key.

    A group is sorted by the leading bits in which its values differ, which breaks it into smaller
    groups, until every group holds one value. Return whether any values are equal.
    """
    base, start, has_ties = run[0] & ~ID_MASK, 0, False
    while start < n - 1:
        end = start + 1
        while end < n and not keys_differ(run[end], run[start]):
            end += 1
        low = high = ordered_bits(values[run[start] & ID_MASK])
        for i in range(start + 1, end):
            key = ordered_bits(values[run[i] & ID_MASK])
            low, high = lesser(low, key), greater(high, key)
        if low == high:
            start, has_ties = end, has_ties | (end - start > 1)
            continue
        group, size = at(run, start), end - start
        n_bits = 16 if RANK_SORT_LIMIT < size <= 2048 else _MAX_BITS
        # Halved, so that the difference of keys of opposite signs fits.
        dropped = greater(bit_length((high >> 1) - (low >> 1)) + 2 - n_bits, 0)
        for i in range(size):
            id = group[i] & ID_MASK
            leading = (ordered_bits(values[id]) >> dropped) - (low >> dropped)
            group[i] = leading << KEY_SHIFT | id
        sort_words(group, size, KEY_SHIFT, n_bits, scratch)
        previous, rank = group[0], start
        for i in range(size):
            word = group[i]
            rank = start + i if keys_differ(word, previous) else rank
            group[i], previous = base + (rank << KEY_SHIFT | word & ID_MASK), word
    return has_ties
