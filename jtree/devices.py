"""Where a fit or a prediction runs. The CUDA back end is imported only once a GPU is involved."""

from __future__ import annotations

import dataclasses
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, cast

import numpy as np

from jtree_kernels.contract import Array, Backend, SparseCells, Table
from jtree_kernels.cpu.backend import CPU

_GPU_NAME = re.compile(r"cuda(?::([0-9]+))?")
_DLPACK_GPUS = (2, 13)  # DLPack's numbers for CUDA memory and for managed memory
_ON_HOST = nullcontext()


def is_on_gpu(data: Any) -> bool:
    if type(data) is np.ndarray or not hasattr(type(data), "__dlpack_device__"):
        return False
    try:
        return data.__dlpack_device__()[0] in _DLPACK_GPUS
    except (BufferError, TypeError, ValueError):
        # An Arrow array of text or with nulls, or a JAX array sharded over several devices, which
        # NumPy gathers.
        return False


def is_cudf(data: Any) -> bool:
    """Whether this is one of cuDF's frames or series."""
    cudf = sys.modules.get("cudf")
    return cudf is not None and isinstance(data, (cudf.DataFrame, cudf.Series))


def first_block(table: Table) -> Array:
    """Of its cells: a neighbour for arrays that are to lie where it does."""
    return table.cells[0] if isinstance(table.cells, tuple) else table.cells


def _gpu_of(table: Table) -> int | None:
    block = first_block(table)
    return None if isinstance(block, (np.ndarray, SparseCells)) else block.device.id


def is_device_table(table: Table) -> bool:
    return _gpu_of(table) is not None


def _cuda_backend(index: int | None) -> Backend:
    from jtree_kernels.cuda.backend import CudaBackend

    return CudaBackend(index)


def choose_backend(device: str, table: Table) -> Backend:
    """Where to train. A GPU that was asked for and cannot be used is an error."""
    if device == "auto":
        return prediction_backend(table)
    if device == "cpu":
        return CPU
    name = _GPU_NAME.fullmatch(device) if isinstance(device, str) else None
    if name is None:
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or a GPU such as 'cuda:1', not {device!r}."
        )
    return _cuda_backend(_gpu_of(table) if name[1] is None else int(name[1]))


def prediction_backend(table: Table) -> Backend:
    """Where the table lies, whatever `device` is: the answers are the same everywhere."""
    index = _gpu_of(table)
    return CPU if index is None else _cuda_backend(index)


def on_host(data: Any) -> Any:
    """An array where the table readers can check it."""
    if not is_on_gpu(data):
        return data.to_pandas() if is_cudf(data) else data
    from jtree_kernels.cuda.storage.arrays import adopt, to_host

    return to_host(adopt(data))


def on_device_of(data: Table | Array) -> AbstractContextManager[None]:
    """A context for NumPy's functions on the data. What they compute is complete when it ends."""
    block = first_block(data) if type(data) is Table else data
    if not is_on_gpu(block):
        return _ON_HOST
    from jtree_kernels.cuda.storage.arrays import computing_beside

    return computing_beside(block)


def inherited_allocator() -> Callable[[], AbstractContextManager[None]]:
    """Makes contexts in which other threads have this one's allocator of device memory."""
    if "jtree_kernels.cuda" not in sys.modules or (cupy := sys.modules.get("cupy")) is None:
        return nullcontext
    return partial(cupy.cuda.using_allocator, cupy.cuda.get_allocator())


def alongside(neighbour: Array | None, array: Array | None) -> Any:
    """An array where another lies, on a GPU or else on the host."""
    if array is None or neighbour is None or not is_on_gpu(neighbour):
        return on_host(array)
    from jtree_kernels.cuda.storage.arrays import lies_on, upload_beside

    is_there = lies_on(array, neighbour.device.id)
    return array if is_there else upload_beside(neighbour, on_host(array))


def map_cells(table: Table, convert: Callable[[Array], Array]) -> Table:
    """The table with each of its arrays converted, on their device."""
    cells = table.cells
    with on_device_of(table):
        converted = tuple(map(convert, cells)) if isinstance(cells, tuple) else convert(cells)
    return dataclasses.replace(table, cells=converted)


def host_table(table: Table) -> Table:
    """For the work that only the host does: paths, pruning and explanations."""
    return table if _gpu_of(table) is None else map_cells(table, on_host)


def beside(table: Table, array: Array) -> Array:
    """An array where the table lies."""
    return alongside(first_block(table), array)


def rows_beside(table: Table, row: Array) -> Array:
    """A copy of a short host array for each of the table's rows, made where the table lies."""
    with on_device_of(table):
        return beside(table, row[None]).repeat(table.n_rows, axis=0)


def zeros_beside(table: Table, n_columns: int) -> Array:
    if _gpu_of(table) is None:
        return np.zeros((table.n_rows, n_columns))
    return rows_beside(table, np.zeros(n_columns))


def copy_table(table: Table) -> Table:
    return map_cells(table, lambda block: block.copy("K"))


def take_rows(table: Table, rows: Array) -> Table:
    rows = beside(table, rows)
    return map_cells(table, lambda block: block.take(rows, axis=0))


def with_inputs(table: Table, inputs: dict[int, Array]) -> Table:
    """A table of columns, with host arrays of numbers at these positions, old or further ones."""
    columns, n_inputs = (
        dict(enumerate(cast(tuple, table.cells))),
        max(table.n_features, max(inputs) + 1),
    )
    columns.update((place, beside(table, cells)) for place, cells in inputs.items())
    n_levels, nullable = np.resize(table.n_levels, n_inputs), np.resize(table.nullable, n_inputs)
    n_levels[list(inputs)] = nullable[list(inputs)] = 0
    return Table(tuple(columns[place] for place in range(n_inputs)), n_levels, nullable)


def take_labels(classes: Array, votes: Array) -> Array:
    """Labels that are numbers stay where the votes are; any others need the host."""
    if isinstance(votes, np.ndarray):
        return classes.take(votes)
    if classes.dtype.kind not in "biuf":
        return classes.take(on_host(votes))
    with on_device_of(votes):
        return alongside(votes, classes).take(votes)


def checksum(array: Array, start: int) -> int:
    """`zlib.crc32` of an array in C order, computed where it lies."""
    if isinstance(array, np.ndarray):
        return zlib.crc32(array.data, start)
    from jtree_kernels.cuda.storage.inspection import crc32

    return crc32(array, start)


def sum_of(column: Array) -> float:
    """Of float64s, computed where they lie, with the bits that NumPy gives it."""
    if not is_on_gpu(column):
        return float(column.sum())
    from jtree_kernels.cuda.storage.sums import pairwise_sum

    return pairwise_sum(column)


def class_sizes(labels: Array, weights: Array | None, n_classes: int) -> Array:
    """`np.bincount` of int32 labels in the same way. The result is on the host."""
    if weights is None or not is_on_gpu(labels):
        with on_device_of(labels):
            return on_host(np.bincount(labels, weights, n_classes))
    from jtree_kernels.cuda.storage.sums import sums_by_class

    return sums_by_class(labels, weights, n_classes)


def gaps_on_gpu(table: Table) -> Array | None:
    """Whether each feature has missing values; None for a table on the host."""
    if (index := _gpu_of(table)) is None:
        return None
    from jtree_kernels.cuda.storage.inspection import find_gaps

    return find_gaps(index, table)
