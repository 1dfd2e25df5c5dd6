"""Large arrays whose memory is reused, because the first touch of a fresh page is slow."""

from __future__ import annotations

import math
import weakref
from typing import Any

import numpy as np

from jtree_kernels.contract import Array

_SMALLEST = 2**16  # bytes; below this the allocator reuses memory by itself
_LINE = 64
_KEPT = 4


class Recycler:
    """Not thread-safe: each growth has its own. Arrays are aligned to cache lines."""

    def __init__(self) -> None:
        self._free: list[Array] = []

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _SMALLEST:
            return np.empty(shape, dtype)
        fitting = [i for i, block in enumerate(self._free) if size <= len(block) <= 4 * size]
        if fitting:
            block = self._free.pop(min(fitting, key=lambda i: len(self._free[i])))
        else:
            del self._free[:-_KEPT]  # the oldest are the least likely to suit again
            block = np.empty(size + size // 8 + _LINE, np.uint8)
            block = block[-block.ctypes.data % _LINE :]
        # Through a memoryview, so that views of the array keep the array itself alive.
        array = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(array, self._free.append, block).atexit = False
        return array.reshape(shape)
