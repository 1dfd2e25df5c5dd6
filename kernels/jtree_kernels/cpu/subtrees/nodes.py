"""Handing a batch of small nodes to the threads that finish them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import (
    LEVEL,
    NODE,
    SUBTREE,
    SURROGATE,
    Array,
    Batch,
    Subtrees,
    TreeArrays,
)
from jtree_kernels.cpu.search.work import apart
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.subtrees.depth_first import ALL_DONE, finish_nodes
from jtree_kernels.cpu.subtrees.stack import USED, Scratch, new_scratch
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.memory import SMALLER_TREE, require_memory
from jtree_kernels.runtime.recycling import recycled, reserved
from jtree_kernels.runtime.threads import share

_CHUNK_BYTES = 40 * 2**20  # large enough to go back to the system as soon as it has been copied


class _Chunk(NamedTuple):
    """Where one thread writes subtrees, over many batches."""

    tree: TreeArrays
    spans: Array
    used: Array

    def filled(self) -> Subtrees:
        n_nodes, n_levels, n_surrogates, n_subtrees = self.used[0].tolist()
        nodes, values, levels, surrogates = self.tree
        tree = TreeArrays(
            nodes[:n_nodes], values[:n_nodes], levels[:n_levels], surrogates[:n_surrogates]
        )
        return Subtrees(tree, self.spans[:n_subtrees])


class SmallNodes:
    def __init__(self, problem: Problem, n_threads: int, n_entries: int) -> None:
        self._problem, self._n_threads = problem, n_threads
        self._scratch: dict[int, tuple[int, int, Scratch]] = {}  # by thread, with its two sizes
        self._chunks: dict[int, _Chunk] = {}
        self._full: list[_Chunk] = []
        node_bytes = NODE.itemsize + 8 * problem.criterion.n_values
        self._node_bytes, self._n_entries = node_bytes, n_entries
        self._most_nodes = min(2 * n_entries, 2 << min(int(problem.rule["max_depth"]), 40))

    def finish(self, batch: Batch, entries: Entries, binned: Binned) -> None:
        rule = self._problem.rule
        sizes = batch.open["n_entries"]
        if len(sizes) > 1:  # largest first, so that the threads end together
            batch = batch.take(np.argsort(-sizes, kind="stable"))
        largest = int(sizes.max())
        given = self._problem, binned, batch._replace(entries=entries)

        def finish_some(thread: int, queue: Array) -> None:
            job, room = ALL_DONE, 1
            while True:
                chunk = self._chunks.get(thread) or self._new_chunk(thread, largest, room)
                scratch = self._scratch_for(thread, entries, largest, room)
                scratch.stack.used[:] = chunk.used
                unfinished = finish_nodes(
                    *given, scratch, Subtrees(chunk.tree, chunk.spans), job, queue
                )
                chunk.used[:] = scratch.stack.used
                if unfinished == ALL_DONE:
                    return
                del self._chunks[thread]
                self._full += [chunk] if chunk.used[0]["subtrees"] else []
                job, room = unfinished, 2 * room if unfinished == job else room

        depth_left = min(rule["max_depth"] - int(batch.open["depth"].min()), 11)
        work = int(sizes.sum()) * (20 + rule["n_drawn"] * 2) * (depth_left + 1)
        n_full = len(self._full)
        share(finish_some, min(self._n_threads, len(sizes)), work)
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
        problem = self._problem
        n_nodes = min(self._most_nodes, max(_CHUNK_BYTES // self._node_bytes, 2 * largest))
        n_nodes = room * (n_nodes + 2 * problem.max_levels + 2)
        require_memory(n_nodes * self._node_bytes, "Growing the tree", SMALLER_TREE)
        n_tests = 1 + problem.rule["max_surrogates"]
        tree = TreeArrays(
            recycled((n_nodes,), NODE),
            recycled((n_nodes, problem.criterion.n_values), np.float64),
            np.empty(n_tests * (4 * n_nodes + largest) if problem.max_levels else 0, LEVEL),
            np.empty((n_tests - 1) * (n_nodes // 2 + 1), SURROGATE),
        )
        self._chunks[thread] = _Chunk(tree, reserved(n_nodes, SUBTREE), np.zeros(1, USED))
        return self._chunks[thread]

    def _scratch_for(self, thread: int, entries: Entries, n: int, room: int) -> Scratch:
        old_n, old_room, scratch = self._scratch.get(thread, (-1, 0, None))
        if scratch is None or n > old_n or room > old_room:
            n, room = max(n, old_n), max(room, old_room)
            scratch = new_scratch(self._problem, entries, n, room, apart)
            self._scratch[thread] = n, room, scratch
        return scratch
