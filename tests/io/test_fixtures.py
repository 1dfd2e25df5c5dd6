"""Files that earlier releases wrote still load, and predict what they did then."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.estimators.state import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_every_estimator_has_a_fixture_of_this_version():
    saved = {file.stem for file in (FIXTURES / f"v{FORMAT_VERSION}").glob("*.jtree")}
    assert saved == {name for name in jtree.__all__ if isinstance(getattr(jtree, name), type)}


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("v*/*.jtree")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_old_files_and_pickles(file):
    rows = pd.read_parquet(file.with_name("rows.parquet"))
    for model in jtree.load(file), pickle.loads(file.with_suffix(".pickle").read_bytes()):
        assert type(model) is getattr(jtree, file.stem)
        for method, expected in json.loads(file.with_suffix(".json").read_text()).items():
            found = getattr(model, method)(rows[model.feature_names_in_])
            if found.dtype.kind == "f":  # a later release may sum a forest in another order
                assert found == pytest.approx(np.array(expected), rel=1e-13, abs=0)
            else:
                assert found.tolist() == expected


def test_a_weighted_forest_of_version_1_lists_what_it_drew_then():
    forest = jtree.load(FIXTURES / "v1" / "RandomForestRegressor.jtree")
    n_rows = len(forest.estimators_samples_[0])
    forest._draw_weights = weights = 1.0 + np.arange(n_rows) % 3  # as such a file holds them
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        drawn = np.random.default_rng(tree.random_state).multinomial(
            n_rows, weights / weights.sum()
        )
        np.testing.assert_array_equal(np.bincount(rows, minlength=n_rows), drawn)
