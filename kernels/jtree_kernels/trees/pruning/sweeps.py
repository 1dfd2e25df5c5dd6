"""Single passes up a tree. Children are numbered after their parents, so a loop is enough."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LEAF, Array
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.trees.structure import read_only

ROUNDING = 1e-12  # sums of risk or loss that are this close, relatively, are equal


@inline
def children_total(nodes: Array, index: int, amounts: Array) -> float:
    first, total = nodes[index].first_child, 0.0
    for child in range(first, first + nodes[index].n_children):
        total += amounts[child]
    return total


@kernel
def _note_parents(nodes: Array, parents: Array) -> None:
    for index in range(len(nodes)):
        for child in range(nodes[index].n_children):
            parents[nodes[index].first_child + child] = index


def find_parents(nodes: Array) -> Array:
    """Each node's parent; -1 for the root."""
    parents = np.full(len(nodes), -1, np.int32)
    _note_parents(read_only(nodes), parents)
    return parents


@kernel
def _subtract_children(nodes: Array, risks: Array, falls: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].kind != LEAF:
            fall = risks[index] - children_total(nodes, index, risks)
            if abs(fall) > ROUNDING * risks[index]:
                falls[index] = fall


def risk_falls(nodes: Array, risks: Array) -> Array:
    """Each split's risk less its children's; 0 at leaves and where only rounding is left."""
    falls = np.zeros(len(nodes))
    _subtract_children(nodes, risks, falls)
    return falls


@kernel
def _sum_subtrees(nodes: Array, totals: Array) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        totals[index] += children_total(nodes, index, totals)


def subtree_totals(nodes: Array, amounts: Array) -> Array:
    """The sum of `amounts` over each node and all below it."""
    totals = amounts.astype(np.float64)
    _sum_subtrees(nodes, totals)
    return totals


@kernel
def _compare_votes(nodes: Array, votes: Array, witnesses: Array, keeps_split: Array) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        witness = index if node.kind == LEAF else witnesses[node.first_child]
        for child in range(node.first_child + 1, node.first_child + node.n_children):
            if not _vote_alike(votes, witness, witnesses[child]):
                witness = -1
        witnesses[index] = witness
        # A monotonic constraint can make a node vote against all of its leaves.
        keeps_split[index] = not _vote_alike(votes, witness, index)


@inline
def _vote_alike(votes: Array, one: int, other: int) -> bool:
    alike = one >= 0 and other >= 0
    for output in range(votes.shape[1]):
        alike = alike and votes[one, output] == votes[other, output]
    return alike


def find_disagreements(nodes: Array, votes: Array) -> Array:
    """Whether any leaf below a node votes otherwise than the node, on any output."""
    witnesses = np.empty(len(nodes), np.int32)  # a leaf that speaks for all below a node, or -1
    keeps_split = np.empty(len(nodes), np.bool_)
    _compare_votes(nodes, votes, witnesses, keeps_split)
    return keeps_split
