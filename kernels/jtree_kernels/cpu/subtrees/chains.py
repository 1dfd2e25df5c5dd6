"""Nodes that keep shedding a few rows: a thread follows each one's chain of splits."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LINK, NODE, OPEN, Array, Batch, Splits, TreeArrays
from jtree_kernels.cpu.batch import Histograms, Inheritance, Local, Nodes, Requests, Store
from jtree_kernels.cpu.rows.directory import new_directory
from jtree_kernels.cpu.rows.gathering import Gathering, new_picking
from jtree_kernels.cpu.rows.histogram import new_steps
from jtree_kernels.cpu.rows.partition import blank_entries, tally_width
from jtree_kernels.cpu.search.histogram_plan import FEW
from jtree_kernels.cpu.search.pairs import Search, new_bounding, new_findings
from jtree_kernels.cpu.search.refinement import new_refining
from jtree_kernels.cpu.subtrees.peeling import Chain, Peeling, peel
from jtree_kernels.rule.constants import BY_GAIN, SURROGATES
from jtree_kernels.rule.criteria.sums import cell_width, extent_width, totals_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace

# A chain has one thread and must list its entries by code, so wait for signs of a long one: this
# many lopsided splits in a row. Noise makes many short chains.
_STREAK = 20
_MIN_DEPTH_LEFT = 12
_MAX_DIRECTORY_CELLS = 2**25
_MAX_SPLITS, _MAX_VALUES = 1024, 2**22
_MAX_CELLS_BOUNDED = 2**27  # in one chain, which Ctrl-C waits for
_SHRINKAGE = 16  # by then the histogram is too fine for what is left


class Chains:
    def __init__(self, problem: Problem, team: Team, workspace: Workspace) -> None:
        self._problem, self._team, self._workspace = problem, team, workspace
        rule = problem.rule
        is_plain = rule["selection"] == BY_GAIN and rule["missing"] != SURROGATES
        self._may_follow = is_plain and not problem.max_levels and not problem.criterion.shares

    def set_apart(self, children: Batch) -> list[Batch]:
        """The children, with those that are to be followed in a batch of their own."""
        _, parents, _ = inheritance = children.entries
        longest = 1 + max(parents.plans["streak"].tolist()) if parents and self._may_follow else 0
        if longest < _STREAK:
            return [children]
        above, sizes = parents.plans[children.open["parent"]], children.open["n_entries"]
        is_lopsided = (
            (above["streak"] + 1 >= _STREAK)
            & ((above["n_entries"] - sizes) * FEW <= above["n_entries"])
            & (children.open["depth"] + _MIN_DEPTH_LEFT <= self._problem.rule["max_depth"])
            & (sizes * len(self._problem.columns) <= _MAX_DIRECTORY_CELLS)
        )
        return _in_two(children, is_lopsided, inheritance._replace(is_lopsided=True))

    def _follow(
        self, local: Local, nodes: Nodes, histograms: Histograms, index: int, min_entries: int
    ) -> tuple[Chain, int]:
        """One node's chain and the number of splits in it."""
        problem, criterion, flat = self._problem, self._problem.criterion, self._workspace.flat
        (cells, plans, features, offsets), one = histograms, slice(index, index + 1)
        node = Nodes(*(array[one].copy() for array in nodes))
        histogram = Histograms(cells, plans[one], features[one], offsets[one])
        size, n_features = int(node.open["n_entries"][0]), features.shape[1]
        n_bins = np.diff(offsets[index])
        findings = new_findings(1, n_features, int(n_bins.sum()), False, flat)
        requests = Requests(findings.requests, findings.candidates, np.empty(n_features, np.int64))
        refining = new_refining(criterion, size, flat)
        picking = new_picking(size, flat, new_directory(n_features, size))
        scratch = Peeling(
            bounding=new_bounding(problem, int(n_bins.max()), 0, flat),
            refining=refining,
            gathering=Gathering(local, problem.columns, requests, refining.gathered, picking),
            earlier_extent=np.empty(extent_width(criterion)),
            removed=np.empty(totals_width(criterion), np.int64),
            tally=np.zeros(tally_width(2), np.int64),
            steps=new_steps(criterion, flat),
            spare=blank_entries(criterion, local.entries, 1, flat),
            centres=node.centres[0].copy(),
        )
        n_cells = int(n_bins.sum()) * cell_width(criterion)
        affordable = min(_MAX_VALUES // criterion.n_values, _MAX_CELLS_BOUNDED // (n_cells + 1))
        n = min(size, _MAX_SPLITS, max(16, affordable))
        values, children = np.empty((n, criterion.n_values)), np.empty(n + 1, OPEN)
        chain = Chain(np.empty(n, NODE), values, np.empty(n), children, np.empty(n, np.int64))
        search = Search(problem, local.binned.coding, node, histogram, findings)
        return chain, peel(search, max(min_entries, size // _SHRINKAGE), scratch, chain)

    def split(
        self, store: Store, nodes: Nodes, histograms: Histograms, tree: TreeArrays, min_entries: int
    ) -> Splits:
        """`tree` holds the described nodes as leaves."""
        local, order = store.export(), np.argsort(-nodes.open["n_entries"]).tolist()
        chains: dict[int, tuple[Chain, int]] = {}

        def follow_chain(job: int, thread: int) -> None:
            chains[order[job]] = self._follow(local, nodes, histograms, order[job], min_entries)

        self._team.each(len(order), follow_chain)
        records, values, gains = [tree.nodes], [tree.values], [np.zeros(len(order))]
        links, children, owners, n_nodes = [np.empty(0, LINK)], [np.empty(0, OPEN)], [], len(order)
        goes_on: list[bool] = []
        for index in range(len(order)):
            chain, n = chains[index]
            if n == 0:
                continue
            for parts, found in (
                (records, chain.records),
                (values, chain.values),
                (gains, chain.gains),
            ):
                parts[0][index] = found[0]
                parts.append(found[1:n])
            positions = np.concatenate([[index], n_nodes + np.arange(n - 1)])
            links.append(np.empty(n - 1, LINK))
            links[-1]["parent"], links[-1]["child"] = positions[:-1], chain.onward[: n - 1]
            children.append(chain.children[: n + 1])
            children[-1]["parent"] = positions[children[-1]["parent"]]
            owners += [index] * (n + 1)
            goes_on += [False] * n + [n >= min(_STREAK, len(chain.gains))]  # likely to resume
            n_nodes += n - 1
        shed = Batch(
            np.concatenate(children, dtype=OPEN), nodes.centres[owners], Inheritance(store)
        )
        batches = _in_two(shed, np.array(goes_on, np.bool_), Inheritance(store, is_lopsided=True))
        tree = tree._replace(nodes=np.concatenate(records), values=np.concatenate(values))
        return Splits(tree, np.concatenate(gains), iter(batches), np.concatenate(links))


def _in_two(batch: Batch, is_lopsided: Array, lopsided: Inheritance) -> list[Batch]:
    """The lopsided go first, while the entries of their siblings are still in place."""
    followed = batch.take(np.flatnonzero(is_lopsided))._replace(entries=lopsided)
    return [followed, batch.take(np.flatnonzero(~is_lopsided))]
