"""Growing subtrees a generation at a time, for the problems that `depth_first` leaves out."""

from __future__ import annotations

from typing import NamedTuple

from jtree_kernels.contract import Array, Batch
from jtree_kernels.cuda.batch import blank_children, upload_nodes
from jtree_kernels.cuda.division import divide
from jtree_kernels.cuda.problem import DeviceProblem
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.search.description import describe


class Grown(NamedTuple):
    """One batch's nodes. Those of all batches are numbered one after another, children last."""

    tree: Group
    first: int
    first_child: int
    levels: Array
    surrogates: Array


def grow_generations(problem: DeviceProblem, entries: Group, roots: Batch) -> list[Grown]:
    generation, n_nodes = upload_nodes(problem, roots), len(roots.open)
    n_at_once, first, grown = max(1, problem.budget // problem.node_bytes), 0, []
    while n_nodes:
        children, n_children, largest = blank_children(problem, n_nodes), 0, 0
        for start in range(0, n_nodes, n_at_once):
            opened = generation.part(start, min(start + n_at_once, n_nodes))
            batch = describe(problem, entries, opened)
            divide(batch, children.part(n_children, children.open.size))
            counts = problem.memory.download(batch.counts)[0][0]
            lists = batch.download_lists(counts)
            tree = batch.tree.but(levels=None, surrogates=None)
            grown.append(Grown(tree, first + start, first + n_nodes + n_children, *lists))
            n_children += int(counts["n_children"])
            largest = max(largest, int(counts["largest_child"]))
            del batch  # its units, before the next batch takes its own
        generation, first, n_nodes = children._replace(largest=largest), first + n_nodes, n_children
    return grown
