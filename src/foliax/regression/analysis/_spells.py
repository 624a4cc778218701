"""Survival curves from rows that each cover a spell, as in `Surv(start, stop, event)`.

Hazards add up over a subject's spells, so their curves multiply and are not averaged.
"""

from itertools import pairwise

import numpy as np

from foliax.errors import InputError
from foliax.regression.analysis._draws import in_chunks
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.data import Response
from foliax.regression.design import Design

STEPS = 50
"""Equal steps in time, beside the curve's own, over which the rows at risk count by
their time at risk."""


def entries(response: Response) -> np.ndarray:
    """When each row comes to be at risk."""
    first = min(response.values.min(), 0)
    if response.bounds is None:
        return np.full(len(response.values), first)
    return response.bounds[:, 0].clip(first)


def enter_apart(design: Design) -> bool:
    """Whether some rows begin later than others."""
    bounds = design.response.bounds
    return bounds is not None and np.ptp(bounds[design.weights > 0, 0].clip(0)) > 0


def spells_of(design: Design, subject: np.ndarray) -> list[np.ndarray]:
    """Each subject's rows, in the order of their starts."""
    if design.response.bounds is None:
        raise InputError(
            "subject= needs the time at which each row starts: a model of "
            "Surv(start, stop, event), and in new rows the column of starts."
        )
    starts = design.response.bounds[:, 0]
    order = np.lexsort([starts, subject])
    same = (np.diff(subject[order]) == 0) & (starts[order[1:]] == starts[order[:-1]])
    if same.any():
        first, second = design.rows[order[same.argmax() :][:2]]
        raise InputError(f"Rows {first} and {second} of one subject start together.")
    return np.split(order, np.cumsum(np.bincount(subject))[:-1])


def chained(
    found: Predictions, rows: np.ndarray, times: np.ndarray, start: float
) -> np.ndarray:
    """One subject's curve, Π S(t) / S(start) over the parts of its spells, as (time,
    draw). Each lasts until the next starts; the first and last have no limit."""
    later = found.design.response.bounds[rows[1:], 0]  # pyright: ignore[reportOptionalSubscript]
    edges, total = np.r_[start, later.clip(start), np.inf].clip(1e-300), 0.0
    for row, (first, last) in zip(rows, pairwise(edges), strict=True):
        own, at = np.unique(np.r_[first, times.clip(first, last)], return_inverse=True)
        logs = found.distribution(row[None]).log_survival(own)[:, 0]
        total = total + (logs - logs[0])[at[1:]]
    return np.exp(total)


def at_risk(
    found: Predictions, rows: np.ndarray, times: np.ndarray, start: float
) -> np.ndarray:
    """exp(−∫ h̄), where h̄ is the average hazard of the rows at risk, as (time, draw).

    It is what the model expects of Kaplan and Meier's curve, and needs no knowledge of
    the subjects. While no row is at risk, those count that last were, or first will be.
    """
    response, weights = found.design.response, found.design.weights
    entry, exit = entries(response)[:, None], response.values[:, None]
    edges = np.union1d(times, np.linspace(start, times.max(), STEPS + 1))
    # The rows at risk before and after the curve may have to stand in.
    wider = np.r_[-np.inf, edges, np.inf]

    def exposure(some: np.ndarray) -> np.ndarray:
        return weights[some, None] * np.diff(wider.clip(entry[some], exit[some]))

    totals = np.sum([*in_chunks(lambda r: exposure(r).sum(0), rows, len(wider))], 0)
    if not len(held := np.flatnonzero(totals)):
        return np.full((len(times), found.draws.count), np.nan)
    source = held[(held.searchsorted(np.arange(1, len(edges)), "right") - 1).clip(0)]

    def falls(some: np.ndarray) -> np.ndarray:
        logs = found.distribution(some).log_survival(edges.clip(1e-300))
        shares = (exposure(some)[:, source] / totals[source]).T[..., None]
        with np.errstate(invalid="ignore"):
            steps = np.nan_to_num(np.diff(logs, axis=0), nan=-1e300, neginf=-1e300)
        return (shares * steps).sum(1)

    logs = np.cumsum(sum(in_chunks(falls, rows, found.width * len(edges))), 0)
    return np.exp(logs[edges.searchsorted(times) - 1])
