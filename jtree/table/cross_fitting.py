"""Ordering a column's many levels by their targets, without showing any row its own.

On pure noise the best subset of k levels gains about 0.64 k variances, which beats most real
features. So a row trains on its level's mean among *other* rows. docs/algorithms.md has the rules.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array

_MANY_LEVELS = 32
_FEWEST_IDENTIFIERS = 9  # a teaching table of a few rows may well have a level for each
_N_FOLDS = 5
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


class _Term(NamedTuple):
    """One output's part of the targets: each row adds a value to one component."""

    components: Array | int
    values: Array | float


def _class_term(labels: Array, first: int, n_classes: int) -> _Term:
    numbers = first + np.arange(n_classes)
    # Classes that fall into one component differ in size there.
    sizes = np.cos(numbers // _MOST_COMPONENTS)
    return _Term((numbers % _MOST_COMPONENTS).take(labels), sizes.take(labels))


def _draw_folds(n_rows: int) -> Array:
    """By a hash of the row's number, so that no order or period of the rows lines up with them."""
    mixed = np.arange(n_rows, dtype=np.uint32)
    for factor in 0x9E3779B1, 0x85EBCA77:
        mixed *= np.uint32(factor)
        mixed ^= mixed >> 15
    return ((mixed >> 16) * _N_FOLDS >> 16).astype(np.int8)


class Targets:
    """The rows' targets as vectors: class indicators, or the outputs. Weights are all positive."""

    def __init__(self, targets: Array, n_classes: Sequence[int] | None, weights: Array | None):
        self.weights = None if weights is None else weights / weights.mean()
        self.folds = _draw_folds(len(targets))
        if n_classes is None or max(n_classes) <= 2:
            values = targets - targets[0].astype(np.float64)
            values /= max(values.max(), -values.min()) or 1.0
            self._terms = [
                _Term(output % _MOST_COMPONENTS, column) for output, column in enumerate(values.T)
            ]
            width = len(self._terms)
        else:
            firsts = np.cumsum([0, *n_classes]).tolist()
            self._terms = list(map(_class_term, targets.T, firsts, n_classes))
            width = firsts[-1]
        self.width = min(width, _MOST_COMPONENTS)

    def main_directions(self, codes: Array, n_levels: int) -> list[Array]:
        """The targets along the directions in which the levels' means differ most."""
        if self.width == 1:
            return [self._terms[0].values]
        weights = 1.0 if self.weights is None else self.weights
        sums = sum(
            np.bincount(codes * self.width + places, values * weights, (n_levels + 1) * self.width)
            for places, values in self._terms
        )
        sums = np.reshape(sums, (-1, self.width))[:-1]
        sizes = np.bincount(codes, self.weights, n_levels + 1)[:-1]
        sums, sizes = sums[sizes > 0], sizes[sizes > 0, None]
        deviations = (sums - sizes * (sums.sum(axis=0) / sizes.sum())) / np.sqrt(sizes)
        # Not a matrix product, whose rounding depends on the number of threads.
        spreads, directions = np.linalg.eigh(np.einsum("li,lj->ij", deviations, deviations))
        directions = directions.T[spreads > 1e-9 * spreads[-1]][::-1][:_MOST_ORDERS]
        return [
            sum(each.take(places) * values for places, values in self._terms) for each in directions
        ]


class _Likeness(NamedTuple):
    """How far rows of one level resemble each other, along one direction."""

    variance: float  # of the targets
    between: float  # of the levels' true means
    evidence: float  # `between` in standard errors, were the levels noise
    is_exact: bool = False  # all rows of a level have the same target


class _Levels:
    """One column's rows, by level and fold. Gaps count as one more level, which no sum keeps."""

    def __init__(self, codes: Array, n_levels: int, targets: Targets) -> None:
        self.codes = np.minimum(codes.view(f"u{codes.itemsize}"), n_levels, dtype=np.intp)
        self._n_levels, self._weights = n_levels, targets.weights
        self._cells = self.codes * _N_FOLDS + targets.folds
        self._fold_sizes = self._sum_cells(self._weights)
        self._sizes = self._fold_sizes.sum(axis=1)
        self.n_present = int(np.count_nonzero(self._sizes))
        self._inverse_sizes = 1 / np.where(self._sizes > 0, self._sizes, np.inf)
        # The weight of a level's typical row, which is 1 without weights.
        squares = self._sizes if self._weights is None else self._sum_levels(self._weights**2)
        self._typical = squares * self._inverse_sizes

    def _sum_cells(self, values: Array | None) -> Array:
        sums = np.bincount(self._cells, values, (self._n_levels + 1) * _N_FOLDS)
        return sums.reshape(-1, _N_FOLDS)[:-1].astype(np.float64)

    def _sum_levels(self, values: Array) -> Array:
        return np.bincount(self.codes, values, self._n_levels + 1)[:-1]

    def _weighted(self, values: Array) -> Array:
        return values if self._weights is None else values * self._weights

    def centred_sums(self, values: Array) -> tuple[Array, _Likeness]:
        """(levels, folds) sums of the values less their mean, and what they say of the levels."""
        total, sums = self._sizes.sum(), self._sum_cells(self._weighted(values))
        mean = sums.sum() / total
        sums -= mean * self._fold_sizes
        squares = self._weighted(np.square(values - mean))
        own = self._sum_levels(self._weighted(squares))
        variance = (own if self._weights is None else self._sum_levels(squares)).sum() / total
        # Products of two different rows of a level. A level of one row has none, and says nothing.
        explained = sums.sum(axis=1) ** 2 * self._inverse_sizes
        products = (explained - own * self._inverse_sizes).sum()
        pairs = np.maximum(self._sizes - self._typical, 0)
        chance = variance * np.sqrt(2 * (self._typical**2 * pairs * self._inverse_sizes).sum())
        if not chance > 1e-6 * variance:
            return sums, _Likeness(variance, 0.0, 0.0)
        between = min(products / pairs.sum(), variance)
        is_exact = explained.sum() >= (1 - 1e-9) * variance * total
        return sums, _Likeness(variance, between, products / chance, is_exact)

    def stand_out(self, likeness: _Likeness) -> bool:
        """Whether the levels explain several times more than chance would have them."""
        by_chance = (likeness.variance - likeness.between) * self._typical.sum()
        return bool(likeness.between * self._sizes.sum() >= (_CLEAR_RATIO - 1) * by_chance)

    def order_by_mean(self, sums: Array, likeness: _Likeness) -> Order:
        """Each mean is shrunk towards 0, which is the overall mean, as far as it is uncertain."""
        typical = (self._typical * self._sizes).sum() / self._sizes.sum()
        prior = max(likeness.variance / likeness.between - 1, 1e-12) * typical
        totals, spread = sums.sum(axis=1), np.sqrt(likeness.variance)
        other_sizes = self._sizes[:, None] - self._fold_sizes
        of_cells = (totals[:, None] - sums) / (other_sizes + prior)
        means = totals / (self._sizes + prior)
        if likeness.is_exact:  # any other row of a level gives its mean, in whichever fold
            means = totals * self._inverse_sizes
            of_cells[:] = np.where(self._sizes > self._typical * (1 + 1e-9), means, 0)[:, None]
        of_cells = np.append(of_cells / spread, np.full(_N_FOLDS, np.nan)).astype(np.float32)
        scores = np.append(means / spread, [0.0, np.nan]).astype(np.float32)
        return Order(scores, of_cells.take(self._cells))

    def order_by_value(self) -> Order:
        """The levels as they are sorted. One that no row has is as a new one: missing."""
        ranks = np.where(self._sizes > 0, np.arange(self._n_levels), np.nan)
        scores = np.append(ranks, [np.nan, np.nan]).astype(np.float32)
        return Order(scores, scores.take(self.codes))


def order_levels(codes: Array, n_levels: int, targets: Targets) -> list[Order] | None:
    """A column's orders, which are none if it tells nothing; None if subsets serve it better."""
    levels = _Levels(codes, n_levels, targets)
    may_be_listed = n_levels <= _MOST_LISTED and not are_identifiers(levels.n_present, len(codes))
    if may_be_listed and not are_many(levels.n_present, len(codes)):
        return None
    if not levels.n_present:
        return []
    # The best of several directions stands out more by chance than a given one.
    least_evidence = _LEAST_EVIDENCE + np.sqrt(2 * (targets.width - 1))
    orders: list[Order] = []
    stand_out = False
    for values in targets.main_directions(levels.codes, n_levels):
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
