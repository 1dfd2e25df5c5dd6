"""One level of a batch of large nodes: the order of the stages, and the arrays between them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import (
    CUT,
    LEAF,
    LEVEL,
    NO_CUT,
    SURROGATE,
    Array,
    Batch,
    Level,
    TreeArrays,
)
from jtree_kernels.cpu import large_choice
from jtree_kernels.cpu.binning import Binned
from jtree_kernels.cpu.cuts import NO_STANDING
from jtree_kernels.cpu.histogram import (
    FEATURES_PER_JOB,
    PIECE,
    PLAN,
    TILE,
    Histograms,
    build_histograms,
    cell_layout,
    combine_histograms,
)
from jtree_kernels.cpu.histogram_plan import MAX_BITS, plan_histograms
from jtree_kernels.cpu.large_partition import Division, move_entries, place_entries, spread_entries
from jtree_kernels.cpu.large_search import (
    BOUND,
    EACH,
    REFINE,
    AtRandom,
    Findings,
    Nodes,
    new_search_scratch,
    search_pairs,
)
from jtree_kernels.cpu.large_summary import BLOCK_SIZE, blocks_of, describe_batch
from jtree_kernels.cpu.selection import NONE_CHOSEN
from jtree_kernels.cpu.setting import Setting
from jtree_kernels.cpu.summary import totals_width
from jtree_kernels.cpu.surrogates import agreement_for
from jtree_kernels.cpu.task import BY_GAIN, Entries, Task, width_of
from jtree_kernels.cpu.threads import share
from jtree_kernels.cpu.workspace import Problem, integers

MAX_BATCH_ENTRIES = 2**21


class Inheritance(NamedTuple):
    """What lies behind `Batch.entries` on the CPU."""

    entries: Entries
    histograms: Histograms | None = None  # of the parents, if children may subtract from them
    families: Array = np.empty((0, 2), np.int64)  # each parent's range of `entries`


class _Search:
    """Histograms and passes over them, for one task."""

    def __init__(self, setting: Setting, binned: Binned, task: Task, problem: Problem) -> None:
        self._setting, self._binned, self._task, self._problem = setting, binned, task, problem
        self._scratch: dict[int, tuple] = {}

    def histograms(
        self, batch: Nodes, wanted: Array, first_drawn: int, source: Inheritance
    ) -> Histograms:
        task, n_threads, maps = self._task, self._setting.n_threads, self._binned.maps
        n_nodes, n_slots = len(wanted), int(self._problem.rule["n_drawn"])
        width, dtype = cell_layout(task)
        out = Histograms(
            np.empty(0, dtype),
            np.empty(n_nodes, PLAN),
            integers(n_nodes, n_slots),
            integers(n_nodes, n_slots + 1),
            n_slots,
        )
        parents, n_used = source.histograms or out, min(n_slots, len(maps) - first_drawn)
        n_jobs = 1 if n_threads == 1 else -(-3 * n_threads // -(-n_used // FEATURES_PER_JOB))
        pieces = np.empty(2 * n_nodes + n_jobs + (len(batch.entries.rows) >> 21) + 1, PIECE)
        order = np.arange(len(maps))
        n_bins, n_pieces, n_rows = plan_histograms(
            batch.open,
            wanted,
            maps,
            first_drawn,
            order,
            parents,
            source.families,
            n_jobs,
            out,
            pieces,
        )
        if self._problem.rule["random_cuts"] and not self._setting.max_levels:
            return out  # only levels would read the cells
        out = out._replace(cells=np.empty(n_bins * width, dtype))
        arguments = (
            task,
            self._binned,
            batch.entries,
            batch.open,
            batch.centres,
            out,
            pieces[:n_pieces],
        )

        def build(thread: int, queue: Array) -> None:
            steps = np.empty(
                TILE
                * (
                    width_of(task)
                    if dtype == np.int64 and not task.n_classes
                    else 3 + (task.outputs or 1)
                ),
                dtype,
            )
            build_histograms(*arguments, n_used, steps, queue)

        share(build, n_threads, n_rows * (n_used + 3) * 0.6 + out.cells.nbytes / 8)
        if n_pieces > np.count_nonzero(wanted) or len(source.families):
            share(
                lambda _, queue: combine_histograms(width, batch.open, out, parents, queue),
                n_threads,
                out.cells.nbytes / 10,
            )
        return out

    def findings(self, batch: Nodes, histograms: Histograms, each: bool) -> Findings:
        n_slots, n_bins = histograms.n_slots, int(histograms.offsets[-1, -1])
        cuts = np.zeros(histograms.features.size, CUT)
        cuts["grade"] = NO_CUT
        floors = np.full(len(batch.open), NO_STANDING)
        findings = Findings(cuts, integers(len(cuts)), floors, np.empty(n_bins, np.int8))
        pairs = np.flatnonzero(histograms.features >= 0)
        sizes = batch.open["end"] - batch.open["start"]
        largest, at_random = (
            int(sizes.max()),
            AtRandom() if self._problem.rule["random_cuts"] else None,
        )

        def run(stage: int, pairs: Array, pairs_per_job: int, work: float) -> None:
            def search(thread: int, queue: Array) -> None:
                search_pairs(
                    self._task,
                    self._problem,
                    self._binned,
                    at_random,
                    batch,
                    histograms,
                    findings,
                    stage,
                    pairs,
                    pairs_per_job,
                    self._scratch_for(thread, largest),
                    queue,
                )

            share(search, min(self._setting.n_threads, len(pairs)), work)

        bounding = n_bins * width_of(self._task) * 1.5
        if each or at_random:
            run(EACH, pairs, 1, bounding + 5 * int(sizes.sum()) * n_slots)
            return findings
        run(BOUND, pairs, 1 + min(15, len(pairs) // (16 * self._setting.n_threads)), bounding)
        pairs = pairs[findings.standings[pairs] >= np.maximum(floors, 0)[pairs // n_slots]]
        if len(pairs):
            run(REFINE, pairs, 1, 2 * int(sizes[pairs // n_slots].sum()) + 3000 * len(pairs))
        return findings

    def _scratch_for(self, thread: int, n_entries: int) -> tuple:
        size, scratch = self._scratch.get(thread, (-1, ()))
        if size < n_entries:
            scratch = new_search_scratch(
                self._task, n_entries, 1 << MAX_BITS, self._setting.max_levels
            )
            self._scratch[thread] = n_entries, scratch
        return scratch


class LargeNodes:
    def __init__(self, setting: Setting, binned: Binned) -> None:
        self._setting, self._binned = setting, binned
        self._search = _Search(setting, binned, setting.task, setting.problem)
        if setting.problem.rule["max_surrogates"]:
            agreement = agreement_for(setting.task)
            self._imitation = _Search(setting, binned, agreement, setting.agreement_problem())

    def _describe(self, batch: Batch) -> tuple[Nodes, Array, Array, Array, int]:
        entries, n_entries = (
            batch.entries.entries,
            int((batch.open["end"] - batch.open["start"]).sum()),
        )
        blocks = blocks_of(batch.open, n_entries, max(BLOCK_SIZE, 4 * self._setting.max_levels))
        totals, records, values = describe_batch(self._setting, batch, entries, blocks, n_entries)
        return Nodes(batch.open, batch.centres, totals, entries), records, values, blocks, n_entries

    def cuts(self, batch: Batch) -> Array:
        nodes = self._describe(batch)[0]
        histograms = self._search.histograms(
            nodes, np.ones(len(batch.open), np.bool_), 0, batch.entries
        )
        return self._search.findings(nodes, histograms, each=True).cuts.reshape(len(batch.open), -1)

    def split(self, batch: Batch) -> Level:
        setting, rule = self._setting, self._setting.problem.rule
        nodes, records, values, blocks, n_entries = self._describe(batch)
        n_nodes, n_tests = len(records), 1 + rule["max_surrogates"]
        levels = np.empty(n_tests * min(n_nodes * setting.max_levels, n_entries), LEVEL)
        tree = TreeArrays(records, values, levels, np.empty(n_nodes * (n_tests - 1), SURROGATE))
        chosen, gains = np.empty(n_nodes, CUT), np.zeros(n_nodes)
        histograms, n_listed = self._choose(nodes, batch.entries, tree, chosen, gains)
        max_children, n_surrogates = int(records["n_children"].max()), 0
        if max_children == 0:
            return Level(
                tree._replace(levels=levels[:0], surrogates=tree.surrogates[:0]), gains, iter(())
            )
        division = Division(
            nodes.open,
            chosen,
            tree,
            blocks,
            nodes.entries,
            np.empty(len(nodes.entries.rows), np.uint16),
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
        return Level(tree, gains, self._bequeath(children, histograms, families, shares))

    def _choose(
        self, nodes: Nodes, source: Inheritance, tree: TreeArrays, chosen: Array, gains: Array
    ) -> tuple[Histograms | None, int]:
        """Write the splits into `tree`; return the histograms and the number of listed levels."""
        task, problem = self._setting.task, self._setting.problem
        wanted, slots = nodes.open["splittable"].copy(), integers(len(chosen))
        by_gain, histograms, n_listed = problem.rule["selection"] == BY_GAIN, None, 0
        for first_drawn in range(0, len(problem.columns), problem.rule["n_drawn"]):
            if not wanted.any():  # only nodes in which no feature had a cut draw again
                break
            histograms = self._search.histograms(nodes, wanted, first_drawn, source)
            findings = self._search.findings(nodes, histograms, each=not by_gain)
            if by_gain:
                large_choice.choose_by_gain(histograms.n_slots, findings.cuts, slots)
            else:
                large_choice.choose_by_ratio(
                    problem, nodes.open, nodes.totals, findings.cuts, slots
                )
            n_listed = large_choice.accept_splits(
                task,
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
        totals = integers(len(nodes.open), totals_width(agreement_for(self._setting.task)))
        nodes = Nodes(nodes.open.copy(), np.zeros((len(totals), 1)), totals, sides)
        large_choice.open_agreements(nodes.open, division.tallies, totals)
        wanted = division.tree.nodes["kind"] != LEAF
        histograms = self._imitation.histograms(nodes, wanted, 0, Inheritance(sides))
        findings = self._imitation.findings(nodes, histograms, each=True)
        return large_choice.accept_surrogates(
            self._setting.problem, totals, histograms, findings, division.tree, n_listed
        )

    def _bequeath(
        self, children: Batch, histograms: Histograms | None, families: Array, shares: Array
    ) -> Iterator[Batch]:
        problem = self._setting.problem
        if self._setting.task.shares and (shares["end"] > shares["start"]).any():
            groups = spread_entries(self._setting, children, shares, MAX_BATCH_ENTRIES)
            return (group._replace(entries=Inheritance(group.entries)) for group in groups)
        inheritance = Inheritance(children.entries)
        if problem.rule["n_drawn"] == len(problem.columns) and not problem.rule["random_cuts"]:
            inheritance = Inheritance(children.entries, histograms, families)
        return iter([children._replace(entries=inheritance)])
