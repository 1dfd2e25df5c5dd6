"""ID3 and C4.5: a branch per level, and fractional rows."""

from __future__ import annotations

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Bunch, Tags
from sklearn.utils._param_validation import Interval, StrOptions

from jtree.devices import host_table
from jtree.estimators import limits
from jtree.estimators.base import TreeClassifier
from jtree.estimators.cost_complexity import CostComplexityTree
from jtree.growth.pieces import refuse_too_many_pieces
from jtree.growth.regularizing import find_identifiers
from jtree.growth.training import TrainingSet
from jtree.growth.weights import as_counts, total_weight
from jtree.pruning import error_based
from jtree.table.names import select_columns
from jtree.tree import Tree
from jtree_kernels.contract import Array, Sample, SplitRule


class MultiwayClassifier(TreeClassifier):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TreeClassifier._parameter_constraints,
        "max_depth": limits.SIZE_CONSTRAINTS["max_depth"],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        data = super()._read_training_set(X, y, sample_weight)
        if len(data.n_classes) > 1:
            raise ValueError(
                f"{type(self).__name__} takes one column of labels, but y has "
                f"{len(data.n_classes)}. DecisionTreeClassifier takes several."
            )
        if len(getattr(y, "shape", ())) == 2:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected: it is flattened.",
                DataConversionWarning,
                stacklevel=3,
            )
        return data


class ID3Classifier(MultiwayClassifier, CostComplexityTree):
    """The textbook tree: a branch per level, and numeric features cut at their best midpoint.

    `criterion` is "entropy" (information gain), "gain_ratio" or "gini". A node is split only if
    its gain, in bits or Gini points, is at least `min_gain`. docs/api.md lists the rest.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MultiwayClassifier._parameter_constraints,
        **CostComplexityTree._parameter_constraints,
        "criterion": [StrOptions({"entropy", "gain_ratio", "gini"})],
        "min_weight_fraction_leaf": limits.GROWTH_CONSTRAINTS["min_weight_fraction_leaf"],
        "min_gain": [Interval(Real, 0.0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        criterion: str = "entropy",
        min_gain: float = 0.0,
        max_depth: int | None = None,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        ccp_alpha: float | str = 0.0,
        ccp_risk: str = "impurity",
        ccp_rule: str = "1se",
        cv: Any = 5,
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        data = super()._read_training_set(X, y, sample_weight)
        schema, identifiers = data.schema, find_identifiers(data)
        if identifiers:
            listed = select_columns(self.categorical_features, len(schema.features), schema.names)
            if cited := [schema.cite_column(each) for each in identifiers if each not in listed]:
                raise ValueError(
                    f"Column {', '.join(cited)} of X has a different level in most rows. ID3 would "
                    "split on it first, and learn nothing about new rows. Drop it, use "
                    "DecisionTreeClassifier, or list it in categorical_features to keep it."
                )
        return data

    def _split_rule(self, data: TrainingSet, sample: Sample) -> SplitRule:
        rule = SplitRule(
            criterion="gini" if self.criterion == "gini" else "entropy",
            selection="gain_ratio" if self.criterion == "gain_ratio" else "gain",
            missing="fractional",
            multiway=True,
            max_depth=limits.depth_limit(self.max_depth),
            min_rows_split=1,  # what is left of less than one row is not worth a split
            min_rows_leaf=0,
            min_weight_leaf=self.min_weight_fraction_leaf * total_weight(sample),
            min_gain_per_weight=self.min_gain,
        )
        if self.max_depth is None:
            refuse_too_many_pieces(data, sample, rule)
        return rule


class C45Classifier(MultiwayClassifier):
    """Quinlan's C4.5, as Weka's J48 runs it.

    `min_leaf_weight` is Quinlan's M: at least two branches of a split hold this much weight.
    With `prune`, a subtree gives way to a leaf, or with `subtree_raising` to its own heaviest
    branch, if that is expected to err no more. A lower `confidence` prunes harder.
    docs/api.md lists the rest.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MultiwayClassifier._parameter_constraints,
        "min_leaf_weight": [Interval(Real, 0.0, None, closed="neither")],
        "prune": ["boolean"],
        "confidence": [Interval(Real, 0.0, 0.5, closed="right")],
        "subtree_raising": ["boolean"],
    }

    def __init__(
        self,
        *,
        min_leaf_weight: float = 2,
        prune: bool = True,
        confidence: float = 0.25,
        subtree_raising: bool = True,
        max_depth: int | None = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self._keep_parameters(locals())

    def _weights(self, data: TrainingSet) -> Array | None:
        """`min_leaf_weight` and the confidence limits count rows."""
        return as_counts(super()._weights(replace(data, weights=as_counts(data.weights))))

    def _split_rule(self, data: TrainingSet, sample: Sample) -> SplitRule:
        return SplitRule(
            criterion="entropy",
            selection="c45",
            missing="fractional",
            multiway=True,
            max_depth=limits.depth_limit(self.max_depth),
            min_rows_split=0,
            min_rows_leaf=0,
            min_weight_leaf=self.min_leaf_weight,
        )

    def _prune(self, tree: Tree, data: TrainingSet, weights: Array | None) -> Bunch:
        tree = error_based.collapse(tree)
        if self.prune and self.subtree_raising:
            table, sample = host_table(data.rows.table), data.on_host().sample(weights)
            tree = error_based.replace_and_raise(tree, self.confidence, table, sample)
        elif self.prune:
            tree = error_based.replace_by_leaves(tree, self.confidence)
        return Bunch(tree_=tree)
