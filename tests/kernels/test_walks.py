"""Every walk through packed trees finds the leaves that the plainest one does."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from jtree.ensembles.ensemble import Ensemble
from jtree.table.sparse import open_sparse
from jtree_kernels.contract import Draws, Table
from jtree_kernels.cpu.backend import CPU
from jtree_kernels.cpu.predict import forest, shortcuts, sweeps
from jtree_kernels.cpu.predict.sparse import SparsePlanner
from jtree_kernels.cpu.predict.transposing import rows_of
from jtree_kernels.trees.packed import locate_trees
from tests.support.made_up_trees import VALUES, leaves_by_hand, made_up_rows, made_up_tree
from tests.support.models import chain


def untidy_rows(X):
    """Each cell as two halves, and some stored zeros, in any order within a row."""
    rng = np.random.default_rng(0)
    rows, features = np.nonzero((X != 0) | (rng.random(X.shape) < 0.01))
    values = X[rows, features]
    halves = np.where(values / 2 * 2 == values, values / 2, 0)
    rows, features, values = np.tile(rows, 2), np.tile(features, 2), np.append(halves, values)
    values[len(halves) :][halves != 0] /= 2
    order = np.lexsort((rng.random(len(rows)), rows))
    starts = np.searchsorted(rows[order], np.arange(len(X) + 1))
    return sparse.csr_matrix((values[order], features[order], starts), X.shape)


LAYOUTS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "reversed": lambda X: X[::-1].copy()[::-1],
    "by column": np.asfortranarray,
    "columns": lambda X: tuple(X.T),
    "sparse": lambda X: open_sparse(sparse.csc_matrix(X)).grid,
    "untidy": lambda X: open_sparse(untidy_rows(X)).grid,
}


def table_of(X, layout):
    """And the values that it holds."""
    with np.errstate(over="ignore"):
        cells = LAYOUTS[layout](X)
    flags = np.zeros(X.shape[1], np.int32), np.zeros(X.shape[1], np.bool_)
    return Table(cells, *flags), cells if layout == "float32" else X


def taking(walk):
    """Sparse rows go in flocks or through tiles, whichever would be quicker."""
    n_steps = {"flocks": 1.0, "tiles": np.inf}[walk]
    return mock.patch.object(SparsePlanner, "_try_flocks", return_value=n_steps)


@contextmanager
def sweeping(is_expected=True):
    """Without waiting until the plan repays."""
    with (
        mock.patch.object(forest, "_STEPS_PER_PLANNED_NODE", 0),
        mock.patch.object(sweeps, "_sweep", wraps=sweeps._sweep) as swept,
    ):
        yield
    assert swept.called == is_expected


def assert_right(trees, X, layout, baseline=None):
    (table, X), ensemble = table_of(X, layout), Ensemble(trees, baseline)
    leaves = np.column_stack([leaves_by_hand(tree, X) for tree in trees])
    width = trees[0].n_values
    total = np.zeros((len(X), width)) if baseline is None else np.tile(baseline, (len(X), 1))
    for number, tree in enumerate(trees):
        total[:, number * width % total.shape[1] :][:, :width] += tree.value[leaves[:, number], 0]
    for n_threads in 1, 3:
        np.testing.assert_array_equal(ensemble.leaves(table, n_threads), leaves)
        np.testing.assert_array_equal(
            ensemble.raw(table, n_threads), total / len(trees) if baseline is None else total
        )


@pytest.mark.parametrize("n_rows", [1, 7, 261, 1001])
@pytest.mark.parametrize("n_trees", [1, 12])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_thresholds(layout, n_trees, n_rows):
    rng = np.random.default_rng(n_rows)
    trees = [made_up_tree(rng, rng.choice([0, 3, 200]), [0] * 9, 4) for _ in range(n_trees)]
    for gaps in 0, 0.2:
        assert_right(trees, made_up_rows(rng, n_rows, [0] * 9, gaps), layout)


@pytest.mark.parametrize("n_rows", [1, 700])
@pytest.mark.parametrize("n_trees", [1, 9])
@pytest.mark.parametrize("n_levels", [[0, 4, 63], [0, 4, 64, 300]])
def test_subsets_with_new_levels(n_levels, n_trees, n_rows):
    rng = np.random.default_rng(n_trees)
    trees = [made_up_tree(rng, 100, n_levels) for _ in range(n_trees)]
    assert_right(trees, made_up_rows(rng, n_rows, n_levels), "columns")


def test_wide_rows():
    rng, n_levels = np.random.default_rng(0), [0] * 100
    assert_right([made_up_tree(rng, 200, n_levels)], made_up_rows(rng, 500, n_levels), "float64")


@pytest.mark.parametrize(("n_trees", "n_levels"), [(2, [0] * 4), (7, [0, 20, 200])])
def test_many_rows_add_the_leaves_values_from_a_list(n_trees, n_levels):
    rng = np.random.default_rng(0)
    trees = [made_up_tree(rng, 300 + number, n_levels, 3) for number in range(n_trees)]
    X = made_up_rows(rng, 6001, n_levels)
    with mock.patch.object(forest, "_add_listed", wraps=forest._add_listed) as listing:
        assert_right(trees, X, "float64")
    assert listing.called


def test_each_tree_adds_to_its_own_score_in_order():
    rng = np.random.default_rng(0)
    trees = [made_up_tree(rng, 700, [0] * 4) for _ in range(24)]
    assert_right(trees, made_up_rows(rng, 3000, [0] * 4), "float64", np.array([1e9, 0.1, -3]))


@pytest.mark.parametrize("layout", ["float64", "sparse"])
@pytest.mark.parametrize("n_trees", [1, 3])
@pytest.mark.parametrize("n_features", [12, 300])
def test_rows_leap_along_very_deep_trees(n_features, n_trees, layout):
    rng, n_levels = np.random.default_rng(n_trees), [0] * n_features
    values = np.concatenate([VALUES, rng.normal(size=200)])
    trees = [made_up_tree(rng, 1000, n_levels, 2, 0.995, values) for _ in range(n_trees)]
    X = made_up_rows(rng, 2000, n_levels, 0.1, values)
    X[rng.random(X.shape) > 2 / n_features] = 0
    with (
        mock.patch.object(shortcuts, "walk_spines", wraps=shortcuts.walk_spines) as leaping,
        taking("tiles"),
    ):
        assert_right(trees, X, layout)
    assert leaping.called


def test_a_long_run_on_one_feature_is_searched():
    tree, X = chain(1000)[0].tree_, np.append(np.arange(-1, 1002, 0.25), np.nan)[:, None]
    with mock.patch.object(shortcuts, "_walk_balanced", wraps=shortcuts._walk_balanced) as search:
        assert_right([tree], X, "float64")
        assert_right([tree] * 3, X, "float64")
    assert search.called


@pytest.mark.parametrize("walk", ["flocks", "tiles"])
@pytest.mark.parametrize("layout", ["sparse", "untidy"])
@pytest.mark.parametrize(
    ("n_features", "density", "lopsided"), [(5, 0.6, 0), (150, 0.9, 0.5), (3000, 0.002, 0.98)]
)
def test_sparse_rows(n_features, density, lopsided, layout, walk):
    rng, n_levels = np.random.default_rng(0), [0] * n_features
    trees = [made_up_tree(rng, n, n_levels, 3, lopsided) for n in (300, 0, 1, 40, 300)]
    X = made_up_rows(rng, 1100, n_levels)
    X[3:][rng.random(X[3:].shape) > density] = 0
    with taking(walk):
        assert_right(trees, X, layout)


@pytest.mark.parametrize(("density", "walk"), [(0.002, "walk_flocks"), (0.9, "walk_lanes")])
def test_sparse_rows_go_in_flocks_unless_they_store_what_is_tested(density, walk):
    rng, n_levels = np.random.default_rng(0), [0] * 200
    X = rng.normal(size=(2000, 200)) * (rng.random((2000, 200)) < density)
    trees = [made_up_tree(rng, 100, n_levels).smallest for _ in range(10)]
    planner, cells = SparsePlanner(trees, locate_trees(trees)), table_of(X, "untidy")[0].cells
    assert planner.reading(cells, 1).walk.__name__ == walk


@pytest.mark.parametrize("walk", ["flocks", "tiles"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [-1, 2000])
def test_an_index_outside_a_sparse_table_is_refused(index, kind, walk):
    X, tree = kind(np.ones((2000, 3))), made_up_tree(np.random.default_rng(0), 50, [0] * 3)
    X.indices[-1] = index
    with taking(walk), pytest.raises(ValueError, match="damaged sparse matrix"):
        Ensemble([tree]).leaves(Table.of_numbers(open_sparse(X).grid), 2)


def test_columns_become_rows_on_several_threads():
    X = sparse.random_array((700, 400), density=0.9, format="csc", rng=np.random.default_rng(0))
    features = np.arange(1, 400, dtype=np.int32)
    rows = rows_of(open_sparse(X).grid.lines, features, 700, 3)
    found = sparse.csr_array((rows.values, rows.indices, rows.starts), X.shape).toarray()
    np.testing.assert_array_equal(found, X.toarray() * (np.arange(400) > 0))


def test_a_run_that_subsets_and_other_features_interrupt_is_balanced():
    rng, n_levels = np.random.default_rng(0), [0, 0, 5]
    for _ in range(20):
        tree, X = made_up_tree(rng, 200, n_levels), made_up_rows(rng, 300, n_levels)
        nodes, origins, _ = shortcuts.balance(tree.smallest.nodes)
        found = CPU.forest([tree.smallest._replace(nodes=nodes)], 1).leaves(
            table_of(X, "columns")[0], 1
        )
        np.testing.assert_array_equal(origins[found[:, 0]], leaves_by_hand(tree, X))


@pytest.mark.parametrize("layout", ["float32", "columns", "sparse"])
@pytest.mark.parametrize(
    ("n_splits", "n_values", "width"), [(30, 0, 1), (255, 700, 1), (255, 0, 2), (30, 0, 9)]
)
def test_many_small_trees_are_swept(n_splits, n_values, width, layout):
    rng, n_levels = np.random.default_rng(0), [0, 0, 0] + [2, 30, 63] * (layout == "columns")
    values = np.concatenate([VALUES, rng.normal(size=n_values).astype(np.float32)])
    sizes = [0, 1, *[n_splits] * 10]
    trees = [made_up_tree(rng, size, n_levels, width, 0.3, values) for size in sizes] * 5
    with sweeping():
        X = made_up_rows(rng, 1501, n_levels, 0.1, values)
        assert_right(trees, X, layout, np.array([1e9, 0.1, -3]) if width == 1 else None)


def test_sweeps_are_planned_once_walks_have_cost_as_much():
    rng = np.random.default_rng(0)
    ensemble = Ensemble([made_up_tree(rng, 200, [0] * 3, 2) for _ in range(20)])
    table = table_of(made_up_rows(rng, 600, [0] * 3), "float64")[0]
    with mock.patch.object(sweeps, "_sweep", wraps=sweeps._sweep) as swept:
        walked = ensemble.raw(table, 1)
        assert not swept.called
        np.testing.assert_array_equal([ensemble.raw(table, 1) for _ in range(9)], [walked] * 9)
        assert swept.called


@pytest.mark.parametrize(
    ("layout", "walk"), [("float64", "tiles"), ("sparse", "tiles"), ("sparse", "flocks")]
)
@pytest.mark.parametrize(
    ("n_features", "lopsided", "n_splits", "width"),
    [
        (4, 0, 260, 3),
        (4, 0, 260, 2),
        (1, 1, 260, 3),
        (4, 1, 260, 3),
        (2, 0.5, 40, 1),
        (2, 0.5, 40, 5),
    ],
)
def test_out_of_bag_sums(n_features, lopsided, n_splits, width, layout, walk):
    rng = np.random.default_rng(0)
    trees = [made_up_tree(rng, n_splits, [0] * n_features, width, lopsided) for _ in range(7)]
    table, X = table_of(made_up_rows(rng, 1299, [0] * n_features), layout)
    counts = rng.poisson(1, (7, 1299))
    values = [tree.value[leaves_by_hand(tree, X), 0] for tree in trees]
    expected = sum(
        np.where(own[:, None], 0, each) for own, each in zip(counts, values, strict=True)
    )
    for stored in [tree.smallest for tree in trees], [tree.arrays for tree in trees]:
        with (
            taking(walk),
            sweeping(n_splits < 256 and stored[0] is trees[0].smallest),
            mock.patch.object(forest.PackedForest, "_repays_listing", return_value=width == 3),
        ):
            total, n_trees = CPU.forest(stored, 1).out_of_bag(
                table, Draws(range(7), counts.__getitem__, len(counts[0])), 2
            )
        np.testing.assert_array_equal(total, expected)
        np.testing.assert_array_equal(n_trees, (counts == 0).sum(axis=0))
