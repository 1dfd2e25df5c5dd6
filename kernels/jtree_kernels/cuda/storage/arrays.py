"""Users' arrays on a GPU: taking them in, and copying them to and from the host."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jtree_kernels.contract import CELL_DTYPES, Array
from jtree_kernels.cuda.runtime.arguments import Buffer
from jtree_kernels.cuda.runtime.gpu import Gpu, find_gpu, load_cupy
from jtree_kernels.cuda.runtime.memory import Memory, Pool

_MOST_PACKED = 2**25  # bytes of a strided array that are made contiguous on the device at a time


def adopt(data: Any) -> Array:
    """A CuPy view of a device array, complete, so that any stream and thread may read it."""
    cupy = load_cupy()
    if not hasattr(data, "__dlpack_device__"):  # cuDF's columns have only the CUDA array interface
        data = cupy.asarray(data)
    with cupy.cuda.Device(data.__dlpack_device__()[1]) as device:
        array = data if isinstance(data, cupy.ndarray) else cupy.from_dlpack(data)
        device.synchronize()  # an array does not say which stream is still writing it
    return array


@contextmanager
def computing_beside(array: Array) -> Iterator[None]:
    """CuPy computes only on the current device, and returns before it is done."""
    with array.device:
        yield
        load_cupy().cuda.get_current_stream().synchronize()


def readable(array: Array) -> Array:
    """Device numbers in a dtype that kernels read: the same memory, but for float16 and uint64."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"An array on a GPU must hold real numbers, not {array.dtype}.")
    if array.dtype == np.bool_:
        return array.view(np.uint8)
    is_aligned = not any(n % array.dtype.itemsize for n in (array.data.ptr, *array.strides))
    if not is_aligned:
        raise ValueError(f"An array on a GPU must be aligned to its dtype, {array.dtype}.")
    if array.dtype in CELL_DTYPES:
        return array
    with computing_beside(array):
        return array.astype(np.float32 if array.dtype == np.float16 else np.float64)


def upload_beside(neighbour: Array, array: Array) -> Array:
    """A host array as a CuPy array on the device of another."""
    gpu = find_gpu(neighbour.device.id)
    with computing_beside(neighbour):
        copy, buffer = new_array(gpu, array.shape, array.dtype, "A copy of a host array")
        Memory(gpu).upload(array, buffer)
    return copy


def lies_on(array: Array, index: int) -> bool:
    return not isinstance(array, np.ndarray) and array.device.id == index


def buffer_of(memory: Memory, array: Array, n_threads: int = 1) -> Buffer:
    """An array in C order as it lies on the device, or else a copy."""
    if not lies_on(array, memory.gpu.index):
        return memory.upload(to_host(array), None, n_threads)
    array = array if array.flags.c_contiguous else array.copy("C")
    return Buffer(array.data.ptr, array.dtype, array.size, array)


def array_of(buffer: Buffer, shape: tuple[int, ...]) -> Array:
    """A CuPy view of the whole of one of a Memory's allocations, which it keeps."""
    return load_cupy().ndarray(shape, buffer.dtype, buffer.owner.pointer)


def is_by_columns(block: Array) -> bool:
    return block.ndim == 2 and abs(block.strides[0]) < abs(block.strides[1])


def new_array(
    gpu: Gpu, shape: tuple[int, ...], dtype: DTypeLike, work: str
) -> tuple[Array, Buffer]:
    """From CuPy's own allocator, since it outlives the call."""
    dtype = np.dtype(dtype)
    try:
        array = gpu.cupy.empty(shape, dtype)
    except MemoryError:
        n_bytes = np.prod(shape, dtype=float) * dtype.itemsize
        raise Pool(gpu, private=False).shortage(work, n_bytes) from None
    return array, Buffer(array.data.ptr, dtype, array.size, array)


def to_host(block: Array) -> Array:
    """In the order that the cells lie in: for any other, CuPy would copy them on the device."""
    if isinstance(block, np.ndarray):
        return block
    if is_by_columns(block):
        return to_host(block.T).T
    copy = np.empty(block.shape, block.dtype)  # pageable, as a model may keep it
    with block.device:  # or else CuPy takes the current stream of another
        if block.flags.c_contiguous:
            return block.get(out=copy)
        n_rows = max(1, _MOST_PACKED // copy[0].nbytes)
        for first in range(0, len(block), n_rows):
            block[first : first + n_rows].get(out=copy[first : first + n_rows])
    return copy
