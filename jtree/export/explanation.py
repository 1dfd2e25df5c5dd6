"""Why a model predicts what it does for one row."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from jtree.devices import host_table
from jtree.ensembles.links import Link, apply_link
from jtree.estimators.base import BaseTree
from jtree.export.shapley import cell_text, shapley_of
from jtree.export.splits import Split, children_of, split_at
from jtree.export.values import number_text, one_line, users_value
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording, link_of, percent
from jtree.prediction import inputs_for
from jtree.prepared import PreparedTable, prediction_rows
from jtree.table.names import in_column_order
from jtree_kernels.contract import Array, Table
from jtree_kernels.table.columns import column_values
from jtree_kernels.trees.explanation import NO_TEST, OWN_TEST, trace_row

_DECIMALS = 4
_MOST_FEATURES = 12  # in the text of an ensemble's explanation


@dataclass(frozen=True)
class Step:
    """A move from `node` to `child`, made by `share` of the row."""

    node: int
    child: int
    how: Literal["test", "surrogate", "missing", "fraction"]
    feature: str  # the one that decided: in a surrogate step, the surrogate's
    value: Any  # the row's; None if it is missing or a level not seen in fit
    share: float
    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`baseline` and the `contributions` add up to `value`.

    Each is a float for a regressor and an array of class probabilities for a classifier; with
    several outputs, an array with a leading axis for them. For a boosted model they are raw
    scores: a float, or from three classes on an array. Only a single tree has `steps`.
    """

    prediction: Any
    value: Any
    baseline: Any
    contributions: dict[str, Any]
    steps: list[Step]
    text: str

    def __repr__(self) -> str:
        return self.text


def explain(
    model: Any,
    row: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_levels: int | None = MAX_LEVELS_SHOWN,
) -> Explanation:
    """How far each feature moved one row's prediction.

    A single tree gives the row's path, and the moves along it. A forest or a boosted model gives
    Shapley values.
    `row` is a table of one row, a sequence of values, or a dict or Series keyed by heading.
    """
    words = Wording(model, "explain", feature_names, class_names, _DECIMALS, max_levels=max_levels)
    table = _read_row(model, row)
    return (
        _explain_path(words, table)
        if isinstance(model, BaseTree)
        else _explain_ensemble(model, words, table)
    )


def _explain_ensemble(model: Any, words: Wording, table: Table) -> Explanation:
    link, n_outputs = link_of(model), model.n_outputs_
    value = model._ensemble.raw(table, 1).reshape(n_outputs, -1)
    predicted = apply_link(link, value.copy())
    moves, baseline = shapley_of(model, table)
    moves, baseline = moves.reshape(-1, *value.shape), baseline.reshape(value.shape)
    lines = [f"prediction: {_outcome(words, predicted)}"]
    for output, slot in enumerate(value.argmax(axis=1)):
        subject = _subject(words, link, output, slot, n_outputs)
        start, end, own = baseline[output, slot], value[output, slot], moves[:, output, slot]
        lines.append(
            f"Shapley values for {subject}, from {words.number(start)} on average to "
            f"{words.number(end)}:"
        )
        features = _by_size(own, start, end)
        if len(features) > _MOST_FEATURES + 1:
            features, rest = features[:_MOST_FEATURES], features[_MOST_FEATURES:]
            last = [f"  {len(rest):,} others: {_signed(own[rest].sum())}"]
        else:
            last = []
        lines += [f"  {_cell(words, table, k)}: {_signed(own[k])}" for k in features] + last
    return Explanation(
        prediction=words.predicted(list(predicted)),
        value=_shaped(words, value, link),
        baseline=_shaped(words, baseline, link),
        contributions=_by_name(words, moves, link),
        steps=[],
        text="\n".join(map(one_line, lines)),
    )


def _cell(words: Wording, table: Table, feature: int) -> str:
    cell = float(column_values(table, feature)[0])
    if math.isnan(cell) or _is_new_level(words, feature, cell):
        return f"{words.name(feature)} is {cell_text(words.features[feature], cell)}"
    return f"{words.name(feature)} = {words.value(feature, cell)}"


def _explain_path(words: Wording, table: Table) -> Explanation:
    tree = words.tree
    cells, visits, deciders = trace_row(tree.arrays, inputs_for(tree.orders, table))
    cells = cells[: table.n_features]
    for order in tree.orders:  # the level, in place of its score
        cells[order.column] = column_values(table, order.column)[0]
    value = np.zeros_like(tree.value[0])
    moves = np.zeros((len(cells), *value.shape))
    steps, lines = [], []
    # Per node that the row may yet reach: its parent, the parent's split and decider, its indent.
    origins: dict[int, tuple[int, Split, int, int]] = {}
    for (node, share), decider in zip(visits.tolist(), deciders.tolist(), strict=True):
        indent = 1
        if node:
            parent, split, decided_by, indent = origins[node]
            feature, step = _step(words, cells, split, decided_by, parent, node, share)
            moves[feature] += share * (tree.value[node] - tree.value[parent])
            steps.append(step)
            lines.append("  " * indent + step.text)
            indent += step.how == "fraction"
        if children_of(tree, node):
            split = split_at(tree, node)
            origins.update(dict.fromkeys(split.children, (node, split, decider, indent)))
        else:
            value += share * tree.value[node]
            lines.append("  " * indent + f"leaf {node}: {_outcome(words, tree.value[node])}")
    lines = [f"prediction: {_outcome(words, value)}", "path:", *lines]
    lines += _contribution_lines(words, value, moves)
    return Explanation(
        prediction=words.predicted(list(value)),
        value=_shaped(words, value),
        baseline=_shaped(words, tree.value[0].copy()),
        contributions=_by_name(words, moves),
        steps=steps,
        text="\n".join(map(one_line, lines)),
    )


def _read_row(model: Any, row: Any) -> Table:
    schema = model.schema_
    is_record = isinstance(row, Mapping) and schema.names is not None
    if not is_record and getattr(row, "ndim", 1) == 1 and hasattr(row, "keys"):
        row = in_column_order(list(row.items()), schema)
    if sparse.issparse(row) and row.ndim == 1:  # a row of a sparse array, unlike a matrix's
        row = row.reshape(1, -1)
    is_table = sparse.issparse(row) or hasattr(row, "columns") or isinstance(row, PreparedTable)
    if not (is_record or is_table):
        # Bare values are in order, and have no headings to check.
        schema = replace(schema, names=None, headings=None)
        if not hasattr(row, "flags"):  # not an array, on the host or a device
            row = np.array(list(row), object)
        row = row.reshape(1, -1) if row.ndim == 1 else row
    table = prediction_rows(row, schema, type(model).__name__)
    if table.n_rows != 1:
        raise ValueError(f"explain takes one row, but was given {table.n_rows}.")
    return host_table(table)


def _step(
    words: Wording, cells: Array, split: Split, decider: int, parent: int, node: int, share: float
) -> tuple[int, Step]:
    """The feature that decided, and the step."""
    child = node - split.children.start
    test = (split.tests if decider < 0 else split.surrogates[decider])[child]
    cell = float(cells[test.feature])
    is_new = _is_new_level(words, test.feature, cell)
    # Rounding must not make the printed value seem to fail the printed test.
    bounds = [words.number(bound) for bound in (test.above, test.at_most) if bound is not None]
    if words.number(cell) in bounds:
        words = copy.copy(words)
        words.decimals = None
    condition = words.condition(test)
    is_boolean = words.features[test.feature].kind == "boolean"
    names_value = is_boolean or (len(test.levels or ()) == 1 and not test.negated)
    passed = condition
    if decider != NO_TEST and not names_value:
        passed += f" (it is {'new' if is_new else words.value(test.feature, cell)})"
    how: Any
    if decider == OWN_TEST:
        how, text = "test", passed
    elif decider != NO_TEST:
        how, primary = "surrogate", words.condition(split.tests[child])
        text = f"{_why_unplaced(words, cells, split)}; the surrogate {passed} stands for {primary}"
    elif split.missing_child is None:
        how = "fraction"
        text = (
            f"{_why_unplaced(words, cells, split)}; {percent(share)} of the row takes {condition}"
        )
    else:
        how, text = "missing", _why_unplaced(words, cells, split)
        text += "" if test.admits_no_value else f"; such rows go with {condition}"
    value = None if is_new or math.isnan(cell) else users_value(words.features[test.feature], cell)
    return test.feature, Step(parent, node, how, words.names[test.feature], value, share, text)


def _is_new_level(words: Wording, feature: int, cell: float) -> bool:
    return words.features[feature].is_regularized and cell == len(words.features[feature].levels)


def _why_unplaced(words: Wording, cells: Array, split: Split) -> str:
    name, cell = words.name(split.feature), cells[split.feature]
    if math.isnan(cell) or _is_new_level(words, split.feature, cell):
        return f"{name} is {cell_text(words.features[split.feature], cell)}"
    return f"{name} is {words.value(split.feature, cell)}, which no training row here had"


def _shaped(words: Wording, values: Array, link: Link = "identity") -> Any:
    """(outputs, classes) without the axes that the model does not have."""
    has_classes = bool(words.classes) and link != "logit"
    values = values if has_classes else values[:, 0]
    return values if len(values) > 1 else values[0] if has_classes else float(values[0])


def _by_name(words: Wording, moves: Array, link: Link = "identity") -> dict[str, Any]:
    contributions: dict[str, Any] = {}
    for name, move in zip(words.names, moves, strict=True):
        contributions[name] = contributions.get(name, 0.0) + _shaped(words, move, link)
    return contributions


def _outcome(words: Wording, values: Array) -> str:
    text = words.prediction(list(values))
    if not words.classes:
        return text
    return f"{text} ({' and '.join(percent(shares.max()) for shares in values)})"


def _subject(words: Wording, link: Link, output: int, slot: int, n_outputs: int) -> str:
    """What the contributions add up to."""
    if not words.classes:
        subject = "the value's logarithm" if link == "log" else "the value"
    elif link == "logit":
        subject = f"the log-odds of {words.class_names[0][1]}"
    else:
        name = words.class_names[output][slot]
        subject = f"the score of {name}" if link == "softmax" else f"P({name})"
    return f"{subject} of output {output}" if n_outputs > 1 else subject


def _by_size(moves: Array, start: float, end: float) -> list[int]:
    """The features that moved the value, the largest move first."""
    # What is left where the parts of a shared row cancel is only rounding error.
    n_moved = np.count_nonzero(abs(moves) > 1e-14 * max(abs(start), abs(end)))
    return np.argsort(-abs(moves), kind="stable")[:n_moved].tolist()


def _signed(move: float) -> str:
    return ("+" if move > 0 else "-") + number_text(abs(move), _DECIMALS)


def _contribution_lines(words: Wording, value: Array, moves: Array) -> list[str]:
    lines = []
    for output, slot in enumerate(value.argmax(axis=1)):
        subject = _subject(words, "identity", output, slot, len(value))
        baseline, own = words.tree.value[0, output, slot], moves[:, output, slot]
        lines.append(f"contributions to {subject}, from {words.number(baseline)} at the root:")
        features = _by_size(own, baseline, value[output, slot])
        lines += [f"  {words.name(feature)}: {_signed(own[feature])}" for feature in features]
    return lines
