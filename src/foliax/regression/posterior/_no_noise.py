"""What to do where the terms can take all the noise, so that σ nears 0."""

from collections.abc import Sequence

import numpy as np

from foliax.errors import InputError
from foliax.regression.posterior._approximation import Approximation, Hold
from foliax.regression.posterior._fitting import take_turns

VAGUE, LOWER = 6, 2.0
"""Sigma may be 0 if log sigma has a standard error above 1 / `VAGUE`. Its reference is
then lowered so far, which leaves under a fiftieth of the error."""
EXACT = 1e-9
"""Of the response's spread. A basis that spans the response leaves rounding errors of
this size or less, and no instrument measures to nine digits."""
SPARE = 0.1
"""Of the rows. With fewer to spare, the terms may be meant to meet every row."""


def refuse_exact_fit(fitted: Approximation) -> None:
    """The likelihood has no bound if σ can reach 0 with rows to spare. Coefficients and
    group intercepts were checked with the model. Other terms show it only in a fit."""
    observation = fitted.expander.likelihoods[0].observation
    if (
        not (observation.family.residual and fitted.structure.size)
        or not (observation.fixed and observation.fixed[0].name in ("sigma", "b"))
        or observation.prior_only
        or any(observation.censored)
        or fitted.bounds[fitted.constants[0][0], 0] > -np.inf
    ):
        return
    residuals = np.abs(fitted.expander.etas[0, 0])
    exact = fitted.across.every(residuals.max() < EXACT * fitted.predicted.spread)
    if exact and fitted.mean_leverage < 1 - SPARE:
        raise InputError(
            f"The terms give the response exactly, so {observation.fixed[0].name} has "
            "no proper posterior. Is the response the same in all rows of a place or a "
            "group? Then fit one row for each."
        )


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
