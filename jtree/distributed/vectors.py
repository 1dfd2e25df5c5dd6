"""Something for each row, in the table's partitions: targets, or weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jtree.distributed.workers import DaskWorkers
from jtree_kernels.contract import Array, Held
from jtree_kernels.runtime.forks import cached_property

Span = tuple[int, int]

_PAIRWISE_BLOCK = 128  # NumPy halves a sum of more values than this


class _Figures(NamedTuple):
    n_positive: int
    lightest: float  # of those
    heaviest: float
    whole_sum: float  # NaN unless it is exact, and so the same in any order


def _figures_of(weights: Array) -> _Figures:
    is_positive, total = weights > 0, float(weights.sum())
    lightest = float(weights.min(where=is_positive, initial=np.inf))
    is_whole = total == round(total, 0) and (weights == np.floor(weights)).all()
    heaviest = float(weights.max(initial=0))
    return _Figures(int(is_positive.sum()), lightest, heaviest, total if is_whole else np.nan)


def _halves(span: Span) -> tuple[Span, Span]:
    start, end = span
    middle = start + (end - start) // 16 * 8
    return (start, middle), (middle, end)


def _terms_in(whole: Span, first: int, values: Array) -> list[tuple[Span, Array]]:
    """What a partition adds to NumPy's pairwise sum: whole branches, and parts of two leaves."""

    def terms(span: Span) -> Iterator[tuple[Span, Array]]:
        start, end = span[0] - first, span[1] - first
        if start >= 0 and end <= len(values):
            yield span, values[start:end].sum(keepdims=True)
        elif end <= 0 or start >= len(values):
            return
        elif end - start <= _PAIRWISE_BLOCK:
            yield span, values[max(start, 0) : end]
        else:
            for half in _halves(span):
                yield from terms(half)

    return list(terms(whole))


def _positive(weights: Array) -> Array:
    return weights[weights > 0]


class Vector:
    """It has as much of an array's interface as the rules for weights use, with the same bits."""

    def __init__(self, workers: DaskWorkers, parts: list[Held], sizes: Array) -> None:
        self.workers, self.parts, self.sizes = workers, parts, sizes

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @property
    def starts(self) -> list[int]:
        return (self.sizes.cumsum() - self.sizes).tolist()

    def map(self, work: Callable[..., Array], *others: Vector) -> Vector:
        parts = self.workers.map(work, self.parts, *(other.parts for other in others))
        return Vector(self.workers, parts, self.sizes)

    def _apply(self, function: np.ufunc, other: Vector | float) -> Vector:
        if not isinstance(other, Vector):
            other = Vector(self.workers, [float(other)] * len(self.parts), self.sizes)
        return self.map(function, other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._apply(np.multiply, other)

    def __truediv__(self, other: float) -> Vector:
        return self._apply(np.divide, other)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return int(self.n_positive.sum()) if function is np.count_nonzero else NotImplemented

    @cached_property
    def _figures(self) -> _Figures:
        """With an array of the partitions' own in each field."""
        return _Figures(*np.transpose(self.workers.gather(_figures_of, self.parts)))

    @property
    def n_positive(self) -> Array:
        """By partition."""
        return np.asarray(self._figures.n_positive, np.int64)

    @property
    def lightest_positive(self) -> float:
        return float(np.min(self._figures.lightest))

    def min(self) -> float:
        return self.lightest_positive if (self.n_positive == self.sizes).all() else 0.0

    def max(self) -> float:
        return float(np.max(self._figures.heaviest))

    def sum(self) -> float:
        return self._sum

    def positive_sum(self) -> float:
        """`weights[weights > 0].sum()`, which rounds otherwise."""
        if self.min() > 0 or np.sum(self._figures.whole_sum) < 2**53:
            return self.sum()
        return Vector(self.workers, self.map(_positive).parts, self.n_positive).sum()

    @cached_property
    def _sum(self) -> float:
        if (total := np.sum(self._figures.whole_sum)) < 2**53:
            return total
        found: dict[Span, list[Array]] = {}
        for terms in self.workers.gather(
            partial(_terms_in, (0, len(self))), self.starts, self.parts
        ):
            for span, values in terms:
                found.setdefault(span, []).append(values)

        def add_up(span: Span) -> float:
            if span in found:
                return np.concatenate(found[span]).sum()
            left, right = _halves(span)
            return add_up(left) + add_up(right)

        return add_up((0, len(self)))
