"""Each family's log-likelihood is SciPy's, and its draws and means follow it."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import special, stats

from foliax.regression._special import beta_tails, gamma_tails
from foliax.regression.design import build_design
from foliax.regression.families import (
    Distribution,
    _distribution,
    choose_family,
    labelling,
    restore_family,
)
from foliax.regression.families._choose import FAMILIES
from foliax.regression.families._relinked import RELINKED
from tests.quick import quick_compilation  # noqa: F401
from tests.regression import textbook
from tests.regression.simulate import LOGISTIC, PARTS, left, table

ROWS, DRAWS = 12, 20_000
VALUES = {
    "sigma": 0.7,
    "nu": 6.0,
    "alpha": 1.8,
    "kappa": 7.0,
    "psi": 0.6,
    "width": 0.4,
    **{"b": 1.3, "lam": 2.2, "ndt": 0.3, "phi": 1.4, "power": 1.4},
    **{"zi": 0.3, "zoi": 0.35, "coi": 0.6},
    "threshold": np.array([-1.0, 0.2, 0.5]),
}
ENDED = [
    "gaussian",
    "t",
    "lognormal",
    "gamma",
    "weibull",
    "beta",
    "poisson",
    "negativebinomial",
    *("laplace", "exgaussian", "exponential", "wald", "shifted_lognormal"),
]


class Case:
    def __init__(self, family, link=None):
        name = getattr(family, "name", family)
        design = build_design(
            f"{left(name)} ~ 1", table(name), labelled=labelling(family)
        )
        self.family = choose_family(family, link, design)
        self.response = design.response.take(np.arange(ROWS))
        shape = (2, ROWS) if name == "categorical" else (ROWS,)
        self.eta = np.random.default_rng(0).normal(0.3, 0.6, shape)
        if edge := self.family.family.edge:
            self.eta = edge.sign * (0.2 + abs(self.eta))
        self.at = {name: VALUES[name] for name in self.family.constants}

    def distribution(self, draws):
        def repeated(a):
            return np.repeat(np.asarray(a)[..., None], draws, -1)

        constants = {name: repeated(value) for name, value in self.at.items()}
        return Distribution(self.family, {"mu": repeated(self.eta)}, constants)

    def twin(self, response):
        family = self.family
        return textbook.log_likelihood(
            family.name, family.link, response, self.eta, self.at
        )

    def assert_log_likelihood(self, response):
        found = self.distribution(2).log_likelihood(response)
        np.testing.assert_allclose(found[:, 1], self.twin(response), atol=1e-8)

    def assert_draws(self, response, count=DRAWS):
        """The share of draws at each row's value, or below it if it is continuous."""
        draws = self.distribution(count).draw(np.random.default_rng(1), response)
        y = response.values
        if self.family.family.discrete:
            share = np.mean(draws == y[:, None], 1)
        else:
            share = np.mean(draws <= y[:, None], 1)
            lower = (
                np.full(ROWS, -np.inf)
                if response.bounds is None
                else response.bounds[:, 0]
            )
            response = replace(response, interval=np.column_stack([lower, y]))
        chance = np.exp(self.twin(response))
        errors = np.sqrt(chance * (1 - chance) / count) + 1 / count
        assert np.all(np.abs(share - chance) < 4.7 * errors)
        return draws


every_family = pytest.mark.parametrize(
    ("family", "link"),
    [
        *((name, None) for name in FAMILIES if name not in (*PARTS, "cox")),
        *((name, link) for name, kind in RELINKED.items() for link in kind.links),
        ("cumulative", "probit"),
        (LOGISTIC, None),
    ],
)


@every_family
def test_log_likelihood_draws_and_mean(family, link):
    case = Case(family, link)
    case.assert_log_likelihood(case.response)
    draws, mean = case.assert_draws(case.response), case.distribution(1).mean()[..., 0]
    if case.response.trials is not None:
        draws = draws / case.response.trials[:, None]
    if family == "vonmises":
        draws = mean[:, None] + np.sin(draws - mean[:, None])
    if mean.ndim == 2:
        draws = np.equal.outer(np.arange(len(mean)), draws)
    assert np.all(np.abs(draws.mean(-1) - mean) < 4.7 * draws.std(-1) / DRAWS**0.5)
    custom = family if family is LOGISTIC else None
    assert restore_family(case.family.spec, custom).spec == case.family.spec


def with_kernel_off(family, place):
    """Its kernel reads η, or the parameter at that later `place`, 0.01% too large."""

    class Broken(type(family)):
        def kernel(self, statistic, eta, auxiliary):
            eta, *auxiliary = (
                each * 1.0001 if i == place else each
                for i, each in enumerate([eta, *auxiliary])
            )
            return family.kernel(statistic, eta, auxiliary)

    return Broken(**vars(family))


@every_family
def test_scipy_exposes_a_kernel_that_is_a_little_off(family, link, monkeypatch):
    """So the rows and the `VALUES` leave no argument of a kernel without effect."""
    plain = _distribution._pointwise.__wrapped__  # NumPy needs no compiling.
    monkeypatch.setattr(_distribution, "_pointwise", plain)
    case = Case(family, link)
    right = case.family

    def assert_with(place):
        case.family = replace(right, family=with_kernel_off(right.family, place))
        case.assert_log_likelihood(case.response)

    assert_with(None)
    for place in range(1 + len(right.family.parameters)):
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            assert_with(place)


def test_a_family_with_true_values_sees_the_residual_on_their_scale():
    y, scales = np.array([0.5, 3.0]), {"identity": np.positive, "log": np.log}
    kinds = [e for e in (*FAMILIES.values(), *RELINKED.values()) if e.true_values]
    assert {each.true_values for each in kinds} == scales.keys()
    for kind in kinds:
        assert kind.residual
        origin = kind(kind.links[0]).origin(y)
        np.testing.assert_array_equal(origin, scales[kind.true_values](y))


@pytest.mark.parametrize("family", [*ENDED, "gaussian log", "poisson identity"])
def test_censored_and_truncated_rows(family):
    case = Case(*family.split())
    y = case.response.values
    step = 1 if case.family.family.discrete else 0.05
    interval = y[:, None] + np.resize(
        [[0, 0], [0, np.inf], [-np.inf, 0], [-step, 0]], (ROWS, 2)
    )
    bounds = y[:, None] + np.resize(
        [[-np.inf, step], [-2 * step, np.inf], [-step, step]], (ROWS, 2)
    )
    interval = interval.clip(bounds[:, :1], bounds[:, 1:])
    case.assert_log_likelihood(replace(case.response, interval=interval, bounds=bounds))


@pytest.mark.parametrize(("family", "far"), [("lognormal", 30.0), ("poisson", 9)])
def test_truncated_draws_near_and_far(family, far):
    case = Case(family)
    lower = np.resize([1.0, far], ROWS)
    bounds = np.column_stack([lower, np.resize([np.inf, np.inf, 40], ROWS)])
    response = replace(
        case.response,
        values=lower + np.arange(ROWS) % 3 + (family != "poisson"),
        bounds=bounds,
    )
    draws = case.assert_draws(response, 1000)
    assert np.all((draws >= bounds[:, :1]) & (draws <= bounds[:, 1:]))


def test_counts_without_their_zeros():
    case = Case("negativebinomial")
    bounds = np.column_stack([np.arange(ROWS) % 2, np.full(ROWS, np.inf)])
    response = replace(case.response, values=case.response.values + 1, bounds=bounds)
    assert case.family.fitted_to(response).only_zeros
    case.assert_log_likelihood(response)


def test_the_incomplete_betas_slopes(x64):
    def tail(at):
        return beta_tails(*at)[1]

    at, steps = np.array([2.5, 0.7, 1.9]), 1e-4 * np.eye(3)
    values = jax.jit(tail)(np.vstack([at + steps, at - steps]).T)
    slopes = (values[:3] - values[3:]) / 2e-4
    np.testing.assert_allclose(jax.jit(jax.grad(tail))(at), slopes, rtol=1e-4)


def test_tails_that_would_underflow(x64):
    """Against the sums of a Poisson's and a binomial's probabilities."""
    counts = np.arange(3000)
    for end, mean in ((7, 800.0), (900, 50.0)):
        logs = stats.poisson.logpmf(counts, mean)
        expected = special.logsumexp(logs[end:]), special.logsumexp(logs[:end])
        found = jax.jit(gamma_tails)(float(end), np.log(mean))
        np.testing.assert_allclose(found, expected, atol=1e-3)
    logs = stats.binom.logpmf(counts, 2999, 0.3)
    expected = special.logsumexp(logs[2000:]), special.logsumexp(logs[:2000])
    found = jax.jit(beta_tails)(2000.0, 1000.0, special.logit(0.3))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_count_at_its_upper_bound_grows_certain_and_no_more():
    case = Case("poisson")
    case.eta = np.array([3, 5, 6.5, 6.7, 8, 12, 20, 26, 30, 37, 45, 60.0])
    bounds = np.tile([1.0, 7.0], (ROWS, 1))
    response = replace(case.response, values=bounds[:, 1], bounds=bounds)
    found = case.distribution(2).log_likelihood(response)[:, 0]
    logs = np.arange(1, 8) * case.eta[:, None] - special.gammaln(np.arange(2, 9))
    np.testing.assert_allclose(
        found[:8], special.log_softmax(logs, 1)[:8, -1], atol=1e-3
    )
    assert found.max() < 1e-3


def test_a_count_censored_at_zero_or_more_says_nothing():
    case = Case("poisson")
    interval = np.tile([0, np.inf], (ROWS, 1))
    response = replace(case.response, values=interval[:, 0], interval=interval)
    assert not case.distribution(2).log_likelihood(response).any()


def test_weibull_draws_at_a_tiny_shape_are_numbers():
    case = Case("weibull")
    case.at["alpha"] = 1e-3
    draws = case.distribution(100).draw(np.random.default_rng(0), case.response)
    assert np.isfinite(draws).all()
