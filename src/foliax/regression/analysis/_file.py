"""A fit as one netCDF file. docs/analysis.md describes the format, which is fixed."""

import hashlib
import io
import json
import os
import shutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from foliax import priors
from foliax._files import replacing
from foliax.errors import InputError
from foliax.inference import Diagnostics, Ending
from foliax.regression.analysis._recipe import Recipe
from foliax.regression.analysis._stored_method import restore_method, store_method
from foliax.regression.analysis._stored_rows import restore_rows, store_rows
from foliax.regression.families import restore_family
from foliax.regression.model._choices import names_groups

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

VERSION = 2
DEFAULTS = 2
"""The edition of the default priors. A file that names none has the first."""
_VERSION, _MODEL = "foliax_format_version", "foliax_model"
_DIAGNOSTICS, _ROWS, _ENDING = "foliax_diagnostics", "foliax_rows", "foliax_ending"
_SEAL = b"\nfoliax-sha256:"
"""The file ends with this and the hexadecimal digest of all that comes before it."""
_HDF5 = b"\x89HDF\r\n\x1a\n"


def save(fit: "Fit", path: str | os.PathLike[str], rows: bool = True) -> None:
    """Write one netCDF file, which `foliax.load` and ArviZ open.

    It holds the draws, the model, and the formula's columns in the rows fitted. With
    `rows=False` it holds no rows, and the loaded fit works on new data only.
    """
    recipe, kept = fit._recipe, fit._rows if rows else None
    groups = {
        name: node.to_dataset().copy()
        for name, node in fit.trace.children.items()
        if rows or name in ("posterior", "sample_stats")
    }
    if (seed := groups["posterior"].attrs["seed"]) >= 2**63:
        groups["posterior"].attrs["seed"] = str(seed)
    found = fit._diagnostics._asdict()
    groups[_DIAGNOSTICS] = xr.Dataset({k: ("parameter", v) for k, v in found.items()})
    columns = None
    if kept is not None:
        groups[_ROWS], columns = store_rows(kept)
        if fit._ending is not None:
            packed = np.frombuffer(fit._ending.to_bytes(), np.uint8)
            groups[_ENDING] = xr.Dataset({"npz": ("byte", packed)})
    model = {
        "formula": recipe.formula,
        "learned": recipe.learned,
        "family": recipe.observation.spec,
        "response": recipe.response,
        "labels": recipe.labels,
        "priors": _as_texts(fit.priors),
        "given_priors": _as_texts(recipe.given_priors),
        "defaults": DEFAULTS,
        "center_predictors": recipe.center_predictors,
        "center_slopes": recipe.center_slopes,
        "prior_only": recipe.prior_only,
        "description": recipe.description,
        "notes": fit.notes,
        "verdict": fit.verdict,
        "parameters": recipe.parameters,
        "levels": recipe.levels,
        "columns": columns,
        **store_method(recipe.method),
    }
    root = xr.Dataset(attrs={_VERSION: VERSION, _MODEL: json.dumps(model)})
    # HDF5 crashes the process if a write fails, so it writes to memory.
    with replacing(path) as temporary, io.BytesIO() as file:
        _write_netcdf(file, root, groups)
        file.write(_seal(file, file.seek(0, os.SEEK_END)))
        file.seek(0)
        with temporary.open("wb") as disk:
            shutil.copyfileobj(file, disk)


def _write_netcdf(
    file: BinaryIO, root: xr.Dataset, groups: Mapping[str, xr.Dataset]
) -> None:
    import h5netcdf

    with h5netcdf.File(file, "w") as out:
        root.dump_to_store(H5NetCDFStore(out, mode="w"))
        for name, group in groups.items():
            # Coordinates that come last take time that grows as the variables squared.
            ordered = xr.Dataset(coords=group.coords, attrs=group.attrs).assign(group)
            ordered.dump_to_store(H5NetCDFStore(out.create_group(name), mode="w"))


def read(path: str | os.PathLike[str], family: Any, method: Any) -> tuple[Any, ...]:
    """The fields of the fit in a file that `save` wrote."""
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            _check(file, name)
            with xr.open_datatree(file, engine="h5netcdf") as tree:
                tree.load()
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    try:
        return _restore(tree, family, method)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{name} is damaged: {error!r}.") from None


def _check(file: BinaryIO, name: str) -> None:
    """Refuse a foreign, newer or damaged file before any of its contents is read."""
    import h5py

    foreign = InputError(f"{name} is not a fit that foliax saved.")
    damaged = InputError(
        f"{name} is damaged: it was cut short or changed after foliax saved it."
    )
    size = file.seek(0, os.SEEK_END) - len(_SEAL) - 64
    file.seek(max(size, 0))
    ending = file.read()
    sealed = ending.startswith(_SEAL)
    file.seek(0)
    if file.read(len(_HDF5)) != _HDF5:
        raise damaged if sealed else foreign
    try:
        with h5py.File(file) as root:
            version = root.attrs.get(_VERSION)
            version = None if version is None else int(np.asarray(version).item())
    except (OSError, KeyError, RuntimeError, TypeError, ValueError):
        raise damaged from None
    if version is None and not sealed:
        raise foreign
    if version is not None and version > VERSION:
        raise InputError(
            f"{name} has format version {version}, which is newer than the {VERSION} "
            "that this foliax reads. Upgrade foliax."
        )
    if ending != _seal(file, size):
        raise damaged


def _seal(file: BinaryIO, size: int) -> bytes:
    """What must follow the first `size` bytes, after which the file is left."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, size, 2**20):
        digest.update(file.read(min(2**20, size - start)))
    return _SEAL + digest.hexdigest().encode()


def _restore(tree: xr.DataTree, family: Any, method: Any) -> tuple[Any, ...]:
    model = _with_its_own_priors(json.loads(tree.attrs[_MODEL]))
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    found, stored = groups.pop(_DIAGNOSTICS), groups.pop(_ROWS, None)
    ending = groups.pop(_ENDING, None)
    attributes = groups["posterior"].attrs
    attributes.update({k: np.asarray(v).tolist() for k, v in attributes.items()})
    attributes["seed"] = int(attributes["seed"])
    stored_method = restore_method(model, attributes.get("sampler", ""))
    name = getattr(stored_method, "name", stored_method)
    if method is not None and getattr(method, "name", method) != name:
        raise InputError(f"The fit was made with the method {name!r}, not {method!r}.")
    recipe = Recipe(
        formula=model["formula"],
        learned=model["learned"],
        observation=restore_family(model["family"], family),
        response=model["response"],
        labels=model["labels"] and tuple(model["labels"]),
        given_family=family or model["family"]["name"],
        given_priors=model["given_priors"],
        center_predictors=model["center_predictors"],
        prior_only=model["prior_only"],
        description=model["description"],
        parameters=tuple(model["parameters"]),
        levels=tuple(model["levels"]),
        method=method or stored_method,
        center_slopes=model["center_slopes"],
    )
    return (
        xr.DataTree.from_dict(groups),
        {name: priors.parse(text) for name, text in model["priors"].items()},
        tuple(model["notes"]),
        model["verdict"],
        Diagnostics(*(found[name].values for name in Diagnostics._fields)),
        recipe,
        None if stored is None else restore_rows(stored, model["columns"]),
        None if ending is None else Ending.from_bytes(ending["npz"].values.tobytes()),
    )


def _with_its_own_priors(model: dict[str, Any]) -> dict[str, Any]:
    """Defaults of another edition count as given, so that a refit has the same model.

    In the first edition, giving any group prior left the groups' slopes uncentred.
    """
    if model.get("defaults") == DEFAULTS:
        return model
    centring = {"center_slopes": not names_groups(model["given_priors"])}
    return centring | model | {"given_priors": model["priors"]}


def _as_texts(chosen: Mapping[str, priors.Prior | str]) -> dict[str, str]:
    """As `priors.parse` reads them, with every digit."""

    def text(prior: priors.Prior | str) -> str:
        prior = priors.parse(prior) if isinstance(prior, str) else prior
        name = type(prior.base).__name__
        if getattr(priors, name, None) is not type(prior.base):
            raise InputError(
                f"Cannot save the prior {name}: it is not one of foliax's."
            )
        return prior.text()

    return {name: text(prior) for name, prior in chosen.items()}
