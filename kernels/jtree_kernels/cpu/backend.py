"""The CPU's side of the contract."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from jtree_kernels.contract import Array, Forest, PackedTree, Table, Trainer, TreeArrays
from jtree_kernels.cpu.growth import CpuTrainer
from jtree_kernels.cpu.predict.forest import PackedForest
from jtree_kernels.cpu.predict.router import CpuRouter
from jtree_kernels.trees.packing import unpack
from jtree_kernels.trees.routed_forest import RoutedForest


class CpuBackend:
    name = "cpu"

    def trainer(self, table: Table) -> Trainer:
        return CpuTrainer(table)

    def scored(self, examples: Any, objective: Any, n_threads: int) -> Any:
        """A booster that grows no trees."""
        from jtree_kernels.cpu.boosting.derivatives import Scored

        return Scored(examples, objective, n_threads)

    def booster(self, examples: Any, binning: Any, rule: Any, n_threads: int) -> Any:
        from jtree_kernels.cpu.boosting.booster import CpuBooster

        return CpuBooster(examples, binning, rule, n_threads)

    def router(self, tree: TreeArrays, n_threads: int) -> CpuRouter:
        return CpuRouter(tree, n_threads)

    def forest(self, trees: Sequence[PackedTree | TreeArrays], n_threads: int) -> Forest:
        if all(isinstance(tree, PackedTree) for tree in trees):
            return PackedForest(cast(Sequence[PackedTree], trees))
        return RoutedForest([CpuRouter(unpack(tree), n_threads) for tree in trees])

    def shapley_totals(self, shape: tuple[int, ...]) -> Array:
        from jtree_kernels.cpu.shapley import new_totals

        return new_totals(shape)

    def add_shapley_values(self, plan: Any, table: Table, total: Array, n_threads: int) -> None:
        from jtree_kernels.cpu.shapley import add_walks

        add_walks(plan, table, total, n_threads)


CPU = CpuBackend()
