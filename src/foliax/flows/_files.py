"""Saved flows: a NumPy .npz archive of arrays and one JSON description.

docs/flows.md defines the format. The field names of the classes in `KINDS` are part of
it, so a change to them needs a new version, and a reader for the old one.
"""

import dataclasses
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from flowjax.bijections import Chain, Scan
from paramax import NonTrainable

from foliax._files import replacing
from foliax._fork import check_not_forked
from foliax.errors import InputError
from foliax.flows._coupling import MixtureCoupling
from foliax.flows._flow import Flow
from foliax.flows._images import Dequantise, Squeeze
from foliax.flows._networks import MLP, ResidualConv
from foliax.flows._quantiles import Quantiles
from foliax.flows._rectangular import Split, Tall, Wide
from foliax.flows._rosenblatt import Rosenblatt
from foliax.flows._square import ActNorm, Dense, Logit, Standardise

FORMAT, VERSION = "foliax flow", 3
SINCE_2 = {"defensive": None, "reach": None}  # the fields that version 1 lacks
_SQUARE = ActNorm, Dense, Logit, MixtureCoupling, Quantiles, Rosenblatt, Standardise
_OTHERS = Dequantise, Split, Squeeze, Tall, Wide, MLP, ResidualConv
KINDS = {kind.__name__: kind for kind in _SQUARE + _OTHERS}
# Other libraries' containers, each with the one public argument that rebuilds it.
CONTAINERS = {
    "chain": (Chain, "bijections"),
    "scan": (Scan, "bijection"),
    "fixed": (NonTrainable, "tree"),
}
_FAULTS = ValueError, LookupError, TypeError, AttributeError, EOFError, OSError
_FAULTS += RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error


class _CustomError(Exception):
    """A part holds something that the format cannot describe."""


def _describe(part: Any, arrays: list) -> Any:
    if eqx.is_array(part):
        arrays.append(part)
        return {"array": len(arrays) - 1}
    if part is None or type(part) in (bool, int, float, str):
        return part
    if type(part) is tuple:
        return [_describe(item, arrays) for item in part]
    for name, (kind, argument) in CONTAINERS.items():
        if type(part) is kind:
            return {name: _describe(getattr(part, argument), arrays)}
    if type(part) not in KINDS.values():
        raise _CustomError
    names = [field.name for field in dataclasses.fields(part)]
    fields = {name: _describe(getattr(part, name), arrays) for name in names}
    return {"kind": type(part).__name__, **fields}


def _rebuild(node: Any, arrays: list) -> Any:
    if isinstance(node, list):
        return tuple(_rebuild(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return _on_device(arrays[node["array"]])
    if "kind" not in node:
        ((name, content),) = node.items()
        return CONTAINERS[name][0](_rebuild(content, arrays))
    part, fields = object.__new__(KINDS[node["kind"]]), SINCE_2 | node
    for field in dataclasses.fields(part):
        object.__setattr__(part, field.name, _rebuild(fields[field.name], arrays))
    return part


def _on_device(array: np.ndarray) -> jax.Array:
    result = jax.device_put(array)
    if array.dtype.kind == "f" and result.dtype != array.dtype:
        raise InputError("This flow is in float64. Load it under `jax.enable_x64()`.")
    return result


def _parts(flow: Flow) -> list:
    return [*flow.layers, flow.base, flow.condition_layer]


def _is_custom(part: Any) -> bool:
    try:
        _describe(part, [])
    except _CustomError:
        return True
    return False


def custom_parts(flow: Flow) -> list:
    return list(filter(_is_custom, _parts(flow)))


def _outline(part: Any) -> list:
    """What a custom part's stand-in must match: shapes, settings and function names."""

    def outline(leaf: Any) -> Any:
        if eqx.is_array(leaf):
            return list(leaf.shape)
        if isinstance(leaf, bool | int | float | str):
            return str(leaf)
        return getattr(leaf, "__name__", None)

    return [type(part).__name__, *map(outline, jax.tree.leaves(part))]


def sketch(flow: Flow) -> dict:
    """What tells one starting flow from another: its parts' outlines, and its values.

    Those are kept as each array's size and one sum with weights of either sign, since
    another processor may round them differently.
    """
    values = []
    for leaf in filter(eqx.is_inexact_array, jax.tree.leaves(flow)):
        flat = np.nan_to_num(np.asarray(leaf, float).ravel(), posinf=1, neginf=-1)
        values.append([np.linalg.norm(flat), flat @ np.cos(np.arange(flat.size))])
    for leaf in jax.tree.leaves(flow):
        if eqx.is_array(leaf) and leaf.dtype.kind in "biu":
            values.append([0, zlib.crc32(np.asarray(leaf, np.int64).tobytes())])
    return {"parts": list(map(_outline, _parts(flow))), "values": values}


def same_sketch(first: dict, second: dict) -> bool:
    if first["parts"] != second["parts"]:
        return False
    a, b = (np.reshape(each["values"], (-1, 2)) for each in (first, second))
    return bool((abs(a - b) <= 1e-5 * a[:, :1]).all())


def save(path: str | os.PathLike, flow: Flow, training: tuple | None = None) -> None:
    """Write a new file and rename it to `path`, so that a failure loses nothing."""
    arrays: list = []

    def describe(part: Any) -> Any:
        if not _is_custom(part):
            return _describe(part, arrays)
        values = tuple(filter(eqx.is_array, jax.tree.leaves(part)))
        return {"custom": _outline(part), "arrays": _describe(values, arrays)}

    *layers, base, condition_layer = map(describe, _parts(flow))
    description = {
        "format": FORMAT,
        "version": VERSION,
        "layers": layers,
        "base": base,
        "condition_layer": condition_layer,
        "columns": flow.columns,
        "condition_columns": flow.condition_columns,
    }
    if training is not None:
        notes, state = training
        description["training"] = {**notes, "first_array": len(arrays)}
        arrays += state
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)

    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, *arrays, description=text, allow_pickle=False)


@contextmanager
def _reading(path: str | os.PathLike) -> Iterator[tuple[dict, list]]:
    """A file's description and arrays. Any fault found in them becomes one message."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                description = json.loads(archive["description"].tobytes())
                if description["format"] != FORMAT:
                    raise ValueError("another format")
                if description["version"] > VERSION:
                    raise InputError(
                        f"{path} has format version {description['version']}, and this "
                        f"foliax reads up to {VERSION}. Upgrade foliax."
                    )
                arrays = [archive[f"arr_{i}"] for i in range(len(archive.files) - 1)]
            yield description, arrays
        except InputError:
            raise
        except _FAULTS as error:
            raise InputError(f"{path} is damaged, or is not a saved flow.") from error


def _flow(description: dict, arrays: list, custom: Sequence) -> Flow:
    nodes = *description["layers"], description["base"], description["condition_layer"]
    needed = [node["custom"][0] for node in nodes if node and "custom" in node]
    if len(needed) != len(custom):
        raise InputError(
            f"This flow's custom parts are {needed}, and `custom` has {len(custom)}. "
            "Pass one of each, in that order, built with the same arguments."
        )
    stand_ins = iter(custom)

    def rebuild(node: Any) -> Any:
        if not node or "custom" not in node:
            return _rebuild(node, arrays)
        part, values = next(stand_ins), iter(_rebuild(node["arrays"], arrays))
        if _outline(part) != node["custom"]:
            raise InputError(
                f"The {type(part).__name__} in `custom` was not built with the same "
                f"arguments as the saved {node['custom'][0]}."
            )
        return jax.tree.map(lambda a: next(values) if eqx.is_array(a) else a, part)

    *layers, base, condition_layer = map(rebuild, nodes)
    names = {key: description[key] for key in ("columns", "condition_columns")}
    return Flow(layers, base, condition_layer=condition_layer, **names)


def load(path: str | os.PathLike, custom: Sequence = ()) -> Flow:
    """Read a saved flow, or the best flow in a checkpoint. No code comes from the file.

    A layer or base that is not wholly foliax's own is saved as its arrays alone. List a
    stand-in for each in `custom`, in order, built with the same arguments and any seed.
    """
    check_not_forked()
    custom = custom if isinstance(custom, list | tuple) else [custom]
    with _reading(path) as (description, arrays):
        return _flow(description, arrays, custom)


def load_checkpoint(path: Path, custom: Sequence) -> tuple[Flow, dict, list]:
    with _reading(path) as (description, arrays):
        if "training" not in description:
            raise InputError(f"{path} is a saved flow, not a checkpoint.")
        notes = description["training"]
        return _flow(description, arrays, custom), notes, arrays[notes["first_array"] :]
