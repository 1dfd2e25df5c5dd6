"""Exact codes for a table of few distinct values: each cell's rank among its feature's values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.storage.dense import UNBINNED, Binned, transposed
from jtree_kernels.runtime.intrinsics import at, lesser, pointers, select, shift_right
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.primitives import ordered_bits, take
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import BIN_MAP, CATEGORICAL, LISTED, sampled_rows, sorted_samples
from jtree_kernels.table.columns import TILE, read_range

# None of these changes a tree.
MOST_VALUES = 2**14  # of a feature
MOST_DISTINCT = 0.75  # of the sampled cells: beyond that the screen is as quick as counting
_N_SAMPLED = 256  # rows
_MIXER = 0x61C8864680B583EB  # 2^64 over the golden ratio, negated
_GAP = 2**63 - 1  # as `ordered_bits`: above any number's
_INFINITY = 0x7FF << 52
_TOO_MANY = -1


class _Dictionary(NamedTuple):
    """A feature's values, numbered as they come."""

    numbers: Array  # by hash, a power of two of them; 0 where free
    keys: Array  # by number, from 1: the value's `ordered_bits`


@kernel
def _number_values(column: Record, dictionary: _Dictionary, values: Array, out: Array) -> int:
    """Write each row's number; return how many were given out, or _TOO_MANY."""
    (numbers, keys), tile, found = pointers(dictionary), at(values, 0), at(out, 0)
    last, n_given = len(dictionary.numbers) - 1, 0
    for start in range(0, len(out), TILE):
        n = lesser(TILE, len(out) - start)
        read_range(column, start, n, tile)
        for i in range(n):
            key = select(tile[i] != tile[i], _GAP, ordered_bits(tile[i]))
            position = shift_right((key ^ key >> 32) * _MIXER, 44) & last
            while numbers[position] and keys[numbers[position]] != key:
                position = position + 1 & last
            if numbers[position] == 0:
                n_given += 1
                if n_given == len(dictionary.keys):
                    return _TOO_MANY
                numbers[position], keys[n_given] = n_given, key
            found[start + i] = numbers[position]
    return n_given


@kernel
def _renumber(codes: Array, numbers: Array) -> None:
    take(at(numbers, 0), at(codes, 0), at(numbers, 0), len(numbers), 0)


def _rank_feature(column: Record, bin_map: Record, out: Array) -> Array | None:
    """Return the `ordered_bits` of its values in order, unless there are too many."""
    most = min(len(out), MOST_VALUES)
    numbers, keys = np.zeros(4 << (most - 1).bit_length(), np.uint16), np.empty(most + 1, np.int64)
    n = _number_values(column, _Dictionary(numbers, keys), np.empty(TILE), out)
    if n == _TOO_MANY:
        return None
    order = keys[1 : n + 1].argsort() + 1
    keys, codes = keys[order], np.empty(n + 1, np.uint16)
    bin_map["has_gaps"] = has_gaps = keys[-1] == _GAP
    keys, n_levels = keys[: n - has_gaps], column["n_levels"]
    bin_map["kind"] = CATEGORICAL if n_levels else LISTED
    bin_map["missing_code"] = n_levels or len(keys)
    codes[order[-1]] = bin_map["missing_code"]
    codes[order[: len(keys)]] = keys.view(float) if n_levels else np.arange(len(keys))
    _renumber(codes, out)
    return keys


def rank_table(columns: Array, n_rows: int, team: Team, workspace: Workspace) -> Binned | None:
    """Every code holds one value, and there are no coarse ones.

    None if values seldom repeat, or a feature has too many.
    """
    samples = sorted_samples(columns, sampled_rows(n_rows, _N_SAMPLED))
    n_steps = (samples[:, 1:] > samples[:, :-1]).sum(axis=1)
    if n_steps.mean() > MOST_DISTINCT * samples.shape[1]:
        return None
    by_column = workspace.empty((len(columns), n_rows), np.uint16)
    maps, order = np.zeros(len(columns), BIN_MAP), (-n_steps).argsort().tolist()
    found: dict[int, Array] = {}
    refused: list[int] = []

    def rank(job: int, thread: int) -> None:
        feature = order[job]  # the likeliest to have too many come first
        keys = (
            None if refused else _rank_feature(columns[feature], maps[feature], by_column[feature])
        )
        if keys is None:
            refused.append(feature)
        else:
            found[feature] = keys

    team.each(len(columns), rank)
    if refused:
        return None
    listed = [found[feature] for feature in range(len(columns))]
    lengths, keys = np.array([len(each) for each in listed]), np.concatenate(listed)
    maps["first_extreme"], maps["is_exact"] = lengths.cumsum() - lengths, 1
    extremes = np.stack([keys, ~keys], axis=-1)[None]
    return Binned(transposed(by_column, team), UNBINNED.coarse, maps, extremes, n_rows)


def has_infinities(ranked: Binned) -> bool:
    keys = ranked.extremes[0, :, 0]
    return bool(((keys == _INFINITY) | (keys == ~_INFINITY)).any())
