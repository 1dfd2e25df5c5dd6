"""scikit-learn's own checks and tools accept jtree's estimators."""

import numpy as np
import pytest
from sklearn import calibration, ensemble, inspection, tree
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jtree

ESTIMATORS = [
    jtree.DecisionTreeClassifier(),
    jtree.DecisionTreeRegressor(),
    jtree.ID3Classifier(),
    jtree.C45Classifier(),
    jtree.ExtraTreeRegressor(),
    jtree.HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=1),
    jtree.HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=1),
    jtree.RandomForestClassifier(5),
    jtree.RandomForestRegressor(5),
    jtree.ExtraTreesClassifier(5),
    jtree.ExtraTreesRegressor(5),
]


def expected_failures(estimator):
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "as in scikit-learn, a bootstrap draws other rows from a longer table"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] + 0.5 * rng.normal(size=600) > 0


def test_adaboost_picks_the_same_stumps(data):
    ours, theirs = (
        ensemble.AdaBoostClassifier(
            library.DecisionTreeClassifier(max_depth=1), n_estimators=20
        ).fit(*data)
        for library in (jtree, tree)
    )
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_meta_estimators(data):
    X, y = data
    small = jtree.DecisionTreeClassifier(max_depth=4)
    members = [("cart", small), ("forest", jtree.RandomForestClassifier(5, random_state=0))]
    for model in (
        ensemble.BaggingClassifier(small, random_state=0),
        ensemble.VotingClassifier(members, voting="soft"),
        ensemble.StackingClassifier(members, LogisticRegression(), cv=2),
        calibration.CalibratedClassifierCV(small, cv=2),
    ):
        assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.75


def test_grid_search_in_processes(data):
    pipeline = make_pipeline(StandardScaler(), jtree.DecisionTreeClassifier())
    grid = {"decisiontreeclassifier__max_depth": [1, 4]}
    scores = [
        GridSearchCV(pipeline, grid, n_jobs=n_jobs).fit(*data).cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    ]
    np.testing.assert_array_equal(*scores)
    assert scores[0][0] < scores[0][1]


def test_inspection(data):
    model = jtree.DecisionTreeClassifier(max_depth=4).fit(*data)
    (dependence,) = inspection.partial_dependence(model, data[0], [0], grid_resolution=5)["average"]
    assert dependence[-1] - dependence[0] > 0.5
    importances = inspection.permutation_importance(model, *data, random_state=0).importances_mean
    assert importances[:2].min() > 5 * importances[2:].max()
