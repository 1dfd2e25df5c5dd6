"""A GPU's side of the contract."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from jtree_kernels.contract import (
    Array,
    Batch,
    Forest,
    Grove,
    PackedTree,
    Sample,
    SplitRule,
    Table,
    TreeArrays,
)
from jtree_kernels.cuda.growth import CudaGrowth
from jtree_kernels.cuda.posing import count_rows_that_fit, count_trees_at_once, prepare
from jtree_kernels.cuda.predict.forest import CudaForest
from jtree_kernels.cuda.predict.router import CudaRouter
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.gpu import find_gpu
from jtree_kernels.cuda.shapley import walks
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.cuda.user_histogram import histogram
from jtree_kernels.rule.criteria import criterion_for
from jtree_kernels.trees.packing import unpack
from jtree_kernels.trees.routed_forest import RoutedForest

# Where a forest's threads each grow a tree. One tree's host work overlaps the other's kernels, and
# more would only take memory.
_TREES_AT_ONCE = 2


class CudaTrainer:
    grove_per_thread = False

    def __init__(self, table: DeviceTable) -> None:
        self.table, self.turns = table, threading.Semaphore(_TREES_AT_ONCE)

    def prepare(self, n_threads: int) -> None:
        prepare(self.table, n_threads)

    def histogram(
        self, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        return histogram(self.table, sample, node_ids, n_nodes, n_threads)

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> CudaGrowth:
        return self.start_grove(sample, rule, Grove([rule.seed]), n_threads)

    def resume(self, sample: Sample, rule: SplitRule, nodes: Batch, n_threads: int) -> CudaGrowth:
        growth = self.start(sample, rule, n_threads)
        growth.resume_at(nodes)
        return growth

    def known_gaps(self) -> None:
        return None

    def resident_table(self) -> Table | None:
        return self.table.resident()

    def rows_that_fit(self, sample: Sample, rule: SplitRule) -> int:
        _check_criterion(sample, rule)
        return count_rows_that_fit(self.table, sample, rule)

    def grove_size(self, sample: Sample, rule: SplitRule, n_draws: int, n_threads: int) -> int:
        _check_criterion(sample, rule)
        return count_trees_at_once(self.table, sample.as_drawn(n_draws), rule, n_threads)

    def start_grove(
        self, sample: Sample, rule: SplitRule, grove: Grove, n_threads: int
    ) -> CudaGrowth:
        _check_criterion(sample, rule)
        return CudaGrowth(self.table, self.turns, sample, rule, grove, n_threads)


def _check_criterion(sample: Sample, rule: SplitRule) -> None:
    if type(criterion_for(sample, rule, False)).__name__ not in sources.criteria():
        raise ValueError(
            f"criterion={rule.criterion!r} runs on the CPU only, since no sums give a median. "
            "Pass device='cpu'."
        )


class CudaBackend:
    def __init__(self, index: int | None) -> None:
        """On the GPU with this number, or the thread's current one."""
        self._gpu = find_gpu(index)
        self.name = self._gpu.name

    def trainer(self, table: Table) -> CudaTrainer:
        return CudaTrainer(DeviceTable(self._gpu, table))

    def booster(self, examples: Any, binning: Any, rule: Any, n_threads: int) -> Any:
        from jtree_kernels.cuda.boosting.booster import CudaBooster

        return CudaBooster(self._gpu, examples, binning.bins, rule, n_threads)

    def shapley_totals(self, shape: tuple[int, ...]) -> Array:
        return walks.new_totals(self._gpu, shape)

    def add_shapley_values(self, plan: Any, table: Table, total: Array, n_threads: int) -> None:
        walks.add_walks(self._gpu, plan, table, total, n_threads)

    def router(self, tree: TreeArrays, n_threads: int) -> CudaRouter:
        return CudaRouter(self._gpu, tree, n_threads)

    def forest(self, trees: Sequence[PackedTree | TreeArrays], n_threads: int) -> Forest:
        packed = [tree for tree in trees if isinstance(tree, PackedTree)]
        if len(packed) == len(trees):
            return CudaForest(self._gpu, packed, n_threads)
        return RoutedForest([self.router(unpack(tree), n_threads) for tree in trees])
