"""An ONNX graph in the making."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jtree_kernels.contract import Array

_ML = "ai.onnx.ml"
# LabelEncoder takes float64 keys from ai.onnx.ml 4 on.
_OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid(_ML, 4)]
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")


class Graph:
    """Tensors are known by their names. Those that it makes up differ from the user's columns."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns, self._numbers = frozenset(columns), count()
        self.model = helper.make_model(
            helper.make_graph([], "jtree", [], []),
            opset_imports=_OPSETS,
            ir_version=helper.find_min_ir_version_for(_OPSETS),
            producer_name="jtree",
        )

    def _free(self, name: str) -> str:
        while name in self._columns:
            name += "_"
        return name

    def add_input(self, name: str, dtype: Any, *shape: int, meaning: str = "") -> str:
        self.model.graph.input.append(_declaration(name, dtype, shape, meaning))
        return name

    def add_output(self, name: str, tensor: str, dtype: Any, *shape: int) -> None:
        name = self._free(name)
        self.model.graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self.model.graph.output.append(_declaration(name, dtype, shape, ""))

    def constant(self, value: Array) -> str:
        name = self._free(f"constant_{next(self._numbers)}")
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Apply an operator. An operand that is no tensor's name becomes a constant."""
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        name = self._free(f"{operator}_{next(self._numbers)}")
        node = self.model.graph.node.add(op_type=operator, input=inputs, output=[name])
        node.domain = _ML if operator in _ML_OPERATORS else ""
        for key, value in attributes.items():
            _set_attribute(node.attribute.add(name=key), value)
        return name

    def cast(self, tensor: str, dtype: Any) -> str:
        return self("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _declaration(name: str, dtype: Any, shape: tuple[int, ...], meaning: str) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *shape], meaning)


def _set_attribute(attribute: Any, value: Any) -> None:
    """An array becomes a tensor or a list. The package's helper checks each element, slowly."""
    kinds = onnx.AttributeProto
    if not isinstance(value, np.ndarray):
        attribute.CopyFrom(helper.make_attribute(attribute.name, value))
    elif attribute.name.endswith("tensor"):
        attribute.type = kinds.TENSOR
        attribute.t.CopyFrom(numpy_helper.from_array(value))
    elif value.dtype.kind == "S":
        attribute.type = kinds.STRINGS
        attribute.strings.extend(value.tolist())
    elif value.dtype.kind == "f":
        attribute.type = kinds.FLOATS
        attribute.floats.extend(value.tolist())
    else:
        attribute.type = kinds.INTS
        attribute.ints.extend(value.tolist())
