"""Finding a GPU, and launching kernels on it. Work goes to CuPy's current stream."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from jtree_kernels.contract import Array
from jtree_kernels.cuda.records import TEAM_WORDS, WARP, WORD
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.arguments import Call, Group
from jtree_kernels.cuda.runtime.shapes import Shape

_MOST_SHARED = 100 * 1024  # a block that took more would have an H100's multiprocessor to itself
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


def _struct_passer(cupy: Any) -> Callable[[Group], Any]:
    """CuPy describes a NumPy array anew at every launch, so an address is quicker.

    The class that takes one is not documented, and is used only while it acts as in CuPy 14.
    """
    with suppress(AttributeError, TypeError):
        pointer = cupy.cuda.function.CPointer
        if pointer(WORD).ptr == WORD:
            return lambda group: pointer(group.address)
    return Group.as_array


class Gpu:
    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy, self.index, self.name = cupy, index, f"cuda:{index}"
        attributes = cupy.cuda.Device(index).attributes
        self._shared_bytes = attributes["MaxSharedMemoryPerBlockOptin"]
        # That a kernel may ask for, and that one of the widest blocks may.
        self.shared_words = min(self._shared_bytes, _MOST_SHARED) // WORD - TEAM_WORDS
        self.all_shared_words = self._shared_bytes // WORD - TEAM_WORDS
        self.n_multiprocessors = attributes["MultiProcessorCount"]
        self._modules: dict[tuple[str, str | None], Any] = {}
        self._launches: dict[tuple[str | None, ...], tuple[Any, Call]] = {}
        self._by_value = _struct_passer(cupy)
        self._lock = threading.Lock()

    def current(self) -> Any:
        """A context in which this is the thread's device."""
        return self.cupy.cuda.Device(self.index)

    def synchronize(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()

    def send(self, address: int, array: Array) -> None:
        """Start to copy a contiguous host array. Pageable memory is read before this returns."""
        runtime, stream = self.cupy.cuda.runtime, self.cupy.cuda.get_current_stream()
        kind = runtime.memcpyHostToDevice
        runtime.memcpyAsync(address, array.ctypes.data, array.nbytes, kind, stream.ptr)

    def free_bytes(self) -> int:
        return self.cupy.cuda.runtime.memGetInfo()[0]

    def users_allocator(self) -> Allocator | None:
        """What this thread has put in the place of CuPy's default pool, such as RMM's."""
        allocator = self.cupy.cuda.get_allocator()
        return None if allocator == self.cupy.get_default_memory_pool().malloc else allocator

    def is_plain_rmm(self, allocator: Allocator | None) -> bool:
        """Importing cuDF installs RMM's, which asks the driver each time until it is set up."""
        module = sys.modules.get("rmm.allocators.cupy")
        if module is None or allocator is not module.rmm_cupy_allocator:
            return False
        resources = sys.modules["rmm"].mr
        return type(resources.get_per_device_resource(self.index)) is resources.CudaMemoryResource

    def _kernel(self, name: str, criterion: str | None) -> Any:
        file = sources.kernels()[name].file
        variant = file, criterion if sources.needs_criterion(file) else None
        with self._lock:
            if variant not in self._modules:
                code = sources.whole_source(*variant)
                self._modules[variant] = self.cupy.RawModule(code=code, options=sources.OPTIONS)
            kernel = self._modules[variant].get_function(name)
            kernel.max_dynamic_shared_size_bytes = self._shared_bytes
            return kernel

    def launch(
        self,
        name: str,
        shape: Shape,
        criterion: str | None = None,
        holder: object = None,
        /,
        **arguments: Any,
    ) -> None:
        """Run a kernel. Its parameters name the `arguments`, or else attributes of the `holder`."""
        (grid, block, words), key = shape, (name, criterion, *arguments)
        if key not in self._launches:
            call = Call(name, tuple(arguments), holder)
            self._launches[key] = self._kernel(name, criterion), call
        kernel, call = self._launches[key]
        packed = call.pack(arguments, holder, self._by_value)
        if grid:
            kernel((int(grid),), (block,), packed, shared_mem=WORD * (TEAM_WORDS + int(words)))

    def resident_blocks(self, block: int) -> int:
        """Enough blocks to fill the device, for kernels that stride over their jobs."""
        return self.n_multiprocessors * _WARPS_PER_MULTIPROCESSOR * WARP // block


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
