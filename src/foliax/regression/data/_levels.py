"""The same labels in two places: new and training rows, rows and a map, processes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import Advice, InputError, unknown
from foliax.regression.data._all_reduce import AllReduce
from foliax.regression.data._texts import NUMBER, floats
from foliax.regression.data._values import Factor, Numbers, State, Variable, as_factor


def number(level: Any) -> int | float | None:
    """The number that a level is or spells."""
    if isinstance(level, str) and len(level) < 100 and NUMBER.fullmatch(level):
        return int(level) if level.lstrip("+-").isdigit() else float(level)
    return level if isinstance(level, int | float) else None


def whole_as_int(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def plain(level: Any) -> Any:
    """A level as JSON can hold it."""
    finite = isinstance(level, float) and np.isfinite(level)
    return level if finite or isinstance(level, str | int) else str(level)


def in_order(levels: Sequence[Any]) -> list[Any]:
    """Those that are or spell numbers first, by size, and then the other texts."""
    return sorted(levels, key=lambda a: (number(a) is None, number(a) or 0, str(a)))


def match(levels: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    """Each level's position in `known`, or -1.

    The number 7 matches 7.0, "7" and "007", since readers of files turn one into
    another. Two texts match only if they are the same.
    """
    by_label = {str(level): i for i, level in enumerate(known)}
    positions = np.array([by_label.get(str(level), -1) for level in levels], dtype=int)
    if (positions >= 0).all():
        return positions
    by_number: dict[float | None, list[int]] = {}
    for i, level in enumerate(known):
        by_number.setdefault(number(level), []).append(i)
    by_number.pop(None, None)
    for j in np.flatnonzero(positions < 0).tolist():
        level = levels[j]
        found = by_number.get(number(level), [])
        if isinstance(level, str):
            found = [i for i in found if not isinstance(known[i], str)]
        if len(found) > 1:
            raise InputError(
                f"The number {level} may stand for the label {known[found[0]]!r} or "
                f"{known[found[1]]!r}. Give the labels as text."
            )
        positions[j] = found[0] if found else -1
    return positions


def check_known(
    factor: Factor, positions: np.ndarray, known: Sequence[Any], kind: str
) -> None:
    """Refuse a row whose level has no position among the `known`."""
    strange = (positions < 0)[factor.codes]
    if strange.any():
        first = int(strange.argmax())
        label = factor.labels[factor.codes[first]]
        error = unknown(f"{kind} of {factor.name}:", label, known)
        raise InputError(
            f"Row {factor.rows[first]} has a value that the model was not fitted "
            f"with. {error}"
        )


def describe(variable: Variable) -> State:
    """What `conform` needs to know of a training column."""
    if isinstance(variable, Numbers):
        return {"type": "dates" if variable.dates else "numbers"}
    kind = "categories" if variable.declared else "texts"
    return {"type": kind, "levels": list(map(plain, variable.levels))}


def with_all_levels(variable: Variable, across: AllReduce) -> Variable:
    """A training column with the levels of every process's rows, sorted as if alone."""
    if not across.shared:
        return variable
    kind = describe(variable)["type"]
    if isinstance(variable, Numbers):
        kind = "booleans" if variable.values.dtype == bool else kind
    elif variable.order is not None:
        kind += f" in the order {variable.order}"
    across.agree(f"the type of {variable.name!r}", kind)
    if isinstance(variable, Numbers):
        return variable
    own = list(map(plain, variable.levels))
    every = pd.Index([level for each in across.gather_plain(own) for level in each])
    levels = every.factorize(sort=True)[1].tolist()
    if variable.order is not None:
        levels = [levels[i] for i in np.argsort(match(levels, variable.order))]
    return replace(variable, codes=match(own, levels)[variable.codes], levels=levels)


def conform(variable: Variable, trained: State) -> Variable:
    """A column of new rows, as the type that it had in the training rows."""
    if "levels" in trained:
        return extend(variable, trained)
    dates = isinstance(variable, Numbers) and variable.dates
    if dates != (trained["type"] == "dates"):
        raise InputError(
            f"Column {variable.name!r} held {trained['type']} when the model was "
            "fitted, and now does not. ",
            Advice.CONVERT_TO_NUMBERS if dates else Advice.CONVERT_TO_DATES,
        )
    if isinstance(variable, Factor) and all(
        isinstance(level, int | float) for level in variable.levels
    ):
        values = np.array(variable.levels)[variable.codes]
        return Numbers(variable.name, variable.rows, values)
    return variable


def extend(variable: Variable, trained: State) -> Factor:
    """A factor whose levels are the training levels, followed by its new ones."""
    factor, known = as_factor(variable), trained["levels"]
    if isinstance(variable, Numbers) and variable.dates:
        # Whether midnight is spelt out depends on the other dates of the column.
        positions = match(_instants(factor.levels), _instants(known))
        positions = np.maximum(positions, match(factor.levels, known))
    else:
        positions = match(factor.levels, known)
    new = np.flatnonzero(positions < 0)
    positions[new] = len(known) + np.arange(len(new))
    return replace(
        factor,
        codes=positions[factor.codes],
        levels=[*known, *(factor.levels[i] for i in new.tolist())],
        declared=trained["type"] == "categories",
    )


def _instants(levels: Sequence[Any]) -> list[Any]:
    labels = list(map(str, levels))
    times = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
    return [a if pd.isna(b) else b for a, b in zip(labels, times, strict=True)]


def restrict(variable: Variable, labels: list[str] | None) -> Variable:
    """A term's variable with just the training `labels`, or numeric if it had none."""
    if labels is None:
        if isinstance(variable, Factor):
            floats(variable)
        return variable
    factor = as_factor(variable)
    positions = match(factor.labels, labels)
    check_known(factor, positions, labels, "level")
    levels = [factor.levels[i] for i in match(labels, factor.labels)]
    return replace(factor, codes=positions[factor.codes], levels=levels)
