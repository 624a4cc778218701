"""Dates as days since 1970, and their labels by the clock of a time zone."""

from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from foliax.errors import InputError

SECONDS_A_DAY = 86_400


def days(times: pd.Series) -> np.ndarray:
    """Dates as days since 1970-01-01 in UTC, and durations as days."""
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        times = times.dt.tz_convert(None)
    values = times.to_numpy()
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(SECONDS_A_DAY, "s")


def moments(values: np.ndarray) -> pd.DatetimeIndex:
    """The inverse of `days`, to the millisecond and without a time zone."""
    return pd.to_datetime(values * SECONDS_A_DAY, unit="s").round("ms")


def date_labels(values: np.ndarray, zone: tzinfo | str | None) -> list[str]:
    """A time that occurs twice, as the clocks go back, gets its offset from UTC."""
    if zone is None:
        return moments(values).astype(str).tolist()
    zoned = moments(values).tz_localize("UTC").tz_convert(zone)
    clock = zoned.tz_localize(None)
    labels = clock.astype(str).tolist()
    for i in np.flatnonzero(clock.tz_localize(zone, ambiguous="NaT").isna()).tolist():
        labels[i] = f"{clock[i]} UTC{zoned[i]:%z}"
    return labels


def zone_name(zone: tzinfo | str, column: object) -> str:
    """The name by which a file or `learned` holds a column's time zone.

    Arrow names the zones of zoneinfo, pytz and dateutil, and fixed offsets. For the
    machine's own it fails, or gives an abbreviation that may name another zone.
    """
    seasons = pd.to_datetime(["2020-01-01", "2020-07-01"])
    try:
        name = pa.timestamp("s", zone).tz
        if (seasons.tz_localize(name) == seasons.tz_localize(zone)).all():
            return name
    except (AttributeError, KeyError, ValueError, TypeError):
        pass
    raise InputError(
        f"The time zone of {column!r} has no standard name, such as 'Europe/Paris'. "
        "Convert it with tz_convert()."
    )
