"""The sizes of grids, blocks and shared memory."""

from __future__ import annotations

from typing import NamedTuple, SupportsInt

from jtree_kernels.cuda.records import MAX_THREADS, SHARED_COUNTERS, WARP
from jtree_kernels.cuda.runtime import limits

SMALL_BLOCK, MEDIUM_BLOCK = 128, 256  # threads
_LEAST_TILE = 256


class Shape(NamedTuple):
    grid: int
    block: int
    words: int = 0  # of shared memory, for the kernel's own use


def threads_for(n_items: SupportsInt, *, per_thread: int = 1, most: int = MAX_THREADS) -> int:
    """A block size that gives a thread about so many items, within limits."""
    return min(most, max(WARP, 1 << (int(n_items) // per_thread - 1).bit_length()))


def thread_each(n_items: int) -> Shape:
    block = threads_for(n_items, most=SMALL_BLOCK)
    return Shape(-(-n_items // block), block)


def counter_words(n_counters: int) -> int:
    """Of shared memory, for the Counters of team.cuh."""
    return min(n_counters, SHARED_COUNTERS)


def run_words(capacity: int) -> int:
    """The words that so many keys and their ids take."""
    return capacity + (capacity + 1) // 2


def sort_tile(n_keys: int, words: int) -> int:
    """The size of the tiles in which to sort so many keys, given the words of shared memory."""
    tile = min(limits.SORT_TILE, 2 << (n_keys - 1 >> 1).bit_length())
    while tile > _LEAST_TILE and run_words(tile) > words:
        tile //= 2
    return tile
