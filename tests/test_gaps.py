"""Which columns a model remembers as having had gaps."""

import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import jtree
from jtree import gaps
from jtree.gaps import columns_with_gaps
from jtree.stored_rows import StoredRows
from jtree_kernels.contract import Table
from tests.support.models import mixed_table


@given(st.sampled_from([(1, 1), (7, 3), (1500, 3), (5000, 3), (9, 3000)]), st.data())
def test_a_single_gap_is_found_in_any_cell_and_layout(shape, data):
    cells = np.ones(
        shape, data.draw(st.sampled_from(["f4", "f8"])), data.draw(st.sampled_from("CF"))
    )
    cells[0] = -np.inf
    row, column = (data.draw(st.integers(0, n - 1) | st.just(n - 1)) for n in shape)
    cells[row, column] = np.nan
    assert columns_with_gaps(StoredRows.of(Table.of_numbers(cells), "cpu"), 1) == (column,)


def test_a_sparse_table():
    X = sparse.csr_matrix([[0, 1, 0], [2, 0, np.nan], [0, 0, 0]])
    assert jtree.DecisionTreeRegressor().fit(X, [0, 1, 2]).schema_.with_gaps == (2,)


def test_threads_each_look_at_a_part():
    cells = np.zeros((400_000, 8), np.float32)
    cells[[0, 200_000, -1], [1, 4, 6]] = np.nan
    assert columns_with_gaps(StoredRows.of(Table.of_numbers(cells), "cpu"), 2) == (1, 4, 6)


@pytest.mark.parametrize("column", range(8))
def test_every_kind_of_column_and_a_view_of_rows(column):
    X, score = mixed_table(gaps=0)
    X.iloc[5, column] = None
    tree, table = jtree.DecisionTreeRegressor(max_depth=1), jtree.prepare(X)
    assert pickle.loads(pickle.dumps(tree.fit(X, score))).schema_.with_gaps == (column,)
    assert tree.fit(table[:9], score[:9]).schema_.with_gaps == (column,)
    assert tree.fit(table[9:], score[9:]).schema_.with_gaps == ()


@pytest.mark.parametrize("row", [0, 3000, 20_002])
def test_a_tree_learns_of_gaps_from_its_binning(row):
    X = np.random.default_rng(0).normal(size=(20_003, 5))
    X[:, 2:] = X[:, 2:].round() * [1, 0.1, 1]  # listed, as whole numbers or not
    X[row, [1, 2, 3]] = np.nan
    with mock.patch.object(gaps, "_has_gaps", side_effect=AssertionError):
        model = jtree.DecisionTreeClassifier(max_depth=1).fit(X, X[:, 0] > 0)
    assert model.schema_.with_gaps == (1, 2, 3)
