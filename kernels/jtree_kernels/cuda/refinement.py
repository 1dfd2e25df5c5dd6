"""From histograms to exact cuts: score the edges, bound the bins, and sort those that remain."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cuda.binning import run_words, sort_tile
from jtree_kernels.cuda.device import threads_for
from jtree_kernels.cuda.histogram import Built
from jtree_kernels.cuda.records import CUT, GATHERING, MAX_THREADS, SEGMENT
from jtree_kernels.cuda.sorted_search import scan_block
from jtree_kernels.cuda.sources import Group
from jtree_kernels.cuda.summary import Step

_CELLS_PER_SEGMENT = 8  # a first guess at the list's length: bounds usually leave far fewer
_KEY_BYTES = 12  # with its id


def search_bins(step: Step, search: Group, bins: Group, built: Built) -> None:
    """Write each numeric pair's best cut, unless its node's floor shows that it cannot win."""
    memory, n_pairs = step.setting.memory, search["cuts"].size
    segments = Group("Segments", rankings=memory.zeros(n_pairs, np.int64))
    per_pair = n_pairs, threads_for(1 << int(built.plans["bits"].max()) - 1, 256)
    arguments = step.problem, step.nodes, search, bins, built.histograms
    memory.gpu.launch("score_edges", *per_pair, *arguments, segments)
    if step.problem["rule"]["random_cuts"]:
        return
    segments = segments.but(
        of_cell=memory.empty(built.n_cells, np.int32), in_pair=memory.zeros(n_pairs, np.int32)
    )
    list_size, n_segments = -1, built.n_cells // _CELLS_PER_SEGMENT
    while list_size < n_segments:
        list_size, counters = n_segments, memory.zeros(1, GATHERING)
        segments = segments.but(list=memory.empty(list_size, SEGMENT))
        memory.gpu.launch("bound_bins", *per_pair, *arguments, segments, list_size, counters)
        gathering = memory.download(counters)[0][0]
        n_segments = int(gathering["n_segments"])
    if n_segments:
        _refine(step, search, bins, built, segments, gathering)


def _refine(
    step: Step, search: Group, bins: Group, built: Built, segments: Group, gathering: Record
) -> None:
    memory, problem, pieces = step.setting.memory, step.problem, built.long_pieces
    n_segments, n_entries, largest = gathering.tolist()
    # Every round passes over the entries again, so the rounds must not grow with the rows.
    per_round = max(step.setting.budget // _KEY_BYTES, step.largest // 4)
    room = min(n_entries, per_round + largest)
    segments = segments.but(
        cuts=memory.empty(n_segments, CUT),
        keys=memory.empty(room, np.int64),
        ids=memory.empty(room, np.int32),
    )
    block, sums = scan_block(step, largest, MAX_THREADS)
    tile = sort_tile(largest, memory.gpu.shared_words - sums)
    for start in range(0, n_entries, per_round):
        segments = segments.but(round_start=start, round_end=start + per_round)
        memory.gpu.launch(
            "gather_segments",
            pieces["n_pieces"] * search["n_slots"],
            threads_for(step.largest // 16),
            *(problem, pieces, step.entries, search, bins, built.histograms, segments),
        )
        memory.launch_with_scratch(
            "refine_segments",
            n_segments,
            block,
            sums + run_words(tile),
            *(problem, step.nodes, step.units, search, built.histograms, segments),
            *(n_segments, tile),
        )
    # Its file is compiled by criterion, which the launch reads off the problem.
    memory.gpu.launch_each("adopt_refined", n_segments, problem, search, segments, n_segments)
