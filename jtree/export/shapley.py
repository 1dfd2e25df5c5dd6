"""Shapley values for a table's rows, in the shapes of the shap package."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jtree.devices import beside, host_table, on_device_of, on_host
from jtree.export.values import users_value
from jtree.export.wording import Wording
from jtree.resources import count_threads
from jtree.table import Feature
from jtree_kernels.contract import Array, Table
from jtree_kernels.table.columns import column_values


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """For each row, `base_values` and the columns' `values` add up to the model's output.

    `values` is (rows, columns), with a last axis where the output has one: the classes or outputs
    of `output_names`. A classifier with several outputs has (rows, columns, outputs, classes).
    """

    values: Array
    base_values: Array
    feature_names: list[str]
    output_names: list[str] | None
    _table: Table = field(kw_only=True)
    _features: tuple[Feature, ...] = field(kw_only=True)

    def __repr__(self) -> str:
        return f"<ShapValues of shape {self.values.shape}>"

    def to_shap(self) -> Any:
        """A `shap.Explanation` with the rows' own values, which the package's plots take."""
        import shap

        table = host_table(self._table)
        numbers = np.column_stack([column_values(table, k) for k in range(table.n_features)])
        data, shown = numbers, None
        if any(feature.kind != "number" for feature in self._features):
            shown = np.column_stack(list(map(shown_values, self._features, numbers.T)))
            # The plots colour by `data`, and leave text grey: the order of levels means nothing.
            data = np.where([each.kind == "category" for each in self._features], shown, numbers)
        return shap.Explanation(
            on_host(self.values),
            base_values=np.array(on_host(self.base_values)),
            data=data,
            display_data=shown,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


def shown_values(feature: Feature, numbers: Array) -> Array:
    """A column's numbers as objects: numbers as they are, and anything else as text."""
    if feature.kind == "number":
        return numbers.astype(object)
    distinct, positions = np.unique(numbers, return_inverse=True)
    return np.array([cell_text(feature, number) for number in distinct.tolist()], object)[positions]


def cell_text(feature: Feature, number: float) -> str:
    if number != number:
        return "missing or new" if feature.levels and not feature.is_regularized else "missing"
    is_new = feature.is_regularized and number == len(feature.levels)
    return "new" if is_new else str(users_value(feature, number))


def shapley_of(model: Any, table: Table) -> tuple[Array, Array]:
    """(rows, columns, scores), where the table lies; and the expected scores, on the host."""
    from jtree.ensembles.shapley import shapley_values

    ensemble, n_threads = model._ensemble, count_threads(model.n_jobs)
    has_two_shares = model.n_outputs_ == 1 and len(getattr(model, "classes_", ())) == 2
    if ensemble.baseline is not None or not has_two_shares:
        return shapley_values(ensemble, table, slice(None), n_threads)
    values, expected = shapley_values(ensemble, table, slice(1, 2), n_threads)
    with on_device_of(table):  # one class gains what the other loses
        both = np.stack([np.negative(values[:, :, 0]), values[:, :, 0]], axis=2)
    return both, expected


def shap_values(model: Any, X: Any, *, feature_names: Any = None) -> ShapValues:
    """Exact path-dependent Shapley values of a tree, a forest or a boosted model.

    They explain a tree's or forest's prediction or class probabilities, and a boosted model's raw
    scores. Rows on a GPU are explained there, and the result stays there.
    """
    words = Wording(model, "shap_values", feature_names)
    table = model._read_table(X)
    values, expected = shapley_of(model, table)
    names: list[str] | None = None
    if len(words.classes) > 1:
        shape: tuple[int, ...] = (model.n_outputs_, len(expected) // model.n_outputs_)
    elif len(expected) > 1:
        shape = (len(expected),)
        names = words.class_names[0] if words.classes else [f"output {k}" for k in range(*shape)]
    else:
        shape = ()
    return ShapValues(
        values.reshape(table.n_rows, table.n_features, *shape),
        beside(table, np.tile(expected, (table.n_rows, 1)).reshape(table.n_rows, *shape)),
        words.names,
        names,
        _table=table,
        _features=words.features,
    )
