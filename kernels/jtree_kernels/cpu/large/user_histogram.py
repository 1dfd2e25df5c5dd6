"""The histogram kernel's sums and bins in the user's terms, for `jtree.histogram`."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Sample, Table
from jtree_kernels.cpu.large.description import blocks_of, describe_batch
from jtree_kernels.cpu.large.passes import Inheritance, Passes
from jtree_kernels.cpu.large.search import Nodes
from jtree_kernels.cpu.large.setting import Setting
from jtree_kernels.cpu.rows.partition import entries_of
from jtree_kernels.cpu.storage.dense import bin_table
from jtree_kernels.rule.criteria.sums import cell_width
from jtree_kernels.rule.problem import pose_problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.rule.user_histogram import BITS, UserHistogram, rule_for
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import choose_maps, sampled_rows
from jtree_kernels.table.columns import locate_columns


def histogram(
    table: Table, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
) -> tuple[Array, Array]:
    columns = locate_columns(table)
    problem = pose_problem(table, columns, sample, rule_for(sample), False)
    setting = Setting.of(problem, n_threads)
    maps = choose_maps(columns, sampled_rows(table.n_rows), Team(n_threads))
    binned = bin_table(columns, maps, table.n_rows, Team(n_threads), Workspace())
    entries = entries_of(problem.criterion, sample)
    if n_nodes > 1:  # NumPy sorts 16-bit integers by radix
        order = (node_ids.astype(np.uint16) if n_nodes <= 2**16 else node_ids).argsort(stable=True)
        entries = Entries(*(array.take(order) if len(array) else array for array in entries))
    result = UserHistogram(maps, sample, node_ids, n_nodes)
    batch = result.batch
    blocks = blocks_of(setting, batch.open, len(node_ids))
    totals = describe_batch(setting, batch, entries, blocks, len(node_ids))[0]
    nodes = Nodes(batch.open, batch.centres, totals, entries)
    passes = Passes(setting, binned, problem.criterion, problem, max_bits=BITS)
    found = passes.histograms(nodes, np.ones(len(totals), np.bool_), 0, Inheritance(entries))
    cells = found.cells.reshape(-1, cell_width(problem.criterion))
    result.put(
        0, batch, cells[: len(totals) * len(result.bins)].reshape(len(totals), len(result.bins), -1)
    )
    return result.edges, result.sums
