"""The state of one thread's depth-first growth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import CUT, OPEN, Array, TreeArrays
from jtree_kernels.cpu.counting.records import Counter, new_counter
from jtree_kernels.cpu.rows.partition import blank_entries, tally_width
from jtree_kernels.cpu.rows.random_cuts import Tile, new_tile
from jtree_kernels.cpu.screen.records import Screen, new_screen
from jtree_kernels.cpu.work import new_work
from jtree_kernels.rule.constants import BY_GAIN, LEARNED
from jtree_kernels.rule.criteria.hooks import gain_per_deviation
from jtree_kernels.rule.criteria.sums import extent_width, sums_width, totals_width
from jtree_kernels.rule.problem import Problem, agreement_problem
from jtree_kernels.rule.records import Allocate, Entries, Work
from jtree_kernels.runtime.intrinsics import Pointer, at
from jtree_kernels.runtime.jit import inline

FRAME = np.dtype(
    [
        ("first_id", "i8"),  # also where its lists start
        ("half", "i8"),  # of `Lists.words` that holds them, or UNSORTED
        ("in_use", "i8"),  # entries of the arena that it and the nodes below it on the stack need
        ("exhausted", "i8"),  # if it is counted: a bit for each feature known to have no cut
        # Once it is searched.
        ("is_screened", "i8"),  # and so has no lists
        ("slot", "i8"),  # of its cut
    ]
)
UNSORTED = -1
UNSETTLED = 2**62
# How much of a thread's output is written, and whether a subtree has failed to fit in the rest.
USED = np.dtype(
    [(name, "i8") for name in ("nodes", "levels", "surrogates", "subtrees", "is_closed")]
)
# What comes of a node, from the best on. TOO_LARGE would not fit in fresh output and scratch.
GROWN, OUTPUT_FULL, TOO_LARGE, UNSOUND = range(4)
_HEIGHT = 1024  # of a stack, at first


class Output(NamedTuple):
    tree: TreeArrays
    spans: Array
    used: Array


class Stack(NamedTuple):
    """The nodes that wait, and scratch for the one at hand, which is copied to position 0."""

    nodes: Array  # OPEN; `id` is the position in the output
    centres: Array
    frames: Array
    arena: Entries  # two halves: children's entries go to the same range of the other
    ids: Array  # of the arena's entries
    places: Array
    half_size: int
    extent: Array
    totals: Array
    tally: Array
    cursors: Array
    cut: Array  # the chosen one


class Lists(NamedTuple):
    """The sorted lists of the features that a node searches, one to a slot."""

    words: Array  # (2, slots, stride): children's lists go to the other half
    features: Array  # a permutation, in order except while a node draws from it
    # By slot.
    settled: Array  # the depth below which the feature is constant, or UNSETTLED
    has_ties: Array
    reaches: Array  # the highest precedence that it might have
    cuts: Array
    # By id.
    rows: Array  # in the table
    sides: Array
    group_starts: Array  # of equal codes, while a list is sorted


class Slots(NamedTuple):
    """One node's lists: slot j holds `features[j]`, from `words[start + j * stride]` on."""

    features: Pointer
    n: int
    start: int
    stride: int
    first_id: int  # when the lists are made, the node's entries have the ids from this on


class ByRatio(NamedTuple):
    """Its presence compiles in the choice by gain ratio."""

    present: bool = True


class AtRandom(NamedTuple):
    """Scratch for random cuts. Its presence compiles them in."""

    tile: Tile
    sums: Array  # (slots, 2, sums)


class Imitation(NamedTuple):
    """Scratch for the search for surrogates. Its presence compiles that search in."""

    problem: Problem
    node: Array
    totals: Array
    work: Work


class Scratch(NamedTuple):
    stack: Stack
    lists: Lists
    work: Work
    choice: ByRatio | AtRandom | None  # None: the best cut, by gain
    imitation: Imitation | None
    screen: Screen | None
    counter: Counter | None  # with one, no node has lists


@inline
def list_at(lists: Lists, slots: Slots, slot: int) -> Pointer:
    return at(lists.words, slots.start + slot * slots.stride)


def is_plain(problem: Problem) -> bool:
    """Whether splits are binary, and chosen by a gain that is a fall in squared error."""
    rule = problem.rule
    if rule["multiway"] or not gain_per_deviation(problem.criterion):
        return False
    return bool(rule["missing"] == LEARNED and rule["selection"] == BY_GAIN)


def has_screen(problem: Problem) -> bool:
    """Where every node searches all features, lists that are handed down are quicker."""
    rule = problem.rule
    return rule["n_drawn"] < len(problem.columns) and not rule["random_cuts"] and is_plain(problem)


def new_scratch(
    problem: Problem, like: Entries, n: int, room: int, allocate: Allocate, n_codes: int = 0
) -> Scratch:
    """For nodes of up to `n` entries. Shared rows multiply, and may need more `room`.

    With `n_codes`, the most that a feature has, the nodes are counted.
    """
    criterion, rule, n_features = problem.criterion, problem.rule, len(problem.columns)
    n_outputs, max_children = criterion.outputs or 1, max(problem.max_levels, 2)
    half_size = (n + 1) * (8 * room if criterion.shares else 1)
    height = min(half_size + 2, room * (_HEIGHT + max_children))
    stack = Stack(
        nodes=allocate(height, OPEN),
        centres=allocate(height * n_outputs, np.float64),
        frames=allocate(height, FRAME),
        arena=blank_entries(criterion, like, 2 * half_size, allocate),
        ids=allocate(2 * half_size, np.int32),
        places=allocate(2 * half_size, np.uint16),
        half_size=half_size,
        extent=allocate(extent_width(criterion), np.float64),
        totals=allocate(totals_width(criterion), np.int64),
        tally=allocate(tally_width(max_children), np.int64),
        cursors=allocate(max_children + 1, np.int64),
        cut=allocate(1, CUT),
    )
    choice: ByRatio | AtRandom | None = None if rule["selection"] == BY_GAIN else ByRatio()
    imitation = None
    if rule["max_surrogates"]:
        agreement = agreement_problem(problem)
        totals = allocate(totals_width(agreement.criterion), np.int64)
        imitation = Imitation(
            agreement, allocate(1, OPEN), totals, new_work(agreement, n + 1, n, allocate)
        )
    n_slots = n_features if imitation else rule["n_drawn"]
    n_listed = 0 if n_codes else n
    lists = Lists(
        words=allocate(2 * n_slots * (n_listed + 1), np.int64),
        features=allocate(n_features, np.int64),
        settled=allocate(n_features, np.int64),
        has_ties=allocate(n_features, np.uint8),
        reaches=allocate(n_features, np.int64),
        cuts=allocate(n_features, CUT),
        rows=allocate(n_listed, np.int32),
        sides=allocate(n_listed, np.uint8),
        group_starts=allocate(n_listed, np.int32),
    )
    work = new_work(problem, n_listed + 1, n, allocate)
    screen = counter = None
    if n_codes:
        counter = new_counter(criterion, n_codes, n_slots, n, allocate)
    elif has_screen(problem):
        screen = new_screen(criterion.n_classes, problem.max_levels, n_slots, n, allocate)
    if rule["random_cuts"] and not counter:
        sums = allocate(2 * n_slots * sums_width(criterion), np.int64)
        choice = AtRandom(new_tile(criterion, n, allocate), sums)
    return Scratch(stack, lists, work, choice, imitation, screen, counter)
