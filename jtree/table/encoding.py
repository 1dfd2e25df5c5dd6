"""Finding a column's distinct values without sorting its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import count
from typing import Any

import numpy as np

from jtree.table.column import COMPLEX, CellTypeError, Column, ColumnError, gaps
from jtree_kernels.contract import Array

_HEAD = 4096  # so many rows usually show every value of a column that has few
_SLOT_BITS = 18  # a table of slots that stays in cache


def used_positions(positions: Array, n: int) -> Array:
    """Which of 0 to `n - 1` occur, ascending. -1 is ignored."""
    seen = np.zeros(n + 1, np.bool_)
    seen[positions[:_HEAD]] = True
    if len(positions) > _HEAD and not seen[:n].all():
        seen[positions] = True
    return seen[:n].nonzero()[0]


def _renumber(positions: Array, used: Array, n: int) -> Array:
    numbers = np.full(n + 1, -1, np.int32)
    numbers[used] = np.arange(len(used))
    return numbers.take(positions)


def _encode_pair(numbers: Array, low: Any, high: Any) -> tuple[Array, Array] | None:
    """Two values far apart, such as the labels -1 and 1, need no table."""
    head = numbers[:64]
    if not ((head == low) | (head == high)).all():
        return None
    is_high = numbers == high
    if np.count_nonzero(is_high) + np.count_nonzero(numbers == low) < len(numbers):
        return None
    return is_high.astype(np.int32), np.array([low, high], numbers.dtype)


def _encode_range(numbers: Array, low: Any, high: Any) -> tuple[Array, Array] | None:
    """Whole numbers that lie close together are their own hash."""
    if not -(2**31) < float(low) <= float(high) < min(2**31, float(low) + 256 + len(numbers)):
        return None
    positions = numbers.astype(np.int32)
    if numbers.dtype.kind == "f" and (positions != numbers).any():
        return None
    low, span = int(low), int(high) - int(low) + 1
    if low:
        positions -= low
    # Kernels index by class numbers unchecked, and another thread may have rewritten `numbers`.
    positions.clip(0, span - 1, out=positions)
    used = np.arange(span) if span <= 2 else used_positions(positions, span)
    if len(used) < span:
        positions = _renumber(positions, used, span)
    return positions, (used + low).astype(numbers.dtype)


def _slots(values: Array) -> Array:
    """A multiplicative hash of each value's bytes."""
    word = next(size for size in (4, 2, 1) if values.itemsize % size == 0)
    words = np.ascontiguousarray(values).view(f"u{word}").reshape(len(values), -1)
    factors = np.random.default_rng(0).integers(2**32, size=words.shape[1], dtype=np.uint32) | 1
    hashes = np.einsum("ij,j->i", words, factors)
    hashes >>= 32 - _SLOT_BITS
    return hashes.astype(np.intp)


def _encode_hashed(values: Array) -> tuple[Array, Array]:
    """One value claims each slot. Only the rows that differ from their slot's value are sorted."""
    slots = _slots(values)
    claimants = np.full(2**_SLOT_BITS, -1, np.int32)
    claimants[slots] = np.arange(len(values), dtype=np.int32)
    used = np.flatnonzero(claimants >= 0)
    positions = _renumber(slots, used, len(claimants))
    found = values[claimants[used]]
    displaced = np.flatnonzero(found.take(positions) != values)
    positions[displaced] = len(found) + np.arange(len(displaced))
    distinct, ranks = np.unique(np.concatenate([found, values[displaced]]), return_inverse=True)
    return ranks.astype(np.int32).take(positions), distinct


def encode_array(values: Array) -> tuple[Array, Array]:
    """Like `np.unique` on numbers, times or fixed-width text: int32 positions, sorted values."""
    if values.dtype.kind in "biuf" and len(values):
        low, high = values.min(), values.max()
        if float(high) - float(low) > 1 and (found := _encode_pair(values, low, high)):
            return found
        if found := _encode_range(values, low, high):
            return found
    if len(values) > _HEAD and values.itemsize:
        return _encode_hashed(values)
    distinct, positions = np.unique(values, return_inverse=True)
    return positions.astype(np.int32), distinct


def _encode_by_equality(values: Array) -> tuple[Array, list[Any]]:
    numbers: dict[Any, int] = defaultdict(count().__next__)
    cells = values.tolist()
    try:
        return np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells)), list(numbers)
    except TypeError:
        if any(cell is np.ma.masked for cell in cells):  # a gap that cannot be hashed
            unmasked = (None if cell is np.ma.masked else cell for cell in cells)
            return _encode_by_equality(np.fromiter(unmasked, object, len(cells)))
        odd = next((cell for cell in cells if not isinstance(cell, Hashable)), cells[0])
        raise CellTypeError(odd) from None


def _addresses(objects: Array) -> Array:
    return np.frombuffer(objects.tobytes(), np.intp)


def _encode_objects(values: Array) -> tuple[Array, list[Any]]:
    """File readers repeat one object for equal strings, so each need be hashed only once."""
    is_long = values.dtype == object and len(values) > 4 * _HEAD
    if not is_long or len(np.unique(_addresses(values[:_HEAD]))) > 0.75 * _HEAD:
        return _encode_by_equality(values)
    by_address, addresses = encode_array(_addresses(values))
    examples = np.empty(len(addresses), np.intp)
    examples[by_address] = np.arange(len(values))
    positions, dictionary = _encode_by_equality(values[examples])
    return positions.take(by_address), dictionary


def encoded(column: Column) -> Column:
    """The column as positions in a dictionary."""
    if column.dictionary is not None:
        return column
    values, kind = column.values, column.values.dtype.kind
    if kind == "c":
        raise ColumnError(COMPLEX)
    if kind == "V":
        raise CellTypeError(values[0])
    missing = gaps(column)
    known = None if missing is None or not missing.any() else ~missing
    if known is not None:
        values = values[known]
    if kind in "OT":
        positions, dictionary = _encode_objects(values)
    else:
        positions, distinct = encode_array(values)
        dictionary = list(distinct) if kind in "mM" else distinct.tolist()
    if known is not None:
        of_known, positions = positions, np.full(len(known), -1, np.int32)
        positions[known] = of_known
    return Column(positions, None, dictionary, column.declared, column.time_zone)
