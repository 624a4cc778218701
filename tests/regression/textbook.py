"""A regression's posterior density as a textbook gives it, in SciPy and dense algebra.

`at` holds one draw: an array for each variable of the trace.
"""

import numpy as np
from scipy import linalg, special, stats
from scipy.sparse.csgraph import connected_components

from foliax import priors
from tests.regression.simulate import MEANS

INVERSES = {"identity": lambda eta: eta, "log": np.exp, **MEANS}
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
}


def law(family, mean, response, at):
    """SciPy's distribution, of the count's part if the family adds zeros."""
    match family.removeprefix("zero_inflated_").removeprefix("hurdle_"):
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
            return stats.beta(mean * at["kappa"], (1 - mean) * at["kappa"])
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
    below = INVERSES[link](at["threshold"][:, None] - eta)
    return np.diff(below, axis=0, prepend=0, append=1)


def log_likelihood(family, link, response, eta, at):
    y = response.values
    if family in ("categorical", "cumulative"):
        return np.log(chances(family, link, eta, at)[y.astype(int), np.arange(len(y))])
    one = law(family, INVERSES[link](eta), response, at)
    counts = hasattr(one, "pmf")
    density = one.pmf(y) if counts else one.pdf(y)
    if family.startswith("hurdle"):
        density = density * (y > 0) / one.sf(0)
    if "psi" in at:
        density = at["psi"] * density + (1 - at["psi"]) * (y == 0)

    def mass(ends):
        lower = ends[:, 0] - counts
        low = one.cdf(lower) < 0.5
        return np.where(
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
    chosen, total = model.priors, 0
    if model.family == "categorical":
        classes = range(len(design.response.labels) - 1)
        each = [{name: a[..., i] for name, a in at.items()} for i in classes]
        totals, eta = zip(
            *(_part(design, design, chosen, centred, a) for a in each), strict=True
        )
        total, eta = sum(totals), np.array(eta)
    else:
        total, eta = _part(design, design, chosen, centred, at)
    for name in ("sigma", "nu", "alpha", "kappa", "psi", "width"):
        total += _prior(chosen[name], at[name]) if name in chosen else 0
    for name, predictor in design.others.items():
        own = [
            {
                k.removeprefix(f"{name}_"): v
                for k, v in d.items()
                if k.startswith(f"{name}_")
            }
            for d in (chosen, at)
        ]
        more, value = _part(design, predictor, own[0], centred, own[1])
        total, at = (
            total + more,
            at | {name: INVERSES["logit" if name == "psi" else "log"](value)},
        )
    rows = log_likelihood(model.family, model.link, design.response, eta, at)
    return total + design.weights @ rows


def _prior(prior, value):
    return PRIORS[type(prior).__name__](*prior.arguments.values()).logpdf(value).sum()


def _part(design, predictor, chosen, centred, at):
    """One predictor's log prior and value."""
    names = [name for term in predictor.terms for name in term.column_names]
    values = np.hstack([[], *(at.get(term.name, 0.0) for term in predictor.terms)])
    eta = predictor.offset + predictor.matrix @ values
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
    for group in predictor.groups:
        more, effects = _group(group, chosen, at)
        total, eta = total + more, eta + (effects[group.index] * group.matrix).sum(1)
    for field in predictor.fields:
        total, eta = (
            total + _field(field, chosen, at),
            eta + at[field.name][field.index],
        )
    for smooth in predictor.smooths:
        sd, u = at[f"{smooth.name}_sigma"], at[smooth.name]
        total += _prior(chosen[f"{smooth.name}_sigma"], sd)
        total, eta = total + stats.norm(0, sd).logpdf(u).sum(), eta + smooth.matrix @ u
    return total, eta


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


def _group(group, chosen, at):
    g, names = group.factor, [term.name for term in group.terms]
    sds = np.hstack([at[f"{name}|{g}_sigma"] for name in names])
    effects = np.vstack([at[f"{name}|{g}"] for name in names]).T
    keys = [
        f"{term.name}|{g}_sigma{column.removeprefix(term.name)}"
        for term in group.terms
        for column in term.column_names
    ]
    total = sum(_prior(chosen[key], sd) for key, sd in zip(keys, sds, strict=True))
    correlation = np.eye(len(sds))
    if group.correlated:
        correlation[np.triu_indices(len(sds), 1)] = at[f"{g}_cor"]
        correlation += np.triu(correlation, 1).T
        total += (chosen[f"{g}_cor"].eta - 1) * np.linalg.slogdet(correlation)[1]
    normal = stats.multivariate_normal(cov=correlation * np.outer(sds, sds))
    return total + normal.logpdf(effects).sum(), effects


def _field(field, chosen, at):
    size, name = len(field.levels), field.name
    sd, rho, effects = at[f"{name}_sigma"], at.get(f"{name}_rho"), at[name]
    total = _prior(chosen[f"{name}_sigma"], sd)
    if rho is not None:
        total += _prior(
            chosen[f"{name}_rho"], (1 + rho) / 2 if field.kind == "ar1" else rho
        )
    near = np.zeros((size, size))
    near[*field.edges.T] = near[*field.edges.T[::-1]] = 1
    own = np.diag(np.maximum(near.sum(0), 1))
    covariance = linalg.pinvh(own - near)
    match field.kind:
        case "car":
            covariance = np.linalg.inv(own - rho * near)
        case "ar1":
            covariance = linalg.toeplitz(rho ** np.arange(size))
        case "rw2":
            steps = np.diff(np.eye(size), 2, axis=0)
            covariance = linalg.pinvh(steps.T @ steps)
        case "bym2":
            _, part = connected_components(near)
            logs = np.log(np.diag(covariance))
            covariance *= rho / np.exp([logs[part == each].mean() for each in part])
            rest = effects - (effects := at[f"{name}_spatial"])
            total += stats.norm(0, sd * np.sqrt(1 - rho)).logpdf(rest).sum()
    normal = stats.multivariate_normal(cov=sd**2 * covariance, allow_singular=True)
    return total + normal.logpdf(effects)
