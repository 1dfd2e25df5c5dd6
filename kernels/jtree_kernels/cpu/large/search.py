"""Finding the best cuts of a batch of large nodes, a (node, feature) pair at a time.

The first pass bounds every pair and raises each node's floor to its best edge. The second refines
the few pairs that still reach their node's floor.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import CUT, NO_CUT, Array, Record
from jtree_kernels.cpu.large.histogram import Histograms
from jtree_kernels.cpu.large.refinement import Gathering, refine
from jtree_kernels.cpu.large.setting import integers
from jtree_kernels.cpu.rows.directory import Directory
from jtree_kernels.cpu.rows.random_cuts import draw_cut
from jtree_kernels.cpu.search.bounds import accumulate, find_reach, new_bins, read_cell, read_prefix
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
from jtree_kernels.cpu.search.work import apart, new_work
from jtree_kernels.cpu.storage.dense import Binned, bin_shift, only_value
from jtree_kernels.rule.constants import NO_PRECEDENCE, UNLISTED
from jtree_kernels.rule.criteria.hooks import Criterion, cell_weight
from jtree_kernels.rule.criteria.sums import cell_width, quantise, sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Bins, Entries, Judge, Levels, Summary, Work
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_max,
    greater,
    jobs,
    lesser,
    or_one,
    pointers,
)
from jtree_kernels.runtime.jit import by_type, inline, kernel, variant
from jtree_kernels.runtime.recycling import reserved

BOUND, REFINE, EACH = range(3)  # the passes; EACH does both for every pair, against its own floor


class Findings(NamedTuple):
    cuts: Array  # CUT per (node, slot), flat
    reaches: Array  # the most that each pair can reach
    floors: Array  # per node: a precedence that one of its cuts is known to have
    sides: Array  # by bin: the child of each level of a categorical pair


class Nodes(NamedTuple):
    open: Array
    centres: Array
    totals: Array
    entries: Entries


def new_findings(histograms: Histograms) -> Findings:
    cuts = np.zeros(histograms.features.size, CUT)
    cuts["grade"] = NO_CUT
    floors = np.full(len(histograms.plans), NO_PRECEDENCE)
    return Findings(
        cuts, integers(len(cuts)), floors, np.empty(histograms.offsets[-1, -1], np.int8)
    )


def new_search_scratch(
    problem: Problem, n_entries: int, n_bins: int, directory: Directory | None = None
) -> tuple[Bins, Gathering, Work]:
    n, work = n_bins + 2, new_work(problem, n_entries, apart)
    bins = new_bins(problem.criterion, n, apart)
    picks = reserved(2 * n_entries + 2, np.int32).reshape(2, -1)
    wanted = np.empty(256, np.uint8), np.empty(n, np.uint8)
    return (
        bins,
        Gathering(
            *wanted,
            integers(n),
            *picks,
            reserved(n_entries + 1, np.int64),
            reserved(n_entries + 1, np.int32),
            directory,
        ),
        work,
    )


@by_type
def _search_levels(
    levels: Levels | None,
    criterion: Criterion,
    problem: Problem,
    judge: Judge,
    cells: Pointer,
    n_levels: int,
    work: Work,
    cut: Record,
    sides: Pointer,
) -> None:
    pass


@variant(_search_levels, Levels)
def _(
    levels: Levels,
    criterion: Criterion,
    problem: Problem,
    judge: Judge,
    cells: Pointer,
    n_levels: int,
    work: Work,
    cut: Record,
    sides: Pointer,
) -> None:
    n = 0
    for level in range(n_levels):
        cell, sides[level] = at(cells, level * cell_width(criterion)), UNLISTED
        if cell_weight(criterion, cell):
            read_cell(criterion, cell, at(levels.sums, n * sums_width(criterion)))
            levels.numbers[n], n = level, n + 1
    search_levels(levels, problem, judge, n, work, cut)
    for level in range(n):
        sides[levels.numbers[level]] = levels.sides[level]


@inline
def _search_bins(
    criterion: Criterion,
    problem: Problem,
    binned: Binned,
    judge: Judge,
    entries: Entries,
    histogram: tuple[Pointer, int, int],
    floor: int,
    stage: int,
    scratch: tuple[Bins, Gathering, Work],
    cut: Record,
) -> tuple[int, int]:
    """Return a grade that the feature is known to have, and one that it may yet reach."""
    (cells, n_bins, bits), (bins, _, work), feature = histogram, scratch, cut.feature
    m, shift = accumulate(criterion, cells, n_bins, bins), bin_shift(binned.maps[feature], bits)
    for j in range(m):
        bins.is_mixed[j] = math.isnan(only_value(binned, feature, bins.numbers[j] << shift))
    node, least = judge.node, grade_to_match(floor, feature)
    edge, top = find_reach(criterion, judge, m, (least - 1) * node.grid, bins, work)
    if grade_of(node, top) < least:
        return NO_CUT, NO_CUT
    if edge and stage != REFINE:
        read_prefix(criterion, bins, m, edge, work.left)
        offer(criterion, judge, work, NO_BOUNDS, cut)
    known, cut.grade = cut.grade, NO_CUT  # refinement finds that cut again, with its threshold
    if stage == BOUND:
        return known, grade_of(node, top)
    least = greater(least, known)
    refine(criterion, problem, binned, judge, entries, (m, shift), least, scratch, cut)
    return cut.grade, NO_CUT


@inline
def search_pair(
    criterion: Criterion,
    problem: Problem,
    binned: Binned,
    batch: Nodes,
    histograms: Histograms,
    findings: Findings,
    stage: int,
    pair: int,
    scratch: tuple[Bins, Gathering, Work],
) -> None:
    """One pass over one pair: a node x slots + a slot."""
    index, slot = divmod(pair, histograms.n_slots)
    floor = NO_PRECEDENCE if stage == EACH else findings.floors[index]
    if stage == REFINE and findings.reaches[pair] < greater(floor, 0):
        return
    rule, entries, work = problem.rule, pointers(batch.entries), scratch[2]
    node, cut, feature = batch.open[index], findings.cuts[pair], histograms.features[index, slot]
    centres = at(batch.centres, index * or_one(criterion.outputs))
    totals = at(batch.totals, index * batch.totals.shape[1])
    first, n_levels = histograms.offsets[index, slot], problem.columns[feature].n_levels
    forget(cut, feature)
    known, reach = NO_CUT, NO_CUT
    cells = at(histograms.cells, first * cell_width(criterion))
    n_bins = histograms.offsets[index, slot + 1] - first
    read_cell(criterion, at(cells, (n_bins - 1) * cell_width(criterion)), work.missing)
    limits = open_feature(
        criterion, rule, Summary(node, centres, None, totals), problem.trends[feature], work
    )
    judge = Judge(node, centres, limits)
    if n_levels:
        sides = at(findings.sides, first)
        _search_levels(work.levels, criterion, problem, judge, cells, n_levels, work, cut, sides)
    else:
        histogram = cells, n_bins, histograms.plans[index].bits
        known, reach = _search_bins(
            criterion, problem, binned, judge, entries, histogram, floor, stage, scratch, cut
        )
    findings.reaches[pair] = precedence(reach, feature)
    reached = precedence(greater(known, cut.grade), feature)
    if reached > floor:
        atomic_max(findings.floors, index, reached)


@kernel
def search_pairs(
    criterion: Criterion,
    problem: Problem,
    binned: Binned,
    batch: Nodes,
    histograms: Histograms,
    findings: Findings,
    stage: int,
    pairs: Array,
    pairs_per_job: int,
    scratch: tuple[Bins, Gathering, Work],
    queue: Array,
) -> None:
    problem_, codes = pointers(problem), pointers(binned)
    own = pointers(scratch[0]), pointers(scratch[1]), pointers(scratch[2])
    for job in jobs(queue, -(-len(pairs) // pairs_per_job)):
        for position in range(job * pairs_per_job, lesser((job + 1) * pairs_per_job, len(pairs))):
            pair = pairs[position]
            search_pair(criterion, problem_, codes, batch, histograms, findings, stage, pair, own)


@kernel
def cut_pairs_at_random(
    criterion: Criterion,
    problem: Problem,
    batch: Nodes,
    features: Array,
    cuts: Array,
    pairs: Array,
    pairs_per_job: int,
    scratch: tuple[Bins, Gathering, Work],
    queue: Array,
) -> None:
    problem_, entries, work = pointers(problem), pointers(batch.entries), pointers(scratch[2])
    prepared = -1
    for job in jobs(queue, -(-len(pairs) // pairs_per_job)):
        for position in range(job * pairs_per_job, lesser((job + 1) * pairs_per_job, len(pairs))):
            index, slot = divmod(pairs[position], features.shape[1])
            node, cut = batch.open[index], cuts[pairs[position]]
            centres = at(batch.centres, index * or_one(criterion.outputs))
            for i in range(0 if index == prepared else node.n_entries):
                quantise(
                    criterion,
                    Summary(node, centres, None, None),
                    entries,
                    node.start + i,
                    work.units,
                    i,
                )
            totals, prepared = at(batch.totals, index * batch.totals.shape[1]), index
            forget(cut, features[index, slot])
            draw_cut(problem_, node, at(entries.rows, node.start), 0, work, cut)
            judge_random_cut(problem_, Summary(node, centres, None, totals), work, cut)
