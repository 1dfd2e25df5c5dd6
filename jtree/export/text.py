"""A tree as indented text."""

from __future__ import annotations

from typing import Any

from jtree.export.outline import outline
from jtree.export.values import one_line
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording, check_count


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
    show_missing: bool | str = "auto",
    max_levels: int | None = MAX_LEVELS_SHOWN,
) -> str:
    """A line per branch and per leaf, with the arguments of scikit-learn's `export_text`.

    Splits are printed down to `max_depth`, the root's being at 0; None prints them all.
    `decimals=None` prints numbers exactly, and `max_levels=None` lists of levels whole.
    The way of a missing value is given for columns that had gaps in fit, or with
    `show_missing=True` for all.
    """
    words = Wording(
        decision_tree,
        "export_text",
        feature_names,
        class_names,
        decimals,
        padded=True,
        max_levels=max_levels,
        show_missing=show_missing,
    )
    check_count("max_depth", max_depth, None)
    check_count("spacing", spacing, least=1)
    lines = []

    def write(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {one_line(text)}\n")

    for entry in outline(words.tree, None if max_depth is None else max_depth + 1):
        if entry.split is not None:
            condition, note = words.branch(entry.split, entry.child)
            write(entry.depth - 1, f"{condition} ({note})" if note else condition)
        if entry.n_hidden:
            write(entry.depth, f"truncated branch of {entry.n_hidden + 1:,} nodes")
        elif not entry.n_shown:
            write(entry.depth, _leaf_text(words, entry.node, show_weights))
    return "".join(lines)


def _leaf_text(words: Wording, leaf: int, show_weights: bool) -> str:
    values, weight = words.values_at(leaf), words.tree.nodes[leaf]["weight"]
    if not words.classes:
        text = f"value: [{', '.join(words.number(value[0]) for value in values)}]"
        return f"weight: {words.number(weight)} {text}" if show_weights else text
    text = f"class: {words.prediction(values)}"
    if not show_weights:
        return text
    weights = " ".join(f"[{', '.join(map(words.number, weight * shares))}]" for shares in values)
    return f"weights: {weights} {text}"
