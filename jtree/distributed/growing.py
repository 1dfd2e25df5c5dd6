"""Trees and forests from a PartitionedSet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from jtree.distributed.training import PartitionedSample, PartitionedSet
from jtree.ensembles.planting import Planting, Seeds, require_room
from jtree.growth.fitting import as_tree, fit_tree, require_room_for_classes
from jtree.growth.grower import grow
from jtree.growth.resuming import finish_nodes
from jtree.tree import Tree
from jtree_kernels.contract import Array, Sample, SplitRule, Trainer
from jtree_kernels.cpu.partitions.growth import PartitionedGrowth, Shipping
from jtree_kernels.runtime.team import Team

_TABLES_PER_TREE = 4  # in the workers' memory, for each tree that is under way


def _sample_of(kind: Sample, targets: list[Array], weights: list[Array | None]) -> Sample:
    """Whether weights count as equal was settled for all shards."""
    sample = replace(kind, targets=np.concatenate(targets))
    if weights[0] is None:
        return sample
    joined = np.concatenate(cast(list[Array], weights))
    rows = np.flatnonzero(joined).astype(np.int32)
    own = None if kind.weights is None else joined.take(rows)
    return replace(sample, rows=rows, targets=sample.targets.take(rows, axis=0), weights=own)


@fit_tree.register
def _fit_tree(
    data: PartitionedSet,
    sample: PartitionedSample,
    rule: SplitRule,
    n_threads: int,
    max_leaves: int | None = None,
    advance: Callable[[float], None] = lambda n_rows: None,
) -> Tree:
    require_room_for_classes(sample, rule, max_leaves)
    rows, workers, table = data.rows, data.rows.workers, data.rows.sharded
    whole = Sample(**{name: each for name, each in vars(sample).items() if name != "by_row"})
    parts = rows.by_shard(data.targets.parts), rows.by_shard(data.parts_of(sample.by_row))
    samples = workers.map(partial(_sample_of, replace(whole, targets=None)), *parts)
    shipping = Shipping(
        partial(finish_nodes, device=rows.device),
        max(1, workers.n_threads // data.n_trees_at_once),
        is_eager=rows.device != "cpu",
        is_best_first=max_leaves is not None,
    )

    def start(sample: Sample, rule: SplitRule, n_threads: int) -> PartitionedGrowth:
        return PartitionedGrowth(table, sample, samples, rule, shipping, Team(n_threads), advance)

    n_threads = max(1, workers.n_driver_threads // data.n_trees_at_once)
    trainer = cast(Trainer, SimpleNamespace(start=start))
    return as_tree(grow(trainer, whole, rule, n_threads, max_leaves, lambda n: None), data, rule)


def grow_forest(
    planting: Planting, seeds: Sequence[Seeds], advance: Callable[[float], None]
) -> list[Tree]:
    """Several trees are under way, so that one's tasks fill the other's waits."""
    data: Any = planting.drawing.data
    workers, trees = data.rows.workers, {}
    n_fitting = workers.memory_bytes // (_TABLES_PER_TREE * int(data.rows.n_bytes.sum()))
    data.n_trees_at_once = max(1, min(workers.n_threads, n_fitting, len(seeds)))
    data.rows.sharded  # noqa: B018  (once, before the threads ask for it)
    with ThreadPoolExecutor(data.n_trees_at_once) as threads:
        numbers = {threads.submit(planting.grow, each, 1): n for n, each in enumerate(seeds)}
        try:
            for future in as_completed(numbers):
                trees[numbers[future]] = future.result()
                if len(trees) == 1:
                    require_room(future.result(), len(seeds))
                advance(1)
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            workers.close()  # which ends the other threads' waits
            raise
    return [trees[number] for number in range(len(seeds))]
