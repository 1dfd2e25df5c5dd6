"""Growing a forest's trees, which differ only in their seeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jtree.ensembles.bootstrap import Bootstrap
from jtree.ensembles.spreading import spread
from jtree.growth.fitting import fit_tree
from jtree.growth.training import TrainingSet
from jtree.growth.weights import total_weight
from jtree.resources import count_threads
from jtree.tree import Tree
from jtree_kernels.contract import Array, Sample, SplitRule
from jtree_kernels.runtime.memory import require_memory

_PACKED_NODE_BYTES = 16  # what prediction adds to each node


class Seeds(NamedTuple):
    rows: int  # of the bootstrap; the tree's `random_state`
    splits: int  # of its rule: what a lone tree would draw from that `random_state`


def seeds_for(random_states: Sequence[int]) -> list[Seeds]:
    generator, seeds = np.random.RandomState(0), []  # a new one per tree costs twenty times more
    for random_state in random_states:
        generator.seed(random_state)
        seeds.append(Seeds(random_state, generator.randint(2**31 - 1)))
    return seeds


@dataclass(frozen=True, eq=False)
class Drawing:
    """Which rows each tree gets, at what weights."""

    data: TrainingSet
    weights: Array | None  # without a bootstrap
    bootstrap: Bootstrap | None = None
    balances_draws: bool = False

    @property
    def digest(self) -> int:
        """Equal only if a seed draws the same rows of the same table."""
        if not self.bootstrap:
            return self.data.digest(self.weights)
        return self.data.digest(self.bootstrap.weights) ^ self.bootstrap.n_draws

    def weights_for(self, seed: int) -> Array | None:
        if not self.bootstrap:
            return self.weights
        counts = self.bootstrap.counts(seed)
        if self.balances_draws:
            return self.data.weigh_classes("balanced", counts, counts)
        return counts


@dataclass(frozen=True, eq=False)
class Planting:
    """What every tree needs. It travels to each worker once."""

    drawing: Drawing
    rule: SplitRule  # its `min_weight_leaf` and `min_gain` are per unit of a sample's weight
    max_leaves: int | None
    prune: Callable[[Tree, TrainingSet, Array | None], Tree] | None

    def rule_for(self, sample: Sample, seed: int) -> SplitRule:
        rule = self.rule
        weight = total_weight(sample) if rule.min_weight_leaf or rule.min_gain else 0.0
        return replace(
            rule,
            min_weight_leaf=rule.min_weight_leaf * weight,
            min_gain=rule.min_gain * weight,
            seed=seed,
        )

    def grow(self, seeds: Seeds, n_threads: int) -> Tree:
        data, weights = self.drawing.data, self.drawing.weights_for(seeds.rows)
        sample = data.sample(weights)
        rule = self.rule_for(sample, seeds.splits)
        tree = fit_tree(data, sample, rule, n_threads, self.max_leaves)
        return self.prune(tree, data, weights) if self.prune else tree

    def grow_all(
        self, seeds: Sequence[Seeds], n_jobs: int | None, advance: Callable[[float], None]
    ) -> list[Tree]:
        """`advance` is told how many more trees are done."""
        if not seeds:
            return []
        # The first tree has all threads, also to bin the table, and shows how large trees get.
        first = self.grow(seeds[0], count_threads(n_jobs))
        _require_room(first, len(seeds))
        advance(1)
        return [first, *spread(Planting.grow, self, seeds[1:], n_jobs, advance)]


def _require_room(first: Tree, n_trees: int) -> None:
    size = sum(array.nbytes for array in first.arrays) + _PACKED_NODE_BYTES * first.node_count
    require_memory(
        size * (n_trees - 1),
        f"A forest of {n_trees} trees like its first ({first.node_count:,} nodes)",
        "Lower n_estimators, max_depth, max_leaf_nodes or max_samples, or raise min_samples_leaf.",
    )
