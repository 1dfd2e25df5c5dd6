"""save, load and pickles give back the model."""

import copy
import datetime as dt
import enum
import gzip
import io
import os
import pickle
import signal
import stat
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.exceptions import NotFittedError

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    ID3Classifier,
    RandomForestClassifier,
    load,
    merge_leaves,
    prune_cost_complexity,
    save,
)
from jtree.ensembles.ensemble import Ensemble
from jtree.estimators.members import Members
from jtree.tree import Tree
from tests.support.models import MODELS, awkward_model, chain, fit, fitted, mixed_table

X2 = [[0], [1]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jtree"


@pytest.fixture(params=["file", "pickle"])
def round_trip(request, path):
    def through_file(model):
        save(model, path)
        return load(path)

    return through_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


def assert_same(one, other):
    """Equal, and of equal types, all the way down."""
    if isinstance(one, Tree):
        one, other = one.__reduce__()[1], other.__reduce__()[1]
    assert type(one) is type(other)
    if isinstance(one, np.ndarray):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        if one.dtype.kind in "OT":
            assert_same(one.tolist(), other.tolist())
        else:
            assert one.tobytes() == other.tobytes()
    elif isinstance(one, dict):
        assert_same(
            *(sorted(each.items(), key=lambda item: repr(item[0])) for each in (one, other))
        )
    elif isinstance(one, list | tuple):
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    elif isinstance(one, Ensemble):
        assert_same(
            *((each.baseline, each.link, [t.packed() for t in each.trees]) for each in (one, other))
        )
    elif isinstance(one, Members):
        assert_same(one.on_loan(), other.on_loan())
    elif isinstance(one, np.random.RandomState):
        assert_same(one.get_state(), other.get_state())
    elif hasattr(one, "get_params") or hasattr(one, "get_n_splits"):
        assert_same(vars(one), vars(other))
    else:
        assert repr(one) == repr(other)


@pytest.mark.parametrize("name", MODELS)
def test_everything_comes_back(round_trip, name):
    model, (X, _) = fitted(name), mixed_table(1, gaps=0.2, new_levels=True)
    loaded = round_trip(model)
    assert_same(loaded, model)
    assert_same(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesRegressor])
def test_a_forest_comes_back_and_holds_its_schema_once(round_trip, path, forest):
    X, score = mixed_table()
    model = fit(forest(20, max_depth=2, bootstrap=True, oob_score=True, random_state=0), X, score)
    for name in "oob_prediction_", "oob_decision_function_":  # which a file leaves out
        vars(model).pop(name, None)
    loaded = round_trip(model)
    assert_same(loaded, model)
    assert_same(loaded.predict(X), model.predict(X))
    assert_same(loaded.estimators_samples_, model.estimators_samples_)
    assert all(tree.schema_ is loaded.schema_ for tree in loaded.estimators_)
    save(loaded, path)
    assert path.read_bytes().count(b"America/New_York") == 1
    assert path.read_bytes().count(b'"member"') == 2  # in the schema and in feature_names_in_


def test_a_forests_trees_keep_their_own_parameters(path):
    X = np.random.default_rng(0).normal(size=(50, 2))
    forest = ExtraTreesRegressor(4, max_depth=2, random_state=0).fit(X, X[:, 0])
    forest[1].set_params(max_features=1)  # equal to the first tree's 1.0, with another meaning
    forest[2].note_ = "its own"
    save(forest, path)
    for loaded, tree in zip(load(path), forest, strict=True):
        assert repr(loaded.get_params()) == repr(tree.get_params())
        assert vars(loaded).keys() == vars(tree).keys()


def test_boosting_comes_back(round_trip):
    X, score = mixed_table()
    model = fit(HistGradientBoostingClassifier(max_iter=4), X, score)
    loaded = round_trip(model)
    assert_same(loaded, model)
    assert_same(loaded.predict_proba(X), model.predict_proba(X))
    assert_same(*([tree.arrays for tree in each.ensemble_.trees] for each in (loaded, model)))


def test_pruned_models(round_trip):
    for name in "surrogate", "id3":
        for pruned in prune_cost_complexity(fitted(name), 0.02), merge_leaves(fitted(name)):
            assert_same(round_trip(pruned), pruned)


def test_awkward_models(round_trip):
    X = pd.DataFrame({3: [1.5, 2.5, np.inf], 1: [None] * 3, 2: pd.to_timedelta([1, 2, 3], "ns")})
    for model in (
        awkward_model(ID3Classifier())[0],
        chain(1499)[0],
        DecisionTreeRegressor().fit(X2, [3.3, 3.3]),
        DecisionTreeRegressor().fit(X2, [[1, 2], [3, 4]]),
        DecisionTreeClassifier().fit([[0], [1], [2]], [["a", "x"], ["b", "x"], ["c", "y"]]),
        DecisionTreeClassifier(categorical_features=[0]).fit(X, [0, 1, 0]),
        ID3Classifier(categorical_features=[0]).fit([[True], [2**70], ["\ud800"]], [0, 1, 0]),
    ):
        assert_same(round_trip(model), model)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2], np.uint8),
        np.array([1, 2], np.float32),
        np.array([False, True]),
        np.array(["否", "是"]),
        np.array(["a", "b"], object),
        np.array([b"a", b"b"]),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
        np.array([1, 2], "m8[ns]"),
        np.array([2**70, 2**71], object),
        np.array([Decimal(1), Decimal("2.0")], object),
        np.array([Fraction(1), Fraction(2)], object),
        np.array([UUID(int=1), UUID(int=2)], object),
        np.array([dt.date(2024, 1, 1), dt.date(2025, 1, 1)], object),
        np.array([dt.time(1), dt.time(2, 30)], object),
        np.array([dt.timedelta(-1), dt.timedelta(0, 1, 2)], object),
        np.array([dt.datetime(2024, k, 1, tzinfo=ZoneInfo("Asia/Tokyo")) for k in (1, 2)], object),
        pd.Series(["a", "b"], dtype="category"),
        pd.Series(pd.date_range("2024", periods=2, tz="Asia/Tokyo")),
    ],
    ids=lambda labels: f"{labels.dtype}-{type(labels[0]).__name__}",
)
def test_label_types(round_trip, labels):
    model = DecisionTreeClassifier().fit(X2, labels)
    assert_same(round_trip(model).predict(X2), model.predict(X2))


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": {0: 2, np.int64(1): np.float32(0.5)}},
        {"monotonic_cst": np.array([1]), "categorical_features": (False,)},
        {"categorical_features": [0], "max_depth": np.int32(3)},
        {"random_state": np.random.RandomState(3), "splitter": "random"},
        {"ccp_alpha": "cv", "cv": model_selection.KFold(3, shuffle=True, random_state=1)},
        {"cv": model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=3)},
        {"cv": model_selection.ShuffleSplit(2, test_size=0.3)},
        {"cv": model_selection.PredefinedSplit([0, 1] * 6)},
        {"cv": model_selection.LeaveOneOut()},
        {"cv": [(np.arange(6), np.arange(6, 12))]},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_parameters(round_trip, parameters):
    model = DecisionTreeClassifier(**parameters).fit(np.arange(12)[:, None], np.arange(12) // 6)
    assert_same(round_trip(model), model)


def test_what_a_file_cannot_hold_is_refused_by_name(path):
    class Halves(model_selection.KFold):
        pass

    class Subclass(DecisionTreeClassifier):
        pass

    with pytest.raises(TypeError, match=r"cv holds a value of type Halves.*set_params"):
        save(DecisionTreeClassifier(cv=Halves()).fit(X2, [0, 1]), path)
    with pytest.raises(TypeError, match="classes_ holds a value of type Side"):
        save(DecisionTreeClassifier().fit(X2, list(enum.Enum("Side", "a b"))), path)
    with pytest.raises(TypeError, match=r"not .*Subclass"):
        save(Subclass().fit(X2, [0, 1]), path)
    with pytest.raises(NotFittedError):
        save(DecisionTreeClassifier(), path)
    with pytest.raises(ValueError, match=r"would not load.*'n_jobs'"):
        save(DecisionTreeClassifier().fit(X2, [0, 1]).set_params(n_jobs="all"), path)
    assert os.listdir(path.parent) == []


def test_equal_models_give_equal_files(path):
    save(fitted("surrogate"), path)
    first = path.read_bytes()
    save(load(path), str(path))
    assert path.read_bytes() == first


class Trickle(io.RawIOBase):
    """As a pipe: it cannot seek, and moves a few bytes at a time."""

    def __init__(self):
        self.content = bytearray()

    def write(self, data):
        self.content += data[:100]
        return len(data[:100])

    def read(self, n):
        piece = bytes(self.content[: min(n, 100)])
        del self.content[: len(piece)]
        return piece


def test_file_objects_hold_one_model_after_another(path):
    models, pipe = [fitted("surrogate"), fitted("regression")], Trickle()
    with gzip.open(path, "wb") as file:
        for model in models:
            save(model, file)
            save(model, pipe)
    with gzip.open(path) as file:
        for source in file, pipe:
            assert_same([load(source), load(source)], models)
            with pytest.raises(ValueError, match="The file is truncated"):
                load(source)
    save(models[0], buffer := io.BytesIO())
    save(models[0], path)
    assert buffer.getvalue() == path.read_bytes()
    with pytest.raises(TypeError, match=r"io\.BytesIO"):
        load(buffer.getvalue())
    with pytest.raises(TypeError, match="mode 'wb', but got a StringIO"):
        save(models[0], io.StringIO())
    with pytest.raises(TypeError, match="mode 'rb', but got a NoneType"):
        load(None)


# ---- The old file ----


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        save(fitted("learned"), path)
    assert (os.listdir(path.parent), path.read_bytes()) == ([path.name], b"old")


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_process_that_dies_while_writing_leaves_the_old_file(path):
    save(fitted("learned"), path)
    old = path.read_bytes()
    script = """if True:
        import resource, signal, sys, jtree
        model = jtree.load(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        jtree.save(model, sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == old


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_links_and_permissions_stay(path):
    path.write_bytes(b"old")
    path.chmod(0o640)
    link = path.with_name("latest")
    link.symlink_to(path)
    save(fitted("learned"), link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert_same(load(path), fitted("learned"))


def test_bad_paths(path):
    with pytest.raises(ValueError, match="not a regular file"):
        save(fitted("learned"), path.parent)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        save(fitted("learned"), path / "model")
    with pytest.raises(FileNotFoundError):
        load(path)


# ---- Pickles and copies ----


def test_a_pickle_is_versioned_and_names_no_internal_class():
    model = fitted("surrogate")
    assert b"jtree.tree" not in (data := pickle.dumps(model))
    assert b"jtree.table" not in data
    with pytest.raises(ValueError, match="pickle has format version 3, which is newer"):
        DecisionTreeClassifier().__setstate__({**model.__getstate__(), "version": 3})


def test_a_parameter_that_is_newer_than_the_state_takes_its_default():
    state, model = fitted("learned").__getstate__(), object.__new__(DecisionTreeClassifier)
    del state["parameters"]["max_surrogates"]
    model.__setstate__(state)
    assert model.max_surrogates == 5


def test_a_state_in_the_other_byte_order():
    state, model = fitted("surrogate").__getstate__(), object.__new__(DecisionTreeClassifier)
    for name in "nodes", "values", "levels", "surrogates":
        state["tree"][name] = state["tree"][name].astype(state["tree"][name].dtype.newbyteorder())
    model.__setstate__(state)
    assert_same(model, fitted("surrogate"))


def test_an_unfitted_model_and_a_memory_mapped_one(path):
    assert_same(
        pickle.loads(pickle.dumps(ID3Classifier(min_gain=0.1))), ID3Classifier(min_gain=0.1)
    )
    joblib.dump(fitted("surrogate"), path)
    X, _ = mixed_table(1)
    assert_same(joblib.load(path, mmap_mode="r").predict(X), fitted("surrogate").predict(X))


def test_copies_share_the_tree_and_deep_ones_nothing_that_can_change():
    model = fitted("learned")
    shallow, deep = copy.copy(model), copy.deepcopy(model)
    assert shallow.tree_ is deep.tree_ is model.tree_
    assert shallow.classes_ is model.classes_ is not deep.classes_


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut([1, 7], [0, 5.5, 10]),
        pd.cut(pd.date_range("2024-01-01", periods=2, tz="Europe/Oslo"), 2),
        pd.Categorical(pd.date_range("2024-01-01", periods=2, freq="ns")),
        pd.Categorical(pd.to_timedelta([1, 2], "h")),
        pd.Categorical(pd.period_range("2024-01", periods=2, freq="M")),
    ],
)
def test_labels_of_pandas_types_come_back(round_trip, labels):
    model = DecisionTreeClassifier(class_weight={labels[0]: 2}).fit(X2, labels)
    assert_same(round_trip(model), model)
