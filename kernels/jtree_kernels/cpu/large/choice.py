"""Turning the cuts found for a batch of large nodes into splits and surrogates."""

from __future__ import annotations

from jtree_kernels.contract import LEAF, SUBSET, Array, Record, TreeArrays
from jtree_kernels.cpu.large.histogram import Histograms
from jtree_kernels.cpu.large.search import Findings
from jtree_kernels.cpu.search.selection import accept, best_by_gain, best_by_ratio
from jtree_kernels.cpu.search.surrogates import keep_surrogates, open_agreement
from jtree_kernels.rule.constants import NONE_CHOSEN, UNLISTED
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Summary
from jtree_kernels.runtime.intrinsics import Pointer, at
from jtree_kernels.runtime.jit import inline, kernel


@inline
def _list_sides(sides: Pointer, n_levels: int, test: Record, listed: Array, start: int) -> int:
    end = start
    for level in range(n_levels):
        if sides[level] != UNLISTED:
            listed[end].level, listed[end].child = level, sides[level]
            end += 1
    test.levels_start, test.n_listed = start, end - start
    return end


@kernel
def choose_by_gain(n_slots: int, cuts: Array, slots: Array) -> None:
    for index in range(len(slots)):
        slots[index] = best_by_gain(cuts[index * n_slots :], n_slots)


@kernel
def choose_by_ratio(
    problem: Problem, nodes: Array, totals: Array, cuts: Array, slots: Array
) -> None:
    n_slots = len(problem.columns)
    for index in range(len(slots)):
        summary = Summary(nodes[index], None, None, at(totals, index * totals.shape[1]))
        slots[index] = best_by_ratio(problem, summary, cuts[index * n_slots :])


@kernel
def accept_splits(
    criterion: Criterion,
    problem: Problem,
    nodes: Array,
    totals: Array,
    histograms: Histograms,
    findings: Findings,
    slots: Array,
    tree: TreeArrays,
    n_listed: int,
    chosen: Array,
    gains: Array,
) -> int:
    """Write each node's split, its CUT and its gain; return how many levels are now listed."""
    for index in range(len(nodes)):
        if slots[index] == NONE_CHOSEN:
            continue
        chosen[index] = findings.cuts[index * histograms.n_slots + slots[index]]
        node, cut, record = nodes[index], chosen[index], tree.nodes[index]
        column, own = problem.columns[cut.feature], at(totals, index * totals.shape[1])
        if accept(problem, Summary(node, None, None, own), cut, record):
            gains[index] = in_own_terms(criterion, node, cut.gain) * problem.rule.common_weight
        if record.kind == SUBSET:
            sides = at(findings.sides, histograms.offsets[index, slots[index]])
            n_listed = _list_sides(sides, column.n_levels, record, tree.levels, n_listed)
    return n_listed


@kernel
def open_agreements(nodes: Array, tallies: Array, totals: Array) -> None:
    for index in range(len(nodes)):
        tally = at(tallies, index * tallies.shape[1])
        open_agreement(
            Summary(nodes[index], None, None, at(totals, index * totals.shape[1])), tally
        )


@kernel
def accept_surrogates(
    problem: Problem,
    totals: Array,
    histograms: Histograms,
    findings: Findings,
    tree: TreeArrays,
    n_listed: int,
) -> tuple[int, int]:
    """Return how many levels and surrogates are now listed."""
    n_surrogates = 0
    for index in range(len(tree.nodes)):
        record = tree.nodes[index]
        if record.kind == LEAF:
            continue
        cuts, own = findings.cuts[index * histograms.n_slots :], at(totals, index * totals.shape[1])
        keep_surrogates(problem, cuts, own, record, tree.surrogates, n_surrogates)
        for _ in range(record.n_surrogates):
            test = tree.surrogates[n_surrogates]
            if test.kind == SUBSET:
                sides = at(findings.sides, histograms.offsets[index, test.feature])
                n_levels = problem.columns[test.feature].n_levels
                n_listed = _list_sides(sides, n_levels, test, tree.levels, n_listed)
            n_surrogates += 1
    return n_listed, n_surrogates
