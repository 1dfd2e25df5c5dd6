"""A batch of nodes that keep shedding a few rows: a thread follows each one's run of splits."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import LINK, MAX_ROWS, NODE, OPEN, Array, Batch, Splits, TreeArrays
from jtree_kernels.cpu.large.histogram import Histograms, new_steps
from jtree_kernels.cpu.large.histogram_plan import FEW
from jtree_kernels.cpu.large.passes import Inheritance
from jtree_kernels.cpu.large.peeling import Run, peel
from jtree_kernels.cpu.large.search import Nodes, new_findings, new_search_scratch
from jtree_kernels.cpu.large.setting import Setting, flat, integers
from jtree_kernels.cpu.rows.directory import new_directory
from jtree_kernels.cpu.rows.partition import blank_entries
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.rule.constants import BY_GAIN, SURROGATES
from jtree_kernels.rule.criteria.sums import extent_width, totals_width
from jtree_kernels.runtime.threads import share

# A run has one thread and must list its entries by code, so wait for signs of a long one: this
# many lopsided splits in a row. Noise makes many short runs; sparse tables make long ones.
_STREAK, _STREAK_IF_SPARSE = 20, 3
_MIN_LEVELS_LEFT = 12
_MAX_DIRECTORY_CELLS = 2**25
_MAX_SPLITS = 1024
_SHRINKAGE = 16  # by then the histogram is too fine for what is left


def streak_to_follow(setting: Setting, binned: Binned) -> int:
    """How many lopsided splits in a row start a run."""
    rule = setting.problem.rule
    is_plain = rule["selection"] == BY_GAIN and rule["missing"] != SURROGATES
    if not is_plain or setting.max_levels or setting.criterion.shares:
        return MAX_ROWS
    codes = binned.coarse[:: len(binned.maps) // 64 + 1, :: binned.n_rows // 64 + 1]
    return _STREAK_IF_SPARSE if np.mean(codes[:, 1:] == codes[:, :-1]) > 0.6 else _STREAK


def choose_lopsided(setting: Setting, children: Array, has_streak: Array, families: Array) -> Array:
    """Which children to follow. `has_streak` and `families` are by parent."""
    sizes = children["end"] - children["start"]
    family_sizes = np.diff(families)[children["parent"], 0]
    return (
        has_streak[children["parent"]]
        & ((family_sizes - sizes) * FEW <= family_sizes)
        & (children["depth"] + _MIN_LEVELS_LEFT <= setting.problem.rule["max_depth"])
        & (sizes * len(setting.problem.columns) <= _MAX_DIRECTORY_CELLS)
    )


def _new_run(setting: Setting, nodes: Nodes, n_splits: int) -> Run:
    criterion = setting.criterion
    return Run(
        records=np.empty(n_splits, NODE),
        values=np.empty((n_splits, setting.criterion.n_values)),
        gains=np.empty(n_splits),
        children=np.empty(n_splits + 1, OPEN),
        onward=integers(n_splits),
        extents=np.empty((2, extent_width(criterion))),
        removed=integers(totals_width(criterion) + 4),
        steps=new_steps(criterion),
        spare=blank_entries(nodes.entries, 1, flat),
        centres=np.empty(criterion.outputs or 1),
    )


def _follow_runs(
    setting: Setting, binned: Binned, nodes: Nodes, histograms: Histograms, min_entries: int
) -> list[tuple[Run, int]]:
    """For each node, its run and the number of splits in it."""
    sizes, findings = nodes.open["n_entries"].tolist(), new_findings(histograms)
    n_features, n_bins = histograms.n_slots, int(np.diff(histograms.offsets).max())
    runs: dict[int, tuple[Run, int]] = {}
    waiting = iter(np.argsort(sizes)[::-1].tolist())

    def follow(thread: int, queue: Array) -> None:
        for index in waiting:
            size = sizes[index]
            scratch = new_search_scratch(
                setting.problem, size, n_bins, new_directory(n_features, size)
            )
            run = _new_run(
                setting, nodes, min(size, _MAX_SPLITS, max(16, 2**22 // setting.criterion.n_values))
            )
            least = max(min_entries, size // _SHRINKAGE)
            arguments = setting.criterion, setting.problem, binned, nodes, histograms, findings
            runs[index] = run, peel(*arguments, index, least, scratch, run, queue)

    share(follow, min(setting.n_threads, len(sizes)), 200 * sum(sizes) * n_features)
    return [runs[index] for index in range(len(sizes))]


def split_lopsided(
    setting: Setting,
    binned: Binned,
    nodes: Nodes,
    histograms: Histograms,
    tree: TreeArrays,
    min_entries: int,
) -> Splits:
    """`tree` holds the described nodes as leaves."""
    runs = _follow_runs(
        setting, binned, nodes._replace(open=nodes.open.copy()), histograms, min_entries
    )
    records, values, gains = [tree.nodes], [tree.values], [np.zeros(len(runs))]
    links, children, owners, n_nodes = [np.empty(0, LINK)], [], [], len(runs)
    goes_on: list[bool] = []
    for index, (run, n) in enumerate(runs):
        if n == 0:
            continue
        for parts, found in zip((records, values, gains), run[:3], strict=True):
            parts[0][index] = found[0]
            parts.append(found[1:n])
        positions = np.concatenate([[index], n_nodes + np.arange(n - 1)])
        links.append(np.empty(n - 1, LINK))
        links[-1]["parent"], links[-1]["child"] = positions[:-1], run.onward[: n - 1]
        children.append(run.children[: n + 1])
        children[-1]["parent"] = positions[children[-1]["parent"]]
        owners += [index] * (n + 1)
        goes_on += [False] * n + [n >= _STREAK]  # a long run is likely to resume
        n_nodes += n - 1
    batches = []
    if children:
        shed = Batch(
            np.concatenate(children, dtype=OPEN), nodes.centres[owners], Inheritance(nodes.entries)
        )
        is_onward = np.array(goes_on)
        onward = shed._replace(entries=Inheritance(nodes.entries, is_lopsided=True))
        batches = [shed.take(np.flatnonzero(~is_onward)), onward.take(np.flatnonzero(is_onward))]
    tree = tree._replace(nodes=np.concatenate(records), values=np.concatenate(values))
    return Splits(tree, np.concatenate(gains), iter(batches), np.concatenate(links))
