"""What all single trees share: fitting, and predicting from a fitted tree."""

from __future__ import annotations

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, Tags, metadata_routing
from sklearn.utils._param_validation import StrOptions, validate_parameter_constraints

from jtree.devices import is_device_table, on_device_of, on_host, take_labels
from jtree.ensembles.ensemble import Ensemble
from jtree.estimators import on_dask
from jtree.estimators.on_dask import is_dask
from jtree.estimators.state import StatefulEstimator, default_parameters
from jtree.gaps import columns_with_gaps
from jtree.growth.fitting import fit_tree
from jtree.growth.regularizing import mark_many_levels, refuse_too_many_levels, regularize
from jtree.growth.training import TrainingSet
from jtree.growth.weights import check_weights
from jtree.prediction import inputs_for, look_up
from jtree.prepared import prediction_rows
from jtree.resources import count_threads, progress_bar
from jtree.table import Schema, read_weights
from jtree.table.labels import conform_labels
from jtree.tree import Tree
from jtree_kernels.contract import Array, Sample, SplitRule, Table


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

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def _validate_params(self) -> None:
        """Only those that were changed: all of them take a third of a small fit."""
        defaults, constraints = default_parameters(type(self)), self._parameter_constraints
        changed = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in defaults or value is not defaults[name]
        }
        validate_parameter_constraints(constraints, changed, type(self).__name__)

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

    @property
    def is_categorical_(self) -> Array | None:
        """Which columns hold levels, ordered or not; as in scikit-learn, None if none does."""
        self._check_fitted()
        mask = np.array([each.kind in ("category", "ordinal") for each in self.schema_.features])
        return mask if mask.any() else None

    def _lacks_on_partitions(self) -> str | None:
        """What of this model, if anything, cannot be trained on a Dask collection."""
        return type(self).__name__

    def _check_fit(self, y: Any) -> None:
        self._validate_params()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    @contextmanager
    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> Iterator[TrainingSet]:
        """In memory or, for as long as the context lasts, on Dask's workers."""
        if not is_dask(X):
            yield self._read_training_set(X, y, sample_weight)
            return
        self._check_fit(y)
        if lack := self._lacks_on_partitions():
            raise on_dask.refusal(lack)
        with on_dask.training_set(self, X, y, sample_weight) as data:
            yield self._with_levels_checked(data)

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        self._check_fit(y)
        if is_dask(X):
            raise on_dask.refusal(self._lacks_on_partitions() or "This method")
        data = TrainingSet.read(
            X,
            y,
            sample_weight,
            labelled=is_classifier(self),
            categorical_features=self.categorical_features,
            device=self.device,
            stays_on_device=True,
        )
        return self._with_levels_checked(data)

    def _note_gaps(self, data: TrainingSet) -> None:
        """In its schema. This costs no pass over a table that has been binned."""
        if data.schema.with_gaps is None:
            with_gaps = columns_with_gaps((data.plain or data).rows, count_threads(self.n_jobs))
            data.schema = replace(data.schema, with_gaps=with_gaps)

    def _with_levels_checked(self, data: TrainingSet) -> TrainingSet:
        if getattr(self, "regularize_levels", False):
            return mark_many_levels(data)
        refuse_too_many_levels(data)
        return data

    @property
    @abstractmethod
    def _ensemble(self) -> Ensemble:
        """The fitted trees."""

    def _threads_for(self, table: Table) -> int:
        return count_threads(self.n_jobs) if table.n_rows > 1 else 1

    def _values(self, table: Table) -> Array:
        return self._ensemble.values(table, self._threads_for(table))

    def _leaves(self, X: Any) -> Array:
        table = self._read_table(X)
        return self._ensemble.leaves(table, self._threads_for(table))

    def _paths(self, X: Any) -> list[sparse.csr_matrix]:
        table = self._read_table(X)
        return self._ensemble.paths(table, self._threads_for(table))

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of a tree's total fall in impurity, averaged over the trees."""
        self._check_fitted()
        return self._ensemble.importances()

    def _read_table(self, X: Any) -> Table:
        self._check_fitted()
        return prediction_rows(X, self.schema_, type(self).__name__)

    def _adopt(self, data: TrainingSet, **fitted: Any) -> None:
        """Replace the fitted state. Nothing may fail from here on."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        fitted.update(
            schema_=data.schema,
            n_features_in_=len(data.schema.features),
            n_outputs_=data.n_outputs,
            device_=data.device,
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

    @property
    def _ensemble(self) -> Ensemble:
        return Ensemble([self.tree_])

    @abstractmethod
    def _split_rule(self, data: TrainingSet, sample: Sample) -> SplitRule:
        """The parameters as a rule for these rows."""

    def _prune(self, tree: Tree, data: TrainingSet, weights: Array | None) -> Bunch:
        """The fitted attributes that follow from a tree grown on `data`: at least `tree_`."""
        return Bunch(tree_=tree)

    def _weights(self, data: TrainingSet) -> Array | None:
        weights = data.weigh_classes(getattr(self, "class_weight", None), data.weights)
        data.check_sizes(weights)
        return weights

    def _grow(
        self,
        data: TrainingSet,
        weights: Array | None,
        advance: Callable[[float], None] = lambda n_rows: None,
    ) -> Tree:
        """An unpruned tree on the rows of positive weight."""
        sample = data.sample(weights)
        rule, max_leaves = self._split_rule(data, sample), getattr(self, "max_leaf_nodes", None)
        return fit_tree(data, sample, rule, count_threads(self.n_jobs), max_leaves, advance)

    def _fit(self, data: TrainingSet, weights: Array | None) -> Self:
        n_rows = data.n_rows if weights is None else int(np.count_nonzero(weights))
        with progress_bar(self.verbose, n_rows, "row") as advance:
            tree = self._grow(data, weights, advance)
        self._note_gaps(data)
        self._adopt(data, **self._prune(tree, data, weights))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If this fails, an earlier fit stays as it was.

        `check_input` is there for scikit-learn's meta-estimators, which pass False to save time.
        The checks that keep kernels inside their arrays are cheap, so they run either way.
        """
        with self._training_set(X, y, sample_weight) as data, data.on_its_device():
            weights = self._weights(data)
            return self._fit(regularize(data, weights), weights)

    def _with_tree(self, tree: Tree) -> Self:
        """A copy of this model around another tree."""
        model = copy.copy(self)
        model.tree_ = tree
        return model

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Each row's leaf. A row shared between branches follows the heaviest at each split."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """(rows, nodes): 1 where a row passes, or with fractional rows the share that does."""
        return self._paths(X)[0]

    def get_depth(self) -> int:
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        self._check_fitted()
        return self.tree_.n_leaves


def accuracy(truth: Array, guess: Array, weights: Array | None = None) -> float:
    """Of class numbers, since scikit-learn's metrics refuse some labels that `fit` takes."""
    check_weights(weights)
    is_right = (truth == guess).all(axis=1)
    if weights is None:  # also on a GPU
        return int(np.count_nonzero(is_right)) / len(is_right)
    return float(np.average(is_right, weights=weights))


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
        with on_device_of(votes):
            return np.stack(list(map(take_labels, self.classes_, votes.T)), axis=1)

    def _by_output(self, shares: Array) -> Any:
        if self.n_outputs_ == 1:
            return shares
        shares = shares.reshape(len(shares), self.n_outputs_, -1)
        return [shares[:, output, :n] for output, n in enumerate(self.n_classes_)]

    def _vote(self, table: Table) -> Array:
        shares = self._values(table)
        with on_device_of(shares):
            return self._labels(shares.reshape(len(shares), self.n_outputs_, -1).argmax(axis=2))

    def predict(self, X: Any) -> Array:
        """The likeliest class; the first of `classes_` among equals."""
        if is_dask(X):
            return on_dask.lazily(self, "predict", X)
        return self._vote(self._read_table(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, that have every output right."""
        if is_dask(X):
            return on_dask.score(self, X, y, sample_weight)
        predicted = on_host(self.predict(X))
        classes = self.classes_ if self.n_outputs_ > 1 else [self.classes_]
        truth, guess = (
            conform_labels(labels, len(predicted), classes) for labels in (on_host(y), predicted)
        )
        return accuracy(truth, guess, read_weights(on_host(sample_weight), len(truth)))

    def predict_proba(self, X: Any) -> Any:
        """(rows, classes) probabilities, or a list of them for several outputs."""
        if is_dask(X):
            return on_dask.lazily(self, "predict_proba", X)
        return self._by_output(self._values(self._read_table(X)))

    def predict_log_proba(self, X: Any) -> Any:
        if is_dask(X):
            return on_dask.lazily(self, "predict_log_proba", X)
        shares = self._values(self._read_table(X))
        with np.errstate(divide="ignore"), on_device_of(shares):
            return self._by_output(np.log(shares))


class TreeClassifier(Classifier, BaseTree):
    __metadata_request__predict_proba: ClassVar = {"check_input": metadata_routing.UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The likeliest class; the first of `classes_` among equals."""
        if is_dask(X):
            return super().predict(X)
        table = self._read_table(X)
        if self.tree_.shares_rows or self.tree_.is_packed:
            return self._vote(table)
        tree, n_threads = self.tree_, self._threads_for(table)
        inputs = inputs_for(tree.orders, table)
        if table.n_rows < tree.node_count or is_device_table(table):  # a GPU keeps the votes
            return self._labels(look_up(tree, inputs, tree.votes, n_threads))
        return look_up(tree, inputs, self._labels(tree.votes), n_threads)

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
        tags.target_tags.positive_only = getattr(self, "criterion", None) == "poisson"
        return tags

    def predict(self, X: Any) -> Array:
        if is_dask(X):
            return on_dask.lazily(self, "predict", X)
        values = self._values(self._read_table(X))
        return values[:, 0] if self.n_outputs_ == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²."""
        from sklearn.metrics import r2_score

        if is_dask(X):
            return on_dask.score(self, X, y, sample_weight)
        return r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight))


class TreeRegressor(Regressor, BaseTree):
    def predict(self, X: Any, check_input: bool = True) -> Array:
        return super().predict(X)
