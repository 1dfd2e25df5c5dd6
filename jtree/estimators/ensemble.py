"""What all forests share: growing many trees from one table, and averaging them."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt

from jtree.ensembles.bootstrap import Bootstrap
from jtree.estimators import limits
from jtree.estimators.base import TableEstimator
from jtree.estimators.cart import BaseCart
from jtree.estimators.devices import host_table, on_host
from jtree.estimators.predicting import find_leaves, mean_values
from jtree.estimators.resources import count_threads, progress_bar
from jtree.estimators.spreading import spread
from jtree.estimators.training import TrainingSet
from jtree_kernels.contract import Array, Table
from jtree_kernels.runtime.memory import require_memory

_PACKED_NODE_BYTES = 16  # what prediction adds to each node


@dataclass(frozen=True, eq=False)
class _Planting:
    """What every tree needs. It travels to each worker once."""

    data: TrainingSet
    weights: Array | None
    bootstrap: Bootstrap | None
    balances_draws: bool


def _grow_tree(planting: _Planting, tree: BaseCart, n_threads: int | None) -> BaseCart:
    data, weights, bootstrap = planting.data, planting.weights, planting.bootstrap
    if bootstrap:
        weights = bootstrap.counts(tree.random_state)
        if planting.balances_draws:
            weights = data.weigh_classes("balanced", weights, weights)
    n_jobs, tree.n_jobs = tree.n_jobs, n_threads
    tree._fit(data, weights)
    tree.n_jobs = n_jobs
    return tree


class BaseForest(MetaEstimatorMixin, TableEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TableEstimator._parameter_constraints,
        **limits.GROWTH_CONSTRAINTS,
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "warm_start": ["boolean"],
        "max_samples": [
            Interval(RealNotInt, 0.0, None, closed="neither"),
            Interval(Integral, 1, None, closed="left"),
            None,
        ],
        "ccp_alpha": [Interval(Real, 0.0, None, closed="left")],
    }
    _tree_class: ClassVar[type[BaseCart]]
    _splitter: ClassVar[str] = "best"
    estimators_: list[BaseCart]
    n_outputs_: int

    @property
    def estimator_(self) -> BaseCart:
        """The unfitted tree that the others are copies of, each with its own seed."""
        self._check_fitted()
        return self._new_tree(None, self._n_rows)

    def _new_tree(self, seed: int | None, n_rows: int) -> BaseCart:
        own = vars(self)
        parameters = {
            name: own[name] for name in self._tree_class._get_param_names() if name in own
        }
        parameters.pop("class_weight", None)  # the forest weighs the rows
        # Shares of the rows refer to the table, not to what a bootstrap leaves of it.
        parameters["min_samples_leaf"] = limits.row_limit(self.min_samples_leaf, n_rows)
        parameters["min_samples_split"] = max(2, limits.row_limit(self.min_samples_split, n_rows))
        parameters.update(splitter=self._splitter, random_state=seed, verbose=False)
        return self._tree_class(**parameters)

    def _planting(self, data: TrainingSet) -> _Planting:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        class_weight = getattr(self, "class_weight", None)
        balances_draws = class_weight == "balanced_subsample" and self.bootstrap
        if class_weight == "balanced_subsample":
            class_weight = None if self.bootstrap else "balanced"
        weights = data.weigh_classes(class_weight, data.weights, data.weights)
        data.sample(weights)  # refuses weights that leave no row
        if not self.bootstrap:
            return _Planting(data, weights, None, False)
        bootstrap = Bootstrap.of(data.table.n_rows, self.max_samples, weights)
        return _Planting(data, None, bootstrap, balances_draws)

    def _kept_trees(self, data: TrainingSet) -> list[BaseCart]:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return []
        if self.n_estimators < len(self.estimators_):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(self.estimators_)} when warm_start==True"
            )
        classes = getattr(self, "classes_", None)
        classes = classes if classes is None or self.n_outputs_ > 1 else [classes]
        same_classes = all(map(np.array_equal, classes or (), data.classes or ()))
        if (
            data.schema != self.schema_
            or self.n_outputs_ != len(data.n_classes)
            or not same_classes
        ):
            raise ValueError(
                "warm_start needs the columns, levels and classes of the earlier fit, and this "
                "data has others."
            )
        if self.n_estimators == len(self.estimators_):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        return list(self.estimators_)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails, an earlier fit stays as it was."""
        data = self._read_training_set(X, y, sample_weight)
        planting, trees = self._planting(data), self._kept_trees(data)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        waiting = [self._new_tree(seed, data.table.n_rows) for seed in seeds[len(trees) :].tolist()]
        with progress_bar(self.verbose, len(waiting), "tree") as advance:
            for tree in self._grow_trees(planting, waiting):
                tree.schema_ = data.schema  # one object, also for trees from other processes
                trees.append(tree)
                advance(1)
        bootstrap = planting.bootstrap
        scores = (
            self._score_out_of_bag(data, trees, bootstrap) if bootstrap and self.oob_score else {}
        )
        self._adopt(data, estimators_=trees, **scores)
        self._n_rows, self._n_draws = data.table.n_rows, bootstrap.n_draws if bootstrap else 0
        self._draw_weights = bootstrap.weights if bootstrap else None
        return self

    def _grow_trees(self, planting: _Planting, waiting: list[BaseCart]) -> Iterator[BaseCart]:
        if not waiting:
            return
        # The first tree has all threads, also to bin the table, and shows how large trees get.
        first = _grow_tree(planting, waiting[0], self.n_jobs)
        size = sum(array.nbytes for array in first.tree_.arrays)
        require_memory(
            (size + _PACKED_NODE_BYTES * first.tree_.node_count) * (len(waiting) - 1),
            f"A forest of {len(waiting)} trees like its first ({first.tree_.node_count:,} nodes)",
            "Lower n_estimators, max_depth, max_leaf_nodes or max_samples, or raise "
            "min_samples_leaf.",
        )
        yield first
        if len(waiting) > 1:
            yield from spread(_grow_tree, planting, waiting[1:], self.n_jobs)

    def _score_out_of_bag(
        self, data: TrainingSet, trees: list[BaseCart], bootstrap: Bootstrap
    ) -> dict[str, Any]:
        total = np.zeros((bootstrap.n_rows, trees[0].tree_.arrays.values.shape[1]))
        n_trees = np.zeros((bootstrap.n_rows, 1))
        for tree in trees:
            is_out = bootstrap.counts(tree.random_state)[:, None] == 0
            np.add(total, on_host(tree._values(data.table)), out=total, where=is_out)
            n_trees += is_out
        is_scored = n_trees[:, 0] > 0
        if not is_scored.all():
            warnings.warn(
                "Some inputs do not have OOB scores. This probably means too few trees were used "
                "to compute any reliable OOB estimates.",
                stacklevel=3,
            )
        return self._out_of_bag_attributes(data, total / np.maximum(n_trees, 1), is_scored)

    @abstractmethod
    def _out_of_bag_attributes(
        self, data: TrainingSet, values: Array, is_scored: Array
    ) -> dict[str, Any]:
        """`oob_score_`, over the rows that some tree left out, and the predictions behind it."""

    def _values(self, table: Table) -> Array:
        return mean_values([tree.tree_ for tree in self], table, self.n_jobs)

    def apply(self, X: Any) -> Array:
        """(rows, trees): each row's leaf in each tree."""
        table = self._read_table(X)
        return np.stack([find_leaves(tree.tree_, table, self.n_jobs) for tree in self], axis=1)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, Array]:
        """The trees' decision paths side by side, and the column at which each starts."""
        table, n_threads = host_table(self._read_table(X)), count_threads(self.n_jobs)
        paths = [tree.tree_.paths(table, n_threads) for tree in self.estimators_]
        return sparse.hstack(paths, "csr"), np.cumsum([0] + [path.shape[1] for path in paths])

    @property
    def feature_importances_(self) -> Array:
        """The mean of the trees' importances."""
        self._check_fitted()
        total = sum(tree.feature_importances_ for tree in self.estimators_)
        return total / (np.sum(total) or 1.0)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in ascending order, with repeats."""
        self._check_fitted()
        rows = np.arange(self._n_rows, dtype=np.int32)
        if not self._n_draws:
            return [rows] * len(self.estimators_)
        bootstrap = Bootstrap(self._n_rows, self._n_draws, self._draw_weights)
        return [
            rows.repeat(bootstrap.counts(t.random_state).astype(np.intp)) for t in self.estimators_
        ]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int) -> BaseCart:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseCart]:
        return iter(self.estimators_)
