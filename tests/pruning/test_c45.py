from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

from jtree import C45Classifier
from jtree_kernels.contract import THRESHOLD
from tests.support.pruning import assert_same_tree, awkward_table, children, seeds, with_nodes
from tests.support.reference import CLASSIFICATION, open_set, textbook_results, textbook_table

VARIANTS = {"default": {}, "unpruned": {"prune": False}, "no_raising": {"subtree_raising": False}}
TEXTBOOK = [
    "watermelon_2",
    "watermelon_2_alpha",
    "watermelon_3",
    "loan",
    "weather_nominal",
    "weather_numeric",
    "weather_numeric_weka",
]


def with_j48s_thresholds(model, X):
    """jtree keeps the midpoint, which J48 lowers to the nearest value of the training set."""
    nodes = model.tree_.nodes.copy()
    for node in np.flatnonzero(nodes["kind"] == THRESHOLD):
        values = X.iloc[:, nodes["feature"][node]]
        nodes["threshold"][node] = values[values <= nodes["threshold"][node] + 1e-9].max()
    return with_nodes(model, nodes)


def assert_is_j48s(model, expected):
    tree = model.tree_
    assert (tree.n_leaves, tree.node_count) == (expected["leaves"], expected["size"])
    waiting = [(0, expected["tree"])]
    while waiting:
        node, theirs = waiting.pop()
        weights = tree.value[node, 0] * tree.weighted_n_node_samples[node]
        assert_allclose(weights, theirs["class_weights"], atol=1e-7)
        waiting += zip(children(tree, node), theirs.get("children", []), strict=True)
        if "feature" in theirs:
            assert model.feature_names_in_[tree.feature[node]] == theirs["feature"]
            assert_allclose(tree.threshold[node], theirs.get("threshold", np.nan))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", CLASSIFICATION)
def test_j48s_trees_on_open_data(reference, name, variant):
    (X, y), (X_test, _), expected = open_set(reference, name)
    model, expected = C45Classifier(**VARIANTS[variant]).fit(X, y), expected["j48"][variant]
    model = with_j48s_thresholds(model, X)
    assert_is_j48s(model, expected)
    assert_allclose(model.predict_proba(X_test), expected["test_proba"], atol=1e-9)
    assert_array_equal(model.predict(X_test), expected["test_pred"])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", TEXTBOOK)
def test_j48s_trees_on_textbook_tables(reference, name, variant):
    X, y = textbook_table(reference, name)
    model = C45Classifier(**VARIANTS[variant]).fit(X, y)
    expected = textbook_results(reference)[name]["j48"][variant]
    assert_is_j48s(with_j48s_thresholds(model, X), expected)
    assert_allclose(model.predict_proba(X), expected["train_proba"], atol=1e-9)
    assert_array_equal(model.predict(X), expected["train_pred"])


@dataclass
class PlainPruner:
    """C4.5's pruning by its definition: recursive, with every row sent down for every question.

    A subtree is (node of `tree`, subtrees); rows are a vector of weights, 0 for those elsewhere.
    """

    tree: object
    cells: np.ndarray
    y: np.ndarray
    confidence: float
    raising: bool
    n_raised: int = 0

    def whole(self, node=0):
        return node, [self.whole(child) for child in children(self.tree, node)]

    def divide(self, subtree, weights):
        node, below = subtree
        values = self.cells[:, self.tree.feature[node]]
        is_numeric = self.tree.nodes[node]["kind"] == THRESHOLD
        sides = np.where(is_numeric, values > self.tree.threshold[node], values)
        absent = np.isnan(values)
        known = [weights * (~absent & (sides == side)) for side in range(len(below))]
        shares = [part.sum() / weights[~absent].sum() for part in known]
        return [part + weights * absent * share for part, share in zip(known, shares, strict=True)]

    def added_errors(self, n, e):
        if e < 1:
            base = n * (1 - self.confidence ** (1 / n))
            return base + e * (self.added_errors(n, 1) - base)
        if e + 0.5 >= n:
            return max(n - e, 0)
        z, f = NormalDist().inv_cdf(1 - self.confidence), (e + 0.5) / n
        root = np.sqrt(f * (1 - f) / n + z**2 / (4 * n**2))
        return n * (f + z**2 / (2 * n) + z * root) / (1 + z**2 / n) - e

    def estimate(self, subtree, weights):
        if subtree[1]:
            return sum(map(self.estimate, subtree[1], self.divide(subtree, weights)))
        n = weights.sum()
        e = n - np.bincount(self.y, weights).max()
        return e + self.added_errors(n, e) if n >= 1e-6 else 0

    def prune(self, subtree, weights):
        if not subtree[1]:
            return subtree
        parts = self.divide(subtree, weights)
        subtree = subtree[0], list(map(self.prune, subtree[1], parts))
        sizes = np.sum(parts, axis=1)
        heaviest = subtree[1][np.flatnonzero(sizes > sizes.max() - 1e-6)[-1]]
        as_leaf, as_it_is = self.estimate((0, []), weights), self.estimate(subtree, weights)
        raised = self.estimate(heaviest, weights) if self.raising else np.inf
        if as_leaf <= min(as_it_is, raised) + 0.1:
            return subtree[0], []
        if raised <= as_it_is + 0.1:
            self.n_raised += 1
            return self.prune(heaviest, weights)
        return subtree


def compare_with_plain_pruner(X, y, weights, confidence, raising):
    whole = C45Classifier(prune=False).fit(X, y, weights)
    model = C45Classifier(confidence=confidence, subtree_raising=raising).fit(X, y, weights)
    cells = X.assign(c=X.c.cat.codes, d=X.d.cat.codes).mask(X.isna()).to_numpy(float)
    plain, tree = PlainPruner(whole.tree_, cells, y, confidence, raising), model.tree_
    waiting = [(0, plain.prune(plain.whole(), weights), weights)]
    while waiting:
        node, subtree, arrived = waiting.pop()
        counts = np.bincount(y, arrived)
        assert_allclose(tree.value[node, 0] * tree.weighted_n_node_samples[node], counts, atol=1e-7)
        assert_allclose(tree.n_node_samples[node], (arrived / weights.clip(1e-9)).sum(), atol=1e-7)
        assert_allclose(
            tree.impurity[node], entropy(counts, base=2) if counts.any() else 0, atol=1e-7
        )
        assert tree.is_leaf[node] == (not subtree[1])
        if subtree[1]:
            assert tree.feature[node] == whole.tree_.feature[subtree[0]]
            assert_array_equal(tree.threshold[node], whole.tree_.threshold[subtree[0]])
            parts = plain.divide(subtree, arrived)
            for child in children(tree, node):
                if not tree.weighted_n_node_samples[child]:
                    assert_array_equal(tree.value[child], tree.value[node])
            waiting += zip(children(tree, node), subtree[1], parts, strict=True)
    return plain.n_raised


@settings(max_examples=25)
@given(seeds, st.sampled_from([0, 0.02, 0.3]), st.floats(0.01, 0.5), st.booleans())
@example(0, 0.1, 0.25, True)
def test_against_the_definition(seed, gaps, confidence, raising):
    X, y, weights = awkward_table(seed, 400, gaps=gaps)
    weights[::11] = 0
    compare_with_plain_pruner(X, y, weights, confidence, raising)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_many_raised_subtrees_against_the_definition(gaps):
    X, y, weights = awkward_table(0, 2500, gaps=gaps)
    assert compare_with_plain_pruner(X, y, weights, 0.25, raising=True) >= 5


def test_weights_count_as_repeated_rows():
    X, y, _ = awkward_table(0, 500)
    X, repeats = X[["c", "d"]], np.random.default_rng(0).integers(1, 4, 500)
    weighted = C45Classifier().fit(X, y, repeats)
    repeated = C45Classifier().fit(X.loc[X.index.repeat(repeats)], y.repeat(repeats))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_pausing_the_walk_changes_nothing():
    X, y, _ = awkward_table(0, 150_000, gaps=0.02)  # enough for several calls and larger buffers
    one, two = (C45Classifier(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_same_tree(one, two)
    arrived = one.decision_path(X).T @ np.eye(3)[y]
    assert_allclose(
        one.tree_.value[:, 0] * one.tree_.weighted_n_node_samples[:, None], arrived, atol=1e-6
    )


@pytest.mark.parametrize("confidence", [0, 0.6, -1, np.nan, "low"])
def test_confidence_is_checked(confidence):
    with pytest.raises(ValueError, match="confidence"):
        C45Classifier(confidence=confidence).fit([[0], [1]], [0, 1])
