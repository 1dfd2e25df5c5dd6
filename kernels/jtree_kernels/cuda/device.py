"""A GPU: finding it, its memory, copies and launches. Work goes to CuPy's current stream."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import DTypeLike

from jtree_kernels.contract import Array
from jtree_kernels.cuda import sources
from jtree_kernels.cuda.records import MAX_THREADS, TEAM_WORDS
from jtree_kernels.cuda.sources import Buffer, Group
from jtree_kernels.runtime.team import Team

PINNED_CHUNK = 2**25  # bytes; two are filled and sent in turn
THREADS_PER_ITEM_BLOCK = 128  # of kernels that give each thread one item
_MOST_SHARED = 100 * 1024  # a block that took more would have an H100's multiprocessor to itself
_MOST_SPILLED = 2**26  # bytes of scratch space in global memory, unless one block needs more
_WARPS_PER_MULTIPROCESSOR = 64

Allocator = Callable[[int], Any]  # from a number of bytes to CuPy's MemoryPointer


def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            "jtree needs CuPy to use a GPU. Install jtree's extra cuda12 or cuda13 to match your "
            "driver (they bring cupy-cuda12x or cupy-cuda13x, and NVRTC), or pass device='cpu'."
        ) from error
    return cupy


def threads_for(n_items: SupportsInt, most: int = MAX_THREADS) -> int:
    """A block size with a thread for each item, within limits."""
    return min(most, max(32, 1 << (int(n_items) - 1).bit_length()))


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.1f} MB"


class Gpu:
    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy, self.index, self.name = cupy, index, f"cuda:{index}"
        attributes = cupy.cuda.Device(index).attributes
        self._shared_bytes = min(attributes["MaxSharedMemoryPerBlockOptin"], _MOST_SHARED)
        self.shared_words = self._shared_bytes // 8 - TEAM_WORDS  # that a kernel may ask for
        self.n_multiprocessors = attributes["MultiProcessorCount"]
        self._modules: dict[tuple[str, int | None], Any] = {}
        self._kernels: dict[tuple[str, int | None], Any] = {}
        self._lock = threading.Lock()

    def current(self) -> Any:
        """A context in which this is the thread's device."""
        return self.cupy.cuda.Device(self.index)

    def synchronize(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def free_bytes(self) -> int:
        return self.cupy.cuda.runtime.memGetInfo()[0]

    def users_allocator(self) -> Allocator | None:
        """What this thread has put in the place of CuPy's default pool, such as RMM's."""
        allocator = self.cupy.cuda.get_allocator()
        return None if allocator == self.cupy.get_default_memory_pool().malloc else allocator

    def shortage(self, work: str, needed: float, free: float | None) -> MemoryError:
        """`free` is None under a user's allocator, whose reserves the driver counts as taken."""
        lack = "CuPy's current allocator has less" if free is None else f"{_size(free)} is free"
        return MemoryError(
            f"{work} needs {_size(needed)} on {self.name}, but {lack}. Free some device memory, "
            "use fewer rows or features, or keep the data on the host and pass device='cpu'."
        )

    def _kernel(self, name: str, criterion: int | None) -> Any:
        with self._lock:
            file = sources.kernels()[name][0]
            if (file, criterion) not in self._modules:
                code = sources.whole_source(file, criterion)
                module = self.cupy.RawModule(code=code, options=sources.OPTIONS)
                self._modules[file, criterion] = module
            kernel = self._modules[file, criterion].get_function(name)
            kernel.max_dynamic_shared_size_bytes = self._shared_bytes
            self._kernels[name, criterion] = kernel
            return kernel

    def launch(self, name: str, grid: int, block: int, *arguments: Any, words: int = 0) -> None:
        """Run a kernel, with `words` of shared memory for its own use."""
        packed = sources.pack_arguments(name, arguments)
        by_criterion = sources.kernels()[name][0] in sources.BY_CRITERION
        criterion = arguments[0]["criterion"] if by_criterion else None
        if grid:
            kernel = self._kernels.get((name, criterion)) or self._kernel(name, criterion)
            kernel((int(grid),), (block,), packed, shared_mem=8 * (TEAM_WORDS + int(words)))

    def launch_each(self, name: str, n_items: int, *arguments: Any) -> None:
        """Run a kernel that gives each item a thread."""
        block = threads_for(n_items, THREADS_PER_ITEM_BLOCK)
        self.launch(name, -(-n_items // block), block, *arguments)

    def resident_blocks(self, block: int) -> int:
        """Enough blocks to fill the device, for kernels that stride over their jobs."""
        return self.n_multiprocessors * _WARPS_PER_MULTIPROCESSOR * 32 // block


@cache
def _gpu(cupy: Any, index: int) -> Gpu:
    return Gpu(cupy, index)


def find_gpu(index: int | None) -> Gpu:
    """The GPU with this number, or the thread's current one."""
    cupy = load_cupy()
    try:
        n_devices = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise RuntimeError(
            f"CuPy finds no usable GPU ({error}). Check the NVIDIA driver with nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, or pass device='cpu'."
        ) from error
    index = cupy.cuda.runtime.getDevice() if index is None else index
    if index >= n_devices:
        raise ValueError(
            f"There is no cuda:{index}: the GPUs here are cuda:0 to cuda:{n_devices - 1}."
        )
    return _gpu(cupy, index)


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
        free = held + self._gpu.free_bytes() if self._users is None else None
        return self._gpu.shortage(work, held + needed, free)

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
        if array.nbytes > PINNED_CHUNK // 32:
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

    def launch_with_scratch(
        self, name: str, n_jobs: int, block: int, words: int, *arguments: Any
    ) -> None:
        """Run a kernel that strides over its jobs, and takes a Scratch after `arguments`."""
        grid = min(n_jobs, self.gpu.resident_blocks(block))
        if words <= self.gpu.shared_words:
            self.gpu.launch(name, grid, block, *arguments, Group("Scratch"), words=words)
            return
        grid = min(grid, max(1, _MOST_SPILLED // (8 * words)))
        scratch = Group("Scratch", spill=self.empty(grid * words, np.int64), words=words)
        self.gpu.launch(name, grid, block, *arguments, scratch)


def _copy_on_threads(target: Array, source: Array, n_threads: int) -> None:
    """One core copies more slowly than the bus."""

    def copy(start: int, end: int) -> None:
        target[start:end] = source[start:end]

    team, row_bytes = Team(n_threads), max(1, source[:1].nbytes)
    size = team.job_size(len(source), 2**19 // row_bytes, 2**25 // row_bytes)
    team.each_range(len(source), size, copy)
