"""A prepared table gives what X gives, from one binning."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from sklearn import tree
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

import jtree
from jtree_kernels.cpu.backend import CpuBackend
from jtree_kernels.cuda.backend import CudaBackend
from tests.support.emulator.fixtures import cupy, steered  # noqa: F401
from tests.support.many_levels import shops
from tests.support.models import MODELS, fit, fitted, mixed_table
from tests.support.tables import assert_same_tree, histograms_above

ESTIMATORS = {
    **MODELS,
    "cv": jtree.DecisionTreeRegressor(ccp_alpha="cv", ccp_rule="min", cv=2),
    "random": jtree.ExtraTreeRegressor(random_state=0),
    "forest": jtree.RandomForestClassifier(3, random_state=0, oob_score=True),
}
VIEWS = {
    "all": lambda rng, n: slice(None),
    "slice": lambda rng, n: slice(5, None, 2),
    "mask": lambda rng, n: rng.random(n) < 0.7,
    "shuffled": lambda rng, n: rng.permutation(n)[:100] - n,
    "repeats": lambda rng, n: rng.integers(0, n, n),
    "few": lambda rng, n: rng.permutation(n)[:7],  # which lack some levels
}


def numbers(n_rows=20_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)


def trees_of(model):
    return getattr(model, "estimators_", [model])


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("name", ESTIMATORS)
@settings(max_examples=12)
@given(seed=st.integers(0, 999), view=st.sampled_from(list(VIEWS)))
def test_a_view_gives_the_model_of_its_rows(name, seed, view):
    (X, score), rng = mixed_table(seed, 200), np.random.default_rng(seed)
    rows = np.arange(len(X))[key := VIEWS[view](rng, len(X))]
    with histograms_above(20):
        table = jtree.prepare(X)
        expected = fit(ESTIMATORS[name], X.iloc[rows], score[rows])
        model = fit(ESTIMATORS[name], table[key], score[rows])
    assert model.schema_ == expected.schema_ or view == "few"  # where a column may be empty
    for pair in zip(trees_of(model), trees_of(expected), strict=True):
        assert_same_tree(*pair)
    assert_equal(getattr(model, "oob_score_", None), getattr(expected, "oob_score_", None))
    assert_array_equal(model.predict(table), expected.predict(X))
    assert_array_equal(expected.predict(table[::-1][:50]), model.predict(X[::-1][:50]))


@pytest.mark.parametrize("name", ["learned", "id3"])
def test_any_model_reads_any_prepared_table(name):
    X, _ = mixed_table(1, gaps=0.2, new_levels=True)
    X = X.assign(day=X["day"] + pd.Timedelta("1h"), moment=X["moment"].dt.tz_convert("UTC"))
    model, table = fitted(name), jtree.prepare(pl.from_pandas(X))
    assert_array_equal(model.predict_proba(table), model.predict_proba(X))
    assert jtree.explain(model, table[[3]]).text == jtree.explain(model, X.iloc[[3]]).text
    with pytest.raises(ValueError, match="same order"):
        model.predict(jtree.prepare(X.iloc[:, ::-1]))


def test_regularised_levels_and_weights():
    (X, y), weights = shops(), np.arange(2000) % 3
    table, model = jtree.prepare(X), jtree.DecisionTreeRegressor(max_depth=6)
    expected = clone(model).fit(X[:2000], y[:2000], weights)
    assert_same_tree(model.fit(table[:2000], y[:2000], weights), expected)
    assert_array_equal(model.predict(table[2000:]), expected.predict(X[2000:]))
    ids = np.arange(70_000)[:, None]
    assert model.fit(jtree.prepare(ids, categorical_features=[0]), ids[:, 0]).get_n_leaves() == 1


def test_searches_bin_once():
    X, y = numbers()
    search = GridSearchCV(jtree.DecisionTreeRegressor(), {"max_depth": [2, 5]}, cv=3)
    expected = clone(search).fit(X, y)
    forest = jtree.RandomForestClassifier(2, max_depth=3, random_state=0)
    scores = cross_val_score(forest, X, y > 0)
    table = jtree.prepare(X)
    with mock.patch.object(CpuBackend, "trainer", side_effect=AssertionError("binned again")):
        search.fit(table, y)
        assert_array_equal(cross_val_score(forest, table, y > 0, error_score="raise"), scores)
        jtree.histogram(table, y)
    assert_array_equal(*(each.cv_results_["mean_test_score"] for each in (search, expected)))


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, pd.DataFrame])
def test_it_owns_its_cells_and_pickles(container):
    X, y = numbers()
    own, rows = X.copy(order="F" if container is np.asfortranarray else "C"), np.arange(9000)
    table = jtree.prepare(pd.DataFrame(own, copy=False) if container is pd.DataFrame else own)
    view = table[rows]
    own[:], rows[:] = np.nan, 0
    model = jtree.DecisionTreeRegressor(max_depth=6)
    expected = clone(model).fit(X[:9000], y[:9000])
    assert len(pickle.dumps(table)) < 1.01 * X.nbytes
    with ThreadPoolExecutor(3) as pool:
        views = [view, view, pickle.loads(pickle.dumps(view))]
        for found in pool.map(lambda each: clone(model).fit(each, y[:9000]), views):
            assert_same_tree(found, expected)


@pytest.mark.parametrize("rows", [slice(None), slice(300, 50, -1)])
def test_histograms_and_gains(rows):
    X, score = mixed_table()
    table, X, y = jtree.prepare(X)[rows], X[rows], score[rows]
    assert_equal(dict(jtree.histogram(table, y)), dict(jtree.histogram(X, y)))
    pd.testing.assert_frame_equal(jtree.split_scores(table, y > 4), jtree.split_scores(X, y > 4))


def test_mistakes_are_named():
    X, y = numbers(50)
    table = jtree.prepare(X.round(), categorical_features=[1])
    jtree.DecisionTreeRegressor(categorical_features=[1]).fit(table, y)
    for selection, column in ([0], 0), (None, 1):
        with pytest.raises(ValueError, match=f"Column {column} of X was prepared as"):
            jtree.DecisionTreeRegressor(categorical_features=selection).fit(table, y)
    for key in 3, (slice(None), 0), [0.5], [50], [True, False], [[0]]:
        with pytest.raises(IndexError):
            table[key]
    with pytest.raises(ValueError, match="0 sample"):
        jtree.DecisionTreeRegressor().fit(table[[]], [])
    with pytest.raises(ValueError, match="50 rows, but X has 10"):
        jtree.DecisionTreeRegressor().fit(table[:10], y)
    with pytest.raises(ValueError, match="device must be"):
        jtree.prepare(X, device="gpu")
    with pytest.raises(TypeError, match="Only jtree's estimators"):
        tree.DecisionTreeRegressor().fit(table, y)


@pytest.mark.parametrize("lies_on_gpu", [False, True])
def test_on_a_gpu_it_is_uploaded_and_binned_once(cupy, lies_on_gpu):  # noqa: F811
    X, y = numbers(300)
    X[:, 5], rows = np.arange(300) % 3 + 3 * (np.arange(300) == 0), np.arange(1, 300, 2)
    model = jtree.DecisionTreeRegressor(max_depth=3, categorical_features=[5])
    own = cupy.asarray(X) if lies_on_gpu else X.copy()
    with steered(small_node=20):
        table = jtree.prepare(own, categorical_features=[5], device="cuda")
        own[:] = 0
        with mock.patch.object(CudaBackend, "trainer", side_effect=AssertionError("binned again")):
            assert_same_tree(model.fit(table[:200], y[:200]), clone(model).fit(X[:200], y[:200]))
            assert model.device_ == table.device != "cpu"
        expected = clone(model).fit(X[rows], y[rows])  # without one of the levels
        assert_same_tree(model.fit(table[rows], y[rows]), expected)
        assert_same_tree(model.fit(pickle.loads(pickle.dumps(table))[rows], y[rows]), expected)
    predicted = model.predict(table[:50])
    assert_array_equal(predicted.get() if lies_on_gpu else predicted, expected.predict(X[:50]))
    assert model.set_params(device="cpu").fit(table, y).device_ == "cpu"
