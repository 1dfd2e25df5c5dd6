"""Turning the cuts found for a batch into its nodes' splits, surrogates and children."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, SUBSET, Array, Record, TreeArrays
from jtree_kernels.cpu.batch import Nodes, figures_of, row
from jtree_kernels.cpu.search.description import choose_scales, describe
from jtree_kernels.cpu.search.pairs import Search
from jtree_kernels.cpu.search.selection import (
    CHANGED,
    accept,
    best_by_gain,
    best_by_ratio,
    inherit,
    is_sound,
    settle_missing_child,
)
from jtree_kernels.cpu.search.surrogates import keep_surrogates, open_agreement
from jtree_kernels.rule.constants import BY_GAIN, COUNT, NONE_CHOSEN, UNLISTED, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.runtime.intrinsics import at, pointers
from jtree_kernels.runtime.jit import inline, kernel

COUNTS = np.dtype([(name, "i8") for name in ("levels", "surrogates", "children")])


class Adopted(NamedTuple):
    """A row per node, and the lists of their tests."""

    tree: TreeArrays
    cuts: Array  # the chosen ones
    gains: Array
    counts: Array  # one COUNTS


@kernel
def scale_nodes(criterion: Criterion, nodes: Nodes) -> None:
    for index in range(len(nodes.open)):
        choose_scales(criterion, Summary(nodes.open[index], *figures_of(nodes, index)))


@kernel
def describe_nodes(problem: Problem, nodes: Nodes, records: Array, values: Array) -> int:
    """Return how many may be split."""
    n_splittable = 0
    for index in range(len(nodes.open)):
        summary = Summary(nodes.open[index], *figures_of(nodes, index))
        describe(pointers(problem), summary, records[index], row(values, index))
        n_splittable += summary.node.splittable
    return n_splittable


@kernel
def choose_by_ratio(problem: Problem, nodes: Nodes, cuts: Array, slots: Array) -> None:
    for index in range(len(slots)):
        summary = Summary(nodes.open[index], *figures_of(nodes, index))
        slots[index] = best_by_ratio(
            pointers(problem), summary, cuts[index * len(problem.columns) :]
        )


@inline
def _list_sides(search: Search, index: int, slot: int, test: Record, out: Adopted) -> None:
    sides, counts = at(search.findings.sides, search.histograms.offsets[index, slot]), out.counts[0]
    test.levels_start = counts.levels
    for level in range(search.problem.columns[test.feature].n_levels):
        if sides[level] != UNLISTED:
            listed = out.tree.levels[counts.levels]
            listed.level, listed.child, counts.levels = level, sides[level], counts.levels + 1
    test.n_listed = counts.levels - test.levels_start


@kernel
def adopt_splits(search: Search, slots: Array, out: Adopted) -> tuple[int, int]:
    """Return the number of children so far, and of nodes in which no feature had a cut.

    Only those stay splittable. `slots` is read if the choice is by ratio.
    """
    problem, nodes = pointers(search.problem), search.nodes
    n_slots = search.histograms.features.shape[1]
    counts, n_unanswered = out.counts[0], 0
    for index in range(len(nodes.open)):
        node, cuts = nodes.open[index], search.findings.cuts[index * n_slots :]
        record = out.tree.nodes[index]
        if not node.splittable:
            continue
        slot = best_by_gain(cuts, n_slots) if problem.rule.selection == BY_GAIN else slots[index]
        node.splittable = slot == NONE_CHOSEN
        n_unanswered += node.splittable
        if node.splittable or not accept(
            problem, Summary(node, *figures_of(nodes, index)), cuts[slot], record
        ):
            continue
        out.cuts[index], gain = cuts[slot], cuts[slot].gain
        out.gains[index] = in_own_terms(problem.criterion, node, gain) * problem.rule.common_weight
        search.histograms.plans[index].signal = gain * node.n_entries / node.cost
        counts.children += record.n_children
        if record.kind == SUBSET:
            _list_sides(search, index, slot, record, out)
    return counts.children, n_unanswered


@kernel
def open_agreements(records: Array, tallies: Array, copies: Nodes) -> None:
    """Turn copies of the nodes into those in which surrogates are searched."""
    for index in range(len(records)):
        copies.open[index].splittable = records[index].kind != LEAF
        open_agreement(Summary(copies.open[index], *figures_of(copies, index)), row(tallies, index))


@kernel
def adopt_surrogates(search: Search, out: Adopted) -> None:
    problem, tree, counts = pointers(search.problem), out.tree, out.counts[0]
    for index in range(len(tree.nodes)):
        record, cuts = tree.nodes[index], search.findings.cuts[index * len(problem.columns) :]
        if record.kind == LEAF:
            continue
        totals = row(search.nodes.totals, index)
        keep_surrogates(problem, cuts, totals, record, tree.surrogates, counts.surrogates)
        for _ in range(record.n_surrogates):
            test, counts.surrogates = tree.surrogates[counts.surrogates], counts.surrogates + 1
            if test.kind == SUBSET:
                _list_sides(search, index, test.feature, test, out)


@kernel
def open_children(
    problem: Problem, nodes: Array, adopted: Adopted, tallies: Array, children: Array, shares: Array
) -> int:
    """Open the children from the final tallies; return how many entries they are to share."""
    n_opened, n_shared = 0, 0
    for index in range(len(nodes)):
        record, tally, known_weight = adopted.tree.nodes[index], row(tallies, index), 0
        if record.kind == LEAF:
            continue
        if not is_sound(problem.criterion, record.n_children, tally):
            raise RuntimeError(CHANGED)
        n_unplaced = tally[2 * record.n_children + COUNT]
        for number in range(record.n_children):
            known_weight += tally[2 * number + WEIGHT]
        for number in range(record.n_children):
            children[n_opened], n = nodes[index], tally[2 * number + COUNT]
            child, shares[n_opened] = children[n_opened], tally[2 * number + WEIGHT] / known_weight
            inherit(child, number, adopted.cuts[index], problem.trends[record.feature])
            child.id, child.parent, child.n_entries = number, index, n + n_unplaced if n else 0
            n_opened += 1
        settle_missing_child(problem.rule, record, tally)
        n_shared += n_unplaced
    return n_shared
