"""The searches that sort in shared memory: small nodes' entries, and any node's levels."""

from __future__ import annotations

from jtree_kernels.cuda.binning import run_words
from jtree_kernels.cuda.device import threads_for
from jtree_kernels.cuda.records import TINY_NODE, TINY_WIDTH
from jtree_kernels.cuda.sources import Buffer, Group
from jtree_kernels.cuda.summary import Step

# Each class of sizes has its own launch, so that the smaller take neither many threads nor much
# shared memory.
_SIZE_CLASSES = (128, 512)


def scan_block(step: Step, n_items: int, most: int) -> tuple[int, int]:
    """The threads that scan so many items, and the words that their sums take."""
    width, block = step.problem["width"], threads_for(n_items // 4, most)
    while block > 32 and width * (block + 1) > step.setting.gpu.shared_words // 3:
        block //= 2
    return block, width * (block + 1)


def search_sorted(step: Step, search: Group) -> None:
    n_pairs, width, fewest = search["cuts"].size, step.problem["width"], 0
    arguments = step.problem, step.nodes, step.entries, step.units, search
    if width <= TINY_WIDTH:
        step.setting.gpu.launch_each("search_tiny", n_pairs, *arguments)
        fewest = TINY_NODE
    for capacity in (*(size for size in _SIZE_CLASSES if size < step.largest), step.largest):
        if capacity > fewest:
            block, sums = scan_block(step, capacity, 256)
            words = width + sums + run_words(capacity)
            step.setting.memory.launch_with_scratch(
                "search_sorted", n_pairs, block, words, *arguments, fewest, capacity
            )
            fewest = capacity


def search_levels(step: Step, search: Group, histograms: Group, counts: Buffer | None) -> None:
    """Search the categorical pairs or, given `counts`, list the picked ones' levels in the tree."""
    width, max_present = step.problem["width"], min(step.setting.max_levels, step.largest)
    capacity = 0 if histograms["cells"] else step.largest
    # Every subset of a dozen levels keeps a few warps busy too.
    block, sums = scan_block(step, max(capacity, max_present, 1 << min(max_present - 1, 9)), 256)
    step.setting.memory.launch_with_scratch(
        "search_levels",
        step.n_nodes * search["n_picks" if counts else "n_slots"],
        block,
        width + run_words(capacity) + sums + max_present * (width + 3),
        *(step.problem, step.nodes, step.entries, step.units, search, histograms, step.tree),
        *(counts, capacity, max_present),
    )
