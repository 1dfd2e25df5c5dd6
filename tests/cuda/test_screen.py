"""The float32 screen never turns away a cut that could win, and needs its margins for that."""

import re
from unittest import mock

import numpy as np
import pytest

from jtree import DecisionTreeClassifier, DecisionTreeRegressor
from jtree_kernels.contract import NO_CUT
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.gpu import load_cupy
from jtree_kernels.cuda.subtrees import depth_first
from jtree_kernels.rule.constants import GRID, HEAD, ROWS, WEIGHT
from tests.cuda.test_parity import check_parity
from tests.support.emulator import emulated_gpus
from tests.support.emulator.fixtures import cupy, emulated  # noqa: F401

# `cells` is a histogram with a bin for each of `n` entries, and `coarse` one with a bin for three.
JUDGE_CUTS = """
KERNEL judge_cuts(Problem p, i64* cells, i64* coarse, const i64* totals, const double* sizes, i64 n,
                  double* out) {
  int i = (int)thread_in_grid();
  if (i >= n - 1) return;
  Histogram entries = {cells, 0, (int)n}, bins = {coarse, 0, (int)n / 3};
  Open node = {};
  node.n_entries = n, node.square_scale = sizes[0], node.target_scale = 1.0;
  double centres[2] = {sizes[3], sizes[3]};
  double cost = Criterion::cost_of(p, [&](i64 k) { return totals[k]; });
  set_cost(node, cost + sizes[1], sizes[2]);
  Judge judge = {node, centres, totals, entries.missing(), entries.stride()};
  judge.cost = cost, judge.n_sides = 1;
  Criterion::set_limits(judge);
  const Gauge& gauge = judge.gauge = Criterion::gauge(p, judge);
  auto left = [&](i64 k) { return entries.through(k, i); };
  out += 4 * i;
  out[0] = (double)judge.grade_of(Criterion::gain_of(p, judge, left));
  out[1] = out[3] = gauge.reach(Criterion::score_cut(p, judge, left));
  out[2] = gauge.reach(Criterion::score_bin(p, Around{judge, bins, i / 3, 0}));
#if HAS_LISTS
  if (p.n_outputs > 1) return;
  auto rough = [&](i64 k, int start, int end) {  // entry by entry, as in a subtree's lists
    u32 sum = 0;
    for (int j = start; j < end; ++j)
      sum += k == WEIGHT ? gauge.weight(entries.within(k, j)) : gauge.sum(entries.within(k, j));
    return sum;
  };
  u32 n_left = i + 1;
  RoughCut cut = {rough(WEIGHT, 0, n_left), rough(WEIGHT, n_left, n), n_left, (u32)n - n_left};
  float score = 0.0f;
  for (i64 k = HEAD; k < HEAD + greater(p.n_classes, 1ll); ++k)
    score += Criterion::score_term(p, cut, rough(k, 0, n_left), rough(k, n_left, n));
  out[3] = gauge.reach(score);
#endif
}
"""
CRITERIA = ["Gini", "Entropy", "Error", "Agreement", "SquaredError", "Poisson"]


def random_node(rng, criterion, spread):
    """A Problem, what each entry adds to the sums, and the square scale, cost, squares and centre.

    The sums are as full as a fit's. `spread` is that of the weights' logarithms, if there are any.
    """
    n, n_outputs = rng.choice([6, 33, 90]), 1 + (rng.random() < 0.2 and criterion != "Agreement")
    n_classes = {"Agreement": 3, "SquaredError": 0, "Poisson": 0}.get(criterion)
    n_classes = rng.choice([2, 2, 5, 20]) if n_classes is None else n_classes
    units = np.zeros((n, HEAD + n_outputs * (n_classes or 2)), np.int64)
    units[:, ROWS] = units[:, WEIGHT] = 1
    if spread:
        own = rng.lognormal(0, spread, n)
        units[:, WEIGHT] = np.maximum(own / own.sum() * 2.0 ** rng.integers(47, 62), 1)
    weights, square_scale = units[:, WEIGHT], 1.0 if spread else 2.0 ** (int(n).bit_length() - 61)
    cost = squares = 0.0
    for output in range(n_outputs):
        trend = rng.choice([0, 3, 30]) * np.arange(n) / n + rng.normal(size=n)
        if n_classes:
            labels = rng.choice([trend * n_classes, trend > 1.5]).astype(int) % n_classes
            labels[:2] = 0, 1
            units[np.arange(n), HEAD + output * n_classes + labels] = weights
            continue
        targets = rng.choice([trend - trend.min(), trend > np.median(trend)]) + rng.choice([0, 30])
        targets *= rng.uniform(0.1, 1) / targets.max() / square_scale
        units[:, HEAD + 2 * output] = targets * weights
        units[:, HEAD + 2 * output + 1] = targets**2 * weights * square_scale
        cost += weights @ (targets - np.average(targets, weights=weights)) ** 2
        squares += weights @ targets**2
    centre = rng.choice([0, 1, 1e9]) / square_scale
    if criterion == "Poisson":
        cost /= 2 * (centre + np.average(targets, weights=weights))
    sizes = square_scale, weights.sum() if criterion == "Agreement" else cost, squares, centre
    shape = {"n_classes": n_classes, "n_outputs": n_outputs, "width": units.shape[1]}
    return Group("Problem", **shape, weighted=spread > 0), units, np.array(sizes, float)


def histogram_of(units, per_bin):
    running = np.pad(units.cumsum(axis=0)[per_bin - 1 :: per_bin], [(1, 1), (0, 0)])
    return np.ascontiguousarray(running.T)


def judged_nodes(criterion, spreads, rewrite=str):
    """For random nodes, their cuts' grades and their reaches: by sums, by bins and by lists."""
    cupy, rng = load_cupy(), np.random.default_rng(0)  # noqa: F811
    code = rewrite(sources.whole_source("criterion.cuh", criterion))
    code += f"#define HAS_LISTS {int(criterion != 'Agreement')}{JUDGE_CUTS}"
    kernel = cupy.RawModule(code=code, options=sources.OPTIONS).get_function("judge_cuts")
    for spread in spreads * 30:
        problem, units, sizes = random_node(rng, criterion, spread)
        given = histogram_of(units, 1), histogram_of(units, 3), units.sum(axis=0), sizes
        arrays = [*map(cupy.asarray, given), cupy.empty((len(units) - 1, 4), np.float64)]
        *pointers, out = (np.uint64(each.data.ptr) for each in arrays)
        packed = cupy.cuda.function.CPointer(problem.address)
        kernel((1,), (96,), (packed, *pointers, np.int64(len(units)), out))
        grades, *reaches = arrays[-1].get().T
        yield grades, np.maximum(reaches, NO_CUT)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_no_cut_has_a_grade_above_its_reach(criterion):
    for grades, reaches in judged_nodes(criterion, [0, 0.5, 12]):
        assert (grades <= reaches).all()


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("criterion", [each for each in CRITERIA if each != "Poisson"])
def test_a_reach_is_close_to_the_grade(criterion):
    for grades, (by_sums, _, _) in judged_nodes(criterion, [0, 0.5]):
        assert (by_sums - grades < 2.0**-11 / GRID).all()


@pytest.mark.usefixtures("cupy")
def test_poissons_discount_leaves_most_top_reaches_near_their_grades():
    nodes = judged_nodes("Poisson", [0, 0.5])
    assert np.median([reaches[0].max() / grades.max() for grades, reaches in nodes]) < 1.05


@pytest.mark.slow
@emulated
@pytest.mark.parametrize(
    ("criterion", "margin", "without"),
    [
        ("Gini", r"0x1p-2[13]f", "0.0f"),
        ("Gini", r"3.0f \* \(float\)n_terms", "0.0f"),
        ("Entropy", r"ROUGH_ERROR = 0x1p-20f", "ROUGH_ERROR = 0.0f"),
        ("Agreement", r" \+ \(judge.gauge.weight_shift > 0\)", ""),
        ("SquaredError", r"RAISED = 1.0f \+ 0x1p-20f", "RAISED = 1.0f"),
        ("SquaredError", r" \+ cut.\w+_error", ""),
        ("SquaredError", r"0x1p-18f", "0.0f"),
        ("Poisson", r"0x1p-46", "0.0"),
    ],
)
def test_each_margin_is_needed(criterion, margin, without):
    with emulated_gpus():
        nodes = judged_nodes(criterion, [0, 0.5, 12], lambda code: re.sub(margin, without, code))
        assert any((grades > reaches).any() for grades, reaches in nodes)


def near_ties(criterion, n_classes, weighted, seed):
    """Every cut of a stump has twins, at the other end and in other features, close for float32."""
    rng, n = np.random.default_rng(seed), 120
    half = rng.integers(0, n_classes or 3, n // 2)
    y, order = np.concatenate([half, half[::-1]]), np.arange(n, dtype=float)
    columns = [order.copy() for _ in range(12)]
    for column in columns:  # rows of the same target change places
        for label in np.unique(y):
            column[y == label] = rng.permutation(column[y == label])
    X = np.column_stack(columns)
    X[:2, 3] = np.nan
    nudges = 1 + 10.0 ** -rng.uniform(5.5, 6.5) * rng.random((2, n))
    weights = nudges[1] * np.sqrt(y + 2.0)  # no round numbers, whose float32s would all be equal
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    y = y if n_classes else np.sqrt(y + 2.0) * nudges[0]
    return kind(criterion=criterion, max_depth=1), X, y, weights if weighted else None


NEAR_TIES = [
    ("gini", 2, False),
    ("gini", 2, True),
    ("gini", 5, True),
    ("entropy", 2, False),
    ("entropy", 4, False),
    ("squared_error", 0, False),
    pytest.param("entropy", 3, True, marks=pytest.mark.slow),
    pytest.param("squared_error", 0, True, marks=pytest.mark.slow),
    pytest.param("poisson", 0, False, marks=pytest.mark.slow),
]


PATHS = {
    "depth first": {},
    "generations": {},
    "refinement": {"small_node": 1},
    "narrowing": {"small_node": 1, "piece": 64},
}


def check_ties(path, *case, **options):
    with mock.patch.object(depth_first, "suits", return_value=path == "depth first"):
        for seed in range(4):
            model, *table = near_ties(*case, seed)
            check_parity(model.set_params(**options), *table, paths=[PATHS[path]])


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(("criterion", "n_classes", "weighted"), NEAR_TIES)
def test_near_ties_fall_as_on_the_cpu(criterion, n_classes, weighted):
    for path in PATHS:
        check_ties(path, criterion, n_classes, weighted)


@pytest.mark.slow
@emulated
@pytest.mark.parametrize("path", PATHS)
def test_those_ties_need_the_margin(path):
    """With a first round that takes only the top reach, all rests on the second's bar."""

    def rewrite(source):  # an idle limit switches the margin off, so that both compile as one
        if "NEAR_TOP" not in source:
            return source
        source = source.replace("1.0f - 0x1p-9f, OF_COST = 0x1p-16f", "1.0f, OF_COST = 0.0f")
        bare = "if (p.rule.min_rows_split == 9) return {(float)judge.in_grades(judge.cost), unit,"
        return source.replace("return {base,", bare + "shift, shift}; return {base,")

    with emulated_gpus() as machine:
        machine.rewrite = rewrite
        check_ties(path, "gini", 2, True)
        with pytest.raises(AssertionError):
            check_ties(path, "gini", 2, True, min_samples_split=9)
