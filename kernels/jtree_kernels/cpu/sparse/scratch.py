"""The scratch in which one thread follows a chain."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import CUT, OPEN, Array
from jtree_kernels.cpu.rows.partition import blank_entries, tally_width
from jtree_kernels.cpu.sparse.division import Arena
from jtree_kernels.cpu.sparse.drift import GROUP, new_bounds
from jtree_kernels.cpu.sparse.lists import ABSENT, LIST, USE, Cells, Lists, new_ordering
from jtree_kernels.cpu.sparse.search import Search
from jtree_kernels.cpu.subtrees.stack import Imitation
from jtree_kernels.cpu.work import new_work
from jtree_kernels.rule.criteria.sums import extent_width, sums_width, totals_width
from jtree_kernels.rule.problem import Problem, agreement_problem
from jtree_kernels.rule.records import Allocate, Entries


class Room(NamedTuple):
    """The most of each that a node has."""

    n_entries: int
    n_slots: int
    n_cells: int
    n_values: int  # the cells of a node that is listed by rows

    def holds(self, other: Room) -> bool:
        return all(map(operator.ge, self, other))


class Figures(NamedTuple):
    extent: Array
    totals: Array


class Scratch(NamedTuple):
    search: Search
    arena: Arena
    imitation: Imitation | None
    whole: Figures  # of the node at hand
    part: Figures  # with room for a second extent
    # The node's sums, now and before the last split, for only the classes that the chain has.
    sums: Array
    earlier: Array


def _new_search(
    problem: Problem, cells: Cells, room: Room, keeps_all_cuts: bool, allocate: Allocate
) -> Search:
    n_features, n_drawn = len(problem.columns), int(problem.rule["n_drawn"])
    lists = Lists(
        values=allocate(room.n_values + room.n_slots, np.float64),
        words=allocate(room.n_cells + room.n_slots, np.int64),
        records=allocate(room.n_slots, LIST),
        used=allocate(1, USE),
        slots=allocate(n_features, np.int32),
        ids=allocate(len(cells.row_starts), np.int32),
        is_gone=allocate(room.n_entries, np.uint8),
        ordering=new_ordering(max(room.n_entries, room.n_slots), allocate),
    )
    lists.slots.rows[:] = lists.ids.rows[:] = ABSENT
    return Search(
        lists,
        cells,
        bounds=new_bounds(room.n_slots, allocate),
        work=new_work(problem, room.n_entries + 1, 0, allocate),
        pair=allocate(2, CUT),
        cuts=allocate(room.n_slots * keeps_all_cuts + 1, CUT),
        picked=allocate(GROUP + n_drawn * (n_drawn < n_features), np.int32),
        swapped=allocate(n_features * (n_drawn < n_features), np.int32),
    )


def new_scratch(
    problem: Problem,
    cells: Cells,
    like: Entries,
    room: Room,
    keeps_all_cuts: bool,
    allocate: Allocate,
) -> Scratch:
    """Its arena still lacks the arrays of a store."""
    criterion, imitation = problem.criterion, None
    if problem.rule["max_surrogates"]:
        agreement = agreement_problem(problem)
        totals = allocate(totals_width(agreement.criterion), np.int64)
        work = new_work(agreement, room.n_entries + 1, 0, allocate)
        imitation = Imitation(agreement, allocate(1, OPEN), totals, work)
    positions, tally = allocate(room.n_entries, np.int32), allocate(tally_width(2), np.int64)
    arena = Arena(like, None, None, positions, blank_entries(criterion, like, 1, allocate), tally)
    whole, part = (
        Figures(
            allocate(n * extent_width(criterion), np.float64),
            allocate(totals_width(criterion), np.int64),
        )
        for n in (1, 2)
    )
    sums, earlier = (allocate(sums_width(criterion), np.int64) for _ in range(2))
    search = _new_search(problem, cells, room, keeps_all_cuts, allocate)
    return Scratch(search, arena, imitation, whole, part, sums, earlier)
