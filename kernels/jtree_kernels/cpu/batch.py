"""What passes between decisions and the work on a batch's rows. `stages` has the order."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from jtree_kernels.contract import Array, Batch, TreeArrays
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.rule.criteria.hooks import Criterion, holds_counts
from jtree_kernels.rule.criteria.sums import cell_width, extent_width, totals_width
from jtree_kernels.rule.records import Entries, Span, Units
from jtree_kernels.runtime.board import Board, team_size
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser
from jtree_kernels.runtime.jit import inline

PLAN = np.dtype(
    [
        ("bits", "i8"),  # of resolution; 0 for a node without a histogram
        ("derived", "i8"),  # it is its parent's less the rest of the family's
        ("sibling", "i8"),  # the node whose histogram is that rest, or NO_SIBLING
        # For its children's plans.
        ("n_entries", "i8"),
        ("streak", "i8"),  # of splits above it that peeled off only a few rows
        ("signal", "f8"),  # its split's gain, in costs of one of its rows
    ]
)
NO_SIBLING = NO_FEATURE = -1

# A bin that may hold its node's best cut, inside or at an edge.
CANDIDATE = np.dtype(
    [
        ("reach", "f4"),  # a grade, rounded up
        ("bin", "i2"),
        ("is_mixed", "i2"),  # it may hold several values, so its entries are wanted
        ("end", "i4"),  # of those, among the request's, once they are grouped
    ]
)
# The candidates of one pair, and where their entries are to go.
REQUEST = np.dtype(
    [
        ("node", "i8"),
        ("pair", "i8"),
        ("feature", "i8"),
        ("shift", "i8"),  # from a code to its bin
        ("first", "i8"),
        ("n_candidates", "i8"),
        ("start", "i8"),
        ("room", "i8"),
    ]
)


class Nodes(NamedTuple):
    """A row for each node's Summary."""

    open: Array
    centres: Array
    extents: Array
    totals: Array


class Histograms(NamedTuple):
    cells: Array
    plans: Array  # PLAN per node
    features: Array  # (nodes, slots); NO_FEATURE past the last
    offsets: Array  # (nodes, slots + 1): each slot's first bin; its last is for missing values


class Requests(NamedTuple):
    list: Array  # REQUEST, in order of node
    candidates: Array
    counts: Array  # of the entries found for each. Those beyond its room are left out.


class Gathered(NamedTuple):
    """The entries of the requests' mixed bins, in any order within a request."""

    candidates: Array  # counted from the request's first
    values: Array
    units: Units


class Local(NamedTuple):
    """Entries whose rows are in this process's memory."""

    binned: Binned
    entries: Entries


class Rows(Protocol):
    """The entries of one batch's nodes. Any split of them into parts gives the same results."""

    def measure(self) -> None:
        """Write the nodes' extents, and as their totals' WEIGHT that on the inherited scale."""

    def add_up(self) -> None:
        """Write the nodes' totals."""

    def histogram(self, planned: Histograms, parents: Histograms | None) -> None:
        """Write the cells."""

    def gather(self, requests: Requests, out: Gathered) -> None: ...

    def draw_cuts(self, features: Array, cuts: Array) -> Array:
        """Draw each numeric pair's threshold; return (pairs, 2, sums), to its left and missing."""

    def place(self, tree: TreeArrays, cuts: Array) -> Array:
        """Find each entry's child by its node's split or `cuts.missing_child`; return tallies."""

    def as_placed(self, agreement: Criterion, nodes: Nodes) -> Rows:
        """The same entries, with their places as their classes."""

    def place_rest(self, tree: TreeArrays) -> Array:
        """Place the unplaced by surrogates, or else with the `known_majority`; return tallies."""

    def move(self, children: Batch, shares: Array | None) -> Iterator[Batch]:
        """The children in groups, each with its Store. They take `shares` of the unplaced."""


class Store(Protocol):
    """Where the entries of some waiting nodes lie."""

    def rows_of(self, criterion: Criterion, nodes: Nodes) -> Rows: ...

    def export(self) -> Local:
        """For one thread to grow a node from."""


class Inheritance(NamedTuple):
    """What lies behind `Batch.entries` on the CPU."""

    store: Store
    parents: Histograms | None = None  # if the nodes' own may be derived from them
    is_lopsided: bool = False


@inline
def row(array: Array, index: int) -> Pointer:
    return at(array, index * array.shape[1])


@inline
def figures_of(nodes: Nodes, index: int) -> tuple[Pointer, Pointer, Pointer]:
    """What follows the node in its Summary."""
    return row(nodes.centres, index), row(nodes.extents, index), row(nodes.totals, index)


@inline
def count_jobs(board: Board, n_steps: int) -> int:
    """For work of so many steps of about a nanosecond, which can be divided at will."""
    return greater(lesser(n_steps >> 13, 8 * team_size(board) - 7), (n_steps >> 26) + 1)


@inline
def part_of(n_items: int, job: int, n_jobs: int) -> Span:
    return n_items * job // n_jobs, n_items * (job + 1) // n_jobs


class Widths(NamedTuple):
    """A criterion's layout, worked out once for Python."""

    extent: int
    totals: int
    cell: int
    cell_dtype: np.dtype
    cell_bytes: int


@lru_cache(typed=True)
def widths_of(criterion: Criterion) -> Widths:
    cell, dtype = cell_width(criterion), np.dtype(np.int32 if holds_counts(criterion) else np.int64)
    return Widths(
        extent_width(criterion), totals_width(criterion), cell, dtype, cell * dtype.itemsize
    )
