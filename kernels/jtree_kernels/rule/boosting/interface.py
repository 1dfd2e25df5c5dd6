"""What the loop over rounds and a back end's booster exchange."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from jtree_kernels.contract import Array, Table, TreeArrays

MAX_BINS = 255  # so that a code fits a byte, with one more for a missing value

# GIVEN gradients come from a user's function.
SQUARED, PINBALL, POISSON, GAMMA, LOGISTIC, SOFTMAX, GIVEN = range(7)


class Objective(NamedTuple):
    """A loss. Its units are powers of two that bring derivatives within the range of float32."""

    kind: int
    quantile: float = 0.5
    gradient_unit: float = 1.0
    hessian_unit: float = 1.0


class Part(NamedTuple):
    """Some rows of a table."""

    table: Table
    rows: Array | None  # int32; None for all

    @property
    def n_rows(self) -> int:
        return self.table.n_rows if self.rows is None else len(self.rows)


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows to train on and, numbered after them, those that are only scored."""

    parts: list[Part]  # the first is trained on
    targets: Array  # float64: values or class numbers
    weights: Array | None  # positive where rows are trained on
    scores: Array  # (scores, rows) float64: where boosting starts. The booster may keep it.

    @property
    def n_trained(self) -> int:
        return self.parts[0].n_rows


@dataclass(frozen=True, eq=False)
class BoostingRule:
    """In the user's units. Features are the table's."""

    objective: Objective
    learning_rate: float
    max_leaves: int | None
    max_depth: int
    min_rows_leaf: int
    min_hessian: float
    l2: float
    feature_share: float
    row_share: float
    max_bins: int | None
    trends: Array  # int8 per feature
    groups: list[list[int]]  # the features on a path must be of one group, if there are any
    gap_values: Array  # per feature: what a gap counts as, or NaN if that is to be learned


class Bins(NamedTuple):
    features: Array  # FEATURE
    edges: Array  # the greatest value of each bin, feature after feature
    needs_float64: Array  # per edge, as in NODE; filled in as cells are coded
    is_exact: bool  # each value has a bin, whose edge it is; otherwise the last edge is infinite

    @property
    def n_cells(self) -> int:
        last = self.features[-1]
        return int(last["first_cell"] + last["n_bins"] + 1)

    @property
    def n_codes(self) -> int:
        """Of the feature that has most, and no fewer than a byte holds."""
        return max(int(self.features["n_bins"].max()), MAX_BINS) + 1


@dataclass(eq=False)
class Binning:
    """The bins of some examples. A booster may leave its `codes` here, for the next on the same."""

    bins: Bins
    codes: Any = None


Refit = Callable[[TreeArrays, Array], Array]  # (a tree, each trained row's leaf) -> its values


class Booster(Protocol):
    """The raw scores of some examples, and the trees that improve them, on one device."""

    scores: Array  # (scores, rows), on the device

    def arrays(self) -> AbstractContextManager[Any]:
        """Gives NumPy or CuPy, whichever computes on `scores`, and makes their device current."""

    def differentiate(self, measures: bool) -> Array | None:
        """Take the loss's derivatives at the scores.

        If `measures`, return the weighted sums of the loss over the trained rows and the others.
        """

    def take_derivatives(self, gradients: Array, hessians: Array, objective: Objective) -> None:
        """In place of `differentiate`: (scores, trained rows) float64, before any weights."""

    def grow(self, seed: int, round: int, refit: Refit | None) -> list[TreeArrays]:
        """A tree for each score, whose values are added to it."""
