"""Maximum likelihood by SciPy's distributions, sharing only foliax's design."""

from functools import partial
from itertools import accumulate

import numpy as np
from scipy import linalg, optimize, special, stats

PARAMETERS = {
    "gaussian": ["sigma"],
    "t": ["sigma", "nu"],
    "lognormal": ["sigma"],
    "gamma": ["alpha"],
    "weibull": ["alpha"],
    "negativebinomial": ["alpha"],
    "beta": ["kappa"],
    "zero_inflated_poisson": ["psi"],
    "hurdle_poisson": ["psi"],
}
ORDINAL = ("cumulative", "sratio", "acat")
LOGARITHMIC = ("lognormal", "gamma", "weibull", "poisson", "negativebinomial")


def log_likelihood(family, response, eta, *others):
    """Of each row. `others` are the further parameters, on the scale of their links."""
    y = response.values
    match family:
        case "bernoulli" | "binomial":
            trials = 1 if response.trials is None else response.trials
            return y * eta - trials * np.logaddexp(0, eta)
        case "categorical":
            chances = special.log_softmax([0 * eta, eta, *others], axis=0)
            return chances[y.astype(int), np.arange(len(y))]
        case "cumulative":
            cuts = np.hstack([-np.inf, 0, np.cumsum(np.exp(others)), np.inf])
            low, high = cuts[y.astype(int)] - eta, cuts[y.astype(int) + 1] - eta
            inside = special.log_expit(high) + special.log_expit(-low)
            return inside + np.log(-np.expm1(low - high))
        case "sratio" | "acat":
            odds = eta - np.cumsum([0, *others])[:, None]
            if family == "acat":
                logs = special.log_softmax(np.cumsum([0 * eta, *odds], 0), axis=0)
            else:
                logs = np.cumsum([0 * eta, *special.log_expit(odds)], 0)
                logs[:-1] += special.log_expit(-odds)
            return logs[y.astype(int), np.arange(len(y))]
        case "poisson":
            return stats.poisson.logpmf(y, np.exp(eta))
        case "zero_inflated_poisson" | "hurdle_poisson":
            some, none = special.log_expit(others[0]), special.log_expit(-others[0])
            count = some + stats.poisson.logpmf(y, np.exp(eta))
            if family == "hurdle_poisson":
                return np.where(y > 0, count - np.log(-np.expm1(-np.exp(eta))), none)
            return np.where(y > 0, count, np.logaddexp(count, none))
    first, *second = map(np.exp, others)
    if family == "negativebinomial":
        return stats.nbinom.logpmf(y, first, first / (first + np.exp(eta)))
    law, *arguments = {
        "gaussian": lambda: (stats.norm, eta, first),
        "t": lambda: (stats.t, second[0], eta, first),
        "lognormal": lambda: (stats.lognorm, first, 0, np.exp(eta)),
        "gamma": lambda: (stats.gamma, first, 0, np.exp(eta) / first),
        "weibull": lambda: (
            *(stats.weibull_min, first, 0),
            np.exp(eta) / special.gamma(1 + 1 / first),
        ),
        "beta": lambda: (stats.beta, *(first * special.expit([eta, -eta]))),
    }[family]()
    rows = law.logpdf(y, *arguments)
    if response.interval is None:
        return rows
    return np.where(np.isinf(response.interval[:, 1]), law.logsf(y, *arguments), rows)


class Estimate:
    """Each coefficient's estimate and standard error, by its name in a summary.

    `drops` are how far the log-likelihood falls two standard errors to either side,
    with the other parameters following as the covariance says. A quadratic one gives 2.
    """

    def __init__(self, family, design):
        self.family, self.design = family, design
        self.blocks, self.names = [], []
        for prefix, label, predictor in self._predictors():
            columns = [n for t in predictor.terms for n in t.column_names]
            self.names += [prefix + _labelled(name, label) for name in columns]
            self.blocks.append(predictor.matrix)
        self.ends = list(accumulate(block.shape[1] for block in self.blocks))
        at, root = self._maximise()
        first = int(family in ORDINAL)  # Its thresholds are left out.
        self.names, rows = self.names[first:], np.eye(len(at))[first : self.ends[-1]]
        top = self._total(at)
        self.values, self.errors = rows @ at, np.linalg.norm(rows @ root, axis=1)
        steps = 2 * (rows @ root @ root.T) / self.errors[:, None]
        self.drops = top - np.array(
            [[self._total(at + step), self._total(at - step)] for step in steps]
        )

    def _predictors(self):
        labels = self.design.response.labels
        for label in labels[1:] if self.family == "categorical" else [None]:
            yield "", label, self.design
        for name, predictor in self.design.others.items():
            yield f"{name}_", None, predictor

    def _total(self, at):
        *parts, constants = np.split(at, self.ends)
        eta, *others = map(np.matmul, self.blocks, parts)
        eta = eta + self.design.offset
        with np.errstate(all="ignore"):
            rows = log_likelihood(
                self.family, self.design.response, eta, *others, *constants
            )
        return np.nan_to_num(rows.sum(), nan=-1e300, neginf=-1e300)

    def _start(self):
        """The model with intercepts alone, and a basis of orthonormal columns."""
        y, family, count = (
            self.design.response.values,
            self.family,
            len(self.design.rows),
        )
        others = len(PARAMETERS.get(family, ())) - len(self.design.others)
        if family in ORDINAL:
            others = len(self.design.response.labels) - 2
        at, unit = np.zeros(self.ends[-1] + others), 1.0
        if family in ("gaussian", "t"):
            unit = stats.median_abs_deviation(y)
            at[0], at[self.ends[0]] = np.median(y), np.log(unit)
        elif family.endswith(LOGARITHMIC):
            at[0] = np.log(y.sum() / np.exp(self.design.offset).sum())
        roots = [np.linalg.inv(np.linalg.qr(b, "r")) for b in self.blocks]
        roots[0] *= unit
        return at, linalg.block_diag(*roots, np.eye(others) / count**0.5)

    def _maximise(self):
        """The peak, and a root of the covariance there. Each round starts whiter."""
        at, root = self._start()
        zero = np.zeros(len(at))
        for _ in range(10):

            def loss(z):
                return -self._total(at + root @ z)  # noqa: B023

            at = at + root @ optimize.minimize(loss, zero, jac="3-point", tol=1e-3).x
            slope = _gradient(loss, zero)
            values, axes = np.linalg.eigh(_gradient(partial(_gradient, loss), zero))
            root = root @ axes / np.sqrt(np.abs(values))
            if np.allclose(values, 1, atol=0.02) and np.abs(slope).max() < 0.01:
                return at, root
        raise ArithmeticError("The likelihood has no clear peak.")


def _gradient(function, at, step=0.01):
    steps = step * np.eye(len(at))
    return np.array([function(at + s) - function(at - s) for s in steps]) / (2 * step)


def _labelled(name, label):
    if label is None:
        return name
    return f"{name[:-1]}, {label}]" if name.endswith("]") else f"{name}[{label}]"
