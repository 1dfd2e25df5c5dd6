"""The histogram kernel's sums in the user's terms, for `jtree.histogram`, in the CPU's bins."""

from __future__ import annotations

import dataclasses

import numpy as np

from jtree_kernels.contract import Array, Batch, Sample
from jtree_kernels.cuda.batch import upload_nodes
from jtree_kernels.cuda.posing import pose_on_device
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import END_CELLS, TO_CUTS, WORD
from jtree_kernels.cuda.rows.histogram import build_histograms
from jtree_kernels.cuda.rows.histogram_plan import Plans, plan_histograms
from jtree_kernels.cuda.rows.partition import group_entries
from jtree_kernels.cuda.rows.roots import root_entries
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.search.description import describe
from jtree_kernels.cuda.search.pairs import open_search
from jtree_kernels.cuda.storage import binning, inspection
from jtree_kernels.cuda.storage.table import DeviceTable
from jtree_kernels.rule.user_histogram import UserHistogram, rule_for
from jtree_kernels.runtime.team import Team
from jtree_kernels.table import columns as host_columns
from jtree_kernels.table.bin_maps import BinMaps, choose_maps, sampled_rows


def _choose_maps(problem: DeviceProblem, n_threads: int) -> BinMaps:
    """The CPU's choice, from the same few rows."""
    table = problem.table
    cells = inspection.read_rows(problem.memory, table.columns, sampled_rows(table.on_host.n_rows))
    sampled = host_columns.locate_columns(dataclasses.replace(table.on_host, cells=cells))
    return choose_maps(sampled, np.arange(len(cells), dtype=np.int32), Team(n_threads))


def _code_table(problem: DeviceProblem, edges: Array, n_bins: Array) -> Group:
    bits = int(n_bins.max(initial=2, where=problem.n_levels == 0) - 1).bit_length()
    padded = np.full((len(edges), 1 << bits), np.inf)
    padded[:, : edges.shape[1]] = edges[:, : 1 << bits] + 0.0  # which makes -0.0 into 0.0
    keys = padded.view(np.int64)
    keys[keys < 0] ^= np.iinfo(np.int64).max
    memory = problem.memory
    return binning.code_table(memory, problem.table.columns, memory.upload(keys), bits)


def _plan(problem: DeviceProblem, codes: Group, nodes: Array) -> Plans:
    """Every node gets all the bins."""
    layout = problem.cell_layout._replace(fewest_bits=codes["bits"], most_bits=codes["bits"])
    return plan_histograms(layout, nodes)


def _sum_by_bin(
    problem: DeviceProblem, entries: Group, codes: Group, nodes: Batch
) -> tuple[Batch, Array]:
    """The nodes with their scales, and each one's cells as they lie on the device."""
    opened = upload_nodes(problem, nodes, binned=True)
    batch = describe(problem, entries, opened, want_all=True)
    plans = _plan(problem, codes, nodes.open)
    histograms = build_histograms(batch, open_search(batch, TO_CUTS), codes, plans)
    scaled, centres, cells = problem.memory.download(
        opened.open, opened.centres, histograms.packed["cells"]
    )
    return Batch(scaled, centres[:, None], None), cells.reshape(len(scaled), -1)


def _cell_positions(
    problem: DeviceProblem, bits: int, result: UserHistogram
) -> tuple[Array, Array]:
    """For each bin that a user sees: its sums' cells, and whether those are running totals."""
    feature, has_values, width = result.features, result.bins >= 0, problem.width
    strides = np.where(problem.n_levels, problem.n_levels, 1 << bits).astype(np.int64) + END_CELLS
    first, stride = (strides.cumsum() - strides)[feature] * (width + 1), strides[feature]
    first += np.where(has_values, result.bins + 1, stride - 1)
    return first[:, None] + stride[:, None] * np.arange(width), has_values[:, None]


def histogram(
    table: DeviceTable, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
) -> tuple[Array, Array]:
    memory = table.new_memory()
    with table.working(memory):
        problem = pose_on_device(table, memory, sample, rule_for(sample), n_threads)
        result = UserHistogram(_choose_maps(problem, n_threads), sample, node_ids, n_nodes)
        codes, nodes = _code_table(problem, result.edges, result.n_bins), result.batch
        entries = root_entries(problem, sample, n_threads)
        if len(nodes.open) > 1:
            group_entries(problem, entries, node_ids, result.starts)
            nodes.open["depth"] = 1
        positions, is_running = _cell_positions(problem, codes["bits"], result)
        node_bytes = WORD * (problem.width + 1) * _plan(problem, codes, nodes.open[:1]).n_cells
        n_at_once = max(1, problem.budget // node_bytes)
        for first in range(0, len(nodes.open), n_at_once):
            part = nodes.take(np.arange(first, min(first + n_at_once, len(nodes.open))))
            scaled, cells = _sum_by_bin(problem, entries, codes, part)
            result.put(first, scaled, cells[:, positions] - cells[:, positions - 1] * is_running)
    return result.edges, result.sums
