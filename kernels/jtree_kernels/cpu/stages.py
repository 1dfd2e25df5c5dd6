"""The order of the stages for a batch of large nodes. Decisions and work on rows take turns:

decisions        scale         describe, plan         bound          refine, adopt        open
rows      measure      add_up                histogram       gather                 place      move
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from jtree_kernels.contract import (
    CUT,
    LEVEL,
    NODE,
    OPEN,
    SURROGATE,
    Array,
    Batch,
    Splits,
    TreeArrays,
)
from jtree_kernels.cpu.batch import (
    PLAN,
    REQUEST,
    Histograms,
    Inheritance,
    Nodes,
    Requests,
    Rows,
    cell_bytes,
    cell_dtype,
)
from jtree_kernels.cpu.search.adoption import (
    COUNTS,
    Adopted,
    adopt_splits,
    adopt_surrogates,
    choose_by_ratio,
    describe_nodes,
    open_agreements,
    open_children,
    scale_nodes,
)
from jtree_kernels.cpu.search.bounds import new_bins
from jtree_kernels.cpu.search.histogram_plan import Planning, plan_histograms
from jtree_kernels.cpu.search.pairs import (
    Bounding,
    Search,
    bound_pairs,
    judge_random_cuts,
    new_findings,
)
from jtree_kernels.cpu.search.refinement import lay_out, new_refining, refine_requests
from jtree_kernels.cpu.storage.coding import MAX_BITS, Coding
from jtree_kernels.cpu.subtrees.chains import Chains
from jtree_kernels.cpu.work import new_work
from jtree_kernels.rule.constants import BY_GAIN, COUNT, SURROGATES, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, holds_counts
from jtree_kernels.rule.criteria.sums import cell_width, extent_width, totals_width
from jtree_kernels.rule.problem import Problem, agreement_problem
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace

_GATHERED_PER_THREAD = 2**18  # entries in one round of refinement
_NO_PLANS, _NO_SLOTS = np.empty(0, PLAN), np.empty(0, np.int64)


class Searcher:
    """Finds the cuts of a batch's pairs, for one problem."""

    def __init__(
        self,
        problem: Problem,
        coding: Coding,
        team: Team,
        workspace: Workspace,
        max_bits: int = MAX_BITS,
    ) -> None:
        self.problem, self._coding, self._team, self._workspace = problem, coding, team, workspace
        order = np.arange(len(coding.maps))
        self._planning = Planning(coding.maps, order, cell_bytes(problem.criterion), max_bits)
        self._most_bins = self._n_scratch_bins = 0

    def flat(self, n: int, dtype: Any) -> Array:
        return self._workspace.empty((n,), dtype)

    def histograms(
        self, rows: Rows, nodes: Nodes, parents: Histograms | None = None, first_drawn: int = 0
    ) -> Histograms:
        """Of the splittable nodes."""
        problem, n_nodes, n_slots = self.problem, len(nodes.open), self.problem.rule["n_drawn"]
        dtype, plans = cell_dtype(problem.criterion), np.empty(n_nodes, PLAN)
        features, offsets = (
            np.empty((n_nodes, n_slots), np.int64),
            np.empty((n_nodes, n_slots + 1), np.int64),
        )
        out = Histograms(np.empty(0, dtype), plans, features, offsets)
        above = parents.plans if parents else _NO_PLANS
        n_bins, self._most_bins = plan_histograms(
            self._planning, nodes.open, first_drawn, above, out
        )
        if problem.max_levels or not problem.rule["random_cuts"]:  # whose thresholds need no cells
            cells = self.flat(n_bins * cell_width(problem.criterion), dtype)
            out = Histograms(cells, plans, features, offsets)
            rows.histogram(out, parents)
        return out

    def search(self, rows: Rows, nodes: Nodes, histograms: Histograms, each: bool) -> Search:
        """With `each`, every pair's own best cut; otherwise only each node's best is sure."""
        problem, board, scratch = self.problem, self._team.board, self._scratch(nodes)
        n_bins = len(histograms.cells) // cell_width(problem.criterion)
        findings = new_findings(histograms, n_bins, each, self.flat)
        search = Search(problem, self._coding, nodes, histograms, findings)
        if n_bins:
            waiting = self.flat(len(findings.pairs), REQUEST)
            waiting = waiting[: bound_pairs(board, search, scratch, waiting)]
            n_threads = self._team.n_threads
            while len(waiting):
                n, room = lay_out(waiting, _GATHERED_PER_THREAD * n_threads, n_threads)
                requests = Requests(waiting[:n], findings.candidates, np.zeros(n, np.int64))
                refining = new_refining(problem.criterion, requests, room, self.flat)
                if room:
                    rows.gather(requests, refining.gathered)
                if refine_requests(board, search, refining, scratch):
                    waiting = waiting[n:]
                del refining
        if problem.rule["random_cuts"]:
            judge_random_cuts(
                search, rows.draw_cuts(histograms.features, findings.cuts), scratch.work
            )
        return search

    def _scratch(self, nodes: Nodes) -> Bounding:
        """The first node to be searched is the root, and none has more entries."""
        n_bins = min(self._most_bins, 1 << MAX_BITS)  # more are a categorical feature's
        allocate = partial(self._workspace.per_thread, self._team)
        if self._n_scratch_bins == 0:
            self._work = new_work(self.problem, 0, int(nodes.open["n_entries"].max()), allocate)
        if n_bins > self._n_scratch_bins:
            bins = new_bins(self.problem.criterion, n_bins, allocate)
            self._n_scratch_bins, self._bounding = n_bins, Bounding(bins, self._work)
        return self._bounding


def summarise(criterion: Criterion, batch: Batch) -> tuple[Nodes, Rows]:
    """Give the nodes their scales and totals."""
    n = len(batch.open)
    totals = np.empty((n, totals_width(criterion)), np.int64)
    nodes = Nodes(batch.open, batch.centres, np.empty((n, extent_width(criterion))), totals)
    rows = batch.entries.store.rows_of(criterion, nodes)
    if not holds_counts(criterion):  # which need no scale
        rows.measure()
    scale_nodes(criterion, nodes)
    rows.add_up()
    return nodes, rows


class Stages:
    def __init__(self, problem: Problem, coding: Coding, team: Team, workspace: Workspace) -> None:
        self._problem, self._searcher = problem, Searcher(problem, coding, team, workspace)
        self._chains = Chains(problem, team, workspace)
        if problem.rule["max_surrogates"]:
            self._imitator = Searcher(agreement_problem(problem), coding, team, workspace)

    def _describe(self, batch: Batch) -> tuple[Nodes, Rows, TreeArrays, int]:
        """The tree has the nodes as leaves. Last comes how many may be split."""
        nodes, rows = summarise(self._problem.criterion, batch)
        n = len(nodes.open)
        records, values = np.empty(n, NODE), np.empty((n, self._problem.criterion.n_values))
        tree = TreeArrays(records, values, np.empty(0, LEVEL), np.empty(0, SURROGATE))
        return nodes, rows, tree, describe_nodes(self._problem, nodes, records, values)

    def cuts(self, batch: Batch) -> Array:
        nodes, rows, _, _ = self._describe(batch)
        nodes.open["splittable"] = True
        search = self._searcher.search(
            rows, nodes, self._searcher.histograms(rows, nodes), each=True
        )
        return search.findings.cuts.reshape(len(nodes.open), -1)

    def split(self, batch: Batch, shortest_chain: int) -> Splits:
        nodes, rows, tree, n_splittable = self._describe(batch)
        (store, parents, is_lopsided), n = batch.entries, len(nodes.open)
        if n_splittable == 0:
            return Splits(tree, np.zeros(n), iter(()))
        if is_lopsided:
            histograms = self._searcher.histograms(rows, nodes, parents)
            return self._chains.split(store, nodes, histograms, tree, shortest_chain)
        adopted = Adopted(
            self._with_room_for_lists(tree, nodes),
            np.empty(n, CUT),
            np.zeros(n),
            np.zeros(1, COUNTS),
        )
        histograms, children = self._adopt_splits(rows, nodes, parents, adopted), iter(())
        counts = adopted.counts[0]
        if counts["children"]:
            tallies = self._place(rows, nodes, adopted)
            children = self._divide(rows, nodes, adopted, tallies, histograms)
        if adopted.tree is not tree:
            levels, surrogates = (
                adopted.tree.levels[: counts["levels"]],
                adopted.tree.surrogates[: counts["surrogates"]],
            )
            tree = TreeArrays(tree.nodes, tree.values, levels.copy(), surrogates)
        return Splits(tree, adopted.gains, children)

    def _with_room_for_lists(self, tree: TreeArrays, nodes: Nodes) -> TreeArrays:
        max_levels, max_surrogates = self._problem.max_levels, self._problem.rule["max_surrogates"]
        if max_levels == max_surrogates == 0:
            return tree
        n_levels = (1 + max_surrogates) * np.minimum(nodes.open["n_entries"], max_levels).sum()
        surrogates = np.empty(len(tree.nodes) * max_surrogates, SURROGATE)
        return TreeArrays(tree.nodes, tree.values, np.empty(n_levels, LEVEL), surrogates)

    def _adopt_splits(
        self, rows: Rows, nodes: Nodes, parents: Histograms | None, adopted: Adopted
    ) -> Histograms:
        problem, searcher, slots = self._problem, self._searcher, _NO_SLOTS
        by_ratio = bool(problem.rule["selection"] != BY_GAIN)
        for first_drawn in range(0, len(problem.columns), problem.rule["n_drawn"]):
            histograms = searcher.histograms(rows, nodes, parents, first_drawn)
            search = searcher.search(rows, nodes, histograms, each=by_ratio)
            if by_ratio:
                slots = np.empty(len(nodes.open), np.int64)
                choose_by_ratio(problem, nodes, search.findings.cuts, slots)
            adopt_splits(search, slots, adopted)
            if not adopted.counts[0]["unanswered"]:  # only nodes without any cut draw again
                break
        return histograms

    def _place(self, rows: Rows, nodes: Nodes, adopted: Adopted) -> Array:
        rule, records = self._problem.rule, adopted.tree.nodes
        tallies = rows.place(adopted.tree, adopted.cuts)
        if rule["max_surrogates"]:
            imitator, agreement = self._imitator, self._imitator.problem.criterion
            totals = np.empty((len(records), totals_width(agreement)), np.int64)
            copies = nodes._replace(open=nodes.open.copy(), totals=totals)
            open_agreements(records, tallies, copies)
            sides = rows.as_placed(agreement, copies)
            search = imitator.search(sides, copies, imitator.histograms(sides, copies), each=True)
            adopt_surrogates(search, adopted)
        if rule["missing"] == SURROGATES:
            records["known_majority"] = tallies[:, 2 + WEIGHT] > tallies[:, WEIGHT]
            if tallies[:, 4 + COUNT].any():
                tallies = rows.place_rest(adopted.tree)
        return tallies

    def _divide(
        self, rows: Rows, nodes: Nodes, adopted: Adopted, tallies: Array, histograms: Histograms
    ) -> Iterator[Batch]:
        problem, n = self._problem, int(adopted.counts[0]["children"])
        opened, shares = self._searcher.flat(n, OPEN), np.empty(n)
        is_shared = open_children(problem, nodes.open, adopted, tallies, opened, shares) > 0
        children = Batch(opened, nodes.centres.take(opened["parent"], axis=0), None)
        groups = rows.move(children, shares if is_shared else None)
        if (
            is_shared
            or problem.rule["n_drawn"] < len(problem.columns)
            or problem.rule["random_cuts"]
        ):
            return (group._replace(entries=Inheritance(group.entries)) for group in groups)
        batches = (
            Batch(group.open, group.centres, Inheritance(group.entries, histograms))
            for group in groups
        )
        return itertools.chain.from_iterable(map(self._chains.set_apart, batches))
