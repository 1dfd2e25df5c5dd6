"""Which nodes a view shows. The work follows what is shown, not the size of the tree."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jtree.export.splits import Split, children_of, count_descendants, split_at
from jtree.export.wording import check_count
from jtree.tree import Tree


class Entry(NamedTuple):
    node: int
    depth: int
    parent: int  # position in the outline; -1 at the root
    split: Split | None  # the parent's
    child: int  # which of the parent's children it is
    n_shown: int  # of its own children
    n_hidden: int  # nodes below it that are cut off here

    @property
    def cut_mark(self) -> str:
        return f"(...) {self.n_hidden:,} more nodes" if self.n_hidden else ""


def outline(tree: Tree, max_depth: int | str | None, most_tips: int = 0) -> Iterator[Entry]:
    """The nodes to show, depth first. "auto" is the depth that ends in `most_tips` at most."""
    check_count("max_depth", max_depth, None, "auto")
    is_auto = max_depth == "auto"
    if is_auto:
        max_depth = _deepest_fit(tree, most_tips)
    waiting: list[tuple[int, int, int, Split | None, int]] = [(0, 0, -1, None, 0)]
    position = 0
    while waiting:
        place = waiting.pop()
        node, depth = place[:2]
        children = children_of(tree, node)
        shown: range | list[int] = range(0 if depth == max_depth else len(children))
        n_hidden = 0
        if children and not shown:
            n_hidden = count_descendants(tree, node)
        elif is_auto and len(shown) > most_tips:  # only the root, and its children are tips
            weights = tree.nodes["weight"][children.start : children.stop]
            shown = sorted(np.argsort(-weights, kind="stable")[:most_tips].tolist())
            n_kept = sum(1 + count_descendants(tree, children[child]) for child in shown)
            n_hidden = tree.node_count - 1 - n_kept
        yield Entry(*place, len(shown), n_hidden)
        if shown:
            split = split_at(tree, node)
            waiting += [(children[k], depth + 1, position, split, k) for k in reversed(shown)]
        position += 1


def hidden_branches(tree: Tree, root: Entry) -> str:
    """The mark that stands for the lighter branches of a root that has too many; or nothing."""
    n_hidden = len(children_of(tree, root.node)) - root.n_shown
    return (
        f"... {n_hidden:,} more branch{'es' * (n_hidden > 1)}" if n_hidden and root.n_shown else ""
    )


def _deepest_fit(tree: Tree, most_tips: int) -> int:
    depth, n_tips, level = 0, 1, [0]
    while level:
        families = [children for node in level if (children := children_of(tree, node))]
        n_tips += sum(map(len, families)) - len(families)
        if n_tips > most_tips:
            break
        depth, level = depth + 1, [child for children in families for child in children]
    return max(depth, 1)
