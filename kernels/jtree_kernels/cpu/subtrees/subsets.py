"""The categorical features of a screened node, whose levels are summed by their codes."""

from __future__ import annotations

from jtree_kernels.contract import Record
from jtree_kernels.cpu.screen.dealing import list_present
from jtree_kernels.cpu.screen.records import Screen, keys_of
from jtree_kernels.cpu.search.categories import search_levels
from jtree_kernels.cpu.search.cuts import open_feature, precedence
from jtree_kernels.rule.constants import WEIGHT
from jtree_kernels.rule.criteria.sums import add_entry, sums_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Judge, Levels, Summary, Work
from jtree_kernels.runtime.intrinsics import Pointer, at
from jtree_kernels.runtime.jit import by_type, inline, variant
from jtree_kernels.runtime.primitives import clear, copy


@by_type
def examine_levels(
    levels: Levels | None,
    problem: Problem,
    summary: Summary,
    floor: int,
    screen: Screen,
    work: Work,
    cut: Record,
) -> None:
    """Fill a forgotten `cut` from the lane at hand. The screen keeps a subset above the floor."""


@variant(examine_levels, Levels)
def _(
    levels: Levels,
    problem: Problem,
    summary: Summary,
    floor: int,
    screen: Screen,
    work: Work,
    cut: Record,
) -> None:
    criterion, gauge, width = problem.criterion, screen.gauge[0], sums_width(problem.criterion)
    keys, missing = keys_of(screen, gauge.lane), problem.columns[cut.feature].n_levels + 0
    n = screen.bucket_of[missing] = list_present(keys, missing, screen)
    for level in range(n):
        levels.numbers[level] = code = screen.present[level]
        screen.bucket_of[code] = level
    clear(levels.sums, (n + 1) * width)
    for id in range(gauge.n_entries):
        add_entry(criterion, at(levels.sums, screen.bucket_of[keys[id]] * width), work.units, id)
    copy(work.missing, at(levels.sums, n * width), width)
    if n + (work.missing[WEIGHT] > 0) < 2:
        return
    limits = open_feature(criterion, problem.rule, summary, problem.trends[cut.feature], work)
    search_levels(levels, problem, Judge(summary.node, summary.centres, limits), n, work, cut)
    if precedence(cut.grade, cut.feature) > floor:
        gauge.n_levels = n
        copy(screen.subset, levels.numbers, n)
        copy(at(screen.subset, n), levels.sides, n)


@by_type
def recall_subset(screen: Screen | None, levels: Levels) -> int:
    """Put the chosen subset back in `levels`; return how many there are."""
    return 0


@variant(recall_subset, Screen)
def _(screen: Screen, levels: Levels) -> int:
    n = screen.gauge[0].n_levels
    copy(levels.numbers, screen.subset, n)
    copy(levels.sides, at(screen.subset, n), n)
    return n


@inline
def place_by_subset(screen: Screen, missing: int, cut: Record, places: Pointer) -> None:
    gauge, child_of = screen.gauge[0], screen.bucket_of
    keys, child_of[missing] = keys_of(screen, gauge.lane), cut.missing_child
    for level in range(gauge.n_levels):
        child_of[screen.subset[level]] = screen.subset[gauge.n_levels + level]
    for i in range(gauge.n_entries):
        places[i] = child_of[keys[i]]
