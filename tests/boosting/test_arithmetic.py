"""Integer sums lose nothing against float64, and give one model however the work is divided."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier

from jtree_kernels.cpu.boosting import booster as cpu_booster
from jtree_kernels.cpu.boosting import growth
from tests.support import numpy_booster
from tests.support.boosting import (
    LOSSES,
    assert_same_model,
    booster,
    exact_splits_by,
    few_values,
    random_case,
    raw_scores,
)

seeds = st.integers(0, 2**32)


def assert_agrees_with_numpy(model, X, y, weights=None, tolerance=1e-6):
    ours = raw_scores(model.fit(X, y, weights), X)
    expected = numpy_booster.boost(model, X, y, weights)
    np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", 2, 3])
@settings(max_examples=4)
@given(seed=seeds, l2=st.sampled_from([0.0, 5.0]), missing=st.sampled_from([0.0, 0.2]))
def test_it_is_the_plain_algorithm(loss, seed, l2, missing):
    X, y = few_values(loss, 400, seed, missing=missing)
    weights = np.random.default_rng(seed).lognormal(1, 1, 400)
    assert_agrees_with_numpy(booster(loss, max_leaf_nodes=6, l2_regularization=l2), X, y, weights)


def test_an_outlier_does_not_blunt_the_other_rows():
    X, y = few_values("squared_error", 500)
    X[0], y[0] = -1, 1e9  # set apart in every round, and fitted a half at a time
    model = booster(max_iter=25, learning_rate=0.5, max_leaf_nodes=4, min_samples_leaf=1).fit(X, y)
    errors = [
        (raw[1:, 0] - y[1:]).std()
        for raw in (raw_scores(model, X), numpy_booster.boost(model, X, y))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)
    assert errors[0] < 0.75 * y[1:].std()


def test_a_rare_class_and_its_tiny_hessians():
    X, y = few_values("squared_error", 20_000)
    model = booster(2, max_iter=6, learning_rate=0.002, early_stopping=False, max_leaf_nodes=4)
    weights = np.random.default_rng(0).lognormal(0, 1, len(y))
    assert_agrees_with_numpy(model, X, y >= np.sort(y)[-8], weights, 1e-5)


def test_late_rounds_go_on_to_the_last_digits():
    X, _ = few_values("squared_error", 300)
    y = 1e3 * (X[:, 0] > 9) + 1e-6 * (X[:, 1] > 4) + 1e-9 * (X[:, 2] > 4)
    model = booster(max_iter=150, learning_rate=0.5, max_leaf_nodes=4).fit(X, y)
    assert abs(model.predict(X) - y).max() < 1e-11


def test_separable_classes_leave_only_tiny_hessians():
    X, _ = few_values(2, 300)
    weights = np.random.default_rng(0).lognormal(5, 1, 300)
    model = booster(2, max_iter=15, learning_rate=1.0, max_leaf_nodes=2)
    assert_agrees_with_numpy(model, X, X[:, 0] > 9, weights)
    assert abs(model.decision_function(X)).min() > 15


@pytest.mark.parametrize(("of_y", "of_weights"), [(2.0**400, 1), (2.0**-400, 1), (1, 2.0**-600)])
@pytest.mark.parametrize("max_bins", [255, None])
def test_the_units_of_targets_and_weights_do_not_matter(of_y, of_weights, max_bins):
    (X, y), weights = few_values("squared_error", 300), np.random.default_rng(0).random(300)
    with exact_splits_by("trees"):
        plain = booster(max_bins=max_bins).fit(X, y, weights)
        scaled = booster(max_bins=max_bins).fit(X, y * of_y, weights * of_weights)
    np.testing.assert_allclose(scaled.predict(X) / of_y, plain.predict(X), rtol=1e-12)
    np.testing.assert_allclose(scaled.feature_importances_, plain.feature_importances_, rtol=1e-9)


def test_a_fit_that_diverges_stays_finite():
    X, y = few_values("poisson", 300)
    model = booster("poisson", learning_rate=1e3, max_iter=8).fit(X, y)
    assert np.isfinite(raw_scores(model, X)).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_it_predicts_as_scikit_learn_does(loss):
    X, y = few_values(loss, 3000, missing=0.1)
    model = booster(loss, max_leaf_nodes=9, l2_regularization=2.0, interaction_cst=[[0, 1], [1, 2]])
    model.set_params(early_stopping=True).fit(X, y)
    theirs = getattr(ensemble, type(model).__name__)()
    shared = set(theirs.get_params()) - {"verbose", "max_features"}
    theirs.set_params(**{name: getattr(model, name) for name in shared}).fit(X, y)
    method = "predict_proba" if is_classifier(model) else "predict"
    np.testing.assert_allclose(*(getattr(each, method)(X) for each in (model, theirs)), atol=1e-6)
    np.testing.assert_allclose(model.validation_score_, theirs.validation_score_, rtol=1e-7)
    np.testing.assert_allclose(model.train_score_, theirs.train_score_, rtol=1e-7)


@settings(max_examples=12)
@given(seed=seeds, n_threads=st.sampled_from([2, 3, 16]))
def test_one_model_for_any_number_of_threads(seed, n_threads):
    model, arguments = random_case(seed, 7000, 80)
    alone = clone(model).set_params(n_jobs=1).fit(*arguments)
    assert_same_model(model.set_params(n_jobs=n_threads).fit(*arguments), alone)


def test_one_model_however_few_histograms_are_kept():
    X, y = few_values("squared_error", 2000)
    roomy = booster(max_leaf_nodes=60, min_samples_leaf=3).fit(X, y)
    with mock.patch.object(growth, "HISTOGRAM_BYTES", 0):
        assert_same_model(clone(roomy).fit(X, y), roomy)


@settings(max_examples=40)
@given(seed=seeds, n_rows=st.integers(40, 700))
def test_rows_are_predicted_into_the_leaves_that_counted_them(seed, n_rows):
    model, (X, y, weights) = random_case(seed, n_rows)
    model.set_params(subsample=1.0, early_stopping=False).fit(X, y, weights)
    weights = np.ones(n_rows) if weights is None else weights
    for tree, leaves in zip(model.ensemble_.trees, model.apply(X).T, strict=True):
        for field, of_rows in ("n_rows", weights > 0), ("weight", weights):
            reached = np.bincount(leaves, of_rows, tree.node_count)
            np.testing.assert_allclose(tree.nodes[field][tree.is_leaf], reached[tree.is_leaf])
        assert tree.n_leaves <= (model.max_leaf_nodes or n_rows)
        assert tree.max_depth <= (model.max_depth or n_rows)
        assert tree.nodes["n_rows"][1:].min(initial=n_rows) >= model.min_samples_leaf


@settings(max_examples=25)
@given(seed=seeds, n_rows=st.sampled_from([60, 500, 4000]))
def test_a_sparse_table_gives_the_dense_model(seed, n_rows):
    model, (X, y, weights) = random_case(seed, n_rows)
    rng = np.random.default_rng(seed)
    X[rng.random(X.shape) > 0.25 * rng.random(X.shape[1])] = 0
    model.set_params(categorical_features=None, n_jobs=3)
    held = {"X_val": X[:30], "y_val": y[:30]} if model.early_stopping and seed % 2 else {}
    dense = clone(model).fit(X, y, weights, **held)
    with mock.patch.multiple(cpu_booster, SMALL_TABLE=0, SPARSE_ENOUGH=0):
        assert_same_model(model.fit(sparse.csr_array(X), y, weights, **held), dense)


def test_a_sparse_table_too_large_to_be_dense():
    rng, n = np.random.default_rng(0), 100_000
    y = rng.random(n) < 0.3
    columns = np.where(y, 77, rng.integers(100, 10**6, n))
    X = sparse.csr_array((rng.random(n) + 1, columns, np.arange(n + 1)), (n, 10**6))
    assert booster(2, max_iter=2, learning_rate=1.0).fit(X, y).score(X[:999], y[:999]) == 1


def test_an_edge_notes_whether_float32_would_cross_it():
    y = np.arange(60) >= 30
    for step, needs_float64 in (1.0, False), (1e-9, True):
        model = booster(max_iter=1).fit(1 + step * np.arange(60)[:, None], y)
        assert model.ensemble_.trees[0].nodes[0]["needs_float64"] == needs_float64


def test_a_common_value_leaves_the_other_bins_to_the_rest():
    x = np.concatenate([np.arange(1000.0), np.full(9000, 2000.0)])
    model = booster(max_iter=1, max_bins=11, max_leaf_nodes=None).fit(x[:, None], x)
    tree = model.ensemble_.trees[0]
    assert sorted(tree.nodes["n_rows"][tree.is_leaf]) == [100] * 10 + [9000]
