"""The log prior of a fit's draws, and how far it moves each parameter."""

import functools
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import foliax
from foliax import priors
from foliax.priors._mass import RANGES, log_mass
from foliax.regression.analysis import Draws
from foliax.regression.analysis._log_prior import Seen, as_priors_see, log_prior
from tests.regression.analysis.made_up import made_up
from tests.regression.simulate import table
from tests.regression.terms.test_contract import CASES, design_of, draw_of
from tests.regression.terms.twins import twin
from tests.regression.textbook import PRIORS, _population, _prior

TILTED = {"rho": priors.Beta(2, 5), "cor": priors.LKJ(3)}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=40)
DATA = {"x": X - X.mean(), "nothing": 1e-6 * RANDOM.normal(size=40), "se": 1 + 0 * X}
DATA["y"] = 1 + X + RANDOM.normal(size=40)


def total(fit, draws):
    return sum(each.log_prior() for each in as_priors_see(fit, draws))


@pytest.mark.parametrize("case", CASES)
def test_every_terms_log_prior_is_the_twins(case):
    (formula, options), data = CASES[case], table("gaussian")
    names = foliax.Model(formula, data, **options).priors
    given = {name: p for name in names for end, p in TILTED.items() if end in name}
    fit = made_up(formula, data, (2, 4), priors=given, **options)
    design, chosen, right = design_of(case), fit.priors, []
    for draw in np.ndindex(2, 4):
        at, parts = draw_of(fit, *draw), []

        def note(name, value, parts=parts):
            parts.append(_prior(chosen[name], value))
            return 0

        if f"{design.effects[-1].name}_range" in at:  # Made up apart from rho.
            at[f"{design.effects[-1].name}_range"] = 1.0
        at = {k: v for k, v in at.items() if not k.endswith("_phi")}
        for term in design.all_terms:
            if term.section != "population":
                twin(term, note, at)
        parts += [_population(design, k, chosen, True, at) for k in design.predictors]
        parts += [_prior(chosen[k], at[k]) for k in chosen.keys() & {"sigma"}]
        right.append(sum(parts))
    assert np.ptp(total(fit, Draws(fit.trace, None)) - right) < 1e-8


def test_thresholds_are_judged_with_the_predictors_centred():
    data = table("cumulative")
    fit = made_up("y ~ x + z", data, (2, 4), family="cumulative")
    design = fit._training
    right = [
        _population(design, "mu", fit.priors, True, draw_of(fit, *draw))
        for draw in np.ndindex(2, 4)
    ]
    assert np.ptp(total(fit, Draws(fit.trace, None)) - right) < 1e-8


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + (1 + z | few)", "categorical", {}),
        ("y ~ cs(x) + kind; disc ~ 0 + center(z)", "sratio", {}),
        ("y ~ me(x, exposure) + z", "gaussian", {}),
        ("y ~ x + z", "gaussian", {"priors": {"x": priors.Constant(1)}}),
        (["y ~ (1 | p | few)", "z ~ x + (1 | p | few)"], "gaussian", {"rescor": True}),
        (["y ~ x", "z ~ (1 | p | few)", "x ~ (1 | p | few)"], "categorical", {}),
    ],
)
def test_every_prior_is_seen_once(formula, family, options):
    data = table(family)
    if len(formula) == 3:
        family = [family, "gaussian", "gaussian"]
    fit = made_up(formula, data, (2, 60), family=family, **options)
    seen = as_priors_see(fit, Draws(fit.trace, None))
    free = [k for k, p in fit.priors.items() if not isinstance(p, priors.Constant)]
    assert sorted(each.name for each in seen) == sorted(free)
    assert all(each.values.shape[1] == 120 for each in seen)
    assert list(fit.sensitivity().index) == list(fit.summary().index)
    if len(fit.responses) > 1:
        assert list(fit["z"].sensitivity().index) == list(fit["z"].summary().index)


@pytest.mark.parametrize(
    ("prior", "link"),
    [
        *((getattr(priors, k)(2.5), "log") for k in ("HalfNormal", "HalfCauchy")),
        *((getattr(priors, k)(3, 2), "log") for k in ("Gamma", "InverseGamma")),
        *((getattr(priors, k)(3, 2), "log") for k in ("HalfStudentT", "LogNormal")),
        *(
            (getattr(priors, k)(1, 2), link)
            for k in ("Normal", "Cauchy", "Laplace")
            for link in ("identity", "log")
        ),
        (priors.StudentT(3, -1, 2), "log"),
        (priors.Exponential(3), "identity"),
        (priors.Uniform(-1, 3), "log"),
        (priors.Beta(2, 3), "logit"),
        (priors.Truncated(priors.Beta(2, 3), -0.5, 0.7), "stretched"),
        (priors.Truncated(priors.Beta(2, 3), 0.2), "logit"),
        (priors.Truncated(priors.Normal(0, 1), 9, 11), "identity"),
        (priors.Truncated(priors.Gamma(2, 1), upper=1), "log"),
    ],
    ids=str,
)
def test_a_priors_density_integrates_to_one(prior, link):
    seen = Seen("", prior, np.empty((0, 0)), link, ())
    limits = prior.limits if link == "stretched" else prior.bounds
    ends = np.clip(limits, *RANGES[link])
    whole = integrate.quad(lambda x: seen.density(np.array([x]))[0], *ends)[0]
    assert whole == pytest.approx(1, abs=1e-6)
    if link == "identity" and (right := PRIORS.get(type(prior).__name__)):
        kernel = prior.log_kernel(np.array(0.7), *prior.arguments.values())
        density = right(*prior.arguments.values()).logpdf(0.7)
        assert kernel - log_mass(prior) == pytest.approx(density)


@functools.cache
def conjugate():
    given = {"Intercept": "Normal(0, 50)", "x": "Normal(0, 0.2)"}
    given["nothing"] = "Normal(0, 1)"
    options = {"priors": given, "seed": 0, "progress": False, "draws": 1500}
    return foliax.fit("se(y, se) ~ x + nothing", DATA, **options)


def test_shifts_and_shares_are_exact_for_a_conjugate_model():
    """With precisions P and L, the mean is Lm / (L + αP) and the variance its own."""
    found, data = conjugate().sensitivity(), DATA["x"] @ DATA["x"]
    whole, estimate = data + 25, DATA["x"] @ DATA["y"] / data
    right = [[0, 0], [-25 * data * estimate / whole**1.5, 25 / whole], [0, 1]]
    gaps = (found[["shift", "share"]] - np.array(right)).abs().max(axis=1)
    assert (gaps < 4 * found["error"]).all()
    assert found["error"].max() < 0.12
    assert list(found["prior"][1:]) == ["x", "nothing"]
    remarks = ["", "pulled by the prior", "narrowed by the prior"]
    assert list(found["diagnosis"]) == remarks


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # In ArviZ.
def test_arviz_reads_the_log_prior():
    from arviz_stats import psense

    trace = conjugate().to_arviz(draws=2000)
    assert set(trace["log_prior"].data_vars) == {"Intercept", "x", "nothing"}
    right = stats.norm(0, 0.2).logpdf(trace["posterior"]["x"])
    assert np.ptp(trace["log_prior"]["x"].values - right) < 1e-9
    found = psense(trace, group_var_names=["Intercept", "x"])
    assert found["Intercept"] < 0.05 < found["x"]


def test_an_old_file_is_judged_by_the_priors_that_it_was_fitted_with():
    fit = foliax.load(Path(__file__).parents[1] / "first_defaults" / "far.nc")
    seen = as_priors_see(fit, Draws(fit.trace, 10))
    assert {each.name: each.prior for each in seen} == fit.priors


def test_what_has_no_one_set_of_priors_or_no_posterior_says_so():
    fit = made_up("y ~ x")
    pooled = foliax.pool([fit, fit])
    assert not log_prior(pooled, Draws(pooled.trace, 8))
    with pytest.raises(foliax.InputError, match="one of its `fits`"):
        pooled.sensitivity()
    with pytest.raises(foliax.InputError, match="needs 100 draws"):
        fit.sensitivity(draws=20)
