"""The rows' raw scores, and the loss and its derivatives there.

A score's derivatives are taken just before its tree grows, so many classes need no more room for
them than one. Until then that score has not changed, and of the others it needs only `softmax`.
"""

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
from jtree_kernels.runtime.workspace import Workspace, per_thread

_NOT_GIVEN = np.empty((0, 0))


class _Rows(NamedTuple):
    objective: Objective
    targets: Array
    weights: Array  # empty if there are none
    scores: Array
    softmax: Array  # (2, rows), if that is the loss: the highest score, and 1 / Σ exp(score - it)
    given_gradients: Array
    given_hessians: Array


class _Tile(NamedTuple):
    gradients: Array
    hessians: Array
    ones: Array


class _Pass(NamedTuple):
    """Over the rows from `start` to `end`, with `size` tiles to a job."""

    start: int
    end: int
    size: int
    tiles: _Tile
    by_tile: Array  # (2, tiles): their sums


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


@inline
def _sum_odds(rows: _Rows, start: int, n: int) -> tuple[Pointer, Pointer]:
    """In `softmax`: the highest scores, and the sums before they are inverted."""
    n_scores, n_rows = rows.scores.shape
    highest, sums = at(rows.softmax, start), at(rows.softmax, n_rows + start)
    for i in range(n):
        highest[i], sums[i] = -np.inf, 0.0
    for score in range(n_scores):
        raw = at(rows.scores, score * n_rows + start)
        for i in range(n):
            highest[i] = greater(raw[i], highest[i])
    for score in range(n_scores):
        raw = at(rows.scores, score * n_rows + start)
        for i in range(n):
            sums[i] += exp(raw[i] - highest[i])
    return highest, sums


@inline
def _tiles_of(over: _Pass, job: int) -> tuple[int, int]:
    return job * over.size, lesser((job + 1) * over.size, _count_tiles(over))


@inline
def _count_tiles(over: _Pass) -> int:
    return -((over.start - over.end) // SUM_TILE)


@inline
def _survey_tiles(job: int, thread: int, rows: _Rows, over: _Pass, measures: bool) -> None:
    out, (first, last) = own(over.tiles, thread).gradients, _tiles_of(over, job)
    for number in range(first, last):
        start = over.start + number * SUM_TILE
        y, n = at(rows.targets, start), lesser(SUM_TILE, over.end - start)
        if rows.objective.kind == SOFTMAX:
            highest, sums = _sum_odds(rows, start, n)
            for i in range(n if measures else 0):
                out[i] = losses.log_one_plus(sums[i] - 1.0)
            for i in range(n if measures else 0):
                out[i] += highest[i] - rows.scores[np.int64(y[i]), start + i]
            for i in range(n):
                sums[i] = 1.0 / sums[i]
        else:
            _measure(rows.objective, y, at(rows.scores, start), n, out)
        if measures and len(rows.weights):
            weights = at(rows.weights, start)
            for i in range(n):
                out[i] = select(weights[i] > 0, out[i] * weights[i], 0.0)
        over.by_tile[0, number] = fold(out, n) if measures else 0.0


@kernel
def _survey(board: Board, rows: _Rows, over: _Pass, measures: bool) -> float:
    """Fill in `softmax`. If it `measures`, return the weighted sum of the loss."""
    n_tiles = _count_tiles(over)
    run_jobs(board, -(-n_tiles // over.size), _survey_tiles, (rows, over, measures))
    return fold(at(over.by_tile, 0), n_tiles)


@inline
def _fill_tile(rows: _Rows, score: int, start: int, n: int, tile: _Tile) -> None:
    g, h, n_rows = tile.gradients, tile.hessians, rows.scores.shape[1]
    y, raw = at(rows.targets, start), at(rows.scores, score * n_rows + start)
    if rows.objective.kind == SOFTMAX:
        highest, per_total = at(rows.softmax, start), at(rows.softmax, n_rows + start)
        for i in range(n):
            g[i] = exp(raw[i] - highest[i])
        for i in range(n):
            g[i], h[i] = losses.softmax_derivatives(y[i] == score, g[i], per_total[i])
    elif rows.objective.kind == GIVEN:
        for i in range(n):
            g[i] = rows.given_gradients[score, start + i]
            h[i] = rows.given_hessians[score, start + i]
    else:
        _differentiate(rows.objective, y, raw, n, tile)


@inline
def _derive_tiles(
    job: int, thread: int, rows: _Rows, over: _Pass, score: int, pairs: Array
) -> None:
    tile, (first, last), objective = own(over.tiles, thread), _tiles_of(over, job), rows.objective
    g, h = tile.gradients, tile.hessians
    for number in range(first, last):
        start = number * SUM_TILE
        out, n = at(pairs, 2 * start), lesser(SUM_TILE, over.end - start)
        weights = at(rows.weights, start) if len(rows.weights) else tile.ones
        _fill_tile(rows, score, start, n, tile)
        for i in range(n):
            gradient = weighed(g[i], weights[i], objective.gradient_unit)
            hessian = weighed(h[i], weights[i], objective.hessian_unit)
            out[2 * i], out[2 * i + 1], g[i], h[i] = gradient, hessian, abs(gradient), hessian
        over.by_tile[0, number], over.by_tile[1, number] = fold(g, n), fold(h, n)


@kernel
def _derive(
    board: Board, rows: _Rows, over: _Pass, score: int, pairs: Array, totals: Array
) -> None:
    n_tiles = _count_tiles(over)
    run_jobs(board, -(-n_tiles // over.size), _derive_tiles, (rows, over, score, pairs))
    for total in range(2):
        totals[total] = fold(at(over.by_tile, total * over.by_tile.shape[1]), n_tiles)


def _new_pass(start: int, end: int, n_scores: int, team: Team) -> _Pass:
    n_tiles = -((start - end) // SUM_TILE)
    tiles = _Tile(*(per_thread(team, SUM_TILE, np.float64) for _ in _Tile._fields))
    tiles.ones.rows[:] = 1
    # A job for each thread, as in `lists`, so that most rows stay in one core's cache.
    size = min(max(-(-n_tiles // team.n_threads), 4 // n_scores, 1), 2**13 // n_scores + 1)
    return _Pass(start, end, size, tiles, np.zeros((2, n_tiles + 1)))


class Derivatives:
    """Room for those of one score at a time, which the team takes."""

    def __init__(self, n_trained: int, team: Team, workspace: Workspace) -> None:
        self.team, self._over = team, _new_pass(0, n_trained, 1, team)
        self.pairs = workspace.empty((n_trained, 2), np.float32)  # weighted, in their units
        self.totals = np.empty(2)  # of |gradient| and of the Hessian

    def take(self, scored: Scored, score: int) -> None:
        _derive(self.team.board, scored.rows, self._over, score, self.pairs, self.totals)


class Scored:
    """The part of a booster that does not depend on how trees are grown."""

    def __init__(self, examples: Examples, objective: Objective, n_threads: int) -> None:
        self.scores, self.n_trained = examples.scores, examples.n_trained
        self.team, self.workspace = Team(n_threads), Workspace()
        n_scores, n_rows = self.scores.shape
        weights = np.empty(0) if examples.weights is None else examples.weights
        softmax = np.empty((2, n_rows * (objective.kind == SOFTMAX)))
        arrays = examples.targets, weights, self.scores, softmax, _NOT_GIVEN, _NOT_GIVEN
        self.rows = _Rows(objective, *arrays)
        parts = (0, self.n_trained), (self.n_trained, n_rows)
        self._passes = [_new_pass(*part, n_scores, self.team) for part in parts]

    def arrays(self) -> nullcontext[Any]:
        return nullcontext(np)

    def new_derivatives(self, team: Team) -> Derivatives:
        return Derivatives(self.n_trained, team, self.workspace)

    def differentiate(self, measures: bool) -> Array | None:
        board, rows = self.team.board, self.rows
        if measures:
            return np.array([_survey(board, rows, over, True) for over in self._passes])
        if rows.objective.kind == SOFTMAX:
            _survey(board, rows, self._passes[0], False)
        return None

    def take_derivatives(self, gradients: Array, hessians: Array, objective: Objective) -> None:
        self.rows = self.rows._replace(
            objective=objective, given_gradients=gradients, given_hessians=hessians
        )
