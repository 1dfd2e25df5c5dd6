"""For surrogates: the classes are the primary split's two sides, and a third for neither.

Entries of the third count as no rows. `Limits.cost` is the weight of the heavier side.
"""

from __future__ import annotations

from jtree_kernels.rule.constants import HEAD, INADMISSIBLE, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import holds_counts
from jtree_kernels.rule.criteria.labels import Labels, add_up_counts
from jtree_kernels.rule.criteria.sums import may_cut, prefixes_of, weight_of
from jtree_kernels.rule.records import Bins, Entries, Judge, Work
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, greater, lesser, select
from jtree_kernels.runtime.jit import inline

NEITHER_SIDE = 2
LEFT, RIGHT = HEAD, HEAD + 1  # in the sums


@inline
def agreement_gain(lead: int, all_left: int, all_right: int, majority: float) -> float:
    """How much more weight a cut places as the primary split does than the majority rule.

    `lead` is by how much the primary's left side outweighs its right below the cut.
    """
    beyond = float(greater(all_right + lead, all_left - lead)) - majority
    return select(beyond > 0, beyond, INADMISSIBLE)


class Agreement(Labels):
    def is_binary(self) -> bool:
        return False

    def has_one_sum(self) -> bool:
        return False

    def complete_head(self, sums: Pointer, n: int) -> None:
        if holds_counts(self):
            add_up_counts(self, sums, n)
            for j in range(n):
                sums[ROWS * n + j] -= sums[(HEAD + NEITHER_SIDE) * n + j]

    def row_units(self, entries: Entries, i: int) -> int:
        return 1 if entries.targets[i] < NEITHER_SIDE else 0

    def has_row_units(self) -> bool:
        return True

    def target_units(self, target: float, centre: float, scale: float, weight: int) -> int:
        return lesser(target, NEITHER_SIDE)

    def predictions(self, judge: Judge, left: Pointer, whole: Pointer) -> tuple[float, float]:
        """How far the primary's right side leads on each side of the cut."""
        lead = left[RIGHT] - left[LEFT]
        return float(lead), float(whole[RIGHT] - whole[LEFT] - lead)

    def gain_of(self, judge: Judge, left: Pointer, whole: Pointer) -> float:
        return agreement_gain(
            left[LEFT] - left[RIGHT], whole[LEFT], whole[RIGHT], judge.limits.cost
        )

    def bound_bins(
        self, judge: Judge, m: int, side: int, floor: float, bins: Bins, work: Work
    ) -> None:
        lefts, _, all_left = prefixes_of(bins, m, LEFT, side, work)
        rights, _, all_right = prefixes_of(bins, m, RIGHT, side, work)
        for j in range(m + 1):
            bins.at_edge[j] = agreement_gain(
                lefts[j] - rights[j], all_left, all_right, judge.limits.cost
            )
        for j in range(m):
            bins.inside[j] = greater(
                agreement_gain(lefts[j + 1] - rights[j], all_left, all_right, judge.limits.cost),
                agreement_gain(lefts[j] - rights[j + 1], all_left, all_right, judge.limits.cost),
            )

    def with_slack(self, gain: float, slack: float) -> float:
        return gain

    def bound_cuts(
        self, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
    ) -> float:
        left, whole, units, top = work.trial, work.whole, work.units, INADMISSIBLE
        rows, weight, lead = left[ROWS], left[WEIGHT], left[LEFT] - left[RIGHT]
        for i in range(n_cuts):
            id = run[i] & ID_MASK
            rows, weight = rows + units.rows[id], weight + weight_of(self, units, id)
            lead += (1 - 2 * units.targets[id]) * units.rows[id] * weight_of(self, units, id)
            gain = agreement_gain(lead, whole[LEFT], whole[RIGHT], judge.limits.cost)
            out[i] = select(may_cut(judge, run, i, rows, weight, whole), gain, INADMISSIBLE)
            top = greater(out[i], top)
        return top
