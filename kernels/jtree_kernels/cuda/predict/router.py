"""Sending a table down a finished tree."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Table, TreeArrays
from jtree_kernels.cuda.predict.walking import rows_to_walk
from jtree_kernels.cuda.records import FORK
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import SMALL_BLOCK, Shape, thread_each, threads_for
from jtree_kernels.cuda.storage.arrays import new_array, to_host
from jtree_kernels.cuda.storage.columns import locate_columns
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.trees.packed import PACKED
from jtree_kernels.trees.structure import node_depths

_MOST_FORK_BYTES = 2**26


class CudaRouter:
    """Every call returns once its result is complete, so that any stream may use it."""

    def __init__(self, gpu: Gpu, tree: TreeArrays, n_threads: int) -> None:
        self._gpu, self._arrays, memory = gpu, tree, Memory(gpu)
        with gpu.current():
            parts = {
                name: memory.upload(own, None, n_threads) for name, own in tree._asdict().items()
            }
            self._tree = Group("Tree", **parts)
            n_nodes = len(tree.nodes)
            self._packed = memory.empty(n_nodes, PACKED)
            shape = thread_each(n_nodes)
            gpu.launch(
                "pack_thresholds", shape, tree=self._tree, n_nodes=n_nodes, packed=self._packed
            )
            gpu.synchronize()
        self._kept_answers: tuple[Array, Buffer] | None = None

    @cached_property
    def _depth(self) -> int:
        return int(node_depths(self._arrays.nodes).max())

    def _answers(self, memory: Memory, answers: Array) -> Buffer:
        """Those that cannot change, such as the tree's votes, stay for the next call."""
        if answers is self._arrays.values:
            return self._tree["values"]
        if answers.flags.writeable:
            return memory.upload(answers)
        kept = self._kept_answers
        if kept is None or kept[0] is not answers:
            kept = answers, memory.upload(answers)
            self._gpu.synchronize()  # other threads may be on other streams
            self._kept_answers = kept
        return kept[1]

    def _look_up(self, table: Table, answers: Array | None, n_threads: int) -> Array:
        gpu, memory, n_rows = self._gpu, Memory(self._gpu), table.n_rows
        with gpu.current():
            columns = locate_columns(memory, table, n_threads)
            if answers is None:
                result, found = new_array(gpu, (n_rows,), np.int64, "The prediction")
                by_node = None
            else:
                result, found = new_array(
                    gpu, (n_rows, *answers.shape[1:]), answers.dtype, "The prediction"
                )
                by_node = self._answers(memory, answers)
            shape, rows = rows_to_walk(columns, n_steps=len(self._arrays.nodes).bit_length())
            gpu.launch(
                "look_up_leaves",
                shape,
                tree=self._tree,
                packed=self._packed,
                rows=rows,
                answers=by_node,
                n_bytes=found.nbytes // n_rows,
                found=found,
            )
            gpu.synchronize()
        return result

    def leaves(self, table: Table, n_threads: int) -> Array:
        return self._look_up(table, None, n_threads)

    def look_up(self, table: Table, answers: Array, n_threads: int) -> Array:
        """Answers that are not numbers, such as text labels, are given on the host."""
        if answers.dtype.kind in "biuf":
            return self._look_up(table, answers, n_threads)
        return answers.take(to_host(self.leaves(table, n_threads)), axis=0)

    def blend(self, table: Table, n_threads: int) -> Array:
        gpu, memory, n_rows = self._gpu, Memory(self._gpu), table.n_rows
        block, n_values = threads_for(n_rows, most=SMALL_BLOCK), self._arrays.values.shape[1]
        forks_per_block = block * max(self._depth, 1)
        fitting = max(1, _MOST_FORK_BYTES // (forks_per_block * FORK.itemsize))
        grid = min(-(-n_rows // block), gpu.resident_blocks(block), fitting)
        with gpu.current():
            columns = locate_columns(memory, table, n_threads)
            result, blended = new_array(gpu, (n_rows, n_values), np.float64, "The prediction")
            gpu.launch(
                "blend_leaves",
                Shape(grid, block),
                tree=self._tree,
                columns=columns.records,
                n_rows=n_rows,
                n_values=n_values,
                forks=memory.empty(grid * forks_per_block, FORK),
                blended=blended,
            )
            gpu.synchronize()
        return result
