"""Ordering a column's many levels by their targets, without showing any row its own.

On pure noise the best subset of k levels gains about 0.64 k variances, which beats most real
features. So a row trains on its level's mean among *other* rows. docs/levels.md has the rules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.folds import N_FOLDS, Powers, add_powers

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
    of_groups: Array  # float32: what the rows of each level and fold train on


class Scales(NamedTuple):
    """What all the rows' targets and weights are measured by."""

    n_classes: Sequence[int] | None
    origin: Array  # the first row's targets
    spread: float  # from there to a regression's farthest, so that fourth powers stay in range
    mean_weight: float

    @classmethod
    def of(cls, targets: Array, n_classes: Sequence[int] | None, mean_weight: float) -> Scales:
        """`targets` may be any rows that begin with the first and hold each output's extremes."""
        origin, spread = targets[0], 1.0
        if n_classes is None:
            ends = np.array([(output.min(), output.max()) for output in targets.T])
            spread = np.abs(ends - origin[:, None]).max() or 1.0
        return cls(n_classes, origin, spread, mean_weight)

    @property
    def has_indicators(self) -> bool:
        return self.n_classes is not None and max(self.n_classes) > 2

    @property
    def n_numbers(self) -> int:
        """Of a target as a vector: class indicators, or the outputs."""
        return sum(self.n_classes or ()) if self.has_indicators else len(self.origin)

    @property
    def width(self) -> int:
        return min(self.n_numbers, _MOST_COMPONENTS)


class Targets:
    """Some rows' targets as vectors. Weights are all positive.

    Past so many classes or outputs, several fall into one component, each with a size of its own.
    """

    def __init__(self, targets: Array, weights: Array | None, scales: Scales) -> None:
        self.weights = None if weights is None else weights / scales.mean_weight
        self._has_indicators, self._width = scales.has_indicators, scales.width
        if scales.n_classes is not None and self._has_indicators:
            self._outputs = targets.T + np.cumsum([0, *scales.n_classes[:-1]])[:, None]
        else:
            origin = scales.origin[:, None]
            self._outputs = np.subtract(targets.T, origin, dtype=np.float64, order="C")
            if scales.n_classes is None:
                self._outputs /= scales.spread
        numbers = np.arange(scales.n_numbers)
        self._components, self._sizes = numbers % self._width, np.cos(numbers // self._width)

    def along(self, direction: Array) -> Array:
        if self._width == 1:
            return self._outputs[0]
        factors = direction.take(self._components) * self._sizes
        if self._has_indicators:
            return reduce(np.add, map(factors.take, self._outputs))
        return reduce(np.add, map(np.multiply, factors, self._outputs))

    def add_by_level(self, sums: Array, levels: Array, number: int) -> None:
        """Add the output with this number to (levels, components), row after row."""
        output = self._outputs[number]
        which = output if self._has_indicators else number
        values = self._sizes.take(which) if self._has_indicators else self._sizes[which] * output
        values = values if self.weights is None else values * self.weights
        np.add.at(sums.reshape(-1), levels * self._width + self._components.take(which), values)


Step = Callable[[Any, Array, Targets], None]  # adds some rows, by their groups, to some sums


class LevelRows(NamedTuple):
    """One column's rows of positive weight, wherever they lie."""

    n_levels: int
    n_rows: int
    scales: Scales
    # Takes a step over the rows and returns the sums. These are floats, so the order must be kept.
    add_up: Callable[[Step, Any], Any]


def _add_powers(direction: Array | None, powers: Powers, groups: Array, targets: Targets) -> None:
    values = np.ones(1) if direction is None else targets.along(direction)
    add_powers(powers, groups, values, targets.weights)


def _add_by_level(number: int, sums: Array, groups: Array, targets: Targets) -> None:
    targets.add_by_level(sums, groups // N_FOLDS, number)


class _Likeness(NamedTuple):
    """How far rows of one level resemble each other, along one direction."""

    variance: float  # of the targets
    between: float  # of the levels' true means
    evidence: float  # `between` in standard errors, were the levels noise
    is_exact: bool = False  # all rows of a level have the same target


class _Levels:
    """One column's rows, by level and fold."""

    def __init__(self, rows: LevelRows) -> None:
        self._rows = rows
        self._fold_sizes, self.sizes, squared_weights, _ = self._sum_powers(None)
        self.n_present = int(np.count_nonzero(self.sizes))
        self._inverse_sizes = 1 / np.where(self.sizes > 0, self.sizes, np.inf)
        self._typical = squared_weights * self._inverse_sizes  # weight of a level's row

    def _sum_powers(self, direction: Array | None) -> list[Array]:
        """Of the targets along a direction, or else of ones. Gaps are left out."""
        zeros = Powers.zeros(self._rows.n_levels)
        by_fold, rest = self._rows.add_up(partial(_add_powers, direction), zeros)
        return [by_fold[:-1], *rest[:-1].T]

    def main_directions(self) -> Array:
        """Those in which the levels' targets differ most."""
        (n_levels, _, scales, add_up), is_present = self._rows, self.sizes > 0
        if scales.width == 1:
            return np.ones((1, 1))
        sums = np.zeros((n_levels + 1, scales.width))
        for number in range(len(scales.origin)):
            sums += add_up(partial(_add_by_level, number), np.zeros_like(sums))
        sums, sizes = sums[:-1][is_present], self.sizes[is_present, None]
        deviations = (sums - sizes * (sums.sum(axis=0) / sizes.sum())) / np.sqrt(sizes)
        # Not a matrix product, whose rounding depends on the number of threads.
        spreads, directions = np.linalg.eigh(np.einsum("li,lj->ij", deviations, deviations))
        return directions.T[spreads > 1e-9 * spreads[-1]][::-1][:_MOST_ORDERS]

    def centred_sums(self, direction: Array) -> tuple[Array, _Likeness]:
        """(levels, folds) sums of the targets less their mean, and what they say of the levels."""
        (by_fold, wvv, wwv, wwvv), total = self._sum_powers(direction), self.sizes.sum()
        mean = by_fold.sum() / total
        sums, variance = by_fold - mean * self._fold_sizes, wvv.sum() / total - mean**2
        if variance <= 1e-12 * mean**2:  # equal values, to within rounding
            return sums, _Likeness(0.0, 0.0, 0.0)
        own = wwvv - mean * (2 * wwv - mean * self._typical * self.sizes)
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
        return Order(scores, of_groups)

    def order_by_value(self) -> Order:
        """The levels as they are sorted. One that no row has is as a new one: missing."""
        ranks = np.where(self.sizes > 0, np.arange(len(self.sizes)), np.nan)
        scores = np.append(ranks, [np.nan, np.nan]).astype(np.float32)
        return Order(scores, np.delete(scores, -2).repeat(N_FOLDS))


def order_levels(rows: LevelRows, most_listed: int = _MOST_LISTED) -> list[Order] | None:
    """A column's orders, which are none if it tells nothing; None if subsets serve it better."""
    levels, n_rows = _Levels(rows), rows.n_rows
    may_be_listed = rows.n_levels <= min(most_listed, _MOST_LISTED)
    may_be_listed &= not are_identifiers(levels.n_present, n_rows)
    if may_be_listed and not are_many(levels.n_present, n_rows):
        return None
    if not levels.n_present:
        return []
    # The best of several directions stands out more by chance than a given one.
    least_evidence = _LEAST_EVIDENCE + np.sqrt(2 * (rows.scales.width - 1))
    orders: list[Order] = []
    stand_out = False
    for direction in levels.main_directions():
        sums, likeness = levels.centred_sums(direction)
        if likeness.evidence < least_evidence:
            break
        if not orders and (stand_out := levels.stand_out(likeness)):
            is_dominant = likeness.between >= _DOMINANT_SHARE * likeness.variance
            is_dense = levels.n_present <= min(n_rows / _FEWEST_ROWS, _MOST_DOMINANT)
            if may_be_listed and (likeness.is_exact or (is_dominant and is_dense)):
                return None
        orders.append(levels.order_by_mean(sums, likeness))
    # A mean differs from fold to fold, so it cannot tell a tree which level a row has.
    if stand_out or n_rows >= _COMMON * levels.n_present:
        orders.append(levels.order_by_value())
    return orders
