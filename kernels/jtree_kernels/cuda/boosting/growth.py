"""Growing one tree in waves, which the device plans by itself.

Best-first growth splits one leaf at a time, and would leave a GPU idle. A wave splits every leaf
that ranks among the tree's splits as far as they are known. Its children may push others out, so
some splits are made in vain, and taken back at the end. What stays is the best-first tree.

    list_bag, open_root ──> divide_rows, sum_rows, search_features, adopt_best_cuts ──┐
    close_tree <── none ── rank_splits, open_wave <───────────────────────────────────┘

The host launches as many waves as the last tree took, and only then asks whether any is left.
"""

from __future__ import annotations

import itertools

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.cuda.records import JOB, MAX_WIDE_THREADS, PLACE, WARP, WAVE
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import MEDIUM_BLOCK, Shape, thread_each, threads_for
from jtree_kernels.rule.boosting.interface import MAX_BINS, Bins
from jtree_kernels.rule.boosting.records import BEST_CUT, CELL, GROWN, Groups

# Neither changes a tree. Tests lower them.
TRIED_PER_SPLIT = 2  # splits that waves may make for each one that the tree has room for
LEAST_PIECE = 4096  # rows, which must outweigh adding a block's cells to the node's


def _group_features(bins: Bins, most_words: int) -> tuple[Array, int]:
    """The starts of even groups whose cells and offsets fit shared memory, and the most words."""
    n_features = len(bins.features)
    starts = np.append(np.arange(0, n_features, 4), n_features)
    words = CELL * np.append(bins.features["first_cell"], bins.n_cells)[starts] + starts
    for n_groups in itertools.count(-(-int(words[-1]) // most_words)):
        ends = np.unique(words.searchsorted(np.linspace(0, words[-1], n_groups + 1)))
        if (largest := int(np.diff(words[ends]).max())) <= most_words:
            break
    return starts[ends], largest


class Waves:
    """Scratch for one tree at a time. Its methods take the Growing of that tree."""

    def __init__(
        self, memory: Memory, codes: Group, bins: Bins, plan: Record, groups: Groups, n_trained: int
    ) -> None:
        self._memory, self._gpu = memory, memory.gpu
        n_features, most_jobs = len(bins.features), max(int(plan["max_leaves"]) - 1, 1)
        self._is_best_first = bool(plan["is_best_first"])
        self._most_tried = most_jobs * (TRIED_PER_SPLIT if self._is_best_first else 1)
        most_splits = self._most_tried + most_jobs * self._is_best_first
        most_nodes, n_words = 2 * most_splits + 1, (most_splits + 1) * CELL * bins.n_cells
        memory.pool.require(f"A tree of up to {most_jobs + 1:,} leaves", 8 * n_words)
        self.growing = Group(
            "Growing",
            plan=plan,
            codes=codes,
            halves=memory.empty(2 * n_trained, np.int32),
            nodes=memory.empty(most_nodes, GROWN),
            cuts=memory.empty(most_nodes, BEST_CUT),
            places=memory.empty(most_nodes, PLACE),
            wave=memory.zeros(1, WAVE),
            jobs=memory.empty(most_jobs, JOB),
            job_ends=memory.empty(2 * most_jobs, np.int64),
            histograms=memory.empty(n_words, np.int64),
            most_jobs=most_jobs,
            n_trained=n_trained,
        )
        self._found = memory.empty(2 * most_jobs * n_features, BEST_CUT)
        self._choice: dict[str, Buffer | int] = {}
        if len(groups.members) or plan["feature_share"] < 1:
            self._choice = {
                "starts": memory.upload(groups.starts),
                "members": memory.upload(groups.members),
                "n_groups": len(groups.starts) - 1,
                "allowed": memory.empty(self._found.size, np.uint8),
                "pools": memory.empty(self._found.size, np.int32),
            }
        block = threads_for(n_trained, per_thread=8, most=MAX_WIDE_THREADS)
        self._groups: dict[str, Buffer | int] = {}
        n_groups, words = 1, 0
        if not codes["is_wide"]:
            starts, words = _group_features(bins, self._gpu.shared_words)
            n_groups = len(starts) - 1
            self._groups = {"group_starts": memory.upload(starts), "n_groups": n_groups}
        self._summing = self._striding(-(-n_trained // block) * (n_groups + 1), block, words)
        n_blocks = max(self._summing.grid // n_groups, 1)
        self._pieces = {"n_blocks": n_blocks, "least_piece": LEAST_PIECE}
        self._n_expected = 0

    def _striding(self, n_jobs: int, block: int, words: int = 0) -> Shape:
        return Shape(min(n_jobs, self._gpu.resident_blocks(block)), block, words)

    def for_rows(self, n_rows: int, words: int = 0) -> Shape:
        block = threads_for(n_rows, per_thread=8, most=MEDIUM_BLOCK)
        return self._striding(-(-n_rows // (8 * block)), block, words)

    def _judge(self, g: Group) -> None:
        launch, found, most_nodes = self._gpu.launch, self._found, 2 * g["most_jobs"]
        launch("divide_rows", self.for_rows(max(g["n_trained"], g["codes"]["n_cells"])), g=g)
        launch("sum_rows" if self._groups else "sum_wide_rows", self._summing, g=g, **self._groups)
        if self._choice:
            launch("choose_features", thread_each(most_nodes), g=g, **self._choice)
        searching = self._striding(found.size // 2, 2 * WARP, 4 * (MAX_BINS + 1))
        launch("search_features", searching, g=g, allowed=self._choice.get("allowed"), found=found)
        launch("adopt_best_cuts", self._striding(most_nodes, WARP), g=g, found=found)

    def grow(self, g: Group, round_seed: int, score: int) -> int:
        """Return how many nodes there are, of which some may be out of the root's reach."""
        launch, most_nodes = self._gpu.launch, g["nodes"].size
        one_block = Shape(1, threads_for(most_nodes, per_thread=4))
        launch("list_bag", thread_each(g["n_trained"]), g=g, round_seed=round_seed)
        launch("open_root", one_block, g=g, round_seed=round_seed, score=score, **self._pieces)
        for n_launched in itertools.count():
            self._judge(g)
            if self._is_best_first:
                launch("rank_splits", self._striding(most_nodes, WARP), g=g)
            launch("open_wave", one_block, g=g, most_tried=self._most_tried, **self._pieces)
            if n_launched >= self._n_expected:
                (wave,) = self._memory.download(g["wave"])[0]
                if not wave["n_jobs"]:
                    break
        self._n_expected, n_nodes = int(wave["n_waves"]), int(wave["n_nodes"])
        launch("close_tree", thread_each(n_nodes), g=g)
        return n_nodes
