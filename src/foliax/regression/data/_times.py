"""Times as positions on a regular grid."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.data._dates import SECONDS_A_DAY, date_labels
from foliax.regression.data._levels import check_known, match
from foliax.regression.data._limits import MAX_CELLS
from foliax.regression.data._texts import check_not_numbers, floats
from foliax.regression.data._values import Factor, Numbers, State, Variable, as_factor

_DAY = SECONDS_A_DAY * 1000
_EXACT = 1e-6  # In steps: far above rounding, and far below any real offset.
_ROUNDED = 0.015
"""In steps: how far a fraction such as 2020.083 may lie from its place on the grid."""
_FINEST = 12
"""The step may be as little as the smallest gap over this…"""
_FULLEST = 0.1
"""…if this share of the steps then have rows."""
_FURTHEST = 10_000
"""In steps: how far ahead a forecast may go, which it does one by one."""


def place_times(
    state: State, times: Variable, in_own_zone: Callable[[Numbers], Numbers]
) -> tuple[tuple[str, ...], np.ndarray]:
    """Every step's label, on to the latest time, and each row's position among them."""
    if isinstance(times, Factor) and state.get("unit", "label") == "label":
        return _place_labels(state, times)
    values = floats(times)
    assert isinstance(times, Numbers)
    if not state:
        state.update(_calendar(times) if times.dates else {"unit": "number"})
        state.update(_grid(times.across.unique(_in_units(state, times)), times.name))
    zone = None if state.get("local", True) else in_own_zone(times).zone
    index = _steps(state, times)
    if np.isnan(index).all():  # The grid may be in UTC, and these rows in another zone.
        index = _steps(state, replace(times, local=None))
    last = state["count"] - 1 + _FURTHEST
    for wrong, fault in (
        (np.isnan(index), "is off"),
        (index < 0, "is before"),
        (index > last, f"is more than {_FURTHEST:,} steps after"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            shown = f"{values[row]:.15g}"
            if times.dates:
                shown = as_factor(times).cell(int(as_factor(times).codes[row]))
            else:
                shown += f" in row {times.rows[row]}"
            raise InputError(
                f"The time {shown} {fault} the grid that the model was fitted on, "
                f"which starts {', '.join(_labels(state, 3, zone))}, …"
            )
    return _labels(state, max(state["count"], int(index.max()) + 1), zone), index


def future_times(state: State, column: pd.Series, steps: int) -> pd.Index:
    """The next times of the grid, of the training `column`'s type."""
    count = state["count"]
    if state["unit"] == "label":
        if not (later := state["order"][count : count + steps]):
            raise InputError(f"{column.name!r} has no category after the last fitted.")
        return pd.CategoricalIndex(later, state["order"], ordered=True)
    if state["unit"] == "number":
        return pd.Index(state["first"] + state["step"] * (count + np.arange(steps)))
    times = pd.to_datetime(list(_labels(state, count + steps, None)[count:]))
    if (zone := getattr(column.dtype, "tz", None)) is None:
        return times
    return times.tz_localize(zone if state["local"] else "UTC").tz_convert(zone)


def _steps(state: State, times: Numbers) -> np.ndarray:
    """Each time's position on the grid, or NaN if it is off it."""
    steps = (_in_units(state, times) - state["first"]) / state["step"]
    index = np.round(steps)
    return np.where(np.abs(steps - index) <= state["tolerance"], index, np.nan)


def _place_labels(state: State, times: Factor) -> tuple[tuple[str, ...], np.ndarray]:
    order = list(times.order or ())
    if not state:
        if not order:
            check_not_numbers(times, response=True)
            raise InputError(
                f"Times must be numbers, dates or an ordered category, but "
                f"{times.name!r} has labels in no declared order."
            )
        used = match(times.levels, order)
        count = int(np.ptp(used)) + 1
        _check_count(count, times.name)
        state.update(unit="label", order=order[used.min() :], count=count)
    known = state["order"]
    if known[-1] in order:
        known = list(dict.fromkeys([*known, *order[order.index(known[-1]) :]]))
    positions = match(times.levels, known)
    check_known(times, positions, known, "time")
    index = positions[times.codes]
    return tuple(known[: max(state["count"], index.max() + 1)]), index


def _milliseconds(times: Numbers, local: bool) -> np.ndarray:
    days = times.local if local and times.local is not None else times.floats
    return np.round(days * _DAY)


def _months(milliseconds: np.ndarray) -> np.ndarray:
    return milliseconds.astype(np.int64).astype("M8[ms]").astype("M8[M]").astype(int)


def _in_month(months: np.ndarray, day: int, clock: float) -> np.ndarray:
    """The moment in each month, on its last day if it has no such `day`."""
    first, after = ((months + k).astype("M8[M]").astype("M8[D]") for k in (0, 1))
    days = np.minimum(first.astype(int) + day - 1, after.astype(int) - 1)
    return days * float(_DAY) + clock


def _calendar(times: Numbers) -> State:
    """Count in months if every date is at the same point of its month.

    Steps of a day or more follow the local clock, which daylight saving moves.
    """
    moments = times.across.unique(_milliseconds(times, local=True))
    if (np.diff(moments) < _DAY).any():
        return {"unit": "millisecond", "local": False}
    months, clock = _months(moments), float(moments[0] % _DAY)
    latest = int(np.max(moments - _in_month(months, 1, 0)) // _DAY) + 1
    for day in (31, latest):
        if (_in_month(months, day, clock) == moments).all():
            return {"unit": "month", "local": True, "day": day, "clock": clock}
    return {"unit": "millisecond", "local": bool(np.all(moments % _DAY == clock))}


def _in_units(state: State, times: Numbers) -> np.ndarray:
    """NaN for a date that is at another point of its month than the grid's."""
    if state["unit"] == "number":
        return times.floats
    moments = _milliseconds(times, state["local"])
    if state["unit"] == "millisecond":
        return moments
    months = _months(moments)
    fits = _in_month(months, state["day"], state["clock"]) == moments
    return np.where(fits, months, np.nan)


def _grid(times: np.ndarray, name: str) -> State:
    """The longest step that puts all these distinct, sorted times on a grid."""
    gaps = np.diff(times)
    real = gaps[gaps > 1e-13 * np.abs(times).max()]
    if not len(real):
        raise InputError(f"{name!r} is the same time in every row.")
    smallest = real[real < 1.1 * real.min()].mean()
    rounded = (times != np.round(times)).any()
    for parts in range(1, _FINEST + 1):
        tolerance = _ROUNDED if rounded and parts == 1 else _EXACT
        guess = smallest if tolerance == _ROUNDED else real.min() / parts
        index = np.append(0, np.cumsum(np.round(gaps / guess)))
        if parts > 1 and len(times) < _FULLEST * (index[-1] + 1):
            break
        step = float(np.ptp(times) / index[-1])
        error = np.abs((times - times[0]) / step - index).max()
        if error <= tolerance:
            _check_count(count := int(index[-1]) + 1, name)
            return {
                "first": float(times[0]),
                "step": step,
                "count": count,
                "tolerance": _EXACT if error <= _EXACT else 2 * _ROUNDED,
            }
    raise InputError(
        f"The times in {name!r} are not on a regular grid. Round them to one, or use "
        f"a smooth, s({name})."
    )


def _check_count(count: int, name: str) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"{name!r} runs through {count:,} steps, and the limit is "
            f"{MAX_CELLS:,}. Use coarser times, or a smooth, s({name})."
        )


def _labels(state: State, count: int, zone: tzinfo | str | None) -> tuple[str, ...]:
    first, step = state["first"], state["step"]
    times = first + step * np.arange(count)
    if state["unit"] == "number":
        decimals = max(0, 4 - math.floor(math.log10(step)))
        return tuple(
            np.format_float_positional(round(time, decimals) + 0.0, trim="-")
            for time in times.tolist()
        )
    if zone is not None:
        return tuple(date_labels(times / _DAY, zone))
    if state["unit"] == "month":
        times = _in_month(times.astype(int), state["day"], state["clock"])
    start = times[:2]
    unit = "ms" if (start % 1000).any() else "s" if (start % _DAY).any() else "D"
    texts = np.datetime_as_string(times.astype(np.int64).astype("M8[ms]"), unit)
    return tuple(text.replace("T", " ") for text in texts.tolist())
