"""What every stage of one tree's growth on a GPU shares."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import OPEN, Array, Sample, SplitRule, Table
from jtree_kernels.cuda.columns import Columns
from jtree_kernels.cuda.device import Memory
from jtree_kernels.cuda.records import AGREEMENT, AHEAD, CRITERIA, CUT
from jtree_kernels.cuda.sources import Group
from jtree_kernels.rule.constants import BY_GAIN
from jtree_kernels.rule.criteria import Criterion, agreement_for, criterion_for
from jtree_kernels.rule.criteria.sums import sums_width, totals_width
from jtree_kernels.rule.problem import encode_rule

# None of these changes a tree. Tests lower them to send tiny tables down every path.
SMALL_NODE = 2048  # entries up to which a node is sorted in shared memory, not binned
LEAST_BUDGET, MOST_BUDGET = 2**25, 2**30
N_BUDGETS = 3  # a batch's histograms or cuts, their parents', and the gathered keys


def budget_for(n_rows: int, n_features: int) -> int:
    """The bytes that one batch's arrays may take: a third of a byte per cell, within limits."""
    return min(max(n_rows * n_features // 3, LEAST_BUDGET), MOST_BUDGET)


def entry_bytes(task: Criterion) -> int:
    """Of an entry's two halves."""
    targets = (task.outputs or 1) * (4 if task.n_classes else 8)
    return 2 * (4 + targets + 8 * bool(task.weighted) + 8 * bool(task.shares))


def growth_bytes(task: Criterion, n_entries: int, table: Table) -> int:
    """What growing a tree takes beside the table and its codes."""
    targets = (task.outputs or 1) * (4 if task.n_classes else 16)
    units_and_places = targets + 8 * bool(task.weighted) + 4 * bool(task.shares) + 4
    batches = N_BUDGETS * budget_for(table.n_rows, table.n_features)
    tiny_table = 1024 * n_entries * table.n_features  # which cannot fill its budget
    return n_entries * (entry_bytes(task) + units_and_places) + min(batches, tiny_table)


class Setting:
    def __init__(
        self,
        memory: Memory,
        table: Table,
        columns: Columns,
        sample: Sample,
        rule: SplitRule,
        shares_rows: bool,
    ) -> None:
        self.memory, self.gpu, self.columns = memory, memory.gpu, columns
        self.task = task = criterion_for(sample, rule, shares_rows)
        self.n_outputs, self.n_features = task.outputs or 1, table.n_features
        self.n_values = self.n_outputs * (task.n_classes or 1)
        self.n_levels: Array = table.n_levels
        self.max_levels, self.has_numbers = int(table.n_levels.max()), not table.n_levels.all()
        self.max_children = max(self.max_levels, 2) if rule.multiway else 2
        self.max_surrogates = min(rule.max_surrogates, table.n_features - 1)
        self.budget = budget_for(table.n_rows, table.n_features)
        self.rule = encode_rule(task, rule, sample, table)
        trends = np.zeros(table.n_features, np.int8) if rule.trends is None else rule.trends
        self.problem = Group(
            "Problem",
            rule=self.rule,
            columns=columns.records,
            trends=memory.upload(trends),
            n_features=table.n_features,
            max_levels=self.max_levels,
            **_members(task, CRITERIA[rule.criterion]),
        )
        ahead = np.zeros(table.n_features, AHEAD)
        ahead["n_numeric"][1:] = (table.n_levels[:-1] == 0).cumsum()
        level_cells = np.where(table.n_levels, table.n_levels + 2, 0).astype(np.int64)
        ahead["level_cells"][1:] = level_cells[:-1].cumsum()
        self.ahead, self.level_cells = memory.upload(ahead), int(level_cells.sum())
        self.n_numeric = int(np.count_nonzero(table.n_levels == 0))

    def set_min_gain(self, min_gain: float) -> None:
        self.rule["min_gain"] = min_gain / self.rule["common_weight"]
        self.problem = self.problem.but(rule=self.rule)

    def agreement_problem(self) -> Group:
        """The search for surrogates takes every feature's best cut."""
        rule = self.rule.copy()
        rule["n_drawn"], rule["random_cuts"], rule["selection"] = self.n_features, False, BY_GAIN
        return self.problem.but(rule=rule, **_members(agreement_for(self.task), AGREEMENT))

    @property
    def node_bytes(self) -> int:
        """What a batch holds for each node, histograms apart."""
        n_slots = self.n_features if self.max_surrogates else int(self.rule["n_drawn"])
        per_child = OPEN.itemsize + 8 * self.n_outputs + 64
        own = 256 + 16 * self.problem["totals_width"] + 40 * self.max_surrogates
        return own + n_slots * (CUT.itemsize + 16) + self.max_children * per_child


def _members(task: Criterion, criterion: int) -> dict[str, int]:
    return {
        "criterion": criterion,
        "n_classes": task.n_classes,
        "n_outputs": task.outputs or 1,
        "width": sums_width(task),
        "totals_width": totals_width(task),
        "weighted": bool(task.weighted),
        "shares": bool(task.shares),
    }
