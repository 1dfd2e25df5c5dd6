"""The histogram kernel's sums and bins in the user's terms, for `jtree.histogram`."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Batch, Record, Sample, SplitRule, Table
from jtree_kernels.cpu.large.description import blocks_of, describe_batch
from jtree_kernels.cpu.large.histogram import cell_layout
from jtree_kernels.cpu.large.histogram_plan import MIN_BITS
from jtree_kernels.cpu.large.passes import Inheritance, Passes
from jtree_kernels.cpu.large.search import Nodes
from jtree_kernels.cpu.rule.setting import Setting
from jtree_kernels.cpu.rule.summary import from_ordered_bits, ordered_bits
from jtree_kernels.cpu.rule.task import SLOTS, SQUARES, WEIGHT, Entries, root_batch
from jtree_kernels.cpu.storage.dense import bin_table, interpolate
from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.team import Team
from jtree_kernels.runtime.workspace import Workspace
from jtree_kernels.table.bin_maps import (
    CATEGORICAL,
    CODE_BITS,
    INTERPOLATED,
    LISTED,
    BinMaps,
    choose_maps,
    sampled_rows,
)
from jtree_kernels.table.columns import locate_columns

_N_INTERPOLATED = 2**MIN_BITS - 1  # bins of values


@kernel
def _invert(bin_map: Record, buckets: Array, keys: Array, codes: Array, edges: Array) -> None:
    """The greatest value of each bin, by bisection over the floats."""
    low, high = keys[0], keys[1]
    for bin in range(len(edges)):
        low[bin], high[bin] = ordered_bits(-np.inf), ordered_bits(np.inf) + 1
    for _ in range(65):
        for bin in range(len(edges)):
            keys[2, bin] = (low[bin] >> 1) + (high[bin] >> 1) + (low[bin] & high[bin] & 1)
            edges[bin] = from_ordered_bits(keys[2, bin])
        interpolate(bin_map, at(buckets, 0), at(edges, 0), len(edges), at(codes, 0))
        for bin in range(len(edges)):
            keys[0 if codes[bin] >> CODE_BITS - MIN_BITS <= bin else 1, bin] = keys[2, bin]
    for bin in range(len(edges)):
        edges[bin] = from_ordered_bits(low[bin])


def bin_edges(maps: BinMaps) -> tuple[Array, Array]:
    """Each feature's upper edges, padded with infinities, and its number of bins of values."""
    n_bins = np.where(maps.maps["kind"] == INTERPOLATED, _N_INTERPOLATED, maps.maps["missing_code"])
    edges = np.full((len(n_bins), n_bins.max()), np.inf)
    for feature, (bin_map, n) in enumerate(zip(maps.maps, n_bins, strict=True)):
        if bin_map["kind"] == CATEGORICAL:
            edges[feature, :n] = np.arange(n)
        elif bin_map["kind"] == LISTED:
            edges[feature, :n] = maps.edges[feature, :n]
        else:
            scratch = np.empty((3, n), np.int64), np.empty(n, np.int32)
            _invert(bin_map, maps.buckets[feature], *scratch, edges[feature, :n])
    return edges, n_bins


def in_users_units(cells: Array, node: Record, centre: float, sample: Sample) -> Array:
    """One node's cells as class weights, or as weight, Σwy and Σwy²."""
    per_unit = sample.common_weight / node["weight_scale"]
    if sample.n_classes:
        return cells[..., -sample.n_classes :] * per_unit
    weight = cells[..., WEIGHT] * per_unit
    centred = cells[..., SLOTS] / node["target_scale"] * per_unit
    squares = cells[..., SLOTS + SQUARES] / node["square_scale"] / node["target_scale"]
    squares *= per_unit / node["target_scale"]
    total = centred + centre * weight
    return np.stack([weight, total, squares + centre * (centred + total)], axis=-1)


def histogram(
    table: Table, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
) -> tuple[Array, Array]:
    rule = SplitRule("gini" if sample.n_classes else "squared_error")
    columns = locate_columns(table)
    setting = Setting.of(table, columns, sample, rule, False, n_threads)
    maps = choose_maps(columns, sampled_rows(table.n_rows), Team(n_threads))
    binned = bin_table(columns, maps, table.n_rows, Team(n_threads), Workspace())
    entries, sizes = Entries.of_sample(setting.task, sample), np.bincount(node_ids, None, n_nodes)
    if n_nodes > 1:  # NumPy sorts 16-bit integers by radix
        order = (node_ids.astype(np.uint16) if n_nodes <= 2**16 else node_ids).argsort(stable=True)
        entries = Entries(
            *(array.take(order, axis=0) if len(array) else array for array in entries)
        )
    filled = np.flatnonzero(sizes)
    batch: Batch = root_batch(setting.task, sample, rule, None).take(np.zeros_like(filled))
    batch.open["end"] = sizes[filled].cumsum()
    batch.open["start"] = batch.open["end"] - sizes[filled]
    blocks = blocks_of(setting, batch.open, len(node_ids))
    totals = describe_batch(setting, batch, entries, blocks, len(node_ids))[0]
    nodes = Nodes(batch.open, batch.centres, totals, entries)
    wanted = np.ones(len(filled), np.bool_)
    passes = Passes(setting, binned, setting.task, setting.problem, max_bits=MIN_BITS)
    found = passes.histograms(nodes, wanted, 0, Inheritance(entries))
    cells = found.cells.reshape(-1, cell_layout(setting.task)[0])
    edges, n_bins = bin_edges(maps)
    # Where each of a node's bins goes among features padded to one length, the missing last.
    feature = np.arange(len(n_bins)).repeat(n_bins + 1)
    bin = np.arange(len(feature)) - found.offsets[0, feature]
    bin[bin == n_bins[feature]] = -1
    sums = np.zeros((n_nodes, len(n_bins), edges.shape[1] + 1, sample.n_classes or 3))
    for index, node, centres, first in zip(
        filled, batch.open, batch.centres, found.offsets[:, 0], strict=True
    ):
        sums[index, feature, bin] = in_users_units(
            cells[first : first + len(bin)], node, centres[0], sample
        )
    return edges, sums
