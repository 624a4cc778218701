"""The options that commands share, and those that say how a file is written."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from foliax.errors import InputError


def _between_0_and_1(value: float) -> float:
    if not 0 < value < 1:
        raise InputError(
            f"--prob must lie between 0 and 1, such as 0.9, not {value:g}."
        )
    return value


Saved = Annotated[Path, Argument(help="A file from foliax fit --output.")]
Missing = Annotated[
    Literal["error", "drop"], Option(help="What to do with incomplete rows.")
]
Json = Annotated[bool, Option("--json", help="Give the results as JSON.")]
Levels = Annotated[
    bool, Option("--levels", help="Show the effect of each level of a group.")
]
Prob = Annotated[
    float, Option(help="The intervals' probability.", callback=_between_0_and_1)
]
Ratios = Annotated[bool, Option("--ratios", help="Show odds, rate or hazard ratios.")]
Parameter = Annotated[
    str | None, Option(help="One with a formula of its own, such as sigma.")
]
Response = Annotated[str | None, Option(help="Only this one, of several responses.")]
GroupEffects = Annotated[
    bool, Option(help="Without them, the groups' columns are not needed.")
]
Draws = Annotated[
    int | None, Option(min=1, help="At most so many in all. By default 4,000.")
]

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
