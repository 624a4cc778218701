"""A table of estimates in the format that was asked for."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from foliax._files import replacing
from foliax.cli import _outputs
from foliax.cli._console import say, say_notes
from foliax.cli._tables import choose_writer, is_other_format, write_table
from foliax.errors import InputError
from foliax.regression._tabulate import FORMATS, Tabulated, tabulate

_FORMATS = FORMATS | {".json": "json", ".txt": "text"}


def choose_format(
    given: str | None, output: Path | None, inputs: Sequence[Path]
) -> str:
    """Before any work, which also checks where the output goes."""
    _outputs.check({"--output": output}, inputs)
    if given and is_other_format(output):
        raise InputError(
            f"{output} is no name for a table in {given}. End it in one of "
            f"{', '.join(_FORMATS)}."
        )
    if given or output is None:
        return given or "text"
    if output.suffix.lower() not in _FORMATS:
        raise InputError(
            f"Give --format, or an output that ends in one of {', '.join(_FORMATS)}."
        )
    return _FORMATS[output.suffix.lower()]


def write_estimates(
    found: pd.DataFrame | Tabulated,
    format: str,
    output: Path | None,
    digits: int | None = None,
) -> None:
    if isinstance(found, pd.DataFrame):
        say_notes(_grid_notes(found.attrs))
    if format in ("csv", "json"):
        table = found.to_frame() if isinstance(found, Tabulated) else found
        writer = choose_writer(None, format == "json")
        write_table(_flat(table), writer, output)
        return
    found = found if isinstance(found, Tabulated) else tabulate(found, digits=digits)
    text = f"{found}\n" if format == "text" else getattr(found, f"to_{format}")()
    if output is None:
        say(text.removesuffix("\n"))
        return
    with replacing(output) as partial:
        partial.write_bytes(text.encode())


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """With the index as columns. One that is named as a later one gains a suffix."""
    names: list[str] = []
    for name in map(str, table.index.names[::-1]):
        while name in names or name in table:
            name += "_input"
        names.insert(0, name)
    return pd.DataFrame(table).rename_axis(names).reset_index()


def _grid_notes(said: dict) -> list[str]:
    held = (
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in said.get("typical", {}).items()
    )
    parts = {"Averaged over": said.get("averaged", ()), "Held at": list(held)}
    return [f"{start} {', '.join(items)}." for start, items in parts.items() if items]
