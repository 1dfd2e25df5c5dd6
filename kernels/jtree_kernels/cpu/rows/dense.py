"""The row protocol for a dense table in memory: a node's entries are a range of some arrays.

Below the root, a binary tree keeps all its entries in two halves of one store. Children take their
parent's range in the other half, so nothing is allocated and small nodes can wait for each other:

    half 0   |     a     |         b         |
    half 1   | a0 |  a1  |    b0    |   b1   |

A node that is derived from its sibling's entries must therefore be summed before that sibling's
grandchildren are written. Multiway splits and shared rows get a new store for each batch.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Batch, TreeArrays
from jtree_kernels.cpu.batch import Gathered, Histograms, Local, Nodes, Requests, widths_of
from jtree_kernels.cpu.rows.directory import N_CODES
from jtree_kernels.cpu.rows.gathering import Gathering, Picking, gather_blocks, new_picking
from jtree_kernels.cpu.rows.histogram import Summing, new_keys, new_steps, sum_pieces
from jtree_kernels.cpu.rows.moving import Moved, Spreading, move_blocks, spread_children
from jtree_kernels.cpu.rows.partition import blank_entries, tally_width
from jtree_kernels.cpu.rows.pieces import PIECE, Pieces, complete_histograms, cut_pieces, most_jobs
from jtree_kernels.cpu.rows.placing import Lookup, Placing, place_blocks, place_rest_of_blocks
from jtree_kernels.cpu.rows.random_cuts import Drawing, draw_cuts, new_tile
from jtree_kernels.cpu.rows.totals import BLOCK, Parts, add_up_nodes, list_blocks, measure_nodes
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.storage.reading import Codes
from jtree_kernels.cpu.storage.table import LONG_ROW, DenseTable
from jtree_kernels.cpu.work import new_units
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Kept

MAX_BATCH_ENTRIES = 2**20  # of a batch that gets a new store
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**11, 2**15
_APART = 8  # int64s between the blocks' partial results, which keeps them off each other's lines
_NO_FAMILIES = np.empty((0, 2), np.int64)


class Tools:
    """What all the row work of one tree uses. The table is binned when that is first needed."""

    def __init__(self, problem: Problem, n_entries: int, table: DenseTable, team: Team) -> None:
        self.problem, self.team, self.workspace, self._table = problem, team, table.workspace, table
        self.per_thread, self.flat = partial(self.workspace.per_thread, team), self.workspace.flat
        self.has_halves = not problem.criterion.shares and not problem.rule["multiway"]
        # A block has a tally of every child and every sum, which its entries must outnumber.
        n_tallied = max(4 * problem.max_levels, widths_of(problem.criterion).totals)
        self.least_block = max(_SMALLEST_BLOCK, n_tallied)
        self.largest_block = min(n_entries, max(self.least_block, _LARGEST_BLOCK))
        self.places = Kept(partial(self.flat, dtype=np.uint16))

    @cached_property
    def binned(self) -> Binned:
        return self._table.binned(self.team)

    @cached_property
    def codes(self) -> Codes:
        binned, n_features = self.binned, len(self.problem.columns)
        # A few features of a long row are better read by column.
        if self.problem.rule["n_drawn"] < n_features and n_features > LONG_ROW:
            return Codes(self._table.codes_by_column(self.team), 1, binned.n_rows)
        return Codes(binned.codes, n_features, 1)

    @cached_property
    def steps(self) -> Array:
        return new_steps(self.problem.criterion, self.per_thread)

    @cached_property
    def keys(self) -> Array:
        return new_keys(len(self.problem.columns), self.per_thread)

    @cached_property
    def picking(self) -> Picking:
        return new_picking(self.largest_block, self.per_thread)

    @cached_property
    def lookup(self) -> Lookup:
        table = self.per_thread(max(self.problem.max_levels + 1, N_CODES), np.uint16)
        return Lookup(table, self.picking.picks)


class DenseStore(NamedTuple):
    tools: Tools
    entries: Entries
    families: Array = _NO_FAMILIES  # each parent's range of the entries
    halves: Entries | None = None  # where children go, if not to a new store

    def rows_of(self, criterion: Criterion, nodes: Nodes) -> DenseRows:
        return DenseRows(self, criterion, nodes)

    def export(self) -> Local:
        return Local(self.tools.binned, self.entries)


class DenseRows:
    def __init__(self, store: DenseStore, criterion: Criterion, nodes: Nodes) -> None:
        self._tools, self._entries, self._families, self._halves = tools, _, _, _ = store
        self._board, self._criterion, self._nodes = tools.team.board, criterion, nodes
        self._n_entries = n = sum(nodes.open["n_entries"].tolist())
        size = min(tools.team.job_size(n, tools.least_block, 2**30), tools.largest_block)
        blocks = np.empty(n // size + len(nodes.open), BLOCK)
        self._blocks = blocks[: list_blocks(nodes.open, size, blocks)]
        n, n_totals = len(self._blocks), nodes.totals.shape[1] + _APART
        extents = np.empty((n, nodes.extents.shape[1]))
        self._parts = Parts(self._blocks, extents, np.empty((n, n_totals), np.int64))

    def measure(self) -> None:
        measure_nodes(self._board, self._criterion, self._entries, self._nodes, self._parts)

    def add_up(self) -> None:
        add_up_nodes(self._board, self._criterion, self._entries, self._nodes, self._parts)

    def histogram(self, planned: Histograms, parents: Histograms | None) -> None:
        tools, criterion, nodes = self._tools, self._criterion, self._nodes
        n_threads, widths = tools.team.n_threads, widths_of(criterion)
        n_jobs = most_jobs(n_threads, self._n_entries)
        pieces = Pieces(np.empty(2 * len(nodes.open) + n_jobs, PIECE), np.empty(n_jobs, np.int64))
        n_jobs, n_pieces, n_extra = cut_pieces(
            n_threads, nodes.open, self._families, planned, widths.cell_bytes, pieces
        )
        pieces = Pieces(pieces.list[:n_pieces], pieces.job_ends[:n_jobs])
        extras = tools.flat(n_extra * widths.cell, widths.cell_dtype)
        is_own = criterion is tools.problem.criterion
        steps = tools.steps if is_own else new_steps(criterion, tools.per_thread)
        summing = Summing(
            tools.codes, tools.binned.maps, self._entries, pieces, extras, steps, tools.keys
        )
        sum_pieces(self._board, criterion, nodes, summing, planned)
        if n_extra or parents:
            whole = parents or planned
            complete_histograms(
                self._board, widths.cell, nodes.open, pieces.list, extras, whole, planned
            )

    def gather(self, requests: Requests, out: Gathered) -> None:
        tools = self._tools
        local = Local(tools.binned, self._entries)
        gathering = Gathering(local, tools.problem.columns, requests, out, tools.picking)
        gather_blocks(self._board, self._criterion, self._nodes, self._blocks, gathering)

    def draw_cuts(self, features: Array, cuts: Array) -> Array:
        problem, allocate = self._tools.problem, self._tools.per_thread
        n = int(self._nodes.open["n_entries"].max())
        units = new_units(self._criterion, n, allocate)
        tile = new_tile(self._criterion, n, allocate)
        sums = np.empty((len(cuts), 2, sums_width(self._criterion)), np.int64)
        n_steps = 4 * self._n_entries * features.shape[1]
        drawing = Drawing(self._entries, features, cuts, sums, units, tile)
        draw_cuts(self._board, problem, self._nodes, n_steps, drawing)
        return sums

    def _from_first_node(self) -> tuple[Entries, Array]:
        """Cut down to the batch's range of a long store, so that places need only that much."""
        (rows, targets, weights, shares), blocks = self._entries, self._blocks
        if len(rows) <= MAX_BATCH_ENTRIES or self._tools.problem.rule["max_surrogates"]:
            return self._entries, blocks  # `as_placed` needs the nodes' own positions
        first, end, blocks = blocks["start"].min(), blocks["end"].max(), blocks.copy()
        blocks["start"] -= first
        blocks["end"] -= first
        own, n_outputs = slice(first, end), self._criterion.outputs or 1
        targets = targets[first * n_outputs : end * n_outputs]
        return Entries(rows[own], targets, weights[own], shares[own]), blocks

    def place(self, tree: TreeArrays, cuts: Array) -> Array:
        tools, nodes = self._tools, self._nodes.open
        self._n_children = tree.nodes["n_children"].copy()
        width = tally_width(max(self._n_children.tolist()))
        entries, blocks = self._from_first_node()
        self._placing = Placing(
            local=Local(tools.binned, entries),
            columns=tools.problem.columns,
            nodes=nodes,
            blocks=blocks,
            places=tools.places.at_least(len(entries.rows)),
            parts=tools.workspace.empty((len(self._blocks), width + _APART), np.int64),
            tallies=tools.workspace.empty((len(nodes), width), np.int64),
        )
        place_blocks(self._board, self._criterion, self._placing, tree, cuts, tools.lookup)
        return self._placing.tallies

    def as_placed(self, agreement: Criterion, nodes: Nodes) -> DenseRows:
        sides = self._entries._replace(targets=self._placing.places)
        return DenseRows(DenseStore(self._tools, sides), agreement, nodes)

    def place_rest(self, tree: TreeArrays) -> Array:
        place_rest_of_blocks(self._board, self._criterion, self._placing, tree)
        return self._placing.tallies

    def move(self, children: Batch, shares: Array | None) -> Iterator[Batch]:
        tools, criterion, halves = self._tools, self._criterion, self._halves
        if halves is None:
            n_moved = int(self._nodes.open["n_entries"] @ (self._n_children > 0))
            n = 2 * n_moved if tools.has_halves else n_moved
            entries = blank_entries(criterion, self._entries, n, tools.flat)
        else:
            entries = halves
        half = len(entries.rows) // 2 if entries is self._entries else 0
        families = np.empty((len(self._n_children), 2), np.int64)
        moved = Moved(entries, children.open, families, self._n_children, half)
        move_blocks(self._board, criterion, self._placing, moved)
        store = DenseStore(tools, entries, families, entries if tools.has_halves else None)
        if shares is None:
            return iter([Batch(children.open, children.centres, store)])
        return _spread(store, children, shares)


def _spread(store: DenseStore, children: Batch, shares: Array) -> Iterator[Batch]:
    """The children with their shares of the unplaced entries, in groups of bounded size."""
    tools, sizes = store.tools, children.open["n_entries"]
    ends, family_ends = sizes.cumsum(), store.families[children.open["parent"], 1]
    first, done = 0, 0
    while first < len(ends):
        end = max(first + 1, int(ends.searchsorted(done + MAX_BATCH_ENTRIES, "right")))
        group, n_entries = slice(first, end), int(ends[end - 1]) - done
        starts = ends[group] - sizes[group] - done
        plan = Spreading(children.open[group], shares[group], family_ends[group], starts)
        entries = blank_entries(tools.problem.criterion, store.entries, n_entries, tools.flat)
        spread_children(tools.team.board, tools.problem.criterion, store.entries, plan, entries)
        yield Batch(plan.children, children.centres[group], DenseStore(tools, entries))
        first, done = end, done + n_entries
