"""Charts about a model: how its error follows its size, and which columns matter."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree.devices import on_host
from jtree.export.boxes import class_colour, tint
from jtree.export.plots import LINE_COLOUR, font_families, load_pyplot
from jtree.export.shapley import shap_values
from jtree.export.splits import single_tree
from jtree.export.values import one_line
from jtree.export.wording import Wording, check_count
from jtree_kernels.contract import Array

_MOST_STACKED = 10  # classes or outputs that get a colour each
_LONGEST_NAME = 40


def plot_pruning_path(model: Any, *, ax: Any = None) -> Any:
    """Cross-validated error against size for a model fitted with `ccp_alpha="cv"`; the axes."""
    single_tree(model, "plot_pruning_path")
    if not hasattr(model, "ccp_table_"):
        raise ValueError(
            "This model has no cross-validated errors to plot: fit a DecisionTreeClassifier, "
            "DecisionTreeRegressor or ID3Classifier with ccp_alpha='cv'."
        )
    ax = load_pyplot().gca() if ax is None else ax
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    table = model.ccp_table_
    sizes, errors, spreads = table["n_leaves"], table["error"], table["standard_error"]
    chosen, best = np.abs(table["alpha"] - model.ccp_alpha_).argmin(), errors.argmin()
    colour, accent = tint(class_colour(6)), tint(class_colour(5))
    marker = "o" if len(sizes) <= 60 else None
    name = "cross-validated error ± 1 s.e."
    ax.plot(sizes, errors, color=colour, marker=marker, markersize=3, label=name)
    band = errors - spreads, errors + spreads
    ax.fill_between(sizes, *band, color=colour, alpha=0.2, linewidth=0)
    ax.axhline(band[1][best], color=LINE_COLOUR, linestyle=":", label="least + 1 s.e.")
    leaves = "1 leaf" if sizes[chosen] == 1 else f"{sizes[chosen]:,} leaves"
    name = f"chosen: {leaves}, alpha = {model.ccp_alpha_:.3g}"
    ax.plot(sizes[chosen], errors[chosen], "o", color=accent, markersize=9, label=name)
    if sizes.max() > 30:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(*_log_ticks(ax, sizes.max())))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_xlabel("leaves")
    class_error = "misclassification rate" if model.ccp_risk == "error" else "Brier loss"
    ax.set_ylabel(class_error if hasattr(model, "classes_") else "mean squared error")
    ax.legend(fontsize="small")
    return ax


def _log_ticks(ax: Any, most: int) -> tuple[int, tuple[int, ...]]:
    """The base and multiples of the finest usual ticks up to `most` whose labels stay apart."""
    decade = ax.get_window_extent().width * 72 / ax.figure.dpi / (1.1 * np.log10(most))  # points
    label = 0.7 * ax.get_xticklabels()[0].get_fontsize() * (len(f"{most:,}") + 1)
    for least_ratio, multiples in (2, (1, 2, 5)), (3, (1, 3)), (10, (1,)):
        if decade * np.log10(least_ratio) > label:
            return 10, multiples
    return 100, (1,)


def plot_importances(
    model: Any,
    X: Any = None,
    *,
    max_features: int | None = 15,
    feature_names: Any = None,
    ax: Any = None,
) -> Any:
    """A bar per column, the largest first; return the axes.

    With X, a bar is the mean absolute Shapley value over its rows, stacked by class or output.
    Without, it is `feature_importances_`. One last bar adds up the columns past `max_features`.
    """
    words = Wording(model, "plot_importances", feature_names)
    check_count("max_features", max_features, None, least=1)
    parts: list[str]
    if X is None:
        sizes, parts, title = (
            model.feature_importances_[:, None],
            [],
            "share of the fall in impurity",
        )
    else:
        (sizes, parts), title = _mean_shapley_sizes(model, X), "mean |Shapley value|"
    order = np.argsort(-sizes.sum(axis=1), kind="stable")
    shown = order[: max_features if max_features and len(order) > max_features + 1 else None]
    names, bars = [_label(words.name(column)) for column in shown], sizes[shown]
    if len(rest := order[len(shown) :]):
        names.append(f"{len(rest):,} others together")
        bars = np.vstack([bars, sizes[rest].sum(axis=0)])

    pyplot = load_pyplot()
    if ax is None and not pyplot.get_fignums():
        ax = pyplot.subplots(figsize=(6.4, 1.2 + 0.25 * len(names)), layout="constrained")[1]
    ax = pyplot.gca() if ax is None else ax
    places, starts = np.arange(len(names)), bars.cumsum(axis=1) - bars
    stacks = [
        ax.barh(places, widths, left=left, color=tint(class_colour(part)))
        for part, (widths, left) in enumerate(zip(bars.T, starts.T, strict=True))
    ]
    style = {"family": font_families("".join(names + parts)), "parse_math": False, "usetex": False}
    ax.set_yticks(places, names, **style)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(title)
    if parts:
        for text in ax.legend(stacks, list(map(_label, parts)), fontsize="small").get_texts():
            text.set(**style)
    return ax


def _mean_shapley_sizes(model: Any, X: Any) -> tuple[Array, list[str]]:
    """(columns, parts of a bar), and the parts' names if there are several."""
    found = shap_values(model, X)
    sizes = abs(on_host(found.values)).mean(axis=0).reshape(len(found.feature_names), -1)
    names = found.output_names or []
    if len(names) == 2 and hasattr(model, "classes_"):  # they mirror each other
        return sizes[:, 1:], []
    return (sizes, names) if 0 < len(names) <= _MOST_STACKED else (sizes.sum(axis=1)[:, None], [])


def _label(name: str) -> str:
    return one_line(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "...")
