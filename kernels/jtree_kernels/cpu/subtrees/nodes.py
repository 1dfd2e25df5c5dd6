"""Handing a batch of small nodes to the threads that finish them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from jtree_kernels.contract import (
    LEVEL,
    NODE,
    OPEN,
    SUBTREE,
    SURROGATE,
    Batch,
    Subtrees,
    TreeArrays,
)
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
    has_screen,
    new_scratch,
)
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.memory import SMALLER_TREE, require_memory
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace, per_thread

# Large enough to go back to the system as soon as it has been copied into the tree.
_OUTPUT_BYTES, _LEAST_BYTES_PER_THREAD = 40 * 2**20, 4 * 2**20
_VALUES_PER_THREAD = 2**18  # entries x values, between two returns to the grower
_OPAQUE = np.dtype((np.void, OPEN.itemsize))  # which NumPy joins without comparing fields

# Making scratch is a sixth of a tiny fit, so one such fit leaves its own to the next of its kind.
_TINY_CELLS = 2**15
_spare: deque[tuple[tuple, Scratch]] = deque(maxlen=1)


class SmallNodes:
    def __init__(
        self,
        problem: Problem,
        n_entries: int,
        n_trees: int,
        team: Team,
        workspace: Workspace,
        n_codes: int,
    ) -> None:
        self._n_codes = n_codes  # of a ranked table, whose nodes are counted; or 0
        self._problem, self._team = problem, team
        self._allocate = partial(workspace.per_thread, team)
        self._most_nodes = n_trees * min(
            2 * n_entries, 2 << min(int(problem.rule["max_depth"]), 40)
        )
        self._output: Output | None = None  # written to over many batches
        self._scratch: Scratch | None = None
        self._largest, self._room, self._n_held = 0, 1, 0
        self._tiny_kind: tuple = ()
        self._held: list[Batch] = []
        self._local: Local
        self.most_held = (
            _VALUES_PER_THREAD * team.n_threads // max(1, problem.criterion.n_values // 8)
        )

    def finish(self, batch: Batch, local: Local) -> Iterator[Subtrees]:
        """Hold the nodes back until many wait in the same store. Yield the output as it fills."""
        if self._held and self._local.entries is not local.entries:
            yield from self._grow_held()
        self._held.append(Batch(batch.open, batch.centres, None))
        self._local, self._n_held = local, self._n_held + sum(batch.open["n_entries"].tolist())
        if self._n_held >= self.most_held:
            yield from self._grow_held()

    def finish_rest(self) -> Iterator[Subtrees]:
        if self._held:
            yield from self._grow_held()
        yield from self._take_output()
        if self._scratch and self._tiny_kind:
            _spare.append((self._tiny_kind, self._scratch))

    def _grow_held(self) -> Iterator[Subtrees]:
        held, local, self._held, self._n_held = self._held, self._local, [], 0
        batch = held[0]
        if len(held) > 1:
            nodes = np.concatenate([each.open.view(_OPAQUE) for each in held]).view(OPEN)
            batch = Batch(nodes, np.concatenate([each.centres for each in held]), None)
        if len(batch.open) > 1:  # largest first, so that the threads end together
            batch = batch.take((-batch.open["n_entries"]).argsort(kind="stable"))
        del self._local
        if (largest := int(batch.open["n_entries"][0])) > self._largest:
            self._largest, self._scratch = largest, None
        while True:
            self._scratch = self._scratch or self._new_scratch(local.entries)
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
            yield from self._take_output()
            batch = batch.take(np.flatnonzero(roots.outcomes != GROWN))

    def _take_output(self) -> list[Subtrees]:
        output, self._output, parts = self._output, None, []
        if output is None:
            return []
        (nodes, values, levels, surrogates) = output.tree
        n_values = self._problem.criterion.n_values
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

    def _new_scratch(self, like: Entries) -> Scratch:
        problem, n, self._tiny_kind = self._problem, self._largest, ()
        rule, n_features = problem.rule, len(problem.columns)
        is_usual = self._room == 1 and not rule["max_surrogates"] and not self._n_codes
        if not (is_usual and self._team.n_threads == 1 and n * n_features <= _TINY_CELLS):
            return new_scratch(problem, like, n, self._room, self._allocate, self._n_codes)
        n, criterion = 1 << n.bit_length(), problem.criterion
        choice = rule["n_drawn"], rule["selection"], rule["random_cuts"], has_screen(problem)
        self._tiny_kind = type(criterion), criterion, problem.max_levels, n_features, n, choice
        self._tiny_kind += like.weights.dtype, like.targets.dtype
        with suppress(IndexError):
            kind, scratch = _spare.pop()
            if kind == self._tiny_kind:
                return scratch
        return new_scratch(problem, like, n, 1, partial(per_thread, self._team))

    def _new_output(self) -> Output:
        problem, allocate = self._problem, self._allocate
        n_values = self._problem.criterion.n_values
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
