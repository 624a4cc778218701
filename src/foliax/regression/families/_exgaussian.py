"""y is N(η, σ²) plus an exponential with mean ν, as in Bambi. So its mean is η + ν."""

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax import priors
from foliax._arrays import Array, xp
from foliax.regression._special import log_tilted_tail, normal_tails
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._gaussian import SIGMA, Gaussian
from foliax.regression.families._links import Tails, log_complement


class ExGaussian(Gaussian):
    name, parameters = "exgaussian", (SIGMA, Auxiliary("nu", plateau="low"))
    affine, drifts, row_work, tail_work = True, True, 25.0, 50.0
    single_peaked, sharpens = ("nu",), True

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        log_sigma, log_nu = auxiliary
        return log_tilted_tail(-eta * xp.exp(-log_sigma), xp.exp(log_sigma - log_nu))

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return -auxiliary[1]

    def constant(self, response: Response) -> Array | float:
        return 0.0

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        """The exponential moves ν times the density from below the end to above it."""
        below, above = normal_tails((end - eta) * xp.exp(-auxiliary[0]))
        moved = self.kernel((), eta - end, auxiliary)
        return below + log_complement(moved - below), xp.logaddexp(above, moved)

    def mean(self, eta: Array, *values: Array) -> Array:
        return eta + values[1]

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        sigma, nu = values
        return random.normal(eta, sigma) + nu * random.standard_exponential(eta.shape)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return (priors.Exponential(1 / scale),) * 2

    def start(self, scale: float) -> tuple[float, ...]:
        return 0.7 * scale, 0.7 * scale  # Each has half of the variance.

    def drift(self, y: Array, auxiliary: Array) -> tuple[Array, Array]:
        return -xp.exp(auxiliary[1]), 0 * auxiliary[1]

    def drift_share(self, auxiliary: Array) -> Array:
        """If ν ≪ σ the data fix the mean η + ν. If ν ≫ σ they fix the edge η, which
        follows only about σ / ν of a change in ν."""
        return (1 + (xp.exp(auxiliary[1] - auxiliary[0]) / 2) ** 4) ** -0.25

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        """The information is 1 / σ² if ν is small, and about 1 / σν if it is large."""
        share = float(np.mean(special.expit(2 * (auxiliary[1] - auxiliary[0]))))
        return share - 2, -(share**3)
