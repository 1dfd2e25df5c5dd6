"""The records that criteria are handed. Python fills them with arrays, kernels with pointers.

Numba cannot return a tuple that holds a Record, so those are put together where they are used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.runtime.intrinsics import Pointer

Allocate = Callable[[int, Any], Array]  # (length, dtype): scratch for each thread
Span = tuple[int, int]  # the start and end of a range


class Entries(NamedTuple):
    """Rows in the order of their nodes. Arrays that the criterion does not use are empty."""

    rows: Array  # int32
    targets: Array  # (entries, outputs)
    weights: Array  # shares included
    shares: Array


class Units(NamedTuple):
    """What entries add to the sums, indexed by a number that the caller gives each: its id."""

    rows: Array
    weights: Array
    targets: Array  # per output: the position of its class, or its scaled target times its weight


# An extent is the largest of each of these, so parts merge by `max`: the weight, then what the
# criterion measures of the targets.
HEAVIEST, TARGETS = range(2)


class Summary(NamedTuple):
    """All that decisions know of one node."""

    node: Record  # OPEN
    centres: Pointer
    extent: Pointer
    totals: Pointer  # its sums, then the criterion's extras


class Limits(NamedTuple):
    """What the cuts of one feature in one node are held to, in units."""

    cost: float  # of the rows being divided
    trend: int
    n_sides: int  # 2 if the missing rows may join either side
    min_rows: int  # on each side; where rows are shared, the least that might suffice
    min_weight: int
    shared_rows: int  # rows without the value that the sides will share
    min_rows_with_shared: int


class Judge(NamedTuple):
    """All that is needed to judge a cut, given its sums."""

    node: Record
    centres: Pointer
    limits: Limits


class Bins(NamedTuple):
    """One feature's histogram, with some of its bins merged, and the bounds made from it.

    edge    0      1      2   ...   m
    bin        0      1      2 ...
    """

    groups: Array  # which to merge
    numbers: Array  # each bin's number in the histogram
    is_mixed: Array  # the bin may hold several values
    running: Array  # (m + 1, lanes): some sums of cells, on their way to...
    prefixes: Array  # (sums, m + 1): the sums left of each edge
    at_edge: Array  # gains, for one side of the missing rows
    inside: Array
    first: Array  # partial results, by edge
    second: Array
    reach: Array  # the most that a cut inside or beside each bin can gain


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


class Work(NamedTuple):
    """One thread's scratch for judging cuts."""

    units: Units
    values: Array  # by id
    bounds: Array  # the most that each cut of a run can gain
    sorting: Sorting
    # Sums, for one feature in one node.
    whole: Array  # the rows being divided
    missing: Array
    before: Array  # the rows ahead of the run being scanned
    left: Array
    trial: Array
    levels: Levels | None  # None compiles out the search of categories
    private: Any  # the criterion's `new_scratch`
