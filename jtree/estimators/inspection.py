"""The engine's own figures, for research and teaching: histograms and each feature's gain."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from jtree.devices import host_table, on_host
from jtree.growth.regularizing import refuse_too_many_levels
from jtree.growth.sparse_branches import sparse_branch_weights
from jtree.growth.training import TrainingSet
from jtree.prepared import frame_of
from jtree.resources import count_threads
from jtree_kernels.contract import NO_CUT, Array, Sample, SparseCells, SplitRule, Table
from jtree_kernels.cpu.backend import CPU
from jtree_kernels.runtime.memory import require_memory
from jtree_kernels.table.columns import column_values


def _is_real_valued(y: Any) -> bool:
    return np.asarray(y[:1]).dtype.kind == "f"


def _check(data: TrainingSet) -> None:
    refuse_too_many_levels(data)
    data.check_sizes(data.weights)


def _read_node_ids(node: Any, n_rows: int) -> Array:
    if node is None:
        return np.zeros(n_rows, np.int32)
    ids = np.asarray(on_host(node))
    if ids.shape != (n_rows,) or ids.dtype.kind not in "iub":
        raise ValueError(
            f"node must hold one integer for each of the {n_rows} rows, but has shape "
            f"{ids.shape} and dtype {ids.dtype}."
        )
    if ids.min() < 0:
        raise ValueError("node must not be negative. To leave rows out, give them weight 0.")
    return ids


def histogram(
    X: Any,
    y: Any,
    node: Any = None,
    sample_weight: Any = None,
    *,
    categorical_features: Any = "from_dtype",
    device: str = "auto",
    n_jobs: int | None = None,
) -> Bunch:
    """Bin X as a fit would, and sum y per node, feature and bin.

    `node` gives each row a node number from 0; by default all rows are in node 0. A float `y` is
    a regression target, and any other holds labels. The result has:

    - `edges` (features, bins - 1): bin b holds `edges[f, b - 1] < x <= edges[f, b]`, and the last
      bin the missing values. A feature with fewer bins is padded with infinite edges. For a
      categorical feature, bin b is `levels[f][b]`.
    - for labels, `counts` (nodes, features, bins, classes), weighted, and `classes`;
    - for regression, `weights`, `sums` and `sums_of_squares`, each (nodes, features, bins).

    For several columns of y, `counts` and `classes` are lists, and the two sums have a last axis.
    """
    y = on_host(y)
    options = {"categorical_features": categorical_features, "device": device}
    data = TrainingSet.read(X, y, sample_weight, labelled=not _is_real_valued(y), **options)
    _check(data)
    ids, sample = _read_node_ids(node, data.n_rows), data.sample(data.weights)
    n_nodes, n_bins = int(ids.max()) + 1, max(256, int(data.n_levels.max()) + 1)
    n_sums = sum(data.n_classes) if data.classes else 4 * len(data.n_classes)
    require_memory(
        16 * n_nodes * len(data.n_levels) * n_bins * n_sums,
        f"A histogram of {n_nodes:,} nodes",
        "Number the nodes from 0 without gaps, or take fewer at a time.",
    )
    ids = (ids if sample.rows is None else ids[sample.rows]).astype(np.int32)
    trainer, sums = data.rows.apart().store.trainer, []  # a view's bins are those of its own rows
    for targets, n_classes in zip(sample.targets.T, data.n_classes, strict=True):
        # One at a time, each on a scale of its own: Hessians may be far smaller than gradients.
        output = replace(
            sample,
            targets=np.ascontiguousarray(targets[:, None]),
            n_classes=n_classes if data.classes else 0,
        )
        edges, found = trainer.histogram(output, ids, n_nodes, count_threads(n_jobs))
        sums.append(found)
    result = Bunch(edges=edges, levels=[feature.levels for feature in data.schema.features])
    is_single = len(sums) == 1
    if data.classes:
        result.counts, result.classes = (
            each[0] if is_single else each for each in (sums, data.classes)
        )
    else:
        powers = np.moveaxis(sums[0] if is_single else np.stack(sums, axis=3), -1, 0)
        result.update(weights=sums[0][..., 0], sums=powers[1], sums_of_squares=powers[2])
    return result


def _branch_weights(
    table: Table, feature: int, threshold: float, sample: Sample, n_threads: int
) -> Array:
    """(branches + 1, classes) for one feature's split; the last row is for missing values."""
    values, n_branches = column_values(table, feature), table.n_levels[feature] or 2
    if not table.n_levels[feature]:
        values = np.where(np.isnan(values), np.nan, values > threshold)
    branches = Table((values,), np.array([n_branches], np.int32), np.zeros(1, np.bool_))
    one_node = np.zeros(len(sample.targets), np.int32)
    return CPU.trainer(branches).histogram(sample, one_node, 1, n_threads)[1][0, 0]


def _branch_scores(weights: Array) -> tuple[float, float, float]:
    """Split information in bits, Gini index and the share of the weight that is known."""
    known = weights[:-1][weights[:-1].any(axis=1)]
    sizes = known.sum(axis=1)
    if not len(known):
        return 0.0, np.nan, 0.0
    shares = sizes / sizes.sum()
    gini = shares @ (1 - ((known / sizes[:, None]) ** 2).sum(axis=1))
    return shares @ np.log2(1 / shares), gini, sizes.sum() / weights.sum()


def split_scores(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    categorical_features: Any = "from_dtype",
    device: str = "auto",
    n_jobs: int | None = None,
) -> Any:
    """The textbook's table of how well each feature splits all the rows.

    A categorical feature has a branch per level, and any other is cut at `threshold`, its best
    midpoint by gain. `gain` is in bits and scaled by `known_share`; `split_info` and `gini_index`
    cover the rows that have the value. The result is a frame of X's library, or for an array a
    dict of arrays.
    """
    options = {"categorical_features": categorical_features, "device": device}
    data = TrainingSet.read(X, y, sample_weight, labelled=True, **options)
    if len(data.n_classes) > 1:
        raise ValueError(f"split_scores takes one column of labels, not {len(data.n_classes)}.")
    _check(data)
    sample, n_threads = data.sample(data.weights), count_threads(n_jobs)
    # At the root, setting the missing rows aside is all that the fractional policy does.
    rule = SplitRule("entropy", missing="surrogate", multiway=True)
    growth = data.rows.store.trainer.start(data.rows.in_store(sample), rule, n_threads)
    (cuts,), (root,) = growth.cuts(growth.root())
    has_cut = cuts["grade"] != NO_CUT
    weight = len(sample.targets) if sample.weights is None else sample.weights.sum()
    gain = np.where(has_cut, cuts["gain"], 0) / root["weight_scale"] / weight / math.log(2)
    threshold = np.where(has_cut & (data.n_levels == 0), cuts["threshold"], np.nan)
    table = host_table(data.rows.table)
    if isinstance(table.cells, SparseCells):
        branches = sparse_branch_weights(table.cells, threshold, sample, root["weight_scale"])
    else:
        branches = (_branch_weights(table, *cut, sample, n_threads) for cut in enumerate(threshold))
    split_info, gini_index, known_share = np.array(list(map(_branch_scores, branches))).T.copy()
    names = data.schema.names
    scores = {
        "feature": np.arange(len(gain)) if names is None else np.array(names, object),
        "gain": gain,
        "split_info": split_info,
        "gain_ratio": np.divide(gain, split_info, out=np.zeros_like(gain), where=split_info > 0),
        "gini_index": gini_index,
        "threshold": threshold,
        "known_share": known_share,
    }
    if (frame := frame_of(X)) is None:
        return scores
    import narwhals

    library, scores["feature"] = frame
    return narwhals.from_dict(scores, backend=library).to_native()
