"""Any partitioning gives the model that the whole table gives in memory, bit for bit."""

import io
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

import jtree
from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from jtree.distributed.vectors import Vector
from jtree.distributed.workers import current_workers
from jtree_kernels.cpu.partitions import shard
from jtree_kernels.rule.resampling import count_draws, count_draws_between
from tests.support.models import mixed_table
from tests.support.partitions import assert_same_model, cut, small_workers
from tests.support.tables import random_table, random_target, random_weights

N_ROWS = 400
SEEDS = st.integers(0, 2**32 - 1)
CUTS = st.lists(st.integers(0, N_ROWS), max_size=5).map(sorted)
TASK_BYTES = st.sampled_from([4000, 12_000, 10**6])  # from many shards and rounds to none
LIMITS = st.fixed_dictionaries(
    {},
    optional={
        "max_depth": st.integers(1, 6),
        "min_samples_leaf": st.sampled_from([3, 0.03]),
        "min_samples_split": st.sampled_from([9, 0.1]),
        "min_weight_fraction_leaf": st.just(0.02),
        "min_impurity_decrease": st.just(0.002),
        "max_features": st.sampled_from([1, "sqrt"]),
        "max_leaf_nodes": st.integers(2, 30),
        "ccp_alpha": st.just(0.004),
    },
)


def check(model, X, y, weights=None, *, cuts=(90, 90, 91, 250), task_bytes=6000, y_cuts=None):
    with small_workers(task_bytes):
        lazy_weights = None if weights is None else cut(weights, cuts[1:])
        ours = clone(model).fit(cut(X, cuts), cut(y, y_cuts or cuts), lazy_weights)
    assert_same_model(ours, theirs := clone(model).fit(X, y, weights))
    return ours, theirs


def many_levels(seed, order="random", n_classes=3, has_few_levels=False):
    """Every kind of column, with one of many levels that matters and a name for each row."""
    rng, (X, score) = np.random.default_rng(seed), mixed_table(seed, N_ROWS)
    shops = rng.integers(0, 45, N_ROWS)
    score = score + rng.normal(0, 1.0, 45)[shops]
    X["shop"] = pd.Series(shops).map("shop {}".format).mask(rng.random(N_ROWS) < seed % 2 / 10)
    X["name"] = [f"name {row}" for row in range(N_ROWS)]
    keys = {"random": rng.random(N_ROWS), "target": score, "level": X["colour"].fillna("")}
    rows = np.argsort(np.asarray(keys[order]), stable=True)
    labels = np.array(["low", "mid", "high"])[np.digitize(score, [3.4, 4.8][: n_classes - 1])]
    X = X if has_few_levels else X.drop(columns="colour")
    return X.iloc[rows], pd.Series(score[rows], rows), pd.Series(labels[rows], rows)


@settings(max_examples=30, phases=[Phase.generate])
@given(SEEDS, CUTS, CUTS, TASK_BYTES, LIMITS, st.booleans(), st.booleans())
def test_awkward_numbers(seed, cuts, y_cuts, task_bytes, limits, is_regression, is_weighted):
    rng = np.random.default_rng(seed)
    X = random_table(rng, N_ROWS, 4, missing=0.2)
    X = X[X[:, 0].argsort()] if seed % 2 else np.asfortranarray(X)
    model = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(**limits)
    y = random_target(rng, X, model.criterion)
    weights = random_weights(rng, N_ROWS) if is_weighted and not is_regression else None
    model.set_params(random_state=seed)
    check(model, X, y, weights, cuts=cuts, y_cuts=y_cuts, task_bytes=task_bytes)


def check_frame(seed, cuts, limits, order, model, is_weighted, has_few_levels):
    X, score, labels = many_levels(seed, order, 2 + seed % 2, has_few_levels)
    model = clone(model).set_params(**limits, random_state=seed)
    model.set_params(regularize_levels=not has_few_levels or seed % 3 > 0)
    weights = random_weights(np.random.default_rng(seed), N_ROWS) if is_weighted else None
    y = labels if is_classifier(model) else score
    check(model, X, y, weights, cuts=cuts, task_bytes=15_000)


@pytest.mark.parametrize(
    "case",
    [
        # Each is compiled separately. These are the combinations that other tests need too.
        (DecisionTreeClassifier(), False, True),
        (DecisionTreeClassifier(class_weight="balanced"), True, False),
        (DecisionTreeRegressor(), False, False),
        pytest.param((DecisionTreeRegressor(), True, True), marks=pytest.mark.slow),
    ],
)
@settings(max_examples=6, phases=[Phase.generate])
@given(SEEDS, CUTS, LIMITS, st.sampled_from(["random", "target", "level"]))
def test_frames(case, seed, cuts, limits, order):
    check_frame(seed, cuts, limits, order, *case)


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (RandomForestClassifier(), None),
        (RandomForestClassifier(class_weight="balanced", max_samples=0.7), "sum to 1"),
        (RandomForestClassifier(class_weight="balanced_subsample", min_samples_leaf=0.02), None),
        (RandomForestClassifier(max_leaf_nodes=9, min_weight_fraction_leaf=0.03), "equal"),
        (RandomForestClassifier(bootstrap=False, min_impurity_decrease=0.01), "sum to 1"),
        (RandomForestRegressor(bootstrap=False, max_features=3, ccp_alpha=0.01), None),
        (ExtraTreesClassifier(max_depth=5), None),
        (ExtraTreesRegressor(max_depth=4), None),
    ],
)
def test_forests(model, weights):
    X, score, labels = many_levels(1)
    some = np.random.default_rng(0).uniform(1, 2, N_ROWS) * (np.arange(N_ROWS) % 90 > 2)
    weights = {None: None, "equal": np.full(N_ROWS, 0.3), "sum to 1": some / some.sum()}[weights]
    model = clone(model).set_params(n_estimators=2, random_state=0)
    y = labels if is_classifier(model) else score
    ours, theirs = check(model, X, y, weights, task_bytes=15_000)
    assert theirs.estimators_[0].tree_.orders  # so the folds of its levels were the same
    files = io.BytesIO(), io.BytesIO()
    jtree.save(ours, files[0])
    jtree.save(theirs, files[1])
    assert files[0].getvalue() == files[1].getvalue()


@settings(max_examples=6, phases=[Phase.generate])
@given(SEEDS, CUTS)
def test_random_cuts_among_infinities_and_gaps(seed, cuts):
    rng = np.random.default_rng(seed)
    X = random_table(rng, N_ROWS, 6, missing=0.3)
    model = DecisionTreeClassifier(
        splitter="random", max_features=2, max_depth=5, random_state=seed
    )
    check(model, X, random_target(rng, X, "gini"), cuts=cuts)


def test_monotonic_constraints_and_an_outlier():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 3))
    y = X[:, 0] + rng.normal(size=N_ROWS) + 1e12 * (X[:, 1] == X[:, 1].max())  # forces new scales
    check(DecisionTreeRegressor(monotonic_cst=[1, 0, -1]), X, y)


def test_a_long_chain_of_lopsided_splits():
    X, y = np.arange(120.0)[:, None], np.arange(120) % 2
    ours, _ = check(DecisionTreeClassifier(), X, y, cuts=[50], task_bytes=2000)
    assert ours.get_depth() == 119


def test_several_outputs():
    X, score, labels = many_levels(2)
    y, weights = pd.DataFrame({"a": labels, "b": labels.str[0] + "!"}), 1 + np.arange(N_ROWS) % 3
    check(DecisionTreeClassifier(criterion="error"), X, y, weights, task_bytes=15_000)
    y = pd.DataFrame({"a": score.abs(), "b": score.round() % 2})
    check(DecisionTreeRegressor(criterion="poisson"), X, y, task_bytes=15_000)


def test_both_paths_are_taken():
    """Or else the tests above would compare the engine in memory with itself."""
    X = np.random.default_rng(0).normal(size=(N_ROWS, 4))
    with (
        mock.patch.object(shard, "histogram", autospec=True, side_effect=shard.histogram) as summed,
        mock.patch.object(shard, "export", autospec=True, side_effect=shard.export) as shipped,
    ):
        check(DecisionTreeRegressor(), X, X.sum(axis=1))
    assert len({id(call.args[2]) for call in summed.call_args_list}) > 2  # shards
    assert summed.call_count > 8 and shipped.called


@given(SEEDS, st.lists(st.integers(0, 700), min_size=1, max_size=6), st.booleans())
@settings(max_examples=40, phases=[Phase.generate])
def test_weights_add_up_to_numpys_bits(seed, sizes, has_zeros):
    rng, sizes = np.random.default_rng(seed), np.array([*sizes, 1 + 20_000 * (seed % 2)])
    weights = rng.lognormal(0, 3, sizes.sum()) * (rng.random(sizes.sum()) > 0.3 * has_zeros)
    with small_workers(1), current_workers(1) as workers:
        vector = Vector(workers, workers.hold(np.split(weights, sizes.cumsum()[:-1])), sizes)
        assert vector.sum() == weights.sum()
        assert vector.positive_sum() == weights[weights > 0].sum()


def test_a_part_of_a_bootstrap():
    np.testing.assert_equal(
        count_draws_between(5, 900, 700, 30, 450), count_draws(5, 900, 700)[30:450]
    )
