"""Where a fit's time goes."""

from jtree_kernels.runtime.recording import recording

from .tables import HEADLINE
from .trees import DEPTHS, fit

# The job functions of each stage.
STAGES = {
    "binning": ["choose", "_code_block"],
    "totals": ["_measure_block", "_add_up_block"],
    "histograms": ["_sum_pieces", "_add_extras", "_derive"],
    "bounds": ["_bound_some"],
    "gathering": ["_gather_block"],
    "refinement": ["_group_one", "_sort_part", "_refine_one"],
    "placing": ["_place_block"],
    "moving": ["_move_block"],
    "subtrees": ["_finish_node"],
    "the rest": [],
}


def stage_seconds(case, depth):
    """On one thread. The rest is what lies between the stages: Python, decisions and assembly."""
    with recording() as record:
        fit(case, depth, n_jobs=1)
    seconds = {
        stage: sum(record.stages[job].work for job in jobs) for stage, jobs in STAGES.items()
    }
    return seconds | {"the rest": record.seconds - sum(seconds.values())}


class Stages:
    params = (["binary", "regression", "flights"], DEPTHS, list(STAGES))
    param_names = ("table", "depth", "stage")
    unit = "seconds"

    def track_seconds(self, table, depth, stage):
        case = HEADLINE[table]()
        return min(stage_seconds(case, depth)[stage] for _ in range(3))
