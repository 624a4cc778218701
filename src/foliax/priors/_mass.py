"""How much of a prior lies where, and what its `log_kernel` integrates to."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import special

from foliax.errors import InputError
from foliax.priors import _numbers as kinds
from foliax.priors._area import log_area
from foliax.priors._prior import Prior
from foliax.priors._restricted import Constant, Truncated, Uniform

RANGES = {
    "identity": (-math.inf, math.inf),
    "log": (0.0, math.inf),
    "logit": (0.0, 1.0),
    "excess": (1.0, math.inf),
    "stretched": (-1.0, 1.0),
}
"""Of a parameter, by the link on whose scale it is sampled. The last two are the log of
x − 1, and the logit of (1 + x) / 2."""
STEPS, POINTS = 50, 2**17
"""Of a grid: to one scale of a prior, and in all. Cusps and Cauchy tails then cost a
convolution under 0.1%."""


def log_mass(prior: Prior, link: str = "identity") -> float:
    """log ∫ exp(log_kernel), over the prior's limits and the link's range. A stretched
    parameter x is measured as (1 + x) / 2.

    A `Constant` has no integral, and gives the Jacobian of the link at its value.
    """
    ends = np.clip(prior.limits, *RANGES[link])
    ends = (1 + ends) / 2 if link == "stretched" else ends
    base = prior.base
    if isinstance(base, Constant):
        x = ends[0]
        return math.log(
            {"identity": 1, "log": x, "excess": x - 1}.get(link, x * (1 - x))
        )
    if base.level or isinstance(base, Uniform):
        return math.log(np.ptp(ends.clip(0) if base.positive else ends))
    ends = ends.clip(*base.bounds)
    if not base.built_in:
        return _log_own_mass(base, ends, link != "identity" and base.support == "unit")
    if tuple(ends) == base.bounds:
        return base.log_integral
    below, above = tails(base, ends)
    share = np.ptp(below if below[0] < 0.5 else above)  # In the smaller tail.
    return base.log_integral + float(np.log(share))


def log_scales_mass(priors: Iterable[Prior]) -> float:
    """Of positive parameters."""
    return sum(log_mass(prior, "log") for prior in priors)


def log_lkj_mass(prior: Prior, sizes: Iterable[int]) -> float:
    """Of correlation matrices of those sizes. Among k variables, each of the k − j − 1
    partial correlations given j others has B(½, η + (k − j − 2) / 2)."""
    if not prior.built_in:
        raise InputError(f"The evidence cannot normalise your own prior {prior}.")
    later = np.concatenate([np.arange(1, size) for size in sizes])
    return float(later @ special.betaln(0.5, prior.arguments["eta"] + (later - 1) / 2))


def log_centred_mass(prior: Prior, count: int) -> float:
    """log ∫ δ(x̄) Π exp(log_kernel(xᵢ)), over so many numbers with the mean x̄. It is a
    convolution, on a grid."""
    given = prior.arguments
    if prior.flat:
        return math.inf
    if prior.built_in:
        step = given.get("sigma", given.get("b", 1.0)) / STEPS
        x = step * np.fft.fftfreq(POINTS, 1 / POINTS)
        heights = np.exp(prior.log_kernel(x, **given) - prior.log_integral) * step
        share = np.mean(np.fft.fft(heights) ** count).real
        if share > 1e-10:  # Rounding is about 1e-16.
            return math.log(count * share / step) + count * prior.log_integral
    raise InputError(
        f"The evidence cannot normalise {prior} for departures that add up to 0. Give "
        "them a built-in prior that is centred on 0."
    )


def log_dirichlet_mass(alpha: np.ndarray, sizes: Iterable[int]) -> float:
    """Σ log B(α), over runs of so many shares."""
    runs = np.split(np.ravel(alpha), np.cumsum(list(sizes))[:-1])
    return sum(special.gammaln(a).sum() - special.gammaln(a.sum()) for a in runs)


def _log_own_mass(prior: Prior, ends: np.ndarray, of_logit: bool) -> float:
    def kernel(x: np.ndarray) -> np.ndarray:
        x = special.logit(x) if of_logit else x
        with jax.enable_x64():  # Users write their own priors in JAX.
            found = prior.log_kernel(jax.numpy.asarray(x), *prior.arguments.values())
            return np.asarray(found)

    if math.isnan(found := log_area(kernel, *ends, near=prior.typical)):
        raise InputError(
            f"The evidence needs the integral of your own prior {prior}, but that is "
            "infinite, or its density is too rough for quadrature."
        )
    return found


def tails(prior: Any, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The prior's mass below and above, or halves if it is flat or of another kind."""
    if isinstance(prior, Truncated) and prior.support != "unit":
        (below, above), (low, high) = (
            tails(prior.base, np.array(a)) for a in (x, prior.bounds)
        )
        if low[0] < 0.5:  # Differences are taken in the smaller tail.
            parts = below - low[0], low[1] - below
        else:
            parts = high[0] - above, above - high[1]
        below, above = np.maximum(parts, 1e-300)
        return below / (below + above), above / (below + above)
    if isinstance(prior, kinds.LogNormal):
        return tails(kinds.Normal(**prior.arguments), np.log(x + 1e-300))
    if isinstance(prior, kinds.InverseGamma):
        above, below = tails(kinds.Gamma(**prior.arguments), 1 / (x + 1e-300))
        return below, above
    if isinstance(prior, Uniform):
        below = np.interp(x, prior.bounds, [0, 1])
        return below, 1 - below
    if isinstance(prior, kinds.Beta):
        shapes = prior.alpha, prior.beta
        return special.betainc(*shapes, x), special.betaincc(*shapes, x)
    given = prior.arguments
    if isinstance(prior, kinds.Gamma | kinds.Exponential):
        at = given.get("alpha", 1), given.get("beta", given.get("lam")) * x
        return special.gammainc(*at), special.gammaincc(*at)
    z = (x - given.get("mu", 0)) / given.get("sigma", given.get("b", 1))
    match prior:
        case kinds.Normal() | kinds.HalfNormal():
            cdf = special.ndtr
        case kinds.StudentT() | kinds.HalfStudentT():
            cdf = partial(special.stdtr, prior.nu)
        case kinds.Cauchy() | kinds.HalfCauchy():
            cdf = partial(special.stdtr, 1)
        case kinds.Laplace():
            tail = np.exp(-np.abs(z)) / 2
            return np.where(z < 0, tail, 1 - tail), np.where(z < 0, 1 - tail, tail)
        case _:
            return np.full_like(x, 0.5), np.full_like(x, 0.5)
    return (2 * cdf(z) - 1, 2 * cdf(-z)) if prior.positive else (cdf(z), cdf(-z))
