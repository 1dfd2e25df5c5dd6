"""Packing small trees many at a time, since a call for each would cost more than the work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import cast

from jtree.tree import Tree
from jtree_kernels.trees.packing import pack_all

_SMALL_BYTES, TOGETHER = 2**17, 32


def _is_small(tree: Tree | None) -> bool:
    return tree is not None and tree.nodes.nbytes + tree.arrays.values.nbytes <= _SMALL_BYTES


def with_small_packed(trees: Iterable[Tree | None]) -> Iterator[Tree | None]:
    """One model's trees, in order."""
    for are_small, run in groupby(trees, _is_small):
        while are_small and (some := cast(list[Tree], list(islice(run, TOGETHER)))):
            for tree, packed in zip(some, pack_all([tree.arrays for tree in some]), strict=True):
                yield tree.with_arrays(packed) if packed else tree
        yield from run
