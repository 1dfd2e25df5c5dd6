"""Everything that `fit` was given, checked, and ready to grow any number of trees from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from jtree.estimators.devices import choose_backend, on_host, training_table
from jtree.table import Schema, read_labels, read_targets, read_weights
from jtree_kernels.contract import MAX_LEVELS, Array, Backend, Sample, Table, Trainer
from jtree_kernels.runtime.forks import cached_property


@dataclass(eq=False)
class TrainingSet:
    table: Table
    schema: Schema
    targets: Array  # (rows, outputs): class numbers or values
    classes: list[Array] | None  # per output; None for regression
    weights: Array | None
    device: str

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        labelled: bool,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> TrainingSet:
        table, schema = training_table(X, categorical_features)
        if (n_levels := int(table.n_levels.max())) > MAX_LEVELS:
            raise ValueError(
                f"Column {schema.cite_column(int(table.n_levels.argmax()))} of X has {n_levels:,} "
                f"levels, and the limit is {MAX_LEVELS:,}. Drop it if it is an identifier; "
                "otherwise group its rare levels, or convert it to numbers or dates."
            )
        if labelled:
            targets, classes = read_labels(on_host(y), table.n_rows)
        else:
            targets, classes = read_targets(on_host(y), table.n_rows), None
        weights = read_weights(on_host(sample_weight), table.n_rows)
        return cls(table, schema, targets, classes, weights, device)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the trainer: another process bins the table for itself."""
        fields = (self.table, self.schema, self.targets, self.classes, self.weights, self.device)
        return TrainingSet, fields

    @cached_property
    def backend(self) -> Backend:
        return choose_backend(self.device, self.table)

    @cached_property
    def trainer(self) -> Trainer:
        return self.backend.trainer(self.table)

    @property
    def n_classes(self) -> list[int]:
        """Per output; 1 for regression."""
        if self.classes is None:
            return [1] * self.targets.shape[1]
        return [len(classes) for classes in self.classes]

    def weigh_classes(self, class_weight: Any, weights: Array | None, counts: Any = None) -> Any:
        """`weights` times each row's class weight. "balanced" counts each row `counts` times."""
        if class_weight is None or self.classes is None:
            return weights
        per_output = class_weight if isinstance(class_weight, list) else [class_weight]
        if isinstance(class_weight, str):
            per_output *= len(self.classes)
        if len(per_output) != len(self.classes):
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of "
                f"outputs. y has {len(self.classes)}: give 'balanced' or a dict for each."
            )
        for choice, classes, labels in zip(per_output, self.classes, self.targets.T, strict=True):
            if choice == "balanced":
                sizes = np.bincount(labels, counts, len(classes))
                factors = sizes.sum() / (np.count_nonzero(sizes) * np.maximum(sizes, 1))
            else:
                factors = compute_class_weight(choice, classes=classes, y=classes)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(f"class_weight must be finite and not negative, but is {choice}.")
            weights = factors[labels] if weights is None else weights * factors[labels]
        return weights

    def sample(self, weights: Array | None) -> Sample:
        """The rows that have a positive weight."""
        n_classes = 0 if self.classes is None else max(self.n_classes)
        if weights is None:
            return Sample(None, self.targets, n_classes, None)
        rows, targets = None, self.targets
        lightest, heaviest = weights.min(), weights.max()
        if heaviest == 0:
            raise ValueError("Sample weights must contain at least one non-zero number.")
        if not np.isfinite(float(heaviest) * len(weights)):
            raise ValueError(f"Weights as large as {heaviest:g} overflow when they are summed.")
        if lightest == 0:
            rows = np.flatnonzero(weights > 0).astype(np.int32)
            targets, weights = targets.take(rows, axis=0), weights.take(rows)
            lightest = weights.min()
        if lightest == heaviest:
            return Sample(rows, targets, n_classes, None, float(heaviest))
        return Sample(rows, targets, n_classes, weights)
