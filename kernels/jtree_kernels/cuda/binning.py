"""Coding every cell once, as two bytes in a column of its own."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.columns import Columns
from jtree_kernels.cuda.device import Memory, threads_for
from jtree_kernels.cuda.records import MAX_BITS, MAX_WIDE_THREADS
from jtree_kernels.cuda.sources import Buffer, Group

SORT_TILE = 4096  # keys sorted at once in shared memory
_SAMPLED_PER_BIN = 8
_ROWS_PER_BLOCK = 2**15  # repays loading the edges


def run_words(capacity: int) -> int:
    """The 8-byte words that so many keys and their ids take."""
    return capacity + (capacity + 1) // 2


def sort_tile(n_keys: int, words: int) -> int:
    """The size of the tiles in which to sort so many keys, given the words of shared memory."""
    tile = min(SORT_TILE, 2 << (n_keys - 1 >> 1).bit_length())
    while tile > 256 and run_words(tile) > words:
        tile //= 2
    return tile


def resolution(n_entries: Array) -> Array:
    """The bits of a node's histograms.

    On weak signal the best gain does not grow with a node, while a bin's bound grows with its rows
    over the root of the node's. So the bins must go as that root for bounds to keep pruning.
    """
    bits = np.log2(np.maximum(n_entries, 1)) / 2 + 1.25
    return np.clip(bits.astype(np.int32), 2, MAX_BITS)


def has_missing(memory: Memory, columns: Columns) -> bool:
    found, block = memory.zeros(1, np.int32), threads_for(columns.n_rows)
    grid = min(-(-columns.n_rows // block), memory.gpu.resident_blocks(block))
    table = columns.records, columns.records.size, columns.n_rows
    memory.gpu.launch("find_missing", grid, block, *table, found)
    return bool(memory.download(found)[0][0])


def bin_table(memory: Memory, columns: Columns) -> Group:
    """Bins at the quantiles of a sample."""
    bits, n_features = int(resolution(columns.n_rows)), columns.records.size
    edges = memory.empty(n_features << bits, np.int64)
    n_sampled = min(columns.n_rows, _SAMPLED_PER_BIN << bits)
    grid = min(n_features, memory.gpu.n_multiprocessors)
    tile = sort_tile(n_sampled, memory.gpu.shared_words)
    memory.gpu.launch(
        "choose_edges",
        grid,
        threads_for(tile // 2, MAX_WIDE_THREADS),
        columns.records,
        n_features,
        Group("Bins", edges=edges, n_rows=columns.n_rows, bits=bits),
        n_sampled,
        memory.empty(grid * run_words(n_sampled), np.int64),
        tile,
        words=run_words(tile),
    )
    return code_table(memory, columns, edges, bits)


def code_table(memory: Memory, columns: Columns, edges: Buffer, bits: int) -> Group:
    n_rows, n_features, seen_words = columns.n_rows, columns.records.size, -(-(1 << bits) // 16)
    bins = Group(
        "Bins",
        codes=memory.empty(n_rows * n_features, np.uint16),
        edges=edges,
        is_mixed=memory.empty(n_features << bits + 1, np.uint8),
        n_rows=n_rows,
        bits=bits,
    )
    seen = memory.zeros(n_features * seen_words, np.uint32)
    memory.gpu.launch(
        "code_cells",
        -(-n_rows // _ROWS_PER_BLOCK) * n_features,
        threads_for(n_rows // 8, MAX_WIDE_THREADS),
        columns.records,
        n_features,
        bins,
        _ROWS_PER_BLOCK,
        seen,
        words=(1 << bits) + seen_words,
    )
    memory.gpu.launch_each("mark_mixed_bins", n_features << bits + 1, n_features, bins, seen)
    return bins
