"""Nodes that are opened on the CPU or on Dask's workers, and finished on a GPU."""

import numpy as np
import pytest
from sklearn.base import clone

from jtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
)
from tests.cuda.test_parity import normal_table
from tests.support.emulator import emulated_gpus
from tests.support.emulator.fixtures import emulated, steered
from tests.support.tables import assert_same_tree

_, X, SCORE = normal_table(6000, 8)
MEMORY = 600_000  # bytes: for about a quarter of the rows


def assert_same_trees(ours, theirs):
    for pair in zip(*(getattr(m, "estimators_", [m]) for m in (ours, theirs)), strict=True):
        assert_same_tree(*pair)


@emulated
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=7),
        DecisionTreeRegressor(max_leaf_nodes=20, min_samples_leaf=100),
        RandomForestClassifier(2, max_depth=5, random_state=0),
        pytest.param(C45Classifier(max_depth=4, categorical_features=[0]), marks=pytest.mark.slow),
    ],
    ids=["tree", "best first", "forest", "C4.5"],
)
def test_a_host_table_that_is_too_large_for_the_card(model):
    table = np.column_stack([X[:, 0].round().clip(-3, 3), X[:, 1:]]).astype(float)
    y = SCORE if isinstance(model, DecisionTreeRegressor) else SCORE > 0
    with emulated_gpus(memory=MEMORY) as machine, steered(small_node=200, budget=40_000):
        ours = clone(model).set_params(device="cuda").fit(table, y)
    assert ours.device_ == "cuda:0"
    assert machine.launched["open_entries"] > 2 and machine.in_use[0] == 0
    assert_same_trees(ours, clone(model).fit(table, y))


@emulated
def test_shared_rows_cannot_be_handed_over():
    gaps = np.where(X > 2, np.nan, X)
    with (
        emulated_gpus(memory=MEMORY),
        steered(budget=40_000),
        pytest.raises(MemoryError, match=r"6,000 x 8 cells needs .*device='cpu'"),
    ):
        DecisionTreeClassifier(missing="fractional", device="cuda").fit(gaps, SCORE > 0)


@emulated
@pytest.mark.parametrize("memory", [10**9, MEMORY])
def test_workers_finish_nodes_on_their_gpus(memory):
    from tests.support.partitions import cut, small_workers

    model = DecisionTreeClassifier(max_depth=6)
    with emulated_gpus(memory=memory) as machine, steered(budget=40_000), small_workers(400_000):
        ours = clone(model).set_params(device="cuda").fit(cut(X, [999, 4000]), SCORE > 0)
    assert ours.device_ == "cuda:0" and machine.launched["open_entries"] > 1
    assert_same_tree(ours, model.fit(X, SCORE > 0))
