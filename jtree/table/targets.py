"""y and the weights become checked arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array

from jtree_kernels.contract import Array


def _outputs(y: Any, n_rows: int, dtype: Any) -> Array:
    y = check_array(y, dtype=dtype, ensure_2d=False, order="C", input_name="y")
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y)} rows, but X has {n_rows}.")
    return y.reshape(n_rows, -1)


def read_labels(y: Any, n_rows: int) -> tuple[Array, list[Array]]:
    """(rows, outputs) int32 class numbers in C order, and each output's sorted classes."""
    found = [np.unique(column, return_inverse=True) for column in _outputs(y, n_rows, None).T]
    numbers = np.stack([inverse for _, inverse in found], axis=1, dtype=np.int32)
    return numbers, [classes for classes, _ in found]


def read_targets(y: Any, n_rows: int) -> Array:
    """(rows, outputs) finite float64s in C order; possibly a view of `y`."""
    return _outputs(y, n_rows, np.float64)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """A finite, non-negative float64 per row; possibly a view of `sample_weight`."""
    return None if sample_weight is None else _outputs(sample_weight, n_rows, np.float64)[:, 0]
