"""Running the histogram and search kernels over a batch of large nodes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.large.histogram import (
    FEATURES_PER_JOB,
    PIECE,
    PLAN,
    Codes,
    Histograms,
    build_histograms,
    cell_layout,
    combine_histograms,
    new_steps,
)
from jtree_kernels.cpu.large.histogram_plan import MAX_BITS, plan_histograms
from jtree_kernels.cpu.large.search import (
    BOUND,
    EACH,
    REFINE,
    Findings,
    Nodes,
    cut_pairs_at_random,
    new_findings,
    new_search_scratch,
    search_pairs,
)
from jtree_kernels.cpu.large.setting import Setting, integers
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.rule.criteria.hooks import Criterion
from jtree_kernels.rule.problem import Problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.runtime.recycling import recycled
from jtree_kernels.runtime.threads import share


class Inheritance(NamedTuple):
    """What lies behind `Batch.entries` on the CPU."""

    entries: Entries
    histograms: Histograms | None = None  # of the parents, if children may subtract from them
    families: Array = np.empty((0, 2), np.int64)  # each parent's range of `entries`
    is_lopsided: bool = False


class Passes:
    """Histograms and passes over them, for one criterion."""

    def __init__(
        self,
        setting: Setting,
        binned: Binned,
        criterion: Criterion,
        problem: Problem,
        codes: Codes | None = None,
        max_bits: int = MAX_BITS,
    ) -> None:
        self._setting, self._binned, self._task, self._problem = setting, binned, criterion, problem
        self._codes = codes or Codes(binned.codes, binned.maps, len(binned.maps), 1)
        self._max_bits = max_bits
        self._scratch: dict[int, tuple] = {}

    def histograms(
        self, batch: Nodes, wanted: Array, first_drawn: int, source: Inheritance
    ) -> Histograms:
        criterion, n_threads, maps = self._task, self._setting.n_threads, self._binned.maps
        n_nodes, n_slots = len(wanted), int(self._problem.rule["n_drawn"])
        width, dtype = cell_layout(criterion)
        out = Histograms(
            np.empty(0, dtype),
            np.empty(n_nodes, PLAN),
            integers(n_nodes, n_slots),
            integers(n_nodes, n_slots + 1),
            n_slots,
        )
        parents, n_used = source.histograms or out, min(n_slots, len(maps) - first_drawn)
        n_jobs = 1 if n_threads == 1 else -(-3 * n_threads // -(-n_used // FEATURES_PER_JOB))
        pieces = np.empty(2 * n_nodes + n_jobs + (len(batch.entries.rows) >> 21) + 1, PIECE)
        order = np.arange(len(maps))
        n_bins, n_pieces, n_rows = plan_histograms(
            batch.open,
            wanted,
            maps,
            self._max_bits,
            width * np.dtype(dtype).itemsize,
            first_drawn,
            order,
            parents,
            source.families,
            n_jobs,
            out,
            pieces,
        )
        if self._problem.rule["random_cuts"] and not self._setting.max_levels:
            return out  # only levels would read the cells
        out = out._replace(cells=recycled((n_bins * width,), dtype))
        arguments = (
            criterion,
            self._codes,
            batch.entries,
            batch.open,
            batch.centres,
            out,
            pieces[:n_pieces],
        )

        def build(thread: int, queue: Array) -> None:
            build_histograms(*arguments, n_used, new_steps(criterion), queue)

        share(build, n_threads, n_rows * (n_used + 3) * 0.6 + out.cells.nbytes / 8)
        if n_pieces > np.count_nonzero(wanted) or len(source.families):
            share(
                lambda _, queue: combine_histograms(width, batch.open, out, parents, queue),
                n_threads,
                out.cells.nbytes / 10,
            )
        return out

    def findings(self, batch: Nodes, histograms: Histograms, each: bool) -> Findings:
        """With `each`, every feature's own best cut; otherwise only the winner's is sure."""
        criterion, problem, n_threads = self._task, self._problem, self._setting.n_threads
        n_slots, findings = histograms.n_slots, new_findings(histograms)
        pairs = np.flatnonzero(histograms.features >= 0)
        sizes = batch.open["n_entries"]
        largest = int(sizes.max())

        def run(kernel: Callable[..., None], pairs: Array, pairs_per_job: int, work: float) -> None:
            def search(thread: int, queue: Array) -> None:
                kernel(pairs, pairs_per_job, self._scratch_for(thread, largest), queue)

            if len(pairs):
                share(search, min(n_threads, len(pairs)), work)

        search = partial(
            search_pairs, criterion, problem, self._binned, batch, histograms, findings
        )
        bounding, sorting = histograms.cells.size * 3, 5 * int(sizes.sum()) * n_slots
        few_at_once = 1 + min(15, len(pairs) // (16 * n_threads))
        if problem.rule["random_cuts"]:
            has_levels = problem.columns["n_levels"][histograms.features.flat[pairs]] > 0
            cut = partial(
                cut_pairs_at_random, criterion, problem, batch, histograms.features, findings.cuts
            )
            run(cut, pairs[~has_levels], few_at_once, sorting / 2)
            run(partial(search, EACH), pairs[has_levels], 1, bounding)
        elif each:
            run(partial(search, EACH), pairs, 1, bounding + sorting)
        else:
            run(partial(search, BOUND), pairs, few_at_once, bounding)
            pairs = pairs[
                findings.reaches[pairs] >= np.maximum(findings.floors, 0)[pairs // n_slots]
            ]
            run(
                partial(search, REFINE),
                pairs,
                1,
                2 * sizes[pairs // n_slots].sum() + 3000 * len(pairs),
            )
        return findings

    def _scratch_for(self, thread: int, n_entries: int) -> tuple:
        size, scratch = self._scratch.get(thread, (-1, ()))
        if size < n_entries:
            scratch = new_search_scratch(self._problem, n_entries, 1 << MAX_BITS)
            self._scratch[thread] = n_entries, scratch
        return scratch
