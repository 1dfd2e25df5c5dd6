"""A bin's bound covers its best cut: whichever of its rows a cut inside it might send left."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import xlogy

from jtree_kernels.contract import NODE, Sample, SplitRule, Table
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.bounds import (
    OPEN_GROUP,
    accumulate,
    find_reach,
    mark_groups,
    new_bins,
    read_cell,
)
from jtree_kernels.cpu.search.cuts import open_feature
from jtree_kernels.cpu.search.description import choose_scales, describe
from jtree_kernels.cpu.work import new_work
from jtree_kernels.rule.criteria import CRITERIA
from jtree_kernels.rule.criteria.hooks import add_step, in_own_terms, needs_runs, write_steps
from jtree_kernels.rule.criteria.sums import cell_width
from jtree_kernels.rule.problem import agreement_problem, pose_problem, root_batch
from jtree_kernels.rule.records import Entries, Judge, Summary
from jtree_kernels.runtime.intrinsics import at, pointers
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.lanes import N_LANES
from jtree_kernels.table.columns import locate_columns
from tests.support.tables import random_weights

N_BINS = 5  # and one more for missing values
L2 = 3.0


@kernel
def bound_each_bin(problem, node, arrays, entries, bin_of, cells, bins, work):
    """Leave the bounds in `bins.reach`, as falls in weight x impurity."""
    centres, extent, totals, values, step, records = pointers(arrays)
    entries, bins, work = pointers(entries), pointers(bins), pointers(work)
    criterion, summary = problem.criterion, Summary(node, centres, extent, totals)
    measure(criterion, summary, entries, (0, len(bin_of)))
    choose_scales(criterion, summary)
    add_up(criterion, summary, entries, (0, len(bin_of)))
    describe(problem, summary, records[0], values)
    for i in range(len(bin_of)):
        write_steps(criterion, summary, entries, (i, i + 1), step)
        add_step(criterion, at(cells, bin_of[i] * cell_width(criterion)), step, step[0], 1)
    read_cell(criterion, at(cells, N_BINS * cell_width(criterion)), work.missing)
    judge = Judge(node, centres, open_feature(criterion, problem.rule, summary, 0, work))
    mark_groups(bins, N_BINS, OPEN_GROUP)
    m = accumulate(criterion, at(cells, 0), N_BINS, bins)
    find_reach(criterion, judge, m, -1.0, bins, work)
    for j in range(m):
        bins.reach[j] = in_own_terms(criterion, node, bins.reach[j])


def bounds_of(name, y, weights, bin_of):
    table = Table.of_numbers(np.zeros((len(y), 1)))
    sample = Sample(None, y, 0 if y.dtype.kind == "f" else max(2, int(y.max()) + 1), weights)
    rule = SplitRule("gini" if name == "agreement" else name, l2=L2 * (name == "damped_error"))
    problem = pose_problem(table, locate_columns(table), sample, rule, False)
    problem = agreement_problem(problem) if name == "agreement" else problem
    criterion = problem.criterion
    cell = np.int32 if sample.n_classes and weights is None else np.int64
    dtypes = float, float, np.int64, float, cell, NODE
    arrays = tuple(np.zeros(20, dtype) for dtype in dtypes)
    bins, work = new_bins(criterion, N_BINS + 1, np.ones), new_work(problem, 0, 0, np.zeros)
    node = root_batch(criterion, sample, rule, None).open[0]
    cells = np.zeros((N_BINS + 1) * cell_width(criterion) + N_LANES, cell)
    unused = np.empty(0)
    entries = Entries(unused, y.ravel(), unused if weights is None else weights, unused)
    bound_each_bin(problem, node, arrays, entries, bin_of, cells, bins, work)
    return bins.reach[:N_BINS]


def cost(name, y, w):
    """Weight x impurity, averaged over outputs, from the definitions."""
    if name == "damped_error":
        return (w @ y**2 - (w @ y) ** 2 / (w.sum() + L2)).mean()
    if y.dtype.kind == "f":
        mean = w @ y / w.sum()
        return (w @ ((y - mean) ** 2 if name == "squared_error" else xlogy(y, y / mean))).mean()
    p = np.array([np.bincount(labels, w, 3) for labels in y.T]) / w.sum()
    impurities = {"gini": p * (1 - p), "entropy": -xlogy(p, p) / np.log(2)}
    return w.sum() * (impurities[name].sum(1) if name in impurities else 1 - p.max(1)).mean()


def gain(name, y, w, left, known):
    if name != "agreement":
        return cost(name, y, w) - cost(name, y[left], w[left]) - cost(name, y[~left], w[~left])
    went = [y[:, 0] == side for side in (0, 1)]
    if min(np.sum(known & side & (went[0] | went[1])) for side in (left, ~left)) < 2:
        return 0
    agreed = [w[known & (left & a | ~left & b)].sum() for a, b in (went, went[::-1])]
    return max(agreed) - max(w[side].sum() for side in went)


CASES = [
    # criterion, weighted, outputs
    ("gini", False, 1),
    ("gini", True, 2),
    ("entropy", True, 1),
    ("error", True, 2),
    ("agreement", False, 1),
    ("squared_error", False, 1),
    ("squared_error", True, 2),
    ("poisson", True, 1),
    ("damped_error", True, 1),
]


def test_every_criterion_with_histograms_is_among_the_cases():
    binned = {name for name, kind in CRITERIA.items() if not needs_runs(kind(0, None, None, None))}
    assert binned <= {name for name, _, _ in CASES}


@pytest.mark.parametrize(("name", "weighted", "n_outputs"), CASES)
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_a_bins_bound_covers_its_best_cut(name, weighted, n_outputs, seed):
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(1, 6, N_BINS), rng.choice([0, 3])]
    bin_of = np.arange(N_BINS + 1).repeat(sizes)
    y = rng.normal(size=(len(bin_of), n_outputs)) + rng.choice([0, 1]) * (bin_of[:, None] > 2)
    if name in ("squared_error", "poisson", "damped_error"):
        y = np.exp(y * rng.choice([0.1, 3]))
    else:
        y = (np.floor(y) % rng.choice([2, 3])).astype(np.int32)
    weights = random_weights(rng, len(y)) + 0.01 if weighted else None
    bounds, w = bounds_of(name, y, weights, bin_of), weights if weighted else np.ones(len(y))
    known, tolerance = bin_of < N_BINS, 0 if name == "agreement" else 1e-9 * cost(name, y, w)
    for bin, bound in enumerate(bounds):
        best = 0
        for missing_left, *inside in itertools.product([False, True], repeat=sizes[bin] + 1):
            left = np.where(known, bin_of < bin, missing_left)
            left[bin_of == bin] = inside
            if left[known].any() and not left.all():
                best = max(best, gain(name, y, w, left, known))
        assert best <= max(bound, 0) + tolerance
        assert bound < np.inf
