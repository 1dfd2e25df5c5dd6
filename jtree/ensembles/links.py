"""How an ensemble's raw scores become predictions."""

from __future__ import annotations

from typing import Literal

import numpy as np

from jtree.devices import on_device_of
from jtree_kernels.contract import Array

Link = Literal["identity", "log", "logit", "softmax"]

_LEAST_LOG_ODDS = -700.0  # so that the odds against stay finite


def apply_link(link: Link, raw: Array) -> Array:
    """(rows, scores) in, which may be overwritten. "logit" gives both classes' probabilities."""
    if link == "identity":
        return raw
    with on_device_of(raw):
        if link == "log":
            return np.exp(raw)
        if link == "logit":
            against = np.exp(-np.maximum(raw, _LEAST_LOG_ODDS))
            second = 1 / (1 + against)  # 1 - second would lose a small first chance
            return np.concatenate([against * second, second], axis=1)
        odds = np.exp(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
