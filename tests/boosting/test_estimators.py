"""The boosted estimators as users meet them."""

import gc
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import jtree
from jtree.boosting import binning
from jtree_kernels.cpu.boosting import booster as cpu_booster
from tests.support.boosting import LOSSES, assert_same_model, booster, exact_splits_by, few_values
from tests.support.scripts import posix_only, run_script


@pytest.fixture(scope="module")
def shop():
    rng, n = np.random.default_rng(0), 6000
    seller, colour = rng.integers(0, 400, n), rng.choice(["red", "green", "blue", None], n)
    X = pd.DataFrame(
        {
            "seller": [f"s{number}" for number in seller],
            "colour": colour,
            "day": np.datetime64("2024-01-01") + rng.integers(0, 300, n),
            "name": [f"n{number}" for number in range(n)],
            "price": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
        }
    )
    signal = rng.normal(size=400)[seller] + (colour == "green") + (X.day > "2024-06-01")
    return X, signal.to_numpy() + X.price.isna().to_numpy() + 0.3 * rng.normal(size=n)


def test_text_dates_and_gaps_need_no_encoding(shop):
    X, y = shop
    model = booster(max_iter=30, max_leaf_nodes=8).fit(X[:4500], y[:4500])
    assert model.score(X[4500:], y[4500:]) > 0.88  # noise, and 11 rows a seller, leave 0.91
    importances = dict(zip(X, model.feature_importances_, strict=True))
    assert importances["name"] == 0 and max(importances, key=importances.get) == "seller"
    assert "seller" in jtree.export_text(model.get_tree(0))
    with pytest.raises(IndexError, match="no tree 30: the model has 30"):
        model.get_tree(30)


def test_subsets_of_too_many_levels_are_refused(shop):
    with pytest.raises(ValueError, match=r"'seller' of X has 400 levels.*regularize_levels=True"):
        booster(regularize_levels=False).fit(*shop)


def test_one_split_finds_the_subset_of_levels():
    levels = np.arange(4000) % 200
    model = booster(max_iter=1, learning_rate=1.0, max_leaf_nodes=2, categorical_features=[0])
    model.fit(levels[:, None], levels % 3 == 0)
    np.testing.assert_allclose(model.predict(levels[:, None]), levels % 3 == 0, atol=1e-7)


@pytest.mark.parametrize("loss", ["squared_error", 3])
def test_the_validation_score_is_that_of_the_predictions(shop, loss):
    X, y = shop[0], shop[1] if loss != 3 else np.digitize(shop[1], [0, 2])
    X_val, y_val, weights = X[4500:].copy(), y[4500:], np.arange(1500) % 3
    X_val.iloc[::7, 0], X_val.iloc[1::7, 0], X_val.iloc[::5, 1] = None, "new", "violet"
    model = booster(loss, subsample=0.5)
    model.fit(X[:4500], y[:4500], X_val=X_val, y_val=y_val, sample_weight_val=weights)
    if loss == 3:
        losses = [
            log_loss(y_val, p, sample_weight=weights) for p in model.staged_predict_proba(X_val)
        ]
    else:
        losses = [
            np.average((p - y_val) ** 2 / 2, weights=weights) for p in model.staged_predict(X_val)
        ]
    np.testing.assert_allclose(-model.validation_score_[1:], losses, rtol=1e-8)


def test_held_out_rows_do_not_shape_the_orders_of_levels(shop):
    X, y = shop
    model = booster(max_iter=30, early_stopping=True, validation_fraction=0.3)
    model.fit(X[:2500], y[:2500])
    on_new_rows = ((model.predict(X[2500:]) - y[2500:]) ** 2).mean() / 2
    assert -model.validation_score_[-1] == pytest.approx(on_new_rows, rel=0.2)


def test_a_scorer_sees_the_model_so_far():
    X, y = few_values(2, 600)
    labels, seen = np.array(["no", "yes"])[y], []

    def scorer(model, rows, truth):
        seen.append(model.n_iter_)
        return roc_auc_score(truth, model.predict_proba(rows)[:, 1])

    model = booster(2, scoring=scorer).fit(X[:400], labels[:400], X_val=X[400:], y_val=labels[400:])
    expected = [roc_auc_score(y[400:], p[:, 1]) for p in model.staged_predict_proba(X[400:])]
    np.testing.assert_allclose(model.validation_score_, [0.5, *expected])
    assert seen == np.arange(5).repeat(2).tolist()


def test_it_stops_when_the_validation_loss_stalls():
    X, y = few_values("squared_error", 500)
    model = booster(max_iter=300, early_stopping=True, n_iter_no_change=4, min_samples_leaf=1)
    scores = model.fit(X, y).validation_score_
    assert len(scores) == model.n_iter_ + 1 < 100 and scores.argmax() == model.n_iter_ - 4


def test_a_class_of_one_row_is_not_held_out():
    X, y = few_values(2, 200)
    y[0] = 2
    model = booster(3, early_stopping=True, validation_fraction=0.9).fit(X, y)
    assert softmax(model.ensemble_.baseline)[2] >= 1 / 21.1


def test_a_warm_start_gives_the_model_of_one_fit(shop):
    model = booster(max_iter=6, subsample=0.7, max_features=0.5, early_stopping=True).fit(*shop)
    warm = clone(model).set_params(max_iter=2, warm_start=True).fit(*shop)
    warm = pickle.loads(pickle.dumps(warm))
    assert_same_model(warm.set_params(max_iter=6).fit(*shop), model)
    with pytest.raises(ValueError, match="warm_start needs the columns"):
        warm.fit(shop[0].drop(columns="day"), shop[1])
    assert_same_model(warm, model)


def test_rows_of_weight_zero_are_as_if_absent():
    X, y = few_values("squared_error", 900)
    X, kept = X + np.random.default_rng(0).random(X.shape), np.arange(900) % 3 > 0
    model = booster(subsample=0.8, early_stopping=True)
    assert_same_model(clone(model).fit(X, y, kept), model.fit(X[kept], y[kept]))


def test_a_view_of_a_prepared_table_gives_the_same_model(shop):
    X, y = shop
    rows = np.random.default_rng(0).permutation(len(y))[:3000]
    model = booster(early_stopping=True)
    assert_same_model(
        clone(model).fit(jtree.prepare(X)[rows], y[rows]), model.fit(X.iloc[rows], y[rows])
    )


@pytest.mark.parametrize("max_bins", [255, None])
def test_a_prepared_table_is_binned_once_for_each_choice_of_rows(max_bins):
    X, y = few_values("squared_error", 900)
    X += np.random.default_rng(0).random(X.shape)
    table, model = jtree.prepare(X), booster(max_bins=max_bins)
    with (
        mock.patch.object(binning, "_find_bins", wraps=binning._find_bins) as find,
        mock.patch.object(cpu_booster, "code_dense", wraps=cpu_booster.code_dense) as code,
    ):
        for n_leaves in 4, 9:
            for rows in slice(None), slice(600), slice(300, None):
                model.set_params(max_leaf_nodes=n_leaves).fit(table[rows], y[rows] ** n_leaves)
        assert find.call_count == code.call_count == 3
    assert_same_model(model, clone(model).fit(X[300:], y[300:] ** 9))
    for held in slice(50), slice(50, 200):
        arguments = {"y": y, "X_val": X[held] + 0.001, "y_val": y[held]}
        assert_same_model(model.fit(table, **arguments), clone(model).fit(X, **arguments))
    model.set_params(monotonic_cst=[-1, 0, 0, 0])
    assert_same_model(model.fit(table, y), clone(model).fit(X, y))
    n_kept = len(binning._kept)
    del table, find, code
    gc.collect()
    assert len(binning._kept) < n_kept


@pytest.mark.parametrize("max_bins", [255, None])
@pytest.mark.parametrize("loss", LOSSES[:-1])
def test_predictions_follow_monotonic_constraints(loss, max_bins):
    X, y = few_values(loss, 800)
    model = booster(loss, max_iter=8, monotonic_cst=[-1, 1, 0, 0], max_bins=max_bins)
    with exact_splits_by("trees"):
        model.set_params(min_samples_leaf=3, l2_regularization=1.0).fit(X, y)
    for feature, trend in (0, -1), (1, 1):
        grid = np.repeat(X[:50], 20, axis=0)
        grid[:, feature] = np.tile(np.arange(20), 50)
        changes = trend * np.diff(model._raw_predict(grid).reshape(50, 20))
        assert changes.min() >= -1e-12 and changes.max() > 0


def test_subsample_draws_other_rows_in_each_round():
    X, y = few_values("squared_error", 4000)
    sizes = [tree.nodes[0]["n_rows"] for tree in booster(subsample=0.25).fit(X, y).ensemble_.trees]
    assert len(set(sizes)) > 1 and all(900 < size < 1100 for size in sizes)
    assert booster(subsample=1e-9).fit(X, y).ensemble_.trees[0].nodes[0]["n_rows"] == 1


def test_max_features_draws_a_share_in_each_node():
    X, y = few_values("squared_error", 500)
    model = booster(max_iter=400, learning_rate=1e-9, max_depth=1, max_features=0.3)
    roots = [tree.feature[0] for tree in model.fit(X, X[:, 3] + 0.1 * y).ensemble_.trees]
    assert 0.42 < np.mean(np.equal(roots, 3)) < 0.58  # 1.2 of the four is rounded up


def logistic(y, raw):
    return expit(raw) - y, expit(raw) * expit(-raw)


def multinomial(y, raw):
    shares = softmax(raw, axis=1)
    return shares - np.eye(3)[y], shares * (1 - shares)


@pytest.mark.parametrize(("n_classes", "function"), [(2, logistic), (3, multinomial)])
def test_a_loss_function_reproduces_the_built_in_loss(n_classes, function):
    X, y = few_values(n_classes, 600)  # even classes, so both start from 0
    built_in = booster(n_classes, max_leaf_nodes=5).fit(X, y, np.full(600, 3.0))
    own = clone(built_in).set_params(loss=function).fit(X, y, np.full(600, 3.0))
    np.testing.assert_allclose(own.predict_proba(X), built_in.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda y, raw: (raw[:-1], 1), {}, r"gradients of shape \(99,\)"),
        (lambda y, raw: (raw - y, -1), {}, "not negative"),
        (lambda y, raw: (raw + np.nan, 1), {}, "finite gradients"),
        (lambda y, raw: raw - y, {}, "must return a pair"),
        (lambda y, raw: (raw - y, 1), {"early_stopping": True}, "needs `scoring`"),
    ],
)
def test_a_faulty_loss_function_is_named(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        booster(function, **options).fit(*few_values("squared_error", 100))


@pytest.mark.parametrize("loss", ["gamma", 3])
def test_saving_and_pickling(shop, loss, tmp_path):
    X, y = shop[0], np.digitize(shop[1], [0, 2]) + 1
    model = booster(loss, early_stopping=True).fit(X, y)
    jtree.save(model, tmp_path / "model.jtree")
    for copy in jtree.load(tmp_path / "model.jtree"), pickle.loads(pickle.dumps(model)):
        assert_same_model(copy, model)
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def test_the_progress_bar_shows_the_validation_loss(capsys):
    model = booster(verbose=True, early_stopping=True).fit(*few_values("squared_error", 200))
    shown = capsys.readouterr().err
    assert "4/4" in shown and f"validation loss {-model.validation_score_[-1]:.5g}" in shown


@posix_only
def test_trees_do_not_load_it_and_ctrl_c_stops_it():
    script = """
        import os, signal, sys, threading, time
        import numpy as np, jtree
        print(any(".boosting." in name for name in sys.modules))
        X = np.random.default_rng(0).normal(size=(50_000, 8))
        model = jtree.HistGradientBoostingRegressor(max_iter=1, early_stopping=False)
        model.fit(X, X[:, 0])
        signal.signal(signal.SIGINT, signal.default_int_handler)  # it may have been ignored
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.set_params(max_iter=10**6).fit(X, X[:, 1])
        except KeyboardInterrupt:
            print(model.n_iter_, model.set_params(max_iter=2).fit(X, X[:, 1]).n_iter_)
    """
    assert run_script(script) == ["False", "1", "2"]
