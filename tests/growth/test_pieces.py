"""The limit on the pieces that gaps make of ID3's rows."""

from functools import partial
from unittest import mock

import numpy as np
import pytest

from jtree import ID3Classifier
from jtree.growth import pieces

ID3 = partial(ID3Classifier, categorical_features=[0])


def with_gaps(n_rows, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    X[:, 0], y = X[:, 0] > 0, X[:, 1] + rng.normal(size=n_rows) > 0
    X[rng.random(X.shape) < share] = np.nan
    return X, y


def test_a_full_tree_on_many_gaps_is_refused_and_a_limited_one_is_not():
    X, y = with_gaps(2_000_000, 0.4)
    with pytest.raises(ValueError, match=r"too many gaps .* 2,000,000 rows.*Set max_depth"):
        ID3().fit(X, y)
    assert ID3(min_gain=0.02).fit(X, y).get_depth() > 0


def test_the_trial_trees_foresee_the_number_of_pieces():
    X, y = with_gaps(4000, 0.4)
    model = ID3().fit(X, y)
    n_pieces = 10 * model.decision_path(X[::10])[:, model.tree_.is_leaf].nnz
    with mock.patch.multiple(pieces, _FEWEST_ROWS=0, MOST_PER_ROW=0, _TRIAL_ROWS=(128, 1024)):
        with mock.patch.object(pieces, "MOST_PIECES", 2 * n_pieces):
            ID3().fit(X, y)
        with mock.patch.object(pieces, "MOST_PIECES", n_pieces // 2), pytest.raises(ValueError):
            ID3().fit(X, y)
