"""Searching small nodes' numeric features, by sorting in shared memory."""

from __future__ import annotations

from jtree_kernels.cuda.batch import DeviceBatch
from jtree_kernels.cuda.records import TINY_NODE, TINY_WIDTH
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import Shape, run_words, thread_each
from jtree_kernels.cuda.search.scan import scan_block

# Each class of sizes has its own launch, so that the smaller take neither many threads nor much
# shared memory.
_SIZE_CLASSES = (128, 512)


def search_small(batch: DeviceBatch, search: Group) -> None:
    problem, n_pairs, fewest = batch.problem, search["cuts"].size, 0
    if problem.width <= TINY_WIDTH:
        batch.launch("search_tiny", thread_each(n_pairs), search=search)
        fewest = TINY_NODE
    for capacity in (*(size for size in _SIZE_CLASSES if size < batch.largest), batch.largest):
        if capacity > fewest:
            block, sums = scan_block(problem, capacity)
            wanted = Shape(n_pairs, block, problem.width + sums + run_words(capacity))
            shape, scratch = problem.memory.with_scratch(wanted)
            sizes = {"fewest": fewest, "capacity": capacity}
            batch.launch("search_sorted", shape, search=search, scratch=scratch, **sizes)
            fewest = capacity
