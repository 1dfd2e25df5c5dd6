"""Entries on the device, and describing a batch of nodes: where each step of growth begins."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jtree_kernels.contract import LEVEL, NODE, SURROGATE, Array, Batch, Sample
from jtree_kernels.cuda.device import threads_for
from jtree_kernels.cuda.records import COUNTS, PIECE, SHARED_COUNTERS
from jtree_kernels.cuda.setting import Setting
from jtree_kernels.cuda.sources import Buffer, Group

PIECE_SIZE = 2**13  # entries that one block takes; a histogram's block takes several times that


def blank_entries(setting: Setting, half_size: int) -> Group:
    def halves(is_used: object, dtype: type, per_entry: int = 1) -> Buffer | None:
        return setting.memory.empty(2 * half_size * per_entry, dtype) if is_used else None

    task = setting.task
    return Group(
        "Entries",
        rows=halves(True, np.int32),
        labels=halves(task.n_classes, np.int32, setting.n_outputs),
        targets=halves(not task.n_classes, np.float64, setting.n_outputs),
        weights=halves(task.weighted, np.float64),
        shares=halves(task.shares, np.float64),
        half_size=half_size,
    )


def root_entries(setting: Setting, sample: Sample, n_threads: int) -> Group:
    n = len(sample.targets)
    entries = blank_entries(setting, n)
    targets = "labels" if sample.n_classes else "targets"
    given = {"rows": sample.rows, targets: sample.targets, "weights": sample.weights}
    for member, array in given.items():
        if array is not None:
            setting.memory.upload(array, entries[member], n_threads)
    has_rows, has_weights = sample.rows is not None, sample.weights is not None
    setting.gpu.launch_each("open_entries", n, entries, n, has_rows, has_weights)
    return entries


def cut_into_pieces(starts: Array, ends: Array, size: int) -> Array:
    """A PIECE for every `size` entries of each range, whose position is its `node`."""
    counts = -((starts - ends) // size)
    pieces = np.empty(counts.sum(), PIECE)
    pieces["node"] = node = np.arange(len(counts)).repeat(counts)
    rank = np.arange(len(pieces)) - (counts.cumsum() - counts)[node]
    pieces["start"] = starts[node] + rank * size
    pieces["end"] = np.minimum(pieces["start"] + size, ends[node])
    return pieces


@dataclass(eq=False)
class Step:
    """A batch of nodes on the device, from their description to their children."""

    setting: Setting
    problem: Group
    nodes: Group
    entries: Group
    units: Group
    tree: Group
    counts: Buffer
    largest: int  # of the nodes' numbers of entries
    block: int  # for kernels that give a block a piece
    on_host: Array | None  # the OPEN records, if the nodes are large enough for histograms

    @property
    def n_nodes(self) -> int:
        return self.nodes["n_nodes"]

    def launch_per_piece(self, name: str, *arguments: object, n_counters: int = 0) -> None:
        words = min(n_counters, SHARED_COUNTERS)
        grid = self.nodes["n_pieces"]
        self.setting.gpu.launch(
            name, grid, self.block, self.problem, self.nodes, *arguments, words=words
        )


def upload_nodes(setting: Setting, batch: Batch) -> tuple[Buffer, Buffer]:
    return setting.memory.upload(batch.open), setting.memory.upload(batch.centres)


def _blank_units(setting: Setting, n: int, with_squares: bool) -> Group:
    task, empty, n_targets = setting.task, setting.memory.empty, n * setting.n_outputs
    return Group(
        "Units",
        weights=empty(n, np.int64) if task.weighted else None,
        rows=empty(n, np.int32) if task.shares else None,
        labels=empty(n_targets, np.int32) if task.n_classes else None,
        sums=None if task.n_classes else empty(n_targets, np.int64),
        squares=empty(n_targets, np.int64) if with_squares and not task.n_classes else None,
    )


def describe(
    setting: Setting,
    entries: Group,
    opened: tuple[Buffer, Buffer],
    largest: int,
    on_host: Array | None,
    want_all: bool = False,
) -> Step:
    """Give nodes, as OPEN records and centres, their scales, and write them as leaves."""
    memory, problem, n_nodes = setting.memory, setting.problem, opened[0].size
    pieces, block = None, threads_for(largest // 8, 128)
    if on_host is not None:
        pieces = memory.upload(cut_into_pieces(on_host["start"], on_host["end"], PIECE_SIZE))
        block = threads_for(largest // 8, 256)
    nodes = Group(
        "Nodes",
        open=opened[0],
        centres=opened[1],
        totals=memory.empty(n_nodes * problem["totals_width"], np.int64),
        wanted=memory.empty(n_nodes, np.int32),
        pieces=pieces,
        n_nodes=n_nodes,
        n_pieces=n_nodes if pieces is None else pieces.size,
    )
    n_listed = min(n_nodes * min(setting.max_levels, largest), entries["half_size"])
    tree = Group(
        "Tree",
        nodes=memory.empty(n_nodes, NODE),
        values=memory.empty(n_nodes * setting.n_values, np.float64),
        levels=memory.empty((1 + setting.max_surrogates) * n_listed, LEVEL),
        surrogates=memory.empty(setting.max_surrogates * n_nodes, SURROGATE),
    )
    units = _blank_units(setting, entries["half_size"], on_host is not None)
    counts = memory.zeros(1, COUNTS)
    step = Step(setting, problem, nodes, entries, units, tree, counts, largest, block, on_host)
    extents = memory.zeros(n_nodes * (2 + 2 * setting.n_outputs), np.int64)
    if setting.task.weighted or not setting.task.n_classes:  # counts need no scale
        step.launch_per_piece("measure_pieces", entries, extents)
    setting.gpu.launch_each("scale_nodes", n_nodes, problem, nodes, extents)
    step.launch_per_piece("add_up_pieces", entries, units, extents, n_counters=setting.n_values)
    setting.gpu.launch_each("describe_nodes", n_nodes, problem, nodes, extents, tree, want_all)
    return step
