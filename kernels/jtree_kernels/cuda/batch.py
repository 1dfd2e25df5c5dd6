"""A batch of nodes on the device, from their description to their children."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import LEVEL, OPEN, SURROGATE, Array, Batch, Record
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import PIECE
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.shapes import (
    MEDIUM_BLOCK,
    SMALL_BLOCK,
    Shape,
    counter_words,
    thread_each,
    threads_for,
)
from jtree_kernels.runtime.jit import kernel

_NO_PIECES = np.empty(0, PIECE)


class Parents(NamedTuple):
    """The histograms of the batch that was divided."""

    cells: Buffer
    plans: Array


class Opened(NamedTuple):
    """Nodes that are still to be described."""

    open: Buffer
    centres: Buffer
    largest: int = 0  # of their numbers of entries
    on_host: Array | None = None  # the OPEN records, if they are to have histograms
    pieces: Buffer | None = None  # of those

    def part(self, start: int, end: int) -> Opened:
        n_outputs = self.centres.size // self.open.size
        centres = self.centres.part(start * n_outputs, end * n_outputs)
        return Opened(self.open.part(start, end), centres, self.largest)


@kernel
def _cut(ranges: Array, size: int, pieces: Array) -> int:
    """Return how many there are, and write those that have room."""
    n = 0
    for node in range(len(ranges)):
        end = ranges[node].end
        for start in range(ranges[node].start, end, size):
            if n < len(pieces):
                pieces[n].node, pieces[n].start, pieces[n].end = node, start, min(start + size, end)
            n += 1
    return n


def cut_into_pieces(ranges: Array, size: int) -> Array:
    """A PIECE for every `size` entries of each range, whose position is its `node`."""
    pieces = np.empty(_cut(ranges, size, _NO_PIECES), PIECE)
    _cut(ranges, size, pieces)
    return pieces


def upload_nodes(problem: DeviceProblem, batch: Batch, *, binned: bool = False) -> Opened:
    """They are to have histograms if any is large, or if `binned`."""
    upload, largest = problem.memory.upload_all, int(batch.open["n_entries"].max())
    if largest <= limits.SMALL_NODE and not binned:
        nodes, centres = upload(batch.open, batch.centres)
        return Opened(nodes, centres, largest)
    pieces = cut_into_pieces(batch.open, limits.PIECE_SIZE)
    nodes, centres, own_pieces = upload(batch.open, batch.centres, pieces)
    return Opened(nodes, centres, largest, batch.open, own_pieces)


def blank_children(problem: DeviceProblem, n_parents: int) -> Opened:
    n, empty = n_parents * problem.max_children, problem.memory.empty
    return Opened(empty(n, OPEN), empty(n * problem.n_outputs, np.float64))


@dataclasses.dataclass(eq=False)
class DeviceBatch:
    problem: DeviceProblem
    nodes: Group
    entries: Group
    units: Group
    tree: Group  # a node for each
    counts: Buffer  # one COUNTS
    largest: int  # as in Opened
    on_host: Array | None
    parents: Parents | None = None

    def __post_init__(self) -> None:
        self.p, self.n_nodes = self.problem.packed, self.nodes["n_nodes"]
        self._per_node = thread_each(self.n_nodes)

    def launch(self, name: str, shape: Shape, /, **arguments: Any) -> None:
        """Unless they are given, the kernel gets the parameters named as attributes here."""
        self.problem.gpu.launch(name, shape, self.problem.variant, self, **arguments)

    def per_node(self) -> Shape:
        return self._per_node

    def per_piece(self, n_blocks: int = 1, n_counters: int = 0) -> Shape:
        """So many blocks for each piece."""
        most = SMALL_BLOCK if self.on_host is None else MEDIUM_BLOCK
        block = threads_for(self.largest, per_thread=8, most=most)
        return Shape(self.nodes["n_pieces"] * n_blocks, block, counter_words(n_counters))

    def download_lists(self, counts: Record) -> list[Array]:
        """The levels and surrogates that the nodes' splits have written."""
        if counts["n_listed"] == counts["n_surrogates"] == 0:
            return [np.empty(0, LEVEL), np.empty(0, SURROGATE)]
        levels = self.tree["levels"].part(0, counts["n_listed"])
        surrogates = self.tree["surrogates"].part(0, counts["n_surrogates"])
        return self.problem.memory.download(levels, surrogates)
