"""What every stage of one tree's growth on the CPU shares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jtree_kernels.contract import Array, Sample, SplitRule, Table
from jtree_kernels.cpu.rule.task import BY_GAIN, Task, encode_rule, task_for
from jtree_kernels.cpu.rule.workspace import Problem


@dataclass(frozen=True, eq=False)
class Setting:
    task: Task
    problem: Problem
    max_levels: int
    n_threads: int

    @classmethod
    def of(
        cls,
        table: Table,
        columns: Array,
        sample: Sample,
        rule: SplitRule,
        shares_rows: bool,
        n_threads: int,
    ) -> Setting:
        task = task_for(sample, rule, shares_rows)
        trends = np.zeros(table.n_features, np.int8) if rule.trends is None else rule.trends
        problem = Problem(encode_rule(task, rule, sample, table), columns, trends)
        return cls(task, problem, int(table.n_levels.max()), n_threads)

    @property
    def n_values(self) -> int:
        return (self.task.outputs or 1) * (self.task.n_classes or 1)

    def agreement_problem(self) -> Problem:
        """The search for surrogates takes every feature's best cut."""
        rule = self.problem.rule.copy()
        rule["n_drawn"], rule["random_cuts"] = len(self.problem.columns), False
        rule["selection"] = BY_GAIN
        return self.problem._replace(rule=rule)
