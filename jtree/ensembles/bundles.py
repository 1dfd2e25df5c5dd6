"""Small packed trees in common arrays: the headers of their own would outweigh their nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from jtree.tree import Tree
from jtree_kernels.contract import Array, PackedTree
from jtree_kernels.trees.packing import join_arrays

_MOST_NODES = 255  # of a small tree
_N_PARTS = 5  # the arrays of a PackedTree


class Bundle(NamedTuple):
    """Trees of the same inputs and classes."""

    joined: Tree  # no tree to walk: each of its arrays holds those of all the trees, end to end
    starts: Array  # int64 (trees + 1, parts)
    mean_depths: Array

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Bundle:
        *parts, widths, mean_depths = zip(*(tree.stored for tree in trees), strict=True)
        starts = np.array([[0, *map(len, own)] for own in parts], np.int64).T.cumsum(axis=0)
        arrays = (join_arrays(own).copy() for own in parts)  # writable, as kernels expect
        joined = PackedTree._make((*arrays, widths[0], 0.0))
        return cls(trees[0].with_arrays(joined), starts, np.array(mean_depths))

    def is_sound(self) -> bool:
        """Whether the trees divide the arrays among them."""
        starts, ends = self.starts, [np.size(part) for part in self.joined.stored[:_N_PARTS]]
        return (
            starts.shape == (len(self.mean_depths) + 1, _N_PARTS)
            and starts[[0, -1]].tolist() == [[0] * _N_PARTS, ends]
            and bool((starts[1:] >= starts[:-1]).all())
        )

    def trees(self) -> list[Tree]:
        return [_BundledTree(self, number) for number in range(len(self.mean_depths))]


def _as_in_bundle(name: str) -> Any:
    return property(lambda tree: getattr(tree._bundle.joined, name))


class _BundledTree(Tree):
    is_packed = True
    n_features, n_classes = _as_in_bundle("n_features"), _as_in_bundle("n_classes")
    n_values, orders = _as_in_bundle("n_values"), _as_in_bundle("orders")

    def __init__(self, bundle: Bundle, number: int) -> None:
        self._bundle, self._number = bundle, number

    @property
    def stored(self) -> PackedTree:  # type: ignore[override]
        """New views, which are valid for as long as the tree lives."""
        (joined, starts, mean_depths), number = self._bundle, self._number
        first, end = starts[number : number + 2].tolist()
        nodes, values, counts, levels, notes, width, _ = cast(PackedTree, joined.stored)
        return PackedTree(
            nodes[first[0] : end[0]],
            values[first[1] : end[1]],
            counts[first[2] : end[2]],
            levels[first[3] : end[3]],
            notes[first[4] : end[4]],
            width,
            mean_depths.item(number),
        )


def _kind(tree: Tree) -> tuple[Any, ...] | None:
    """Equal for trees that may share a bundle."""
    if not tree.is_packed or tree.node_count > _MOST_NODES:
        return None
    return id(tree.orders), tree.n_features, tree.n_classes.tolist()


def in_bundles(trees: Iterable[Tree]) -> Iterator[Tree | Bundle]:
    """In order, with a bundle for each run of small packed trees."""
    for kind, run in groupby(trees, _kind):
        some = list(run)
        yield from [Bundle.of(some)] if kind and len(some) > 1 else some


def one_by_one(items: Iterable[Tree | Bundle]) -> list[Tree]:
    return [
        tree for each in items for tree in (each.trees() if isinstance(each, Bundle) else [each])
    ]
