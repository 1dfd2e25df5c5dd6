"""Bringing numbered subtrees to the host.

Fresh host pages cost more than the bus does. So large parts wait on the device until the whole tree
has its numbers, and then pass through pinned memory straight to their final places.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from jtree_kernels.contract import LEVEL, NODE, SURROGATE, Array, HeldSubtrees, Subtrees, TreeArrays
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.runtime import memory as memories
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import SMALL_BLOCK, Shape, threads_for


def pack(problem: DeviceProblem, grown: Group, spans: Array) -> Group:
    """The subtrees end to end, in the order of their `spans`, which are updated."""
    memory, n_values, sizes = problem.memory, problem.criterion.n_values, spans["n_nodes"]
    out = Group(
        "Tree",
        nodes=memory.empty(sizes.sum(), NODE),
        values=memory.empty(sizes.sum() * n_values, np.float64),
        levels=grown["levels"],
    )
    starts = sizes.cumsum() - sizes
    own_spans, own_starts = memory.upload_all(spans, starts)
    shape = Shape(len(spans), threads_for(sizes.max(), most=SMALL_BLOCK))
    moves = {"spans": own_spans, "starts": own_starts}
    problem.launch("pack_subtrees", shape, grown=grown, **moves, n_values=n_values, out=out)
    spans["start"] = starts
    return out


def _subtrees(nodes: Array, values: Array, levels: Array, spans: Array) -> Subtrees:
    arrays = TreeArrays(nodes, values.reshape(len(nodes), -1), levels, np.empty(0, SURROGATE))
    return Subtrees(arrays, spans)


def download(memory: Memory, tree: Group, spans: Array) -> Subtrees:
    nodes, values, levels = memory.download(tree["nodes"], tree["values"], tree["levels"])
    return _subtrees(nodes, values, levels, spans)


def _fetch(memory: Memory, tree: Group, spans: Array) -> Iterator[Subtrees]:
    n_values = tree["values"].size // tree["nodes"].size
    per_chunk = memories.PINNED_CHUNK // (NODE.itemsize + 8 * n_values) - 1
    ends, pieces, buffers, first = spans["start"] + spans["n_nodes"], [], [], 0
    while first < len(spans):
        start = int(spans["start"][first])
        last = max(first + 1, int(ends.searchsorted(start + per_chunk, "right")))
        piece, end, first = spans[first:last].copy(), int(ends[last - 1]), last
        piece["start"] -= start
        pieces.append(piece)
        values = tree["values"].part(start * n_values, end * n_values)
        buffers.append([tree["nodes"].part(start, end), values])
    for (own_nodes, own_values), piece in zip(
        memory.download_in_turn(buffers), pieces, strict=True
    ):
        yield _subtrees(own_nodes, own_values, np.empty(0, LEVEL), piece)


def hold(memory: Memory, tree: Group, spans: Array, n_rows: float) -> HeldSubtrees:
    """For a tree that lists no levels."""
    return HeldSubtrees(spans, n_rows, partial(_fetch, memory, tree))
