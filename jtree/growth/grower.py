"""The one loop over batches, for every algorithm and device."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from jtree.growth.best_first import LeafBudget
from jtree.growth.room import TreeRoom
from jtree_kernels.contract import (
    NO_CHILD,
    Array,
    Batch,
    Growth,
    HeldSubtrees,
    Sample,
    SplitRule,
    Subtrees,
    Trainer,
    TreeArrays,
)
from jtree_kernels.trees.assembly import Parts, assemble


def grow(
    trainer: Trainer,
    sample: Sample,
    rule: SplitRule,
    n_threads: int,
    max_leaves: int | None,
    advance: Callable[[float], None],
) -> TreeArrays:
    """Grow a tree, telling `advance` how many rows have reached their leaves."""
    budget, room = LeafBudget(max_leaves, rule), TreeRoom(sample, rule)
    growth = trainer.start(sample, budget.limit_depth(rule), n_threads)
    parts = grow_parts(growth, budget, room, advance)
    del growth  # its memory goes to the tree
    return budget.select(next(assemble(parts, rule.multiway, n_threads)))


def grow_parts(
    growth: Growth,
    budget: LeafBudget,
    room: TreeRoom,
    advance: Callable[[float], None],
    n_roots: int = 1,
) -> Parts:
    split_nodes: list[tuple[Array, TreeArrays]] = []
    subtrees: list[Subtrees | HeldSubtrees] = []
    n_numbered, waiting = n_roots, _Waiting(growth)
    for batch, is_small in waiting:
        if is_small:
            subtrees += map(room.admit, growth.finish(batch, budget.min_gain))
            advance(_n_entries(batch))
            continue
        splits = growth.split(batch, budget.min_gain)
        nodes, ids = splits.tree.nodes, batch.open["id"]
        n_children = nodes["n_children"]
        ends, is_leaf = n_children.cumsum(dtype=np.int64), n_children == 0
        first_child = ends - n_children + n_numbered
        nodes["first_child"] = np.where(is_leaf, NO_CHILD, first_child)
        n_numbered += int(ends[-1])
        if len(below := splits.descendants):
            ids = np.concatenate([ids, first_child[below["parent"]] + below["child"]])
        split_nodes.append((ids.copy(), splits.tree))
        room.add(len(nodes))
        budget.note(batch.open["id"], splits, n_children)
        advance(nodes["n_rows"] @ is_leaf)
        waiting.add(_numbered(splits.children, first_child))
    subtrees += map(room.admit, growth.finish_rest())
    return Parts(split_nodes, subtrees, n_numbered, n_roots, room.n_values)


def _n_entries(batch: Batch) -> int:
    return int(batch.open["n_entries"].sum())


def _numbered(children: Iterator[Batch], first_child: Array) -> Iterator[Batch]:
    for batch in children:
        batch.open["id"] += first_child[batch.open["parent"]]
        yield batch


class _Waiting:
    """The nodes still to grow, in portions that the back end takes at once.

    All nodes of one depth go together while they fit one portion. Beyond that the order is depth
    first, and the lighter part goes first: what waits keeps its whole batch's entries in memory.
    """

    def __init__(self, growth: Growth) -> None:
        self._growth = growth
        # With each batch: whether it is of small nodes or, until it is sorted, those after it.
        self._stack: list[tuple[Batch, bool | Iterator[Batch]]] = []
        self.add(iter([growth.root()]))

    def add(self, batches: Iterator[Batch]) -> None:
        for first in itertools.islice(batches, 1):
            self._stack.append((first, batches))

    def __iter__(self) -> Iterator[tuple[Batch, bool]]:
        while self._stack:
            batch, kind = self._stack.pop()
            if not isinstance(kind, bool):
                self.add(kind)
                self._sort(batch)
            elif (n := self._growth.n_at_once(batch, kind)) >= len(batch.open):
                yield batch, kind
            else:
                head, rest = batch.take(np.arange(n)), batch.take(np.arange(n, len(batch.open)))
                if kind or _n_entries(head) <= _n_entries(rest):
                    self._stack.append((rest, kind))
                    yield head, kind
                else:
                    self._stack += [(head, kind), (rest, kind)]
                del head, rest

    def _sort(self, batch: Batch) -> None:
        if len(batch.open) == 0:
            return
        is_small = self._growth.is_small(batch)
        (small,) = is_small.nonzero()
        if 0 < len(small) < len(is_small):
            self._stack += [
                (batch.take((~is_small).nonzero()[0]), False),
                (batch.take(small), True),
            ]
        else:
            self._stack.append((batch, len(small) > 0))
