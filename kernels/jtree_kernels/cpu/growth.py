"""Growth on the CPU: which nodes go through the stages or to one thread, and how many at once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jtree_kernels.contract import Array, Batch, Sample, SplitRule, Splits, Subtrees, Table
from jtree_kernels.cpu.batch import Inheritance, Local, cell_bytes
from jtree_kernels.cpu.rows import dense as dense_rows
from jtree_kernels.cpu.rows.dense import DenseStore, Tools
from jtree_kernels.cpu.stages import Stages
from jtree_kernels.cpu.storage.coding import MIN_BITS
from jtree_kernels.cpu.storage.dense import UNBINNED
from jtree_kernels.cpu.storage.table import LONG_ROW, DenseTable
from jtree_kernels.cpu.subtrees.nodes import SmallNodes
from jtree_kernels.cpu.user_histogram import histogram
from jtree_kernels.rule.criteria.hooks import needs_runs
from jtree_kernels.rule.criteria.sums import cell_width
from jtree_kernels.rule.problem import pose_problem, root_batch
from jtree_kernels.rule.runs import MAX_CODED_RUN
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.team import Team

# None of these changes a tree. Tests lower the first two to send tiny tables through histograms.
SMALL_NODE = 2048  # entries up to which sorted lists beat histograms, for few classes
SMALL_TABLE = 50_000  # cells up to which binning does not pay
_LISTED_CELLS = 2**22  # of one thread's sorted lists
_HISTOGRAM_BYTES = 2**24  # of one batch
_SMALL_BATCH_VALUES = 2**19  # entries x values per thread, between two returns to the grower


class CpuTrainer:
    def __init__(self, table: Table) -> None:
        self.dense = DenseTable(table)
        self.growths: set[int] = set()  # the ids of those under way

    def prepare(self, n_threads: int) -> None:
        if self.dense.table.n_rows * self.dense.table.n_features > SMALL_TABLE:
            self.dense.binned(Team(n_threads))

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> CpuGrowth:
        return CpuGrowth(self, sample, rule, Team(n_threads))

    def histogram(
        self, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        result = histogram(self.dense, sample, node_ids, n_nodes, n_threads)
        self.tidy_up()
        return result

    def tidy_up(self) -> None:
        """Memory is kept for a forest's next tree, but must not add to a lone tree's assembly."""
        if not self.growths:
            self.dense.workspace.release()


class CpuGrowth:
    def __init__(self, trainer: CpuTrainer, sample: Sample, rule: SplitRule, team: Team) -> None:
        dense, self._trainer = trainer.dense, trainer
        trainer.growths.add(id(self))
        table, n_entries = dense.table, len(sample.targets)
        shares_rows = rule.missing == "fractional" and dense.has_missing(team)
        self._problem = problem = pose_problem(table, dense.columns, sample, rule, shares_rows)
        self._sample, self._rule, self._table = sample, rule, table
        self._bins = table.n_rows * table.n_features > SMALL_TABLE and not needs_runs(
            problem.criterion
        )
        self._tools = Tools(problem, n_entries, dense, team)
        # Without bins the root is small, and one thread grows the whole tree.
        self._small_nodes = SmallNodes(
            problem, n_entries, team if self._bins else Team(1), dense.workspace
        )

    def __del__(self) -> None:
        self._trainer.growths.discard(id(self))
        self._trainer.tidy_up()

    @cached_property
    def _stages(self) -> Stages:
        tools = self._tools
        return Stages(self._problem, tools.binned.coding, tools.team, tools.workspace)

    @cached_property
    def _bins_per_feature(self) -> float:
        """In a histogram of the lowest resolution."""
        return float(np.maximum(self._table.n_levels, 1 << MIN_BITS).mean())

    def root(self) -> Batch:
        store = DenseStore.of_sample(self._tools, self._sample)
        return root_batch(self._problem.criterion, self._sample, self._rule, Inheritance(store))

    def is_small(self, batch: Batch) -> Array:
        if not self._bins:
            return np.ones(len(batch.open), np.bool_)
        n_cells = self._bins_per_feature * cell_width(self._problem.criterion)
        limit, rule = SMALL_NODE * max(1.0, n_cells / 4096), self._rule
        draws = rule.max_features and not rule.random_cuts
        if draws and self._table.n_features <= LONG_ROW:  # lists are not handed down
            limit /= 2
        depth_left = rule.max_depth - batch.open["depth"][0]
        if 0 < depth_left <= 3:  # too little to repay the sorting
            limit = limit * depth_left / 4
        n_threads, n_searched = (
            self._tools.team.n_threads,
            rule.max_features or self._table.n_features,
        )
        if n_threads > 1:  # every thread needs subtrees to finish
            limit = min(limit, max(limit, len(self._sample.targets) / n_threads) / 4)
        limit = min(limit, MAX_CODED_RUN, max(128, _LISTED_CELLS // n_searched))
        return batch.open["n_entries"] <= int(limit)

    def n_at_once(self, batch: Batch, small: bool) -> int:
        if len(batch.open) == 1:
            return 1
        sizes, criterion = batch.open["n_entries"], self._problem.criterion
        n_threads, most_entries = self._tools.team.n_threads, dense_rows.MAX_BATCH_ENTRIES
        if small:
            loads = sizes * (max(1, criterion.n_values // 8) / _SMALL_BATCH_VALUES / n_threads)
        else:
            n_searched = self._rule.max_features or self._table.n_features
            node_bytes = self._bins_per_feature * cell_bytes(criterion) * n_searched
            fineness = np.maximum(np.sqrt(sizes) * (2 / (1 << MIN_BITS)), 1)
            loads = np.maximum(fineness * (node_bytes / _HISTOGRAM_BYTES), sizes / most_entries)
            loads /= max(1, n_threads / 4)
        n = max(1, int(loads.cumsum().searchsorted(1.0, "right")))
        # Keep two siblings together, so that one's histogram serves to derive the other's.
        parts_siblings = n < len(sizes) and batch.open[n]["parent"] == batch.open[n - 1]["parent"]
        return n + 1 if parts_siblings and sizes[n - 1] + sizes[n] < 2 * most_entries else n

    def finish(self, batch: Batch, min_gain: float) -> Iterator[Subtrees]:
        self._problem.rule["min_gain"] = min_gain / self._sample.common_weight
        store = batch.entries.store
        local = store.export() if self._bins else Local(UNBINNED, store.entries)
        return self._small_nodes.finish(batch, local)

    def finish_rest(self) -> list[Subtrees]:
        return self._small_nodes.take_output()

    def split(self, batch: Batch, min_gain: float) -> Splits:
        self._problem.rule["min_gain"] = min_gain / self._sample.common_weight
        return self._stages.split(batch, SMALL_NODE // 4)

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        return self._stages.cuts(batch), batch.open
