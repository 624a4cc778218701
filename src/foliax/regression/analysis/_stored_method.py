"""A fit's sampler as plain data, so that a loaded fit goes on with the same one."""

import re
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from foliax.errors import InputError

PLAIN = ("block_size", "scan", "stop_after")


@dataclass(frozen=True)
class StoredMethod:
    """What a file holds of a `Method`."""

    name: str
    options: dict[str, Any]
    """Under "unsaved" are the names of those that are code, and so were left out."""

    def restored(self) -> Any:
        from foliax.samplers._method import SUBSAMPLERS, Method

        options = dict(self.options)
        if unsaved := options.pop("unsaved", None):
            raise InputError(
                f"This fit's Method had its own {' and '.join(unsaved)}, which a file "
                "cannot hold. Pass it again: foliax.load(path, method=Method(...))."
            )
        if numbers := options.pop("subsampler_fields", None):
            default: Any = SUBSAMPLERS[options["subsampler"]]
            options["subsampler"] = replace(default, **numbers)
        return Method(self.name, **options)


def sampler_of(method: Any) -> Any:
    """From a recipe's `method`, the name or the `Method` to go on with."""
    return method.restored() if isinstance(method, StoredMethod) else method


def store_method(method: Any) -> dict[str, Any]:
    """The keys `method` and `method_options` of a file. A mere name has no options."""
    if isinstance(method, str):
        return {"method": method, "method_options": None}
    if isinstance(method, StoredMethod):
        return {"method": method.name, "method_options": method.options}
    options = {name: np.asarray(getattr(method, name)).item() for name in PLAIN}
    unsaved = [] if method.generator is None else ["generator"]
    if hasattr(method.directions, "block"):
        unsaved.append("directions")
    elif method.directions is not None:
        options["directions"] = np.asarray(method.directions).tolist()
    subsampler = _subsampler(method.subsampler)
    unsaved += [] if subsampler else ["subsampler"]
    options |= subsampler | {"unsaved": unsaved}
    return {"method": method.name, "method_options": options}


def restore_method(model: dict[str, Any], sampler: str) -> str | StoredMethod:
    """`sampler` describes the plan. In a file with no `method_options`, it alone tells
    a `Method` from the engine of the same name, and gives its blocks and subsampler."""
    name = model.get("method", "auto")
    if "method_options" in model:
        options = model["method_options"]
        return name if options is None else StoredMethod(name, options)
    if not (found := re.search(r"blocks? of (\d+), (\w+) moves$", sampler)):
        return name
    from foliax.samplers._method import SUBSAMPLERS

    keys = {type(move).__name__: key for key, move in SUBSAMPLERS.items()}
    if found[2] not in keys:
        return StoredMethod(name, {"unsaved": ["subsampler"]})
    options = {"block_size": int(found[1]), "subsampler": keys[found[2]]}
    return StoredMethod(name, options)


def _subsampler(move: Any) -> dict[str, Any]:
    """One of foliax's by its name and numbers, or nothing for any other."""
    from foliax.samplers._method import SUBSAMPLERS

    if move is None or isinstance(move, str):
        return {"subsampler": move}
    for key, default in SUBSAMPLERS.items():
        if type(default) is type(move):
            given = {each.name: getattr(move, each.name) for each in fields(move)}
            changed = {k: v for k, v in given.items() if v is not getattr(default, k)}
            if not any(map(callable, changed.values())):
                numbers = {k: np.asarray(v).tolist() for k, v in changed.items()}
                return {"subsampler": key, "subsampler_fields": numbers}
    return {}
