"""A fitted model's answers for a Dask collection: lazily, partition by partition."""

from __future__ import annotations

import copy
from functools import partial, reduce
from typing import Any, NamedTuple

import dask
import numpy as np
from sklearn.base import is_classifier

from jtree.distributed.aligning import (
    align,
    check_indexes,
    in_row_blocks,
    is_frame,
    naming_partition,
)
from jtree.distributed.workers import current_workers
from jtree.growth.weights import check_weights
from jtree.table import read_targets, read_weights
from jtree.table.labels import class_numbers
from jtree.table.names import check_names
from jtree.table.targets import encode_labels
from jtree_kernels.contract import Array


class _Question(NamedTuple):
    method: str
    output: int | None  # of a method that answers with a list
    example: Array  # an answer for one row
    headings: Any


def _answer(X: Any, model: Any, question: _Question) -> Any:
    method, output, values, headings = question
    if X.shape[0]:
        values = getattr(model, method)(X)
        values = values if output is None else values[output]
    if not hasattr(X, "iloc"):
        return values[: X.shape[0]]
    import pandas

    # Cut afterwards, since pandas takes a dtype from the values.
    answer = pandas.Series(values) if values.ndim == 1 else pandas.DataFrame(values, None, headings)
    return answer.iloc[: X.shape[0]].set_axis(X.index)


def _ask(model: Any, question: _Question, X: Any) -> Any:
    work, blank = partial(_answer, question=question), question.example[:0]
    if is_frame(X):
        meta = _answer(X._meta, None, question)
        return X.map_partitions(work, model, meta=meta, enforce_metadata=False)
    if blank.ndim == 1:
        return X.map_blocks(work, model, drop_axis=1, meta=blank)
    return X.map_blocks(work, model, chunks=(X.chunks[0], blank.shape[1:]), meta=blank)


def lazily(model: Any, method: str, X: Any) -> Any:
    """A frame gives a Series or a DataFrame with its index, and an array an array."""
    model._check_fitted()
    X = in_row_blocks(X, "X")
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, rows and features, but has {X.ndim}.")
    if is_frame(X):  # now, and not in each partition
        check_names(list(X.columns), model.schema_, type(model).__name__)
    held = dask.delayed(copy.copy(model), traverse=False)  # once in the graph, and safe from refits
    n_outputs = getattr(model, "n_outputs_", 1)
    by_output = _classes_by_output(model)
    if method == "predict":
        row = np.stack([each[:1] for each in by_output] or [np.zeros(1)] * n_outputs, axis=1)
        return _ask(held, _Question(method, None, row if n_outputs > 1 else row[:, 0], None), X)
    answers = [
        _ask(held, _Question(method, k if n_outputs > 1 else None, np.zeros((1, len(c))), c), X)
        for k, c in enumerate(by_output)
    ]
    return answers if n_outputs > 1 else answers[0]


def _classes_by_output(model: Any) -> list[Array]:
    if not is_classifier(model):
        return []
    return model.classes_ if isinstance(model.classes_, list) else [model.classes_]


class _Moments(NamedTuple):
    """Of some rows, by output. For a classifier the one output is whether a row is right."""

    weight: float
    mean: Array
    squares: Array  # about the mean
    errors: Array  # squared

    def plus(self, other: _Moments) -> _Moments:
        if not self.weight or not other.weight:
            return self if self.weight else other
        weight, apart = self.weight + other.weight, other.mean - self.mean
        between = apart**2 * (self.weight * other.weight / weight)
        mean = self.mean + apart * (other.weight / weight)
        squares = self.squares + other.squares + between
        return _Moments(weight, mean, squares, self.errors + other.errors)


def _numbers_of(labels: Any, n_rows: int, classes: list[Array]) -> Array:
    """Without the warning of `conform_labels`: one partition may well hold only new labels."""
    positions, found = encode_labels(labels, n_rows)
    if len(found) != len(classes):
        raise ValueError(f"y has {len(found)} outputs, but the model was fitted on {len(classes)}.")
    return np.stack(list(map(np.take, map(class_numbers, found, classes), positions.T)), axis=1)


def _measure(
    classes: list[Array], indexed: list[str], number: int, guess: Any, y: Any, sample_weight: Any
) -> _Moments:
    with naming_partition(number):
        check_indexes(indexed, guess, y=y, sample_weight=sample_weight)
        n_rows = guess.shape[0]
        weights = read_weights(1.0 if sample_weight is None else sample_weight, n_rows)
        read = partial(_numbers_of, classes=classes) if classes else read_targets
        truth, guess = read(y, n_rows), read(guess, n_rows)
        if truth.shape != guess.shape:
            raise ValueError(f"y has {truth.shape[1]} outputs, but the model has {guess.shape[1]}.")
    assert weights is not None
    errors = (truth != guess).any(axis=1, keepdims=True) if classes else (truth - guess) ** 2
    mean = truth[0] + weights @ (truth - truth[0]) / (weights.sum() or 1)  # exact if all are equal
    return _Moments(weights.sum(), mean, weights @ (truth - mean) ** 2, weights @ errors)


def score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Accuracy or R². The workers keep only the predictions, and never X."""
    guess, classes = model.predict(X), _classes_by_output(model)
    with current_workers(model.n_jobs) as workers:
        parts, sizes, numbers, indexed = align(workers, X=guess, y=y, sample_weight=sample_weight)
        weights = parts.get("sample_weight") or [None] * len(sizes)
        measure = partial(_measure, classes, indexed)
        moments = workers.gather(measure, numbers, parts["X"], parts["y"], weights)
    weight, _, squares, errors = reduce(_Moments.plus, moments)
    check_weights(np.array([weight]))
    if classes:
        return float((weight - errors[0]) / weight)
    # As scikit-learn has it for a constant y.
    unexplained = np.divide(errors, squares, out=(errors > 0) * 1.0, where=squares > 0)
    return float(1 - unexplained.mean())
