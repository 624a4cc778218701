"""Coordinates that integrate effects out, or serve one of several modes, are exact."""

import jax
import numpy as np
import pytest

import foliax
from foliax import priors
from foliax.regression.blocks._rotated import Rotated
from foliax.regression.posterior import _build, _row_effects, _search, _weigh
from foliax.regression.posterior._approximation import Hold
from foliax.regression.posterior._collapsed import Collapsed
from foliax.regression.posterior._fitting import fork, take_turns
from foliax.regression.posterior._integrated import Autoregressive
from foliax.regression.posterior._reparameterisation import Reparameterisation
from foliax.regression.posterior._row_effects import RowEffects
from foliax.regression.posterior._target import Posterior
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.posterior.test_density import gaps
from tests.regression.simulate import MAP, problem_of, table

pytestmark = pytest.mark.usefixtures("x64")

COLLAPSED = [
    "y ~ kind + ar1(many) + (1 + x | few) + s(z, k=5)",
    "y ~ x + bym2(parent) + rw2(trials)",
    "y ~ 0 + rw2(many) + car(parent)",
    "se(y, exposure) ~ x + (1 | row) + ar1(trials)",
]


@pytest.fixture
def no_mixture(monkeypatch):
    monkeypatch.setattr(_build, "_with_mixture", lambda problem, *_: problem)


def options_of(formula):
    return {"adjacency": MAP} if "parent" in formula else {}


@pytest.mark.usefixtures("no_mixture")
@pytest.mark.parametrize("formula", COLLAPSED)
def test_integrating_out_leaves_the_density_exact(formula):
    given = {"x": priors.Cauchy(0.2, 0.5)} if "~ x" in formula else {}
    found = gaps(
        formula, "gaussian", weights="weight", priors=given, **options_of(formula)
    )
    assert np.ptp(found) < 1e-5


@pytest.mark.usefixtures("no_mixture")
@pytest.mark.parametrize("formula", COLLAPSED)
def test_all_else_is_standard_normal_given_any_hyperparameters(formula):
    model = foliax.Model(formula, table("gaussian"), **options_of(formula))
    problem = problem_of(model)
    assert isinstance(problem.target.prior.maps[0], Collapsed)
    random = np.random.default_rng(0)
    positions = random.normal(size=(4, 5, problem.dimension))
    positions[..., 1 : problem.dense] = 3 * random.normal(
        size=(4, 1, problem.dense - 1)
    )
    positions[..., 0] = 0.1
    evaluate = jax.jit(Posterior.evaluate_batch)
    density = evaluate(problem.target, positions.reshape(20, -1).T)[0].reshape(4, 5)
    marginal = density + 0.5 * (positions[..., problem.dense :] ** 2).sum(2)
    assert np.ptp(marginal, axis=1).max() < 1e-3


@pytest.mark.usefixtures("no_mixture")
def test_the_twin_exposes_a_series_drawn_with_the_wrong_prior(monkeypatch):
    right = Autoregressive.draw

    def draw(self, filtered, x, noise, scale):
        rho = scale.transition[0] / 2
        return right(
            self, filtered, x, noise, scale._replace(transition=(rho, 1 - rho**2))
        )

    monkeypatch.setattr(Autoregressive, "draw", draw)
    assert np.ptp(gaps("y ~ ar1(many)", "gaussian")) > 1e-3


def test_gaussian_effects_for_single_rows_beside_a_factor_too_wide_to_be_dense(
    monkeypatch,
):
    monkeypatch.setattr(_build, "collapsed_work", lambda *_: None)
    formula = "y ~ x + (1 + z | parent) + (1 | row) + (1 | many) + rw1(trials)"
    problem = problem_of(foliax.Model(formula, table("gaussian")))
    assert isinstance((problem.modes or [problem])[0].target.prior.maps[0], RowEffects)
    assert np.ptp(gaps(formula, "gaussian")) < 1e-5


@pytest.fixture
def two_maps(monkeypatch):
    """A second map about other hyperparameters, as if they were a mode."""

    def find_modes(first):
        first = _search.find_modes(first)[0].fitted
        second, places = fork(first), range(len(first[0].hyper))
        second[0].set_hyper(places, first[0].hyper + 0.7)
        second[0].hold = Hold(3, places)
        second[0].hyper_precision *= 3
        for _ in range(3):
            take_turns(second)
        second[0].finish()
        return [_search.Mode(first, []), _search.Mode(second, [])]

    monkeypatch.setattr(_build, "find_modes", find_modes)
    monkeypatch.setattr(_weigh, "NEGLIGIBLE", -np.inf)


@pytest.mark.usefixtures("two_maps")
def test_the_modes_densities_share_one_constant():
    given = {"x": priors.Horseshoe(), "z": priors.HalfNormal(1)}
    formula = "y ~ x + z + ar1(trials) + rw1(parent) + (1 | few)"
    found = gaps(formula, "poisson", priors=given)
    assert len(found) == 6
    assert np.ptp(found) < 1e-5


@pytest.mark.usefixtures("two_maps")
def test_the_twin_exposes_a_mode_without_its_constant(monkeypatch):
    monkeypatch.setattr(Rotated, "log_volume", 0.0)
    assert np.ptp(gaps("y ~ ar1(trials)", "poisson")) > 1e-3


@pytest.mark.usefixtures("two_maps")
def test_the_modes_shares_of_any_point_add_up_to_one():
    problem = problem_of(foliax.Model("y ~ x", table("t"), family="t"))
    shares = [mode.target.prior.responsibility for mode in problem.modes]
    noise = np.random.default_rng(0).normal(size=(2, 4, 25))
    points = np.hstack(shares[0].centres + shares[0].sds * noise)
    found = np.exp([each.log_share(points) - each.log_volume for each in shares])
    np.testing.assert_allclose(found.sum(0), 1)
    assert found[1, 25:].mean() > 2 * found[1, :25].mean()


def test_scaling_all_terms_keeps_the_density_and_its_constant(monkeypatch):
    """As binary effects for single rows do."""
    formula = "y ~ x + (1 + z | few) + ar1(trials) + s(z, k=5)"
    plain, right = gaps(formula, "bernoulli"), Reparameterisation.place
    is_log_scale = np.array([[1, 1, 0, 1, 0, 1]]).T

    def place(own, position):
        factor = 1.7 + 0 * position[0]
        return _row_effects.scaled(own, right(own, position), factor, is_log_scale)

    monkeypatch.setattr(Reparameterisation, "place", place)
    jax.clear_caches()
    scaled = gaps(formula, "bernoulli")
    jax.clear_caches()
    np.testing.assert_allclose(scaled, plain[0], atol=1e-5)


def test_the_twin_exposes_gaussian_row_effects_with_the_wrong_shares(monkeypatch):
    monkeypatch.setattr(_build, "collapsed_work", lambda *_: None)
    monkeypatch.setattr(_row_effects, "log_sigmoid", lambda x: -abs(x))
    assert np.ptp(gaps("y ~ z + (1 | row)", "gaussian")) > 1e-3


@pytest.mark.parametrize(
    ("formula", "family", "given"),
    [
        ("y ~ x + kind", "poisson", {}),
        ("y ~ x", "bernoulli", {"x": "Laplace(0, 1)", "Intercept": "Normal(0, 3)"}),
    ],
)
def test_a_log_concave_posterior_is_not_searched(monkeypatch, formula, family, given):
    tried = []
    monkeypatch.setattr(_search, "_leads_elsewhere", lambda *a: tried.append(a))
    problem_of(foliax.Model(formula, table(family), family=family, priors=given))
    assert not tried
    problem_of(foliax.Model("y ~ (1 | few)", table(family), family=family))
    assert tried
