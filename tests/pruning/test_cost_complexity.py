import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as sklearn_tree
from sklearn.base import clone

from jtree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    prune_cost_complexity,
)
from tests.support.pruning import (
    MODELS,
    all_subtrees,
    assert_same_tree,
    awkward_table,
    children,
    like_rpart,
    node_errors,
    row_losses,
    seeds,
    table_for,
    with_strict_tests,
)
from tests.support.reference import CLASSIFICATION, REGRESSION, open_set


def continuous_table(n_rows, n_outputs=1):
    """Free of ties between splits, and exact in scikit-learn's float32."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = (X[:, 0] * X[:, 1] + X[:, 2])[:, None] + rng.normal(size=(n_rows, n_outputs))
    return X, y.squeeze(), rng.uniform(0.5, 2, n_rows)


def impurity_risk(model):
    tree = model.tree_
    return (tree.impurity * tree.weighted_n_node_samples)[tree.is_leaf].sum()


@pytest.mark.parametrize(
    ("name", "n_outputs", "options"),
    [
        ("DecisionTreeRegressor", 1, {}),
        ("DecisionTreeRegressor", 2, {}),
        ("DecisionTreeClassifier", 1, {"min_samples_leaf": 9}),
        ("DecisionTreeClassifier", 2, {"min_samples_leaf": 9}),
    ],
)
def test_path_and_trees_are_scikit_learns(name, n_outputs, options):
    X, y, weights = continuous_table(400, n_outputs)
    y = np.digitize(y, [-0.5, 0.5]) if name.endswith("Classifier") else y
    ours, theirs = globals()[name](**options), getattr(sklearn_tree, name)(**options)
    path = ours.cost_complexity_pruning_path(X, y, weights)
    expected = theirs.cost_complexity_pruning_path(X, y, weights)
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, rtol=1e-6, atol=1e-12)
    assert_allclose(path.impurities, expected.impurities, rtol=1e-6, atol=1e-12)
    assert not hasattr(ours, "tree_")
    for step in np.linspace(1, len(path.ccp_alphas) - 1, 6, dtype=int):
        alpha = path.ccp_alphas[step]
        ours.set_params(ccp_alpha=alpha).fit(X, y, weights)
        theirs.set_params(ccp_alpha=alpha * 1.000001).fit(X, y, weights)
        assert ours.get_n_leaves() == theirs.get_n_leaves() == path.n_leaves[step]
        assert_allclose(ours.predict(X), theirs.predict(X))
    ours.set_params(ccp_alpha=0.01).fit(X, y, weights)
    theirs.set_params(ccp_alpha=0.01).fit(X, y, weights)
    assert_allclose(ours.feature_importances_.sum(), 1)
    assert ours.tree_.node_count == theirs.tree_.node_count


def test_equal_links_get_an_entry_each_as_in_scikit_learn():
    X, y = np.arange(8.0)[:, None], [0, 1, 10, 11, 100, 101, 110, 111]
    path = DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    expected = sklearn_tree.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    assert_allclose(path.ccp_alphas, expected.ccp_alphas)
    assert_allclose(path.impurities, expected.impurities)
    merged = DecisionTreeRegressor(ccp_risk="error").cost_complexity_pruning_path(X, y)
    assert_array_equal(merged.n_leaves, [8, 4, 2, 1])


@given(seeds, st.sampled_from([DecisionTreeClassifier, DecisionTreeRegressor]))
def test_alphas_on_small_integers_ascend_from_zero(seed, kind):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (30, 3)), rng.integers(0, 3, 30)
    alphas = kind().cost_complexity_pruning_path(X, y).ccp_alphas
    assert alphas[0] == 0
    assert (np.diff(alphas) >= 0).all()


@pytest.mark.parametrize("risk", ["impurity", "error"])
@pytest.mark.parametrize("name", [name for name in MODELS if name != "surrogate"])
@settings(max_examples=6)
@given(seeds)
def test_against_every_subtree(name, risk, seed):
    X, y, weights = table_for(name, seed, 40)
    model = clone(MODELS[name][0]).set_params(max_depth=2 if name == "multiway" else 4)
    model.fit(X, y, weights)

    def node_risks(model):
        if risk == "error":
            return node_errors(model, X, y, weights) / weights.sum()
        return model.tree_.impurity * model.tree_.weighted_n_node_samples / weights.sum()

    def risk_of(model):
        return node_risks(model)[model.tree_.is_leaf].sum()

    subtrees, of_node = all_subtrees(model.tree_), node_risks(model)
    sizes = np.array([len(leaves) for leaves in subtrees])
    risks = np.array([of_node[leaves].sum() for leaves in subtrees])
    for size in range(1, sizes.max() + 1):
        if size not in sizes:
            with pytest.raises(ValueError, match=f"size below is {sizes[sizes < size].max()}"):
                prune_cost_complexity(model, n_leaves=size, risk=risk)
            continue
        pruned = prune_cost_complexity(model, n_leaves=size, risk=risk)
        assert pruned.get_n_leaves() == size
        assert_allclose(risk_of(pruned), risks[sizes == size].min(), atol=1e-9)

    path = model.set_params(ccp_risk=risk).cost_complexity_pruning_path(X, y, weights)
    for alpha in [*path.ccp_alphas[path.ccp_alphas > 0], 1e-6, 0.013]:
        pruned, costs = prune_cost_complexity(model, alpha), risks + alpha * sizes
        assert pruned.get_n_leaves() == sizes[costs < costs.min() + 1e-10].min()
        assert_allclose(risk_of(pruned) + alpha * pruned.get_n_leaves(), costs.min())
    for size, least in zip(path.n_leaves, path.impurities, strict=True):
        assert_allclose(least, risks[sizes == size].min(), atol=1e-9)


@pytest.mark.parametrize("risk", ["impurity", "error"])
def test_every_size_of_a_larger_tree_against_a_plain_knapsack(risk):
    X, y, _ = continuous_table(600)
    y, weights = y > 0, np.ones(len(y))
    model = DecisionTreeClassifier().fit(X, y)
    tree = model.tree_
    risks = tree.impurity * tree.weighted_n_node_samples
    risks = node_errors(model, X, y, weights) if risk == "error" else risks
    least = {}
    for node in reversed(range(tree.node_count)):
        least[node] = {1: risks[node]}
        if children(tree, node):
            left, right = (least[child] for child in children(tree, node))
            for i in left:
                for j in right:
                    least[node][i + j] = min(least[node].get(i + j, np.inf), left[i] + right[j])
    for size, expected in least[0].items():
        pruned = prune_cost_complexity(model, n_leaves=size, risk=risk)
        assert pruned.get_n_leaves() == size
        found = row_losses(pruned, X, y).sum() if risk == "error" else impurity_risk(pruned)
        assert_allclose(found, expected, atol=1e-9)


@settings(max_examples=20)
@given(seeds, st.floats(0.001, 0.3))
def test_conversion_from_rparts_cp(seed, cp):
    X, y, _ = awkward_table(seed, 60)
    model = DecisionTreeClassifier(max_depth=4).fit(X, y)
    errors = node_errors(model, X, y, np.ones(len(y)))
    least = min(errors[at].sum() + cp * errors[0] * len(at) for at in all_subtrees(model.tree_))
    root_error = 1 - model.tree_.value[0, 0].max()
    pruned = prune_cost_complexity(model, cp * root_error, risk="error")
    assert_allclose(row_losses(pruned, X, y).sum() + cp * errors[0] * pruned.get_n_leaves(), least)


@settings(max_examples=20)
@given(seeds, st.floats(0.01, 8))
def test_conversion_from_the_textbook_cost(seed, alpha):
    X, y, _ = awkward_table(seed, 60, gaps=0)

    def n_times_entropy(model):
        counts = model.decision_path(X).T @ np.eye(3)[y]
        return -(counts * np.log2(counts.clip(1) / counts.sum(1, keepdims=True).clip(1))).sum(1)

    model = ID3Classifier(max_depth=2).fit(X, y)
    costs = n_times_entropy(model) + alpha
    pruned = prune_cost_complexity(model, alpha / len(y))
    found = (n_times_entropy(pruned) + alpha)[pruned.tree_.is_leaf].sum()
    assert_allclose(found, min(costs[leaves].sum() for leaves in all_subtrees(model.tree_)))


def test_alpha_zero_keeps_free_splits_only_under_impurity():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    stump = DecisionTreeClassifier(max_depth=1).fit(X, y)
    assert stump.get_n_leaves() == prune_cost_complexity(stump, 0).get_n_leaves() == 2
    assert prune_cost_complexity(stump, 1e-300).get_n_leaves() == 1
    assert clone(stump).set_params(ccp_risk="error").fit(X, y).get_n_leaves() == 1
    assert DecisionTreeClassifier(ccp_risk="error").fit(X, y).get_n_leaves() == 4


def test_light_rows_beside_a_heavy_one_count_as_errors():
    X, y = np.arange(4.0)[:, None], [0, 1, 0, 1]
    model = DecisionTreeClassifier(ccp_risk="error").fit(X, y, [1e17, 1, 1, 1])
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(criterion="poisson"),
        DecisionTreeRegressor(criterion="absolute_error"),
        DecisionTreeRegressor(monotonic_cst=[1, 0, -1, 0]),
        DecisionTreeClassifier(monotonic_cst=[1, 0, -1, 0]),
    ],
    ids=["poisson", "absolute_error", "monotonic values", "monotonic labels"],
)
def test_error_of_trees_that_do_not_record_it(model):
    X, y, weights = continuous_table(80)
    y = y > 0 if isinstance(model, DecisionTreeClassifier) else np.exp(y / 2)
    whole = clone(model).set_params(max_depth=4).fit(X, y, weights)
    errors = node_errors(whole, X, y, weights) / weights.sum()
    subtrees = [(errors[leaves].sum(), len(leaves)) for leaves in all_subtrees(whole.tree_)]
    for alpha in errors[0] * np.array([0, 0.003, 0.03]):
        pruned = clone(whole).set_params(ccp_alpha=alpha, ccp_risk="error").fit(X, y, weights)
        cost = np.average(row_losses(pruned, X, y), weights=weights) + alpha * pruned.get_n_leaves()
        assert_allclose(cost, min(risk + alpha * size for risk, size in subtrees))
        if model.criterion == "poisson":
            assert_same_tree(prune_cost_complexity(whole, alpha, risk="error"), pruned)
        else:
            with pytest.raises(ValueError, match="does not record its training error"):
                prune_cost_complexity(whole, alpha, risk="error")


@pytest.mark.parametrize("name", CLASSIFICATION + REGRESSION)
def test_rparts_sequence_and_trees(reference, name):
    (X, y), (X_test, _), expected = open_set(reference, name)
    model = like_rpart(expected)
    path = model.cost_complexity_pruning_path(X, y)
    root_error = path.impurities[-1]
    found = np.c_[path.ccp_alphas / root_error, path.n_leaves - 1, path.impurities / root_error]
    table = expected["rpart"]["cp0"]["exact_weakest_link"]["table"]
    table = np.array([[row["cp"], row["nsplit"], row["rel_error"]] for row in table])
    # On soybean, rounding makes rpart take other splits among equals, low in the tree.
    n_compared = 9 if name == "soybean" else None
    assert_allclose(found[::-1][:n_compared], table[:n_compared])
    for result in (expected["rpart"]["cp0"], expected["rpart"]["default"]):
        model.set_params(ccp_alpha=result["control"]["cp"] * root_error).fit(X, y)
        assert model.get_n_leaves() == result["leaves"]
        predicted = model._with_tree(with_strict_tests(model.tree_)).predict(X_test)
        if name in REGRESSION:
            assert_allclose(predicted, result["test_pred"])
        else:
            for node in np.array(result["test_node"])[predicted != result["test_pred"]]:
                assert any(node >> up in result["rounding_ties"] for up in range(30))
