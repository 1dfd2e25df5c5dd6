"""Reading a y and weights, on the GPU that is to train on them if they lie there.

Only sound arrays of numbers are read there. All else goes to the host's readers and their errors.
Each function takes the name of the `device` that trains.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.device_tables import numbers_in
from jtree.devices import alongside, on_device_of, on_host
from jtree.table import read_labels, read_targets, read_weights
from jtree.table.labels import class_numbers, conform_labels
from jtree.table.targets import warn_of_quantity
from jtree_kernels.contract import MAX_CLASSES, MAX_TARGET, Array

_MOST_COUNTED = 2**12  # of a label's size: a count for each value in range comes to the host


def _numbers(data: Any, n_rows: int, device: str) -> Array | None:
    array = None if device == "cpu" else numbers_in(data)
    if array is None or f"cuda:{array.device.id}" != device or array.dtype.kind not in "biuf":
        return None
    return array if array.ndim in (1, 2) and len(array) == n_rows and array.size else None


def _as_float64(array: Array, lowest: float, highest: float) -> Array | None:
    from jtree_kernels.cuda.storage.inspection import as_float64

    values = as_float64(array)
    with on_device_of(values):
        return values if lowest <= float(values.min()) and float(values.max()) <= highest else None


def targets_for(device: str, y: Any, n_rows: int) -> Array:
    array = _numbers(y, n_rows, device)
    values = None if array is None else _as_float64(array, -MAX_TARGET, MAX_TARGET)
    return read_targets(on_host(y), n_rows) if values is None else values.reshape(n_rows, -1)


def weights_for(device: str, sample_weight: Any, n_rows: int) -> Array | None:
    array, weights = _numbers(sample_weight, n_rows, device), None
    if array is not None and array.ndim == 1:
        weights = _as_float64(array, 0.0, float(np.finfo(np.float64).max))
    return read_weights(on_host(sample_weight), n_rows) if weights is None else weights


def _number_by_range(labels: Array) -> tuple[Array, Array] | None:
    """Whole numbers that lie close together, as most labels do, need no sorting."""
    low, high = float(labels.min()), float(labels.max())
    if not (-_MOST_COUNTED < low <= high < _MOST_COUNTED):
        return None
    numbers, n_values = labels.astype(np.int32), int(high - low) + 1
    if labels.dtype.kind == "f" and not (numbers == labels).all():
        return None
    numbers = numbers - int(low) if low else numbers
    is_used = np.ones(n_values, np.bool_) if n_values <= 2 else on_host(np.bincount(numbers)) > 0
    if not is_used.all():
        numbers = alongside(numbers, is_used.cumsum(dtype=np.int32) - 1).take(numbers)
    return numbers, (is_used.nonzero()[0] + int(low)).astype(labels.dtype)


def _number_by_sorting(labels: Array) -> tuple[Array, Array] | None:
    distinct = np.unique(labels)
    if len(distinct) > MAX_CLASSES:
        return None
    classes = on_host(distinct)
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        return None
    return np.searchsorted(distinct, labels).astype(np.int32), classes


def _encode_labels(y: Any, n_rows: int, device: str) -> tuple[Array, list[Array]] | None:
    if (array := _numbers(y, n_rows, device)) is None:
        return None
    numbers, classes = [], []
    with on_device_of(array):
        for labels in [array] if array.ndim == 1 else array.T:
            if not (found := _number_by_range(labels) or _number_by_sorting(labels)):
                return None
            numbers.append(found[0])
            classes.append(found[1])
        return numbers[0][:, None] if len(numbers) == 1 else np.stack(numbers, axis=1), classes


def labels_for(device: str, y: Any, n_rows: int) -> tuple[Array, list[Array]]:
    """(rows, outputs) class numbers, and each output's classes."""
    if (encoded := _encode_labels(y, n_rows, device)) is None:
        return read_labels(on_host(y), n_rows)
    warn_of_quantity(encoded[1], n_rows)
    return encoded


def renumbered(targets: Array, own: list[Array], classes: list[Array]) -> Array:
    """Numbers of their `own` classes as numbers of others; -1 for one that those lack."""
    with on_device_of(targets):
        new = [alongside(targets, numbers) for numbers in map(class_numbers, own, classes)]
        return np.stack([numbers.take(old) for numbers, old in zip(new, targets.T, strict=True)], 1)


def known_labels_for(device: str, y: Any, n_rows: int, classes: list[Array]) -> Array:
    """As `conform_labels`. The result is on the host if it holds a label that the classes lack."""
    encoded = _encode_labels(y, n_rows, device)
    if encoded and len(encoded[1]) == len(classes):
        numbers = renumbered(*encoded, classes)
        with on_device_of(numbers):
            if int(numbers.min()) >= 0:
                return numbers
    return conform_labels(on_host(y), n_rows, classes)
