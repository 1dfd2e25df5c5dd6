"""The histogram stage on its own, for `jtree.histogram`."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array, Sample
from jtree_kernels.cpu.batch import Inheritance
from jtree_kernels.cpu.rows.dense import Tools
from jtree_kernels.cpu.rows.roots import store_sample
from jtree_kernels.cpu.stages import Searcher, summarise
from jtree_kernels.cpu.storage.table import DenseTable
from jtree_kernels.rule.problem import pose_problem
from jtree_kernels.rule.records import Entries
from jtree_kernels.rule.user_histogram import BITS, UserHistogram, rule_for
from jtree_kernels.runtime.team import Team


def histogram(
    dense: DenseTable, sample: Sample, node_ids: Array, n_nodes: int, n_threads: int
) -> tuple[Array, Array]:
    table, team = dense.table, Team(n_threads)
    problem = pose_problem(table, dense.columns, sample, rule_for(sample), False)
    tools = Tools(problem, len(node_ids), dense, team)
    store, coding = store_sample(tools, sample), tools.binned.coding
    if n_nodes > 1:  # NumPy sorts 16-bit integers by radix
        order = (node_ids.astype(np.uint16) if n_nodes <= 2**16 else node_ids).argsort(stable=True)
        entries = Entries(*(array.take(order) if len(array) else array for array in store.entries))
        store = store._replace(entries=entries)
    result = UserHistogram(dense.maps, sample, node_ids, n_nodes)
    batch = result.batch._replace(entries=Inheritance(store))
    batch.open["splittable"] = True
    nodes, rows = summarise(problem.criterion, batch)
    searcher = Searcher(problem, coding, team, dense.workspace, each=False)
    searcher.planning = searcher.planning._replace(max_bits=BITS)
    cells = searcher.histograms(rows, nodes).cells
    result.put(0, batch, cells.reshape(len(batch.open), len(result.bins), -1))
    return result.edges, result.sums
