"""What all single trees share: fitting, and predicting from a fitted tree."""

from __future__ import annotations

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, Tags, metadata_routing
from sklearn.utils._param_validation import StrOptions

from jtree.estimators.devices import (
    host_table,
    on_host,
    prediction_table,
    take_labels,
)
from jtree.estimators.predicting import find_leaves, find_values, look_up
from jtree.estimators.resources import count_threads, progress_bar
from jtree.estimators.state import StatefulEstimator
from jtree.estimators.training import TrainingSet
from jtree.growth.grower import grow
from jtree.table import Schema
from jtree.tree import Tree
from jtree_kernels.contract import MAX_ROWS, Array, Sample, SplitRule, Table
from jtree_kernels.runtime.memory import SMALLER_TREE, require_memory


class TableEstimator(StatefulEstimator, metaclass=ABCMeta):
    """An estimator that reads tables: a tree or a forest."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "categorical_features": [StrOptions({"from_dtype"}), "array-like", None],
        "device": [str],
        "n_jobs": [Integral, None],
        "verbose": [StrOptions({"auto"}), "verbose"],
    }
    categorical_features: Any
    device: str
    n_jobs: int | None
    verbose: Any
    schema_: Schema

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn's conventions ask."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        self._validate_params()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return TrainingSet.read(
            X,
            y,
            sample_weight,
            labelled=is_classifier(self),
            categorical_features=self.categorical_features,
            device=self.device,
        )

    def _read_table(self, X: Any) -> Table:
        self._check_fitted()
        return prediction_table(X, self.schema_, type(self).__name__)

    def _adopt(self, data: TrainingSet, **fitted: Any) -> None:
        """Replace the fitted state. Nothing may fail from here on."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        fitted.update(
            schema_=data.schema,
            n_features_in_=data.table.n_features,
            n_outputs_=data.targets.shape[1],
            device_=data.backend.name,
        )
        if data.schema.names is not None:
            fitted["feature_names_in_"] = np.array(data.schema.names, object)
        if data.classes is not None:
            several = len(data.classes) > 1
            fitted["classes_"] = data.classes if several else data.classes[0]
            fitted["n_classes_"] = np.array(data.n_classes) if several else data.n_classes[0]
        self.__dict__.update(fitted)


class BaseTree(TableEstimator):
    __metadata_request__fit: ClassVar = {"check_input": metadata_routing.UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": metadata_routing.UNUSED}

    tree_: Tree
    n_outputs_: int

    @abstractmethod
    def _split_rule(self, data: TrainingSet, sample: Sample) -> SplitRule:
        """The parameters as a rule for these rows."""

    def _prune(self, tree: Tree, data: TrainingSet, weights: Array | None) -> Bunch:
        """The fitted attributes that follow from a grown tree: at least `tree_`."""
        return Bunch(tree_=tree)

    def _weights(self, data: TrainingSet) -> Array | None:
        return data.weigh_classes(getattr(self, "class_weight", None), data.weights)

    def _grow(
        self,
        data: TrainingSet,
        weights: Array | None,
        advance: Callable[[float], None] = lambda n_rows: None,
    ) -> Tree:
        """An unpruned tree on the rows of positive weight."""
        sample = data.sample(weights)
        rule = self._split_rule(data, sample)
        n_threads = count_threads(self.n_jobs)
        max_leaves = getattr(self, "max_leaf_nodes", None)
        # A tree that tells its classes apart has a leaf for each.
        n_leaves = min(sample.n_classes, max_leaves or MAX_ROWS, 2 ** min(rule.max_depth, 30))
        n_leaves = min(n_leaves, len(sample.targets) // max(int(rule.min_rows_leaf), 1))
        work = f"A tree of {sample.n_classes:,} classes"
        require_memory(16 * n_leaves * sample.n_classes, work, SMALLER_TREE)
        arrays = grow(data.trainer, sample, rule, n_threads, max_leaves, advance)
        return Tree(arrays, data.table.n_features, data.n_classes)

    def _fit(self, data: TrainingSet, weights: Array | None) -> Self:
        n_rows = data.table.n_rows if weights is None else int(np.count_nonzero(weights))
        with progress_bar(self.verbose, n_rows, "row") as advance:
            tree = self._grow(data, weights, advance)
        self._adopt(data, **self._prune(tree, data, weights))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails, an earlier fit stays as it was.

        `check_input` is there for scikit-learn's meta-estimators, which pass False to save time.
        The checks that keep kernels inside their arrays are cheap, so they run either way.
        """
        data = self._read_training_set(X, y, sample_weight)
        return self._fit(data, self._weights(data))

    def _with_tree(self, tree: Tree) -> Self:
        """A copy of this model around another tree."""
        model = copy.copy(self)
        model.tree_ = tree
        return model

    def _values(self, table: Table) -> Array:
        return find_values(self.tree_, table, self.n_jobs)

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Each row's leaf. A row shared between branches follows the heaviest at each split."""
        table = self._read_table(X)
        return find_leaves(self.tree_, table, self.n_jobs)

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """(rows, nodes): 1 where a row passes, or with fractional rows the share that does."""
        table = host_table(self._read_table(X))
        return self.tree_.paths(table, count_threads(self.n_jobs))

    def get_depth(self) -> int:
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        self._check_fitted()
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the total fall in impurity."""
        self._check_fitted()
        return self.tree_.compute_feature_importances()


class Classifier(MultiOutputMixin, ClassifierMixin):
    """Class shares become labels and probabilities."""

    classes_: Any
    n_classes_: Any
    n_outputs_: int
    _read_table: Callable[[Any], Table]
    _values: Callable[[Table], Array]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _labels(self, votes: Array) -> Array:
        """(rows, outputs) class numbers as labels."""
        if self.n_outputs_ == 1:
            return take_labels(self.classes_, votes[:, 0])
        return np.stack(list(map(take_labels, self.classes_, votes.T)), axis=1)

    def _by_output(self, shares: Array) -> Any:
        if self.n_outputs_ == 1:
            return shares
        shares = shares.reshape(len(shares), self.n_outputs_, -1)
        return [shares[:, output, :n] for output, n in enumerate(self.n_classes_)]

    def _vote(self, table: Table) -> Array:
        shares = self._values(table)
        return self._labels(shares.reshape(len(shares), self.n_outputs_, -1).argmax(axis=2))

    def predict(self, X: Any) -> Array:
        """The likeliest class; the first of `classes_` among equals."""
        return self._vote(self._read_table(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        from sklearn.metrics import accuracy_score

        return accuracy_score(
            on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight)
        )

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes) probabilities, or a list of them for several outputs."""
        return self._by_output(self._values(self._read_table(X)))

    def predict_log_proba(self, X: Any) -> Any:
        with np.errstate(divide="ignore"):
            return self._by_output(np.log(self._values(self._read_table(X))))


class TreeClassifier(Classifier, BaseTree):
    __metadata_request__predict_proba: ClassVar = {"check_input": metadata_routing.UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The likeliest class; the first of `classes_` among equals."""
        table = self._read_table(X)
        if self.tree_.shares_rows:
            return self._vote(table)
        if table.n_rows < self.tree_.node_count:
            return self._labels(look_up(self.tree_, table, self.tree_.votes, self.n_jobs))
        return look_up(self.tree_, table, self._labels(self.tree_.votes), self.n_jobs)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """(rows, classes) shares of the leaf's weight, or a list of them for several outputs."""
        return super().predict_proba(X)


class Regressor(MultiOutputMixin, RegressorMixin):
    criterion: str
    n_outputs_: int
    _read_table: Callable[[Any], Table]
    _values: Callable[[Table], Array]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags

    def predict(self, X: Any) -> Array:
        values = self._values(self._read_table(X))
        return values[:, 0] if self.n_outputs_ == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        from sklearn.metrics import r2_score

        return r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight))


class TreeRegressor(Regressor, BaseTree):
    def predict(self, X: Any, check_input: bool = True) -> Array:
        return super().predict(X)
