"""Entries as a sample again, for a node that is finished on another device or worker."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jtree_kernels.contract import Array, Sample
from jtree_kernels.rule.records import Entries


def sample_at(kind: Sample, entries: Entries, positions: Array) -> Sample:
    """The targets and weights of entries that came from such a sample."""
    targets = entries.targets.reshape(-1, kind.targets.shape[1]).take(positions, axis=0)
    weights = None if kind.weights is None else entries.weights.take(positions).astype(np.float64)
    return replace(kind, rows=None, targets=targets, weights=weights)
