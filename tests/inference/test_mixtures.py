"""Jumps between the components of a mixture are exact, however poor its shares."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest
from scipy import special, stats

from foliax.inference import Problem, Settings, fit_mixture, join, run, through_mixture
from foliax.samplers import Frame, NormalMixture, Selector
from tests.samplers.invariance import Density, TwoModes

pytestmark = pytest.mark.usefixtures("x64")

TRUTH = TwoModes()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Part(Density):
    """`TwoModes` about a centre, times its share of one side of the valley, if any."""

    centre: float
    side: float

    def evaluate(self, position):
        x = position + self.centre
        return TRUTH.log_density(x) + jax.nn.log_sigmoid(5 * self.side * (x[0] + 1)), x

    def log_density(self, position):
        return self.evaluate(position)[0]


def distance(problem):
    """Kolmogorov's, in standard errors."""
    result = run(lambda: problem, Settings(seed=0, progress=False))
    assert result.converged
    found = stats.kstest(
        TRUTH.uniforms(result.record.values.reshape(-1, 1))[:, 0], "uniform"
    )
    return found.statistic * np.sqrt(result.diagnostics.ess[0])


def two_modes():
    modes = [Problem(Part(*at), 1, 1, 1e3, 1e3) for at in ((-2.0, -1.0), (1.5, 1.0))]
    return join(modes, np.array([0.9, 0.1]))


def poor_mixture():
    means, variances = np.array([[-1.8], [1.0]]), np.array([[[0.2]], [[1.5]]])
    mixture = NormalMixture.of(np.array([0.6, 0.4]), means, variances)
    return through_mixture(Problem(Part(0.0, 0.0), 1, 1, 1e3, 1e3), mixture)


@pytest.mark.parametrize("problem", [two_modes, poor_mixture])
def test_modes_are_sampled_in_the_right_proportions(problem):
    assert distance(problem()) < 2.2


@pytest.fixture
def fresh_programs():
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.usefixtures("fresh_programs")
@pytest.mark.parametrize("fault", ["shares", "preconditioners", "mixture"])
def test_a_term_left_out_is_exposed(monkeypatch, fault):
    choose, terms = Selector.choose, NormalMixture.log_terms
    if fault == "shares":
        monkeypatch.setattr(
            Selector, "choose", lambda s, u: (choose(s, u)[0], -u * u / 2)
        )
    elif fault == "preconditioners":
        monkeypatch.setattr(Frame, "log_volume", 0.0)
    else:
        monkeypatch.setattr(NormalMixture, "log_terms", lambda *a: 0.5 * terms(*a))
    assert distance(poor_mixture() if fault == "mixture" else two_modes()) > 8


@pytest.mark.parametrize("seed", range(3))
def test_the_fitted_mixture_covers_a_narrow_mode_a_light_one_and_a_plateau(seed):
    random = np.random.default_rng(seed)
    centres, masses = random.uniform(-7, 7, (3, 2)), np.array([0.7, 0.299, 0.001])
    sds = np.array([[0.05, 0.1], [2.0, 0.3], [0.3, 0.3]])

    def log_density(x):
        terms = stats.norm.logpdf(x[:, None], centres, sds).sum(2)
        return special.logsumexp(terms, 1, masses)

    mixture = fit_mixture(log_density, np.zeros(2), np.full(2, 5.0))
    x = random.normal(centres, sds, (200, 3, 2)).reshape(-1, 2)
    log_q = special.logsumexp(mixture.log_terms(x), 0) - np.log(2 * np.pi)
    assert np.quantile(log_density(x) - log_q, 0.99) < np.log(4)
