"""The size of a block that scans sorted runs."""

from __future__ import annotations

from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.records import WARP
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, threads_for


def scan_block(problem: DeviceProblem, n_items: int, most: int = MEDIUM_BLOCK) -> tuple[int, int]:
    """The threads that scan so many items, and the words that their sums take."""
    block, room = threads_for(n_items, per_thread=4, most=most), problem.gpu.shared_words // 3
    while block > WARP and problem.width * (block + 1) > room:
        block //= 2
    return block, problem.width * (block + 1)
