"""Bounding each pair of a node and a feature, and asking for the bins that are still in reach.

Every pair raises its node's floor to its best edge. Few still reach it once all have done so.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import CUT, NO_CUT, Array, Record
from jtree_kernels.cpu.batch import (
    CANDIDATE,
    NO_FEATURE,
    REQUEST,
    Histograms,
    Nodes,
    count_jobs,
    figures_of,
    part_of,
    row,
)
from jtree_kernels.cpu.search.bounds import (
    GROUP,
    OPEN_GROUP,
    OUT,
    SEVERAL,
    WHOLE,
    accumulate,
    find_reach,
    holds_rows,
    mark_groups,
    new_bins,
    read_cell,
    read_prefix,
)
from jtree_kernels.cpu.search.categories import search_levels
from jtree_kernels.cpu.search.cuts import (
    NO_BOUNDS,
    forget,
    grade_of,
    grade_to_match,
    judge_random_cut,
    offer,
    open_feature,
    precedence,
)
from jtree_kernels.cpu.storage.coding import Coding, bin_shift, only_value
from jtree_kernels.cpu.work import new_work
from jtree_kernels.rule.constants import BY_C45, NO_PRECEDENCE, ROWS, UNLISTED
from jtree_kernels.rule.criteria.hooks import Criterion, cell_weight, has_row_units, holds_counts
from jtree_kernels.rule.criteria.sums import cell_width, sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Allocate, Bins, Judge, Levels, Limits, Summary, Work
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_add,
    atomic_max,
    greater,
    lesser,
    own,
    pointers,
)
from jtree_kernels.runtime.jit import by_type, inline, kernel, subroutine, variant
from jtree_kernels.runtime.primitives import copy

PAIR = np.dtype(
    [
        ("reach", "i8"),  # a precedence; NO_PRECEDENCE once its cut is final
        ("known", "i8"),  # a grade that one of its cuts has
        ("first", "i8"),  # of its candidates
        ("n_candidates", "i8"),
    ]
)


class Findings(NamedTuple):
    """The arrays may be longer than the batch needs."""

    cuts: Array  # CUT by pair
    pairs: Array
    requests: Array
    floors: Array  # by node
    sides: Array  # by bin: the child of each level of a categorical pair
    candidates: Array
    n_candidates: Array  # one number
    each: bool  # every pair's own best cut is wanted, not only each node's


class Search(NamedTuple):
    problem: Problem
    coding: Coding
    nodes: Nodes
    histograms: Histograms
    findings: Findings


class Bounding(NamedTuple):
    """One thread's scratch."""

    bins: Bins
    work: Work


def new_bounding(problem: Problem, n_bins: int, n_levels: int, allocate: Allocate) -> Bounding:
    bins = new_bins(problem.criterion, n_bins, allocate)
    work = new_work(problem, 0, n_levels, allocate)
    return Bounding(bins, work)


def new_findings(
    n_nodes: int, n_pairs: int, n_bins: int, each: bool, allocate: Allocate
) -> Findings:
    return Findings(
        cuts=allocate(n_pairs, CUT),
        pairs=allocate(n_pairs, PAIR),
        requests=allocate(n_pairs, REQUEST),
        floors=allocate(n_nodes, np.int64),
        sides=allocate(n_bins, np.int8),
        candidates=allocate(n_bins, CANDIDATE),
        n_candidates=allocate(1, np.int64),
        each=each,
    )


@inline
def cells_of(criterion: Criterion, histograms: Histograms, pair: int) -> tuple[Pointer, int]:
    """A pair's cells, and how many come before that of the missing values."""
    width = cell_width(criterion)
    offsets = at(histograms.offsets, pair + pair // histograms.features.shape[1])
    return at(histograms.cells, offsets[0] * width), offsets[1] - offsets[0] - 1


@inline
def least_grade(findings: Findings, index: int, feature: int) -> int:
    """With which a feature's cut still matters."""
    return 0 if findings.each else grade_to_match(findings.floors[index], feature)


@inline
def raise_floor(findings: Findings, index: int, feature: int, grade: int) -> None:
    if precedence(grade, feature) > findings.floors[index]:
        atomic_max(findings.floors, index, precedence(grade, feature))


@subroutine
def open_pair(
    problem: Problem, summary: Summary, feature: int, cells: Pointer, n_bins: int, work: Work
) -> Limits:
    criterion = problem.criterion
    read_cell(criterion, at(cells, n_bins * cell_width(criterion)), work.missing)
    return open_feature(criterion, problem.rule, summary, problem.trends[feature], work)


@by_type
def _search_levels(
    levels: Levels | None,
    problem: Problem,
    judge: Judge,
    cells: Pointer,
    work: Work,
    cut: Record,
    sides: Pointer,
) -> None:
    pass


@variant(_search_levels, Levels)
def _(
    levels: Levels,
    problem: Problem,
    judge: Judge,
    cells: Pointer,
    work: Work,
    cut: Record,
    sides: Pointer,
) -> None:
    criterion, n = problem.criterion, 0
    for level in range(problem.columns[cut.feature].n_levels):
        cell, sides[level] = at(cells, level * cell_width(criterion)), UNLISTED
        if cell_weight(criterion, cell) and n < judge.node.n_entries:
            read_cell(criterion, cell, at(levels.sums, n * sums_width(criterion)))
            levels.numbers[n], n = level, n + 1
    search_levels(levels, problem, judge, n, work, cut)
    for level in range(n):
        sides[levels.numbers[level]] = levels.sides[level]


@inline
def _lowest_gain(node: Record, least: int) -> float:
    """No lower gain has this grade."""
    return greater((least - 1) * node.grid, 0.0)


@inline
def _list_candidates(
    bins: Bins, m: int, lowest: float, grid: float, out: Findings, found: Record
) -> None:
    n = 0
    for j in range(m):
        n += (bins.reach[j] >= lowest) & holds_rows(bins, m, j)
    found.first = position = atomic_add(out.n_candidates, 0, n)
    found.n_candidates = n
    for j in range(m):
        if bins.reach[j] >= lowest and holds_rows(bins, m, j):
            candidate, position = out.candidates[position], position + 1
            candidate.reach = (bins.reach[j] / grid + 0.5) * (1 + 2.0**-22)
            candidate.bin, candidate.is_mixed = bins.numbers[j], bins.is_mixed[j]


@inline
def bound_pair(search: Search, pair: int, scratch: Bounding) -> None:
    """Settle a categorical pair; for a numeric one, judge its best edge and list its candidates."""
    (problem, coding, nodes, histograms, findings), (bins, work) = search, scratch
    index, feature = pair // histograms.features.shape[1], at(histograms.features, 0)[pair]
    node, cut, found = nodes.open[index], findings.cuts[pair], findings.pairs[pair]
    forget(cut, feature)
    found.reach = NO_PRECEDENCE
    has_levels = feature != NO_FEATURE and problem.columns[feature].n_levels > 0
    if not has_levels and (feature == NO_FEATURE or problem.rule.random_cuts):
        return
    summary = Summary(node, *figures_of(nodes, index))
    cells, n_bins = cells_of(problem.criterion, histograms, pair)
    judge = Judge(node, summary.centres, open_pair(problem, summary, feature, cells, n_bins, work))
    if has_levels:
        sides = at(findings.sides, at(histograms.offsets, 0)[pair + index])
        _search_levels(work.levels, problem, judge, cells, work, cut, sides)
        raise_floor(findings, index, feature, cut.grade)
        return
    criterion, least = problem.criterion, least_grade(findings, index, feature)
    shift = bin_shift(coding.maps[feature], histograms.plans[index].bits)
    counts_cuts = problem.rule.selection == BY_C45  # so every bin is a candidate
    in_groups, known = n_bins > 4 * GROUP and not counts_cuts, NO_CUT
    mark_groups(bins, n_bins, WHOLE if in_groups else OPEN_GROUP)
    while True:
        m = accumulate(criterion, cells, n_bins, bins)
        for j in range(m):
            bin, bins.is_mixed[j] = bins.numbers[j], in_groups
            if bin != SEVERAL and holds_rows(bins, m, j):
                bins.is_mixed[j] = math.isnan(only_value(coding, feature, bin << shift))
        edge, top = find_reach(criterion, judge, m, _lowest_gain(node, least), bins, work)
        if grade_of(node, top) < least:
            return
        if edge:
            read_prefix(criterion, bins, m, edge, work.left)
            offer(criterion, judge, work, NO_BOUNDS, cut)
        # Refinement finds that cut again, with its threshold.
        known, cut.grade = greater(known, cut.grade), NO_CUT
        least = greater(least, known)
        if not in_groups:
            break
        for j in range(m):
            bins.groups[j] = OPEN_GROUP if bins.reach[j] >= _lowest_gain(node, least) else OUT
        in_groups = False
    found.known, found.reach = known, precedence(grade_of(node, top), feature)
    raise_floor(findings, index, feature, known)
    lowest = -np.inf if counts_cuts else _lowest_gain(node, least)
    _list_candidates(bins, m, lowest, node.grid, findings, found)


@inline
def _room_for(criterion: Criterion, node: Record, totals: Pointer, n_rows: int) -> int:
    """For bins with so many ROWS. Where an entry is not one of those, a guess."""
    if holds_counts(criterion) or not has_row_units(criterion):
        return lesser(greater(n_rows, 1), node.n_entries)
    guess = 1.5 * node.n_entries * (n_rows / greater(totals[ROWS], 1)) + 64
    return int(lesser(greater(guess, 1.0), float(node.n_entries)))


@inline
def list_requests(search: Search) -> int:
    """Once all pairs are bounded, keep the candidates that reach the floors; count the requests."""
    (problem, coding, nodes, histograms, findings), n_requests = search, 0
    criterion, counts_cuts = problem.criterion, problem.rule.selection == BY_C45
    for pair in range(histograms.features.size):
        found, index = findings.pairs[pair], pair // histograms.features.shape[1]
        if found.reach < greater(0 if findings.each else findings.floors[index], 0):
            continue
        feature, cells = findings.cuts[pair].feature, cells_of(criterion, histograms, pair)[0]
        least, n, n_rows, is_mixed = least_grade(findings, index, feature), 0, 0, False
        for position in range(found.first, found.first + found.n_candidates):
            candidate = findings.candidates[position]
            if counts_cuts or candidate.reach >= least:
                cell = at(cells, candidate.bin * cell_width(criterion))
                rows = cell_weight(criterion, cell) if holds_counts(criterion) else cell[ROWS]
                n_rows = n_rows + rows * candidate.is_mixed
                is_mixed = is_mixed | (candidate.is_mixed != 0)
                findings.candidates[found.first + n], n = candidate, n + 1
        request = findings.requests[n_requests]
        request.node, request.pair, request.feature = index, pair, feature
        request.first, request.n_candidates = found.first, n
        request.shift = bin_shift(coding.maps[feature], histograms.plans[index].bits)
        room = _room_for(criterion, nodes.open[index], row(nodes.totals, index), n_rows)
        request.room, n_requests = room if is_mixed else 0, n_requests + 1
    return n_requests


@inline
def forget_findings(findings: Findings, n_nodes: int) -> None:
    findings.n_candidates[0] = 0
    for index in range(n_nodes):
        findings.floors[index] = NO_PRECEDENCE


@inline
def _bound_some(job: int, thread: int, n_jobs: int, search: Search, shared: Bounding) -> None:
    start, end = part_of(search.histograms.features.size, job, n_jobs)
    for pair in range(start, end):
        bound_pair(search, pair, own(shared, thread))


@kernel
def bound_pairs(board: Board, whole: Search, scratch: Bounding) -> int:
    """Return the number of requests."""
    problem, coding = pointers(whole.problem), pointers(whole.coding)
    search = Search(problem, coding, whole.nodes, whole.histograms, pointers(whole.findings))
    forget_findings(search.findings, len(search.nodes.open))
    n_jobs = lesser(
        count_jobs(board, len(search.histograms.cells)), search.histograms.features.size
    )
    run_in_ranges(board, n_jobs, _bound_some, (n_jobs, search, pointers(scratch)))
    return list_requests(search)


@kernel
def judge_random_cuts(search: Search, sums: Array, shared: Work) -> None:
    """`sums` is what `Rows.draw_cuts` returned."""
    problem, nodes, features = pointers(search.problem), search.nodes, search.histograms.features
    work = own(shared, 0)
    width = sums_width(problem.criterion)
    for pair in range(features.size):
        index, feature = pair // features.shape[1], at(features, 0)[pair]
        cut = search.findings.cuts[pair]
        if feature == NO_FEATURE:
            forget(cut, feature)
        elif not problem.columns[feature].n_levels:
            forget(cut, feature)
            copy(work.left, at(sums, 2 * pair * width), width)
            copy(work.missing, at(sums, (2 * pair + 1) * width), width)
            judge_random_cut(
                problem, Summary(nodes.open[index], *figures_of(nodes, index)), work, cut
            )
