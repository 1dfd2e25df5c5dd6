"""load on damaged files. The helpers here follow docs/saving.md and use none of jtree's code."""

import json
import pickle
import struct
import tracemalloc
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jtree
from jtree.estimators.state import STORED_RECORDS
from tests.support.many_levels import shops
from tests.support.models import fitted

FILES = sorted((Path(__file__).parents[1] / "fixtures").glob("v*/*.jtree"))


def unpack(content):
    _, _, n_text, n_data = struct.unpack_from("<8sQQQ", content)
    return json.loads(content[32 : 32 + n_text]), bytearray(content[32 + n_text :][:n_data])


def pack(document, data, version=2):
    """With a right checksum, so that the checks behind it are reached."""
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    content = struct.pack("<8sQQQ", b"\x89JTREE\r\n", version, len(text), len(data)) + text + data
    return content + struct.pack("<I", zlib.crc32(content))


def view(entry, data):
    dtype = STORED_RECORDS.get(entry["dtype"], entry["dtype"])
    return np.ndarray(entry["shape"], dtype, data, entry["offset"])


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "damaged").write_bytes(content)
        return jtree.load(tmp_path / "damaged")

    return load


@pytest.fixture
def content(tmp_path):
    jtree.save(fitted("surrogate"), tmp_path / "sound")
    return (tmp_path / "sound").read_bytes()


def test_the_helpers_write_a_sound_file(load, content):
    assert load(pack(*unpack(content))).get_n_leaves() == fitted("surrogate").get_n_leaves()


def test_truncated(load, content):
    for length in [*range(40), *range(40, len(content), 97), len(content) - 1]:
        with pytest.raises(ValueError, match="truncated"):
            load(content[:length])


def test_any_changed_bit_is_noticed(load, content):
    for position in [*range(40), *range(40, len(content), 53), len(content) - 1]:
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        with pytest.raises(ValueError, match=r"corrupt|truncated|newer|not a jtree file"):
            load(damaged)


def test_other_files(load, content):
    with pytest.raises(ValueError, match="not a jtree file"):
        load(pickle.dumps(fitted("learned")))
    with pytest.raises(ValueError, match="format version 3, which is newer"):
        load(pack(*unpack(content), version=3))
    with pytest.raises(ValueError, match="corrupt"):
        load(content + b"more")
    for text in b"[" * 100_000, b"\xff", b"[]", b"{}":
        with pytest.raises(ValueError, match="inconsistent"):
            load(pack(text, b""))


@pytest.mark.parametrize(
    ("part", "field", "index", "value", "message"),
    [
        ("nodes", "first_child", 0, 10**6, "node 0 has a child index out of range"),
        ("nodes", "first_child", 0, -5, "node 0 has a child index out of range"),
        ("nodes", "first_child", 1, 0, "node 1 .* cycle"),
        ("nodes", "first_child", 2, 3, "node 2 has children that are shared"),
        ("nodes", "feature", 0, 8, "node 0 tests a feature that is out of range"),
        ("nodes", "feature", -1, 10**6, "is a leaf but"),
        ("nodes", "kind", 0, 0, "node 1 cannot be reached"),
        ("nodes", "kind", 0, 9, "does not suit its feature"),
        ("nodes", "threshold", 0, np.nan, "does not suit its feature"),
        ("nodes", "missing_child", 0, 2, "no valid branch for missing"),
        ("nodes", "weight", 1, -1, "node 1 has a weight"),
        ("nodes", "surrogates_start", 1, 10**6, "list of surrogates"),
        ("levels", "level", 0, 5, "list of levels"),
        ("levels", "child", 0, 2, "list of levels"),
        ("surrogates", "feature", 0, -1, "feature that is out of range"),
        ("surrogates", "flipped", 0, 2, "does not suit"),
        ("values", ..., 3, np.nan, "node 3 has a value"),
    ],
)
def test_inconsistent_trees(load, content, part, field, index, value, message):
    document, data = unpack(content)
    view(document["tree"][part], data)[field][index] = value
    with pytest.raises(ValueError, match=f"inconsistent: in the tree, .*{message}"):
        load(pack(document, data))


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ("estimator", "Popen", "'Popen' is not one of jtree's estimators"),
        ("parameters.cv", {"$": "splitter", "value": ["cross_val_score", {}]}, "not one of"),
        ("parameters.cv", {"$": "pickle", "value": ""}, "unknown type 'pickle'"),
        ("parameters.novelty", 1, "no parameter 'novelty'"),
        ("parameters.n_jobs", "x", "'n_jobs' parameter"),
        ("attributes.predict", 1, "would hide"),
        ("attributes.n_outputs_", 10**12, "classes_"),
        ("attributes.n_classes_", 2, "n_classes_ differs"),
        ("attributes.n_features_in_", 7, "n_features_in_ differs"),
        ("tree.values.dtype", "|O", "unknown dtype"),
        ("tree.nodes.shape", [10**12], "outside the file"),
        ("tree.nodes.shape", [10**12, 0], "impossible shape"),
        ("tree.nodes.offset", 0, "overlaps"),
        ("schema.names", ["a"], "one name per feature"),
        ("schema.features", [], "no features"),
    ],
)
def test_inconsistent_documents(load, content, keys, value, message):
    document, data = unpack(content)
    *path, last = keys.split(".")
    place = document
    for key in path:
        place = place[key]
    place[last] = value
    with pytest.raises(ValueError, match=f"inconsistent: .*{message}"):
        load(pack(document, data))


@pytest.mark.parametrize(
    ("part", "field", "index", "value", "message"),
    [
        ("packed", "offset", 0, 2**20, "refers to nodes, values or notes"),
        ("packed", "offset", 0, 17, "not packed as its nodes say"),
        ("packed", "test", 0, 999, "feature that is out of range"),
        ("packed", "test", -1, 999, "not packed as its nodes say"),
        ("packed", "word", -1, (0x7FF8 << 48) + 10**6, "refers to nodes, values or notes"),
        ("packed", "word", -1, 0, "refers to nodes, values or notes"),
        ("values", ..., 0, np.inf, "impurity that is negative or not a number"),  # noted from them
        ("notes", ..., -1, 7, "tree"),
    ],
)
def test_inconsistent_packed_trees(load, part, field, index, value, message):
    document, data = unpack((FILES[0].parents[1] / "v2/ExtraTreesRegressor.jtree").read_bytes())
    entry = document["members"][0]["trees"][0][part]
    view(entry, data)[field][slice(None) if part == "notes" else index] = value
    with pytest.raises(ValueError, match=f"inconsistent: .*{message}"):
        load(pack(document, data))


@pytest.mark.parametrize(("tree", "start"), [(0, 1), (1, -1), (1, 10**6), (-1, 10**6)])
@pytest.mark.parametrize("part", range(5))
def test_a_bundle_must_be_divided_among_its_trees(load, tree, start, part):
    document, data = unpack((FILES[0].parents[1] / "v2/ExtraTreesRegressor.jtree").read_bytes())
    view(document["members"][0]["trees"][0]["starts"], data)[tree, part] = start
    with pytest.raises(ValueError, match="do not divide its arrays"):
        load(pack(document, data))


@pytest.mark.parametrize(
    "damage",
    [
        lambda ensemble: ensemble.update(link="logit"),
        lambda ensemble: ensemble.update(baseline=None),
        lambda ensemble: ensemble["baseline"].update(dtype="<i8"),
        lambda ensemble: ensemble["trees"][0].update(n_classes=[10**9]),
    ],
)
def test_inconsistent_boosting(load, damage):
    file = FILES[0].parents[1] / "v2/HistGradientBoostingClassifier.jtree"
    document, data = unpack(file.read_bytes())
    damage(document["ensemble"])
    with pytest.raises(ValueError, match="inconsistent"):
        load(pack(document, data))


# ---- Fuzzing ----

ODD_VALUES = [None, True, -1, 0, 1, 2, 10**12, 10**30, 0.5, "", "x", "category", [], [0], [[]], {}]


def places(document):
    """Every (container, key) in a document."""
    waiting = [document]
    while waiting:
        container = waiting.pop()
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            yield container, key
            if isinstance(container[key], dict | list):
                waiting.append(container[key])


def mutate(content, rng):
    def pick(options):
        return options[rng.integers(len(options))]

    document, data = unpack(content)
    everywhere = list(places(document))
    container, key = pick(everywhere)
    way = rng.integers(6)
    if way == 0:
        del container[key]
    elif way == 1:
        container[key] = pick(ODD_VALUES)
    elif way == 2:
        other, other_key = pick(everywhere)
        container[key] = json.loads(json.dumps(other[other_key]))
    elif way == 3:
        for position in rng.integers(len(data), size=rng.integers(1, 4)):
            data[position] = rng.integers(256)
    else:
        entries = [each for each, key in everywhere if key == "dtype" and each["shape"] != [0]]
        records = view(pick([each for each in entries if each["dtype"] in STORED_RECORDS]), data)
        field, index = records[pick(records.dtype.names)], rng.integers(len(records))
        field[index] = np.array(pick([0, 1, 2, 3, -1, 2**15, 2**31 - 1, pick(field)])).astype(
            field.dtype
        )
    return pack(document, data, version=content[8])


def use(model, X):
    """A model that loads must be safe to describe and to predict with."""
    is_boosted = hasattr(model, "ensemble_")
    trees = [] if is_boosted else getattr(model, "estimators_", [model])
    for tree in trees:
        assert jtree.export_text(tree, max_depth=None)
        assert jtree.export_rules(tree, format="records")
    with suppress(ValueError):  # a changed name or kind of column no longer matches X
        assert len(model.predict(X)) == len(X)
        if is_boosted:
            for tree, leaves in zip(model.ensemble_.trees, model.apply(X).T, strict=True):
                assert tree.is_leaf[leaves].all()
        for tree in trees:
            assert tree.tree_.is_leaf[tree.apply(X)].all()
            assert tree.decision_path(X).indices.max() < tree.tree_.node_count


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_mutations_are_refused_or_harmless(load, file, n_mutations=120):
    content = file.read_bytes()
    X = pd.read_parquet(file.with_name("rows.parquet"))[load(content).feature_names_in_]
    use(load(content), X)
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(n_mutations):
        mutant = mutate(content, rng)
        tracemalloc.start()
        try:
            model = load(mutant)
        except ValueError:
            model = None
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 100 * len(content) + 10**6
        if model is None:
            n_refused += 1
        else:
            use(model, X)
    assert 0 < n_refused < n_mutations


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document["level_orders"][0][0].update(column=2),
        lambda document: document["level_orders"][0][0].update(column=-2),
        lambda document: document["level_orders"][0][0]["scores"].update(dtype="<i4"),
        lambda document: document["schema"]["features"][1]["levels"].append("one more"),
        lambda document: document["schema"]["features"][1].update(is_regularized=False),
        lambda document: document["tree"].update(orders=1),
        lambda document: document["level_orders"][0].clear(),
    ],
)
def test_inconsistent_orders_of_levels(load, tmp_path, damage):
    jtree.save(jtree.DecisionTreeRegressor(max_depth=3).fit(*shops()), tmp_path / "sound")
    document, data = unpack((tmp_path / "sound").read_bytes())
    assert load(pack(document, data)).tree_.orders
    damage(document)
    with pytest.raises(ValueError, match="inconsistent"):
        load(pack(document, data))


def test_trees_cannot_repeat_any_number_of_attributes(load):
    document, data = unpack((FILES[0].parents[1] / "v2/ExtraTreesRegressor.jtree").read_bytes())
    document["members"][0]["attributes"].update({f"note{i}_": i for i in range(100)})
    with pytest.raises(ValueError, match="too much to repeat"):
        load(pack(document, data))
