"""A regression's posterior density as a textbook gives it, in SciPy and dense algebra.

`at` holds one draw: an array for each variable of the trace.
"""

import re

import numpy as np
from scipy import special, stats

from foliax import priors
from tests.regression.simulate import MEANS
from tests.regression.terms.twins import prefix, twin

INVERSES = {"identity": lambda eta: eta, "log": np.exp, **MEANS}
INVERSES |= {"inverse": np.reciprocal, "inverse_squared": lambda eta: eta**-0.5}
PRIORS = {
    "Normal": stats.norm,
    "StudentT": stats.t,
    "Cauchy": stats.cauchy,
    "Laplace": stats.laplace,
    "Flat": lambda: stats.uniform(-1e9, 2e9),
    "HalfFlat": lambda: stats.uniform(0, 1e9),
    "HalfNormal": lambda sigma: stats.halfnorm(0, sigma),
    "HalfStudentT": lambda nu, sigma: stats.t(nu, 0, sigma),
    "HalfCauchy": lambda sigma: stats.halfcauchy(0, sigma),
    "Exponential": lambda lam: stats.expon(0, 1 / lam),
    "Gamma": lambda alpha, beta: stats.gamma(alpha, 0, 1 / beta),
    "Beta": stats.beta,
    "InverseGamma": lambda alpha, beta: stats.invgamma(alpha, 0, beta),
    "LogNormal": lambda mu, sigma: stats.lognorm(sigma, 0, np.exp(mu)),
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
}
PARAMETERS = [
    *("sigma", "nu", "alpha", "kappa", "phi", "b", "lam", "ndt", "power", "width"),
    *("psi", "zi", "zoi", "coi"),
]


class _VonMises:
    """From −π to π."""

    def __init__(self, kappa, mean):
        self.whole = stats.vonmises(kappa, mean)
        self.pdf = self.whole.pdf

    def cdf(self, y):
        return self.whole.cdf(y.clip(-np.pi)) - self.whole.cdf(-np.pi)

    def sf(self, y):
        return 1 - self.cdf(y)


class _Tweedie:
    """A Poisson mixture of gammas, term by term."""

    def __init__(self, mean, phi, power):
        counts = np.arange(1, 400)[:, None]
        number = stats.poisson(mean ** (2 - power) / phi / (2 - power))
        self.zero, self.shares = number.pmf(0), number.pmf(counts)
        scale = phi * (power - 1) * mean ** (power - 1)
        self.amounts = stats.gamma(counts * (2 - power) / (power - 1), 0, scale)

    def pdf(self, y):
        density = (self.shares * self.amounts.pdf(y + (y == 0))).sum(0)
        return np.where(y > 0, density, self.zero)

    def cdf(self, y):
        return (y >= 0) * self.zero + (self.shares * self.amounts.cdf(y)).sum(0)

    def sf(self, y):
        return 1 - self.cdf(y)


def law(family, mean, response, at):
    """SciPy's distribution, of the count's part if the family adds zeros."""
    match re.sub("zero_(one_)?inflated_|hurdle_", "", family):
        case "skew_normal":
            centre, variance = stats.skewnorm.stats(at["alpha"])
            scale = at["sigma"] / np.sqrt(variance)
            return stats.skewnorm(at["alpha"], mean - scale * centre, scale)
        case "exgaussian":
            return stats.exponnorm(at["nu"] / at["sigma"], mean, at["sigma"])
        case "laplace":
            return stats.laplace(mean, at["b"])
        case "asymmetriclaplace":
            return stats.laplace_asymmetric(at["kappa"], mean, 1 / at["b"])
        case "vonmises":
            return _VonMises(at["kappa"], mean)
        case "exponential":
            return stats.expon(0, mean)
        case "wald":
            return stats.invgauss(mean / at["lam"], 0, at["lam"])
        case "shifted_lognormal":
            return stats.lognorm(at["sigma"], at["ndt"], np.exp(mean))
        case "tweedie":
            return _Tweedie(mean, at["phi"], at["power"])
        case "beta_binomial":
            shapes = mean * at["kappa"], (1 - mean) * at["kappa"]
            return stats.betabinom(response.trials, *shapes)
        case "gaussian":
            return stats.norm(mean, at.get("sigma", response.standard_errors))
        case "t":
            return stats.t(at["nu"], mean, at["sigma"])
        case "lognormal":
            return stats.lognorm(at["sigma"], 0, np.exp(mean))
        case "gamma":
            return stats.gamma(at["alpha"], 0, mean / at["alpha"])
        case "weibull":
            scale = mean / special.gamma(1 + 1 / at["alpha"])
            return stats.weibull_min(at["alpha"], 0, scale)
        case "beta":
            kappa = at["kappa" if family == "beta" else "phi"]
            return stats.beta(mean * kappa, (1 - mean) * kappa)
        case "bernoulli":
            return stats.bernoulli(mean)
        case "binomial":
            return stats.binom(response.trials, mean)
        case "poisson":
            return stats.poisson(mean)
        case "negativebinomial":
            return stats.nbinom(at["alpha"], at["alpha"] / (at["alpha"] + mean))
        case "logistic":
            return stats.logistic(mean, at["width"])


def chances(family, link, eta, at):
    """(labels, rows)"""
    if family == "categorical":
        return special.softmax(np.vstack([0 * eta[0], eta]), axis=0)
    return np.exp(ordinal(family, link, at["threshold"][:, None] - eta))


def ordinal(family, link, a):
    """The labels' log probabilities, from (threshold, row) distances."""
    law = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}[
        link
    ]
    labels, zero = range(len(a) + 1), np.zeros((1, a.shape[1]))
    if family == "cumulative":
        ends = np.vstack([zero - np.inf, np.maximum.accumulate(a), zero + np.inf])
        low, high = ends[:-1], ends[1:]
        tails = [law.logcdf(high), law.logcdf(low)], [law.logsf(low), law.logsf(high)]
        larger, smaller = np.where(low < 0, *tails)
        with np.errstate(divide="ignore"):
            return larger + np.log(-np.expm1(smaller - larger))
    down, up = (
        (law.logcdf(a), law.logsf(a))
        if family == "sratio"
        else (law.logsf(-a), law.logcdf(-a))
    )
    if family == "acat":
        return special.log_softmax([(up - down)[:k].sum(0) for k in labels], axis=0)
    return np.array([up[:k].sum(0) + down[k : k + 1].sum(0) for k in labels])


def log_likelihood(family, link, response, eta, at):
    y = response.values
    if family in ("categorical", "cumulative", "sratio", "cratio", "acat"):
        return np.log(chances(family, link, eta, at)[y.astype(int), np.arange(len(y))])
    one = law(family, INVERSES[link](eta), response, at)
    counts = hasattr(one, "pmf")
    density = one.pmf(y) if counts else one.pdf(y)
    if family.startswith("hurdle"):
        density = np.where(y > 0, density, 0) / one.sf(0)
    atoms = {0: 1 - at["psi"]} if "psi" in at else {0: at.get("zi", 0)}
    if "zoi" in at:
        atoms = {0: at["zoi"] * (1 - at["coi"]), 1: at["zoi"] * at["coi"]}
    if family.endswith("inflated_beta"):
        density = np.where((y > 0) & (y < 1), density, 0)
    rest = 1 - sum(atoms.values())
    density = rest * density + sum(p * (y == k) for k, p in atoms.items())

    def mass(ends):
        lower = ends[:, 0] - counts
        low = one.cdf(lower) < 0.5
        within = (p * (ends[:, 0] <= k) * (k <= ends[:, 1]) for k, p in atoms.items())
        return sum(within) + rest * np.where(
            low,
            one.cdf(ends[:, 1]) - one.cdf(lower),
            one.sf(lower) - one.sf(ends[:, 1]),
        )

    if (ends := response.interval) is not None:
        density = np.where(ends[:, 0] == ends[:, 1], density, mass(ends))
    return np.log(
        density if response.bounds is None else density / mass(response.bounds)
    )


def log_posterior(model, design, centred, at):
    chosen = model.priors
    if model.family == "categorical":
        classes = range(len(design.response.labels) - 1)
        each = [{name: a[..., i] for name, a in at.items()} for i in classes]
        total = sum(_terms(design, chosen, centred, a) for a in each)
        eta = np.array([predictors(design, a)["mu"] for a in each])
    else:
        total, etas = _terms(design, chosen, centred, at), predictors(design, at)
        eta = etas.pop("mu")
        at = at | {k: INVERSES[_link(model.family, k)](v) for k, v in etas.items()}
    for name in PARAMETERS:
        total += _prior(chosen[name], at[name]) if name in chosen else 0
    rows = log_likelihood(model.family, model.link, design.response, eta, at)
    return total + design.weights @ rows


def _link(family, parameter):
    if (family, parameter) == ("skew_normal", "alpha"):
        return "identity"
    return "logit" if parameter in ("psi", "zi", "zoi", "coi") else "log"


def predictors(design, at):
    found = {}
    for name, predictor in design.predictors.items():
        added = (twin(term, lambda *_: 0, at)[2][name] for term in predictor.effects)
        found[name] = (
            predictor.offset
            + predictor.matrix @ _coefficients(predictor, name, at)
            + sum(added)
        )
    return found


def _coefficients(predictor, name, at):
    values = (at.get(prefix(name) + term.name, 0.0) for term in predictor.terms)
    return np.hstack([[], *values])


def _terms(design, chosen, centred, at):
    """The log prior of all but the family's parameters."""
    total = sum(
        _population(design, name, chosen, centred, at) for name in design.predictors
    )
    for term in design.all_terms:
        if term.section != "population":
            more, normals, _ = twin(term, lambda k, x: _prior(chosen[k], x), at)
            for effects, covariance in normals:
                more += stats.multivariate_normal(
                    cov=covariance, allow_singular=True
                ).logpdf(effects)
            total += more
    return total


def _prior(prior, value):
    if isinstance(prior, priors.LKJ):
        return (prior.eta - 1) * np.linalg.slogdet(value)[1]
    return PRIORS[type(prior).__name__](*prior.arguments.values()).logpdf(value).sum()


def _population(design, own, chosen, centred, at):
    predictor, start = design.predictors[own], prefix(own)
    names = [name for term in predictor.terms for name in term.column_names]
    values = _coefficients(predictor, own, at)
    chosen, at = (
        {k.removeprefix(start): v for k, v in d.items() if k.startswith(start)}
        for d in (chosen, at)
    )
    means = np.average(predictor.matrix, 0, design.weights)
    on_prior_scale = dict(zip(names, values, strict=True))
    if centred and "Intercept" in names:
        on_prior_scale["Intercept"] = means @ values
    total = 0
    if "threshold" in at:
        total = _prior(
            chosen["threshold"], at["threshold"] - on_prior_scale.pop("Intercept")
        )
    shrunk = [isinstance(chosen.get(name), priors.Horseshoe) for name in names]
    for name, value in on_prior_scale.items():
        total += 0 if shrunk[names.index(name)] else _prior(chosen[name], value)
    if any(shrunk):
        sds = np.sqrt(np.average((predictor.matrix - means) ** 2, 0, design.weights))
        prior = chosen[names[shrunk.index(True)]]
        total += _horseshoe(prior, (values * sds)[shrunk], design.weights.sum(), at)
    return total


def _horseshoe(prior, values, rows, at):
    """Under the log link."""
    tau, slab, local = (at[f"horseshoe_{name}"] for name in ("tau", "slab", "lambda"))
    sds = slab * tau * local / np.hypot(slab, tau * local)
    square = stats.invgamma(
        prior.slab_nu / 2, 0, prior.slab_nu * prior.slab_sigma**2 / 2
    )
    return (
        stats.norm(0, sds).logpdf(values).sum()
        + stats.halfcauchy.logpdf(local).sum()
        + stats.halfcauchy(0, prior.share / (1 - prior.share) / rows**0.5).logpdf(tau)
        + square.logpdf(slab**2)
        + np.log(slab)
    )
