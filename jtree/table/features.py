"""X becomes a Table."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array

from jtree.table.schema import Feature, Schema
from jtree_kernels.contract import Table


def _numbers(X: Any) -> Table:
    return Table.of_numbers(check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False))


def read_table(X: Any, categorical_features: Any) -> tuple[Table, Schema]:
    """A training table and its schema."""
    if not isinstance(categorical_features, str):
        raise ValueError("Only numeric arrays are read.")
    table = _numbers(X)
    return table, Schema((Feature(),) * table.n_features, None)


def conform_table(X: Any, schema: Schema, model_name: str) -> Table:
    """A table for a model that was fitted with `schema`."""
    table = _numbers(X)
    if table.n_features != len(schema.features):
        raise ValueError(
            f"X has {table.n_features} features, but {model_name} is expecting "
            f"{len(schema.features)} features as input."
        )
    return table
