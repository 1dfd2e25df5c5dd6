"""One random cut per feature, as extremely randomised trees make them. Nothing is sorted."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.batch import NO_FEATURE, Nodes, count_jobs, figures_of, part_of
from jtree_kernels.cpu.rows.totals import sum_up_to
from jtree_kernels.rule.constants import THRESHOLDS
from jtree_kernels.rule.criteria.sums import add_entry, quantise, sums_width
from jtree_kernels.rule.draws import draw_fraction
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries, Summary, Work
from jtree_kernels.runtime.board import Board, run_jobs
from jtree_kernels.runtime.intrinsics import Pointer, at, greater, lesser, own, pointers, select
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import clear, copy, from_ordered_bits, ordered_bits
from jtree_kernels.table.columns import read_rows


@inline
def _extremes(values: Pointer, n: int, largest: float) -> tuple[float, float]:
    """Of the values no larger than this in magnitude. As ordered integers, to vectorise."""
    none_low, none_high = ordered_bits(math.inf), ordered_bits(-math.inf)
    low, high = none_low, none_high
    for i in range(n):
        key, counts = ordered_bits(values[i]), abs(values[i]) <= largest
        low = lesser(select(counts, key, none_low), low)
        high = greater(select(counts, key, none_high), high)
    return from_ordered_bits(low), from_ordered_bits(high)


@inline
def draw_threshold(node: Record, values: Pointer, n: int, cut: Record) -> bool:
    """Uniform between the finite extremes. Return whether any value is missing."""
    low, high = finite_low, finite_high = _extremes(values, n, math.inf)
    if not high - low < math.inf:
        finite_low, finite_high = _extremes(values, n, np.finfo(np.float64).max)
    fraction = draw_fraction(node.seed, THRESHOLDS, cut.feature)
    threshold = finite_low * (1.0 - fraction) + finite_high * fraction
    threshold = (threshold if low <= threshold < high else low) + 0.0
    n_crossing = n_missing = 0
    for i in range(n):
        n_crossing += (np.float32(values[i]) > threshold) != (values[i] > threshold)
        n_missing += values[i] != values[i]
    cut.threshold, cut.needs_float64 = threshold, n_crossing > 0
    return n_missing > 0


@subroutine
def draw_cut(
    problem: Problem, node: Record, rows: Pointer, first_id: int, work: Work, cut: Record
) -> None:
    """Draw `cut.threshold`, and sum `work.left` and `work.missing`.

    The node's entries have these `rows`, and their units are in `work` from `first_id` on.
    """
    criterion, n, values = problem.criterion, node.n_entries, work.values
    read_rows(problem.columns[cut.feature], rows, n, at(values, first_id))
    has_missing = draw_threshold(node, at(values, first_id), n, cut)
    clear(work.missing, sums_width(criterion))
    for id in range(first_id, first_id + n if has_missing else 0):
        if values[id] != values[id]:
            add_entry(criterion, work.missing, work.units, id)
    sum_up_to(criterion, (first_id, first_id + n), values, cut.threshold, work, work.left)


class Drawing(NamedTuple):
    entries: Entries
    features: Array  # (nodes, slots)
    cuts: Array  # by pair
    sums: Array  # (pairs, 2, sums)
    work: Work


@inline
def _draw_some(
    job: int, thread: int, n_jobs: int, problem: Problem, nodes: Nodes, shared: Drawing
) -> None:
    entries, features, cuts, sums, work = own(shared, thread)
    (start, end), width = part_of(len(cuts), job, n_jobs), sums_width(problem.criterion)
    prepared = -1
    for pair in range(start, end):
        index, feature = pair // shared.features.shape[1], features[pair]
        if feature == NO_FEATURE or problem.columns[feature].n_levels:
            continue
        node, cut = nodes.open[index], cuts[pair]
        summary = Summary(node, *figures_of(nodes, index))
        for i in range(0 if index == prepared else node.n_entries):
            quantise(problem.criterion, summary, entries, node.start + i, work.units, i)
        cut.feature, prepared = feature, index
        draw_cut(problem, node, at(entries.rows, node.start), 0, work, cut)
        copy(at(sums, 2 * pair * width), work.left, width)
        copy(at(sums, (2 * pair + 1) * width), work.missing, width)


@kernel
def draw_cuts(board: Board, problem: Problem, nodes: Nodes, n_steps: int, drawing: Drawing) -> None:
    n_jobs = lesser(count_jobs(board, n_steps), len(drawing.cuts))
    run_jobs(board, n_jobs, _draw_some, (n_jobs, pointers(problem), nodes, drawing))
