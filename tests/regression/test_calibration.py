"""Simulation-based calibration: the truth, drawn from the prior, has a uniform rank."""

import jax
import numpy as np
import pytest

import foliax
from foliax.inference import _programs
from foliax.priors import LKJ, HalfNormal, Normal
from foliax.regression.many._ranks import overall, p_values, rank
from foliax.samplers import metropolis
from tests.regression.compare import draws_of
from tests.regression.simulate import predictors, respond
from tests.shared import SLOW

pytestmark = pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")

PRIORS = {
    "Intercept": Normal(0, 1),
    "coefficients": Normal(0, 1),
    "group_sd": HalfNormal(1),
    "group_cor": LKJ(2),
}


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    """A hasty plan must be as right as a careful one, and saves most of the time."""
    monkeypatch.setattr("foliax.inference._warmup._affordable", lambda *_: 256)
    monkeypatch.setattr("foliax.inference._warmup.ROUNDS", 2)


def population(random, data):
    intercept, slope = random.normal(size=2)
    return {"Intercept": intercept, "z": slope}, intercept + slope * data.z


def intercepts(random, data, truth, factor):
    sd = abs(random.normal())
    effects = sd * random.normal(size=data[factor].nunique())
    truth |= {f"1|{factor}_sigma": sd, f"1|{factor}[1]": effects[1]}
    return effects[data[factor]]


def plain(random):
    data = predictors(random, 8)
    truth, eta = population(random, data)
    return "y ~ z", "bernoulli", data, truth, eta


def crossed_and_nested(random):
    data = predictors(random)
    truth, eta = population(random, data)
    eta += sum(intercepts(random, data, truth, g) for g in ("few", "child", "parent"))
    return "y ~ z + (1|few) + (1|child) + (1|parent)", "bernoulli", data, truth, eta


def correlated(random):
    data = predictors(random, 40)
    truth, eta = population(random, data)
    sds, r = abs(random.normal(size=2)), 2 * random.beta(2, 2) - 1
    covariance = np.outer(sds, sds) * np.array([[1, r], [r, 1]])
    effects = random.multivariate_normal([0, 0], covariance, 5)
    truth |= {"1|few_sigma": sds[0], "z|few_sigma": sds[1], "few_cor[1, z]": r}
    truth |= {"z|few[1]": effects[1, 1]}
    eta += effects[data.few, 0] + effects[data.few, 1] * data.z
    return "y ~ z + (1 + z | few)", "poisson", data, truth, eta


def least_p_value(simulate, repeats, method, **options):
    """Of the ranks' location, spread and shape, times the number of such tests."""
    random, ranks = np.random.default_rng(0), []
    for seed in range(repeats):
        formula, family, data, truth, eta = simulate(random)
        if eta is not None:
            data = data.assign(y=respond(random, family, eta))
        fit = foliax.fit(
            formula,
            data,
            family=family,
            center_predictors=False,
            draws=20,
            seed=seed,
            method=method,
            progress=False,
            **{"priors": PRIORS} | options,
        )
        draws = draws_of(fit)
        draws = np.column_stack([np.ravel(draws[name]) for name in truth])
        ranks.append(rank(draws, np.array(list(truth.values())), random))
    return overall(p_values(np.array(ranks)))


@pytest.mark.parametrize(
    ("simulate", "repeats"),
    [
        (plain, 100),
        pytest.param(crossed_and_nested, 40, marks=SLOW),
        pytest.param(correlated, 40, marks=SLOW),
    ],
)
@pytest.mark.parametrize("method", ["auto", "conjugate_directions"])
def test_ranks_are_uniform(simulate, repeats, method):
    assert least_p_value(simulate, repeats, method) > 1e-3


def test_a_kernel_that_never_goes_downhill_is_rejected(monkeypatch):
    def greedy(current, proposal, log_ratio, uniform):
        point, _ = metropolis(current, proposal, log_ratio, uniform)
        rise = proposal.log_density - current.log_density
        return metropolis(current, point, 1e9 * rise, uniform)[0], _

    advance = _programs.advance
    fresh = jax.jit(lambda *a, **k: advance(*a, **k), static_argnames="capacity")
    monkeypatch.setattr("foliax.samplers._hamiltonian.metropolis", greedy)
    monkeypatch.setattr(_programs, "compiled_advance", lambda one_core: fresh)
    monkeypatch.setattr("foliax.inference._warmup.ROUNDS", 0)
    monkeypatch.setattr("foliax.inference._warmup.LEAPFROG_STEPS", (0,))
    assert least_p_value(plain, 20, "conjugate_directions") < 1e-9
