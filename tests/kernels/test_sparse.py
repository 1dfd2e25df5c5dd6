"""Growth on lists of the unusual cells gives the dense table's tree, byte for byte."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import jtree
from jtree_kernels.cpu.sparse import growth, histogram, storage
from jtree_kernels.table.bin_maps import sampled_rows
from tests.support.tables import random_table, random_target, random_weights, sparse_growth


def slow(*case):
    return pytest.param(case, marks=pytest.mark.slow)


# Each case is compiled separately: criterion, weighted, missing, outputs.
CASES = [
    ("gini", False, "learned", 1),
    ("gini", True, "learned", 1),
    slow("squared_error", True, "fractional", 1),
    slow("gini", False, "surrogate", 1),
    slow("squared_error", True, "learned", 1),
    slow("entropy", False, "learned", 1),
    slow("error", True, "learned", 2),
    slow("poisson", False, "learned", 2),
]

options = st.fixed_dictionaries(
    {"n_jobs": st.sampled_from([1, 3]), "random_state": st.integers(0, 9)},
    optional={
        "max_depth": st.integers(1, 30),
        "min_samples_leaf": st.integers(1, 5),
        "min_weight_fraction_leaf": st.sampled_from([0.003, 0.05]),
        "min_impurity_decrease": st.just(0.0013),
        "max_leaf_nodes": st.integers(2, 40),
        "max_features": st.sampled_from([1, "sqrt", 0.5]),
        "splitter": st.sampled_from(["best", "random"]),
        "monotonic_cst": st.just(True),
    },
)


def mostly_zeros(rng, n_rows, n_features, missing):
    """Some columns are nearly empty, and a few are full."""
    X = random_table(rng, n_rows, n_features, missing)
    shares = rng.choice(
        [0, 0.01, 0.03, 0.1, 0.6, 1], n_features, p=[0.1, 0.3, 0.3, 0.2, 0.07, 0.03]
    )
    return np.where(rng.random(X.shape) < shares, X * rng.choice([-1, 1], n_features), 0)


def tree_bytes(model):
    trees = getattr(model, "estimators_", [model])
    return [array.tobytes() for each in trees for array in each.tree_.arrays]


def assert_grows_alike(model, X, y, weights=None, container=sparse.csr_array):
    with sparse_growth(False):
        expected = clone(model).fit(X, y, weights)
    with sparse_growth():
        found = clone(model).fit(container(X), y, weights)
    assert tree_bytes(found) == tree_bytes(expected)


def check_random_case(case, seed, options):
    criterion, weighted, missing, n_outputs = case
    rng, options = np.random.default_rng(seed), dict(options)
    n_rows, n_features = rng.integers(2, rng.choice([30, 400])), rng.integers(1, 90)
    X = mostly_zeros(rng, n_rows, n_features, rng.choice([0, 0.2]))
    if missing == "fractional":
        X[0, 0] = np.nan  # or else rows are not shared, which is another case
    y = random_target(rng, X, criterion, n_outputs)
    is_regression = criterion in ("squared_error", "poisson", "absolute_error")
    may_be_bound = missing == "learned" and n_outputs == 1 and (is_regression or len(set(y)) == 2)
    if options.pop("monotonic_cst", False) and may_be_bound:
        options["monotonic_cst"] = rng.integers(-1, 2, n_features)
    kind = jtree.DecisionTreeRegressor if is_regression else jtree.DecisionTreeClassifier
    model = kind(criterion=criterion, missing=missing, **options)
    power = 1 if is_regression else rng.choice([1, 4])  # uneven enough to need new scales
    weights = random_weights(rng, n_rows) ** power if weighted else None
    assert_grows_alike(model, X, y, weights, [sparse.csr_array, sparse.csc_matrix][seed % 2])
    X = np.where(X == 0, rng.choice([0, -0.3, 2, np.nan, np.inf], n_features), X)
    assert_grows_alike(model, X, y, weights, np.asarray)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
@settings(max_examples=40, phases=[Phase.generate])  # a seed cannot be shrunk
@given(seed=st.integers(0, 2**32), options=options)
def test_the_tree_is_the_dense_tables(case, seed, options):
    check_random_case(case, seed, options)


def words(n_rows, n_features, per_row, seed=0):
    """A few common words and many rare ones, and labels that the common ones bear on."""
    rng = np.random.default_rng(seed)
    columns = (n_features ** rng.random(n_rows * per_row)).astype(int)
    rows = np.arange(n_rows).repeat(per_row)
    X = sparse.csr_array((rng.integers(1, 9, len(rows)) / 8, (rows, columns)), (n_rows, n_features))
    return X, X @ rng.normal(size=n_features) + rng.normal(size=n_rows)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    "model",
    [
        jtree.DecisionTreeClassifier(),
        jtree.DecisionTreeClassifier(ccp_alpha="cv", cv=2, min_samples_leaf=2),
        jtree.RandomForestClassifier(3, random_state=0),
        jtree.ExtraTreesClassifier(3, random_state=0),
        pytest.param(jtree.ID3Classifier(criterion="gain_ratio"), marks=pytest.mark.slow),
        pytest.param(jtree.C45Classifier(), marks=pytest.mark.slow),
    ],
    ids=["tree", "cv", "forest", "extra", "ID3", "C4.5"],
)
def test_long_chains_give_the_dense_tables_model(model, n_classes):
    X, score = words(1500, 400, 4)
    assert_grows_alike(model, X.toarray(), np.floor(score / 2).astype(int) % n_classes)


def test_a_chain_goes_on_in_the_next_batch_when_the_room_is_used_up():
    X, score = words(500, 300, 3)
    with mock.patch.object(growth, "_MOST_NODES", 7):
        assert_grows_alike(jtree.DecisionTreeClassifier(), X.toarray(), score > 0)


def test_a_prepared_table_and_its_views_are_sorted_once():
    X, score = words(900, 300, 4)
    model, rows = jtree.DecisionTreeClassifier(), np.random.default_rng(0).permutation(900)[:600]
    with mock.patch.object(storage, "sort_cells", wraps=storage.sort_cells) as sort_cells:
        table = jtree.prepare(X)
        assert sort_cells.call_count == 1
        found = clone(model).fit(table[rows], score[rows] > 0)
        assert sort_cells.call_count == 1
    with sparse_growth(False):
        model.fit(X.toarray()[rows], score[rows] > 0)
    assert tree_bytes(found) == tree_bytes(model)
    assert_array_equal(found.predict(table[::2]), model.predict(X.toarray()[::2]))


@pytest.mark.parametrize("weighted", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_histograms_are_the_dense_tables(weighted):
    rng = np.random.default_rng(0)
    X = mostly_zeros(rng, 3000, 40, 0.2)
    arguments = rng.integers(0, 3, len(X)), rng.integers(0, 2, len(X))
    weights = random_weights(rng, len(X)) if weighted else None
    with mock.patch.object(histogram, "_BLOCK_CELLS", 7 * len(X)):
        found = jtree.histogram(sparse.csr_array(X), *arguments, weights)
    np.testing.assert_equal(dict(found), dict(jtree.histogram(X, *arguments, weights)))


@pytest.mark.slow
def test_split_scores_are_the_dense_tables():
    rng = np.random.default_rng(0)
    X = mostly_zeros(rng, 3000, 40, 0.2)
    y, weights = rng.integers(0, 3, len(X)), random_weights(rng, len(X)) / 3
    with sparse_growth(False):
        expected = jtree.split_scores(X, y, weights)
    np.testing.assert_equal(jtree.split_scores(sparse.csc_array(X), y, weights), expected)


def test_memory_follows_the_non_zeros():
    X, score = words(20_000, 200_000, 3)
    model = jtree.DecisionTreeClassifier(max_features="sqrt", random_state=0, n_jobs=1)
    model.fit(X[:50], score[:50] > 0)  # loads the kernels
    tracemalloc.start()
    model.fit(X, score > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6  # the dense table has 4e9 cells
    assert model.score(X, score > 0) > 0.95


def test_a_dense_table_of_mostly_zeros_takes_the_sparse_path_and_a_full_one_does_not():
    X, score = words(900, 300, 4)
    full = np.random.default_rng(0).random(X.shape)
    misleading = full.copy()
    misleading[sampled_rows(900)] = 0
    for table, n_sorted in (X.toarray() - 1, 1), (full, 0), (misleading, 0):
        with mock.patch.object(storage, "sort_cells", wraps=storage.sort_cells) as sort_cells:
            assert (
                jtree.DecisionTreeClassifier().fit(table, score > 0).score(table, score > 0) > 0.8
            )
        assert sort_cells.call_count == n_sorted


def test_what_needs_a_dense_table_is_refused_if_that_cannot_fit():
    X = sparse.coo_array(([1.0], ([0], [0])), shape=(10**6, 10**6))
    with pytest.raises(MemoryError, match=r"dense for criterion='absolute_error'.* 1,000\.0 GB"):
        jtree.DecisionTreeRegressor(criterion="absolute_error").fit(X, np.arange(10**6))
