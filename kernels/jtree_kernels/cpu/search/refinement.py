"""A pair's exact best cut, from its candidates' gathered entries."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import MAX_ROWS, Array, Record
from jtree_kernels.cpu.batch import Gathered, Requests, figures_of
from jtree_kernels.cpu.search.bounds import accumulate, read_prefix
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
from jtree_kernels.rule.criteria.sums import is_large_enough
from jtree_kernels.rule.records import Allocate, Judge, Span, Summary, Work
from jtree_kernels.rule.runs import ID_MASK, sort_by_value
from jtree_kernels.runtime.board import Board, run_jobs
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, own, pointers, with_first
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.table.bin_maps import COARSE_MISSING


class Refining(NamedTuple):
    """What was gathered, and scratch of the same length: each request uses its own range."""

    requests: Requests
    gathered: Gathered
    words: Array
    spare: Array
    bounds: Array


def new_refining(criterion: Criterion, requests: Requests, n: int, allocate: Allocate) -> Refining:
    units = new_units(criterion, n, allocate)
    gathered = Gathered(allocate(n, np.uint16), allocate(n, np.float64), units)
    words, spare = allocate(n + 1, np.int64), allocate(n, np.int64)
    return Refining(requests, gathered, words, spare, allocate(2 * n, np.float64))


@kernel
def lay_out(requests: Array, budget: int, n_threads: int) -> tuple[int, int]:
    """Give ranges to the first requests, a few for each thread; return their number and room."""
    end = 0
    for number in range(len(requests)):
        if (end >= budget and number >= n_threads) or end > MAX_ROWS:
            return number, end
        requests[number].start, end = end, end + requests[number].room
    return len(requests), end


@inline
def _group(found: Pointer, ids: Span, n_candidates: int, ends: Pointer, words: Pointer) -> None:
    """List the ids candidate after candidate, and note where each one's end."""
    clear(ends, n_candidates + 1)
    for id in range(ids[0], ids[1]):
        ends[found[id] + 1] += 1
    for number in range(n_candidates):
        ends[number + 1] += ends[number]
    for id in range(ids[0], ids[1]):
        words[ends[found[id]]] = id
        ends[found[id]] += 1


@inline
def _set_codes(cut: Record, below: int, above: int) -> None:
    """`below` and `above` are the coarse codes on either side of the cut."""
    cut.last_left_code, cut.first_right_code = below if below < above else below - 1, below + 1


@inline
def refine_request(search: Search, refining: Refining, number: int, scratch: Bounding) -> None:
    """Go through the candidates in order, judging the edges and insides of those in reach.

    A bin's reach covers its edges, so both neighbours of an edge that can win have their values
    at hand for the midpoint.
    """
    (problem, coding, nodes, _, findings), (bins, own_work) = search, scratch
    request, criterion, gathered = (
        refining.requests.list[number],
        problem.criterion,
        refining.gathered,
    )
    index, feature, first, shift = request.node, request.feature, request.start, request.shift
    found, cut, values = findings.pairs[request.pair], findings.cuts[request.pair], gathered.values
    least = greater(least_grade(findings, index, feature), found.known)
    if found.reach < precedence(least, feature):
        return
    sorting = with_first(own_work.sorting, at(refining.spare, first))
    work = Work(
        gathered.units,
        values,
        at(refining.bounds, 2 * first),
        sorting,
        own_work.whole,
        own_work.missing,
        own_work.before,
        own_work.left,
        own_work.trial,
        own_work.levels,
        own_work.private,
    )
    summary = Summary(nodes.open[index], *figures_of(nodes, index))
    cells, n_bins = cells_of(search, request.pair)
    limits = open_pair(problem, summary, feature, cells, n_bins, work)
    judge, m = (
        Judge(summary.node, summary.centres, limits),
        accumulate(criterion, cells, n_bins, bins),
    )
    words, ends = at(refining.words, first), bins.numbers  # which the candidates have copies of
    ids = first, first + refining.requests.counts[number]
    _group(gathered.candidates, ids, request.n_candidates, ends, words)
    counts_cuts = problem.rule.selection == BY_C45
    previous, below, code_below = -2, math.nan, 0  # of the last bin looked at
    for k in range(request.n_candidates):
        candidate, start = findings.candidates[request.first + k], ends[k - 1] if k else 0
        in_reach, j = candidate.reach >= greater(least, cut.grade), candidate.position
        run, n = at(words, start), ends[k] - start
        if not (in_reach or counts_cuts) or (candidate.is_mixed and n == 0):
            continue
        lowest = highest = only_value(coding, feature, candidate.bin << shift)
        if n:
            sort_by_value(run, n, values, sorting)
            lowest, highest = values[run[0] & ID_MASK], values[run[n - 1] & ID_MASK]
        code = coarse_of(coding.maps[feature], candidate.bin, shift)
        read_prefix(criterion, bins, m, j, work.before)
        if counts_cuts:
            rows, weight, whole = work.before[ROWS], work.before[WEIGHT], work.whole
            cut.n_cuts += is_large_enough(judge, rows, weight, whole[ROWS], whole[WEIGHT])
            cut.n_cuts += count_cuts(criterion, judge, run, n - 1, work)
        if in_reach and previous == j - 1:
            read_prefix(criterion, bins, m, j, work.left)
            if offer(criterion, judge, work, NO_BOUNDS, cut):
                cut_between(cut, below, lowest)
                _set_codes(cut, code_below, code)
        if in_reach and lowest < highest:
            best = scan(criterion, judge, run, n - 1, work, least, cut)
            if best >= 0:
                cut_between(cut, values[run[best] & ID_MASK], values[run[best + 1] & ID_MASK])
                _set_codes(cut, code, code)
        previous, below, code_below = j, highest, code
    if limits.n_sides == 2:
        read_prefix(criterion, bins, m, m, work.left)
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            cut_off_missing(cut)
            _set_codes(cut, COARSE_MISSING - 1, COARSE_MISSING)
    raise_floor(findings, index, feature, cut.grade)


@inline
def _refine_one(
    job: int, thread: int, search: Search, refining: Refining, shared: Bounding
) -> None:
    refine_request(search, refining, job, own(shared, thread))


@kernel
def refine_requests(board: Board, search: Search, refining: Refining, scratch: Bounding) -> bool:
    """Return False, having made more room in them, if some requests had too little."""
    requests, fits = refining.requests, True
    for number in range(len(requests.list)):
        if requests.counts[number] > requests.list[number].room:
            requests.list[number].room, fits = requests.counts[number], False
    light = Search(
        pointers(search.problem),
        pointers(search.coding),
        search.nodes,
        search.histograms,
        search.findings,
    )
    arguments = light, pointers(refining), scratch
    run_jobs(board, len(requests.list) if fits else 0, _refine_one, arguments)
    return fits
