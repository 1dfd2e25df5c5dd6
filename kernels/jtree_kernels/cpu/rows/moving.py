"""Moving a batch's placed entries to their children's ranges, block by block."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array
from jtree_kernels.cpu.batch import row
from jtree_kernels.cpu.rows.partition import move, spread
from jtree_kernels.cpu.rows.placing import Placing
from jtree_kernels.rule.constants import COUNT
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.board import Board, run_in_ranges
from jtree_kernels.runtime.intrinsics import at, pointers
from jtree_kernels.runtime.jit import inline, kernel


class Moved(NamedTuple):
    entries: Entries
    children: Array  # OPEN, by parent
    families: Array  # each parent's range of the entries. The unplaced come last.
    n_children: Array  # by parent
    half: int  # if not 0, children take their parent's range in the other half of this length


@inline
def _lay_out(placing: Placing, out: Moved) -> None:
    """Give each child its range, and turn each block's tally into its cursors."""
    blocks, n_opened, end, first_job = placing.blocks, 0, 0, 0
    for index in range(len(placing.nodes)):
        end_job, n_children = first_job, out.n_children[index]
        while end_job < len(blocks) and blocks[end_job].node == index:
            end_job += 1
        if out.half:
            end = (placing.nodes[index].start + out.half) % (2 * out.half)
        out.families[index, 0] = end
        for child in range(n_children + 1 if n_children else 0):
            start = end
            for job in range(first_job, end_job):
                part = row(placing.parts, job)
                part[child], end = end, end + part[2 * child + COUNT]
            if child < n_children:
                opened = out.children[n_opened + child]
                opened.start, opened.end = start, end
        out.families[index, 1], n_opened, first_job = end, n_opened + n_children, end_job


@inline
def _move_block(job: int, thread: int, criterion: Criterion, placing: Placing, out: Moved) -> None:
    block, source = placing.blocks[job], pointers(placing.local.entries)
    target = pointers(out.entries)
    span, n_children = (block.start, block.end), out.n_children[block.node] + 0
    if n_children:
        cursors = row(placing.parts, job)
        move(criterion, source, span, at(placing.places, 0), n_children, cursors, target)


@kernel
def move_blocks(board: Board, criterion: Criterion, placing: Placing, out: Moved) -> None:
    _lay_out(placing, out)
    run_in_ranges(board, len(placing.blocks), _move_block, (criterion, placing, out))


class Spreading(NamedTuple):
    """Children that each take a share of their family's unplaced entries."""

    children: Array
    shares: Array
    family_ends: Array
    starts: Array  # in the target


@inline
def _spread_child(
    job: int, thread: int, criterion: Criterion, source: Entries, plan: Spreading, target: Entries
) -> None:
    child, end, to = plan.children[job], plan.family_ends[job], plan.starts[job]
    kept = (child.start, child.end)
    unplaced = (end - child.n_entries + child.end - child.start, end)
    child.start = to
    child.end = spread(criterion, source, kept, unplaced, plan.shares[job], target, to)


@kernel
def spread_children(
    board: Board, criterion: Criterion, source: Entries, plan: Spreading, target: Entries
) -> None:
    arguments = criterion, pointers(source), plan, pointers(target)
    run_in_ranges(board, len(plan.children), _spread_child, arguments)
