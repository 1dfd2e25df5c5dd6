"""What the engine asks of a criterion.

A criterion is a subclass of `Criterion`, and a hook calls its method of the same name, or else
runs the body given here. The choice is made when a kernel is compiled, so it costs nothing.
Costs are weight x impurity. Costs, gains and sums are in the node's units.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.constants import SHARED_ROW
from jtree_kernels.rule.records import Allocate, Bins, Entries, Judge, Span, Summary, Work
from jtree_kernels.runtime.intrinsics import Pointer, given, greater, nearest
from jtree_kernels.runtime.jit import Function, by_type, variant

_DEFAULTS: dict[Callable[..., Any], Callable[..., Any]] = {}


class _Case(NamedTuple):
    """None in a field is a different type, so what it switches off is not compiled in."""

    n_classes: int  # 0 for regression
    outputs: int | None  # None for one
    weighted: bool | None
    shares: bool | None  # rows are shared between children; implies `weighted`
    l2: float | None = None  # as in SplitRule


class Criterion(_Case):
    def __init_subclass__(cls) -> None:
        for call, default in _DEFAULTS.items():
            variant(call, cls)(getattr(cls, default.__name__, default))

    @property
    def n_values(self) -> int:
        """Of a node."""
        return (self.outputs or 1) * (self.n_classes or 1)

    def new_scratch(self, n_listed: int, allocate: Allocate) -> Any:
        """`Work.private`, for sorted lists of up to so many entries."""

    def in_users_units(self, cells: Array, node: Record, centre: float, per_unit: float) -> Array:
        """One node's cells as `jtree.histogram` reports them. A unit of weight is `per_unit`."""
        raise NotImplementedError


def hook(default: Function) -> Function:
    """Declare a hook, before the classes that answer it. Python may call it too."""

    name = default.__name__

    @functools.wraps(default)
    def call(criterion: Criterion, *arguments: Any) -> Any:
        return getattr(type(criterion), name, default)(criterion, *arguments)

    _DEFAULTS[by_type(call)] = default
    return cast(Function, call)


# ---- Layout ----


@hook
def sums_per_output(criterion: Criterion) -> int:
    raise NotImplementedError


@hook
def extras_per_output(criterion: Criterion) -> int:
    """In a node's extent, and in its totals after the sums."""
    return 0


@hook
def holds_counts(criterion: Criterion) -> bool:
    """Whether a histogram's cell is int32s without the head. Otherwise it is a set of sums."""
    return False


@hook
def has_classes(criterion: Criterion) -> bool:
    return False


@hook
def is_binary(criterion: Criterion) -> bool:
    """Whether there are two classes: a case worth compiling for its constant width."""
    return False


@hook
def step_width(criterion: Criterion) -> int:
    """Of a step: what `add_step` needs to add one entry to a cell."""
    raise NotImplementedError


@hook
def cell_weight(criterion: Criterion, cell: Pointer) -> int:
    raise NotImplementedError


@hook
def complete_head(criterion: Criterion, sums: Pointer, n: int) -> None:
    """Fill in what cells leave out, for `n` sets of sums laid out as (sums, n)."""


# ---- Quantisation ----


@hook
def measure_targets(criterion: Criterion, entries: Entries, span: Span, extent: Pointer) -> None:
    """Write the extent from TARGETS on."""


@hook
def target_fill(criterion: Criterion, summary: Summary) -> float:
    """How much of their capacity the sums fill on the inherited scales, if the weights fill all."""
    return 1.0


@hook
def scale_targets(criterion: Criterion, summary: Summary) -> None:
    """Choose the node's `target_scale`, `square_scale` and centres."""


@hook
def row_units(criterion: Criterion, entries: Entries, i: int) -> int:
    return greater(nearest(entries.shares[i] * SHARED_ROW), 1) if given(criterion.shares) else 1


@hook
def has_row_units(criterion: Criterion) -> bool:
    """Whether an entry may add other than 1 to ROWS."""
    return criterion.shares is not None


@hook
def target_units(
    criterion: Criterion, target: float, centre: float, scale: float, weight: int
) -> int:
    raise NotImplementedError


@hook
def add_target(criterion: Criterion, own: Pointer, output: int, target: int, weight: int) -> None:
    """Add one of `Units.targets` to the sums after the head, as far as gains need it."""
    raise NotImplementedError


@hook
def add_up_targets(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> None:
    """Add to the totals after the head."""
    raise NotImplementedError


@hook
def write_steps(
    criterion: Criterion, summary: Summary, entries: Entries, span: Span, steps: Pointer
) -> None:
    raise NotImplementedError


@hook
def add_step(criterion: Criterion, cell: Pointer, step: Pointer, first: int, sign: int) -> None:
    """`first` is `step[0]`, which the compiler would otherwise read again after every store."""
    raise NotImplementedError


# ---- Leaf values ----


@hook
def evaluate(criterion: Criterion, summary: Summary, values: Pointer) -> tuple[float, float]:
    """Write the node's value; return its cost and the size of the terms that cancel in a gain."""
    raise NotImplementedError


@hook
def evaluate_entries(
    criterion: Criterion,
    summary: Summary,
    entries: Entries,
    ids: Pointer,
    work: Work,
    record: Record,
    values: Pointer,
) -> None:
    """Correct what `evaluate` gave, if the totals do not suffice."""


@hook
def in_own_terms(criterion: Criterion, node: Record, cost: float) -> float:
    """A cost or gain in units, as weight x impurity averaged over outputs."""
    raise NotImplementedError


@hook
def predictions(
    criterion: Criterion, judge: Judge, left: Pointer, whole: Pointer
) -> tuple[float, float]:
    """On each side of a cut, what monotonic constraints bind."""
    raise NotImplementedError


# ---- Gains ----


@hook
def needs_runs(criterion: Criterion) -> bool:
    """Whether only `bound_cuts` gives gains, so that histograms are of no use."""
    return False


@hook
def cost_of_mix(criterion: Criterion, sums: Pointer, sign: int, other: Pointer) -> float:
    """The cost of `sums + sign * other`; 0 if gains are not differences of costs."""
    return 0.0


@hook
def gain_of(criterion: Criterion, judge: Judge, left: Pointer, whole: Pointer) -> float:
    """The gain of cutting `left` off `whole`. Both sides have weight."""
    raise NotImplementedError


@hook
def outcome(
    criterion: Criterion, judge: Judge, left: Pointer, work: Work, position: int
) -> tuple[float, float, float]:
    """A cut's gain and its sides' predictions. Its bound is `work.bounds[position]`."""
    on_left, on_right = predictions(criterion, judge, left, work.whole)
    return gain_of(criterion, judge, left, work.whole), on_left, on_right


@hook
def next_order(criterion: Criterion, is_exact: bool, whole: Pointer, previous: int) -> int:
    """The next sum by whose mean levels are ordered, or 0. At first `previous` is WEIGHT."""
    raise NotImplementedError


@hook
def narrowed(criterion: Criterion, summary: Summary, ids: Pointer, work: Work) -> Criterion:
    """The criterion for one small node. It may rewrite the totals and units to match."""
    return criterion


# ---- Bounds. They may round as they like, provided that they add a margin for it. ----


@hook
def bound_bins(
    criterion: Criterion, judge: Judge, m: int, side: int, floor: float, bins: Bins, work: Work
) -> None:
    """Fill `bins.at_edge` and `bins.inside`, with the missing rows on the left if `side`.

    Bounds below `floor` need not be tight. Loops run over bins, a sum at a time, to vectorise.
    """
    raise NotImplementedError


@hook
def with_slack(criterion: Criterion, gain: float, slack: float) -> float:
    """What `bound_bins` wrote, raised to cover its rounding."""
    return greater(gain, 0.0) + slack


@hook
def bound_cuts(
    criterion: Criterion, judge: Judge, run: Pointer, n_cuts: int, work: Work, out: Pointer
) -> float:
    """Bound the cut after each of `run[:n_cuts]` in `out`; return the highest bound.

    `work.trial` comes holding the rows left of the run, and is used up.
    """
    raise NotImplementedError


@hook
def prepare_lists(criterion: Criterion, summary: Summary, ids: Pointer, work: Work) -> None:
    """Work out what `bound_list` needs for all of a node's features."""


@hook
def bound_list(
    criterion: Criterion, summary: Summary, run: Pointer, margin: int, has_ties: bool, work: Work
) -> float:
    """Bound the best cut of a whole node that leaves `margin` entries on each side.

    No value is missing. Fully grown trees spend most of their time here, so it is infinite
    unless there is a quicker way than `bound_cuts`.
    """
    return math.inf


@hook
def gain_per_deviation(criterion: Criterion) -> int:
    """A gain in units of the fall in squared error, if it is a multiple of that; otherwise 0.

    The error is that of the one sum or, without one, of the classes' indicators.
    """
    return 0


# ---- Where a single sum and the weight say everything, loops keep both in registers ----


@hook
def has_one_sum(criterion: Criterion) -> bool:
    return False


@hook
def one_sum_of(criterion: Criterion, sums: Pointer) -> int:
    raise NotImplementedError


@hook
def one_sum_units(criterion: Criterion, target: int, weight: int) -> int:
    """What an entry adds to it."""
    raise NotImplementedError


@hook
def set_one_sum(criterion: Criterion, sums: Pointer, total: int) -> None:
    """Complete sums whose head is written."""
    raise NotImplementedError
