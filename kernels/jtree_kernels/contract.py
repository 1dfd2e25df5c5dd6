"""What the grower and the back ends exchange: dtypes, records and protocols."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

Array = Any  # a NumPy array or, inside a back end, an array on its device
Record = Any  # one element of a structured array

# ---- Limits ----

MAX_ROWS = 2**30 - 1  # a tree has up to twice as many nodes, and both are indexed by int32
MAX_FEATURES = 2**24 - 1  # a feature shares one int64 with a gain when splits are ranked
MAX_LEVELS = 2**16 - 1  # a level is its own uint16 bin, and one more bin holds the missing
MAX_CLASSES = 2**16 - 1
MAX_TARGET = 1e150  # squares of targets must stay finite

# ---- The table ----

CELL_DTYPES = tuple(map(np.dtype, ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4")))


def positions_in(starts: Array, sizes: Array) -> Array:
    """Those of some ranges, one range after the other."""
    positions = (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    positions += np.arange(len(positions))
    return positions


class SparseLines(NamedTuple):
    """Compressed rows or columns, of which only `starts` has been checked.

    A line's indices may lie in any order or outside the table. Repeats add up, in their dtype.
    """

    starts: Array  # int64
    indices: Array  # int32
    values: Array  # float32, float64 or int64
    are_columns: bool = False


class SparseCells:
    """Compressed rows: row i stores `values[starts[i]:starts[i + 1]]`, and its other cells are 0.

    A stored value may be anything, also 0 or NaN. The arrays are contiguous. `features` and
    `values` may be the user's, so a kernel checks a feature before it writes by it.
    """

    def __init__(
        self, starts: Array, features: Array, values: Array, n_features: int, is_boolean: bool
    ) -> None:
        self.starts = starts  # int64
        self.features = features  # int32; within a row ascending, and none twice
        self.values = values  # float32 or float64
        self.shape, self.is_boolean = (len(starts) - 1, n_features), is_boolean
        self.addresses = np.array([each.ctypes.data for each in (starts, features, values)], "i8")

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseCells, (self.starts, self.features, self.values, *self._kind())

    @property
    def lines(self) -> SparseLines:
        """The same cells in whichever form costs least."""
        return SparseLines(self.starts, self.features, self.values)

    def _kind(self) -> tuple[int, bool]:
        return self.shape[1], self.is_boolean

    # As an array's, so that code which only selects or copies rows serves both.

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array) -> SparseCells:
        first, starts = self.starts[:-1][rows], np.zeros(len(rows) + 1, np.int64)
        lengths = self.starts[1:][rows] - first
        lengths.cumsum(out=starts[1:])
        stored = positions_in(first, lengths)
        return SparseCells(starts, self.features[stored], self.values[stored], *self._kind())

    def take(self, rows: Array, axis: Literal[0]) -> SparseCells:
        return self[rows]

    def copy(self, order: Literal["K"]) -> SparseCells:
        return SparseCells(self.starts, self.features.copy(), self.values.copy(), *self._kind())


@dataclass(frozen=True, eq=False)
class Table:
    """A user's features, never written to. Kernels read every cell as a float64.

    A missing cell is NaN or, in a `nullable` column of signed integers, the dtype's minimum.
    A categorical column holds the numbers of its levels, 0 to `n_levels - 1`.
    Sparse cells lie on the host, and none of their columns is categorical.
    """

    cells: Array | tuple[Array, ...] | SparseCells  # 2-D or columns; CELL_DTYPES, any strides
    n_levels: Array  # int32 per feature; 0 for a feature that is split by order
    nullable: Array  # bool per feature

    @classmethod
    def of_numbers(cls, cells: Array) -> Table:
        n_features = cells.shape[1]
        return cls(cells, np.zeros(n_features, np.int32), np.zeros(n_features, np.bool_))

    @property
    def n_rows(self) -> int:
        return len(self.cells[0] if isinstance(self.cells, tuple) else self.cells)

    @property
    def n_features(self) -> int:
        return len(self.n_levels)


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that one tree is grown on. All arrays have one element per listed row."""

    rows: Array | None  # int32, ascending; None for every row of the table
    targets: Array  # (rows, outputs), C order: int32 class numbers or float64 values
    n_classes: int  # of the output that has the most; 0 for regression
    weights: Array | None  # positive float64; None when they are all equal...
    common_weight: float = 1.0  # ...to this, which scales what is reported and no split
    are_counts: bool = False  # of a forest; any weights are whole, and MAX_ROWS at most in all

    def as_drawn(self, n_draws: int) -> Sample:
        """Stands for any bootstrap of so many draws. Of its weights, only the sum is true."""
        return (
            replace(self, weights=np.full(1, float(n_draws)), are_counts=True) if n_draws else self
        )


# ---- The tree ----

LEAF, THRESHOLD, SUBSET, MULTIWAY = range(4)  # NODE["kind"]
NO_CHILD = -1  # NODE["first_child"] of a leaf; a test's answer when it cannot place a value
EVERY_CHILD = -1  # NODE["missing_child"] when a row without the value is shared by weight

# A THRESHOLD sends `x <= threshold` to child 0. A SUBSET looks the level up in
# `levels[levels_start:][:n_listed]`; an unlisted level counts as missing. A MULTIWAY sends
# level k to child k. A missing value tries the node's surrogates in order, then `missing_child`.
# Fields that do not apply hold 0, except `first_child`.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("impurity", "f8"),  # per unit of weight, averaged over outputs; entropy in bits
        ("weight", "f8"),
        ("n_rows", "f8"),  # not whole where rows are shared between children
        ("first_child", "i4"),  # siblings are adjacent
        ("feature", "i4"),
        ("levels_start", "i4"),
        ("surrogates_start", "i4"),
        ("n_children", "i4"),
        ("n_listed", "i4"),
        ("n_surrogates", "i4"),
        ("kind", "u1"),
        ("missing_child", "i1"),
        ("known_majority", "u1"),  # with surrogates: the heavier child among rows with the value
        ("needs_float64", "u1"),  # as a float32, a training value would cross the threshold
    ]
)
LEVEL = np.dtype([("level", "u2"), ("child", "u2")])  # ascending by level within one test
SURROGATE = np.dtype(
    [
        ("threshold", "f8"),
        ("agreement", "f8"),  # the part of the weight that it sends the primary split's way
        ("adjusted", "f8"),  # the same beyond what the majority rule achieves, from 0 to 1
        ("feature", "i4"),
        ("levels_start", "i4"),
        ("n_listed", "u2"),
        ("kind", "u1"),  # THRESHOLD or SUBSET
        ("flipped", "u1"),  # 1 if `x <= threshold` goes to child 1
        ("padding", "u4"),  # named, so that equal trees are equal bytes
    ]
)


class TreeArrays(NamedTuple):
    """A tree, or several side by side.

    In a finished tree the root is node 0, and a depth-first walk numbers all of a node's children
    when it reaches the node. Level lists lie in node order, then in surrogate order.
    """

    nodes: Array  # NODE
    values: Array  # (nodes, outputs x classes) parts of the weight, or (nodes, outputs) predictions
    levels: Array  # LEVEL
    surrogates: Array  # SURROGATE


class PackedTree(NamedTuple):
    """The same binary tree in a third of the bytes, and ready to be walked; see `trees.packed`."""

    nodes: Array  # PACKED, numbered as in the TreeArrays
    values: Array  # float64, of some leaves
    counts: Array  # uint32: the class weights of others
    levels: Array  # LEVEL
    notes: Array  # uint8: all that prediction does not need
    width: int  # values per node
    mean_depth: float  # of its training rows


class Visits(NamedTuple):
    """Where rows go, in compressed sparse rows: row i has `nodes[starts[i]:starts[i + 1]]`."""

    starts: Array  # int64
    nodes: Array  # int32, depth first
    shares: Array  # float64: the part of the row that arrives


# ---- The split rule ----

CriterionName = Literal[
    "gini", "entropy", "error", "squared_error", "poisson", "absolute_error", "damped_error"
]
Missing = Literal["learned", "surrogate", "fractional"]
Selection = Literal["gain", "gain_ratio", "c45"]


@dataclass(frozen=True, eq=False)
class SplitRule:
    """CART, ID3 and C4.5 are settings of this rule. Weights are in the user's units."""

    criterion: CriterionName
    missing: Missing = "learned"
    multiway: bool = False  # a child per level, not two subsets of levels
    selection: Selection = "gain"  # how the features' best cuts are compared
    max_depth: int = MAX_ROWS
    min_rows_split: float = 2
    min_rows_leaf: float = 1
    min_weight_leaf: float = 0.0  # under "c45" selection, Quinlan's M
    min_gain: float = 0.0  # least fall in weight x impurity
    min_gain_per_weight: float = 0.0  # least fall in impurity
    max_surrogates: int = 0
    max_features: int | None = None  # drawn afresh in each node; None for all
    random_cuts: bool = False  # one random cut per feature, not its best
    seed: int = 0
    trends: Array | None = None  # int8 per feature: 1 or -1 if predictions must rise or fall
    n_root_rows: int = 0  # of the whole tree, where the sample has only those of some nodes
    l2: float = 0.0  # of "damped_error": the weight that pulls each prediction towards 0


# ---- Growth ----

# A node that is still to be split. Its sums are integers, so that neither the order of
# addition nor the device changes them; the three scales say what one unit stands for.
OPEN = np.dtype(
    [
        ("id", "i8"),  # the grower's provisional number
        ("n_entries", "i8"),  # its size, wherever they lie
        ("start", "i8"),  # where the back end keeps them: only work on rows reads these two
        ("end", "i8"),
        ("depth", "i8"),
        ("seed", "i8"),  # follows from the path, so draws do not depend on the order of work
        ("parent", "i8"),  # position in the batch that was divided
        ("weight_scale", "f8"),  # units per unit of weight
        ("target_scale", "f8"),  # units per unit of target; 0 before any scale is chosen
        ("square_scale", "f8"),  # shrinks squared targets to fit
        ("cost", "f8"),  # weight x impurity, in units
        ("grid", "f8"),  # gains are compared after rounding to multiples of this
        ("slack", "f8"),  # covers the rounding error of a bound
        ("lowest", "f8"),  # the range that monotonic constraints leave for its prediction
        ("highest", "f8"),
        ("rescaled", "?"),  # its scales are not its parent's
        ("splittable", "?"),
    ],
    align=True,
)

# The best cut of one feature in one node.
NO_CUT = -1
CUT = np.dtype(
    [
        ("grade", "i8"),  # the gain in steps of the node's grid, or NO_CUT
        ("gain", "f8"),  # in units, as are the weights below
        ("threshold", "f8"),
        ("left_weight", "f8"),  # of the rows that have the value
        ("known_weight", "f8"),
        ("known_cost", "f8"),
        ("split_info", "f8"),  # multiway: Σ weight x log(known weight / weight) over branches
        ("left_value", "f8"),  # each side's prediction, for monotonic constraints and surrogates
        ("right_value", "f8"),
        ("n_cuts", "i8"),  # admissible cuts, counted under "c45" selection only
        ("feature", "i4"),
        ("missing_child", "i4"),  # NO_CHILD if no row lacked the value
        ("last_left_code", "i4"),  # bin codes that settle a row's side without its value
        ("first_right_code", "i4"),
        ("needs_float64", "i8"),
    ]
)


class Batch(NamedTuple):
    """Nodes to be split together. The arrays have a row per node and lie on the host."""

    open: Array  # OPEN
    centres: Array  # (nodes, outputs): what is subtracted from targets before scaling
    entries: Any  # the back end's own: the rows, and what children inherit

    def take(self, positions: Array) -> Batch:
        return Batch(self.open.take(positions), self.centres.take(positions, axis=0), self.entries)


LINK = np.dtype([("parent", "i8"), ("child", "i8")])  # an earlier node of the Splits; which child


class Splits(NamedTuple):
    """A batch with its nodes described and their splits chosen.

    A back end may go on and split some of their descendants too. Those follow in `tree`.
    """

    tree: TreeArrays  # a node per node of the batch; the grower fills in `first_child`
    gains: Array  # each split's fall in weight x impurity
    children: Iterator[Batch]  # lazily, in groups of bounded size; `id` holds the child's number
    descendants: Array = np.empty(0, LINK)


# One finished subtree: `n_nodes` from `start` on, root first, numbered as a finished tree is.
SUBTREE = np.dtype([("id", "i8"), ("start", "i8"), ("n_nodes", "i8")])


class Subtrees(NamedTuple):
    tree: TreeArrays  # `first_child` counts from each subtree's own root
    spans: Array  # SUBTREE

    @property
    def n_rows(self) -> float:
        return self.tree.nodes["n_rows"][self.spans["start"]].sum()

    def pieces(self) -> Iterable[Subtrees]:
        return [self]


class HeldSubtrees(NamedTuple):
    """Several subtrees that list no levels or surrogates, and are still on their device."""

    spans: Array
    n_rows: float
    fetch: Callable[[Array], Iterator[Subtrees]]  # those of some spans, in ascending order

    def pieces(self) -> Iterable[Subtrees]:
        """Each lasts only until the next is asked for."""
        return self.fetch(self.spans)


class Grove(NamedTuple):
    """Trees that grow together, from one sample and by one rule."""

    seeds: Sequence[int]  # per tree, in place of the rule's
    bootstrap_seeds: Sequence[int] = ()  # per tree, as for `count_draws`
    n_draws: int = 0  # from the sample, which has no weights; with 0, each tree takes it as it is
    ends: Array | None = None  # of the rows' chances, if they have any: see `rule.chances`


class Growth(Protocol):
    """One tree in the making on one device."""

    def root(self) -> Batch: ...

    def is_small(self, batch: Batch) -> Array:
        """Which nodes go to `finish`, not to `split`."""

    def n_at_once(self, batch: Batch, small: bool) -> int:
        """How many of the leading nodes one call should take, to bound its memory and time."""

    def finish(self, batch: Batch, min_gain: float) -> Iterable[Subtrees | HeldSubtrees]:
        """The work may be done only as the result is gone through."""

    def finish_rest(self) -> Iterable[Subtrees | HeldSubtrees]:
        """The subtrees that `finish` held back, to grow those of many batches together."""

    def split(self, batch: Batch, min_gain: float) -> Splits: ...

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        """Each feature's best CUT in each node, and the nodes as OPEN records with their scales."""


class Trainer(Protocol):
    """A table on a device, which the trees of a forest, of folds or of many fits have in common."""

    def prepare(self, n_threads: int) -> None:
        """Bin it now, as the first tree would."""

    def known_gaps(self) -> Array | None:
        """Per feature, whether it has any, if binning has shown that."""

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> Growth: ...

    def resume(self, sample: Sample, rule: SplitRule, nodes: Batch, n_threads: int) -> Growth:
        """From nodes that were opened elsewhere. They are its `root`, so their depth is 0.

        `sample.rows` lists their rows node after node, and no row is shared.
        """

    def histogram(
        self, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        """On the host: upper bin edges (features, bins - 1) and sums (nodes, features, bins, ·).

        `node_ids` has an int32 per row of the sample. The sums are class weights, or weight, Σwy
        and Σwy². The last bin holds the missing values.
        """


class LimitedTrainer(Protocol):
    """A Trainer whose device may have less memory than the host."""

    def rows_that_fit(self, sample: Sample, rule: SplitRule) -> int:
        """How many of the table's rows it can grow such a tree on; all, if it cannot say."""

    def resident_table(self) -> Table | None:
        """The table as it lies on that device; None unless all of it has gone there."""


class GroveGrowth(Growth, Protocol):
    """Its `root` has a node for each tree, with the tree's position as its `id`."""

    is_even: Array  # per tree: it drew its rows equally often, so alone it would have no weights


@runtime_checkable
class GroveTrainer(Protocol):
    """A Trainer that gains by growing many trees in the same batches."""

    grove_per_thread: bool  # or else one grove at a time fills the device

    def grove_size(self, sample: Sample, rule: SplitRule, n_draws: int, n_threads: int) -> int:
        """How many trees to grow together; 0 if each had better grow alone."""

    def start_grove(
        self, sample: Sample, rule: SplitRule, grove: Grove, n_threads: int
    ) -> GroveGrowth: ...


Held = Any  # a result that stays with the workers for as long as this reference to it lives


class Workers(Protocol):
    """Threads here or elsewhere, which keep what they compute. Work must have no side effects."""

    n_threads: int  # in all
    task_bytes: int  # of rows that one task may take. It may need several times that.
    memory_bytes: int  # in all

    def map(
        self,
        work: Callable[..., Any],
        *arguments: Sequence[Any],
        done: Callable[[int], None] | None = None,
    ) -> list[Held]:
        """Like Python's. A Held, alone or in a list, reaches `work` as its value."""

    def fetch(self, held: Sequence[Held]) -> list[Any]: ...

    def total(
        self, work: Callable[..., Any], plus: Callable[[Any, Any], Any], *arguments: Sequence[Any]
    ) -> Any:
        """The sum of what `map` would give, taken in any order and mostly by the workers."""


class Router(Protocol):
    """A tree made ready for prediction. Results lie where the table does."""

    def leaves(self, table: Table, n_threads: int) -> Array:
        """Each row's leaf. A row that is shared follows the heaviest child, the first of equals."""

    def look_up(self, table: Table, answers: Array, n_threads: int) -> Array:
        """`answers[self.leaves(table)]` for a host array of one answer per node."""

    def blend(self, table: Table, n_threads: int) -> Array:
        """The tree's values at each row's leaves, averaged by the row's shares."""


class Draws(NamedTuple):
    """The bootstrap samples of a forest's trees."""

    seeds: Sequence[int]
    counts: Callable[[int], Array]  # seed -> how often each row was drawn, where the table lies
    n_draws: int
    ends: Array | None = None  # as in a Grove


class Forest(Protocol):
    """Trees on the same inputs, made ready for prediction. Sums are taken in the trees' order."""

    def add_values(self, table: Table, total: Array, n_threads: int) -> None:
        """Add each tree's blend to `total`, which lies where the table does.

        If that is wider than a tree's values, the trees take its columns in turn.
        """

    def leaves(self, table: Table, n_threads: int) -> Array:
        """(rows, trees), where the table lies."""

    def out_of_bag(self, table: Table, draws: Draws, n_threads: int) -> tuple[Array, Array]:
        """Each row's sum over the trees that did not draw it, and their number; by the table."""


class Backend(Protocol):
    name: str  # "cpu", "cuda:0"

    def trainer(self, table: Table) -> Trainer: ...

    def booster(self, examples: Any, binning: Any, rule: Any, n_threads: int) -> Any:
        """See `rule.boosting.interface`."""

    def router(self, tree: TreeArrays, n_threads: int) -> Router: ...

    def forest(self, trees: Sequence[PackedTree | TreeArrays], n_threads: int) -> Forest: ...

    def shapley_totals(self, shape: tuple[int, ...]) -> Array:
        """Zeros on its device, by row, column and score."""

    def add_shapley_values(self, plan: Any, table: Table, total: Array, n_threads: int) -> None:
        """Add those of the trees in a `trees.junctions.ShapleyPlan`."""
