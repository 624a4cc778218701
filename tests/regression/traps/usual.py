"""Traps for the usual families, group effects, smooths and series."""

import numpy as np
from scipy import linalg, special, stats

from foliax.regression.design import build_design
from tests.regression.quadrature import (
    Moments,
    binomial_group,
    integrate_out,
    log_prior,
    log_prior_of_log,
    moments,
    stretched,
    weights,
)
from tests.regression.simulate import MEANS
from tests.regression.traps.trap import RATIOS, Trap, variance_components


def outliers(random, slope=False):
    """A t response, with a cluster of rows off the level, or off the line."""
    n = 60
    y, x = random.normal(size=n), random.uniform(0.5, 1.5, n) if slope else np.ones(n)
    far, shift = int(n * random.uniform(0.15, 0.5)), 10 ** random.uniform(0.8, 2.2)
    y[:far] = shift * x[:far] + y[:far] * 10 ** random.uniform(-0.7, 0.2)
    name = "x" if slope else "Intercept"

    def truth(priors):
        b, spacing = stretched((0, shift), 0.1, -15 - shift, 15 + 2 * shift)
        s, v = np.arange(-5, 6, 0.08), np.arange(-2.6, 5.6, 0.14)
        squares, nu = (y - b[:, None] * x) ** 2, np.exp(v)
        kernel = [np.log1p(squares[..., None] / nu / np.exp(2 * a)).sum(1) for a in s]
        log_p = -(nu + 1) / 2 * np.stack(kernel, 1) + n * stats.t.logpdf(0, nu)
        log_p += (log_prior_of_log(priors["sigma"], s) - n * s)[:, None]
        log_p += log_prior_of_log(priors["nu"], v)
        mass = weights(log_p + (log_prior(priors[name], b) + spacing)[:, None, None])
        found = {name: b[:, None, None], "log sigma": s[:, None], "log nu": v}
        return {key: moments(mass, values) for key, values in found.items()}

    formula = "y ~ 0 + x" if slope else "y ~ 1"
    return Trap(formula, {"y": y, "x": x}, truth, {"family": "t"})


def two_lines(random):
    return outliers(random, slope=True)


def torn_levels(random, grouped=False):
    """A t response, in a few of whose levels half of the rows are shifted."""
    count, size = (24, 4) if grouped else (8, 12)
    y = random.normal(random.normal(0, 3, (count, 1)), 0.3, (count, size))
    torn = random.integers(1, 5)
    y[:torn, : size // 2] += random.uniform(3, 7, (torn, 1))
    name = "1|g[0]" if grouped else "C(g)[0]"

    def truth(priors):
        """The levels are independent given sigma, nu and any group sd."""
        b, s, v = (
            np.arange(-18, 22, 0.04),
            np.arange(-2.8, 1.7, 0.08),
            np.arange(-1.4, 5, 0.14),
        )
        sds = np.arange(0, 2.4, 0.1) if grouped else np.zeros(1)
        prior = stats.norm.pdf(b[:, None], 0, np.exp(sds))
        nu, log_p, powers = np.exp(v), 0, []
        for level in reversed(range(count)):
            squares = (y[level, :, None] - b) ** 2 * np.exp(-2 * s)[:, None, None]
            kernel = np.array([-(k + 1) / 2 * np.log1p(squares / k).sum(1) for k in nu])
            if not grouped:
                prior = np.exp(log_prior(priors[f"C(g)[{level}]"], b))[:, None]
            top = kernel.max(2, keepdims=True)
            powers = [
                np.exp(kernel - top) * b**k @ prior for k in range(1 if level else 5)
            ]
            log_p += np.log(powers[0]) + top
        log_p += (y.size * stats.t.logpdf(0, nu) + log_prior_of_log(priors["nu"], v))[
            :, None, None
        ]
        log_p += (log_prior_of_log(priors["sigma"], s) - y.size * s)[:, None]
        mass = weights(
            log_p + (log_prior_of_log(priors["1|g_sigma"], sds) if grouped else 0)
        )
        _, m, m2, m3, m4 = (np.sum(mass * each / powers[0]) for each in powers)
        fourth, variance = m4 - 4 * m * m3 + 6 * m**2 * m2 - 3 * m**4, m2 - m**2
        first = Moments(m, np.sqrt(variance), fourth / variance**2)
        return {name: first, "log sigma": moments(mass, s[:, None])}

    data = {"y": y.ravel(), "g": np.arange(count).repeat(size)}
    return Trap(
        f"y ~ 0 + {'(1 | g)' if grouped else 'C(g)'}", data, truth, {"family": "t"}
    )


def torn_groups(random):
    return torn_levels(random, grouped=True)


def unequal_groups(random, small=80):
    """Large groups that agree, and small ones that scatter, about another level too."""
    sizes = np.repeat([random.choice([100, 400]), 120 // small], [12, small])
    g = np.repeat(np.arange(len(sizes)), sizes)
    scatter = random.uniform(0.6, 1.5) if small > 50 else random.uniform(0.4, 1)
    effects = random.normal(random.choice([0, 0.6]), scatter, len(sizes))
    y = random.normal(size=len(g)) + (g >= 12) * effects[g]

    def truth(priors):
        means = np.bincount(g, y) / sizes
        rest = ((y - means[g]) ** 2).sum(), len(y) - len(sizes)
        variances = 1 / sizes + np.exp(2 * RATIOS)[:, None]
        ones, own = np.ones((len(sizes), 1)), [priors["Intercept"]]
        found = integrate_out(means, ones, variances, own, rest)
        return variance_components(priors, "Intercept", "1|g_sigma", RATIOS, *found)

    return Trap("y ~ 1 + (1 | g)", {"y": y, "g": g}, truth)


def unequal_groups_of_three(random):
    return unequal_groups(random, small=40)


def unequal_trials(random):
    """The same, with a binomial response."""
    trials = np.repeat([3000, 8], [10, 50])
    effects = random.normal(random.choice([0, 0.5]), random.uniform(0.5, 1.4), 60)
    successes = random.binomial(trials, special.expit(effects * (trials < 100) - 0.5))

    def truth(priors):
        b, spacing = stretched([-0.5], 0.02, -3, 2.5)
        s = np.arange(-12, 2, 0.1)
        log_p = log_prior_of_log(priors["1|g_sigma"], s)
        log_p = log_p + (log_prior(priors["Intercept"], b) + spacing)[:, None]
        cells = np.unique([successes, trials], axis=1, return_counts=True)
        for (k, n), count in zip(cells[0].T, cells[1], strict=True):
            log_p += count * binomial_group(k, n, b[:, None], np.exp(s))
        mass = weights(log_p)
        return {
            "Intercept": moments(mass, b[:, None]),
            "log 1|g_sigma": moments(mass, s),
        }

    data = {"k": successes, "n": trials, "g": np.arange(60)}
    return Trap("p(k, n) ~ 1 + (1 | g)", data, truth, {"family": "binomial"})


def meta_analysis(random):
    """Precise studies that agree, and rough ones that do not."""
    errors = np.repeat([10 ** random.uniform(-2.5, -1.3), 0.5], [8, 22])
    effects = random.normal(random.choice([0, 0.4]), random.uniform(0.4, 1.4), 30)
    y = random.normal(effects * (errors > 0.4), errors)

    def truth(priors):
        variances = errors**2 + np.exp(2 * RATIOS)[:, None]
        found = integrate_out(y, np.ones((30, 1)), variances, [priors["Intercept"]])
        return variance_components(priors, "Intercept", "1|g_sigma", RATIOS, *found)

    data = {"y": y, "error": errors, "g": np.arange(30)}
    return Trap("se(y, error) ~ 1 + (1 | g)", data, truth)


def instruments(random, family="gaussian"):
    """A precise instrument and a noisy one, which disagree."""
    first, gap = random.integers(12, 40), random.uniform(1.5, 6)
    y, precise = random.normal(size=80), 10 ** random.uniform(-1.3, -0.2)
    y[:first] = gap + precise * y[:first]
    y, name = (y, "sigma") if family == "gaussian" else (np.exp(y / 2), "alpha")

    def log_likelihood(values, mean, dispersion):
        if family == "gaussian":
            return stats.norm.logpdf(values, mean, dispersion).sum(0)
        return stats.gamma.logpdf(values, dispersion, 0, np.exp(mean) / dispersion).sum(
            0
        )

    def truth(priors):
        other, s = gap, np.arange(-5, 3.5, 0.06)
        if family == "gamma":
            other, s = gap / 2, np.arange(-4, 10, 0.1)
        b, spacing = stretched((0, other), 0.01, -3, gap + 3)
        a, c = (
            log_likelihood(v[:, None, None], b[:, None], np.exp(s))
            for v in np.split(y, [first])
        )
        difference = s - s[:, None]
        level = s[:, None] + (1 - first / 80) * difference
        log_p = log_prior(priors[f"{name}_Intercept"], level)
        log_p = log_p + log_prior(priors[f"{name}_g[b]"], difference)
        log_p = log_p + (log_prior(priors["Intercept"], b) + spacing)[:, None, None]
        mass = weights(log_p + a[..., None] + c[:, None])
        return {
            "Intercept": moments(mass, b[:, None, None]),
            f"{name}_g[b]": moments(mass, difference),
        }

    data = {"y": y, "g": np.where(np.arange(80) < first, "a", "b")}
    return Trap(f"y ~ 1; {name} ~ g", data, truth, {"family": family})


def gamma_instruments(random):
    return instruments(random, "gamma")


def series(random, kind, seasons=1):
    """A cycle that can pass for noise, and a drift. Some steps may have no row."""
    n, period = 96, random.uniform(2.2, 14)
    t = np.arange(n)
    y = 10 ** random.uniform(-0.2, 0.8) * np.sin(2 * np.pi * t / period)
    y += random.normal(size=n) * random.choice([0.1, 1, 1])
    y += random.choice([0, 0.3, 1]) * random.normal(size=n).cumsum()
    y += random.normal(size=seasons)[t % seasons]
    seen = np.delete(t, random.choice(t[1:-1], random.choice([0, 6]), replace=False))
    term, y = f"{kind}(t)", y[seen]
    columns = {"rw2(t)_slope": t * 1.0} if kind == "rw2" else {}
    columns |= {f"C(season)[{i}]": 1.0 * (t % seasons == i) for i in range(1, seasons)}
    names = ["Intercept", *columns]
    x = np.column_stack(
        [np.ones(len(y)), *(c[seen] - c[seen].mean() for c in columns.values())]
    )

    def truth(priors):
        logits = np.arange(-14, 14, 0.2) if kind == "ar1" else np.zeros(1)
        ratios, parts = RATIOS[RATIOS < 10][:: 1 + (kind == "ar1")], []
        for logit in logits:
            if kind == "ar1":
                covariance = linalg.toeplitz(np.tanh(logit / 2) ** t)
            else:
                steps = np.linalg.pinv(np.diff(np.eye(n), int(kind[2]), axis=0))
                covariance = steps @ steps.T
            values, turn = np.linalg.eigh(covariance[seen][:, seen])
            values = np.where(values > 1e-13 * values[-1], values, 0)
            variances = 1 + np.exp(2 * ratios)[:, None] * values
            own = [priors[name] for name in names]
            parts.append(integrate_out(y @ turn, turn.T @ x, variances, own, (0, 0)))
        log_sigma, evidence, *last = np.stack(parts, 1)
        if kind == "ar1":
            share = special.expit(logits)
            density = log_prior(priors[f"{term}_rho"], share) + np.log(
                share * (1 - share)
            )
            evidence += density[:, None, None]
        return variance_components(
            priors,
            names[-1] if columns else None,
            f"{term}_sigma",
            ratios,
            *(log_sigma, evidence, *last),
        )

    data = {"y": y, "t": seen, "season": seen % seasons}
    return Trap(f"y ~ {'C(season) + ' * (seasons > 1)}{term}", data, truth)


def cycle_smooth(random):
    """The same for a smooth, whose penalised columns have independent coefficients."""
    x, term = random.uniform(size=200), "s(x, k=40)"
    y = np.sin(2 * np.pi * x * random.uniform(5, 12)) * random.uniform(0.7, 1.8)
    data = {"x": x, "y": (y := y + random.normal(size=200))}

    def truth(priors):
        (smooth,) = build_design(f"y ~ {term}", data).smooths
        turn, values, _ = np.linalg.svd(smooth.matrix)
        variances = 1 + np.exp(2 * RATIOS)[:, None] * np.pad(values, (0, 162)) ** 2
        columns, own = (
            np.column_stack([x**0, x - x.mean()]),
            [priors["Intercept"], priors["x"]],
        )
        found = integrate_out(y @ turn, turn.T @ columns, variances, own, (0, 0))
        return variance_components(priors, "x", f"{term}_sigma", RATIOS, *found)

    return Trap(f"y ~ {term}", data, truth)


def cycle_rw2(random):
    return series(random, "rw2")


def cycle_ar1(random):
    return series(random, "ar1")


def months_rw1(random):
    return series(random, "rw1", 12)


def months_rw2(random):
    return series(random, "rw2", 12)


def quarters_ar1(random):
    return series(random, "ar1", 4)


def effect_per_row(random):
    """Only the sum of the two variances is identified."""
    x = random.normal(size=random.choice([50, 400]))
    y = x + random.normal(size=len(x))

    def truth(priors):
        ratios, columns = RATIOS[RATIOS < 13], np.column_stack([x**0, x - x.mean()])
        variances = 1 + np.exp(2 * ratios)[:, None] * x**0
        own = [priors["Intercept"], priors["x"]]
        found = integrate_out(y, columns, variances, own, (0, 0))
        return variance_components(priors, "x", "1|g_sigma", ratios, *found)

    return Trap("y ~ x + (1 | g)", {"y": y, "x": x, "g": np.arange(len(x))}, truth)


def probit_per_row(random, link="probit"):
    """Binary data with an effect in each row, whose sd they hardly tell."""
    x = np.arange(120) % 2
    y = random.normal(random.uniform(-0.8, 0) + random.uniform(0, 1.2) * x) > 0

    def truth(priors):
        """Each arm's predictor is on a grid of its ratio to √(1 + sd²)."""
        ratio, s = np.arange(-4, 3.5, 0.06), np.arange(-10, 4.5, 0.1)
        scale, v = np.hypot(1, np.exp(s)), np.linspace(-7, 7, 3001)
        eta = scale[:, None] * ratio
        shares = special.softmax(-(v**2) / 2)
        chance = np.array(
            [
                MEANS[link](e[:, None] + sd * v) @ shares
                for e, sd in zip(eta, np.exp(s), strict=True)
            ]
        ).clip(1e-15, 1 - 1e-15)
        a, b = (stats.binom.logpmf(y[x == arm].sum(), 60, chance) for arm in (0, 1))
        first, second = eta[..., None], eta[:, None]
        log_p = a[..., None] + b[:, None] + log_prior(priors["x"], second - first)
        log_p += log_prior(priors["Intercept"], (first + second) / 2)
        log_p += (log_prior_of_log(priors["1|g_sigma"], s) + 2 * np.log(scale))[
            :, None, None
        ]
        mass = weights(log_p)
        return {
            "x": moments(mass, second - first),
            "log 1|g_sigma": moments(mass, s[:, None, None]),
        }

    options = {"family": "bernoulli", "link": link}
    return Trap(
        "y ~ x + (1 | g)", {"y": y, "x": x, "g": np.arange(120)}, truth, options
    )


def logit_per_row(random):
    return probit_per_row(random, "logit")


def tiny_groups(random):
    """Binary data in groups of one to three, whose effects are large and skewed."""
    sizes = np.arange(300) % 3 + 1
    effects = random.normal(random.uniform(-3, 0), random.uniform(2, 4), len(sizes))
    g = np.repeat(np.arange(len(sizes)), sizes)
    y = random.logistic(effects[g]) > 0

    def truth(priors):
        first, s = np.arange(-12, 3, 0.04)[:, None], np.arange(-1, 3, 0.02)
        v = np.linspace(-7, 7, 201)
        chance = special.expit(first[..., None] + np.exp(s)[:, None] * v)
        log_p = log_prior(priors["Intercept"], first)
        log_p = log_p + log_prior_of_log(priors["1|g_sigma"], s)
        patterns = np.column_stack([sizes, np.bincount(g, y)])
        for (n, k), count in zip(
            *np.unique(patterns, axis=0, return_counts=True), strict=True
        ):
            likelihood = chance**k * (1 - chance) ** (n - k)
            log_p += count * np.log(likelihood @ special.softmax(-(v**2) / 2))
        mass = weights(log_p)
        return {"Intercept": moments(mass, first), "log 1|g_sigma": moments(mass, s)}

    return Trap("y ~ (1 | g)", {"y": 1 * y, "g": g}, truth, {"family": "bernoulli"})


def uncentred_slopes(random):
    """Years or ages far from zero, where the group priors may apply uncentred."""
    groups, origin = 24, random.choice([12, 20, 25, 200, 2004.5, 2004.5])
    centred = origin > 100 and random.random() < 0.4
    t = np.arange(8) - 3.5
    level, slope = random.normal(0, [[2], [10 ** random.uniform(-0.7, 0)]], (2, groups))
    y = random.normal(level[:, None] + (1 + slope[:, None]) * t)

    def truth(priors):
        """On the Cholesky factor of the covariance of the slope and the central level:
        the slope's sd s, and the level's parts that are shared with it and its own."""
        fits = np.column_stack([y.mean(1), y @ t / (t @ t)])
        squares = ((y - fits[:, :1] - fits[:, 1:] * t) ** 2).sum()
        s, shared, own, sigma = np.ix_(
            np.exp(np.arange(-17, 1.3, 0.12)),
            np.arange(-5, 5, 0.25),
            np.exp(np.r_[np.arange(-6, 2, 0.14)]),
            np.exp(np.arange(-0.5, 1.5, 0.05)),
        )
        v = shared**2 + own**2 + sigma**2 / 8, s**2 + sigma**2 / (t @ t), shared * s
        at = 0 if centred else origin
        first, second = priors["Intercept"], priors["year"]
        wide = (
            first.sigma**2 + (at * second.sigma) ** 2,
            second.sigma**2,
            at * second.sigma**2,
        )
        gap = fits.mean(0) - [first.mu, 0]
        log_p = -6 * groups * np.log(sigma) - squares / sigma**2 / 2
        log_p = log_p + _bivariate(v, groups - 1, (groups - 1) * np.cov(fits.T))
        total = [a / groups + b for a, b in zip(v, wide, strict=True)]
        log_p += _bivariate(total, 1, np.outer(gap, gap))
        intercepts = np.hypot(shared - at * s, own)
        log_p += log_prior(priors["1|g_sigma"], intercepts) + 2 * np.log(
            own / intercepts
        )
        log_p += log_prior_of_log(priors["year|g_sigma"], np.log(s))
        mass = weights(log_p + log_prior_of_log(priors["sigma"], np.log(sigma)))
        found = {"log year|g_sigma": np.log(s), "log sigma": np.log(sigma)}
        return {key: moments(mass, values) for key, values in found.items()}

    data = {
        "y": y.ravel(),
        "year": np.tile(origin + t, groups),
        "g": np.arange(groups).repeat(8),
    }
    options = {"priors": {"group_cor": "LKJ(1)"}, "center_predictors": centred}
    return Trap("y ~ year + (1 + year | g)", data, truth, options)


def prior_in_conflict(random):
    """A narrow prior far from the data: a large sigma or its own tail explains it."""
    y = random.normal(random.uniform(6, 14), size=random.integers(10, 30))
    given = random.choice(
        ["Normal(0, 1)", "StudentT(30, 0, 0.5)", "StudentT(10, 0, 0.2)"]
    )

    def truth(priors):
        b, s = np.arange(-6, 18, 0.04)[:, None], np.arange(-2, 4.5, 0.05)
        log_p = stats.norm.logpdf(y[:, None, None], b, np.exp(s)).sum(0)
        log_p += log_prior(priors["Intercept"], b) + log_prior_of_log(
            priors["sigma"], s
        )
        mass = weights(log_p)
        return {"Intercept": moments(mass, b), "log sigma": moments(mass, s)}

    return Trap("y ~ 1", {"y": y}, truth, {"priors": {"Intercept": str(given)}})


def _bivariate(covariance, count, scatter):
    """The log density of `count` normal pairs, from their variances and covariance."""
    first, second, cross = covariance
    volume = first * second - cross**2
    squares = scatter[0, 0] * second + scatter[1, 1] * first - 2 * scatter[0, 1] * cross
    return -(count * np.log(volume) + squares / volume) / 2


KINDS = (
    *(outliers, two_lines, torn_levels, torn_groups),
    *(instruments, gamma_instruments, prior_in_conflict),
    *(unequal_groups, unequal_groups_of_three, unequal_trials, meta_analysis),
    *(cycle_smooth, cycle_rw2, cycle_ar1, months_rw1, months_rw2, quarters_ar1),
    *(effect_per_row, probit_per_row, logit_per_row, uncentred_slopes),
    tiny_groups,
)
