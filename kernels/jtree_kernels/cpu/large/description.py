"""Describing a batch of large nodes, with their entries spread over threads in blocks."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import NODE, Array, Batch
from jtree_kernels.cpu.large.setting import Setting
from jtree_kernels.cpu.rows.totals import add_up, measure
from jtree_kernels.cpu.search.description import choose_scales, describe
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import extent_width, totals_width
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries, Summary
from jtree_kernels.runtime.intrinsics import at, greater, jobs, or_one, pointers
from jtree_kernels.runtime.jit import kernel
from jtree_kernels.runtime.threads import share

BLOCK = np.dtype([("node", "i8"), ("start", "i8"), ("end", "i8")])


@kernel
def _list_blocks(nodes: Array, size: int, blocks: Array) -> int:
    n = 0
    for index in range(len(nodes)):
        for start in range(nodes[index].start, nodes[index].end, size):
            block = blocks[n]
            block.node, block.start, block.end = index, start, min(start + size, nodes[index].end)
            n += 1
    return n


def block_size(setting: Setting) -> int:
    """A block has a tally of every child and every sum, which its entries must outnumber."""
    return max(2**14, 4 * setting.max_levels, totals_width(setting.criterion))


def blocks_of(setting: Setting, nodes: Array, n_entries: int) -> Array:
    size = block_size(setting)
    blocks = np.empty(n_entries // size + len(nodes), BLOCK)
    return blocks[: _list_blocks(nodes, size, blocks)]


@kernel
def _measure_blocks(
    criterion: Criterion,
    entries: Entries,
    nodes: Array,
    blocks: Array,
    extents: Array,
    units: Array,
    queue: Array,
) -> None:
    for job in jobs(queue, len(blocks)):
        block, extent = blocks[job], at(extents, job * extents.shape[1])
        summary = Summary(nodes[block.node], None, extent, None)
        units[job] = measure(criterion, summary, pointers(entries), (block.start, block.end))


@kernel
def _choose_scales(
    criterion: Criterion,
    nodes: Array,
    centres: Array,
    blocks: Array,
    parts: Array,
    units: Array,
    extents: Array,
) -> None:
    total = 0
    for job in range(len(blocks)):
        index = blocks[job].node
        is_first = blocks[job].start == nodes[index].start
        total = units[job] + (0 if is_first else total)
        for slot in range(extents.shape[1]):
            so_far = -np.inf if is_first else extents[index, slot]
            extents[index, slot] = greater(parts[job, slot], so_far)
        if blocks[job].end == nodes[index].end:
            extent = at(extents, index * extents.shape[1])
            choose_scales(
                criterion,
                Summary(nodes[index], at(centres, index * or_one(criterion.outputs)), extent, None),
                total,
            )


@kernel
def _add_up_blocks(
    criterion: Criterion,
    entries: Entries,
    nodes: Array,
    centres: Array,
    extents: Array,
    blocks: Array,
    parts: Array,
    queue: Array,
) -> None:
    for job in jobs(queue, len(blocks)):
        index, span = blocks[job].node, (blocks[job].start, blocks[job].end)
        own_centres = at(centres, index * or_one(criterion.outputs))
        extent, part = at(extents, index * extents.shape[1]), at(parts, job * parts.shape[1])
        add_up(criterion, Summary(nodes[index], own_centres, extent, part), pointers(entries), span)


@kernel
def _describe_nodes(
    problem: Problem,
    nodes: Array,
    extents: Array,
    blocks: Array,
    parts: Array,
    totals: Array,
    records: Array,
    values: Array,
) -> None:
    for job in range(len(blocks)):
        for slot in range(totals.shape[1]):
            totals[blocks[job].node, slot] += parts[job, slot]
    for index in range(len(nodes)):
        extent, own = at(extents, index * extents.shape[1]), at(totals, index * totals.shape[1])
        describe(
            problem,
            Summary(nodes[index], None, extent, own),
            records[index],
            at(values, index * values.shape[1]),
        )


def describe_batch(
    setting: Setting, batch: Batch, entries: Entries, blocks: Array, n_entries: int
) -> tuple[Array, Array, Array]:
    """Give the batch's nodes their scales; return their totals, NODE records and values."""
    criterion, nodes, centres, n_threads = (
        setting.criterion,
        batch.open,
        batch.centres,
        setting.n_threads,
    )
    work = 0.5 * n_entries * (criterion.outputs or 1)
    parts, units = np.zeros((len(blocks), extent_width(criterion))), np.zeros(len(blocks), np.int64)
    if criterion.weighted or not criterion.n_classes:  # counts need no scale
        share(
            lambda _, queue: _measure_blocks(
                criterion, entries, nodes, blocks, parts, units, queue
            ),
            n_threads,
            work,
        )
    extents = np.empty((len(nodes), extent_width(criterion)))
    _choose_scales(criterion, nodes, centres, blocks, parts, units, extents)
    sums = np.zeros((len(blocks), totals_width(criterion) + 8), np.int64)  # a cache line apart
    share(
        lambda _, queue: _add_up_blocks(
            criterion, entries, nodes, centres, extents, blocks, sums, queue
        ),
        n_threads,
        work / 4 if criterion.n_classes == 2 else work,
    )
    totals = np.zeros((len(nodes), totals_width(criterion)), np.int64)
    records, values = np.empty(len(nodes), NODE), np.empty((len(nodes), setting.criterion.n_values))
    _describe_nodes(setting.problem, nodes, extents, blocks, sums, totals, records, values)
    return totals, records, values
