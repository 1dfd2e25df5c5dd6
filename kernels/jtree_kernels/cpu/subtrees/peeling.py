"""Following a chain of lopsided splits at the cost of their small sides.

Noise and steep targets make splits that peel a few rows off a large node, hundreds of times
over. Here the node stays where it is. The rows that leave are found through a Directory, swapped
to the end of its range and taken out of its histogram:

    | still in the node          | third child | second | first |
"""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.batch import figures_of, row
from jtree_kernels.cpu.rows.directory import GONE, N_CODES, Directory, pick
from jtree_kernels.cpu.rows.gathering import Gathering, gather_span
from jtree_kernels.cpu.rows.histogram import remove_entries
from jtree_kernels.cpu.rows.partition import copy_entry
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.description import choose_scales, describe
from jtree_kernels.cpu.search.pairs import (
    Bounding,
    Search,
    bound_pair,
    forget_findings,
    list_requests,
)
from jtree_kernels.cpu.search.refinement import Refining, group_entries, refine_request
from jtree_kernels.cpu.search.selection import (
    CHANGED,
    accept,
    best_by_gain,
    inherit,
    is_sound,
    settle_missing_child,
)
from jtree_kernels.rule.constants import COUNT, NONE_CHOSEN
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms
from jtree_kernels.rule.criteria.sums import extent_width, totals_width
from jtree_kernels.rule.records import TARGETS, Entries, Summary
from jtree_kernels.runtime.intrinsics import at, pointers
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.table.bin_maps import COARSE_MISSING
from jtree_kernels.table.columns import read_rows
from jtree_kernels.trees.routing import side_of

_MOST_PEELED = 4  # a split that takes more than one row in this many ends the chain


class Chain(NamedTuple):
    """A row per split."""

    records: Array  # NODE
    values: Array
    gains: Array
    children: Array  # OPEN: the small sides, then the node that is left
    onward: Array  # the number of the large child


class Peeling(NamedTuple):
    """Scratch, beside that of the stages."""

    bounding: Bounding
    refining: Refining
    gathering: Gathering
    earlier_extent: Array
    removed: Array  # totals
    tally: Array
    steps: Array
    spare: Entries  # one entry, for swapping
    centres: Array  # a copy, which new scales may spoil


@inline
def _update(criterion: Criterion, summary: Summary, n_gone: int, scratch: Peeling) -> bool:
    """The extent and totals after some entries have left. Return whether the scales still serve."""
    node, entries, totals = summary.node, scratch.gathering.local.entries, summary.totals
    trial = Summary(node, scratch.centres, summary.extent, scratch.removed)
    copy(scratch.earlier_extent, summary.extent, extent_width(criterion))
    measure(criterion, trial, entries, (node.start, node.end))
    choose_scales(criterion, trial)
    if node.rescaled:
        return False
    starts_afresh = False  # the extras depend on the targets' range
    for k in range(TARGETS, extent_width(criterion)):
        starts_afresh |= summary.extent[k] != scratch.earlier_extent[k]
    span = (node.start, node.end) if starts_afresh else (node.end, node.end + n_gone)
    add_up(
        criterion, Summary(node, summary.centres, summary.extent, scratch.removed), entries, span
    )
    for k in range(totals_width(criterion)):
        totals[k] = scratch.removed[k] if starts_afresh else totals[k] - scratch.removed[k]
    return True


@inline
def _find_cuts(search: Search, summary: Summary, scratch: Peeling) -> None:
    """The stages' bound, gather and refine, a feature at a time."""
    requests, node = scratch.gathering.requests, summary.node
    forget_findings(search.findings, 1)
    for pair in range(len(search.findings.pairs)):
        bound_pair(search, pair, scratch.bounding)
    for number in range(list_requests(search)):
        request, requests.counts[number] = requests.list[number], 0
        request.start = 0
        if request.room:
            request.room, span = node.n_entries, (node.start, node.end)
            gather_span(search.problem.criterion, summary, span, scratch.gathering, number)
        group_entries(request, requests.counts[number], requests.candidates, scratch.refining)
        refine_request(search, request, False, scratch.refining, scratch.bounding)


@inline
def _find_small_side(node: Record, cut: Record, side: int, gathering: Gathering) -> int:
    """Write the ids of the entries on one side of the cut to the scratch's `picks`."""
    (binned, entries), scratch, values = gathering.local, gathering.scratch, gathering.out.values
    wanted, picks, rows = scratch.wanted_coarse, scratch.picks, at(entries.rows, node.start)
    for code in range(N_CODES):
        wanted[code] = code > cut.last_left_code if side else code < cut.first_right_code
    wanted[COARSE_MISSING] = cut.missing_child == side
    coarse, n_kept = at(binned.coarse, cut.feature * binned.n_rows), 0
    n = pick(scratch.directory, cut.feature, coarse, rows, node.n_entries, wanted, picks)
    for i in range(n):
        scratch.rows[i] = rows[picks[i]]
    read_rows(gathering.columns[cut.feature], scratch.rows, n, values)
    for i in range(n):
        picks[n_kept] = scratch.directory.ids_by_position[picks[i]]  # type: ignore[union-attr]
        n_kept += side_of(cut.threshold, values[i]) != 1 - side
    return n_kept


@inline
def _swap_to_end(criterion: Criterion, node: Record, n: int, scratch: Peeling) -> None:
    entries, ids = scratch.gathering.local.entries, scratch.gathering.scratch.picks
    directory: Directory = scratch.gathering.scratch.directory
    for i in range(n):
        position, last = directory.positions[ids[i]], node.n_entries - 1 - i
        copy_entry(criterion, entries, node.start + position, scratch.spare, 0)
        copy_entry(criterion, entries, node.start + last, entries, node.start + position)
        copy_entry(criterion, scratch.spare, 0, entries, node.start + last)
        moved = directory.ids_by_position[position] = directory.ids_by_position[last]
        directory.positions[moved] = position
        directory.positions[ids[i]] = GONE


@kernel
def peel(whole: Search, min_entries: int, arrays: Peeling, out: Chain) -> int:
    """Split the one node of a search, then its large child, and so on.

    Return the number of splits, which is 0 only if the node is a leaf.
    """
    problem, scratch, node = pointers(whole.problem), pointers(arrays), whole.nodes.open[0]
    search = Search(
        problem, pointers(whole.coding), whole.nodes, whole.histograms, pointers(whole.findings)
    )
    criterion, summary = problem.criterion, Summary(node, *figures_of(whole.nodes, 0))
    n_splits, n_gone, cuts, tally = 0, 0, whole.findings.cuts, scratch.tally
    while True:
        out.children[n_splits] = node  # as it is handed back if the chain ends here
        is_spent = n_splits == len(out.records) or node.n_entries < min_entries
        if n_splits and (is_spent or not _update(criterion, summary, n_gone, scratch)):
            return n_splits
        record = out.records[n_splits]
        describe(problem, summary, record, row(out.values, n_splits))
        if not node.splittable:
            return n_splits
        _find_cuts(search, summary, scratch)
        feature = best_by_gain(cuts, len(cuts))
        if feature == NONE_CHOSEN or not accept(problem, summary, cuts[feature], record):
            return n_splits
        cut = cuts[feature]
        side = 1 if 2 * cut.left_weight > cut.known_weight else 0
        n_gone = _find_small_side(node, cut, side, scratch.gathering)
        if n_splits and n_gone * _MOST_PEELED > node.n_entries:
            return n_splits
        tally[2 * side + COUNT], tally[2 - 2 * side + COUNT] = n_gone, node.n_entries - n_gone
        if not is_sound(criterion, 2, tally):
            raise RuntimeError(CHANGED)
        _swap_to_end(criterion, node, n_gone, scratch)
        local, gone = scratch.gathering.local, (node.end - n_gone, node.end)
        remove_entries(criterion, local, summary, gone, whole.histograms, scratch.steps)
        settle_missing_child(problem.rule, record, tally)
        out.gains[n_splits] = in_own_terms(criterion, node, cut.gain) * problem.rule.common_weight
        out.children[n_splits] = node
        small = out.children[n_splits]
        inherit(small, side, cut, problem.trends[feature])
        inherit(node, 1 - side, cut, problem.trends[feature])
        small.start = node.end = node.end - n_gone
        small.n_entries, node.n_entries = n_gone, node.n_entries - n_gone
        small.id, node.id, small.parent, node.parent = side, 1 - side, n_splits, n_splits
        out.onward[n_splits] = 1 - side
        n_splits += 1
