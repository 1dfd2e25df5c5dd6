"""Where large arrays get their memory.

The first touch of a fresh page is slow, so arrays that are filled reuse earlier ones' memory. The
dicts are used only in ways that the GIL makes atomic, so threads and forks need no lock.
"""

from __future__ import annotations

import math
import mmap
import weakref
from typing import Any

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.memory import require_memory

_SMALLEST = 2**16  # bytes; below this the allocator reuses memory by itself
_KEPT = 2**25  # bytes that may lie idle between fits
_TIGHT = 2**29  # bytes in use from which the peak matters more than fresh pages do
_LINE = 64
_HUGE_PAGES_FROM = 2**22  # where NumPy starts to ask for them

_idle: dict[int, Array] = {}  # oldest first
_lent: dict[int, int] = {}


def _trim(limit: int) -> None:
    blocks = list(_idle.values())
    excess = sum(map(len, blocks)) - limit
    for oldest in blocks:
        if excess <= 0:
            break
        _idle.pop(id(oldest), None)
        excess -= len(oldest)


def _give_back(block: Array) -> None:
    del _lent[id(block)]
    limit = min(
        _KEPT + sum(list(_lent.values())) // 2, 3 * _KEPT
    )  # while a fit holds much, it will want more
    if len(block) <= limit:
        _idle[id(block)] = block
    _trim(limit)


def _take(size: int) -> Array:
    is_tight = sum(list(_lent.values())) > _TIGHT
    most = size * (1.3 if is_tight else 2.5)
    for block in sorted(_idle.values(), key=len):
        if size <= len(block) <= most and _idle.pop(id(block), None) is not None:
            return block
    _trim(0 if is_tight else max(0, _KEPT - size))  # so that idle memory adds little to the peak
    size += size // 8 + _LINE  # with room for a slightly larger user
    require_memory(size, "Growing the tree", "Use fewer rows, features, classes or levels.")
    block = np.empty(size, np.uint8)
    return block[-block.ctypes.data % _LINE :]


def recycled(shape: tuple[int, ...], dtype: Any) -> Array:
    """Like `np.empty`. Large arrays start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return np.empty(shape, dtype)
    block = _take(size)
    _lent[id(block)] = len(block)
    # Through a memoryview, so that views of the array keep the array itself alive.
    array = np.frombuffer(block.data[:size], dtype)
    weakref.finalize(array, _give_back, block).atexit = False
    return array.reshape(shape)


def reserved(n: int, dtype: Any = np.float64) -> Array:
    """Room for a worst case, of which little is touched: on small pages, so the rest is free."""
    size = n * np.dtype(dtype).itemsize
    if size < _HUGE_PAGES_FROM:
        return np.empty(n, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)
