"""A model as an ONNX graph. The modules of this folder need the `onnx` package."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any


def to_onnx(model: Any, *, feature_names: Any = None, complete_rows: bool = False) -> Any:
    """An `onnx.ModelProto` that gives what `predict` and `predict_proba` do.

    A model that was fitted on an array of numbers has one input, X. Any other has one per column,
    by its heading or by `feature_names`. With `complete_rows`, a row that would be shared between
    branches takes the heaviest, and the graph is much smaller. docs/shipping.md lists the types.
    """
    if find_spec("onnx") is None:
        raise ImportError("to_onnx needs the onnx package, which jtree's `onnx` extra installs.")
    from jtree.export.onnx.model import build_model

    return build_model(model, feature_names, complete_rows)
