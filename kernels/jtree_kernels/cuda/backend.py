"""A GPU's side of the contract."""

from __future__ import annotations

import threading
from typing import Any

from jtree_kernels.contract import Array, Sample, SplitRule, Table, TreeArrays
from jtree_kernels.cuda.growth import CudaGrowth
from jtree_kernels.cuda.posing import prepare
from jtree_kernels.cuda.predict.router import CudaRouter
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.gpu import find_gpu
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.cuda.user_histogram import histogram
from jtree_kernels.rule.criteria import criterion_for

# However many threads a forest has. One tree's host work overlaps the other's kernels, and more
# would only take memory.
_TREES_AT_ONCE = 2


class CudaTrainer:
    def __init__(self, table: DeviceTable) -> None:
        self.table, self.turns = table, threading.Semaphore(_TREES_AT_ONCE)

    def prepare(self, n_threads: int) -> None:
        prepare(self.table, n_threads)

    def histogram(
        self, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        return histogram(self.table, sample, node_ids, n_nodes, n_threads)

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> CudaGrowth:
        if type(criterion_for(sample, rule, False)).__name__ not in sources.criteria():
            raise ValueError(
                f"criterion={rule.criterion!r} runs on the CPU only, since no sums give a median. "
                "Pass device='cpu'."
            )
        return CudaGrowth(self.table, self.turns, sample, rule, n_threads)


class CudaBackend:
    def __init__(self, index: int | None) -> None:
        """On the GPU with this number, or the thread's current one."""
        self._gpu = find_gpu(index)
        self.name = self._gpu.name

    def trainer(self, table: Table) -> CudaTrainer:
        return CudaTrainer(DeviceTable(self._gpu, table))

    def booster(self, examples: Any, rule: Any, n_threads: int) -> Any:
        raise ValueError("Boosting runs on the CPU only. Pass device='cpu'.")

    def router(self, tree: TreeArrays, n_threads: int) -> CudaRouter:
        return CudaRouter(self._gpu, tree)

    def add_values(
        self, routers: list[CudaRouter], table: Table, total: Array, n_threads: int
    ) -> None:
        with self._gpu.current():
            for router in routers:
                total += router.blend(table, n_threads)
