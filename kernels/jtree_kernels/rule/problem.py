"""A SplitRule and a Sample, in the form that kernels read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import OPEN, Array, Batch, Record, Sample, SplitRule, Table
from jtree_kernels.rule.constants import BY_GAIN, SHARED_ROW
from jtree_kernels.rule.criteria import agreement_for, criterion_for
from jtree_kernels.rule.criteria.hooks import Criterion

# Rows are in units of ROWS, and weights exclude `common_weight`.
RULE = np.dtype(
    [
        ("max_depth", "i8"),
        ("min_rows_split", "i8"),
        ("min_rows_leaf", "i8"),
        ("min_weight_leaf", "f8"),
        ("min_gain", "f8"),
        ("min_gain_per_weight", "f8"),
        ("common_weight", "f8"),
        ("many_levels", "f8"),  # C4.5 leaves features with this many out of its average gain
        ("n_classes", "i8"),  # of the whole sample: a node's criterion may count only those present
        ("n_drawn", "i8"),
        ("max_surrogates", "i8"),
        ("missing", "i8"),
        ("selection", "i8"),
        ("multiway", "?"),
        ("random_cuts", "?"),
    ],
    align=True,
)
_SHARE_TOLERANCE = 1e-6  # shares that should add up to whole rows may fall this far short


class Problem(NamedTuple):
    """What stays the same throughout the growth of a tree."""

    criterion: Criterion
    rule: Record  # RULE
    columns: Array
    trends: Array  # int8 per feature
    max_levels: int


def pose_problem(
    table: Table, columns: Array, sample: Sample, rule: SplitRule, shares_rows: bool
) -> Problem:
    criterion = criterion_for(sample, rule, shares_rows)
    trends = np.zeros(table.n_features, np.int8) if rule.trends is None else rule.trends
    encoded = encode_rule(criterion, rule, sample, table)
    return Problem(criterion, encoded, columns, trends, int(table.n_levels.max()))


def agreement_problem(problem: Problem) -> Problem:
    """The search for surrogates takes every feature's best cut."""
    rule = problem.rule.copy()
    rule["n_drawn"], rule["random_cuts"], rule["selection"] = len(problem.columns), False, BY_GAIN
    return problem._replace(criterion=agreement_for(problem.criterion), rule=rule)


def encode_rule(criterion: Criterion, rule: SplitRule, sample: Sample, table: Table) -> Record:
    def rows(count: float) -> int:
        unit = SHARED_ROW if criterion.shares else 1
        return max(0, math.ceil((count - _SHARE_TOLERANCE) * unit))

    min_weight = rule.min_weight_leaf / sample.common_weight
    if not criterion.weighted and sample.common_weight == 1 and rule.selection != "c45":
        min_weight = math.ceil(min_weight)  # plain counts need no tolerance for rounding
    many_levels = 0.3 * (rule.n_root_rows or len(sample.targets))
    fields = (
        rule.max_depth,
        rows(max(rule.min_rows_split, 2 * rule.min_rows_leaf)),
        rows(rule.min_rows_leaf),
        min_weight,
        rule.min_gain / sample.common_weight,
        rule.min_gain_per_weight,
        sample.common_weight,
        np.inf if table.n_levels.min() >= many_levels else many_levels,
        sample.n_classes,
        rule.max_features or table.n_features,
        rule.max_surrogates,
        ("learned", "surrogate", "fractional").index(rule.missing),
        ("gain", "gain_ratio", "c45").index(rule.selection),
        rule.multiway,
        rule.random_cuts,
    )
    return np.array([fields], RULE)[0]


def root_batch(criterion: Criterion, sample: Sample, rule: SplitRule, entries: object) -> Batch:
    n_rows, n_outputs = sample.targets.shape
    root = np.zeros(1, OPEN)
    node = root[0]
    node["n_entries"], node["end"], node["seed"] = n_rows, n_rows, rule.seed
    node["lowest"], node["highest"] = -np.inf, np.inf
    node["weight_scale"] = 1.0
    if criterion.weighted:  # a first scale, only to measure the weight by
        weight = n_rows if sample.weights is None else sample.weights.sum()
        node["weight_scale"] = 2.0 ** min(1000, 60 - math.frexp(weight)[1])
    return Batch(root, np.zeros((1, n_outputs)), entries)


def resumed_batch(nodes: Batch, entries: object) -> Batch:
    """Nodes from elsewhere as roots, numbered from 0. Their entries lie one after the other."""
    roots = nodes.open.copy()
    roots["id"] = roots["parent"] = np.arange(len(roots))
    roots["end"] = roots["n_entries"].cumsum()
    roots["start"] = roots["end"] - roots["n_entries"]
    return Batch(roots, nodes.centres.copy(), entries)


def grove_batch(root: Batch, seeds: Sequence[int], sizes: Array) -> Batch:
    """A copy of the root for each tree. Their entries lie one after the other."""
    roots = root.take(np.zeros(len(seeds), np.intp))
    nodes, ends = roots.open, np.cumsum(sizes)
    nodes["id"], nodes["seed"] = np.arange(len(seeds)), seeds
    nodes["n_entries"], nodes["start"], nodes["end"] = sizes, ends - sizes, ends
    return roots
