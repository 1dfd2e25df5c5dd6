"""Describing a node: its scales, value and impurity, and whether it may be split.

measure (rows) -> choose_scales -> add_up (rows) -> describe
"""

from __future__ import annotations

from jtree_kernels.contract import LEAF, NO_CHILD, Record
from jtree_kernels.rule.arithmetic import power_above
from jtree_kernels.rule.constants import CAPACITY, ROWS, SHARED_ROW, STALE, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    evaluate,
    in_own_terms,
    scale_targets,
    target_fill,
)
from jtree_kernels.rule.criteria.sums import set_cost
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import HEAVIEST, Summary
from jtree_kernels.runtime.intrinsics import Pointer, given, lesser
from jtree_kernels.runtime.jit import inline


@inline
def choose_scales(criterion: Criterion, summary: Summary) -> None:
    """Keep the parent's scales, which lets histograms be subtracted, while they are fine enough.

    The totals hold the node's WEIGHT on the inherited scale.
    """
    node, fill, weight = summary.node, 1.0, 0.0
    if given(criterion.weighted):
        n, units = node.n_entries, summary.totals[WEIGHT]
        weight = lesser((units + n) / node.weight_scale, n * summary.extent[HEAVIEST])
        fill = weight * node.weight_scale / CAPACITY
    node.rescaled = node.target_scale == 0 or not fill * target_fill(criterion, summary) >= STALE
    if node.rescaled:
        node.square_scale = node.target_scale = 1.0
        if given(criterion.weighted):
            node.weight_scale = CAPACITY / power_above(weight)
        scale_targets(criterion, summary)


@inline
def describe(problem: Problem, summary: Summary, record: Record, values: Pointer) -> None:
    """Write the node into the tree as a leaf, and note whether it may be split."""
    criterion, rule, node, totals = problem.criterion, problem.rule, summary.node, summary.totals
    cost, cancelling = evaluate(criterion, summary, values)
    set_cost(node, cost, cancelling)
    weight = totals[WEIGHT] / node.weight_scale
    make_leaf(record)
    record.impurity = in_own_terms(criterion, node, cost) / weight
    record.weight = weight * rule.common_weight
    record.n_rows = totals[ROWS] / (SHARED_ROW if given(criterion.shares) else 1)
    node.splittable = (
        (cost > 0) & (node.depth < rule.max_depth) & (totals[ROWS] >= rule.min_rows_split)
    )


@inline
def make_leaf(record: Record) -> None:
    record.threshold = record.impurity = record.weight = record.n_rows = 0.0
    record.first_child, record.kind = NO_CHILD, LEAF
    record.feature = record.levels_start = record.surrogates_start = 0
    record.n_children = record.n_listed = record.n_surrogates = 0
    record.missing_child = record.known_majority = record.needs_float64 = 0
