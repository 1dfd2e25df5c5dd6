"""A GPU's side of the contract."""

from __future__ import annotations

from jtree_kernels.contract import Array, Sample, Table, TreeArrays
from jtree_kernels.cuda.device import find_gpu
from jtree_kernels.cuda.growth import CudaTrainer
from jtree_kernels.cuda.prediction import CudaRouter
from jtree_kernels.cuda.user_histogram import histogram


class CudaBackend:
    def __init__(self, index: int | None) -> None:
        """On the GPU with this number, or the thread's current one."""
        self._gpu = find_gpu(index)
        self.name = self._gpu.name

    def trainer(self, table: Table) -> CudaTrainer:
        return CudaTrainer(self._gpu, table)

    def router(self, tree: TreeArrays, n_threads: int) -> CudaRouter:
        return CudaRouter(self._gpu, tree)

    def histogram(
        self, table: Table, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        return histogram(self.trainer(table), sample, node_ids, n_nodes, n_threads)

    def add_values(
        self, routers: list[CudaRouter], table: Table, total: Array, n_threads: int
    ) -> None:
        with self._gpu.current():
            for router in routers:
                total += router.blend(table, n_threads)
