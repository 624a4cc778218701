"""The errors and warnings that foliax raises."""

import difflib
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path


class InputError(ValueError):
    """A table, formula, prior or option cannot be used. The message says why."""


class ClusterError(RuntimeError):
    """Another process of a split job has stopped, or cannot be reached."""


class ConvergenceWarning(UserWarning):
    """The draws fall short of the convergence criteria."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in foliax this is."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a misspelt name, with the nearest match or else the choices."""
    choices = {str(choice).casefold(): str(choice) for choice in known}
    nearest = difflib.get_close_matches(str(name).casefold(), choices, n=1)
    if nearest:
        return InputError(
            f"Unknown {kind} {name!r}. Did you mean {choices[nearest[0]]!r}?"
        )
    listed = some(list(choices.values()), 20)
    return InputError(f"Unknown {kind} {name!r}. Choose from: {listed}.")


def some(items: Sequence[object], most: int = 3) -> str:
    """The first few, quoted for a message."""
    return ", ".join(map(repr, items[:most])) + (", …" if len(items) > most else "")
