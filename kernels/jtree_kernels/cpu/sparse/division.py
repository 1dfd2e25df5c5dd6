"""Dividing a node's entries in place, at the cost of the split's own list.

    | near: with the unlisted entries          | missing | beyond the threshold |

The missing then join one side, or stay in the middle if both are to share them.
"""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import NO_CHILD, Array, Record, TreeArrays
from jtree_kernels.cpu.rows.partition import UNPLACED, copy_entry, place_rest
from jtree_kernels.cpu.search.selection import settle_missing_child
from jtree_kernels.cpu.search.surrogates import keep_surrogates, open_agreement
from jtree_kernels.cpu.sparse.lists import Listed, listed_at, value_of
from jtree_kernels.cpu.sparse.search import BEST, Search, examine_all
from jtree_kernels.cpu.subtrees.stack import Imitation
from jtree_kernels.rule.constants import COUNT, SURROGATES, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import quantise, weight_of
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries, Span, Summary, Units
from jtree_kernels.rule.runs import ID_MASK
from jtree_kernels.runtime.intrinsics import Pointer, greater
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant
from jtree_kernels.trees.routing import side_of


class Arena(NamedTuple):
    """A store, and one thread's scratch. Ids number the entries of a chain's first node."""

    entries: Entries
    ids: Array
    places: Array  # for surrogates
    positions: Array  # by id
    spare: Entries  # one entry, for swapping
    tally: Array


@inline
def _swap(criterion: Criterion, arena: Arena, position: int, other: int) -> None:
    entries, ids = arena.entries, arena.ids
    copy_entry(criterion, entries, position, arena.spare, 0)
    copy_entry(criterion, entries, other, entries, position)
    copy_entry(criterion, arena.spare, 0, entries, other)
    ids[position], ids[other] = ids[other], ids[position]
    arena.positions[ids[position]], arena.positions[ids[other]] = position, other


@subroutine
def _gather(
    criterion: Criterion, listed: Listed, test: tuple[float, int], walk: Span, arena: Arena
) -> int:
    """Swap the listed entries on one side of a threshold to positions `walk` = (first, step).

    Return the next position.
    """
    (threshold, side), (position, step) = test, walk
    for i in range(listed.n):
        if side_of(threshold, value_of(listed.values, listed.run[i])) == side:
            _swap(criterion, arena, arena.positions[listed.run[i] & ID_MASK], position)
            position += step
    return position


@inline
def _arrange(
    criterion: Criterion, node: Record, cut: Record, listed: Listed, arena: Arena
) -> tuple[int, Span]:
    """Return the near child, and where the entries lie that neither child has yet."""
    near = side_of(cut.threshold, listed.usual)
    is_usually_missing = near == NO_CHILD
    near = greater(cut.missing_child, 0) if is_usually_missing else near
    end = _gather(criterion, listed, (cut.threshold, 1 - near), (node.end - 1, -1), arena) + 1
    if is_usually_missing:
        start = _gather(criterion, listed, (cut.threshold, near), (node.start, 1), arena)
    else:
        start = _gather(criterion, listed, (cut.threshold, NO_CHILD), (end - 1, -1), arena) + 1
    if cut.missing_child != NO_CHILD:
        start = end = end if cut.missing_child == near else start
    return near, (start, end)


@subroutine
def _tally(
    criterion: Criterion, summary: Summary, near: int, middle: Span, units: Units, arena: Arena
) -> None:
    node, tally, rest = summary.node, arena.tally, summary.totals[WEIGHT]
    for place, start, end in ((2, middle[0], middle[1]), (1 - near, middle[1], node.end)):
        weight = 0
        for i in range(start, end):
            weight += weight_of(criterion, units, arena.ids[i])
        tally[2 * place + COUNT], tally[2 * place + WEIGHT] = end - start, weight
        rest -= weight
    tally[2 * near + COUNT], tally[2 * near + WEIGHT] = middle[0] - node.start, rest


@by_type
def _imitate(
    imitation: Imitation | None,
    summary: Summary,
    index: int,
    arena: Arena,
    search: Search,
    tree: TreeArrays,
) -> None:
    """Find the surrogates of `tree.nodes[index]`, whose entries have their places."""


@variant(_imitate, Imitation)
def _(
    imitation: Imitation,
    summary: Summary,
    index: int,
    arena: Arena,
    search: Search,
    tree: TreeArrays,
) -> None:
    (problem, copies, totals, work), entries = imitation, arena.entries
    copies[0] = summary.node
    node, first = copies[0], index * problem.rule.max_surrogates
    agreement = Summary(node, summary.centres, summary.extent, totals)
    open_agreement(agreement, arena.tally)
    sides = Entries(entries.rows, arena.places, entries.weights, entries.shares)
    for i in range(node.start, node.end):
        quantise(problem.criterion, agreement, sides, i, work.units, arena.ids[i])
    cuts = search.cuts[: examine_all(problem, agreement, work, search)]
    keep_surrogates(problem, cuts, totals, tree.nodes[index], tree.surrogates, first)


@inline
def _write_places(node: Record, near: int, middle: Span, places: Pointer) -> None:
    for i in range(node.start, node.end):
        places[i] = near if i < middle[0] else UNPLACED if i < middle[1] else 1 - near


@inline
def divide(
    problem: Problem,
    summary: Summary,
    index: int,
    arena: Arena,
    searches: tuple[Search, Imitation | None],
    tree: TreeArrays,
) -> tuple[int, Span]:
    """Carry out and complete `tree.nodes[index]`. Return what `_arrange` does."""
    criterion, node, record, tally = problem.criterion, summary.node, tree.nodes[index], arena.tally
    search, imitation = searches
    lists, units = search.lists, search.work.units
    listed = listed_at(search.cells, lists, lists.records[lists.slots[record.feature]])
    near, (start, end) = _arrange(criterion, node, search.pair[BEST], listed, arena)
    _tally(criterion, summary, near, (start, end), units, arena)
    if problem.rule.missing == SURROGATES:
        _write_places(node, near, (start, end), arena.places)
        _imitate(imitation, summary, index, arena, search, tree)
        record.known_majority = tally[2 + WEIGHT] > tally[WEIGHT]
        place_rest(tree, record, problem.columns, arena.entries.rows, (start, end), arena.places)
        for i in range(end - 1, start - 1, -1):
            if arena.places[i] != near:
                end -= 1
                _swap(criterion, arena, i, end)
        start = end
        _tally(criterion, summary, near, (start, end), units, arena)
    settle_missing_child(problem.rule, record, tally)
    return near, (start, end)
