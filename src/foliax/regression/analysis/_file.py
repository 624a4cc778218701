"""A fit as one netCDF file. docs/analysis.md describes the format, which is fixed."""

import hashlib
import io
import json
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from foliax._files import replacing
from foliax.errors import InputError
from foliax.regression.analysis._stored_fit import Stored, store_fit

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

VERSION = 3
_VERSION, _MODEL = "foliax_format_version", "foliax_model"
_SEAL = b"\nfoliax-sha256:"
"""The file ends with this and the hexadecimal digest of all that comes before it."""
_HDF5 = b"\x89HDF\r\n\x1a\n"


def save(fit: "Fit", path: str | os.PathLike[str], rows: bool = True) -> None:
    """Write one netCDF file, which `foliax.load` and ArviZ open.

    It holds the draws, the model, and the formula's columns in the rows fitted. With
    `rows=False` it holds no rows, and the loaded fit works on new data only.
    """
    write(path, store_fit(fit, rows))


def write(path: str | os.PathLike[str], stored: Stored) -> None:
    """A fit that version 2 can hold gets that number, for older releases to read."""
    model, groups = stored
    version = 2 if "formula" in model else VERSION
    root = xr.Dataset(attrs={_VERSION: version, _MODEL: json.dumps(model)})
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
            ordered = group[[*group.coords, *group.data_vars]]
            ordered.dump_to_store(H5NetCDFStore(out.create_group(name), mode="w"))


def _read_netcdf(file: BinaryIO) -> dict[str, xr.Dataset]:
    """The root's name is empty. A `DataTree` of them would take a third longer."""
    with ExitStack() as stack:
        groups = xr.open_groups(file, engine="h5netcdf")
        for group in groups.values():
            stack.enter_context(group)
        return {path.lstrip("/"): group.load() for path, group in groups.items()}


def read[T](path: str | os.PathLike[str], restore: Callable[[Stored], T]) -> T:
    """What `restore` makes of a file that `write` wrote."""
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            _check(file, name)
            groups = _read_netcdf(file)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    try:
        return restore((json.loads(groups.pop("").attrs[_MODEL]), groups))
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
