"""One level of a batch of large nodes: the order of the stages, and the arrays between them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jtree_kernels.contract import CUT, LEAF, LEVEL, SURROGATE, Array, Batch, Splits, TreeArrays
from jtree_kernels.cpu.large.choice import (
    accept_splits,
    accept_surrogates,
    choose_by_gain,
    choose_by_ratio,
    open_agreements,
)
from jtree_kernels.cpu.large.description import blocks_of, describe_batch
from jtree_kernels.cpu.large.division import Division, move_entries, place_entries, spread_entries
from jtree_kernels.cpu.large.histogram import Codes, Histograms
from jtree_kernels.cpu.large.lopsided import choose_lopsided, split_lopsided, streak_to_follow
from jtree_kernels.cpu.large.passes import Inheritance, Passes
from jtree_kernels.cpu.large.search import Nodes
from jtree_kernels.cpu.large.setting import Setting, integers
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.rule.constants import BY_GAIN, NONE_CHOSEN
from jtree_kernels.rule.criteria import agreement_for
from jtree_kernels.rule.criteria.sums import totals_width
from jtree_kernels.rule.problem import agreement_problem
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.recycling import recycled

MAX_BATCH_ENTRIES = 2**20


class LargeNodes:
    def __init__(self, setting: Setting, binned: Binned, codes: Codes | None) -> None:
        self._setting, self._binned = setting, binned
        self._search = Passes(setting, binned, setting.criterion, setting.problem, codes)
        if setting.problem.rule["max_surrogates"]:
            agreement = agreement_for(setting.criterion)
            self._imitation = Passes(setting, binned, agreement, agreement_problem(setting.problem))

    @cached_property
    def _streak(self) -> int:
        return streak_to_follow(self._setting, self._binned)

    def _describe(self, batch: Batch) -> tuple[Nodes, Array, Array, Array, int]:
        entries = batch.entries.entries
        n_entries = int(batch.open["n_entries"].sum())
        blocks = blocks_of(self._setting, batch.open, n_entries)
        totals, records, values = describe_batch(self._setting, batch, entries, blocks, n_entries)
        return Nodes(batch.open, batch.centres, totals, entries), records, values, blocks, n_entries

    def cuts(self, batch: Batch) -> Array:
        nodes = self._describe(batch)[0]
        histograms = self._search.histograms(
            nodes, np.ones(len(batch.open), np.bool_), 0, batch.entries
        )
        return self._search.findings(nodes, histograms, each=True).cuts.reshape(len(batch.open), -1)

    def split(self, batch: Batch, small_node: int) -> Splits:
        setting, rule = self._setting, self._setting.problem.rule
        nodes, records, values, blocks, n_entries = self._describe(batch)
        n_nodes, n_tests = len(records), 1 + rule["max_surrogates"]
        levels = np.empty(n_tests * min(n_nodes * setting.max_levels, n_entries), LEVEL)
        tree = TreeArrays(records, values, levels, np.empty(n_nodes * (n_tests - 1), SURROGATE))
        if batch.entries.is_lopsided:
            every = np.ones(n_nodes, np.bool_)
            built = self._search.histograms(nodes, every, 0, batch.entries)
            return split_lopsided(setting, self._binned, nodes, built, tree, small_node // 4)
        chosen, gains = np.zeros(n_nodes, CUT), np.zeros(n_nodes)
        histograms, n_listed = self._choose(nodes, batch.entries, tree, chosen, gains)
        max_children, n_surrogates = int(records["n_children"].max()), 0
        if max_children == 0:
            return Splits(
                tree._replace(levels=levels[:0], surrogates=tree.surrogates[:0]), gains, iter(())
            )
        if histograms:
            sizes, costs = nodes.open["n_entries"], nodes.open["cost"]
            np.divide(chosen["gain"] * sizes, costs, histograms.plans["signal"], where=costs > 0)
        division = Division(
            nodes.open,
            chosen,
            tree,
            blocks,
            nodes.entries,
            recycled(nodes.entries.rows.shape, np.uint16),
            integers(len(blocks), 2 * max_children + 10),
            np.zeros((n_nodes, 2 * max_children + 2), np.int64),
        )
        n_waiting = place_entries(setting, self._binned, division, n_entries, rest=False)
        if rule["max_surrogates"]:
            n_listed, n_surrogates = self._find_surrogates(nodes, division, n_listed)
        if n_waiting:
            place_entries(setting, self._binned, division, n_entries, rest=True)
        children, families, shares = move_entries(setting, division, batch.centres)
        tree = tree._replace(
            levels=levels[:n_listed].copy(), surrogates=tree.surrogates[:n_surrogates]
        )
        return Splits(tree, gains, self._bequeath(children, histograms, families, shares))

    def _choose(
        self, nodes: Nodes, source: Inheritance, tree: TreeArrays, chosen: Array, gains: Array
    ) -> tuple[Histograms | None, int]:
        """Write the splits into `tree`; return the histograms and the number of listed levels."""
        criterion, problem = self._setting.criterion, self._setting.problem
        wanted, slots = nodes.open["splittable"].copy(), integers(len(chosen))
        by_gain, histograms, n_listed = problem.rule["selection"] == BY_GAIN, None, 0
        for first_drawn in range(0, len(problem.columns), problem.rule["n_drawn"]):
            if not wanted.any():  # only nodes in which no feature had a cut draw again
                break
            histograms = self._search.histograms(nodes, wanted, first_drawn, source)
            findings = self._search.findings(nodes, histograms, each=not by_gain)
            if by_gain:
                choose_by_gain(histograms.n_slots, findings.cuts, slots)
            else:
                choose_by_ratio(problem, nodes.open, nodes.totals, findings.cuts, slots)
            n_listed = accept_splits(
                criterion,
                problem,
                nodes.open,
                nodes.totals,
                histograms,
                findings,
                slots,
                tree,
                n_listed,
                chosen,
                gains,
            )
            wanted &= slots == NONE_CHOSEN
        return histograms, n_listed

    def _find_surrogates(self, nodes: Nodes, division: Division, n_listed: int) -> tuple[int, int]:
        sides = nodes.entries._replace(targets=division.places)
        totals = integers(len(nodes.open), totals_width(agreement_for(self._setting.criterion)))
        nodes = Nodes(nodes.open.copy(), np.zeros((len(totals), 1)), totals, sides)
        open_agreements(nodes.open, division.tallies, totals)
        wanted = division.tree.nodes["kind"] != LEAF
        histograms = self._imitation.histograms(nodes, wanted, 0, Inheritance(sides))
        findings = self._imitation.findings(nodes, histograms, each=True)
        return accept_surrogates(
            self._setting.problem, totals, histograms, findings, division.tree, n_listed
        )

    def _bequeath(
        self, children: Batch, histograms: Histograms | None, families: Array, shares: Array
    ) -> Iterator[Batch]:
        problem = self._setting.problem
        if self._setting.criterion.shares and (shares["end"] > shares["start"]).any():
            groups = spread_entries(self._setting, children, shares, MAX_BATCH_ENTRIES)
            return (group._replace(entries=Inheritance(group.entries)) for group in groups)
        draws = problem.rule["n_drawn"] < len(problem.columns) or problem.rule["random_cuts"]
        if draws or not histograms:
            return iter([children._replace(entries=Inheritance(children.entries))])
        inheritance = Inheritance(children.entries, histograms, families)
        streaks = histograms.plans["streak"]
        if not streaks.any() or streaks.max() + 1 < self._streak:
            return iter([children._replace(entries=inheritance)])
        is_lopsided = choose_lopsided(
            self._setting, children.open, streaks + 1 >= self._streak, families
        )
        others = children.take(np.flatnonzero(~is_lopsided))._replace(entries=inheritance)
        lopsided = children.take(np.flatnonzero(is_lopsided))
        return iter([others, lopsided._replace(entries=inheritance._replace(is_lopsided=True))])
