"""A tree as a web page. It has no script, so it works where notebooks and mail remove them."""

from __future__ import annotations

from html import escape
from typing import Any

import numpy as np

from jtree.export.boxes import class_colour, impurity_name, tint, value_positions
from jtree.export.outline import Entry, hidden_branches, outline
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording, amount, percent
from jtree_kernels.contract import Array

_MOST_TIPS = 512
_OPEN_DEPTH = 3
# Browsers flatten elements nested some hundreds deep, and indents would run off the page sooner.
_DEPTH_PER_SECTION = 40
_MOST_IN_LEGEND = 40

_STYLE = """<style>
.jtree { font: 14px/1.5 system-ui, sans-serif; color: #222; background: #fff; padding: 8px 12px;
  overflow-x: auto; }
.jtree p { margin: 4px 0 8px; }
.jtree .node .node { margin-left: 7px; padding-left: 14px; border-left: 1px solid #ccc; }
.jtree .row { display: flex; align-items: baseline; gap: 10px; padding: 1px 0; }
.jtree .row:hover { background: #f0f3f7; }
.jtree .row::before { content: "\\2022"; flex: 0 0 14px; text-align: center; color: #777; }
.jtree summary.row { cursor: pointer; list-style: none; }
.jtree summary::-webkit-details-marker { display: none; }
.jtree summary.row::before { content: "\\25B8"; }
.jtree details[open] > summary.row::before { content: "\\25BE"; }
.jtree .branch { flex: 1 0 14em; white-space: pre-wrap; overflow-wrap: anywhere; }
.jtree .prediction { font-weight: 600; white-space: pre-wrap; text-align: right; }
.jtree .note, .jtree .rows { color: #666; }
.jtree .rows { flex: 0 0 7.5em; text-align: right; font-variant-numeric: tabular-nums; }
.jtree .bar { flex: 0 0 160px; display: flex; height: 11px; background: #eee; overflow: hidden; }
.jtree .key { display: inline-block; margin-right: 14px; white-space: pre-wrap; }
.jtree .key i { display: inline-block; width: 11px; height: 11px; margin-right: 5px; }
</style>"""


class Page(str):
    """The text of a page, which a notebook displays."""

    def _repr_html_(self) -> str:
        return self.partition("<body>")[2].rpartition("</body>")[0]


def export_html(
    model: Any,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    precision: int | None = 3,
    show_missing: bool | str = "auto",
    max_levels: int | None = MAX_LEVELS_SHOWN,
) -> Page:
    """One self-contained page with collapsible nodes, each with a bar of its classes or value.

    `max_depth="auto"` cuts a large tree to about a thousand nodes; None shows all of it.
    `show_missing` and `max_levels` are as in `export_text`.
    """
    words = Wording(
        model,
        "export_html",
        feature_names,
        class_names,
        precision,
        max_levels=max_levels,
        show_missing=show_missing,
    )
    entries = list(outline(words.tree, max_depth, _MOST_TIPS))
    positions = value_positions(words, entries)
    sections: list[list[str]] = [[]]
    unclosed: list[tuple[int, list[str]]] = []  # the depth and section of each open <details>
    for entry, position in zip(entries, positions, strict=True):
        while unclosed and unclosed[-1][0] >= entry.depth:
            unclosed.pop()[1].append("</details>")
        section = unclosed[-1][1] if unclosed else sections[0]
        row = _row(model, words, entry, position)
        if not entry.n_shown:
            section.append(f'<div class="node"><div class="row">{row}</div></div>')
            continue
        is_open = entry.depth < _OPEN_DEPTH
        if entry.depth and entry.depth % _DEPTH_PER_SECTION == 0:
            anchor = f"jtree-node-{entry.node}"
            link = f'<a href="#{anchor}">continued below</a>'
            section.append(f'<div class="node"><div class="row">{link}{row}</div></div>')
            section, is_open = [f'<p id="{anchor}">Continued, at depth {entry.depth}:</p>'], True
            sections.append(section)
        section.append(
            f'<details class="node"{" open" * is_open}><summary class="row">{row}</summary>'
        )
        unclosed.append((entry.depth, section))
    for depth, section in reversed(unclosed):
        if not depth and (rest := hidden_branches(words.tree, entries[0])):
            section.append(f'<div class="node"><div class="row note">{rest}</div></div>')
        section.append("</details>")

    title = escape(type(model).__name__)
    size = f"{words.tree.node_count:,} node" + "s" * (words.tree.node_count > 1)
    if len(entries) < words.tree.node_count:
        size += f", cut to the top {len(entries):,}"
    nodes = "\n".join(line for section in sections for line in section)
    return Page(
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
        '<meta name="viewport" content="width=device-width"></head>\n'
        f'<body>{_STYLE}\n<div class="jtree"><p><b>{title}</b>: {size}</p>{_legend(words)}\n'
        f"{nodes}\n</div></body></html>\n"
    )


def _legend(words: Wording) -> str:
    """With more classes than colours can tell apart, the bars' tooltips have to do."""
    return "".join(
        "<p>"
        + "".join(
            f'<span class="key"><i style="background:{tint(class_colour(label))}"></i>'
            f"{escape(name)}</span>"
            for label, name in enumerate(names)
        )
        + "</p>"
        for names in words.class_names
        if len(names) <= _MOST_IN_LEGEND
    )


def _row(model: Any, words: Wording, entry: Entry, position: Array) -> str:
    node, values = words.tree.nodes[entry.node], words.values_at(entry.node)
    branch, notes = "all rows", ""
    if entry.split is not None:
        branch, note = words.branch(entry.split, entry.child, names_only=True)
        if note:
            in_full = words.branch(entry.split, entry.child)[1]
            notes = f' <span class="note" title="{escape(in_full)}">({escape(note)})</span>'
    if entry.n_hidden:
        notes += f' <span class="note">{entry.cut_mark}</span>'
    if words.classes:
        bars = list(map(_class_segments, words.class_names, values))
    else:
        colour = tint(class_colour(1))
        bars = [_segment(0.02 + 0.98 * share, colour, "") for share in position]
    rows = amount(node["n_rows"])
    details = f"node {entry.node}, weight {amount(node['weight'])}"
    if criterion := impurity_name(model):
        details += f", {criterion} {words.number(node['impurity'])}"
    return (
        f'<span class="branch">{escape(branch)}{notes}</span>'
        f'<span class="prediction">{escape(words.prediction(values))}</span>'
        + "".join(f'<span class="bar">{segments}</span>' for segments in bars)
        + f'<span class="rows" title="{escape(details)}">{rows} row{"s" * (rows != "1")}</span>'
    )


def _class_segments(names: list[str], shares: Array) -> str:
    return "".join(
        _segment(
            shares[label],
            tint(class_colour(label)),
            f"{names[label]}: {percent(shares[label])}",
        )
        for label in np.flatnonzero(shares).tolist()
    )


def _segment(share: float, colour: str, title: str) -> str:
    return f'<i style="width:{share:.2%};background:{colour}" title="{escape(title)}"></i>'
