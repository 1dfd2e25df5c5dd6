"""Coding every cell once, as two bytes beside the others of its row."""

from __future__ import annotations

import numpy as np

from jtree_kernels.cuda.records import MAX_BITS, MAX_WIDE_THREADS, QUAD, SEEN_PER_WORD
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import Shape, run_words, sort_tile, thread_each, threads_for
from jtree_kernels.cuda.storage.columns import Columns
from jtree_kernels.runtime.jit import inline

CODE = np.dtype(np.uint16)
FEWEST_BITS = 2
_SAMPLED_PER_BIN = 8
_ROWS_PER_BLOCK = 2**14  # repays loading the edges


@inline
def resolution(squared_bits: int) -> int:
    """The bits of a node's histograms, from those that the square of its size takes.

    On weak signal the best gain does not grow with a node, while a bin's bound grows with its rows
    over the root of the node's. So the bins must go as that root for bounds to keep pruning.
    """
    return squared_bits // 4 + 1


def row_size(n_features: int) -> int:
    """The codes that a row takes."""
    return -(-n_features // QUAD) * QUAD


def _seen_words(bits: int) -> int:
    return -(-(1 << bits) // SEEN_PER_WORD)


def _edge_words(bits: int) -> int:
    """Of shared memory, for a QUAD of EdgeTrees."""
    return QUAD * ((1 << bits) + _seen_words(bits)) // 2


def code_bits(gpu: Gpu, n_rows: int) -> int:
    bits = min(max(resolution((n_rows * n_rows).bit_length()), FEWEST_BITS), MAX_BITS)
    return bits - (_edge_words(bits) > gpu.shared_words)


def bin_table(memory: Memory, columns: Columns) -> Group:
    """Codes for bins at the quantiles of a sample."""
    bits, n_features = code_bits(memory.gpu, columns.n_rows), columns.records.size
    edges = memory.empty(n_features << bits, np.int64)
    n_sampled = min(columns.n_rows, _SAMPLED_PER_BIN << bits)
    grid = min(n_features, memory.gpu.n_multiprocessors)
    tile = sort_tile(n_sampled, memory.gpu.shared_words)
    memory.gpu.launch(
        "choose_edges",
        Shape(grid, threads_for(tile, per_thread=2, most=MAX_WIDE_THREADS), run_words(tile)),
        **columns.arguments,
        codes=Group("Codes", edges=edges, n_rows=columns.n_rows, bits=bits),
        n_sampled=n_sampled,
        samples=memory.empty(grid * run_words(n_sampled), np.int64),
        tile=tile,
    )
    return code_table(memory, columns, edges, bits)


def code_table(memory: Memory, columns: Columns, edges: Buffer, bits: int) -> Group:
    gpu, n_rows, n_features = memory.gpu, columns.n_rows, columns.records.size
    codes = Group(
        "Codes",
        of_cells=memory.empty(n_rows * row_size(n_features), CODE),
        edges=edges,
        is_mixed=memory.empty(n_features << bits + 1, np.uint8),
        n_rows=n_rows,
        row_size=row_size(n_features),
        bits=bits,
    )
    out = {"codes": codes, "seen": memory.zeros(n_features * _seen_words(bits), np.uint32)}
    block = threads_for(n_rows, per_thread=8, most=MAX_WIDE_THREADS)
    n_blocks = -(-n_rows // _ROWS_PER_BLOCK) * (codes["row_size"] // QUAD)
    shape = Shape(n_blocks, block, _edge_words(bits))
    gpu.launch("code_cells", shape, **columns.arguments, block_rows=_ROWS_PER_BLOCK, **out)
    gpu.launch("mark_mixed_bins", thread_each(codes["is_mixed"].size), n_features=n_features, **out)
    return codes
