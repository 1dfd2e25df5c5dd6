"""How an ensemble's raw scores become predictions."""

from __future__ import annotations

from typing import Literal

import numpy as np

from jtree.devices import on_device_of
from jtree.resources import count_threads
from jtree_kernels.contract import Array
from jtree_kernels.runtime.team import Team

Link = Literal["identity", "log", "logit", "softmax"]

_LEAST_LOG_ODDS = -700.0  # so that the odds against stay finite
_BLOCK = 2**14  # scores, whose steps stay in the cache


def apply_link(link: Link, raw: Array, n_jobs: int | None = 1) -> Array:
    """(rows, scores) in, which may be overwritten. "logit" gives both classes' probabilities."""
    if link == "identity":
        return raw
    if raw.size > _BLOCK and isinstance(raw, np.ndarray):
        return _by_blocks(link, raw, Team(count_threads(n_jobs)))
    return _at_once(link, raw)


def _by_blocks(link: Link, raw: Array, team: Team) -> Array:
    linked = np.empty((len(raw), 2)) if link == "logit" else raw

    def apply(start: int, end: int) -> None:
        linked[start:end] = _at_once(link, raw[start:end])

    team.each_range(len(raw), _BLOCK // raw.shape[1] + 1, apply)
    return linked


def _at_once(link: Link, raw: Array) -> Array:
    with on_device_of(raw):
        if link == "log":
            return np.exp(raw)
        if link == "logit":
            against = np.exp(-np.maximum(raw, _LEAST_LOG_ODDS))
            second = 1 / (1 + against)  # 1 - second would lose a small first chance
            return np.concatenate([against * second, second], axis=1)
        odds = np.exp(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
