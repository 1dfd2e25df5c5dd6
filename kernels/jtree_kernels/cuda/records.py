"""The records and constants that Python and the kernels share, and the header made from them.

`records.cuh` is no file. Making it from the dtypes and from the rule's constants keeps both from
drifting apart.
"""

from __future__ import annotations

import numpy as np

from jtree_kernels import contract
from jtree_kernels.rule import constants
from jtree_kernels.rule.boosting import gains, interface, losses, nodes
from jtree_kernels.rule.boosting import records as boosted
from jtree_kernels.rule.problem import RULE
from jtree_kernels.table import columns
from jtree_kernels.trees import junctions, packed

TO_NODES, TO_SURROGATES, TO_CUTS = range(3)  # where the thresholds and levels of a search go

WORD = 8  # bytes: sums, keys and shared memory are counted in these
WARP = 32
MAX_THREADS, MAX_WIDE_THREADS = 512, 1024  # of a block
TEAM_WORDS = MAX_WIDE_THREADS // WARP  # of shared memory, for reductions
SHARED_COUNTERS = 1024  # up to so many are added up in shared memory first
MAX_BITS = 12  # of a code: the edges of a QUAD take 64 KB of shared memory
QUAD = 4  # codes that one load takes
SEEN_PER_WORD = 16  # bins whose two flags share a uint32 while a table is coded
END_CELLS = 2  # of a histogram: a zero before its bins, and the missing values after them
PER_PLACE = 2  # numbers in a tally: COUNT and WEIGHT
TINY_NODE, TINY_WIDTH = 24, 12  # entries and sums up to which one thread searches a feature
ID_BITS, CLASS_BITS = 12, 8  # of an item in a subtree's lists
BENCH_WORDS = 40  # of shared memory, for the node that a subtree's block is working on
DESK_WORDS = 17  # for the subsets that one of its warps has found


def _record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# The contract's CUT, with keys in place of bin codes. Keys up to `boundary` go left; `below` and
# `above` are the nearest ones in the node.
CUT = _record(
    grade="i8",
    gain="f8",
    threshold="f8",
    left_weight="f8",
    known_weight="f8",
    known_cost="f8",
    split_info="f8",
    left_value="f8",
    right_value="f8",
    n_cuts="i8",
    boundary="i8",
    below="i8",
    above="i8",
    feature="i4",
    missing_child="i2",
    needs_float64="?",
    has_neighbours="?",
)
PIECE = _record(node="i8", start="i8", end="i8")
# `parent_cell` is -1 unless the node may take its parent's histograms less those of `sibling`.
PLAN = _record(first_cell="i8", parent_cell="i8", sibling="i8", bits="i4", parent_bits="i4")
AHEAD = _record(n_numeric="i8", level_cells="i8")  # what lies before a feature's histogram
# The extremes of one feature's keys in one node, as `word_of` has them. Zeros stand for no keys.
RANGE = _record(low="u8", high="u8", finite_low="u8", finite_high="u8")
SEGMENT = _record(start="i8", pair="i8", bin="i4", n_gathered="i4")
GATHERING = _record(n_segments="i8", n_entries="i8", largest="i8")
COUNTS = _record(
    n_children="i8", largest_child="i8", n_listed="i8", n_surrogates="i8", n_unanswered="i8"
)
SHARE = _record(start="i8", end="i8", share="f8")  # what a child takes of the unplaced entries
STRETCH = _record(start="i8", end="i8", to="i8", share="f8")
SPOT = _record(root="i4", number="i4", first_child="i4")  # the last two count from the root
BAG = _record(n_entries="i8", most_drawn="i8")  # of one bootstrap
MEMBER = _record(
    nodes="i8", values="i8", counts="i8", levels="i8"
)  # where a tree starts in a Forest
FORK = _record(share="f8", node="i4", n_taken="i4")

# Boosting. `filled` counts the rows that a node's children have got: the right one's above bit 32.
PLACE = _record(start="i8", filled="i8", rank="i8", priority="f8")
JOB = _record(node="i8", sibling="i8", n_summed="i8", n_divided="i8")  # `node` is the smaller child
WAVE = _record(n_nodes="i8", n_jobs="i8", n_waves="i8", n_bagged="i8")
OBJECTIVE = _record(kind="i8", quantile="f8", gradient_unit="f8", hessian_unit="f8")
DIVIDED_CHUNK = 16 * WARP  # rows that a warp divides at once

NUMBERS = {
    "bool": np.dtype("?"),
    "i8": np.dtype("i1"),
    "u8": np.dtype("u1"),
    "short": np.dtype("i2"),
    "u16": np.dtype("u2"),
    "int": np.dtype("i4"),
    "u32": np.dtype("u4"),
    "i64": np.dtype("i8"),
    "u64": np.dtype("u8"),
    "double": np.dtype("f8"),
}
RECORDS = {
    "BoostPlan": boosted.PLAN,
    "BoostFeature": boosted.FEATURE,
    "BestCut": boosted.BEST_CUT,
    "Grown": boosted.GROWN,
    "Place": PLACE,
    "Job": JOB,
    "Wave": WAVE,
    "Objective": OBJECTIVE,
    "Node": contract.NODE,
    "Listed": contract.LEVEL,
    "Surrogate": contract.SURROGATE,
    "Open": contract.OPEN,
    "Rule": RULE,
    "Column": columns.COLUMN,
    "Junction": junctions.JUNCTION,
    "Walk": junctions.WALK,
    "Point": junctions.POINT,
    "Cut": CUT,
    "Piece": PIECE,
    "Plan": PLAN,
    "Ahead": AHEAD,
    "Range": RANGE,
    "Segment": SEGMENT,
    "Gathering": GATHERING,
    "Counts": COUNTS,
    "Share": SHARE,
    "Stretch": STRETCH,
    "Spot": SPOT,
    "Fork": FORK,
    "Member": MEMBER,
    "Packed": packed.PACKED,
    "Bag": BAG,
    "Subtree": contract.SUBTREE,
}
CONSTANTS = {
    "MAX_BINS": interface.MAX_BINS,
    "SUM_TILE": losses.SUM_TILE,
    "ROUNDER": losses.ROUNDER,
    "MAX_EXPONENT": losses.MAX_EXPONENT,
    "MAX_DERIVATIVE": losses.MAX_DERIVATIVE,
    "SUM_BITS": gains.SUM_BITS,
    "LEAST_TOTAL": gains.LEAST_TOTAL,
    "MOST_L2": gains.MOST_L2,
    "SCORES": nodes.SCORES,
    "BAG": nodes.BAG,
    "BAGGED_ANYWAY": nodes.BAGGED_ANYWAY,
    "LEARNED_GAPS": boosted.LEARNED_GAPS,
    "LEAST_FLOAT32": boosted.LEAST_FLOAT32,
    "SQUARED_LOSS": interface.SQUARED,
    "PINBALL_LOSS": interface.PINBALL,
    "POISSON_LOSS": interface.POISSON,
    "GAMMA_LOSS": interface.GAMMA,
    "LOGISTIC_LOSS": interface.LOGISTIC,
    "SOFTMAX_LOSS": interface.SOFTMAX,
    "DIVIDED_CHUNK": DIVIDED_CHUNK,
    "LEAF": contract.LEAF,
    "THRESHOLD": contract.THRESHOLD,
    "SUBSET": contract.SUBSET,
    "MULTIWAY": contract.MULTIWAY,
    "NO_CHILD": contract.NO_CHILD,
    "EVERY_CHILD": contract.EVERY_CHILD,
    "NO_LEAF": junctions.NO_LEAF,
    "NO_CUT": contract.NO_CUT,
    "MAX_FEATURES": contract.MAX_FEATURES,
    "ROWS": constants.ROWS,
    "WEIGHT": constants.WEIGHT,
    "HEAD": constants.HEAD,
    "COUNT": constants.COUNT,
    "SHARED_ROW": constants.SHARED_ROW,
    "CAPACITY": constants.CAPACITY,
    "STALE": constants.STALE,
    "ROUNDING": constants.ROUNDING,
    "LIGHTEST": constants.LIGHTEST,
    "EPSILON": constants.EPSILON,
    "TINY": constants.TINY,
    "LOG_2": constants.LOG_2,
    "INADMISSIBLE": constants.INADMISSIBLE,
    "GRID": constants.GRID,
    "TOP_GRADE": constants.TOP_GRADE,
    "TIE_GRADES": constants.TIE_GRADES,
    "FEATURE_BITS": constants.FEATURE_BITS,
    "NO_PRECEDENCE": constants.NO_PRECEDENCE,
    "LEARNED": constants.LEARNED,
    "SURROGATES": constants.SURROGATES,
    "FRACTIONAL": constants.FRACTIONAL,
    "BY_GAIN": constants.BY_GAIN,
    "BY_RATIO": constants.BY_RATIO,
    "BY_C45": constants.BY_C45,
    "NONE_CHOSEN": constants.NONE_CHOSEN,
    "RATIO_GRID": constants.RATIO_GRID,
    "J48_TOLERANCE": constants.J48_TOLERANCE,
    "AVERAGE_SLACK": constants.AVERAGE_SLACK,
    "MAX_EXHAUSTIVE": constants.MAX_EXHAUSTIVE,
    "MAX_ORDERS": constants.MAX_ORDERS,
    "UNLISTED": constants.UNLISTED,
    "CHILDREN": constants.CHILDREN,
    "FEATURES": constants.FEATURES,
    "THRESHOLDS": constants.THRESHOLDS,
    "LEVELS": constants.LEVELS,
    "FLOAT32": columns.FLOAT32,
    "FLOAT64": columns.FLOAT64,
    "INT8": columns.INT8,
    "INT16": columns.INT16,
    "INT32": columns.INT32,
    "INT64": columns.INT64,
    "UINT8": columns.UINT8,
    "UINT16": columns.UINT16,
    "FEATURE": packed.FEATURE,
    "IS_MASK": packed.IS_MASK,
    "MISSING_GOES_RIGHT": packed.MISSING_GOES_RIGHT,
    "OTHER_LEVELS": packed.OTHER_LEVELS,
    "VALUES": packed.VALUES,
    "CERTAIN": packed.CERTAIN,
    "LISTED": packed.LISTED,
    "TO_NODES": TO_NODES,
    "TO_SURROGATES": TO_SURROGATES,
    "TO_CUTS": TO_CUTS,
    "WARP": WARP,
    "MAX_THREADS": MAX_THREADS,
    "MAX_WIDE_THREADS": MAX_WIDE_THREADS,
    "TEAM_WORDS": TEAM_WORDS,
    "SHARED_COUNTERS": SHARED_COUNTERS,
    "MAX_BITS": MAX_BITS,
    "QUAD": QUAD,
    "ID_BITS": ID_BITS,
    "CLASS_BITS": CLASS_BITS,
    "BENCH_WORDS": BENCH_WORDS,
    "DESK_WORDS": DESK_WORDS,
    "SEEN_PER_WORD": SEEN_PER_WORD,
    "END_CELLS": END_CELLS,
    "PER_PLACE": PER_PLACE,
    "TINY_NODE": TINY_NODE,
    "TINY_WIDTH": TINY_WIDTH,
}

_ALIASES = """\
typedef signed char i8;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
"""


def _declare_constant(name: str, value: float) -> str:
    if isinstance(value, float):
        return f"constexpr double {name} = {value.hex()};\n"
    return f"constexpr {'int' if abs(value) < 2**31 else 'i64'} {name} = {value};\n"


def _declare_record(name: str, dtype: np.dtype) -> str:
    """C lays members out as NumPy does with `align`. A packed dtype must need no padding."""
    c_names = {number: c_name for c_name, number in NUMBERS.items()}
    members = "".join(
        f"{c_names[dtype[field].base]} {field}{list(dtype[field].shape) or ''}; "
        for field in dtype.names or ()
    )
    check = f'static_assert(sizeof({name}) == {dtype.itemsize}, "padding");'
    return f"struct {name} {{ {members}}};\n{check}\n"


def header() -> str:
    declared = [_declare_constant(*each) for each in CONSTANTS.items()]
    return "".join([_ALIASES, *declared, *(_declare_record(*each) for each in RECORDS.items())])
