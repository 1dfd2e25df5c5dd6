"""Growing each small node's subtree in one block, from lists that are sorted once."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import LEVEL, NODE, OPEN, SUBTREE, Array, Batch
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import BENCH_WORDS, CLASS_BITS, DESK_WORDS, WARP, WORD
from jtree_kernels.cuda.rows.entries import blank_units
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import SMALL_BLOCK, Shape, threads_for
from jtree_kernels.cuda.search.categories import level_words
from jtree_kernels.rule.constants import BY_GAIN, SURROGATES

_ITEM = np.dtype(np.uint32)
_BLOCKS_PER_MULTIPROCESSOR = 4  # that its registers hold
_MOST_FEATURES = 1024
_MOST_LISTS_PER_SLOT = 16  # beyond that, sorting the drawn features in every node is less work
_MOST_FEATURES_PER_BLOCK = 128  # with few roots of a wide table, most of the device would idle
_MOST_SHELVED = 3 * 1024  # words of sums and desks; more would leave room for fewer blocks
_LISTED_PER_ENTRY = 4  # a first guess: only long chains of subsets list more levels


def suits(problem: DeviceProblem) -> bool:
    """Whether a block can grow this problem's subtrees, as fast as generations would."""
    rule, n_features = problem.rule, problem.n_features
    return (
        not (problem.max_levels and rule["multiway"])
        and problem.criterion.n_values <= 1 << CLASS_BITS
        and rule["missing"] != SURROGATES
        and rule["selection"] == BY_GAIN
        and n_features <= min(_MOST_FEATURES, _MOST_LISTS_PER_SLOT * problem.n_slots)
    )


def node_bytes(problem: DeviceProblem) -> int:
    return NODE.itemsize + WORD * problem.criterion.n_values


class _Sizes(NamedTuple):
    """Of a block."""

    capacity: int  # entries
    threads: int
    n_levels: int
    desk_words: int
    shelved: dict[str, int]  # the words of its sums and desks, if they are in shared memory
    stored: dict[str, int]  # and otherwise


def _block_sizes(problem: DeviceProblem, roots: Batch) -> _Sizes:
    capacity = int(roots.open["n_entries"].max())
    threads = threads_for(max(WARP * problem.n_features, capacity), most=SMALL_BLOCK)
    n_levels = min(problem.max_levels, capacity)
    desk = DESK_WORDS + problem.width + (n_levels + 1) // 2 + level_words(problem, n_levels, WARP)
    words = {"sums": 2 * problem.width * threads, "desks": bool(n_levels) * threads // WARP * desk}
    shelved = dict.fromkeys(words, 0)
    stored: dict[str, int] = {}
    for name, own in words.items():
        (shelved if sum(shelved.values()) + own <= _MOST_SHELVED else stored)[name] = own
    return _Sizes(capacity, threads, n_levels, desk, shelved, stored)


def count_blocks(problem: DeviceProblem, roots: Batch) -> int:
    """0 if too few could run."""
    sizes = _block_sizes(problem, roots)
    per_entry = 2 * problem.n_features * _ITEM.itemsize + OPEN.itemsize + WORD * problem.n_outputs
    fitting = problem.budget // (per_entry * sizes.capacity + WORD * sum(sizes.stored.values()))
    resident = _BLOCKS_PER_MULTIPROCESSOR * problem.gpu.n_multiprocessors
    n_blocks = max(1, min(len(roots.open), resident, fitting))
    return n_blocks * (problem.n_features <= _MOST_FEATURES_PER_BLOCK * n_blocks)


def _lay_out(first: int, n_bytes: dict[str, int]) -> tuple[dict[str, int], int]:
    """Each array's first word, and the end of the last."""
    starts = {}
    for name, size in n_bytes.items():
        starts[name], first = first, first - (-size // WORD)
    return starts, first


def _shelves(problem: DeviceProblem, sizes: _Sizes) -> tuple[Group, int]:
    """With the words of shared memory that they take."""
    criterion, capacity, n_warps = problem.criterion, sizes.capacity, sizes.threads // WARP
    n_buckets = (1 << (capacity - 1).bit_length()) + 1
    for_sorting = {
        "keys": 8 * capacity,
        "ids": 2 * capacity,
        "bucket_ends": 4 * n_buckets,
        "mixed_buckets": 4 * (n_buckets // 32 + 1),
    }
    for_growing = {
        "bench": WORD * BENCH_WORDS,
        "extent": WORD * problem.packed["extent_width"],
        "totals": WORD * problem.packed["totals_width"],
        "centres": WORD * problem.n_outputs,
        "features": 4 * problem.n_slots,
        "tops": 4 * problem.n_slots,
        "carries": 4 * n_warps * criterion.n_classes,
        "classes": 4 * criterion.n_classes,
        "rough_totals": 4 * problem.width,
        "rough_weights": 4 * capacity * bool(criterion.weighted),
        "rough_targets": 4 * capacity * (not criterion.n_classes),
        "new_ids": 2 * capacity,
        **{name: WORD * words for name, words in sizes.shelved.items()},
    }
    sorting, sorting_end = _lay_out(0, for_sorting)
    growing, growing_end = _lay_out(criterion.n_values, for_growing)  # after the Counters
    return Group("Shelves", **sorting, **growing), max(sorting_end, growing_end)


def _room_for(problem: DeviceProblem, roots: Array) -> Array:
    """The most nodes that each root's subtree can have."""
    n_leaves = np.maximum(roots["n_entries"] // max(problem.rule["min_rows_leaf"], 1), 1)
    depths = np.clip(problem.rule["max_depth"] - roots["depth"], 0, 30)
    return 2 * np.minimum(n_leaves, 1 << depths) - 1


def _store(problem: DeviceProblem, sizes: _Sizes, n_blocks: int) -> Group:
    empty, n_entries = problem.memory.empty, n_blocks * sizes.capacity
    return Group(
        "Store",
        lists=empty(2 * problem.n_features * n_entries, _ITEM),
        waiting=empty(n_entries, OPEN),
        centres=empty(n_entries * problem.n_outputs, np.float64),
        **{name: empty(n_blocks * words, np.int64) for name, words in sizes.stored.items()},
        capacity=sizes.capacity,
        n_levels=sizes.n_levels,
        desk_words=sizes.desk_words,
    )


def grow_subtrees(
    problem: DeviceProblem, entries: Group, roots: Batch, n_blocks: int
) -> tuple[Group, Array]:
    """A Tree that holds the subtrees with gaps between them, and their SUBTREE records."""
    memory, n_entries = problem.memory, roots.open["n_entries"]
    sizes, room = _block_sizes(problem, roots), _room_for(problem, roots.open)
    spans = np.zeros(len(room), SUBTREE)
    spans["id"], spans["start"] = roots.open["id"], room.cumsum() - room
    largest_first = np.argsort(-n_entries).astype(np.int32)  # so that no block has a long tail
    nodes, centres, order, own_spans = memory.upload_all(
        roots.open, roots.centres, largest_first, spans
    )
    queue = Group(
        "Roots", open=nodes, centres=centres, order=order, spans=own_spans, n_roots=len(spans)
    )
    out = Group(
        "Tree",
        nodes=memory.empty(room.sum(), NODE),
        values=memory.empty(room.sum() * problem.criterion.n_values, np.float64),
    )
    shelves, words = _shelves(problem, sizes)
    launch = partial(
        problem.launch,
        "grow_subtrees_with_levels" if problem.max_levels else "grow_subtrees",
        Shape(n_blocks, sizes.threads, words),
        p=problem.packed,
        entries=entries,
        units=blank_units(problem, entries["half_size"], for_histograms=False),
        store=_store(problem, sizes, n_blocks),
        shelves=shelves,
    )
    n_listed = min(problem.max_levels, _LISTED_PER_ENTRY) * int(n_entries.sum())
    while True:
        levels = memory.empty(n_listed, LEVEL)
        counters = {"n_taken": memory.zeros(1, np.int32), "n_listed": memory.zeros(1, np.int64)}
        launch(roots=queue.but(**counters, room_to_list=n_listed), out=out.but(levels=levels))
        spans, (n_listed,) = memory.download(own_spans, counters["n_listed"])
        if n_listed <= levels.size:
            return out.but(levels=levels.part(0, int(n_listed))), spans
