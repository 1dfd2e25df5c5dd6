"""The one level loop, for every algorithm and device."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from jtree.best_first import LeafBudget
from jtree_kernels.contract import (
    LEAF,
    Batch,
    Growth,
    Sample,
    SplitRule,
    Subtrees,
    Trainer,
    TreeArrays,
)
from jtree_kernels.cpu.assembly import assemble


def grow(
    trainer: Trainer,
    sample: Sample,
    rule: SplitRule,
    n_threads: int,
    max_leaves: int | None,
    advance: Callable[[float], None],
) -> TreeArrays:
    """Grow a tree, telling `advance` how many rows have reached their leaves.

    Levels are taken whole while they fit one batch. Beyond that, the stack makes the order depth
    first over batches, which bounds the memory of those that wait.
    """
    budget = LeafBudget(max_leaves, rule.min_gain)
    growth = trainer.start(sample, budget.limit_depth(rule), n_threads)
    split_nodes: list[tuple[np.ndarray, TreeArrays]] = []
    subtrees: list[Subtrees] = []
    n_numbered = 1
    waiting = [_portions(growth, iter([growth.root()]))]
    while waiting:
        batch, small = next(waiting[-1], (None, False))
        if batch is None:
            waiting.pop()
            continue
        if small:
            subtrees += growth.finish(batch, budget.min_gain)
            advance(int((batch.open["end"] - batch.open["start"]).sum()))
            continue
        level = growth.split(batch, budget.min_gain)
        nodes = level.tree.nodes
        n_children = nodes["n_children"].astype(np.int64)
        first_child = n_numbered + n_children.cumsum() - n_children
        is_leaf = nodes["kind"] == LEAF
        nodes["first_child"][~is_leaf] = first_child[~is_leaf]
        n_numbered += int(n_children.sum())
        below = first_child[level.descendants["parent"]] + level.descendants["child"]
        split_nodes.append((np.concatenate([batch.open["id"], below]), level.tree))
        budget.note(batch.open["id"], level, n_children)
        advance(nodes["n_rows"][is_leaf].sum())
        waiting.append(_portions(growth, _numbered(level.children, first_child)))
    subtrees += growth.finish_rest()
    del growth, trainer  # their memory goes to the tree
    return budget.select(assemble(split_nodes, subtrees, n_numbered, rule.multiway, n_threads))


def _numbered(children: Iterator[Batch], first_child: np.ndarray) -> Iterator[Batch]:
    for batch in children:
        batch.open["id"] += first_child[batch.open["parent"]]
        yield batch


def _portions(growth: Growth, batches: Iterator[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Portions that the back end takes at once, and whether their nodes are small."""
    for batch in batches:
        is_small = growth.is_small(batch)
        for small in (True, False):
            positions = np.flatnonzero(is_small == small)
            while len(positions):
                n = growth.n_at_once(batch.take(positions), small)
                yield batch.take(positions[:n]), small
                positions = positions[n:]
