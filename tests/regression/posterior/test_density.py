"""The sampler's target is the posterior, exactly, whatever the surrogate makes of it.

The twin is the textbook density in SciPy, times a Jacobian by finite differences.
"""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import foliax
from foliax import priors
from foliax.regression.design import build_design
from foliax.regression.posterior._chart import Chart
from tests.regression.simulate import MEANS, left, table

pytestmark = pytest.mark.usefixtures("x64")

SCIPY = {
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
}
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


def likelihood(model, response, eta, at):
    mean = {"identity": lambda eta: eta, "log": np.exp, **MEANS}[model.link](eta)
    y = response.values
    match model.family:
        case "gaussian":
            return stats.norm.logpdf(y, mean, at.get("sigma", response.standard_errors))
        case "t":
            return stats.t.logpdf(y, at["nu"], mean, at["sigma"])
        case "bernoulli":
            return stats.bernoulli.logpmf(y, mean)
        case "binomial":
            return stats.binom.logpmf(y, response.trials, mean)
        case "poisson":
            return stats.poisson.logpmf(y, mean)
        case "negativebinomial":
            return stats.nbinom.logpmf(
                y, at["alpha"], at["alpha"] / (at["alpha"] + mean)
            )
        case "gamma":
            return stats.gamma.logpdf(y, at["alpha"], 0, mean / at["alpha"])
        case "beta":
            return stats.beta.logpdf(y, mean * at["kappa"], (1 - mean) * at["kappa"])


def textbook(model, design, centred, at):
    names = [name for term in design.terms for name in term.column_names]
    coefficients = np.array([at[name] for name in names])
    eta = design.offset + design.matrix @ coefficients
    if centred and "Intercept" in at:
        means = np.average(design.matrix, 0, design.weights)
        at = at | {"Intercept": means @ coefficients}
    total = sum(
        SCIPY[type(prior).__name__](*prior.arguments.values()).logpdf(at[name])
        for name, prior in model.priors.items()
        if not isinstance(prior, priors.LKJ)
    )
    for group in design.groups:
        g = group.factor
        columns = [(t.name, c) for t in group.terms for c in t.labels or [None]]
        sds = [at[f"{n}|{g}_sigma" + (f"[{c}]" if c else "")] for n, c in columns]
        effects = np.array(
            [
                [at[f"{n}|{g}[{c}, {v}]" if c else f"{n}|{g}[{v}]"] for n, c in columns]
                for v in group.levels
            ]
        )
        correlation = np.eye(len(sds))
        if group.correlated:
            short = [f"{n}[{c}]" if c else n for n, c in columns]
            for i, j in zip(*np.triu_indices(len(sds), 1), strict=True):
                value = at[f"{g}_cor[{short[i]}, {short[j]}]"]
                correlation[i, j] = correlation[j, i] = value
            eta_less_one = model.priors[f"{g}_cor"].eta - 1
            total += eta_less_one * np.linalg.slogdet(correlation)[1]
        covariance = correlation * np.outer(sds, sds)
        total += stats.multivariate_normal(cov=covariance).logpdf(effects).sum()
        eta = eta + (effects[group.index] * group.matrix).sum(1)
    return total + design.weights @ likelihood(model, design.response, eta, at)


def gaps(formula, family, link=None, forces=False, **options):
    """The target less its twin, at three random positions."""
    data = table(family, link or "logit")
    model = foliax.Model(formula, data, family=family, link=link, **options)
    design = build_design(formula, data, weights=options.get("weights"))
    names = [
        name for part in model._variables() for v in part for name in v.element_names
    ]
    problem = model._problem()
    size, step = problem.dimension, 1e-5
    evaluate = jax.jit(jax.vmap(type(problem.target).evaluate, (None, 0)))
    force = jax.jit(lambda target, position: target.force(position))
    found = []
    for position in np.random.default_rng(1).normal(size=(3, size)):
        moves = step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        density, draws = map(np.asarray, evaluate(problem.target, position + moves))
        jacobian = (draws[1 : size + 1] - draws[size + 1 :]) / (2 * step)
        at = dict(zip(names, draws[0], strict=True))
        twin = textbook(model, design, options.get("center_predictors", True), at)
        found.append(density[0] - twin - np.linalg.slogdet(jacobian)[1])
        if forces:
            slope = (density[1 : size + 1] - density[size + 1 :]) / (2 * step)
            np.testing.assert_allclose(
                force(problem.target, position), slope, atol=1e-3
            )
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
    forces = family in ("binomial", "beta")
    assert np.ptp(gaps(formula, family, link, forces, weights="weight")) < 1e-6


def test_every_prior_on_uncentred_predictors():
    formula = "y ~ x * z + kind + exposure + trials"
    found = gaps(formula, "gaussian", priors=EVERY_PRIOR, center_predictors=False)
    assert np.ptp(found) < 1e-6


@pytest.mark.parametrize(
    ("formula", "family", "forces"),
    [
        ("y ~ x + (1 | few) + (1 | many) + (0 + z | parent)", "bernoulli", False),
        ("y ~ x + (1 | row) + (1 | child) + (1 + x | parent)", "poisson", True),
        ("y ~ 0 + kind + (1 + kind | few) + (0 + trials | few)", "gaussian", False),
        ("se(y, exposure) ~ 0 + (1 | parent)", "gaussian", False),
    ],
)
def test_crossed_nested_and_correlated_groups(formula, family, forces):
    given = {"group_cor": priors.LKJ(2.5), "group_sd": priors.HalfCauchy(0.7)}
    assert np.ptp(gaps(formula, family, None, forces, priors=given)) < 1e-5


def test_rows_in_several_tiles(monkeypatch):
    monkeypatch.setattr("foliax.regression.posterior._target.TILE", 17)
    assert np.ptp(gaps("y ~ x + (1 | few)", "poisson", forces=True)) < 1e-6


def test_the_twin_exposes_a_chart_without_its_jacobian(monkeypatch):
    right = Chart._stretch
    monkeypatch.setattr(
        Chart, "_stretch", lambda chart, x: (right(chart, x)[0], 0 * x[0])
    )
    assert np.ptp(gaps("y ~ x + z + few + trials + weight + row", "gaussian")) > 1e-3


def test_a_gaussian_models_levels_are_standard_normal_given_the_hyperparameters():
    """The nests are exact: the chart leaves no funnel."""
    formula = "y ~ 0 + (1 + x | child) + (1 | parent)"
    problem = foliax.Model(formula, table("gaussian"))._problem()
    target = replace(problem.target, rough_tiles=problem.target.tiles)
    position = 2 * np.random.default_rng(2).normal(size=problem.dimension)
    force = jax.jit(type(target).force)(target, position)
    np.testing.assert_allclose(force[5:], -position[5:], atol=1e-3)
