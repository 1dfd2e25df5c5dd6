"""Searching a step's nodes by either path, and writing what is chosen into their records."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jtree_kernels import contract
from jtree_kernels.contract import OPEN, Array
from jtree_kernels.cuda.histogram import Built, Parents, build_histograms, plan_histograms
from jtree_kernels.cuda.records import CUT, TO_CUTS, TO_NODES, TO_SURROGATES
from jtree_kernels.cuda.refinement import search_bins
from jtree_kernels.cuda.sorted_search import search_levels, search_sorted
from jtree_kernels.cuda.sources import Buffer, Group
from jtree_kernels.cuda.summary import Step
from jtree_kernels.rule.constants import BY_GAIN


class Sources(NamedTuple):
    """What large nodes' histograms are made from."""

    bins: Callable[[], Group]  # a table is binned when that is first needed
    parents: Parents | None = None


class _Findings(NamedTuple):
    search: Group
    built: Built | None

    @property
    def histograms(self) -> Group:
        return self.built.histograms if self.built else Group("Histograms")


def open_search(step: Step, destination: int, n_picks: int, first_drawn: int) -> Group:
    setting, rule = step.setting, step.problem["rule"]
    memory, n_slots = setting.memory, int(rule["n_drawn"])
    only_the_best = destination == TO_NODES and rule["selection"] == BY_GAIN
    search = Group(
        "Search",
        cuts=memory.empty(step.n_nodes * n_slots, CUT),
        picks=memory.empty(step.n_nodes * n_picks, np.int32),
        floors=memory.empty(step.n_nodes, np.int64) if only_the_best else None,
        n_slots=n_slots,
        n_picks=n_picks,
        destination=destination,
    )
    n_pairs = search["cuts"].size
    setting.gpu.launch_each("fill_slots", n_pairs, step.problem, step.nodes, search, first_drawn)
    return search


def _search(
    step: Step, sources: Sources, destination: int, n_picks: int, first_drawn: int = 0
) -> _Findings:
    setting, rule = step.setting, step.problem["rule"]
    search, built = open_search(step, destination, n_picks, first_drawn), None
    if step.on_host is not None:
        bins = Group("Bins") if rule["random_cuts"] else sources.bins()
        plans = plan_histograms(step, step.on_host, sources.parents)
        built = build_histograms(step, search, bins, plans, sources.parents)
        if setting.has_numbers:
            search_bins(step, search, bins, built)
    elif setting.has_numbers:
        search_sorted(step, search)
    findings = _Findings(search, built)
    if setting.max_levels:
        search_levels(step, search, findings.histograms, None)
    return findings


def _complete_tests(step: Step, findings: _Findings) -> None:
    """Give the picked cuts their thresholds or lists of levels."""
    setting, search, nodes = step.setting, findings.search, step.nodes
    if setting.has_numbers and findings.built:
        grid = nodes["n_pieces"] * search["n_picks"]
        setting.gpu.launch(
            "find_neighbours", grid, step.block, step.problem, nodes, step.entries, search
        )
    if setting.has_numbers:
        n_picks = search["picks"].size
        setting.gpu.launch_each("write_thresholds", n_picks, step.problem, nodes, search, step.tree)
    if setting.max_levels and not setting.rule["multiway"] and search["destination"] != TO_CUTS:
        search_levels(step, search, findings.histograms, step.counts)


def choose_splits(
    step: Step, sources: Sources, division: Group, gains: Buffer | None
) -> Built | None:
    """Write the nodes' splits into the step's tree; return the histograms, if any were built."""
    setting, n_drawn, n_unanswered = step.setting, int(step.problem["rule"]["n_drawn"]), 0
    for first_drawn in range(0, setting.n_features, n_drawn):
        if first_drawn:  # only nodes in which no feature had a cut draw again
            before = n_unanswered
            n_unanswered = setting.memory.download(step.counts)[0][0]["n_unanswered"]
            if n_unanswered == before:
                break
        findings = _search(step, sources, TO_NODES, 1, first_drawn)
        arguments = step.problem, step.nodes, findings.search, step.tree, division, gains
        setting.gpu.launch_each("choose_splits", step.n_nodes, *arguments, step.counts)
        _complete_tests(step, findings)
    return findings.built


def choose_surrogates(step: Step, sources: Sources, division: Group) -> None:
    """The ordinary search, with the sides of the placed entries as their labels."""
    setting, problem, n_nodes = step.setting, step.setting.agreement_problem(), step.n_nodes
    copies = step.nodes.but(
        open=setting.memory.empty(n_nodes, OPEN),
        totals=setting.memory.empty(n_nodes * problem["totals_width"], np.int64),
        wanted=setting.memory.empty(n_nodes, np.int32),
    )
    arguments = problem, step.nodes, copies, step.tree, division
    setting.gpu.launch_each("open_agreements", n_nodes, *arguments)
    units = Group("Units", weights=step.units["weights"], labels=division["places"])
    step = dataclasses.replace(step, problem=problem, nodes=copies, units=units)
    findings = _search(step, Sources(sources.bins), TO_SURROGATES, setting.max_surrogates)
    setting.gpu.launch_each(
        "choose_surrogates", n_nodes, problem, copies, findings.search, step.tree, step.counts
    )
    _complete_tests(step, findings)


def each_features_cut(step: Step, sources: Sources) -> Array:
    """(nodes, features) of the contract's CUT."""
    findings = _search(step, sources, TO_CUTS, step.setting.n_features)
    _complete_tests(step, findings)
    (found,) = step.setting.memory.download(findings.search["cuts"])
    cuts = np.zeros(len(found), contract.CUT)
    for field in set(CUT.names or ()) & set(contract.CUT.names or ()):
        cuts[field] = found[field]
    return cuts.reshape(step.n_nodes, -1)
