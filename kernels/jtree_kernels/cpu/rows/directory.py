"""A node's entries listed by coarse code, so that a bin's rows are found without a pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import Pointer, at
from jtree_kernels.runtime.jit import by_type, subroutine, variant
from jtree_kernels.runtime.primitives import clear, list_bits

N_CODES = 256
GONE = -1


class Directory(NamedTuple):
    """Entries may move or leave: each keeps as its id the position that it had at first."""

    ids: Array  # (features, size), grouped by code; a feature's row is made when first needed
    starts: Array  # (features, N_CODES) into a row of `ids`
    ends: Array
    is_listed: Array  # by feature
    positions: Array  # by id, or GONE
    ids_by_position: Array
    size: int


def new_directory(n_features: int, size: int) -> Directory:
    positions, ids = np.arange(size, dtype=np.int32), np.empty((n_features, size), np.int32)
    starts, ends = np.empty((2, n_features, N_CODES), np.int32)
    is_listed = np.zeros(n_features, np.uint8)
    return Directory(ids, starts, ends, is_listed, positions, positions.copy(), size)


@subroutine
def _list_feature(
    directory: Directory, feature: int, coarse: Pointer, rows: Pointer, n: int
) -> None:
    starts, ends = at(directory.starts, feature * N_CODES), at(directory.ends, feature * N_CODES)
    ids, total = at(directory.ids, feature * directory.size), 0
    clear(ends, N_CODES)
    for i in range(n):
        ends[coarse[rows[i]]] += 1
    for code in range(N_CODES):
        starts[code], ends[code], total = total, total, total + ends[code]
    for i in range(n):
        code = coarse[rows[i]]
        ids[ends[code]] = directory.ids_by_position[i]
        ends[code] += 1
    directory.is_listed[feature] = 1


@by_type
def pick(
    directory: Directory | None,
    feature: int,
    coarse: Pointer,
    rows: Pointer,
    n: int,
    wanted: Pointer,
    picks: Pointer,
) -> int:
    """Write the positions of the entries whose coarse code is wanted; return how many."""
    n_picked = 0
    for first in range(0, n & -64, 64):  # as bits, since stores to varying places are slow
        bits = 0
        for part in range(0, 64, 8):
            eight, own = 0, at(rows, first + part)
            for i in range(8):
                eight |= wanted[coarse[own[i]]] << i
            bits |= eight << part
        n_picked = list_bits(bits, first, picks, n_picked)
    for i in range(n & -64, n):
        picks[n_picked] = i
        n_picked += wanted[coarse[rows[i]]]
    return n_picked


@variant(pick, Directory)
def _(
    directory: Directory,
    feature: int,
    coarse: Pointer,
    rows: Pointer,
    n: int,
    wanted: Pointer,
    picks: Pointer,
) -> int:
    if not directory.is_listed[feature]:
        _list_feature(directory, feature, coarse, rows, n)
    starts, ends = at(directory.starts, feature * N_CODES), at(directory.ends, feature * N_CODES)
    ids, n_picked = at(directory.ids, feature * directory.size), 0
    for code in range(N_CODES):
        if wanted[code]:
            end = starts[code]
            for i in range(starts[code], ends[code]):  # and forget those that have gone
                ids[end], picks[n_picked] = ids[i], directory.positions[ids[i]]
                stays = picks[n_picked] != GONE
                end, n_picked = end + stays, n_picked + stays
            ends[code] = end
    return n_picked
