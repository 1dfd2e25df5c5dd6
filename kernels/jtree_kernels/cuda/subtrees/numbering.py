"""Numbering grown subtrees as a finished tree is numbered, and bringing them to the host."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import NODE, SUBTREE, Array, Subtrees, TreeArrays
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import SPOT
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import thread_each
from jtree_kernels.cuda.subtrees.generations import Grown


def number_subtrees(problem: DeviceProblem, grown: list[Grown], root_ids: Array) -> Subtrees:
    memory, n_values = problem.memory, problem.criterion.n_values
    n_nodes, n_roots = grown[-1].first_child, len(root_ids)
    whole = {"n_below": memory.empty(n_nodes, np.int32), "spots": memory.empty(n_nodes, SPOT)}
    batches, before = [], {"levels_before": 0, "surrogates_before": 0}
    for tree, first, first_child, levels, surrogates in grown:
        numbering = Group("Numbering", **whole, first=first, first_child=first_child, **before)
        batches.append({"grown": tree, "n_nodes": tree["nodes"].size, "numbering": numbering})
        surrogates["levels_start"] += before["levels_before"] * (surrogates["n_listed"] > 0)
        before["levels_before"] += len(levels)
        before["surrogates_before"] += len(surrogates)
    for batch in reversed(batches):
        problem.launch("count_descendants", thread_each(batch["n_nodes"]), **batch)
    spans, root_spots = np.empty(n_roots, SUBTREE), np.zeros(n_roots, SPOT)
    spans["id"] = root_ids
    spans["n_nodes"] = memory.download(whole["n_below"].part(0, n_roots))[0] + 1
    spans["start"] = root_spots["root"] = spans["n_nodes"].cumsum() - spans["n_nodes"]
    root_spots["first_child"] = 1
    memory.upload(root_spots, whole["spots"])
    out = Group(
        "Tree",
        nodes=memory.empty(n_nodes, NODE),
        values=memory.empty(n_nodes * n_values, np.float64),
    )
    for batch in batches:
        shape = thread_each(batch["n_nodes"])
        problem.launch("number_nodes", shape, **batch, n_values=n_values, out=out)
    nodes, values = memory.download(out["nodes"], out["values"])
    arrays = TreeArrays(
        nodes,
        values.reshape(n_nodes, -1),
        np.concatenate([each.levels for each in grown]),
        np.concatenate([each.surrogates for each in grown]),
    )
    return Subtrees(arrays, spans)
