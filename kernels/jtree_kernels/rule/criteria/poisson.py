"""Poisson deviance, on the sums of squared error and with its bounds."""

from __future__ import annotations

from jtree_kernels.rule.arithmetic import information, log_ratio
from jtree_kernels.rule.constants import HEAD, INADMISSIBLE, TINY, WEIGHT
from jtree_kernels.rule.criteria.means import DEVIANCE, Means
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.rule.records import TARGETS, Judge, Summary
from jtree_kernels.runtime.intrinsics import Pointer, greater, nearest, or_one
from jtree_kernels.runtime.jit import inline


@inline
def _side_term(side_sum: int, side_weight: int, mean: float, offset: float) -> float:
    total = side_sum + offset * side_weight
    return total * log_ratio(total, (mean + offset) * side_weight, side_sum - mean * side_weight)


class Poisson(Means):
    def target_units(self, target: float, centre: float, scale: float, weight: int) -> int:
        # A side may not sum to zero, so a positive count must not round to it.
        return greater(nearest((target - centre) * scale * weight), 1 if target > centre else 0)

    def deviance_units(self, target: float, top: float, capacity: float) -> int:
        """u log(1/u), where u is the target over the node's highest."""
        return nearest(information(target, top - target) / greater(top, TINY) * capacity)

    def output_cost(self, summary: Summary, output: int, mean: float) -> float:
        node, totals, top = summary.node, summary.totals, summary.extent[TARGETS + 2 * output]
        deviance = totals[sums_width(self) + 2 * output + DEVIANCE] * node.square_scale * top
        own = totals[WEIGHT] * mean * log_ratio(top, mean, top - mean)
        # The least cost is the rounding of the two terms: it keeps the grid from collapsing.
        return greater(own - deviance, own * 2.0**-48) * node.target_scale

    def gain_of(self, judge: Judge, left: Pointer, whole: Pointer) -> float:
        gain = 0.0
        for output in range(or_one(self.outputs)):
            k, offset = HEAD + 2 * output, judge.centres[output] * judge.node.target_scale
            if offset == 0 and (left[k] == 0 or left[k] == whole[k]):
                return INADMISSIBLE  # a prediction of zero has an infinite loss
            mean, right_weight = whole[k] / whole[WEIGHT], whole[WEIGHT] - left[WEIGHT]
            on_left = _side_term(left[k], left[WEIGHT], mean, offset)
            gain += on_left + _side_term(whole[k] - left[k], right_weight, mean, offset)
        return greater(gain, 0.0)

    def cancelling_in_gains(self, totals: Pointer, cost: float) -> float:
        """The sides' terms cancel to first order, but not their rounding: 2^-46 of the sum."""
        total = 0.0
        for output in range(or_one(self.outputs)):
            total += totals[HEAD + 2 * output]
        return 16 * total * total / cost if cost > 0 else 0.0

    def gain_per_squared_error(self, judge: Judge, whole: Pointer, output: int) -> float:
        """From log x <= x - 1. About twice the gain."""
        offset = judge.centres[output] * judge.node.target_scale
        mean = offset + whole[HEAD + 2 * output] / whole[WEIGHT]
        return 1.0 / mean if mean > 0 else 0.0
