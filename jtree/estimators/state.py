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
from jtree.ensembles.bundles import Bundle, in_bundles, one_by_one
from jtree.ensembles.ensemble import Ensemble
from jtree.estimators.members import Members, Siblings, is_same
from jtree.level_orders import LevelOrder, LevelOrders
from jtree.table import Feature, Schema
from jtree.tree import Tree
from jtree_kernels.contract import LEVEL, NODE, SURROGATE, Array, PackedTree, TreeArrays
from jtree_kernels.trees.packed import PACKED

State = dict[str, Any]
_NumberedOrders = dict[int, tuple[int, LevelOrders]]  # by identity: each with its number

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
            state["members"] = members = state.pop("trees")
            for member in members:
                member["trees"] = [member.pop("tree")]
                member["random_states"] = [member["parameters"].pop("random_state", None)]
    return state


def state_of(model: Any) -> State:
    orders: _NumberedOrders = {}
    state = _own_state(model, orders)
    listed = [[order._asdict() for order in each] for _, each in orders.values()]
    return {**state, "level_orders": listed}


def _own_state(model: Any, orders: _NumberedOrders) -> State:
    attributes = dict(vars(model))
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
    if "_members" in attributes:
        groups = attributes.pop("_members").groups()
        state["members"] = [_siblings_state(group, model, orders) for group in groups]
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
    if "members" in state:
        groups = [_siblings_from(group, attributes, orders) for group in state["members"]]
        attributes["_members"] = Members(groups)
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


def _siblings_state(group: Siblings, forest: StatefulEstimator, orders: _NumberedOrders) -> State:
    """Without what the forest already holds, of which `shared` has the names."""
    model, common = copy.copy(group.model), vars(forest)
    own = vars(model)
    shared = [name for name in _SHARED_WITH_TREES if name in own and name in common]
    shared = [name for name in shared if is_same(own[name], common[name])]
    for name in shared:
        del own[name]
    state = {**_own_state(model, orders), "shared": shared, "random_states": group.random_states}
    return {**state, "trees": _trees_state(group.trees, orders)}


def _siblings_from(
    state: State, forest: dict[str, Any], orders: dict[int, LevelOrders]
) -> Siblings:
    own = _own_attributes(state["estimator"], state, orders)
    model = _model(state["estimator"], own | {name: forest[name] for name in state["shared"]})
    random_states, trees = list(state["random_states"]), _trees_from(state["trees"], orders)
    if len(random_states) != len(trees):
        raise ValueError("the forest does not have one random_state for each tree")
    return Siblings(model, random_states, trees)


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


def _ensemble_state(ensemble: Ensemble, orders: _NumberedOrders) -> State:
    trees = _trees_state(ensemble.kept_trees, orders)
    return {"baseline": ensemble.baseline, "link": ensemble.link, "trees": trees}


def _ensemble_from(state: State, orders: dict[int, LevelOrders]) -> Ensemble:
    trees = _trees_from(state["trees"], orders)
    return Ensemble(trees, _flat(state["baseline"], np.float64), state["link"])


def _flat(numbers: Array, dtype: type) -> Array:
    if numbers.ndim != 1 or numbers.dtype.newbyteorder("=") != dtype:
        raise ValueError(f"a list of numbers has dtype {numbers.dtype} and shape {numbers.shape}")
    return np.ascontiguousarray(numbers, dtype)


def _trees_state(trees: list[Tree], orders: _NumberedOrders) -> list[State]:
    def state_of_item(item: Tree | Bundle) -> State:
        if isinstance(item, Tree):
            return _tree_state(item, orders)
        own = {"mean_depth": item.mean_depths, "starts": item.starts}
        return _tree_state(item.joined, orders) | own

    # They are packed already, unless they came from elsewhere.
    return list(map(state_of_item, in_bundles(tree.packed() for tree in trees)))


def _trees_from(states: list[State], orders: dict[int, LevelOrders]) -> list[Tree]:
    def item_from(state: State) -> Tree | Bundle:
        if "starts" not in state:
            return _tree_from(state, orders)
        joined = _tree_from(state | {"mean_depth": 0.0}, orders)
        starts = _flat(state["starts"].ravel(), np.int64).reshape(state["starts"].shape)
        bundle = Bundle(joined, starts, _flat(state["mean_depth"], np.float64))
        if not bundle.is_sound():
            raise ValueError("the trees of a bundle do not divide its arrays among them")
        return bundle

    return one_by_one(map(item_from, states))


def _tree_state(tree: Tree, orders: _NumberedOrders) -> State:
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
