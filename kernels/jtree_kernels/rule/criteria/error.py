"""Misclassification: the cost is the weight outside the heaviest class."""

from __future__ import annotations

from jtree_kernels.rule.constants import EPSILON, HEAD, INADMISSIBLE, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import gain_of
from jtree_kernels.rule.criteria.labels import Labels
from jtree_kernels.rule.criteria.sums import add_entry, may_cut, prefixes_of
from jtree_kernels.rule.records import Bins, Judge, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, given, greater, or_one
from jtree_kernels.runtime.primitives import clear


class Error(Labels):
    def cost_of_mix(self, sums: Pointer, sign: int, other: Pointer) -> float:
        weight, wrong = sums[WEIGHT] + sign * other[WEIGHT], 0.0
        for output in range(or_one(self.outputs)):
            first, heaviest = HEAD + output * self.n_classes, 0
            for k in range(first, first + self.n_classes):
                heaviest = greater(heaviest, sums[k] + sign * other[k])
            wrong += weight - heaviest
        return wrong

    def bound_bins(
        self, judge: Judge, m: int, side: int, floor: float, bins: Bins, work: Work
    ) -> None:
        on_left, on_right, all_weight = bins.first, bins.second, work.whole[WEIGHT]
        for j in range(m + 1):
            bins.at_edge[j] = bins.inside[j] = judge.limits.cost
        for output in range(or_one(self.outputs)):
            clear(on_left, m + 1)
            clear(on_right, m + 1)
            for k in range(HEAD + output * self.n_classes, HEAD + (output + 1) * self.n_classes):
                prefix, extra, total = prefixes_of(bins, m, k, side, work)
                for j in range(m + 1):
                    on_left[j] = greater(on_left[j], float(prefix[j] + extra))
                    on_right[j] = greater(on_right[j], float(total - prefix[j] - extra))
            rounding = 4 * EPSILON * all_weight if given(self.weighted) else 0.0
            for j in range(m + 1):
                bins.at_edge[j] += on_left[j] + on_right[j] - all_weight + rounding
            for j in range(m):  # the bin's rows count on both sides
                bins.inside[j] += on_left[j + 1] + on_right[j] - all_weight + rounding

    def bound_cuts(
        self, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
    ) -> float:
        """The exact gain costs little more than any bound would."""
        left, top = work.trial, INADMISSIBLE
        for i in range(n_cuts):
            add_entry(self, left, work.units, run[i] & ID_MASK)
            out[i] = INADMISSIBLE
            if may_cut(judge, run, i, left[ROWS], left[WEIGHT], work.whole):
                out[i] = gain_of(self, judge, left, work.whole)
            top = greater(out[i], top)
        return top
