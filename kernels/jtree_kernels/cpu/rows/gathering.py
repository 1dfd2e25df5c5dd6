"""Collecting the values and units of the entries in the bins that were asked for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cpu.batch import Gathered, Local, Nodes, Requests, figures_of
from jtree_kernels.cpu.rows.directory import N_CODES, Directory, pick
from jtree_kernels.cpu.storage.coding import MAX_BITS, coarse_of
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import quantise
from jtree_kernels.rule.records import Allocate, Span, Summary
from jtree_kernels.runtime.board import Board, run_in_ranges, team_size
from jtree_kernels.runtime.intrinsics import at, atomic_add, lesser, own, pointers
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.primitives import clear
from jtree_kernels.table.columns import read_rows


class Picking(NamedTuple):
    """One thread's scratch, for a span of entries."""

    wanted_coarse: Array  # by coarse code
    wanted: Array  # by bin: one more than its candidate's number, or 0
    picks: Array  # positions in the span
    candidates: Array
    rows: Array
    directory: Directory | None


class Gathering(NamedTuple):
    local: Local
    columns: Array
    requests: Requests
    out: Gathered
    scratch: Picking


def new_picking(n: int, allocate: Allocate, directory: Directory | None = None) -> Picking:
    return Picking(
        wanted_coarse=allocate(N_CODES, np.uint8),
        wanted=allocate((1 << MAX_BITS) + 1, np.uint16),
        picks=allocate(n + 1, np.int32),
        candidates=allocate(n + 1, np.uint16),
        rows=allocate(n, np.int32),
        directory=directory,
    )


@inline
def _mark_bins(bin_map: Record, request: Record, candidates: Array, scratch: Picking) -> None:
    clear(scratch.wanted_coarse, N_CODES)
    clear(scratch.wanted, (bin_map.missing_code >> request.shift) + 1)
    for number in range(request.n_candidates):
        candidate = candidates[request.first + number]
        if candidate.is_mixed:
            scratch.wanted[candidate.bin] = number + 1
            scratch.wanted_coarse[coarse_of(bin_map, candidate.bin, request.shift)] = 1


@inline
def gather_span(
    criterion: Criterion, summary: Summary, span: Span, gathering: Gathering, number: int
) -> None:
    """For the request with this number: first by the coarse codes, which lie by column."""
    (binned, entries), columns, requests, out, scratch = gathering
    request, rows, n_features = requests.list[number], at(entries.rows, span[0]), len(binned.maps)
    feature, shift, picks, found = request.feature, request.shift, scratch.picks, scratch.candidates
    _mark_bins(binned.maps[feature], request, requests.candidates, scratch)
    coarse, codes = at(binned.coarse, feature * binned.n_rows), at(binned.codes, feature)
    n_picked = pick(
        scratch.directory,
        feature,
        coarse,
        rows,
        span[1] - span[0],
        scratch.wanted_coarse,
        picks,
    )
    n = 0
    for i in range(n_picked):  # a loop of its own lets the cache misses overlap
        found[i] = codes[rows[picks[i]] * n_features] >> shift
    for i in range(n_picked):
        wanted = scratch.wanted[found[i]]
        picks[n], found[n] = picks[i], wanted - 1
        n += wanted != 0
    first = atomic_add(requests.counts, number, n)
    if first + n > request.room:
        return
    first += request.start
    for i in range(n):
        scratch.rows[i], out.candidates[first + i] = rows[picks[i]], found[i]
        quantise(criterion, summary, entries, span[0] + picks[i], out.units, first + i)
    read_rows(columns[feature], scratch.rows, n, at(out.values, first))


@inline
def _first_request(requests: Array, node: int) -> int:
    low, high = 0, len(requests)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if requests[middle].node < node else (low, middle)
    return low


@inline
def _gather_block(
    job: int,
    thread: int,
    n_parts: int,
    criterion: Criterion,
    nodes: Nodes,
    blocks: Array,
    shared: Gathering,
) -> None:
    """One block, for one in `n_parts` of its node's requests."""
    block, gathering = blocks[job // n_parts], own(shared, thread)
    summary = Summary(nodes.open[block.node], *figures_of(nodes, block.node))
    requests = shared.requests.list
    number = _first_request(requests, block.node) + job % n_parts
    while number < len(requests) and requests[number].node == block.node:
        if requests[number].room:
            gather_span(criterion, summary, (block.start, block.end), gathering, number)
        number += n_parts


@kernel
def gather_blocks(
    board: Board, criterion: Criterion, nodes: Nodes, blocks: Array, gathering: Gathering
) -> None:
    per_node = -(-len(gathering.requests.list) // len(nodes.open))
    n_parts = lesser((8 * team_size(board) - 8) // len(blocks) + 1, per_node)
    arguments = n_parts, criterion, nodes, blocks, pointers(gathering)
    run_in_ranges(board, len(blocks) * n_parts, _gather_block, arguments)
