"""cuDF frames, and a y and weights that stay on the device."""

import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    prepare,
)
from jtree.devices import checksum
from jtree_kernels.cuda.runtime.gpu import load_cupy
from tests.cuda.test_parity import assert_same_bits, normal_table
from tests.support.emulator import emulated_gpus
from tests.support.emulator.cudf_stand_in import DataFrame, cudf_module
from tests.support.emulator.fixtures import cupy, emulated  # noqa: F401

RNG, X, SCORE = normal_table(200, 3)
Y = np.digitize(SCORE, [0, 1]) * 10 - 5
WEIGHTS = RNG.integers(0, 4, len(X)) * RNG.random(len(X))


@pytest.fixture
def cudf(monkeypatch):
    monkeypatch.setitem(sys.modules, "cudf", cudf_module())


def mixed_frame():
    gaps = np.arange(len(X)) % 7 == 0
    return pd.DataFrame(
        {
            "plain": X[:, 0],
            "floats with nulls": np.where(gaps, np.nan, X[:, 1]),
            "integers with nulls": pd.Series((X[:, 2] * 9).astype(int), dtype="Int16").mask(gaps),
            "flag": SCORE + X[:, 0] > 1,
            "code": (SCORE * 2).astype(np.int64) % 3,
            "text": np.array(["a", "b", "c"])[(SCORE * 3).astype(int) % 3],
            "nullable, without nulls": pd.Series(X[:, 1] > 0.5, dtype="boolean"),
            "nothing": np.full(len(X), np.nan),
        }
    )


@pytest.mark.usefixtures("cudf")
def test_a_cudf_frames_numbers_stay_on_the_device(cupy):  # noqa: F811
    frame, model = DataFrame(mixed_frame()), DecisionTreeClassifier(criterion="entropy")
    model.set_params(categorical_features=["code", "text"], max_depth=5)
    on_host = frame.to_pandas()
    expected = clone(model).fit(on_host, Y)
    frame.downloads.clear()
    model.fit(frame, DataFrame(pd.DataFrame({"y": Y}))["y"])
    assert frame.downloads == ["code", "text", "nothing"]
    assert (model.device_, model.schema_) == ("cuda:0", expected.schema_)
    assert model.schema_.with_gaps == expected.schema_.with_gaps == (1, 2, 7)
    assert_same_bits(model, expected)
    assert len(set(model.tree_.feature)) > 5
    np.testing.assert_array_equal(model.predict(frame).get(), expected.predict(on_host))
    assert model.score(frame, Y) == expected.score(on_host, Y)
    assert_same_bits(clone(model).set_params(device="cpu").fit(frame, Y), expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(DataFrame(mixed_frame().rename(columns={"flag": "other"})))


@emulated
@pytest.mark.usefixtures("cudf")
def test_a_cudf_frame_is_read_in_place():
    with emulated_gpus() as machine:
        frame = DataFrame(pd.DataFrame(np.tile(X, (9, 1)), columns=list("abc")))
        machine.counts.clear()
        in_use = machine.peak = machine.in_use[0]
        model = DecisionTreeClassifier(max_depth=2).fit(pd.DataFrame(X, columns=list("abc")), Y)
        assert len(set(model.apply(frame).get())) == model.get_n_leaves()
    assert machine.counts["bytes up"] < 2000 and not frame.downloads
    assert machine.peak - in_use < 8 * len(frame) + 2000  # the result


CASES = {
    "labels": (DecisionTreeClassifier(), Y, None),
    "float labels and weights": (DecisionTreeClassifier(), Y.astype("f4"), WEIGHTS),
    "class weights": (DecisionTreeClassifier(class_weight="balanced"), Y > 0, WEIGHTS),
    "equal weights": (DecisionTreeClassifier(), Y.astype("i1"), (WEIGHTS > 0) * 2),
    "limits by weight": (DecisionTreeClassifier(min_weight_fraction_leaf=0.1), Y, WEIGHTS),
    "denormal weights": (DecisionTreeClassifier(), Y, (WEIGHTS * 1e-42).astype("f4")),
    "values": (DecisionTreeRegressor(), SCORE.astype("f4"), None),
    "counts": (DecisionTreeRegressor(criterion="poisson"), np.c_[Y + 5, Y > 0], None),
}


@pytest.mark.parametrize(("model", "y", "weights"), CASES.values(), ids=CASES)
def test_device_targets_give_the_hosts_tree(cupy, model, y, weights):  # noqa: F811
    model.set_params(max_depth=3)
    expected, on_gpu = clone(model).fit(X, y, weights), cupy.asarray(X)
    their_weights = None if weights is None else cupy.asarray(weights)
    for given in [(cupy.asarray(y), their_weights), (y, their_weights), (cupy.asarray(y), weights)]:
        assert_same_bits(model.fit(on_gpu, *given), expected)
        if hasattr(model, "classes_"):
            np.testing.assert_array_equal(model.classes_, expected.classes_, strict=True)


def with_value(array, value):
    return np.where(np.arange(len(array)) == 17, value, array)


@pytest.mark.parametrize(
    ("kind", "y", "weights", "message"),
    [
        (DecisionTreeClassifier, with_value(Y, np.nan), None, "NaN .* first at position 17"),
        (DecisionTreeClassifier, with_value(Y, 0.5), None, "holds fractions"),
        (DecisionTreeClassifier, with_value(Y, np.inf), None, "infinity"),
        (DecisionTreeClassifier, Y[1:], None, "inconsistent numbers of samples"),
        (DecisionTreeRegressor, with_value(SCORE, np.nan), None, "NaN .* first at position 17"),
        (DecisionTreeRegressor, with_value(SCORE, -1e200), None, "overflow"),
        (DecisionTreeRegressor, SCORE * 1e-200, None, "vanish when they are squared"),
        (DecisionTreeRegressor, SCORE, with_value(WEIGHTS, -1), "negative weight"),
        (DecisionTreeRegressor, SCORE, with_value(WEIGHTS, np.nan), "NaN"),
        (DecisionTreeRegressor, SCORE, 0 * WEIGHTS, "at least one non-zero"),
    ],
)
def test_bad_device_targets_get_the_hosts_errors(cupy, kind, y, weights, message):  # noqa: F811
    with pytest.raises(ValueError, match=message):
        kind().fit(
            cupy.asarray(X), cupy.asarray(y), None if weights is None else cupy.asarray(weights)
        )


def test_a_device_chunk_may_bring_new_classes(cupy):  # noqa: F811
    found = []
    for place in np.asarray, cupy.asarray:
        forest = RandomForestClassifier(2, max_depth=1, warm_start=True, random_state=0)
        forest.fit(place(X), place(np.sign(SCORE)))
        forest.set_params(n_estimators=4).fit(place(X), place(np.sign(SCORE) + 2))
        found.append(forest.predict_proba(X))
    np.testing.assert_array_equal(*found)


def test_a_forest_knows_its_rows_again_wherever_they_lie(cupy):  # noqa: F811
    options = {"max_depth": 2, "random_state": 0, "max_samples": 15}  # some trees grow alone
    forest = RandomForestClassifier(6, warm_start=True, n_jobs=2, **options)
    forest.fit(cupy.asarray(X), cupy.asarray(Y))
    forest.set_params(n_estimators=8, oob_score=True).fit(X, Y)
    assert (
        forest.oob_score_
        == RandomForestClassifier(8, oob_score=True, **options).fit(X, Y).oob_score_
    )


@pytest.mark.parametrize("n_words", [1, 64, 65, 9001])
def test_the_checksum_is_zlibs(cupy, n_words):  # noqa: F811
    words = np.random.default_rng(n_words).integers(-(2**31), 2**31, n_words, np.int32)
    assert checksum(cupy.asarray(words), 0xC0FFEE) == zlib.crc32(words, 0xC0FFEE)


@emulated
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeClassifier(max_depth=2, class_weight="balanced"), Y),
        (RandomForestClassifier(2, max_depth=2, random_state=0), Y),
        (HistGradientBoostingClassifier(max_iter=2, device="cpu"), Y > 0),
    ],
)
def test_no_device_or_stream_is_left_to_the_user(model, y):
    expected = clone(model).fit(X, y)
    with emulated_gpus(n_devices=2) as machine:
        cupy = load_cupy()
        with cupy.cuda.Device(1), cupy.cuda.Stream(non_blocking=True):
            on_second = cupy.asarray(X), cupy.asarray(y)
        with cupy.cuda.Stream(non_blocking=True):
            model.fit(*on_second)
            table = prepare(on_second[0])
        for method in ("predict", "predict_proba", "predict_log_proba", "apply"):
            for rows in (on_second[0], table):
                with cupy.cuda.Stream(non_blocking=True):
                    found = getattr(model, method)(rows)
                np.testing.assert_allclose(found.get(), getattr(expected, method)(X))
        assert machine.current_device == 0
