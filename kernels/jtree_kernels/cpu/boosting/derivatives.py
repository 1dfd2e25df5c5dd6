"""The rows' raw scores, and the loss and its derivatives there."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.rule.boosting import losses
from jtree_kernels.rule.boosting.interface import (
    GAMMA,
    GIVEN,
    LOGISTIC,
    PINBALL,
    POISSON,
    SOFTMAX,
    SQUARED,
    Examples,
    Objective,
)
from jtree_kernels.rule.boosting.losses import SUM_TILE, exp, fold, weighed
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, own, select
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.runtime.workspace import Workspace

_NOT_GIVEN = np.empty((0, 0))


class _Rows(NamedTuple):
    """The rows from `start` to `end`, and what is wanted of them."""

    start: int
    end: int
    differentiates: bool
    measures: bool
    targets: Array
    weights: Array  # empty if there are none
    scores: Array
    given_gradients: Array
    given_hessians: Array


class _Results(NamedTuple):
    derivatives: Array  # (scores, rows, 2) float32: weighted gradient and Hessian, in their units
    by_tile: Array  # (totals, tiles)
    totals: Array  # for each score, of |gradient| and of the Hessian; last, of the loss


class _Tile(NamedTuple):
    gradients: Array
    hessians: Array
    ones: Array
    highest: Array  # for softmax, as are the others
    sums: Array
    odds: Array


@subroutine
def _differentiate(objective: Objective, y: Pointer, raw: Pointer, n: int, tile: _Tile) -> None:
    g, h = tile.gradients, tile.hessians
    if objective.kind == SQUARED:
        for i in range(n):
            g[i], h[i] = raw[i] - y[i], 1.0
    elif objective.kind == PINBALL:
        for i in range(n):
            g[i], h[i] = losses.pinball_gradient(y[i], raw[i], objective.quantile), 1.0
    elif objective.kind == POISSON:
        for i in range(n):
            g[i], h[i] = losses.poisson_derivatives(y[i], raw[i])
    elif objective.kind == GAMMA:
        for i in range(n):
            g[i], h[i] = losses.gamma_derivatives(y[i], raw[i])
    else:
        for i in range(n):
            g[i], h[i] = losses.logistic_derivatives(y[i], raw[i])


@subroutine
def _measure(objective: Objective, y: Pointer, raw: Pointer, n: int, out: Pointer) -> None:
    if objective.kind == SQUARED:
        for i in range(n):
            out[i] = losses.squared_loss(y[i], raw[i])
    elif objective.kind == PINBALL:
        for i in range(n):
            out[i] = losses.pinball_gradient(y[i], raw[i], objective.quantile) * (raw[i] - y[i])
    elif objective.kind == POISSON:
        for i in range(n):
            out[i] = exp(raw[i]) - y[i] * raw[i]
    elif objective.kind == GAMMA:
        for i in range(n):
            out[i] = raw[i] + y[i] * exp(-raw[i])
    elif objective.kind == LOGISTIC:
        for i in range(n):
            out[i] = losses.logistic_loss(y[i], raw[i])


@subroutine
def _prepare_softmax(scores: Array, start: int, n: int, tile: _Tile) -> None:
    (n_scores, n_rows), highest, sums = scores.shape, tile.highest, tile.sums
    for i in range(n):
        highest[i], sums[i] = -np.inf, 0.0
    for score in range(n_scores):
        raw = at(scores, score * n_rows + start)
        for i in range(n):
            highest[i] = greater(raw[i], highest[i])
    for score in range(n_scores):
        raw, odds = at(scores, score * n_rows + start), at(tile.odds, score * SUM_TILE)
        for i in range(n):
            odds[i] = exp(raw[i] - highest[i])
        for i in range(n):
            sums[i] += odds[i]


@inline
def _sum_loss(objective: Objective, rows: _Rows, start: int, n: int, tile: _Tile) -> float:
    y, out = at(rows.targets, start), tile.gradients
    if objective.kind == SOFTMAX:
        for i in range(n):
            out[i] = losses.log_one_plus(tile.sums[i] - 1.0)
        for i in range(n):
            out[i] += tile.highest[i] - rows.scores[np.int64(y[i]), start + i]
    else:
        _measure(objective, y, at(rows.scores, start), n, out)
    if len(rows.weights):
        weights = at(rows.weights, start)
        for i in range(n):
            out[i] = select(weights[i] > 0, out[i] * weights[i], 0.0)
    return fold(out, n)


@inline
def _fill_tile(objective: Objective, rows: _Rows, score: int, span: tuple, tile: _Tile) -> None:
    (start, n), g, h = span, tile.gradients, tile.hessians
    y = at(rows.targets, start)
    if objective.kind == SOFTMAX:
        odds, per_total = at(tile.odds, score * SUM_TILE), tile.sums
        if score == 0:
            for i in range(n):
                per_total[i] = 1.0 / per_total[i]
        for i in range(n):
            g[i], h[i] = losses.softmax_derivatives(y[i] == score, odds[i], per_total[i])
    elif objective.kind == GIVEN:
        for i in range(n):
            g[i], h[i] = (
                rows.given_gradients[score, start + i],
                rows.given_hessians[score, start + i],
            )
    else:
        _differentiate(objective, y, at(rows.scores, start), n, tile)


@inline
def _store_tile(objective: Objective, weights: Pointer, n: int, tile: _Tile, out: Pointer) -> None:
    """Leaves in the tile what is to be summed."""
    g, h = tile.gradients, tile.hessians
    for i in range(n):
        gradient = weighed(g[i], weights[i], objective.gradient_unit)
        hessian = weighed(h[i], weights[i], objective.hessian_unit)
        out[2 * i], out[2 * i + 1], g[i], h[i] = gradient, hessian, abs(gradient), hessian


@inline
def _evaluate_tiles(
    job: int, thread: int, objective: Objective, rows: _Rows, out: _Results, size: int, tiles: _Tile
) -> None:
    tile, (n_scores, n_trained, _) = own(tiles, thread), out.derivatives.shape
    for number in range(
        job * size, lesser((job + 1) * size, -((rows.start - rows.end) // SUM_TILE))
    ):
        start = rows.start + number * SUM_TILE
        n = lesser(SUM_TILE, rows.end - start)
        if objective.kind == SOFTMAX:
            _prepare_softmax(rows.scores, start, n, tile)
        if rows.measures:
            out.by_tile[2 * n_scores, number] = _sum_loss(objective, rows, start, n, tile)
        weights = at(rows.weights, start) if len(rows.weights) else tile.ones
        for score in range(n_scores if rows.differentiates else 0):
            _fill_tile(objective, rows, score, (start, n), tile)
            stored = at(out.derivatives, 2 * (score * n_trained + start))
            _store_tile(objective, weights, n, tile, stored)
            out.by_tile[2 * score, number] = fold(tile.gradients, n)
            out.by_tile[2 * score + 1, number] = fold(tile.hessians, n)


@kernel
def _evaluate(
    board: Board, objective: Objective, rows: _Rows, out: _Results, size: int, tiles: _Tile
) -> None:
    n_tiles, last = -((rows.start - rows.end) // SUM_TILE), len(out.totals) - 1
    run_jobs(board, -(-n_tiles // size), _evaluate_tiles, (objective, rows, out, size, tiles))
    for total in range(0 if rows.differentiates else last, last + rows.measures):
        out.totals[total] = fold(at(out.by_tile, total * out.by_tile.shape[1]), n_tiles)


class Derivatives:
    """The part of a booster that does not depend on how trees are grown."""

    def __init__(self, examples: Examples, objective: Objective, n_threads: int) -> None:
        team, workspace = Team(n_threads), Workspace()
        self.scores, self.objective, self.team = examples.scores, objective, team
        (n_scores, n_rows), self.n_trained = self.scores.shape, examples.n_trained
        self.weights = weights = np.empty(0) if examples.weights is None else examples.weights
        self._arrays = examples.targets, weights, self.scores
        self.derivatives = workspace.empty((n_scores, self.n_trained, 2), np.float32)
        n_totals, n_tiles = 2 * n_scores + 1, -(-n_rows // SUM_TILE)
        self._out = _Results(self.derivatives, np.empty((n_totals, n_tiles)), np.empty(n_totals))
        self.totals = self._out.totals[:-1].reshape(n_scores, 2)
        lengths = [SUM_TILE] * 5 + [SUM_TILE * n_scores]
        self._tiles = _Tile(*(workspace.per_thread(team, n, np.float64) for n in lengths))
        self._tiles.ones.rows[:] = 1
        # A job for each thread, as in `lists`, so that most rows stay in one core's cache.
        self._size = min(max(-(-n_tiles // team.n_threads), 4 // n_scores), 2**13 // n_scores + 1)

    def arrays(self) -> nullcontext[Any]:
        return nullcontext(np)

    def _evaluate(self, *wanted: Any, given: tuple[Array, Array] = (_NOT_GIVEN,) * 2) -> float:
        rows = _Rows(*wanted, *self._arrays, *given)
        _evaluate(self.team.board, self.objective, rows, self._out, self._size, self._tiles)
        return self._out.totals[-1]

    def differentiate(self, measures: bool) -> Array | None:
        loss = self._evaluate(0, self.n_trained, True, measures)
        if not measures:
            return None
        return np.array([loss, self._evaluate(self.n_trained, self.scores.shape[1], False, True)])

    def take_derivatives(self, gradients: Array, hessians: Array, objective: Objective) -> None:
        self.objective = objective
        self._evaluate(0, self.n_trained, True, False, given=(gradients, hessians))
