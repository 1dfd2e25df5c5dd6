"""Growth on a GPU: which nodes take which path, how many at once, and when memory goes back."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from jtree_kernels.contract import (
    Array,
    Batch,
    Sample,
    SplitRule,
    Splits,
    Subtrees,
    Table,
    TreeArrays,
)
from jtree_kernels.cuda import binning
from jtree_kernels.cuda import setting as limits
from jtree_kernels.cuda.choice import Sources, each_features_cut
from jtree_kernels.cuda.columns import Columns, blocks_of, lies_on, locate_columns
from jtree_kernels.cuda.device import Gpu, Memory, Pool
from jtree_kernels.cuda.histogram import Built, Parents, choose_bits, count_cells
from jtree_kernels.cuda.partition import blank_children, divide, spread_entries
from jtree_kernels.cuda.records import CRITERIA
from jtree_kernels.cuda.setting import Setting, entry_bytes, growth_bytes
from jtree_kernels.cuda.sources import Group
from jtree_kernels.cuda.subtrees import finish_subtrees
from jtree_kernels.cuda.summary import Step, describe, root_entries, upload_nodes
from jtree_kernels.rule.criteria import criterion_for
from jtree_kernels.rule.problem import root_batch

_BYTES_PER_HELD_ENTRY = 32  # about what an entry's share of a fully grown subtree takes
# However many threads a forest has. One tree's host work overlaps the other's kernels, and more
# would only take memory.
_TREES_AT_ONCE = 2


class CudaTrainer:
    """The table goes to the device when the first tree starts, and leaves with this object."""

    def __init__(self, gpu: Gpu, table: Table) -> None:
        self.gpu, self.table = gpu, table
        self._memory = Memory(gpu, Pool(gpu, private=True))
        self._lock = threading.Lock()  # a forest's trees start at the same time
        self.turns = threading.Semaphore(_TREES_AT_ONCE)
        self._users: weakref.WeakSet[Memory] = weakref.WeakSet()
        self._columns: Columns | None = None
        self._bins: Group | None = None
        self._has_missing: bool | None = None
        weakref.finalize(self, self._memory.release).atexit = False

    def new_memory(self) -> Memory:
        memory = Memory(self.gpu, self._memory.pool)
        with self._lock:
            self._users.add(memory)
        return memory

    @contextmanager
    def working(self, memory: Memory) -> Iterator[None]:
        """On failure, memory goes back at once: a traceback would hold on to it."""
        try:
            with self.gpu.current():
                yield
        except BaseException:
            memory.release()
            with self._lock:
                self._users.discard(memory)
                if not self._users:
                    self._columns = self._bins = None
                    self._memory.release()
            raise

    def _require_memory(self, sample: Sample, rule: SplitRule) -> None:
        table, gpu = self.table, self.gpu
        needed = sum(block.nbytes for block in blocks_of(table) if not lies_on(block, gpu.index))
        if len(sample.targets) > limits.SMALL_NODE and not rule.random_cuts:
            needed += 2 * table.n_rows * table.n_features
        needed += growth_bytes(criterion_for(sample, rule, False), len(sample.targets), table)
        work = f"Growing a tree on {table.n_rows:,} x {table.n_features:,} cells"
        self._memory.pool.require(work, needed)

    def setting(self, memory: Memory, sample: Sample, rule: SplitRule, n_threads: int) -> Setting:
        with self._lock:
            if self._columns is None:
                self._require_memory(sample, rule)
                self._columns = locate_columns(self._memory, self.table, n_threads)
                self.gpu.synchronize()  # other threads may be on other streams
            columns = self._columns
            if rule.missing == "fractional" and self._has_missing is None:
                self._has_missing = binning.has_missing(memory, columns)
        shares_rows = rule.missing == "fractional" and bool(self._has_missing)
        return Setting(memory, self.table, columns, sample, rule, shares_rows)

    def bins(self, columns: Columns) -> Group:
        with self._lock:
            if self._bins is None:
                self._bins = binning.bin_table(self._memory, columns)
                self.gpu.synchronize()
            return self._bins

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> CudaGrowth:
        if rule.criterion not in CRITERIA:
            raise ValueError(
                f"criterion={rule.criterion!r} runs on the CPU only, since no sums give a median. "
                "Pass device='cpu'."
            )
        return CudaGrowth(self, sample, rule, n_threads)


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
        self, trainer: CudaTrainer, sample: Sample, rule: SplitRule, n_threads: int
    ) -> None:
        self._sample, self._rule, self._n_threads = sample, rule, n_threads
        trainer.turns.acquire()
        self._end_turn = weakref.finalize(self, trainer.turns.release)  # which runs only once
        self._trainer, self._memory = trainer, trainer.new_memory()
        with self._working():
            self._setting = trainer.setting(self._memory, sample, rule, n_threads)
        self._bins = partial(trainer.bins, self._setting.columns)
        self._waiting: weakref.WeakSet[_Inheritance] = weakref.WeakSet()
        self._held_back: list[Batch] = []
        self._n_held_back = 0  # entries

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with self._trainer.working(self._memory):
                yield
        except BaseException:
            self._end_turn()
            raise

    def root(self) -> Batch:
        with self._working():
            entries = root_entries(self._setting, self._sample, self._n_threads)
        return root_batch(self._setting.task, self._sample, self._rule, _Inheritance(entries, 1))

    def is_small(self, batch: Batch) -> Array:
        """Where entries or children can multiply, the grower's batches must bound them."""
        stays_binary = self._setting.max_children == 2 and not self._setting.task.shares
        return (_sizes(batch) <= limits.SMALL_NODE) & stays_binary

    def n_at_once(self, batch: Batch, small: bool) -> int:
        setting, sizes = self._setting, _sizes(batch)
        if small:
            return max(1, int(sizes.cumsum().searchsorted(self._most_held_back, "right")))
        if sizes[0] <= limits.SMALL_NODE:
            return max(1, setting.budget // setting.node_bytes)
        problems = [setting.problem] + [setting.agreement_problem()] * bool(setting.max_surrogates)
        n_bytes = setting.node_bytes + sum(
            count_cells(setting, each, choose_bits(setting, each, sizes)) * (8 * each["width"] + 16)
            for each in problems
        )
        n = max(1, int(np.cumsum(n_bytes).searchsorted(setting.budget, "right")))
        parents = batch.open["parent"]  # siblings stay together, so that one can be derived
        return n + int(n < len(sizes) and parents[n] == parents[n - 1])

    @property
    def _most_held_back(self) -> int:
        per_entry = _BYTES_PER_HELD_ENTRY + self._setting.n_values
        return max(1, self._setting.budget // per_entry)

    def finish(self, batch: Batch, min_gain: float) -> list[Subtrees]:
        self._setting.set_min_gain(min_gain)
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
            return [finish_subtrees(self._setting, entries[0], roots, Sources(self._bins))]

    def _describe(self, batch: Batch, want_all: bool) -> tuple[Step, Sources]:
        entries, parents = batch.entries.take(len(batch.open))
        largest, opened = int(_sizes(batch).max()), upload_nodes(self._setting, batch)
        on_host = batch.open if largest > limits.SMALL_NODE else None
        step = describe(self._setting, entries, opened, largest, on_host, want_all)
        return step, Sources(self._bins, parents)

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        with self._working():
            step, sources = self._describe(batch, want_all=True)
            cuts = each_features_cut(step, sources)
            return cuts, self._setting.memory.download(step.nodes["open"])[0]

    def split(self, batch: Batch, min_gain: float) -> Splits:
        self._setting.set_min_gain(min_gain)
        with self._working():
            step, sources = self._describe(batch, want_all=False)
            if step.largest and batch.open[0]["depth"] < self._rule.max_depth:
                return self._divide(step, sources)
            return Splits(self._download_tree(step, 0, 0), np.zeros(step.n_nodes), iter(()))

    def _download_tree(self, step: Step, n_listed: int, n_surrogates: int) -> TreeArrays:
        nodes, values, *lists = self._setting.memory.download(
            step.tree["nodes"],
            step.tree["values"],
            step.tree["levels"].part(0, n_listed),
            step.tree["surrogates"].part(0, n_surrogates),
        )
        return TreeArrays(nodes, values.reshape(len(nodes), -1), *lists)

    def _divide(self, step: Step, sources: Sources) -> Splits:
        setting, memory = self._setting, self._setting.memory
        room, gains = blank_children(setting, step.n_nodes), memory.zeros(step.n_nodes, np.float64)
        counts, shares, built = divide(step, sources, room, gains)
        n, tree = (
            counts["n_children"],
            self._download_tree(step, *counts[["n_listed", "n_surrogates"]]),
        )
        own_gains, nodes, centres = memory.download(
            gains, room[0].part(0, n), room[1].part(0, n * setting.n_outputs)
        )
        children = Batch(nodes, centres.reshape(n, setting.n_outputs), None)
        if shares is not None:
            (own,) = memory.download(shares.part(0, n))
            if (own["end"] > own["start"]).any():
                return Splits(tree, own_gains, self._spread([step.entries], children, own))
        inheritance = _Inheritance(step.entries, n, self._bequest(built, tree))
        self._waiting.add(inheritance)
        return Splits(tree, own_gains, _by_path(children._replace(entries=inheritance)))

    def _bequest(self, built: Built | None, tree: TreeArrays) -> Parents | None:
        """The histograms, if the children can use them and those that wait leave room."""
        setting = self._setting
        same_features = setting.rule["n_drawn"] == setting.n_features
        if built is None or self._rule.random_cuts or not same_features:
            return None
        if sum(each.n_bytes for each in self._waiting) > setting.budget // 2:
            return None
        built.plans["first_cell"][tree.nodes["n_children"] != 2] = -1
        return Parents(built.histograms["cells"], built.plans)

    def _spread(self, source: list[Group], children: Batch, shares: Array) -> Iterator[Batch]:
        """The children with their shares of the unplaced entries, in groups of bounded size."""
        setting, first = self._setting, 0
        ends = (_sizes(children) + shares["end"] - shares["start"]).cumsum()
        while source:
            limit = (ends[first - 1] if first else 0) + setting.budget // entry_bytes(setting.task)
            positions = np.arange(first, max(first + 1, ends.searchsorted(limit, "right")))
            group, first = children.take(positions), positions[-1] + 1
            with self._working():
                entries = spread_entries(setting, source[0], group, shares[positions])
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
