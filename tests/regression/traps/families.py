"""Traps for families with a shape, a shift or a lattice, and for nonlinear formulas."""

import numpy as np
from scipy import special, stats

from tests.regression.quadrature import (
    log_prior,
    log_prior_of_log,
    moments,
    stretched,
    weights,
)
from tests.regression.traps.trap import Trap, tabulate


def standard(values):
    return (values - values.mean()) / values.std()


def slant(random):
    """The likelihood is flat at a slant of 0, and may peak on both sides."""
    y = stats.skewnorm.rvs(random.choice([0, 2, 20]), size=30, random_state=random)
    y[:3] -= random.choice([0, 1.5])
    y = standard(y)

    def log_likelihood(mean, sd, alpha):
        shift = np.sqrt(2 / np.pi) * alpha / np.hypot(1, alpha)
        scale = sd / np.sqrt(1 - shift**2)
        scores = ((each - mean) / scale + shift for each in y)
        return sum(
            special.log_ndtr(alpha * z) - z**2 / 2 - np.log(scale) for z in scores
        )

    axes = {
        "Intercept": np.arange(-1, 1.1, 0.03),
        "log sigma": np.arange(-0.6, 0.9, 0.03),
    }
    axes["alpha"] = stretched([0], 2, -22, 22)[0]
    return Trap(
        "y ~ 1", {"y": y}, tabulate(axes, log_likelihood), {"family": "skew_normal"}
    )


def normal_or_exponential(random):
    """Either part of an ex-Gaussian may vanish. Without the normal, μ meets an edge."""
    y = random.normal(0, random.choice([0.02, 0.3, 3]), 25) + random.exponential(
        size=25
    )
    y = standard(y)

    def log_likelihood(mu, sigma, nu):
        return sum(
            special.log_ndtr((each - mu) / sigma - sigma / nu)
            + (sigma / nu) ** 2 / 2
            - (each - mu) / nu
            - np.log(nu)
            for each in y
        )

    sds = stretched([-0.3], 0.7, -11, 1.4)[0]
    axes = {"Intercept": stretched([y.min(), -0.5], 0.1, -4, 1.5)[0]}
    axes |= {"log sigma": sds, "log nu": sds}
    return Trap(
        "y ~ 1", {"y": y}, tabulate(axes, log_likelihood), {"family": "exgaussian"}
    )


def sharp_edge(random):
    """Many rounded rows of an exponential, so σ nears 0 and μ meets their least."""
    y = np.round(random.exponential(size=random.integers(100, 3000)), 1)
    values, counts = np.unique(y, return_counts=True)

    def log_likelihood(mu, sigma, nu):
        total = len(y) * ((sigma / nu) ** 2 / 2 - (y.mean() - mu) / nu - np.log(nu))
        pairs = zip(values[:6], counts, strict=False)  # For the others, Φ is 1.
        return total + sum(
            n * special.log_ndtr((each - mu) / sigma - sigma / nu) for each, n in pairs
        )

    axes = {"Intercept": np.arange(-40, 5, 0.05) / len(y)}
    axes["log sigma"] = np.arange(-10, 3.2, 0.1) - np.log(len(y))
    axes["log nu"] = np.log(y.mean()) + np.arange(-6, 6, 0.4) / np.sqrt(len(y))
    truth = tabulate(axes, log_likelihood)
    return Trap("y ~ 1", {"y": y}, truth, {"family": "exgaussian"})


def shift(random):
    """A lognormal's shift trades against its mean, and is drawn to the least row."""
    y = random.uniform(0.5, 5) + random.lognormal(0, random.uniform(0.2, 1.5), 20)

    def log_likelihood(mu, sigma, ndt):
        logs = (np.log(each - ndt) for each in y)
        return sum(stats.norm.logpdf(each, mu, sigma) - each for each in logs)

    axes = {
        "Intercept": np.arange(-4, 3.5, 0.012),
        "log sigma": np.arange(-4.5, 2.2, 0.12),
    }
    axes["ndt"] = y.min() * special.expit(np.arange(-10, 20, 0.2))
    options = {"family": "shifted_lognormal"}
    return Trap("y ~ 1", {"y": y}, tabulate(axes, log_likelihood), options)


def winding(random):
    """A few angles, through which several slopes wind."""
    x = random.uniform(0, 5, random.integers(6, 14))
    y = random.vonmises(random.uniform(-3, 3) * x, random.uniform(2, 10))

    def log_likelihood(slope, kappa):
        return sum(
            stats.vonmises.logpdf(y[i], kappa, slope * x[i]) for i in range(len(x))
        )

    axes = {"x": np.arange(-14, 14, 0.01), "log kappa": np.arange(-12, 7, 0.15)}
    options = {"family": "vonmises", "priors": {"x": "Normal(0, 3)"}}
    return Trap("y ~ 0 + x", {"y": y, "x": x}, tabulate(axes, log_likelihood), options)


def all_or_binomial(random):
    """Large trials that agree, beside small ones that are all or nothing."""
    n = np.repeat([400, 4], [10, random.integers(3, 14)])
    k = random.binomial(n, np.where(n > 4, 0.4, random.beta(0.2, 0.3, len(n))))

    def log_likelihood(logit, kappa):
        shapes = kappa * special.expit(logit), kappa * special.expit(-logit)
        return sum(
            stats.betabinom.logpmf(*row, *shapes) for row in zip(k, n, strict=True)
        )

    axes = {
        "Intercept": stretched([-0.4], 0.05, -3, 2)[0],
        "log kappa": np.arange(-3, 18, 0.15),
    }
    truth, options = tabulate(axes, log_likelihood), {"family": "beta_binomial"}
    return Trap("p(k, n) ~ 1", {"k": k, "n": n}, truth, options)


def logarithmic_counts(random):
    """Counts above a hurdle that allow alpha → 0, where only μ / alpha matters."""
    y = random.logseries(random.uniform(0.6, 0.97), 200) * (np.arange(200) >= 40)
    values, rows = np.unique(y[y > 0], return_counts=True)

    def log_likelihood(log_mean, alpha):
        count = stats.nbinom(alpha, alpha / (alpha + np.exp(log_mean)))
        total = sum(n * count.logpmf(k) for k, n in zip(values, rows, strict=True))
        return total - rows.sum() * np.log(-np.expm1(count.logpmf(0)))

    axes = {"Intercept": np.arange(-11, 4, 0.04), "log alpha": np.arange(-13, 3, 0.08)}
    options = {"family": "hurdle_negativebinomial"}
    return Trap("y ~ 1", {"y": y}, tabulate(axes, log_likelihood), options)


def lattice(random):
    """Amounts near multiples of a unit. A Tweedie of power near 1 has such peaks, at
    multiples of φ, so the unit and its fractions each give a mode."""
    shape, counts = 10 ** random.uniform(1, 2), random.poisson(1.5, 25)
    y = random.gamma(shape * counts) / shape
    j = np.arange(1, 70)

    def log_likelihood(log_mean, phi, power):
        a, mean = (2 - power) / (power - 1), np.exp(log_mean)
        total = -len(y) * mean ** (2 - power) / (2 - power) / phi
        total = total - y.sum() * mean ** (1 - power) / (power - 1) / phi
        ways = special.gammaln(j + 1) + special.gammaln(j * a[..., None])
        for each in y[y > 0]:
            rate = a * np.log(each / phi / (power - 1)) - np.log(phi * (2 - power))
            total = total + special.logsumexp(j * rate[..., None] - ways, -1)
        return total

    axes = {
        "Intercept": np.arange(-0.9, 1.5, 0.03),
        "log phi": np.arange(-2, 1.6, 0.012),
    }
    axes["power"] = 1.01 + 0.98 * special.expit(np.arange(-16, 3, 0.3))
    return Trap(
        "y ~ 1", {"y": y}, tabulate(axes, log_likelihood), {"family": "tweedie"}
    )


def frequency(random):
    """A sine through a few rows, which several frequencies fit."""
    x = random.uniform(0, 8, random.integers(8, 16))
    y = random.normal(np.sin(random.uniform(1, 5) * x), random.uniform(0.3, 0.8))

    def log_likelihood(size, speed, sigma):
        squares = sum(
            (b - size * np.sin(speed * a)) ** 2 for a, b in zip(x, y, strict=True)
        )
        return -squares / sigma**2 / 2 - len(x) * np.log(sigma)

    axes = {"log size_Intercept": np.arange(-2.5, 2, 0.06)}
    axes["speed_Intercept"] = np.r_[1e-5, np.arange(2e-5, 5.99999, 0.004), 5.99999, 6]
    axes["log sigma"] = np.arange(-3, 1.6, 0.12)
    priors = {"size_Intercept": "LogNormal(0, 0.5)", "speed_Intercept": "Uniform(0, 6)"}
    formula = "y ~ size * sin(speed * x); size ~ 1; speed ~ 1"
    truth = tabulate(axes, log_likelihood)
    return Trap(formula, {"x": x, "y": y}, truth, {"priors": priors})


def power_law(random):
    """x is far from 1, so the scale follows the power along a thin, curved ridge."""
    x = random.uniform(10, 1000) * random.uniform(0.8, 1.2, random.integers(20, 300))
    y = (x / x.mean()) ** random.uniform(-3, 3) + random.normal(0, 0.1, len(x))
    y *= x.mean()
    prior = str(random.choice(["LogNormal(0, 15)", "Normal(0, 1e12)"]))
    given = {"scale_Intercept": prior, "power_Intercept": "Normal(0, 5)"}

    def truth(priors):
        power, standard, log_sigma = np.ix_(
            np.arange(-7, 6, 0.01), np.arange(-7, 7, 0.4), np.arange(-1, 1, 0.03)
        )
        curves, log_sigma = x ** power[..., None], log_sigma + np.log(0.1 * x.mean())
        square, sigma = (curves**2).sum(-1), np.exp(log_sigma)
        best, step = curves @ y / square, sigma / np.sqrt(square)
        scale = np.maximum(best + step * standard, 1e-300)
        squares = (y @ y - best**2 * square) / sigma**2 + standard**2
        log_p = np.log(step) - squares / 2 - len(x) * log_sigma
        log_p = log_p + log_prior(priors["scale_Intercept"], scale)
        log_p = log_p + log_prior(priors["power_Intercept"], power)
        mass = weights(log_p + log_prior_of_log(priors["sigma"], log_sigma))
        found = {"log scale_Intercept": np.log(scale), "log sigma": log_sigma}
        found["power_Intercept"] = power
        return {key: moments(mass, values) for key, values in found.items()}

    formula = "y ~ scale * x**power; scale ~ 1; power ~ 1"
    return Trap(formula, {"x": x, "y": y}, truth, {"priors": given})


KINDS = (
    *(slant, normal_or_exponential, shift, winding, all_or_binomial),
    *(logarithmic_counts, lattice, frequency, sharp_edge, power_law),
)
