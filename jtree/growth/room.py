"""Refusing a tree whose nodes outrun the memory, well before they have filled it."""

from __future__ import annotations

from jtree_kernels.contract import NODE, HeldSubtrees, Sample, SplitRule, Subtrees
from jtree_kernels.runtime import memory

_FIRST_LOOK = 2**24  # bytes of nodes; asking the system would slow smaller fits


class TreeRoom:
    """Counts a tree's nodes as they come, from any device."""

    def __init__(self, sample: Sample, rule: SplitRule) -> None:
        self._n_rows, n_outputs = sample.targets.shape
        self.n_values = n_outputs * (sample.n_classes or 1)
        self._node_bytes = NODE.itemsize + 8 * self.n_values
        if rule.multiway:  # the assembly numbers each empty branch and copies its parent's values
            self._node_bytes *= 2
        self._n_nodes = self._n_in_subtrees = 0
        self._rows_in_subtrees, self._next_look = 0.0, _FIRST_LOOK
        self._most_bytes: float | None = None

    def admit(self, part: Subtrees | HeldSubtrees) -> Subtrees | HeldSubtrees:
        n_nodes = int(part.spans["n_nodes"].sum())
        self._n_in_subtrees += n_nodes
        self._rows_in_subtrees += part.n_rows
        self.add(n_nodes)
        return part

    def add(self, n_nodes: int) -> None:
        self._n_nodes += n_nodes
        n_bytes = self._n_nodes * self._node_bytes
        if n_bytes < self._next_look:
            return
        self._next_look = n_bytes + _FIRST_LOOK
        if self._most_bytes is None:  # what is free later leaves out pages that are still untouched
            self._most_bytes = n_bytes + memory.available_memory()
        # Half the rate so far, as the rows still to come may be easier.
        rate = self._n_in_subtrees / max(self._rows_in_subtrees, 1) / 2
        to_come = rate * self._node_bytes * max(self._n_rows - self._rows_in_subtrees, 0)
        memory.require_memory(
            to_come, "At its present rate, the rest of the tree", memory.SMALLER_TREE
        )
        if n_bytes > self._most_bytes:
            raise MemoryError(
                f"The tree has outgrown the free memory at {self._n_nodes:,} nodes. "
                + memory.SMALLER_TREE
            )
