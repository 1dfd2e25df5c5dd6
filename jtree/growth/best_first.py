"""`max_leaf_nodes`: the best-first tree, from growth in batches.

Best-first growth reaches a split only after all its ancestors, so its priority is the least gain
on its path. Once enough splits of some priority are known, no split that gains less can be in the
tree, and growth stops there. The exact choice is then made among what was grown.
"""

from __future__ import annotations

import dataclasses
import heapq

import numpy as np

from jtree_kernels.contract import LEAF, Array, SplitRule, Splits, TreeArrays
from jtree_kernels.trees.structure import cut_back, impurity_falls

_ROUNDING = 1e-9  # between a gain as the search computed it and as the nodes' impurities give it


class LeafBudget:
    def __init__(self, max_leaves: int | None, rule: SplitRule) -> None:
        self._max_leaves, self.min_gain = max_leaves, rule.min_gain
        # Under the other policies the search's gain leaves out the missing rows, so it says
        # nothing certain of the fall in impurity by which splits are selected.
        self._stops_early = rule.missing == "learned"
        self._ceilings = np.full(1, np.inf)  # by provisional id: the parent's priority
        self._best = np.empty(0)  # the highest priorities so far

    def limit_depth(self, rule: SplitRule) -> SplitRule:
        if self._max_leaves is None:
            return rule
        return dataclasses.replace(rule, max_depth=min(rule.max_depth, self._max_leaves - 1))

    def note(self, ids: Array, splits: Splits, n_children: Array) -> None:
        """Take in a batch's splits, whose children get the next provisional ids."""
        if self._max_leaves is None or not self._stops_early:
            return
        priorities = splits.gains.copy()
        priorities[: len(ids)] = np.minimum(priorities[: len(ids)], self._ceilings[ids])
        for position, parent in enumerate(splits.descendants["parent"], len(ids)):
            priorities[position] = min(priorities[position], priorities[parent])
        self._ceilings = np.concatenate([self._ceilings, priorities.repeat(n_children)])
        n_splits = self._max_leaves - 1
        self._best = np.sort(np.concatenate([self._best, priorities[n_children > 0]]))[-n_splits:]
        if len(self._best) == n_splits:
            self.min_gain = max(self.min_gain, self._best[0] * (1 - _ROUNDING))

    def select(self, tree: TreeArrays) -> TreeArrays:
        nodes = tree.nodes
        if self._max_leaves is None or len(nodes) < 2 * self._max_leaves:
            return tree
        gains, first_child = impurity_falls(nodes), nodes["first_child"]
        is_split, keeps_split = nodes["kind"] != LEAF, np.zeros(len(nodes), np.bool_)
        frontier = [(-gains[0], 0)]  # among equal gains the lowest number, as in every fit
        for _ in range(self._max_leaves - 1):
            _, index = heapq.heappop(frontier)
            keeps_split[index] = True
            for child in (first_child[index], first_child[index] + 1):
                if is_split[child]:
                    heapq.heappush(frontier, (-gains[child], child))
        return cut_back(tree, keeps_split)[0]
