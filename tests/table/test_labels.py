"""Labels become a fitted model's class numbers, and text."""

import datetime as dt
import enum
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.class_weight import compute_class_weight

import jtree
from jtree.table import read_labels
from jtree.table.labels import class_factors, class_number, conform_labels, label_text

Answer = enum.Enum("Answer", ["no", "yes"])
DAYS = [dt.date(2024, 1, 1), dt.date(2024, 2, 1)]
LABELS = {  # two labels in order, and their text
    "bytes": ([b"no", b"yes"], ["no", "yes"]),
    "fixed bytes": (np.array([b"no", b"yes"]), ["no", "yes"]),
    "intervals": (pd.cut([1, 7], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
    "digits": (["0", "1"], ["0", "1"]),
    "booleans": ([False, True], ["False", "True"]),
    "decimals": ([Decimal(1), Decimal(2)], ["1", "2"]),
    "dates": (DAYS, ["2024-01-01", "2024-02-01"]),
    "nanoseconds": (np.array(DAYS, "M8[ns]"), ["2024-01-01", "2024-02-01"]),
    "zoned": (pd.to_datetime(DAYS, utc=True), ["2024-01-01", "2024-02-01"]),
    "periods": (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01-01", "2024-02-01"]),
    "durations": (pd.to_timedelta([1, 2], "h").as_unit("ns"), ["1:00:00", "2:00:00"]),
    "enum": ([Answer.no, Answer.yes], ["Answer.no", "Answer.yes"]),
}


@pytest.mark.parametrize(("y", "texts"), LABELS.values(), ids=LABELS)
def test_labels_find_their_classes(y, texts):
    classes = read_labels(y, 2)[1][0]
    assert list(map(label_text, classes)) == texts
    for again in (y, classes, list(y), texts):
        assert conform_labels(again[::-1], 2, [classes]).tolist() == [[1], [0]]
        assert class_number(again[1], classes, "probability_of") == 1
        assert class_factors({again[1]: 3}, classes).tolist() == [1, 3]


def test_labels_that_went_through_a_file():
    y = pd.read_csv(io.StringIO("a,b\n1,true\n0,false\n2,false"))
    classes = [np.array(["0", "1"]), np.array(["false", "true", "unknown"])]
    assert conform_labels(y, 3, classes).tolist() == [[1, 1], [0, 0], [-1, 0]]
    with pytest.raises(ValueError, match="y has 2 outputs"):
        conform_labels(y, 3, classes[:1])
    with pytest.warns(UserWarning, match="such as 0, 1, 2, is among .* 'a', 'b'"):
        assert (conform_labels(y["a"], 3, [np.array(["a", "b"])]) == -1).all()


def test_an_equal_class_comes_before_another_spelling():
    classes = np.array(["007", "3", "3.0"])
    assert [class_number(label, classes, "it") for label in ("3", "3.0", 3)] == [1, 2, 1]
    for label in ("7", None, [3], object()):
        with pytest.raises(ValueError, match=r"it is .*not in classes_ \('007', '3', '3.0'\)"):
            class_number(label, classes, "it")


def test_class_weights_mean_what_they_do_in_scikit_learn():
    classes = np.array([1, 2, 3])
    for weights in ({}, {2: 5}, {1: 0, 2: 2, 3: 3, 4: 4}):
        expected = compute_class_weight(weights, classes=classes, y=classes)
        assert_array_equal(class_factors(weights, classes), expected)
    with pytest.raises(ValueError, match=r"\[2, 3\], are not in class_weight, whose key 4"):
        class_factors({1: 2, 4: 2}, classes)
    with pytest.raises(ValueError, match="one class twice"):
        class_factors({1: 2, "1": 3}, classes)


@pytest.mark.parametrize(("y", "texts"), LABELS.values(), ids=LABELS)
def test_viewers_print_every_label(y, texts):
    model = jtree.DecisionTreeClassifier().fit([[0], [1]], y)
    assert f"class: {texts[1]}\n" in jtree.export_text(model)
    assert f"then {texts[1]} [" in jtree.export_rules(model)
    assert f"class = {texts[1]}" in jtree.export_graphviz(model)
    assert texts[1] in jtree.export_html(model)
    why = jtree.explain(model, [1])
    assert why.text.startswith(f"prediction: {texts[1]} (")
    assert why.prediction == model.predict([[1]])[0]


@pytest.mark.parametrize(("y", "texts"), LABELS.values(), ids=LABELS)
def test_any_labels_can_be_scored_weighed_and_pruned_by(y, texts):
    X, y = np.arange(40)[:, None] % 2, pd.Series(y).take([0, 1] * 20)
    options = {"class_weight": {y.iloc[1]: 3}, "random_state": 0}
    model = jtree.DecisionTreeClassifier(**options).fit(X, y)
    assert model.tree_.value[0].tolist() == [[0.25, 0.75]]
    assert model.score(X, y) == model.score(X, texts * 20) == 1
    assert model.score(X * 0, y, [3, 1] * 20) == 0.75
    assert jtree.prune_reduced_error(model, X, y).get_n_leaves() == 2
    assert jtree.RandomForestClassifier(40, oob_score=True, **options).fit(X, y).oob_score_ == 1
