"""Searching large nodes by sorted lists, a feature to a job, where no histogram gives a gain."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array, Record, TreeArrays
from jtree_kernels.cpu.batch import NO_FEATURE, Nodes, count_jobs, figures_of, part_of, row
from jtree_kernels.cpu.search.cuts import forget
from jtree_kernels.cpu.search.pairs import Search
from jtree_kernels.cpu.subtrees.lists import settle_threshold, sort_without_codes
from jtree_kernels.cpu.subtrees.search import best_slot
from jtree_kernels.cpu.subtrees.stack import UNSETTLED, Scratch, Slots
from jtree_kernels.rule.constants import NONE_CHOSEN, UNLISTED
from jtree_kernels.rule.criteria.hooks import evaluate_entries
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries, Levels, Summary
from jtree_kernels.rule.runs import count_keys
from jtree_kernels.runtime.board import Board, run_jobs
from jtree_kernels.runtime.intrinsics import Pointer, at, lesser, own, pointers, with_first
from jtree_kernels.runtime.jit import by_type, inline, kernel, subroutine, variant
from jtree_kernels.table.bin_maps import COARSE_MISSING


class Listing(NamedTuple):
    """The entries, and each thread's scratch for one list of the largest node."""

    entries: Entries
    scratch: Scratch
    record: Array
    values: Array


@subroutine
def _take_node(
    problem: Problem, nodes: Nodes, index: int, listing: Listing, record: Record, values: Pointer
) -> None:
    """Describe a copy of the node from its entries, whose ids then start at 0."""
    entries, scratch = listing.entries, listing.scratch
    stack, lists, work = scratch.stack, scratch.lists, scratch.work
    stack.nodes[0] = nodes.open[index]
    summary = Summary(stack.nodes[0], *figures_of(nodes, index))
    for id in range(summary.node.n_entries):
        stack.ids[id], lists.rows[id] = id, entries.rows[summary.node.start + id]
    evaluate_entries(problem.criterion, summary, entries, stack.ids, work, record, values)


@inline
def _describe_one(
    job: int, thread: int, problem: Problem, nodes: Nodes, tree: TreeArrays, shared: Listing
) -> None:
    listing = own(shared, thread)
    _take_node(problem, nodes, job, listing, tree.nodes[job], row(tree.values, job))
    nodes.open[job] = listing.scratch.stack.nodes[0]


@kernel
def describe_by_lists(
    board: Board, problem: Problem, nodes: Nodes, tree: TreeArrays, listing: Listing
) -> None:
    run_jobs(
        board, len(nodes.open), _describe_one, (pointers(problem), nodes, tree, pointers(listing))
    )


@by_type
def _note_sides(levels: Levels | None, n_levels: int, n_present: int, sides: Pointer) -> None:
    pass


@variant(_note_sides, Levels)
def _(levels: Levels, n_levels: int, n_present: int, sides: Pointer) -> None:
    for level in range(n_levels):
        sides[level] = UNLISTED
    for k in range(n_present if n_levels else 0):
        sides[levels.numbers[k]] = levels.sides[k]


@inline
def _search_some(job: int, thread: int, n_jobs: int, search: Search, shared: Listing) -> None:
    (problem, _, nodes, histograms, findings), listing = search, own(shared, thread)
    scratch = listing.scratch
    stack, lists, work, choice = scratch.stack, scratch.lists, scratch.work, scratch.choice
    start, end = part_of(histograms.features.size, job, n_jobs)
    taken = -1
    for pair in range(start, end):
        index, features = pair // histograms.features.shape[1], at(histograms.features, pair)
        feature, cut = features[0], findings.cuts[pair]
        forget(cut, feature)
        if feature == NO_FEATURE:
            continue
        if index != taken:
            _take_node(problem, nodes, index, listing, listing.record[0], listing.values)
        summary, column = (
            Summary(stack.nodes[0], *figures_of(nodes, index)),
            problem.columns[feature],
        )
        n, taken, lists.settled[0] = summary.node.n_entries, index, UNSETTLED
        lists.has_ties[0] = sort_without_codes(column, (0, n), lists.words, lists, work)
        slots = Slots(features, 1, 0, 0, 0)
        if best_slot(choice, problem, summary, slots, lists, work) != NONE_CHOSEN:
            findings.cuts[pair] = lists.cuts[0]
            uncoded = with_first(search.coding, search.coding.maps[:0])
            settle_threshold(uncoded, column, lists.words, lists.rows, cut)
            cut.last_left_code, cut.first_right_code = -1, COARSE_MISSING
            sides = at(findings.sides, at(histograms.offsets, 0)[pair + index])
            _note_sides(work.levels, column.n_levels, count_keys(lists.words, n), sides)


@kernel
def search_by_lists(board: Board, whole: Search, listing: Listing) -> None:
    """Write each pair's best cut."""
    problem, n_entries, n_pairs = pointers(whole.problem), 0, whole.histograms.features.size
    search = Search(problem, whole.coding, whole.nodes, whole.histograms, pointers(whole.findings))
    for node in whole.nodes.open:
        n_entries += node.n_entries
    n_jobs = lesser(count_jobs(board, 64 * n_entries * whole.histograms.features.shape[1]), n_pairs)
    run_jobs(board, n_jobs, _search_some, (n_jobs, search, pointers(listing)))
