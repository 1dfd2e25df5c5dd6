"""A node's extent and totals, from any part of its entries."""

from __future__ import annotations

from jtree_kernels.rule.constants import ROWS, WEIGHT
from jtree_kernels.rule.criteria.hooks import Criterion, add_up_targets, measure_targets, row_units
from jtree_kernels.rule.criteria.sums import totals_width, weight_units
from jtree_kernels.rule.records import HEAVIEST, Entries, Span, Summary
from jtree_kernels.runtime.intrinsics import given, greater
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.primitives import clear


@inline
def measure(criterion: Criterion, summary: Summary, entries: Entries, span: Span) -> int:
    """Write the extent of some entries; return their weight in the units inherited."""
    heaviest, units, scale = 0.0, 0, summary.node.weight_scale
    if given(criterion.weighted):
        for i in range(span[0], span[1]):
            heaviest = greater(heaviest, entries.weights[i])
            units += weight_units(criterion, scale, entries, i)
    summary.extent[HEAVIEST] = heaviest
    measure_targets(criterion, entries, span, summary.extent)
    return units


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
