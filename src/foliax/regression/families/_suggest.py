"""The families that would fit a response, for an error's message."""

import numpy as np

from foliax.regression.data import Response
from foliax.regression.families._family import is_count


def suggest_family(response: Response) -> str:
    """
    >>> suggest_family(Response("y", np.array([0, 0.3, 7.5])))
    'For zeros and positive amounts, use hurdle_gamma, hurdle_lognormal or tweedie.'
    """
    what, families = _describe(response)
    return f"For {what}, use {families}."


def _describe(response: Response) -> tuple[str, str]:
    y, trials = response.values, response.trials
    if response.parts is not None:
        if is_count(response.parts).all():
            return "counts", "multinomial"
        if (response.parts > 0).all():
            return "amounts", "dirichlet, with each divided by its row's total"
        return "shares with zeros", "zero_one_inflated_beta, on each column"
    if trials is not None:
        if is_count(y).all() and (trials > 0).all():
            return "counts with an exposure", "poisson with offset(log(exposure))"
        if (trials > 0).all():
            what, families = _describe(Response(response.name, y / trials))
            return f"the ratio of the two, which has {what}", families
    zeros, ones = (y == 0).any(), (y == 1).any()
    if np.isin(y, (0, 1)).all():
        return "zeros and ones", "bernoulli"
    if is_count(y).all():
        return "counts", "poisson or negativebinomial, and for grades cumulative"
    if (y < 0).any():
        return "numbers of either sign", "gaussian, t or skew_normal"
    if (y <= 1).all():
        if ones:
            return "shares that reach 1", "zero_one_inflated_beta"
        return (
            ("shares with zeros", "zero_inflated_beta") if zeros else ("shares", "beta")
        )
    if zeros:
        return "zeros and positive amounts", "hurdle_gamma, hurdle_lognormal or tweedie"
    return "positive amounts", "gamma or lognormal"
