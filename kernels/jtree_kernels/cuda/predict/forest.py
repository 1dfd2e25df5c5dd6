"""Sending a table down all the trees of an ensemble, in one launch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jtree_kernels.contract import Array, Draws, PackedTree, Table
from jtree_kernels.cuda.predict.walking import rows_to_walk
from jtree_kernels.cuda.records import MEMBER
from jtree_kernels.cuda.rows.roots import count_draws
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.storage.arrays import array_of, buffer_of, new_array
from jtree_kernels.cuda.storage.columns import locate_columns

_JOINED_BYTES = 2**16  # on average; smaller arrays are joined on the host, and go up in one copy
_DRAWS = np.dtype(np.int32)


def _end_to_end(memory: Memory, arrays: list[Array], n_threads: int) -> tuple[Buffer, Array]:
    """With the position of each."""
    sizes = np.array([array.size for array in arrays])
    whole, starts = memory.empty(sizes.sum(), arrays[0].dtype), sizes.cumsum() - sizes
    if whole.nbytes < _JOINED_BYTES * len(arrays):
        arrays = [np.concatenate(arrays, dtype=whole.dtype)]
    memory.upload_to(list(map(whole.part, starts[: len(arrays)].tolist())), arrays, n_threads)
    return whole, starts


class CudaForest:
    """Every call returns once its result is complete, so that any stream may use it."""

    def __init__(self, gpu: Gpu, trees: Sequence[PackedTree], n_threads: int) -> None:
        self._gpu, self._n_steps = gpu, sum(tree.mean_depth for tree in trees)
        memory, members, arrays = Memory(gpu), np.empty(len(trees), MEMBER), {}
        with gpu.current():
            for kind in MEMBER.names or ():
                own = [getattr(tree, kind) for tree in trees]
                arrays[kind], members[kind] = _end_to_end(memory, own, n_threads)
            sizes = {"n_trees": len(trees), "width": trees[0].width}
            self._forest = Group("Forest", members=memory.upload(members), **arrays, **sizes)
            gpu.synchronize()

    def add_values(self, table: Table, total: Array, n_threads: int) -> None:
        gpu, memory = self._gpu, Memory(self._gpu)
        with gpu.current():
            columns = locate_columns(memory, table, n_threads)
            shape, rows = rows_to_walk(columns, self._n_steps)
            gpu.launch(
                "add_leaves",
                shape,
                forest=self._forest,
                rows=rows,
                totals=buffer_of(memory, total),
                n_columns=total.shape[1],
                draws=None,
                n_trees=None,
            )
            gpu.synchronize()

    def leaves(self, table: Table, n_threads: int) -> Array:
        gpu = self._gpu
        with gpu.current():
            columns = locate_columns(Memory(gpu), table, n_threads)
            shape, rows = rows_to_walk(columns, self._n_steps)
            result, leaves = new_array(
                gpu, (table.n_rows, self._forest["n_trees"]), np.int64, "The prediction"
            )
            gpu.launch("find_leaves", shape, forest=self._forest, rows=rows, leaves=leaves)
            gpu.synchronize()
        return result

    def out_of_bag(self, table: Table, draws: Draws, n_threads: int) -> tuple[Array, Array]:
        gpu, memory, n_rows = self._gpu, Memory(self._gpu), table.n_rows
        budget, width = limits.least_budget(n_rows, table.n_features), self._forest["width"]
        n_at_once = max(1, budget // (n_rows * _DRAWS.itemsize))
        with gpu.current():
            columns = locate_columns(memory, table, n_threads)
            shape, rows = rows_to_walk(columns, self._n_steps)
            totals = memory.zeros(n_rows * width, np.float64)
            n_trees = memory.zeros(n_rows, np.int64)
            for first in range(0, len(draws.seeds), n_at_once):
                seeds = draws.seeds[first : first + n_at_once]
                gpu.launch(
                    "add_leaves",
                    shape,
                    forest=self._forest.but(
                        members=self._forest["members"].part(first), n_trees=len(seeds)
                    ),
                    rows=rows,
                    totals=totals,
                    n_columns=width,
                    draws=count_draws(memory, seeds, draws.n_draws, n_rows, draws.ends)[0],
                    n_trees=n_trees,
                )
            gpu.synchronize()
        return array_of(totals, (n_rows, width)), array_of(n_trees, (n_rows,))
