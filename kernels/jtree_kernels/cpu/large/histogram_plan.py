"""Deciding each histogram's features, resolution and source, and where it lies."""

from __future__ import annotations

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.large.histogram import Histograms
from jtree_kernels.cpu.storage.dense import count_bins
from jtree_kernels.rule.draws import shuffle, unshuffle
from jtree_kernels.runtime.intrinsics import at, bit_length, greater, lesser
from jtree_kernels.runtime.jit import inline, kernel

MIN_BITS, MAX_BITS = 8, 14
_CHANCE = 30  # a signal that noise seldom exceeds, over all cuts of all features
_STRONG = 2000
_WEAK_BITS, _NARROW_BITS = 3, 4
_CACHED_BYTES = 2**15  # of a feature's histogram, for the fastest summing
FEW = 16  # a lopsided split takes at most one row in this many
_ROWS_PER_BIN_TO_SPLIT = 16  # a block with fewer spends its time on clearing and merging


@inline
def _resolution(n_rows: int, signal: float, n_features: int, cell_bytes: int, max_bits: int) -> int:
    """About 2√n bins: more where the parent's signal was weak, and fewer where it was strong.

    By chance a cut moves a sum by some √n, and a bin's bound allows for all of its rows. With no
    signal to raise the floor, nearly every feature has a bin of √n rows that reaches it.
    """
    bits, extra = (bit_length(n_rows) + 2) >> 1, _WEAK_BITS if signal < _CHANCE else 0
    # With few features each node spans only a part of their bins.
    extra = greater(extra, _NARROW_BITS // n_features)
    if extra:
        bits = greater(bits, lesser(bits + extra, bit_length(n_rows // (2 * cell_bytes))))
    elif signal > _STRONG:
        bits = lesser(bits, bit_length(_CACHED_BYTES // cell_bytes) - 1)
    return lesser(greater(bits, MIN_BITS), max_bits)


@inline
def _choose_source(
    nodes: Array, index: int, wanted: Array, parents: Histograms, families: Array, plans: Array
) -> None:
    """Derive a node that holds most of its family's rows, and lend it its sibling's histogram."""
    node, plan = nodes[index], plans[index]
    if len(families) == 0 or node.rescaled or parents.plans[node.parent].bits == 0:
        return
    start, end = families[node.parent, 0], families[node.parent, 1]
    n_rows = node.n_entries
    if 2 * n_rows + (node.start == start) <= end - start:
        return
    if plan.bits > parents.plans[node.parent].bits + 1:  # worth building afresh, finer
        return
    plan.derived, plan.bits = 1, lesser(plan.bits, parents.plans[node.parent].bits)
    for other in range(greater(index - 1, 0), lesser(index + 2, len(nodes))):
        sibling = nodes[other]
        completes = sibling.parent == node.parent and sibling.n_entries == end - start - n_rows
        # A far smaller sibling is better off with a coarser histogram of its own.
        is_alike = plans[other].bits + 2 > plan.bits and not sibling.rescaled
        if other != index and completes and wanted[other] and is_alike:
            plan.sibling, plans[other].bits = other, plan.bits


@inline
def _add_pieces(
    index: int,
    span: tuple[int, int],
    block: int,
    plan: Record,
    first: int,
    size: int,
    pieces: Array,
    n: int,
) -> int:
    """Cut a span of entries into pieces. A built node's first goes straight to its histogram."""
    n_blocks = -(-(span[1] - span[0]) // block)
    for part in range(n_blocks):
        piece = pieces[n + part]
        piece.node, piece.displacement = index, 0
        piece.start = span[0] + (span[1] - span[0]) * part // n_blocks
        piece.end = span[0] + (span[1] - span[0]) * (part + 1) // n_blocks
        if plan.derived or part:
            piece.displacement = plan.extras + plan.n_extras * size - first
            plan.n_extras += 1
    return n + n_blocks


@kernel
def plan_histograms(
    nodes: Array,
    wanted: Array,
    maps: Array,
    max_bits: int,
    cell_bytes: int,
    first_drawn: int,
    order: Array,
    parents: Histograms,
    families: Array,
    n_jobs: int,
    out: Histograms,
    pieces: Array,
) -> tuple[int, int, int]:
    """Fill `out` and `pieces`; return the numbers of bins, pieces and rows to sum.

    With fewer slots than features, each node draws those from position `first_drawn` on.
    """
    plans, n_features, n_slots = out.plans, len(maps), out.n_slots
    for index in range(len(nodes)):
        node, plan = nodes[index], plans[index]
        signal = parents.plans[node.parent].signal if len(families) else _CHANCE
        plan.bits = (
            _resolution(node.n_entries, signal, n_features, cell_bytes, max_bits)
            if wanted[index]
            else 0
        )
        plan.streak = 0
        if len(families):
            n_family = families[node.parent, 1] - families[node.parent, 0]
            if (n_family - (node.n_entries)) * FEW <= n_family:
                plan.streak = parents.plans[node.parent].streak + 1
        plan.extras, plan.n_extras, plan.derived, plan.sibling = 0, 0, 0, -1
    for index in range(len(nodes)):
        if wanted[index]:
            _choose_source(nodes, index, wanted, parents, families, plans)
    n_bins, n_rows = 0, 0
    for index in range(len(nodes)):
        node, plan = nodes[index], plans[index]
        n_used = lesser(n_slots, n_features - first_drawn) if wanted[index] else 0
        n_shuffled = n_features if n_used and n_slots < n_features else 0
        shuffle(node.seed, at(order, 0), n_shuffled, 0, first_drawn + n_used)
        for slot in range(n_slots):
            out.offsets[index, slot] = n_bins
            out.features[index, slot] = order[first_drawn + slot] if slot < n_used else -1
            if slot < n_used:
                n_bins += count_bins(maps[order[first_drawn + slot]], plan.bits)
        out.offsets[index, n_slots] = n_bins
        unshuffle(node.seed, at(order, 0), n_shuffled, first_drawn + n_used)
        if wanted[index] and not plan.derived:
            n_rows += node.n_entries
        elif plan.derived and plan.sibling < 0:
            n_rows += families[node.parent, 1] - families[node.parent, 0] - (node.n_entries)
    n_pieces = 0
    for index in range(len(nodes)):
        node, plan, first = nodes[index], plans[index], out.offsets[index, 0]
        size, plan.extras = out.offsets[index, n_slots] - first, n_bins
        block = greater(
            lesser(n_rows // n_jobs + 1, 2**22), _ROWS_PER_BIN_TO_SPLIT * size // n_slots
        )
        for part in range(2 if wanted[index] and plan.sibling < 0 else 0):
            span = (node.start, node.start if part else node.end)
            if plan.derived:
                start, end = families[node.parent, 0], families[node.parent, 1]
                span = (node.end, end) if part else (start, node.start)
            n_pieces = _add_pieces(index, span, block, plan, first, size, pieces, n_pieces)
        n_bins += plan.n_extras * size
    return n_bins, n_pieces, n_rows
