"""Finding the best cut of each pair, a node and a feature, by the path that suits the batch."""

from __future__ import annotations

import numpy as np

from jtree_kernels import contract
from jtree_kernels.contract import Array
from jtree_kernels.cuda.batch import DeviceBatch
from jtree_kernels.cuda.records import CUT, TO_CUTS, TO_NODES, TO_SURROGATES
from jtree_kernels.cuda.rows.histogram import Histograms, build_histograms
from jtree_kernels.cuda.rows.histogram_plan import plan_histograms
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import thread_each
from jtree_kernels.cuda.search.categories import search_levels
from jtree_kernels.cuda.search.refinement import search_bins
from jtree_kernels.cuda.search.small import search_small
from jtree_kernels.rule.constants import BY_GAIN


def open_search(batch: DeviceBatch, destination: int, first_drawn: int = 0) -> Group:
    """Give each slot its feature, from position `first_drawn` of its node's draw on."""
    problem, empty, n_nodes = batch.problem, batch.problem.memory.empty, batch.n_nodes
    n_picks = {TO_NODES: 1, TO_SURROGATES: problem.max_surrogates, TO_CUTS: problem.n_features}
    only_the_best = destination == TO_NODES and problem.rule["selection"] == BY_GAIN
    search = Group(
        "Search",
        cuts=empty(n_nodes * problem.n_slots, CUT),
        picks=empty(n_nodes * n_picks[destination], np.int32),
        floors=empty(n_nodes, np.int64) if only_the_best else None,
        n_slots=problem.n_slots,
        n_picks=n_picks[destination],
        destination=destination,
    )
    shape = thread_each(search["cuts"].size)
    batch.launch("fill_slots", shape, search=search, first_drawn=first_drawn)
    return search


def search_pairs(batch: DeviceBatch, search: Group) -> Histograms | None:
    """Write the search's cuts; return the histograms, if the nodes are large enough for any."""
    problem, histograms = batch.problem, None
    if batch.on_host is not None:
        codes = Group("Codes") if problem.rule["random_cuts"] else problem.table.codes()
        parents = batch.parents.plans if batch.parents else None
        plans = plan_histograms(problem.cell_layout, batch.on_host, parents)
        histograms = build_histograms(batch, search, codes, plans)
        if problem.n_numeric:
            search_bins(batch, search, histograms)
    elif problem.n_numeric:
        search_small(batch, search)
    if problem.max_levels:
        search_levels(batch, search, histograms)
    return histograms


def complete_tests(batch: DeviceBatch, search: Group, histograms: Histograms | None) -> None:
    """Give the picked cuts their lists of levels and, unless they are splits, their thresholds."""
    problem = batch.problem
    if problem.n_numeric and search["destination"] != TO_NODES:
        if histograms:
            batch.launch("find_neighbours", batch.per_piece(search["n_picks"]), search=search)
        batch.launch("write_thresholds", thread_each(search["picks"].size), search=search)
    if problem.max_levels and not problem.rule["multiway"] and search["destination"] != TO_CUTS:
        search_levels(batch, search, histograms, listing=True)


def each_features_cut(batch: DeviceBatch) -> Array:
    """(nodes, features) of the contract's CUT."""
    search = open_search(batch, TO_CUTS)
    complete_tests(batch, search, search_pairs(batch, search))
    (found,) = batch.problem.memory.download(search["cuts"])
    cuts = np.zeros(len(found), contract.CUT)
    for field in set(CUT.names or ()) & set(contract.CUT.names or ()):
        cuts[field] = found[field]
    return cuts.reshape(batch.n_nodes, -1)
