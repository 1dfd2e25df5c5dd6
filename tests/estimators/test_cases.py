"""Small inputs that other tree libraries get wrong."""

import pickle

import numpy as np
import pytest

from jtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from tests.support.tables import assert_same_tree, histograms_above


@pytest.fixture(autouse=True, params=["lists", "histograms"])
def path(request):
    if request.param == "lists":
        yield
    else:
        with histograms_above(1):
            yield


def column(values):
    return np.asarray(values).reshape(-1, 1)


def classify(x, y, weights=None, **options):
    return DecisionTreeClassifier(**options).fit(column(x), y, weights)


@pytest.mark.parametrize(
    "x",
    [
        [20250103, 20250104],
        [1_700_000_000, 1_700_000_001],
        [1_700_000_000 * 10**9, 1_700_000_001 * 10**9],
        [1e-9, 2e-9],
        [1e308, 1.7e308],
        [-1.7e308, 1.7e308],
        [1.0, np.nextafter(1.0, 2)],
        [0.0, 5e-324],
        np.array([1, np.nextafter(np.float32(1), np.float32(2))], np.float32),
    ],
)
def test_close_or_huge_values_get_a_finite_threshold_between_them(x):
    model = classify(x, [0, 1])
    assert x[0] <= model.tree_.threshold[0] < x[1]
    assert model.predict(column(x)).tolist() == [0, 1]


def test_infinities_are_ordered_values():
    x = [-np.inf, 1, 2, np.inf]
    assert classify(x, [2, 0, 0, 1]).predict(column(x)).tolist() == [2, 0, 0, 1]


def test_prediction_obeys_the_threshold_in_full_precision():
    assert classify([1, 2], [0, 1]).predict([[1.50000001], [1.5]]).tolist() == [1, 0]


def test_a_rare_class_at_the_end_is_cut_off_exactly():
    x = np.arange(10_000)
    assert classify(x, x >= 9995).tree_.threshold.tolist() == [9994.5, -2, -2]


@pytest.mark.parametrize("y", [[0, 1e-9], [1e9, 1e9 + 1], [0, 1e-150], [-1e150, 1e150]])
def test_regression_fits_close_or_huge_targets(y):
    assert DecisionTreeRegressor().fit([[0], [1]], y).predict([[0], [1]]).tolist() == y


def test_a_constant_target_is_one_leaf():
    model = DecisionTreeRegressor().fit(column(range(30)), np.full(30, 3.3))
    assert model.get_n_leaves() == 1
    assert model.predict([[0]]) == 3.3


def test_an_outlier_does_not_spoil_the_other_nodes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    X[0, 0], y[0] = 99, 1e12
    with_outlier = DecisionTreeRegressor().fit(X, y).tree_
    without = DecisionTreeRegressor().fit(X[1:], y[1:]).tree_
    np.testing.assert_array_equal(with_outlier.threshold[3:], without.threshold[1:])


def test_equal_weights_change_only_what_is_reported():
    y = [0, 0, 1, 1, 0, 0]
    plain, light = classify(range(6), y).tree_, classify(range(6), y, np.full(6, 0.1)).tree_
    np.testing.assert_array_equal(plain.threshold, light.threshold)
    np.testing.assert_allclose(light.weighted_n_node_samples, plain.n_node_samples * 0.1)


@pytest.mark.parametrize("heavy", [1e17, 1e300])
def test_one_huge_weight(heavy):
    model = classify(range(4), [0, 1, 0, 1], [heavy, 1, 1, 1])
    assert model.predict(column(range(4))).tolist() == [0, 1, 0, 1]
    assert model.feature_importances_.tolist() == [1]


def test_rows_of_no_weight_are_absent_but_their_labels_stay():
    model = classify([0, 1, 4, 6], ["a", "z", "b", "b"], [1, 0, 1, 1])
    assert model.classes_.tolist() == ["a", "b", "z"]
    assert model.tree_.threshold[0] == 2
    assert model.tree_.n_node_samples[0] == 3


def test_xor_needs_a_split_that_gains_nothing():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert DecisionTreeClassifier().fit(X, [0, 1, 1, 0]).get_n_leaves() == 4


def test_two_hundred_classes():
    x = np.arange(1000)
    np.testing.assert_array_equal(classify(x, x // 5).predict(column(x)), x // 5)


def test_missing_alone_can_be_the_split():
    x = [7, 7, np.nan, np.nan]
    model = classify(x, [0, 0, 1, 1])
    assert model.tree_.threshold[0] == np.inf
    assert model.predict(column([*x, np.inf])).tolist() == [0, 0, 1, 1, 0]


def test_ties_go_to_the_first_column_the_lowest_threshold_and_the_first_class():
    x = np.arange(4.0)
    model = DecisionTreeClassifier(max_depth=1).fit(np.c_[-x, x], ["b", "a", "a", "b"])
    assert (model.tree_.feature[0], model.tree_.threshold[0]) == (0, -2.5)
    assert classify([1, 1], ["b", "a"]).predict([[1]]) == "a"


@pytest.mark.parametrize(
    ("X", "y", "weights", "cause"),
    [
        ([[0], [1]], [0, np.nan], None, "NaN|missing"),
        ([[0], [1]], [0, np.inf], None, "infinit"),
        ([[0], [1]], [0, 1], [1, -1], "[Nn]egative"),
        ([[0], [1]], [0, 1], [1, np.nan], "NaN|missing"),
        ([[0], [1]], [0, 1], [0, 0], "non-zero"),
        (np.empty((0, 1)), [], None, "0 sample|no rows"),
        ([[0], [1]], [0, 1, 2], None, "3"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_model_alone(X, y, weights, cause):
    model = DecisionTreeRegressor().fit([[0, 0], [1, 1]], [3, 4])
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y, weights)
    assert model.predict([[0, 0], [1, 1]]).tolist() == [3, 4]


def test_a_tree_as_deep_as_its_table():
    x = np.arange(1500)
    model = classify(x, x % 2)
    assert model.get_depth() == 1499
    assert model.decision_path(column(x)).sum(axis=1).max() == 1500
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(column(x)), x % 2)


def test_any_layout_gives_the_same_tree_and_is_left_untouched(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 100, (200, 4)).astype(np.float32), rng.integers(0, 2, 200)
    expected = DecisionTreeClassifier().fit(X, y)
    np.save(tmp_path / "X.npy", X)
    layouts = [np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1]]
    layouts += [X.astype(dtype) for dtype in ("f8", ">f4", "f2", "u1", "i2", "i8", "u8")]
    for layout in [*layouts, np.load(tmp_path / "X.npy", mmap_mode="r")]:
        model = DecisionTreeClassifier().fit(layout, y)
        assert_same_tree(model, expected)
        np.testing.assert_array_equal(model.apply(layout), expected.apply(X))
        np.testing.assert_array_equal(layout, X)


def test_a_forest_never_draws_a_row_of_no_weight():
    forest = RandomForestRegressor(10).fit(column(range(4)), [5, 6, 7, 8], [1, 0, 0, 0])
    assert forest.predict(column(range(4))).tolist() == [5] * 4
