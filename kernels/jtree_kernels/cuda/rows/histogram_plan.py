"""How many bins each large node gets, and which nodes' histograms follow from others'."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.batch import Parents
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import END_CELLS, PLAN
from jtree_kernels.cuda.storage.binning import resolution
from jtree_kernels.rule.constants import HEAD
from jtree_kernels.rule.criteria.hooks import has_row_units, holds_counts

_FEWEST_SHARED_BITS = 6  # if the classes leave no room for these, bins are added up globally


def ints_per_bin(problem: DeviceProblem) -> int:
    """The 32-bit words of shared memory that the Planes of histogram.cu take."""
    criterion, n_own = problem.criterion, problem.width - HEAD
    if holds_counts(criterion):
        return -(-n_own // 2)
    has_weight = criterion.weighted and not criterion.n_classes
    has_rows = criterion.weighted and has_row_units(criterion)
    return 1 + 2 * (n_own + bool(has_weight) + bool(has_rows))


def choose_bits(problem: DeviceProblem, sizes: Array) -> Array:
    if problem.rule["random_cuts"]:
        return np.ones(len(sizes), np.int32)
    fitting = (2 * problem.gpu.all_shared_words // ints_per_bin(problem) - 1).bit_length() - 1
    most = min(max(fitting, _FEWEST_SHARED_BITS), problem.table.codes()["bits"])
    return np.minimum(resolution(sizes), most)


def count_cells(problem: DeviceProblem, bits: Array) -> Array:
    """Of each node's histograms, as `locate` in histogram.cuh lays them out."""
    numeric = (1 << bits.astype(np.int64)) + END_CELLS
    if problem.n_slots < problem.n_features:
        return problem.n_slots * np.maximum(numeric, problem.max_levels + END_CELLS)
    return problem.n_numeric * numeric + problem.level_cells


def first_siblings(nodes: Array) -> Array:
    """The positions of the nodes that are followed by a sibling."""
    return np.flatnonzero(nodes["parent"][1:] == nodes["parent"][:-1])


def plan_histograms(problem: DeviceProblem, nodes: Array, parents: Parents | None) -> Array:
    """Of two siblings, the larger is to be derived from the smaller and their parent."""
    sizes, plans = nodes["n_entries"], np.zeros(len(nodes), PLAN)
    plans["bits"] = choose_bits(problem, sizes)
    plans["parent_cell"] = plans["sibling"] = -1
    if parents is not None:
        family = parents.plans[nodes["parent"]]
        first = first_siblings(nodes)
        first = first[family["first_cell"][first] >= 0]
        larger = first + (sizes[first + 1] > sizes[first])
        smaller = 2 * first + 1 - larger
        plans["sibling"][larger], plans["sibling"][smaller] = smaller, larger
        plans["parent_cell"][larger] = family["first_cell"][larger]
        plans["parent_bits"] = family["bits"]
        plans["bits"][smaller] = plans["bits"][larger]
    return plans
