"""The rows that trees are grown on, and the binning that many fits can have in common."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from jtree.devices import alongside, choose_backend, host_table, on_device_of, take_rows
from jtree_kernels.contract import Array, Backend, LimitedTrainer, Sample, Table, Trainer
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.table.sparse import dense_table


@dataclass(eq=False)
class Store:
    """A table, binned on a device when a tree first needs that."""

    table: Table
    device: str

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the trainer: another process bins the table for itself."""
        device = self.backend.name if self.device == "auto" else self.device
        return Store, (host_table(self.table), device)

    @cached_property
    def backend(self) -> Backend:
        return choose_backend(self.device, self.table)

    @cached_property
    def trainer(self) -> Trainer:
        if self.backend.name == "cpu":
            return self.backend.trainer(self.table)
        remedy = "Pass device='cpu', where it stays sparse."
        return self.backend.trainer(dense_table(self.table, "for the GPU", remedy))

    @property
    def resident_table(self) -> Table:
        """The table on the GPU that trains on it, once all of it has gone there."""
        if self.backend.name == "cpu":
            return self.table
        return cast(LimitedTrainer, self.trainer).resident_table() or self.table

    @cached_property
    def host_trainer(self) -> Any:
        """For the top of a tree whose table is too large for its GPU."""
        return choose_backend("cpu", self.table).trainer(self.table)


@dataclass(eq=False)
class StoredRows:
    """All of a store's rows, or some of them in any order."""

    store: Store
    rows: Array | None = None  # int32

    @classmethod
    def of(cls, table: Table, device: str) -> StoredRows:
        return cls(Store(host_table(table) if device == "cpu" else table, device))

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredRows, (self.store, self.rows)

    @property
    def n_rows(self) -> int:
        return self.store.table.n_rows if self.rows is None else len(self.rows)

    @cached_property
    def table(self) -> Table:
        """A copy if these are only some of the rows, so growth does without it."""
        return self.store.table if self.rows is None else take_rows(self.store.table, self.rows)

    @property
    def resident_table(self) -> Table:
        """The same from the store's `resident_table`."""
        whole = self.store.resident_table
        if whole is self.store.table:
            return self.table
        return whole if self.rows is None else take_rows(whole, self.rows)

    def every(self, step: int) -> StoredRows:
        rows = (
            np.arange(0, self.n_rows, step, dtype=np.int32)
            if self.rows is None
            else self.rows[::step]
        )
        return StoredRows(self.store, rows)

    def apart(self) -> StoredRows:
        """The same rows in a store of their own."""
        return self if self.rows is None else StoredRows.of(self.table, self.store.device)

    @cached_property
    def is_ascending(self) -> bool:
        return self.rows is None or bool((self.rows[1:] > self.rows[:-1]).all())

    def numbers_in_store(self, positions: Array | None) -> Array | None:
        """Of the rows at some positions, and where those lie. None stands for all."""
        if self.rows is None or positions is None:
            return positions if self.rows is None else self.rows
        with on_device_of(positions):
            return alongside(positions, self.rows).take(positions)

    def in_store(self, sample: Sample) -> Sample:
        """A sample of these rows, none of which may repeat, as one of the store's."""
        if self.rows is None:
            return sample
        rows = alongside(sample.targets, self.numbers_in_store(sample.rows))
        if self.is_ascending:
            return replace(sample, rows=rows)
        with on_device_of(rows):
            order = rows.argsort()  # sums are integers, so the order changes no tree
            weights = None if sample.weights is None else sample.weights.take(order)
            targets = sample.targets.take(order, axis=0)
            return replace(sample, rows=rows.take(order), targets=targets, weights=weights)
