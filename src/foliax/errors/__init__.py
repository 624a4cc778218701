"""The errors and warnings that foliax raises."""

import difflib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from numbers import Integral
from pathlib import Path

from foliax.errors._spellings import CLASSES, PARTS, bare, mistyped


class Advice(StrEnum):
    """What would cure an error, where the command has its own words for it.

    The values are the words for Python's callers.
    """

    DROP_MISSING = 'missing="drop"'
    DO_NOT_CENTER = "center_predictors=False"
    PREDICT_MEAN = 'kind="mean"'
    PREDICT_LINK = 'kind="link"'
    ADJACENCY = "adjacency"
    MATRICES = "matrices="
    MAP_PER_COLUMN = "adjacency must be a dict with a map for each column's name"
    CONVERT_TO_DATES = "Convert it to dates."
    CONVERT_TO_NUMBERS = "Convert it to numbers."
    CORRECT_CELLS = "Correct or empty such cells."


class InputError(ValueError):
    """A table, formula, prior or option cannot be used. The message says why.

    The message is given in parts, so that any `Advice` among them stays data.

    >>> error = InputError("Use ", Advice.DROP_MISSING, ".").prefixed("In s(x): ")
    >>> str(error), error.worded({Advice.DROP_MISSING: "--missing drop"})
    ('In s(x): Use missing="drop".', 'In s(x): Use --missing drop.')
    """

    def __init__(self, *parts: str | Advice) -> None:
        super().__init__("".join(parts))
        self.parts = parts

    def prefixed(self, prefix: str) -> "InputError":
        """The error with its context, such as the term that raised it, in front."""
        return InputError(prefix, *self.parts)

    def worded(self, words: Mapping[Advice, str]) -> str:
        """The message with its advice in other words."""
        return "".join(words[p] if isinstance(p, Advice) else p for p in self.parts)


class ClusterError(RuntimeError):
    """Another process of a split job has stopped, or cannot be reached."""


class ConvergenceWarning(UserWarning):
    """The draws fall short of the convergence criteria."""


@contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    """Put a context, such as the term that is being read, before any `InputError`."""
    try:
        yield
    except InputError as error:
        raise error.prefixed(prefix) from None


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line, however deep in foliax this is."""
    package = str(Path(__file__).parents[1])
    warnings.warn(message, category, skip_file_prefixes=(package,))


def unknown(
    kind: str, name: object, known: Iterable[object], part: str | None = None
) -> InputError:
    """The error for a misspelt name, with the nearest match or else the choices.

    If the `kind`, or else `part`, is a part of a model, such as "family", another
    library's name for one gets foliax's, and no other model is suggested.
    """
    choices, opening = list(dict.fromkeys(map(str, known))), f"Unknown {kind} {name!r}."
    spelt, foreign = str(name), PARTS.get(part or kind)
    if foreign is None:
        folded = {choice.casefold(): choice for choice in choices}
        close = difflib.get_close_matches(spelt.casefold(), folded, n=1)
        nearest = folded[close[0]] if close else None
        foreign = CLASSES if kind == "name in priors" else {}
    else:
        nearest = mistyped(spelt, choices)
        if nearest is None and len(spelt) > 5:  # Short names are all a slip apart.
            spelt = mistyped(spelt, foreign) or spelt
    if (key := bare(spelt.removeprefix("np."))) in foreign:
        return InputError(f"{opening} {foreign[key] or 'It is not supported.'}")
    if nearest:
        return InputError(f"{opening} Did you mean {nearest!r}?")
    return InputError(f"{opening} Choose from: {some(choices, 20)}.")


def whole_number(name: str, value: object, least: int = 1) -> int:
    """The value of an argument that counts something, as Python's own integer."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(
            f"{name} must be a whole number of at least {least}, not {value!r}."
        )
    return int(value)


def some(items: Sequence[object], most: int = 3) -> str:
    """The first few, quoted for a message."""
    return ", ".join(map(repr, items[:most])) + (", …" if len(items) > most else "")


def listed(names: Iterable[str]) -> str:
    """The first dozen, unquoted for a message."""
    names = list(names)
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(names[:12]) + more
