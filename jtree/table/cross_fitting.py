"""Ordering a column's many levels by their targets, without showing any row its own.

On pure noise the best subset of k levels gains about 0.64 k variances, which beats most real
features. So a row trains on its level's mean among *other* rows. docs/levels.md has the rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.folds import N_FOLDS, group_rows, sum_powers

_MANY_LEVELS = 32
_FEWEST_IDENTIFIERS = 9  # a teaching table of a few rows may well have a level for each
_LEAST_EVIDENCE = 3.0  # standard errors by which rows of one level must resemble each other
_MOST_ORDERS = 3  # by mean target
_MOST_COMPONENTS = 32  # more classes or outputs are folded into so many
# Subsets beat any fixed order where the levels explain this share of the variance...
_DOMINANT_SHARE = 0.3
_CLEAR_RATIO = 5.0  # ...and this many times what chance would...
_FEWEST_ROWS = 6  # ...and have rows enough to reach most nodes...
_MOST_DOMINANT = 256  # ...and are no more than this.
_MOST_LISTED = 1024  # where they explain all of it: every node may list them
_COMMON = 100  # rows per level from which a tree can learn about each level by itself


def are_identifiers(n_levels: int, n_rows: int) -> bool:
    """Whether the levels hardly repeat."""
    return n_levels >= _FEWEST_IDENTIFIERS and 2 * n_levels > n_rows


def are_many(n_levels: int, n_rows: int) -> bool:
    return n_levels > _MANY_LEVELS or are_identifiers(n_levels, n_rows)


class Order(NamedTuple):
    scores: Array  # float32, from all rows, laid out as in a LevelOrder
    of_rows: Array  # float32: what each row trains on


class Targets:
    """The rows' targets as vectors: class indicators, or the outputs. Weights are all positive.

    Past so many classes or outputs, several fall into one component, each with a size of its own.
    """

    def __init__(self, targets: Array, n_classes: Sequence[int] | None, weights: Array | None):
        self.weights = None if weights is None else weights / weights.mean()
        self._has_indicators = n_classes is not None and max(n_classes) > 2
        if n_classes is not None and self._has_indicators:
            self._outputs = targets.T + np.cumsum([0, *n_classes[:-1]])[:, None]
            numbers = np.arange(sum(n_classes))
        else:
            self._outputs = np.subtract(targets.T, targets[:1].T, dtype=np.float64, order="C")
            if n_classes is None:  # so that fourth powers stay in range
                self._outputs /= max(self._outputs.max(), -self._outputs.min()) or 1.0
            numbers = np.arange(len(self._outputs))
        self.width = min(len(numbers), _MOST_COMPONENTS)
        self._components, self._sizes = numbers % self.width, np.cos(numbers // self.width)

    def _along(self, direction: Array) -> Array:
        factors = direction.take(self._components) * self._sizes
        if self._has_indicators:
            return reduce(np.add, map(factors.take, self._outputs))
        return reduce(np.add, map(np.multiply, factors, self._outputs))

    def _sum_by_level(self, codes: Array, n_levels: int) -> Array:
        """(levels, components). The code of a gap is `n_levels`."""
        sums, firsts = np.zeros((n_levels + 1) * self.width), codes * self.width
        for number, output in enumerate(self._outputs):
            which = output if self._has_indicators else number
            values = (
                self._sizes.take(which) if self._has_indicators else self._sizes[which] * output
            )
            values = values if self.weights is None else values * self.weights
            sums += np.bincount(firsts + self._components.take(which), values, len(sums))
        return sums.reshape(-1, self.width)[:-1]

    def main_directions(self, groups: Array, sizes: Array) -> Iterator[Array]:
        """The targets along the directions in which levels of these sizes differ most."""
        if self.width == 1:
            return iter(self._outputs)
        sums = self._sum_by_level(groups // N_FOLDS, len(sizes))[sizes > 0]
        sizes = sizes[sizes > 0, None]
        deviations = (sums - sizes * (sums.sum(axis=0) / sizes.sum())) / np.sqrt(sizes)
        # Not a matrix product, whose rounding depends on the number of threads.
        spreads, directions = np.linalg.eigh(np.einsum("li,lj->ij", deviations, deviations))
        return map(self._along, directions.T[spreads > 1e-9 * spreads[-1]][::-1][:_MOST_ORDERS])


class _Likeness(NamedTuple):
    """How far rows of one level resemble each other, along one direction."""

    variance: float  # of the targets
    between: float  # of the levels' true means
    evidence: float  # `between` in standard errors, were the levels noise
    is_exact: bool = False  # all rows of a level have the same target


class _Levels:
    """One column's rows, by level and fold."""

    def __init__(self, codes: Array, n_levels: int, weights: Array | None) -> None:
        self.groups, self._weights = group_rows(codes, n_levels), weights
        counts = sum_powers(self.groups, n_levels, np.ones(1), weights)
        self._fold_sizes, self.sizes = counts.by_fold, counts.wvv
        self.n_present = int(np.count_nonzero(self.sizes))
        self._inverse_sizes = 1 / np.where(self.sizes > 0, self.sizes, np.inf)
        self._typical = counts.wwv * self._inverse_sizes  # weight of a level's row; 1 without any

    def centred_sums(self, values: Array) -> tuple[Array, _Likeness]:
        """(levels, folds) sums of the values less their mean, and what they say of the levels."""
        powers, total = (
            sum_powers(self.groups, len(self.sizes), values, self._weights),
            self.sizes.sum(),
        )
        mean = powers.by_fold.sum() / total
        sums, variance = (
            powers.by_fold - mean * self._fold_sizes,
            powers.wvv.sum() / total - mean**2,
        )
        if variance <= 1e-12 * mean**2:  # equal values, to within rounding
            return sums, _Likeness(0.0, 0.0, 0.0)
        own = powers.wwvv - mean * (2 * powers.wwv - mean * self._typical * self.sizes)
        # Products of two different rows of a level. A level of one row has none, and says nothing.
        explained = sums.sum(axis=1) ** 2 * self._inverse_sizes
        products = (explained - own * self._inverse_sizes).sum()
        pairs = np.maximum(self.sizes - self._typical, 0)
        chance = variance * np.sqrt(2 * (self._typical**2 * pairs * self._inverse_sizes).sum())
        if not chance > 1e-6 * variance:
            return sums, _Likeness(variance, 0.0, 0.0)
        between = min(products / pairs.sum(), variance)
        is_exact = explained.sum() >= (1 - 1e-9) * variance * total
        return sums, _Likeness(variance, between, products / chance, is_exact)

    def stand_out(self, likeness: _Likeness) -> bool:
        """Whether the levels explain several times more than chance would have them."""
        by_chance = (likeness.variance - likeness.between) * self._typical.sum()
        return bool(likeness.between * self.sizes.sum() >= (_CLEAR_RATIO - 1) * by_chance)

    def order_by_mean(self, sums: Array, likeness: _Likeness) -> Order:
        """Each mean is shrunk towards 0, which is the overall mean, as far as it is uncertain."""
        typical = (self._typical * self.sizes).sum() / self.sizes.sum()
        prior = max(likeness.variance / likeness.between - 1, 1e-12) * typical
        totals, spread = sums.sum(axis=1), np.sqrt(likeness.variance)
        other_sizes = self.sizes[:, None] - self._fold_sizes
        of_groups = (totals[:, None] - sums) / (other_sizes + prior)
        means = totals / (self.sizes + prior)
        if likeness.is_exact:  # any other row of a level gives its mean, in whichever fold
            means = totals * self._inverse_sizes
            of_groups[:] = np.where(self.sizes > self._typical * (1 + 1e-9), means, 0)[:, None]
        of_groups = np.append(of_groups / spread, np.full(N_FOLDS, np.nan)).astype(np.float32)
        scores = np.append(means / spread, [0.0, np.nan]).astype(np.float32)
        return Order(scores, of_groups.take(self.groups))

    def order_by_value(self) -> Order:
        """The levels as they are sorted. One that no row has is as a new one: missing."""
        ranks = np.where(self.sizes > 0, np.arange(len(self.sizes)), np.nan)
        scores = np.append(ranks, [np.nan, np.nan]).astype(np.float32)
        return Order(scores, np.delete(scores, -2).repeat(N_FOLDS).take(self.groups))


def order_levels(
    codes: Array, n_levels: int, targets: Targets, most_listed: int = _MOST_LISTED
) -> list[Order] | None:
    """A column's orders, which are none if it tells nothing; None if subsets serve it better."""
    levels = _Levels(codes, n_levels, targets.weights)
    may_be_listed = n_levels <= min(most_listed, _MOST_LISTED)
    may_be_listed &= not are_identifiers(levels.n_present, len(codes))
    if may_be_listed and not are_many(levels.n_present, len(codes)):
        return None
    if not levels.n_present:
        return []
    # The best of several directions stands out more by chance than a given one.
    least_evidence = _LEAST_EVIDENCE + np.sqrt(2 * (targets.width - 1))
    orders: list[Order] = []
    stand_out = False
    for values in targets.main_directions(levels.groups, levels.sizes):
        sums, likeness = levels.centred_sums(values)
        if likeness.evidence < least_evidence:
            break
        if not orders and (stand_out := levels.stand_out(likeness)):
            is_dominant = likeness.between >= _DOMINANT_SHARE * likeness.variance
            is_dense = levels.n_present <= min(len(codes) / _FEWEST_ROWS, _MOST_DOMINANT)
            if may_be_listed and (likeness.is_exact or (is_dominant and is_dense)):
                return None
        orders.append(levels.order_by_mean(sums, likeness))
    # A mean differs from fold to fold, so it cannot tell a tree which level a row has.
    if stand_out or len(codes) >= _COMMON * levels.n_present:
        orders.append(levels.order_by_value())
    return orders
