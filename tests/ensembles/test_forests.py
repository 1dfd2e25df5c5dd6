"""Forests: scikit-learn's meaning, one forest for any workers, and a Dask cluster."""

import copy
import gc
import io
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn import datasets, ensemble
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import train_test_split

import jtree
from jtree_kernels.cpu.storage import table as dense_table
from jtree_kernels.runtime import memory
from tests.support.clusters import two_workers
from tests.support.tables import assert_same_tree


def table(n_rows=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n_rows)


def assert_same_forest(first, second):
    for pair in zip(first, second, strict=True):
        assert_same_tree(*pair)


@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_as_accurate_as_scikit_learn(family, kind):
    X, y = datasets.load_digits(return_X_y=True) if kind == "Classifier" else table(2000)
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    ours, theirs = (
        getattr(library, family + kind)(40, random_state=0).fit(X, y)
        for library in (jtree, ensemble)
    )
    assert ours.score(X_test, y_test) == pytest.approx(theirs.score(X_test, y_test), abs=0.02)
    sizes = (np.mean([tree.get_n_leaves() for tree in forest]) for forest in (ours, theirs))
    assert next(sizes) == pytest.approx(next(sizes), rel=0.08)
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.9


def test_one_forest_for_any_workers_from_a_table_binned_once():
    X, y = table(20_000)
    forest = jtree.RandomForestClassifier(5, random_state=3)
    with mock.patch.object(dense_table, "bin_table", wraps=dense_table.bin_table) as binning:
        expected = pickle.loads(pickle.dumps(forest.set_params(n_jobs=1).fit(X, y > 0)))
    assert binning.call_count == 1
    assert_same_forest(forest.set_params(n_jobs=4).fit(X, y > 0), expected)
    np.testing.assert_array_equal(forest.predict_proba(X), expected.predict_proba(X))
    with joblib.parallel_config("loky"):
        assert_same_forest(forest.set_params(n_jobs=2).fit(X, y > 0), expected)


def test_each_tree_is_the_exact_tree_of_its_draws():
    X, y = table()
    forest = jtree.RandomForestRegressor(3, max_samples=0.5, random_state=0).fit(X, y)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert len(rows) == 200
        assert_same_tree(
            tree, jtree.DecisionTreeRegressor().fit(X, y, np.bincount(rows, None, 400))
        )
    np.testing.assert_allclose(forest.predict(X), np.mean([t.predict(X) for t in forest], axis=0))
    paths, starts = forest.decision_path(X)
    assert paths[np.arange(400)[:, None], forest.apply(X) + starts[:-1]].toarray().all()


def test_out_of_bag_predictions_use_only_the_trees_that_left_a_row_out():
    X, y = table()
    forest = jtree.RandomForestRegressor(25, oob_score=mean_absolute_error, random_state=0).fit(
        X, y
    )
    is_out = [np.bincount(rows, None, 400) == 0 for rows in forest.estimators_samples_]
    expected = np.average([tree.predict(X) for tree in forest], axis=0, weights=is_out)
    np.testing.assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(np.abs(expected - y).mean())
    labels = np.where(y > 0, "up", "down")
    forest = jtree.RandomForestClassifier(25, oob_score=True, random_state=0).fit(X, labels)
    votes = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert 0.7 < forest.oob_score_ == np.mean(votes == labels) < 0.95


def test_warm_start_adds_the_trees_that_one_fit_would_grow():
    X, y = table()
    forest = jtree.RandomForestRegressor(2, warm_start=True, random_state=0).fit(X, y)
    first = forest[0]
    forest.set_params(n_estimators=5).fit(X, y)
    assert forest[0] is first
    assert_same_forest(forest, jtree.RandomForestRegressor(5, random_state=0).fit(X, y))
    with pytest.raises(ValueError, match="columns of the earlier fit"):
        forest.set_params(n_estimators=6).fit(X[:, 1:], y)
    with pytest.raises(ValueError, match="larger or equal"):
        forest.set_params(n_estimators=4).fit(X, y)
    assert len(forest) == 5


@pytest.mark.parametrize(
    ("class_weight", "error"), [("balanced", 0.1), ("balanced_subsample", 1e-9)]
)
def test_class_weights_balance_the_roots(class_weight, error):
    X, y = table()
    forest = jtree.RandomForestClassifier(5, class_weight=class_weight, random_state=0).fit(
        X, y > 1.5
    )
    np.testing.assert_allclose([tree.tree_.value[0] for tree in forest], 0.5, atol=error)


@pytest.mark.parametrize("kind", [jtree.RandomForestClassifier, jtree.ExtraTreesClassifier])
def test_frames_with_categories_and_gaps(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.choice([*"abcd", None], 300), "x": rng.normal(size=300)})
    y = X.c.isin(["a", "d"]) | X.c.isna()
    assert kind(10, random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


@pytest.mark.parametrize("kind", [jtree.RandomForestClassifier, jtree.ExtraTreesRegressor])
def test_a_shallow_forest_takes_little_more_than_its_nodes(kind):
    X, y = table(1000)
    ours = kind(200, max_depth=3, random_state=0).fit(X, y > 0)
    theirs = pickle.dumps(jtree.to_sklearn(ours, allow_float32=True))
    jtree.save(ours, file := io.BytesIO())
    content = pickle.dumps(ours)
    assert max(file.tell(), len(content)) < len(theirs) / 2
    ours.predict(X[:20])  # which compiles
    tracemalloc.start()
    loaded = pickle.loads(content)
    assert len(loaded) == 200 and len(loaded.predict(X[:20])) == 20
    gc.collect()
    n_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert n_bytes < len(content) + 200 * 350  # an estimator, or a tree's own arrays, takes more


def test_the_forest_follows_its_list_of_trees():
    X, y = table()
    forest = jtree.RandomForestRegressor(6, max_depth=3, random_state=0)
    assert not hasattr(forest, "estimators_")
    whole, samples = copy.deepcopy(forest.fit(X, y)), forest.estimators_samples_
    assert forest.estimators_ is forest.estimators_
    assert pickle.dumps(forest) == pickle.dumps(whole)
    del forest.estimators_[:2]
    np.testing.assert_array_equal(forest.estimators_samples_, samples[2:])
    forest.estimators_ += [jtree.DecisionTreeRegressor().fit(X, -y), whole[0]]
    for model in forest, pickle.loads(pickle.dumps(forest)):
        assert [tree.max_depth for tree in model] == [3, 3, 3, 3, None, 3]
        np.testing.assert_allclose(model.predict(X), sum(t.predict(X) for t in forest) / 6)
    assert_same_forest(whole[2:], forest[:4])


def test_a_warm_start_keeps_each_trees_parameters():
    X, y = table()
    forest = jtree.RandomForestRegressor(warm_start=True, random_state=0)
    for n_trees, depth in (2, 1), (3, 1), (5, 2):
        forest.set_params(n_estimators=n_trees, max_depth=depth).fit(X, y)
    assert [(t.max_depth, t.get_depth()) for t in forest] == [(1, 1)] * 3 + [(2, 2)] * 2
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert_same_tree(tree, clone(tree).fit(X, y, np.bincount(rows, None, 400)))


def test_a_forest_too_large_for_memory_is_refused_after_one_tree():
    forest = jtree.RandomForestRegressor(1000)
    with (
        mock.patch.object(memory, "available_memory", lambda: 2**25),
        pytest.raises(MemoryError, match=r"max_depth.*min_samples_leaf"),
    ):
        forest.fit(*table(2000))


@pytest.mark.parametrize("stops_a_worker", [False, True])
def test_a_dask_cluster_grows_the_same_forest(stops_a_worker):
    X, y = table(20_000)
    forest = jtree.RandomForestClassifier(100, random_state=0)
    expected = list(forest.fit(X, y > 0))
    with two_workers() as client:

        def n_tasks_done():
            return client.run(lambda dask_worker: dask_worker.state.executed_count)

        def stop_one_part_way():
            while min((n_done := n_tasks_done()).values()) < 1:
                pass
            psutil.Process(client.cluster.workers[0].pid).kill()
            return sum(n_done.values())

        with ThreadPoolExecutor() as pool, joblib.parallel_config(backend="dask"):
            n_before_stop = pool.submit(stop_one_part_way if stops_a_worker else int)
            forest.fit(X, y > 0)
        assert n_before_stop.result() < 99
        if not stops_a_worker:
            assert sum(n_tasks_done().values()) == 99
            # Each task carried a reference to the table, and no worker had to fetch it again.
            fetched = client.run(
                lambda dask_worker: sum(t["total"] for t in dask_worker.transfer_incoming_log)
            )
            assert sum(fetched.values()) < 2 * X.nbytes
    assert_same_forest(forest, expected)


def noise(n_rows=410):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 4)), rng.integers(0, 2, n_rows)


@pytest.mark.parametrize(
    "change", ["more rows", "order", "order within classes", "draws", "weights"]
)
def test_out_of_bag_scores_refuse_a_warm_start_that_would_draw_otherwise(change):
    all_X, all_y = noise()
    X, y = all_X[:400], all_y[:400]
    forest = jtree.RandomForestClassifier(30, warm_start=True, random_state=0).fit(X, y)
    forest.set_params(n_estimators=31, oob_score=True)
    assert forest.fit(X.copy(), y.tolist()).oob_score_ == pytest.approx(0.5, abs=0.08)
    swapped = X.copy()
    swapped[y == 1] = X[y == 1][::-1]
    arguments = {
        "more rows": (all_X, all_y),
        "order": (X[::-1], y[::-1]),
        "order within classes": (swapped, y),
        "weights": (X, y, 1.0 + y),
    }.get(change, (X, y))
    forest.set_params(n_estimators=32, max_samples=300 if change == "draws" else None)
    with pytest.raises(ValueError, match="oob_score with warm_start"):
        forest.fit(*arguments)
    assert len(forest.set_params(oob_score=False).fit(*arguments)) == 32
    assert not hasattr(forest, "estimators_samples_")
    with pytest.raises(ValueError, match="oob_score with warm_start"):  # some trees are still old
        forest.set_params(n_estimators=33, oob_score=True).fit(*arguments)


@pytest.mark.parametrize("kind", [jtree.RandomForestClassifier, jtree.RandomForestRegressor])
def test_rows_of_weight_zero_are_not_scored(kind):
    x, is_clean = np.arange(80) % 2, np.arange(80) < 40
    forest = kind(40, oob_score=True, random_state=0)
    assert forest.fit(x[:, None], np.where(is_clean, x, 1 - x), is_clean).oob_score_ == 1


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"oob_score": True}])
def test_a_file_holds_nothing_per_row(options, tmp_path):
    sizes = []
    for n_rows in 1000, 9000:
        X, y = table(n_rows)
        forest = jtree.RandomForestClassifier(30, max_depth=1, random_state=0, **options)
        jtree.save(forest.fit(X, y > 1), tmp_path / "forest")
        sizes.append((tmp_path / "forest").stat().st_size)
    assert sizes[1] < sizes[0] + 30 * 16  # larger counts of rows take more bytes, in each tree
    loaded = jtree.load(tmp_path / "forest")
    np.testing.assert_array_equal(loaded.predict_proba(X), forest.predict_proba(X))
    assert hasattr(loaded, "estimators_samples_") == ("oob_score" in options)
    loaded.set_params(n_estimators=31, warm_start=True, oob_score=True).fit(X, y > 1)
    np.testing.assert_array_equal(loaded.estimators_samples_[:30], forest.estimators_samples_)
