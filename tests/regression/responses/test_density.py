"""The sampler's density of several responses, against SciPy's row by row."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import foliax
from foliax.regression.families import _multivariate
from foliax.regression.posterior import build_problem
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up
from tests.regression.posterior.test_density import plain_targets
from tests.regression.responses.tables import TAGGED, table

pytestmark = pytest.mark.usefixtures("x64")

PRIORS = {"Intercept": "Normal(0, 2)", "coefficients": "Normal(0, 2)"}
DATA = table()
GROUP = DATA.g.str[1].astype(int).to_numpy()


def gaps(formula, twin, priors, gradient=False, **options):
    """The target less its twin, at random positions."""
    model = foliax.Model(
        formula, DATA, priors=PRIORS | priors, center_predictors=False, **options
    )
    regression, step, found = model._stated.regression, 1e-5, []
    variables = [v for part in regression.variables() for v in part]
    cuts = np.cumsum([v.size for v in variables])[:-1]
    for target, size, volume in plain_targets(build_problem(regression)):
        for position in np.random.default_rng(1).normal(size=(3, size)):
            moves = step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
            density, draws = target.evaluate_batch((position + moves).T)
            jacobian = (draws[:, 1 : size + 1] - draws[:, size + 1 :]) / (2 * step)
            at = {}
            for v, part in zip(variables, np.split(draws[:, 0], cuts), strict=True):
                labels = next(iter(v.axes.values()), ())
                at[v.name] = part[np.argsort(labels)] if v.name[-2:] == "|g" else part
            stretch = np.linalg.slogdet(jacobian)[1]
            found.append(density[0] + volume - twin(at) - stretch)
    if gradient:
        slope = (density[1 : size + 1] - density[size + 1 :]) / (2 * step)
        own = jax.jit(lambda t, p: t.gradient(p))(target, position)
        np.testing.assert_allclose(own, slope, atol=1e-3)
    return np.ptp(found)


def matrix(pairs):
    size = int((2 * len(pairs)) ** 0.5) + 1
    found = np.zeros((size, size))
    found[np.triu_indices(size, 1)] = pairs
    return found + found.T + np.eye(size)


def normal(at, *names):
    return sum(stats.norm.logpdf(at[name], 0, 2).sum() for name in names)


def group_prior(at, names):
    """Exponential(1) sds, LKJ(2), and one normal for each level's effects."""
    sds, r = np.hstack([at[f"{name}_sigma"] for name in names]), matrix(at["g_cor"])
    effects = np.column_stack([at[name] for name in names])
    total = stats.multivariate_normal(cov=r * np.outer(sds, sds)).logpdf(effects).sum()
    return total - sds.sum() + np.linalg.slogdet(r)[1]


def test_three_families_with_their_own_rows_and_correlated_group_effects():
    formula = [*TAGGED, "sigma ~ x", "grade ~ x + (1 | p | g)"]

    def twin(at):
        total = normal(at, "a_Intercept", "a_x", "b_Intercept", "b_z", "grade_x")
        total += normal(at, "b_sigma_Intercept", "b_sigma_x", "grade_threshold")
        total += group_prior(at, ["a_1|g", "a_x|g", "b_1|g", "grade_1|g"])
        total -= at["a_sigma"] + at["b_nu"]
        a = at["a_Intercept"] + at["a_1|g"][GROUP]
        a = a + (at["a_x"] + at["a_x|g"][GROUP]) * DATA.x.values
        total += np.nansum(stats.norm.logpdf(DATA.a, a, at["a_sigma"]))
        b = at["b_Intercept"] + at["b_z"] * DATA.z.values + at["b_1|g"][GROUP]
        sigma = np.exp(at["b_sigma_Intercept"] + at["b_sigma_x"] * DATA.x.values)
        total += np.nansum(stats.t.logpdf(DATA.b, at["b_nu"], b, sigma))
        eta = at["grade_x"] * DATA.x.values + at["grade_1|g"][GROUP]
        cuts, code = np.r_[-np.inf, at["grade_threshold"], np.inf], DATA.grade.cat.codes
        below, above = (special.expit(cuts[k] - eta) for k in (code, code + 1))
        return total + np.log(above - below).sum()

    priors = dict.fromkeys(["group_sd", "a_sigma", "b_nu"], "Exponential(1)")
    priors |= dict.fromkeys(["sigma_Intercept", "sigma_x", "threshold"], "Normal(0, 2)")
    priors |= {"g_cor": "LKJ(2)"}
    assert gaps(formula, twin, priors, family=["gaussian", "t", "cumulative"]) < 1e-5


RESCOR = ["a ~ x + (1 | p | g)", "b ~ z + (1 | p | g)", "c ~ 1", "sigma ~ x"]


def rows_twin(at, data=DATA):
    """Each row's density, with only the responses that it has."""
    group = data.g.str[1].astype(int).to_numpy()
    means = np.column_stack(
        [
            at["a_Intercept"] + at["a_x"] * data.x.values + at["a_1|g"][group],
            at["b_Intercept"] + at["b_z"] * data.z.values + at["b_1|g"][group],
            np.repeat(at["c_Intercept"], len(data)),
        ]
    )
    sigma, found = np.exp(at["c_sigma_Intercept"] + at["c_sigma_x"] * data.x.values), []
    for y, mean, third in zip(data[["a", "b", "c"]].values, means, sigma, strict=True):
        sds, seen = np.r_[at["a_sigma"], at["b_sigma"], third], ~np.isnan(y)
        given = mean[seen], (matrix(at["rescor"]) * np.outer(sds, sds))[seen][:, seen]
        law = stats.multivariate_normal(*given)
        if "nu" in at:
            law = stats.multivariate_t(*given, df=at["nu"].item())
        found.append(law.logpdf(y[seen]))
    return np.array(found)


def rescor_gap(family, gradient=False):
    def twin(at):
        total = normal(at, "a_Intercept", "a_x", "b_Intercept", "b_z", "c_Intercept")
        total += normal(at, "c_sigma_Intercept", "c_sigma_x")
        total += group_prior(at, ["a_1|g", "b_1|g"])
        total += 2 * np.linalg.slogdet(matrix(at["rescor"]))[1]
        total -= at["a_sigma"] + at["b_sigma"] + at.get("nu", 0)
        return total + DATA.w.values @ rows_twin(at)

    positive = ["group_sd", "sigma", *["nu"] * (family == "t")]
    priors = dict.fromkeys(positive, "Exponential(1)") | {"group_cor": "LKJ(2)"}
    priors |= dict.fromkeys(["sigma_Intercept", "sigma_x"], "Normal(0, 2)")
    options = {"family": family, "rescor": True, "weights": "w"}
    return gaps(RESCOR, twin, priors | {"rescor": "LKJ(3)"}, gradient, **options)


@pytest.mark.parametrize("family", ["gaussian", "t"])
def test_correlated_residuals_where_rows_lack_responses(family):
    assert rescor_gap(family, gradient=family == "t") < 1e-5


def test_taking_a_lacking_residual_for_zero_is_rejected(monkeypatch):
    right = _multivariate._whitening
    monkeypatch.setattr(_multivariate, "_whitening", lambda r, p: right(r, p | True))
    assert rescor_gap("gaussian") > 0.01


@pytest.mark.parametrize("family", ["gaussian", "t"])
def test_the_log_likelihood_of_rows_fitted_and_of_new_ones(family):
    fit = made_up(RESCOR, DATA, (2, 5), family=family, rescor=True, weights="w")
    draw = fit.trace["posterior"].to_dataset().isel(chain=1, draw=3)
    draw = draw.sortby(["a_g__factor_dim", "b_g__factor_dim"])
    at = {name: np.atleast_1d(each.values) for name, each in draw.items()}
    np.testing.assert_allclose(fit.log_likelihood()[1, 3], DATA.w * rows_twin(at))
    new = table(seed=1)[::-1]
    np.testing.assert_allclose(fit.log_likelihood(new)[1, 3], rows_twin(at, new))
    alone = rows_twin(at, new.assign(a=np.nan))
    np.testing.assert_allclose(fit.log_likelihood(new.drop(columns="a"))[1, 3], alone)
