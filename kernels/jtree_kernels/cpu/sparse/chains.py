"""Following a chain: split a node, set its smaller child aside, and go on with the larger one.

The larger child keeps its parent's lists, bounds and range of entries, and its totals follow by
subtraction. The smaller children start the next batch's chains, so a row is listed anew only when
its node has halved.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record, TreeArrays
from jtree_kernels.cpu.batch import row
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.description import choose_scales, describe
from jtree_kernels.cpu.search.selection import accept, inherit
from jtree_kernels.cpu.sparse.division import divide
from jtree_kernels.cpu.sparse.drift import follow_mean, forget_bounds, note_loss
from jtree_kernels.cpu.sparse.lists import close_lists, open_by_columns, open_by_rows
from jtree_kernels.cpu.sparse.scratch import Scratch
from jtree_kernels.cpu.sparse.search import BEST, Search, examine_all, find_cut, keeps_bounds
from jtree_kernels.rule.constants import BY_GAIN, COUNT, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms, narrowed
from jtree_kernels.rule.criteria.sums import (
    add_entry,
    combine,
    extent_width,
    quantise,
    sums_width,
    totals_width,
)
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import TARGETS, Entries, Span, Summary
from jtree_kernels.runtime.board import Board, is_cancelled, run_jobs
from jtree_kernels.runtime.intrinsics import (
    at,
    atomic_add,
    greater,
    lesser,
    or_one,
    own,
    pointers,
    with_first,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import clear, copy

# The entries that a child shares with its sibling, and its share of them.
SHARED = np.dtype([("start", "i8"), ("end", "i8"), ("share", "f8")])
N_NODES, N_CHILDREN = range(2)  # of `Chains.counts`
_SHRINKAGE = 8  # by then most of a chain's lists are empty, and it starts afresh
_MEASURED = 64  # entries at a time, in search of an extreme


class Roots(NamedTuple):
    open: Array
    centres: Array
    order: Array  # in which they are taken up
    is_by_columns: Array


class Chains(NamedTuple):
    """The roots, then their descendants in any order that has a parent before its child."""

    tree: TreeArrays
    gains: Array
    links: Array  # LINK, by node; unused for the roots
    children: Array  # OPEN
    centres: Array
    shared: Array  # SHARED, by child
    counts: Array


@subroutine
def _measure(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> None:
    measure(criterion, summary, entries, span)


@subroutine
def _add_up(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> None:
    add_up(criterion, summary, entries, span)


@inline
def _subtract(criterion: Criterion, summary: Summary, gone: Span, scratch: Scratch) -> bool:
    """Take entries out of the extent and totals. Return whether the targets' range is the same.

    An extreme that they had is sought among the rest only until it is met again.
    """
    node, (extent, totals), entries = summary.node, scratch.part, scratch.arena.entries
    part, width = Summary(node, summary.centres, extent, totals), extent_width(criterion)
    _add_up(criterion, Summary(node, summary.centres, summary.extent, totals), entries, gone)
    for k in range(totals_width(criterion)):
        summary.totals[k] -= totals[k]
    _measure(criterion, part, entries, gone)
    found, n_sought = at(extent, width), 0
    for k in range(width):
        is_sought = extent[k] >= summary.extent[k]
        found[k], n_sought = -math.inf if is_sought else summary.extent[k], n_sought + is_sought
    for start in range(node.start, node.end, _MEASURED):
        if n_sought == 0:
            return True
        _measure(criterion, part, entries, (start, lesser(start + _MEASURED, node.end)))
        n_sought = 0
        for k in range(width):
            found[k] = greater(extent[k], found[k])
            n_sought += found[k] < summary.extent[k]
    is_same = True
    for k in range(width):
        is_same &= k < TARGETS or found[k] == summary.extent[k]
        summary.extent[k] = found[k]
    return is_same


@inline
def _open(problem: Problem, node: Record, is_by_columns: bool, scratch: Scratch) -> None:
    search, arena, n = scratch.search, scratch.arena, node.n_entries
    for id in range(n):
        arena.ids[node.start + id], arena.positions[id] = id, node.start + id
    rows = at(arena.entries.rows, node.start)
    if is_by_columns:
        open_by_columns(search.cells, len(problem.columns), rows, n, search.lists)
    else:
        is_by_ratio = problem.rule.selection != BY_GAIN  # which takes the cuts in column order
        open_by_rows(search.cells, rows, n, is_by_ratio, search.lists)


@inline
def _quantise(criterion: Criterion, summary: Summary, scratch: Scratch) -> Criterion:
    """Start on the node's scales; return the criterion to search with."""
    node, arena, search = summary.node, scratch.arena, scratch.search
    for i in range(node.start, node.end):
        quantise(criterion, summary, arena.entries, i, search.work.units, arena.ids[i])
    forget_bounds(search.lists.used[0].slots, summary.totals[WEIGHT], search.bounds)
    copy(scratch.sums, summary.totals, sums_width(criterion))
    searched = Summary(node, summary.centres, summary.extent, scratch.sums)
    return narrowed(criterion, searched, at(arena.ids, node.start), search.work)


@inline
def _take_out(searched: Problem, gone: Span, scratch: Scratch) -> None:
    """Take entries out of the lists, the searched sums and the bounds."""
    criterion, arena, search = searched.criterion, scratch.arena, scratch.search
    lists, cells, removed = search.lists, search.cells, scratch.part.totals
    clear(removed, sums_width(criterion))
    for i in range(gone[0], gone[1]):
        lists.is_gone[arena.ids[i]] = True
        add_entry(criterion, removed, search.work.units, arena.ids[i])
    copy(scratch.earlier, scratch.sums, sums_width(criterion))
    combine(criterion, scratch.sums, scratch.sums, -1, removed)
    if keeps_bounds(searched):
        for i in range(gone[0], gone[1]):
            starts = at(cells.row_starts, arena.entries.rows[i] + 0)
            for cell in range(starts[0], starts[1]):
                note_loss(lists.slots[cells.features[cell]], search.bounds)
        follow_mean(criterion, scratch.earlier, scratch.sums, lists.used[0].slots, search.bounds)


@inline
def _descend(problem: Problem, node: Record, number: int, span: Span, scratch: Scratch) -> None:
    """Turn a copy of the node that was just split into one of its children."""
    cut = scratch.search.pair[BEST]
    inherit(node, number, cut, problem.trends[cut.feature])
    node.id, node.start, node.end, node.n_entries = number, span[0], span[1], span[1] - span[0]


@subroutine
def _set_aside(
    problem: Problem,
    summary: Summary,
    number: int,
    spans: tuple[Span, Span],
    scratch: Scratch,
    out: Chains,
) -> None:
    """Hand back a child, given the spans of its own entries and of the shared ones."""
    index, tally = atomic_add(out.counts, N_CHILDREN, 1), scratch.arena.tally
    out.children[index] = summary.node
    _descend(problem, out.children[index], number, spans[0], scratch)
    n_outputs = or_one(problem.criterion.outputs)
    copy(at(out.centres, index * n_outputs), summary.centres, n_outputs)
    shared = out.shared[index]
    shared.start, shared.end = spans[1]
    shared.share = tally[2 * number + WEIGHT] / (tally[WEIGHT] + tally[2 + WEIGHT])


@inline
def _with_values(search: Search, is_by_columns: bool) -> Search:
    values = search.cells.column_values if is_by_columns else search.lists.values
    return with_first(search, with_first(search.lists, values))


@subroutine
def _describe(problem: Problem, summary: Summary, index: int, tree: TreeArrays) -> None:
    n_values = or_one(problem.criterion.outputs) * greater(problem.criterion.n_classes, 1)
    describe(problem, summary, tree.nodes[index], at(tree.values, index * n_values))


@inline
def _summarise(criterion: Criterion, summary: Summary, entries: Entries) -> None:
    span = summary.node.start, summary.node.end
    _measure(criterion, summary, entries, span)
    choose_scales(criterion, summary)
    _add_up(criterion, summary, entries, span)


@inline
def _summarise_without(
    criterion: Criterion, summary: Summary, gone: Span, scratch: Scratch
) -> None:
    """The summary of a node, from its parent's and its sibling's entries."""
    node, has_same_range = summary.node, _subtract(criterion, summary, gone, scratch)
    choose_scales(criterion, summary)
    if node.rescaled or not has_same_range:  # the totals' extras depend on the range
        _add_up(criterion, summary, scratch.arena.entries, (node.start, node.end))


@inline
def _follow(
    job: int,
    thread: int,
    board: Board,
    problem: Problem,
    roots: Roots,
    shared: Scratch,
    out: Chains,
) -> None:
    index, criterion, tree = roots.order[job], problem.criterion, out.tree
    scratch, node = own(shared, thread), roots.open[index]
    scratch = with_first(scratch, _with_values(scratch.search, roots.is_by_columns[index]))
    search, arena, n_at_first = scratch.search, scratch.arena, node.n_entries
    (extent, totals), rows = scratch.whole, at(arena.entries.rows, node.start)
    summary = Summary(node, row(roots.centres, index), extent, totals)
    _summarise(criterion, summary, arena.entries)
    _describe(problem, summary, index, tree)
    out.gains[index] = 0.0
    if not node.splittable:
        return
    _open(problem, node, roots.is_by_columns[index], scratch)
    searched, sums = problem, Summary(node, summary.centres, summary.extent, scratch.sums)
    has_units = False
    while node.splittable and not is_cancelled(board, thread):
        if not has_units:
            searched = with_first(problem, _quantise(criterion, summary, scratch))
        cut = search.pair[BEST]
        if not (
            find_cut(searched, sums, search) and accept(problem, summary, cut, tree.nodes[index])
        ):
            break
        out.gains[index] = in_own_terms(criterion, node, cut.gain) * problem.rule.common_weight
        near, middle = divide(problem, summary, index, arena, (search, scratch.imitation), tree)
        large = 1 if arena.tally[2 + COUNT] > arena.tally[COUNT] else 0
        kept, gone = (node.start, middle[0]), (middle[1], node.end)
        if large != near:
            kept, gone = gone, kept
        node.parent = index
        _set_aside(problem, summary, 1 - large, (gone, middle), scratch, out)
        # A child that shares entries needs a new store, and so cannot go on in place.
        goes_on = middle[0] == middle[1] and (kept[1] - kept[0]) * _SHRINKAGE >= n_at_first
        index = atomic_add(out.counts, N_NODES, 1) if goes_on else len(tree.nodes)
        if index >= len(tree.nodes):
            _set_aside(problem, summary, large, (kept, middle), scratch, out)
            break
        out.links[index].parent, out.links[index].child, out.gains[index] = node.parent, large, 0.0
        _descend(problem, node, large, kept, scratch)
        _summarise_without(criterion, summary, gone, scratch)
        _describe(problem, summary, index, tree)
        has_units = not node.rescaled
        if node.splittable:
            _take_out(searched, gone, scratch)
    close_lists(rows, n_at_first, search.lists)


@kernel
def follow_chains(
    board: Board, problem: Problem, roots: Roots, scratch: Scratch, out: Chains
) -> None:
    arguments = board, pointers(problem), roots, scratch, pointers(out)
    run_jobs(board, len(roots.open), _follow, arguments)


@kernel
def examine_root(
    whole: Problem, roots: Roots, index: int, shared: Scratch, tree: TreeArrays
) -> int:
    """Leave each feature's best cut, if it has one, in the first thread's `cuts`; count them."""
    problem, scratch, node = pointers(whole), own(shared, 0), roots.open[index]
    scratch = with_first(scratch, _with_values(scratch.search, roots.is_by_columns[index]))
    (extent, totals), entries = scratch.whole, scratch.arena.entries
    summary = Summary(node, row(roots.centres, index), extent, totals)
    _summarise(problem.criterion, summary, entries)
    _describe(problem, summary, index, pointers(tree))
    _open(problem, node, roots.is_by_columns[index], scratch)
    searched = with_first(problem, _quantise(problem.criterion, summary, scratch))
    sums = Summary(node, summary.centres, summary.extent, scratch.sums)
    n_cuts = examine_all(searched, sums, scratch.search.work, scratch.search)
    close_lists(at(entries.rows, node.start), node.n_entries, scratch.search.lists)
    return n_cuts
