"""The growth of a tree or a grove on a GPU: which nodes take which path, and how many at once."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from jtree_kernels.contract import (
    Array,
    Batch,
    Grove,
    HeldSubtrees,
    Sample,
    SplitRule,
    Splits,
    Subtrees,
    TreeArrays,
)
from jtree_kernels.cuda.batch import DeviceBatch, Parents, blank_children, upload_nodes
from jtree_kernels.cuda.division import divide
from jtree_kernels.cuda.posing import pose_on_device
from jtree_kernels.cuda.records import COUNTS
from jtree_kernels.cuda.rows.entries import entry_bytes
from jtree_kernels.cuda.rows.histogram import Histograms
from jtree_kernels.cuda.rows.histogram_plan import are_sorted, count_fitting
from jtree_kernels.cuda.rows.partition import spread_entries
from jtree_kernels.cuda.rows.roots import drawn_entries, root_entries
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.search.description import describe
from jtree_kernels.cuda.search.pairs import each_features_cut
from jtree_kernels.cuda.storage.sums import pairwise_sum
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.cuda.subtrees import delivery, depth_first
from jtree_kernels.cuda.subtrees.generations import grow_generations
from jtree_kernels.cuda.subtrees.numbering import number_subtrees
from jtree_kernels.rule.problem import grove_batch, resumed_batch, root_batch

_BYTES_PER_HELD_ENTRY = 32  # about what an entry's part of a fully grown subtree takes


class _Inheritance:
    """What lies behind `Batch.entries`. It lets go once all its nodes have been taken."""

    def __init__(self, entries: Group, n_nodes: int, parents: Parents | None = None) -> None:
        self._held: tuple[Group, Parents | None] | None = entries, parents
        self._n_waiting = n_nodes
        self.n_bytes = parents.cells.nbytes if parents else 0

    def take(self, n_nodes: int) -> tuple[Group, Parents | None]:
        held = self._held
        assert held is not None
        self._n_waiting -= n_nodes
        if self._n_waiting == 0:
            self._held, self.n_bytes = None, 0
        return held


def _sizes(batch: Batch) -> Array:
    return batch.open["n_entries"]


def _are_sorted(batch: Batch) -> Array:
    return are_sorted(batch.open, batch.entries.n_bytes > 0)


class CudaGrowth:
    def __init__(
        self,
        table: DeviceTable,
        turns: threading.Semaphore,
        sample: Sample,
        rule: SplitRule,
        grove: Grove,
        n_threads: int,
    ) -> None:
        self._rule, n_trees = rule, len(grove.seeds)
        turns.acquire()
        self._end_turn = weakref.finalize(self, turns.release)  # which runs only once
        self._table, self._memory = table, table.new_memory()
        self.is_even = np.zeros(n_trees, np.bool_)
        with self._working():
            drawn = sample.as_drawn(grove.n_draws)
            self._problem = pose_on_device(table, self._memory, drawn, rule, n_threads, n_trees)
            if grove.n_draws:
                entries, bags = drawn_entries(self._problem, sample, grove, n_threads)
                sizes = bags["n_entries"]
                self.is_even = sizes * bags["most_drawn"] == grove.n_draws
            else:
                entries = root_entries(self._problem, sample, n_threads, n_trees)
                sizes = np.full(n_trees, len(sample.targets))
            if drawn.weights is not None:  # their sum sets the root's scale, to the last bit
                drawn = replace(drawn, weights=np.full(1, pairwise_sum(drawn.weights)))
            root = root_batch(self._problem.criterion, drawn, rule, _Inheritance(entries, n_trees))
        self._roots = grove_batch(root, grove.seeds, sizes)
        self._roots.open["parent"] = range(n_trees)
        self._waiting: weakref.WeakSet[_Inheritance] = weakref.WeakSet()
        self._held_back: list[Batch] = []
        self._n_held_back = 0  # entries
        # Where entries or children can multiply, the grower's batches must bound them.
        self._has_subtrees = self._problem.max_children == 2 and not self._problem.criterion.shares
        self._is_depth_first = depth_first.suits(self._problem)
        least = limits.least_budget(table.on_host.n_rows, table.on_host.n_features)
        self._room_to_hold = 2 * (self._problem.budget - least)  # bytes of finished subtrees

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with self._table.working(self._memory):
                yield
        except BaseException:
            self._end_turn()
            raise

    def root(self) -> Batch:
        return self._roots

    def resume_at(self, nodes: Batch) -> None:
        """Take these in place of the one root, whose entries they divide."""
        entries = self._roots.entries.take(1)[0]
        self._roots = resumed_batch(nodes, _Inheritance(entries, len(nodes.open)))

    def is_small(self, batch: Batch) -> Array:
        return _are_sorted(batch) if self._has_subtrees else np.zeros(len(batch.open), np.bool_)

    def n_at_once(self, batch: Batch, small: bool) -> int:
        problem, sizes = self._problem, _sizes(batch)
        if len(sizes) == 1:
            return 1
        if small:
            return max(1, int(sizes.cumsum().searchsorted(self._most_held_back, "right")))
        if sizes.max() <= limits.SMALL_NODE:
            return max(1, problem.budget // problem.node_bytes)
        n = max(1, count_fitting(problem, batch.open))
        parents = batch.open["parent"]  # siblings stay together, so that one can be derived
        if n < len(sizes) and parents[n] == parents[n - 1]:
            return n - 1 if n > 1 else 2  # past the budget only if no pair fits it
        return n

    @property
    def _most_held_back(self) -> int:
        per_entry = _BYTES_PER_HELD_ENTRY + self._problem.criterion.n_values
        if self._is_depth_first:
            per_entry = 2 * depth_first.node_bytes(self._problem)
        return max(1, self._problem.budget // per_entry)

    def finish(self, batch: Batch, min_gain: float) -> list[Subtrees | HeldSubtrees]:
        self._problem.set_min_gain(min_gain)
        n_entries = int(_sizes(batch).sum())
        is_full = self._n_held_back + n_entries > self._most_held_back
        finished = self.finish_rest() if is_full else []
        self._held_back.append(batch._replace(entries=batch.entries.take(len(batch.open))[0]))
        self._n_held_back += n_entries
        return finished

    def finish_rest(self) -> list[Subtrees | HeldSubtrees]:
        batches, self._held_back, self._n_held_back = self._held_back, [], 0
        if not batches:
            return []
        # Without shared rows, all nodes have their ranges in the root's entries.
        nodes, centres, entries = zip(*batches, strict=True)
        roots = Batch(np.concatenate(nodes, dtype=nodes[0].dtype), np.concatenate(centres), None)
        roots = roots.take(roots.open["start"].argsort())  # each tree's together
        n_blocks = self._is_depth_first and depth_first.count_blocks(self._problem, roots)
        with self._working():
            if n_blocks:
                return [self._grow_depth_first(entries[0], roots, n_blocks)]
            grown = grow_generations(self._problem, entries[0], roots)
            return [number_subtrees(self._problem, grown, roots.open["id"])]

    def _grow_depth_first(
        self, entries: Group, roots: Batch, n_blocks: int
    ) -> Subtrees | HeldSubtrees:
        grown, spans = depth_first.grow_subtrees(self._problem, entries, roots, n_blocks)
        packed = delivery.pack(self._problem, grown, spans)
        n_bytes = packed["nodes"].nbytes + packed["values"].nbytes
        can_wait = len(spans) > 1 and packed["levels"].size == 0
        if not can_wait or not limits.SMALL_PART < n_bytes <= self._room_to_hold:
            return delivery.download(self._memory, packed, spans)
        self._room_to_hold -= n_bytes
        return delivery.hold(self._memory, packed, spans, float(_sizes(roots).sum()))

    def _describe(self, batch: Batch, want_all: bool) -> DeviceBatch:
        entries, parents = batch.entries.take(len(batch.open))
        opened = upload_nodes(self._problem, batch)
        described = describe(self._problem, entries, opened, want_all=want_all)
        described.parents = parents
        return described

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        with self._working():
            described = self._describe(batch, want_all=True)
            cuts = each_features_cut(described)
            return cuts, self._memory.download(described.nodes["open"])[0]

    def split(self, batch: Batch, min_gain: float) -> Splits:
        self._problem.set_min_gain(min_gain)
        with self._working():
            described = self._describe(batch, want_all=False)
            if described.largest and batch.open[0]["depth"] < self._rule.max_depth:
                return self._divide(described)
            nodes, values = self._memory.download(described.tree["nodes"], described.tree["values"])
            lists = described.download_lists(np.zeros(1, COUNTS)[0])
            leaves = TreeArrays(nodes, values.reshape(len(nodes), -1), *lists)
            return Splits(leaves, np.zeros(described.n_nodes), iter(()))

    def _divide(self, batch: DeviceBatch) -> Splits:
        problem, memory, n_nodes = self._problem, self._memory, batch.n_nodes
        room, gains = blank_children(problem, n_nodes), memory.zeros(n_nodes, np.float64)
        shares, histograms = divide(batch, room, gains)
        if problem.max_children > 2:  # most of the room may be empty
            room = room.part(0, memory.download(batch.counts)[0][0]["n_children"])
        (counts,), splits, values, own_gains, nodes, centres = memory.download(
            batch.counts, batch.tree["nodes"], batch.tree["values"], gains, room.open, room.centres
        )
        tree = TreeArrays(splits, values.reshape(n_nodes, -1), *batch.download_lists(counts))
        n = counts["n_children"]
        children = Batch(nodes[:n], centres.reshape(-1, problem.n_outputs)[:n], None)
        if shares is not None:
            (own,) = memory.download(shares.part(0, n))
            if (own["end"] > own["start"]).any():
                return Splits(tree, own_gains, self._spread([batch.entries], children, own))
        inheritance = _Inheritance(batch.entries, n, self._bequest(histograms, tree))
        self._waiting.add(inheritance)
        children = Batch(children.open, children.centres, inheritance)
        return Splits(
            tree, own_gains, iter([children]) if self._has_subtrees else _by_path(children)
        )

    def _bequest(self, histograms: Histograms | None, tree: TreeArrays) -> Parents | None:
        """The histograms, if the children can use them and those that wait leave room."""
        problem = self._problem
        same_features = problem.n_slots == problem.n_features
        if histograms is None or self._rule.random_cuts or not same_features:
            return None
        if sum(each.n_bytes for each in self._waiting) > problem.budget // 2:
            return None
        histograms.plans["first_cell"][tree.nodes["n_children"] != 2] = -1
        return Parents(histograms.packed["cells"], histograms.plans)

    def _spread(self, source: list[Group], children: Batch, shares: Array) -> Iterator[Batch]:
        """The children with their shares of the unplaced entries, in groups of bounded size."""
        problem, first = self._problem, 0
        ends = (_sizes(children) + shares["end"] - shares["start"]).cumsum()
        n_at_once = problem.budget // entry_bytes(problem.criterion)
        while source:
            limit = (ends[first - 1] if first else 0) + n_at_once
            positions = np.arange(first, max(first + 1, ends.searchsorted(limit, "right")))
            group, first = children.take(positions), positions[-1] + 1
            with self._working():
                entries = spread_entries(problem, source[0], group, shares[positions])
            if first == len(ends):
                source.clear()  # this frame lives on while the last group's subtrees grow
            group = group._replace(entries=_Inheritance(entries, len(positions)))
            del entries
            yield from _by_path(group)


def _by_path(children: Batch) -> Iterator[Batch]:
    """The small nodes, then the large ones: a batch takes one path."""
    is_small = _are_sorted(children)
    if is_small.all() or not is_small.any():
        return iter([children])
    parts = np.flatnonzero(is_small), np.flatnonzero(~is_small)
    return iter([children.take(positions) for positions in parts if len(positions)])
