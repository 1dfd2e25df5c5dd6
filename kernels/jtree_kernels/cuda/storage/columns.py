"""A table's columns as kernels read them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import CELL_DTYPES, Array, Table
from jtree_kernels.cuda.runtime.arguments import Buffer
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.storage.arrays import array_of, is_by_columns, lies_on, to_host
from jtree_kernels.table.columns import COLUMN


class Columns(NamedTuple):
    records: Buffer  # COLUMN per feature
    on_host: Array  # the same
    n_rows: int
    cells: list[Buffer | Array]  # what the records point to, for each of the table's blocks

    @property
    def arguments(self) -> dict[str, Any]:
        return {"columns": self.records, "n_features": self.records.size}


def _blocks_of(table: Table) -> tuple[Array, ...]:
    return table.cells if isinstance(table.cells, tuple) else (table.cells,)


def bytes_to_upload(table: Table, index: int) -> int:
    return sum(block.nbytes for block in _blocks_of(table) if not lies_on(block, index))


def locate_columns(memory: Memory, table: Table, n_threads: int) -> Columns:
    """Cells that are on the device already are read in place; the others are uploaded."""
    records, kept, feature = np.zeros(table.n_features, COLUMN), [], 0
    buffers, sent = [], []
    for block in _blocks_of(table):
        if lies_on(block, memory.gpu.index):
            cells, address, strides = block, block.data.ptr, block.strides
        else:
            block = to_host(block)
            by_columns = is_by_columns(block)
            buffers.append(cells := memory.empty(block.size, block.dtype))
            sent.append(block.T if by_columns else block)
            address, size = cells.address, block.dtype.itemsize
            strides = (size, size * len(block)) if by_columns else (block[:1].nbytes, size)
        own = records[feature : feature + (block.shape[1] if block.ndim == 2 else 1)]
        own["address"] = address + strides[-1] * np.arange(len(own))
        own["stride"], own["type"] = strides[0], CELL_DTYPES.index(block.dtype)
        kept.append(cells)
        feature += len(own)
    memory.upload_to(buffers, sent, n_threads)
    records["n_levels"], records["nullable"] = table.n_levels, table.nullable
    return Columns(memory.upload(records), records, table.n_rows, kept)


def as_located(table: Table, columns: Columns) -> Table:
    """The table that the columns were located from, as CuPy's views of them."""

    def view(block: Array, cells: Buffer | Array) -> Array:
        if not isinstance(cells, Buffer):
            return cells
        is_turned = is_by_columns(block)
        return array_of(cells, block.shape[::-1]).T if is_turned else array_of(cells, block.shape)

    blocks = tuple(map(view, _blocks_of(table), columns.cells))
    return replace(table, cells=blocks if isinstance(table.cells, tuple) else blocks[0])
