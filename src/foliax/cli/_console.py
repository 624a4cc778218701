"""Messages, in the command's terms."""

import re
import sys
from collections.abc import Iterable
from typing import TextIO

from foliax.errors import Advice, InputError

ADVICE = {
    Advice.DROP_MISSING: "--missing drop",
    Advice.DO_NOT_CENTER: "--no-center-predictors",
    Advice.PREDICT_MEAN: "--kind mean",
    Advice.PREDICT_LINK: "--kind link",
    Advice.ADJACENCY: "--adjacency",
    Advice.MATRICES: "--matrix name=file",
    Advice.MAP_PER_COLUMN: "each needs its own --adjacency column=file",
    Advice.CONVERT_TO_DATES: "Give its --date-format, such as '%d/%m/%Y'.",
    Advice.CONVERT_TO_NUMBERS: "Save it as plain numbers.",
    Advice.CORRECT_CELLS: "Correct such cells, or name them with --na.",
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    print(printable(text), file=stream, flush=True)


def say_error(error: Exception) -> None:
    text = error.worded(ADVICE) if isinstance(error, InputError) else error
    say(f"Error: {text}", sys.stderr)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", sys.stderr)


def printable(text: str) -> str:
    """With the control characters from a file spelt out."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)
