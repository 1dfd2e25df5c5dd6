"""A pair's exact best cut, from its candidates' gathered entries."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import MAX_ROWS, Array, Record
from jtree_kernels.cpu.batch import Gathered, Requests, figures_of, part_of
from jtree_kernels.cpu.search.bounds import (
    GROUP,
    OPEN_GROUP,
    OUT,
    accumulate,
    mark_groups,
    read_prefix,
)
from jtree_kernels.cpu.search.cuts import NO_BOUNDS, cut_between, cut_off_missing, offer, precedence
from jtree_kernels.cpu.search.pairs import (
    Bounding,
    Search,
    cells_of,
    least_grade,
    open_pair,
    raise_floor,
)
from jtree_kernels.cpu.search.scan import count_cuts, scan
from jtree_kernels.cpu.storage.coding import coarse_of, only_value
from jtree_kernels.cpu.work import new_units
from jtree_kernels.rule.constants import BY_C45, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import is_large_enough, sums_width
from jtree_kernels.rule.records import Allocate, Judge, Sorting, Summary, Work
from jtree_kernels.rule.runs import ID_MASK, sort_by_value
from jtree_kernels.runtime.board import Board, run_in_ranges, team_size
from jtree_kernels.runtime.intrinsics import at, greater, lesser, own, pointers, with_first
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import copy
from jtree_kernels.table.bin_maps import COARSE_MISSING

_LONG_SORT = 2**12


class Refining(NamedTuple):
    """What was gathered, and scratch of the same length: each request uses its own range."""

    gathered: Gathered
    words: Array
    spare: Array
    bounds: Array


def new_refining(criterion: Criterion, n: int, allocate: Allocate) -> Refining:
    units = new_units(criterion, n, allocate)
    gathered = Gathered(allocate(n, np.uint16), allocate(n, np.float64), units)
    words, spare = allocate(n + 1, np.int64), allocate(n, np.int64)
    return Refining(gathered, words, spare, allocate(2 * n, np.float64))


@kernel
def lay_out(requests: Array, budget: int, n_threads: int) -> tuple[int, int]:
    """Give ranges to the first requests, a few for each thread; return their number and room."""
    end = 0
    for number in range(len(requests)):
        if (end >= budget and number >= n_threads) or end > MAX_ROWS:
            return number, end
        requests[number].start, end = end, end + requests[number].room
    return len(requests), end


@subroutine
def group_entries(request: Record, n_gathered: int, candidates: Array, refining: Refining) -> None:
    """List the request's ids candidate after candidate."""
    own, words, total = candidates[request.first :], at(refining.words, request.start), 0
    found, ids = refining.gathered.candidates, range(request.start, request.start + n_gathered)
    for k in range(request.n_candidates):
        own[k].end = 0
    for id in ids:
        own[found[id]].end += 1
    for k in range(request.n_candidates):
        own[k].end, total = total, total + own[k].end
    for id in ids:
        candidate = own[found[id]]
        words[candidate.end], candidate.end = id, candidate.end + 1


@inline
def _set_codes(cut: Record, below: int, above: int) -> None:
    """`below` and `above` are the coarse codes on either side of the cut."""
    cut.last_left_code, cut.first_right_code = below if below < above else below - 1, below + 1


@inline
def refine_request(
    search: Search, request: Record, is_sorted: bool, refining: Refining, scratch: Bounding
) -> None:
    """Go through the grouped candidates in order, judging the edges and insides of those in reach.

    A bin's reach covers its edges, so both neighbours of an edge that can win have their values
    at hand for the midpoint.
    """
    (problem, coding, nodes, histograms, findings), bins = search, scratch.bins
    index, feature, first, shift = request.node, request.feature, request.start, request.shift
    found, cut = findings.pairs[request.pair], findings.cuts[request.pair]
    values = refining.gathered.values
    criterion = problem.criterion
    least = greater(least_grade(findings, index, feature), found.known)
    if found.reach < precedence(least, feature):
        return
    _, _, _, sorting, whole, missing, before, left, trial, levels, private = scratch.work
    sorting, bounds = with_first(sorting, at(refining.spare, first)), at(refining.bounds, 2 * first)
    units = refining.gathered.units
    work = Work(
        units, values, bounds, sorting, whole, missing, before, left, trial, levels, private
    )
    summary = Summary(nodes.open[index], *figures_of(nodes, index))
    cells, n_bins = cells_of(criterion, histograms, request.pair)
    limits = open_pair(problem, summary, feature, cells, n_bins, work)
    judge, words = Judge(summary.node, summary.centres, limits), at(refining.words, first)
    mark_groups(bins, n_bins, OUT)
    for k in range(request.first, request.first + request.n_candidates):
        bins.groups[findings.candidates[k].bin // GROUP] = OPEN_GROUP
    m, j = accumulate(criterion, cells, n_bins, bins), 0
    counts_cuts = problem.rule.selection == BY_C45
    end = 0
    weight_through, below, code_below = -1, math.nan, 0  # of the last bin looked at
    for k in range(request.n_candidates):
        candidate = findings.candidates[request.first + k]
        in_reach = candidate.reach >= greater(least, cut.grade)
        run, n, end = at(words, end), candidate.end - end, candidate.end + 0
        if not (in_reach or counts_cuts) or (candidate.is_mixed and n == 0):
            continue
        while bins.numbers[j] != candidate.bin:
            j += 1
        lowest = highest = only_value(coding, feature, candidate.bin << shift)
        if n:
            if not is_sorted:
                sort_by_value(run, n, values, sorting)
            lowest, highest = values[run[0] & ID_MASK], values[run[n - 1] & ID_MASK]
        code = coarse_of(coding.maps[feature], candidate.bin, shift)
        read_prefix(criterion, bins, m, j, before)
        if counts_cuts:
            rows, weight = before[ROWS], before[WEIGHT]
            cut.n_cuts += is_large_enough(judge, rows, weight, whole[ROWS], whole[WEIGHT])
            cut.n_cuts += count_cuts(criterion, judge, run, n - 1, work)
        if in_reach and weight_through == before[WEIGHT]:
            copy(left, before, sums_width(criterion))
            if offer(criterion, judge, work, NO_BOUNDS, cut):
                cut_between(cut, below, lowest)
                _set_codes(cut, code_below, code)
        if in_reach and lowest < highest:
            best = scan(criterion, judge, run, n - 1, work, least, cut)
            if best >= 0:
                cut_between(cut, values[run[best] & ID_MASK], values[run[best + 1] & ID_MASK])
                _set_codes(cut, code, code)
        weight_through, below, code_below = bins.prefixes[WEIGHT * (m + 1) + j + 1], highest, code
    if limits.n_sides == 2:
        read_prefix(criterion, bins, m, m, left)
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            cut_off_missing(cut)
            _set_codes(cut, COARSE_MISSING - 1, COARSE_MISSING)
    raise_floor(findings, index, feature, cut.grade)


@inline
def _group_one(job: int, thread: int, requests: Requests, refining: Refining) -> None:
    group_entries(requests.list[job], requests.counts[job], requests.candidates, refining)


@inline
def _sort_part(
    job: int, thread: int, n_parts: int, requests: Requests, refining: Refining, shared: Sorting
) -> None:
    """The candidates that start in one part of a request's entries."""
    number, part = divmod(job, n_parts)
    request, (low, high) = requests.list[number], part_of(requests.counts[number], part, n_parts)
    start = 0
    for k in range(request.first, request.first + request.n_candidates):
        first, end = request.start + start, requests.candidates[k].end + 0
        if low <= start < lesser(high, end):
            sorting = with_first(own(shared, thread), at(refining.spare, first))
            sort_by_value(at(refining.words, first), end - start, refining.gathered.values, sorting)
        start = end


@inline
def _refine_one(
    job: int,
    thread: int,
    search: Search,
    sorts: tuple[Requests, bool],
    refining: Refining,
    shared: Bounding,
) -> None:
    requests, is_sorted = sorts
    refine_request(search, requests.list[job], is_sorted, refining, own(shared, thread))


@kernel
def refine_requests(
    board: Board, whole: Search, requests: Requests, arrays: Refining, shared: Bounding
) -> bool:
    """Return False, having made more room in them, if some requests had too little."""
    n, total, largest, fits = len(requests.list), 0, 0, True
    for number in range(n):
        count = requests.counts[number]
        total, largest = total + count, greater(largest, count)
        if count > requests.list[number].room:
            requests.list[number].room, fits = count, False
    if not fits:
        return False
    problem, coding, refining = pointers(whole.problem), pointers(whole.coding), pointers(arrays)
    search = Search(problem, coding, whole.nodes, whole.histograms, pointers(whole.findings))
    scratch, requests = pointers(shared), pointers(requests)
    run_in_ranges(board, n, _group_one, (requests, refining))
    # Sorting ahead wastes the bins that a rising floor rules out, so only if threads would idle.
    sorts_ahead = largest > _LONG_SORT and largest * team_size(board) > total
    n_parts = 2 * team_size(board) if sorts_ahead else 0
    run_in_ranges(
        board, n * n_parts, _sort_part, (n_parts, requests, refining, scratch.work.sorting)
    )
    run_in_ranges(board, n, _refine_one, (search, (requests, sorts_ahead), refining, scratch))
    return True
