"""A GPU's booster. Scores, derivatives and rows stay on the device; only trees come down."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jtree_kernels.contract import NO_CHILD, Array, Record, TreeArrays
from jtree_kernels.cuda.boosting.codes import code_parts
from jtree_kernels.cuda.boosting.growth import Waves
from jtree_kernels.cuda.records import OBJECTIVE
from jtree_kernels.cuda.runtime.arguments import Buffer, Group
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory, Pool
from jtree_kernels.cuda.runtime.shapes import Shape, counter_words, threads_for
from jtree_kernels.cuda.storage.arrays import buffer_of, new_array
from jtree_kernels.cuda.storage.sums import pairwise_sum
from jtree_kernels.rule.boosting.interface import Bins, BoostingRule, Examples, Objective, Refit
from jtree_kernels.rule.boosting.losses import SUM_TILE
from jtree_kernels.rule.boosting.nodes import seed_of_round
from jtree_kernels.rule.boosting.records import encode_groups, encode_plan, set_units
from jtree_kernels.rule.boosting.trees import TreeWriter


def _plan_for(rule: BoostingRule, examples: Examples) -> Record:
    if examples.weights is not None:  # the sum of the trained rows' sets a scale, to the last bit
        total = pairwise_sum(examples.weights[: examples.n_trained])
        examples = replace(examples, weights=np.full(1, total))
    return encode_plan(rule, examples)


class CudaBooster:
    def __init__(
        self, gpu: Gpu, examples: Examples, bins: Bins, rule: BoostingRule, n_threads: int
    ) -> None:
        self._gpu, self._plan = gpu, _plan_for(rule, examples)
        (n_scores, n_rows), n_trained = examples.scores.shape, examples.n_trained
        with gpu.current():
            self._memory = memory = Memory(gpu, Pool(gpu, private=True))
            weakref.finalize(self, memory.release).atexit = False
            codes = code_parts(memory, examples.parts, bins, n_threads)
            memory.pool.give_back()  # the cells
            self.scores, weights = examples.scores, examples.weights
            if isinstance(self.scores, np.ndarray):
                self.scores, room = new_array(gpu, self.scores.shape, np.float64, "Boosting")
                memory.upload(examples.scores, room, n_threads)
            self._scored = Group(
                "Scored",
                loss=np.array([rule.objective], OBJECTIVE)[0],
                targets=buffer_of(memory, examples.targets, n_threads),
                weights=None if weights is None else buffer_of(memory, weights, n_threads),
                scores=buffer_of(memory, self.scores),
                derivatives=memory.empty(n_scores * n_trained, np.uint64),
                n_scores=n_scores,
                n_rows=n_rows,
                n_trained=n_trained,
            )
            self._by_tile = memory.empty((2 * n_scores + 1) * -(-n_rows // SUM_TILE), np.float64)
            # As on the CPU; then the loss of the held-out rows.
            self._totals = memory.zeros(2 * n_scores + 2, np.float64)
            groups = encode_groups(rule.groups)
            self._waves = Waves(memory, codes, bins, self._plan, groups, n_trained)
        self._writer = TreeWriter(self._plan, bins)

    @contextmanager
    def arrays(self) -> Iterator[Any]:
        with self._gpu.current():
            yield self._gpu.cupy

    def _evaluate(
        self, is_trained: bool, measures: bool, given: tuple[Any, Any] = (None, None)
    ) -> None:
        scored, launch = self._scored, self._gpu.launch
        start, end = (
            (0, scored["n_trained"]) if is_trained else (scored["n_trained"], scored["n_rows"])
        )
        n_tiles, of_loss = -((start - end) // SUM_TILE), 2 * scored["n_scores"]
        launch(
            "evaluate_tiles",
            Shape(n_tiles, SUM_TILE, SUM_TILE),
            s=scored,
            start=start,
            end=end,
            differentiates=is_trained,
            measures=measures,
            given_gradients=given[0],
            given_hessians=given[1],
            by_tile=self._by_tile,
        )
        first = 0 if is_trained else of_loss
        launch(
            "fold_tiles",
            Shape(of_loss + measures - first, threads_for(n_tiles)),
            by_tile=self._by_tile.part(first * n_tiles),
            n_tiles=n_tiles,
            totals=self._totals.part(0 if is_trained else of_loss + 1),
        )

    def differentiate(self, measures: bool) -> Array | None:
        with self._gpu.current():
            self._evaluate(True, measures)
            if not measures:
                return None
            self._evaluate(False, True)
            return self._memory.download(self._totals)[0][-2:]

    def take_derivatives(self, gradients: Array, hessians: Array, objective: Objective) -> None:
        set_units(self._plan, objective)
        self._scored = self._scored.but(loss=np.array([objective], OBJECTIVE)[0])
        with self._gpu.current():
            given = buffer_of(self._memory, gradients), buffer_of(self._memory, hessians)
            self._evaluate(True, False, given)

    def grow(self, seed: int, round: int, refit: Refit | None) -> list[TreeArrays]:
        of_round = seed_of_round(seed, round)
        with self._gpu.current():
            return [self._grow_tree(of_round, score, refit) for score in range(len(self.scores))]

    def _grow_tree(self, round_seed: int, score: int, refit: Refit | None) -> TreeArrays:
        memory, scored = self._memory, self._scored
        n_rows, n_trained = scored["n_rows"], scored["n_trained"]
        g = self._waves.growing.but(
            plan=self._plan,
            derivatives=scored["derivatives"].part(score * n_trained),
            totals=self._totals.part(2 * score, 2 * score + 2),
        )
        n_nodes = self._waves.grow(g, round_seed, score)
        scores = scored["scores"].part(score * n_rows)

        def reach_leaves(**outputs: Buffer | None) -> None:
            shape = self._waves.for_rows(n_rows, counter_words(n_nodes))
            outputs = dict.fromkeys(["scores", "leaves", "leaf_weights"]) | outputs
            known = {"round_seed": round_seed, "n_nodes": n_nodes, "weights": scored["weights"]}
            self._gpu.launch("reach_leaves", shape, g=g, **known, **outputs)

        weights = None if scored["weights"] is None else memory.zeros(n_nodes, np.int64)
        leaves = memory.empty(n_trained, np.int32) if refit else None
        reach_leaves(scores=None if refit else scores, leaves=leaves, leaf_weights=weights)
        wanted = g["totals"], g["nodes"].part(0, n_nodes), g["cuts"].part(0, n_nodes), weights
        totals, nodes, cuts, *by_leaf = memory.download(*filter(None, wanted))
        nodes["weight"] = by_leaf[0] if by_leaf else 0
        tree, origins = self._writer.write(totals, nodes, cuts)
        if refit and leaves:
            numbers = np.full(n_nodes + 1, NO_CHILD, np.int32)
            numbers[origins] = np.arange(len(origins))
            tree = tree._replace(values=refit(tree, numbers[memory.download(leaves)[0]]))
            nodes["value"][origins] = tree.values[:, 0]
            memory.upload(nodes, g["nodes"])
            reach_leaves(scores=scores)
        return tree
