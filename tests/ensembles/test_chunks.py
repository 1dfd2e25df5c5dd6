"""`warm_start` on chunks of a table, whose levels and classes differ."""

import copy
import io

import numpy as np
import pandas as pd
import pytest

import jtree
from tests.support.many_levels import shops
from tests.support.tables import assert_same_tree

ANSWERS = {"b": "two", "d": "four", "a": "one", "c": "three"}


def chunk(levels, n_rows=120):
    rng = np.random.default_rng(len(levels))
    X = pd.DataFrame({"letter": rng.choice(list(levels), n_rows), "x": rng.normal(size=n_rows)})
    return X, X["letter"].map(ANSWERS)


def warm(kind=jtree.RandomForestClassifier, **options):
    return kind(3, warm_start=True, max_features=None, random_state=0, **options)


def more(forest, X, y):
    return forest.set_params(n_estimators=len(forest) + 3).fit(X, y)


def reloaded(forest):
    jtree.save(forest, file := io.BytesIO())
    return jtree.load(io.BytesIO(file.getvalue()))


def shares(model, X):
    return pd.DataFrame(model.predict_proba(X), columns=model.classes_)


@pytest.mark.parametrize("later", ["b", "bd", "ac", "abcd"])
def test_each_chunks_trees_vote_as_they_would_alone(later):
    forest, (X, _) = warm().fit(*chunk("bd")), chunk("abcd")
    before = copy.copy(forest)
    first = shares(before, X)
    more(forest, *chunk(later))
    assert forest.classes_.tolist() == sorted({ANSWERS[level] for level in "bd" + later})
    second = shares(warm().set_params(n_estimators=6).fit(*chunk(later))[3], X)
    is_known = X["letter"].isin(list(later))  # others go by the larger side
    for model in forest, reloaded(forest):
        old = sum(shares(tree, X) for tree in model.estimators_[:3]) / 3
        pd.testing.assert_frame_equal(old, first.reindex(columns=model.classes_, fill_value=0.0))
        new = second.reindex(columns=model.classes_, fill_value=0.0)
        pd.testing.assert_frame_equal(shares(model[3], X)[is_known], new[is_known])
        np.testing.assert_allclose(model.predict_proba(X), sum(shares(t, X) for t in model) / 6)
    pd.testing.assert_frame_equal(shares(before, X), first)


def test_regularised_levels_that_come_later_stay_new_to_the_earlier_trees():
    X, y = shops(n_rows=4000)
    is_early = X["shop"].isin(X["shop"].dropna().unique()[::2])
    forest = warm(jtree.RandomForestRegressor, max_depth=5).fit(X[is_early], y[is_early])
    assert forest[0].tree_.orders
    before = [tree.predict(X) for tree in forest]
    more(forest, X[~is_early], y[~is_early])
    for model in forest, reloaded(forest):
        np.testing.assert_array_equal([tree.predict(X) for tree in model][:3], before)
        assert model[3].score(X[~is_early], y[~is_early]) > model[0].score(
            X[~is_early], y[~is_early]
        )


def test_a_column_may_be_empty_in_either_chunk_and_outputs_gain_classes_apart():
    X, y = chunk("bd")
    y = np.column_stack([y == "two", X["x"] > 0]) * 2
    forest = warm().fit(X.assign(letter=None), y)
    before = forest.predict(X)
    more(more(forest, X, y - [0, 1]), X.assign(letter=None, x=np.nan), y)
    assert [classes.tolist() for classes in forest.classes_] == [[0, 2], [-1, 0, 1, 2]]
    np.testing.assert_array_equal(reloaded(forest)[3].predict(X)[:, 0], y[:, 0])
    forest.estimators_ = forest.estimators_[:3]
    np.testing.assert_array_equal(forest.predict(X), before)


def ordered(X, levels):
    return X.assign(letter=pd.Categorical(X["letter"], list(levels), ordered=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X[["x", "letter"]], y), "same names in the same order"),
        (lambda X, y: (X.assign(x=X["letter"]), y), "column 'x' of X was of the kind 'number'"),
        (lambda X, y: (ordered(X, "db"), y), "other levels or another order"),
        (lambda X, y: (ordered(X, "bcd"), y), "other levels or another order"),
        (lambda X, y: (X, X["x"] > 0), "labels like those of the earlier fit"),
        (lambda X, y: (X, np.column_stack([y, y])), "1 output"),
    ],
)
def test_a_chunk_that_does_not_match_changes_nothing(change, message):
    X, y = chunk("bd")
    forest = warm().fit(X := ordered(X, "bd"), y)
    before = copy.deepcopy(forest)
    with pytest.raises(ValueError, match=message):
        more(forest, *change(X, y))
    assert forest.schema_ == before.schema_
    for pair in zip(forest, before, strict=True):
        assert_same_tree(*pair)
