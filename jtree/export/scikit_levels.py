"""Splits on levels as scikit-learn holds them from 1.10 on: an encoder, and a bitset per node."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from jtree.table import Feature, Schema
from jtree.table.spelling import spells_time
from jtree.tree import Tree
from jtree_kernels.contract import MULTIWAY, THRESHOLD, Array

MOST_LEVELS = 255
_INTERVAL = re.compile(r"[(\[].+, .+[)\]]")


def has_levels(feature: Feature) -> bool:
    return feature.kind in ("category", "ordinal")


def why_not_encoded(feature: Feature) -> str | None:
    """What keeps scikit-learn's encoder from telling a column's levels apart."""
    levels = feature.levels
    if len(levels) > MOST_LEVELS:
        return f"it takes {MOST_LEVELS} levels at most, and this column has {len(levels):,}."
    if len({isinstance(level, str) for level in levels}) > 1:
        return "its encoder takes no column that mixes text with numbers."
    if any(spells_time(level) or _INTERVAL.fullmatch(str(level)) for level in levels):
        return "jtree keeps times and intervals as text, which its encoder would not match."
    return None


def fit_encoder(estimator: Any, schema: Schema) -> None:
    """Teach an estimator the levels, by showing it a table that holds each of them."""
    # A column that cannot be encoded is one that no split uses, so any value may count as new.
    columns = [
        each.levels
        if each.levels and not why_not_encoded(each)
        else ["" if has_levels(each) else 0]
        for each in schema.features
    ]
    n_rows = max(map(len, columns))
    table: Any = np.column_stack([np.resize(np.array(each, object), n_rows) for each in columns])
    if schema.names is not None:
        import pandas

        table = pandas.DataFrame(table, columns=list(schema.names))
    estimator.is_categorical_ = np.array(list(map(has_levels, schema.features)))
    estimator._preprocess_X(table, reset=True)


def goes_left(tree: Tree, index: int, n_levels: int, gaps_go_left: bool) -> Array:
    """For each level of a split's column, and last a new one, whether it takes the first child."""
    node, left = tree.nodes[index], np.full(n_levels + 1, gaps_go_left)
    if (order := tree.order_of_input.get(int(node["feature"]))) is not None:
        sides = order.sides(node["threshold"])
        return np.where(sides.any(axis=0), sides[0], left)
    if node["kind"] in (THRESHOLD, MULTIWAY):
        left[:-1] = np.arange(n_levels) <= node["threshold"]  # a multiway split's is 0
    else:
        listed = tree.arrays.levels[node["levels_start"] :][: node["n_listed"]]
        left[listed["level"]] = listed["child"] == 0
    return left


def bitset(feature: Feature, left: Array) -> Array:
    """Eight words with a bit per level, in the encoder's order, which is by value."""
    by_value = sorted(range(len(feature.levels)), key=feature.levels.__getitem__)
    bits = np.zeros(256, np.bool_)
    bits[: len(by_value)] = left[by_value]
    return np.packbits(bits, bitorder="little").view("<u4")
