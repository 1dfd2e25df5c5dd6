"""Large arrays whose memory is reused, because the first touch of a fresh page is slow.

Only operations on a dict that the GIL makes atomic are used, so threads and forks need no lock.
"""

from __future__ import annotations

import math
import weakref
from typing import Any

import numpy as np

from jtree_kernels.contract import Array

_SMALLEST = 2**16  # bytes; below this the allocator reuses memory by itself
_KEPT = 2**25  # bytes that may lie idle between fits
_LINE = 64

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
    limit = _KEPT + sum(list(_lent.values())) // 2  # while a fit holds much, it will want more
    if len(block) <= limit:
        _idle[id(block)] = block
    _trim(limit)


def _take(size: int) -> Array:
    for block in sorted(_idle.values(), key=len):
        if size <= len(block) <= 4 * size and _idle.pop(id(block), None) is not None:
            return block
    _trim(_KEPT)  # so that idle memory adds little to the peak
    block = np.empty(size + size // 8 + _LINE, np.uint8)  # with room for a slightly larger user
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
