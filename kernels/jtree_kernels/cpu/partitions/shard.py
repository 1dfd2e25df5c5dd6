"""What a worker does with one shard: the dense work on rows, as functions without side effects.

No function writes to its arguments, so a scheduler may spill any result, or compute it again.
The driver does not know where a shard keeps a node. Its nodes' `start` is their position among
the children of one batch, and each shard's `Ranges` turn that into a range of its own entries.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import (
    CUT,
    Array,
    Batch,
    Sample,
    SplitRule,
    Table,
    TreeArrays,
    positions_in,
)
from jtree_kernels.cpu.batch import NO_FEATURE, Gathered, Histograms, Nodes, Requests, widths_of
from jtree_kernels.cpu.rows.dense import DenseRows, DenseStore, Tools
from jtree_kernels.cpu.rows.exporting import sample_at
from jtree_kernels.cpu.rows.partition import tally_width
from jtree_kernels.cpu.rows.roots import store_sample
from jtree_kernels.cpu.storage.coding import Coding
from jtree_kernels.cpu.storage.dense import UNBINNED, Binned, bin_table
from jtree_kernels.cpu.storage.reading import Codes
from jtree_kernels.cpu.storage.table import DenseTable
from jtree_kernels.cpu.work import new_units
from jtree_kernels.rule.problem import pose_problem
from jtree_kernels.rule.records import TARGETS, Entries, Units
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import BinMaps
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.table.joining import as_floats, columns_of, join_tables, select_rows

_WORKSPACE = Workspace()  # of all shards here, so that a round reuses the last one's pages


class Shard(NamedTuple):
    table: Table
    binned: Binned


class Figures(NamedTuple):
    """Of the nodes that were just opened, on the scales that they inherit.

    If `needs_extents`, the totals hold only the WEIGHT.
    """

    extents: Array
    totals: Array
    tallies: Array  # of their parents

    def plus(self, other: Figures) -> Figures:
        extents = np.maximum(self.extents, other.extents)
        return Figures(extents, self.totals + other.totals, self.tallies + other.tallies)


class Ranges(NamedTuple):
    """One shard's entries of a root, or of the children of one batch."""

    entries: Entries
    starts: Array
    ends: Array
    figures: Figures


class Found(NamedTuple):
    """One shard's gathered entries, request after request."""

    counts: Array
    gathered: Gathered


class Piece(NamedTuple):
    """One shard's rows of some nodes, node after node."""

    table: Table
    sample: Sample
    sizes: Array


class Task(NamedTuple):
    """Which nodes of which tree a round is about."""

    kind: Sample  # without rows: its types select the criterion
    rule: SplitRule
    n_levels: Array
    open: Array
    centres: Array


def needs_extents(nodes: Nodes) -> bool:
    """Whether targets are summed on a scale of the node's own, which no one shard can know."""
    return nodes.extents.shape[1] > TARGETS


def usable(record: Any) -> Any:
    """A transfer may leave arrays unaligned or read-only, for which Numba would compile again."""
    fields = (
        np.require(each, requirements=["C", "A", "W"]) if isinstance(each, np.ndarray) else each
        for each in record
    )
    return type(record)(*fields)


def make_shard(maps: BinMaps, tables: Sequence[Table]) -> Shard:
    table, maps = join_tables(tables), maps._replace(maps=maps.maps.copy())
    binned = bin_table(locate_columns(table), usable(maps), table.n_rows, Team(1), _WORKSPACE)
    _WORKSPACE.release()
    return Shard(table, binned)


def coding_of(shard: Shard) -> Coding:
    return shard.binned.coding


def join_codings(first: Coding, second: Coding) -> Coding:
    """A bin holds a single value only if all shards have the same one there."""
    return Coding(first.maps, np.maximum(first.extremes, second.extremes))


@contextmanager
def _tools_for(task: Task, shard: Shard | None, n_entries: int) -> Iterator[Tools]:
    """Work on targets alone does without the shard, which may have been spilled."""
    n_levels = task.n_levels
    table, binned = shard or (Table(np.empty((0, len(n_levels))), n_levels, n_levels < 0), UNBINNED)
    dense = DenseTable(table, _WORKSPACE)
    problem = pose_problem(table, dense.columns, task.kind, task.rule, False)
    tools = Tools(problem, max(n_entries, 1), dense, Team(1))
    tools.has_halves = False  # children would overwrite their grandparents
    tools.binned = binned = usable(binned)
    tools.codes = Codes(binned.codes, table.n_features, 1)
    try:
        yield tools
    finally:
        _WORKSPACE.release()  # a scheduler cannot spill what lies idle there


def _blank_nodes(tools: Tools, records: Array, centres: Array) -> Nodes:
    """With the figures of no entries, which are left to a node that has none here."""
    n, widths = len(records), widths_of(tools.problem.criterion)
    extents, totals = np.full((n, widths.extent), -np.inf), np.zeros((n, widths.totals), np.int64)
    return Nodes(records, centres.copy(), extents, totals)


def _located(tools: Tools, task: Task, starts: Array, ends: Array) -> Nodes:
    records = task.open.copy()
    records["start"], records["end"], records["n_entries"] = starts, ends, ends - starts
    return _blank_nodes(tools, records, task.centres)


def _rows_of(tools: Tools, entries: Entries, nodes: Nodes) -> DenseRows:
    return DenseStore(tools, usable(entries)).rows_of(tools.problem.criterion, nodes)


@contextmanager
def _opened(
    task: Task, shard: Shard | None, ranges: Ranges
) -> Iterator[tuple[Tools, Nodes, DenseRows]]:
    with _tools_for(task, shard, len(ranges.entries.rows)) as tools:
        positions = task.open["start"]
        nodes = _located(tools, task, ranges.starts[positions], ranges.ends[positions])
        yield tools, nodes, _rows_of(tools, ranges.entries, nodes)


def open_root(task: Task, sample: Sample) -> Ranges:
    starts, ends = np.zeros(1, np.int64), np.full(1, len(sample.targets))
    with _tools_for(task, None, len(sample.targets)) as tools:
        entries = store_sample(tools, replace(sample, are_counts=task.kind.are_counts)).entries
        nodes = _located(tools, task, starts, ends)
        _rows_of(tools, entries, nodes).measure()
    return Ranges(
        entries, starts, ends, Figures(nodes.extents, nodes.totals, np.zeros(0, np.int64))
    )


def figures_in(ranges: Ranges) -> Figures:
    return ranges.figures


def add_up(task: Task, extents: Array, ranges: Ranges) -> Array:
    with _opened(task, None, ranges) as (_, nodes, rows):
        nodes.extents[:] = extents
        rows.add_up()
    return nodes.totals


def histogram(task: Task, planned: Histograms, shard: Shard, ranges: Ranges) -> Array:
    """None of the planned histograms may be derived. Counts are sent in as few bytes as fit."""
    with _opened(task, shard, ranges) as (tools, nodes, rows):
        widths = widths_of(tools.problem.criterion)
        cells = tools.flat(int(planned.offsets[-1, -1]) * widths.cell, widths.cell_dtype)
        for first, end in planned.offsets[nodes.open["n_entries"] == 0][:, [0, -1]].tolist():
            cells[first * widths.cell : end * widths.cell] = 0
        if nodes.open["n_entries"].any():
            rows.histogram(usable(planned._replace(cells=cells)), None)
    return _narrowed(cells) if cells.dtype == np.int32 else cells


def _narrowed(counts: Array) -> Array:
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def add_cells(first: Array, second: Array) -> Array:
    if first.dtype == np.int64:
        return first + second
    most = int(first.max(initial=0)) + int(second.max(initial=0))
    return np.add(first, second, dtype=np.min_scalar_type(most))


def fields_of(gathered: Gathered, n_outputs: int) -> list[Array]:
    """The arrays, with a row for each entry. Those that the criterion does not use are empty."""
    rows, weights, targets = gathered.units
    targets = targets[: len(targets) // n_outputs * n_outputs].reshape(-1, n_outputs)
    return [gathered.candidates, gathered.values, rows, weights, targets]


def gather(task: Task, requests: Requests, shard: Shard, ranges: Ranges) -> Found:
    with _opened(task, shard, ranges) as (tools, nodes, rows):
        own, counts = requests.list.copy(), np.zeros(len(requests.list), np.int64)
        own["room"] = np.minimum(own["room"], nodes.open["n_entries"][own["node"]])
        own["start"], n = own["room"].cumsum() - own["room"], int(own["room"].sum())
        units = new_units(tools.problem.criterion, n, tools.flat)
        out = Gathered(tools.flat(n, np.uint16), tools.flat(n, np.float64), units)
        if n:
            rows.gather(usable(Requests(own, requests.candidates, counts)), out)
        found = positions_in(own["start"], counts)
        fields = fields_of(out, task.centres.shape[1])
        candidates, values, *rest = (each[found] if len(each) else each for each in fields)
    return Found(counts, Gathered(candidates, values, Units(*map(np.ravel, rest))))


def divide(task: Task, tree: TreeArrays, cuts: Array, shard: Shard, ranges: Ranges) -> Ranges:
    """Place and move the entries, and summarise the children, which seldom need new scales."""
    with _opened(task, shard, ranges) as (tools, nodes, rows):
        parents = np.arange(len(nodes.open)).repeat(tree.nodes["n_children"])
        children = _blank_nodes(tools, nodes.open.take(parents), nodes.centres[parents])
        records, entries = children.open, ranges.entries
        tallies = np.zeros((len(nodes.open), tally_width(2)), np.int64)
        if records["n_entries"].any():
            tallies[:] = rows.place(usable(tree), cuts.astype(CUT))
            entries = next(rows.move(Batch(records, children.centres, None), None)).entries.entries
            records["n_entries"] = records["end"] - records["start"]
            moved = _rows_of(tools, entries, children)
            moved.measure()
            if not needs_extents(children):
                moved.add_up()
        else:
            entries = Entries(*(each[:0].copy() for each in entries))
            records["start"] = records["end"] = 0
    figures = Figures(children.extents, children.totals, tallies)
    return Ranges(entries, records["start"].copy(), records["end"].copy(), figures)


def _drawn_values(table: Table, features: Array, rows: Array) -> Iterator[tuple[int, Array]]:
    """The slots of a node's numeric features, each with its values."""
    for slot, feature in enumerate(features.tolist()):
        if feature != NO_FEATURE and not table.n_levels[feature]:
            yield slot, as_floats(columns_of(table)[feature][rows], table.nullable[feature])


def find_extremes(positions: Array, features: Array, shard: Shard, ranges: Ranges) -> Array:
    """(nodes, slots, 4): the highest value and minus the lowest, then the same of finite ones."""
    extremes = np.full((*features.shape, 4), np.nan)
    for index, position in enumerate(positions):
        rows = ranges.entries.rows[ranges.starts[position] : ranges.ends[position]]
        for slot, values in _drawn_values(shard.table, features[index], rows):
            for first, some in ((0, values), (2, values[np.isfinite(values)])):
                high, low = (end.reduce(some, initial=np.nan) for end in (np.fmax, np.fmin))
                extremes[index, slot, first : first + 2] = high, -low
    return extremes


def _draw_in(task: Task, table: Table, sample: Sample, features: Array) -> tuple[Array, Array]:
    """The cuts and sums of the task's one node, which has all of this table's rows."""
    cuts = np.zeros(len(features), CUT)
    with _tools_for(task, Shard(table, UNBINNED), table.n_rows) as tools:
        nodes = _located(tools, task, np.zeros(1, np.int64), np.full(1, table.n_rows))
        rows = _rows_of(tools, store_sample(tools, sample).entries, nodes)
        return cuts, rows.draw_cuts(features[None].copy(), cuts)


def draw_cuts(
    task: Task, features: Array, extremes: Array, shard: Shard, ranges: Ranges
) -> list[tuple[int, Array, Array]]:
    """Each node that has entries here, with its cuts and their sums.

    A threshold depends on the extremes alone. So four rows that hold those of all shards go ahead
    of this shard's own, and their sums are taken out again.
    """
    table, results = shard.table, []
    for index, position in enumerate(task.open["start"]):
        entries = np.arange(ranges.starts[position], ranges.ends[position])
        if not len(entries) or features[index, 0] == NO_FEATURE:
            continue
        sample = sample_at(task.kind, ranges.entries, np.concatenate([entries[[0] * 4], entries]))
        cells = [np.broadcast_to(np.nan, len(sample.targets))] * table.n_features
        for slot, values in _drawn_values(table, features[index], ranges.entries.rows[entries]):
            ends = extremes[index, slot] * (1, -1, 1, -1)
            cells[features[index, slot]] = np.concatenate([ends, values])
        padded = Table(tuple(cells), table.n_levels, np.zeros_like(table.nullable))
        one = task._replace(open=task.open[[index]], centres=task.centres[[index]])
        cuts, sums = _draw_in(one, padded, sample, features[index])
        ahead = sample_at(task.kind, ranges.entries, entries[[0] * 4])
        sums -= _draw_in(one, select_rows(padded, np.arange(4)), ahead, features[index])[1]
        results.append((index, cuts, sums))
    return results


def export(kind: Sample, parcels: Sequence[Array], shard: Shard, ranges: Ranges) -> list[Piece]:
    """A piece for each parcel, which lists the positions of its nodes."""
    pieces = []
    for nodes in parcels:
        sizes = ranges.ends[nodes] - ranges.starts[nodes]
        positions = positions_in(ranges.starts[nodes], sizes)
        table = select_rows(shard.table, ranges.entries.rows.take(positions))
        pieces.append(Piece(table, sample_at(kind, ranges.entries, positions), sizes))
    return pieces
