"""Before a tree grows: making sure of its memory, and putting its Problem on the device."""

from __future__ import annotations

from bisect import bisect_left
from typing import NamedTuple

from jtree_kernels.contract import Sample, SplitRule, Table
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.rows.entries import entry_bytes, unit_bytes
from jtree_kernels.cuda.rows.partition import PLACE
from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.memory import SlabMemory
from jtree_kernels.cuda.storage.binning import CODE, row_size
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.rule.criteria import criterion_for
from jtree_kernels.rule.problem import pose_problem

_N_BUDGETS = 3  # a batch's histograms or cuts, their parents', and the gathered keys
_GROVES_IN_SPARE = 4
_SMALL_BYTES = 2**18  # the slabs of small buffers, and bin edges
_MOST_BYTES_PER_CELL = 1024  # of batches: a tiny table cannot fill its budget


class _Size(NamedTuple):
    """Of a table that may not exist yet."""

    n_rows: int
    n_features: int


def _code_bytes(table: Table | _Size, n_entries: int) -> int:
    """0 unless the root is large enough for histograms."""
    n_codes = table.n_rows * row_size(table.n_features)
    return (n_entries > limits.SMALL_NODE) * CODE.itemsize * n_codes


def _bytes_per_entry(sample: Sample, rule: SplitRule) -> int:
    criterion = criterion_for(sample, rule, False)
    return entry_bytes(criterion) + unit_bytes(criterion) + PLACE.itemsize


def _growth_bytes(table: Table | _Size, sample: Sample, rule: SplitRule, n_entries: int) -> int:
    """What growth takes beside the table and its codes."""
    batches = _N_BUDGETS * limits.least_budget(table.n_rows, table.n_features)
    batches = min(batches, _MOST_BYTES_PER_CELL * n_entries * table.n_features)
    return n_entries * _bytes_per_entry(sample, rule) + batches + _SMALL_BYTES


def prepare(table: DeviceTable, n_threads: int) -> None:
    """Do now what the first tree would do for all."""
    n_bytes = _code_bytes(table.on_host, table.on_host.n_rows)
    with table.working(table.new_memory()):
        table.upload("Preparing", n_bytes, n_threads)
        if n_bytes:
            table.codes()


def _tree_bytes(table: Table | _Size, sample: Sample, rule: SplitRule, n_entries: int) -> int:
    codes = 0 if rule.random_cuts else _code_bytes(table, n_entries)
    return codes + _growth_bytes(table, sample, rule, n_entries)


def _upload(table: DeviceTable, sample: Sample, rule: SplitRule, n_threads: int) -> None:
    """The table and its codes, if there is room for one tree beside them."""
    n_bytes = _tree_bytes(table.on_host, sample, rule, len(sample.targets))
    table.upload("Growing a tree on", n_bytes, n_threads)


def count_rows_that_fit(table: DeviceTable, sample: Sample, rule: SplitRule) -> int:
    """All of them if the table is on the device already."""
    cells, n_bytes = table.on_host, table.bytes_to_upload()

    def is_too_many(n_rows: int) -> bool:
        size, n_entries = _Size(n_rows, cells.n_features), min(n_rows, len(sample.targets))
        needed = n_bytes * n_rows // cells.n_rows + _tree_bytes(size, sample, rule, n_entries)
        return not table.pool.has_room(needed)

    with table.gpu.current():
        if not n_bytes or not is_too_many(cells.n_rows):
            return cells.n_rows
        return bisect_left(range(1, cells.n_rows), True, key=is_too_many)


def count_trees_at_once(table: DeviceTable, sample: Sample, rule: SplitRule, n_threads: int) -> int:
    """How many trees of up to so many rows should grow together."""
    with table.working(table.new_memory()):
        _upload(table, sample, rule, n_threads)
        spare = table.pool.spare_bytes()
    # A user's allocator does not say what it has, so it is asked for little.
    n_bytes = spare // _GROVES_IN_SPARE or limits.least_budget(
        table.on_host.n_rows, table.on_host.n_features
    )
    n_entries = min(n_bytes // _bytes_per_entry(sample, rule), limits.GROVE_ENTRIES)
    return max(1, n_entries // len(sample.targets))


def pose_on_device(
    table: DeviceTable,
    memory: SlabMemory,
    sample: Sample,
    rule: SplitRule,
    n_threads: int,
    n_trees: int = 1,
) -> DeviceProblem:
    cells = table.on_host
    _upload(table, sample, rule, n_threads)
    shares_rows = rule.missing == "fractional" and table.has_missing()
    problem = pose_problem(cells, table.columns.on_host, sample, rule, shares_rows)
    needed = _growth_bytes(cells, sample, rule, n_trees * len(sample.targets))
    budget = limits.budget_for(cells.n_rows, cells.n_features, table.pool.spare_bytes() - needed)
    if not rule.random_cuts and _code_bytes(cells, len(sample.targets)):
        table.codes()  # first, so that they do not hold on to the arena
    table.pool.reserve(needed)
    return DeviceProblem(problem, table, memory, budget)
