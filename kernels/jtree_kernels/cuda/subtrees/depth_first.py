"""Growing each small node's subtree in one block, from lists that are sorted once."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import NODE, OPEN, SUBTREE, Array, Batch
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import BENCH_WORDS, CLASS_BITS, WARP, WORD
from jtree_kernels.cuda.rows.entries import blank_units
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import SMALL_BLOCK, Shape, threads_for
from jtree_kernels.rule.constants import BY_GAIN, SURROGATES

_ITEM = np.dtype(np.uint32)
_BLOCKS_PER_MULTIPROCESSOR = 4  # that its registers hold
_MOST_FEATURES = 1024
_MOST_LISTS_PER_SLOT = 16  # beyond that, sorting the drawn features in every node is less work
_MOST_FEATURES_PER_BLOCK = 128  # with few roots of a wide table, most of the device would idle
_MOST_SUMS = 3 * 1024  # words of shared memory; more would leave room for fewer blocks


def suits(problem: DeviceProblem) -> bool:
    """Whether a block can grow this problem's subtrees, as fast as generations would."""
    rule, n_features = problem.rule, problem.n_features
    return (
        problem.max_levels == 0
        and problem.n_outputs == 1
        and problem.criterion.n_classes <= 1 << CLASS_BITS
        and rule["missing"] != SURROGATES
        and rule["selection"] == BY_GAIN
        and n_features <= min(_MOST_FEATURES, _MOST_LISTS_PER_SLOT * problem.n_slots)
    )


def node_bytes(problem: DeviceProblem) -> int:
    return NODE.itemsize + WORD * problem.criterion.n_values


def count_blocks(problem: DeviceProblem, roots: Batch) -> int:
    """0 if too few could run."""
    per_entry = 2 * problem.n_features * _ITEM.itemsize + OPEN.itemsize + WORD
    fitting = problem.budget // (per_entry * int(roots.open["n_entries"].max()))
    resident = _BLOCKS_PER_MULTIPROCESSOR * problem.gpu.n_multiprocessors
    n_blocks = max(1, min(len(roots.open), resident, fitting))
    return n_blocks * (problem.n_features <= _MOST_FEATURES_PER_BLOCK * n_blocks)


def _lay_out(first: int, n_bytes: dict[str, int]) -> tuple[dict[str, int], int]:
    """Each array's first word, and the end of the last."""
    starts = {}
    for name, size in n_bytes.items():
        starts[name], first = first, first - (-size // WORD)
    return starts, first


def _shelves(problem: DeviceProblem, capacity: int, block: int, sums: int) -> tuple[Group, int]:
    """With the words of shared memory that they take."""
    criterion, n_warps = problem.criterion, block // WARP
    n_buckets = (1 << (capacity - 1).bit_length()) + 1
    for_sorting = {
        "keys": 8 * capacity,
        "ids": 4 * capacity,
        "bucket_ends": 4 * n_buckets,
        "mixed_buckets": 4 * (n_buckets // 32 + 1),
    }
    for_growing = {
        "bench": WORD * BENCH_WORDS,
        "extent": WORD * problem.packed["extent_width"],
        "totals": WORD * problem.packed["totals_width"],
        "features": 4 * problem.n_slots,
        "tops": 4 * problem.n_slots,
        "marks": 4 * n_warps * (capacity // 32 + 1),
        "carries": 4 * n_warps * criterion.n_classes,
        "classes": 4 * criterion.n_classes,
        "rough_totals": 4 * problem.width,
        "rough_weights": 4 * capacity * bool(criterion.weighted),
        "rough_targets": 4 * capacity * (not criterion.n_classes),
        "new_ids": 2 * capacity,
        "sums": WORD * sums,
    }
    sorting, sorting_end = _lay_out(0, for_sorting)
    growing, growing_end = _lay_out(criterion.n_values, for_growing)  # after the Counters
    return Group("Shelves", **sorting, **growing), max(sorting_end, growing_end)


def _room_for(problem: DeviceProblem, roots: Array) -> Array:
    """The most nodes that each root's subtree can have."""
    n_leaves = np.maximum(roots["n_entries"] // max(problem.rule["min_rows_leaf"], 1), 1)
    depths = np.clip(problem.rule["max_depth"] - roots["depth"], 0, 30)
    return 2 * np.minimum(n_leaves, 1 << depths) - 1


def grow_subtrees(
    problem: DeviceProblem, entries: Group, roots: Batch, n_blocks: int
) -> tuple[Group, Array]:
    """A Tree that holds the subtrees with gaps between them, and their SUBTREE records."""
    memory, sizes, room = problem.memory, roots.open["n_entries"], _room_for(problem, roots.open)
    capacity, spans = int(sizes.max()), np.zeros(len(sizes), SUBTREE)
    spans["id"], spans["start"] = roots.open["id"], room.cumsum() - room
    largest_first = np.argsort(-sizes).astype(np.int32)  # so that no block is left with a long tail
    nodes, centres, order, own_spans = memory.upload_all(
        roots.open, roots.centres, largest_first, spans
    )
    block = threads_for(max(WARP * problem.n_features, capacity), most=SMALL_BLOCK)
    sums = 2 * problem.width * block
    shelves, words = _shelves(problem, capacity, block, sums * (sums <= _MOST_SUMS))
    out = Group(
        "Tree",
        nodes=memory.empty(room.sum(), NODE),
        values=memory.empty(room.sum() * problem.criterion.n_values, np.float64),
    )
    problem.launch(
        "grow_subtrees",
        Shape(n_blocks, block, words),
        p=problem.packed,
        roots=Group(
            "Roots",
            open=nodes,
            centres=centres,
            order=order,
            n_taken=memory.zeros(1, np.int32),
            spans=own_spans,
            n_roots=len(spans),
        ),
        entries=entries,
        units=blank_units(problem, entries["half_size"], for_histograms=False),
        store=Group(
            "Store",
            lists=memory.empty(n_blocks * 2 * problem.n_features * capacity, _ITEM),
            waiting=memory.empty(n_blocks * capacity, OPEN),
            centres=memory.empty(n_blocks * capacity, np.float64),
            sums=memory.empty(n_blocks * sums, np.int64) if sums > _MOST_SUMS else None,
            capacity=capacity,
        ),
        shelves=shelves,
        out=out,
    )
    return out, memory.download(own_spans)[0]
