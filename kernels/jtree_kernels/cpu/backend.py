"""The CPU's side of the contract."""

from __future__ import annotations

from jtree_kernels.contract import Array, Sample, Table, Trainer, TreeArrays
from jtree_kernels.cpu.growth import CpuTrainer
from jtree_kernels.cpu.predict.router import CpuRouter, add_values


class CpuBackend:
    name = "cpu"
    add_values = staticmethod(add_values)

    def trainer(self, table: Table) -> Trainer:
        return CpuTrainer(table)

    def histogram(
        self, table: Table, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        return CpuTrainer(table).histogram(sample, node_ids, n_nodes, n_threads)

    def router(self, tree: TreeArrays, n_threads: int) -> CpuRouter:
        return CpuRouter(tree, n_threads)


CPU = CpuBackend()
