"""Dividing nodes' entries among their children, and sharing rows between those."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Batch
from jtree_kernels.cuda.batch import DeviceBatch, Opened, cut_into_pieces
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import CUT, PER_PLACE, SHARE, STRETCH
from jtree_kernels.cuda.rows.entries import blank_entries
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, Shape, counter_words, threads_for
from jtree_kernels.rule.constants import SURROGATES

PLACE = np.dtype(np.int32)


def blank_division(batch: DeviceBatch) -> Group:
    problem, memory = batch.problem, batch.problem.memory
    n_places = batch.n_nodes * (problem.max_children + 1)
    tallies = known_tallies = memory.zeros(PER_PLACE * n_places, np.int64)
    if problem.rule["missing"] == SURROGATES:
        tallies = memory.zeros(tallies.size, np.int64)
    return Group(
        "Division",
        places=memory.empty(batch.entries["half_size"], PLACE),
        tallies=tallies,
        known_tallies=known_tallies,
        cursors=memory.empty(n_places, np.int32),
        cuts=memory.empty(batch.n_nodes, CUT),
        max_children=problem.max_children,
    )


def place_entries(batch: DeviceBatch, division: Group, *, rest: bool) -> None:
    """By their node's split or, with `rest`, the unplaced by its surrogates."""
    shape = batch.per_piece(n_counters=PER_PLACE * (batch.problem.max_children + 1))
    batch.launch("place_the_rest" if rest else "place_entries", shape, division=division)


def move_entries(batch: DeviceBatch, division: Group, children: Opened) -> Buffer | None:
    """Write the `children` and give them their entries. Where rows are shared, return SHAREs."""
    problem = batch.problem
    shares = problem.memory.empty(children.open.size, SHARE) if problem.criterion.shares else None
    room = Group("Nodes", open=children.open, centres=children.centres)
    batch.launch("open_children", batch.per_node(), division=division, children=room, shares=shares)
    shape = batch.per_piece(n_counters=problem.max_children + 1)
    batch.launch("move_entries", shape, division=division)
    return shares


def group_entries(problem: DeviceProblem, entries: Group, node_ids: Array, starts: Array) -> None:
    """Move each of the root's entries to its node's range of the half for depth 1."""
    n, block = len(node_ids), threads_for(len(node_ids), per_thread=8, most=MEDIUM_BLOCK)
    problem.launch(
        "group_entries",
        Shape(-(-n // limits.PIECE_SIZE), block, counter_words(starts.size)),
        p=problem.packed,
        entries=entries,
        node_ids=problem.memory.upload(node_ids),
        n=n,
        cursors=problem.memory.upload(starts.astype(np.int32)),
        n_nodes=starts.size,
        piece_size=limits.PIECE_SIZE,
    )


def spread_entries(problem: DeviceProblem, source: Group, children: Batch, shares: Array) -> Group:
    """New entries for the children: their own, then their share of the unplaced. Moves `open`."""
    nodes, ranges = children.open, np.empty((len(shares), 2), SHARE)
    ranges["start"][:, 0], ranges["end"][:, 0] = nodes["start"], nodes["end"]
    ranges["share"][:, 0], ranges[:, 1] = 1.0, shares
    ranges = ranges.ravel()
    sizes = ranges["end"] - ranges["start"]
    ends = sizes.cumsum()
    pieces = cut_into_pieces(ranges, limits.PIECE_SIZE)
    stretches = np.empty(len(pieces), STRETCH)
    stretches["start"], stretches["end"] = pieces["start"], pieces["end"]
    stretches["to"] = pieces["start"] + (ends - ranges["end"])[pieces["node"]]
    stretches["share"] = ranges["share"][pieces["node"]]
    target = blank_entries(problem, int(ends[-1]))
    problem.launch(
        "spread_entries",
        Shape(len(stretches), threads_for(sizes.max(), per_thread=8, most=MEDIUM_BLOCK)),
        p=problem.packed,
        source=source,
        target=target,
        stretches=problem.memory.upload(stretches),
        depth=nodes[0]["depth"],
    )
    nodes["start"], nodes["end"] = (ends - sizes)[::2], ends[1::2]
    nodes["n_entries"] = nodes["end"] - nodes["start"]
    return target
