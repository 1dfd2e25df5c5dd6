"""Before a tree grows: making sure of its memory, and putting its Problem on the device."""

from __future__ import annotations

from jtree_kernels.contract import Sample, SplitRule, Table
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.rows.entries import entry_bytes, unit_bytes
from jtree_kernels.cuda.rows.partition import PLACE
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.storage.binning import CODE
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.rule.criteria import criterion_for
from jtree_kernels.rule.problem import pose_problem

_N_BUDGETS = 3  # a batch's histograms or cuts, their parents', and the gathered keys
_MOST_BYTES_PER_CELL = 1024  # of batches: a tiny table cannot fill its budget


def _code_bytes(table: Table, n_entries: int) -> int:
    """0 unless the root is large enough for histograms."""
    return (n_entries > limits.SMALL_NODE) * CODE.itemsize * table.n_rows * table.n_features


def _growth_bytes(table: Table, sample: Sample, rule: SplitRule) -> int:
    """What growing a tree takes beside the table itself."""
    criterion, n_entries = criterion_for(sample, rule, False), len(sample.targets)
    codes = 0 if rule.random_cuts else _code_bytes(table, n_entries)
    entries = n_entries * (entry_bytes(criterion) + unit_bytes(criterion) + PLACE.itemsize)
    batches = _N_BUDGETS * limits.budget_for(table.n_rows, table.n_features)
    return codes + entries + min(batches, _MOST_BYTES_PER_CELL * n_entries * table.n_features)


def prepare(table: DeviceTable, n_threads: int) -> None:
    """Do now what the first tree would do for all."""
    n_bytes = _code_bytes(table.on_host, table.on_host.n_rows)
    with table.working(table.new_memory()):
        table.upload("Preparing", n_bytes, n_threads)
        if n_bytes:
            table.codes()


def pose_on_device(
    table: DeviceTable, memory: Memory, sample: Sample, rule: SplitRule, n_threads: int
) -> DeviceProblem:
    table.upload("Growing a tree on", _growth_bytes(table.on_host, sample, rule), n_threads)
    shares_rows = rule.missing == "fractional" and table.has_missing()
    problem = pose_problem(table.on_host, table.columns.on_host, sample, rule, shares_rows)
    return DeviceProblem(problem, table, memory)
