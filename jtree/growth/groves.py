"""Growing many trees in the same batches, on the back ends that gain by it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from jtree.growth.best_first import LeafBudget
from jtree.growth.fitting import as_tree, require_room_for_classes
from jtree.growth.grower import grow_parts
from jtree.growth.room import TreeRoom
from jtree.growth.training import TrainingSet
from jtree.tree import Tree
from jtree_kernels.contract import Grove, GroveTrainer, Sample, SplitRule
from jtree_kernels.trees.assembly import assemble


def divide(forest: Grove, most: int, multiple: int = 1) -> list[Grove]:
    """Into groves of nearly equal size, whose number is a multiple of this if the trees suffice."""
    n_trees = len(forest.seeds)
    n_groves = min(-(-n_trees // (most * multiple)) * multiple, n_trees)
    parts = [slice(n_trees * k // n_groves, n_trees * (k + 1) // n_groves) for k in range(n_groves)]
    return [Grove(forest.seeds[own], forest.bootstrap_seeds[own], *forest[2:]) for own in parts]


def fit_trees(
    data: TrainingSet, sample: Sample, rule: SplitRule, forest: Grove, n_threads: int
) -> Iterator[Tree | None]:
    """In order, the binary trees that `fit_tree` would give; None for one that must grow alone."""
    require_room_for_classes(sample, rule, None)
    trainer, rows = data.rows.store.trainer, data.rows.rows
    assert isinstance(trainer, GroveTrainer)
    if rows is not None:  # in the view's order, by which bootstraps draw
        sample = replace(sample, rows=data.rows.numbers_in_store(sample.rows))
    for grove in divide(forest, trainer.grove_size(sample, rule, forest.n_draws, n_threads)):
        growth = trainer.start_grove(sample, rule, grove, n_threads)
        budget, room, is_even = LeafBudget(None, rule), TreeRoom(sample, rule), growth.is_even
        parts = grow_parts(growth, budget, room, lambda n_rows: None, len(grove.seeds))
        del growth  # its memory goes to the trees
        for arrays, even in zip(assemble(parts, False, n_threads), is_even, strict=True):
            yield None if even else as_tree(arrays, data, rule)
        del parts
