"""One feature's exact best cut in a large node: only the bins that reach the floor are sorted."""

from __future__ import annotations

import math
from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.rows.directory import Directory, pick
from jtree_kernels.cpu.search.bounds import read_prefix
from jtree_kernels.cpu.search.cuts import NO_BOUNDS, cut_between, cut_off_missing, grade_of, offer
from jtree_kernels.cpu.search.scan import count_cuts, scan
from jtree_kernels.cpu.storage.dense import Binned, only_value
from jtree_kernels.rule.constants import BY_C45, ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import is_large_enough, quantise
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Bins, Entries, Judge, Summary, Work
from jtree_kernels.rule.runs import ID_MASK, sort_by_value
from jtree_kernels.runtime.intrinsics import Pointer, at, greater
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.table.bin_maps import COARSE_MISSING, coarse_code
from jtree_kernels.table.columns import read_rows


class Gathering(NamedTuple):
    wanted_coarse: Array  # by coarse code
    wanted: Array  # by bin
    ends: Array  # by bin: where its entries end in `run`
    picks: Array  # positions of the entries in the wanted coarse bins
    picked_bins: Array
    run: Array
    rows: Array
    directory: Directory | None


@inline
def _gather(
    criterion: Criterion,
    binned: Binned,
    feature: int,
    shift: int,
    node: Record,
    centres: Pointer,
    entries: Entries,
    gathering: Gathering,
    work: Work,
) -> int:
    """Give the entries of the wanted bins ids, bin after bin; return how many there are."""
    rows, picks, picked_bins = at(entries.rows, node.start), gathering.picks, gathering.picked_bins
    coarse, codes = at(binned.coarse, feature * binned.n_rows), at(binned.codes, feature)
    n, wanted = node.n_entries, gathering.wanted_coarse
    n_picked = pick(gathering.directory, feature, coarse, rows, n, wanted, picks)
    n_features, ends, n_kept = len(binned.maps), gathering.ends, 0
    for i in range(n_picked):
        picked_bins[i] = codes[rows[picks[i]] * n_features] >> shift
    for i in range(n_picked):
        picks[n_kept], picked_bins[n_kept] = picks[i], picked_bins[i]
        n_kept += gathering.wanted[picked_bins[i]]
    n_bins = (binned.maps[feature].missing_code >> shift) + 1
    clear(ends, n_bins + 1)
    for i in range(n_kept):
        ends[picked_bins[i] + 1] += 1
    for bin in range(n_bins):
        ends[bin + 1] += ends[bin]
    for i in range(n_kept):
        id = ends[picked_bins[i]]
        ends[picked_bins[i]], gathering.run[id] = id + 1, id
        gathering.rows[id] = rows[picks[i]]
        quantise(
            criterion,
            Summary(node, centres, None, None),
            entries,
            node.start + picks[i],
            work.units,
            id,
        )
    return n_kept


@inline
def _coarse_of(bin_map: Record, bin: int, shift: int) -> int:
    return coarse_code(bin << shift, bin_map.missing_code, bin_map.coarse_shift)


@inline
def _set_codes(cut: Record, below: int, above: int) -> None:
    """`below` and `above` are the coarse codes on either side of the cut."""
    cut.last_left_code, cut.first_right_code = below if below < above else below - 1, below + 1


@subroutine
def refine(
    criterion: Criterion,
    problem: Problem,
    binned: Binned,
    judge: Judge,
    entries: Entries,
    shape: tuple[int, int],
    least_grade: int,
    scratch: tuple[Bins, Gathering, Work],
    cut: Record,
) -> None:
    """Go through the m bounded bins in order, judging the edges and insides of those in reach.

    A bin's reach covers its edges, so both neighbours of an edge that can win have their values
    at hand for the midpoint. `shape` is m and the shift from code to bin.
    """
    (m, shift), (bins, gathering, work) = shape, scratch
    feature, counts_cuts = cut.feature, problem.rule.selection == BY_C45
    node, bin_map, n_wanted = judge.node, binned.maps[feature], 0
    clear(gathering.wanted_coarse, 256)
    clear(gathering.wanted, (bin_map.missing_code >> shift) + 1)
    for j in range(m):
        if bins.is_mixed[j] and (counts_cuts or grade_of(node, bins.reach[j]) >= least_grade):
            gathering.wanted[bins.numbers[j]] = 1
            gathering.wanted_coarse[_coarse_of(bin_map, bins.numbers[j], shift)] = 1
            n_wanted += 1
    if n_wanted:
        n = _gather(
            criterion, binned, feature, shift, node, judge.centres, entries, gathering, work
        )
        read_rows(problem.columns[feature], gathering.rows, n, work.values)
    values, previous, below = work.values, -2, math.nan  # the last bin looked at; its top value
    for j in range(m):
        in_reach = grade_of(node, bins.reach[j]) >= greater(least_grade, cut.grade)
        if not (in_reach or counts_cuts):
            continue
        bin, run, n = bins.numbers[j], gathering.run, 0
        lowest = highest = only_value(binned, feature, bin << shift)
        if bins.is_mixed[j]:
            start = gathering.ends[bin - 1] if bin else 0
            run, n = at(run, start), gathering.ends[bin] - start
            sort_by_value(run, n, values, work.sorting)
            lowest, highest = values[run[0] & ID_MASK], values[run[n - 1] & ID_MASK]
        code = _coarse_of(bin_map, bin, shift)
        read_prefix(criterion, bins, m, j, work.before)
        if counts_cuts:
            rows, weight, whole = work.before[ROWS], work.before[WEIGHT], work.whole
            cut.n_cuts += is_large_enough(judge, rows, weight, whole[ROWS], whole[WEIGHT])
            cut.n_cuts += count_cuts(criterion, judge, run, n - 1, work)
        if in_reach and previous == j - 1:
            read_prefix(criterion, bins, m, j, work.left)
            if offer(criterion, judge, work, NO_BOUNDS, cut):
                cut_between(cut, below, lowest)
                _set_codes(cut, _coarse_of(bin_map, bins.numbers[j - 1], shift), code)
        if in_reach and lowest < highest:
            best = scan(criterion, judge, run, n - 1, work, least_grade, cut)
            if best >= 0:
                cut_between(cut, values[run[best] & ID_MASK], values[run[best + 1] & ID_MASK])
                _set_codes(cut, code, code)
        previous, below = j, highest
    if judge.limits.n_sides == 2:
        read_prefix(criterion, bins, m, m, work.left)
        if offer(criterion, judge, work, NO_BOUNDS, cut):
            cut_off_missing(cut)
            _set_codes(cut, COARSE_MISSING - 1, COARSE_MISSING)
