"""export_text, export_rules and explain."""

import datetime as dt
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets, tree
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import jtree
from jtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    explain,
    export_rules,
    export_text,
)
from tests.support import many_levels
from tests.support.models import (
    AWKWARD,
    MODELS,
    SIZES,
    awkward_model,
    boosted,
    chain,
    fit,
    fitted,
    mixed_table,
)
from tests.support.reference import textbook_table

ROW = {"name": "", "shop": "shop 7", "x": 0.0}
ONE_TREE = [
    jtree.export_text,
    jtree.export_rules,
    jtree.export_graphviz,
    jtree.export_html,
    jtree.plot_tree,
    jtree.plot_pruning_path,
]
ANY_MODEL = [
    lambda model: jtree.explain(model, [0]),
    lambda model: jtree.shap_values(model, [[0]]),
    jtree.plot_importances,
    jtree.export_sql,
    jtree.to_onnx,
    jtree.to_sklearn,
]


def stump(values, labels=(0, 1), **parameters):
    return DecisionTreeClassifier(**parameters).fit(pd.DataFrame({"x": values}), labels)


@pytest.mark.parametrize(
    "options", [{}, {"spacing": 1, "decimals": 4}, {"show_weights": True}, {"max_depth": 1}]
)
def test_text_is_scikit_learns(options):
    rng = np.random.default_rng(0)
    X = 1 + rng.random((500, 3), np.float32)
    y = (X.sum(axis=1) + rng.normal(0, 0.3, 500) > 4.5).astype(int)
    options = {**options, "feature_names": [*"abc"], "class_names": ["no", "yes"]}
    ours = export_text(DecisionTreeClassifier(max_depth=3).fit(X, y), **options)
    theirs = tree.export_text(tree.DecisionTreeClassifier(max_depth=3).fit(X, y), **options)
    theirs = re.sub(r"of depth \d", "of", theirs.replace(">  ", "> "))
    assert re.sub(r" \d+ nodes", "", ours) == theirs


@pytest.mark.parametrize(
    ("values", "first_line"),
    [
        ([1, 2], "x <= 1.50 or missing"),
        ([1e-9, 2e-9], "x <= 1.5e-09 or missing"),
        ([20250103, 20250104], "x <= 20250103.50 or missing"),
        ([1e308, 1.7e308], "x <= 1.35e+308 or missing"),
        ([False, True], "x is False or missing"),
        ([dt.date(2024, 2, 28), dt.date(2024, 2, 29)], "x <= 2024-02-28 or missing"),
        ([dt.date(1969, 12, 30), dt.date(1969, 12, 31)], "x <= 1969-12-30 or missing"),
        (
            pd.to_datetime(["2024-07-01 10:00", "2024-07-01 11:00"]).tz_localize("Europe/Paris"),
            "x <= 2024-07-01 10:30:00+02:00 or missing",
        ),
        (pd.to_timedelta([1, 2], "h"), "x <= 1:30:00 or missing"),
        (pd.Categorical(["medium", "large"], SIZES, ordered=True), "x <= medium or missing"),
        (["a, b", "c"], 'x = "a, b" or missing'),
    ],
)
def test_thresholds_are_shown_as_the_users_values(values, first_line):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": values}).iloc[[0, 0, 1]], [0, 0, 1])
    assert f"|--- {first_line}" in export_text(model, show_missing=True).splitlines()


def test_a_split_that_only_separates_missing_values():
    model = stump([7, 7, np.nan, np.nan], [0, 0, 1, 1])
    assert export_text(model).splitlines()[::2] == ["|--- x is not missing", "|--- x is missing"]
    assert export_rules(model).splitlines()[1].startswith("if x is missing then 1 ")


def test_text_gives_the_shares_and_surrogates_of_missing_values():
    X = pd.DataFrame({"x": [1, 2, 3, 4, 5], "z": [9, 8, 7, 1, 0]})
    shared, replaced = (
        export_text(
            DecisionTreeClassifier(missing=policy).fit(X, [0, 0, 0, 1, 1]), show_missing=True
        )
        for policy in ("fractional", "surrogate")
    )
    assert "x <= 3.50 (60% of missing)" in shared
    assert "x <= 3.50 (if missing: z > 4.00, then here)" in replaced
    assert "x > 3.50 (if missing: z <= 4.00)" in replaced


VIEWS = [export_text, export_rules, jtree.export_html, jtree.export_graphviz]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ["learned", "surrogate", "c45"])
def test_views_mention_gaps_only_for_columns_that_had_them(view, name):
    X, score = mixed_table(gaps=0)
    model = fit(MODELS[name], X, score)
    assert not re.search("missing|lacks", view(model))
    assert "missing" in view(model, show_missing=True) or "lacks" in view(model, show_missing=True)
    assert not re.search("missing|lacks", view(fitted("c45"), show_missing=False))


def test_one_column_with_gaps_among_complete_ones():
    X, score = mixed_table(gaps=0)
    model = fit(MODELS["id3"], X.assign(colour=X["colour"].mask(X.index < 9)), score)
    branches = [line for line in export_text(model).splitlines() if "class:" not in line]
    assert {("colour" in line, "missing" in line) for line in branches} == {
        (True, True),
        (False, False),
    }


def test_records_and_explanations_mention_gaps_that_fit_never_met():
    model = stump([1, 2])
    rules = export_rules(model, format="records")
    assert [rule["conditions"][0]["text"].endswith("or missing") for rule in rules].count(True) == 1
    assert "x is missing; such rows go with" in str(explain(model, [None]))


def test_a_model_that_does_not_know_its_gaps_shows_them_all():
    model = stump([1, 2])
    model.schema_ = replace(model.schema_, with_gaps=None)
    assert export_text(model) == export_text(model, show_missing=True) != export_text(stump([1, 2]))


@pytest.mark.parametrize("view", [*VIEWS, lambda model, **more: str(explain(model, ROW, **more))])
def test_long_lists_of_levels_are_shortened_unless_asked_for_whole(view):
    model = many_levels.fitted("learned", 0)
    lists = re.findall(r"\{(shop.*?)\}", view(model))
    assert max(each.count("shop") for each in lists) == 8
    whole = view(model, max_levels=None)
    assert "more}" in view(model)
    assert "more}" not in whole
    for short, full in zip(lists, re.findall(r"\{(shop.*?)\}", whole), strict=True):
        n_more = int((re.search(r"(\d+)\W+n? ?more", short) or [0, 0])[1])
        assert short.count("shop") + n_more == full.count("shop")


def test_the_watermelon_tree(reference):
    text = export_text(ID3Classifier().fit(*textbook_table(reference, "watermelon_2")))
    assert "|--- 纹理 = 模糊\n|   |--- class: 否\n" in text


def test_a_cut_says_how_much_is_hidden():
    model = fitted("id3")
    hidden = re.findall(r"truncated branch of (\d+) nodes", text := export_text(model, max_depth=0))
    assert 1 + text.count("class:") + sum(map(int, hidden)) == model.tree_.node_count
    assert export_text(model, max_depth=None).count("class:") == model.get_n_leaves()


def test_line_breaks_in_names_do_not_break_lines():
    model, X = awkward_model(ID3Classifier())
    assert len(export_text(model).splitlines()) == model.tree_.node_count - 1 + model.get_n_leaves()
    assert "two\\nlines" in export_rules(model)
    assert "two\\nlines" in repr(explain(model, X.iloc[AWKWARD.index("two\nlines")]))


def test_a_single_leaf():
    model = DecisionTreeRegressor().fit([[0], [1]], [3.3, 3.3])
    assert export_text(model) == "|--- value: [3.30]\n"
    assert export_rules(model) == "if true then 3.3 [support 100%, 2 rows]\n"
    assert explain(model, [0]).steps == []


def test_nothing_recurses_on_depth():
    model, X = chain(1499)
    assert export_text(model, max_depth=None).count("class:") == 1500
    assert all(len(rule["conditions"]) == 1 for rule in export_rules(model, format="records"))
    assert max(len(explain(model, row).steps) for row in X[[0, -1]]) == 1499


@pytest.mark.parametrize("function", ONE_TREE + ANY_MODEL)
def test_what_is_not_a_fitted_jtree_model_is_refused(function):
    with pytest.raises(NotFittedError):
        function(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="takes a jtree estimator, not sklearn"):
        function(tree.DecisionTreeClassifier().fit([[0]], [0]))


@pytest.mark.parametrize("function", ONE_TREE)
def test_a_view_of_one_tree_refuses_an_ensemble(function):
    with pytest.raises(TypeError, match="is a sum of many"):
        function(boosted("regression"))
    with pytest.raises(TypeError, match=r"is a forest.*estimators_\[0\]"):
        function(jtree.RandomForestClassifier(2).fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_names": ["a", "b"]}, "feature_names has 2 names, but the model needs 1"),
        ({"class_names": ["a"]}, "class_names has 1 names, but the model needs 2"),
        ({"max_depth": -1}, "max_depth must be an integer from 0 on or None"),
        ({"decimals": 1.5}, "decimals must be an integer"),
        ({"max_levels": 0}, "max_levels must be an integer from 1 on or None"),
        ({"show_missing": "all"}, "show_missing must be 'auto', True or False"),
        ({"spacing": 0}, "spacing must be an integer from 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        export_text(stump([1, 2]), **options)


# ---- Rules ----


def meets(column, condition):
    """Which rows meet a record's condition, by the words of the docs alone."""
    met = pd.Series(True, column.index)
    for key, compare in ("above", pd.Series.gt), ("at_most", pd.Series.le):
        if key in condition:
            bound = condition[key]
            bound = pd.Timestamp(bound) if isinstance(bound, dt.date) else bound
            met &= compare(column.astype(float) if column.dtype == "f4" else column, bound)
    if "in" in condition:
        met &= column.isin(condition["in"])
    if "not_in" in condition:
        met &= ~column.isin(condition["not_in"])
    return np.where(column.isna(), condition["missing"] == "yes", met.fillna(False).astype(bool))


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from(["learned", "regression", "id3", "c45"]))
def test_each_row_meets_the_rule_of_its_leaf_and_no_other(seed, name):
    model = fit(MODELS[name], *mixed_table(seed, 150))
    X, _ = mixed_table(seed + 1, 200, gaps=0 if model.tree_.shares_rows else 0.15)
    check_rules(model, X)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("name", ["learned", "classes", "subsets"])
def test_rules_on_regularised_levels_cover_new_ones_too(name, gaps):
    check_rules(many_levels.fitted(name, gaps), many_levels.new_rows())


def test_a_threshold_on_scores_reads_as_the_levels_that_reach_it():
    X, y = many_levels.shops()
    model = DecisionTreeRegressor(max_depth=4).fit(X[["shop"]], y)
    text = export_text(model, max_levels=None)
    assert "shop not in {shop " in text
    assert "<=" not in text
    assert text.count("shop ") < 4 * 300  # half of the levels at most, twice, at each depth


def check_rules(model, X):
    leaves, predicted = model.apply(X), model.predict(X)
    for rule in export_rules(model, format="records"):
        features = [condition["feature"] for condition in rule["conditions"]]
        assert len(set(features)) == len(features)
        met = np.all([meets(X[each["feature"]], each) for each in rule["conditions"]], axis=0)
        assert np.array_equal(met, leaves == rule["leaf"])
        assert (predicted[met] == rule["prediction"]).all()


def test_support_and_confidence_follow_the_weights():
    X = pd.DataFrame({"x": [1, 2, 2, 3]})
    model = DecisionTreeClassifier().fit(X, [*"abaa"], sample_weight=[1, 3, 1, 5])
    rule = export_rules(model, format="records")[1]
    assert (rule["support"], rule["confidence"], rule["n_rows"]) == (0.4, 0.75, 2)
    assert re.fullmatch(
        r"if \(?1.5 < x <= 2.5( or missing\))? then b \[support 40%, 2 rows, confidence 75%\]",
        export_rules(model).splitlines()[1],
    )


def test_thresholds_in_rules_read_back_exactly():
    model = stump([0.1, np.nextafter(0.3, 1)])
    assert float(re.search(r"<= ([\d.]+)", export_rules(model))[1]) == model.tree_.threshold[0]


def test_rules_say_when_they_do_not_cover_missing_values():
    assert "surrogates" in export_rules(fitted("surrogate")).splitlines()[-1]
    assert "shared" in export_rules(fitted("c45")).splitlines()[-1]
    with pytest.raises(ValueError, match="format must be"):
        export_rules(fitted("c45"), format="json")


# ---- Explanations ----


@pytest.mark.parametrize("name", MODELS)
def test_explanations_add_up_to_the_prediction_along_the_decision_path(name):
    check_explanations(fitted(name), mixed_table(5, 25, gaps=0.25, new_levels=True)[0])


@pytest.mark.parametrize("name", many_levels.MODELS)
def test_explanations_name_regularised_levels(name):
    model = many_levels.fitted(name, 0.1)
    check_explanations(model, many_levels.new_rows(40))
    for shop, value, text in ("shop 7", "shop 7", "shop 7"), ("other", None, "is new"):
        found = explain(model, {"name": "", "shop": shop, "x": 0.0})
        assert {step.value for step in found.steps if step.feature == "shop"} <= {value}
        assert text in found.text
        assert list(found.contributions) == ["name", "shop", "x"]


def check_explanations(model, X):
    values = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    paths, predicted, kinds = model.decision_path(X).toarray(), model.predict(X), set()
    for row in range(len(X)):
        found = explain(model, X.iloc[[row]])
        assert found.prediction == predicted[row]
        assert np.array_equal(found.value, values[row])
        assert np.allclose(found.baseline + sum(found.contributions.values()), values[row])
        shares = {0: 1, **{step.child: step.share for step in found.steps}}
        assert shares == {node: paths[row, node] for node in np.flatnonzero(paths[row])}
        kinds |= {step.how for step in found.steps}
    policy = getattr(model, "missing", "fractional")
    assert {"learned": "missing", "surrogate": "surrogate", "fractional": "fraction"}[
        policy
    ] in kinds


def test_contributions_by_hand():
    X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "c": 0})
    found = explain(DecisionTreeRegressor().fit(X, [0, 2, 10, 20]), {"b": 0, "a": 1, "c": 0})
    assert (found.baseline, found.contributions) == (8, {"a": 7, "b": -5, "c": 0})
    assert "a > 0.5 (it is 1)" in str(found)


def test_a_surrogate_step_credits_the_surrogate():
    X = pd.DataFrame({"x": [1, 2, 3, 4, 5], "z": [9, 8, 7, 1, 0]})
    model = DecisionTreeRegressor(missing="surrogate").fit(X, [0, 0, 0, 5, 5])
    found = explain(model, [None, 2])
    assert [(step.how, step.feature, step.value) for step in found.steps] == [("surrogate", "z", 2)]
    assert found.contributions == {"x": 0, "z": 3}
    assert explain(model, [None, None]).steps[0].how == "missing"


def test_a_shared_row_lists_every_part():
    model = C45Classifier().fit(pd.DataFrame({"x": [*"aaaabbbccc"]}), ["yes"] * 4 + ["no"] * 6)
    found = explain(model, {"x": None})
    assert [step.share for step in found.steps] == pytest.approx([0.4, 0.3, 0.3])
    assert repr(found).startswith("prediction: no (60%)")


def test_a_value_beside_the_threshold_is_printed_in_full():
    assert "x > 1.5 (it is 1.50000001)" in str(explain(stump([1, 2]), [1.50000001]))


@pytest.mark.filterwarnings("error")
def test_a_row_may_come_in_any_form():
    model, (X, _) = fitted("learned"), mixed_table(3, 5, gaps=0)
    expected, row = str(explain(model, X.iloc[[2]])), X.iloc[2]
    forms = [row, row[::-1], row.to_dict(), list(row), row.to_numpy(), pl.from_pandas(X)[2]]
    assert [str(explain(model, form)) for form in forms] == [expected] * len(forms)
    with pytest.raises(ValueError, match="one row, but was given 5"):
        explain(model, X)
    with pytest.raises(ValueError, match=r"Absent: \['price'\]. Unknown: \['cost'\]"):
        explain(model, row.rename({"price": "cost"}))


def test_a_row_may_be_sparse():
    X, y = datasets.load_iris(return_X_y=True)
    model = DecisionTreeClassifier(max_depth=3).fit(X, y)
    for row in sparse.csr_matrix(X)[60], sparse.coo_array(X[60]):  # of two axes, and of one
        assert str(explain(model, row)) == str(explain(model, X[60]))


def test_several_outputs():
    X, y = datasets.load_iris(return_X_y=True)
    model = DecisionTreeClassifier(max_depth=3).fit(X, np.c_[y, X[:, 0] > 6])
    found = explain(model, X[60])
    assert found.prediction == model.predict(X[[60]])[0].tolist()
    assert np.array_equal(found.value[1, :2], model.predict_proba(X[[60]])[1][0])
    assert "class: [a, no]" in export_text(model, class_names=[[*"abc"], ["no", "yes"]])
    assert len(export_rules(model, format="records")[0]["confidence"]) == 2
