"""Messages, in the command's terms."""

import re
import sys
from collections.abc import Iterable
from typing import TextIO

_AS_OPTIONS = {
    'missing="drop"': "--missing drop",
    "center_predictors=False": "--no-center-predictors",
    'kind="mean"': "--kind mean",
    "needs adjacency": "needs --adjacency",
    "adjacency is given": "--adjacency is given",
    "adjacency must be a dict with a map for each column's name": (
        "each needs its own --adjacency column=file"
    ),
    "Convert it to dates.": "Give its --date-format, such as '%d/%m/%Y'.",
    "Convert it to numbers.": "Save it as plain numbers.",
    "Correct or empty such cells.": "Correct such cells, or name them with --na.",
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    for argument, option in _AS_OPTIONS.items():
        text = text.replace(argument, option)
    print(printable(text), file=stream, flush=True)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", sys.stderr)


def printable(text: str) -> str:
    """With the control characters from a file spelt out."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)
