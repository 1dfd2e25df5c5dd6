"""The memory of one fit, or of one forest's fits.

The first touch of a fresh page is slow, so large arrays reuse the blocks of earlier ones.
"""

from __future__ import annotations

import math
import operator
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import PerThread, own
from jtree_kernels.runtime.memory import require_memory
from jtree_kernels.runtime.team import Team

_Made = TypeVar("_Made")

__all__ = ["Kept", "PerThread", "Workspace", "own", "per_thread"]

_SMALLEST = 2**17  # bytes; below this the allocator reuses memory by itself
_KEPT = 2**25  # bytes that may always lie idle, also between fits
_TIGHT = 2**29  # bytes in use from which the peak matters more than fresh pages do
_LINE = 64

_left_over: deque[dict[int, Array]] = deque(maxlen=1)  # by the last workspace, for a refit


_item_size = cache(lambda dtype: np.dtype(dtype).itemsize)


def per_thread(team: Team, n: int, dtype: Any, empty: Callable[..., Array] = np.empty) -> PerThread:
    """`n` elements for each thread, with two cache lines between one's and the next one's."""
    size = _item_size(dtype)
    stride = (n + 2 * _LINE // size + _LINE) // _LINE * _LINE
    return tuple.__new__(PerThread, (empty((team.n_threads, stride), dtype), stride, n))


class Kept(Generic[_Made]):
    """Scratch that is made again only when one of its sizes has to grow."""

    def __init__(self, make: Callable[..., _Made]) -> None:
        self.make = make
        self._sizes: tuple[int, ...] = ()
        self._scratch: _Made | None = None

    def at_least(self, *sizes: int) -> _Made:
        if self._scratch is None or any(map(operator.gt, sizes, self._sizes)):
            self._scratch = None  # so that the new one may take its memory
            grown = zip(sizes, self._sizes or sizes, strict=True)
            self._sizes = tuple(old if new <= old else new + new // 2 for new, old in grown)
            self._scratch = self.make(*self._sizes)
        return self._scratch


class Workspace:
    """Any thread may use it. It does only single operations on its dicts, so it needs no lock."""

    def __init__(self) -> None:
        self._idle: dict[int, Array] = {}  # oldest first
        self._lent: dict[int, int] = {}
        self._peak = 0  # of the bytes lent
        with suppress(IndexError):
            self._idle = _left_over.pop()

    # The defaults outlive this module's globals when the interpreter exits.
    def __del__(self, leave: Callable[[Any], None] = _left_over.append, kept: int = _KEPT) -> None:
        if self._idle:
            self._trim(kept)
            leave(self._idle)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Like `np.empty`. Large arrays start on a cache line, and come back when they die."""
        size = math.prod(shape) * _item_size(dtype)
        if size < _SMALLEST:
            return np.empty(shape, dtype)
        n_lent = self._n_lent()
        block = self._take(size, n_lent)
        self._lent[id(block)] = len(block)
        self._peak = max(self._peak, n_lent + len(block))
        # Through a memoryview, so that views of the array keep the array itself alive.
        array = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(array, self._take_back, block).atexit = False
        return array.reshape(shape)

    def flat(self, n: int, dtype: Any) -> Array:
        return self.empty((n,), dtype)

    def per_thread(self, team: Team, n: int, dtype: Any) -> PerThread:
        is_small = team.n_threads * n * _item_size(dtype) < _SMALLEST  # a small fit asks for dozens
        return per_thread(team, n, dtype, np.empty if is_small else self.empty)

    def release(self) -> None:
        """Free what is idle, and what comes back, until more is asked for."""
        self._peak = 0
        self._trim(_KEPT)

    def _n_lent(self) -> int:
        return sum(self._lent.copy().values())

    def _take(self, size: int, n_lent: int) -> Array:
        is_tight = n_lent > _TIGHT
        most = size * (1.3 if is_tight else 2.5)
        lengths = [(len(block), key) for key, block in self._idle.copy().items()]
        for _, key in sorted(each for each in lengths if size <= each[0] <= most):
            # Another thread may have taken it, and its id may be a smaller block's by now.
            if len(block := self._idle.pop(key, ())) >= size:
                return block
        size += size // 8 + _LINE  # with room for a slightly larger user
        # Idle memory must add little to the peak.
        self._trim(max(self._peak - n_lent, 0 if is_tight else _KEPT) - size)
        require_memory(size, "Growing the tree", "Use fewer rows, features, classes or levels.")
        block = np.empty(size, np.uint8)
        return block[-block.ctypes.data % _LINE :]

    def _take_back(self, block: Array) -> None:
        del self._lent[id(block)]
        limit = _KEPT + max(self._peak - self._n_lent(), 0)
        if len(block) <= limit:
            self._idle[id(block)] = block
            self._trim(limit)

    def _trim(self, limit: int) -> None:
        blocks = self._idle.copy()
        excess = sum(map(len, blocks.values())) - limit
        for key, oldest in blocks.items():
            if excess <= 0:
                break
            self._idle.pop(key, None)
            excess -= len(oldest)
