"""A node's extent and totals: from any part of its entries, and for a batch from its blocks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.batch import Nodes, figures_of, part_of, row
from jtree_kernels.rule.constants import ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import (
    Criterion,
    add_up_targets,
    measure_targets,
    row_units,
)
from jtree_kernels.rule.criteria.sums import (
    extent_width,
    totals_width,
    weight_units,
)
from jtree_kernels.rule.records import HEAVIEST, Entries, Span, Summary
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import (
    at,
    bits_of,
    float_of,
    given,
    greater,
    pointers,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.runtime.primitives import clear

BLOCK = np.dtype([("node", "i8"), ("start", "i8"), ("end", "i8")])  # one job's entries


@kernel
def list_blocks(nodes: Array, size: int, blocks: Array) -> int:
    """Cut each node evenly into blocks of at most `size`; return how many there are."""
    n_listed = 0
    for index in range(len(nodes)):
        first, n = nodes[index].start, nodes[index].end - nodes[index].start
        n_parts = -(-n // size)
        for part in range(n_parts):
            block, (start, end) = blocks[n_listed + part], part_of(n, part, n_parts)
            block.node, block.start, block.end = index, first + start, first + end
        n_listed += n_parts
    return n_listed


@inline
def measure(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> None:
    """Write the extent of some entries, and their WEIGHT on the inherited scale."""
    heaviest, units, scale = 0, 0, summary.node.weight_scale
    if given(criterion.weighted):
        for i in range(span[0], span[1]):
            heaviest = greater(heaviest, bits_of(float(entries.weights[i])))  # which vectorises
            units += weight_units(criterion, scale, entries, i)
    summary.extent[HEAVIEST], summary.totals[WEIGHT] = float_of(heaviest), units
    measure_targets(criterion, entries, span, summary.extent)


@inline
def add_up(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> None:
    """Write the totals of some entries, on the node's scales."""
    rows, weight, scale = 0, 0, summary.node.weight_scale
    for i in range(span[0], span[1]):
        rows += row_units(criterion, entries, i)
        weight += weight_units(criterion, scale, entries, i)
    clear(summary.totals, totals_width(criterion))
    summary.totals[ROWS], summary.totals[WEIGHT] = rows, weight
    add_up_targets(criterion, summary, entries, span)


class Parts(NamedTuple):
    """Partial results, a row per block."""

    blocks: Array
    extents: Array
    totals: Array


@inline
def _measure_block(
    job: int, thread: int, criterion: Criterion, entries: Entries, nodes: Nodes, parts: Parts
) -> None:
    block, extent, totals = parts.blocks[job], row(parts.extents, job), row(parts.totals, job)
    summary = Summary(nodes.open[block.node], row(nodes.centres, block.node), extent, totals)
    measure(criterion, summary, entries, (block.start, block.end))


@kernel
def measure_nodes(
    board: Board, criterion: Criterion, entries: Entries, nodes: Nodes, parts: Parts
) -> None:
    run_in_ranges(
        board, len(parts.blocks), _measure_block, (criterion, pointers(entries), nodes, parts)
    )
    for job in range(len(parts.blocks)):
        index = parts.blocks[job].node
        is_first = parts.blocks[job].start == nodes.open[index].start
        extent, totals = row(nodes.extents, index), row(nodes.totals, index)
        totals[WEIGHT] = row(parts.totals, job)[WEIGHT] + (0 if is_first else totals[WEIGHT])
        for k in range(extent_width(criterion)):
            extent[k] = greater(row(parts.extents, job)[k], -np.inf if is_first else extent[k])


@inline
def _add_up_block(
    job: int, thread: int, criterion: Criterion, entries: Entries, nodes: Nodes, parts: Parts
) -> None:
    block = parts.blocks[job]
    centres, extent, _ = figures_of(nodes, block.node)
    summary = Summary(nodes.open[block.node], centres, extent, row(parts.totals, job))
    add_up(criterion, summary, entries, (block.start, block.end))


@subroutine
def add_parts(blocks: Array, parts: Array, out: Array) -> None:
    """Each node's row of `out` becomes the sum of its blocks' rows of `parts`."""
    clear(at(out, 0), out.size)
    for job in range(len(blocks)):
        total, part = row(out, blocks[job].node), row(parts, job)
        for k in range(out.shape[1]):
            total[k] += part[k]


@kernel
def add_up_nodes(
    board: Board, criterion: Criterion, entries: Entries, nodes: Nodes, parts: Parts
) -> None:
    run_in_ranges(
        board, len(parts.blocks), _add_up_block, (criterion, pointers(entries), nodes, parts)
    )
    add_parts(parts.blocks, parts.totals, nodes.totals)
