"""The examples as one-byte codes on the device. The cells are needed only to make them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import thread_each
from jtree_kernels.cuda.storage.arrays import to_host, upload_beside
from jtree_kernels.cuda.storage.columns import locate_columns
from jtree_kernels.rule.boosting.bins import Bins, choose_bins, sampled_rows
from jtree_kernels.rule.boosting.interface import BoostingRule, Part
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.sparse import dense_table


def _sample_on_host(part: Part) -> Part:
    rows, cells = sampled_rows(part), part.table.cells
    if isinstance(cells[0] if isinstance(cells, tuple) else cells, np.ndarray):
        return Part(part.table, rows)

    def take(block: Array) -> Array:
        with block.device:
            return to_host(block.take(upload_beside(block, rows), axis=0))

    taken = tuple(map(take, cells)) if isinstance(cells, tuple) else take(cells)
    return Part(replace(part.table, cells=taken), np.arange(len(rows), dtype=np.int32))


def code_parts(
    memory: Memory, parts: list[Part], rule: BoostingRule, n_threads: int
) -> tuple[Bins, Group]:
    dense = {table: dense_table(table, "for a GPU") for table in {part.table for part in parts}}
    bins = choose_bins(
        _sample_on_host(Part(dense[parts[0].table], parts[0].rows)), rule, Team(n_threads)
    )
    n_rows, n_features = sum(part.n_rows for part in parts), len(bins.features)
    row_words = -(-n_features // 4)
    row_words += -row_words % (8 if row_words > 4 else 1)  # whole sectors of 32 bytes
    codes = Group(
        "ByteCodes",
        by_row=memory.empty(n_rows * row_words, np.uint32),
        by_column=memory.empty(n_rows * n_features, np.uint8),
        features=memory.upload(bins.features),
        n_rows=n_rows,
        n_features=n_features,
        row_words=row_words,
        n_cells=bins.n_cells,
    )
    edges, crossed = memory.upload(bins.edges), memory.zeros(len(bins.edges), np.int32)
    columns = {table: locate_columns(memory, each, n_threads) for table, each in dense.items()}
    first_row = 0
    for part in parts:
        memory.gpu.launch(
            "code_examples",
            thread_each(part.n_rows),
            codes=codes,
            columns=columns[part.table].records,
            rows=None if part.rows is None else memory.upload(part.rows),
            n_rows=part.n_rows,
            first_row=first_row,
            edges=edges,
            needs_float64=crossed,
        )
        first_row += part.n_rows
    bins.needs_float64[:] = memory.download(crossed)[0]
    return bins, codes
