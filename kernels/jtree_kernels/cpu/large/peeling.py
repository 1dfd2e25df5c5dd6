"""Following a run of lopsided splits at the cost of their small sides.

Sparse features and noise make splits that peel a few rows off a large node, hundreds of times
over. Here the node stays where it is. The rows that leave are found through a Directory, swapped
to the end of its range and taken out of its histogram:

    | still in the node          | third child | second | first |
"""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.large.histogram import Histograms, remove_entries
from jtree_kernels.cpu.large.refinement import Gathering
from jtree_kernels.cpu.large.search import BOUND, REFINE, Findings, Nodes, search_pair
from jtree_kernels.cpu.rows.directory import GONE, N_CODES, Directory, pick
from jtree_kernels.cpu.rows.partition import copy_entry
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.description import choose_scales, describe
from jtree_kernels.cpu.search.selection import accept, best_by_gain, inherit, settle_missing_child
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.rule.constants import COUNT, NO_PRECEDENCE, NONE_CHOSEN
from jtree_kernels.rule.criteria.hooks import Criterion, in_own_terms
from jtree_kernels.rule.criteria.sums import extent_width, totals_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import TARGETS, Bins, Entries, Summary, Work
from jtree_kernels.runtime.intrinsics import Pointer, at, or_one, pointers
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.runtime.threads import is_cancelled
from jtree_kernels.table.bin_maps import COARSE_MISSING
from jtree_kernels.table.columns import read_rows
from jtree_kernels.trees.routing import side_of

_MOST_PEELED = 4  # a split that takes more than one row in this many ends the run


class Run(NamedTuple):
    """What comes of a run, a row per split, and its scratch."""

    records: Array  # NODE
    values: Array
    gains: Array
    children: Array  # OPEN: the small sides, then the node that is left
    onward: Array  # the number of the large child
    extents: Array  # (2, extent): the node's, and the one before
    removed: Array  # totals
    steps: Array
    spare: Entries  # one entry, for swapping
    centres: Array  # a copy, which new scales may spoil


@inline
def _find_small_side(
    problem: Problem,
    binned: Binned,
    node: Record,
    entries: Entries,
    record: Record,
    cut: Record,
    side: int,
    gathering: Gathering,
    work: Work,
) -> int:
    """Write the ids of the entries on one side of the split to `gathering.picks`."""
    wanted, picks, rows = gathering.wanted_coarse, gathering.picks, at(entries.rows, node.start)
    for code in range(N_CODES):
        wanted[code] = code > cut.last_left_code if side else code < cut.first_right_code
    wanted[COARSE_MISSING] = record.missing_child == side
    coarse, n_kept = at(binned.coarse, cut.feature * binned.n_rows), 0
    n = pick(gathering.directory, cut.feature, coarse, rows, node.n_entries, wanted, picks)
    for i in range(n):
        gathering.rows[i] = rows[picks[i]]
    read_rows(problem.columns[cut.feature], gathering.rows, n, work.values)
    for i in range(n):
        picks[n_kept] = gathering.directory.ids_by_position[picks[i]]  # type: ignore[union-attr]
        n_kept += side_of(record.threshold, work.values[i]) != 1 - side
    return n_kept


@inline
def _swap_to_end(
    criterion: Criterion,
    node: Record,
    entries: Entries,
    ids: Pointer,
    n: int,
    directory: Directory,
    spare: Entries,
) -> None:
    for i in range(n):
        position, last = directory.positions[ids[i]], node.n_entries - 1 - i
        copy_entry(criterion, entries, node.start + position, spare, 0)
        copy_entry(criterion, entries, node.start + last, entries, node.start + position)
        copy_entry(criterion, spare, 0, entries, node.start + last)
        moved = directory.ids_by_position[position] = directory.ids_by_position[last]
        directory.positions[moved] = position
        directory.positions[ids[i]] = GONE


@inline
def _update_totals(
    criterion: Criterion,
    node: Record,
    centres: Pointer,
    entries: Entries,
    n_gone: int,
    totals: Pointer,
    run: Run,
) -> None:
    """After `n_gone` entries have left by the end, or afresh if the targets' range has changed."""
    n_totals, extent = totals_width(criterion), run.extents
    width = extent_width(criterion)
    starts_afresh = n_gone == 0
    for slot in range(TARGETS, width):
        starts_afresh |= extent[slot] != extent[width + slot]
    span = (node.start, node.end) if starts_afresh else (node.end, node.end + n_gone)
    add_up(criterion, Summary(node, centres, extent, run.removed), entries, span)
    for slot in range(n_totals):
        totals[slot] = run.removed[slot] if starts_afresh else totals[slot] - run.removed[slot]
    copy(at(extent, width), extent, width)


@kernel
def peel(
    criterion: Criterion,
    problem: Problem,
    binned: Binned,
    batch: Nodes,
    histograms: Histograms,
    findings: Findings,
    index: int,
    min_entries: int,
    scratch: tuple[Bins, Gathering, Work],
    out: Run,
    queue: Array,
) -> int:
    """Split one described node of a batch, then its large child, and so on.

    Return the number of splits, which is 0 only if the node is a leaf.
    """
    rule, n_features, run = problem.rule, len(problem.columns), pointers(out)
    problem_, codes, entries = pointers(problem), pointers(binned), pointers(batch.entries)
    bins, gathering, work = pointers(scratch[0]), pointers(scratch[1]), pointers(scratch[2])
    node, centres = batch.open[index], at(batch.centres, index * or_one(criterion.outputs))
    totals = at(batch.totals, index * batch.totals.shape[1])
    cuts = findings.cuts[index * n_features :]
    n_splits, n_gone = 0, 0
    while True:
        out.children[n_splits] = node  # as it is handed back if the run ends here
        is_spent = n_splits == len(out.records) or node.n_entries < min_entries
        if n_splits and (is_spent or is_cancelled(queue)):
            return n_splits
        summary = Summary(node, run.centres, run.extents, totals)
        units = measure(criterion, summary, entries, (node.start, node.end))
        if n_splits:
            choose_scales(criterion, summary, units)
            if node.rescaled:  # its histogram is in the old units
                return n_splits
        _update_totals(criterion, node, centres, entries, n_gone, totals, run)
        record, values = out.records[n_splits], at(run.values, n_splits * out.values.shape[1])
        describe(problem_, summary, record, values)
        if not node.splittable:
            return n_splits
        findings.floors[index] = NO_PRECEDENCE
        for step in range(2 * n_features):
            stage = BOUND if step < n_features else REFINE
            pair = index * n_features + step % n_features
            search_pair(
                criterion,
                problem_,
                codes,
                batch,
                histograms,
                findings,
                stage,
                pair,
                (bins, gathering, work),
            )
        feature = best_by_gain(cuts, n_features)
        cut = cuts[feature if feature != NONE_CHOSEN else 0]
        if feature == NONE_CHOSEN or not accept(problem_, summary, cut, record):
            return n_splits
        side = 1 if 2 * cut.left_weight > cut.known_weight else 0
        n_gone = _find_small_side(
            problem_, codes, node, entries, record, cut, side, gathering, work
        )
        if n_splits and n_gone * _MOST_PEELED > node.n_entries:
            return n_splits
        _swap_to_end(
            criterion, node, entries, gathering.picks, n_gone, gathering.directory, run.spare
        )
        remove_entries(
            criterion, codes, node, centres, entries, n_gone, histograms, index, run.steps
        )
        tally = run.removed
        tally[2 * side + COUNT] = n_gone
        tally[2 - 2 * side + COUNT] = node.n_entries - n_gone
        settle_missing_child(rule, record, tally)
        run.gains[n_splits] = in_own_terms(criterion, node, cut.gain) * rule.common_weight
        out.children[n_splits] = node
        small = out.children[n_splits]
        inherit(small, side, cut, problem.trends[feature])
        inherit(node, 1 - side, cut, problem.trends[feature])
        small.start = node.end = node.end - n_gone
        small.n_entries, node.n_entries = n_gone, node.n_entries - n_gone
        small.id, node.id, small.parent, node.parent = side, 1 - side, n_splits, n_splits
        run.onward[n_splits] = 1 - side
        n_splits += 1
