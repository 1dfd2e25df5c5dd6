"""Breiman's weakest-link pruning: the subtrees that minimise risk + alpha x leaves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree.tree import Tree
from jtree_kernels.contract import Array
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.trees.pruning.sizes import best_of_size
from jtree_kernels.trees.pruning.sweeps import risk_falls
from jtree_kernels.trees.pruning.weakest_link import TIE, cap_by_parents, form_links


class Path(NamedTuple):
    """Nested subtrees, largest first, each with the least alpha that selects it."""

    alphas: Array
    risks: Array
    n_leaves: Array


class WeakestLinks:
    """The alpha at which each split of a tree is cut.

    `risks` has each node's cost as a leaf; it and alpha are divided by the tree's weight here.
    Splits that save nothing go at an alpha of 0 if `cuts_at_zero`, and just above it otherwise.
    """

    def __init__(self, tree: Tree, risks: Array, cuts_at_zero: bool) -> None:
        self.tree, self._cuts_at_zero = tree, cuts_at_zero
        self._risks = risks / tree.weighted_n_node_samples[0]
        self._falls = risk_falls(tree.nodes, self._risks)
        self._links = form_links(tree.nodes, self._falls)

    @cached_property
    def _steps(self) -> tuple[Array, Array, Array]:
        """The links in the order of cutting: their nodes, slopes and numbers of leaves."""
        tops = np.flatnonzero(self._links["n_leaves"])
        links = self._links.take(tops)
        order = links["slope"].argsort()
        slopes = links["slope"].take(order)
        # Rounding must not order equal links: they go depth first, as in scikit-learn.
        is_tied = np.diff(slopes) <= TIE * np.abs(slopes[:-1])
        tied = np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
        if len(tied):
            groups = np.append(0, np.cumsum(~is_tied))[tied]
            depth_first = self.tree.nodes["first_child"][tops[order[tied]]]
            order[tied] = order[tied][np.argsort(groups << 32 | depth_first)]
            slopes[tied] = slopes[tied][np.searchsorted(groups, groups, "right") - 1]
        return tops.take(order), slopes, links["n_leaves"].take(order)

    @cached_property
    def every_step(self) -> Path:
        """The whole tree, then what is left after each link: equal links repeat an alpha."""
        _, slopes, n_leaves = self._steps
        least_risk = self._risks.sum(where=self.tree.is_leaf)
        return Path(
            np.append(0.0, np.maximum(slopes, 0)),
            np.append(least_risk, slopes * n_leaves).cumsum(),
            np.append(self.tree.n_leaves, -n_leaves).cumsum(),
        )

    @cached_property
    def path(self) -> Path:
        """Each tree that `at` can return for one of the alphas, which start at 0 and all differ."""
        alphas = self.every_step.alphas
        chosen = np.flatnonzero(np.append(alphas[1:] > alphas[:-1], True))
        if not self._cuts_at_zero:
            chosen[0] = 0
        return Path(*(column.take(chosen) for column in self.every_step))

    def _cut_up_to(self, alphas: Array) -> Array:
        """The steepest slope that each alpha cuts."""
        return np.where(self._cuts_at_zero | (alphas > 0), alphas * (1 + TIE), -np.inf)

    def at(self, alpha: float) -> Tree:
        """The smallest subtree of least cost."""
        # An absorbed link is steeper than the one that took it in, so it falls with that one.
        return self.tree.cut_back(self._links["slope"] > self._cut_up_to(np.float64(alpha)))

    def lifetimes(self, alphas: Array) -> Array:
        """For each node, under how many of these ascending alphas it is still split."""
        lifetimes = np.searchsorted(self._cut_up_to(alphas), self._links["slope"])
        cap_by_parents(self.tree.nodes, lifetimes)
        return lifetimes

    def of_size(self, n_leaves: int) -> Tree:
        """The subtree of least risk among those with exactly this many leaves."""
        if n_leaves > self.tree.n_leaves:
            raise ValueError(f"n_leaves is {n_leaves}, but the tree has only {self.tree.n_leaves}.")
        tops, slopes, _ = self._steps
        n_steps = np.count_nonzero(self.every_step.n_leaves > n_leaves)
        if self.every_step.n_leaves[n_steps] == n_leaves:
            keeps_split = np.ones(self.tree.node_count, np.bool_)
            keeps_split[tops[:n_steps]] = False
        else:
            keeps_split = best_of_size(self.tree.nodes, self._falls, n_leaves, slopes[n_steps - 1])
        return self.tree.cut_back(keeps_split)
