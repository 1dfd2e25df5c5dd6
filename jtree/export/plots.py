"""A tree drawn with matplotlib."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jtree.export.boxes import REST, Box, describe_boxes
from jtree.export.layout import centres
from jtree.export.wording import MAX_LEVELS_SHOWN, Wording
from jtree_kernels.contract import Array

_MOST_TIPS = 16
_LARGEST_FIGURE = 40  # inches, for a figure that plot_tree opens itself
_FONT_SIZE, _LARGEST_FONT, _SMALLEST_FONT = 10.0, 14.0, 1.0  # matplotlib draws nothing smaller
_LEGIBLE_FONT = 7.0
# In font sizes: inside a box, between neighbours, and from a row of boxes to the next labels.
_PADDING, _GAP, _DROP = 0.45, 1.0, 2.0
LINE_COLOUR = "#666666"


class _Layout(NamedTuple):
    """In points, from the middle of the picture."""

    x: Array
    tops: Array  # of the boxes
    bottoms: Array
    label_tops: Array
    forks: Array  # the height at which the line from the parent turns down
    size: Array  # width and height of it all


def load_pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib, which jtree's `plot` extra installs.") from error
    return pyplot


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = True,
    precision: int | None = 3,
    ax: Any = None,
    fontsize: float | None = None,
    show_missing: bool | str = "auto",
    max_levels: int | None = MAX_LEVELS_SHOWN,
) -> list[Any]:
    """Draw a tree, with the arguments of scikit-learn's `plot_tree`; return the nodes' boxes.

    It draws on `ax` or the current axes. If no figure is open, it opens one of the tree's own
    size. `max_depth="auto"` draws as many levels as fit in legible text, or in `fontsize`. With a
    number, or None for all, the text shrinks until they fit. `show_missing` and `max_levels` are
    as in `export_text`.
    """
    words = Wording(
        decision_tree,
        "plot_tree",
        feature_names,
        class_names,
        precision,
        brief=True,
        max_levels=max_levels,
        show_missing=show_missing,
    )
    if fontsize is not None and not fontsize > 0:
        raise ValueError(f"fontsize must be positive, not {fontsize!r}.")
    describe = partial(
        describe_boxes,
        decision_tree,
        words,
        max_depth,
        label=label,
        filled=filled,
        impurity=impurity,
        node_ids=node_ids,
        proportion=proportion,
        show_class=class_names is not False,
    )
    boxes, pyplot = describe(_MOST_TIPS), load_pyplot()
    owns_figure = ax is None and not pyplot.get_fignums()
    if owns_figure:
        ax = pyplot.figure().add_axes((0, 0, 1, 1))
    ax = pyplot.gca() if ax is None else ax
    largest = fontsize or (_FONT_SIZE if owns_figure else _LARGEST_FONT)
    while True:
        ax.clear()
        ax.set_axis_off()
        texts, labels = _add_texts(ax, boxes, rounded)
        lay_out = partial(_lay_out, ax, boxes, texts, labels)
        if owns_figure:
            inches = lay_out(largest).size / 72 + 0.05
            ax.figure.set_size_inches(np.minimum(inches, _LARGEST_FIGURE))
        layout, size = _shrink_to_fit(ax, lay_out, largest)
        n_tips = sum(not box.entry.n_shown and box.entry.node != REST for box in boxes)
        if max_depth != "auto" or size >= (fontsize or _LEGIBLE_FONT) or n_tips <= 2:
            break
        boxes = describe(n_tips - 1)
    _place(ax, boxes, texts, labels, layout, size)
    return [text for box, text in zip(boxes, texts, strict=True) if box.entry.node != REST]


def _shrink_to_fit(
    ax: Any, lay_out: Callable[[float], _Layout], size: float
) -> tuple[_Layout, float]:
    """The layout in the largest font, up to `size`, that fits the axes; and that font's size."""
    room, layout = ax.get_window_extent().size * 72 / ax.figure.dpi, lay_out(size)
    # Hinting makes text shrink in steps, so measure again after each change.
    while (scale := (room / layout.size).min()) < 1 and size > _SMALLEST_FONT:
        size = max(_SMALLEST_FONT, size * scale * 0.98)
        layout = lay_out(size)
    return layout, size


def _add_texts(ax: Any, boxes: Sequence[Box], rounded: bool) -> tuple[list[Any], list[Any]]:
    from matplotlib.transforms import Affine2D, ScaledTranslation

    # Positions are in points, as text sizes are: resizing the figure cannot make boxes collide.
    points = Affine2D().scale(1 / 72) + ax.figure.dpi_scale_trans
    style = {
        "xycoords": points + ScaledTranslation(0.5, 0.5, ax.transAxes),
        "family": font_families("".join(box.branch + box.text for box in boxes)),
        "ha": "center",
        "va": "top",
        "parse_math": False,
        "usetex": False,
        "annotation_clip": False,
    }
    texts, labels = [], []
    for box in boxes:
        frame = {
            "boxstyle": f"{'round' if rounded else 'square'},pad={_PADDING}",
            "facecolor": box.colour,
            "edgecolor": LINE_COLOUR,
            "linestyle": "dashed" if box.entry.n_hidden else "solid",
        }
        texts.append(ax.annotate(box.text, (0, 0), bbox=frame, color="black", **style))
        labels.append(ax.annotate(box.branch, (0, 0), **style))
    return texts, labels


def font_families(text: str) -> list[str]:
    """The configured fonts, then installed ones for the characters that those lack."""
    from matplotlib import font_manager, rcParams

    def lacking(characters: set[str], family: str) -> set[str]:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        font = font_manager.get_font(path)
        return {character for character in characters if not font.get_char_index(ord(character))}

    families, needed = list(rcParams["font.family"]), set(text) - {"\n"}
    for family in families:
        needed = lacking(needed, family)
    installed = {font.name for font in font_manager.fontManager.ttflist if font.weight == 400}
    for family in sorted(installed, key=_font_preference):
        if not needed:
            break
        # Last Resort claims every character, and draws a placeholder for each.
        if not family.startswith("Last") and (left := lacking(needed, family)) != needed:
            families.append(family)
            needed = left
    return families


def _font_preference(family: str) -> tuple[bool, bool, bool, str]:
    is_sans = "Sans" in family or "Hei" in family
    return not is_sans, "Mono" in family, not family.endswith(" SC"), family


def _lay_out(
    ax: Any, boxes: Sequence[Box], texts: list[Any], labels: list[Any], size: float
) -> _Layout:
    def measure(artists: list[Any]) -> Array:
        for artist in artists:
            artist.set_fontsize(size)
        pixels = [artist.get_window_extent().size * bool(artist.get_text()) for artist in artists]
        return np.array(pixels).T * 72 / ax.figure.dpi

    box_widths, box_heights = measure(texts) + 2 * _PADDING * size
    label_widths, label_heights = measure(labels)
    label_heights += 0.3 * size
    # The slack covers text that comes out wider at another resolution or in another format.
    widths = 1.04 * np.maximum(box_widths, label_widths) + _GAP * size
    x = centres([box.entry.parent for box in boxes], widths)
    left, right = (x - widths / 2).min(), (x + widths / 2).max()

    depths = np.array([box.entry.depth for box in boxes])
    tallest_box, tallest_label = np.zeros((2, depths.max() + 1))
    np.maximum.at(tallest_box, depths, box_heights)
    np.maximum.at(tallest_label, depths, label_heights)
    row_ends = np.cumsum(_DROP * size + tallest_label + tallest_box) - _DROP * size / 2
    height = row_ends[-1] + _DROP * size / 2
    tops = (height / 2 - row_ends + tallest_box)[depths]
    return _Layout(
        x=x - (left + right) / 2,
        tops=tops,
        bottoms=tops - box_heights,
        label_tops=tops + label_heights,
        forks=tops + tallest_label[depths] + _DROP * size / 2,
        size=np.array([right - left, height]),
    )


def _place(
    ax: Any, boxes: Sequence[Box], texts: list[Any], labels: list[Any], at: _Layout, size: float
) -> None:
    from matplotlib.collections import LineCollection

    lines = []
    for node, (box, text, label) in enumerate(zip(boxes, texts, labels, strict=True)):
        x, fork, parent = at.x[node], at.forks[node], box.entry.parent
        text.xy = text.xyann = x, at.tops[node] - _PADDING * size
        label.xy = label.xyann = x, at.label_tops[node]
        text.get_bbox_patch().set_linewidth(size / 12)
        if node:
            start, end = (at.x[parent], at.bottoms[parent]), (x, at.label_tops[node] + 0.2 * size)
            lines.append([start, (at.x[parent], fork), (x, fork), end])
        else:
            label.remove()
    style = {"colors": LINE_COLOUR, "linewidths": size / 12, "clip_on": False}
    edges = LineCollection(lines, transform=texts[0].xycoords, **style)  # type: ignore[arg-type]
    ax.add_collection(edges, autolim=False)
