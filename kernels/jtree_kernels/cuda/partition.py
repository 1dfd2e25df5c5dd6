"""One step from described nodes to their children, and sharing rows between those."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import OPEN, Array, Batch, Record
from jtree_kernels.cuda import summary
from jtree_kernels.cuda.choice import Sources, choose_splits, choose_surrogates
from jtree_kernels.cuda.device import threads_for
from jtree_kernels.cuda.histogram import Built
from jtree_kernels.cuda.records import SHARE, STRETCH
from jtree_kernels.cuda.setting import Setting
from jtree_kernels.cuda.sources import Buffer, Group
from jtree_kernels.cuda.summary import Step, blank_entries, cut_into_pieces
from jtree_kernels.rule.constants import SURROGATES


class Outcome(NamedTuple):
    counts: Record  # COUNTS
    shares: Buffer | None  # a SHARE per child
    built: Built | None


def blank_children(setting: Setting, n_parents: int) -> tuple[Buffer, Buffer]:
    """Room for OPEN records and centres."""
    n, empty = n_parents * setting.max_children, setting.memory.empty
    return empty(n, OPEN), empty(n * setting.n_outputs, np.float64)


def divide(
    step: Step, sources: Sources, children: tuple[Buffer, Buffer], gains: Buffer | None
) -> Outcome:
    """Split the nodes that can be split, move their entries, and write their `children`."""
    setting, memory, n_places = step.setting, step.setting.memory, step.setting.max_children + 1
    has_second_say = setting.rule["missing"] == SURROGATES
    tallies = memory.zeros(2 * step.n_nodes * n_places, np.int64)
    division = Group(
        "Division",
        places=memory.empty(step.entries["half_size"], np.int32),
        tallies=memory.zeros(tallies.size, np.int64) if has_second_say else tallies,
        known_tallies=tallies,
        cursors=memory.empty(step.n_nodes * n_places, np.int32),
        middles=memory.empty(step.n_nodes, np.float64),
        max_children=setting.max_children,
    )
    built = choose_splits(step, sources, division, gains)
    placing = "place_entries", step.entries, step.units, step.tree, division
    step.launch_per_piece(*placing, False, n_counters=2 * n_places)
    if setting.max_surrogates:
        choose_surrogates(step, sources, division)
    if has_second_say:
        step.launch_per_piece(*placing, True, n_counters=2 * n_places)
    shares = memory.empty(children[0].size, SHARE) if setting.task.shares else None
    setting.gpu.launch_each(
        "open_children",
        step.n_nodes,
        *(step.problem, step.nodes, step.tree, division),
        *(Group("Nodes", open=children[0], centres=children[1]), shares, step.counts),
    )
    step.launch_per_piece("move_entries", step.entries, step.tree, division, n_counters=n_places)
    return Outcome(memory.download(step.counts)[0][0], shares, built)


def spread_entries(setting: Setting, source: Group, children: Batch, shares: Array) -> Group:
    """New entries for the children: their own, then their share of the unplaced. Moves `open`."""
    nodes, ranges = children.open, np.empty((len(shares), 2), SHARE)
    ranges["start"][:, 0], ranges["end"][:, 0] = nodes["start"], nodes["end"]
    ranges["share"][:, 0], ranges[:, 1] = 1.0, shares
    ranges = ranges.ravel()
    sizes = ranges["end"] - ranges["start"]
    ends = sizes.cumsum()
    pieces = cut_into_pieces(ranges["start"], ranges["end"], summary.PIECE_SIZE)
    stretches = np.empty(len(pieces), STRETCH)
    stretches["start"], stretches["end"] = pieces["start"], pieces["end"]
    stretches["to"] = pieces["start"] + (ends - ranges["end"])[pieces["node"]]
    stretches["share"] = ranges["share"][pieces["node"]]
    target = blank_entries(setting, int(ends[-1]))
    setting.gpu.launch(
        "spread_entries",
        len(stretches),
        threads_for(sizes.max() // 8, 256),
        *(setting.problem, source, target, setting.memory.upload(stretches), nodes[0]["depth"]),
    )
    nodes["start"], nodes["end"] = (ends - sizes)[::2], ends[1::2]
    nodes["n_entries"] = nodes["end"] - nodes["start"]
    return target
