"""What "auto" chooses."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import train_test_split

from jtree import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tests.support.boosting import assert_same_model, few_values


@pytest.mark.parametrize("given", [{"max_iter": 100}, {"learning_rate": 0.1}, {"warm_start": True}])
def test_a_given_pace_brings_back_the_defaults_of_scikit_learn(given):
    model = HistGradientBoostingRegressor(**given).fit(*few_values("squared_error", 100))
    assert model.schedule_.items() <= ensemble.HistGradientBoostingRegressor().get_params().items()


def test_it_beats_them_on_a_noisy_table_and_on_a_regular_one():
    n_rounds = []
    for table in load_diabetes(return_X_y=True), make_friedman1(900, noise=0.1, random_state=0):
        X, X_test, y, y_test = train_test_split(*table, random_state=0)
        ours = HistGradientBoostingRegressor(random_state=0).fit(X, y)
        fixed = HistGradientBoostingRegressor(max_iter=100).fit(X, y)
        assert 1 - ours.score(X_test, y_test) < 0.93 * (1 - fixed.score(X_test, y_test))
        n_rounds.append(ours.n_iter_)
    assert 3 * n_rounds[0] < n_rounds[1]


def test_the_schedule_gives_the_model_again_and_keeps_what_was_given():
    X, y = few_values(2, 300)
    model = HistGradientBoostingClassifier(max_leaf_nodes=3, random_state=0).fit(X, y)
    again = HistGradientBoostingClassifier(**model.schedule_, random_state=0).fit(X, y)
    assert_same_model(again, model)
    assert max(tree.n_leaves for tree in model.ensemble_.trees) == 3


def test_a_table_of_twenty_rows_is_learned():
    X = np.arange(20)[:, None]
    assert HistGradientBoostingClassifier().fit(X, X[:, 0] > 6).score(X, X[:, 0] > 6) == 1


def test_validation_rows_set_the_number_of_rounds():
    X, y = few_values("squared_error", 600)
    model = HistGradientBoostingRegressor(random_state=0)
    model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert model.validation_score_.argmax() + 10 == model.n_iter_ < model.schedule_["max_iter"]
