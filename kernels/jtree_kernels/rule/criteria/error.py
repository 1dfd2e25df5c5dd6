"""Misclassification: the cost is the weight outside the heaviest class.

In most nodes no cut lowers it. If those cuts tied, the lowest threshold would win, and the tree
would shed one row at a time. So they get the lowest grades, one for each octave of their Gini gain.
"""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.rule.arithmetic import exponent_of
from jtree_kernels.rule.constants import EPSILON, HEAD, INADMISSIBLE, ROWS, TIE_GRADES, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, cost_of_mix, gain_of
from jtree_kernels.rule.criteria.labels import Labels
from jtree_kernels.rule.criteria.sums import add_entry, cost_of, may_cut, prefixes_of, sums_width
from jtree_kernels.rule.records import Bins, Judge, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, given, greater, lesser, or_one
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.primitives import clear


@inline
def _gini_gain(criterion: Criterion, left: Pointer, whole: Pointer) -> float:
    w_left, w_right, squares = float(left[WEIGHT]), float(whole[WEIGHT] - left[WEIGHT]), 0.0
    for k in range(HEAD, sums_width(criterion)):
        spread = float(left[k]) * w_right - float(whole[k] - left[k]) * w_left
        squares += spread * spread
    return squares / (w_left * w_right * float(whole[WEIGHT]))


class Error(Labels):
    def cost_of_mix(self, sums: Pointer, sign: int, other: Pointer) -> float:
        weight, wrong = sums[WEIGHT] + sign * other[WEIGHT], 0.0
        for output in range(or_one(self.outputs)):
            first, heaviest = HEAD + output * self.n_classes, 0
            for k in range(first, first + self.n_classes):
                heaviest = greater(heaviest, sums[k] + sign * other[k])
            wrong += weight - heaviest
        return wrong

    def in_own_terms(self, node: Record, cost: float) -> float:
        """The lowest grades only rank cuts, and are no gain."""
        is_gain = cost > (TIE_GRADES + 1) * node.grid
        return cost / node.weight_scale / or_one(self.outputs) if is_gain else 0.0

    def gain_of(self, judge: Judge, left: Pointer, whole: Pointer) -> float:
        node, remaining = judge.node, cost_of(self, left) + cost_of_mix(self, whole, -1, left)
        gain = judge.limits.cost - remaining
        if gain >= TIE_GRADES * node.grid:
            return gain
        octave = exponent_of(_gini_gain(self, left, whole) / node.cost)
        return greater(gain, lesser(greater(TIE_GRADES + octave, 0), TIE_GRADES) * node.grid)

    def bound_bins(
        self, judge: Judge, m: int, side: int, floor: float, bins: Bins, work: Work
    ) -> None:
        """A side gains what another class leads the node's heaviest by."""
        on_left, on_right, whole = bins.first, bins.second, work.whole
        rounding = 4 * EPSILON * whole[WEIGHT] if given(self.weighted) else 0.0
        for j in range(m + 1):
            bins.at_edge[j] = TIE_GRADES * judge.node.grid
            bins.inside[j] = bins.at_edge[j]
        for output in range(or_one(self.outputs)):
            first = heaviest = HEAD + output * self.n_classes
            for k in range(first, first + self.n_classes):
                heaviest = k if whole[k] > whole[heaviest] else heaviest
            clear(on_left, m + 1)
            clear(on_right, m + 1)
            for k in range(first, first + self.n_classes):
                prefix, extra, total = prefixes_of(bins, m, k, side, work)
                for j in range(0 if k == heaviest else m + 1):
                    on_left[j] = greater(on_left[j], float(prefix[j] + extra))
                    on_right[j] = greater(on_right[j], float(total - prefix[j] - extra))
            prefix, extra, total = prefixes_of(bins, m, heaviest, side, work)
            for j in range(m + 1):
                own = prefix[j] + extra
                leads = greater(on_left[j] - own, 0.0) + greater(on_right[j] - (total - own), 0.0)
                bins.at_edge[j] += leads + rounding
            for j in range(m):  # the bin's other classes count on both sides, and this on neither
                leads = greater(on_left[j + 1] - (prefix[j] + extra), 0.0)
                leads += greater(on_right[j] - (total - prefix[j + 1] - extra), 0.0)
                bins.inside[j] += leads + rounding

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
