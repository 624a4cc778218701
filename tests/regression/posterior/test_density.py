"""The sampler's target is the posterior, exactly, whatever the approximation makes of
it.

The twin is the textbook density in SciPy, times a Jacobian by finite differences.
"""

from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import pytest
from scipy import optimize

import foliax
from foliax import priors
from foliax.regression.design import build_design
from foliax.regression.families import labelling
from foliax.regression.posterior import _build
from foliax.regression.posterior._reparameterisation import Reparameterisation
from foliax.regression.posterior._target import Posterior
from foliax.regression.terms import _series
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import LOGISTIC, MAP, left, problem_of, table
from tests.regression.textbook import log_posterior

pytestmark = pytest.mark.usefixtures("x64")

EVERY_PRIOR = {
    "Intercept": priors.StudentT(4, 0.3, 2),
    "x": priors.Gamma(2, 3),
    "z": priors.Laplace(0.1, 0.5),
    "kind[b]": priors.Cauchy(-0.2, 0.7),
    "kind": priors.HalfNormal(0.6),
    "x:z": priors.Flat(),
    "exposure": priors.HalfStudentT(3, 0.4),
    "trials": priors.HalfFlat(),
    "sigma": priors.Normal(1, 0.5),
}


def plain_problem(model, split=None):
    """Without the mixture that would be fitted to a collapsed model's hyperparameters.
    That takes up to twenty seconds, and `plain_targets` would take it off again."""
    with mock.patch.object(_build, "_with_mixture", lambda problem, _: problem):
        return problem_of(model, split)


def plain_targets(problem):
    """Each mode's whole posterior, its dimension, and the constant that it lacks."""
    for mode in problem.modes:
        volume = mode.target.prior.responsibility.log_volume
        yield mode.target.restricted(None), mode.dimension, volume
    if problem.selector is None:
        yield problem.target, problem.dimension, 0
    elif not problem.modes:
        yield problem.target.target, problem.dimension - 1, 0


def gaps(
    formula,
    family,
    link=None,
    gradients=False,
    share=slice(None),
    problem=None,
    **options,
):
    """The target less its twin, at three random positions of each mode. The target gets
    only this process's `share` of the rows. Its `problem` may be built already."""
    data = table(getattr(family, "name", family), link or "logit")
    model = foliax.Model(formula, data[share], family=family, link=link, **options)
    shared = {k: options.get(k) for k in ("weights", "adjacency", "matrices")}
    design = build_design(formula, data, labelled=labelling(family), **shared)
    variables = [v for part in model._stated.regression.variables() for v in part]
    cuts = np.cumsum([v.size for v in variables])[:-1]
    problem = problem or plain_problem(model, options.get("split"))
    evaluate = jax.jit(jax.vmap(Posterior.evaluate, (None, 0)))
    gradient = jax.jit(lambda target, position: target.gradient(position))
    centred, step, found = options.get("center_predictors", True), 1e-5, []
    for target, size, volume in plain_targets(problem):
        for position in np.random.default_rng(1).normal(size=(3, size)):
            moves = step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
            density, draws = map(np.asarray, evaluate(target, position + moves))
            jacobian = (draws[1 : size + 1] - draws[size + 1 :]) / (2 * step)
            parts = zip(variables, np.split(draws[0], cuts), strict=True)
            at = {v.name: part.reshape(v.shape) for v, part in parts}
            twin = log_posterior(model, design, centred, at)
            stretch = np.log(np.linalg.svdvals(jacobian)).sum()
            found.append(density[0] + volume - twin - stretch)
            if gradients:
                slope = (density[1 : size + 1] - density[size + 1 :]) / (2 * step)
                np.testing.assert_allclose(gradient(target, position), slope, atol=1e-3)
    return found


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", None),
        ("t", None),
        ("bernoulli", "logit"),
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("poisson", None),
        ("negativebinomial", None),
        ("gamma", None),
        ("beta", "probit"),
    ],
)
def test_families_with_merged_rows_weights_and_offsets(family, link):
    formula = f"{left(family)} ~ kind + few + offset(0.1 * floor(exposure))"
    gradients = family in ("binomial", "beta")
    assert np.ptp(gaps(formula, family, link, gradients, weights="weight")) < 1e-6


def test_every_prior_on_uncentred_predictors():
    formula = "y ~ x * z + kind + exposure + trials"
    found = gaps(formula, "gaussian", priors=EVERY_PRIOR, center_predictors=False)
    assert np.ptp(found) < 1e-6


@pytest.mark.parametrize(
    ("formula", "family", "gradients"),
    [
        ("y ~ x + (1 | few) + (1 | many) + (0 + z | parent)", "bernoulli", False),
        ("y ~ x + (1 | row) + (1 | child) + (1 + x | parent)", "poisson", True),
        ("y ~ 0 + kind + (1 + kind | few) + (0 + trials | few)", "gaussian", False),
        ("se(y, exposure) ~ 0 + (1 | parent)", "gaussian", False),
    ],
)
def test_crossed_nested_and_correlated_groups(formula, family, gradients):
    given = {"group_cor": priors.LKJ(2.5), "group_sd": priors.HalfCauchy(0.7)}
    assert np.ptp(gaps(formula, family, None, gradients, priors=given)) < 1e-5


@pytest.mark.parametrize("outer", ["(1 | parent)", "(1 | child) + (1 + z | parent)"])
def test_a_factor_that_follows_a_smaller_one(monkeypatch, outer):
    """At the reference, the effects' noise is then standard normal."""
    monkeypatch.setattr("foliax.regression.posterior._structure.SMALL", 0)
    monkeypatch.setattr("foliax.regression.posterior._collapse.FEW_ROWS", 0)
    formula = f"y ~ 0 + (1 + x | many) + {outer}"
    assert np.ptp(gaps(formula, "gaussian")) < 1e-5
    problem = problem_of(foliax.Model(formula, table("gaussian")))
    target, size, _ = next(plain_targets(problem))
    (own,) = target.prior.maps
    assert type(own.crossed).__name__ == "Following"
    z = np.random.default_rng(0).normal(size=(size, 20))
    at = optimize.fsolve(lambda x: own.stretch(x[:, None])[0][:, 0], 0 * own.root[0])
    z[: len(own.root)] = np.linalg.solve(own.root, at)[:, None]
    weights = [
        replace(target, prior=replace(target.prior, maps=(each,))).evaluate_batch(z)[0]
        + 0.5 * (z * z).sum(0)
        for each in (own, replace(own, crossed=None))
    ]
    assert weights[0].std() < weights[1].std() / 100


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("y ~ x + kind + (1 | few)", "cumulative", None),
        ("y ~ 1", "cumulative", "cloglog"),
        ("y ~ kind + (1 | few)", "categorical", None),
        ("y ~ kind; psi ~ few", "zero_inflated_negativebinomial", None),
        ("y ~ x; sigma ~ z + (1 | few)", "t", None),
        ("truncated(censored(y, status), 0.0001) ~ x", "weibull", None),
        ("y ~ x", LOGISTIC, None),
    ],
)
def test_labels_ends_and_further_predictors(formula, family, link):
    gradients = family in ("t", "cumulative")
    assert np.ptp(gaps(formula, family, link, gradients, weights="weight")) < 1e-5


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + bym2(parent) + rw2(trials) + (1 | few)", "poisson"),
        ("y ~ car(parent) + ar1(child)", "bernoulli"),
        ("y ~ icar(parent) + rw1(trials) + s(x, k=6)", "gaussian"),
    ],
)
def test_fields_on_a_map_with_islands_and_components(formula, family):
    given = {"bym2(parent)_rho": priors.Beta(0.5, 2)} if family == "poisson" else {}
    found = gaps(
        formula, family, None, family == "poisson", adjacency=MAP, priors=given
    )
    assert np.ptp(found) < 1e-5


@pytest.mark.parametrize("centred", [True, False])
def test_a_horseshoe_on_some_coefficients(centred):
    given = {"coefficients": priors.Horseshoe(0.3, 1.5, 5), "z": priors.Normal(0, 1)}
    options = {"priors": given, "center_predictors": centred}
    assert np.ptp(gaps("y ~ x + z + kind + trials", "poisson", **options)) < 1e-5


def test_group_priors_at_zero_for_a_slope_far_from_it():
    given = {"group_cor": priors.LKJ(2.5), "group_sd": priors.HalfCauchy(0.7)}
    formula = "y ~ (1 + I(x + 12) + z | few)"
    assert (
        np.ptp(gaps(formula, "poisson", priors=given, center_predictors=False)) < 1e-5
    )


def test_the_twin_exposes_a_process_without_its_determinant(monkeypatch):
    monkeypatch.setattr(_series, "log_sigmoid", lambda u: 0 * u)
    assert np.ptp(gaps("y ~ 0 + ar1(trials)", "poisson")) > 1e-3


def test_rows_in_several_tiles(monkeypatch):
    monkeypatch.setattr("foliax.regression.posterior._tiles.TILE", 17)
    assert np.ptp(gaps("y ~ x + (1 | few)", "poisson", gradients=True)) < 1e-6


@pytest.mark.parametrize("family", ["bernoulli", "categorical"])
def test_a_design_read_where_it_lies_with_overlapping_tiles(monkeypatch, family):
    monkeypatch.setattr("foliax.regression.posterior._tiles.LONGEST", 19)
    monkeypatch.setattr("foliax.regression.posterior._tiles.MAX_COPIED", 0)
    assert np.ptp(gaps("y ~ x * z", family, gradients=True)) < 1e-6


def test_the_twin_exposes_a_map_without_its_jacobian(monkeypatch):
    right = Reparameterisation.stretch
    monkeypatch.setattr(
        Reparameterisation, "stretch", lambda own, x: (right(own, x)[0], 0 * x[0])
    )
    assert np.ptp(gaps("y ~ x + z + few + trials + weight + row", "gaussian")) > 1e-3


def test_a_gaussian_models_levels_are_standard_normal_given_the_hyperparameters(
    monkeypatch,
):
    """The nests are exact: the map leaves no funnel."""
    monkeypatch.setattr("foliax.regression.posterior._collapse.FEW_ROWS", 0)
    formula = "y ~ 0 + (1 + x | child) + (1 | parent)"
    problem = problem_of(foliax.Model(formula, table("gaussian")))
    (rows,) = problem.target.likelihoods
    rows = replace(rows, gradient_tiles=rows.tiles)
    target = replace(problem.target, likelihoods=(rows,))
    position = 2 * np.random.default_rng(2).normal(size=problem.dimension)
    gradient = jax.jit(type(target).gradient)(target, position)
    np.testing.assert_allclose(gradient[5:], -position[5:], atol=1e-3)
