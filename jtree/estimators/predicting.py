"""Sending a table down one tree, on the device where the table lies."""

from __future__ import annotations

from jtree.estimators.devices import prediction_backend
from jtree.estimators.resources import count_threads
from jtree.tree import Tree
from jtree_kernels.contract import Array, Router, Table


def _router(tree: Tree, table: Table, n_jobs: int | None) -> tuple[Router, int]:
    n_threads = count_threads(n_jobs) if table.n_rows > 1 else 1
    return tree.router(prediction_backend(table), n_threads), n_threads


def find_leaves(tree: Tree, table: Table, n_jobs: int | None) -> Array:
    router, n_threads = _router(tree, table, n_jobs)
    return router.leaves(table, n_threads)


def look_up(tree: Tree, table: Table, answers: Array, n_jobs: int | None) -> Array:
    """For each row, its leaf's element of `answers`."""
    router, n_threads = _router(tree, table, n_jobs)
    return router.look_up(table, answers, n_threads)


def find_values(tree: Tree, table: Table, n_jobs: int | None) -> Array:
    """The tree's `values` for each row, blended if the row is shared between branches."""
    if not tree.shares_rows:
        return look_up(tree, table, tree.arrays.values, n_jobs)
    router, n_threads = _router(tree, table, n_jobs)
    return router.blend(table, n_threads)


def mean_values(trees: list[Tree], table: Table, n_jobs: int | None) -> Array:
    """Summed in the trees' order, so that the result is the same for any number of threads."""
    total = find_values(trees[0], table, n_jobs)
    backend, n_threads = prediction_backend(table), count_threads(n_jobs)
    backend.add_values(
        [tree.router(backend, n_threads) for tree in trees[1:]], table, total, n_threads
    )
    total /= len(trees)
    return total
