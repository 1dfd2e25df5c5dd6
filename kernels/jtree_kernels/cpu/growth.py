"""Growth on the CPU: which nodes take the histogram path, and how many at once."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Batch, Sample, SplitRule, Splits, Subtrees, Table
from jtree_kernels.cpu.large.histogram import Codes, cell_layout
from jtree_kernels.cpu.large.histogram_plan import MIN_BITS
from jtree_kernels.cpu.large.nodes import MAX_BATCH_ENTRIES, LargeNodes
from jtree_kernels.cpu.large.passes import Inheritance
from jtree_kernels.cpu.large.setting import Setting
from jtree_kernels.cpu.rows.partition import entries_of
from jtree_kernels.cpu.storage.dense import UNBINNED, Binned, bin_table, transposed
from jtree_kernels.cpu.subtrees.nodes import SmallNodes
from jtree_kernels.rule.criteria.hooks import needs_runs
from jtree_kernels.rule.problem import pose_problem, root_batch
from jtree_kernels.rule.runs import MAX_CODED_RUN
from jtree_kernels.runtime.forks import Lock, cached_property
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import choose_maps, sampled_rows
from jtree_kernels.table.columns import any_missing, locate_columns

# None of these changes a tree. Tests lower the first two to send tiny tables through histograms.
SMALL_NODE = 2048  # entries up to which sorted lists beat histograms, for few classes
SMALL_TABLE = 50_000  # cells up to which binning does not pay
_LISTED_CELLS = 2**22  # of one thread's sorted lists
_LONG_ROW = 64  # features
_HISTOGRAM_BYTES = 2**24  # of one batch
_SMALL_BATCH_VALUES = 2**19  # entries x values per thread, between two returns to the grower


class CpuTrainer:
    def __init__(self, table: Table) -> None:
        self.table, self.columns = table, locate_columns(table)
        self.workspace = Workspace()
        self._lock = Lock()  # a forest's trees start at the same time
        self._binned: Binned | None = None
        self._by_column: Codes | None = None
        self._has_missing: bool | None = None

    def binned(self, n_threads: int) -> Binned:
        with self._lock:
            if self._binned is None:
                team, n_rows = Team(n_threads), self.table.n_rows
                maps = choose_maps(self.columns, sampled_rows(n_rows), team)
                self._binned = bin_table(self.columns, maps, n_rows, team, self.workspace)
            return self._binned

    def codes_by_column(self, n_threads: int) -> Codes:
        binned = self.binned(n_threads)
        with self._lock:
            if self._by_column is None:
                self._by_column = Codes(
                    transposed(binned.codes, Team(n_threads)), binned.maps, 1, binned.n_rows
                )
            return self._by_column

    def has_missing(self, n_threads: int) -> bool:
        if self._has_missing is None:
            self._has_missing = any_missing(self.columns, self.table.n_rows, Team(n_threads))
        return self._has_missing

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> CpuGrowth:
        return CpuGrowth(self, sample, rule, n_threads)


class CpuGrowth:
    def __init__(
        self, trainer: CpuTrainer, sample: Sample, rule: SplitRule, n_threads: int
    ) -> None:
        shares_rows = rule.missing == "fractional" and trainer.has_missing(n_threads)
        table = trainer.table
        self._trainer, self._sample, self._rule = trainer, sample, rule
        problem = pose_problem(table, trainer.columns, sample, rule, shares_rows)
        self._setting = Setting.of(problem, n_threads)
        self._small_nodes = SmallNodes(problem, n_threads, len(sample.targets))
        self._bins = table.n_rows * table.n_features > SMALL_TABLE and not needs_runs(
            problem.criterion
        )

    @cached_property
    def _large_nodes(self) -> LargeNodes:
        trainer, n_threads = self._trainer, self._setting.n_threads
        # A few features of a long row are better read by column.
        by_column = self._rule.max_features and trainer.table.n_features > _LONG_ROW
        codes = trainer.codes_by_column(n_threads) if by_column else None
        return LargeNodes(self._setting, trainer.binned(n_threads), codes)

    @cached_property
    def _cells_per_feature(self) -> float:
        """In a histogram of the lowest resolution."""
        n_bins = np.maximum(self._trainer.table.n_levels, 1 << MIN_BITS).mean()
        return n_bins * cell_layout(self._setting.criterion)[0]

    def root(self) -> Batch:
        entries = entries_of(self._setting.criterion, self._sample)
        return root_batch(self._setting.criterion, self._sample, self._rule, Inheritance(entries))

    def is_small(self, batch: Batch) -> Array:
        if not self._bins:
            return np.ones(len(batch.open), np.bool_)
        limit = SMALL_NODE * max(1.0, self._cells_per_feature / 4096)
        draws = self._rule.max_features and not self._rule.random_cuts
        if draws and self._trainer.table.n_features <= _LONG_ROW:  # lists are not handed down
            limit /= 2
        depth_left = self._rule.max_depth - batch.open[0]["depth"]
        if 0 < depth_left <= 3:  # too few to repay the sorting
            limit = limit * depth_left / 4
        n_threads, n_searched = self._setting.n_threads, self._setting.problem.rule["n_drawn"]
        if n_threads > 1:  # every thread needs subtrees to finish
            limit = min(limit, max(limit, len(self._sample.targets) / n_threads) / 4)
        limit = min(limit, MAX_CODED_RUN, max(128, _LISTED_CELLS // n_searched))
        return batch.open["n_entries"] <= limit

    def n_at_once(self, batch: Batch, small: bool) -> int:
        if len(batch.open) == 1:
            return 1
        sizes, setting = batch.open["n_entries"], self._setting
        if small:
            loads = sizes * (
                max(1, setting.criterion.n_values // 8) / _SMALL_BATCH_VALUES / setting.n_threads
            )
        else:
            cell_bytes = np.dtype(cell_layout(setting.criterion)[1]).itemsize
            node_bytes = self._cells_per_feature * cell_bytes * setting.problem.rule["n_drawn"]
            fineness = np.maximum(np.sqrt(sizes) * (2 / (1 << MIN_BITS)), 1)
            loads = np.maximum(fineness * node_bytes / _HISTOGRAM_BYTES, sizes / MAX_BATCH_ENTRIES)
            loads /= max(1, setting.n_threads / 4)
        n = max(1, int(loads.cumsum().searchsorted(1.0, "right")))
        # Keep two siblings together, so that one's histogram serves to derive the other's.
        parts_siblings = n < len(sizes) and batch.open[n]["parent"] == batch.open[n - 1]["parent"]
        return n + 1 if parts_siblings and sizes[n - 1] + sizes[n] < 2 * MAX_BATCH_ENTRIES else n

    def finish(self, batch: Batch, min_gain: float) -> list[Subtrees]:
        self._setting.problem.rule["min_gain"] = min_gain / self._sample.common_weight
        binned = self._trainer.binned(self._setting.n_threads) if self._bins else UNBINNED
        self._small_nodes.finish(batch, batch.entries.entries, binned)
        return []

    def finish_rest(self) -> list[Subtrees]:
        return self._small_nodes.subtrees()

    def split(self, batch: Batch, min_gain: float) -> Splits:
        self._setting.problem.rule["min_gain"] = min_gain / self._sample.common_weight
        return self._large_nodes.split(batch, SMALL_NODE)

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        return self._large_nodes.cuts(batch), batch.open
