"""Growing a forest's trees, which differ only in their seeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from jtree.devices import alongside, first_block
from jtree.ensembles.bootstrap import Bootstrap
from jtree.ensembles.packing import with_small_packed
from jtree.ensembles.spreading import on_threads, spread, uses_threads
from jtree.growth.fitting import fit_tree
from jtree.growth.groves import divide, fit_trees
from jtree.growth.resuming import outgrows_device
from jtree.growth.training import TrainingSet
from jtree.growth.weights import total_weight
from jtree.resources import count_threads
from jtree.stored_rows import Store
from jtree.tree import Tree
from jtree_kernels.contract import Array, Grove, GroveTrainer, Sample, SplitRule
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.memory import require_memory

_TREES_PER_THREAD = 2  # of a grove, that are finished at a time
_ROWS_AT_ONCE = 2**15  # or as many small ones as have these between them
_FEW_CELLS = 2**22  # one thread bins so many sooner than all threads grow a tree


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

    def beside(self, neighbour: Array | None) -> Drawing:
        """The same, made where an array lies; for None, on the host."""
        data, bootstrap = self.data.beside(neighbour), self.bootstrap
        bootstrap = bootstrap and bootstrap.beside(neighbour)
        return Drawing(data, alongside(neighbour, self.weights), bootstrap, self.balances_draws)

    def weights_for(self, seed: int) -> Array | None:
        if not self.bootstrap:
            return self.weights
        counts = self.data.count_draws(self.bootstrap, seed)
        if self.balances_draws:
            return self.data.weigh_classes("balanced", counts, counts)
        return counts


@dataclass(frozen=True, eq=False)
class Planting:
    """What every tree needs. It travels to each worker once."""

    drawing: Drawing
    rule: SplitRule  # its `min_weight_leaf` and `min_gain` are per unit of a sample's weight
    max_leaves: int | None
    prune: Callable[[Tree], Tree] | None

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
        are_counts = not self.drawing.balances_draws if self.drawing.bootstrap else weights is None
        sample = replace(data.sample(weights), are_counts=are_counts)
        rule = self.rule_for(sample, seeds.splits)
        return self.finish(fit_tree(data, sample, rule, n_threads, self.max_leaves))

    def finish(self, tree: Tree) -> Tree:
        """A grown tree as the forest keeps it."""
        return (self.prune(tree) if self.prune else tree).packed()

    def grow_all(
        self, seeds: Sequence[Seeds], n_jobs: int | None, advance: Callable[[float], None]
    ) -> list[Tree]:
        """`advance` is told how many more trees are done."""
        if not seeds:
            return []
        n_threads, store = count_threads(n_jobs), self.drawing.data.rows.store
        trainer = store.trainer
        grover = trainer if isinstance(trainer, GroveTrainer) and self._suits_groves() else None
        if grover and not grover.grove_per_thread and self._outgrows(store):
            grover = None
        grow_grove = partial(Planting._grow_grove, advance=advance, forest=seeds)
        if grover and not grover.grove_per_thread:
            return grow_grove(self, self._as_grove(seeds), n_threads)
        trees, rest = [], seeds
        if store.table.n_rows * store.table.n_features > _FEW_CELLS or not self._grove_size(grover):
            # The first tree has all threads, also to bin the table, and shows how large trees get.
            trees, rest = [self.grow(seeds[0], n_threads)], seeds[1:]
            require_room(trees[0], len(seeds))
            advance(1)
        if rest and (size := self._grove_size(grover)):
            groves = divide(self._as_grove(rest), size, n_threads)
            return [*trees, *chain.from_iterable(on_threads(grow_grove, self, groves, n_threads))]
        # Draws are made by the table, which the first tree has put in its place.
        neighbour = first_block(store.resident_table) if uses_threads() else None
        others = replace(self, drawing=self.drawing.beside(neighbour))
        return trees + spread(Planting.grow, others, rest, n_jobs, advance)

    def _grove_size(self, grover: GroveTrainer | None) -> int:
        """For one thread, on which asking may sort a sparse table that no tree has sorted yet."""
        return grover.grove_size(*self._task, self._n_draws, 1) if grover else 0

    def _outgrows(self, store: Store) -> bool:
        sample, rule = self._task
        return outgrows_device(store, sample.as_drawn(self._n_draws), rule)

    def _suits_groves(self) -> bool:
        """Whether the back end can draw the trees' rows itself, and one rule serves them all."""
        return not (self.drawing.balances_draws or self.max_leaves) and uses_threads()

    @property
    def _n_draws(self) -> int:
        return self.drawing.bootstrap.n_draws if self.drawing.bootstrap else 0

    def _as_grove(self, seeds: Sequence[Seeds]) -> Grove:
        splits, rows = [own.splits for own in seeds], [own.rows for own in seeds]
        bootstrap = self.drawing.bootstrap
        return Grove(splits, rows, self._n_draws, bootstrap and bootstrap.ends)

    @cached_property
    def _task(self) -> tuple[Sample, SplitRule]:
        """What the trees of groves have in common."""
        sample = self.drawing.data.sample(self.drawing.weights)
        return sample, self.rule_for(sample.as_drawn(self._n_draws), 0)

    def _grow_grove(
        self,
        grove: Grove,
        n_threads: int,
        advance: Callable[[float], None],
        forest: Sequence[Seeds],
    ) -> list[Tree]:
        seeds = map(Seeds, grove.bootstrap_seeds, grove.seeds)
        fitted = fit_trees(self.drawing.data, *self._task, grove, n_threads)
        grown = zip(seeds, fitted if self.prune else with_small_packed(fitted), strict=True)
        trees: list[Tree] = []
        n_at_once = max(_TREES_PER_THREAD * n_threads, _ROWS_AT_ONCE // len(self._task[0].targets))
        while some := list(islice(grown, n_at_once)):
            trees += on_threads(Planting._finish_or_grow, self, some, n_threads, advance)
            if some[0][0] == forest[0]:
                require_room(trees[0], len(forest))
        return trees

    def _finish_or_grow(self, grown: tuple[Seeds, Tree | None], n_threads: int) -> Tree:
        seeds, tree = grown
        return self.grow(seeds, n_threads) if tree is None else self.finish(tree)


def require_room(first: Tree, n_trees: int) -> None:
    size = sum(part.nbytes for part in first.stored if isinstance(part, np.ndarray))
    require_memory(
        size * (n_trees - 1),
        f"A forest of {n_trees} trees like its first ({first.node_count:,} nodes)",
        "Lower n_estimators, max_depth, max_leaf_nodes or max_samples, or raise min_samples_leaf.",
    )
