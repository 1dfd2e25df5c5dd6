"""Which rows are trained on and which are held out, as a booster takes them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jtree.devices import on_host, take_rows
from jtree.ensembles.ensemble import Ensemble
from jtree.growth.training import TrainingSet
from jtree.level_orders import are_equal
from jtree.prediction import inputs_for
from jtree.stored_rows import StoredRows
from jtree.tree import Tree
from jtree_kernels.contract import Array, Table
from jtree_kernels.rule.boosting.interface import Part


class Rows(NamedTuple):
    """Some rows, with an element of each array for each."""

    inputs: Part
    columns: Part  # the same before any was regularised
    targets: Array  # class numbers or values
    weights: Array | None

    @classmethod
    def of(cls, data: TrainingSet, weights: Array | None, chosen: Array | None) -> Rows:
        """`chosen` lists rows of `data`; None stands for all."""
        inputs, columns = (_part(each.rows, chosen) for each in (data, data.plain or data))
        own = slice(None) if chosen is None else chosen
        return cls(inputs, columns, data.targets[own, 0], None if weights is None else weights[own])

    @classmethod
    def of_table(cls, data: TrainingSet, table: Table, y: Array, weights: Array | None) -> Rows:
        """Of a table that conforms to the schema of `data`."""
        return cls(Part(inputs_for(data.orders, table), None), Part(table, None), y, weights)

    @property
    def total_weight(self) -> float:
        return len(self.targets) if self.weights is None else float(self.weights.sum())


def _part(stored: StoredRows, chosen: Array | None) -> Part:
    if stored.rows is None or chosen is None:
        return Part(stored.store.table, stored.rows if chosen is None else chosen)
    return Part(stored.store.table, stored.rows.take(chosen))


def table_of(part: Part) -> Table:
    return part.table if part.rows is None else take_rows(part.table, part.rows)


def draw_apart(strata: Array | None, n_rows: int, n_drawn: int, seed: int) -> Array:
    """A mask of the rows that scikit-learn holds out, unless it would find a stratum too small."""
    from sklearn.model_selection import train_test_split

    sizes = np.empty(0) if strata is None else np.bincount(strata)
    if (sizes == 1).any() or np.count_nonzero(sizes) > min(n_drawn, n_rows - n_drawn):
        strata = None
    mask, options = np.zeros(n_rows, np.bool_), {"stratify": strata, "random_state": seed}
    mask[train_test_split(np.arange(n_rows), test_size=n_drawn, **options)[1]] = True
    return mask


def hold_out(data: TrainingSet, present: Array, fraction: float, seed: int) -> tuple[Array, Array]:
    """Divide the listed rows into those to train on and those to validate on."""
    n_rows, y = len(present), data.targets[present, 0]
    n_held = int(fraction) if isinstance(fraction, Integral) else math.ceil(fraction * n_rows)
    is_held = np.zeros(n_rows, np.bool_)
    if n_held < n_rows:
        is_held = draw_apart(None if data.classes is None else y, n_rows, n_held, seed)
    # Training needs a row of each class, and a count above 0.
    kinds = (y > 0).view(np.int8) if data.classes is None else y
    for kind in np.flatnonzero(np.bincount(kinds, ~is_held) == 0):
        is_held[np.flatnonzero(kinds == kind)[:1]] = False
    if not is_held.any():
        raise ValueError(
            f"validation_fraction={fraction} leaves nothing to train or to validate on, with "
            f"n_samples={n_rows}. Change it, or set early_stopping=False."
        )
    return present[~is_held], present[is_held]


def earlier_scores(earlier: Ensemble, data: TrainingSet, rows: Rows, n_threads: int) -> Array:
    """(scores, rows), for a warm start. The same rows get the scores that they had in training."""
    trees: Sequence[Tree] = earlier.kept_trees
    part = rows.columns
    if data.orders and all(are_equal(tree.orders, data.orders) for tree in trees):
        part, trees = rows.inputs, [Tree(tree.stored, len(data.n_levels), [1]) for tree in trees]
    return on_host(Ensemble(trees, earlier.baseline).raw(table_of(part), n_threads)).T
