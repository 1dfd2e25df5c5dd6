"""A tree in Graphviz's DOT language."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from jtree.export.boxes import describe_boxes
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording

_MOST_TIPS = 64
_MOST_SIDE_BY_SIDE = 8  # branches of one node, past which the picture is a thin strip
# Graphviz reads entities such as "&lt;", and escapes such as "\N", inside quoted strings too.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool | str = "auto",
    rounded: bool = True,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
    show_missing: bool | str = "auto",
    max_levels: int | None = MAX_LEVELS_SHOWN,
) -> str | None:
    """DOT source, with the arguments of scikit-learn's `export_graphviz`.

    It is returned, or written to `out_file`, a path or an open file. `max_depth="auto"` cuts a
    large tree to a size that can be read; None draws all of it. `rotate="auto"` draws from left to
    right if a node has many branches. `show_missing` and `max_levels` are as in `export_text`.
    """
    words = Wording(
        decision_tree,
        "export_graphviz",
        feature_names,
        class_names,
        precision,
        brief=True,
        max_levels=max_levels,
        show_missing=show_missing,
        at_most="≤" if special_characters else "<=",
    )
    boxes = describe_boxes(
        decision_tree,
        words,
        max_depth,
        _MOST_TIPS,
        label=label,
        filled=filled,
        impurity=impurity,
        node_ids=node_ids,
        proportion=proportion,
        show_class=class_names is not False,
    )
    if rotate == "auto":
        rotate = any(box.entry.n_shown > _MOST_SIDE_BY_SIDE for box in boxes)
    style = "filled,rounded" if rounded else "filled"
    lines = [
        "digraph Tree {",
        f"graph [ordering=out, rankdir={'LR' if rotate else 'TB'}];",
        f'node [shape=box, style="{style}", color="#555555", fontname={_quote(fontname)}];',
        f'edge [color="#555555", fontname={_quote(fontname)}];',
    ]
    for entry, branch, text, colour in boxes:
        cut = f', style="{style},dashed"' if entry.n_hidden else ""
        # Among many edges, Graphviz may set a label nearer to its neighbour's than to its own.
        if branch and boxes[entry.parent].entry.n_shown > _MOST_SIDE_BY_SIDE:
            branch, text = "", f"{branch}\n\n{text}"
        lines.append(f'{entry.node} [label={_quote(text)}, fillcolor="{colour}"{cut}];')
        if entry.depth:
            parent = boxes[entry.parent].entry.node
            padded = " " + branch.replace("\n", " \n ") + " "  # or it would touch the edges
            lines.append(f"{parent} -> {entry.node} [label={_quote(padded)}];")
    if leaves_parallel:
        tips = "; ".join(str(box.entry.node) for box in boxes if not box.entry.n_shown)
        lines.append(f"{{rank=same; {tips}}};")
    source = "\n".join([*lines, "}\n"])
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def _quote(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
