"""No term, prior, family or coordinates may get a constant of the evidence wrong.

The twin is plain Monte Carlo: the mean likelihood of draws from the prior. Those draws
need no constant, and their likelihood comes from the code that predicts. So that the
mean is steady, the rows are few, or have small weights.
"""

import re
from dataclasses import dataclass, replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import foliax
from foliax import priors
from foliax.inference import Settings, ess
from foliax.priors._area import log_area
from foliax.regression._evidence import log_evidence
from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.families._choose import FAMILIES
from foliax.regression.posterior import log_constant
from foliax.regression.terms import TermPrior, _constants, _field_prior
from foliax.regression.terms._correlations import Decay, Unstructured
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import LOGISTIC, MAP, left, relatedness, table
from tests.shared import SLOW

# The twin's error allows for draws that have not converged.
pytestmark = pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")


@dataclass(frozen=True)
class Peaked(priors.Prior):
    mu: float

    @staticmethod
    def log_kernel(x, mu):
        return 7 - jnp.abs((x - mu) / 0.3) ** 3


NUMBERS = {
    "Intercept": "StudentT(4, 0.3, 0.5)",
    "x": "Gamma(2, 30)",
    "z": "Truncated(Laplace(0.1, 0.5), -0.2, 0.1)",
    "kind[b]": "Uniform(-0.3, 0.4)",
    "kind[c]": "Beta(2, 5)",
    "exposure": "Constant(0.1)",
    "1|few_sigma": "Constant(0.2)",
    "1|parent_sigma": "Normal(-0.2, 0.5)",
    "sigma": "Truncated(LogNormal(0, 1), 0.5, 3)",
}
COUNTS, BINARY = {"family": "poisson"}, {"family": "bernoulli"}
CASES = {
    "priors": ("y ~ x + z + kind + exposure + (1 | few) + (1 | parent)", NUMBERS),
    "own prior": ("y ~ x", {"x": Peaked(0.2), "sigma": Peaked(0.9)}),
    "slopes": ("y ~ (x + z | few) + (x || kind)", {"few_cor": "LKJ(2.5)"}),
    "far slopes": (
        "y ~ (I(0.1 * x + 1.2) | few)",
        {"few_cor": "LKJ(4)"},
        {"center_predictors": False},
    ),
    "by, t": (
        "y ~ (x | gr(few, by=I(few > 2))) + (1 | gr(kind, dist='t'))",
        {"kind_nu": "Gamma(9, 1)"},
    ),
    "cov, mm": ("y ~ (1 | gr(few, cov=A)) + (1 | mm(trials, few))", {}),
    "tag": ("y ~ (1 | p | few); sigma ~ (1 | p | few)", {}),
    "collapsed": ("y ~ x + rw2(trials) + ar1(few) + (1 | kind)", {}),
    "collapsed series": ("y ~ ar1(parent) + car(few)", {}),
    "dense fields": (
        "y ~ bym2(parent) + car(few) + ar1(trials) + rw1(few, by=kind)",
        {"ar1(trials)_rho": "Truncated(Beta(3, 2), -0.5, 0.6)"},
        COUNTS,
    ),
    "sparse maps": ("y ~ bym2(parent) + car(few) + icar(trials)", {}, COUNTS),
    "sparse series": ("y ~ rw1(trials) + rw2(few) + ar1(parent)", {}, COUNTS),
    "sparse, by": ("y ~ 0 + rw2(few, by=kind) + ar1(trials, by=kind)", {}, COUNTS),
    "space by time": ("y ~ bym2(trials):rw1(few) + icar(few):rw2(trials)", {}),
    "space by ar1": ("y ~ bym2(few):ar1(trials)", {}),
    "smooths": (
        "y ~ s(x, k=4) + t2(z, exposure, k=3) + s(weight, kind, bs='fs', k=3)",
        {},
    ),
    "many smooths, gp": ("y ~ s(x, k=3, by=C(child % 5)) + gp(few)", {}),
    "mo": (
        "y ~ mo(few) + (mo(few) | kind)",
        {"mo(few)_shares": "Dirichlet([1, 2, 3, 2])"},
    ),
    "horseshoe": ("y ~ x + z", {"coefficients": "Horseshoe(0.1, 1, 9)"}),
    "R2D2": ("y ~ x + z + I(2 * x) + I(-x)", {"coefficients": "R2D2(0.3, 9, 0.7)"}),
    "short residuals": ("y ~ ar(row, gr=floor(row / 4), p=2)", {}, COUNTS),
    "long residuals": ("y ~ car1(row, gr=I(row > 30))", {}, COUNTS),
    "visits": ("y ~ unstr(row % 3, gr=floor(row / 3))", {}, COUNTS),
    "equidistant": ("y ~ x", {}, {"family": "cumulative(threshold='equidistant')"}),
    "departures": (
        "y ~ cs(x)",
        {"cs(x)": "StudentT(5, 0.1, 0.3)"},
        {"family": "sratio"},
    ),
    "many classes": ("C(trials) ~ 1", {}, {"family": "categorical"}),
    "strata": ("Surv(y, trials > 2) ~ x + strata(kind)", {}, {"family": "cox"}),
    "fixed shift": ("y ~ x", {"ndt": "Constant(0.2)"}, {"family": "shifted_lognormal"}),
    "known errors": ("se(y, exposure) ~ kind + (1 | few)", {}),
    "censored": ("censored(y, status) ~ x; alpha ~ z", {}, {"family": "weibull"}),
    "own family": ("y ~ x", {}, {"family": LOGISTIC}),
    "row effects": ("y ~ x + (1 | row)", {}, BINARY),
    "rescor": ("y ~ x; z ~ 1; exposure ~ 1", {"rescor": "LKJ(5)"}, {"rescor": True}),
    "nonlinear": (
        "y ~ top * exp(rate * x); top ~ 1; rate ~ 1",
        {"top_Intercept": "Normal(0, 1)", "rate_Intercept": "Normal(0, 0.3)"},
    ),
} | {name: (f"{left(name)} ~ kind", {}, {"family": name}) for name in FAMILIES}
QUICK = "priors", "slopes", "sparse maps", "R2D2", "known errors", "cumulative"
NARROW = {"real": "Normal(0, 0.2)", "positive": "Gamma(6, 25)", "unit": "Beta(6, 4)"}
"""In the place of the defaults, whose width would make the twin unsteady."""
RINGS = [(0, 1), (1, 2), (2, 0), (2, 3), (5, 6), (6, 7), (4, 4), (8, 8)]


def model_of(case):
    formula, given, *options = CASES[case]
    options = dict(*options, weights="light")
    family = options.get("family", "gaussian")
    data = table(getattr(family, "name", family).partition("(")[0])[:60]
    data["light"] = 0.02
    if maps := re.findall(r"(?:car|bym2)\((\w+)", formula):
        options["adjacency"] = {k: MAP if k == "parent" else RINGS for k in maps}
    if "cov=" in formula:
        options["matrices"] = {"A": relatedness()}
    first = foliax.Model(formula, data, priors=given, **options)
    own = first._stated.regression.likelihoods[0].observation.constants
    narrow = {
        name: NARROW[prior.support]
        for name, prior in first.priors.items()
        if prior.support in NARROW and name not in own and not prior.restricts
    }
    narrow |= {
        k: "Gamma(20, 20)"
        for k in first.priors
        if re.fullmatch(r"(\w+_)?sigma", k) and "|" not in k
    }
    return foliax.Model(formula, data, priors=narrow | given, **options)


def evidence_of(model):
    return log_evidence(model._stated.regression, Settings(seed=0, progress=False))


def log_mean(logs):
    """Of (chain, draw), with its error."""
    mean = special.logsumexp(logs) - np.log(logs.size)
    ratios = np.exp(logs - mean)
    return mean, ratios.std() / ess(ratios[None])[0] ** 0.5


def plain_monte_carlo(model):
    """With further chains while its error is large."""
    logs = np.empty((0, 950))
    for seed in range(1, 5):
        prior = model.sample_prior(seed=seed, chains=4, draws=950, progress=False)
        scores = prior._scores(prior._training, Draws(prior.trace, None))
        parts = in_chunks(scores.log_likelihood, np.arange(60), scores.width)
        logs = np.vstack([logs, sum(each.sum(0) for each in parts).reshape(4, -1)])
        if log_mean(logs)[1] < 0.03:
            break
    return log_mean(logs)


def check(found, right, error):
    """The smallest constant that could be lost is about log √2 = 0.35."""
    assert np.hypot(found.error, error) < 0.04
    assert found.log == pytest.approx(right, abs=5 * np.hypot(found.error, error))


def size_fields(case, monkeypatch):
    if "sparse" in case:
        monkeypatch.setattr(_field_prior, "MAX_DENSE", 0)


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=() if c in QUICK else SLOW) for c in CASES]
)
def test_the_evidence_is_the_mean_likelihood_under_the_prior(case, monkeypatch):
    size_fields(case, monkeypatch)
    model = model_of(case)
    check(evidence_of(model), *plain_monte_carlo(model))


@pytest.mark.parametrize("case", ["exgaussian", "hurdle_negativebinomial"])
def test_an_intercept_that_its_prior_holds_does_not_follow_a_drift(case):
    """If it did, the posterior would have a curved arm that proposals seldom reach."""
    assert evidence_of(model_of(case)).error <= 0.01


def test_that_exposes_a_prior_that_loses_a_constant(monkeypatch):
    """As if a half-normal were taken for a whole one."""
    data = {"y": FEW["y"]}
    given = {"Intercept": LEVEL, "sigma": priors.HalfNormal(1)}
    model = foliax.Model("y ~ 1", data, priors=given)
    random = np.random.default_rng(0)
    mean, sigma = random.normal(0, 0.4, SIZE), abs(random.normal(size=SIZE))
    right = log_mean(sum(stats.norm.logpdf(y, mean, sigma) for y in data["y"]))
    check(evidence_of(model), *right)
    mass = _constants.log_mass
    monkeypatch.setattr(_constants, "log_mass", lambda *a: mass(*a) + np.log(2))
    with pytest.raises(AssertionError, match="±"):
        check(evidence_of(model), *right)


def subclasses(kind):
    for each in kind.__subclasses__():
        yield each
        yield from subclasses(each)


@SLOW
def test_every_kind_of_prior_with_a_mass_has_a_case():
    models = [*map(model_of, CASES), measured()[0], correlated("gaussian")[0]]
    terms = (term for each in models for term in each._stated.regression.terms.values())
    owners = {type(term.prior).log_mass for term in terms}
    owners |= {Decay.log_mass, Unstructured.log_mass}  # Inside a `Latent`.
    ours = (
        kind for kind in subclasses(TermPrior) if kind.__module__.startswith("foliax")
    )
    assert [kind for kind in ours if kind.log_mass not in owners] == []


# The likelihood of these rows is no product over them, so the twins are written out.
FEW = {
    "y": np.array([0.3, 0.9, -0.4, 0.1, 0.5, 1.1]),
    "x": np.array([0.8, 1.4, 0.5, np.nan, 1.0, np.nan]),
    "w": np.array([0.2, 0.9, -0.6, 0.0, 0.1, 0.7]),
    "error": np.array([0.3, 0.5, 0.0, 0.4, 0.3, 0.2]),
    "time": np.arange(6) % 3,
    "id": np.arange(6) // 3,
}
SIZE, SD, LEVEL = (4, 10_000), priors.Gamma(20, 30), priors.Normal(0, 0.4)


def from_the_priors(levels, sds):
    random = np.random.default_rng(0)
    found = random.normal(0, 0.4, (levels, *SIZE, 1))
    return random, *found, *random.gamma(20, 1 / 30, (sds, *SIZE, 1))


def few(formula, given, **options):
    return foliax.Model(formula, FEW, priors=given, center_predictors=False, **options)


def correlated(family):
    random, level, sigma = from_the_priors(1, 1)
    rho, nu = 2 * random.beta(3, 2, (*SIZE, 1)) - 1, 5
    given = {"Intercept": LEVEL, "sigma": SD, "ar(time, gr=id)_rho": "Beta(3, 2)"}
    z = np.moveaxis(((FEW["y"] - level) / sigma).reshape(*SIZE, 2, 3), 3, 0)
    q = z[0] ** 2 + ((z[1:] - rho * z[:-1]) ** 2).sum(0) / (1 - rho**2)
    logs = stats.multivariate_normal(np.zeros(3)).logpdf(0 * z[:, 0, 0, 0]) - q / 2
    if family == "t":
        given["nu"] = priors.Constant(nu)
        logs = stats.multivariate_t(np.zeros(3), df=nu).logpdf(np.zeros(3))
        logs = logs - (nu + 3) / 2 * np.log1p(q / nu)
    logs = logs - 3 * np.log(sigma) - np.log(1 - rho**2)
    return few("y ~ ar(time, gr=id)", given, family=family), logs.sum(2)


def measured():
    """The true value is integrated out, given the one recorded."""
    _, level, slope, mean, sigma, sd = from_the_priors(3, 2)
    whole = sd**2 + FEW["error"] ** 2
    known = mean + sd**2 / whole * (FEW["w"] - mean)
    left = np.sqrt(sigma**2 + (slope * sd * FEW["error"]) ** 2 / whole)
    logs = stats.norm(level + slope * known, left).logpdf(FEW["y"])
    logs += stats.norm(mean, whole**0.5).logpdf(FEW["w"])
    given = {"Intercept": LEVEL, "coefficients": LEVEL, "w_Intercept": LEVEL}
    return few("y ~ me(w, error)", given | {"sigma": SD, "w_sigma": SD}), logs.sum(2)


def missing(family):
    random, level, slope, mean, sigma, sd = from_the_priors(3, 2)
    law = (
        stats.norm(mean, sd)
        if family == "gaussian"
        else stats.lognorm(sd, 0, np.exp(mean))
    )
    x = np.where(np.isnan(FEW["x"]), law.rvs((*SIZE, 6), random), FEW["x"])
    logs = stats.norm(level + slope * x, sigma).logpdf(FEW["y"]).sum(2)
    given = {"Intercept": LEVEL, "coefficients": LEVEL, "sigma": SD}
    model = few(["y ~ mi(x)", "mi(x) ~ 1"], given, family=["gaussian", family])
    return model, logs + np.nansum(law.logpdf(FEW["x"]), 2)


@pytest.mark.parametrize(
    "twin",
    [
        pytest.param(partial(correlated, "gaussian"), marks=SLOW),
        partial(correlated, "t"),
        measured,
        pytest.param(partial(missing, "gaussian"), marks=SLOW),
        partial(missing, "lognormal"),
    ],
)
def test_so_it_is_with_correlated_residuals_and_unknown_values(twin):
    model, logs = twin()
    check(evidence_of(model), *log_mean(logs))


def test_a_prior_that_gives_no_mass_of_its_own_is_refused():
    class Changed(_field_prior.OneSd):
        def unpack(self, free, local):
            return super().unpack(2 * free, local)

    regression = foliax.Model("y ~ s(x, k=4)", table("gaussian"))._stated.regression
    number, term = next(e for e in regression.terms.items() if e[1].effects)
    unknown = replace(
        term.effects[0], penalty=replace(term.effects[0].penalty, root=None)
    )
    for change in ({"prior": Changed(**vars(term.prior))}, {"effects": (unknown,)}):
        terms = {**regression.terms, number: replace(term, **change)}
        with pytest.raises(foliax.InputError, match=r"s\(x, k=4\), which this kind"):
            log_constant(replace(regression, terms=terms))


@pytest.mark.parametrize(
    ("law", "near"),
    [
        (stats.norm(1e6, 1e-3), 0),
        (stats.t(0.5, -3, 1e5), 0),
        (stats.gamma(0.3, 0, 1e-8), 1),
        (stats.beta(0.7, 4), 0.5),
        (stats.uniform(2, 1), 2.2),
    ],
)
def test_quadrature_finds_an_area_at_any_place_and_scale(law, near):
    ends = (-np.inf, np.inf) if law.dist.name == "uniform" else law.support()
    assert log_area(law.logpdf, *ends, near) == pytest.approx(0, abs=0.003)


def test_an_infinite_area_is_not_given():
    assert np.isnan(log_area(lambda x: -np.log1p(abs(x)), -np.inf, np.inf, 0))
