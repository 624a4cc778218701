"""Fields and smooths, from formula to draws."""

import json

import jax
import numpy as np
import pytest
from scipy import linalg, stats

import foliax
from foliax.priors import Normal
from foliax.regression.design import build_design
from tests.regression.compare import assert_matches_grid, assert_moments
from tests.regression.simulate import MAP, problem_of, table
from tests.shared import SLOW, shared_file

RANDOM = np.random.default_rng(0)
TIME = np.delete(np.arange(90), [7, 40, 41, 42])
ERRORS = RANDOM.uniform(0.1, 1.5, len(TIME))
SERIES = {"t": TIME, "e": ERRORS, "y": RANDOM.normal(np.sin(TIME / 9), ERRORS)}


@pytest.mark.parametrize("most_dense", [1000, 0])
def test_a_random_walk_with_gaps_matches_quadrature(most_dense, monkeypatch):
    """With known errors, the effects and the intercept integrate out."""
    monkeypatch.setattr("foliax.regression.terms._field_prior.MAX_DENSE", most_dense)
    given = {"Intercept": Normal(0, 2)}
    fit = foliax.fit("se(y, e) ~ rw1(t)", SERIES, priors=given, seed=0, progress=False)
    assert fit.converged
    steps = np.diff(np.eye(90), axis=0)
    walk, grid = linalg.pinvh(steps.T @ steps), np.linspace(0.02, 0.6, 300)
    nu, scale = fit.priors["rw1(t)_sigma"].arguments.values()
    logs, means = stats.t(nu, 0, scale).logpdf(grid), []
    for i, sd in enumerate(grid):
        covariance = 4 + sd**2 * walk[TIME][:, TIME] + np.diag(ERRORS**2)
        logs[i] += stats.multivariate_normal(cov=covariance).logpdf(SERIES["y"])
        cross = sd**2 * walk[41, TIME]
        solved = np.linalg.solve(covariance, np.column_stack([SERIES["y"], cross]))
        mean, explained = cross @ solved
        means.append([mean, mean**2 + sd**2 * walk[41, 41] - explained])
    posterior = fit.trace["posterior"]
    assert_matches_grid(posterior["rw1(t)_sigma"].values, grid, logs)
    mean, square = np.average(means, 0, np.exp(logs - logs.max()))
    expected = {"mean": (mean, 0), "sd": (np.sqrt(square - mean**2), 0)}
    assert_moments(posterior["rw1(t)"].values[..., 41], expected)
    np.testing.assert_allclose(posterior["rw1(t)"].sum("rw1(t)_dim"), 0, atol=1e-10)


@pytest.mark.parametrize("term", ["rw2(t)", "s(t, k=50)"])
def test_the_approximation_finds_a_quick_wiggle(term, x64):
    """Its evidence is flat for small sds, where the wiggle passes for noise."""
    times = np.arange(240)
    data = {"t": times, "y": np.random.default_rng(1).normal(np.sin(times / 2), 0.1)}
    problem = problem_of(foliax.Model(f"y ~ {term}", data))
    _, draw = jax.jit(type(problem.target).evaluate)(
        problem.target, np.zeros(problem.dimension)
    )
    assert draw[2] < 0.2  # sigma


def test_bym2_scales_each_component_and_leaves_islands_standard():
    (field,) = build_design("y ~ bym2(parent)", table("poisson"), adjacency=MAP).fields
    root = field.process(dense=True).penalties[0].root
    covariance, place = root @ root.T, field.levels.index
    for members in (range(13), range(13, 18), [18, 19, 30]):
        at = [place(str(area)) for area in members]
        assert np.log(np.diag(covariance)[at]).mean() == pytest.approx(0, abs=1e-12)
        np.testing.assert_allclose(root[at].sum(0), 0, atol=1e-12)
    island = place("20")
    np.testing.assert_allclose(covariance[island], np.eye(len(root))[island])


def test_new_yorks_scaling_is_the_published_one():
    path = shared_file("posteriordb/traffic_accident_nyc.json")
    data = json.loads(path.read_text())["data"]
    rows = {"y": data["y"], "area": 1 + np.arange(data["N"])}
    edges = np.column_stack([data["node1"], data["node2"]])
    (field,) = build_design("y ~ icar(area)", rows, adjacency=edges).fields
    typical = field.process(dense=False).typical
    assert typical**2 == pytest.approx(data["scaling_factor"], 1e-3)


@SLOW
def test_the_prior_alone_is_sampled_as_stated():
    model = foliax.Model("y ~ x + ar1(few); sigma ~ z", table("gaussian"))
    draws = model.sample_prior(seed=0, progress=False).trace["posterior"]
    assert_moments(draws["ar1(few)_rho"].values, {"mean": (0, 0), "sd": (3**-0.5, 0)})
    for name in ("x", "sigma_z"):
        mean, sd = model.priors[name].arguments.values()
        assert_moments(draws[name].values, {"mean": (mean, 0), "sd": (sd, 0)})
