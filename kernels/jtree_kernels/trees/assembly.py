"""Joining what the back end returned, in whatever order, into one canonically numbered tree."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, NO_CHILD, NODE, Array, HeldSubtrees, Subtrees, TreeArrays
from jtree_kernels.runtime.intrinsics import lesser
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.trees.structure import with_tidy_lists

_LEAST_BYTES, _MOST_BYTES = 2**17, 2**23  # of a job


class _Outline(NamedTuple):
    """The nodes that were split one by one, and the subtrees' roots, by provisional id."""

    first_child: Array
    n_children: Array
    n_below: Array  # in its subtree
    places: Array  # the final number
    blocks: Array  # where its children or descendants start


@kernel
def _number(outline: _Outline, waiting: Array) -> int:
    """Fill in the places and blocks; return the number of nodes."""
    first_child, n_children, n_below, places, blocks = outline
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


@inline
def _copy_subtrees(
    job: int, thread: int, part: Subtrees, size: int, outline: _Outline, out: tuple[Array, Array]
) -> None:
    (nodes, values), source = out, part.tree
    for index in range(job * size, lesser((job + 1) * size, len(part.spans))):
        span = part.spans[index]
        shift = outline.blocks[span.id] - 1
        for i in range(span.n_nodes):
            place = shift + i if i else outline.places[span.id]
            nodes[place] = source.nodes[span.start + i]
            nodes[place].first_child += 0 if nodes[place].kind == LEAF else shift
            for slot in range(values.shape[1]):
                values[place, slot] = source.values[span.start + i, slot]


@kernel
def _copy_part(
    board: Board, part: Subtrees, size: int, outline: _Outline, out: tuple[Array, Array]
) -> None:
    run_jobs(board, -(-len(part.spans) // size), _copy_subtrees, (part, size, outline, out))


def pool_lists(parts: list[TreeArrays]) -> tuple[Array, Array]:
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
    splits: list[tuple[Array, TreeArrays]],
    subtrees: list[Subtrees | HeldSubtrees],
    n_ids: int,
    multiway: bool,
    n_threads: int,
) -> TreeArrays:
    """`splits` pairs nodes with their provisional ids. `subtrees` is emptied, to free memory."""
    subtrees[:] = [part for part in subtrees if len(part.spans)]
    at_hand = [part.tree for part in subtrees if isinstance(part, Subtrees)]
    lists = pool_lists([part for _, part in splits] + at_hand)
    if splits:
        at_hand.clear()
        nodes, values = join_parts(splits, subtrees, n_ids, n_threads)
    else:
        nodes, values = at_hand[0].nodes.copy(), at_hand[0].values.copy()
    if multiway:
        _answer_empty_branches(nodes, values)
    return with_tidy_lists(TreeArrays(nodes, values, *lists))


def join_parts(
    splits: list[tuple[Array, TreeArrays]],
    subtrees: list[Subtrees | HeldSubtrees],
    n_ids: int,
    n_threads: int,
) -> tuple[Array, Array]:
    ids = np.concatenate([ids for ids, _ in splits])
    top = np.concatenate([part.nodes.view(f"V{NODE.itemsize}") for _, part in splits]).view(NODE)
    outline, team = _Outline(*np.zeros((5, n_ids), np.int64)), Team(n_threads)
    outline.first_child[ids], outline.n_children[ids] = top["first_child"], top["n_children"]
    for spans in [part.spans for part in subtrees]:
        outline.n_below[spans["id"]] = spans["n_nodes"] - 1
    n_nodes = _number(outline, np.empty(n_ids, np.int64))
    nodes, values = np.empty(n_nodes, NODE), np.empty((n_nodes, splits[0][1].values.shape[1]))
    while subtrees:
        for piece in subtrees.pop().pieces():
            _copy_part(team.board, piece, _job_size(piece, team), outline, (nodes, values))
    # Last, as these lie all over the tree: its pages fill only as the parts are freed.
    top["first_child"] = np.where(top["kind"] == LEAF, NO_CHILD, outline.blocks[ids])
    nodes.put(outline.places[ids], top)
    values[outline.places[ids]] = np.concatenate([part.values for _, part in splits])
    return nodes, values


def _job_size(part: Subtrees, team: Team) -> int:
    each = 1 + (part.tree.nodes.nbytes + part.tree.values.nbytes) // len(part.spans)
    return team.job_size(len(part.spans), _LEAST_BYTES // each, _MOST_BYTES // each)
