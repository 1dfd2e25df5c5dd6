"""The CPU's booster."""

from __future__ import annotations

from typing import Any

import numpy as np

from jtree_kernels.contract import NO_CHILD, SparseCells, TreeArrays
from jtree_kernels.cpu.boosting.codes import code_dense
from jtree_kernels.cpu.boosting.derivatives import Derivatives, Scored
from jtree_kernels.cpu.boosting.growth import CodedTable, Grower, grow, new_grower
from jtree_kernels.cpu.boosting.lists import add_values, mark_leaves, weigh_leaves
from jtree_kernels.cpu.boosting.sparse import code_sparse
from jtree_kernels.rule.boosting.interface import Binning, Bins, BoostingRule, Examples, Part, Refit
from jtree_kernels.rule.boosting.records import encode_groups, encode_plan, set_units
from jtree_kernels.rule.boosting.trees import TreeWriter
from jtree_kernels.runtime.team import Team
from jtree_kernels.table.sparse import dense_table

SMALL_TABLE = 2**18  # cells up to which a sparse table is made dense; tests lower it
SPARSE_ENOUGH = 5  # cells for each stored one, from which skipping zeros is quicker
_MOST_APART = 2**26  # bytes of scratch for trees that grow side by side, each on one thread


def _code_table(parts: list[Part], bins: Bins, team: Team) -> Any:
    table = parts[0].table
    if isinstance(cells := table.cells, SparseCells):
        if table.n_rows * table.n_features > max(SMALL_TABLE, SPARSE_ENOUGH * len(cells.values)):
            return code_sparse(parts, bins)
        dense = dense_table(table, "for boosting")
        parts = [Part(dense, each.rows) if each.table is table else each for each in parts]
    return code_dense(parts, bins, team)


class CpuBooster(Scored):
    def __init__(
        self, examples: Examples, binning: Binning, rule: BoostingRule, n_threads: int
    ) -> None:
        super().__init__(examples, rule.objective, n_threads)
        team, bins = self.team, binning.bins
        codes = binning.codes = binning.codes or _code_table(examples.parts, bins, team)
        self._plan = plan = encode_plan(rule, examples)
        self._writer, groups = TreeWriter(plan, bins), encode_groups(rule.groups)
        # Threads that have a tree each never wait for one another.
        n_scores, n_threads = len(self.scores), team.n_threads
        n_bytes = 16 * codes.n_rows + 8 * bins.n_cells * int(plan["max_leaves"])
        divides_evenly = -n_scores % n_threads <= n_scores // 4
        is_apart = n_threads > 1 and divides_evenly and n_bytes * n_threads <= _MOST_APART
        teams = [Team(1) for _ in range(n_threads)] if is_apart else [team]
        table = CodedTable(codes, bins, groups, self.n_trained)
        self._growers = [
            (self.new_derivatives(each), new_grower(plan, table, each, self.workspace))
            for each in teams
        ]

    def grow(self, seed: int, round: int, refit: Refit | None) -> list[TreeArrays]:
        set_units(self._plan, self.rows.objective)
        trees: dict[int, TreeArrays] = {}

        def grow_tree(score: int, thread: int) -> None:
            trees[score] = self._grow_tree(*self._growers[thread], (seed, round, score), refit)

        if len(self._growers) > 1:
            self.team.each(len(self.scores), grow_tree)
        else:
            for score in range(len(self.scores)):
                grow_tree(score, 0)
        return [trees[score] for score in range(len(trees))]

    def _grow_tree(
        self,
        derivatives: Derivatives,
        grower: Grower,
        key: tuple[int, int, int],
        refit: Refit | None,
    ) -> TreeArrays:
        team, totals, score = derivatives.team, derivatives.totals, key[-1]
        derivatives.take(self, score)
        nodes = grower.nodes[: grow(team.board, grower, derivatives.pairs, totals, key)]
        if len(weights := self.rows.weights):
            weigh_leaves(team.board, grower.lists, nodes, weights, self._plan["weight_scale"])
        tree, origins = self._writer.write(totals, nodes, grower.cuts)
        if refit:
            leaves = np.full(self.n_trained, NO_CHILD, np.int32)
            mark_leaves(grower.lists, nodes, origins.argsort(), leaves)
            tree = tree._replace(values=refit(tree, leaves))
            nodes["value"][origins] = tree.values[:, 0]
        add_values(team.board, grower.lists, nodes, self.scores[score])
        return tree
