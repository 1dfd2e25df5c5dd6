"""Boosting's second-order gain with an L2 penalty λ, on the sums of squared error.

A row's weight is its Hessian h and its target the step -g/h, so weighted squared error is that gain
for λ = 0. The penalty adds G²λ/(H(H + λ)) to a node's cost. H(H + λ) is superadditive, so by Cauchy
and Schwarz two children are charged at least as much as their parent: the gain is at most the fall
in squared error, whose bounds therefore hold.
"""

from __future__ import annotations

from typing import Any

from jtree_kernels.contract import Record
from jtree_kernels.rule.constants import HEAD, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.means import Means, SquaredError
from jtree_kernels.rule.records import Judge, Summary
from jtree_kernels.runtime.intrinsics import Pointer, greater, lesser
from jtree_kernels.runtime.jit import inline

_plain_evaluate = inline(Means.evaluate)
_plain_gain: Any = inline(SquaredError.gain_of)


@inline
def _damp(
    criterion: Criterion, node: Record, centre: float, total: int, weight: int
) -> tuple[float, float]:
    """The step of some rows, in the user's units, and what the penalty adds to their cost."""
    mean = centre * node.target_scale + total / weight
    kept = weight / (weight + criterion.l2 * node.weight_scale)
    return mean * kept / node.target_scale, mean * mean * weight * (1.0 - kept)


class DampedError(Means):
    """Not a SquaredError, whose shortcuts take the gain to be the fall in squared error."""

    in_own_terms = SquaredError.in_own_terms  # type: ignore[assignment]

    def evaluate(self, summary: Summary, values: Pointer) -> tuple[float, float]:
        (cost, cancelling), node, totals = (
            _plain_evaluate(self, summary, values),
            summary.node,
            summary.totals,
        )
        step, penalty = _damp(self, node, summary.centres[0], totals[HEAD], totals[WEIGHT])
        values[0] = lesser(greater(step, node.lowest), node.highest)
        return cost + penalty, cancelling + penalty

    def predictions(self, judge: Judge, left: Pointer, whole: Pointer) -> tuple[float, float]:
        node, centre = judge.node, judge.centres[0]
        on_right = _damp(self, node, centre, whole[HEAD] - left[HEAD], whole[WEIGHT] - left[WEIGHT])
        return _damp(self, node, centre, left[HEAD], left[WEIGHT])[0], on_right[0]

    def gain_of(self, judge: Judge, left: Pointer, whole: Pointer) -> float:
        node, centre = judge.node, judge.centres[0]
        on_left = _damp(self, node, centre, left[HEAD], left[WEIGHT])
        on_right = _damp(self, node, centre, whole[HEAD] - left[HEAD], whole[WEIGHT] - left[WEIGHT])
        price = on_left[1] + on_right[1] - _damp(self, node, centre, whole[HEAD], whole[WEIGHT])[1]
        return _plain_gain(self, judge, left, whole) - greater(price, 0.0)
