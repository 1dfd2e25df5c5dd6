"""Growth on sparse cells. Each batch is a generation: the children that the last one set aside."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import (
    CUT,
    LEVEL,
    LINK,
    NO_CUT,
    NODE,
    OPEN,
    SURROGATE,
    Array,
    Batch,
    Sample,
    SplitRule,
    Splits,
    Subtrees,
    TreeArrays,
)
from jtree_kernels.cpu.rows.partition import blank_entries, spread
from jtree_kernels.cpu.sparse.chains import SHARED, Chains, Roots, examine_root, follow_chains
from jtree_kernels.cpu.sparse.scratch import Room, Scratch, new_scratch
from jtree_kernels.cpu.sparse.storage import SparseTable
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.problem import pose_problem, root_batch
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace

_MOST_NODES, _MOST_VALUES = 2**18, 2**22  # that one batch may give
_SIFTED_PER_LISTED = 8  # cells of a sorted column, in the time that listing a row's cell takes


class _Store(NamedTuple):
    """What lies behind `Batch.entries`. Nodes rearrange their own ranges of it."""

    entries: Entries
    ids: Array
    places: Array

    @classmethod
    def of(cls, entries: Entries) -> _Store:
        n = len(entries.rows)
        return cls(entries, np.empty(n, np.int32), np.empty(n, np.uint16))


@kernel
def _count_cells(nodes: Array, rows: Array, row_starts: Array, counts: Array) -> None:
    for index in range(len(nodes)):
        counts[index] = 0
        for row in rows[nodes[index].start : nodes[index].end]:
            counts[index] += row_starts[row + 1] - row_starts[row]


@kernel
def _spread_all(
    criterion: Criterion, source: Entries, children: Array, shared: Array, target: Entries
) -> None:
    """Give each child a range of a new store, with its share of the entries that lack the value."""
    end = 0
    for index in range(len(children)):
        child, part = children[index], shared[index]
        own, child.start = (child.start, child.end), end
        end = spread(criterion, source, own, (part.start, part.end), part.share, target, end)
        child.end, child.n_entries = end, end - child.start


class SparseGrowth:
    def __init__(self, table: SparseTable, sample: Sample, rule: SplitRule, n_threads: int) -> None:
        shares_rows = rule.missing == "fractional" and table.has_missing
        self._problem = pose_problem(table.table, table.columns, sample, rule, shares_rows)
        self._cells, self._workspace = table.cells, Workspace()
        self._sample, self._rule, self._n_threads = sample, rule, n_threads
        self._most_nodes = min(_MOST_NODES, 16 + _MOST_VALUES // self._problem.criterion.n_values)
        self._kept: tuple[int, Room, Scratch] | None = None

    def root(self) -> Batch:
        sample, criterion, n = self._sample, self._problem.criterion, len(self._sample.targets)
        rows = np.arange(n, dtype=np.int32) if sample.rows is None else sample.rows.copy()
        shares = np.ones(n if criterion.shares else 0)
        weights = np.array(shares if sample.weights is None else sample.weights, np.float64)
        store = _Store.of(Entries(rows, sample.targets.flatten(), weights, shares))
        return root_batch(criterion, sample, self._rule, store)

    def is_small(self, batch: Batch) -> Array:
        """None is: a chain of two entries costs no more for being in a batch."""
        return np.zeros(len(batch.open), np.bool_)

    def finish(self, batch: Batch, min_gain: float) -> Iterator[Subtrees]:
        raise AssertionError("No node is small.")

    def finish_rest(self) -> Iterator[Subtrees]:
        return iter(())

    def n_at_once(self, batch: Batch, small: bool) -> int:
        """A chain has no more nodes than entries."""
        return max(1, int(batch.open["n_entries"].cumsum().searchsorted(self._most_nodes, "right")))

    def _plan(self, batch: Batch, keeps_all_cuts: bool) -> tuple[Team, Roots, Scratch]:
        nodes, rule, row_starts = batch.open.copy(), self._problem.rule, self._cells.row_starts
        n_cells, n_features = np.empty(len(nodes), np.int64), len(self._problem.columns)
        _count_cells(nodes, batch.entries.entries.rows, row_starts, n_cells)
        # A chain sifts a column when it first draws it.
        n_splits = np.minimum(nodes["n_entries"], rule["max_depth"] - nodes["depth"])
        n_sifted = np.minimum(n_splits * rule["n_drawn"] / n_features, 1) * row_starts[-1]
        is_by_columns = n_sifted + n_features <= _SIFTED_PER_LISTED * n_cells
        most, most_listed = int(n_cells.max()), int(n_cells.max(where=~is_by_columns, initial=0))
        n_slots = n_features if is_by_columns.any() else min(n_features, most)
        room = Room(int(nodes["n_entries"].max()), n_slots, most, most_listed)
        # More threads would only wait for the largest node, and each has room for it.
        n_threads = min(self._n_threads, 1 << (int(n_cells.sum()) // (most + 1)).bit_length())
        team = Team(n_threads)
        if not (self._kept and self._kept[0] == n_threads and self._kept[1].holds(room)):
            self._kept, allocate = None, partial(self._workspace.per_thread, team)
            like = batch.entries.entries
            scratch = new_scratch(self._problem, self._cells, like, room, keeps_all_cuts, allocate)
            self._kept = n_threads, room, scratch
        roots = Roots(nodes, batch.centres.copy(), (-n_cells).argsort(), is_by_columns)
        arena = self._kept[2].arena._replace(**batch.entries._asdict())
        return team, roots, self._kept[2]._replace(arena=arena)

    def _new_chains(self, batch: Batch) -> Chains:
        criterion, empty, n_roots = self._problem.criterion, self._workspace.empty, len(batch.open)
        n = min(int(batch.open["n_entries"].sum()), self._most_nodes)
        tree = TreeArrays(
            empty((n,), NODE),
            empty((n, criterion.n_values), np.float64),
            np.empty(0, LEVEL),
            empty((n * self._rule.max_surrogates,), SURROGATE),
        )
        return Chains(
            tree,
            gains=empty((n,), np.float64),
            links=empty((n,), LINK),
            children=empty((n + n_roots,), OPEN),
            centres=empty((n + n_roots, criterion.outputs or 1), np.float64),
            shared=empty((n + n_roots,), SHARED),
            counts=np.array([n_roots, 0], np.int64),
        )

    def split(self, batch: Batch, min_gain: float) -> Splits:
        problem, store, rule = self._problem, batch.entries, self._rule
        problem.rule["min_gain"] = min_gain / self._sample.common_weight
        team, roots, scratch = self._plan(
            batch, rule.selection != "gain" or rule.max_surrogates > 0
        )
        out = self._new_chains(batch)
        follow_chains(team.board, problem, roots, scratch, out)
        n, n_children = min(out.counts[0], len(out.gains)), out.counts[1]
        children, shared = out.children[:n_children].copy(), out.shared[:n_children]
        if problem.criterion.shares and (n_shared := (shared["end"] - shared["start"]).sum()):
            n_entries = children["n_entries"].sum() + n_shared
            entries = blank_entries(
                problem.criterion, store.entries, n_entries, self._workspace.flat
            )
            _spread_all(problem.criterion, store.entries, children, shared, entries)
            store = _Store.of(entries)
        nodes, values, levels, surrogates = out.tree
        surrogates = surrogates[: n * rule.max_surrogates].copy()
        tree = TreeArrays(nodes[:n].copy(), values[:n].copy(), levels, surrogates)
        following = Batch(children, out.centres[:n_children].copy(), store)
        return Splits(tree, out.gains[:n], iter([following]), out.links[len(batch.open) : n])

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        _, roots, scratch = self._plan(batch, True)
        cuts = np.zeros((len(batch.open), len(self._problem.columns)), CUT)
        cuts["grade"], out = NO_CUT, self._new_chains(batch)
        for index, of_node in enumerate(cuts):
            n_cuts = examine_root(self._problem, roots, index, scratch, out.tree)
            found = scratch.search.cuts.rows[0, :n_cuts]
            of_node[found["feature"]] = found
        return cuts, roots.open
