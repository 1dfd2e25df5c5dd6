"""The driver's side of the row protocol: each method is one round over the shards, or none.

A depth of the tree takes three: `histogram`, `gather` and `place`. The last also moves the entries
and summarises the children, so that `measure` and `add_up` have their answers at hand. Only
regression and new scales take a fourth, for `add_up`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from operator import add
from typing import Any, NamedTuple, NoReturn

import numpy as np

from jtree_kernels.contract import Array, Batch, Held, TreeArrays, Workers, positions_in
from jtree_kernels.cpu.batch import NO_SIBLING, Gathered, Histograms, Nodes, Requests, widths_of
from jtree_kernels.cpu.partitions import shard
from jtree_kernels.cpu.partitions.shard import Figures, Task, fields_of
from jtree_kernels.cpu.rows.pieces import PIECE, complete_histograms
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.criteria.sums import sums_width
from jtree_kernels.runtime.team import Team


class Setting(NamedTuple):
    """What all the rounds of one tree have in common."""

    workers: Workers
    shards: list[Held]
    task: Task  # of the root
    team: Team


class PartitionedStore(NamedTuple):
    setting: Setting
    ranges: list[Held]  # by shard
    figures: Figures  # over all of them

    @classmethod
    def of(cls, setting: Setting, ranges: list[Held]) -> PartitionedStore:
        return cls(setting, ranges, setting.workers.total(shard.figures_in, Figures.plus, ranges))

    def rows_of(self, criterion: Criterion, nodes: Nodes) -> PartitionedRows:
        return PartitionedRows(self, criterion, nodes)

    def export(self) -> NoReturn:
        raise NotImplementedError("Partitions' rows go to a worker, and never to the driver.")


class PartitionedRows:
    def __init__(self, store: PartitionedStore, criterion: Criterion, nodes: Nodes) -> None:
        self._store, self._criterion, self._nodes = store, criterion, nodes
        self._workers, self._shards, task, self._team = store.setting
        self._task = task._replace(open=nodes.open, centres=nodes.centres)

    def _each(self, work: Callable[..., Any], *arguments: Any) -> list[Held]:
        return self._workers.map(partial(work, *arguments), self._shards, self._store.ranges)

    def _total(self, plus: Callable[..., Any], work: Callable[..., Any], *arguments: Any) -> Any:
        bound = partial(work, *arguments)
        return self._workers.total(bound, plus, self._shards, self._store.ranges)

    def measure(self) -> None:
        nodes, figures = self._nodes, self._store.figures
        nodes.extents[:] = figures.extents[nodes.open["start"]]
        nodes.totals[:] = figures.totals[nodes.open["start"]]

    def add_up(self) -> None:
        nodes = self._nodes
        self.measure()
        if shard.needs_extents(nodes) or nodes.open["rescaled"].any():
            work = partial(shard.add_up, self._task, nodes.extents)
            nodes.totals[:] = self._workers.total(work, add, self._store.ranges)

    def histogram(self, planned: Histograms, parents: Histograms | None) -> None:
        """Only what cannot be derived is summed and sent."""
        nodes, width = self._nodes, widths_of(self._criterion).cell
        plans = planned.plans
        (summed,) = ((plans["bits"] > 0) & (plans["sibling"] == NO_SIBLING)).nonzero()
        records, plans, offsets = nodes.open[summed], plans[summed], planned.offsets[summed]
        records["start"] ^= plans["derived"]  # the rest of its family is its one sibling
        plans["derived"] = 0
        starts, sizes = offsets[:, 0].copy(), offsets[:, -1] - offsets[:, 0]
        firsts = sizes.cumsum() - sizes
        offsets += (firsts - starts)[:, None]
        task = self._task._replace(open=records, centres=nodes.centres[summed])
        wanted = Histograms(planned.cells[:0], plans, planned.features[summed], offsets)
        cells = self._total(shard.add_cells, shard.histogram, task, wanted)
        for start, first, n in (np.stack([starts, firsts, sizes], axis=1) * width).tolist():
            planned.cells[start : start + n] = cells[first : first + n]
        if parents:
            board, pieces, extras = self._team.board, np.empty(0, PIECE), planned.cells[:0]
            complete_histograms(board, width, nodes.open, pieces, extras, parents, planned)

    def gather(self, requests: Requests, out: Gathered) -> None:
        listed, n_outputs = requests.list.copy(), self._nodes.centres.shape[1]
        candidates = requests.candidates[positions_in(listed["first"], listed["n_candidates"])]
        listed["first"] = listed["n_candidates"].cumsum() - listed["n_candidates"]
        wanted = Requests(listed, candidates, requests.counts)
        for counts, gathered in self._workers.fetch(self._each(shard.gather, self._task, wanted)):
            positions = positions_in(listed["start"] + requests.counts, counts)
            requests.counts[:] += counts
            fields = fields_of(out, n_outputs), fields_of(gathered, n_outputs)
            for whole, part in zip(*fields, strict=True):
                if len(part):
                    whole[positions] = part

    def draw_cuts(self, features: Array, cuts: Array) -> Array:
        positions, n_slots = self._nodes.open["start"], features.shape[1]
        extremes = self._total(np.fmax, shard.find_extremes, positions, features)
        sums = np.zeros((len(cuts), 2, sums_width(self._criterion)), np.int64)
        cuts["needs_float64"] = 0  # which a cut of levels never needs
        drawn = self._workers.fetch(self._each(shard.draw_cuts, self._task, features, extremes))
        for index, own_cuts, own_sums in chain.from_iterable(drawn):
            pairs = slice(index * n_slots, (index + 1) * n_slots)
            cuts["threshold"][pairs] = own_cuts["threshold"]
            cuts["needs_float64"][pairs] |= own_cuts["needs_float64"]
            sums[pairs] += own_sums
        return sums

    def place(self, tree: TreeArrays, cuts: Array) -> Array:
        tree = tree._replace(values=tree.values[:0])
        ranges = self._each(shard.divide, self._task, tree, cuts)
        self._children = PartitionedStore.of(self._store.setting, ranges)
        return self._children.figures.tallies

    def as_placed(self, agreement: Criterion, nodes: Nodes) -> NoReturn:
        raise NotImplementedError("Partitions have no surrogates.")

    def place_rest(self, tree: TreeArrays) -> NoReturn:
        raise NotImplementedError("Partitions have no surrogates.")

    def move(self, children: Batch, shares: Array | None) -> Iterator[Batch]:
        children.open["start"] = children.open["end"] = np.arange(len(children.open))
        return iter([children._replace(entries=self._children)])
