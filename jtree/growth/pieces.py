"""Refusing a fully grown tree whose rows would be shared into too many pieces.

A row without a split's value goes down every branch, so with many gaps the number of leaves that it
ends in grows as a power of the number of rows. Each piece counts in its nodes' sums, and no
implementation can leave it out. Two small trees show the power before the real one is begun.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jtree.devices import alongside, host_table, on_device_of, on_host
from jtree.growth.fitting import fit_tree
from jtree.growth.training import TrainingSet
from jtree.stored_rows import StoredRows
from jtree_kernels.contract import Sample, SplitRule

MOST_PIECES, MOST_PER_ROW = 500_000_000, 100  # a tree is refused if it would pass both
_FEWEST_ROWS = 15_000  # a tree has some two leaves for each row, so fewer stay within the limit
_TRIAL_ROWS = 256, 2048


def _pieces_per_row(data: TrainingSet, sample: Sample, rule: SplitRule, n_rows: int) -> float:
    """In a tree on so many of the sample's rows."""
    picks = np.sort(np.random.default_rng(0).choice(len(sample.targets), n_rows, replace=False))
    with on_device_of(sample.targets):
        there = alongside(sample.targets, picks)
        rows, targets, weights = (
            None if each is None else on_host(each[there])
            for each in (sample.rows, sample.targets, sample.weights)
        )
    rows = (picks if rows is None else rows).astype(np.int32)
    trial = replace(sample, rows=rows, targets=targets, weights=weights)
    rule = replace(rule, min_weight_leaf=rule.min_weight_leaf * n_rows / len(sample.targets))
    tree = fit_tree(data, trial, rule, 1)
    if not (tree.nodes["n_rows"] % 1).any():
        return 1.0
    table = StoredRows(data.rows.store, data.rows.in_store(trial).rows).table
    return np.count_nonzero(tree.is_leaf[tree.paths(host_table(table)).indices]) / n_rows


def refuse_too_many_pieces(data: TrainingSet, sample: Sample, rule: SplitRule) -> None:
    n_rows, (few, more) = len(sample.targets), _TRIAL_ROWS
    if n_rows < _FEWEST_ROWS or (of_few := _pieces_per_row(data, sample, rule, few)) < 2:
        return
    of_more = _pieces_per_row(data, sample, rule, more)
    per_row = of_more * (n_rows / more) ** (np.log(of_more / of_few) / np.log(more / few))
    if per_row > MOST_PER_ROW and per_row * n_rows > MOST_PIECES:
        raise ValueError(
            f"X has too many gaps for a fully grown ID3 tree of {n_rows:,} rows. A row without a "
            f"value goes down every branch, and each would end in about {per_row:,.0f} leaves; the "
            f"limit is {MOST_PIECES:,} such pieces in all. Set max_depth, or use "
            "DecisionTreeClassifier(criterion='entropy'), which sends gaps down one branch."
        )
