"""A warm start on a further chunk of a table, which may lack levels and classes or bring more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jtree.growth.device_targets import renumbered
from jtree.growth.training import TrainingSet
from jtree.level_orders import LevelOrder, LevelOrders
from jtree.prepared import prediction_rows
from jtree.stored_rows import StoredRows
from jtree.table import Feature, Schema
from jtree.table.labels import class_numbers
from jtree.tree import Tree
from jtree_kernels.contract import Array

_ALIKE = {"boolean": "number", "date": "datetime"}  # kinds that a chunk's values may turn into
_LABEL_FAMILIES = dict.fromkeys("biuf", "number") | dict.fromkeys("UT", "text")


def _joint_feature(old: Feature, new: Feature, column: str) -> Feature:
    """New levels follow the old ones, so that the old trees' lists of levels keep their meaning."""
    if old.is_empty or new.is_empty or old == new:
        return new if old.is_empty else old
    if old.levels and new.levels:
        positions = old.index.find(new.levels)
        if old.kind == "category":
            unseen = tuple(new.levels[number] for number in np.flatnonzero(positions < 0))
            return replace(old, levels=old.levels + unseen)
        if positions.min() >= 0 and (new.kind == "category" or (np.diff(positions) > 0).all()):
            return old
        raise ValueError(
            f"warm_start needs the order of levels of the earlier fit, and column {column} of X "
            "has other levels or another order. Declare all of its levels from the first fit on."
        )
    if _ALIKE.get(old.kind, old.kind) != _ALIKE.get(new.kind, new.kind):
        raise ValueError(
            f"warm_start needs the columns of the earlier fit, in which column {column} of X was "
            f"of the kind {old.kind!r}, but now it is {new.kind!r}. Give it one type in all chunks."
        )
    return new if old.kind == "boolean" else old


def _joint_schema(old: Schema, new: Schema) -> Schema:
    if (old.names, len(old.features)) != (new.names, len(new.features)):
        raise ValueError(
            "warm_start needs the columns of the earlier fit, with the same names in the same "
            "order, and this X has others."
        )
    features = new.features
    if features != old.features:
        pairs = enumerate(zip(old.features, features, strict=True))
        features = tuple(_joint_feature(*pair, old.cite_column(column)) for column, pair in pairs)
    with_gaps = None
    if old.with_gaps is not None and new.with_gaps is not None:
        with_gaps = tuple(sorted({*old.with_gaps, *new.with_gaps}))
    return replace(new, features=features, with_gaps=with_gaps)


def _joint_classes(old: Array, new: Array) -> Array:
    unseen = new[class_numbers(new, old) < 0]
    if not len(unseen):
        return old
    families = {_LABEL_FAMILIES.get(each.dtype.kind, each.dtype.kind) for each in (old, unseen)}
    try:
        if len(families - {"O"}) <= 1:
            return np.sort(np.concatenate([old, unseen]))
    except TypeError:  # objects without a common order
        pass
    raise ValueError(
        f"warm_start needs labels like those of the earlier fit, such as {old[0]!r}, but y has "
        f"{unseen[0]!r}."
    )


def _unmarked(schema: Schema) -> Schema:
    features = (
        replace(f, is_regularized=False) if f.is_regularized else f for f in schema.features
    )
    return replace(schema, features=tuple(features))


def join_chunk(
    X: Any, data: TrainingSet, schema: Schema, classes: list[Array] | None, name: str
) -> TrainingSet:
    """`data`, which was read from X, with the levels and classes of an earlier fit as well."""
    joint = _joint_schema(schema, data.schema)
    if _unmarked(joint) != _unmarked(data.schema):
        table = prediction_rows(X, _unmarked(joint), name)
        data = replace(data, rows=StoredRows.of(table, data.rows.store.backend.name))
    if classes is None or data.classes is None:
        return replace(data, schema=joint)
    classes = list(map(_joint_classes, classes, data.classes))
    targets = renumbered(data.targets, data.classes, classes)
    return replace(data, schema=joint, classes=classes, targets=targets)


def with_columns_in_use(data: TrainingSet, joint: Schema, old: Schema) -> TrainingSet:
    """Regularising forgets a column of identifiers, but not one that the earlier trees read."""
    choices = zip(data.schema.features, joint.features, old.features, strict=True)
    features = tuple(own if earlier.is_empty else both for own, both, earlier in choices)
    return replace(data, schema=replace(data.schema, features=features))


def _with_new_levels(orders: LevelOrders, schema: Schema) -> LevelOrders:
    """An old order takes a level that has been added since as the new level that it was."""
    n_added = [len(schema.features[column].levels) + 2 - len(scores) for column, scores in orders]
    if not any(n_added):
        return orders
    return tuple(
        LevelOrder(column, np.insert(scores, [-1] * n, scores[-2]) if n else scores)
        for (column, scores), n in zip(orders, n_added, strict=True)
    )


def carry_over(trees: Sequence[Tree], classes: list[Array] | None, data: TrainingSet) -> list[Tree]:
    """The earlier trees, for the joint levels and classes. Each predicts what it did."""
    orders = {id(tree.orders): tree.orders for tree in trees}
    orders = {key: _with_new_levels(own, data.schema) for key, own in orders.items()}
    positions = list(map(class_numbers, classes or (), data.classes or ()))

    def carried(tree: Tree) -> Tree:
        stored = tree.stored
        if tree.n_classes.tolist() != data.n_classes:
            old = tree.on_loan()
            values = np.zeros((old.node_count, len(positions), max(data.n_classes)))
            for output, own in enumerate(positions):
                values[:, output, own] = old.value[:, output, : len(own)]
            stored = old.arrays._replace(values=values.reshape(old.node_count, -1))
        elif orders[id(tree.orders)] is tree.orders:
            return tree
        return Tree(stored, tree.n_features, data.n_classes, orders[id(tree.orders)]).packed()

    return list(map(carried, trees))
