"""A fitted model in, a pruned model out. The argument stays as it was."""

from __future__ import annotations

from numbers import Integral
from typing import Any, TypeVar

from sklearn.base import is_classifier
from sklearn.utils._param_validation import Interval, validate_parameter_constraints

from jtree.devices import host_table, on_host
from jtree.estimators.base import BaseTree
from jtree.estimators.cost_complexity import (
    ALPHA,
    RISK,
    CostComplexityTree,
    find_links,
    is_clipped,
    recorded_risks,
)
from jtree.prediction import inputs_for
from jtree.pruning.cost_complexity import WeakestLinks
from jtree.pruning.holdout import Holdout, Rows
from jtree.pruning.merging import merge_agreeing_leaves
from jtree.pruning.risks import squares_between_leaves
from jtree.resources import count_threads
from jtree.table import read_targets, read_weights
from jtree.table.labels import conform_labels
from jtree.tree import Tree

__all__ = ["merge_leaves", "prune_cost_complexity", "prune_early", "prune_reduced_error"]

Model = TypeVar("Model", bound=BaseTree)

_CONSTRAINTS = {
    "alpha": [ALPHA, None],
    "n_leaves": [Interval(Integral, 1, None, closed="left"), None],
    "risk": [RISK, None],
    "cut_on_equal": ["boolean"],
}


def prune_cost_complexity(
    model: Model,
    alpha: float | None = None,
    *,
    n_leaves: int | None = None,
    risk: str | None = None,
) -> Model:
    """The smallest subtree that minimises risk + `alpha` x leaves, or the best with `n_leaves`.

    `risk` is "impurity" or "error" (misclassification, or squared error), divided by the total
    weight. It defaults to the model's `ccp_risk`, or to "impurity" if it has none.
    """
    _check("prune_cost_complexity", model, alpha=alpha, n_leaves=n_leaves, risk=risk)
    risk = risk or str(getattr(model, "ccp_risk", "impurity"))
    if alpha is None and n_leaves is not None:
        return _around(model, _links(model, risk).of_size(int(n_leaves)))
    if alpha is None or n_leaves is not None:
        raise ValueError("prune_cost_complexity takes either alpha or n_leaves, and not both.")
    pruned = _around(model, _links(model, risk).at(alpha))
    if isinstance(pruned, CostComplexityTree):
        was_whole = pruned.ccp_alpha == 0 and pruned.ccp_risk == "impurity"
        if was_whole or pruned.ccp_risk == risk:  # otherwise no one alpha describes both cuts
            pruned.set_params(ccp_alpha=max(pruned.ccp_alpha, alpha), ccp_risk=risk)
    return pruned


def prune_reduced_error(
    model: Model, X: Any, y: Any, sample_weight: Any = None, *, cut_on_equal: bool = False
) -> Model:
    """From the leaves up, make a leaf of each subtree if that lowers the error on `X` and `y`.

    The error is weighted misclassification, or squared error. With `cut_on_equal`, an unchanged
    error is enough, which also cuts what no row of `X` reaches.
    """
    _check("prune_reduced_error", model, cut_on_equal=cut_on_equal)
    holdout = _send_down(model, X, y, sample_weight)
    return _around(model, holdout.prune_reduced_error(bool(cut_on_equal)))


def prune_early(
    model: Model, X: Any, y: Any, sample_weight: Any = None, *, cut_on_equal: bool = True
) -> Model:
    """The tree that would have grown had each split to lower the error on `X` and `y`.

    The error is weighted misclassification, or squared error. With `cut_on_equal=False`, a split
    that leaves it unchanged stays too.
    """
    _check("prune_early", model, cut_on_equal=cut_on_equal)
    holdout = _send_down(model, X, y, sample_weight)
    return _around(model, holdout.prune_early(bool(cut_on_equal)))


def merge_leaves(model: Model) -> Model:
    """Make a leaf of each subtree whose leaves all predict one class, for every output."""
    _check("merge_leaves", model)
    if not is_classifier(model):
        raise TypeError(f"merge_leaves needs a classifier, not a {type(model).__name__}.")
    return _around(model, merge_agreeing_leaves(model.tree_))


def _check(function: str, model: Any, **arguments: Any) -> None:
    if not isinstance(model, BaseTree):
        raise TypeError(
            f"{function} takes a single jtree tree, not a {type(model).__module__}."
            f"{type(model).__name__}. Pass a pipeline's last step, or one tree of an ensemble."
        )
    model._check_fitted()
    validate_parameter_constraints(_CONSTRAINTS, arguments, function)


def _around(model: Model, tree: Tree) -> Model:
    """A copy with another tree, and without the cross-validation that chose the former one."""
    pruned = model._with_tree(tree)
    if hasattr(pruned, "ccp_table_"):
        pruned.set_params(ccp_alpha=pruned.ccp_alpha_)
        del pruned.ccp_alpha_, pruned.ccp_table_
    return pruned


def _links(model: BaseTree, risk: str) -> WeakestLinks:
    risks = recorded_risks(model, model.tree_, risk)
    if risks is None and model.criterion == "poisson" and not is_clipped(model):
        risks = squares_between_leaves(model.tree_)
    if risks is not None:
        return find_links(model.tree_, risks, risk)
    cause = "monotonic_cst" if is_clipped(model) else f"criterion={model.criterion!r}"
    raise ValueError(
        f"A tree grown with {cause} does not record its training error. Use risk='impurity', or "
        "fit with ccp_risk='error' and a ccp_alpha, where the rows are at hand."
    )


def _send_down(model: BaseTree, X: Any, y: Any, sample_weight: Any) -> Holdout:
    table = inputs_for(model.tree_.orders, host_table(model._read_table(X)))
    if labelled := is_classifier(model):
        classes = model.classes_ if model.n_outputs_ > 1 else [model.classes_]
        targets = conform_labels(on_host(y), table.n_rows, classes)
    else:
        targets = read_targets(on_host(y), table.n_rows)
    if targets.shape[1] != model.n_outputs_:
        raise ValueError(
            f"y has {targets.shape[1]} outputs, but the model was fitted on {model.n_outputs_}."
        )
    weights = read_weights(on_host(sample_weight), table.n_rows)
    if not table.n_rows or (weights is not None and not weights.any()):
        raise ValueError("The validation set is empty: it has no row of positive weight.")
    rows = Rows.of(table, targets, weights, model.tree_, labelled)
    return Holdout(model.tree_, rows, count_threads(model.n_jobs))
