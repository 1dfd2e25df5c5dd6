"""Where a fit or a prediction runs."""

from __future__ import annotations

from typing import Any

from jtree.table import Schema, conform_table, read_table
from jtree_kernels.contract import Array, Backend, Table
from jtree_kernels.cpu.backend import CPU


def choose_backend(device: str, table: Table) -> Backend:
    if device not in ("auto", "cpu"):
        raise ValueError(f"device must be 'auto' or 'cpu', not {device!r}.")
    return CPU


def training_table(X: Any, categorical_features: Any) -> tuple[Table, Schema]:
    return read_table(X, categorical_features)


def prediction_table(X: Any, schema: Schema, model_name: str) -> Table:
    return conform_table(X, schema, model_name)


def on_host(data: Any) -> Any:
    """y or weights where the table readers can check them."""
    return data


def host_table(table: Table) -> Table:
    """For the work that only the host does: paths, pruning and explanations."""
    return table


def take_labels(classes: Array, votes: Array) -> Array:
    return classes.take(votes)


def prediction_backend(table: Table) -> Backend:
    return CPU
