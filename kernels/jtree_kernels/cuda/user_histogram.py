"""The histogram kernel's sums in the user's terms, for `jtree.histogram`, in the CPU's bins."""

from __future__ import annotations

import dataclasses

import numpy as np

from jtree_kernels.contract import Array, Batch, Sample, Table
from jtree_kernels.cuda import summary
from jtree_kernels.cuda.binning import code_table
from jtree_kernels.cuda.choice import open_search
from jtree_kernels.cuda.device import threads_for
from jtree_kernels.cuda.growth import CudaTrainer
from jtree_kernels.cuda.histogram import build_histograms, count_cells, plan_histograms
from jtree_kernels.cuda.records import SHARED_COUNTERS, TO_CUTS
from jtree_kernels.cuda.setting import Setting
from jtree_kernels.cuda.sources import Group
from jtree_kernels.cuda.summary import describe, root_entries, upload_nodes
from jtree_kernels.rule.user_histogram import UserHistogram, rule_for
from jtree_kernels.runtime.team import Team
from jtree_kernels.table import columns as host_columns
from jtree_kernels.table.bin_maps import BinMaps, choose_maps, sampled_rows


def _choose_maps(setting: Setting, table: Table, n_threads: int) -> BinMaps:
    """The CPU's choice, from the same few rows."""
    memory, rows = setting.memory, sampled_rows(table.n_rows)
    values = memory.empty(len(rows) * table.n_features, np.float64)
    arguments = setting.columns.records, table.n_features, memory.upload(rows), len(rows), values
    setting.gpu.launch_each("read_rows", values.size, *arguments)
    sampled = dataclasses.replace(table, cells=memory.download(values)[0].reshape(len(rows), -1))
    every_row = np.arange(len(rows), dtype=np.int32)
    return choose_maps(host_columns.locate_columns(sampled), every_row, Team(n_threads))


def _code_table(setting: Setting, edges: Array, n_bins: Array) -> Group:
    bits = int(n_bins.max(initial=2, where=setting.n_levels == 0) - 1).bit_length()
    padded = np.full((len(edges), 1 << bits), np.inf)
    padded[:, : edges.shape[1]] = edges[:, : 1 << bits] + 0.0  # which makes -0.0 into 0.0
    keys = padded.view(np.int64)
    keys[keys < 0] ^= 2**63 - 1
    return code_table(setting.memory, setting.columns, setting.memory.upload(keys), bits)


def _group_entries(setting: Setting, entries: Group, node_ids: Array, starts: Array) -> None:
    """Move each entry to its node's range of the half for depth 1."""
    memory, n = setting.memory, len(node_ids)
    arguments = memory.upload(node_ids), n, memory.upload(starts.astype(np.int32)), starts.size
    grid, block = -(-n // summary.PIECE_SIZE), threads_for(n // 8, 256)
    setting.gpu.launch(
        "group_entries",
        grid,
        block,
        *(setting.problem, entries, *arguments, summary.PIECE_SIZE),
        words=min(starts.size, SHARED_COUNTERS),
    )


def _sum_by_bin(setting: Setting, entries: Group, bins: Group, batch: Batch) -> tuple[Batch, Array]:
    """The nodes with their scales, and each one's cells as they lie on the device."""
    largest = int((batch.open["end"] - batch.open["start"]).max())
    step = describe(setting, entries, upload_nodes(setting, batch), largest, batch.open, True)
    plans = plan_histograms(step, batch.open, None)
    plans["bits"] = bins["bits"]
    built = build_histograms(step, open_search(step, TO_CUTS, 1, 0), bins, plans, None)
    nodes, centres, cells = setting.memory.download(
        step.nodes["open"], step.nodes["centres"], built.histograms["cells"]
    )
    return Batch(nodes, centres[:, None], None), cells.reshape(len(nodes), -1)


def _cell_positions(setting: Setting, bits: int, result: UserHistogram) -> tuple[Array, Array]:
    """For each bin that a user sees: its sums' cells, and whether those are running totals."""
    feature, has_values, width = result.features, result.bins >= 0, setting.problem["width"]
    strides = np.where(setting.n_levels, setting.n_levels, 1 << bits).astype(np.int64) + 2
    first, stride = (strides.cumsum() - strides)[feature] * (width + 1), strides[feature]
    first += np.where(has_values, result.bins + 1, stride - 1)
    return first[:, None] + stride[:, None] * np.arange(width), has_values[:, None]


def histogram(
    trainer: CudaTrainer, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
) -> tuple[Array, Array]:
    memory = trainer.new_memory()
    with trainer.working(memory):
        setting = trainer.setting(memory, sample, rule_for(sample), n_threads)
        maps = _choose_maps(setting, trainer.table, n_threads)
        result = UserHistogram(maps, sample, node_ids, n_nodes)
        bins, batch = _code_table(setting, result.edges, result.n_bins), result.batch
        entries = root_entries(setting, sample, n_threads)
        if len(batch.open) > 1:
            _group_entries(setting, entries, node_ids, result.starts)
            batch.open["depth"] = 1
        positions, is_running = _cell_positions(setting, bins["bits"], result)
        n_cells = count_cells(setting, setting.problem, np.array(bins["bits"]))
        n_at_once = max(1, setting.budget // (8 * (setting.problem["width"] + 1) * n_cells))
        for first in range(0, len(batch.open), n_at_once):
            part = batch.take(np.arange(first, min(first + n_at_once, len(batch.open))))
            scaled, cells = _sum_by_bin(setting, entries, bins, part)
            result.put(first, scaled, cells[:, positions] - cells[:, positions - 1] * is_running)
    return result.edges, result.sums
