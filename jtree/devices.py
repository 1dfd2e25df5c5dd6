"""Where a fit or a prediction runs. The CUDA back end is imported only once a GPU is involved."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import Any

import numpy as np

from jtree.table import Schema, conform_table, read_table
from jtree.table.names import select_columns
from jtree_kernels.contract import Array, Backend, SparseCells, Table
from jtree_kernels.cpu.backend import CPU

_GPU_NAME = re.compile(r"cuda(?::([0-9]+))?")
_DLPACK_GPUS = (2, 13)  # DLPack's numbers for CUDA memory and for managed memory


def _is_on_gpu(data: Any) -> bool:
    if type(data) is np.ndarray or not hasattr(type(data), "__dlpack_device__"):
        return False
    try:
        return data.__dlpack_device__()[0] in _DLPACK_GPUS
    except (BufferError, TypeError, ValueError):
        # An Arrow array of text or with nulls, or a JAX array sharded over several devices, which
        # NumPy gathers.
        return False


def _first_block(table: Table) -> Array:
    return table.cells[0] if isinstance(table.cells, tuple) else table.cells


def _gpu_of(table: Table) -> int | None:
    block = _first_block(table)
    return None if isinstance(block, (np.ndarray, SparseCells)) else block.device.id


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


def _stand_in(cells: Array, dtype: np.dtype, copied: Collection[int]) -> Array:
    """A host array for the table readers to check, which takes memory only for `copied` columns."""
    if not copied:
        return np.broadcast_to(np.zeros((), dtype), cells.shape)
    stand_in = np.zeros(cells.shape, dtype, order="F")
    for feature in copied:
        stand_in[:, feature] = cells[:, feature].get()
    return stand_in


def _with_device_cells(table: Table, cells: Array, encoded: Collection[int]) -> Table:
    """The table that was read from a stand-in, on the device: only encoded columns are new."""
    from jtree_kernels.cuda.storage.arrays import upload_beside

    if not encoded:
        return Table.of_numbers(cells)
    columns = [cells[:, feature] for feature in range(table.n_features)]
    nullable = np.zeros(table.n_features, np.bool_)
    for feature in encoded:
        columns[feature] = upload_beside(cells, table.cells[feature])
        nullable[feature] = table.nullable[feature]
    return Table(tuple(columns), table.n_levels, nullable)


def _device_cells(X: Any) -> tuple[Array, np.dtype]:
    """X as kernels read it, and the dtype that its stand-in should have."""
    from jtree_kernels.cuda.storage.arrays import adopt, readable

    array = adopt(X)
    cells = readable(array)
    return cells, array.dtype if array.dtype == np.bool_ else cells.dtype


def training_table(X: Any, categorical_features: Any, device: str) -> tuple[Table, Schema]:
    if device == "cpu" or not _is_on_gpu(X):
        return read_table(on_host(X), categorical_features)
    cells, dtype = _device_cells(X)
    listed = select_columns(categorical_features, cells.shape[1], None) if cells.ndim == 2 else ()
    table, schema = read_table(_stand_in(cells, dtype, listed), categorical_features)
    return _with_device_cells(table, cells, listed), schema


def prediction_table(X: Any, schema: Schema, model_name: str) -> Table:
    if not _is_on_gpu(X):
        return conform_table(X, schema, model_name)
    cells, dtype = _device_cells(X)
    encoded = []
    if cells.shape[1:] == (len(schema.features),) and not schema.is_numeric:
        kinds = [feature.kind for feature in schema.features]
        encoded = [index for index, kind in enumerate(kinds) if kind not in ("number", "boolean")]
    table = conform_table(_stand_in(cells, dtype, encoded), schema, model_name)
    return _with_device_cells(table, cells, encoded)


def on_host(data: Any) -> Any:
    """An array where the table readers can check it."""
    if not _is_on_gpu(data):
        return data
    from jtree_kernels.cuda.storage.arrays import adopt, to_host

    return to_host(adopt(data))


def on_device_of(table: Table) -> Any:
    """A context in which arrays that lie with the table can be computed on."""
    return nullcontext() if _gpu_of(table) is None else _first_block(table).device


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
    """A host array where the table lies."""
    if _gpu_of(table) is None:
        return array
    from jtree_kernels.cuda.storage.arrays import upload_beside

    return upload_beside(_first_block(table), array)


def complete(array: Array) -> Array:
    """A new array that any stream may read."""
    if isinstance(array, np.ndarray | SparseCells):
        return array
    from jtree_kernels.cuda.storage.arrays import adopt

    return adopt(array)


def copy_table(table: Table) -> Table:
    return map_cells(table, lambda block: complete(block.copy("K")))


def take_rows(table: Table, rows: Array) -> Table:
    rows = beside(table, rows)
    return map_cells(table, lambda block: complete(block.take(rows, axis=0)))


def with_inputs(table: Table, inputs: dict[int, Array]) -> Table:
    """A table of columns, with host arrays of numbers at these positions, old or further ones."""
    columns, n_inputs = dict(enumerate(table.cells)), max(table.n_features, max(inputs) + 1)
    columns.update((place, beside(table, cells)) for place, cells in inputs.items())
    n_levels, nullable = np.resize(table.n_levels, n_inputs), np.resize(table.nullable, n_inputs)
    n_levels[list(inputs)] = nullable[list(inputs)] = 0
    return Table(tuple(columns[place] for place in range(n_inputs)), n_levels, nullable)


def take_labels(classes: Array, votes: Array) -> Array:
    """Labels that are numbers stay where the votes are; any others need the host."""
    if isinstance(votes, np.ndarray):
        return classes.take(votes)
    if classes.dtype.kind not in "biuf":
        return classes.take(votes.get())
    from jtree_kernels.cuda.storage.arrays import upload_beside

    with votes.device:
        return upload_beside(votes, classes).take(votes)
