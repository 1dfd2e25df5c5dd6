"""Checking a y and weights on the GPU that is to train on them.

Only sound arrays of numbers are read here. All else goes to the host's readers and their errors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.device_tables import numbers_in
from jtree.devices import on_device_of, on_host
from jtree_kernels.contract import MAX_CLASSES, MAX_TARGET, Array

# Fewer are checked sooner on the host. With so many, the order in which a device adds up weights
# cannot change the scale that a root gives them either.
FEWEST_ROWS = 2**14


def _numbers(data: Any, n_rows: int, device: str) -> Array | None:
    array = numbers_in(data) if n_rows >= FEWEST_ROWS else None
    if array is None or f"cuda:{array.device.id}" != device or array.dtype.kind not in "biuf":
        return None
    return array if array.ndim in (1, 2) and len(array) == n_rows and array.size else None


def _as_float64(array: Array, lowest: float, highest: float) -> Array | None:
    from jtree_kernels.cuda.storage.inspection import as_float64

    values = as_float64(array)
    with on_device_of(values):
        return values if lowest <= float(values.min()) and float(values.max()) <= highest else None


def read_device_targets(y: Any, n_rows: int, device: str) -> Array | None:
    array = _numbers(y, n_rows, device)
    values = None if array is None else _as_float64(array, -MAX_TARGET, MAX_TARGET)
    return None if values is None else values.reshape(n_rows, -1)


def read_device_weights(sample_weight: Any, n_rows: int, device: str) -> Array | None:
    array = _numbers(sample_weight, n_rows, device)
    if array is None or array.ndim != 1:
        return None
    return _as_float64(array, 0.0, float(np.finfo(np.float64).max))


def read_device_labels(y: Any, n_rows: int, device: str) -> tuple[Array, list[Array]] | None:
    if (array := _numbers(y, n_rows, device)) is None:
        return None
    numbers, all_classes = [], []
    with on_device_of(array):
        for labels in [array] if array.ndim == 1 else array.T:
            distinct = np.unique(labels)
            if len(distinct) > min(MAX_CLASSES, n_rows // 2):
                return None
            classes = on_host(distinct)
            if (
                classes.dtype.kind == "f"
                and not (np.isfinite(classes) & (classes == classes.round())).all()
            ):
                return None
            numbers.append(np.searchsorted(distinct, labels).astype(np.int32))
            all_classes.append(classes)
        return np.stack(numbers, axis=1), all_classes
