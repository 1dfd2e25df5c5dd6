"""Finishing small nodes' binary subtrees on the device: only counts come back until they are done.

All the subtrees grow together, a generation at a time, in steps of bounded size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import NODE, SUBTREE, Array, Batch, Subtrees, TreeArrays
from jtree_kernels.cuda.choice import Sources
from jtree_kernels.cuda.partition import blank_children, divide
from jtree_kernels.cuda.records import SPOT
from jtree_kernels.cuda.setting import Setting
from jtree_kernels.cuda.sources import Buffer, Group
from jtree_kernels.cuda.summary import describe, upload_nodes


class _Grown(NamedTuple):
    """One step's nodes. Those of all steps are numbered one after another, children last."""

    tree: Group
    first: int
    first_child: int
    levels: Array
    surrogates: Array


def _part(setting: Setting, opened: tuple[Buffer, Buffer], start: int, end: int) -> tuple:
    n_outputs = setting.n_outputs
    return opened[0].part(start, end), opened[1].part(start * n_outputs, end * n_outputs)


def _grow(setting: Setting, entries: Group, roots: Batch, sources: Sources) -> list[_Grown]:
    generation, n_nodes = upload_nodes(setting, roots), len(roots.open)
    largest = int((roots.open["end"] - roots.open["start"]).max())
    n_at_once, first, grown = max(1, setting.budget // setting.node_bytes), 0, []
    while n_nodes:
        children, n_children, largest_child = blank_children(setting, n_nodes), 0, 0
        for start in range(0, n_nodes, n_at_once):
            opened = _part(setting, generation, start, min(start + n_at_once, n_nodes))
            step = describe(setting, entries, opened, largest, None)
            room = _part(setting, children, n_children, 2 * n_nodes)
            counts = divide(step, sources, room, None).counts
            lists = setting.memory.download(
                step.tree["levels"].part(0, counts["n_listed"]),
                step.tree["surrogates"].part(0, counts["n_surrogates"]),
            )
            tree = step.tree.but(levels=None, surrogates=None)
            grown.append(_Grown(tree, first + start, first + n_nodes + n_children, *lists))
            n_children += int(counts["n_children"])
            largest_child = max(largest_child, int(counts["largest_child"]))
            del step  # its units, before the next step takes its own
        generation, first, n_nodes, largest = children, first + n_nodes, n_children, largest_child
    return grown


def finish_subtrees(setting: Setting, entries: Group, roots: Batch, sources: Sources) -> Subtrees:
    memory, grown, n_roots = (
        setting.memory,
        _grow(setting, entries, roots, sources),
        len(roots.open),
    )
    n_nodes = grown[-1].first_child
    n_below, spots = memory.empty(n_nodes, np.int32), memory.empty(n_nodes, SPOT)
    for tree, first, first_child, *_ in reversed(grown):
        nodes, below = tree["nodes"], (n_below.part(first), n_below.part(first_child))
        setting.gpu.launch_each("count_descendants", nodes.size, nodes, nodes.size, *below)
    spans, root_spots = np.empty(n_roots, SUBTREE), np.zeros(n_roots, SPOT)
    spans["id"] = roots.open["id"]
    spans["n_nodes"] = memory.download(n_below.part(0, n_roots))[0] + 1
    spans["start"] = root_spots["root"] = spans["n_nodes"].cumsum() - spans["n_nodes"]
    root_spots["first_child"] = 1
    memory.upload(root_spots, spots)
    out = Group(
        "Tree",
        nodes=memory.empty(n_nodes, NODE),
        values=memory.empty(n_nodes * setting.n_values, np.float64),
    )
    n_levels = n_surrogates = 0
    for tree, first, first_child, levels, surrogates in grown:
        n = tree["nodes"].size
        setting.gpu.launch_each(
            "number_nodes",
            n,
            *(tree, n, setting.n_values, spots.part(first)),
            *(n_below.part(first_child), spots.part(first_child), n_levels, n_surrogates, out),
        )
        surrogates["levels_start"] += n_levels * (surrogates["n_listed"] > 0)
        n_levels, n_surrogates = n_levels + len(levels), n_surrogates + len(surrogates)
    nodes, values = memory.download(out["nodes"], out["values"])
    arrays = TreeArrays(
        nodes,
        values.reshape(n_nodes, -1),
        np.concatenate([each.levels for each in grown]),
        np.concatenate([each.surrogates for each in grown]),
    )
    return Subtrees(arrays, spans)
