"""A TrainingSet whose rows stay on Dask's workers. Estimators treat it as any other."""

from __future__ import annotations

import zlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from jtree.distributed.rows import PartitionedRows
from jtree.distributed.vectors import Vector
from jtree.ensembles.bootstrap import Bootstrap
from jtree.growth.training import TrainingSet
from jtree_kernels.contract import Array, Sample, Table
from jtree_kernels.rule.resampling import count_draws_between
from jtree_kernels.runtime.memory import require_memory

_BYTES_PER_CHANCE = 48  # that a row takes while a weighted bootstrap is drawn


@dataclass(frozen=True, eq=False)
class PartitionedSample(Sample):
    """Of its targets only the shape is true, and of its weights only the sum."""

    by_row: Vector | None = None  # the weights, also those of 0


def _ranges_of(targets: Array, weights: Array | None) -> Array:
    values = targets if weights is None else targets[weights > 0]
    return np.array([(-each.min(initial=np.inf), each.max(initial=-np.inf)) for each in values.T])


def _add_to_checksum(start: int, part: Array) -> int:
    return zlib.crc32(part.data, start)


def _add_class_sizes(output: int, sizes: Array, targets: Array, counts: Array | None) -> Array:
    sizes = sizes.copy()
    np.add.at(sizes, targets[:, output], 1.0 if counts is None else counts)  # in bincount's order
    return sizes


def _factors_of(output: int, factors: Array, targets: Array) -> Array:
    return factors[targets[:, output]]


def _draw_by_chance(bootstrap: Bootstrap, seed: int, chances: list[Array]) -> Array:
    """A draw may fall on any partition's chances, so one task has them all."""
    remedy = "Give the workers more memory, or pass bootstrap=False."
    work = f"A weighted bootstrap of {bootstrap.n_rows:,} rows, which one worker draws,"
    require_memory(_BYTES_PER_CHANCE * bootstrap.n_rows, work, remedy)
    return replace(bootstrap, weights=np.concatenate(chances)).counts(seed).astype(np.int32)


def _counts_in(counts: Array, start: int, n_rows: int) -> Array:
    return counts[start : start + n_rows].astype(np.float64)


@dataclass(eq=False)
class PartitionedSet(TrainingSet):
    rows: PartitionedRows  # type: ignore[assignment]
    targets: Vector
    weights: Vector | None
    n_targets: int = 1  # of a row
    n_trees_at_once: int = 1

    is_partitioned: ClassVar[bool] = True

    @property
    def device(self) -> str:
        return self.rows.device_name

    def on_its_device(self) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def n_outputs(self) -> int:
        return self.n_targets

    @property
    def n_levels(self) -> Array:
        return self.rows.n_levels

    def parts_of(self, weights: Vector | None) -> list[Any]:
        return [None] * len(self.targets.parts) if weights is None else weights.parts

    def _every(self, step: int) -> Table:
        return self.rows.at(np.arange(0, self.n_rows, step))

    def _checksum(self, by_row: Vector, start: int) -> int:
        return self.rows.workers.in_turn(_add_to_checksum, start, by_row.parts)

    def target_ranges(self, weights: Vector | None) -> Array:
        parts = self.targets.parts, self.parts_of(weights)
        return self.rows.workers.total(_ranges_of, np.maximum, *parts) * (-1, 1)

    def _class_sizes(self, output: int, counts: Vector | None) -> Array:
        step, zeros = partial(_add_class_sizes, output), np.zeros(self.n_classes[output])
        return self.rows.workers.in_turn(step, zeros, self.targets.parts, self.parts_of(counts))

    def _by_class(self, output: int, factors: Array) -> Vector:
        return self.targets.map(partial(_factors_of, output, factors))

    def count_draws(self, bootstrap: Bootstrap, seed: int) -> Vector:
        """A task goes through all draws to count those of its rows, so few tasks take many rows."""
        workers, sizes = self.rows.workers, self.targets.sizes
        starts = np.array(self.targets.starts)
        if bootstrap.weights is not None:
            draw = partial(_draw_by_chance, replace(bootstrap, weights=None), seed)
            counts, firsts = workers.map(draw, [bootstrap.weights.parts]), starts[:1]
        else:
            _, leaders = np.unique(starts // (workers.task_bytes // 4), return_index=True)
            draw = partial(count_draws_between, seed, bootstrap.n_draws, self.n_rows)
            firsts = starts[leaders]
            counts = workers.map(draw, firsts.tolist(), [*firsts[1:].tolist(), self.n_rows])
        spans = firsts.searchsorted(starts, "right") - 1
        sources, offsets = [counts[span] for span in spans], starts - firsts[spans]
        parts = workers.map(_counts_in, sources, offsets.tolist(), sizes.tolist())
        return Vector(workers, parts, sizes)

    def sample(self, weights: Vector | None) -> PartitionedSample:
        n_classes = 0 if self.classes is None else max(self.n_classes)
        n_rows = self.n_rows if weights is None else np.count_nonzero(weights)  # type: ignore
        blank = np.zeros((), np.int32 if n_classes else np.float64)
        targets = np.broadcast_to(blank, (n_rows, self.n_outputs))
        if weights is None or weights.lightest_positive == weights.max():
            common = 1.0 if weights is None else weights.max()
            return PartitionedSample(None, targets, n_classes, None, common, by_row=weights)
        total = np.full(1, weights.positive_sum())
        return PartitionedSample(None, targets, n_classes, total, by_row=weights)
