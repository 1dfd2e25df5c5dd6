"""C4.5's pruning with subtree raising, which needs the training rows.

A depth-first walk sorts one array of entries by child on the way down, and judges each node on
the way up. To try the heaviest child's subtree in the node's place, only the difference between
the two nodes' rows is sent through it. Where that changes the branches' shares, the rows that
lack the value join the difference with the weight that they gain or lose.

Such rows belong to every child. They are kept in a pool, and lent to one child at a time in a gap
that moves through the node's range:

    [ child 0 | child 1 | child 2 + gap ]
    [ child 0 | child 1 + gap | child 2 ]
    [ child 0 + gap | child 1 | child 2 ]
    [ gap | child 0 | child 1 | child 2 ]    refilled with the original weights
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import EVERY_CHILD, LEAF, Array, Record, Sample, Table, TreeArrays
from jtree_kernels.runtime.jit import inline, kernel, subroutine
from jtree_kernels.table.columns import locate_columns
from jtree_kernels.trees.pruning.pessimistic import (
    NEGLIGIBLE,
    Confidence,
    expected_errors,
    is_no_worse,
)
from jtree_kernels.trees.routing import next_child

ENTRY = np.dtype([("weight", "f8"), ("row", "i4"), ("label", "i4")])
TALLY = np.dtype(
    [
        ("expected", "f8"),  # errors of the subtree as it stands
        ("weight", "f8"),
        ("n_rows", "f8"),
        ("known_weight", "f8"),  # of the entries that have the parent's feature
        ("n_known", "i8"),
        ("n_entries", "i8"),  # when it was last judged, or _UNJUDGED
        ("absent_start", "i8"),  # in the pool: the entries that lack its own feature
        ("n_absent", "i8"),
    ]
)
# A node with its range of entries. `child`, `gap` and `stage` are for the main walk alone.
FRAME = np.dtype([(name, "i8") for name in ("node", "start", "end", "child", "gap", "stage")])
BRANCH = np.dtype([("weight", "f8"), ("n", "i8"), ("cursor", "i8")])
PROGRESS = np.dtype([("n_frames", "i8"), ("n_pooled", "i8"), ("met_missing", "i8")])

_UNJUDGED = -1
_ARRIVING, _DESCENDING, _RETURNING, _JUDGING = range(4)  # FRAME["stage"]
_DONE, _PAUSED, _POOL_FULL, _TRIAL_FULL = range(4)
_ENTRIES_PER_CALL = 2_000_000  # returning to Python lets Ctrl-C through


class _Walk(NamedTuple):
    tree: TreeArrays  # its nodes are changed in place
    columns: Array
    row_weights: Array  # per row of the table; empty if they are all `common_weight`
    common_weight: float
    confidence: Confidence
    counts: Array  # (nodes + 1, classes) weights; the last row is scratch
    tallies: Array
    frames: Array
    progress: Array
    entries: Array
    pool: Array
    trial_entries: Array
    trial_frames: Array
    spare: Array  # the entries of one node, sorted by branch
    sides: Array  # the branch of each of them
    branches: Array  # one per child, then one for the entries that lack the value
    places: Array  # per row: where in `spare` it may be


@subroutine
def _sort_by_branch(walk: _Walk, node: Record, entries: Array, start: int, end: int) -> None:
    """Copy entries to `spare` in order of branch. Each branch's cursor is left at its end."""
    tree, columns, spare, sides = walk.tree, walk.columns, walk.spare, walk.sides
    branches, n_children, n = walk.branches, np.int64(node.n_children), np.uint64(end - start)
    entries = entries[start:end]
    for i in range(n):  # a loop of its own lets cache misses overlap
        child = next_child(tree, node, columns, entries[i].row)
        sides[i] = n_children if child == EVERY_CHILD else child
    for side in range(n_children + 1):
        branches[side].weight, branches[side].n = 0.0, 0
    for i in range(n):
        branches[sides[i]].weight += entries[i].weight
        branches[sides[i]].n += 1
    cursor = 0
    for side in range(n_children + 1):
        branches[side].cursor = cursor
        cursor += branches[side].n
    for i in range(n):
        branch = branches[sides[i]]
        spare[np.uint64(branch.cursor)] = entries[i]
        branch.cursor += 1


@inline
def _copy(source: Array, start: int, n: int, target: Array, position: int, factor: float) -> None:
    for i in range(n):
        to = np.uint64(position + i)
        target[to] = source[np.uint64(start + i)]
        target[to].weight *= factor


@inline
def _known_weight(tallies: Array, node: Record) -> float:
    weight = 0.0
    for child in range(node.first_child, node.first_child + node.n_children):
        weight += tallies[child].known_weight
    return weight


@inline
def _share(node: Record, branch_weight: float, known_weight: float) -> float:
    return branch_weight / known_weight if known_weight >= NEGLIGIBLE else 1 / node.n_children


@subroutine
def _expected_as_leaf(walk: _Walk, index: int) -> float:
    weight, heaviest = 0.0, 0.0
    for count in walk.counts[index]:
        weight, heaviest = weight + count, max(heaviest, count)
    return expected_errors(weight, weight - heaviest, walk.confidence)


# ---- Trying a subtree on more rows than its own ----


@subroutine
def _gather_absent(walk: _Walk, tally: Record, start: int, n_new: int, end: int) -> int:
    """Merge a node's own absent entries with `spare[start:][:n_new]`, a row once, own ones first.

    The result goes to `trial_entries[end:]`; return its length.
    """
    merged, places, n = walk.trial_entries[end:], walk.places, tally.n_absent
    _copy(walk.pool, tally.absent_start, n, merged, 0, 1.0)
    for i in range(n):
        places[merged[i].row] = i
    for i in range(start, start + n_new):
        entry = walk.spare[i]
        place = places[entry.row]
        if place < tally.n_absent and merged[place].row == entry.row:
            merged[place].weight += entry.weight
        else:
            merged[n] = entry
            n += 1
    return n


@subroutine
def _extra_errors(walk: _Walk, root: int, n_entries: int) -> float:
    """How many more errors a subtree expects with `trial_entries` added; NaN if out of room."""
    nodes, tallies, counts, branches = walk.tree.nodes, walk.tallies, walk.counts, walk.branches
    entries, frames, scratch = walk.trial_entries, walk.trial_frames, len(nodes)
    frames[0].node, frames[0].start, frames[0].end = root, 0, n_entries
    n_frames, extra = 1, 0.0
    while n_frames:
        n_frames -= 1
        index, start, end = frames[n_frames].node, frames[n_frames].start, frames[n_frames].end
        node, tally = nodes[index], tallies[index]
        if node.kind == LEAF:
            for label in range(counts.shape[1]):
                counts[scratch, label] = counts[index, label]
            for i in range(start, end):
                counts[scratch, entries[i].label] += entries[i].weight
            extra += _expected_as_leaf(walk, scratch) - tally.expected
            continue
        _sort_by_branch(walk, node, entries, start, end)
        n_new = branches[node.n_children].n
        n_known, most_absent = end - start - n_new, tally.n_absent + n_new
        absent, n_absent, known_before, known_now = start + n_known, 0, 0.0, 0.0
        if most_absent:
            known_before = known_now = _known_weight(tallies, node)
            for side in range(node.n_children):
                known_now += branches[side].weight
            # The absent entries wait beyond the room that the children's lists need.
            has_even_shares = min(known_before, known_now) < NEGLIGIBLE
            for side in range(node.n_children):
                if has_even_shares or branches[side].n or tallies[node.first_child + side].n_known:
                    absent += most_absent
            if absent + most_absent > len(entries):
                return np.nan
            n_absent = _gather_absent(walk, tally, n_known, n_new, absent)
        for side in range(node.n_children):
            child, branch = node.first_child + side, branches[side]
            _copy(walk.spare, branch.cursor - branch.n, branch.n, entries, start, 1.0)
            end = start + branch.n
            if n_absent:
                before = _share(node, tallies[child].known_weight, known_before)
                now = _share(node, tallies[child].known_weight + branch.weight, known_now)
                if before or now:
                    _copy(entries, absent, n_absent, entries, end, now)
                    for i in range(tally.n_absent):
                        entries[end + i].weight -= before * walk.pool[tally.absent_start + i].weight
                    end += n_absent
            if end > start:
                frame = frames[n_frames]
                frame.node, frame.start, frame.end = child, start, end
                n_frames, start = n_frames + 1, end
    return extra


@subroutine
def _expected_if_raised(walk: _Walk, frame: Record, heaviest: int) -> float:
    node, tallies, entries = walk.tree.nodes[frame.node], walk.tallies, walk.entries
    n = tallies[frame.node].n_absent
    share = _share(node, tallies[heaviest].known_weight, _known_weight(tallies, node))
    _copy(entries, frame.start, n, walk.trial_entries, 0, 1 - share)
    start = frame.start + n
    for child in range(node.first_child, node.first_child + node.n_children):
        if child != heaviest:
            _copy(entries, start, tallies[child].n_known, walk.trial_entries, n, 1.0)
            n += tallies[child].n_known
        start += tallies[child].n_known
    return tallies[heaviest].expected + _extra_errors(walk, heaviest, n)


# ---- The main walk ----


@subroutine
def _count_leaf(walk: _Walk, frame: Record) -> None:
    tally, counts = walk.tallies[frame.node], walk.counts[frame.node]
    for label in range(len(counts)):
        counts[label] = 0.0
    tally.weight, tally.n_rows = 0.0, 0.0
    for i in range(frame.start, frame.end):
        entry = walk.entries[i]
        whole = walk.row_weights[entry.row] if len(walk.row_weights) else walk.common_weight
        counts[entry.label] += entry.weight
        tally.weight += entry.weight
        tally.n_rows += entry.weight / whole
    tally.expected = _expected_as_leaf(walk, frame.node)


@subroutine
def _count_split(walk: _Walk, index: int) -> int:
    """Sum the children's tallies; return the heaviest child, the last of equals."""
    node, tallies, counts = walk.tree.nodes[index], walk.tallies, walk.counts
    tally, heaviest = tallies[index], node.first_child
    for label in range(counts.shape[1]):
        counts[index, label] = 0.0
    tally.weight, tally.n_rows, tally.expected = 0.0, 0.0, 0.0
    for child in range(node.first_child, node.first_child + node.n_children):
        for label in range(counts.shape[1]):
            counts[index, label] += counts[child, label]
        tally.weight += tallies[child].weight
        tally.n_rows += tallies[child].n_rows
        tally.expected += tallies[child].expected
        if tallies[child].weight > tallies[heaviest].weight - NEGLIGIBLE:
            heaviest = child
    return heaviest


@subroutine
def _divide(walk: _Walk, frame: Record) -> None:
    node, tally, progress = walk.tree.nodes[frame.node], walk.tallies[frame.node], walk.progress[0]
    _sort_by_branch(walk, node, walk.entries, frame.start, frame.end)
    for side in range(node.n_children):
        child = walk.tallies[node.first_child + side]
        child.known_weight, child.n_known = walk.branches[side].weight, walk.branches[side].n
    tally.absent_start, tally.n_absent = progress.n_pooled, walk.branches[node.n_children].n
    n_known = frame.end - frame.start - tally.n_absent
    _copy(walk.spare, 0, n_known, walk.entries, frame.start, 1.0)
    _copy(walk.spare, n_known, tally.n_absent, walk.pool, tally.absent_start, 1.0)
    progress.n_pooled += tally.n_absent
    progress.met_missing |= tally.n_absent > 0
    frame.child, frame.gap = node.first_child + node.n_children, frame.start + n_known


@subroutine
def _lend_absent(walk: _Walk, frame: Record) -> int:
    """Fill the gap for `frame.child`; return the end of that child's range."""
    node, tally = walk.tree.nodes[frame.node], walk.tallies[frame.node]
    if not tally.n_absent:
        return frame.gap
    share = _share(node, walk.tallies[frame.child].known_weight, _known_weight(walk.tallies, node))
    if not share:
        return frame.gap
    _copy(walk.pool, tally.absent_start, tally.n_absent, walk.entries, frame.gap, share)
    return frame.gap + tally.n_absent


@subroutine
def _move_gap(walk: _Walk, frame: Record, child: Record) -> None:
    """Push a finished child's own entries, which it has shuffled, to the far side of the gap."""
    node, entries = walk.tree.nodes[frame.node], walk.entries
    end = frame.gap + walk.tallies[frame.node].n_absent
    if end > frame.gap:
        for i in range(child.end - 1, child.start - 1, -1):
            is_known = next_child(walk.tree, node, walk.columns, entries[i].row) != EVERY_CHILD
            entries[end - 1] = entries[i]
            end -= is_known
    frame.gap = child.start


@kernel
def _advance(walk: _Walk) -> int:
    """Go on with the walk until it is done, is out of room, or has run for long enough."""
    nodes, tallies, frames, progress = walk.tree.nodes, walk.tallies, walk.frames, walk.progress[0]
    work = 0
    while progress.n_frames:
        frame = frames[progress.n_frames - 1]
        node, tally, n_entries = nodes[frame.node], tallies[frame.node], frame.end - frame.start
        if work > _ENTRIES_PER_CALL:
            return _PAUSED
        if frame.stage == _ARRIVING:
            # Raising only adds rows, so unless shares move, as many entries are the same entries.
            if n_entries == tally.n_entries and not progress.met_missing:
                progress.n_frames -= 1
            elif node.kind == LEAF:
                _count_leaf(walk, frame)
                tally.n_entries = n_entries
                progress.n_frames -= 1
            elif progress.n_pooled + n_entries > len(walk.pool):
                return _POOL_FULL
            else:
                _divide(walk, frame)
                frame.stage, work = _DESCENDING, work + n_entries
        elif frame.stage == _RETURNING:
            _move_gap(walk, frame, frames[progress.n_frames])
            frame.stage = _DESCENDING if frame.child > node.first_child else _JUDGING
        elif frame.stage == _DESCENDING:
            frame.child, frame.stage = frame.child - 1, _RETURNING
            below = frames[progress.n_frames]
            below.node, below.stage = frame.child, _ARRIVING
            below.start = frame.gap - tallies[frame.child].n_known
            below.end = _lend_absent(walk, frame)
            progress.n_frames += 1
        else:
            _copy(walk.pool, tally.absent_start, tally.n_absent, walk.entries, frame.start, 1.0)
            heaviest = _count_split(walk, frame.node)
            as_leaf = raised = _expected_as_leaf(walk, frame.node)
            if nodes[heaviest].kind != LEAF:
                raised, work = _expected_if_raised(walk, frame, heaviest), work + n_entries
            if raised != raised:
                return _TRIAL_FULL
            if is_no_worse(as_leaf, tally.expected) and is_no_worse(as_leaf, raised):
                node.kind, tally.expected = LEAF, as_leaf
                progress.n_pooled = tally.absent_start
            elif is_no_worse(raised, tally.expected):
                nodes[frame.node] = nodes[heaviest]
                frame.stage, tally.n_entries = _ARRIVING, _UNJUDGED
                progress.n_pooled = tally.absent_start
                continue
            tally.n_entries = n_entries
            progress.n_frames -= 1
    return _DONE


def prune_and_raise(
    tree: TreeArrays, table: Table, sample: Sample, confidence: Confidence
) -> tuple[Array, Array]:
    """New nodes, some now out of reach, and their class weights. Impurities are left stale."""
    n, n_nodes = len(sample.targets), len(tree.nodes)
    entries = np.empty(n, ENTRY)
    entries["row"] = np.arange(n) if sample.rows is None else sample.rows
    entries["label"] = sample.targets[:, 0]
    entries["weight"] = sample.common_weight if sample.weights is None else sample.weights
    row_weights = np.zeros(0 if sample.weights is None else table.n_rows)
    if sample.weights is not None:
        row_weights[entries["row"]] = sample.weights
    walk = _Walk(
        tree=tree._replace(nodes=tree.nodes.copy()),
        columns=locate_columns(table),
        row_weights=row_weights,
        common_weight=float(sample.common_weight),
        confidence=confidence,
        counts=np.zeros((n_nodes + 1, sample.n_classes)),
        tallies=np.zeros(n_nodes, TALLY),
        frames=np.zeros(n_nodes, FRAME),
        progress=np.array([(1, 0, 0)], PROGRESS),
        entries=entries,
        pool=np.empty(n, ENTRY),
        trial_entries=np.empty(n, ENTRY),
        trial_frames=np.empty(n_nodes, FRAME),
        spare=np.empty(n, ENTRY),
        sides=np.empty(n, np.uint32),
        branches=np.empty(int(tree.nodes["n_children"].max()) + 1, BRANCH),
        places=np.zeros(table.n_rows, np.int32),
    )
    walk.tallies["n_entries"], walk.frames["end"][0] = _UNJUDGED, n
    while (outcome := _advance(walk)) != _DONE:
        if outcome == _POOL_FULL:
            walk = walk._replace(pool=np.resize(walk.pool, 2 * len(walk.pool)))
        elif outcome == _TRIAL_FULL:
            walk = walk._replace(trial_entries=np.empty(2 * len(walk.trial_entries), ENTRY))
    nodes = walk.tree.nodes
    nodes["weight"], nodes["n_rows"] = walk.tallies["weight"], walk.tallies["n_rows"]
    return nodes, walk.counts[:-1]
