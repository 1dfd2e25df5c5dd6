"""shap_values, and what stands on it: explaining an ensemble, and the plot of importances."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import sparse
from sklearn.base import is_classifier

import jtree
from jtree import DecisionTreeClassifier, DecisionTreeRegressor, shap_values
from jtree.ensembles import shapley
from tests.support import many_levels
from tests.support.coalitions import tree_by_brute_force
from tests.support.models import (
    AWKWARD,
    BOOSTED,
    MODELS,
    awkward_model,
    boosted,
    chain,
    fit,
    fitted,
    mixed_table,
)

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def assert_close(found, expected, tolerance=1e-12):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_adds_up(model, X):
    found = shap_values(model, X)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    assert_close(found.base_values + found.values.sum(axis=1), expected)
    return found


def assert_is_brute_force(model, X):
    found, members = assert_adds_up(model, X), getattr(model, "estimators_", [model])
    values, bases = zip(*(tree_by_brute_force(tree, X) for tree in members), strict=True)
    assert_close(found.values, np.mean(values, axis=0).reshape(found.values.shape))
    assert_close(found.base_values[0], np.mean(bases, axis=0).squeeze())


def numbers(n_rows=300, n_columns=6):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns)).astype(np.float32)
    return X, X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2:]).sum(axis=1)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_split_against_brute_force(name):
    assert_is_brute_force(fitted(name), mixed_table(5, 21, gaps=0.25, new_levels=True)[0])


@pytest.mark.parametrize("name", many_levels.MODELS)
def test_a_column_of_several_orders_is_one_player(name):
    model = many_levels.fitted(name, 0.1)
    assert name != "classes" or len(model.tree_.orders) > 1
    assert_is_brute_force(model, many_levels.new_rows(40))


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(list(MODELS)))
def test_small_random_trees_against_brute_force(seed, name):
    columns = ["price", "count", "colour", "size"]
    X, score = mixed_table(seed, 40)
    new = mixed_table(seed + 1, 9, gaps=0.3, new_levels=True)[0]
    assert_is_brute_force(fit(MODELS[name], X[columns], score), new[columns])


@pytest.mark.parametrize("missing", ["learned", "surrogate"])
def test_a_forest_in_any_batches_and_threads(missing, monkeypatch):
    forest = jtree.RandomForestClassifier(3, max_depth=3, missing=missing, random_state=0, n_jobs=1)
    forest, (X, _) = fit(forest, *mixed_table()), mixed_table(1, 300)
    assert_is_brute_force(forest, X[:9])
    expected = shap_values(forest, X).values
    monkeypatch.setattr(shapley, "_NODES_AT_ONCE", 1)
    assert np.array_equal(shap_values(forest.set_params(n_jobs=3), X).values, expected)
    assert np.array_equal(shap_values(forest, X[7:8]).values, expected[7:8])


@pytest.mark.parametrize("name", BOOSTED)
def test_boosting_is_explained_in_raw_scores(name):
    model, (X, _) = boosted(name), mixed_table(5, 9, new_levels=True)
    found, ensemble = shap_values(model, X), model.ensemble_
    raw = model.decision_function(X) if is_classifier(model) else model.predict(X)
    raw = np.log(raw) if name == "poisson" else raw
    assert_close(found.base_values + found.values.sum(axis=1), raw)
    expected = np.zeros((*X.shape, len(ensemble.baseline)))
    for number, tree in enumerate(ensemble.trees):
        alone = fitted("regression")._with_tree(tree)
        expected[..., number % expected.shape[2]] += tree_by_brute_force(alone, X)[0][..., 0]
    assert_close(found.values, expected if name == "three classes" else expected[..., 0])
    why = jtree.explain(model, X[:1])
    assert why.prediction == model.predict(X[:1])[0]
    assert_close(why.baseline + sum(why.contributions.values()), raw[0])
    subjects = ["value,", "value's logarithm", "score of low", "log-odds of mid", "score of"]
    assert f"Shapley values for the {subjects[BOOSTED.index(name)]}" in why.text


def test_a_boosted_models_base_value_is_its_mean_over_the_weighted_training_rows():
    (X, y), weights = numbers(), np.arange(300) % 3 + 1.0
    model = jtree.HistGradientBoostingClassifier(max_iter=5).fit(X, y > 1, weights)
    mean = np.average(model.decision_function(X), weights=weights)
    assert shap_values(model, X[:1]).base_values[0] == pytest.approx(mean, rel=1e-6)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_values_and_shapes_are_the_shap_packages(n_classes):
    shap, (X, y) = pytest.importorskip("shap"), numbers()
    X[::7, 1] = np.nan
    kind = jtree.RandomForestClassifier if n_classes else jtree.RandomForestRegressor
    model = kind(4, random_state=0).fit(X, y.astype(int) % n_classes if n_classes else y)
    ours, theirs = shap_values(model, X), shap.TreeExplainer(jtree.to_sklearn(model))(X)
    for name in "values", "base_values":
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-10)


def test_a_path_through_hundreds_of_columns_stays_exact():
    X = np.eye(301, 300)
    model = DecisionTreeRegressor().fit(X, np.arange(301) == 300)
    assert model.get_depth() == 300
    # One leaf is worth 1, and the row of zeros meets all of its conditions.
    covers = 1 - 1 / np.arange(301, 1, -1)
    first = model.tree_.feature[0]
    terms = np.ones(1)  # by the number of other columns that are known: their mean product
    for n, cover in enumerate(covers[1:], 1):
        k = np.arange(n + 1)
        terms = (np.append(terms, 0) * cover * (n - k) + np.append(0, terms) * k) / n
    found = assert_adds_up(model, X[[300, 0, 150]])
    assert found.values[0, first] == pytest.approx((1 - covers[0]) * terms.mean(), rel=1e-10)


def test_a_deep_chain_a_leaf_and_a_wide_node():
    model, X = chain(1499)
    assert_adds_up(model, X[::100])
    found = assert_adds_up(DecisionTreeRegressor().fit([[0], [1]], [3, 3]), [[5]])
    assert found.values.tolist() == [[0]]
    levels = np.arange(900)[:, None] % 300
    assert_adds_up(
        jtree.ID3Classifier(categorical_features=[0]).fit(levels, levels[:, 0] % 7), levels
    )


def test_several_outputs():
    X, y = numbers(n_columns=3)
    assert_is_brute_force(DecisionTreeRegressor(max_depth=3).fit(X, np.c_[y, X[:, 2]]), X[:5])
    model = DecisionTreeClassifier(max_depth=3).fit(X, np.c_[y.astype(int) % 3, y > 0])
    found = shap_values(model, X[:5])
    assert found.values.shape == (5, 3, 2, 3)
    assert_close(found.values.reshape(5, 3, 6), tree_by_brute_force(model, X[:5])[0])


def test_any_container_of_rows():
    X, y = numbers()
    X[X < 0] = 0
    model = DecisionTreeRegressor(max_depth=5).fit(X, y)
    expected = shap_values(model, X).values
    for rows in sparse.csr_matrix(X), jtree.prepare(X), np.asfortranarray(X, float), X.tolist():
        assert np.array_equal(shap_values(model, rows).values, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regression", "c45"])
def test_the_shap_package_draws_them(name):
    shap, (X, _) = pytest.importorskip("shap"), mixed_table(1, 60)
    explanation = shap_values(fitted(name), X).to_shap()
    explanation = explanation[:, :, "low"] if name == "c45" else explanation
    row = int(X["colour"].eq("red").idxmax())
    shap.plots.waterfall(explanation[row], show=False)
    assert "red = colour" in [label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels()]
    for plot in shap.plots.beeswarm, shap.plots.bar:
        pyplot.figure()
        plot(explanation, show=False)
    shap.plots.scatter(explanation[:, "price"], show=False)


def test_a_forest_is_explained_by_its_shapley_values():
    forest = fit(jtree.RandomForestClassifier(3, max_depth=4, random_state=0), *mixed_table())
    row = mixed_table(1, 1, gaps=0)[0].assign(colour="red", price=np.nan)
    why, found = jtree.explain(forest, row), shap_values(forest, row)
    assert why.prediction == forest.predict(row)[0]
    assert np.array_equal(why.value, forest.predict_proba(row)[0])
    assert np.array_equal(list(why.contributions.values()), found.values[0])
    assert np.array_equal(why.baseline, found.base_values[0])
    assert f"Shapley values for P({why.prediction})" in why.text
    assert "\n  colour = red: " in why.text
    assert "\n  price is missing: " in why.text


def test_a_wide_explanation_adds_up_its_small_features():
    X, y = numbers(n_columns=30)
    why = jtree.explain(jtree.RandomForestRegressor(3, random_state=0).fit(X, y), X[0])
    moves = [float(line.rpartition(": ")[2]) for line in why.text.splitlines()[2:]]
    assert len(moves) == 13
    assert sum(moves) == pytest.approx(why.value - why.baseline, abs=1e-3)


def bars(ax):
    widths = np.array([[bar.get_width() for bar in stack] for stack in ax.containers]).T
    return pd.DataFrame(widths, [label.get_text() for label in ax.get_yticklabels()])


def test_the_plot_shows_importances_or_mean_shapley_values():
    model, (X, _) = fitted("learned"), mixed_table(1, 50)
    shown = bars(jtree.plot_importances(model))[0]
    assert shown.is_monotonic_decreasing
    assert_close(shown[X.columns], model.feature_importances_)
    ax = jtree.plot_importances(model, X, max_features=3, ax=pyplot.subplots()[1])
    sizes = pd.DataFrame(abs(shap_values(model, X).values).mean(axis=0), X.columns)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(model.classes_)
    assert_close(bars(ax)[:3], sizes.loc[sizes.sum(axis=1).nlargest(3).index])
    assert bars(ax).index[3] == "5 others together"
    assert_close(bars(ax).sum(), sizes.sum())


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_the_plot():
    ax = jtree.plot_importances(*awkward_model(jtree.ID3Classifier()))
    ax.figure.canvas.draw()  # mathtext would raise
    assert set(bars(ax).index) == {name.replace("\n", "\\n") for name in AWKWARD}
