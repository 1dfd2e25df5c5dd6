"""The order of the stages that lead from described nodes, large or small, to their children."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import OPEN
from jtree_kernels.cuda.batch import DeviceBatch, Opened
from jtree_kernels.cuda.records import TO_NODES, TO_SURROGATES
from jtree_kernels.cuda.rows.histogram import Histograms
from jtree_kernels.cuda.rows.partition import blank_division, move_entries, place_entries
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.search.pairs import complete_tests, open_search, search_pairs
from jtree_kernels.rule.constants import SURROGATES


class Outcome(NamedTuple):
    shares: Buffer | None  # a SHARE per child
    histograms: Histograms | None


def divide(batch: DeviceBatch, children: Opened, gains: Buffer | None = None) -> Outcome:
    """Split the nodes that can be split, move their entries, and write their `children`."""
    problem, division = batch.problem, blank_division(batch)
    histograms = _choose_splits(batch, division, gains)
    place_entries(batch, division, rest=False)
    if problem.max_surrogates:
        _choose_surrogates(batch, division)
    if problem.rule["missing"] == SURROGATES:
        place_entries(batch, division, rest=True)
    return Outcome(move_entries(batch, division, children), histograms)


def _choose_splits(batch: DeviceBatch, division: Group, gains: Buffer | None) -> Histograms | None:
    """Write the splits into the batch's tree; return the histograms, if any were built."""
    problem, n_unanswered = batch.problem, 0
    for first_drawn in range(0, problem.n_features, problem.n_slots):
        if first_drawn:  # only nodes in which no feature had a cut draw again
            before = n_unanswered
            n_unanswered = problem.memory.download(batch.counts)[0][0]["n_unanswered"]
            if n_unanswered == before:
                break
        search = open_search(batch, TO_NODES, first_drawn)
        histograms = search_pairs(batch, search)
        shape = batch.per_node()
        batch.launch("choose_splits", shape, search=search, division=division, gains=gains)
        complete_tests(batch, search, histograms)
    return histograms


def _choose_surrogates(batch: DeviceBatch, division: Group) -> None:
    """The ordinary search, with the places of the entries as their classes."""
    problem, n_nodes = batch.problem.for_surrogates(), batch.n_nodes
    copies = batch.nodes.but(
        open=problem.memory.empty(n_nodes, OPEN),
        totals=problem.memory.empty(n_nodes * problem.packed["totals_width"], np.int64),
        wanted=problem.memory.empty(n_nodes, np.int32),
    )
    shape = batch.per_node()
    batch.launch("open_agreements", shape, p=problem.packed, copies=copies, division=division)
    units = Group("Units", weights=batch.units["weights"], targets=division["places"])
    batch = dataclasses.replace(batch, problem=problem, nodes=copies, units=units, parents=None)
    search = open_search(batch, TO_SURROGATES)
    histograms = search_pairs(batch, search)
    batch.launch("choose_surrogates", shape, search=search)
    complete_tests(batch, search, histograms)
