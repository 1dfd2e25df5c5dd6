"""The order of the stages for a batch of large nodes. Decisions and work on rows take turns:

decisions        scale         describe, plan         bound          refine, adopt        open
rows      measure      add_up                histogram       gather                 place      move
"""

from __future__ import annotations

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
    Histograms,
    Inheritance,
    Nodes,
    Requests,
    Rows,
    Store,
    widths_of,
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
from jtree_kernels.cpu.search.histogram_plan import Planning, plan_histograms
from jtree_kernels.cpu.search.pairs import (
    Search,
    bound_pairs,
    judge_random_cuts,
    new_bounding,
    new_findings,
)
from jtree_kernels.cpu.search.refinement import lay_out, new_refining, refine_requests
from jtree_kernels.cpu.storage.coding import MAX_BITS, Coding
from jtree_kernels.cpu.subtrees.chains import Chains
from jtree_kernels.cpu.subtrees.large_lists import Listing, describe_by_lists, search_by_lists
from jtree_kernels.cpu.subtrees.stack import new_scratch
from jtree_kernels.rule.constants import BY_GAIN, COUNT, SURROGATES, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, needs_runs
from jtree_kernels.rule.criteria.sums import totals_width
from jtree_kernels.rule.problem import Problem, agreement_problem
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.lanes import N_LANES
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Kept, Workspace

_GATHERED_PER_THREAD = 2**18  # entries in one round of refinement
_GATHERED_KEPT = 2**16  # room for more goes back to the workspace, lest it add to the peak
_NO_PLANS, _NO_SLOTS = np.empty(0, PLAN), np.empty(0, np.int64)
_NO_LEVELS, _NO_SURROGATES = np.empty(0, LEVEL), np.empty(0, SURROGATE)


class Searcher:
    """Finds the cuts of a batch's pairs. With `each` every pair's best, or else each node's."""

    def __init__(
        self, problem: Problem, coding: Coding, team: Team, workspace: Workspace, each: bool
    ) -> None:
        self.problem, self._coding, self._team, self._workspace = problem, coding, team, workspace
        self.gathered_at_once = _GATHERED_PER_THREAD * team.n_threads
        self._widths, order = widths_of(problem.criterion), np.arange(len(coding.maps))
        self.planning = Planning(coding.maps, order, self._widths.cell_bytes)
        self._n_slots, self._at_random = int(problem.rule["n_drawn"]), problem.rule["random_cuts"]
        needs_sums = problem.max_levels or not self._at_random  # random thresholds do without
        self._needs_cells = needs_sums and not needs_runs(problem.criterion)
        # On fresh pages, since little of the room for candidates is ever touched.
        self._findings = Kept(partial(new_findings, each=each, allocate=np.empty))
        self._refining = Kept(partial(new_refining, problem.criterion, allocate=workspace.flat))
        self._scratch = Kept(
            partial(new_bounding, problem, allocate=partial(workspace.per_thread, team))
        )

    def histograms(
        self, rows: Rows, nodes: Nodes, parents: Histograms | None = None, first_drawn: int = 0
    ) -> Histograms:
        """Of the splittable nodes."""
        n, widths = len(nodes.open), self._widths
        plans, features = np.empty(n, PLAN), np.empty((n, self._n_slots), np.int64)
        offsets = np.empty((n, self._n_slots + 1), np.int64)
        out = Histograms(np.empty(0, widths.cell_dtype), plans, features, offsets)
        above = parents.plans if parents else _NO_PLANS
        n_bins, most = plan_histograms(self.planning, nodes.open, first_drawn, above, out)
        self._most_bins = min(most, 1 << MAX_BITS)  # more are a categorical feature's
        if self._needs_cells:
            n = n_bins * widths.cell  # and room to read a vector from the last cell
            cells = self._workspace.flat(n + N_LANES, widths.cell_dtype)[:n]
            out = Histograms(cells, plans, features, offsets)
            rows.histogram(out, parents)
        return out

    def search(self, rows: Rows, nodes: Nodes, histograms: Histograms) -> Search:
        problem, board, n_threads = self.problem, self._team.board, self._team.n_threads
        n_levels = problem.max_levels and min(
            problem.max_levels, int(nodes.open["n_entries"].max())
        )
        scratch = self._scratch.at_least(self._most_bins, n_levels)
        n_pairs, n_bins = histograms.features.size, len(histograms.cells) // self._widths.cell
        findings = self._findings.at_least(len(nodes.open), n_pairs, n_bins)
        search = Search(problem, self._coding, nodes, histograms, findings)
        waiting = findings.requests[: bound_pairs(board, search, scratch) if n_bins else 0]
        while len(waiting):
            n, room = lay_out(waiting, self.gathered_at_once, n_threads)
            requests = Requests(waiting[:n], findings.candidates, np.zeros(n, np.int64))
            make = self._refining.at_least if room <= _GATHERED_KEPT else self._refining.make
            refining = make(room)
            if room:
                rows.gather(requests, refining.gathered)
            if refine_requests(board, search, requests, refining, scratch):
                waiting = waiting[n:]
            del refining
        if self._at_random:
            sums = rows.draw_cuts(histograms.features, findings.cuts[:n_pairs])
            judge_random_cuts(search, sums, scratch.work)
        return search


class ListSearcher(Searcher):
    """For a criterion that needs runs. Its histograms only name the features, and have no cells."""

    def __init__(
        self, problem: Problem, coding: Coding, team: Team, workspace: Workspace, each: bool
    ) -> None:
        super().__init__(problem, coding, team, workspace, each)
        self._listing: Listing

    def describe(self, store: Store, nodes: Nodes, tree: TreeArrays) -> None:
        problem, entries = self.problem, store.export().entries
        rule, allocate = problem.rule.copy(), partial(self._workspace.per_thread, self._team)
        rule["n_drawn"], rule["max_surrogates"] = 1, 0
        n = int(nodes.open["n_entries"].max())
        scratch = new_scratch(problem._replace(rule=rule), entries, n, 1, allocate)
        values = allocate(problem.criterion.n_values, np.float64)
        self._listing = Listing(entries, scratch, allocate(1, NODE), values)
        describe_by_lists(self._team.board, problem, nodes, tree, self._listing)

    def search(self, rows: Rows, nodes: Nodes, histograms: Histograms) -> Search:
        sizes = len(nodes.open), histograms.features.size, int(histograms.offsets[-1, -1])
        findings = self._findings.at_least(*sizes)
        search = Search(self.problem, self._coding, nodes, histograms, findings)
        search_by_lists(self._team.board, search, self._listing)
        return search


def summarise(criterion: Criterion, batch: Batch) -> tuple[Nodes, Rows]:
    """Give the nodes their scales and totals."""
    n, widths = len(batch.open), widths_of(criterion)
    extents, totals = np.empty((n, widths.extent)), np.empty((n, widths.totals), np.int64)
    nodes = Nodes(batch.open, batch.centres, extents, totals)
    rows = batch.entries.store.rows_of(criterion, nodes)
    if widths.cell_dtype != np.int32:  # counts need no scale
        rows.measure()
    scale_nodes(criterion, nodes)
    rows.add_up()
    return nodes, rows


def _searcher_for(problem: Problem, **tools: Any) -> Searcher:
    return (ListSearcher if needs_runs(problem.criterion) else Searcher)(problem, **tools)


class Stages:
    def __init__(self, problem: Problem, coding: Coding, team: Team, workspace: Workspace) -> None:
        self._problem, self._workspace, rule = problem, workspace, problem.rule
        self._new_searcher = partial(_searcher_for, coding=coding, team=team, workspace=workspace)
        self._by_ratio = bool(rule["selection"] != BY_GAIN)
        self._searcher = self._new_searcher(problem, each=self._by_ratio)
        self._chains = Chains(problem, team, workspace)
        self._draws = range(0, len(problem.columns), rule["n_drawn"])
        self._bequeaths = len(self._draws) == 1 and not rule["random_cuts"]
        self._bequeaths &= not needs_runs(problem.criterion)
        self._max_surrogates, self._missing = int(rule["max_surrogates"]), int(rule["missing"])
        if self._max_surrogates:
            self._imitator = self._new_searcher(agreement_problem(problem), each=True)

    def gather_at_once(self, n_entries: int) -> None:
        """For rows that are slow to answer."""
        self._searcher.gathered_at_once = n_entries

    @cached_property
    def _chain_searcher(self) -> Searcher:
        """A chain bounds its histogram anew for each split, and gathers cheaply."""
        searcher = self._new_searcher(self._problem, each=False)
        searcher.planning = searcher.planning._replace(fineness=1)
        return searcher

    def _describe(self, batch: Batch) -> tuple[Nodes, Rows, TreeArrays, int]:
        """The tree has the nodes as leaves. Last comes how many may be split."""
        nodes, rows = summarise(self._problem.criterion, batch)
        n = len(nodes.open)
        records, values = np.empty(n, NODE), np.empty((n, self._problem.criterion.n_values))
        tree = TreeArrays(records, values, _NO_LEVELS, _NO_SURROGATES)
        n_splittable = describe_nodes(self._problem, nodes, records, values)
        if isinstance(self._searcher, ListSearcher):
            self._searcher.describe(batch.entries.store, nodes, tree)
        return nodes, rows, tree, n_splittable

    def cuts(self, batch: Batch) -> Array:
        nodes, rows, _, _ = self._describe(batch)
        nodes.open["splittable"], searcher = True, self._new_searcher(self._problem, each=True)
        search = searcher.search(rows, nodes, searcher.histograms(rows, nodes))
        return search.findings.cuts.reshape(len(nodes.open), -1)

    def split(self, batch: Batch, shortest_chain: int) -> Splits:
        nodes, rows, tree, n_splittable = self._describe(batch)
        (store, parents, is_lopsided), n = batch.entries, len(nodes.open)
        if n_splittable == 0:
            return Splits(tree, np.zeros(n), iter(()))
        if is_lopsided:
            histograms = self._chain_searcher.histograms(rows, nodes, parents)
            return self._chains.split(store, nodes, histograms, tree, shortest_chain)
        has_lists = self._problem.max_levels or self._max_surrogates
        roomy = self._with_room_for_lists(tree, nodes) if has_lists else tree
        adopted = Adopted(roomy, np.empty(n, CUT), np.zeros(n), np.zeros(1, COUNTS))
        histograms, n_children = self._adopt_splits(rows, nodes, parents, adopted)
        if n_children == 0:
            return Splits(tree, adopted.gains, iter(()))
        tallies = self._place(rows, nodes, adopted)
        opened, shares = self._workspace.flat(n_children, OPEN), np.empty(n_children)
        is_shared = open_children(self._problem, nodes.open, adopted, tallies, opened, shares) > 0
        children = Batch(opened, nodes.centres.take(opened["parent"], axis=0), None)
        groups = rows.move(children, shares if is_shared else None)
        if has_lists:
            counts = adopted.counts[0]
            levels = roomy.levels[: counts["levels"]].copy()
            tree = tree._replace(levels=levels, surrogates=roomy.surrogates[: counts["surrogates"]])
        bequest = histograms if self._bequeaths and not is_shared else None
        return Splits(tree, adopted.gains, self._bequeath(groups, bequest))

    def _with_room_for_lists(self, tree: TreeArrays, nodes: Nodes) -> TreeArrays:
        per_test = np.minimum(nodes.open["n_entries"], self._problem.max_levels).sum()
        levels = np.empty((1 + self._max_surrogates) * per_test, LEVEL)
        surrogates = np.empty(len(tree.nodes) * self._max_surrogates, SURROGATE)
        return TreeArrays(tree.nodes, tree.values, levels, surrogates)

    def _adopt_splits(
        self, rows: Rows, nodes: Nodes, parents: Histograms | None, adopted: Adopted
    ) -> tuple[Histograms, int]:
        """Return the last histograms and the number of children."""
        slots = _NO_SLOTS
        for first_drawn in self._draws:
            histograms = self._searcher.histograms(rows, nodes, parents, first_drawn)
            search = self._searcher.search(rows, nodes, histograms)
            if self._by_ratio:
                slots = np.empty(len(nodes.open), np.int64)
                choose_by_ratio(self._problem, nodes, search.findings.cuts, slots)
            n_children, n_unanswered = adopt_splits(search, slots, adopted)
            if n_unanswered == 0:  # only nodes without any cut draw again
                break
        return histograms, n_children

    def _place(self, rows: Rows, nodes: Nodes, adopted: Adopted) -> Array:
        records, tallies = adopted.tree.nodes, rows.place(adopted.tree, adopted.cuts)
        if self._max_surrogates:
            imitator, agreement = self._imitator, self._imitator.problem.criterion
            totals = np.empty((len(records), totals_width(agreement)), np.int64)
            copies = nodes._replace(open=nodes.open.copy(), totals=totals)
            open_agreements(records, tallies, copies)
            sides = rows.as_placed(agreement, copies)
            adopt_surrogates(
                imitator.search(sides, copies, imitator.histograms(sides, copies)), adopted
            )
        if self._missing == SURROGATES:
            records["known_majority"] = tallies[:, 2 + WEIGHT] > tallies[:, WEIGHT]
            if tallies[:, 4 + COUNT].any():
                tallies = rows.place_rest(adopted.tree)
        return tallies

    def _bequeath(self, groups: Iterator[Batch], histograms: Histograms | None) -> Iterator[Batch]:
        for nodes, centres, store in groups:
            yield from self._chains.set_apart(Batch(nodes, centres, Inheritance(store, histograms)))
