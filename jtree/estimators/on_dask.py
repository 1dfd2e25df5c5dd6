"""The estimators' way into `jtree.distributed`, which imports Dask only once it is given one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sklearn.base import is_classifier

from jtree.ensembles.planting import Planting, Seeds
from jtree.growth.training import TrainingSet
from jtree.tree import Tree


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def refusal(subject: str) -> TypeError:
    return TypeError(
        f"{subject} cannot train on the partitions of a Dask collection. If the table fits in "
        "memory, pass X.compute() and y.compute()."
    )


@contextmanager
def training_set(model: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[TrainingSet]:
    from jtree.distributed.reading import Options, read_training_set
    from jtree.distributed.workers import current_workers

    options = Options(is_classifier(model), model.categorical_features, model.device, model.verbose)
    with current_workers(model.n_jobs) as workers:
        yield read_training_set(workers, X, y, sample_weight, options)


def grow_forest(
    planting: Planting, seeds: Sequence[Seeds], n_jobs: int | None, advance: Callable[[float], None]
) -> list[Tree]:
    from jtree.distributed.growing import grow_forest

    return grow_forest(planting, seeds, advance)


def lazily(model: Any, method: str, X: Any) -> Any:
    from jtree.distributed.predicting import lazily

    return lazily(model, method, X)


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    from jtree.distributed.predicting import score

    return score(model, X, y, sample_weight)
