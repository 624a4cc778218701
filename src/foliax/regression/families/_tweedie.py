"""y is a Poisson number of gamma amounts, with mean μ = exp(η) and variance φ μᵖ.

For the power p between 1 and 2, the number has the mean λ = μ²⁻ᵖ / φ (2 − p), and each
amount has the shape a = (2 − p) / (p − 1) and the scale s = φ (p − 1) μᵖ⁻¹. So

    P(0) = exp(−λ),    f(y) = exp(−λ − y / s) Σⱼ zʲ / (j! Γ(ja) y),

where z = λ (y / s)ᵃ does not depend on μ (Dunn and Smyth 2005).
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, is_jax, log_sum_exp, xp
from foliax._elementary import exp
from foliax.errors import InputError
from foliax.regression._special import log_gamma
from foliax.regression.data import AllReduce, Response
from foliax.regression.data._chunks import chunks
from foliax.regression.families._family import (
    Auxiliary,
    Requirement,
    ResponseFamily,
    Statistic,
)
from foliax.regression.families._poisson import MAX_RATE
from foliax.regression.terms import Events

NODES, REACH = 40, 6.5
"""The series is summed at so many j, over so many sds to either side of its largest
term. They are consecutive until its terms are smooth enough for the trapezoid rule."""
CHUNK = 512
"""The terms of so many sums fit the cache."""


@dataclass(frozen=True)
class Tweedie(ResponseFamily):
    unit: float = field(default=1.0, compare=False)
    """The φ that gives a coefficient of variation of 1 at the mean, if p is 1.5."""

    name, links, row_work, normalised = "tweedie", ("log",), 400.0, 0
    parameters = Auxiliary("phi", plateau="low"), Auxiliary("power", "excess", "none")
    """Where p may be near 1 it has a long tail, which is short in log (p − 1)."""
    mixed = True

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        if not (mean := across.average(response.values, weights)):
            raise InputError(f"{response.name!r} is 0 in every row.")
        return replace(self, unit=math.sqrt(mean))

    def under(self, chosen: Mapping[str, priors.Prior]) -> Self:
        lower, upper = chosen["power"].bounds if "power" in chosen else (0, 0)
        if not (1 <= lower < 2 and 1 < upper <= 2):
            raise InputError(
                "The tweedie family's 'power' lies between 1 and 2. It takes a prior "
                "with such bounds, as Uniform(1.1, 1.9) and Constant(1.5) have, and no "
                "formula."
            )
        return self

    def has_density(self, y: Array) -> Array:
        return y > 0

    def requirements(self, response: Response) -> Iterator[Requirement]:
        yield response.values >= 0, "values of 0 or more", response.values

    def statistic(self, response: Response) -> Statistic:
        y = response.values
        return y, np.log(np.where(y > 0, y, y[y > 0].min(initial=1)))

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        (y, log_y), log_phi, p = statistic, auxiliary[0], 1 + xp.exp(auxiliary[1])
        number = exp((2 - p) * eta - log_phi) / (2 - p)
        amounts = y * exp((1 - p) * eta - log_phi) / (p - 1)
        log_peak = (2 - p) * log_y - log_phi - xp.log(2 - p)
        series = _log_series(log_peak, (2 - p) / (p - 1), y > 0) - log_y
        return xp.where(y > 0, series, 0) - number - amounts

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        phi, p = values
        number = np.exp((2 - p) * eta) / (phi * (2 - p))
        shape = random.poisson(np.minimum(number, MAX_RATE)) * (2 - p) / (p - 1)
        return random.gamma(shape, phi * (p - 1) * np.exp((p - 1) * eta))

    def events(self, response: Response, parameter: str | None) -> Events:
        return (response.values > 0,)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        """Nearer to 1 the density is a comb, which rounded responses would fit."""
        return priors.HalfCauchy(self.unit), priors.Uniform(1.01, 1.99)

    def start(self, scale: float) -> tuple[float, ...]:
        return self.unit, 1.5

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return -1.0, 0.0


def _log_series(log_peak: Array, shape: Array, needed: Array) -> Array:
    """NumPy's gamma function is slow, and all rows share a. So its values for the first
    j are looked up, in a table that costs at most a tenth of the terms."""
    if is_jax(log_peak, shape, needed):
        return _summed(log_peak, shape, partial(_log_gammas, shape=shape))
    every, which = np.ravel(shape), np.arange(np.size(shape)).reshape(np.shape(shape))
    log_peak, which, needed = np.broadcast_arrays(log_peak, which, needed)
    found, log_peak, which = np.zeros(needed.shape), log_peak[needed], which[needed]
    last = _ends(log_peak, every[which])[1]
    length = int(min(np.nanmax(last, initial=0) + NODES, 4 * len(last) / len(every)))
    table = _log_gammas(np.arange(length + 1), every[:, None])

    def looked_up(j: np.ndarray, own: np.ndarray) -> np.ndarray:
        beyond = ~(j[-1] <= length)
        places = np.fmin(j, length).astype(int) + own * (length + 1)
        values = table.take(places)
        values[:, beyond] = _log_gammas(j[:, beyond], every[own[beyond]])
        return values

    sums = [
        _summed(log_peak[at], every[which[at]], partial(looked_up, own=which[at]))
        for at in chunks(len(which), CHUNK)
    ]
    found[needed] = np.concatenate([[], *sums])
    return found


def _ends(log_peak: Array, shape: Array) -> tuple[Array, Array]:
    """The terms are largest near j = exp(`log_peak`), with variance j / (1 + a)."""
    peak = xp.exp(xp.minimum(log_peak, 40))
    reach = REACH * xp.sqrt(peak / (1 + shape)) + 2
    longer = REACH / (1 + shape)  # The upper tail is.
    return xp.maximum(xp.floor(peak - reach), 1), peak + reach + longer


def _summed(log_peak: Array, shape: Array, log_gammas: Callable[..., Array]) -> Array:
    log_z = (1 + shape) * log_peak + shape * xp.log(shape)
    first, last = _ends(log_peak, shape)
    step = xp.ceil((last - first) / (NODES - 1))
    j = first + step * np.arange(NODES).reshape(-1, *(1,) * log_z.ndim)
    return log_sum_exp(j * log_z - log_gammas(j)) + xp.log(step)


def _log_gammas(j: Array, shape: Array) -> Array:
    return log_gamma(j + 1) + log_gamma(j * shape)
