"""Launching the walks of a plan. The totals come from CuPy's own allocator."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Table
from jtree_kernels.cuda.records import WORD
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import SMALL_BLOCK, Shape, threads_for
from jtree_kernels.cuda.storage.arrays import new_array
from jtree_kernels.cuda.storage.columns import locate_columns
from jtree_kernels.trees.junctions import ShapleyPlan

_MOST_PATH_BYTES = 2**28  # of all threads, unless one block needs more


def new_totals(gpu: Gpu, shape: tuple[int, ...]) -> Array:
    with gpu.current():
        totals = new_array(gpu, shape, np.float64, "Explaining these rows")[0]
        totals[...] = 0
    return totals


def add_walks(gpu: Gpu, plan: ShapleyPlan, table: Table, total: Array, n_threads: int) -> None:
    memory, n_values = Memory(gpu), plan.tree.values.shape[1]
    block = threads_for(table.n_rows, most=SMALL_BLOCK)
    words_per_block = block * plan.n_depths * (1 + 2 * plan.most_points * (1 + n_values))
    fitting = max(1, _MOST_PATH_BYTES // (WORD * words_per_block))
    grid = min(-(-table.n_rows // block), gpu.resident_blocks(block), fitting)
    with gpu.current():
        columns = locate_columns(memory, table, n_threads)
        gpu.launch(
            "add_shapley_values",
            Shape(grid, block),
            tree=Group("Tree", **{k: memory.upload(v) for k, v in plan.tree._asdict().items()}),
            walks=Group(
                "Walks",
                all=memory.upload(plan.walks),
                junctions=memory.upload(plan.junctions),
                points=memory.upload(plan.points),
                columns=memory.upload(plan.columns),
                n_walks=len(plan.walks),
                most_points=plan.most_points,
                n_values=n_values,
            ),
            columns=columns.records,
            n_rows=table.n_rows,
            n_columns=total.shape[1],
            n_scores=total.shape[2],
            paths=memory.empty(grid * words_per_block, np.float64),
            totals=Buffer(total.data.ptr, total.dtype, total.size, total),
        )
        gpu.synchronize()
