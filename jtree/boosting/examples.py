"""Which rows are trained on and which are held out, as a booster takes them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from jtree.devices import alongside, class_sizes, sum_of, take_rows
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
        targets = data.targets[:, 0][own]
        return cls(inputs, columns, targets, None if weights is None else weights[own])

    @classmethod
    def of_table(cls, data: TrainingSet, table: Table, y: Array, weights: Array | None) -> Rows:
        """Of a table that conforms to the schema of `data`."""
        return cls(Part(inputs_for(data.orders, table), None), Part(table, None), y, weights)

    @property
    def total_weight(self) -> float:
        return len(self.targets) if self.weights is None else sum_of(self.weights)


def _part(stored: StoredRows, chosen: Array | None) -> Part:
    return Part(stored.store.table, stored.numbers_in_store(chosen))


def table_of(part: Part) -> Table:
    return part.table if part.rows is None else take_rows(part.table, part.rows)


def draw_apart(y: Array, is_stratified: bool, n_drawn: int, seed: int) -> Array:
    """A mask, beside y, of the rows that scikit-learn holds out.

    It draws without strata if it would find one too small. Within a stratum it goes by the order of
    the rows alone, so it is shown only the labels' numbers, and y stays where it is.
    """
    from sklearn.model_selection import train_test_split

    n_rows, strata = len(y), None
    if is_stratified:
        sizes = class_sizes(y, None, 0)
        if not (sizes == 1).any() and np.count_nonzero(sizes) <= min(n_drawn, n_rows - n_drawn):
            strata = np.arange(len(sizes), dtype=np.uint16).repeat(sizes)
    drawn, options = np.zeros(n_rows, np.bool_), {"stratify": strata, "random_state": seed}
    drawn[train_test_split(np.arange(n_rows), test_size=n_drawn, **options)[1]] = True
    mask = alongside(y, drawn)
    if strata is not None:  # NumPy sorts 16-bit keys by counting
        mask[np.argsort(y.astype(np.uint16), kind="stable")] = mask.copy()
    return mask


def hold_out(
    data: TrainingSet, present: Array | None, fraction: float, seed: int
) -> tuple[Array, Array]:
    """Divide the listed rows, or all, into those to train on and those to validate on."""
    y = data.targets[:, 0] if present is None else data.targets[:, 0][present]
    n_rows = len(y)
    n_held = int(fraction) if isinstance(fraction, Integral) else math.ceil(fraction * n_rows)
    is_held = np.zeros_like(y, np.bool_)
    if n_held < n_rows:
        is_held = draw_apart(y, data.classes is not None, n_held, seed)
    # Training needs a row of each class, and a count above 0.
    kinds = (y > 0).astype(np.int32) if data.classes is None else y
    sizes = class_sizes(kinds[~is_held], None, max(data.n_classes[0], 2))
    for kind in np.flatnonzero(sizes == 0).tolist():
        is_held[np.flatnonzero(kinds == kind)[:1]] = False
    if not is_held.any():
        raise ValueError(
            f"validation_fraction={fraction} leaves nothing to train or to validate on, with "
            f"n_samples={n_rows}. Change it, or set early_stopping=False."
        )
    if present is None:
        return np.flatnonzero(~is_held).astype(np.int32), np.flatnonzero(is_held).astype(np.int32)
    return present[~is_held], present[is_held]


def earlier_scores(earlier: Ensemble, data: TrainingSet, rows: Rows, n_threads: int) -> Array:
    """(scores, rows), for a warm start. The same rows get the scores that they had in training."""
    trees: Sequence[Tree] = earlier.kept_trees
    part = rows.columns
    if data.orders and all(are_equal(tree.orders, data.orders) for tree in trees):
        part, trees = rows.inputs, [Tree(tree.stored, len(data.n_levels), [1]) for tree in trees]
    raw = Ensemble(trees, earlier.baseline).raw(table_of(part), n_threads)
    return alongside(rows.targets, raw).T
