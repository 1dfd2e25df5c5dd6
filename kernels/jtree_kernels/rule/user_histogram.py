"""What the back ends' `histogram` have in common: the bins and units that users see."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Batch, Record, Sample, SplitRule
from jtree_kernels.rule.criteria import criterion_for
from jtree_kernels.rule.problem import root_batch
from jtree_kernels.runtime.intrinsics import at, pointers
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.primitives import from_ordered_bits, ordered_bits
from jtree_kernels.table.bin_maps import (
    CATEGORICAL,
    CODE_BITS,
    INTERPOLATED,
    LISTED,
    BinMaps,
    Coder,
    interpolate,
    new_coder,
)

BITS = 8  # of an interpolated feature's bins


class UserHistogram:
    """The result in the making. A back end sums the rows of `batch`'s nodes, and `put`s each."""

    def __init__(self, maps: BinMaps, sample: Sample, node_ids: Array, n_nodes: int) -> None:
        rule, sizes = rule_for(sample), np.bincount(node_ids, None, n_nodes)
        self._criterion, self._sample = criterion_for(sample, rule, False), sample
        self._filled, self.starts = np.flatnonzero(sizes), sizes.cumsum() - sizes
        # The nodes that have rows, with their ranges once the entries are in order of node.
        self.batch = root_batch(self._criterion, sample, rule, None).take(0 * self._filled)
        nodes = self.batch.open
        nodes["start"], nodes["n_entries"] = self.starts[self._filled], sizes[self._filled]
        nodes["end"] = nodes["start"] + nodes["n_entries"]
        self.edges, self.n_bins = _bin_edges(maps)
        # A node's cells come feature by feature, each one's missing values last.
        n_cells = self.n_bins + 1
        self.features = np.arange(len(n_cells)).repeat(n_cells)
        self.bins = np.arange(len(self.features)) - (n_cells.cumsum() - n_cells)[self.features]
        self.bins[self.bins == self.n_bins[self.features]] = -1
        shape = n_nodes, len(n_cells), self.edges.shape[1] + 1, sample.n_classes or 3
        self.sums = np.zeros(shape)

    def put(self, first: int, scaled: Batch, cells: Array) -> None:
        """Take the (nodes, cells, sums) of the batch's nodes from `first` on, with their scales."""
        for index, node, centres, own in zip(
            self._filled[first:], scaled.open, scaled.centres, cells, strict=False
        ):
            per_unit = self._sample.common_weight / node["weight_scale"]
            reported = self._criterion.in_users_units(own, node, centres[0], per_unit)
            self.sums[index, self.features, self.bins] = reported


def rule_for(sample: Sample) -> SplitRule:
    return SplitRule("gini" if sample.n_classes else "squared_error")


@kernel
def _invert(
    bin_map: Record, buckets: Array, keys: Array, scratch: Coder, codes: Array, edges: Array
) -> None:
    """The greatest value of each bin, by bisection over the floats."""
    low, high = keys[0], keys[1]
    for bin in range(len(edges)):
        low[bin], high[bin] = ordered_bits(-np.inf), ordered_bits(np.inf) + 1
    for _ in range(65):
        for bin in range(len(edges)):
            keys[2, bin] = (low[bin] >> 1) + (high[bin] >> 1) + (low[bin] & high[bin] & 1)
            scratch.values[bin] = from_ordered_bits(keys[2, bin])
        interpolate(bin_map, at(buckets, 0), len(edges), pointers(scratch), at(codes, 0))
        for bin in range(len(edges)):
            keys[0 if codes[bin] >> CODE_BITS - BITS <= bin else 1, bin] = keys[2, bin]
    for bin in range(len(edges)):
        edges[bin] = from_ordered_bits(low[bin])


def _bin_edges(maps: BinMaps) -> tuple[Array, Array]:
    """Each feature's upper edges, padded with infinities, and its number of bins of values."""
    n_bins = np.where(maps.maps["kind"] == INTERPOLATED, 2**BITS - 1, maps.maps["missing_code"])
    edges = np.full((len(n_bins), n_bins.max()), np.inf)
    for feature, (bin_map, n) in enumerate(zip(maps.maps, n_bins, strict=True)):
        if bin_map["kind"] == CATEGORICAL:
            edges[feature, :n] = np.arange(n)
        elif bin_map["kind"] == LISTED:
            edges[feature, :n] = maps.edges[feature, :n]
        else:
            scratch = (
                np.empty((3, n), np.int64),
                new_coder(2**BITS, np.zeros),
                np.empty(2**BITS, np.uint16),
            )
            _invert(bin_map, maps.buckets[feature], *scratch, edges[feature, :n])
    return edges, n_bins
