"""The one description of a split, from which every export works. It knows numbers, not words."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from jtree.estimators.base import BaseTree, TableEstimator
from jtree.tree import Tree
from jtree_kernels.contract import EVERY_CHILD, LEAF, MULTIWAY, THRESHOLD, Array, Record

# Whether a row that lacks the value meets a condition. Two conditions together give the earlier.
Missing = Literal["no", "surrogate", "fraction", "yes"]
_STRICTNESS = ("no", "surrogate", "fraction", "yes")


@dataclass(frozen=True, slots=True)
class Condition:
    """The values of one feature that take a branch, in the numbers of `jtree.table.schema`."""

    feature: int
    above: float | None = None
    at_most: float | None = None
    levels: frozenset[int] | None = None  # None for a feature that is split by order
    negated: bool = False  # every level but those, new ones too
    missing: Missing = "no"

    @property
    def admits_no_value(self) -> bool:
        return self.above == math.inf or (self.levels == frozenset() and not self.negated)

    def __and__(self, other: Condition) -> Condition:
        missing = min(self.missing, other.missing, key=_STRICTNESS.index)
        if self.levels is None or other.levels is None:
            above = max((b for b in (self.above, other.above) if b is not None), default=None)
            at_most = min((b for b in (self.at_most, other.at_most) if b is not None), default=None)
            return Condition(self.feature, above, at_most, missing=missing)
        if self.negated:
            levels = self.levels | other.levels if other.negated else other.levels - self.levels
        else:
            levels = self.levels - other.levels if other.negated else self.levels & other.levels
        negated = self.negated and other.negated
        return Condition(self.feature, levels=levels, negated=negated, missing=missing)


class Split(NamedTuple):
    feature: int
    children: range
    tests: tuple[Condition, ...]  # per child: the values that the split itself places there
    surrogates: tuple[tuple[Condition, ...], ...]  # the same for each surrogate, best first
    missing_child: int | None  # for rows that nothing places; None if they are shared by weight
    shares: list[float]  # if they are, each child's

    def branch(self, child: int) -> Condition:
        """The test, together with what becomes of rows that it cannot place."""
        test = self.tests[child]
        if self.surrogates:
            return replace(test, missing="surrogate")
        if self.missing_child is None:
            return replace(test, missing="fraction")
        if child != self.missing_child:
            return test
        if test.levels is None:
            return replace(test, missing="yes")
        # Levels that no training row brought here go with the missing values.
        other = self.tests[1 - child]
        return replace(other, negated=not other.negated, missing="yes")


def check_estimator(model: Any, caller: str) -> None:
    if not isinstance(model, TableEstimator):
        kind = type(model)
        raise TypeError(f"{caller} takes a jtree estimator, not {kind.__module__}.{kind.__name__}.")
    model._check_fitted()


def single_tree(model: Any, caller: str) -> Tree:
    check_estimator(model, caller)
    if model._ensemble.baseline is not None:
        raise TypeError(
            f"{caller} takes a single tree, but {type(model).__name__} is a sum of many. Pass one "
            "of its trees, such as model.get_tree(0)."
        )
    if not isinstance(model, BaseTree):
        raise TypeError(
            f"{caller} takes a single tree, but {type(model).__name__} is a forest. Pass one of "
            "its trees, such as model.estimators_[0]."
        )
    return model.tree_


def children_of(tree: Tree, index: int) -> range:
    node = tree.nodes[index]
    first = int(node["first_child"])
    return range(first, first + int(node["n_children"]))


def count_descendants(tree: Tree, index: int) -> int:
    """Without visiting them: a finished tree numbers a node's descendants consecutively."""
    children = children_of(tree, index)
    start = children.start
    while splitting := [child for child in children if tree.nodes[child]["kind"] != LEAF]:
        children = children_of(tree, splitting[-1])
    return children.stop - start


def split_at(tree: Tree, index: int) -> Split:
    """The split of an inner node."""
    node, children = tree.nodes[index], children_of(tree, index)
    feature, missing_child = int(tree.column_of_input[node["feature"]]), int(node["missing_child"])
    if node["kind"] == MULTIWAY:
        tests = tuple(Condition(feature, levels=frozenset([k])) for k in range(len(children)))
    else:
        tests = _two_sides(tree, index, node)
    start = int(node["surrogates_start"])
    surrogates = tuple(
        _two_sides(tree, index, surrogate)[:: -1 if surrogate["flipped"] else 1]
        for surrogate in tree.arrays.surrogates[start : start + int(node["n_surrogates"])]
    )
    if missing_child != EVERY_CHILD:
        return Split(feature, children, tests, surrogates, missing_child, [])
    shares = tree.nodes["weight"][children.start : children.stop] / node["weight"]
    return Split(feature, children, tests, surrogates, None, shares.tolist())


def _levels_reaching(tree: Tree, index: int, column: int, n_levels: int) -> Array:
    """Which levels of a regularised column, and last a new one, no test above a node turns away."""
    reaches = np.ones(n_levels + 1, np.bool_)
    while index:
        child, index = index, tree.parents[index]
        node = tree.nodes[index]
        order = tree.order_of_input.get(int(node["feature"]))
        if order is not None and order.column == column:
            reaches &= ~order.sides(node["threshold"])[int(child == node["first_child"])]
    return reaches


def _sides_of_order(tree: Tree, index: int, test: Record) -> tuple[Condition, ...]:
    """A threshold on scores as sets of levels. Only levels that can reach the node are listed."""
    order = tree.order_of_input[int(test["feature"])]
    sides = order.sides(test["threshold"])
    sides &= _levels_reaching(tree, index, order.column, len(order.scores) - 2)

    def listing(child: int) -> Condition:
        return Condition(order.column, levels=frozenset(sides[child].nonzero()[0].tolist()))

    if math.isnan(order.of_new_level):  # it counts as missing, as in a subset
        return listing(0), listing(1)
    # No list can hold a new level, so its side is "not in" the other's. Else list the fewer.
    listed = int(sides[:, -1].argmin() if sides[:, -1].any() else sides.sum(axis=1).argmin())
    named = listing(listed)
    return (named, replace(named, negated=True))[:: -1 if listed else 1]


def _two_sides(tree: Tree, index: int, test: Record) -> tuple[Condition, ...]:
    """Of a node's own test or one of its surrogates."""
    feature = int(test["feature"])
    if feature in tree.order_of_input:
        return _sides_of_order(tree, index, test)
    if test["kind"] == THRESHOLD:
        threshold = float(test["threshold"])
        at_most = None if threshold == math.inf else threshold
        return Condition(feature, at_most=at_most), Condition(feature, above=threshold)
    start = int(test["levels_start"])
    listed = tree.arrays.levels[start : start + int(test["n_listed"])]
    return tuple(
        Condition(feature, levels=frozenset(listed["level"][listed["child"] == child].tolist()))
        for child in (0, 1)
    )
