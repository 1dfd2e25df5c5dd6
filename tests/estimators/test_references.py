"""Growth against the textbook's figures and rpart's trees."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jtree
from jtree_kernels.contract import LEAF, THRESHOLD
from tests.support.reference import (
    CLASSIFICATION,
    REGRESSION,
    open_set,
    textbook_results,
    textbook_table,
)

TABLES = ["watermelon_2", "watermelon_2_alpha", "watermelon_3", "loan"]
TABLES += ["weather_nominal", "weather_numeric", "weather_numeric_weka"]


@pytest.mark.parametrize("name", TABLES)
def test_split_scores_match_the_textbook(reference, name):
    expected = textbook_results(reference)[name]["root"]["features"]
    scores = jtree.split_scores(*textbook_table(reference, name)).set_index("feature")
    assert list(scores.index) == list(expected)
    for feature, figures in expected.items():
        figures = {"threshold": np.nan, "known_share": figures.get("rho", 1), **figures}
        wanted = [figures[column] for column in scores.columns]
        np.testing.assert_allclose(scores.loc[feature], wanted, atol=1e-9)


def test_split_scores_come_in_the_callers_library_and_honour_weights():
    columns = {"size": [1.0, 2, 3, 4], "colour": list("aabb"), "same": [5.0] * 4}
    y, weights = [0, 0, 0, 1], [1, 1, 0, 2]
    scores = jtree.split_scores(pl.DataFrame(columns), y, weights)
    assert scores["gain"].to_list() == pytest.approx([1, 1, 0])
    assert scores["threshold"][0] == 3
    assert scores["gini_index"].to_list() == pytest.approx([0, 0, 0.5])
    plain = jtree.split_scores(pd.DataFrame(columns)[["size"]].to_numpy(), y, weights)
    assert plain["gain"] == pytest.approx([1])


@pytest.mark.parametrize("name", TABLES)
def test_id3_grows_the_textbooks_tree(reference, name):
    expected = textbook_results(reference)[name]["gain_tree"]
    model = jtree.ID3Classifier().fit(*textbook_table(reference, name))
    assert model.get_n_leaves() == expected["leaves"]
    waiting = [(0, expected["tree"])]
    while waiting:
        index, wanted = waiting.pop()
        node, shares = model.tree_.nodes[index], model.tree_.value[index, 0]
        assert node["weight"] == pytest.approx(wanted["weight"], abs=1e-9)
        assert shares[model.classes_ == wanted["class"]] >= shares.max() - 1e-9
        assert (node["kind"] == LEAF) == ("feature" not in wanted)
        if "feature" in wanted:
            assert model.feature_names_in_[node["feature"]] == wanted["feature"]
            levels, children = model.schema_.features[node["feature"]].levels, wanted["children"]
            if not levels:  # the branches are named "<=77.5" and ">77.5"
                levels = sorted(children)
                assert node["threshold"] == pytest.approx(float(levels[1][1:]))
            children = [children[level] for level in levels]
            waiting += enumerate(children, node["first_child"])


def test_id3_criteria_and_min_gain(reference):
    X, y = textbook_table(reference, "watermelon_3")

    def root(**options):
        feature = jtree.ID3Classifier(**options).fit(X, y).tree_.feature[0]
        return X.columns[feature] if feature >= 0 else None

    scores = jtree.split_scores(X, y).set_index("feature")
    assert root(criterion="gain_ratio") == scores.gain_ratio.idxmax() == "含糖率"
    assert root(criterion="gini") == scores.gini_index.idxmin()
    assert (root(min_gain=0.38), root(min_gain=0.39)) == ("纹理", None)


def sides_of(model, test):
    """A test as rpart's results have it: (threshold, side of the lower values) or two sets."""
    if test["kind"] == THRESHOLD:
        flipped = "flipped" in test.dtype.names and test["flipped"]
        return test["threshold"], int(flipped)
    levels = model.schema_.features[test["feature"]].levels
    listed = model.tree_.arrays.levels[test["levels_start"] :][: test["n_listed"]].tolist()
    return [{levels[level] for level, child in listed if child == side} for side in (0, 1)]


def is_mirrored(ours, rule):
    if "threshold" in rule:
        assert ours[0] == pytest.approx(rule["threshold"])
        return ours[1] != (rule["less_goes"] == "right")
    theirs = [set(rule["left"]), set(rule["right"])]
    assert ours in (theirs, theirs[::-1])
    return ours != theirs


@pytest.mark.parametrize("name", CLASSIFICATION + REGRESSION)
def test_surrogate_trees_contain_rparts(reference, name):
    (X, y), _, results = open_set(reference, name)
    expected = results["rpart"]["cp0"]
    kind = jtree.DecisionTreeRegressor if name in REGRESSION else jtree.DecisionTreeClassifier
    model = kind(missing="surrogate", min_samples_split=20, min_samples_leaf=7).fit(X, y)
    by_id, arrays = {node["id"]: node for node in expected["nodes"]}, model.tree_.arrays
    decided_by_rounding = {
        tie["id"] if isinstance(tie, dict) else tie for tie in expected["rounding_ties"]
    }
    waiting, n_compared = [(0, 1)], 0
    while waiting:
        index, number = waiting.pop()
        node, wanted = arrays.nodes[index], by_id[number]
        assert node["n_rows"] == wanted["n"]
        if wanted["leaf"] or number in decided_by_rounding:
            continue
        n_compared += 1
        assert X.columns[node["feature"]] == wanted["primary"][0]["feature"]
        mirrored = is_mirrored(sides_of(model, node), wanted["primary"][0])
        surrogates = arrays.surrogates[node["surrogates_start"] :][: node["n_surrogates"]]
        theirs = {rule["feature"]: rule for rule in wanted["surrogates"]}
        # rpart drops a categorical surrogate that errs on fewer than two rows.
        shared = [
            s for s in surrogates if X.columns[s["feature"]] in theirs or s["kind"] == THRESHOLD
        ]
        assert [X.columns[s["feature"]] for s in shared] == list(theirs)[: len(shared)]
        assert len(shared) == len(theirs) or len(surrogates) == 5
        for surrogate, rule in zip(shared, theirs.values(), strict=False):
            assert surrogate["agreement"] == pytest.approx(rule["agree"])
            assert surrogate["adjusted"] == pytest.approx(rule["adj"])
            if surrogate["kind"] == THRESHOLD:
                assert is_mirrored(sides_of(model, surrogate), rule) == mirrored
        waiting += [(node["first_child"] + side, 2 * number + (side ^ mirrored)) for side in (0, 1)]
    assert n_compared >= (0.6 if decided_by_rounding else 1) * (expected["leaves"] - 1)
