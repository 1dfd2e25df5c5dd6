"""One tree's growth on a GPU: which nodes take which path, and how many at once."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from jtree_kernels.contract import (
    Array,
    Batch,
    Record,
    Sample,
    SplitRule,
    Splits,
    Subtrees,
    TreeArrays,
)
from jtree_kernels.cuda.batch import DeviceBatch, Parents, blank_children, upload_nodes
from jtree_kernels.cuda.division import divide
from jtree_kernels.cuda.posing import pose_on_device
from jtree_kernels.cuda.records import COUNTS, WORD
from jtree_kernels.cuda.rows.entries import entry_bytes, root_entries
from jtree_kernels.cuda.rows.histogram import Histograms
from jtree_kernels.cuda.rows.histogram_plan import choose_bits, count_cells
from jtree_kernels.cuda.rows.partition import spread_entries
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.search.description import describe
from jtree_kernels.cuda.search.pairs import each_features_cut
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.cuda.subtrees.generations import grow_generations
from jtree_kernels.cuda.subtrees.numbering import number_subtrees
from jtree_kernels.rule.problem import root_batch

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


class CudaGrowth:
    def __init__(
        self,
        table: DeviceTable,
        turns: threading.Semaphore,
        sample: Sample,
        rule: SplitRule,
        n_threads: int,
    ) -> None:
        self._sample, self._rule, self._n_threads = sample, rule, n_threads
        turns.acquire()
        self._end_turn = weakref.finalize(self, turns.release)  # which runs only once
        self._table, self._memory = table, table.new_memory()
        with self._working():
            self._problem = pose_on_device(table, self._memory, sample, rule, n_threads)
        self._waiting: weakref.WeakSet[_Inheritance] = weakref.WeakSet()
        self._held_back: list[Batch] = []
        self._n_held_back = 0  # entries

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with self._table.working(self._memory):
                yield
        except BaseException:
            self._end_turn()
            raise

    def root(self) -> Batch:
        with self._working():
            entries = root_entries(self._problem, self._sample, self._n_threads)
        criterion = self._problem.criterion
        return root_batch(criterion, self._sample, self._rule, _Inheritance(entries, 1))

    def is_small(self, batch: Batch) -> Array:
        """Where entries or children can multiply, the grower's batches must bound them."""
        stays_binary = self._problem.max_children == 2 and not self._problem.criterion.shares
        return (_sizes(batch) <= limits.SMALL_NODE) & stays_binary

    def n_at_once(self, batch: Batch, small: bool) -> int:
        problem, sizes = self._problem, _sizes(batch)
        if small:
            return max(1, int(sizes.cumsum().searchsorted(self._most_held_back, "right")))
        if sizes[0] <= limits.SMALL_NODE:
            return max(1, problem.budget // problem.node_bytes)
        searches = [problem, problem.for_surrogates()] if problem.max_surrogates else [problem]
        # Beside its sums, a cell has a count and the position of its segment.
        n_bytes = problem.node_bytes + sum(
            count_cells(each, choose_bits(each, sizes)) * WORD * (each.width + 2)
            for each in searches
        )
        n = max(1, int(np.cumsum(n_bytes).searchsorted(problem.budget, "right")))
        parents = batch.open["parent"]  # siblings stay together, so that one can be derived
        if n < len(sizes) and parents[n] == parents[n - 1]:
            return n - 1 if n > 1 else 2  # past the budget only if no pair fits it
        return n

    @property
    def _most_held_back(self) -> int:
        per_entry = _BYTES_PER_HELD_ENTRY + self._problem.criterion.n_values
        return max(1, self._problem.budget // per_entry)

    def finish(self, batch: Batch, min_gain: float) -> list[Subtrees]:
        self._problem.set_min_gain(min_gain)
        n_entries = int(_sizes(batch).sum())
        is_full = self._n_held_back + n_entries > self._most_held_back
        finished = self.finish_rest() if is_full else []
        self._held_back.append(batch._replace(entries=batch.entries.take(len(batch.open))[0]))
        self._n_held_back += n_entries
        return finished

    def finish_rest(self) -> list[Subtrees]:
        batches, self._held_back, self._n_held_back = self._held_back, [], 0
        if not batches:
            return []
        # Without shared rows, all nodes have their ranges in the root's entries.
        nodes, centres, entries = zip(*batches, strict=True)
        roots = Batch(np.concatenate(nodes, dtype=nodes[0].dtype), np.concatenate(centres), None)
        with self._working():
            grown = grow_generations(self._problem, entries[0], roots)
            return [number_subtrees(self._problem, grown, roots.open["id"])]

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
            leaves = self._download_tree(described, np.zeros(1, COUNTS)[0])
            return Splits(leaves, np.zeros(described.n_nodes), iter(()))

    def _download_tree(self, batch: DeviceBatch, counts: Record) -> TreeArrays:
        nodes, values, *lists = self._memory.download(
            batch.tree["nodes"], batch.tree["values"], *batch.lists(counts)
        )
        return TreeArrays(nodes, values.reshape(len(nodes), -1), *lists)

    def _divide(self, batch: DeviceBatch) -> Splits:
        problem, memory, n_nodes = self._problem, self._memory, batch.n_nodes
        room, gains = blank_children(problem, n_nodes), memory.zeros(n_nodes, np.float64)
        counts, shares, histograms = divide(batch, room, gains)
        tree, n = self._download_tree(batch, counts), counts["n_children"]
        opened = room.part(0, n)
        own_gains, nodes, centres = memory.download(gains, opened.open, opened.centres)
        children = Batch(nodes, centres.reshape(n, problem.n_outputs), None)
        if shares is not None:
            (own,) = memory.download(shares.part(0, n))
            if (own["end"] > own["start"]).any():
                return Splits(tree, own_gains, self._spread([batch.entries], children, own))
        inheritance = _Inheritance(batch.entries, n, self._bequest(histograms, tree))
        self._waiting.add(inheritance)
        return Splits(tree, own_gains, _by_path(children._replace(entries=inheritance)))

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
    is_small = _sizes(children) <= limits.SMALL_NODE
    parts = np.flatnonzero(is_small), np.flatnonzero(~is_small)
    return iter([children.take(positions) for positions in parts if len(positions)])
