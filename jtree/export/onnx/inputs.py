"""A graph's inputs, and the operators that read them as `predict` reads a table's columns."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from jtree.export.onnx.graph import Graph
from jtree.export.values import nanoseconds
from jtree.table import Feature, Schema
from jtree.table.levels import level_spellings
from jtree.table.schema import is_numbering
from jtree.table.spelling import spells_time
from jtree.tree import Tree
from jtree_kernels.contract import Array

# A tensor of strings has no gaps. These are what onnxruntime makes of Python's and pandas'.
_GAP_TEXTS = ("nan", "None", "<NA>")


def _dtype(feature: Feature) -> Any:
    if feature.kind in ("date", "datetime", "duration"):
        return np.int64
    if feature.kind in ("number", "boolean"):
        return np.float64
    are_floats = [not isinstance(each, str) and float(each) == each for each in feature.levels]
    return np.float64 if are_floats and all(are_floats) else object


def _tick(feature: Feature) -> str:
    return "ns" if feature.unit == "ns" else "us"


def _meaning(feature: Feature) -> str:
    if _dtype(feature) is np.int64:
        origin = "" if feature.kind == "duration" else " since 1970-01-01"
        zone = " UTC" if feature.time_zone else ""
        return f"{_tick(feature)}{origin}{zone}; the least int64 for a gap"
    return f"{feature.kind}; {'the text nan' if _dtype(feature) is object else 'NaN'} for a gap"


class Inputs:
    """One matrix for a model that was fitted on an array of numbers; otherwise one per column."""

    def __init__(self, graph: Graph, schema: Schema, names: list[str], are_given: bool) -> None:
        self._graph, self._features, self._names = graph, schema.features, names
        self._read: dict[int, str] = {}
        is_named = are_given or schema.names is not None or not is_numbering(schema.headings or ())
        self._matrix = None
        if not is_named and all(_dtype(feature) is np.float64 for feature in schema.features):
            self._matrix = graph.add_input("X", np.float64, len(names))
            self._is_plain = schema.is_numeric
            return
        self._is_plain = False
        for name, n_uses in Counter(names).items():
            if n_uses > 1 or not name:
                raise ValueError(
                    f"ONNX needs a distinct name for each input, and {name!r} is none: pass other "
                    "feature_names."
                )
        for name, feature in zip(names, schema.features, strict=True):
            graph.add_input(name, _dtype(feature), meaning=_meaning(feature))

    def matrix(self, tree: Tree, used: Array) -> str:
        """(rows, used inputs) of float64, for any tree with this one's orders."""
        graph = self._graph
        if not len(used):  # every tree is a leaf, and the operator needs only the number of rows
            n_rows = graph("Shape", self._matrix or self._names[0], end=1)
            return graph("Expand", 0.0, graph("Concat", n_rows, [1], axis=0))
        if self._is_plain:
            return graph("Gather", self._matrix, used, axis=1)
        columns = []
        for position in used.tolist():
            column = int(tree.column_of_input[position])
            feature, numbers = self._features[column], self._column(column)
            if (order := tree.order_of_input.get(position)) is not None:
                numbers = graph("Gather", order.scores.astype(np.float64), numbers)
            elif feature.levels:
                codes = np.r_[np.arange(len(feature.levels)), np.nan, np.nan]
                numbers = graph("Gather", codes, numbers)
            columns.append(graph("Unsqueeze", numbers, [1]))
        return graph("Concat", *columns, axis=1)

    def _column(self, column: int) -> str:
        """Its numbers as float64; or for levels their positions, then a new level's and a gap's."""
        if column not in self._read:
            feature, tensor = self._features[column], self._names[column]
            if self._matrix is not None:
                tensor = self._graph("Gather", self._matrix, column, axis=1)
            if feature.levels:
                tensor = self._match_levels(tensor, feature, self._names[column])
            elif _dtype(feature) is np.int64:
                tensor = self._count_units(tensor, feature)
            self._read[column] = tensor
        return self._read[column]

    def _count_units(self, ticks: str, feature: Feature) -> str:
        graph, ticks_per_unit = (
            self._graph,
            nanoseconds(feature, 1) / {"us": 1000, "ns": 1}[_tick(feature)],
        )
        numbers = graph("Div", graph.cast(ticks, np.float64), ticks_per_unit)
        return graph("Where", graph("Equal", ticks, np.iinfo(np.int64).min), np.nan, numbers)

    def _match_levels(self, values: str, feature: Feature, name: str) -> str:
        levels, dtype = feature.levels, _dtype(feature)
        if all(map(spells_time, levels)):
            raise ValueError(
                f"The levels of {name!r} are times, such as {levels[0]!r}, which ONNX could match "
                "only as text. Do not declare the column categorical, and fit again."
            )
        n_levels, convert = len(levels), str if dtype is object else float
        positions: dict[Any, int] = dict.fromkeys(_GAP_TEXTS * (dtype is object), n_levels + 1)
        for position in range(n_levels):
            for other in level_spellings(feature, position):
                if dtype is object or not isinstance(other, str):
                    positions[convert(other)] = position
        if dtype is not object:  # 0.1 is still that level after a stay in float32
            with np.errstate(over="ignore"):
                narrowed = np.array(levels, np.float32).tolist()
            found = zip(narrowed, feature.index.find(narrowed).tolist(), strict=True)
            positions.update((key, position) for key, position in found if position >= 0)
        positions.update(zip(map(convert, levels), range(n_levels), strict=True))
        found_positions = self._graph(
            "LabelEncoder",
            values,
            keys_tensor=np.array(list(positions), dtype),
            values_tensor=np.array(list(positions.values())),
            default_tensor=np.array([n_levels]),
        )
        if dtype is object:
            return found_positions
        return self._graph("Where", self._graph("IsNaN", values), n_levels + 1, found_positions)
