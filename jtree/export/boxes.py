"""What a picture says about each node, and in which colour."""

from __future__ import annotations

import colorsys
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jtree.export.outline import Entry, hidden_branches, outline
from jtree.export.wording import Wording, amount, percent
from jtree_kernels.contract import Array

Colour = tuple[float, float, float]

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness, and then
# others that are far from those and light enough for black text.
_COLOURS = (
    *("56b4e9", "e69f00", "009e73", "cc79a7", "f0e442", "d55e00", "0072b2"),
    *("9467bd", "8c6d4f", "7fd13b", "e8384f", "909090", "20e0d0", "ff5fe0", "8a8f00", "a8a0ff"),
    *("ffb8a0", "4f8f99", "b8e0b0", "b03070"),
)
_MOST_LISTED_CLASSES = 5
_LINE_WIDTH = 26
_KEPT_TOGETHER = re.compile(r"( or(?= missing)| <=| ≤| >| \.{3}|\d(?= more})) ")  # and what follows
REST = -1  # in place of a node, in the box that stands for the branches that are left out


class Box(NamedTuple):
    entry: Entry
    branch: str  # the condition that leads here; empty at the root
    text: str
    colour: str


def class_colour(label: int) -> Colour:
    if label < len(_COLOURS):
        red, green, blue = bytes.fromhex(_COLOURS[label])
        return red / 255, green / 255, blue / 255
    # Steps of the golden angle keep neighbours apart, and three shades tell close hues apart.
    return colorsys.hls_to_rgb(label * 0.381966 % 1, (0.68, 0.58, 0.78)[label % 3], 0.7)


def tint(colour: Colour, strength: float = 1.0) -> str:
    return "#" + bytes(round(255 * (1 - strength * (1 - part))) for part in colour).hex()


def value_positions(words: Wording, entries: Sequence[Entry]) -> Array:
    """(entries, outputs): where each node's value lies among those shown, from 0 to 1."""
    values = words.tree.value[[entry.node for entry in entries], :, 0]
    span = np.ptp(values, axis=0)
    return (values - values.min(axis=0)) / np.where(span > 0, span, 1)


def impurity_name(model: Any) -> str | None:
    """None for a boosted tree, whose nodes hold only the gains below them: 0 is no perfect fit."""
    if getattr(model, "is_boosted_", False):
        return None
    criterion = getattr(model, "criterion", "entropy")
    return "entropy" if criterion == "gain_ratio" else criterion


def describe_boxes(
    model: Any,
    words: Wording,
    max_depth: int | str | None,
    most_tips: int,
    *,
    label: str,
    filled: bool,
    impurity: bool,
    node_ids: bool,
    proportion: bool,
    show_class: bool,
) -> list[Box]:
    """The keyword arguments are those of scikit-learn's pictures."""
    if label not in ("all", "root", "none"):
        raise ValueError(f"label must be 'all', 'root' or 'none', not {label!r}.")
    entries = list(outline(words.tree, max_depth, most_tips))
    colours = _colours(words, entries) if filled else ["#ffffff"] * len(entries)
    boxes = []
    for entry, colour in zip(entries, colours, strict=True):
        node, values = words.tree.nodes[entry.node], words.values_at(entry.node)
        facts = [("node ", f"#{entry.node}")] if node_ids else []
        if not words.classes:
            facts.append(("value = ", words.prediction(values)))
        elif show_class:
            facts.append(("class = ", words.prediction(values)))
        share = node["n_rows"] / (words.tree.nodes[0]["n_rows"] or 1)
        facts.append(("samples = ", percent(share) if proportion else amount(node["n_rows"])))
        for names, shares in zip(words.class_names, values, strict=False):
            facts += _class_facts(words, names, shares, None if proportion else node["weight"])
        if impurity and (criterion := impurity_name(model)):
            facts.append((f"{criterion} = ", words.number(node["impurity"])))
        is_labelled = label == "all" or (label == "root" and not entry.depth)
        lines = [name + text if is_labelled else text for name, text in facts]
        branch, note = ("", "") if entry.split is None else words.branch(entry.split, entry.child)
        boxes.append(
            Box(
                entry,
                _wrap([branch, note and f"({note})"]),
                _wrap([*lines, entry.cut_mark], 34),
                colour,
            )
        )
    if rest := hidden_branches(words.tree, entries[0]):
        entry = Entry(REST, 1, 0, None, 0, 0, entries[0].n_hidden)
        boxes.append(Box(entry, "", _wrap([rest], 12), "#ffffff"))
    return boxes


def _class_facts(
    words: Wording, names: list[str], shares: Array, weight: float | None
) -> list[tuple[str, str]]:
    def size(share: float) -> str:
        return words.number(share) if weight is None else amount(share * weight)

    if len(shares) <= _MOST_LISTED_CLASSES:
        return [("value = ", f"[{', '.join(map(size, shares))}]")]
    present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares) if weight != 0 else 0]
    n_listed = 3 if len(present) == 3 else 2
    lines = [f"{names[label]}: {size(shares[label])}" for label in present[:n_listed]]
    if len(others := present[n_listed:]):
        lines.append(f"{len(others)} others: {size(shares[others].sum())}")
    return [("", line) for line in lines]


def _wrap(paragraphs: Sequence[str], width: int = _LINE_WIDTH) -> str:
    lines = []
    for line in "\n".join(filter(None, paragraphs)).split("\n"):
        line = _KEPT_TOGETHER.sub("\\1\0", line)
        lines += textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


def _colours(words: Wording, entries: Sequence[Entry]) -> list[str]:
    """By the first output: the deeper the colour, the clearer the lead or the higher the value."""
    if not words.classes:
        positions = value_positions(words, entries)[:, 0]
        return [tint(class_colour(1), 0.08 + 0.82 * position) for position in positions]
    colours = []
    for entry in entries:
        shares = words.values_at(entry.node)[0]
        second, first = np.sort(np.append(shares, 0))[-2:]
        lead = min(1, (first - second) / (1 - second)) if second < 1 else 0
        colours.append(tint(class_colour(int(shares.argmax())), 0.08 + 0.72 * lead))
    return colours
