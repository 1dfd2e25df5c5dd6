import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
)

from jtree import DecisionTreeClassifier, DecisionTreeRegressor, prune_cost_complexity
from jtree.estimators import cost_complexity
from jtree.growth import fitting
from jtree_kernels.cpu.backend import CpuBackend
from tests.support.pruning import (
    MODELS,
    assert_same_tree,
    awkward_table,
    like_rpart,
    row_losses,
    table_for,
    with_strict_tests,
)
from tests.support.reference import CLASSIFICATION, REGRESSION, open_set


def assert_same_table(model, other, factor=1.0):
    for key, column in model.ccp_table_.items():
        assert_allclose(other.ccp_table_[key], column * (1 if key == "n_leaves" else factor), 1e-6)


@pytest.mark.parametrize("risk", ["impurity", "error"])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "surrogate"])
def test_table_is_that_of_pruning_and_predicting_at_each_alpha(name, risk):
    X, y, weights = table_for(name, 1, 120)
    cv = KFold(3) if risk == "error" else ShuffleSplit(1, test_size=0.4, random_state=0)
    plain = clone(MODELS[name][0]).set_params(max_depth=5)
    model = clone(plain).set_params(ccp_alpha="cv", cv=cv, ccp_risk=risk).fit(X, y, weights)
    table = model.ccp_table_
    alphas = table["alpha"]
    assert list(table) == ["alpha", "n_leaves", "error", "standard_error"]
    assert (np.diff(alphas) > 0).all()

    losses, held, is_brier = [], [], risk == "impurity" and is_classifier(model)
    for train, test in cv.split(X):
        fold = clone(plain).fit(X, y, weights * np.isin(np.arange(len(y)), train))
        typical = [*np.sqrt(alphas[1:] * alphas[:-1]), 1e9]
        pruned = [prune_cost_complexity(fold, alpha, risk=risk) for alpha in typical]
        losses.append([row_losses(each, X.iloc[test], y[test], not is_brier) for each in pruned])
        held.append(weights[test])
    losses, held = np.hstack(losses), np.hstack(held)
    errors = losses @ held / held.sum()
    spreads = np.linalg.norm((losses - errors[:, None]) * held, axis=1) / held.sum()
    if is_brier:
        gains = losses - losses[-1] - (errors - errors[-1])[:, None]
        spreads = np.minimum(spreads, np.linalg.norm(gains * held, axis=1) / held.sum())
    assert_allclose(table["error"], errors)
    assert_allclose(table["standard_error"], spreads, atol=1e-8)

    best = np.flatnonzero(errors < errors.min() + 1e-12)[-1]
    assert model.ccp_alpha_ == alphas[errors <= errors[best] + spreads[best]].max()
    assert model.get_n_leaves() == table["n_leaves"][alphas == model.ccp_alpha_]
    assert_same_tree(model, clone(model).set_params(ccp_alpha=model.ccp_alpha_).fit(X, y, weights))
    assert model.set_params(ccp_rule="min").fit(X, y, weights).ccp_alpha_ == alphas[best]


# The most rows by which an error differs. rpart approximates the folds' sequences (credit_g,
# pima_diabetes) and lets rounding choose among equal splits (soybean, vehicle).
ROWS_APART = {"credit_g": 3, "pima_diabetes": 5, "soybean": 2, "vehicle": 1}


@pytest.mark.parametrize("name", CLASSIFICATION + REGRESSION)
def test_rparts_cross_validation(reference, name, monkeypatch):
    (X, y), _, expected = open_set(reference, name)
    result, model = expected["rpart"]["cp0_cv"], like_rpart(expected)
    root_error = model.cost_complexity_pruning_path(X, y).impurities[-1]
    model.set_params(ccp_alpha="cv", cv=PredefinedSplit(np.arange(len(y)) % 10))

    def assert_same_choices():
        for rule, key in ("1se", "one_se_nsplit"), ("min", "min_nsplit"):
            assert model.set_params(ccp_rule=rule).fit(X, y).get_n_leaves() - 1 == result[key]

    if name != "vehicle":  # where enough held-out values lie on a cut to change the choice
        assert_same_choices()
    routed = cost_complexity.routed_as_in_training
    monkeypatch.setattr(
        cost_complexity, "routed_as_in_training", lambda tree: with_strict_tests(routed(tree))
    )
    assert_same_choices()
    table = model.ccp_table_
    rows = {row["nsplit"] + 1: (row["xerror"], row["xstd"]) for row in result["cp_table"]}
    in_both = np.isin(table["n_leaves"], list(rows))
    assert (~in_both).sum() <= (name in ROWS_APART)
    errors, spreads = root_error * np.transpose([rows[n] for n in table["n_leaves"][in_both]])
    assert_allclose(table["error"][in_both], errors, atol=ROWS_APART.get(name, 0) / len(y))
    assert_allclose(table["standard_error"][in_both], spreads, 0.02 if name in ROWS_APART else 1e-9)


def test_one_binning_and_one_growth_per_fold(monkeypatch):
    calls, trainer, grow = [], CpuBackend.trainer, fitting.grow
    monkeypatch.setattr(CpuBackend, "trainer", lambda *a: calls.append("bin") or trainer(*a))
    monkeypatch.setattr(fitting, "grow", lambda *a: calls.append("grow") or grow(*a))
    DecisionTreeClassifier(ccp_alpha="cv").fit(*awkward_table(0, 100))
    assert calls == ["bin"] + ["grow"] * 6


def test_a_number_of_folds_means_scikit_learns_splitter_shuffled():
    for kind, splitter in (DecisionTreeClassifier, StratifiedKFold), (DecisionTreeRegressor, KFold):
        X, y, _ = awkward_table(0, 100, kind is DecisionTreeClassifier)
        model = kind(ccp_alpha="cv").fit(X, y)
        shuffled = splitter(5, shuffle=True, random_state=0)
        assert_same_table(model, kind(ccp_alpha="cv", cv=shuffled).fit(X, y))
        assert_same_table(model, kind(ccp_alpha="cv", cv=list(shuffled.split(X, y))).fit(X, y))


def test_rows_of_weight_zero_are_absent_and_the_scale_of_weights_is_irrelevant():
    X, y, weights = awkward_table(0, 150, labelled=False)
    weights[:40], y[0] = 0, 1e150
    model = DecisionTreeRegressor(ccp_alpha="cv").fit(X[40:], y[40:], weights[40:])
    for factor in 1, 2.0**-600, 2.0**600:
        assert_same_table(model, clone(model).fit(X, y, weights * factor))


@pytest.mark.parametrize("factor", [2.0**-330, 2.0**330])
def test_extreme_targets_neither_overflow_nor_vanish(factor):
    X, y, weights = awkward_table(0, 100, labelled=False)
    model = DecisionTreeRegressor(ccp_alpha="cv").fit(X, y, weights)
    assert_same_table(model, clone(model).fit(X, y * factor, weights), factor**2)


def test_repeating_the_folds_does_not_shrink_the_standard_error():
    X, y, _ = awkward_table(0, 100)
    folds = list(KFold(4).split(X))
    model = DecisionTreeClassifier(ccp_alpha="cv", cv=folds).fit(X, y)
    assert_same_table(model, clone(model).set_params(cv=folds * 3).fit(X, y))


def test_a_tree_that_is_only_a_root():
    model = DecisionTreeRegressor(ccp_alpha="cv").fit(np.arange(10.0)[:, None], [3.3] * 10)
    assert model.ccp_alpha_ == 0
    assert_array_equal(model.ccp_table_["n_leaves"], [1])
    assert_array_equal(model.ccp_table_["error"], [0])


def test_threads_do_not_change_the_table():
    X, y, weights = awkward_table(0, 20_000, labelled=False)
    one, two = (DecisionTreeRegressor(ccp_alpha="cv", n_jobs=n).fit(X, y, weights) for n in (1, 2))
    for key, column in one.ccp_table_.items():
        assert_array_equal(two.ccp_table_[key], column)


def test_nothing_stale_is_left():
    X, y, weights = awkward_table(0, 200)
    model = DecisionTreeClassifier(ccp_alpha="cv", ccp_rule="min").fit(X, y, weights)
    for pruned in prune_cost_complexity(model, 0.0), prune_cost_complexity(model, n_leaves=1):
        assert pruned.ccp_alpha == model.ccp_alpha_
        assert not {"ccp_alpha_", "ccp_table_"} & set(vars(pruned))
    assert model.ccp_alpha == "cv"
    assert not {"ccp_alpha_", "ccp_table_"} & set(vars(model.set_params(ccp_alpha=0.1).fit(X, y)))


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "'cv' parameter"),
        (None, "'cv' parameter"),
        ("five", "Expected `cv`"),
        (500, "n_splits=500"),
        (GroupKFold(2), "needs groups"),
        (iter([]), "used up"),
        ([([0, 1], [])], "holds out no row"),
        ([([], [0, 1])], "without a training row"),
        ([([0, 1], [50])], "X's 50 rows"),
    ],
)
def test_bad_folds_are_refused_and_the_earlier_fit_stays(cv, message):
    X, y, weights = awkward_table(0, 50)
    model = DecisionTreeClassifier().fit(X, y, weights)
    tree = model.tree_
    with pytest.raises(ValueError, match=message):
        model.set_params(ccp_alpha="cv", cv=cv).fit(X, y, weights)
    assert model.tree_ is tree


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_gets_a_tree_that_ranks(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30_000, 5))
    score = X[:, 0] + X[:, 1] / 2 + rng.logistic(size=len(X))
    y = score > np.quantile(score, 0.95)
    model = DecisionTreeClassifier(ccp_alpha="cv").fit(X[:10_000], y[:10_000])
    assert roc_auc_score(y[10_000:], model.predict_proba(X[10_000:])[:, 1]) > 0.62
    assert model.set_params(ccp_risk="error").fit(X[:10_000], y[:10_000]).get_n_leaves() == 1


@pytest.mark.parametrize("key", ["feature", "y"])
def test_sorted_rows_are_pruned_as_shuffled_ones(key):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 1))
    y = X[:, 0] // 0.1 + rng.normal(size=len(X)) / 4
    order = np.argsort(y if key == "y" else X[:, 0])
    for rows in order, slice(None):
        assert 10 <= DecisionTreeRegressor(ccp_alpha="cv").fit(X[rows], y[rows]).get_n_leaves() < 14
