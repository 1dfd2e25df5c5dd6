"""Deciding each histogram's features, resolution and source, and where it lies."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.batch import NO_FEATURE, NO_SIBLING, Histograms, row
from jtree_kernels.cpu.storage.coding import MAX_BITS, MIN_BITS, count_bins
from jtree_kernels.rule.draws import shuffle, unshuffle
from jtree_kernels.runtime.intrinsics import at, bit_length, greater, lesser
from jtree_kernels.runtime.jit import inline, kernel

_CHANCE = 30  # a signal that noise seldom exceeds, over all cuts of all features
_STRONG = 2000
_WEAK_BITS, _NARROW_BITS = 3, 4
_CACHED_BYTES = 2**15  # of a feature's histogram, for the fastest summing
FEW = 16  # a lopsided split takes at most one row in this many


class Planning(NamedTuple):
    maps: Array
    order: Array  # the features, in order except while a node draws from them
    cell_bytes: int
    max_bits: int = MAX_BITS
    fineness: int = 5  # about 2^(fineness / 2) x √n bins


@inline
def _resolution(n_rows: int, signal: float, planning: Planning) -> int:
    """About 5√n bins: more where the parent's signal was weak, and fewer where it was strong.

    By chance a cut moves a sum by some √n, and a bin's bound allows for all of its rows. With no
    signal to raise the floor, nearly every feature has a bin of √n rows that reaches it.
    """
    bits, extra = (
        (bit_length(n_rows) + planning.fineness) >> 1,
        _WEAK_BITS if signal < _CHANCE else 0,
    )
    # With few features each node spans only a part of their bins.
    extra = greater(extra, _NARROW_BITS // len(planning.maps))
    if extra:
        bits = greater(bits, lesser(bits + extra, bit_length(n_rows // planning.cell_bytes)))
    elif signal > _STRONG:
        bits = lesser(bits, bit_length(_CACHED_BYTES // planning.cell_bytes) - 1)
    return lesser(greater(bits, MIN_BITS), planning.max_bits)


@inline
def _choose_source(nodes: Array, index: int, above: Record, plans: Array) -> None:
    """Derive a node that holds most of its family's rows, and lend it its sibling's histogram."""
    node, plan = nodes[index], plans[index]
    if node.rescaled or above.bits == 0 or 2 * node.n_entries <= above.n_entries:
        return
    if plan.bits > above.bits + 1:  # worth building afresh, finer
        return
    plan.derived, plan.bits = 1, lesser(plan.bits, above.bits)
    for other in range(greater(index - 1, 0), lesser(index + 2, len(nodes))):
        sibling, bits = nodes[other], plans[other].bits
        completes = sibling.n_entries + node.n_entries == above.n_entries
        # A far smaller sibling is better off with a coarser histogram of its own.
        is_alike = bits > 0 and bits + 2 > plan.bits and not sibling.rescaled
        if sibling.parent == node.parent and completes and is_alike:
            plan.sibling, plans[other].bits = other, plan.bits


@kernel
def plan_histograms(
    planning: Planning, nodes: Array, first_drawn: int, parents: Array, out: Histograms
) -> tuple[int, int]:
    """Plan for the splittable nodes; return the number of bins, and the most that a slot has.

    With fewer slots than features, each node draws those from position `first_drawn` on.
    `parents` holds their PLANs, or is empty.
    """
    plans, n_features, n_slots = out.plans, len(planning.maps), out.features.shape[1]
    for index in range(len(nodes)):
        node, plan, signal = nodes[index], plans[index], float(_CHANCE)
        plan.derived, plan.sibling, plan.n_entries, plan.streak = 0, NO_SIBLING, node.n_entries, 0
        if len(parents):
            above = parents[node.parent]
            is_lopsided = (above.n_entries - node.n_entries) * FEW <= above.n_entries
            signal, plan.streak = above.signal, above.streak + 1 if is_lopsided else 0
        plan.bits = _resolution(node.n_entries, signal, planning) if node.splittable else 0
    for index in range(len(nodes) if len(parents) else 0):
        if plans[index].bits:
            _choose_source(nodes, index, parents[nodes[index].parent], plans)
    n_bins, most, order = 0, 0, at(planning.order, 0)
    for index in range(len(nodes)):
        seed, bits = nodes[index].seed, plans[index].bits
        features, offsets = row(out.features, index), row(out.offsets, index)
        n_used = lesser(n_slots, n_features - first_drawn) if bits else 0
        n_shuffled = n_features if n_used and n_slots < n_features else 0
        shuffle(seed, order, n_shuffled, 0, first_drawn + n_used)
        for slot in range(n_slots):
            offsets[slot], features[slot] = n_bins, NO_FEATURE
            if slot < n_used:
                features[slot] = order[first_drawn + slot]
                n = count_bins(planning.maps[features[slot]], bits)
                n_bins, most = n_bins + n, greater(most, n)
        offsets[n_slots] = n_bins
        unshuffle(seed, order, n_shuffled, first_drawn + n_used)
    return n_bins, most
