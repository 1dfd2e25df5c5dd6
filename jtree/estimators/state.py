"""What a pickle or a saved file holds of a model: plain values and arrays, under a version.

docs/saving.md specifies this state. Every later release must read it, so nothing here follows
from how a tree or a schema happens to lie in memory.
"""

from __future__ import annotations

import copy
import inspect
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from jtree.devices import on_host
from jtree.ensembles.ensemble import Ensemble
from jtree.level_orders import LevelOrder, LevelOrders
from jtree.table import Feature, Schema
from jtree.tree import Tree
from jtree_kernels.contract import LEVEL, NODE, SURROGATE, Array, PackedTree, TreeArrays
from jtree_kernels.trees.packed import PACKED

State = dict[str, Any]

FORMAT_VERSION = 2
STORED_RECORDS = {
    "node": np.dtype(
        [
            ("threshold", "<f8"),
            ("impurity", "<f8"),
            ("weight", "<f8"),
            ("n_rows", "<f8"),
            ("first_child", "<i4"),
            ("feature", "<i4"),
            ("levels_start", "<i4"),
            ("surrogates_start", "<i4"),
            ("n_children", "<i4"),
            ("n_listed", "<i4"),
            ("n_surrogates", "<i4"),
            ("kind", "u1"),
            ("missing_child", "i1"),
            ("known_majority", "u1"),
            ("needs_float64", "u1"),
        ]
    ),
    "packed": np.dtype([("word", "<i8"), ("test", "<u4"), ("offset", "<u4")]),
    "level": np.dtype([("level", "<u2"), ("child", "<u2")]),
    "surrogate": np.dtype(
        [
            ("threshold", "<f8"),
            ("agreement", "<f8"),
            ("adjusted", "<f8"),
            ("feature", "<i4"),
            ("levels_start", "<i4"),
            ("n_listed", "<u2"),
            ("kind", "u1"),
            ("flipped", "u1"),
        ]
    ),
}
KEPT_ENSEMBLE = "_kept_ensemble"  # an attribute that only saves time
_SHARED_WITH_TREES = ("schema_", "classes_", "feature_names_in_")


class StatefulEstimator(BaseEstimator):
    """The base of every jtree estimator."""

    def __getstate__(self) -> State:
        return {"version": FORMAT_VERSION, **state_of(self)}

    def __setstate__(self, state: State) -> None:
        check_version(state["version"], "This pickle")
        self.__dict__.update(_attributes_from(type(self), migrated(state, state["version"])))

    # Copies stay in this process, so they need no conversion and can share the immutable tree.

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        model.__dict__.update(self.__dict__)
        return model

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        model = memo[id(self)] = object.__new__(type(self))
        model.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return model


def check_version(version: int, subject: str) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{subject} has format version {version}, which is newer than this jtree reads "
            f"(up to {FORMAT_VERSION}). Upgrade jtree."
        )


@cache
def default_parameters(estimator: type) -> dict[str, Any]:
    parameters = inspect.signature(estimator).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def migrated(state: State, version: int) -> State:
    """The state of an earlier version as today's would hold the same model."""
    if version == 1:
        state["level_orders"] = [[]]
        for model in state, *state.get("trees", ()):
            if "schema" in state and "missing" in model["parameters"]:  # a fitted CART or forest
                model["parameters"]["regularize_levels"] = False
            if "tree" in model:
                model["tree"]["orders"] = 0
        if "trees" in state:
            state["attributes"]["_digest"] = None
    return state


def state_of(model: Any) -> State:
    orders: dict[int, tuple[int, LevelOrders]] = {}  # by identity: each with its number
    state = _own_state(model, orders)
    listed = [[order._asdict() for order in each] for _, each in orders.values()]
    return {**state, "level_orders": listed}


def _own_state(model: Any, orders: dict[int, tuple[int, LevelOrders]]) -> State:
    attributes = dict(vars(model))
    attributes.pop(KEPT_ENSEMBLE, None)
    if "_draw_weights" in attributes:
        attributes["_draw_weights"] = on_host(attributes["_draw_weights"])
    names = [name for name in default_parameters(model.__class__) if name in attributes]
    state: State = {
        "estimator": type(model),
        "parameters": {name: attributes.pop(name) for name in names},
    }
    if "schema_" in attributes:
        state["schema"] = _schema_state(attributes.pop("schema_"))
    if "tree_" in attributes:
        state["tree"] = _tree_state(attributes.pop("tree_"), orders)
    if "ensemble_" in attributes:
        state["ensemble"] = _ensemble_state(attributes.pop("ensemble_"), orders)
    if "estimators_" in attributes:
        members = [_without_shared(tree, model) for tree in attributes.pop("estimators_")]
        state["trees"] = [{**_own_state(tree, orders), "shared": names} for tree, names in members]
    return {**state, "attributes": attributes}


def model_from(state: State) -> Any:
    """The inverse of `state_of`. It trusts the state: `jtree.load` checks the result."""
    return _model(state["estimator"], _attributes_from(state["estimator"], state))


def _model(estimator: type, attributes: dict[str, Any]) -> Any:
    model: Any = object.__new__(estimator)
    vars(model).update(attributes)
    return model


def _attributes_from(estimator: type, state: State) -> dict[str, Any]:
    orders = {
        number: tuple(LevelOrder(**order) for order in each)
        for number, each in enumerate(state["level_orders"])
    }
    attributes = _own_attributes(estimator, state, orders)
    if "trees" in state:
        attributes["estimators_"] = [
            _model(
                tree["estimator"],
                _own_attributes(tree["estimator"], tree, orders)
                | {name: attributes[name] for name in tree["shared"]},
            )
            for tree in state["trees"]
        ]
        attributes[KEPT_ENSEMBLE] = Ensemble([tree.tree_ for tree in attributes["estimators_"]])
    return attributes


def _own_attributes(
    estimator: type, state: State, orders: dict[int, LevelOrders]
) -> dict[str, Any]:
    # A parameter that is newer than the state takes its default.
    attributes = {**default_parameters(estimator), **state["parameters"], **state["attributes"]}
    if "schema" in state:
        attributes["schema_"] = _schema_from(state["schema"])
    if "tree" in state:
        attributes["tree_"] = _tree_from(state["tree"], orders)
    if "ensemble" in state:
        attributes["ensemble_"] = _ensemble_from(state["ensemble"], orders)
    return attributes


def _without_shared(tree: Any, forest: StatefulEstimator) -> tuple[Any, list[str]]:
    """A copy of a tree without what its forest already holds, and the names of that."""
    tree, common = copy.copy(tree), vars(forest)
    own = tree.__dict__
    shared = [name for name in _SHARED_WITH_TREES if name in own and name in common]
    shared = [name for name in shared if _is_same(own[name], common[name])]
    for name in shared:
        del own[name]
    own["tree_"] = own["tree_"].packed()  # as it is already, unless it came from elsewhere
    return tree, shared


def _is_same(one: Any, other: Any) -> bool:
    """Trees that other processes grew hold equal copies."""
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return all(map(_is_same, one, other))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other)
    return one is other


def _schema_state(schema: Schema) -> State:
    features = [
        {
            "kind": feature.kind,
            "levels": list(feature.levels),
            "unit": feature.unit,
            "time_zone": feature.time_zone,
            "is_empty": feature.is_empty,
            "is_regularized": feature.is_regularized,
        }
        for feature in schema.features
    ]
    names, headings = (texts and list(texts) for texts in (schema.names, schema.headings))
    with_gaps = None if schema.with_gaps is None else list(schema.with_gaps)
    return {"names": names, "headings": headings, "features": features, "with_gaps": with_gaps}


def _schema_from(state: State) -> Schema:
    features = tuple(
        Feature(**{**each, "levels": tuple(each["levels"])}) for each in state["features"]
    )
    names, headings = (
        None if state[key] is None else tuple(state[key]) for key in ("names", "headings")
    )
    with_gaps = state.get("with_gaps")  # format 1 does not say
    return Schema(features, names, headings, None if with_gaps is None else tuple(with_gaps))


def _relaid(records: Array, source: np.dtype, target: np.dtype) -> Array:
    """The same records in another layout. Fields that the source lacks, such as padding, are 0."""
    # Unpickling on a machine of the other byte order may swap the bytes.
    if records.dtype.newbyteorder("<") != source.newbyteorder("<") or records.ndim != 1:
        raise ValueError(f"a list of records has dtype {records.dtype} and shape {records.shape}")
    if records.dtype == target:
        return np.asarray(records)
    relaid = np.zeros(len(records), target)
    if len(records):
        common = [name for name in target.names or () if name in records.dtype.names]
        relaid[common] = records[common]
    return relaid


def _ensemble_state(ensemble: Ensemble, orders: dict[int, tuple[int, LevelOrders]]) -> State:
    trees = [_tree_state(tree.packed(), orders) for tree in ensemble.kept_trees]
    return {"baseline": ensemble.baseline, "link": ensemble.link, "trees": trees}


def _ensemble_from(state: State, orders: dict[int, LevelOrders]) -> Ensemble:
    trees = [_tree_from(tree, orders) for tree in state["trees"]]
    return Ensemble(trees, _flat(state["baseline"], np.float64), state["link"])


def _flat(numbers: Array, dtype: type) -> Array:
    if numbers.ndim != 1 or numbers.dtype.newbyteorder("=") != dtype:
        raise ValueError(f"a list of numbers has dtype {numbers.dtype} and shape {numbers.shape}")
    return np.ascontiguousarray(numbers, dtype)


def _tree_state(tree: Tree, orders: dict[int, tuple[int, LevelOrders]]) -> State:
    stored = tree.stored
    state = {
        "n_features": int(tree.n_features),
        "n_classes": tree.n_classes.tolist(),
        "orders": orders.setdefault(id(tree.orders), (len(orders), tree.orders))[0],
        "values": stored.values,
        "levels": _relaid(stored.levels, LEVEL, STORED_RECORDS["level"]),
    }
    if isinstance(stored, PackedTree):
        return state | {
            "packed": _relaid(stored.nodes, PACKED, STORED_RECORDS["packed"]),
            "counts": stored.counts,
            "notes": stored.notes,
            "mean_depth": stored.mean_depth,
        }
    return state | {
        "nodes": _relaid(stored.nodes, NODE, STORED_RECORDS["node"]),
        "surrogates": _relaid(stored.surrogates, SURROGATE, STORED_RECORDS["surrogate"]),
    }


def _tree_from(state: State, orders: dict[int, LevelOrders]) -> Tree:
    levels, n_classes = _relaid(state["levels"], STORED_RECORDS["level"], LEVEL), state["n_classes"]
    stored: TreeArrays | PackedTree
    if "packed" in state:
        stored = PackedTree(
            np.ascontiguousarray(_relaid(state["packed"], STORED_RECORDS["packed"], PACKED)),
            _flat(state["values"], np.float64),
            _flat(state["counts"], np.uint32),
            levels,
            _flat(state["notes"], np.uint8),
            len(n_classes) * max(n_classes),
            float(state["mean_depth"]),
        )
    else:
        stored = TreeArrays(
            _relaid(state["nodes"], STORED_RECORDS["node"], NODE),
            np.ascontiguousarray(state["values"], np.float64),
            levels,
            _relaid(state["surrogates"], STORED_RECORDS["surrogate"], SURROGATE),
        )
    return Tree(stored, state["n_features"], n_classes, orders[state["orders"]])
