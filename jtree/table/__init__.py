"""A user's X, y and weights become checked, typed columns."""

from jtree.table.features import conform_table, read_table
from jtree.table.schema import Feature, Schema
from jtree.table.targets import read_labels, read_targets, read_weights

__all__ = [
    "Feature",
    "Schema",
    "conform_table",
    "read_labels",
    "read_table",
    "read_targets",
    "read_weights",
]
