"""X, y and the weights in the same partitions, each row beside its own."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from dask import is_dask_collection
from dask.base import collections_to_expr
from dask.core import flatten, get_dependencies
from dask.utils import key_split
from sklearn.utils import _safe_indexing

from jtree.distributed.workers import DaskWorkers
from jtree.resources import progress_bar
from jtree.table.targets import check_length, open_by_row
from jtree_kernels.contract import Array, Held

# The tasks of Dask's shuffles, whose order of rows differs from one to the next.
_SHUFFLE = re.compile("zpartd|shuffle-transfer|hash-join|taskshuffle|simpleshuffle")
_CHECKED_CELLS = 1024
_ONE_FRAME = "Take X and y from one Dask DataFrame, after any filter, merge or shuffle."


class Aligned(NamedTuple):
    """X's partitions that have rows."""

    parts: dict[str, list[Held]]  # by argument; none for weights that were not given
    sizes: Array
    numbers: list[int]  # among all of X's partitions
    indexed: list[str]  # the other arguments whose index has to be X's


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """The readers' messages count rows from the start of the partition."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise type(error)(f"In partition {number}: {error}") from None


def is_frame(collection: Any) -> bool:
    return type(collection).__module__.startswith("dask.dataframe") and collection.ndim > 0


def in_row_blocks(collection: Any, name: str) -> Any:
    if is_frame(collection):
        return collection
    if not hasattr(type(collection), "numblocks"):
        raise TypeError(
            f"{name} must be a Dask DataFrame or Array, not {type(collection).__name__}."
        )
    if not isinstance(collection._meta, np.ndarray):
        raise TypeError(f"{name} must have NumPy's blocks, not {type(collection._meta).__name__}.")
    if collection.ndim not in (1, 2):
        raise ValueError(f"{name} must be one column or several, but has shape {collection.shape}.")
    return collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection


def _one_graph(collections: dict[str, Any]) -> tuple[dict[Any, Any], dict[str, list[Hashable]]]:
    """Frames are optimised together and not fused, so that they share what they came from."""
    graph: dict[Any, Any] = {}
    keys: dict[str, list[Hashable]] = {}
    if frames := {name: each for name, each in collections.items() if is_frame(each)}:
        together = collections_to_expr(list(frames.values())).optimize(fuse=False)
        graph.update(together.__dask_graph__())
        keys.update(zip(frames, together.__dask_keys__(), strict=True))
    for name, array in collections.items():
        if name not in frames:
            graph.update(array.__dask_graph__())
            keys[name] = list(flatten(array.__dask_keys__()))
    return graph, keys


def _shuffles_behind(graph: dict[Any, Any], keys: list[Any]) -> set[Hashable]:
    found, waiting = set(keys), list(keys)
    while waiting:
        if (key := waiting.pop()) in graph:  # or else it was persisted
            new = get_dependencies(graph, key) - found
            found |= new
            waiting += new
    return {key for key in found if key in graph and _SHUFFLE.search(key_split(key))}


def _refuse_separate_shuffles(graph: dict[Any, Any], keys: dict[str, list[Hashable]]) -> None:
    """An argument that is in memory has no keys: X's shuffle is still to come, and its is over."""
    shuffles = {name: _shuffles_behind(graph, own) for name, own in keys.items()}
    for name, own in shuffles.items():
        if own != shuffles["X"]:
            raise ValueError(
                f"X and {name} do not come from the same run of a shuffle, and the order of the "
                f"rows differs from run to run. {_ONE_FRAME} Persist it if you need arrays."
            )


def _recognise(part: Any) -> tuple[int, int]:
    """Its number of rows, and a checksum of some."""
    n_rows, width = part.shape[0], math.prod(part.shape[1:])
    step = n_rows // max(_CHECKED_CELLS // max(width, 1), 4) + 1
    some = part.iloc[::step].to_numpy() if hasattr(part, "iloc") else part[::step]
    return n_rows, zlib.crc32(repr(np.asarray(some).tolist()).encode(errors="replace"))


def _unchanged(n_rows: int, checksum: int, part: Any) -> Any:
    """After the loss of a worker, Dask computes a partition again while others stay."""
    if _recognise(part) != (n_rows, checksum):
        raise ValueError(
            "A partition that Dask had to compute again has other rows than before, or has them "
            "in another order, as after a shuffle. Write the table to files, and fit from those."
        )
    return part


def _join_rows(starts: list[int], ends: list[int], parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate([each[a:b] for each, a, b in zip(parts, starts, ends, strict=True)])
    from dask.dataframe.dispatch import concat

    return concat([each.iloc[a:b] for each, a, b in zip(parts, starts, ends, strict=True)])


def _recut(workers: DaskWorkers, parts: list[Held], sizes: Array, wanted: Array) -> list[Held]:
    """The same rows in parts of the wanted sizes, none of which is 0."""
    parts, sizes = [parts[each] for each in sizes.nonzero()[0]], sizes[sizes > 0]
    if np.array_equal(sizes, wanted):
        return parts
    ends, starts_in, ends_in, sources = sizes.cumsum(), [], [], []
    for start, end in zip(wanted.cumsum() - wanted, wanted.cumsum(), strict=True):
        own = slice(ends.searchsorted(start, "right"), ends.searchsorted(end) + 1)
        offsets = (ends - sizes)[own]
        starts_in.append(np.maximum(start - offsets, 0).tolist())
        ends_in.append((end - offsets).tolist())
        sources.append(parts[own])
    return workers.map(_join_rows, starts_in, ends_in, sources)


def _deal_out(workers: DaskWorkers, data: Any, name: str, sizes: Array) -> list[Held]:
    """An argument that is in memory goes with X's rows by position."""
    if name == "sample_weight" and isinstance(data, Real):
        return workers.hold([data] * len(sizes))
    if isinstance(data, list | tuple) and data and all(type(each) is str for each in data):
        data = np.array(data)  # so that all parts have one dtype
    open_by_row(data, name, sizes.sum())
    ends = sizes.cumsum().tolist()
    return workers.hold([_safe_indexing(data, s) for s in map(slice, [0, *ends[:-1]], ends)])


def align(workers: DaskWorkers, verbose: Any = False, **arguments: Any) -> Aligned:
    """Compute the arguments, of which X is a Dask collection and any other may be None."""
    given = {name: each for name, each in arguments.items() if each is not None}
    lazy = {
        name: in_row_blocks(each, name) for name, each in given.items() if is_dask_collection(each)
    }
    graph, keys = _one_graph(lazy)
    by_row = [name for name, each in given.items() if not isinstance(each, Real)]
    _refuse_separate_shuffles(graph, {name: keys.get(name, []) for name in by_row})
    listed = [key for own in keys.values() for key in own]
    with progress_bar(verbose, len(listed), "part") as advance:
        held = workers.load(graph, listed, lambda number: advance(1))
        counts, checksums = np.transpose(workers.gather(_recognise, held))
    held = workers.map(_unchanged, counts.tolist(), checksums.tolist(), held)
    ends = np.cumsum([len(own) for own in keys.values()]).tolist()
    spans = dict(zip(keys, map(slice, [0, *ends[:-1]], ends), strict=True))
    (numbers,) = counts[spans["X"]].nonzero()
    if not len(numbers):
        raise ValueError("X has 0 sample(s) in its partitions while a minimum of 1 is required.")
    sizes, parts = counts[spans["X"]][numbers], {}
    for name, data in given.items():
        if name in lazy:
            check_length(name, counts[spans[name]].sum(), sizes.sum())
            parts[name] = _recut(workers, held[spans[name]], counts[spans[name]], sizes)
        else:
            parts[name] = _deal_out(workers, data, name, sizes)
    frames = [name for name, each in lazy.items() if is_frame(each)]
    return Aligned(parts, sizes, numbers.tolist(), frames[1:] if "X" in frames else [])


def check_indexes(indexed: list[str], X: Any, **others: Any) -> None:
    """For one partition. Frames that were filtered or sorted apart may still have one length."""
    for name in indexed:
        if not X.index.equals(others[name].index):
            raise ValueError(
                f"X and {name} have different indexes, so their rows may not belong together. "
                f"{_ONE_FRAME} To pair them by position, pass {name}.to_dask_array()."
            )
