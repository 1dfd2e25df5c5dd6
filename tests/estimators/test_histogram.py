"""`jtree.histogram` against NumPy."""

import numpy as np
import pandas as pd
import pytest

import jtree
from tests.support.tables import random_table


def by_numpy(result, X, node, amounts):
    n_bins = result.edges.shape[1] + 1
    sums = np.zeros((node.max() + 1, X.shape[1], n_bins))
    for feature, x in enumerate(X.T):
        bins = np.where(np.isnan(x), n_bins - 1, result.edges[feature].searchsorted(x))
        np.add.at(sums[:, feature], (node, bins), amounts)
    return sums


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_per_node_feature_and_bin(seed, weighted):
    rng = np.random.default_rng(seed)
    X, node = random_table(rng, 20_000, 8, missing=0.1), rng.choice([0, 1, 4], 20_000)
    y, labels = 50 + rng.normal(size=len(X)), rng.choice(["x", "y", "z"], len(X))
    w = rng.integers(0, 4, len(X)) * 0.3 if weighted else np.ones(len(X))
    result = jtree.histogram(X, labels, node, w if weighted else None)
    assert (np.diff(result.edges.clip(-1e300, 1e300)) >= 0).all()
    for label, counts in zip(result.classes, np.moveaxis(result.counts, -1, 0), strict=True):
        np.testing.assert_allclose(counts, by_numpy(result, X, node, w * (labels == label)))
    result = jtree.histogram(X, y, node, w if weighted else None)
    for name, amounts in {"weights": w, "sums": w * y, "sums_of_squares": w * y * y}.items():
        np.testing.assert_allclose(result[name], by_numpy(result, X, node, amounts), rtol=1e-9)


def test_a_level_is_a_bin():
    result = jtree.histogram(pd.DataFrame({"c": ["b", "a", "b", None]}), [0, 1, 0, 1])
    assert result.levels == [("a", "b")]
    assert result.counts.tolist() == [[[[0, 1], [2, 0], [0, 1]]]]


@pytest.mark.parametrize(
    ("node", "cause"), [([0], "2 rows"), ([0, -1], "negative"), ([0.5, 1], "integer")]
)
def test_bad_node_numbers(node, cause):
    with pytest.raises(ValueError, match=cause):
        jtree.histogram([[0], [1]], [0, 1], node)


def test_sparse_node_numbers_are_refused_before_they_fill_the_memory():
    with pytest.raises(MemoryError, match="without gaps"):
        jtree.histogram([[0], [1]], [0, 1], [0, 10**12])


def test_several_targets_are_each_summed_as_alone():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 3)), rng.normal(size=(500, 2)) * [1e9, 1e-9]
    node, weights = rng.integers(0, 3, 500), rng.integers(0, 3, 500)
    labels = np.c_[y[:, 0] > 0, rng.integers(0, 4, 500)]
    values, classes = (jtree.histogram(X, each, node, weights) for each in (y, labels))
    for output in range(2):
        alone = jtree.histogram(X, y[:, output], node, weights)
        np.testing.assert_array_equal(values.sums[..., output], alone.sums)
        np.testing.assert_array_equal(values.sums_of_squares[..., output], alone.sums_of_squares)
        np.testing.assert_array_equal(values.weights, alone.weights)
        alone = jtree.histogram(X, labels[:, output], node, weights)
        np.testing.assert_array_equal(classes.counts[output], alone.counts)
        np.testing.assert_array_equal(classes.classes[output], alone.classes)
