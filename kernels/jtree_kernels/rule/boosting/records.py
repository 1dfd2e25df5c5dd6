"""A boosting rule and a growing tree, in the form that kernels read."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.boosting.interface import BoostingRule, Examples, Objective

PLAN = np.dtype(
    [
        ("max_leaves", "i8"),
        ("max_depth", "i8"),
        ("min_rows", "i8"),
        ("row_bits", "i8"),  # hold any count of rows
        ("min_hessian", "f8"),
        ("l2", "f8"),
        ("learning_rate", "f8"),
        ("feature_share", "f8"),
        ("row_share", "f8"),
        ("gradient_unit", "f8"),
        ("hessian_unit", "f8"),
        ("level_prior", "f8"),
        ("weight_scale", "f8"),  # units per unit of the rows' weights; 0 if there are none
        ("is_monotonic", "i8"),  # some feature has a trend
        ("is_best_first", "i8"),  # or else every split that gains is made, in any order
    ]
)
# Rows, by which a level's step is shrunk before the levels are ordered. The best subset needs the
# plain order, which the second gives without a division by 0.
_LEVEL_PRIOR, _NO_PRIOR = 10.0, 2.0**-100

# Codes below `n_bins` stand for values, and `n_bins` itself for a gap.
FEATURE = np.dtype(
    [
        ("first_cell", "i8"),  # in a histogram
        ("first_edge", "i8"),
        ("n_bins", "i4"),
        ("gap_code", "i4"),  # the bin that gaps follow, or LEARNED_GAPS
        ("trend", "i4"),
        ("is_categorical", "i4"),
    ]
)
LEARNED_GAPS = -1
LEAST_FLOAT32 = 2.0**-126  # a GPU rounds smaller numbers to 0, so `needs_float64` assumes that

# Sums over rows are two int64s: the gradients' units, and the *mass*, which is the Hessians' units
# shifted left by `row_bits`, plus the count. So one vector addition serves all three.
GRADIENT, MASS, CELL = range(3)

SET_WORDS = 4  # a bit for each code
BEST_CUT = np.dtype(
    [
        ("gain", "f8"),  # in units; 0 if there is no cut
        ("left_gradient", "i8"),
        ("left_mass", "i8"),
        ("feature", "i8"),
        ("last_left", "i8"),  # code, for a threshold
        ("missing_child", "i8"),
        ("below", "f8"),  # if each value has a bin: the node's values on either side of a threshold
        ("above", "f8"),
        ("listed", "i8", SET_WORDS),  # for a subset: the levels that the node's rows have...
        ("on_right", "i8", SET_WORDS),  # ...and those of them that go right
    ]
)
GROWN = np.dtype(
    [
        ("gradient", "i8"),
        ("mass", "i8"),
        ("weight", "i8"),  # of a leaf's rows, if they have weights
        ("parent", "i8"),
        ("first_child", "i8"),
        ("depth", "i8"),
        ("seed", "i8"),  # follows from the path
        ("lowest", "f8"),  # the range that monotonic constraints leave for its step, in units
        ("highest", "f8"),
        ("value", "f8"),  # its step in the user's units, times the learning rate
        ("slot", "i8"),  # where the back end keeps its histogram
    ]
)


class Groups(NamedTuple):
    """Interaction constraints: group i is `members[starts[i]:starts[i + 1]]`."""

    starts: Array
    members: Array


def encode_groups(groups: list[list[int]]) -> Groups:
    starts = np.cumsum([0, *map(len, groups)], dtype=np.int64)
    return Groups(starts, np.fromiter(itertools.chain(*groups), np.int64))


def most_leaves(rule: BoostingRule, n_rows: int) -> tuple[int, bool]:
    """That a tree can have, and whether `max_leaves` is what limits them."""
    n_leaves = min(max(n_rows // rule.min_rows_leaf, 1), 2 ** min(rule.max_depth, 30))
    limit = rule.max_leaves or n_leaves
    return min(limit, n_leaves), limit < n_leaves


def encode_plan(rule: BoostingRule, examples: Examples) -> Record:
    n_rows, weight_scale = examples.n_trained, 0.0
    if examples.weights is not None:
        weight_scale = 2.0 ** min(1000, 61 - math.frexp(examples.weights[:n_rows].sum())[1])
    max_leaves, is_best_first = most_leaves(rule, n_rows)
    fields = (
        max_leaves,
        rule.max_depth,
        rule.min_rows_leaf,
        n_rows.bit_length(),
        rule.min_hessian,
        rule.l2,
        rule.learning_rate,
        rule.feature_share,
        rule.row_share,
        rule.objective.gradient_unit,
        rule.objective.hessian_unit,
        _LEVEL_PRIOR if rule.max_bins else _NO_PRIOR,
        weight_scale,
        rule.trends.any(),
        is_best_first,
    )
    return np.array([fields], PLAN)[0]


def set_units(plan: Record, objective: Objective) -> None:
    plan["gradient_unit"], plan["hessian_unit"] = objective.gradient_unit, objective.hessian_unit
