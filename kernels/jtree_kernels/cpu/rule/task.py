"""What is being learned, as a type: kernels are compiled for exactly the case at hand."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import OPEN, Array, Batch, Record, Sample, SplitRule, Table
from jtree_kernels.runtime.intrinsics import or_one
from jtree_kernels.runtime.jit import by_type, inline, variant
from jtree_kernels.runtime.recycling import recycled


class Task(NamedTuple):
    """None in a field is a different type, so what it switches off is not compiled in."""

    n_classes: int
    outputs: int | None  # None for one
    weighted: bool | None
    shares: bool | None  # rows are shared between children; implies `weighted`


class Gini(Task): ...


class Entropy(Task): ...


class Error(Task): ...


class Agreement(Task):
    """Finding surrogates. The classes are the primary split's sides, and a third for neither."""


class SquaredError(Task): ...


class Poisson(Task): ...


class AbsoluteError(Task): ...


REGRESSION = (SquaredError, Poisson, AbsoluteError)
_TASKS = {
    "gini": Gini,
    "entropy": Entropy,
    "error": Error,
    "squared_error": SquaredError,
    "poisson": Poisson,
    "absolute_error": AbsoluteError,
}

# The sums over a set of rows are int64s: these two, then for each output its class weights or
# its SUM and SQUARES of scaled targets.
ROWS, WEIGHT, SLOTS = range(3)
SUM, SQUARES = range(2)
SHARED_ROW = 2**30  # what a whole row adds to ROWS where rows are shared; otherwise it adds 1
CAPACITY = 2.0**61  # of a sum, leaving room for rounding


@by_type
def is_regression(task: Task) -> bool:
    return False


@variant(is_regression, *REGRESSION)
def _(task: Task) -> bool:
    return True


@inline
def sums_width(task: Task) -> int:
    return SLOTS + or_one(task.outputs) * (2 if is_regression(task) else task.n_classes)


def width_of(task: Task) -> int:
    """`sums_width`, for Python."""
    return SLOTS + (task.outputs or 1) * (task.n_classes or 2)


def task_for(sample: Sample, rule: SplitRule, shares_rows: bool) -> Task:
    n_outputs = sample.targets.shape[1]
    return _TASKS[rule.criterion](
        sample.n_classes,
        n_outputs if n_outputs > 1 else None,
        sample.weights is not None or shares_rows or None,
        shares_rows or None,
    )


LEARNED, SURROGATES, FRACTIONAL = range(3)
BY_GAIN, BY_RATIO, BY_C45 = range(3)

# A SplitRule as kernels read it. Rows are in units of ROWS, and weights exclude `common_weight`.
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
        ("n_classes", "i8"),  # of the whole sample: a node's task may count only those present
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


def encode_rule(task: Task, rule: SplitRule, sample: Sample, table: Table) -> Record:
    def rows(count: float) -> int:
        return max(0, math.ceil((count - _SHARE_TOLERANCE) * (SHARED_ROW if task.shares else 1)))

    min_weight = rule.min_weight_leaf / sample.common_weight
    if not task.weighted and sample.common_weight == 1 and rule.selection != "c45":
        min_weight = math.ceil(min_weight)  # plain counts need no tolerance for rounding
    many_levels = 0.3 * len(sample.targets)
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


class Entries(NamedTuple):
    """Rows in the order of their nodes. Arrays that the task does not use are empty."""

    rows: Array  # int32
    targets: Array  # (entries, outputs)
    weights: Array  # shares included
    shares: Array

    @classmethod
    def of_sample(cls, task: Task, sample: Sample) -> Entries:
        n = len(sample.targets)
        rows = np.arange(n, dtype=np.int32) if sample.rows is None else sample.rows
        shares = np.ones(n if task.shares else 0)
        return cls(
            rows, sample.targets, shares if sample.weights is None else sample.weights, shares
        )

    def blank(self, n: int) -> Entries:
        """Room for `n` entries of the same kind."""
        n = max(n, 1)  # so that an array in use is never taken for an empty one
        return Entries(*(recycled((n if len(a) else 0, *a.shape[1:]), a.dtype) for a in self))


def root_batch(task: Task, sample: Sample, rule: SplitRule, entries: object) -> Batch:
    n_rows, n_outputs = sample.targets.shape
    root = np.zeros(1, OPEN)
    node = root[0]
    node["end"], node["seed"] = n_rows, rule.seed
    node["lowest"], node["highest"] = -np.inf, np.inf
    node["weight_scale"] = 1.0
    if task.weighted:  # a first scale, only to measure the weight by
        weight = n_rows if sample.weights is None else sample.weights.sum()
        node["weight_scale"] = 2.0 ** min(1000, 60 - math.frexp(weight)[1])
    return Batch(root, np.zeros((1, n_outputs)), entries)
