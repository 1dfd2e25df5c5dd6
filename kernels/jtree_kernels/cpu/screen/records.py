"""The screen's scratch, and where things lie in it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    has_one_sum,
)
from jtree_kernels.rule.records import Allocate
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
)
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.lanes import (
    N_LANES,
)
from jtree_kernels.table.bin_maps import MAX_LISTED

MAX_CLASSES = 128  # in a node
RULED_OUT = -1.0  # as a score
RANKED = 48  # entries up to which their codes are ranked, which costs the square
MOST_BUCKETS = 1024
IS_PURE, CLASSES = 4 * N_LANES, 5 * N_LANES  # where these start in a bucket's row, after the cells

# What the node at hand comes to on the screen's own, coarser scales.
GAUGE = np.dtype(
    [
        ("n_entries", "i8"),
        ("n_buckets", "i8"),  # also the number of the missing values' bucket
        ("n_used", "i8"),  # of them, by the lanes at hand
        ("stride", "i8"),  # from one feature's keys or buckets to the next one's
        ("min_rows", "i8"),
        ("lane", "i8"),  # being examined, and at last the chosen one
        ("n_levels", "i8"),  # that are present, of the best categorical feature
        ("up", "i8"),  # shifts from units of weight
        ("down", "i8"),
        ("weight", "i8"),
        ("lightest", "i8"),
        ("deviation", "i8"),  # of all entries, which is not quite 0
        ("speed", "f4"),  # the most travel per weight
        ("slowness", "f4"),  # a little less than its inverse
        ("error", "f4"),  # of the length of D, among classes
        ("gain_per_score", "f8"),
    ],
    align=True,
)


class Screen(NamedTuple):
    gauge: Array
    steps: Array  # by entry: what it adds to a cell
    cells: Array
    run: Array
    # By code, for a feature that lists its values or has levels.
    is_present: Array
    present: Array
    bucket_of: Array
    subset: Array  # the best one's levels, then their children
    # By class.
    parts: Array  # of the node's weight
    left: Array  # a lane each
    # By lane, for all the features being searched.
    slots: Array
    features: Array
    keys: Array  # (lanes, stride): the entries' codes
    buckets: Array
    may_mix: Array  # 0 if every bucket holds one value
    n_missing: Array
    n_used: Array
    best_edge: Array
    best: Array
    scores: Array  # (groups of lanes, buckets, 2, lanes): the edge after a bucket, and its inside


def new_screen(n_classes: int, n_levels: int, n_slots: int, n: int, allocate: Allocate) -> Screen:
    n_lanes, n_classes = -(-n_slots // N_LANES) * N_LANES, min(n_classes, MAX_CLASSES)
    n_buckets, n_codes = min(max(n, RANKED), MOST_BUCKETS) + 3, max(n_levels, MAX_LISTED)
    return Screen(
        allocate(1, GAUGE),
        allocate(4 * n, np.int32),
        allocate(n_buckets * (CLASSES + n_classes * N_LANES), np.int32),
        allocate(n + 1, np.int64),
        allocate(n_codes + 33, np.uint8),
        *(allocate(n_codes + 1, np.uint16) for _ in range(2)),
        allocate(2 * n_levels, np.int64),
        allocate(n_classes, np.float32),
        allocate(n_classes * N_LANES, np.int32),
        *(allocate(n_lanes, np.int64) for _ in range(2)),
        *(allocate(n_slots * (n + 48), np.uint16) for _ in range(2)),
        *(allocate(n_lanes, np.int32) for _ in range(3)),
        *(allocate(n_lanes, np.float32) for _ in range(2)),
        allocate(n_lanes * 2 * n_buckets, np.float32),
    )


@inline
def keys_of(screen: Screen, lane: int) -> Pointer:
    return at(screen.keys, lane * screen.gauge[0].stride)


@inline
def buckets_of(screen: Screen, lane: int) -> Pointer:
    return at(screen.buckets, lane * screen.gauge[0].stride)


@inline
def row_width(criterion: Criterion) -> int:
    return CLASSES if has_one_sum(criterion) else CLASSES + criterion.n_classes * N_LANES


@inline
def scores_of(screen: Screen, lane: int) -> Pointer:
    """Bucket b's edge is at 2b x N_LANES, and its inside N_LANES further on."""
    within = lane & N_LANES - 1
    return at(screen.scores, (lane - within) * 2 * screen.gauge[0].n_buckets + within)
