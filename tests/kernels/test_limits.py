"""Growth that cannot end well ends early, with an error."""

from unittest import mock

import numpy as np
import pytest

import jtree
from jtree.growth import room
from jtree_kernels.cpu import growth
from jtree_kernels.cpu.rows.dense import DenseRows
from jtree_kernels.runtime import memory
from tests.support.tables import histograms_above


def identifiers():
    """Every split has 20,000 branches, and nearly every node of three rows is split."""
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(60_000) // 3, rng.permutation(60_000) // 3]
    return jtree.ID3Classifier(categorical_features=[0, 1], n_jobs=2), X, rng.integers(0, 2, 60_000)


def many_classes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60_000, 2)), rng.integers(0, 2000, 60_000)
    return jtree.DecisionTreeClassifier(n_jobs=2), X, y


@pytest.mark.parametrize(
    ("case", "small_node"), [(identifiers, 2048), (identifiers, 0), (many_classes, 2048)]
)
def test_a_tree_that_outruns_the_memory_is_refused_before_it_has_filled_it(case, small_node):
    (model, X, y), free, sizes = case(), 200e6, []
    add = room.TreeRoom.add

    def counted(self, n_nodes):
        sizes.append(n_nodes * (64 + 8 * (y.max() + 1)))
        add(self, n_nodes)

    with (
        mock.patch.object(memory, "available_memory", return_value=free),
        mock.patch.object(room.TreeRoom, "add", counted),
        mock.patch.object(growth, "SMALL_NODE", small_node),
        pytest.raises(MemoryError, match="Lower max_depth"),
    ):
        model.fit(X, y)
    assert 0 < sum(sizes) < free


def test_a_column_that_changes_between_search_and_placing_ends_the_fit():
    X = np.random.default_rng(0).normal(size=(30_000, 1))
    y, place = X[:, 0] > 0.3, DenseRows.place  # rows that share the cut's code are read again

    def rewritten(*arguments):
        X[:] = np.nan
        return place(*arguments)

    with (
        histograms_above(1),
        mock.patch.object(DenseRows, "place", rewritten),
        pytest.raises(RuntimeError, match="changed during the fit"),
    ):
        jtree.DecisionTreeClassifier().fit(X, y)
