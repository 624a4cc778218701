"""Every function and operator that a formula may use."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from foliax.errors import InputError
from foliax.regression.data._dates import days, moments
from foliax.regression.data._texts import check_not_numbers, floats
from foliax.regression.data._values import Contrast, Factor, Numbers, State, as_factor
from foliax.regression.formula._bases import bs, ns, poly
from foliax.regression.formula._syntax import COMPARISONS


def center(state: State, x: np.ndarray) -> np.ndarray:
    return x - state.setdefault("mean", float(x.mean()))


def scale(state: State, x: np.ndarray) -> np.ndarray:
    if not state:
        if x.min() == x.max():
            raise InputError("The column is constant.")
        state["sd"] = float(x.std())
    return center(state, x) / state["sd"]


def categorical(data: Any, contrast: Any = None, levels: Any = None) -> Factor:
    factor = as_factor(data)
    if not isinstance(contrast, Contrast | None):
        raise InputError("The contrast must be Treatment, Treatment('level') or Sum.")
    if levels is not None:
        if not isinstance(levels, list):
            raise InputError("levels must be a list, as in levels=['low', 'high'].")
        found = [factor.find(level) for level in levels]
        used = list(dict.fromkeys(i for i in found if i is not None))
        if left_out := set(range(len(factor.levels))) - set(used):
            raise InputError(f"levels leaves out {factor.cell(min(left_out))}.")
        order = (
            str(level) if i is None else factor.labels[i]
            for level, i in zip(levels, found, strict=True)
        )
        factor = replace(factor.reordered(used), order=tuple(dict.fromkeys(order)))
    if contrast is not None and contrast.omitted is not None:
        factor.position(contrast.omitted)
    return replace(factor, declared=True, contrast=contrast or factor.contrast)


def relevel(x: Any, ref: Any) -> Factor:
    """R's: `ref` becomes the first level. A number is a level's position, from 1."""
    factor = as_factor(x)
    count = len(factor.levels)
    if type(ref) is int and 1 <= ref <= count:
        if factor.find(ref) not in (None, ref - 1):
            raise InputError(
                f"{ref} is both a level and the position of another. Give the level in "
                f"quotes: '{ref}' or {factor.labels[ref - 1]!r}."
            )
        ref = factor.levels[ref - 1]
    first = factor.position(ref)
    factor = factor.reordered(sorted(range(count), key=lambda i: i != first))
    return categorical(replace(factor, order=None), Contrast("treatment", ref))


def binary(x: Any, success: Any = None) -> np.ndarray:
    factor = as_factor(x)
    position = 0 if success is None else factor.position(success)
    return (factor.codes == position).astype(np.int8)


def lower(trained: Sequence[str], key: Callable[[str], str], x: Factor) -> Factor:
    """Labels with the same `key` take the shortest of their `trained` spellings."""
    chosen: dict[str, str] = {}
    for label in (*sorted(trained, key=lambda t: (len(t), t.lower())), *x.labels):
        chosen.setdefault(key(label), label.lower())
    return x.relabelled([chosen[key(label)] for label in x.labels])


def _unary(function: np.ufunc) -> Callable[..., np.ndarray]:
    return lambda x: function(floats(x))


def _binary(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    return lambda x, y: function(floats(x), floats(y))


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., np.ndarray]:
    def operand(value: Any, other: Any) -> Any:
        """A date without a time zone is read by the clock of one that has."""
        if not (isinstance(other, Numbers) and other.dates):
            return floats(value)
        if isinstance(value, str):
            try:
                times = pd.to_datetime([value], format="ISO8601")
            except ValueError:
                raise InputError(f"Write the date {value!r} as 2024-12-31.") from None
        elif other.zone and isinstance(value, Numbers) and value.naive:
            times = moments(value.floats)
        else:
            return floats(value)
        if other.zone and times.tz is None:
            first = np.ones(len(times), bool)  # Of an hour that occurs twice.
            times = times.tz_localize(other.zone, first, nonexistent="shift_forward")
        return days(pd.Series(times))

    def apply(x: Any, y: Any) -> np.ndarray:
        if compare in (operator.eq, operator.ne):
            for factor, level in ((x, y), (y, x)):
                if isinstance(factor, Factor) and isinstance(level, str | int | float):
                    if not factor.declared and not isinstance(level, str):
                        check_not_numbers(factor)
                    return compare(factor.codes, factor.position(level))
            if isinstance(x, Factor) and isinstance(y, Factor):
                same = pd.Index(y.labels).get_indexer(pd.Index(x.labels))
                return compare(same[x.codes], y.codes)
        return compare(operand(x, y), operand(y, x))

    return apply


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": _binary(np.add),
    "-": _binary(np.subtract),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "//": _binary(np.floor_divide),
    "%": _binary(np.mod),
    **dict.fromkeys(("**", "^"), _binary(np.power)),
    "&": _binary(np.logical_and),
    "|": _binary(np.logical_or),
    **{symbol: _comparison(compare) for symbol, compare in COMPARISONS.items()},
}

_UNARY = (
    "log log2 log10 log1p exp exp2 expm1 sqrt square abs sign floor ceil "
    "sin cos tan tanh"
)
_MATHS = {name: _unary(getattr(np, name)) for name in _UNARY.split()} | {
    name: _binary(getattr(np, name)) for name in ("power", "minimum", "maximum")
}

LEARNING: dict[str, Callable[..., np.ndarray]] = {
    "center": center,
    "scale": scale,
    "standardize": scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
}
"""These take a `State` first, then the column `x` as floats."""

BASES = ("poly", "bs", "ns")
"""Their columns make one curve, so that no coefficient has a meaning of its own."""

OF_LABELS = ("C", "factor", "relevel", "T", "S", "B", "binary")
"""These read their first argument as a factor."""

OF_TRAINING = ("mi", "me", "lower", "strata")
"""These need what was learned of other variables, so the evaluator applies them."""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_MATHS,
    **{f"np.{name}": function for name, function in _MATHS.items()},
    "inv_logit": _unary(special.expit),
    "logit": _unary(special.logit),
    "Phi": _unary(special.ndtr),
    "ifelse": lambda test, yes, no: np.where(*map(floats, (test, yes, no))),
    **LEARNING,
    "I": lambda x: x,
    "c": lambda *items: list(items),
    "C": categorical,
    "factor": categorical,
    "relevel": relevel,
    "T": lambda data, ref=None, levels=None: categorical(
        data, Contrast("treatment", ref), levels
    ),
    "S": lambda data, omit=None, levels=None: categorical(
        data, Contrast("sum", omit), levels
    ),
    "Treatment": lambda reference=None: Contrast("treatment", reference),
    "Sum": lambda omit=None: Contrast("sum", omit),
    "B": binary,
    "binary": binary,
}
