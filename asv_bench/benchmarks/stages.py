"""Where a fit's time goes."""

import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

from jtree.growth import grower
from jtree_kernels.cpu import growth
from jtree_kernels.cpu.large import nodes as large_nodes
from jtree_kernels.cpu.large import passes
from jtree_kernels.cpu.subtrees import nodes as small_nodes

from .tables import HEADLINE
from .trees import DEPTHS, fit

STAGES = {
    "binning": (growth.CpuTrainer, "binned"),
    "summaries": (large_nodes, "describe_batch"),
    "histograms": (passes.Passes, "histograms"),
    "bounds and refinement": (passes.Passes, "findings"),
    "placing": (large_nodes, "place_entries"),
    "moving": (large_nodes, "move_entries"),
    "small nodes": (small_nodes.SmallNodes, "finish"),
    "assembly": (grower, "assemble"),
}


def stage_seconds(case, depth):
    seconds = Counter()

    def timed(stage, function):
        def call(*arguments, **keywords):
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            seconds[stage] += time.perf_counter() - start
            return result

        return call

    with ExitStack() as patches:
        for stage, (owner, name) in STAGES.items():
            patches.enter_context(
                mock.patch.object(owner, name, timed(stage, getattr(owner, name)))
            )
        fit(case, depth)
    return seconds


class Stages:
    params = (["binary", "regression", "flights"], DEPTHS, list(STAGES))
    param_names = ("table", "depth", "stage")
    unit = "seconds"

    def track_seconds(self, table, depth, stage):
        case = HEADLINE[table]()
        return min(stage_seconds(case, depth)[stage] for _ in range(3))
