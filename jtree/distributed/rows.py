"""X on the workers: a Table for each partition at first, and binned shards once a tree grows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jtree.devices import with_inputs
from jtree.distributed.workers import DaskWorkers
from jtree_kernels.contract import Array, Held, Table
from jtree_kernels.cpu.partitions.growth import ShardedTable, pack
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.table.bin_maps import sampled_rows
from jtree_kernels.table.joining import join_tables, select_rows


def _with_inputs(positions: list[int], table: Table, cells: list[Array]) -> Table:
    return with_inputs(table, dict(zip(positions, cells, strict=True)))


@dataclass(eq=False)
class PartitionedRows:
    workers: DaskWorkers
    tables: list[Held]  # emptied when they have been used up, so that Dask can drop them
    sizes: Array
    n_bytes: Array
    n_levels: Array
    device: str  # as the user gave it, so that each worker may have its own GPU
    device_name: str

    def at(self, rows: Array) -> Table:
        """A few rows, in ascending order, on the driver."""
        ends = self.sizes.cumsum()
        by_table = np.split(rows, rows.searchsorted(ends[:-1]))
        own = [
            (n, each - (ends[n] - self.sizes[n])) for n, each in enumerate(by_table) if len(each)
        ]
        tables, positions = [self.tables[n] for n, _ in own], [each for _, each in own]
        return join_tables(self.workers.gather(select_rows, tables, positions))

    def with_inputs(self, inputs: dict[int, list[Held]]) -> PartitionedRows:
        """These rows are used up."""
        cells = [list(own) for own in zip(*inputs.values(), strict=True)]
        tables = self.workers.map(partial(_with_inputs, list(inputs)), self.tables, cells)
        n_levels = np.resize(self.n_levels, max(len(self.n_levels), max(inputs) + 1))
        n_levels[list(inputs)] = 0
        self.tables.clear()
        n_bytes = self.n_bytes + np.dtype(np.float32).itemsize * len(inputs) * self.sizes
        return replace(self, tables=tables, n_bytes=n_bytes, n_levels=n_levels)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The partitions of each shard: neighbours on a worker, in as few shards as fit a task.

        A round costs a task and a histogram for each shard, however few its rows.
        """
        by_home, groups = self.workers.by_home(self.tables), []
        n_threads = max(1, self.workers.n_threads // len(by_home))
        for numbers in by_home:
            n_bytes = self.n_bytes[numbers]
            n_shards = math.ceil(n_bytes.sum() / self.workers.task_bytes / n_threads) * n_threads
            packed = pack(n_bytes.tolist(), self.workers.task_bytes, n_shards)
            groups += [[numbers[each] for each in group] for group in packed]
        return groups

    def by_shard(self, parts: list[Held]) -> list[list[Held]]:
        return [[parts[number] for number in group] for group in self.groups]

    @cached_property
    def sharded(self) -> ShardedTable:
        excerpt = self.at(sampled_rows(int(self.sizes.sum())))
        groups = self.by_shard(self.tables)
        self.tables.clear()
        return ShardedTable.of(self.workers, groups, excerpt)
