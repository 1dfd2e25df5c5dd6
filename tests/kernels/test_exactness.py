"""Every split is the optimum, by either path, for every criterion and policy."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from jtree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.support.oracle import Audit
from tests.support.tables import (
    assert_same_tree,
    histograms_above,
    random_table,
    random_target,
    random_weights,
)

# Each case is compiled separately, so these cover the pairs of options, not every combination.
CASES = [
    # criterion, weighted, missing, categories, outputs
    ("gini", False, "learned", False, 1),
    ("gini", True, "learned", False, 1),
    ("squared_error", False, "learned", False, 1),
    ("squared_error", True, "fractional", True, 1),
    ("entropy", False, "learned", True, 1),
    ("error", True, "learned", False, 2),
    ("gini", False, "surrogate", True, 1),
    ("poisson", False, "learned", False, 2),
    ("absolute_error", True, "learned", False, 1),
]

CONTAINERS = [
    np.asarray,
    np.asfortranarray,
    np.ndarray.tolist,
    pd.DataFrame,
    lambda X: pl.DataFrame(X, orient="row", nan_to_null=True),
    lambda X: pa.table(pd.DataFrame(X).add_prefix("x")),
]

limits = st.fixed_dictionaries(
    {},
    optional={
        "max_depth": st.integers(1, 4),
        "min_samples_split": st.integers(2, 12),
        "min_samples_leaf": st.integers(1, 8),
        "min_weight_fraction_leaf": st.sampled_from([0.03, 0.21]),
        "min_impurity_decrease": st.sampled_from([0.0013, 0.017]),
    },
)


def check_random_case(case, seed, n_rows, options):
    criterion, weighted, missing, has_categories, n_outputs = case
    rng = np.random.default_rng(seed)
    categorical = [0] if has_categories else []
    if missing == "surrogate":
        # With a leaf minimum only prefixes of the levels' order are tried, as in rpart.
        options = {k: v for k, v in options.items() if not k.endswith("_leaf") or seed % 2}
        categorical = [] if any(k.endswith("_leaf") for k in options) else categorical
    X = random_table(rng, n_rows, rng.integers(1, 6), rng.choice([0, 0.3]), categorical)
    y = random_target(rng, X, criterion, n_outputs)
    weights = random_weights(rng, n_rows) if weighted else None
    is_regression = criterion in ("squared_error", "poisson", "absolute_error")
    kind = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    options = {**options, "criterion": criterion, "missing": missing}
    if categorical:
        options["categorical_features"] = categorical
    model = kind(**options).fit(X, y, weights)
    Audit(model, X, y, weights, categorical).run()
    for small_node in (1, 12):
        with histograms_above(small_node):
            container = CONTAINERS[rng.integers(len(CONTAINERS))]
            assert_same_tree(kind(**options).fit(container(X), y, weights), model)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), n_rows=st.integers(2, 45), options=limits)
def test_every_node_is_optimal(case, seed, n_rows, options):
    check_random_case(case, seed, n_rows, options)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_paths_agree_where_one_row_has_nearly_all_the_weight(criterion):
    """The cost is then near the rounding of the gains, which every bound must allow for."""
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 3)), rng.poisson(2, 200)
        model = DecisionTreeRegressor(criterion=criterion, max_depth=7)
        weights = rng.lognormal(0, 12, len(y))
        with histograms_above(2):
            expected = clone(model).fit(X, y, weights)
        assert_same_tree(model.fit(X, y, weights), expected)


def test_misclassification_finds_a_signal_that_no_single_cut_pays_for():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 3))
    y = rng.random((4000, 2)) < np.where(X[:, 2:] > 0.5, 0.2, 0.01)
    weights = 1 + np.arange(4000) % 2
    model = DecisionTreeClassifier(criterion="error", min_samples_leaf=50).fit(X, y, weights)
    assert model.tree_.feature[0] == 2
    assert model.set_params(min_samples_leaf=1).fit(X, y, weights).get_depth() < 100
    assert (
        model.set_params(min_impurity_decrease=1e-15, min_samples_leaf=50)
        .fit(X, y, weights)
        .get_depth()
        == 0
    )
