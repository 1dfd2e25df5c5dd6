"""One tree as SQL: a CASE for whole rows, and a sum over the leaves for shared ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jtree.export.outline import outline
from jtree.export.splits import Condition, Split, children_of, split_at
from jtree.export.sql_columns import SqlColumns
from jtree.tree import Tree
from jtree_kernels.contract import Array

_LONGEST_BLEND = 2_000_000  # characters; DuckDB takes seconds to prepare as many
_OUTER_NESTING = 3  # what the sum, vote or link around a tree takes of a parser, in CASEs


def _plan_nesting(tree: Tree) -> tuple[list[int], list[int]]:
    """Per node: how deep its CASE nests, and which child continues that CASE.

    A CASE tries its WHENs in order, so one child of each split can go on in its parent's CASE.
    Choosing the one that nests deepest leaves a depth of log2(leaves) at most.
    """
    firsts, counts = tree.nodes["first_child"].tolist(), tree.nodes["n_children"].tolist()
    depths, lasts = [0] * len(firsts), [0] * len(firsts)
    for node in reversed(np.flatnonzero(counts).tolist()):
        below = depths[firsts[node] : firsts[node] + counts[node]]
        last = lasts[node] = len(below) - 1 - below[::-1].index(max(below))
        continued = below.pop(last)
        depths[node] = max(continued, 1 + max(below, default=0))
    return depths, lasts


class TreeWriter:
    def __init__(self, tree: Tree, columns: SqlColumns, n_terms: int = 0) -> None:
        """`n_terms` is the length of the sum that the tree is to stand in, if any."""
        self.tree, self.sql = tree, columns.sql
        inputs = np.union1d(tree.nodes["feature"][~tree.is_leaf], tree.arrays.surrogates["feature"])
        self.columns = {k: columns[k] for k in np.unique(tree.column_of_input[inputs]).tolist()}
        reads_times = any(column.reads_times for column in self.columns.values())
        self._most_nesting = self.sql.max_nested_cases - bool(n_terms) * _OUTER_NESTING
        self._most_nesting -= reads_times * self.sql.nesting_of_times
        self._n_terms = n_terms

    def value(self, values: Array, complete_rows: bool) -> str:
        """A row's element of `values`, which has one per node."""
        plain = self.cases(lambda leaf: self.sql.double(values[leaf]))
        if not self.tree.shares_rows or complete_rows:
            return plain
        return f"COALESCE({plain},\n{self.blends(values[:, None])[0]})"

    def label(self, shares: Array, labels: list[str], complete_rows: bool) -> str:
        """The label with a row's greatest share; `shares` are by node and label."""
        plain = self.cases(lambda leaf: labels[shares[leaf].argmax()])
        if not self.tree.shares_rows or complete_rows:
            return plain
        return f"COALESCE({plain},\n{self.sql.vote(self.blends(shares), labels)})"

    def _test(self, side: Condition) -> str:
        return self.columns[side.feature].test(side)

    def _is_placed(self, split: Split) -> str:
        """True where the split's own test picks a child."""
        if split.tests[0].levels is None:
            return self._test(Condition(split.feature))
        if any(test.negated for test in split.tests):
            return self._test(Condition(split.feature, levels=frozenset(), negated=True))
        levels = frozenset().union(*(test.levels or () for test in split.tests))
        return self._test(Condition(split.feature, levels=levels))

    def _fails(self, test: str) -> str:
        return f"({test}) IS NOT {self.sql.true}"

    def _takes(self, split: Split, child: int) -> str:
        """True just where a whole row goes to the child."""
        if split.surrogates:
            whens = " ".join(
                f"WHEN {self._test(side)} THEN {k}"
                for sides in (split.tests, *split.surrogates)
                for k, side in enumerate(sides)
            )
            return f"CASE {whens} ELSE {split.missing_child} END = {child}"
        if child == split.missing_child:
            return self._fails(self._test(split.tests[1 - child]))
        return self._test(split.tests[child])

    def cases(self, answer: Callable[[int], str]) -> str:
        """The answer of a row's leaf; NULL for a row that would be shared."""
        depths, lasts = _plan_nesting(self.tree)
        if depths[0] > (limit := self._most_nesting):
            raise ValueError(
                f"This tree needs CASE expressions nested {depths[0]} deep, but {self.sql.name} "
                f"can be relied on for {limit}. Prune the tree, or use another dialect."
            )
        parts: list[str] = []
        waiting: list[str | tuple[int, int]] = [(0, 0)]  # text, or a node and its nesting
        while waiting:
            item = waiting.pop()
            if isinstance(item, str):
                parts.append(item)
                continue
            node, nesting = item
            if not children_of(self.tree, node):
                parts.append(answer(node))
                continue
            margin = "\n" + "  " * (nesting + 1)
            items: list[str | tuple[int, int]] = ["CASE"]
            while children_of(self.tree, node):
                split, last = split_at(self.tree, node), lasts[node]
                if split.missing_child is None:
                    items.append(f"{margin}WHEN {self._fails(self._is_placed(split))} THEN NULL")
                for k, child in enumerate(split.children):
                    if k != last:
                        items += f"{margin}WHEN {self._takes(split, k)} THEN ", (child, nesting + 1)
                node = split.children[last]
            waiting += reversed([*items, f"{margin}ELSE {answer(node)}{margin[:-2]}END"])
        return "".join(parts)

    def blends(self, values: Any) -> list[str]:
        """For each column of `values`, the sum over leaves of the row's share times the value.

        The operations are the kernel's, in the kernel's order, so that even close votes agree.
        """
        tree, double = self.tree, self.sql.double
        depth = 2 * tree.max_depth
        if self.sql.nests_sums:
            depth += self._n_terms + np.count_nonzero(values[tree.is_leaf], axis=0).max()
        if depth > self.sql.max_operator_depth:
            raise self._too_large(f"nested {depth:,} deep")
        terms: list[list[str]] = [[] for _ in range(values.shape[1])]
        path: list[tuple[int, str]] = []  # the nodes down to this one, and a row's share of each
        length = 0
        for entry in outline(tree, None):
            del path[entry.depth :]
            share = double(1.0)
            if entry.split is not None:
                (parent, share), placed = path[-1], self._is_placed(entry.split)
                part, whole = (double(tree.nodes[k]["weight"]) for k in (entry.node, parent))
                share += (
                    f" * CASE WHEN {self._takes(entry.split, entry.child)} THEN 1"
                    f" WHEN {placed} THEN 0 ELSE {part} END"
                    f" / CASE WHEN {placed} THEN 1 ELSE {whole} END"
                )
            path.append((entry.node, share))
            for slot in () if entry.n_shown else np.flatnonzero(values[entry.node]):
                terms[slot].append(f"{share} * {double(values[entry.node, slot])}")
                if (length := length + len(share)) > _LONGEST_BLEND:
                    raise self._too_large(f"of over {_LONGEST_BLEND:,} characters")
        return [self.sql.total(each or [double(0.0)]) for each in terms]

    def _too_large(self, size: str) -> ValueError:
        return ValueError(
            f"Sharing rows between this tree's branches needs an expression {size}, which is past "
            f"the limit for {self.sql.name}. Prune the tree, or pass complete_rows=True to get "
            "NULL for the rows that would be shared."
        )
