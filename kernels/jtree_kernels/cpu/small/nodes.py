"""Handing a batch of small nodes to the threads that finish them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import (
    CUT,
    LEVEL,
    NODE,
    OPEN,
    SUBTREE,
    SURROGATE,
    Array,
    Batch,
    Subtrees,
    TreeArrays,
)
from jtree_kernels.cpu.rule.setting import Setting
from jtree_kernels.cpu.rule.summary import extent_width, totals_width
from jtree_kernels.cpu.rule.surrogates import agreement_for
from jtree_kernels.cpu.rule.task import BY_GAIN, Entries
from jtree_kernels.cpu.rule.workspace import Work, integers, new_work
from jtree_kernels.cpu.runs.random_cuts import AtRandom
from jtree_kernels.cpu.small.search import ByRatio, Lists
from jtree_kernels.cpu.small.stack import ALL_DONE, FRAME, N_SUBTREES, Imitation, Stack
from jtree_kernels.cpu.small.subtrees import finish_nodes
from jtree_kernels.cpu.small.tops import Tops
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.runtime.memory import SMALLER_TREE, require_memory
from jtree_kernels.runtime.recycling import recycled, reserved
from jtree_kernels.runtime.threads import share

_Scratch = tuple[Stack, Lists, Work]


_CHUNK_BYTES = 40 * 2**20  # large enough to go back to the system as soon as it has been copied


class _Chunk(NamedTuple):
    """Where one thread writes subtrees, over many batches."""

    tree: TreeArrays
    spans: Array
    used: Array

    def filled(self) -> Subtrees:
        n_nodes, n_levels, n_surrogates, n_subtrees = self.used[:4].tolist()
        nodes, values, levels, surrogates = self.tree
        tree = TreeArrays(
            nodes[:n_nodes], values[:n_nodes], levels[:n_levels], surrogates[:n_surrogates]
        )
        return Subtrees(tree, self.spans[:n_subtrees])


class SmallNodes:
    def __init__(self, setting: Setting, n_entries: int) -> None:
        self._setting = setting
        self._scratch: dict[int, tuple[int, int, _Scratch]] = {}  # by thread, with its two sizes
        self._chunks: dict[int, _Chunk] = {}
        self._full: list[_Chunk] = []
        node_bytes = NODE.itemsize + 8 * setting.n_values
        self._node_bytes, self._n_entries = node_bytes, n_entries
        self._most_nodes = min(2 * n_entries, 2 << min(int(setting.problem.rule["max_depth"]), 40))

    def finish(self, batch: Batch, entries: Entries, binned: Binned) -> None:
        setting, rule = self._setting, self._setting.problem.rule
        sizes = batch.open["end"] - batch.open["start"]
        if len(sizes) > 1:  # largest first, so that the threads end together
            batch = batch.take(np.argsort(-sizes, kind="stable"))
        largest = int(sizes.max())
        given = setting.task, setting.problem, binned, setting.max_levels, entries, *batch[:2]

        def finish_some(thread: int, queue: Array) -> None:
            job, room = ALL_DONE, 1
            while True:
                chunk = self._chunks.get(thread) or self._new_chunk(thread, largest, room)
                scratch = self._scratch_for(thread, entries, largest, room)
                scratch[0].used[:] = chunk.used
                unfinished = finish_nodes(*given, scratch, chunk.tree, chunk.spans, job, queue)
                chunk.used[:] = scratch[0].used
                if unfinished == ALL_DONE:
                    return
                del self._chunks[thread]
                self._full += [chunk] if chunk.used[N_SUBTREES] else []
                job, room = unfinished, 2 * room if unfinished == job else room

        levels_left = min(rule["max_depth"] - int(batch.open["depth"].min()), 11)
        work = int(sizes.sum()) * (20 + rule["n_drawn"] * 2) * (levels_left + 1)
        n_full = len(self._full)
        share(finish_some, min(setting.n_threads, len(sizes)), work)
        if len(self._full) > n_full:
            self._check_room()

    def _check_room(self) -> None:
        """Refuse a tree that is clearly on its way to filling the memory."""
        parts = self.subtrees()
        n_done = sum(tree.nodes["n_rows"][spans["start"]].sum() for tree, spans in parts)
        n_bytes = self._node_bytes * sum(int(spans["n_nodes"].sum()) for _, spans in parts)
        # Half the rate so far, as the rows still to come may be easier.
        to_come = n_bytes * (self._n_entries - n_done) / max(n_done, 1) / 2
        require_memory(to_come, "At its present rate, the rest of the tree", SMALLER_TREE)

    def subtrees(self) -> list[Subtrees]:
        return [chunk.filled() for chunk in (*self._full, *self._chunks.values())]

    def _new_chunk(self, thread: int, largest: int, room: int) -> _Chunk:
        setting = self._setting
        n_nodes = min(self._most_nodes, max(_CHUNK_BYTES // self._node_bytes, 2 * largest))
        n_nodes = room * (n_nodes + 2 * setting.max_levels + 2)
        require_memory(n_nodes * self._node_bytes, "Growing the tree", SMALLER_TREE)
        n_tests = 1 + setting.problem.rule["max_surrogates"]
        tree = TreeArrays(
            recycled((n_nodes,), NODE),
            recycled((n_nodes, setting.n_values), np.float64),
            np.empty(n_tests * (4 * n_nodes + largest) if setting.max_levels else 0, LEVEL),
            np.empty((n_tests - 1) * (n_nodes // 2 + 1), SURROGATE),
        )
        self._chunks[thread] = _Chunk(tree, reserved(n_nodes, SUBTREE), np.zeros(20, np.int64))
        return self._chunks[thread]

    def _scratch_for(self, thread: int, entries: Entries, n: int, room: int) -> _Scratch:
        old_n, old_room, scratch = self._scratch.get(thread, (-1, 0, None))
        if scratch is None or n > old_n or room > old_room:
            n, room = max(n, old_n), max(room, old_room)
            scratch = self._new_scratch(entries, n + 1, room)
            self._scratch[thread] = n, room, scratch
        return scratch

    def _new_scratch(self, entries: Entries, n: int, room: int) -> _Scratch:
        task = self._setting.task
        problem = self._setting.problem
        max_levels = self._setting.max_levels
        rule, n_features = problem.rule, len(problem.columns)
        half_size = n * 8 * room if task.shares else n
        imitation, by_ratio = None, None if rule["selection"] == BY_GAIN else ByRatio()
        if rule["max_surrogates"]:
            agreement = agreement_for(task)
            imitation = Imitation(
                agreement,
                self._setting.agreement_problem(),
                np.empty(1, OPEN),
                integers(totals_width(agreement)),
                new_work(agreement, n, max_levels),
            )
        stack = Stack(
            nodes=reserved(half_size + 2, OPEN),
            centres=np.empty((half_size + 2) * (task.outputs or 1)),
            frames=np.empty(half_size + 2, FRAME),
            arena=entries.blank(2 * half_size),
            ids=np.empty(2 * half_size, np.int32),
            places=np.empty(2 * half_size, np.uint16),
            half_size=half_size,
            extent=np.empty(extent_width(task) + 16),
            totals=integers(totals_width(task) + 16),
            tally=integers(2 * max_levels + 22),
            cursors=integers(max_levels + 19),
            cut=np.empty(1, CUT),
            used=integers(20),
            choice=AtRandom() if rule["random_cuts"] else by_ratio,
            imitation=imitation,
        )
        reciprocals = 1 / np.maximum(np.arange(n + 1), 1)
        n_slots = n_features if imitation else rule["n_drawn"]
        lists = Lists(
            words=recycled((2 * n_slots * n,), np.int64),
            features=np.arange(n_features),
            settled=integers(n_features),
            has_ties=np.empty(n_features, np.uint8),
            standings=integers(n_features),
            cuts=np.empty(n_features, CUT),
            sides=np.empty(n, np.uint8),
            tops=Tops(np.empty(n), np.empty(n), np.empty(n), reciprocals, np.empty(16)),
        )
        return stack, lists, new_work(task, n, max_levels)
