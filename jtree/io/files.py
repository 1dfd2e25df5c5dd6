"""`save` and `load`. docs/saving.md specifies the format."""

from __future__ import annotations

import io
import json
import os
import secrets
import shutil
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jtree.estimators.base import TableEstimator
from jtree.estimators.boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from jtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor
from jtree.estimators.extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
from jtree.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from jtree.estimators.members import MOST_IN_COMMON
from jtree.estimators.multiway import C45Classifier, ID3Classifier
from jtree.estimators.state import (
    FORMAT_VERSION,
    State,
    check_version,
    default_parameters,
    migrated,
    model_from,
    state_of,
)
from jtree.io.consistency import check_model, require
from jtree.io.tagged_json import ALIGNMENT, Decoder, Encoder
from jtree_kernels.contract import Array

Place = str | os.PathLike[str] | BinaryIO

_READ_BYTES = 2**20
_MAGIC = b"\x89JTREE\r\n"  # a transfer in text mode would change it
_HEADER = struct.Struct("<8sQQQ")  # magic, version, bytes of JSON, bytes of arrays
_CHECKSUM = struct.Struct("<I")
_ESTIMATORS: dict[str, type] = {
    estimator.__name__: estimator
    for estimator in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
        ID3Classifier,
        C45Classifier,
        RandomForestClassifier,
        RandomForestRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
    )
}
# What Python and NumPy raise when JSON of the wrong shape is used as a state.
_MALFORMED = (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, OSError)


def save(model: TableEstimator, path: Place) -> None:
    """Write a fitted model to a path, or to a binary file object from where it stands.

    If this fails, a file already at a path stays as it was.
    """
    _name_of(type(model))
    model._check_fitted()
    try:
        check_model(model)
    except ValueError as error:
        raise ValueError(f"This model was changed after fit and would not load: {error}") from error
    encoder = Encoder()
    document = _encode_state(state_of(model), encoder)
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(text), encoder.n_bytes)
    chunks = [header, text, *encoder.chunks]
    if isinstance(path, str | os.PathLike):
        _replace_file(path, chunks)
    else:
        _write(_binary(path, "write"), chunks)


def load(path: Place) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run, and all of it is checked.

    A binary file object is read from where it stands to the model's end, and left open.
    """
    if isinstance(path, str | bytes | os.PathLike):
        name = _name_of_path(path)
        with open(path, "rb") as file:
            version, text, data = _read_parts(file, name)
            if file.read(1):
                raise ValueError(f"{name} is corrupt: it goes on after its checksum.")
    else:
        name = "The file"
        version, text, data = _read_parts(_binary(path, "read"), name)
    decoder = Decoder(data)
    try:
        state = json.loads(text.decode(), object_hook=decoder.decode)
        require(decoder.n_bytes == len(data), "some of its arrays belong to nothing")
        state = migrated(state, version)
        _resolve_estimator(state)
        for group in state.get("members", ()):
            _resolve_estimator(group)
            _check_siblings(group)
        model = model_from(state)
        check_model(model)
    except ValueError as error:
        raise ValueError(f"{name} is inconsistent: {error}") from error
    except _MALFORMED as error:
        raise ValueError(
            f"{name} is inconsistent: a part is absent or malformed: {error!r}"
        ) from error
    return model


def _name_of(estimator: type) -> str:
    if _ESTIMATORS.get(estimator.__name__) is not estimator:
        raise TypeError(
            f"save takes jtree's own trees and forests, not {estimator.__module__}."
            f"{estimator.__name__}. Pickle it instead."
        )
    return estimator.__name__


def _leave_out(attributes: dict[str, Any]) -> None:
    # Requests for metadata routing configure a pipeline; they are no part of the model.
    attributes.pop("_metadata_request", None)
    # A file is made to be handed on, and what is known of each training row can reveal its label.
    attributes.pop("oob_prediction_", None)
    attributes.pop("oob_decision_function_", None)
    if attributes.get("_draw_weights") is not None:
        attributes.update(_draw_weights=None, _n_draws=None)


def _encode_state(state: State, encoder: Encoder) -> dict[str, Any]:
    def encode(name: str, value: Any, remedy: str) -> Any:
        try:
            return encoder.encode(value)
        except TypeError as error:
            raise TypeError(
                f"{name} holds {error}, which a jtree file cannot store. {remedy}, or pickle the "
                "model."
            ) from None

    _leave_out(state["attributes"])
    document: dict[str, Any] = {"estimator": _name_of(state.pop("estimator"))}
    for part, content in state.items():
        if part == "members":
            document[part] = [_encode_state(group, encoder) for group in content]
        elif part in ("parameters", "attributes"):
            remedy = "Replace it with set_params" if part == "parameters" else "Use plain values"
            document[part] = {name: encode(name, item, remedy) for name, item in content.items()}
        else:
            document[part] = encode(f"The {part}", content, "Fit the model again")
    return document


def _check_siblings(group: State) -> None:
    n_seeds, n_common = len(group["random_states"]), len(group["parameters"] | group["attributes"])
    require("members" not in group, "a tree holds other trees")
    require(n_seeds, "a group of the forest's trees is empty")
    require(n_seeds == 1 or n_common <= MOST_IN_COMMON, "some trees have too much to repeat")


def _resolve_estimator(state: State) -> None:
    name = state["estimator"]
    require(name in _ESTIMATORS, f"{name!r} is not one of jtree's estimators")
    estimator = state["estimator"] = _ESTIMATORS[name]
    parameters = default_parameters(estimator)
    for key in state["parameters"]:
        require(key in parameters, f"{name} has no parameter {key!r}; a newer jtree may")
    for key in state["attributes"]:
        require(not hasattr(estimator, key), f"the attribute {key!r} would hide one of {name}'s")


def _name_of_path(path: str | bytes | os.PathLike[str]) -> str:
    if isinstance(path, bytes) and path.startswith(_MAGIC):
        raise TypeError("load takes a path or a file object. Wrap a file's bytes in io.BytesIO.")
    return str(path)


def _binary(file: Any, method: str) -> BinaryIO:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"Expected a path, or a file that is open in mode '{method[0]}b', but got a "
            f"{type(file).__name__}."
        )
    return file


def _write(file: BinaryIO, chunks: Iterable[Any]) -> None:
    def write_whole(rest: memoryview) -> None:
        while rest:  # an unbuffered file may take only a part, and some files do not say
            n_written = file.write(rest)
            rest = rest[len(rest) if n_written is None else n_written :]

    checksum = 0
    for chunk in chunks:
        write_whole(memoryview(chunk))
        checksum = zlib.crc32(chunk, checksum)
    write_whole(memoryview(_CHECKSUM.pack(checksum)))


def _replace_file(path: str | os.PathLike[str], chunks: Iterable[Any]) -> None:
    """Write the chunks and their checksum beside the target, then rename."""
    target = Path(path).resolve()  # replace what a link points to, not the link
    exists = target.exists()
    if exists and not target.is_file():
        raise ValueError(f"{path} is not a regular file, so save will not replace it.")
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    draft = target.with_name(f".jtree-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if exists:
                shutil.copymode(target, draft)
            _write(file, chunks)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the contents
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _read_up_to(file: BinaryIO, n_bytes: int) -> bytearray:
    """In pieces, so that no size is believed beyond the file's own."""
    content = bytearray()
    while n_bytes > len(content) and (piece := file.read(min(n_bytes - len(content), _READ_BYTES))):
        content += piece
    return content


def _read_parts(file: BinaryIO, name: str) -> tuple[int, bytearray, Array]:
    """The version, the JSON and the arrays' bytes."""
    header = _read_up_to(file, _HEADER.size)
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError(f"{name} is not a jtree file: it does not begin as one.")
    if len(header) < _HEADER.size:
        raise ValueError(f"{name} is truncated: it has only {len(header)} bytes.")
    _, version, n_text, n_data = _HEADER.unpack(header)
    check_version(version, name)
    text, data, ending = (_read_up_to(file, n) for n in (n_text, n_data, _CHECKSUM.size))
    if len(ending) < _CHECKSUM.size:
        size = sum(map(len, (header, text, data, ending)))
        expected = _HEADER.size + n_text + n_data + _CHECKSUM.size
        raise ValueError(f"{name} is truncated: it has {size} bytes, not {expected}.")
    if version == 0 or ending != _CHECKSUM.pack(zlib.crc32(data, zlib.crc32(header + text))):
        raise ValueError(f"{name} is corrupt: its checksum or version is wrong.")
    return version, text, np.frombuffer(data, np.uint8)
