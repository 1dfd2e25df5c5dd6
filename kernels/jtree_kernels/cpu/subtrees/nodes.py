"""Handing a batch of small nodes to the threads that finish them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from jtree_kernels.contract import LEVEL, NODE, SUBTREE, SURROGATE, Batch, Subtrees, TreeArrays
from jtree_kernels.cpu.batch import Local
from jtree_kernels.cpu.search.selection import CHANGED
from jtree_kernels.cpu.subtrees.depth_first import Roots, finish_nodes
from jtree_kernels.cpu.subtrees.stack import (
    GROWN,
    TOO_LARGE,
    UNSOUND,
    USED,
    Output,
    Scratch,
    new_scratch,
)
from jtree_kernels.rule.problem import Problem
from jtree_kernels.runtime.memory import SMALLER_TREE, require_memory
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace

# Large enough to go back to the system as soon as it has been copied into the tree.
_OUTPUT_BYTES, _LEAST_BYTES_PER_THREAD = 40 * 2**20, 4 * 2**20


class SmallNodes:
    def __init__(self, problem: Problem, n_entries: int, team: Team, workspace: Workspace) -> None:
        self._problem, self._team = problem, team
        self._allocate = partial(workspace.per_thread, team)
        self._most_nodes = min(2 * n_entries, 2 << min(int(problem.rule["max_depth"]), 40))
        self._output: Output | None = None  # written to over many batches
        self._scratch: Scratch | None = None
        self._largest, self._room = 0, 1

    def finish(self, batch: Batch, local: Local) -> Iterator[Subtrees]:
        """Grow the subtrees, and yield them whenever the output fills up."""
        sizes = batch.open["n_entries"]
        if len(sizes) > 1:  # largest first, so that the threads end together
            batch = batch.take((-sizes).argsort(kind="stable"))
        if (largest := int(batch.open["n_entries"][0])) > self._largest:
            self._largest, self._scratch = largest, None
        while True:
            if self._scratch is None:
                self._scratch = new_scratch(
                    self._problem, local.entries, self._largest, self._room, self._allocate
                )
            self._output = self._output or self._new_output()
            roots = Roots(batch.open, batch.centres, np.empty(len(batch.open), np.uint8))
            worst = finish_nodes(
                self._team.board, self._problem, local, roots, self._scratch, self._output
            )
            if worst == GROWN:
                return
            if worst == UNSOUND:
                raise RuntimeError(CHANGED)
            if worst == TOO_LARGE:
                self._room, self._scratch = 2 * self._room, None
            yield from self.take_output()
            batch = batch.take(np.flatnonzero(roots.outcomes != GROWN))

    def take_output(self) -> list[Subtrees]:
        output, self._output, parts = self._output, None, []
        if output is None:
            return []
        (nodes, values, levels, surrogates), n_values = (
            output.tree,
            self._problem.criterion.n_values,
        )
        for thread, used in enumerate(output.used.rows[:, 0].tolist()):
            n_nodes, n_levels, n_surrogates, n_subtrees, _ = used
            if n_subtrees:
                tree = TreeArrays(
                    nodes.rows[thread, :n_nodes],
                    values.rows[thread, : n_nodes * n_values].reshape(n_nodes, n_values),
                    levels.rows[thread, :n_levels],
                    surrogates.rows[thread, :n_surrogates],
                )
                parts.append(Subtrees(tree, output.spans.rows[thread, :n_subtrees]))
        return parts

    def _new_output(self) -> Output:
        problem, allocate, n_values = (
            self._problem,
            self._allocate,
            self._problem.criterion.n_values,
        )
        n_bytes = max(_OUTPUT_BYTES // self._team.n_threads, _LEAST_BYTES_PER_THREAD)
        node_bytes, n_tests = NODE.itemsize + 8 * n_values, 1 + int(problem.rule["max_surrogates"])
        n_nodes = max(n_bytes // node_bytes, self._room * 2 * self._largest)
        n_nodes = min(n_nodes, self._room * self._most_nodes) + self._room * 2 * (
            problem.max_levels + 1
        )
        require_memory(
            self._team.n_threads * n_nodes * node_bytes, "Growing the tree", SMALLER_TREE
        )
        n_listed = n_tests * (4 * n_nodes + self._largest) if problem.max_levels else 0
        tree = TreeArrays(
            nodes=allocate(n_nodes, NODE),
            values=allocate(n_nodes * n_values, np.float64),
            levels=allocate(n_listed, LEVEL),
            surrogates=allocate((n_tests - 1) * (n_nodes // 2 + 1), SURROGATE),
        )
        used = allocate(1, USED)
        used.rows[:, 0] = 0
        n_subtrees = n_nodes if problem.rule["multiway"] else n_nodes // 8 + 64
        return Output(tree, allocate(n_subtrees, SUBTREE), used)
