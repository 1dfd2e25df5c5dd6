"""Dividing a batch of large nodes, with their entries spread over threads in blocks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEAF, NO_CHILD, OPEN, THRESHOLD, Array, Batch, Record, TreeArrays
from jtree_kernels.cpu.large.description import block_size
from jtree_kernels.cpu.large.setting import Setting, flat
from jtree_kernels.cpu.rows.directory import AHEAD, are_scattered
from jtree_kernels.cpu.rows.partition import (
    UNPLACED,
    blank_entries,
    move,
    place_rest,
    spread,
    tally_places,
)
from jtree_kernels.cpu.search.selection import fallback_child, inherit, settle_missing_child
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.rule.constants import COUNT, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    jobs,
    lesser,
    nearest,
    pointers,
    prefetch,
    select,
)
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.recycling import recycled
from jtree_kernels.runtime.threads import share
from jtree_kernels.table.bin_maps import COARSE_MISSING
from jtree_kernels.table.columns import prefetch_cell, value_at
from jtree_kernels.trees.routing import child_of, side_of

_DOUBTFUL = 2  # a place that the coarse code leaves open
# What a child takes of its family's unplaced entries.
SHARE = np.dtype([("start", "i8"), ("end", "i8"), ("share", "f8")])


class Division(NamedTuple):
    nodes: Array  # OPEN
    cuts: Array  # the chosen ones
    tree: TreeArrays
    blocks: Array
    entries: Entries
    places: Array
    parts: Array  # a tally per block
    tallies: Array  # per node


@inline
def _place_by_code(
    record: Record,
    cut: Record,
    column: Record,
    coarse: Pointer,
    rows: Pointer,
    n: int,
    scratch: tuple[Pointer, Pointer],
    places: Pointer,
) -> None:
    table, doubtful = scratch
    for code in range(COARSE_MISSING):
        is_right = code >= cut.first_right_code
        table[code] = select(code <= cut.last_left_code, 0, select(is_right, 1, _DOUBTFUL))
    table[COARSE_MISSING], n_doubtful = UNPLACED, 0
    is_sparse = are_scattered(rows, n)
    for i in range(n):
        if is_sparse:
            prefetch(coarse, rows[lesser(i + AHEAD, n - 1)])
        places[i] = place = table[coarse[rows[i]]]
        doubtful[n_doubtful] = i
        n_doubtful += place == _DOUBTFUL
    for k in range(n_doubtful):
        prefetch_cell(column, rows[doubtful[lesser(k + 16, n_doubtful - 1)]])
        places[doubtful[k]] = side_of(record.threshold, value_at(column, rows[doubtful[k]]))


@inline
def _place_by_level(
    record: Record,
    column: Record,
    rows: Pointer,
    n: int,
    tree: TreeArrays,
    table: Pointer,
    places: Pointer,
) -> None:
    n_levels = column.n_levels
    for level in range(n_levels):
        table[level] = child_of(record, float(level), tree.levels)
    table[n_levels] = UNPLACED
    for i in range(n):
        value = value_at(column, rows[i])
        places[i] = table[nearest(select(value != value, float(n_levels), value))]


@kernel
def _place_blocks(
    criterion: Criterion,
    problem: Problem,
    binned: Binned,
    division: Division,
    rest: bool,
    table: Array,
    doubtful: Array,
    queue: Array,
) -> None:
    """Place entries by their node's split or, with `rest`, by its surrogates and fallback."""
    entries, places, tree = pointers(division.entries), at(division.places, 0), division.tree
    for job in jobs(queue, len(division.blocks)):
        block, part = division.blocks[job], at(division.parts, job * division.parts.shape[1])
        record, span, n = tree.nodes[block.node], (block.start, block.end), block.end - block.start
        if record.kind == LEAF:
            continue
        column = problem.columns[record.feature]
        rows = at(entries.rows, block.start)
        own = at(places, block.start)
        if rest:
            if part[2 * record.n_children + COUNT] == 0:
                continue
            tally = at(division.tallies, block.node * division.tallies.shape[1])
            fallback = fallback_child(problem.rule, record, tally)
            place_rest(tree, record, problem.columns, entries.rows, span, fallback, places)
        elif record.kind == THRESHOLD:
            scratch = at(table, 0), at(doubtful, 0)
            coarse = at(binned.coarse, record.feature * binned.n_rows)
            _place_by_code(record, division.cuts[block.node], column, coarse, rows, n, scratch, own)
        else:
            _place_by_level(record, column, rows, n, tree, at(table, 0), own)
        tally_places(
            criterion, division.nodes[block.node], entries, span, places, record.n_children, part
        )


@kernel
def _add_tallies(rule: Record, division: Division, is_first: bool) -> int:
    """Add up each node's blocks; return how many entries wait for a fallback."""
    parts, tallies, n_waiting = division.parts, division.tallies, 0
    for job in range(len(division.blocks)):
        index = division.blocks[job].node
        record, node = division.tree.nodes[index], division.nodes[index]
        if record.kind == LEAF:
            continue
        for slot in range(2 * record.n_children + 2):
            so_far = 0 if division.blocks[job].start == node.start else tallies[index, slot]
            tallies[index, slot] = so_far + parts[job, slot]
        if is_first and division.blocks[job].end == node.end:
            fallback = fallback_child(rule, record, at(tallies, index * tallies.shape[1]))
            n_waiting += (
                0 if fallback == NO_CHILD else tallies[index, 2 * record.n_children + COUNT]
            )
    return n_waiting


@kernel
def _open_children(
    problem: Problem, division: Division, families: Array, children: Array, shares: Array
) -> int:
    """Lay the children out and turn each block's tally into cursors; count the entries."""
    blocks, parts, n_opened, end, first_job = division.blocks, division.parts, 0, 0, 0
    for index in range(len(division.nodes)):
        record, end_job = division.tree.nodes[index], first_job
        while end_job < len(blocks) and blocks[end_job].node == index:
            end_job += 1
        families[index, 0], tally = end, at(division.tallies, index * division.tallies.shape[1])
        n_children, known_weight = record.n_children + 0, 0
        for child in range(n_children + 1 if n_children else 0):
            start = end
            for job in range(first_job, end_job):
                count = parts[job, 2 * child + COUNT]
                parts[job, child], end = end, end + count
            if child < n_children:
                children[n_opened + child] = division.nodes[index]
                opened = children[n_opened + child]
                known_weight = known_weight + tally[2 * child + WEIGHT]
                inherit(opened, child, division.cuts[index], problem.trends[record.feature])
                opened.id, opened.parent, opened.start, opened.end = child, index, start, end
                opened.n_entries = end - start
        for child in range(n_children):
            own = shares[n_opened + child]
            own.share, own.end = tally[2 * child + WEIGHT] / known_weight, end
            own.start = end - tally[2 * n_children + COUNT] if own.share else end
        if n_children:
            settle_missing_child(problem.rule, record, tally)
        families[index, 1], n_opened, first_job = end, n_opened + n_children, end_job
    return end


@kernel
def _move_blocks(criterion: Criterion, division: Division, moved: Entries, queue: Array) -> None:
    source, target, places = pointers(division.entries), pointers(moved), at(division.places, 0)
    for job in jobs(queue, len(division.blocks)):
        block, cursors = division.blocks[job], at(division.parts, job * division.parts.shape[1])
        n_children = division.tree.nodes[block.node].n_children
        if n_children:
            move(criterion, source, (block.start, block.end), places, n_children, cursors, target)


@kernel
def _spread_children(
    criterion: Criterion,
    source: Entries,
    children: Array,
    shares: Array,
    starts: Array,
    target: Entries,
    thread: int,
    queue: Array,
) -> None:
    for job in jobs(queue, len(children)):
        child, own = children[job], shares[job]
        ranges = (child.start, child.end), (own.start, own.end)
        child.start = starts[job]
        child.end = spread(
            criterion, pointers(source), *ranges, own.share, pointers(target), child.start
        )
        child.n_entries = child.end - child.start


def place_entries(
    setting: Setting, binned: Binned, division: Division, n_entries: int, rest: bool
) -> int:
    """One round of placing and tallying; return how many entries wait for the next."""
    criterion, problem = setting.criterion, setting.problem

    def place(thread: int, queue: Array) -> None:
        table = np.empty(max(setting.max_levels, COARSE_MISSING) + 1, np.uint16)
        doubtful = np.empty(block_size(setting), np.int32)
        _place_blocks(criterion, problem, binned, division, rest, table, doubtful, queue)

    share(place, setting.n_threads, 1.5 * n_entries)
    return _add_tallies(problem.rule, division, not rest)


def move_entries(
    setting: Setting, division: Division, centres: Array
) -> tuple[Batch, Array, Array]:
    """The children with their own entries, each family's range of those, and the SHAREs."""
    n_children = int(division.tree.nodes["n_children"].sum())
    children, shares = recycled((n_children,), OPEN), np.empty(n_children, SHARE)
    families = np.empty((len(division.nodes), 2), np.int64)
    n_moved = _open_children(setting.problem, division, families, children, shares)
    moved = blank_entries(division.entries, n_moved, flat)
    share(
        lambda _, queue: _move_blocks(setting.criterion, division, moved, queue),
        setting.n_threads,
        n_moved,
    )
    return Batch(children, centres.take(children["parent"], axis=0), moved), families, shares


def spread_entries(
    setting: Setting, children: Batch, shares: Array, max_entries: int
) -> Iterator[Batch]:
    """The children with their shares of the unplaced entries, in groups of bounded size."""
    ends = np.cumsum(children.open["n_entries"] + shares["end"] - shares["start"])
    first, done = 0, 0
    while first < len(ends):
        end = max(first + 1, int(np.searchsorted(ends, done + max_entries, "right")))
        nodes, own = children.open[first:end], shares[first:end]
        starts = np.concatenate([[0], ends[first : end - 1] - done])
        n_entries = int(ends[end - 1]) - done
        entries = blank_entries(children.entries, n_entries, flat)
        worker = partial(
            _spread_children, setting.criterion, children.entries, nodes, own, starts, entries
        )
        share(worker, setting.n_threads, 2 * n_entries)
        yield Batch(nodes, children.centres[first:end], entries)
        first, done = end, done + n_entries
