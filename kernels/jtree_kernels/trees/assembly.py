"""Joining what the back end returned, in whatever order, into one canonically numbered tree."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LEAF, NO_CHILD, NODE, Array, Subtrees, TreeArrays
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.threads import share_ranges
from jtree_kernels.trees.structure import with_tidy_lists


@kernel
def _number(
    first_child: Array,
    n_children: Array,
    n_below: Array,
    waiting: Array,
    places: Array,
    blocks: Array,
) -> int:
    """For each provisional id, its final number and where its children or descendants start."""
    places[0], waiting[0] = 0, 0
    n_numbered, n_waiting = 1, 1
    while n_waiting:
        n_waiting -= 1
        id = waiting[n_waiting]
        blocks[id] = n_numbered
        for child in range(n_children[id]):
            places[first_child[id] + child] = n_numbered + child
            waiting[n_waiting + n_children[id] - 1 - child] = first_child[id] + child
        n_numbered += n_children[id] + n_below[id]
        n_waiting += n_children[id]
    return n_numbered


@kernel
def _copy_subtrees(
    source: TreeArrays, spans: Array, places: Array, blocks: Array, nodes: Array, values: Array
) -> None:
    for span in spans:
        shift = blocks[span.id] - 1
        for i in range(span.n_nodes):
            place = shift + i if i else places[span.id]
            nodes[place] = source.nodes[span.start + i]
            nodes[place].first_child += 0 if nodes[place].kind == LEAF else shift
            for slot in range(values.shape[1]):
                values[place, slot] = source.values[span.start + i, slot]


def _pool_lists(parts: list[TreeArrays]) -> tuple[Array, Array]:
    """All levels and surrogates in one array each, with the parts' references moved to match."""
    n_levels = n_surrogates = 0
    for part in parts:
        if len(part.levels):
            for tests in (part.nodes, part.surrogates):
                tests["levels_start"] += n_levels * (tests["n_listed"] > 0)
        if len(part.surrogates):
            part.nodes["surrogates_start"] += n_surrogates * (part.nodes["n_surrogates"] > 0)
        n_levels, n_surrogates = n_levels + len(part.levels), n_surrogates + len(part.surrogates)
    if n_levels + n_surrogates == 0:
        return parts[0].levels.copy(), parts[0].surrogates.copy()
    return np.concatenate([p.levels for p in parts]), np.concatenate([p.surrogates for p in parts])


def _answer_empty_branches(nodes: Array, values: Array) -> None:
    """A branch that no row took answers as its parent does."""
    parents = np.flatnonzero(nodes["n_children"] > 2)
    counts = nodes["n_children"][parents].astype(np.int64)
    children = np.repeat(nodes["first_child"][parents] - (counts.cumsum() - counts), counts)
    children += np.arange(len(children))
    is_empty = nodes["n_rows"][children] == 0
    values[children[is_empty]] = values[np.repeat(parents, counts)[is_empty]]


def assemble(
    levels: list[tuple[Array, TreeArrays]],
    subtrees: list[Subtrees],
    n_ids: int,
    multiway: bool,
    n_threads: int,
) -> TreeArrays:
    """`levels` pairs nodes with their provisional ids. `subtrees` is emptied, to free memory."""
    subtrees[:] = [part for part in subtrees if len(part.spans)]
    lists = _pool_lists([part for _, part in levels] + [part.tree for part in subtrees])
    if levels:
        nodes, values = _join(levels, subtrees, n_ids, n_threads)
    else:
        nodes, values = subtrees[0].tree.nodes.copy(), subtrees[0].tree.values.copy()
    if multiway:
        _answer_empty_branches(nodes, values)
    return with_tidy_lists(TreeArrays(nodes, values, *lists))


def _join(
    levels: list[tuple[Array, TreeArrays]], subtrees: list[Subtrees], n_ids: int, n_threads: int
) -> tuple[Array, Array]:
    ids = np.concatenate([ids for ids, _ in levels])
    top = np.concatenate([part.nodes.view(f"V{NODE.itemsize}") for _, part in levels]).view(NODE)
    first_child, n_children, n_below, waiting, places, blocks = np.zeros((6, n_ids), np.int64)
    first_child[ids], n_children[ids] = top["first_child"], top["n_children"]
    for _, spans in subtrees:
        n_below[spans["id"]] = spans["n_nodes"] - 1
    n_nodes = _number(first_child, n_children, n_below, waiting, places, blocks)
    nodes, values = np.empty(n_nodes, NODE), np.empty((n_nodes, levels[0][1].values.shape[1]))
    while subtrees:
        _copy_part(subtrees.pop(), (places, blocks, nodes, values), n_threads)
    # Last, as these lie all over the tree: its pages fill only as the parts are freed.
    top["first_child"] = np.where(top["kind"] == LEAF, NO_CHILD, blocks[ids])
    nodes.put(places[ids], top)
    values[places[ids]] = np.concatenate([part.values for _, part in levels])
    return nodes, values


def _copy_part(part: Subtrees, target: tuple[Array, Array, Array, Array], n_threads: int) -> None:
    def copy(start: int, end: int) -> None:
        _copy_subtrees(part.tree, part.spans[start:end], *target)

    share_ranges(
        copy, len(part.spans), n_threads, (part.tree.nodes.nbytes + part.tree.values.nbytes) / 3
    )
