"""The state of one thread's depth-first growth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.rule.task import Agreement, Entries
from jtree_kernels.cpu.rule.workspace import Problem, Work
from jtree_kernels.cpu.runs.random_cuts import AtRandom
from jtree_kernels.cpu.small.search import ByRatio

FRAME = np.dtype(
    [
        ("first_id", "i8"),  # also where its lists start
        ("half", "i8"),  # of `Lists.words` that holds them, or UNSORTED
        ("in_use", "i8"),  # entries of the arena that it and the nodes below it on the stack need
    ]
)
UNSORTED = -1
N_NODES, N_LEVELS, N_SURROGATES, N_SUBTREES = range(4)  # of the output, in `Stack.used`
ALL_DONE = -1


class Imitation(NamedTuple):
    """Scratch for the search for surrogates. Its presence compiles that search in."""

    task: Agreement
    problem: Problem
    node: Array
    totals: Array
    work: Work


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
    used: Array
    choice: ByRatio | AtRandom | None  # None: the best cut, by gain
    imitation: Imitation | None
