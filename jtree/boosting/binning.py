"""Which bins a fit takes, if any. A table keeps its latest, so a prepared one is binned once."""

from __future__ import annotations

import math
from typing import Any
from weakref import WeakKeyDictionary

from jtree.boosting.examples import table_of
from jtree.devices import checksum, host_table, is_device_table, is_on_gpu, on_host
from jtree_kernels.contract import Array, SparseCells, Table
from jtree_kernels.rule.boosting.bins import bin_each_value, choose_bins, sampled_rows
from jtree_kernels.rule.boosting.interface import MAX_BINS, Binning, Bins, BoostingRule, Part
from jtree_kernels.rule.boosting.records import most_leaves
from jtree_kernels.rule.boosting.sparse_bins import bin_each_stored_value, choose_sparse_bins
from jtree_kernels.runtime.team import Team

# With a bin for each value, each leaf costs a search of them all. That is quicker than the grower
# of single trees up to so many bins a tree: some in any case, and some for each cell of the table.
_SEARCHED_ANYWAY, _SEARCHED_PER_CELL = 2**22, 3
MOST_SEARCHED = 2**25  # which bounds the histograms' memory; tests lower it
MOST_CONSTRAINED = 2**28  # under interaction constraints, which the other grower lacks
_KEPT_CELLS = 2**27  # in all the binnings of a table, unless its latest alone has more

_kept: WeakKeyDictionary[Table, dict[Any, Binning]] = WeakKeyDictionary()  # the oldest first


def _most_bins(trained: Part, rule: BoostingRule) -> float:
    if rule.max_bins:
        return math.inf
    n_leaves = most_leaves(rule, trained.n_rows)[0]
    if rule.groups:
        return MOST_CONSTRAINED / n_leaves
    if trained.table.n_levels.max() > MAX_BINS:
        return 0
    n_searched = _SEARCHED_ANYWAY + _SEARCHED_PER_CELL * trained.n_rows * len(rule.trends)
    return min(n_searched, MOST_SEARCHED) / n_leaves


def _least_stored(trained: Part, rule: BoostingRule) -> int:
    """A sparse column with fewer cells cannot be split, and needs no bins."""
    is_sparse = isinstance(trained.table.cells, SparseCells)
    is_all_sampled = is_sparse and len(sampled_rows(trained)) == trained.n_rows
    return rule.min_rows_leaf if is_all_sampled else 0


def _on_host(part: Part) -> Part:
    if is_device_table(part.table):
        return Part(host_table(table_of(part)), None)
    return Part(part.table, on_host(part.rows))


def _find_bins(parts: list[Part], rule: BoostingRule, most_bins: float, team: Team) -> Bins | None:
    trained, is_sparse = parts[0], isinstance(parts[0].table.cells, SparseCells)
    if rule.max_bins is None:
        parts = list(map(_on_host, parts))
        if is_sparse:
            return bin_each_stored_value(parts, rule)
        return bin_each_value(parts, rule, most_bins, team)
    sample = _on_host(Part(trained.table, sampled_rows(trained)))
    if is_sparse:
        return choose_sparse_bins(sample, _least_stored(trained, rule), rule)
    return choose_bins(sample, rule, team)


def _keep(table: Table, key: Any, binning: Binning) -> None:
    """Threads may fit at once, so a table's dict is replaced and never changed."""
    cells = table.cells
    size = len(cells.values) if isinstance(cells, SparseCells) else table.n_rows * table.n_features
    size += 8 * len(binning.bins.edges)  # a cell's codes take about a byte each
    others = [each for each in _kept.get(table, {}).items() if each[0] != key]
    _kept[table] = dict([*others, (key, binning)][-max(_KEPT_CELLS // size, 1) :])


def _key_of(rows: Array | None) -> Any:
    if rows is None:
        return None
    return (len(rows), checksum(rows, 0)) if is_on_gpu(rows) else rows.tobytes()


def binning_for(parts: list[Part], rule: BoostingRule, n_threads: int) -> Binning | None:
    """None if the splits are to be exact, and the values are too many to have a bin each."""
    table, most_bins = parts[0].table, _most_bins(parts[0], rule)
    own_rows = (part.rows for part in parts if part.table is table)
    key = (
        *map(_key_of, own_rows),
        *(rule.max_bins, _least_stored(parts[0], rule)),
        *(rule.trends.tobytes(), rule.gap_values.tobytes()),
    )
    # Another table's rows, as from X_val, share the array of codes, and in exact bins the values.
    is_alone = all(part.table is table for part in parts)
    may_keep_bins = is_alone or rule.max_bins is not None
    binning = _kept.get(table, {}).get(key) if may_keep_bins else None
    if binning is None:
        if (bins := _find_bins(parts, rule, most_bins, Team(n_threads))) is None:
            return None
        binning = Binning(bins)
    if len(binning.bins.edges) > most_bins:
        return None
    if may_keep_bins:
        _keep(table, key, binning)
    return binning if is_alone else Binning(binning.bins)
