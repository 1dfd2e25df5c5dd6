"""An ensemble's sum, link and labels as ONNX operators.

The tree operator only finds leaves, because it would add up their values in float32. The values
are then looked up and added in float64, in the order that `predict` takes, so close votes agree.
"""

from __future__ import annotations

from itertools import groupby, pairwise
from typing import Any

import numpy as np

from jtree.ensembles.ensemble import Ensemble
from jtree.ensembles.links import Link
from jtree.export.onnx.branches import child_finder, find_answers, leaf_finder, used_inputs
from jtree.export.onnx.graph import Graph
from jtree.export.onnx.inputs import Inputs
from jtree.export.outline import outline
from jtree.export.wording import Wording, link_of
from jtree.table.labels import label_text, python_label
from jtree.tree import Tree
from jtree_kernels.contract import Array

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less some room for the rest
_BYTES_PER_NODE = 50


def build_model(model: Any, feature_names: Any, complete_rows: bool) -> Any:
    words, ensemble = Wording(model, "to_onnx", feature_names), model._ensemble
    graph = Graph(words.names)
    inputs = Inputs(graph, model.schema_, words.names, feature_names is not None)
    values = _apply_link(graph, link_of(model), _raw_scores(graph, inputs, ensemble, complete_rows))
    n_outputs = model.n_outputs_
    if not words.classes:
        shape = [n_outputs] if n_outputs > 1 else []
        graph.add_output("prediction", graph("Reshape", values, [-1, *shape]), np.float64, *shape)
    for output, classes in enumerate(words.classes):
        start, suffix = output * max(map(len, words.classes)), f"_{output}" * (n_outputs > 1)
        shares = graph("Slice", values, [start], [start + len(classes)], [1])
        labels = _labels(classes)
        winners = graph("Gather", labels, graph("ArgMax", shares, axis=1, keepdims=0))
        graph.add_output(f"label{suffix}", winners, labels.dtype)
        graph.add_output(f"probabilities{suffix}", shares, np.float64, len(classes))
    return graph.model


def _labels(classes: Array) -> Array:
    """Numbers and booleans keep their type, and any other labels become text."""
    labels = list(map(python_label, classes))
    if set(map(type, labels)) in ({bool}, {int}, {float}, {int, float}):
        numbers = np.array(labels)
        if numbers.dtype != object and numbers.tolist() == labels:
            return numbers
    return np.array(list(map(label_text, classes)), object)


def _apply_link(graph: Graph, link: Link, raw: str) -> str:
    if link == "log":
        return graph("Exp", raw)
    if link == "logit":
        raw = graph("Pad", raw, [0, 1, 0, 0])
    return raw if link == "identity" else graph("Softmax", raw, axis=1)


def _raw_scores(graph: Graph, inputs: Inputs, ensemble: Ensemble, complete_rows: bool) -> str:
    """(rows, scores)"""
    parts, n_bytes = [], 0  # each (trees, rows, values)
    for (_, is_shared), group in groupby(
        ensemble.trees, lambda tree: (id(tree.orders), tree.shares_rows and not complete_rows)
    ):
        finders, values = [], []
        for tree in group:
            n_bytes += _BYTES_PER_NODE * tree.node_count + tree.arrays.values[tree.is_leaf].nbytes
            if n_bytes > _MOST_BYTES:
                raise ValueError(
                    "This model would pass the 2 GB that an ONNX file can hold. Use fewer or "
                    "smaller trees."
                )
            if is_shared:
                parts.append(_blend(graph, inputs, tree))
            else:
                finders.append(leaf_finder(tree))
                values.append(tree.arrays.values[tree.is_leaf])
        if finders:
            sizes = np.array(list(map(len, values)))
            leaves = graph(
                "Add", _answers(graph, inputs, tree, finders), (sizes.cumsum() - sizes)[:, None]
            )
            parts.append(graph("Gather", np.concatenate(values), leaves))
    terms = graph("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]
    if (baseline := ensemble.baseline) is None:
        return graph("Div", _sum_in_order(graph, terms), float(len(ensemble.trees)))
    rounds = graph("Reshape", terms, [len(ensemble.trees) // len(baseline), len(baseline), -1])
    start = graph("Expand", baseline[:, None], graph("Shape", graph("Gather", rounds, [0])))
    return graph("Transpose", _sum_in_order(graph, graph("Concat", start, rounds, axis=0)))


def _sum_in_order(graph: Graph, terms: str) -> str:
    """Over the first axis. ReduceSum may take any order."""
    return graph("Gather", graph("CumSum", terms, 0), -1)


def _answers(graph: Graph, inputs: Inputs, tree: Tree, finders: list[Array]) -> str:
    used = used_inputs(finders)
    return find_answers(graph, finders, inputs.matrix(tree, used), used)


def _blend(graph: Graph, inputs: Inputs, tree: Tree) -> str:
    """(1, rows, values) of a tree that shares rows: every node gets its share of every row."""
    nodes, inner = tree.nodes, np.flatnonzero(~tree.is_leaf)
    ways = _answers(graph, inputs, tree, [child_finder(tree, index) for index in inner.tolist()])
    by_depth = np.argsort(tree.depths, kind="stable")
    generations = np.split(by_depth, np.bincount(tree.depths).cumsum()[:-1])
    shares = [graph("Expand", 1.0, graph("Shape", graph("Gather", ways, [0])))]
    for above, children in pairwise(generations):
        parents = tree.parents[children]
        way = graph("Gather", ways, np.searchsorted(inner, parents))
        share = graph("Gather", shares[-1], np.searchsorted(above, parents))
        part, whole = (nodes["weight"][each, None] for each in (children, parents))
        is_taken = graph("Equal", way, (children - nodes["first_child"][parents] + 1)[:, None])
        shared = graph("Div", graph("Mul", share, part), whole)
        shares.append(
            graph("Where", graph("Equal", way, 0), shared, graph("Where", is_taken, share, 0.0))
        )
    leaves = [entry.node for entry in outline(tree, None) if not entry.n_shown]
    of_leaves = graph("Gather", graph("Concat", *shares, axis=0), by_depth.argsort()[leaves])
    terms = graph("Mul", graph("Unsqueeze", of_leaves, [2]), tree.arrays.values[leaves, None])
    return graph("Unsqueeze", _sum_in_order(graph, terms), [0])
