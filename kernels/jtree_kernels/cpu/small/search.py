"""Choosing a small node's split from its sorted lists."""

from __future__ import annotations

import math
from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.rule.cuts import NO_STANDING, forget, grade_of, grade_to_match, standing
from jtree_kernels.cpu.rule.draws import shuffle_step
from jtree_kernels.cpu.rule.selection import NONE_CHOSEN, best_by_gain, best_by_ratio
from jtree_kernels.cpu.rule.task import SLOTS, WEIGHT, Task, is_regression
from jtree_kernels.cpu.rule.workspace import Problem, Work
from jtree_kernels.cpu.runs.lists import examine_list, sort_list
from jtree_kernels.cpu.runs.random_cuts import AtRandom, cut_at_random
from jtree_kernels.cpu.runs.sorting import ID_MASK, MISSING_KEY, keys_differ
from jtree_kernels.cpu.small.tops import Tops, top_gain
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.runtime.intrinsics import Pointer, at, given, greater, select, with_first
from jtree_kernels.runtime.jit import by_type, inline, subroutine, variant

UNSETTLED = 2**62


class Lists(NamedTuple):
    """Scratch for the lists of the features that a node searches. Slot j holds `features[j]`."""

    words: Array  # (2, slots, stride): children's lists go to the other half
    features: Array  # a permutation, in order except while a node draws from it
    settled: Array  # per slot: the depth below which the feature is constant, or UNSETTLED
    has_ties: Array
    standings: Array
    cuts: Array  # CUT per slot
    sides: Array  # by id
    tops: Tops


class Place(NamedTuple):
    """Where one node's lists lie: slot j starts at `words[start + j * stride]`."""

    start: int
    stride: int
    first_id: int


class ByRatio(NamedTuple):
    """Its presence compiles in the choice by gain ratio."""

    present: bool = True


@inline
def list_at(lists: Lists, place: Place, slot: int) -> Pointer:
    return at(lists.words, place.start + slot * place.stride)


@inline
def drop_absent_classes(task: Task, totals: Pointer, ids: Pointer, n: int, work: Work) -> Task:
    """Renumber the classes that a node has, so that the others cost nothing."""
    if is_regression(task) or given(task.outputs) or task.n_classes <= 2:
        return task
    renumbered, n_present = work.trial, 0
    for label in range(task.n_classes):
        weight = totals[SLOTS + label]
        renumbered[label], totals[SLOTS + n_present] = n_present, weight
        n_present += weight > 0
    for i in range(n):
        work.targets[ids[i]] = renumbered[work.targets[ids[i]]]
    return with_first(task, n_present)


@subroutine
def make_lists(
    problem: Problem,
    binned: Binned,
    node: Record,
    features: Pointer,
    n_slots: int,
    place: Place,
    lists: Lists,
    work: Work,
) -> None:
    n = node.end - node.start
    for slot in range(n_slots):
        feature, run = features[slot], list_at(lists, place, slot)
        column = problem.columns[feature]
        if lists.settled[slot] < node.depth:
            continue
        if column.n_levels or not problem.rule.random_cuts:
            lists.has_ties[slot] = sort_list(binned, column, feature, place.first_id, n, run, work)


@inline
def _rank_lists(
    task: Task,
    problem: Problem,
    node: Record,
    totals: Pointer,
    features: Pointer,
    n_slots: int,
    place: Place,
    lists: Lists,
    work: Work,
) -> int:
    """Bound each slot's standing; return the slot of the highest."""
    n, first, highest = node.end - node.start, 0, NO_STANDING
    margin = 1 if given(task.shares) else greater(problem.rule.min_rows_leaf, 1)
    perfect, has_perfect = grade_of(node, node.cost + 4 * node.slack), False
    for slot in range(n_slots):
        run, feature = list_at(lists, place, slot), features[slot]
        if lists.settled[slot] < node.depth or not keys_differ(run[0], run[n - 1]):
            grade = -1
        elif has_perfect:  # looked at only if that one fails, or loses the tie
            grade = perfect
        elif run[n - 1] >= MISSING_KEY or problem.columns[feature].n_levels:
            grade = grade_of(node, math.inf)
        else:
            top = top_gain(
                task, node, totals, run, (margin, lists.has_ties[slot] != 0), work, lists.tops
            )
            grade, has_perfect = grade_of(node, top), node.cost <= top < math.inf
        lists.standings[slot] = standing(grade, feature)
        first = select(lists.standings[slot] > highest, slot, first)
        highest = greater(lists.standings[slot], highest)
    return first


@by_type
def best_slot(
    choice: ByRatio | AtRandom | None,
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    features: Pointer,
    n_slots: int,
    place: Place,
    lists: Lists,
    work: Work,
) -> int:
    """The slot whose cut wins, or NONE_CHOSEN: the best bound first, then what may beat it."""
    first = _rank_lists(task, problem, node, totals, features, n_slots, place, lists, work)
    best, floor = NONE_CHOSEN, NO_STANDING
    for step in range(-1, n_slots):
        slot = first if step < 0 else step
        if lists.standings[slot] > floor:
            lists.standings[slot] = NO_STANDING
            cut, run = lists.cuts[slot], list_at(lists, place, slot)
            forget(cut, features[slot])
            least = grade_to_match(floor, cut.feature)
            examine_list(task, problem, node, centres, totals, run, work, least, cut)
            if standing(cut.grade, cut.feature) > floor:
                best, floor = slot, standing(cut.grade, cut.feature)
    return best


@subroutine
def examine_all(
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    place: Place,
    lists: Lists,
    work: Work,
) -> None:
    """Every feature's own best cut. The slots hold all features, in order."""
    for feature in range(len(problem.columns)):
        cut, run = lists.cuts[feature], list_at(lists, place, feature)
        forget(cut, feature)
        if lists.settled[feature] >= node.depth:
            examine_list(task, problem, node, centres, totals, run, work, 0, cut)


@variant(best_slot, ByRatio)
def _(
    choice: ByRatio,
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    features: Pointer,
    n_slots: int,
    place: Place,
    lists: Lists,
    work: Work,
) -> int:
    examine_all(task, problem, node, centres, totals, place, lists, work)
    return best_by_ratio(problem.rule, node, totals[WEIGHT], problem.columns, lists.cuts, n_slots)


@variant(best_slot, AtRandom)
def _(
    choice: AtRandom,
    task: Task,
    problem: Problem,
    node: Record,
    centres: Pointer,
    totals: Pointer,
    features: Pointer,
    n_slots: int,
    place: Place,
    lists: Lists,
    work: Work,
) -> int:
    for slot in range(n_slots):
        cut, run = lists.cuts[slot], list_at(lists, place, slot)
        forget(cut, features[slot])
        if problem.columns[cut.feature].n_levels:
            examine_list(task, problem, node, centres, totals, run, work, 0, cut)
        else:
            cut_at_random(task, problem, node, centres, totals, place.first_id, run, work, cut)
    return best_by_gain(lists.cuts, n_slots)


@inline
def draw_features(node: Record, lists: Lists, n_features: int, start: int, end: int) -> None:
    for position in range(start, end):
        shuffle_step(node.seed, lists.features, n_features, position)


@inline
def return_features(node: Record, lists: Lists, n_features: int, n_drawn: int) -> None:
    for position in range(n_drawn - 1, -1, -1):
        shuffle_step(node.seed, lists.features, n_features, position)


@subroutine
def divide_lists(
    node: Record, n_slots: int, place: Place, to: int, n_left: int, lists: Lists
) -> None:
    """Note the features that are now constant; unless `to` is negative, partition the others."""
    n, sides = node.end - node.start, lists.sides
    for slot in range(n_slots):
        if lists.settled[slot] < node.depth:
            continue
        run = list_at(lists, place, slot)
        is_constant = not keys_differ(run[0], run[n - 1])
        lists.settled[slot] = node.depth if is_constant else UNSETTLED
        if to < 0 or is_constant:
            continue
        out, left, right = at(lists.words, to + slot * place.stride), 0, n_left
        for i in range(n):
            word = run[i]
            goes_right = sides[word & ID_MASK]
            out[select(goes_right != 0, right, left)] = word
            left, right = left + 1 - goes_right, right + goes_right
