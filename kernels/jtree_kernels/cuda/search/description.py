"""Describing nodes, with which the work on every batch begins."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LEVEL, NODE, SURROGATE
from jtree_kernels.cuda.batch import DeviceBatch, Opened
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import COUNTS
from jtree_kernels.cuda.rows.entries import blank_units
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.rule.criteria.sums import extent_width
from jtree_kernels.rule.records import TARGETS


def _blank_tree(problem: DeviceProblem, opened: Opened, n_entries: int) -> Group:
    empty, n_nodes = problem.memory.empty, opened.open.size
    n_listed = min(n_nodes * min(problem.max_levels, opened.largest), n_entries)
    return Group(
        "Tree",
        nodes=empty(n_nodes, NODE),
        values=empty(n_nodes * problem.criterion.n_values, np.float64),
        levels=empty((1 + problem.max_surrogates) * n_listed, LEVEL),
        surrogates=empty(problem.max_surrogates * n_nodes, SURROGATE),
    )


def describe(
    problem: DeviceProblem, entries: Group, opened: Opened, *, want_all: bool = False
) -> DeviceBatch:
    """Give nodes their scales, and write them as leaves. `want_all` searches pure ones too."""
    memory, criterion, n_nodes = problem.memory, problem.criterion, opened.open.size
    nodes = Group(
        "Nodes",
        open=opened.open,
        centres=opened.centres,
        extents=memory.zeros(n_nodes * problem.packed["extent_width"], np.int64),
        totals=memory.empty(n_nodes * problem.packed["totals_width"], np.int64),
        wanted=memory.empty(n_nodes, np.int32),
        n_nodes=n_nodes,
        pieces=opened.pieces,
        n_pieces=n_nodes if opened.pieces is None else opened.pieces.size,
    )
    is_large = opened.on_host is not None
    batch = DeviceBatch(
        problem,
        nodes=nodes,
        entries=entries,
        units=blank_units(problem, entries["half_size"], for_histograms=is_large),
        tree=_blank_tree(problem, opened, entries["half_size"]),
        counts=memory.zeros(1, COUNTS),
        largest=opened.largest,
        on_host=opened.on_host,
    )
    if criterion.weighted or extent_width(criterion) > TARGETS:  # counts need no scale
        batch.launch("measure_pieces", batch.per_piece())
    batch.launch("scale_nodes", batch.per_node())
    batch.launch("add_up_pieces", batch.per_piece(n_counters=criterion.n_values))
    batch.launch("describe_nodes", batch.per_node(), want_all=want_all)
    return batch
