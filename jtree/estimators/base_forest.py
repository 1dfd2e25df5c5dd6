"""What all forests share: growing many trees from one table, and averaging them."""

from __future__ import annotations

import copy
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt

from jtree.devices import on_host
from jtree.ensembles.bootstrap import Bootstrap
from jtree.ensembles.ensemble import Ensemble
from jtree.ensembles.joining import carry_over, join_chunk, with_columns_in_use
from jtree.ensembles.out_of_bag import permutation_importances, predict_out_of_bag
from jtree.ensembles.planting import Drawing, Planting, seeds_for
from jtree.estimators import limits, on_dask
from jtree.estimators.base import TableEstimator
from jtree.estimators.cart import BaseCart
from jtree.estimators.cost_complexity import find_links
from jtree.estimators.members import Members, Siblings
from jtree.growth.regularizing import mark_many_levels, refuse_too_many_levels, regularize
from jtree.growth.training import TrainingSet
from jtree.growth.weights import as_counts
from jtree.level_orders import are_equal
from jtree.pruning import risks
from jtree.resources import count_threads, progress_bar
from jtree.tree import Tree
from jtree_kernels.contract import Array


def _prune(alpha: float, tree: Tree) -> Tree:
    return find_links(tree, risks.impurities(tree), "impurity").at(alpha)


class BaseForest(MetaEstimatorMixin, TableEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TableEstimator._parameter_constraints,
        **limits.GROWTH_CONSTRAINTS,
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "oob_importances": ["boolean"],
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
    _members: Members
    n_outputs_: int
    # What draws the trees' samples again.
    _n_rows: int
    _n_draws: int | None  # 0 without a bootstrap; None if they cannot be drawn again
    _draw_weights: Array | None  # on the GPU if they came from it
    _digest: int | None  # of the drawing; None if it is unknown, or there were several

    @property
    def estimators_(self) -> list[BaseCart]:
        """The fitted trees. The forest follows changes to this list."""
        if not hasattr(self, "_members"):
            self._check_fitted()
        return self._members.listed

    @estimators_.setter
    def estimators_(self, estimators: list[BaseCart]) -> None:
        self._members = Members.of_list(estimators)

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

    def _lacks_on_partitions(self) -> str | None:
        if self._asks_out_of_bag:
            return "oob_score" if self.oob_score else "oob_importances"
        if self._is_warm:
            return "warm_start on a fitted forest"
        return self._new_tree(None, 1)._lacks_on_partitions()

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    @property
    def _asks_out_of_bag(self) -> bool:
        return bool(self.oob_score or self.oob_importances)

    def _drawing(self, data: TrainingSet) -> Drawing:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self._asks_out_of_bag:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        class_weight = getattr(self, "class_weight", None)
        balances_draws = class_weight == "balanced_subsample" and self.bootstrap
        if class_weight == "balanced_subsample":
            class_weight = None if self.bootstrap else "balanced"
        data.check_sizes(data.weights)
        weights = as_counts(data.weights) if self.bootstrap else data.weights
        weights = data.weigh_classes(class_weight, weights, weights)
        if class_weight is not None:
            data.check_sizes(weights)
        data = regularize(data, weights)
        if not self.bootstrap:
            return Drawing(data, weights)
        bootstrap = Bootstrap.of(data.targets, self.max_samples, as_counts(weights))
        return Drawing(data, None, bootstrap, balances_draws)

    def _classes_by_output(self) -> list[Array] | None:
        classes = getattr(self, "classes_", None)
        return classes if classes is None or self.n_outputs_ > 1 else [classes]

    def _warm_drawing(self, X: Any, data: TrainingSet) -> Drawing:
        """For further trees, on the levels and classes of both the earlier fit and this data."""
        if self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(self)} when warm_start==True"
            )
        if self.n_outputs_ != len(data.n_classes):
            raise ValueError(
                f"warm_start needs the {self.n_outputs_} output(s) of the earlier fit, but y has "
                f"{len(data.n_classes)}."
            )
        if not self.regularize_levels and any(f.is_regularized for f in self.schema_.features):
            raise ValueError("warm_start cannot turn regularize_levels off for a fitted column.")
        data = join_chunk(X, data, self.schema_, self._classes_by_output(), type(self).__name__)
        if self.regularize_levels:
            data = mark_many_levels(data)
        else:
            refuse_too_many_levels(data)
        if self.n_estimators == len(self):
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        drawing = self._drawing(data)
        return replace(drawing, data=with_columns_in_use(drawing.data, data.schema, self.schema_))

    def _kept_members(self, data: TrainingSet) -> list[BaseCart]:
        """Copies of those that need another tree, so that a failed fit changes none."""
        members = list(self._members.on_loan())
        trees = carry_over([member.tree_ for member in members], self._classes_by_output(), data)
        for number, (member, tree) in enumerate(zip(members, trees, strict=True)):
            if tree is not member.tree_:
                members[number] = copy.copy(member)
                members[number]._adopt(data, tree_=tree)
        return members

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails, an earlier fit stays as it was."""
        with self._training_set(X, y, sample_weight) as data, data.on_its_device():
            return self._fit(X, data)

    def _fit(self, X: Any, data: TrainingSet) -> Self:
        self._note_gaps(data)
        is_warm = self._is_warm
        drawing = self._warm_drawing(X, data) if is_warm else self._drawing(data)
        data, bootstrap, digest = drawing.data, drawing.bootstrap, drawing.digest
        draws_alike = not is_warm or digest == self._digest
        if self._asks_out_of_bag and not draws_alike:
            asked = "oob_score" if self.oob_score else "oob_importances"
            raise ValueError(
                f"{asked} with warm_start needs the rows, weights and max_samples of the earlier "
                "fits: it is not known which of these rows their trees left out. Set "
                f"{asked}=False, or warm_start=False to grow all trees anew."
            )
        kept = self._kept_members(data) if is_warm else []
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        # One object, also for trees from other processes and from fits on the same rows.
        orders = kept[-1].tree_.orders if kept else data.orders
        orders = orders if are_equal(orders, data.orders) else data.orders
        new = self._grow_members(drawing, seeds[len(kept) :].tolist())
        for tree in new.trees:
            tree.orders = orders
        seeded = [(member.random_state, member.tree_) for member in kept]
        seeded += zip(new.random_states, new.trees, strict=True)
        scores = self._out_of_bag(data, bootstrap, seeded) if bootstrap else {}
        for member in kept:
            member.schema_ = data.schema
        if is_warm:
            members = self._members.replaced_by(kept + new.estimators())
        else:
            members = Members([new.bundled()])
        self._adopt(data, _members=members, **scores)
        self._n_rows, self._digest = data.n_rows, digest if draws_alike else None
        chances = bootstrap.weights if bootstrap else None
        can_redraw = draws_alike and (chances is None or not data.is_partitioned)
        self._n_draws = (bootstrap.n_draws if bootstrap else 0) if can_redraw else None
        self._draw_weights = chances.copy() if can_redraw and chances is not None else None
        return self

    def _out_of_bag(
        self, data: TrainingSet, bootstrap: Bootstrap, seeded: list[tuple[int, Tree]]
    ) -> dict[str, Any]:
        arguments, attributes = (data, bootstrap, seeded, count_threads(self.n_jobs)), {}
        if self.oob_score:
            attributes = self._out_of_bag_attributes(data, *predict_out_of_bag(*arguments))
        if self.oob_importances:
            mean, deviation = permutation_importances(*arguments)
            attributes |= {"oob_importances_": mean, "oob_importances_std_": deviation}
        return attributes

    def _grow_members(self, drawing: Drawing, random_states: list[int]) -> Siblings:
        data = drawing.data
        model = self._new_tree(0, data.n_rows)
        rule = replace(
            model._split_rule(data, data.sample(None)),
            min_weight_leaf=self.min_weight_fraction_leaf,
            min_gain=self.min_impurity_decrease,
        )
        prune = partial(_prune, self.ccp_alpha) if self.ccp_alpha else None
        planting = Planting(drawing, rule, self.max_leaf_nodes, prune)
        with progress_bar(self.verbose, len(random_states), "tree") as advance:
            grow_all = on_dask.grow_forest if data.is_partitioned else Planting.grow_all
            trees = grow_all(planting, seeds_for(random_states), self.n_jobs, advance)
        model._adopt(data)
        model.random_state = None
        return Siblings(model, random_states, trees)

    @abstractmethod
    def _out_of_bag_attributes(
        self, data: TrainingSet, values: Array, is_scored: Array
    ) -> dict[str, Any]:
        """`oob_score_`, over the rows that some tree left out, and the predictions behind it."""

    @property
    def _ensemble(self) -> Ensemble:
        return self._members.ensemble

    def apply(self, X: Any) -> Array:
        """(rows, trees): each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, Array]:
        """The trees' decision paths side by side, and the column at which each starts."""
        paths = self._paths(X)
        return sparse.hstack(paths, "csr"), np.cumsum([0] + [path.shape[1] for path in paths])

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in ascending order, with repeats."""
        self._check_fitted()
        if self._n_draws is None:
            raise AttributeError(
                "This forest cannot draw its samples again: either warm_start added trees on other "
                "rows, or it holds no weights, as after loading from a file or fitting on Dask."
            )
        rows = np.arange(self._n_rows, dtype=np.int32)
        if not self._n_draws:
            return [rows] * len(self)
        bootstrap = Bootstrap(self._n_rows, self._n_draws, on_host(self._draw_weights))
        counts = bootstrap.counts_in_version_1 if self._digest is None else bootstrap.counts
        seeds = (seed for group in self._members.groups() for seed in group.random_states)
        return [rows.repeat(counts(seed).astype(np.intp)) for seed in seeds]

    def __len__(self) -> int:
        self._check_fitted()
        return len(self._members)

    def __getitem__(self, index: int) -> BaseCart:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseCart]:
        return iter(self.estimators_)
