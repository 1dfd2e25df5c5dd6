"""A GPU boosts to the CPU's bits."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from jtree_kernels.cuda.boosting import growth
from jtree_kernels.rule.boosting.records import BEST_CUT, GROWN
from tests.support.boosting import (
    LOSSES,
    assert_same_model,
    booster,
    exact_splits_by,
    few_values,
    random_case,
)
from tests.support.emulator import emulated_gpus
from tests.support.emulator.fixtures import cupy, emulated  # noqa: F401


def check_parity(model, *arguments, **options):
    on_cpu = clone(model).fit(*arguments, **options)
    on_gpu = clone(model).set_params(device="cuda").fit(*arguments, **options)
    assert on_gpu.device_.startswith("cuda")
    assert_same_model(on_gpu, on_cpu)


def check_random_case(seed, n_rows):
    model, arguments = random_case(seed, n_rows, 7)
    with mock.patch.multiple(growth, TRIED_PER_SPLIT=seed % 3, LEAST_PIECE=50):
        check_parity(model, *arguments)


@pytest.mark.usefixtures("cupy")
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), n_rows=st.sampled_from([40, 200, 1100]))
def test_random_options_and_awkward_tables(seed, n_rows):
    check_random_case(seed, n_rows)


@pytest.mark.slow
@pytest.mark.usefixtures("cupy")
def test_many_more_of_them():
    for seed in range(60):
        check_random_case(seed, 30 + 11 * seed)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(loss):
    X, y = few_values(loss, 600, n_features=3)
    check_parity(booster(loss, max_iter=2, max_leaf_nodes=3, early_stopping=True), X, y)


@pytest.mark.usefixtures("cupy")
def test_equal_gains_are_ranked_alike():
    X = np.indices([2] * 5).reshape(5, -1).T
    model = booster(max_iter=1, min_samples_leaf=1)
    for weights in [16, 8, 4, 2, 1], [1, 1, 1, 1, 1]:
        for n_leaves in 3, 6, 11:
            y = X @ weights + 3 * (X[:, 1] ^ X[:, 2])
            check_parity(model.set_params(max_leaf_nodes=n_leaves), X, y)


@pytest.mark.usefixtures("cupy")
def test_more_features_than_fit_shared_memory():
    X = np.random.default_rng(0).normal(size=(400, 43))
    check_parity(booster(max_iter=1, max_leaf_nodes=3), X, X[:, 42] + X[:, 17] + X[:, 0])


@pytest.mark.usefixtures("cupy")
def test_text_with_held_out_gaps_and_sparse_tables():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 300, 1500)
    X = pd.DataFrame({"many": level, "few": level % 3}).map("level {}".format)
    y, X_val = np.sin(level) + rng.normal(size=1500), X[:60].mask(rng.random((60, 2)) < 0.5)
    model = booster(max_iter=2, max_leaf_nodes=4)
    check_parity(model, X, y, X_val=X_val, y_val=y[:60])
    check_parity(model, sparse.csr_array(np.eye(3)[level % 3]), y)


def test_a_loss_function_gets_device_arrays(cupy):  # noqa: F811
    X, y = few_values("squared_error", 300, n_features=3)
    seen = set()

    def squared(targets, raw):
        seen.update({type(targets), type(raw)})
        return np.subtract(raw, targets), 1.0

    on_gpu = booster(squared, max_iter=2, max_leaf_nodes=3).fit(cupy.asarray(X), cupy.asarray(y))
    assert seen == {cupy.ndarray}
    assert_same_model(on_gpu, clone(on_gpu).fit(X, y))


@pytest.mark.slow
@pytest.mark.usefixtures("cupy")
def test_exact_splits_by_the_grower_of_trees():
    X, y = few_values("poisson", 200)
    with exact_splits_by("trees"):
        check_parity(booster("poisson", max_iter=2, max_leaf_nodes=4, max_bins=None), X, y)
        with pytest.raises(ValueError, match="l2_regularization works only with device='cpu'"):
            booster(max_bins=None, l2_regularization=1, device="cuda").fit(X, y)


def test_exact_splits_among_more_values_than_a_byte_holds(cupy):  # noqa: F811
    X, y = few_values("poisson", 700, n_features=3, missing=0.1)
    X += np.random.default_rng(0).random(X.shape)
    model = booster("poisson", max_iter=2, max_leaf_nodes=5, max_bins=None, l2_regularization=1)
    model.set_params(subsample=0.6, early_stopping=True, interaction_cst="pairwise")
    assert_same_model(clone(model).fit(cupy.asarray(X), y), model.fit(X, y))


@emulated
def test_a_round_stays_on_the_device():
    X, y = few_values(2, 2000, n_features=3)
    counts = []
    for n_rounds in 1, 3:
        with emulated_gpus() as machine:
            booster(2, max_iter=n_rounds, max_depth=3, max_leaf_nodes=None, device="cuda").fit(X, y)
            assert not machine.in_use.total()
        counts.append(machine.counts)
    per_round = {name: (counts[1][name] - counts[0][name]) / 2 for name in counts[1]}
    assert per_round["waits"] == 2 and per_round["bytes up"] == 0
    assert per_round["bytes down"] < 15 * (GROWN.itemsize + BEST_CUT.itemsize) + 100
