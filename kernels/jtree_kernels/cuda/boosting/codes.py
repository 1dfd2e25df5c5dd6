"""The examples as codes on the device. The cells are needed only to make them."""

from __future__ import annotations

import numpy as np

from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import thread_each
from jtree_kernels.cuda.storage.arrays import buffer_of
from jtree_kernels.cuda.storage.columns import locate_columns
from jtree_kernels.rule.boosting.interface import MAX_BINS, Bins, Part
from jtree_kernels.table.sparse import dense_table


def code_parts(memory: Memory, parts: list[Part], bins: Bins, n_threads: int) -> Group:
    dense = {table: dense_table(table, "for a GPU") for table in {part.table for part in parts}}
    n_rows, n_features = sum(part.n_rows for part in parts), len(bins.features)
    is_wide = bins.n_codes > MAX_BINS + 1
    row_bytes = n_features * (4 if is_wide else 1)
    row_words = -(-row_bytes // 4)
    row_words += -row_words % (8 if row_words > 4 else 1)  # whole sectors of 32 bytes
    codes = Group(
        "BinCodes",
        by_row=memory.empty(n_rows * row_words, np.uint32),
        by_column=memory.empty(n_rows * row_bytes, np.uint8),
        features=memory.upload(bins.features),
        edges=memory.upload(bins.edges),
        is_exact=bins.is_exact,
        is_wide=is_wide,
        n_rows=n_rows,
        n_features=n_features,
        row_words=row_words,
        n_cells=bins.n_cells,
    )
    crossed = memory.zeros(len(bins.edges), np.int32)
    columns = {table: locate_columns(memory, each, n_threads) for table, each in dense.items()}
    first_row = 0
    for part in parts:
        memory.gpu.launch(
            "code_examples",
            thread_each(part.n_rows),
            codes=codes,
            columns=columns[part.table].records,
            rows=None if part.rows is None else buffer_of(memory, part.rows, n_threads),
            n_rows=part.n_rows,
            first_row=first_row,
            needs_float64=crossed,
        )
        first_row += part.n_rows
    bins.needs_float64[:] = memory.download(crossed)[0]
    return codes
