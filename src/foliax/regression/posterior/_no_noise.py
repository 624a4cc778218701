"""What to do where the terms can take all the noise, so that σ nears 0."""

from collections.abc import Sequence

import numpy as np

from foliax.errors import InputError
from foliax.regression.posterior._approximation import Approximation, Hold
from foliax.regression.posterior._fitting import fit, fork, take_turns

VAGUE, LOWER = 6, 2.0
"""Sigma may be 0 if log sigma has a standard error above 1 / `VAGUE`. Its reference is
then lowered so far, which leaves under a fiftieth of the error."""
EXACT = 1e-9
"""Of the response's spread. A basis that spans the response leaves rounding errors of
this size or less, and no instrument measures to nine digits."""
SPARE = 0.1
"""Of the rows. With fewer to spare, the terms may be meant to meet every row."""


def fit_unless_exact(mode: Sequence[Approximation]) -> None:
    """The likelihood has no bound if σ can reach 0 with rows to spare. Coefficients and
    group intercepts were checked with the model. Other terms show it only in a fit,
    whose system may become singular on the way."""
    try:
        fit(mode)
    except np.linalg.LinAlgError:
        refuse_exact_fit(mode)
        raise
    refuse_exact_fit(mode)


def refuse_exact_fit(mode: Sequence[Approximation]) -> None:
    for fitted in mode:
        if (name := _vanishing(fitted)) and _has_spare_rows(fitted):
            raise InputError(
                f"The terms give the response exactly, so {name} has no proper "
                "posterior. Is the response the same in all rows of a place or a "
                "group? Then fit one row for each."
            )


def _vanishing(fitted: Approximation) -> str | None:
    """The name of its σ, if that is free to near 0 and the residuals are all 0."""
    number, place = fitted.slots[0]
    observation = fitted.expander.likelihoods[number].observation
    if (
        place
        or not (observation.family.residual and fitted.structure.size)
        or not (observation.fixed and observation.fixed[0].name in ("sigma", "b"))
        or observation.prior_only
        or any(observation.censored)
        or fitted.bounds[fitted.constants[number][0], 0] > -np.inf
    ):
        return None
    residuals = np.abs(fitted.expander.etas[number, 0])
    exact = fitted.across.every(residuals.max() < EXACT * fitted.predicted.spread)
    return observation.fixed[0].name if exact else None


def _has_spare_rows(fitted: Approximation) -> bool:
    """While σ falls, the spreads lag behind the curvatures, and the leverage swings by
    a factor of ten. It is right after two turns with the hyperparameters held."""
    (held,) = fork([fitted])
    held.hold = Hold(2, range(len(held.hyper)))
    try:
        fit([held], 2)
    except np.linalg.LinAlgError:
        return True
    return held.mean_leverage < 1 - SPARE


def towards_no_noise(mode: Sequence[Approximation]) -> None:
    """Lower the reference's sigma, if a field can take all the noise and has no basis
    that is exact for every rho. Its means then err in proportion to the reference's σ²,
    which would keep chains from the tail in which σ nears 0."""
    fitted = mode[0]
    data = fitted.expander.likelihoods[0]
    penalties = (each.penalty for each in fitted.submodel.effects.values())
    if not (
        data.observation.family.normal
        and 0 in fitted.constants
        and any(p and p.root is None and not p.markov for p in penalties)
        and (1 - fitted.mean_leverage) * np.sqrt(2 * data.summary[1].sum()) < VAGUE
    ):
        return
    places = fitted.constants[0][:1].tolist()
    fitted.set_hyper(places, fitted.hyper[places] - LOWER)
    for _ in range(3):
        fitted.hold = Hold(1, places)
        take_turns(mode)
