"""One thread's scratch space. Pages that a kernel never touches cost nothing."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.rule.task import AbsoluteError, Entropy, Task, width_of
from jtree_kernels.runtime.recycling import reserved

RANK_SORT_LIMIT = 128
N_TABULATED = 2**15 + 1


class Problem(NamedTuple):
    """What stays the same throughout the growth of a tree."""

    rule: Record
    columns: Array
    trends: Array  # int8 per feature


class Sorting(NamedTuple):
    spare: Array
    counts: Array
    keys: Array
    ranks: Array


class Levels(NamedTuple):
    """The levels of one feature that are present in one node."""

    numbers: Array
    sums: Array
    sides: Array  # the child of each, after a search
    order: Array
    scores: Array


class Medians(NamedTuple):
    """A linked list of a node's entries in order of target, for each output."""

    order: Array  # ids by rank
    ranks: Array  # ranks by id
    scaled: Array  # targets by rank
    # By rank, for the output at hand.
    previous: Array
    following: Array
    weights: Array
    sums: Array
    # By step of unlinking.
    peeled: Array
    costs: Array
    middles: Array
    predictions: Array  # both sides' medians, for each of `Work.bounds`


class Work(NamedTuple):
    """Arrays of entries are indexed by a number that the caller gives each entry: its id."""

    # What each entry adds to the sums.
    rows: Array
    weights: Array
    targets: Array  # the slot of its class, or its scaled target times its weight
    # Sums, for one feature in one node.
    whole: Array  # the rows being divided
    missing: Array
    before: Array  # the rows ahead of the run being scanned
    left: Array
    trial: Array
    bounds: Array  # the most that each cut of a run can gain
    values: Array
    table_rows: Array  # each entry's row in the table
    group_starts: Array
    x_log_x: Array
    sorting: Sorting
    levels: Levels | None
    medians: Medians | None


@cache
def _x_log_x() -> Array:
    counts = np.arange(N_TABULATED)
    return counts * np.log(np.maximum(counts, 1))


def integers(*shape: int) -> Array:
    return np.empty(shape, np.int64)


def new_work(task: Task, n_entries: int, max_levels: int) -> Work:
    n, width, n_outputs = n_entries + 1, width_of(task), task.outputs or 1
    # Sixteen spare elements keep neighbouring threads' hot sums out of each other's cache lines.
    whole, missing, before, left, trial = integers(5, width + 16)
    keys, ranks = np.zeros((2, RANK_SORT_LIMIT + 16), np.int32)
    levels = medians = None
    if max_levels:
        m = min(n, max_levels)
        levels = Levels(integers(m), integers(m * width), integers(m), integers(m), np.empty(m))
    if isinstance(task, AbsoluteError):
        by_output = *integers(2, n * n_outputs), np.empty(n * n_outputs)
        medians = Medians(*by_output, *integers(5, n + 1), *np.empty((2, n)), np.empty(4 * n))
    return Work(
        rows=reserved(n, np.int64),
        weights=reserved(n, np.int64),
        targets=reserved(n * n_outputs, np.int64),
        whole=whole,
        missing=missing,
        before=before,
        left=left,
        trial=trial,
        bounds=reserved(2 * n),
        values=reserved(n),
        table_rows=reserved(n, np.int32),
        group_starts=reserved(n, np.int32),
        x_log_x=_x_log_x() if isinstance(task, Entropy) else np.empty(0),
        sorting=Sorting(reserved(n, np.int64), np.empty(256, np.int32), keys, ranks),
        levels=levels,
        medians=medians,
    )
