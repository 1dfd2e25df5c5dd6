"""A GPU grows the CPU's tree, bit for bit, by every path."""

import numpy as np
import pytest
from emulator.fixtures import cupy, steered  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from tables import random_table, random_target, random_weights
from test_exactness import CASES, limits

from jtree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier

pytestmark = pytest.mark.usefixtures("cupy")

GPU_CASES = [case for case in CASES if case[0] != "absolute_error"]
PATHS = [{}, {"small_node": 1}, {"small_node": 12, "budget": 4000, "piece": 5}]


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
