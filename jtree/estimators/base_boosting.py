"""What both boosted models share: reading `fit`'s arguments, and raw scores."""

from __future__ import annotations

import copy
import operator
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from jtree.devices import alongside, is_on_gpu, on_device_of
from jtree.ensembles.ensemble import Ensemble
from jtree.estimators.base import TableEstimator
from jtree.estimators.cart import DecisionTreeRegressor
from jtree.growth.device_targets import known_labels_for, targets_for, weights_for
from jtree.growth.training import TrainingSet
from jtree.growth.weights import check_weights
from jtree.prepared import prediction_rows
from jtree_kernels.contract import Array

# `jtree.boosting` is imported by the first fit, so that nothing else waits for it.
if TYPE_CHECKING:
    from jtree.boosting.fitting import Validation
    from jtree.boosting.losses import Loss
    from jtree.boosting.rounds import Rounds

_AUTO, _COUNT = StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")


class ScoredRows:
    """The X that a scorer gets during a fit. The model answers for it from the running scores."""

    def __init__(self, raw: Array) -> None:
        self.raw = raw

    def __len__(self) -> int:
        return len(self.raw)


class BaseBoosting(TableEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TableEstimator._parameter_constraints,
        "learning_rate": [Interval(Real, 0, None, closed="neither"), _AUTO],
        "max_iter": [_COUNT, _AUTO],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None, _AUTO],
        "max_depth": [_COUNT, None],
        "min_samples_leaf": [_COUNT, _AUTO],
        "l2_regularization": [Interval(Real, 0, None, closed="left"), _AUTO],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right"), _AUTO],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "max_bins": [Interval(Integral, 2, 255, closed="both"), None],
        "regularize_levels": ["boolean"],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "warm_start": ["boolean"],
        "early_stopping": [_AUTO, "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), _COUNT, None],
        "n_iter_no_change": [_COUNT],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }
    ensemble_: Ensemble
    train_score_: Array
    validation_score_: Array
    _random_seed: int  # a warm start holds out the same rows, and goes on with the same draws

    @property
    def _ensemble(self) -> Ensemble:
        return self.ensemble_

    @property
    def n_trees_per_iteration_(self) -> int:
        self._check_fitted()
        assert self.ensemble_.baseline is not None
        return len(self.ensemble_.baseline)

    @property
    def n_iter_(self) -> int:
        self._check_fitted()
        return len(self.ensemble_.trees) // self.n_trees_per_iteration_

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of what all splits gain."""
        self._check_fitted()
        gains = np.zeros(self.n_features_in_)
        for tree in self.ensemble_.trees:
            gains += tree.compute_feature_importances(normalize=False) * tree.nodes[0]["weight"]
        return gains / (gains.sum() or 1.0)

    # ---- Fitting ----

    def get_metadata_routing(self) -> Any:
        """As scikit-learn's own boosters do since 1.10, ask for the validation rows unprompted."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    @abstractmethod
    def _loss_for(self, data: TrainingSet) -> Loss: ...

    def _read_validation(
        self, data: TrainingSet, X: Any, y: Any, weights: Any
    ) -> Validation | None:
        from jtree.boosting.fitting import Validation

        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            given = "sample_weight_val" if X is y else "y_val" if X is None else "X_val"
            absent = "X_val" if X is None else "y_val"
            raise ValueError(f"{given} is provided, but {absent} was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )
        table = prediction_rows(X, data.schema, type(self).__name__)
        reader = data.device if is_on_gpu(data.targets) else "cpu"
        if data.classes is None:
            targets = targets_for(reader, y, table.n_rows)
        elif (targets := known_labels_for(reader, y, table.n_rows, data.classes)).min() < 0:
            raise ValueError(
                f"y_val has a label that y lacks, first at position {targets.argmin()}."
            )
        if targets.shape[1] > 1:
            raise ValueError(f"y_val should be one column, but has {targets.shape[1]}.")
        weights = alongside(data.targets, weights_for(reader, weights, table.n_rows))
        check_weights(weights)
        return Validation(table, alongside(data.targets, targets[:, 0]), weights)

    def _is_validated(self, has_rows: bool, has_scores: bool) -> bool:
        """Whether the user asks for early stopping."""
        is_asked = has_rows or (self.early_stopping != "auto" and bool(self.early_stopping))
        if is_asked and not has_scores:
            raise ValueError(
                "A loss function gives only derivatives, so early stopping needs `scoring`: the "
                "name of a scorer, or a scorer."
            )
        return is_asked

    def _earlier_ensemble(self, data: TrainingSet, loss: Loss, n_rounds: int) -> Ensemble:
        if n_rounds < self.n_iter_:
            raise ValueError(
                f"max_iter={n_rounds} must be larger than or equal to n_iter_={self.n_iter_} when "
                "warm_start==True"
            )
        same_classes = data.classes is None or np.array_equal(data.classes[0], self.classes_)
        if data.schema != self.schema_ or not same_classes or loss.link != self.ensemble_.link:
            raise ValueError(
                "warm_start needs the columns, levels and classes of the earlier fit, and a loss "
                "whose raw scores mean the same."
            )
        return self.ensemble_

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost, and stop early on `X_val` if it is given. If this fails, an earlier fit stays."""
        data = self._read_training_set(X, y, sample_weight)
        self._note_gaps(data)
        _require_one_output(data, y)
        data.check_sizes(data.weights)
        loss = self._loss_for(data)
        if loss.takes_quantiles or self.max_bins is None:  # both are the host's work
            data = data.on_host()
        with data.on_its_device():
            given = self._read_validation(data, X_val, y_val, sample_weight_val)
            return self._fit(data, loss, given)

    def _fit(self, data: TrainingSet, loss: Loss, given: Validation | None) -> Self:
        from jtree.boosting import defaults, fitting

        is_warm = self.warm_start and self.__sklearn_is_fitted__()
        has_scores = not (loss.function and self.scoring == "loss")
        stops_early = self._is_validated(given is not None, has_scores)
        seed = (
            self._random_seed
            if is_warm
            else int(check_random_state(self.random_state).randint(2**32 - 1, dtype="u8"))
        )
        settings = defaults.choose_settings(self.get_params(False), data, loss, stops_early, seed)
        if settings.early_stopping == "auto" and has_scores:
            stops_early |= data.n_present > defaults.STOPS_EARLY_ABOVE
        validation = (given or self.validation_fraction) if stops_early else None
        task = fitting.set_task(settings, data, loss, validation, seed)
        earlier = self._earlier_ensemble(task.data, loss, settings.max_iter) if is_warm else None
        rounds = fitting.start_rounds(settings, task, earlier)
        past = (
            [self.train_score_.tolist(), self.validation_score_.tolist()] if is_warm else [[], []]
        )
        history = past[: len(task.parts)] if stops_early else []
        score = self._scoring(rounds) if stops_early and self.scoring != "loss" else None
        fitting.boost(settings, rounds, history, score)
        self._adopt(
            task.data,
            ensemble_=rounds.ensemble(),
            schedule_={name: getattr(settings, name) for name in defaults.Schedule._fields},
            do_early_stopping_=stops_early,
            train_score_=np.array(past[0], np.float64),
            validation_score_=np.array(past[1], np.float64),
            _random_seed=seed,
        )
        return self

    def _scoring(self, rounds: Rounds) -> Any:
        """A function that scores the model so far."""
        from sklearn.metrics import check_scoring

        from jtree.boosting.stopping import scored_samples

        task, scorer, model = rounds.task, check_scoring(self, self.scoring), copy.copy(self)
        model._adopt(task.data)
        samples = scored_samples(task)

        def score() -> list[float]:
            model.ensemble_ = rounds.ensemble()
            return [
                scorer(model, ScoredRows(raw[rows]), y, **options)
                for raw, (rows, y, options) in zip(rounds.scores(), samples, strict=False)
            ]

        return score

    # ---- Predicting ----

    def _raw_predict(self, X: Any) -> Array:
        if type(X) is ScoredRows:
            return X.raw.copy()
        table = self._read_table(X)
        return self.ensemble_.raw(table, self._threads_for(table))

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        table, n_scores = self._read_table(X), self.n_trees_per_iteration_
        trees, start, raw = self.ensemble_.trees, self.ensemble_.baseline, None
        for first in range(0, len(trees), n_scores):
            added = Ensemble(trees[first : first + n_scores], start).raw(
                table, self._threads_for(table)
            )
            with on_device_of(added):
                raw, start = added if raw is None else raw + added, np.zeros(n_scores)
                own = raw.copy()
            yield own

    def get_tree(self, index: int) -> DecisionTreeRegressor:
        """One tree as a model of its own, for viewers. It predicts what it adds to its score."""
        self._check_fitted()
        trees = self.ensemble_.trees
        if not -len(trees) <= operator.index(index) < len(trees):
            raise IndexError(f"There is no tree {index}: the model has {len(trees):,}.")
        model = DecisionTreeRegressor(regularize_levels=self.regularize_levels)
        shared = ("schema_", "n_features_in_", "n_outputs_", "device_", "feature_names_in_")
        model.__dict__.update({name: vars(self)[name] for name in shared if name in vars(self)})
        model.__dict__["is_boosted_"] = True  # so that viewers show no impurity
        return model._with_tree(trees[index])

    def apply(self, X: Any) -> Array:
        """(rows, trees): each row's leaf in each tree, round by round."""
        return self._leaves(X)


def _require_one_output(data: TrainingSet, y: Any) -> None:
    if data.targets.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {data.targets.shape} instead. For "
            "several outputs use a forest, or scikit-learn's MultiOutputRegressor or "
            "MultiOutputClassifier."
        )
    if len(getattr(y, "shape", ())) == 2:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.",
            DataConversionWarning,
            stacklevel=3,
        )
