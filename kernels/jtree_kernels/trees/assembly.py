"""Joining what the back end returned, in whatever order, into canonically numbered trees."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import (
    LEAF,
    LEVEL,
    NO_CHILD,
    NODE,
    SURROGATE,
    Array,
    HeldSubtrees,
    Subtrees,
    TreeArrays,
)
from jtree_kernels.runtime.intrinsics import lesser
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.team import Board, Team, run_jobs
from jtree_kernels.trees.structure import with_tidy_lists

_LEAST_BYTES, _MOST_BYTES = 2**17, 2**23  # of a job
_BYTES_AT_ONCE = 2**22  # of a grove's trees that are put together in the same arrays


class _Outline(NamedTuple):
    """The nodes that were split one by one, and the subtrees' roots, by provisional id."""

    first_child: Array
    n_children: Array
    n_below: Array  # in its subtree
    trees: Array
    places: Array  # the final number, within its tree
    blocks: Array  # where its children or descendants start


class _Joined(NamedTuple):
    """Some trees, one after the other."""

    nodes: Array
    values: Array
    starts: Array  # by tree


class Parts(NamedTuple):
    """What growth leaves behind."""

    splits: list[
        tuple[Array, TreeArrays]
    ]  # nodes with their provisional ids; the roots' come first
    subtrees: list[Subtrees | HeldSubtrees]
    n_ids: int
    n_trees: int
    n_values: int


@kernel
def _number(outline: _Outline, waiting: Array, sizes: Array) -> None:
    """Fill in the trees, places and blocks, and each tree's number of nodes."""
    first_child, n_children, n_below, trees, places, blocks = outline
    for tree in range(len(sizes)):
        places[tree], waiting[0] = 0, tree
        n_numbered, n_waiting = 1, 1
        while n_waiting:
            n_waiting -= 1
            id = waiting[n_waiting]
            trees[id], blocks[id] = tree, n_numbered
            for child in range(n_children[id]):
                places[first_child[id] + child] = n_numbered + child
                waiting[n_waiting + n_children[id] - 1 - child] = first_child[id] + child
            n_numbered += n_children[id] + n_below[id]
            n_waiting += n_children[id]
        sizes[tree] = n_numbered


@inline
def _copy_subtrees(
    job: int, thread: int, part: Subtrees, size: int, outline: _Outline, out: _Joined
) -> None:
    (nodes, values, starts), source = out, part.tree
    for index in range(job * size, lesser((job + 1) * size, len(part.spans))):
        span = part.spans[index]
        start, shift = starts[outline.trees[span.id]], outline.blocks[span.id] - 1
        for i in range(span.n_nodes):
            place = start + (shift + i if i else outline.places[span.id])
            nodes[place] = source.nodes[span.start + i]
            nodes[place].first_child += 0 if nodes[place].kind == LEAF else shift
            for slot in range(values.shape[1]):
                values[place, slot] = source.values[span.start + i, slot]


@kernel
def _copy_part(board: Board, part: Subtrees, size: int, outline: _Outline, out: _Joined) -> None:
    run_jobs(board, -(-len(part.spans) // size), _copy_subtrees, (part, size, outline, out))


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
        return np.empty(0, LEVEL), np.empty(0, SURROGATE)
    return np.concatenate([p.levels for p in parts]), np.concatenate([p.surrogates for p in parts])


def _answer_empty_branches(nodes: Array, values: Array) -> None:
    """A branch that no row took answers as its parent does."""
    parents = np.flatnonzero(nodes["n_children"] > 2)
    counts = nodes["n_children"][parents].astype(np.int64)
    children = np.repeat(nodes["first_child"][parents] - (counts.cumsum() - counts), counts)
    children += np.arange(len(children))
    is_empty = nodes["n_rows"][children] == 0
    values[children[is_empty]] = values[np.repeat(parents, counts)[is_empty]]


def assemble(parts: Parts, multiway: bool, n_threads: int) -> Iterator[TreeArrays]:
    """The trees, in order. `parts.subtrees` is emptied, to free memory."""
    subtrees = parts.subtrees
    subtrees[:] = [part for part in subtrees if len(part.spans)]
    at_hand = [part.tree for part in subtrees if isinstance(part, Subtrees)]
    lists = _pool_lists([part for _, part in parts.splits] + at_hand)
    is_whole = parts.n_ids == 1 and not parts.splits and at_hand
    whole = [(at_hand[0].nodes.copy(), at_hand[0].values.copy())] if is_whole else []
    del at_hand
    for nodes, values in whole or _join(parts, Team(n_threads)):
        if multiway:
            _answer_empty_branches(nodes, values)
        yield with_tidy_lists(TreeArrays(nodes, values, *lists))


def _join(parts: Parts, team: Team) -> Iterator[tuple[Array, Array]]:
    splits, subtrees, n_ids, n_trees, n_values = parts
    ids = np.concatenate([np.empty(0, np.int64), *(ids for ids, _ in splits)])
    opaque = f"V{NODE.itemsize}"  # which NumPy joins without comparing fields
    top = np.concatenate(
        [np.empty(0, opaque), *(part.nodes.view(opaque) for _, part in splits)]
    ).view(NODE)
    top_values = np.concatenate([np.empty((0, n_values)), *(part.values for _, part in splits)])
    outline, sizes = _Outline(*np.zeros((6, n_ids), np.int64)), np.empty(n_trees, np.int64)
    outline.first_child[ids], outline.n_children[ids] = top["first_child"], top["n_children"]
    for spans in [part.spans for part in subtrees]:
        outline.n_below[spans["id"]] = spans["n_nodes"] - 1
    _number(outline, np.empty(n_ids, np.int64), sizes)
    top["first_child"] = np.where(top["kind"] == LEAF, NO_CHILD, outline.blocks[ids])
    n_at_once = max(1, _BYTES_AT_ONCE // (int(sizes.max()) * (NODE.itemsize + 8 * n_values)))
    for first in range(0, n_trees, n_at_once):
        is_wanted = (outline.trees >= first) & (outline.trees < first + n_at_once)
        own = sizes[first : first + n_at_once].tolist()
        starts = sizes.cumsum() - sizes - sizes[:first].sum()
        out = _Joined(np.empty(sum(own), NODE), np.empty((sum(own), n_values)), starts)
        waiting = subtrees if first + n_at_once >= n_trees else subtrees.copy()
        while waiting:
            _copy_wanted(waiting.pop(), is_wanted, outline, out, team)
        # Last, as these lie all over a tree: its pages fill only as the parts are freed.
        (wanted,) = is_wanted[ids].nonzero()
        places = starts[outline.trees[ids[wanted]]] + outline.places[ids[wanted]]
        out.nodes.put(places, top.take(wanted))
        out.values[places] = top_values[wanted]
        for start, size in zip(starts[first:].tolist(), own, strict=False):
            yield out.nodes[start : start + size], out.values[start : start + size]


def _copy_wanted(
    part: Subtrees | HeldSubtrees, is_wanted: Array, outline: _Outline, out: _Joined, team: Team
) -> None:
    spans = part.spans.compress(is_wanted[part.spans["id"]])
    for piece in part._replace(spans=spans).pieces() if len(spans) else ():
        _copy_part(team.board, piece, _job_size(piece, team), outline, out)


def _job_size(part: Subtrees, team: Team) -> int:
    each = 1 + (part.tree.nodes.nbytes + part.tree.values.nbytes) // len(part.spans)
    return team.job_size(len(part.spans), _LEAST_BYTES // each, _MOST_BYTES // each)
