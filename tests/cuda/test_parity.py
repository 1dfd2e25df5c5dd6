"""A GPU grows the CPU's tree, bit for bit, by every path."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from jtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    ID3Classifier,
    RandomForestClassifier,
    histogram,
    split_scores,
)
from jtree_kernels.cuda.storage import binning
from jtree_kernels.cuda.subtrees import depth_first
from tests.kernels.test_exactness import CASES, limits
from tests.support.emulator.fixtures import cupy, steered  # noqa: F401
from tests.support.tables import COLUMNS, random_table, random_target, random_weights

pytestmark = pytest.mark.usefixtures("cupy")

GPU_CASES = [case for case in CASES if case[0] != "absolute_error"]
PATHS = [{}, {"small_node": 1}, {"small_node": 12, "budget": 4000, "piece": 5}]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assert_same_bits(first, second):
    for ours, theirs in zip(first.tree_.arrays, second.tree_.arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs)
        assert ours.tobytes() == theirs.tobytes()


def check_parity(model, X, y, weights=None, paths=PATHS):
    on_cpu = clone(model).fit(X, y, weights)
    for path in paths:
        with steered(**path):
            on_gpu = clone(model).set_params(device="cuda").fit(X, y, weights)
        assert on_gpu.device_.startswith("cuda")
        assert_same_bits(on_gpu, on_cpu)
    return on_cpu


def random_problem(case, seed, n_rows, options):
    criterion, weighted, missing, has_categories, n_outputs = case
    rng = np.random.default_rng(seed)
    n_features = rng.integers(1, 6)
    categorical = sorted({0, rng.integers(n_features)}) if has_categories else []
    X = random_table(rng, n_rows, n_features, rng.choice([0, 0.3]), categorical)
    if categorical and rng.random() < 0.5:  # too many levels to try every subset
        X[:, 0] += 6 * rng.integers(0, 5, n_rows)
    y = random_target(rng, X, criterion, n_outputs)
    is_regression = criterion in ("squared_error", "poisson")
    model = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(
        criterion=criterion, missing=missing, categorical_features=categorical or None, **options
    )
    model.set_params(regularize_levels=False)
    return model, X, y, random_weights(rng, n_rows) if weighted else None


seeds, sizes = st.integers(0, 2**32), st.integers(2, 60)
each_case = pytest.mark.parametrize("case", GPU_CASES, ids=lambda case: "-".join(map(str, case)))


@each_case
@settings(max_examples=8)
@given(seed=seeds, n_rows=sizes, options=limits)
def test_cart(case, seed, n_rows, options):
    check_parity(*random_problem(case, seed, n_rows, options))


draws = st.fixed_dictionaries(
    {"random_state": st.integers(0, 99), "max_features": st.sampled_from([None, 1, 0.6])},
    optional={"splitter": st.just("random"), "max_leaf_nodes": st.integers(2, 9)},
)


@each_case
@settings(max_examples=4)
@given(seed=seeds, n_rows=sizes, options=draws)
def test_drawn_features_random_cuts_and_leaf_budgets(case, seed, n_rows, options):
    check_parity(*random_problem(case, seed, n_rows, options))


def monotonic_problem(criterion, seed, n_rows):
    model, X, y, _ = random_problem((criterion, False, "learned", False, 1), seed, n_rows, {})
    trends = np.random.default_rng(seed).integers(-1, 2, X.shape[1])
    y = np.append(y[2:] % 2, [0, 1]) if criterion == "gini" else y
    return model.set_params(monotonic_cst=trends), X, y


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@settings(max_examples=5)
@given(seed=seeds, n_rows=sizes)
def test_monotonic_constraints(criterion, seed, n_rows):
    check_parity(*monotonic_problem(criterion, seed, n_rows))


def multiway_problem(model, seed, n_rows):
    rng = np.random.default_rng(seed)
    X = random_table(rng, n_rows, 4, rng.choice([0, 0.2]), [0, 2])
    model = clone(model).set_params(categorical_features=[0, 2])
    return model, X, random_target(rng, X, "entropy")


MULTIWAY = [ID3Classifier(), ID3Classifier(criterion="gain_ratio"), C45Classifier(prune=False)]


@pytest.mark.parametrize("model", MULTIWAY, ids=["id3", "gain ratio", "c45"])
@settings(max_examples=6)
@given(seed=seeds, n_rows=sizes)
def test_multiway(model, seed, n_rows):
    check_parity(*multiway_problem(model, seed, n_rows))


def normal_table(n_rows, n_features):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    return rng, X, X[:, 0] * X[:, 1] + np.cos(2 * X[:, 2]) + rng.normal(size=n_rows)


@pytest.mark.parametrize("target", ["noise", slow("classes"), slow("values")])
def test_a_table_large_enough_for_every_block_size(target):
    rng, X, y = normal_table(40_000, 3)
    X[::7, 1] = np.nan
    y = {"classes": y > 0, "noise": rng.random(len(y)) < 0.5, "values": y}[target]
    kind = DecisionTreeRegressor if target == "values" else DecisionTreeClassifier
    check_parity(kind(max_depth=3 if target == "noise" else 5), X, y, paths=[{}])


@pytest.mark.parametrize(
    "column", ["normal", "float32", "heavy", "mostly zero", "clustered", "few"]
)
def test_the_largest_subtree_sorts_any_column(column):
    rng = np.random.default_rng(0)
    X = COLUMNS[column](rng, 2048)[:, None].astype(float)
    X[::9] = np.nan
    check_parity(DecisionTreeClassifier(max_depth=2), X, rng.random(2048) < 0.5, paths=[{}])


def test_a_subtree_of_many_classes():
    rng, X, y = normal_table(400, 5)
    labels = (y.argsort().argsort() + rng.integers(0, 30, 400)) // 3
    check_parity(DecisionTreeClassifier(max_depth=4), X, labels, paths=[{}])


@pytest.mark.parametrize(
    ("criterion", "n_outputs", "n_levels", "per_entry"),
    [("entropy", 1, 9, 4), ("entropy", 2, 20, 0), ("squared_error", 2, 300, 0)],
    ids=["every subset", "listed again", "desks in global memory"],
)
def test_a_block_grows_subtrees_of_levels_and_outputs(criterion, n_outputs, n_levels, per_entry):
    rng, X, _ = normal_table(300, 6)
    X[:, 1:] = rng.integers(0, n_levels, (300, 5))  # more features than the block has warps
    X[::11, ::2] = np.nan
    kind = DecisionTreeClassifier if criterion == "entropy" else DecisionTreeRegressor
    model = kind(criterion=criterion, max_depth=5, categorical_features=[1, 2, 3, 4, 5])
    model.set_params(regularize_levels=False)
    with (
        mock.patch.object(depth_first, "_LISTED_PER_ENTRY", per_entry),
        mock.patch.object(depth_first, "grow_subtrees", wraps=depth_first.grow_subtrees) as grow,
    ):
        on_cpu = check_parity(model, X, random_target(rng, X, criterion, n_outputs), paths=[{}])
    assert grow.called and len(on_cpu.tree_.arrays.levels)


def test_a_bin_larger_than_shared_memory():
    _, X, y = normal_table(20_000, 3)
    with mock.patch.object(binning, "MAX_BITS", 2):
        check_parity(DecisionTreeClassifier(max_depth=2), X, y > 0, paths=[{}, {"budget": 50_000}])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_more_classes_than_shared_memory_holds():
    rng, X, y = normal_table(1100, 3)
    model, labels = DecisionTreeClassifier(max_depth=2), y.argsort().argsort()
    check_parity(model, X, labels, rng.random(1100), [{}, {"small_node": 300}])


@pytest.mark.parametrize(
    "model",
    [slow(DecisionTreeClassifier(criterion="entropy", max_depth=3)), ID3Classifier(max_depth=2)],
    ids=["subsets", "multiway"],
)
def test_more_levels_than_shared_memory_holds(model):
    rng, X, y = normal_table(9000, 3)
    X[:, 0] = rng.permutation(9000) % (7000 if isinstance(model, DecisionTreeClassifier) else 1100)
    model = clone(model).set_params(categorical_features=[0])
    check_parity(model, X, np.digitize(y + X[:, 0] % 3, [1, 2]), paths=[{}])


def test_a_leaf_minimum_that_rules_out_the_best_prefix():
    counts = [(0, 1), (3, 7), (1, 0), (2, 2), (6, 4)]
    for order in itertools.islice(itertools.permutations(counts), 0, 120, 30):
        X = np.repeat(np.arange(5), np.sum(order, axis=1))[:, None]
        y = np.concatenate([np.repeat([0, 1], pair) for pair in order])
        for least in (2, 12, 13):
            options = {"min_samples_leaf": least, "categorical_features": [0]}
            check_parity(DecisionTreeClassifier(criterion="entropy", **options), X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_denormals_are_neither_flushed_nor_merged(dtype):
    X = (np.arange(-20, 20)[:, None] * np.float64(np.finfo(dtype).smallest_subnormal)).astype(dtype)
    model = check_parity(DecisionTreeClassifier(), X, np.arange(40) % 2)
    assert model.get_n_leaves() == 40


def test_a_target_that_dwarfs_the_rest_makes_both_rescale():
    _, X, y = normal_table(300, 3)
    y[:3] = 1e12, -1e9, 1e6
    check_parity(DecisionTreeRegressor(max_depth=6), X, y)


def test_columns_of_every_dtype():
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"text": rng.choice(["a", "b", "c", None], 80), "flag": rng.random(80) < 0.5}
    )
    for dtype in ("Int8", "Int16", "Int32", "Int64", "uint8", "uint16", "uint32"):
        span = np.iinfo(dtype.lower())
        frame[dtype] = pd.array(rng.integers(span.min + 1, span.max, 80), dtype)
        if dtype[0] == "I":
            frame.loc[rng.random(80) < 0.2, dtype] = None
    model = check_parity(DecisionTreeClassifier(criterion="entropy"), frame, rng.integers(0, 3, 80))
    assert len(set(model.tree_.feature)) > 6


@pytest.mark.parametrize("path", PATHS[:2], ids=["sorted", "binned"])
def test_split_scores(path):
    _, X, y = multiway_problem(ID3Classifier(), 5, 200)
    X[::9, :2] = np.nan
    expected = split_scores(X, y, categorical_features=[0, 2])
    with steered(**path):
        found = split_scores(X, y, categorical_features=[0, 2], device="cuda")
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("case", [CASES[0], CASES[1], CASES[2]], ids=["counts", "weights", "sums"])
@pytest.mark.parametrize("n_nodes", [1, 5])
def test_histogram(cupy, case, n_nodes):  # noqa: F811
    rng = np.random.default_rng(n_nodes)
    X = random_table(rng, 700, 9, 0.1, [3])
    y, weights = random_target(rng, X, case[0]), random_weights(rng, 700) if case[1] else None
    nodes = 2 * rng.integers(0, n_nodes, 700)
    expected = histogram(X, y, nodes, weights, categorical_features=[3])
    with steered(budget=200_000, piece=100):
        found = histogram(
            cupy.asarray(X), y, cupy.asarray(nodes), weights, categorical_features=[3]
        )
    np.testing.assert_equal(dict(found), dict(expected))


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
def test_forests(cupy, kind):  # noqa: F811
    _, X, y = normal_table(120, 4)
    y = y > 0 if kind is RandomForestClassifier else y
    options = {"random_state": 0, "max_depth": 4, "bootstrap": True, "oob_score": True}
    on_cpu, X_on_gpu = kind(12, **options).fit(X, y), cupy.asarray(X)
    with steered(small_node=20):
        on_gpu = kind(12, n_jobs=3, **options).fit(X_on_gpu, y)
    for ours, theirs in zip(on_gpu.estimators_, on_cpu.estimators_, strict=True):
        assert_same_bits(ours, theirs)
    assert on_gpu.oob_score_ == on_cpu.oob_score_
    np.testing.assert_array_equal(on_gpu.predict(X_on_gpu).get(), on_cpu.predict(X))
    np.testing.assert_array_equal(on_gpu.apply(X_on_gpu).get(), on_cpu.apply(X))


@pytest.mark.parametrize("effect", [0, 0.6, 9])  # passed over, scored, and split by subsets
def test_regularised_levels(cupy, effect):  # noqa: F811
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 40, 500), rng.normal(size=500)]
    y = effect * rng.normal(size=40)[X[:, 0].astype(int)] + X[:, 1] + rng.normal(size=500)
    model = DecisionTreeRegressor(max_depth=3, categorical_features=[0], ccp_alpha="cv", cv=2)
    on_cpu, on_gpu = clone(model).fit(X, y), model.fit(cupy.asarray(X), y)
    assert on_gpu.device_.startswith("cuda")
    assert bool(on_gpu.tree_.orders) == (effect == 0.6)
    assert_same_bits(on_gpu, on_cpu)
    X[:20, 0], X[20:40, 0] = 77, np.nan
    np.testing.assert_array_equal(on_gpu.predict(cupy.asarray(X)).get(), on_cpu.predict(X))
