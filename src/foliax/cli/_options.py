"""What the user can say about how a file is written."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Option

from foliax.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class FileOptions:
    """None leaves the choice to the reader, which stops where the file is ambiguous."""

    sheet: Annotated[str | None, Option(help="The workbook's sheet, by name.")] = None
    encoding: Annotated[str, Option(help="Such as cp1252 or utf-16.")] = "utf-8"
    separator: Annotated[str | None, Option(help="A character, tab or space.")] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="Decimal mark.")] = None
    date_format: Annotated[str | None, Option(help="Such as '%d/%m/%Y'.")] = None
    na: Annotated[
        list[str] | None,
        Option(metavar="<str>", help="A missing value's text, or ''. Repeatable."),
    ] = None
    skip_rows: Annotated[
        int | None, Option(min=0, max=10**9, help="Rows above the header.")
    ] = None
    skip_footer: Annotated[
        int | None, Option(min=0, help="Rows with content below the data.")
    ] = None
    pad_rows: Annotated[
        bool, Option("--pad-rows", help="Take short rows to lack their last cells.")
    ] = False
    header: Annotated[bool, Option(help="Without one, columns are V1, V2, ...")] = True
    row_names: Annotated[
        bool, Option("--row-names", help="Rows start with a name that has no heading.")
    ] = False
    codes: Annotated[
        list[str] | None,
        Option(metavar="<column>", help="Use its numbers, not labels. Repeatable."),
    ] = None

    def __post_init__(self) -> None:
        if self.separator is None:
            return
        self.separator = mark = _SEPARATOR_NAMES.get(self.separator, self.separator)
        if len(mark) != 1 or mark in '"\r\n' or not mark.isascii():
            raise InputError(
                "--separator must be 'tab', 'space' or one ASCII character such as "
                f"';', not {mark!r}."
            )

    @property
    def head_rows(self) -> int:
        """How far down the header is looked for, which is further than titles go."""
        return (self.skip_rows or 0) + 100


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command with an option for each field, in place of its first parameter."""
    fields = inspect.signature(FileOptions).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        command(FileOptions(**{name: given.pop(name) for name in fields}), **given)

    gathering.__dict__["__signature__"] = inspect.Signature([*own, *fields.values()])
    return gathering
