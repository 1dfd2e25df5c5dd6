"""Trees that grow in the same batches are those that would grow alone."""

from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone

import jtree
from jtree_kernels.cpu import growth
from jtree_kernels.trees import assembly
from tests.support.tables import assert_same_tree, histograms_above, random_table

FORESTS = {
    "bootstrap": jtree.RandomForestClassifier(9),
    "limits by weight": jtree.RandomForestClassifier(
        6, min_weight_fraction_leaf=0.04, min_impurity_decrease=0.002, max_samples=128
    ),
    "some samples have no repeats": jtree.RandomForestClassifier(12, max_samples=20),
    "no bootstrap": jtree.RandomForestClassifier(7, bootstrap=False),
    "pruned": jtree.RandomForestClassifier(5, ccp_alpha=0.01),
}


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("forest", FORESTS.values(), ids=FORESTS)
def test_a_grove_has_the_trees_that_would_grow_alone(forest, n_jobs):
    rng = np.random.default_rng(0)
    X, y = random_table(rng, 400, 6, missing=0.1), rng.integers(0, 3, 400)
    rows = rng.permutation(len(X))[:300]
    forest = clone(forest).set_params(random_state=0, n_jobs=n_jobs)
    with mock.patch.object(growth.CpuTrainer, "grove_size", return_value=0):
        expected = clone(forest).fit(X[rows], y[rows])
    found = [clone(forest).fit(jtree.prepare(X)[rows], y[rows])]
    with histograms_above(2), mock.patch.object(assembly, "_BYTES_AT_ONCE", 50_000):
        found.append(clone(forest).fit(X[rows], y[rows]))
    for each in found:
        for pair in zip(each.estimators_, expected.estimators_, strict=True):
            assert_same_tree(*pair)
