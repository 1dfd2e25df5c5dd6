"""A forest's trees grow together, from bootstraps that the device draws."""

from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone

from jtree import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor, prepare
from jtree_kernels.cuda.runtime import limits, memory
from tests.cuda.test_parity import assert_same_bits, normal_table
from tests.support.emulator import emulated_gpus
from tests.support.emulator.fixtures import cupy, emulated, steered  # noqa: F401

RNG, X, SCORE = normal_table(150, 5)
X[::6, 1] = np.nan
X[:, 4] = RNG.integers(0, 5, len(X))
Y = np.digitize(SCORE, [-0.5, 1])


def check_forest(forest, X=X, y=Y, on_gpu=X, weights=None):
    forest.set_params(random_state=0)
    expected = clone(forest).fit(X, y, weights)
    found = clone(forest).set_params(device="cuda").fit(on_gpu, y, weights)
    for ours, theirs in zip(found.estimators_, expected.estimators_, strict=True):
        assert_same_bits(ours, theirs)


FORESTS = {
    "bootstrap": RandomForestClassifier(5),
    "limits by weight": RandomForestClassifier(
        3, min_weight_fraction_leaf=0.04, min_impurity_decrease=0.002, max_samples=128
    ),
    "some samples have no repeats": RandomForestClassifier(8, max_samples=14),
    "levels": RandomForestClassifier(3, categorical_features=[4]),
    "no bootstrap": ExtraTreesRegressor(3, max_depth=6),
    "pruned": RandomForestClassifier(2, ccp_alpha=0.01),
    "surrogates": pytest.param(
        RandomForestClassifier(3, missing="surrogate", categorical_features=[4], max_depth=4),
        marks=pytest.mark.slow,
    ),
    "shared rows": RandomForestRegressor(3, missing="fractional", max_depth=4),
}


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("forest", FORESTS.values(), ids=FORESTS)
@pytest.mark.parametrize("small_node", [None, 25], ids=["small roots", "large roots"])
def test_a_grove_has_the_trees_that_would_grow_alone(forest, small_node):
    with steered(small_node=small_node), mock.patch.object(memory, "PINNED_CHUNK", 4000):
        check_forest(forest)


@pytest.mark.usefixtures("cupy")
def test_several_groves_in_batches_of_bounded_size():
    with steered(25, 20_000, 40), mock.patch.object(limits, "GROVE_ENTRIES", 2 * len(X)):
        check_forest(RandomForestClassifier(5))
        check_forest(RandomForestClassifier(3, bootstrap=False), weights=np.arange(len(X)) % 3)


@pytest.mark.usefixtures("cupy")
def test_bootstraps_follow_the_order_of_a_view():
    rows = np.random.default_rng(0).permutation(len(X))[:90]
    check_forest(RandomForestClassifier(3), X[rows], Y[rows], prepare(X, device="cuda")[rows])


@emulated
def test_more_trees_take_no_more_launches_and_send_no_rows():
    counts = []
    for n_trees in (2, 12):
        with emulated_gpus() as machine, steered(small_node=40):
            RandomForestClassifier(n_trees, max_depth=2, random_state=0, device="cuda").fit(X, Y)
        counts.append(machine.counts)
    assert counts[1]["launches"] <= counts[0]["launches"] + 8  # some depth may gain small nodes
    assert machine.launched["count_draws"] == machine.launched["open_drawn_entries"] == 1
    assert counts[1]["bytes up"] - counts[0]["bytes up"] < 10 * 2000  # a few records per node
