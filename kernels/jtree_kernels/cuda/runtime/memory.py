"""Device memory: where it comes from, when it goes back, and copies to and from it."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jtree_kernels.contract import Array
from jtree_kernels.cuda.records import WORD
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Allocator, Gpu
from jtree_kernels.cuda.runtime.shapes import Shape
from jtree_kernels.runtime.team import Team

PINNED_CHUNK = 2**25  # bytes; two are filled and sent in turn
_PAGEABLE_PARTS = 32  # up to one such part of a chunk goes up without one
_LEAST_COPIED = 2**19  # bytes of a chunk that are worth a thread
_MOST_SPILLED = 2**26  # bytes of scratch space in global memory, unless one block needs more


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.1f} MB"


class _Allocation:
    def __init__(self, pointer: Any, n_bytes: int) -> None:
        self.pointer, self.n_bytes = pointer, n_bytes


class Pool:
    """Where device memory comes from: the user's allocator if there is one, or a pool of CuPy's.

    It is chosen once, because `cupy.cuda.using_allocator` does not reach a forest's threads.
    """

    def __init__(self, gpu: Gpu, *, private: bool) -> None:
        """A private pool can be handed back whole, and leaves CuPy's default one alone."""
        self._gpu, self._users, cupy = gpu, gpu.users_allocator(), gpu.cupy
        self._cupys = cupy.cuda.MemoryPool() if private else cupy.get_default_memory_pool()
        self.malloc: Allocator = self._cupys.malloc if self._users is None else self._users

    def shortage(self, work: str, needed: float, held: float = 0) -> MemoryError:
        """For `work` that holds some bytes already, and was refused more."""
        lack = "CuPy's current allocator has less"  # the driver counts its reserves as taken
        if self._users is None:
            lack = f"{_size(held + self._gpu.free_bytes())} is free"
        return MemoryError(
            f"{work} needs {_size(held + needed)} on {self._gpu.name}, but {lack}. Free some "
            "device memory, use fewer rows or features, or keep the data on the host and pass "
            "device='cpu'."
        )

    def require(self, work: str, needed: float) -> None:
        """Refuse what cannot fit. Only a user's allocator knows what it can give, once asked."""
        if self._users is None and needed > self._gpu.free_bytes():
            self._gpu.cupy.get_default_memory_pool().free_all_blocks()  # what CuPy keeps for later
            if needed > self._gpu.free_bytes():
                raise self.shortage(work, needed)

    def give_back(self) -> None:
        self._cupys.free_all_blocks()


class Memory:
    """Buffers from one pool. Each goes back when it is dropped, or all at once on `release`."""

    def __init__(self, gpu: Gpu, pool: Pool | None = None) -> None:
        self.gpu, self.pool = gpu, pool or Pool(gpu, private=False)
        self._runtime = gpu.cupy.cuda.runtime
        self._allocations: weakref.WeakSet[_Allocation] = weakref.WeakSet()

    def release(self) -> None:
        """Give everything back, whoever still refers to it."""
        with self.gpu.current():
            for allocation in list(self._allocations):
                allocation.pointer = None
            self.pool.give_back()

    def _stream(self) -> int:
        return self.gpu.cupy.cuda.get_current_stream().ptr

    def empty(self, size: int, dtype: DTypeLike) -> Buffer:
        dtype, size = np.dtype(dtype), int(size)
        n_bytes = max(size, 1) * dtype.itemsize  # so that no buffer's address is null
        try:
            allocation = _Allocation(self.pool.malloc(n_bytes), n_bytes)
        except MemoryError:  # RMM raises this base of CuPy's OutOfMemoryError
            held = sum(each.n_bytes for each in list(self._allocations))
            raise self.pool.shortage("This step", n_bytes, held) from None
        self._allocations.add(allocation)
        return Buffer(allocation.pointer.ptr, dtype, size, allocation)

    def zeros(self, size: int, dtype: DTypeLike) -> Buffer:
        buffer = self.empty(size, dtype)
        self._runtime.memsetAsync(buffer.address, 0, buffer.nbytes, self._stream())
        return buffer

    def _send(self, address: int, array: Array) -> None:
        kind = self._runtime.memcpyHostToDevice
        self._runtime.memcpyAsync(address, array.ctypes.data, array.nbytes, kind, self._stream())

    def upload(self, array: Array, to: Buffer | None = None, n_threads: int = 1) -> Buffer:
        """Copy a host array of any strides, in C order, to a new buffer or the start of `to`."""
        to = self.empty(array.size, array.dtype) if to is None else to.part(0, array.size)
        if to.dtype != array.dtype:
            raise TypeError(f"Cannot copy {array.dtype} into a buffer of {to.dtype}.")
        if array.nbytes > PINNED_CHUNK // _PAGEABLE_PARTS:
            self._send_in_chunks(to.address, array, n_threads)
        elif array.size:  # from pageable memory, which is read before the call returns
            self._send(to.address, np.ascontiguousarray(array))
        return to

    def _send_in_chunks(self, address: int, array: Array, n_threads: int) -> None:
        cuda, row_bytes = self.gpu.cupy.cuda, array[:1].nbytes
        if row_bytes > PINNED_CHUNK:
            for index, row in enumerate(array):
                self._send_in_chunks(address + index * row_bytes, row, n_threads)
            return
        n_rows = PINNED_CHUNK // row_bytes
        pinned = [cuda.alloc_pinned_memory(PINNED_CHUNK) for _ in range(2)]  # CuPy pools them
        sent: list[Any] = []
        try:
            for turn, first in enumerate(range(0, len(array), n_rows)):
                rows = array[first : first + n_rows]
                chunk = np.frombuffer(pinned[turn % 2], rows.dtype, rows.size).reshape(rows.shape)
                if turn >= 2:
                    sent[turn - 2].synchronize()
                _copy_on_threads(chunk, rows, n_threads)
                self._send(address + first * row_bytes, chunk)
                sent.append(cuda.get_current_stream().record())
        finally:
            self.gpu.synchronize()  # before the chunks go back to their pool

    def download(self, *buffers: Buffer) -> list[Array]:
        arrays = [np.empty(buffer.size, buffer.dtype) for buffer in buffers]
        kind, stream = self._runtime.memcpyDeviceToHost, self._stream()
        for array, buffer in zip(arrays, buffers, strict=True):
            if buffer.size:
                self._runtime.memcpyAsync(
                    array.ctypes.data, buffer.address, buffer.nbytes, kind, stream
                )
        self.gpu.synchronize()
        return arrays

    def with_scratch(self, wanted: Shape) -> tuple[Shape, Group]:
        """The shape and the Scratch for a kernel that strides over `wanted.grid` jobs."""
        n_jobs, block, words = wanted
        grid = min(n_jobs, self.gpu.resident_blocks(block))
        if words <= self.gpu.shared_words:
            return Shape(grid, block, words), Group("Scratch")
        grid = min(grid, max(1, _MOST_SPILLED // (WORD * words)))
        spill = self.empty(grid * words, np.int64)
        return Shape(grid, block), Group("Scratch", spill=spill, words=words)


def _copy_on_threads(target: Array, source: Array, n_threads: int) -> None:
    """One core copies more slowly than the bus."""

    def copy(start: int, end: int) -> None:
        target[start:end] = source[start:end]

    team, row_bytes = Team(n_threads), max(1, source[:1].nbytes)
    size = team.job_size(len(source), _LEAST_COPIED // row_bytes, PINNED_CHUNK // row_bytes)
    team.each_range(len(source), size, copy)
