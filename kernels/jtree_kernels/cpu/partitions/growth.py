"""Growth over shards: which nodes go through rounds, and which are shipped to one worker."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call, getitem
from typing import NamedTuple, NoReturn

import numpy as np

from jtree_kernels.contract import (
    Array,
    Batch,
    Held,
    Sample,
    SplitRule,
    Splits,
    Subtrees,
    Table,
    Workers,
)
from jtree_kernels.cpu.batch import Inheritance, widths_of
from jtree_kernels.cpu.partitions import shard
from jtree_kernels.cpu.partitions.rows import PartitionedStore, Setting
from jtree_kernels.cpu.partitions.shard import Piece, Task
from jtree_kernels.cpu.stages import Stages
from jtree_kernels.cpu.storage.coding import MAX_BITS, MIN_BITS, Coding
from jtree_kernels.rule.problem import pose_problem, root_batch
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import choose_maps
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.table.joining import join_samples, join_tables, row_bytes, select_entries

# None of these changes a tree. Tests lower the first to send tiny tables through rounds.
FEWEST_ENTRIES = 2**15  # of a node that is worth a round
_PARCELS_PER_THREAD = 4  # so that the workers end together
_MOST_HISTOGRAM_BYTES = 2**26  # of one batch
_MOST_GATHERED = 2**22  # entries in one round
_NODE_BYTES_PER_ROW = 64  # about what a row adds to a fully grown subtree while that is assembled

# Grows the subtrees of some nodes, whose rows the sample lists node after node.
Finisher = Callable[[Table, Sample, SplitRule, Batch], list[Subtrees]]


@dataclass(frozen=True, eq=False)
class ShardedTable:
    """A table that is binned on its workers, for all the trees that grow on it."""

    workers: Workers
    shards: list[Held]
    excerpt: Table  # some rows from all over it
    coding: Coding

    @classmethod
    def of(cls, workers: Workers, groups: list[list[Held]], excerpt: Table) -> ShardedTable:
        """Each group of Tables becomes a shard, with the bins that suit the excerpt.

        `groups` is emptied, so that each Table can go as soon as its shard is made.
        """
        rows = np.arange(excerpt.n_rows, dtype=np.int32)
        maps = choose_maps(locate_columns(excerpt), rows, Team(1))
        shards = workers.map(partial(shard.make_shard, maps), groups)
        groups.clear()
        coding = workers.total(shard.coding_of, shard.join_codings, shards)
        return cls(workers, shards, excerpt, shard.usable(coding))


class Shipping(NamedTuple):
    """What decides, beside its size, whether a node is finished by one worker."""

    finish: Finisher
    n_threads: int  # of all workers, that this tree has to keep busy
    is_eager: bool = False  # as soon as it fits, for a GPU
    is_best_first: bool = False  # most nodes will not be split, and only the driver knows which


class _Parcel(NamedTuple):
    nodes: Batch
    pieces: list[Held]  # by shard


def pack(sizes: Sequence[int], most: float, n_groups: int = 1) -> list[list[int]]:
    """Positions in so many groups of similar size, or in more to keep them within `most`."""
    groups: list[list[int]] = [[] for _ in range(max(n_groups, math.ceil(sum(sizes) / most)))]
    loads = [0] * len(groups)
    for position in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        if loads[lightest] and loads[lightest] + sizes[position] > most:
            lightest, groups, loads = len(groups), [*groups, []], [*loads, 0]
        groups[lightest].append(position)
        loads[lightest] += sizes[position]
    return [sorted(group) for group in groups if group]


def _finish_parcels(
    finish: Finisher, rule: SplitRule, batches: list[Batch], pieces: list[Piece]
) -> list[Subtrees]:
    """The pieces are listed parcel after parcel, and each parcel's nodes are one of the batches."""
    n_shards, numbers, n_nodes = len(pieces) // len(batches), [], 0
    for parcel, batch in enumerate(batches):
        for piece in pieces[parcel * n_shards : (parcel + 1) * n_shards]:
            numbers.append(np.arange(n_nodes, n_nodes + len(batch.open)).repeat(piece.sizes))
        n_nodes += len(batch.open)
    by_node = np.concatenate(numbers).argsort(kind="stable")
    sample = select_entries(join_samples([piece.sample for piece in pieces]), by_node)
    records, centres, _ = zip(*batches, strict=True)
    nodes = Batch(np.concatenate(records, dtype=records[0].dtype), np.concatenate(centres), None)
    return finish(join_tables([piece.table for piece in pieces]), sample, rule, nodes)


class PartitionedGrowth:
    """`whole` stands for the sample, of which each shard has its part among `samples`.

    `advance` is told of the progress in rows, of which each depth counts for a part.
    """

    def __init__(
        self,
        table: ShardedTable,
        whole: Sample,
        samples: list[Held],
        rule: SplitRule,
        shipping: Shipping,
        team: Team,
        advance: Callable[[float], None],
    ) -> None:
        excerpt, workers = table.excerpt, table.workers
        self._problem = pose_problem(excerpt, locate_columns(excerpt), whole, rule, False)
        self._stages = Stages(self._problem, table.coding, team, Workspace())
        self._stages.gather_at_once(min(_MOST_GATHERED, workers.task_bytes // 16))
        kind = replace(whole, targets=np.empty((0, whole.targets.shape[1]), whole.targets.dtype))
        self._root, self._rule = root_batch(self._problem.criterion, whole, rule, None), rule
        task = Task(kind, rule, excerpt.n_levels, self._root.open, self._root.centres)
        self._setting = Setting(workers, table.shards, task, team)
        self._whole, self._samples, self._shipping, self._advance = (
            whole,
            samples,
            shipping,
            advance,
        )
        self._parcels: list[_Parcel] = []
        self._min_gain, n_entries = rule.min_gain, len(whole.targets)
        self._row_bytes = row_bytes(excerpt) + whole.targets[0].nbytes
        self._most_shipped = workers.task_bytes // (self._row_bytes + _NODE_BYTES_PER_ROW)
        n_parcels = _PARCELS_PER_THREAD * shipping.n_threads if shipping.n_threads > 1 else 1
        self._fair_share = min(max(n_entries // n_parcels, FEWEST_ENTRIES), self._most_shipped)
        self._depth_of_fair_shares = 2 * n_parcels.bit_length()  # unless splits are lopsided
        self._last_depth = min(rule.max_depth, n_entries.bit_length())
        self._is_spilled = 2 * n_entries * self._row_bytes > workers.memory_bytes
        self._n_levels = excerpt.n_levels

    def root(self) -> Batch:
        workers, _, task, _ = self._setting
        ranges = workers.map(partial(shard.open_root, task), self._samples)
        return self._root._replace(entries=Inheritance(PartitionedStore.of(self._setting, ranges)))

    def _histogram_bytes(self, sizes: Array) -> Array:
        """Of each node, with about 5√n bins per numeric feature."""
        n_bins = np.clip(5 * np.sqrt(sizes), 1 << MIN_BITS, 1 << MAX_BITS)
        n_bins = n_bins * (self._n_levels == 0).mean() + self._n_levels.mean()
        cell_bytes = widths_of(self._problem.criterion).cell_bytes
        return n_bins * cell_bytes * self._problem.rule["n_drawn"]

    def _repays_shipping(self, sizes: Array, depth_left: Array) -> Array:
        """Whether the rows are fewer bytes than the shards' histograms of all depths to come."""
        n_depths = 1 if self._shipping.is_best_first else np.minimum(depth_left, np.log2(sizes))
        # Half of a depth's nodes are derived, and twice the nodes have √2 times the bins.
        n_histograms = len(self._setting.shards) * (2 ** (n_depths / 2) - 1) * 1.2
        staying = self._histogram_bytes(sizes) * n_histograms
        is_reread = self._is_spilled & (n_depths > 2)  # from disk, in every round
        return is_reread | (staying > sizes * self._row_bytes)

    def is_small(self, batch: Batch) -> Array:
        sizes, depths = batch.open["n_entries"], batch.open["depth"]
        depth_left = self._rule.max_depth - depths
        fits = sizes <= np.where(
            depths < self._depth_of_fair_shares, self._fair_share, self._most_shipped
        )
        is_alone = sizes.sum() <= FEWEST_ENTRIES and not self._shipping.is_best_first
        repays = self._repays_shipping(sizes, depth_left) | self._shipping.is_eager | is_alone
        return fits & repays & (depth_left > 0)  # a leaf's figures came with its parent's split

    def n_at_once(self, batch: Batch, small: bool) -> int:
        if small or batch.open["depth"][0] == self._rule.max_depth:
            return len(batch.open)
        budget = min(_MOST_HISTOGRAM_BYTES, self._setting.workers.task_bytes // 4)
        loads = self._histogram_bytes(batch.open["n_entries"]).cumsum()
        n, parents = max(1, int(loads.searchsorted(budget))), batch.open["parent"]
        return n + int(n < len(parents) and parents[n] == parents[n - 1])  # siblings stay together

    def _work_left(self, nodes: Array, below: int = 0) -> Array:
        part_left = 1 - (nodes["depth"] + below) / (self._last_depth + 1)
        return nodes["n_entries"] * np.maximum(part_left, 0)

    def split(self, batch: Batch, min_gain: float) -> Splits:
        self._min_gain = min_gain
        self._problem.rule["min_gain"] = min_gain / self._whole.common_weight
        inheritance = batch.entries._replace(is_lopsided=False)  # a chain needs its rows at hand
        splits = self._stages.split(batch._replace(entries=inheritance), 0)
        goes_on = splits.tree.nodes["n_children"] > 0
        left = self._work_left(batch.open, below=1) @ goes_on
        self._advance(self._work_left(batch.open).sum() - left)
        return splits

    def finish(self, batch: Batch, min_gain: float) -> list[Subtrees]:
        """Only cut the rows out. Growing them now would hold up the rounds of the other nodes."""
        (workers, shards, task, _), ranges = self._setting, batch.entries.store.ranges
        groups = pack(batch.open["n_entries"].tolist(), self._fair_share)
        parcels = [batch.take(np.array(group))._replace(entries=None) for group in groups]
        positions = [parcel.open["start"] for parcel in parcels]
        exported = workers.map(partial(shard.export, task.kind, positions), shards, ranges)
        numbers = [number for number in range(len(parcels)) for _ in shards]
        pieces = workers.map(getitem, exported * len(parcels), numbers)
        for number, parcel in enumerate(parcels):
            own = pieces[number * len(shards) : (number + 1) * len(shards)]
            self._parcels.append(_Parcel(parcel, own))
        return []

    def finish_rest(self) -> Iterator[Subtrees]:
        parcels, self._parcels, workers = self._parcels, [], self._setting.workers
        sizes = np.array([parcel.nodes.open["n_entries"].sum() for parcel in parcels])
        groups = sorted(pack(sizes.tolist(), self._fair_share), key=lambda own: -sizes[own].sum())
        batches = [[parcels[each].nodes for each in group] for group in groups]
        pieces = [[piece for each in group for piece in parcels[each].pieces] for group in groups]
        rule = replace(self._rule, min_gain=self._min_gain)
        work = [partial(_finish_parcels, self._shipping.finish, rule, own) for own in batches]

        def note_done(number: int) -> None:
            self._advance(sum(self._work_left(batch.open).sum() for batch in batches[number]))

        grown = workers.map(call, work, pieces, done=note_done)[::-1]
        del parcels, pieces
        while grown:
            yield from workers.fetch([grown.pop()])[0]

    def cuts(self, batch: Batch) -> NoReturn:
        raise NotImplementedError("Every feature's best cut is for tables in memory.")
