"""Tables as Dask really loads them, and what is refused."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import jtree
from jtree import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from jtree.distributed import workers
from tests.support.models import mixed_table
from tests.support.partitions import assert_same_model, cut, frame_of, small_workers

X, SCORE = mixed_table()
TABLE = X.assign(label=np.where(SCORE > 4, "high", "low"), unused=0.5)
FEATURES = list(X.columns)


@pytest.fixture(autouse=True)
def no_client():
    with small_workers(20_000):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for number in range(8):
        part = TABLE[50 * number : 50 * (number + 1)]
        part.to_parquet(folder / f"{number}.parquet", index=False)
        part.to_csv(folder / f"{number}.csv", index=False)
    return folder


def check(X, y, **parameters):
    model = DecisionTreeClassifier(max_depth=4, **parameters)
    ours = DecisionTreeClassifier(max_depth=4, **parameters).fit(X, y)
    together = dask.compute(X, y) if isinstance(X, dd.DataFrame) else (X.compute(), y.compute())
    assert_same_model(ours, model.fit(*together))
    return ours


CHANGES = {
    "as it is": lambda table: table,
    "empty partitions": lambda table: table[table["price"] > 1.7],
    "unknown categories": lambda table: table.astype({"colour": "category", "label": "category"}),
    "sorted": lambda table: table.sort_values("day"),
    "merged": lambda table: table.merge(table[["colour"]].drop_duplicates(), broadcast=False),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_parquet(folder, change):
    table = change(dd.read_parquet(folder))
    check(table[FEATURES], table["label"])


def test_csv(folder):
    table = dd.read_csv(folder / "*.csv")
    kinds = [each.kind for each in check(table[FEATURES], table["label"]).schema_.features]
    assert kinds[4:] == ["category", "category", "date", "datetime"]


def test_x_and_y_that_the_optimiser_partitions_differently(folder):
    table = dd.read_parquet(folder)
    numbers, label = table[["price", "small"]], table["price"] > 0
    array = table[["price", "small", "unused"] * 3].to_dask_array()[:, :2]  # of unknown lengths
    assert table[FEATURES].optimize().npartitions != label.optimize().npartitions
    for X in (table[FEATURES], numbers, array):
        assert check(X, label).get_n_leaves() == 2


def test_each_partition_is_computed_once():
    calls = []
    table = cut(TABLE, [100, 300])
    table = table.map_partitions(lambda part: calls.append(len(part)) or part, meta=table._meta)
    DecisionTreeClassifier().fit(table[FEATURES], table["label"], table["unused"])
    assert sorted(calls) == [100, 100, 200]


DAYS = pd.date_range("2020-01-01", periods=1200).strftime("%Y-%m-%d").tolist()
COLUMNS = {
    "integers and floats": ([1, 2, 3], [0.5, np.nan, 2.0], "number"),
    "nullable in one": (pd.array([1, None, 3], "Int8"), pd.array([-128, 2, 5], "Int8"), "number"),
    "booleans and nothing": ([True, False, True], [np.nan] * 3, "boolean"),
    "booleans and numbers": ([True, False, True], [0.5, 2, 3], "number"),
    "nothing and text": ([np.nan] * 3, ["a", "b", "a"], "category"),
    "numbers and text": ([7, 8, 9], ["7", "x", "y"], "category"),
    "nothing at all": ([np.nan] * 3, [None] * 3, "number"),
    "own categories": (pd.Categorical(["b", "c"]), pd.Categorical(["a", "b"]), "category"),
    "days and hours": (DAYS, [*DAYS, "2021-01-01 12:00:00"], "datetime"),
    "days and text": (DAYS, [f"day {day}" for day in DAYS], "category"),
    "two units": (
        np.array([1, 2], "M8[D]").astype("M8[s]"),
        np.array([0, 5], "M8[ns]"),
        "datetime",
    ),
}


@pytest.mark.parametrize(("first", "second", "kind"), COLUMNS.values(), ids=COLUMNS)
def test_a_column_whose_type_differs_between_partitions(first, second, kind):
    levels = [pd.DataFrame({"x": each, "colour": "red"}) for each in (first, second)]
    labels = [pd.Series(np.arange(len(each)) % 2 + k) for k, each in enumerate((first, second))]
    assert check(frame_of(levels), frame_of(labels)).schema_.features[0].kind == kind


def test_codes_that_are_listed_as_categorical():
    cells = np.random.default_rng(0).integers(0, 6, (90, 2))
    cells = cells[cells[:, 0].argsort()]
    X, y = da.from_array(cells, (40, 1)), cut(cells[:, 0] % 2, [5])
    assert check(X, y, categorical_features=[0]).get_n_leaves() == 2


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pytest.importorskip("polars").Series])
def test_y_and_weights_in_memory(kind):
    y, model = kind(TABLE["label"].tolist()), DecisionTreeClassifier(max_depth=3)
    ours = DecisionTreeClassifier(max_depth=3).fit(cut(X, [7, 200]), y, 2.5)
    assert_same_model(ours, model.fit(X, y, 2.5))
    assert ours.classes_.dtype == model.classes_.dtype


def test_results_spill_to_disk_without_a_client(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "available_memory", lambda: 60_000)
    sizes, close = [], workers.Threads.close
    monkeypatch.setattr(
        workers.Threads, "close", lambda self: (sizes.append(len(self._buffer.slow)), close(self))
    )
    with dask.config.set({"temporary-directory": str(tmp_path), "scheduler": "threads"}):
        check(cut(X, range(40, 400, 40)), cut(TABLE["label"], [9]), n_jobs=2)
    assert sizes[0] > 0 and not list(tmp_path.iterdir())


def test_rows_that_may_not_belong_together_are_refused(folder):
    table, model = dd.read_parquet(folder), DecisionTreeClassifier()
    with pytest.raises(ValueError, match=r"y has 400 rows, but X has \d+"):
        model.fit(table[table["price"] > 0][FEATURES], table["label"])
    first, last = (table.map_partitions(lambda part, k=k: part[k : k + 49]) for k in (0, 1))
    with pytest.raises(ValueError, match="X and y have different indexes"):
        model.fit(first[FEATURES], last["label"])
    shuffled = table.shuffle("unused")
    for X, y in (
        (shuffled[["price"]].to_dask_array(), shuffled["label"]),
        (shuffled[["price"]], shuffled["label"].compute()),
    ):
        with pytest.raises(ValueError, match="X and y do not come from the same run of a shuffle"):
            model.fit(X, y)


def test_an_error_names_its_partition():
    score = pd.Series(SCORE).mask(np.arange(400) == 205)
    with pytest.raises(ValueError, match=r"In partition 2: Input y contains NaN.* position 5"):
        DecisionTreeRegressor().fit(cut(X, [0, 200]), cut(score, [0, 200]))
    with pytest.raises(ValueError, match=r"Partition 1 of X has the columns \['b'\]"):
        DecisionTreeRegressor().fit(frame_of([pd.DataFrame({c: [1]}) for c in "ab"]), [1, 2])
    numbers = pd.DataFrame({"x": [*map(str, range(30)), "?"]})
    with pytest.raises(ValueError, match=r"Column 'x' of X is text, such as '\?'"):
        DecisionTreeRegressor().fit(cut(numbers, range(3, 30, 3)), range(31))
    with pytest.raises(TypeError, match="y must be a Dask DataFrame or Array, not Delayed"):
        DecisionTreeRegressor().fit(cut(X, [9]), dask.delayed(SCORE))
    with pytest.raises(ValueError, match="X has 0 sample"):
        DecisionTreeRegressor().fit(cut(X[:0], [0]), [])
    with pytest.raises(ValueError, match="at least one non-zero"):
        DecisionTreeRegressor().fit(cut(X, [9]), SCORE, 0)
    with pytest.raises(ValueError, match="negative which is not allowed for Poisson"):
        DecisionTreeRegressor(criterion="poisson").fit(cut(X, [9]), SCORE - 3)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (DecisionTreeRegressor(criterion="absolute_error"), "absolute_error"),
        (DecisionTreeClassifier(missing="surrogate"), "surrogate"),
        (DecisionTreeClassifier(ccp_alpha="cv"), "ccp_alpha"),
        (DecisionTreeRegressor(ccp_risk="error", criterion="poisson"), "ccp_risk"),
        (RandomForestClassifier(missing="fractional"), "fractional"),
        (RandomForestClassifier(oob_score=True), "oob_score"),
        (jtree.ID3Classifier(), "ID3Classifier"),
        (jtree.C45Classifier(), "C45Classifier"),
        (jtree.HistGradientBoostingRegressor(), "HistGradientBoostingRegressor"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(model, name):
    with pytest.raises(TypeError, match=rf"{name}.* cannot train on .*\.compute\(\)"):
        model.fit(da.ones((4, 2)), da.ones(4))


@pytest.mark.parametrize("is_frame", [True, False])
def test_predictions_are_lazy_and_equal(is_frame):
    table = X if is_frame else X[["price", "small"]].to_numpy()
    lazy, labels = cut(table, [0, 100, 100]), TABLE["label"].to_numpy()
    classifier = DecisionTreeClassifier(max_depth=3).fit(table, labels)
    regressor = DecisionTreeRegressor(max_depth=3).fit(table, SCORE)
    methods = classifier.predict_proba, classifier.predict_log_proba, classifier.predict
    for method in (*methods, regressor.predict):
        answer = method(lazy)
        assert isinstance(answer, (dd.Series, dd.DataFrame) if is_frame else da.Array)
        np.testing.assert_array_equal(computed := answer.compute(), method(table))
        assert getattr(answer, "dtype", None) == getattr(computed, "dtype", None)
    weights = np.arange(400) // 150  # all 0 in a partition
    for model, y in ((classifier, labels), (regressor, SCORE), (regressor, np.full(400, 0.1))):
        for w in (None, weights):
            expected = model.score(table, y, w) if y[0] != 0.1 else 0
            assert model.score(lazy, cut(y, [3]), w) == pytest.approx(expected, abs=1e-12)


def test_a_lazy_prediction_keeps_its_index_its_classes_and_its_model():
    model, lazy = DecisionTreeClassifier(max_depth=2).fit(X, TABLE["label"]), cut(X[::-1], [50])
    expected, shares = model.predict_proba(X[::-1]), model.predict_proba(lazy)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[FEATURES[::-1]])
    model.fit(X, SCORE > 5)
    pd.testing.assert_frame_equal(
        shares.compute(), pd.DataFrame(expected, X.index[::-1], ["high", "low"])
    )


def test_importing_jtree_does_not_import_dask():
    code = "import sys, jtree; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
