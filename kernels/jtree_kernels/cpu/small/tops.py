"""A bound on a whole list's best gain, at the least cost per entry.

Fully grown trees spend most of their time here. Only the list with the highest bound is then
likely to be scanned. The lists have no missing values.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.rule.impurity import INADMISSIBLE
from jtree_kernels.cpu.rule.sums import clear, weight_of
from jtree_kernels.cpu.rule.task import (
    SLOTS,
    WEIGHT,
    Entropy,
    Gini,
    SquaredError,
    Task,
    is_regression,
)
from jtree_kernels.cpu.rule.workspace import Work
from jtree_kernels.cpu.runs.screens import EPSILON, concentration
from jtree_kernels.cpu.runs.sorting import ID_MASK, keys_differ
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    bits_of,
    float_of,
    given,
    greater,
    lesser,
    select,
)
from jtree_kernels.runtime.jit import by_type, inline, variant

Cuts = tuple[int, bool]  # entries that each side needs; whether the list may have equal values


_NO_SCORE = -1
CONCENTRATION, MARGIN = range(2)  # the node's own; what covers a top's rounding
_LOOSEST = 1e-3  # of the cost: weights that need a wider margin leave the work to the screens


class Tops(NamedTuple):
    """What a node's lists share."""

    weights: Array  # by id
    deviations: Array  # by id: weight x (target, or being the second class, less the node's mean)
    factors: Array  # by position: 1 / (left rows x right rows)
    reciprocals: Array  # 1 / i
    shared: Array  # CONCENTRATION and MARGIN


@inline
def _has_one_sum(task: Task) -> bool:
    """Gini of two classes is twice the squared error of one's indicator."""
    return not given(task.outputs) and (is_regression(task) or task.n_classes == 2)


@inline
def _sum_of(task: Task, totals: Pointer) -> int:
    return totals[SLOTS if is_regression(task) else SLOTS + 1]


@inline
def _concentrate(task: Task, totals: Pointer, work: Work, tops: Tops) -> None:
    tops.shared[CONCENTRATION] = 0.0
    for label in range(0 if given(task.weighted) else task.n_classes):
        tops.shared[CONCENTRATION] += concentration(task, work, totals[SLOTS + label])


@by_type
def prepare_tops(
    task: Task, node: Record, totals: Pointer, ids: Pointer, n: int, work: Work, tops: Tops
) -> None:
    _concentrate(task, totals, work, tops)


@variant(prepare_tops, Gini, SquaredError)
def _(
    task: Task, node: Record, totals: Pointer, ids: Pointer, n: int, work: Work, tops: Tops
) -> None:
    if not _has_one_sum(task):
        _concentrate(task, totals, work, tops)
        return
    mean, lightest = _sum_of(task, totals) / totals[WEIGHT], totals[WEIGHT]
    for i in range(n):
        weight = weight_of(task, work, ids[i])
        amount = work.targets[ids[i]] * (1 if is_regression(task) else weight)
        tops.deviations[ids[i]] = amount - mean * weight
        if given(task.weighted):
            tops.weights[ids[i]], lightest = weight, lesser(weight, lightest)
        else:
            tops.factors[i] = tops.reciprocals[i + 1] * tops.reciprocals[n - 1 - i]
    # The running sums lose a little with each entry, which counts for most beside a light side.
    spread = totals[WEIGHT] / lightest
    tops.shared[MARGIN] = node.slack * (1 + math.sqrt(spread) * n / 8)
    if given(task.weighted):
        tops.shared[MARGIN] += node.cost * spread * n * 2 * EPSILON


@inline
def _lowest_group(run: Pointer, margin: int) -> int:
    """The greatest word that no cut has above it.

    Lists are read downwards as far as this, which skips the zeros of sparse features.
    """
    return run[margin - 1] | ID_MASK


@inline
def _is_open(run: Pointer, i: int, n: int, margin: int) -> bool:
    return keys_differ(run[i - 1], run[i]) & (i <= n - margin)


@inline
def _raise_top(top: int, score: float, is_open: bool) -> int:
    """On the bits of scores that are not negative: LLVM makes a branch of a choice of floats."""
    return greater(select(is_open, bits_of(score), _NO_SCORE), top)


@inline
def _top_by_one_sum(
    task: Task, node: Record, totals: Pointer, run: Pointer, cuts: Cuts, work: Work, tops: Tops
) -> float:
    n, twice, (margin, has_ties) = node.end - node.start, 1 if is_regression(task) else 2, cuts
    top, lowest, deviation, best = _NO_SCORE, _lowest_group(run, margin), 0.0, INADMISSIBLE
    if given(task.weighted):
        if tops.shared[MARGIN] > node.cost * _LOOSEST:
            return math.inf
        weight, all_weight, i = 0.0, float(totals[WEIGHT]), n - 1
        while run[i] > lowest:
            deviation += tops.deviations[run[i] & ID_MASK]
            weight += tops.weights[run[i] & ID_MASK]
            score = deviation * deviation / (weight * (all_weight - weight))
            top, i = _raise_top(top, score, _is_open(run, i, n, margin)), i - 1
        return INADMISSIBLE if top < 0 else float_of(top) * twice * all_weight + tops.shared[MARGIN]
    for i in range(n - 1, n - margin, -1):
        deviation += tops.deviations[run[i] & ID_MASK]
    if has_ties:
        i = n - margin
        while run[i] > lowest:
            deviation += tops.deviations[run[i] & ID_MASK]
            score = deviation * deviation * tops.factors[i - 1]
            top, i = _raise_top(top, score, keys_differ(run[i - 1], run[i])), i - 1
        best = best if top < 0 else float_of(top)
    else:
        for i in range(n - margin, margin - 1, -1):
            deviation += tops.deviations[run[i] & ID_MASK]
            best = greater(deviation * deviation * tops.factors[i - 1], best)
    return best if best < 0 else best * twice * n + tops.shared[MARGIN]


@by_type
def _purity(task: Task, work: Work, tops: Tops, concentrated: float, n_rows: int) -> float:
    """Minus a side's cost, but for a term that is the same for every cut."""
    return concentrated * tops.reciprocals[n_rows]


@variant(_purity, Entropy)
def _(task: Task, work: Work, tops: Tops, concentrated: float, n_rows: int) -> float:
    return concentrated - concentration(task, work, n_rows)


@by_type
def _rise(task: Task, work: Work, count: int) -> float:
    """What one more row adds to `concentration`: for Gini an integer, which adds up faster."""
    return 2 * count + 1


@variant(_rise, Entropy)
def _(task: Task, work: Work, count: int) -> float:
    return concentration(task, work, count + 1) - concentration(task, work, count)


@inline
def _top_by_counts(
    task: Task, node: Record, totals: Pointer, run: Pointer, cuts: Cuts, work: Work, tops: Tops
) -> float:
    if given(task.weighted) or given(task.outputs):
        return math.inf
    n, margin, top, counts = node.end - node.start, cuts[0], _NO_SCORE, work.trial
    clear(counts, task.n_classes)
    whole, lowest, i = tops.shared[CONCENTRATION], _lowest_group(run, margin), n - 1
    unsplit = _purity(task, work, tops, whole, n)
    gained = lost = 0 * _rise(task, work, 0)
    while run[i] > lowest:
        label = work.targets[run[i] & ID_MASK]
        count = counts[label]
        counts[label] = count + 1
        gained += _rise(task, work, count)
        lost += _rise(task, work, totals[SLOTS + label] - count - 1)
        score = _purity(task, work, tops, float(gained), n - i) - unsplit
        score += _purity(task, work, tops, whole - lost, i)
        top, i = _raise_top(top, abs(score), _is_open(run, i, n, margin)), i - 1
    drift = 4 * EPSILON * (n + task.n_classes) * concentration(task, work, n)
    return INADMISSIBLE if top < 0 else float_of(top) + drift + node.slack


@by_type
def top_gain(
    task: Task, node: Record, totals: Pointer, run: Pointer, cuts: Cuts, work: Work, tops: Tops
) -> float:
    """Infinite if there is no quick way."""
    return math.inf


@variant(top_gain, SquaredError)
def _(
    task: Task, node: Record, totals: Pointer, run: Pointer, cuts: Cuts, work: Work, tops: Tops
) -> float:
    if _has_one_sum(task):
        return _top_by_one_sum(task, node, totals, run, cuts, work, tops)
    return math.inf


@variant(top_gain, Gini)
def _(
    task: Task, node: Record, totals: Pointer, run: Pointer, cuts: Cuts, work: Work, tops: Tops
) -> float:
    if _has_one_sum(task):
        return _top_by_one_sum(task, node, totals, run, cuts, work, tops)
    return _top_by_counts(task, node, totals, run, cuts, work, tops)


@variant(top_gain, Entropy)
def _(
    task: Task, node: Record, totals: Pointer, run: Pointer, cuts: Cuts, work: Work, tops: Tops
) -> float:
    return _top_by_counts(task, node, totals, run, cuts, work, tops)
