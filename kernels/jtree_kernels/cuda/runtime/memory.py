"""Device memory: where it comes from, when it goes back, and copies to and from it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jtree_kernels.contract import Array
from jtree_kernels.cuda.records import WORD
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Allocator, Gpu
from jtree_kernels.cuda.runtime.shapes import Shape
from jtree_kernels.cuda.runtime.staging import Staging

PINNED_CHUNK = 2**25  # bytes; two are filled and sent in turn
# Up to one such part of a chunk goes up without one: of all that is sent, and of one array in it.
_PAGEABLE_PARTS, _PAGEABLE_ARRAY_PARTS = 32, 512
_MOST_SPILLED = 2**26  # bytes of scratch space in global memory, unless one block needs more
_BUFFERS_PER_SLAB = 8  # of the largest that share one
_ALIGNMENT = 16  # bytes, for the widest load
_ADDRESS, _BYTE = attrgetter("address"), np.dtype(np.uint8)


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.1f} MB"


class _Allocation:
    __slots__ = ("__weakref__", "n_bytes", "pointer")

    def __init__(self, pointer: Any, n_bytes: int) -> None:
        self.pointer, self.n_bytes = pointer, n_bytes


class Pool:
    """Where device memory comes from: the user's allocator if there is one, or a pool of CuPy's."""

    def __init__(self, gpu: Gpu, *, private: bool) -> None:
        """A private pool can be handed back whole, and leaves CuPy's default one alone."""
        self._gpu, self._users, cupy = gpu, gpu.users_allocator(), gpu.cupy
        if private and gpu.is_plain_rmm(self._users):
            self._users = None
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

    def has_room(self, needed: float) -> bool:
        """Only a user's allocator knows what it can give, once asked."""
        if self._users is not None or needed <= self._gpu.free_bytes():
            return True
        self._gpu.cupy.get_default_memory_pool().free_all_blocks()  # what CuPy keeps for later
        return needed <= self._gpu.free_bytes()

    def require(self, work: str, needed: float) -> None:
        if not self.has_room(needed):
            raise self.shortage(work, needed)

    def spare_bytes(self) -> int:
        """What is sure to be available."""
        return self._gpu.free_bytes() + self._cupys.free_bytes() if self._users is None else 0

    def reserve(self, n_bytes: int) -> None:
        """Ask the driver once for an arena, which CuPy's pool cuts up for later requests."""
        if self._users is None:
            with suppress(MemoryError):  # smaller requests may still be met
                self.malloc(n_bytes)

    def give_back(self) -> None:
        self._cupys.free_all_blocks()


def _aligned(n_bytes: int) -> int:
    return -(-n_bytes // _ALIGNMENT) * _ALIGNMENT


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
        return self._cleared(self.empty(size, dtype))

    def _cleared(self, buffer: Buffer) -> Buffer:
        self._runtime.memsetAsync(buffer.address, 0, buffer.nbytes, self._stream())
        return buffer

    def upload(self, array: Array, to: Buffer | None = None, n_threads: int = 1) -> Buffer:
        """Copy a host array of any strides, in C order, to a new buffer or the start of `to`."""
        to = self.empty(array.size, array.dtype) if to is None else to.part(0, array.size)
        self.upload_to([to], [array], n_threads)
        return to

    def upload_to(self, buffers: Sequence[Buffer], arrays: Sequence[Array], n_threads: int) -> None:
        """The same for several, each to the start of its buffer, with no pause between them."""
        is_large = sum(array.nbytes for array in arrays) > PINNED_CHUNK // _PAGEABLE_PARTS
        staging = Staging(self.gpu, PINNED_CHUNK, n_threads) if is_large else None
        try:
            for to, array in zip(buffers, arrays, strict=True):
                if to.dtype != array.dtype or to.size < array.size:
                    raise TypeError(f"{array.size} of {array.dtype} do not fit their buffer.")
                if staging and array.nbytes > PINNED_CHUNK // _PAGEABLE_ARRAY_PARTS:
                    staging.send(to.address, array)
                elif array.size:
                    self.gpu.send(to.address, np.ascontiguousarray(array))
        finally:
            if staging:
                staging.close()

    def _receive(self, array: Array, address: int) -> None:
        if array.size:
            kind, stream = self._runtime.memcpyDeviceToHost, self._stream()
            self._runtime.memcpyAsync(array.ctypes.data, address, array.nbytes, kind, stream)

    def download(self, *buffers: Buffer) -> list[Array]:
        arrays = [np.empty(buffer.size, buffer.dtype) for buffer in buffers]
        for array, buffer in zip(arrays, buffers, strict=True):
            self._receive(array, buffer.address)
        self.gpu.synchronize()
        return arrays

    def download_in_turn(self, groups: Sequence[Sequence[Buffer]]) -> Iterator[list[Array]]:
        """Each group in pinned memory, which lasts until the next is asked for.

        Meanwhile that next one comes down. A group should fit PINNED_CHUNK.
        """
        cuda = self.gpu.cupy.cuda
        size = max(sum(_aligned(buffer.nbytes) for buffer in group) for group in groups)
        with self.gpu.current():
            pinned = [cuda.alloc_pinned_memory(max(size, PINNED_CHUNK)) for _ in groups[:2]]
            stream = cuda.get_current_stream()

        def ask_for(turn: int) -> tuple[list[Array], Any]:
            arrays, offset = [], 0
            with self.gpu.current():
                for buffer in groups[turn]:
                    arrays.append(
                        np.frombuffer(pinned[turn % 2], buffer.dtype, buffer.size, offset)
                    )
                    self._receive(arrays[-1], buffer.address)
                    offset += _aligned(buffer.nbytes)
                return arrays, stream.record()

        try:
            coming = ask_for(0)
            for turn in range(1, len(groups) + 1):
                arrays, arrival = coming
                coming = ask_for(turn) if turn < len(groups) else coming
                arrival.synchronize()
                yield arrays
        finally:
            with self.gpu.current():
                stream.synchronize()  # before the chunks go back to their pool

    def with_scratch(self, wanted: Shape) -> tuple[Shape, Group]:
        """The shape and the Scratch for a kernel that strides over `wanted.grid` jobs."""
        n_jobs, block, words = wanted
        grid = min(n_jobs, self.gpu.resident_blocks(block))
        if words <= self.gpu.shared_words:
            return Shape(grid, block, words), Group("Scratch")
        grid = min(grid, max(1, _MOST_SPILLED // (WORD * words)))
        spill = self.empty(grid * words, np.int64)
        return Shape(grid, block), Group("Scratch", spill=spill, words=words)


class SlabMemory(Memory):
    """For one thread's many small buffers, which would take longer to ask for than to use.

    They are cut from slabs that are cleared once, and neighbours cross the bus in one copy. A slab
    goes back with the last of its buffers.
    """

    def __init__(self, gpu: Gpu, pool: Pool) -> None:
        super().__init__(gpu, pool)
        self._slab: object = None
        self._next = self._end = 0  # addresses of what is left of it

    def empty(self, size: int, dtype: DTypeLike) -> Buffer:
        dtype, size, start = np.dtype(dtype), int(size), self._next
        n_bytes = ((size or 1) * dtype.itemsize + _ALIGNMENT - 1) & -_ALIGNMENT
        if n_bytes > limits.SMALL_BUFFER:
            return super().empty(size, dtype)
        if start + n_bytes > self._end:
            slab = self._cleared(super().empty(_BUFFERS_PER_SLAB * limits.SMALL_BUFFER, np.uint8))
            self._slab, start, self._end = slab.owner, slab.address, slab.address + slab.size
        self._next = start + n_bytes
        return Buffer(start, dtype, size, self._slab)

    def zeros(self, size: int, dtype: DTypeLike) -> Buffer:
        buffer = self.empty(size, dtype)
        return buffer if buffer.owner is self._slab else self._cleared(buffer)

    def release(self) -> None:
        self._next = self._end = 0
        super().release()

    def upload_all(self, *arrays: Array) -> list[Buffer]:
        """New buffers, from one copy."""
        parts = [array.tobytes().ljust(_aligned(array.nbytes), b"\0") for array in arrays]
        joined = np.frombuffer(b"".join(parts), np.uint8)
        whole, buffers = self.empty(len(joined), np.uint8), []
        self.gpu.send(whole.address, joined)
        address = whole.address
        for array, part in zip(arrays, parts, strict=True):
            buffers.append(Buffer(address, array.dtype, array.size, whole.owner))
            address += len(part)
        return buffers

    def download(self, *buffers: Buffer) -> list[Array]:
        first, last = min(buffers, key=_ADDRESS), max(buffers, key=_ADDRESS)
        start, owner = first.address, first.owner
        size = last.address + last.nbytes - start
        # What lies between two buffers of one slab is of that slab.
        is_one_slab = first is not last and last.owner is owner
        if not is_one_slab or size > _BUFFERS_PER_SLAB * limits.SMALL_BUFFER:
            return super().download(*buffers)
        (whole,) = super().download(Buffer(start, _BYTE, size, owner))
        return [np.frombuffer(whole, own.dtype, own.size, own.address - start) for own in buffers]
