"""Traps for processes, maps, related groups, correlated residuals and unseen values."""

import numpy as np
from scipy import linalg, special, stats

from foliax.regression.design import build_design
from tests.regression.quadrature import (
    integrate_out,
    log_prior,
    log_prior_of_log,
    moments,
    stretched,
    weights,
)
from tests.regression.traps.trap import RATIOS, Trap, tabulate, variance_components

SHARES = special.expit(np.arange(-12, 14, 0.4))


def gaussian(priors, y, sd, cases, log_weights=(0,), columns=None):
    """The truth for y ~ N(Intercept + columns β, σ² R + sd² K), over cases (K, R)."""
    columns = {"Intercept": y**0} | (columns or {})
    x, own = np.column_stack([*columns.values()]), [priors[name] for name in columns]
    ratios, parts = RATIOS[RATIOS < 11][::2], []
    for effects, residuals in cases:
        values, turn = linalg.eigh(effects, residuals)
        values = np.where(values > 1e-13 * values[-1], values, 0)
        variances = 1 + np.exp(2 * ratios)[:, None] * values
        found = np.array(integrate_out(y @ turn, turn.T @ x, variances, own, (0, 0)))
        found[1] += np.linalg.slogdet(turn)[1]
        parts.append(found)
    log_sigma, evidence, *last = np.stack(parts, 1)
    evidence += np.reshape(log_weights, (-1, 1, 1))
    last_name = [*columns][-1]
    return variance_components(
        priors, last_name, sd, ratios, log_sigma, evidence, *last
    )


def of_shares(prior):
    return log_prior(prior, SHARES) + np.log(SHARES * (1 - SHARES))


def two_scales(random):
    """A slow curve and a quick one, either of which can set the length scale."""
    x = np.linspace(0, 1, 24).repeat(2)
    y = random.uniform(1, 4) * np.sin(3 * x) + random.normal(0, 0.5, 48)
    y += random.uniform(0.3, 1) * np.sin(2 * np.pi * x * random.uniform(3, 7))

    def truth(priors):
        logs, distances = np.arange(-7, 3, 0.15), x - x[:, None]
        cases = [(np.exp(-((distances / np.exp(s)) ** 2) / 2), None) for s in logs]
        log_weights = log_prior_of_log(priors["gp(x)_length_scale"], logs)
        return gaussian(priors, y, "gp(x)_sigma", cases, log_weights)

    return Trap("y ~ gp(x)", {"x": x, "y": y}, truth)


def penalised(term, data, linear=()):
    def truth(priors):
        (smooth,) = build_design(f"y ~ {term}", data).smooths
        cases = [(smooth.matrix @ smooth.matrix.T, None)]
        columns = {name: data[name] - data[name].mean() for name in linear}
        return gaussian(priors, data["y"], f"{term}_sigma", cases, columns=columns)

    return Trap(f"y ~ {term}", data, truth)


def cycle_cyclic(random):
    x = random.uniform(size=150)
    y = np.sin(2 * np.pi * x * random.integers(4, 10)) * random.uniform(0.7, 1.6)
    data = {"x": x, "y": y + random.normal(size=150)}
    return penalised("s(x, bs='cc', period=1, k=30)", data)


def bumpy_surface(random):
    x, z = random.uniform(size=(2, 150))
    waves = np.sin(np.pi * random.uniform(3, 5) * np.array([x, z])).prod(0)
    data = {"x": x, "z": z, "y": random.normal(random.uniform(0.8, 2) * waves)}
    return penalised("s(x, z, k=60)", data, "xz")


def replicates(random):
    """Repeated rows agree closely, so a smooth that meets every place may leave far
    less noise than a gentle one. Two close places make that dear."""
    x, y = np.repeat(random.normal(size=(2, 8)), 3, axis=1)
    data = {"x": x, "y": random.normal(y, 10 ** random.uniform(-1.7, -0.5))}
    return penalised("s(x, k=8)", data, "x")


def relatives(random):
    """Close relatives differ, and far clades do too: by noise, or by a quick drift."""
    tips, lengths = np.arange(32), 10 ** random.uniform(-3, 0, 5)
    near = sum(b * (tips[:, None] >> k == tips >> k) for k, b in enumerate(lengths))
    y = random.multivariate_normal(
        np.zeros(32), near + random.uniform(0, 0.3) * np.eye(32)
    )

    def truth(priors):
        return gaussian(priors, y, "1|g_sigma", [(near, None)])

    options = {"matrices": {"A": (near, tips)}}
    return Trap("y ~ (1 | gr(g, cov=A))", {"y": y, "g": tips}, truth, options)


def unequal_members(random):
    """Large groups that agree and small ones that scatter, with two to a row."""
    first, second = (
        np.r_[random.integers(4, size=160), 4 + random.integers(50, size=40)]
        for _ in "ab"
    )
    shares = (np.eye(54)[first] + np.eye(54)[second]) / 2
    effects = random.normal(0, random.uniform(1, 2.5), 54) * (np.arange(54) >= 4)
    y = random.normal(shares @ effects)

    def truth(priors):
        return gaussian(priors, y, "1|mm(a, b)_sigma", [(shares @ shares.T, None)])

    return Trap("y ~ (1 | mm(a, b))", {"y": y, "a": first, "b": second}, truth)


def level_or_memory(random):
    """Subjects differ by their levels, or by residuals that are slow to forget."""
    g, t = np.divmod(np.arange(60), 5)
    same, lags = g == g[:, None], abs(t - t[:, None])
    covariance = same * (random.uniform(0, 0.9) ** lags + random.uniform(0, 6))
    y = random.multivariate_normal(np.zeros(60), covariance)

    def truth(priors):
        cases = [(1.0 * same, same * (2 * share - 1) ** lags) for share in SHARES]
        return gaussian(
            priors, y, "1|g_sigma", cases, of_shares(priors["ar(t, gr=g)_rho"])
        )

    return Trap("y ~ (1 | g) + ar(t, gr=g)", {"y": y, "g": g, "t": t}, truth)


def a_row_an_area(random, kind, side=7):
    """On a map with one row an area, the field can take all the noise, or none."""
    across, down = np.divmod(np.arange(side**2), side)
    touch = abs(across - across[:, None]) + abs(down - down[:, None]) == 1
    y = random.normal(random.choice([0, 1, 4]) * np.sin(across / 2) * np.cos(down))
    degrees = np.diag(touch.sum(1))
    smooth = np.linalg.pinv(degrees - touch, hermitian=True, rtol=1e-9)
    smooth /= stats.gmean(np.diag(smooth))

    def covariance(rho):
        if kind == "car":
            return np.linalg.inv(degrees - rho * touch)
        return rho * smooth + (1 - rho) * np.eye(side**2)

    def truth(priors):
        cases = [(covariance(rho), None) for rho in SHARES]
        log_weights = of_shares(priors[f"{kind}(area)_rho"])
        return gaussian(priors, y, f"{kind}(area)_sigma", cases, log_weights)

    data = {"y": y, "area": np.arange(side**2)}
    return Trap(f"y ~ {kind}(area)", data, truth, {"adjacency": np.argwhere(touch)})


def map_bym2(random):
    return a_row_an_area(random, "bym2")


def map_car(random):
    return a_row_an_area(random, "car")


def valley(random):
    """A response that falls and rises, so that a monotonic effect can go either way."""
    level = np.arange(120) % 3
    y = random.normal(random.uniform(0.8, 2.5) * (level != 1))

    def truth(priors):
        """The Intercept is all but flat, and the first step's share is uniform."""
        slope, s, share = np.ix_(
            np.arange(-2, 2, 0.02), np.arange(-0.6, 1, 0.03), SHARES
        )
        steps = 2 * np.stack([0 * share, share, share**0], -1)[..., level]
        steps -= steps.mean(-1, keepdims=True)
        squares = (
            len(y) * y.var() - 2 * slope * (steps @ y) + slope**2 * (steps**2).sum(-1)
        )
        log_p = (
            -squares * np.exp(-2 * s) / 2
            - (len(y) - 1) * s
            + np.log(share * (1 - share))
        )
        log_p += log_prior(priors["mo(level)"], slope) + log_prior_of_log(
            priors["sigma"], s
        )
        mass = weights(log_p)
        return {"mo(level)": moments(mass, slope), "log sigma": moments(mass, s)}

    options = {"priors": {"Intercept": "Normal(0, 100)"}}
    return Trap("y ~ mo(level)", {"y": y, "level": level}, truth, options)


def unseen_sign(random):
    """Nearly all of a predictor is missing, so its effect has hardly a sign."""
    x, seen = random.normal(size=60), np.arange(60) < random.integers(3, 8)
    y = random.normal(random.uniform(0.3, 1.5) * x)

    def log_likelihood(slope, sigma):
        rows = zip(x[seen], y[seen], strict=True)
        total = sum(stats.norm.logpdf(b, slope * a, sigma) for a, b in rows)
        return total + sum(
            stats.norm.logpdf(b, 0, np.hypot(slope, sigma)) for b in y[~seen]
        )

    axes = {
        "y_mi(x)": np.arange(-3.5, 3.5, 0.01),
        "log y_sigma": np.arange(-6, 1.6, 0.04),
    }
    priors = {"x_Intercept": "Constant(0)", "x_sigma": "Constant(1)"}
    data = {"y": y, "x": np.where(seen, x, np.nan)}
    truth = tabulate(axes, log_likelihood)
    return Trap("y ~ 0 + mi(x); mi(x) ~ 1", data, truth, {"priors": priors})


def mostly_error(random):
    """A measurement that is mostly error, so the true values may hardly vary."""
    true = random.normal(0, random.uniform(0.3, 1.2), 50)
    x, y = random.normal(true), random.normal(true, 0.7)

    def log_likelihood(slope, sigma, sd):
        first, cross, second = 1 + sd**2, slope * sd**2, (slope * sd) ** 2 + sigma**2
        volume = first * second - cross**2
        squares = x @ x * second + y @ y * first - 2 * x @ y * cross
        return -(len(x) * np.log(volume) + squares / volume) / 2

    axes = {"me(x, 1)": np.arange(-9, 9, 0.05)}
    axes["log sigma"] = stretched([-0.3], 0.4, -12, 1.5)[0]
    axes["log x_sigma"] = np.r_[np.arange(-12, -4, 0.3), np.arange(-4, 1.3, 0.03)]
    priors = {"x_Intercept": "Constant(0)", "me(x, 1)": "Normal(0, 2)"}
    truth = tabulate(axes, log_likelihood)
    return Trap("y ~ 0 + me(x, 1)", {"x": x, "y": y}, truth, {"priors": priors})


def outlying_studies(random):
    """Under t effects, a far study is either mistaken or really different."""
    errors = np.repeat([0.05, 0.5], [8, 6])
    y = random.normal(
        random.uniform(1, 2.5) * (np.arange(14) >= random.integers(8, 13)), errors
    )

    def log_likelihood(mean, scale):
        """A t with 3 degrees of freedom is a normal whose precision is gamma."""
        precision = np.exp(np.arange(-26, 4, 0.4))
        shares = stats.gamma.pdf(precision, 1.5, scale=1 / 1.5) * precision
        total = 0
        for each, error in zip(y, errors, strict=True):
            sds = np.sqrt(error**2 + scale[..., None] ** 2 / precision)
            total = total + np.log(stats.norm.pdf(each, mean[..., None], sds) @ shares)
        return total

    axes = {
        "Intercept": stretched([0], 0.03, -4, 5)[0],
        "log 1|g_sigma": np.arange(-14, 2, 0.15),
    }
    data = {"y": y, "error": errors, "g": np.arange(14)}
    truth, options = tabulate(axes, log_likelihood), {"priors": {"g_nu": "Constant(3)"}}
    return Trap("se(y, error) ~ 1 + (1 | gr(g, dist='t'))", data, truth, options)


def few_pairs(random):
    """Two responses that few rows share, at a correlation near 1."""
    first, both = random.normal(size=30), random.integers(3, 8)
    second = random.normal(first, 10 ** random.uniform(-1.5, 0))
    seen = np.arange(30) < both

    def truth(priors):
        a, b, z = np.ix_(
            np.arange(-1, 1, 0.03), np.arange(-3.5, 3, 0.02), np.arange(-5, 8, 0.1)
        )
        u, v, rho = first[seen], second[seen], np.tanh(z)
        slope, rest = rho * np.exp(b - a), np.exp(b) / np.cosh(z)
        squares = v @ v - 2 * slope * (u @ v) + slope**2 * (u @ u)
        log_p = -squares / rest**2 / 2 - both * np.log(rest) - 2 * np.log(np.cosh(z))
        log_p += (
            log_prior_of_log(priors["a_sigma"], a)
            - first @ first * np.exp(-2 * a) / 2
            - 30 * a
        )
        mass = weights(log_p + log_prior_of_log(priors["b_sigma"], b))
        return {"log b_sigma": moments(mass, b), "rescor": moments(mass, rho)}

    data = {"a": first, "b": np.where(seen, second, np.nan)}
    options = {"rescor": True, "priors": {"Intercept": "Constant(0)"}}
    return Trap("a ~ 1; b ~ 1", data, truth, options)


KINDS = (
    *(two_scales, cycle_cyclic, bumpy_surface, relatives, unequal_members),
    *(level_or_memory, map_bym2, map_car, valley, outlying_studies),
    *(unseen_sign, mostly_error, few_pairs, replicates),
)
