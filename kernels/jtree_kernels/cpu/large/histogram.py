"""Sums per node, feature and bin: built from rows, or as what the siblings leave of the parent's.

Without weights a classifier's cell is its class counts as int32s. Any other cell is a whole
vector of sums.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.storage.dense import Binned, bin_shift
from jtree_kernels.rule.constants import HEAD
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    add_step,
    holds_counts,
    is_binary,
    step_width,
    write_steps,
)
from jtree_kernels.rule.criteria.sums import cell_width
from jtree_kernels.rule.records import Entries, Summary
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    jobs,
    lesser,
    or_one,
    pointers,
    prefetch,
    with_first,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import clear

TILE = 512  # rows whose codes stay in cache while the features take turns
FEATURES_PER_JOB = 32
_STRETCH = 32

PLAN = np.dtype(
    [
        ("bits", "i8"),  # of resolution; 0 for a node without a histogram
        ("extras", "i8"),  # where further histograms of the same shape start, in bins
        ("n_extras", "i8"),  # they hold blocks of its rows or, if it is derived, its siblings'
        ("derived", "i8"),
        ("streak", "i8"),  # of splits above it that peeled off only a few rows
        ("signal", "f8"),  # its split's gain, in costs of one of its rows
        ("sibling", "i8"),  # the node whose histogram a derived one subtracts, or -1
    ]
)
PIECE = np.dtype([("node", "i8"), ("start", "i8"), ("end", "i8"), ("displacement", "i8")])


class Codes(NamedTuple):
    """The table's codes, by row or by column."""

    cells: Array
    maps: Array
    row_step: int
    feature_step: int


class Histograms(NamedTuple):
    cells: Array
    plans: Array  # PLAN per node
    features: Array  # (nodes, slots); -1 past the last
    offsets: Array  # (nodes, slots + 1): each slot's first bin
    n_slots: int


def cell_layout(criterion: Criterion) -> tuple[int, type]:
    return cell_width(criterion), np.int32 if holds_counts(criterion) else np.int64


def new_steps(criterion: Criterion) -> Array:
    """No step is wider than a set of sums, and one of classes needs only their positions."""
    width = HEAD + 2 * (criterion.outputs or 1)
    return np.empty(TILE * width, cell_layout(criterion)[1])


@subroutine
def _prepare_steps(
    criterion: Criterion,
    node: Record,
    centres: Pointer,
    entries: Entries,
    start: int,
    n: int,
    steps: Pointer,
) -> None:
    write_steps(criterion, Summary(node, centres, None, None), entries, (start, start + n), steps)


@inline
def _add_step(
    criterion: Criterion, cells: Pointer, bin: int, step: Pointer, first: int, sign: int
) -> None:
    add_step(criterion, at(cells, bin * cell_width(criterion)), step, first, sign)


@inline
def _lane(
    criterion: Criterion, binned: Codes, histograms: Histograms, piece: Record, slot: int
) -> tuple[Pointer, int, Pointer]:
    """One feature's codes, shift and cells."""
    feature = histograms.features[piece.node * histograms.n_slots + slot]
    shift = bin_shift(binned.maps[feature], histograms.plans[piece.node].bits)
    first_bin = (
        histograms.offsets[piece.node * (histograms.n_slots + 1) + slot] + piece.displacement
    )
    return (
        at(binned.cells, feature * binned.feature_step),
        shift,
        at(histograms.cells, first_bin * cell_width(criterion)),
    )


@inline
def _add_tile(
    criterion: Criterion,
    binned: Codes,
    histograms: Histograms,
    piece: Record,
    slots: tuple[int, int],
    rows: Pointer,
    sizes: tuple[int, int],
    steps: Pointer,
) -> None:
    """Four features at a time, so that rows in one bin do not wait for each other's sums.

    `sizes` counts this tile's rows and the next's, whose codes are fetched a few at a time
    meanwhile: asked for all at once, most would be dropped.
    """
    row_step, width, (first, end), (n, n_next) = (
        binned.row_step,
        step_width(criterion),
        slots,
        sizes,
    )
    # The ends of the part of a row that holds these features. In columns, fetch the next four.
    draws = histograms.n_slots < len(binned.maps)
    first_code = at(binned.cells, 0 if draws else first)
    last_code = at(binned.cells, (len(binned.maps) if draws else end) - 1)
    per_stretch, ahead = -(-_STRETCH // -(-(end - first) // 4)) * (binned.feature_step == 1), n
    for slot in range(first, end, 4):
        codes_a, shift_a, cells_a = _lane(criterion, binned, histograms, piece, slot)
        codes_b, shift_b, cells_b = _lane(
            criterion, binned, histograms, piece, lesser(slot + 1, end - 1)
        )
        codes_c, shift_c, cells_c = _lane(
            criterion, binned, histograms, piece, lesser(slot + 2, end - 1)
        )
        codes_d, shift_d, cells_d = _lane(
            criterion, binned, histograms, piece, lesser(slot + 3, end - 1)
        )
        n_lanes = end - slot
        n_columns_ahead = lesser(n_lanes - 4, 4) if binned.feature_step > 1 else 0
        for start in range(0, n, _STRETCH):
            for i in range(ahead, lesser(ahead + per_stretch, n + n_next)):
                prefetch(first_code, rows[i] * row_step)
                prefetch(last_code, rows[i] * row_step)
            ahead += per_stretch
            for later in range(slot + 4, slot + 4 + n_columns_ahead):
                column = _lane(criterion, binned, histograms, piece, later)[0]
                for i in range(start, lesser(start + _STRETCH, n)):
                    prefetch(column, rows[i])
            for i in range(start, lesser(start + _STRETCH, n)):
                row, step = rows[i] * row_step, at(steps, i * width)
                a, b, c, d, label = codes_a[row], codes_b[row], codes_c[row], codes_d[row], step[0]
                _add_step(criterion, cells_a, a >> shift_a, step, label, 1)
                if n_lanes > 1:
                    _add_step(criterion, cells_b, b >> shift_b, step, label, 1)
                if n_lanes > 2:
                    _add_step(criterion, cells_c, c >> shift_c, step, label, 1)
                if n_lanes > 3:
                    _add_step(criterion, cells_d, d >> shift_d, step, label, 1)


@kernel
def build_histograms(
    criterion: Criterion,
    binned: Codes,
    entries: Entries,
    nodes: Array,
    centres: Array,
    histograms: Histograms,
    pieces: Array,
    n_used: int,
    steps: Array,
    queue: Array,
) -> None:
    """Sum each piece's rows into the first `n_used` slots of its histogram."""
    codes, rows, out = pointers(binned), pointers(entries), pointers(histograms)
    n_groups = -(-n_used // FEATURES_PER_JOB)
    for job in jobs(queue, len(pieces) * n_groups):
        piece, first = pieces[job // n_groups], job % n_groups * FEATURES_PER_JOB
        end = lesser(first + FEATURES_PER_JOB, n_used)
        offsets = at(out.offsets, piece.node * (out.n_slots + 1))
        cells = at(out.cells, (offsets[first] + piece.displacement) * cell_width(criterion))
        clear(cells, (offsets[end] - offsets[first]) * cell_width(criterion))
        node, own_centres = nodes[piece.node], at(centres, piece.node * or_one(criterion.outputs))
        for start in range(piece.start, piece.end, TILE):
            n, tile, own_steps = lesser(TILE, piece.end - start), at(rows.rows, start), at(steps, 0)
            sizes, slots = (n, lesser(TILE, piece.end - start - n)), (first, end)
            if start == piece.start and binned.feature_step == 1:  # no tile before has fetched it
                for i in range(lesser(n, 4 * _STRETCH)):
                    prefetch(codes.cells, tile[i] * binned.row_step + first)
            _prepare_steps(criterion, node, own_centres, rows, start, n, own_steps)
            if is_binary(criterion):  # a constant width saves a quarter
                _add_tile(
                    with_first(criterion, 2), codes, out, piece, slots, tile, sizes, own_steps
                )
            else:
                _add_tile(criterion, codes, out, piece, slots, tile, sizes, own_steps)


@inline
def remove_entries(
    criterion: Criterion,
    binned: Binned,
    node: Record,
    centres: Pointer,
    entries: Entries,
    n: int,
    histograms: Histograms,
    index: int,
    steps: Pointer,
) -> None:
    """Take a node's last `n` entries out of its histogram of all features."""
    n_features, bits, width = len(binned.maps), histograms.plans[index].bits, cell_width(criterion)
    for start in range(node.end - n, node.end, TILE):
        n_here, rows = lesser(TILE, node.end - start), at(entries.rows, start)
        _prepare_steps(criterion, node, centres, entries, start, n_here, steps)
        for feature in range(n_features):
            cells = at(histograms.cells, histograms.offsets[index, feature] * width)
            codes, shift = at(binned.codes, feature), bin_shift(binned.maps[feature], bits)
            for i in range(n_here):
                step = at(steps, i * step_width(criterion))
                _add_step(criterion, cells, codes[rows[i] * n_features] >> shift, step, step[0], -1)


@subroutine
def _add_cells(target: Pointer, sign: int, source: Pointer, n: int) -> None:
    for i in range(n):
        target[i] += source[i] if sign > 0 else -source[i]


@inline
def _fold(target: Pointer, n_bins: int, source: Pointer, n_source_bins: int, width: int) -> None:
    """Copy a histogram, merging neighbouring bins if it is finer."""
    ratio = n_source_bins // n_bins
    if ratio == 1:
        for i in range(n_bins * width):
            target[i] = source[i]
        return
    for bin in range(n_bins):
        for slot in range(width):
            total = 0
            for part in range(ratio):
                total += source[(bin * ratio + part) * width + slot]
            target[bin * width + slot] = total


@kernel
def combine_histograms(
    width: int, nodes: Array, histograms: Histograms, parents: Histograms, queue: Array
) -> None:
    """Add up the blocks of the histograms that were built, then derive the others."""
    cells, offsets = histograms.cells, histograms.offsets
    for slot in jobs(queue, histograms.n_slots):
        for derived in range(2):
            for index in range(len(nodes)):
                plan, first = histograms.plans[index], offsets[index, slot]
                n_bins, own = offsets[index, slot + 1] - first, at(cells, first * width)
                if plan.derived != derived or n_bins == 0:
                    continue
                if derived:
                    parent = nodes[index].parent
                    start, end = parents.offsets[parent, slot], parents.offsets[parent, slot + 1]
                    _fold(own, n_bins, at(parents.cells, start * width), end - start, width)
                if plan.sibling >= 0:
                    sibling = at(cells, offsets[plan.sibling, slot] * width)
                    _add_cells(own, -1, sibling, n_bins * width)
                size = offsets[index, histograms.n_slots] - offsets[index, 0]
                for extra in range(plan.n_extras):
                    start = plan.extras + extra * size + first - offsets[index, 0]
                    _add_cells(own, 1 - 2 * derived, at(cells, start * width), n_bins * width)
