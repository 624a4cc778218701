"""Small regressions whose parameters come from their priors, for each family.

Responses are drawn by SciPy and NumPy, and never by foliax.
"""

import numpy as np
from scipy import special, stats

from foliax.priors import Beta, Gamma, LogNormal, Normal, Uniform
from foliax.regression.data import Response
from tests.regression import textbook
from tests.regression.simulate import left, predictors
from tests.regression.test_calibration import PRIORS, least_p_value

ROWS = 30
SCALE, SHAPE, CHANCE = Gamma(4, 5), Gamma(4, 0.8), Beta(4, 4)
CASES = {
    "skew_normal": {"sigma": SCALE, "alpha": Normal(0, 3)},
    "exgaussian": {"sigma": SCALE, "nu": SCALE},
    "laplace": {"b": SCALE},
    "asymmetriclaplace": {"b": SHAPE, "kappa": LogNormal(0, 0.5)},
    "shifted_lognormal": {"sigma": SCALE, "ndt": SCALE},
    "exponential": {},
    "wald": {"lam": SHAPE},
    "hurdle_gamma": {"alpha": SHAPE, "psi": CHANCE},
    "hurdle_lognormal": {"sigma": SCALE, "psi": CHANCE},
    "tweedie": {"phi": SCALE, "power": Uniform(1.2, 1.8)},
    "vonmises": {"kappa": SHAPE},
    "zero_inflated_beta": {"phi": Gamma(8, 0.3), "zi": CHANCE},
    "zero_one_inflated_beta": {"phi": Gamma(8, 0.3), "zoi": CHANCE, "coi": CHANCE},
    "beta_binomial": {"kappa": SHAPE},
    "multinomial": {},
    "dirichlet": {"phi": Gamma(8, 0.3)},
    "gaussian log": {"sigma": SCALE},
    "gaussian inverse": {"sigma": SCALE},
    "gamma inverse": {"alpha": SHAPE},
    "gamma identity": {"alpha": SHAPE},
    "wald inverse_squared": {"lam": SHAPE},
    "poisson identity": {},
    "bernoulli log": {},
    "binomial log": {},
}


def p_value(case, repeats, priors=None):
    """`priors` take the place of those that the truth comes from."""
    family, *link = case.split()

    def simulate(random):
        data = predictors(random, ROWS).eval("z = z / 2")
        at = {
            name: textbook.PRIORS[type(p).__name__](*p.arguments.values()).rvs(
                random_state=random
            )
            for name, p in CASES[case].items()
        }
        if family in ("multinomial", "dirichlet"):
            return _parts(random, family, data, at)
        sign = 0 if case == "gaussian log" or not link else -1 if link == ["log"] else 1
        while True:  # The link's range cuts off the prior too.
            intercept, slope = random.normal(size=2)
            if np.all(sign * (eta := intercept + slope * data.z.values) >= 0):
                break
        mean = textbook.INVERSES[link[0] if link else _LINKS.get(family, "identity")](
            eta
        )
        data["y"] = _draw(random, family, mean, data.trials.values, at)
        truth = {"Intercept": intercept, "z": slope, **at}
        return f"{left(family)} ~ z", family, data, truth, None

    chosen = {name: PRIORS[name] for name in ("Intercept", "coefficients")}
    chosen |= CASES[case] | (priors or {})
    return least_p_value(
        simulate, repeats, "auto", priors=chosen, link=(*link, None)[0]
    )


_LINKS = {
    **dict.fromkeys(("exponential", "wald", "hurdle_gamma", "tweedie"), "log"),
    **{name: "logit" for name in CASES if "beta" in name},
}


def _draw(random, family, mean, trials, at):
    if family == "tweedie":
        p, phi = at["power"], at["phi"]
        number = random.poisson(mean ** (2 - p) / phi / (2 - p))
        return random.gamma(number * (2 - p) / (p - 1), phi * (p - 1) * mean ** (p - 1))
    law = textbook.law(family, mean, Response("y", mean, trials=trials), at)
    y = getattr(law, "whole", law).rvs(len(mean), random)
    y = y.clip(1e-300, 1 - 1e-16) if family.endswith("beta") else y
    atom = random.random(len(y)) < at.get("zoi", at.get("zi", 1 - at.get("psi", 1)))
    return np.where(atom, random.random(len(y)) < at.get("coi", 0), y)


def _parts(random, family, data, at):
    intercepts, slopes = random.normal(size=(2, 2))
    odds = np.column_stack([0 * data.z, intercepts + np.outer(data.z, slopes)])
    chances = special.softmax(odds, 1)
    if family == "multinomial":
        data[list("abc")] = random.multinomial(data.trials, chances)
    else:
        data[list("abc")] = [
            stats.dirichlet.rvs(at["phi"] * p, 1, random)[0] for p in chances
        ]
    truth = {"Intercept[b]": intercepts[0], "z[c]": slopes[1], **at}
    return "cbind(a, b, c) ~ z", family, data, truth, None
