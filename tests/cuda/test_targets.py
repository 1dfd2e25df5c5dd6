"""Any estimator's options, with a y and weights on the device: the CPU's model, and no download."""

import pickle
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import joblib
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import max_error

import jtree
from jtree.devices import class_sizes, on_host, sum_of
from jtree.growth import pieces, training
from jtree.growth.device_targets import labels_for
from jtree.table import read_labels
from jtree_kernels.cuda.predict.forest import CudaForest
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.gpu import load_cupy
from jtree_kernels.rule.boosting import bins
from tests.cuda.test_parity import normal_table, slow
from tests.support.boosting import booster
from tests.support.emulator import emulated_gpus, in_place_of_cupy
from tests.support.emulator.fixtures import cupy, emulated, steered  # noqa: F401

TREES = {"max_depth": [2, 3], "min_weight_fraction_leaf": [0.0, 0.05]}
CART = TREES | {
    "random_state": [0],
    "max_features": [None, 2],
    "max_leaf_nodes": [None, None, 4],
    "min_impurity_decrease": [0.0, 1e-3],
    "missing": ["learned", "learned", "learned", "surrogate", "fractional"],
}
PRUNED = {"ccp_alpha": [0.0, 0.01, "cv"], "ccp_risk": ["impurity", "error"], "cv": [2]}
FOREST = CART | {"n_estimators": [3], "ccp_alpha": [0.0, 0.01], "warm_start": [False, True]}
BAGGED = FOREST | {
    "bootstrap": [True],
    "max_samples": [None, 0.6, 12],
    "oob_score": [False, True, True, max_error],
    "oob_importances": [False, False, True],
    "n_jobs": [1, 2],
}
BALANCED = {"class_weight": [None, "balanced", {1: 0.3}]}
BOOSTED = {
    "max_iter": [2],
    "max_leaf_nodes": [3],
    "min_samples_leaf": [3],
    "random_state": [0],
    "subsample": [1.0, 0.7],
    "early_stopping": [False, True, True],
    "scoring": ["loss", "loss", None],
    "max_bins": [255, 255, 8, None],
    "warm_start": [False, True],
}


def squared(targets, raw):
    return raw - targets, 1.0


OPTIONS = [
    (jtree.DecisionTreeClassifier, CART | PRUNED | BALANCED),
    (jtree.DecisionTreeRegressor, CART | PRUNED | {"splitter": ["best", "random"]}),
    (jtree.ID3Classifier, TREES | PRUNED | BALANCED),
    (jtree.C45Classifier, BALANCED | {"max_depth": [3], "subtree_raising": [True, False]}),
    (jtree.RandomForestClassifier, BAGGED | BALANCED),
    (jtree.RandomForestClassifier, BAGGED | {"class_weight": ["balanced_subsample"]}),
    (jtree.RandomForestRegressor, BAGGED),
    (jtree.ExtraTreesClassifier, FOREST | BALANCED),
    (jtree.HistGradientBoostingClassifier, BOOSTED | BALANCED),
    (
        jtree.HistGradientBoostingRegressor,
        BOOSTED | {"loss": ["squared_error", "poisson", "absolute_error"]},
    ),
]


class Case(NamedTuple):
    model: Any
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    rows: Any  # of a view of the prepared X; None for the plain X
    validates: bool

    def fit(self, place_X=np.asarray, place=np.asarray, **options):
        model, rows = clone(self.model).set_params(**options), self.rows
        X, y, weights = place_X(self.X), self.y, self.weights
        if rows is not None:
            levels = {"categorical_features": model.categorical_features}
            X, y = jtree.prepare(X, device=model.device, **levels)[rows], y[rows]
            weights = None if weights is None else weights[rows]
        arguments = X, place(y), None if weights is None else place(weights)
        names = ("X_val", "y_val", "sample_weight_val") if self.validates else ()
        validation = dict(zip(names, arguments, strict=False))
        model.fit(*arguments, **validation)
        if getattr(model, "warm_start", False):
            size = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
            model.set_params(**{size: getattr(model, size) + 1}).fit(*arguments, **validation)
        return model


def random_case(seed, n_rows=90):
    rng, (kind, choices) = np.random.default_rng(seed), OPTIONS[seed % len(OPTIONS)]

    def one_of(*values):
        return values[rng.integers(len(values))]

    model = kind(**{name: one_of(*values) for name, values in choices.items()})
    X = rng.normal(size=(n_rows, 3))
    y = np.exp(X[:, 0] + X[:, 1] * X[:, 2])
    X[rng.random(X.shape) < 0.1] = np.nan
    if is_classifier(model):
        y = np.digitize(y, one_of([1], [0.5, 2])).astype(one_of("i8", "u1", "f4"))
    if n_levels := one_of(0, 0, 4, 40):  # the last are regularised
        X[:, 2] = rng.integers(0, n_levels, n_rows)
        model.set_params(categorical_features=[2])
    some = rng.random(n_rows)
    weights = one_of(None, some / some.sum(), rng.integers(0, 3, n_rows), 3 * some * (some > 0.2))
    rows = one_of(None, None, slice(5, None), rng.permutation(n_rows)[9:], rng.integers(0, 80, 80))
    validates = getattr(model, "early_stopping", False) and one_of(False, True)
    return Case(model, X, y, weights, rows, validates)


def assert_same_fit(found, expected, device="cuda:0"):
    assert found.device_ == device
    assert found.schema_ == expected.schema_
    trees = (model._ensemble.trees for model in (found, expected))
    for ours, theirs in zip(*trees, strict=True):
        for one, other in zip(ours.arrays, theirs.arrays, strict=True):
            assert one.tobytes() == other.tobytes()
    np.testing.assert_array_equal(found._ensemble.baseline, expected._ensemble.baseline)
    for name in dir(expected):
        is_result = name.startswith(("oob_", "classes", "estimators_samples", "ccp_alpha"))
        if name.endswith("score_") or (is_result and name.endswith("_")):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("seed", [*range(20), *map(slow, range(20, 30))])
def test_options_combine(cupy, seed):  # noqa: F811
    case = random_case(seed)
    place_X = cupy.asarray if seed // len(OPTIONS) % 2 else np.asarray
    with steered(small_node=40 if seed % 3 else None):
        found = case.fit(place_X, cupy.asarray, device="cuda")
    assert_same_fit(found, case.fit())


@emulated
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("seed", [1, 4, 18, *map(slow, (3, 5, 7, 9))])
def test_no_device_or_stream_need_be_entered(seed):
    case = random_case(seed)
    expected, method = case.fit(), "predict_proba" if is_classifier(case.model) else "predict"
    with emulated_gpus(n_devices=2) as machine:
        cuda = load_cupy().cuda

        def place(array):
            with cuda.Device(1), cuda.Stream(non_blocking=True):
                return load_cupy().asarray(array)

        with cuda.Stream(non_blocking=True):
            found = case.fit(place, place)
            predicted = on_host(getattr(found, method)(place(case.X)))
            if hasattr(found, "apply"):
                np.testing.assert_equal(on_host(found.apply(place(case.X))), expected.apply(case.X))
        assert_same_fit(found, expected, "cuda:1")
        np.testing.assert_allclose(predicted, getattr(expected, method)(case.X), rtol=1e-14)
        assert machine.in_use[0] == 0


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([True], "?"),
        ([False, True], "?"),
        ([-1, 1], "f4"),
        ([-128, 0, 127], "i1"),
        ([3, 4, 5], "f2"),
        ([7, 4095], "u8"),
        ([-(2**63), 0, 2**63 - 1], "i8"),
        ([0, 2.0**40], "f8"),
    ],
)
def test_labels_are_numbered_as_on_the_host(cupy, values, dtype):  # noqa: F811
    y = np.random.default_rng(0).choice(np.array(values, dtype), (40, 2))
    for part in (slice(None), 1):
        numbers, classes = labels_for("cuda:0", cupy.asarray(y)[:, part], len(y))
        expected = read_labels(y[:, part], len(y))
        assert numbers.flags.c_contiguous
        np.testing.assert_array_equal(numbers.get(), expected[0], strict=True)
        np.testing.assert_array_equal(classes, expected[1], strict=True)


RNG, X, SCORE = normal_table(3000, 3)
WEIGHTS = RNG.random(len(X)) * (SCORE < 2)
VIEW = RNG.permutation(len(X))[100:]
SMALL = {"max_depth": 1, "random_state": 0}
STAYING = {
    "CART": (jtree.DecisionTreeClassifier(class_weight="balanced", **SMALL), None),
    "pruned, on a view": (jtree.DecisionTreeRegressor(ccp_alpha=0.01, **SMALL), VIEW),
    "ID3": (jtree.ID3Classifier(max_depth=1, min_weight_fraction_leaf=0.1), None),
    "C4.5": (jtree.C45Classifier(max_depth=1, subtree_raising=False), None),
    "forest": (jtree.RandomForestClassifier(2, class_weight="balanced", **SMALL), VIEW),
    "warm forest": (jtree.RandomForestClassifier(1, warm_start=True, **SMALL), None),
    "lone trees": (
        jtree.RandomForestClassifier(2, class_weight="balanced_subsample", **SMALL),
        None,
    ),
    "out of bag": (jtree.RandomForestRegressor(2, oob_score=True, **SMALL), None),
    "early stopping": (booster(2, max_iter=1, max_depth=1, early_stopping=True), None),
    "validation rows": (booster("squared_error", max_iter=1, max_depth=1), VIEW),
    "own loss": (booster(squared, max_iter=1, max_depth=1), None),
}


@emulated
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("name", STAYING)
def test_nothing_comes_down_for_each_row(name):
    model, rows = STAYING[name]
    case = Case(model, X, np.sign(SCORE), WEIGHTS, rows, name == "validation rows")
    with ExitStack() as stack:
        machine, place = stack.enter_context(emulated_gpus()), load_cupy().asarray
        # The host sees a bounded number of the rows of X, for a checksum and for boosting's bins.
        stack.enter_context(mock.patch.object(training, "_DIGESTED_ROWS", 9))
        stack.enter_context(mock.patch.object(bins, "_MOST_SAMPLED", 20))
        # Small buffers would come down together with whatever lies between them.
        stack.enter_context(mock.patch.object(limits, "SMALL_BUFFER", 0))
        found = case.fit(place, place, device="cuda")
        result = getattr(found, "oob_prediction_", np.empty(0))
        assert machine.counts["bytes down"] - result.nbytes < len(VIEW)
        assert_same_fit(found, case.fit())


@emulated
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 2}], ids=["grove", "lone trees"])
def test_a_host_tables_bootstraps_and_out_of_bag_rows_are_the_devices_too(options):
    forest = jtree.RandomForestRegressor(4, oob_score=True, **SMALL, **options)
    case = Case(forest, np.asfortranarray(X[:200]), SCORE[:200], WEIGHTS[:200], None, False)
    with emulated_gpus() as machine:
        assert_same_fit(case.fit(device="cuda"), case.fit())
        assert machine.launched["add_leaves"] == 1
        assert machine.launched["count_draws"] == (4 if options else 2)
        with mock.patch.object(CudaForest, "__init__", side_effect=MemoryError):
            assert_same_fit(case.fit(place=load_cupy().asarray, device="cuda"), case.fit())


def test_a_forest_keeps_its_chances_whatever_becomes_of_the_device(cupy):  # noqa: F811
    arguments, forest = (X[:200], SCORE[:200], 9 * WEIGHTS[:200]), jtree.RandomForestRegressor(2)
    expected = forest.set_params(**SMALL).fit(*arguments).estimators_samples_
    forest.fit(*(on_gpu := list(map(cupy.asarray, arguments))))
    on_gpu[2][...] = 1.0
    saved = pickle.dumps(forest)
    with in_place_of_cupy(None):
        np.testing.assert_array_equal(pickle.loads(saved).estimators_samples_, expected)


def test_trees_that_go_to_other_processes_take_host_arrays(cupy):  # noqa: F811
    def pickled(work, shared, items, n_jobs):
        return [work(pickle.loads(pickle.dumps(shared)), item, 1) for item in items]

    forest = jtree.RandomForestRegressor(3, **SMALL)
    case = Case(forest, X[:200], SCORE[:200], WEIGHTS[:200], None, False)
    with (
        joblib.parallel_config("loky"),
        mock.patch("jtree.ensembles.spreading._on_processes", pickled),
    ):
        found = case.fit(cupy.asarray, cupy.asarray)
    assert_same_fit(found, case.fit())


def test_id3s_trial_trees_take_device_targets(cupy):  # noqa: F811
    gaps = np.where(RNG.random((100, 3)) < 0.3, np.nan, X[:100])
    case = Case(
        jtree.ID3Classifier(), gaps, SCORE[:100] > 0, WEIGHTS[:100], VIEW[VIEW < 100], False
    )
    with mock.patch.multiple(pieces, _FEWEST_ROWS=0, _TRIAL_ROWS=(16, 32)):
        assert_same_fit(case.fit(cupy.asarray, cupy.asarray), case.fit())


def test_boosting_tries_out_its_defaults_on_the_device(cupy):  # noqa: F811
    model = jtree.HistGradientBoostingRegressor("poisson", max_leaf_nodes=2, random_state=0)
    case = Case(model, X[:60], np.exp(SCORE[:60]), WEIGHTS[:60], None, False)
    limits = {"_MOST_TRIAL_ROUNDS": 1, "_MOST_ROUNDS": 1, "_MOST_FOLDS": 2}
    with mock.patch.multiple("jtree.boosting.defaults", **limits):
        found, expected = case.fit(cupy.asarray, cupy.asarray), case.fit()
    assert_same_fit(found, expected)
    assert found.schedule_ == expected.schedule_


def test_device_labels_get_the_hosts_warning_and_validation_errors(cupy):  # noqa: F811
    rows, labels = cupy.asarray(X[:30]), cupy.asarray(np.arange(30))
    with pytest.warns(UserWarning, match="greater than 50%"):
        jtree.DecisionTreeClassifier(max_depth=1).fit(rows, labels)
    with pytest.raises(ValueError, match=r"lacks, first at position 2"):
        booster(2).fit(rows, labels > 9, X_val=rows, y_val=labels)


@pytest.mark.parametrize("n", [1, 7, 8, 127, 128, 129, 263, 3583, 3584, 14_335, 40_001])
def test_sums_have_numpys_bits(cupy, n):  # noqa: F811
    rng = np.random.default_rng(n)
    terms, labels = rng.lognormal(0, 3, (n, 2)), rng.integers(0, 3, (n, 2), np.int32)
    terms[::5] = 0
    for column in 0, 1:
        own, on_gpu = terms[:, column], cupy.asarray(terms)[:, column]
        assert sum_of(on_gpu) == own.sum() == own.copy().sum()
    found = class_sizes(cupy.asarray(labels)[:, 1], on_gpu, 4)
    np.testing.assert_array_equal(found, np.bincount(labels[:, 1], own, 4), strict=True)
