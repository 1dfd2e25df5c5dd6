"""The float32 screen never turns away a cut that could win."""

import numpy as np
import pytest

from jtree import DecisionTreeClassifier, DecisionTreeRegressor
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.rule.constants import HEAD, WEIGHT
from tests.cuda.test_parity import check_parity
from tests.support.emulator import emulated_gpus
from tests.support.emulator.fixtures import cupy, emulated  # noqa: F401

# `sums` and `rough` hold the running sums through each of `n` entries.
JUDGE_CUTS = """
KERNEL judge_cuts(Problem p, const i64* sums, const i64* rough, i64 n, i64 weight_shift,
                  i64 sum_shift, double* out) {
  i64 i = thread_in_grid();
  if (i >= n - 1) return;
  const i64 *left = rough + i * p.width, *whole = rough + (n - 1) * p.width;
  double centre = 0.0;
  Judge judge = {};
  judge.totals = sums + (n - 1) * p.width, judge.centres = &centre;
  judge.cost = Criterion::cost_of(p, [&](i64 k) { return judge.totals[k]; });
  set_cost(judge.node, judge.cost, 0.0);
  u32 n_left = i + 1, weight = left[WEIGHT];
  RoughCut cut = {n_left, (u32)n - n_left, weight, (u32)whole[WEIGHT] - weight};
  float score = 0.0f;
  for (i64 k = HEAD; k < HEAD + greater(p.n_classes, 1ll); ++k)
    score += Criterion::score_term(p, cut, left[k], whole[k] - left[k]);
  Gauge gauge = Criterion::gauge(p, judge, weight_shift, sum_shift);
  out[3 * i] = Criterion::gain_of(p, judge, [&](i64 k) { return sums[i * p.width + k]; });
  out[3 * i + 1] = gauge.base + score * gauge.unit, out[3 * i + 2] = judge.cost;
}
"""


def random_units(rng, n, n_classes, weights):
    """What each entry adds to the sums, on scales that fill them as a fit's do."""
    units = np.zeros((n, HEAD + (n_classes or 2)), np.int64)
    units[:, WEIGHT] = 1
    if weights:
        own = rng.lognormal(0, weights, n)
        units[:, WEIGHT] = np.maximum(own / own.sum() * 2.0 ** rng.integers(47, 62), 1)
    trend = rng.choice([0, 0.1, 3]) * np.arange(n) / n + rng.normal(size=n)
    if n_classes:
        units[np.arange(n), HEAD + (trend * n_classes).astype(int) % n_classes] = units[:, WEIGHT]
    else:
        targets = (trend - trend.min() + rng.choice([0, 30])) * units[:, WEIGHT]
        units[:, HEAD] = targets / targets.sum() * 2.0 ** rng.integers(50, 62)
    return units


def judge_cuts(cupy, kernel, units, n_classes, weighted):  # noqa: F811
    """Each cut's gain, the most that the screen allows it, and the node's cost."""
    n, width = units.shape
    shifts = [max(int(total).bit_length() - 30, 0) for total in units.sum(axis=0)]
    rough = units >> shifts[WEIGHT]
    rough[:, HEAD] = units[:, HEAD] >> shifts[WEIGHT if n_classes else HEAD]
    arrays = [cupy.asarray(each.cumsum(axis=0)) for each in (units, rough)]
    out = cupy.empty((n - 1, 3), np.float64)
    problem = Group("Problem", n_classes=n_classes, n_outputs=1, width=width, weighted=weighted)
    sums, rough, found = (np.uint64(each.data.ptr) for each in (*arrays, out))
    sizes = map(np.int64, (n, shifts[WEIGHT], shifts[HEAD]))
    packed = cupy.cuda.function.CPointer(problem.address)
    kernel((-(-n // 128),), (128,), (packed, sums, rough, *sizes, found))
    return out.get().T


@pytest.mark.parametrize("criterion", ["Gini", "Entropy", "Error", "SquaredError", "Poisson"])
def test_no_cut_gains_more_than_its_score_allows(cupy, criterion):  # noqa: F811
    code = sources.whole_source("criterion.cuh", criterion) + JUDGE_CUTS
    kernel = cupy.RawModule(code=code, options=sources.OPTIONS).get_function("judge_cuts")
    rng, has_classes = np.random.default_rng(0), criterion in ("Gini", "Entropy", "Error")
    for weights in (0, 0.5, 12):  # the spread of their logarithms
        for n in (9, 33, 300, 2048) * 3:
            n_classes = int(rng.choice([2, 2, 5, 256 if n < 99 else 20])) * has_classes
            units = random_units(rng, n, n_classes, weights)
            gain, most, cost = judge_cuts(cupy, kernel, units, n_classes, weights > 0)
            assert (gain <= most).all()
            if weights < 1 and criterion in ("Gini", "Entropy"):  # nor is it much too generous
                assert (most - gain <= 2.0**-14 * cost + 2.0**-19 * units[:, WEIGHT].sum()).all()
            if weights < 1 and criterion == "SquaredError":
                assert (most - gain <= gain.max() / 50).all()


def near_ties(criterion, n_classes, weighted, seed):
    """Every cut has twins, at the other end and in other features, too close for float32."""
    rng, n = np.random.default_rng(seed), 120
    half = rng.integers(0, n_classes or 3, n // 2)
    y, order = np.concatenate([half, half[::-1]]), np.arange(n, dtype=float)
    columns = [order.copy() for _ in range(4)]
    for column in columns:  # rows of the same target change places
        for label in np.unique(y):
            column[y == label] = rng.permutation(column[y == label])
    X = np.column_stack(columns)
    X[:2, 3] = np.nan
    nudges = 1 + 10.0 ** -rng.uniform(5.5, 7) * rng.random((2, n))
    weights = nudges[1] * np.sqrt(y + 2.0)  # no round numbers, whose float32s would all be equal
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    y = y if n_classes else np.sqrt(y + 2.0) * nudges[0]
    return kind(criterion=criterion), X, y, weights if weighted else None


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


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(("criterion", "n_classes", "weighted"), NEAR_TIES)
def test_near_ties_fall_as_on_the_cpu(criterion, n_classes, weighted):
    for seed in range(3):
        check_parity(*near_ties(criterion, n_classes, weighted, seed), paths=[{}])


@pytest.mark.slow
@emulated
@pytest.mark.parametrize("has_margin", [True, False])
def test_those_ties_need_the_margin(has_margin):
    """With a first round that takes only the top score, all rests on the second's bar."""

    def rewrite(source):
        source = source.replace("1.0 - 0x1p-9, OF_COST = 0x1p-14", "1.0, OF_COST = 0.0")
        if has_margin:
            return source
        source = source.replace("(double)(p.n_classes + 8) * power_of_two(-23)", "-0x1p-22")
        return source.replace("fabs(score) * power_of_two(-22)", "0.0")

    def check_all():
        for seed in range(3):
            check_parity(*near_ties("gini", 2, True, seed), paths=[{}])

    with emulated_gpus() as machine:
        machine.rewrite = rewrite
        if has_margin:
            check_all()
        else:
            with pytest.raises(AssertionError):
                check_all()
