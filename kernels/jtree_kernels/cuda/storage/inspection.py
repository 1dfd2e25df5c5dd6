"""Small questions about users' arrays, answered on the device where those lie."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Table
from jtree_kernels.cuda.runtime.arguments import Buffer
from jtree_kernels.cuda.runtime.gpu import find_gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, thread_each
from jtree_kernels.cuda.storage.arrays import new_array, readable
from jtree_kernels.cuda.storage.columns import Columns, locate_columns

_CRC_STRETCH = 64  # words that a thread takes
_ALL_BITS = 2**32 - 1


def find_missing(memory: Memory, columns: Columns) -> Array:
    """Whether each feature has missing values."""
    gpu, n_features = memory.gpu, columns.records.size
    resident = gpu.resident_blocks(MEDIUM_BLOCK) * MEDIUM_BLOCK
    shape = thread_each(n_features * min(columns.n_rows, -(-resident // n_features)))
    found = memory.zeros(n_features, np.int32)
    gpu.launch("find_missing", shape, **columns.arguments, n_rows=columns.n_rows, found=found)
    return memory.download(found)[0].astype(np.bool_)


def find_gaps(index: int, table: Table) -> Array:
    """The same for a table that lies on the GPU with this number."""
    memory = Memory(find_gpu(index))
    with memory.gpu.current():
        return find_missing(memory, locate_columns(memory, table, 1))


def _read_into(values: Buffer, memory: Memory, columns: Columns, rows: Buffer | None) -> None:
    listed = {"rows": rows, "n_listed": values.size // columns.records.size, "values": values}
    memory.gpu.launch("read_rows", thread_each(values.size), **columns.arguments, **listed)


def read_rows(memory: Memory, columns: Columns, rows: Array) -> Array:
    """A few rows, on the host."""
    values = memory.empty(len(rows) * columns.records.size, np.float64)
    _read_into(values, memory, columns, memory.upload(rows))
    return memory.download(values)[0].reshape(len(rows), -1)


def as_float64(array: Array) -> Array:
    """One column or several, in C order. CuPy's own conversion would flush float32's denormals."""
    if array.dtype == np.float64 and array.flags.c_contiguous:
        return array
    memory, cells = Memory(find_gpu(array.device.id)), readable(array)
    with memory.gpu.current():
        table = Table.of_numbers(cells if cells.ndim == 2 else cells[:, None])
        result, values = new_array(memory.gpu, array.shape, np.float64, "Reading y or the weights")
        _read_into(values, memory, locate_columns(memory, table, 1), None)
        memory.gpu.synchronize()
    return result


def crc32(array: Array, start: int) -> int:
    """As zlib's, for an array in C order of whole 32-bit words."""
    memory, n_words = Memory(find_gpu(array.device.id)), array.nbytes // 4
    with memory.gpu.current():
        remainder = memory.zeros(1, np.uint32)
        memory.gpu.launch(
            "find_remainder",
            thread_each(-(-n_words // _CRC_STRETCH)),
            words=Buffer(array.data.ptr, remainder.dtype, n_words, array),
            n_words=n_words,
            stretch=_CRC_STRETCH,
            start=start ^ _ALL_BITS,
            remainder=remainder,
        )
        return int(memory.download(remainder)[0][0]) ^ _ALL_BITS
