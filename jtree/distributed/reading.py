"""Dask collections become a PartitionedSet. The user's graph is computed once."""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from jtree.devices import choose_backend
from jtree.distributed import growing, scoring  # noqa: F401  (they register themselves)
from jtree.distributed.aligning import Aligned, align, check_indexes, naming_partition
from jtree.distributed.rows import PartitionedRows
from jtree.distributed.surveying import Survey, read_classes, read_schema, survey, survey_labels
from jtree.distributed.training import PartitionedSet
from jtree.distributed.vectors import Vector
from jtree.distributed.workers import DaskWorkers
from jtree.gaps import columns_with_gaps
from jtree.stored_rows import StoredRows
from jtree.table import Schema, conform_table, read_targets, read_weights
from jtree.table.features import count_levels
from jtree.table.targets import warn_of_quantity
from jtree_kernels.contract import MAX_ROWS, Array, Held, Table
from jtree_kernels.table.joining import columns_of, row_bytes

_BYTES_PER_CELL = 32  # at most, as a frame, as a table and as a shard at once


class Options(NamedTuple):
    labelled: bool
    categorical_features: Any
    device: str
    verbose: Any


class _Read(NamedTuple):
    """What one partition can tell by itself."""

    targets: Array  # class numbers are its own
    weights: Array | None
    surveys: tuple[Survey, list[Any]]  # of X, and of the labels


def _read(
    options: Options, indexed: list[str], number: int, X: Any, y: Any, sample_weight: Any
) -> _Read:
    with naming_partition(number):
        check_indexes(indexed, X, y=y, sample_weight=sample_weight)
        found, n_rows = survey(X, options.categorical_features), X.shape[0]
        targets, labels = survey_labels(y, n_rows) if options.labelled else (None, [])
        targets = read_targets(y, n_rows).copy() if targets is None else targets
        weights = read_weights(sample_weight, n_rows)
    # As copies, which do not keep their frames alive.
    return _Read(targets, None if weights is None else weights.copy(), (found, labels))


def _surveys_in(read: _Read) -> tuple[Survey, list[Any], int]:
    return *read.surveys, read.targets.shape[1]


def _weights_in(read: _Read) -> Array | None:
    return read.weights


def _survey_again(categorical_features: Any, in_full: list[int], number: int, X: Any) -> Survey:
    with naming_partition(number):
        return survey(X, categorical_features, in_full)


def _renumber(numbers: tuple[Array, ...], read: _Read) -> Array:
    return (
        np.stack(list(map(np.take, numbers, read.targets.T)), axis=1) if numbers else read.targets
    )


def _conform(schema: Schema, number: int, X: Any) -> Table:
    with naming_partition(number):
        table = conform_table(X, schema, "the first partition")
    cells: Array = table.cells
    if isinstance(cells, np.ndarray) and cells.flags.c_contiguous:
        return table
    return replace(table, cells=tuple(map(np.ascontiguousarray, columns_of(table))))


def _conform_and_tidy_up(schema: Schema, number: int, X: Any) -> Table:
    """Arrow's pool keeps the memory of frames that were spilled, and Dask cannot spill that."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    return _conform(schema, number, X)


def _describe(table: Table) -> tuple[tuple[int, ...], int]:
    return columns_with_gaps(StoredRows.of(table, "cpu"), 1), row_bytes(table) * table.n_rows


def _name_device(device: str) -> str:
    return choose_backend(device, Table.of_numbers(np.empty((0, 1)))).name


def _find_schema(
    workers: DaskWorkers, aligned: Aligned, surveys: list[Survey], selection: Any
) -> Schema:
    for number, each in zip(aligned.numbers, surveys, strict=True):
        if (each.headings, len(each.columns)) != (surveys[0].headings, len(surveys[0].columns)):
            raise ValueError(
                f"Partition {number} of X has the columns {each.headings}, but partition "
                f"{aligned.numbers[0]} has {surveys[0].headings}."
            )
    schema, in_full = read_schema(surveys, selection)
    if in_full:  # numbers or times in one partition, and text in another
        again = partial(_survey_again, selection, in_full)
        surveys = workers.gather(again, aligned.numbers, aligned.parts["X"])
        schema = read_schema(surveys, selection)[0]
    return schema


def _read_partitions(workers: DaskWorkers, aligned: Aligned, options: Options) -> list[Held]:
    parts, read = aligned.parts, partial(_read, options, aligned.indexed)
    weights = parts.get("sample_weight") or [None] * len(aligned.sizes)
    return workers.map(read, aligned.numbers, parts["X"], parts["y"], weights)


def read_training_set(
    workers: DaskWorkers, X: Any, y: Any, sample_weight: Any, options: Options
) -> PartitionedSet:
    device = name = "cpu" if options.device == "auto" else options.device
    if device != "cpu":  # a worker must have it, and the driver need not
        (name,) = workers.gather(call, [partial(_name_device, device)])
    aligned = align(workers, options.verbose, X=X, y=y, sample_weight=sample_weight)
    sizes, numbers = aligned.sizes, aligned.numbers
    if sizes.sum() > MAX_ROWS:
        raise ValueError(f"X has {sizes.sum():,} rows, and the limit is {MAX_ROWS:,}.")
    read = _read_partitions(workers, aligned, options)
    surveys, labels, n_outputs = zip(*workers.gather(_surveys_in, read), strict=True)
    schema = _find_schema(workers, aligned, list(surveys), options.categorical_features)
    classes, renumberings = read_classes(labels) if options.labelled else (None, [()] * len(read))
    if classes:
        warn_of_quantity(classes, int(sizes.sum()))
    is_large = _BYTES_PER_CELL * sizes.sum() * len(schema.features) > workers.memory_bytes
    conform = partial(_conform_and_tidy_up if is_large else _conform, schema)
    tables = workers.map(conform, numbers, aligned.parts["X"])
    renumber = [partial(_renumber, each) for each in renumberings]
    targets = Vector(workers, workers.map(call, renumber, read), sizes)
    weights = None
    if sample_weight is not None:
        weights = Vector(workers, workers.map(_weights_in, read), sizes)
    del aligned, read  # so that Dask drops each frame as soon as it is converted
    gaps, n_bytes = zip(*workers.gather(_describe, tables), strict=True)
    schema = replace(schema, with_gaps=tuple(sorted(set().union(*gaps))))
    n_levels = count_levels(schema.features)
    rows = PartitionedRows(workers, tables, sizes, np.array(n_bytes), n_levels, device, name)
    return PartitionedSet(rows, schema, targets, classes, weights, n_targets=n_outputs[0])
