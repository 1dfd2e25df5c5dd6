"""A forest's trees as estimators, which are made only once they are asked for.

An estimator takes as much memory as a tree of fifty nodes, and prediction needs none.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jtree.ensembles.bundles import in_bundles, one_by_one
from jtree.ensembles.ensemble import Ensemble
from jtree.tree import Tree

MOST_IN_COMMON = 64  # attributes; or a small file could ask for a large dict in each of many trees


class Siblings(NamedTuple):
    """Estimators that differ in nothing but their trees and seeds."""

    model: Any  # fitted, but it has no `tree_` and its `random_state` is None
    random_states: list[Any]
    trees: list[Tree]

    @classmethod
    def of_one(cls, member: Any) -> Siblings:
        model = copy.copy(member)
        tree, random_state = vars(model).pop("tree_"), vars(model).get("random_state")
        return cls(_seeded(model, None), [random_state], [tree])

    def estimators(self) -> list[Any]:
        pairs = zip(self.trees, self.random_states, strict=True)
        return [_seeded(self.model._with_tree(tree), seed) for tree, seed in pairs]

    def bundled(self) -> Siblings:
        return self._replace(trees=one_by_one(in_bundles(self.trees)))


def _seeded(model: Any, random_state: Any) -> Any:
    if hasattr(model, "random_state"):  # a user may have added any kind of tree
        model.random_state = random_state
    return model


def is_same(one: Any, other: Any) -> bool:
    """In type as well: `max_features` means one thing by 1 and another by 1.0."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    if isinstance(one, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other)
    return isinstance(one, int | float | str) and one == other


def _can_share(one: Any, other: Any) -> bool:
    is_small = len(vars(one)) <= MOST_IN_COMMON
    return is_small and type(one) is type(other) and is_same(vars(one), vars(other))


def as_siblings(estimators: Iterable[Any]) -> list[Siblings]:
    groups: list[Siblings] = []
    for own in map(Siblings.of_one, estimators):
        if groups and _can_share(groups[-1].model, own.model):
            groups[-1].random_states.extend(own.random_states)
            groups[-1].trees.extend(own.trees)
        else:
            groups.append(own)
    return groups


class Members:
    """Groups of siblings until `listed` is read. From then on that list, which users may change."""

    _listed: list[Any]

    def __init__(self, groups: list[Siblings] | None) -> None:
        self._groups = groups
        self._ensemble = Ensemble([tree for group in groups or () for tree in group.trees])

    @classmethod
    def of_list(cls, estimators: list[Any]) -> Members:
        members = cls(None)
        members._listed = estimators
        return members

    @property
    def listed(self) -> list[Any]:
        vars(self).setdefault("_listed", self.on_loan())  # threads all get the first one's
        self._groups = None
        return self._listed

    def on_loan(self) -> list[Any]:
        """The estimators, which are not kept if they have to be made."""
        if (groups := self._groups) is None:
            return self._listed
        return [member for group in groups for member in group.estimators()]

    def groups(self) -> list[Siblings]:
        groups = self._groups
        return as_siblings(self._listed) if groups is None else groups

    def replaced_by(self, estimators: list[Any]) -> Members:
        """Listed only if these were, since a user may then hold some of them."""
        if self._groups is None:
            return Members.of_list(estimators)
        return Members([group.bundled() for group in as_siblings(estimators)])

    @property
    def ensemble(self) -> Ensemble:
        """Kept for as long as the trees are the same."""
        if self._groups is None:
            trees = [member.tree_ for member in self._listed]
            if self._ensemble.kept_trees != trees:
                self._ensemble = Ensemble(trees)
        return self._ensemble

    def __len__(self) -> int:
        return len(self._listed if self._groups is None else self._ensemble.kept_trees)
