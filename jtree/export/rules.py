"""A tree as a rule per leaf."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np

from jtree.export.outline import outline
from jtree.export.splits import Condition
from jtree.export.values import one_line, users_value
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording, amount, percent

Described = TypeVar("Described")

_FOOTNOTES = {
    "surrogate": "A row that lacks a value, or has a level that the split does not list, follows "
    "the split's surrogates: export_text lists them.\n",
    "fraction": "A row that lacks a value, or has a level that the split does not list, is shared "
    "between the split's branches by their support.\n",
}


def export_rules(
    model: Any,
    *,
    format: Literal["text", "records"] = "text",
    feature_names: Any = None,
    class_names: Any = None,
    decimals: int | None = None,
    show_missing: bool | str = "auto",
    max_levels: int | None = MAX_LEVELS_SHOWN,
) -> Any:
    """An if-then rule per leaf, with one condition per feature, as text or as a list of dicts.

    Support is the leaf's share of the training weight, and confidence the predicted class's share
    of the leaf. Numbers in the text are exact unless `decimals` is given. docs/viewing.md lists
    the keys of a record. `show_missing` and `max_levels` are as in `export_text`, and apply to
    the text alone: records are always complete.
    """
    if format == "records":
        show_missing, max_levels = True, None
    words = Wording(
        model,
        "export_rules",
        feature_names,
        class_names,
        decimals,
        max_levels=max_levels,
        show_missing=show_missing,
    )
    if format == "records":
        return [
            {"conditions": conditions, **_outcome(words, leaf)}
            for leaf, conditions in _paths(words, lambda each: _condition_record(words, each))
        ]
    if format != "text":
        raise ValueError(f"format must be 'text' or 'records', not {format!r}.")
    lines = [
        one_line(f"if {' and '.join(conditions) or 'true'} then {_outcome_text(words, leaf)}")
        + "\n"
        for leaf, conditions in _paths(words, lambda each: _condition_text(words, each))
    ]
    tree = words.tree
    if any(map(words.mentions_gaps, np.unique(tree.feature[~tree.is_leaf]).tolist())):
        if tree.shares_rows:
            lines.append(_FOOTNOTES["fraction"])
        elif len(tree.arrays.surrogates):
            lines.append(_FOOTNOTES["surrogate"])
    return "".join(lines)


def _paths(
    words: Wording, describe: Callable[[Condition], Described]
) -> Iterator[tuple[int, list[Described]]]:
    """Each leaf with its merged conditions, in the order in which the path first tests them."""
    path: list[dict[int, tuple[Condition, Described]]] = [{}]
    for entry in outline(words.tree, None):
        if entry.split is not None:
            del path[entry.depth :]
            merged, condition = dict(path[-1]), entry.split.branch(entry.child)
            if condition.feature in merged:
                condition &= merged[condition.feature][0]
            merged[condition.feature] = condition, describe(condition)
            path.append(merged)
        if not entry.n_shown:
            yield entry.node, [described for _, described in path[-1].values()]


def _condition_text(words: Wording, condition: Condition) -> str:
    text = words.condition(condition)
    return f"({text})" if text.endswith(" or missing") else text


def _condition_record(words: Wording, condition: Condition) -> dict[str, Any]:
    feature = words.features[condition.feature]
    record: dict[str, Any] = {
        "feature": words.names[condition.feature],
        "text": words.condition(condition),
        "missing": condition.missing,
    }
    if condition.admits_no_value:
        record["in"] = []
    elif condition.levels is not None:
        levels, negated = words.levels_of(condition)
        record["not_in" if negated else "in"] = [feature.levels[level] for level in levels]
    else:
        for key, bound in ("above", condition.above), ("at_most", condition.at_most):
            if bound is not None:
                record[key] = users_value(feature, bound)
    return record


def _outcome(words: Wording, leaf: int) -> dict[str, Any]:
    node, values = words.tree.nodes[leaf], words.values_at(leaf)
    confidence = [float(shares.max()) for shares in values] if words.classes else [None]
    return {
        "prediction": words.predicted(values),
        "support": float(node["weight"] / words.tree.nodes[0]["weight"]),
        "confidence": confidence[0] if len(confidence) == 1 else confidence,
        "n_rows": float(node["n_rows"]) if words.tree.shares_rows else int(node["n_rows"]),
        "impurity": float(node["impurity"]),
        "leaf": leaf,
    }


def _outcome_text(words: Wording, leaf: int) -> str:
    node, values = words.tree.nodes[leaf], words.values_at(leaf)
    rows = amount(node["n_rows"])
    facts = f"support {percent(node['weight'] / words.tree.nodes[0]['weight'])}, {rows} row"
    facts += "" if rows == "1" else "s"
    if words.classes:
        facts += f", confidence {' and '.join(percent(shares.max()) for shares in values)}"
    return f"{words.prediction(values)} [{facts}]"
