"""A Problem as a GPU's kernels take it, with the sizes that follow from it."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from jtree_kernels.contract import OPEN, SURROGATE, Array
from jtree_kernels.cuda.records import AHEAD, CUT, END_CELLS, WORD
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.memory import SlabMemory
from jtree_kernels.cuda.runtime.shapes import Shape
from jtree_kernels.cuda.storage.binning import FEWEST_BITS, code_bits
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.rule.constants import HEAD
from jtree_kernels.rule.criteria import Criterion
from jtree_kernels.rule.criteria.hooks import has_row_units, holds_counts
from jtree_kernels.rule.criteria.sums import extent_width, sums_width, totals_width
from jtree_kernels.rule.problem import Problem, agreement_problem

_NODE_BYTES = 256  # its OPEN, NODE and PLAN records, and a few numbers
_CHILD_BYTES = 64  # its tallies, cursor and SHARE
_PAIR_BYTES = 16  # its ranking and flag
_FEWEST_SHARED_BITS = 6  # if the classes leave no room for these, bins are added up globally


class CellLayout(NamedTuple):
    """What the cells of a node's histograms follow from, beside its size."""

    fewest_bits: int
    most_bits: int
    n_binned: int  # slots whose size goes by the bits
    fewest_bins: int  # that those have room for
    level_cells: int  # of the others


def _ints_per_bin(criterion: Criterion) -> int:
    """The 32-bit words of shared memory that the Planes of histogram.cu take."""
    n_own = sums_width(criterion) - HEAD
    if holds_counts(criterion):
        return -(-n_own // 2)
    has_weight = criterion.weighted and not criterion.n_classes
    has_rows = criterion.weighted and has_row_units(criterion)
    return 1 + 2 * (n_own + bool(has_weight) + bool(has_rows))


def target_dtype(criterion: Criterion) -> np.dtype:
    """Of `Sample.targets`."""
    return np.dtype(np.int32 if criterion.n_classes else np.float64)


class DeviceProblem:
    """All that stays the same throughout one tree's growth. Its buffers come from `memory`."""

    def __init__(
        self, problem: Problem, table: DeviceTable, memory: SlabMemory, budget: int
    ) -> None:
        self.table, self.memory, self.gpu = table, memory, table.gpu
        self.n_levels: Array = table.on_host.n_levels
        self.n_features, self.max_levels = len(self.n_levels), problem.max_levels
        self.n_numeric = int(np.count_nonzero(self.n_levels == 0))
        self.max_children = max(self.max_levels, 2) if problem.rule["multiway"] else 2
        self.max_surrogates = min(int(problem.rule["max_surrogates"]), self.n_features - 1)
        self.budget = budget  # bytes that one batch's arrays may take
        ahead = np.zeros(self.n_features, AHEAD)
        ahead["n_numeric"][1:] = (self.n_levels[:-1] == 0).cumsum()
        level_cells = np.where(self.n_levels, self.n_levels + END_CELLS, 0).astype(np.int64)
        ahead["level_cells"][1:] = level_cells[:-1].cumsum()
        self._trends, self.ahead = memory.upload_all(problem.trends, ahead)
        self._level_cells = int(level_cells.sum())
        self._pose(problem)

    def _pose(self, problem: Problem) -> None:
        self._problem, self.criterion, self.rule = problem, problem.criterion, problem.rule
        criterion = self.criterion
        self.variant = type(criterion).__name__  # of the kernels
        self.n_outputs, self.width = criterion.outputs or 1, sums_width(criterion)
        self.n_slots, self.ints_per_bin = int(self.rule["n_drawn"]), _ints_per_bin(criterion)
        # Of one histogram in shared memory. Features with more levels must not take it from others.
        self.most_shared_bins = 2 * self.gpu.all_shared_words // self.ints_per_bin - 1
        is_shared = self.n_levels <= self.most_shared_bins
        self.most_shared_levels = int(self.n_levels.max(initial=0, where=is_shared))
        self.cell_layout = self._lay_out_cells()
        self.packed = Group(
            "Problem",
            rule=self.rule,
            columns=self.table.columns.records,
            trends=self._trends,
            n_features=self.n_features,
            n_classes=criterion.n_classes,
            n_outputs=self.n_outputs,
            n_values=criterion.n_values,
            target_bytes=target_dtype(criterion).itemsize,
            width=self.width,
            totals_width=totals_width(criterion),
            extent_width=extent_width(criterion) + 1,  # the weights' units lie there too
            max_levels=self.max_levels,
            weighted=bool(criterion.weighted),
            shares=bool(criterion.shares),
        )

    def _lay_out_cells(self) -> CellLayout:
        fitting = max(self.most_shared_bins.bit_length() - 1, _FEWEST_SHARED_BITS)
        most = min(fitting, code_bits(self.gpu, self.table.on_host.n_rows))
        bits = (1, 1) if self.rule["random_cuts"] else (FEWEST_BITS, most)
        if self.n_slots < self.n_features:
            return CellLayout(*bits, self.n_slots, self.max_levels, 0)
        return CellLayout(*bits, self.n_numeric, 0, self._level_cells)

    def set_min_gain(self, min_gain: float) -> None:
        min_gain /= self.rule["common_weight"]
        if min_gain != self.rule["min_gain"]:
            self.rule["min_gain"] = min_gain
            self.packed = self.packed.but(rule=self.rule)

    def for_surrogates(self) -> DeviceProblem:
        problem = copy.copy(self)
        problem._pose(agreement_problem(self._problem))
        return problem

    def launch(self, name: str, shape: Shape, /, **arguments: Any) -> None:
        self.gpu.launch(name, shape, self.variant, **arguments)

    @property
    def node_bytes(self) -> int:
        """What a batch holds for each node, histograms apart."""
        totals_and_extent = 2 * WORD * self.packed["totals_width"]
        n_pairs = self.n_features if self.max_surrogates else self.n_slots
        return (
            _NODE_BYTES
            + totals_and_extent
            + self.max_surrogates * SURROGATE.itemsize
            + n_pairs * (CUT.itemsize + _PAIR_BYTES)
            + self.max_children * (OPEN.itemsize + WORD * self.n_outputs + _CHILD_BYTES)
        )
