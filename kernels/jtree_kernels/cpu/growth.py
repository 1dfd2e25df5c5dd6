"""Growth on the CPU: which nodes go through the stages or to one thread, and how many at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jtree_kernels.contract import (
    Array,
    Batch,
    Grove,
    Sample,
    SparseCells,
    SplitRule,
    Splits,
    Subtrees,
    Table,
    positions_in,
)
from jtree_kernels.cpu.batch import Inheritance, Local, widths_of
from jtree_kernels.cpu.counting.records import MOST_CLASSES, MOST_FEATURES, MOST_LEVELS
from jtree_kernels.cpu.rows import dense as dense_rows
from jtree_kernels.cpu.rows.dense import Tools
from jtree_kernels.cpu.rows.exporting import sample_at
from jtree_kernels.cpu.rows.roots import store_grove, store_sample
from jtree_kernels.cpu.sparse.growth import SparseGrowth
from jtree_kernels.cpu.sparse.histogram import histogram_in_blocks
from jtree_kernels.cpu.sparse.storage import Storage
from jtree_kernels.cpu.stages import Stages
from jtree_kernels.cpu.storage.coding import MIN_BITS
from jtree_kernels.cpu.storage.dense import UNBINNED, Binned
from jtree_kernels.cpu.storage.ranking import has_infinities
from jtree_kernels.cpu.storage.table import LONG_ROW, DenseTable
from jtree_kernels.cpu.subtrees.nodes import SmallNodes
from jtree_kernels.cpu.subtrees.stack import has_screen, is_plain
from jtree_kernels.cpu.user_histogram import histogram
from jtree_kernels.rule.criteria.hooks import needs_runs
from jtree_kernels.rule.problem import Problem, grove_batch, pose_problem, resumed_batch, root_batch
from jtree_kernels.rule.runs import MAX_CODED_RUN
from jtree_kernels.runtime.forks import cached_property
from jtree_kernels.runtime.team import Team

# None of these changes a tree. Tests lower the first two to send tiny tables through histograms.
SMALL_NODE = 2048  # entries up to which sorted lists beat histograms, for few classes
SMALL_TABLE = 50_000  # cells up to which binning does not pay
_SCREENED = 16  # SMALL_NODEs up to which the screen beats histograms
_COUNTED = 512  # SMALL_NODEs up to which counting does
_COUNTED_ALONE = 20_000  # rows; on more, lopsided splits need the stages' peeling
_ANY_TABLE = 1 / 64  # of SMALL_TABLE: cells from which the screen repays binning
_FEW_CELLS = 64  # per thread, in SMALL_NODEs: a batch's fixed cost is worth as much
_LISTED_CELLS = 2**22  # of one thread's sorted lists
_GROVE_ENTRIES = 2**20  # or fewer, with many values per node
_HISTOGRAM_BYTES = 2**24  # of one batch


def _ranks_to_count(problem: Problem, dense: DenseTable, team: Team) -> Binned | None:
    table = dense.table
    has_few = problem.criterion.n_classes <= MOST_CLASSES and problem.max_levels <= MOST_LEVELS
    is_worth_it = table.n_rows * table.n_features > SMALL_TABLE * _ANY_TABLE
    if not (has_few and is_worth_it and table.n_features <= MOST_FEATURES and is_plain(problem)):
        return None
    ranked = dense.ranked(team)
    # A random threshold is drawn between the values of the least and the greatest code.
    return None if ranked and problem.rule["random_cuts"] and has_infinities(ranked) else ranked


def _suits_counting_alone(table: Table, rule: SplitRule) -> bool:
    """Whether the stages' fixed costs would outweigh what their histograms and threads save."""
    is_middling = SMALL_TABLE < table.n_rows * table.n_features <= 3 * SMALL_TABLE
    return is_middling and table.n_rows <= _COUNTED_ALONE and rule.max_depth > 3


class CpuTrainer:
    grove_per_thread = True

    def __init__(self, table: Table) -> None:
        self._storage = Storage(table, table.n_rows * table.n_features > SMALL_TABLE)
        self.growths: set[int] = set()  # the ids of those under way

    @property
    def dense(self) -> DenseTable:
        return self._storage.dense()

    def known_gaps(self) -> Array | None:
        return self._storage.known_gaps

    def prepare(self, n_threads: int) -> None:
        if self._storage.is_large and not self._storage.sparse(SplitRule("gini"), n_threads):
            self.dense.binned(Team(n_threads))

    def start(self, sample: Sample, rule: SplitRule, n_threads: int) -> CpuGrowth | SparseGrowth:
        if sparse := self._storage.sparse(rule, n_threads):
            return SparseGrowth(sparse, sample, rule, n_threads)
        return CpuGrowth(self, sample, rule, Team(n_threads))

    def resume(
        self, sample: Sample, rule: SplitRule, nodes: Batch | None, n_threads: int
    ) -> CpuGrowth:
        """Never sparse, so that its nodes can be handed on. Without nodes, from the root."""
        growth = CpuGrowth(self, sample, rule, Team(n_threads))
        if nodes is not None:
            growth._roots = [resumed_batch(nodes, growth.root().entries)]
        return growth

    def grove_size(self, sample: Sample, rule: SplitRule, n_draws: int, n_threads: int) -> int:
        """Trees that grow together share what Python spends on each batch."""
        if self._storage.sparse(rule, n_threads):  # whose trees have few batches
            return 0
        n_rows, n_outputs = sample.targets.shape
        per_entry = 1 + n_outputs * (sample.n_classes or 1) // 8
        return max(1, _GROVE_ENTRIES // (min(n_rows, n_draws or n_rows) * per_entry))

    def start_grove(
        self, sample: Sample, rule: SplitRule, grove: Grove, n_threads: int
    ) -> CpuGrowth:
        return CpuGrowth(self, sample, rule, Team(n_threads), grove)

    def histogram(
        self, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
    ) -> tuple[Array, Array]:
        if isinstance(cells := self._storage.table.cells, SparseCells):
            return histogram_in_blocks(
                cells, lambda block: histogram(block, sample, node_ids, n_nodes, n_threads)
            )
        result = histogram(self.dense, sample, node_ids, n_nodes, n_threads)
        self.tidy_up()
        return result

    def tidy_up(self) -> None:
        """Memory is kept for a forest's next tree, but must not add to a lone tree's assembly."""
        if not self.growths:
            self.dense.workspace.release()


class CpuGrowth:
    def __init__(
        self,
        trainer: CpuTrainer,
        sample: Sample,
        rule: SplitRule,
        team: Team,
        grove: Grove | None = None,
    ) -> None:
        dense, self._trainer = trainer.dense, trainer
        trainer.growths.add(id(self))
        table, whole, n_trees = dense.table, sample, len(grove.seeds) if grove else 1
        sample, n_entries = sample.as_drawn(grove.n_draws if grove else 0), len(sample.targets)
        shares_rows = rule.missing == "fractional" and dense.has_missing(team)
        self._problem = problem = pose_problem(table, dense.columns, sample, rule, shares_rows)
        self._sample, self._rule, self._table = sample, rule, table
        n_cells, self._has_screen = table.n_rows * table.n_features, has_screen(problem)
        self._needs_runs = needs_runs(problem.criterion)  # then only more threads gain by stages
        least_binned = SMALL_TABLE * (_ANY_TABLE if self._has_screen else 1)
        self._bins = n_cells > least_binned and not self._needs_runs
        self._tools, self._min_gain = Tools(problem, n_entries, dense, team), rule.min_gain
        # A forest's trees share the ranking. A lone tree repays it only by doing without stages.
        is_in_forest = sample.are_counts or (grove and sample.weights is None)
        may_count = is_in_forest or (sample.weights is None and _suits_counting_alone(table, rule))
        self._ranked = _ranks_to_count(problem, dense, team) if may_count else None
        self._has_stages = n_cells > SMALL_TABLE and (team.n_threads > 1 or not self._needs_runs)
        if self._ranked and not is_in_forest:
            self._has_stages = False
        finishers = team if self._has_stages or grove else Team(1)  # or else the root is small
        n_codes = int(self._ranked.maps["missing_code"].max()) + 1 if self._ranked else 0
        self._small_nodes = SmallNodes(
            problem, n_entries, n_trees, finishers, dense.workspace, n_codes
        )
        self._n_searched = rule.max_features or table.n_features
        root = root_batch(problem.criterion, sample, rule, None)
        if grove:
            store, sizes, self.is_even = store_grove(self._tools, whole, grove)
            root, n_entries = grove_batch(root, grove.seeds, sizes), int(sizes.sum())
        else:
            store = store_sample(self._tools, sample)
        self._roots, self._n_entries = [root._replace(entries=Inheritance(store))], n_entries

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
        return self._roots.pop()  # so that its entries go when they have been moved

    @cached_property
    def _small_limits(self) -> tuple[int, int]:
        """The most entries of a small node: as a rule, and ever."""
        n_cells = self._bins_per_feature * widths_of(self._problem.criterion).cell
        limit, rule = SMALL_NODE * max(1.0, n_cells / 4096), self._rule
        if self._ranked:  # beyond which, with all features, it pays to derive histograms
            limit *= _COUNTED if rule.max_features or rule.random_cuts else 2
        elif rule.random_cuts:  # which sort only levels
            limit *= 1 if self._problem.max_levels else _SCREENED
        elif rule.max_features and self._table.n_features <= LONG_ROW:
            limit *= _SCREENED if self._has_screen else 1 / 2  # lists are not handed down
        most = max(128, _LISTED_CELLS // self._n_searched)
        return int(limit), most if self._ranked else min(most, MAX_CODED_RUN)

    def is_small(self, batch: Batch) -> Array:
        if not self._has_stages:
            return np.ones(len(batch.open), np.bool_)
        depth = int(batch.open["depth"][0])
        sizes, n_threads = batch.open["n_entries"], self._tools.team.n_threads
        if self._needs_runs:
            return sizes <= max(SMALL_NODE, self._n_entries // (2 * n_threads))
        usual, most = self._small_limits
        depth_left = self._rule.max_depth - depth
        limit = usual = usual * min(depth_left or 4, 4) / 4  # a few splits do not repay sorting
        if n_threads > 1:  # every thread needs subtrees to finish
            limit = min(usual, max(usual, self._n_entries / n_threads) / 4)
        if len(sizes) <= 16 * n_threads:
            # A few nodes do not repay the fixed cost of the stages, if the threads can divide them.
            few, each = _FEW_CELLS * SMALL_NODE // self._n_searched, sizes.tolist()
            if sum(each) <= few * n_threads:
                limit = max(limit, min(4 * limit, sum(each) // n_threads))
            # Even splits would have divided them by now, and lopsided ones may never.
            is_late = depth >= n_threads.bit_length()
            if is_late and max(each) <= min(4 * usual, few):
                is_last = sum(size for size in each if size > limit) <= few * n_threads
                limit = most if is_last else limit
        return sizes <= min(limit, most)

    def n_at_once(self, batch: Batch, small: bool) -> int:
        n_nodes, tools = len(batch.open), self._tools
        sizes, n_rows = batch.open["n_entries"], self._n_entries
        if small:
            most = self._small_nodes.most_held
            return n_nodes if n_rows <= most else max(1, int(sizes.cumsum().searchsorted(most)))
        # A node's histograms have about 5√n bins per feature, or else the fewest.
        node_bytes = self._bins_per_feature * widths_of(self._problem.criterion).cell_bytes
        budget = (
            _HISTOGRAM_BYTES * max(1, tools.team.n_threads / 4) / (node_bytes * self._n_searched)
        )
        per_root = 5 / (1 << MIN_BITS)
        if tools.has_halves and n_nodes + per_root * math.sqrt(n_nodes * n_rows) <= budget:
            return n_nodes
        loads = np.maximum(np.sqrt(sizes) * per_root, 1) / budget
        if not tools.has_halves:
            loads = np.maximum(
                loads, sizes / dense_rows.MAX_BATCH_ENTRIES / max(1, tools.team.n_threads / 4)
            )
        n = max(1, int(loads.cumsum().searchsorted(1.0, "right")))
        # Two siblings stay together, so that one's histogram serves to derive the other's.
        if n == n_nodes or batch.open["parent"][n] != batch.open["parent"][n - 1]:
            return n
        return n + int(
            tools.has_halves or sizes[n - 1] + sizes[n] < 2 * dense_rows.MAX_BATCH_ENTRIES
        )

    def _set_min_gain(self, min_gain: float) -> None:
        if min_gain != self._min_gain:
            self._min_gain = min_gain
            self._problem.rule["min_gain"] = min_gain / self._sample.common_weight

    def finish(self, batch: Batch, min_gain: float) -> Iterator[Subtrees]:
        self._set_min_gain(min_gain)
        store = batch.entries.store
        if self._ranked or not self._bins:
            return self._small_nodes.finish(batch, Local(self._ranked or UNBINNED, store.entries))
        return self._small_nodes.finish(batch, store.export())

    def sample_of(self, batch: Batch) -> Sample:
        """The rows of some nodes, node after node, for another trainer to `resume`."""
        entries, nodes = batch.entries.store.entries, batch.open
        positions = positions_in(nodes["start"], nodes["n_entries"])
        return replace(sample_at(self._sample, entries, positions), rows=entries.rows[positions])

    def finish_rest(self) -> Iterator[Subtrees]:
        return self._small_nodes.finish_rest()

    def split(self, batch: Batch, min_gain: float) -> Splits:
        self._set_min_gain(min_gain)
        return self._stages.split(batch, SMALL_NODE // 4)

    def cuts(self, batch: Batch) -> tuple[Array, Array]:
        return self._stages.cuts(batch), batch.open
