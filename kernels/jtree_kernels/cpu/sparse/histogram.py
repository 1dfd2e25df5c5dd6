"""`jtree.histogram` of sparse cells. Its bins are a dense table's, so blocks are made dense."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from jtree_kernels.contract import Array, SparseCells, Table
from jtree_kernels.cpu.storage.table import DenseTable

_BLOCK_CELLS = 2**22


def histogram_in_blocks(
    cells: SparseCells, histogram: Callable[[DenseTable], tuple[Array, Array]]
) -> tuple[Array, Array]:
    columns = sparse.csr_array((cells.values, cells.features, cells.starts), cells.shape).tocsc()
    width = -(-_BLOCK_CELLS // len(cells))
    blocks = (columns[:, first : first + width] for first in range(0, cells.shape[1], width))
    parts = [histogram(DenseTable(Table.of_numbers(block.toarray()))) for block in blocks]
    n_edges = max(edges.shape[1] for edges, _ in parts)
    for index, (edges, sums) in enumerate(parts):  # the missing values' bin stays last
        spare = [edges.shape[1]] * (n_edges - edges.shape[1])
        parts[index] = np.insert(edges, spare, np.inf, 1), np.insert(sums, spare, 0, 2)
    all_edges, all_sums = zip(*parts, strict=True)
    return np.concatenate(all_edges), np.concatenate(all_sums, axis=1)
