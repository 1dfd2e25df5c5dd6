"""Planning and building the histograms of a batch of large nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda import summary
from jtree_kernels.cuda.binning import resolution
from jtree_kernels.cuda.device import threads_for
from jtree_kernels.cuda.records import AGREEMENT, MAX_WIDE_THREADS, PLAN
from jtree_kernels.cuda.setting import Setting
from jtree_kernels.cuda.sources import Buffer, Group
from jtree_kernels.cuda.summary import Step, cut_into_pieces

_PIECES_PER_BLOCK = 4  # so that clearing and merging a block's histogram costs little
_FEWEST_SHARED_BITS = 6  # if the classes leave no room for these, bins are added up globally


class Parents(NamedTuple):
    """The histograms of the batch that was divided."""

    cells: Buffer
    plans: Array


class Built(NamedTuple):
    histograms: Group
    plans: Array
    n_cells: int
    long_pieces: Group  # the step's Nodes, in pieces as long as a histogram's


def _halves_per_bin(problem: Group) -> int:
    """The 32-bit words of shared memory that the Planes of histogram.cu take."""
    n_slots, weighted = problem["width"] - 2, problem["weighted"]
    if problem["n_classes"] and not weighted:
        return n_slots
    has_rows = weighted and (problem["shares"] or problem["criterion"] == AGREEMENT)
    return 2 * (n_slots + 1 + weighted + has_rows)


def choose_bits(setting: Setting, problem: Group, sizes: Array) -> Array:
    if problem["rule"]["random_cuts"]:
        return np.ones(len(sizes), np.int32)
    fitting = (2 * setting.gpu.shared_words // _halves_per_bin(problem) - 1).bit_length() - 1
    most = min(max(fitting, _FEWEST_SHARED_BITS), resolution(setting.columns.n_rows))
    return np.minimum(resolution(sizes), most)


def count_cells(setting: Setting, problem: Group, bits: Array) -> Array:
    """Of each node's histograms, as `locate` in histogram.cuh lays them out."""
    numeric, n_slots = (1 << bits.astype(np.int64)) + 2, int(problem["rule"]["n_drawn"])
    if n_slots < setting.n_features:
        return n_slots * np.maximum(numeric, setting.max_levels + 2)
    return setting.n_numeric * numeric + setting.level_cells


def plan_histograms(step: Step, nodes: Array, parents: Parents | None) -> Array:
    """Of two siblings, the larger is to be derived from the smaller and their parent."""
    sizes, plans = nodes["end"] - nodes["start"], np.zeros(len(nodes), PLAN)
    plans["bits"] = choose_bits(step.setting, step.problem, sizes)
    plans["parent_cell"] = plans["sibling"] = -1
    if parents is not None:
        family = parents.plans[nodes["parent"]]
        first = np.flatnonzero(nodes["parent"][1:] == nodes["parent"][:-1])
        first = first[family["first_cell"][first] >= 0]
        larger = first + (sizes[first + 1] > sizes[first])
        smaller = 2 * first + 1 - larger
        plans["sibling"][larger], plans["sibling"][smaller] = smaller, larger
        plans["parent_cell"][larger] = family["first_cell"][larger]
        plans["parent_bits"] = family["bits"]
        plans["bits"][smaller] = plans["bits"][larger]
    return plans


def build_histograms(
    step: Step, search: Group, bins: Group, plans: Array, parents: Parents | None
) -> Built:
    setting, problem, nodes = step.setting, step.problem, step.on_host
    assert nodes is not None
    memory, gpu, n_slots = setting.memory, setting.gpu, search["n_slots"]
    n_cells = count_cells(setting, problem, plans["bits"])
    plans["first_cell"] = n_cells.cumsum() - n_cells
    histograms = Group(
        "Histograms",
        cells=memory.zeros(n_cells.sum() * (problem["width"] + 1), np.int64),
        parents=parents and parents.cells,
        plans=memory.upload(plans),
        ahead=setting.ahead if n_slots == setting.n_features else None,
    )
    size = _PIECES_PER_BLOCK * summary.PIECE_SIZE
    pieces = memory.upload(cut_into_pieces(nodes["start"], nodes["end"], size))
    long_pieces = step.nodes.but(pieces=pieces, n_pieces=pieces.size)
    if problem["rule"]["random_cuts"]:
        ranges, grid = memory.zeros(4 * search["cuts"].size, np.uint64), pieces.size * n_slots
        gpu.launch(
            "find_ranges", grid, step.block, problem, long_pieces, step.entries, search, ranges
        )
        gpu.launch_each("draw_boundaries", search["cuts"].size, step.nodes, search, ranges)
    # Features with too many levels for shared memory must not take it from the others.
    n_bins = np.append(setting.n_levels, 1 << int(plans["bits"].max())).astype(np.int64)
    halves = (n_bins + 1) * _halves_per_bin(problem)
    n_halves = int(halves.max(initial=0, where=halves <= 2 * gpu.shared_words))
    gpu.launch(
        "build_histograms",
        pieces.size * n_slots,
        threads_for(min(step.largest, size) // 16, MAX_WIDE_THREADS),
        *(problem, long_pieces, step.entries, step.units, search, bins, histograms, n_halves),
        words=(n_halves + 1) // 2,
    )
    per_pair = search["cuts"].size, threads_for(n_bins.max() // 2, 256)
    gpu.launch("accumulate_histograms", *per_pair, problem, step.nodes, search, histograms)
    if (plans["parent_cell"] >= 0).any():
        gpu.launch("subtract_histograms", *per_pair, problem, step.nodes, search, histograms)
    return Built(histograms, plans, int(n_cells.sum()), long_pieces)
