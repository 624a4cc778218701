"""Small models that between them have every kind of term, block and likelihood."""

import foliax
from foliax.priors import R2D2, Constant, Horseshoe, Normal
from tests.regression.simulate import LOGISTIC, MAP, relatedness, table

CURVE = {"top_Intercept": Normal(0, 3), "rate_Intercept": Normal(0, 1)}
KINDS = {
    "groups": ("y ~ x + (1 + z | parent) + (1 | child)", "poisson", {}),
    "many slopes": ("y ~ (kind + x + z | few) + (1 | many)", "gaussian", {}),
    "collapsed": ("y ~ x + (1 | many)", "gaussian", {}),
    "row effects": ("y ~ x + (1 | row)", "bernoulli", {}),
    "series": ("y ~ x + rw1(trials)", "gaussian", {}),
    "crossed": ("y ~ (1 | many) + (1 | parent)", "poisson", {}),
    "tiny groups": ("y ~ x + (1 | many)", "bernoulli", {}),
    "related": (
        "y ~ (1 | gr(many, cov=A)) + (1 | mm(few, trials)) + (1 | gr(parent, "
        "dist='t'))",
        "poisson",
        {"matrices": {"A": relatedness()}},
    ),
    "smooths by": (
        "y ~ s(x, by=kind) + s(z, few, bs='fs') + s(exposure, bs='cc', period=2)",
        "gamma",
        {},
    ),
    "surfaces": ("y ~ t2(x, z) + s(weight, exposure)", "poisson", {}),
    "gp": ("y ~ gp(x) + gp(few, by=kind)", "poisson", {}),
    "fields": ("y ~ bym2(parent) + rw2(trials, by=kind) + ar1(child)", "poisson", {}),
    "space by time": ("y ~ car(parent):ar1(few)", "negativebinomial", {}),
    "horseshoe": ("y ~ x + z", "t", {"priors": {"coefficients": Horseshoe()}}),
    "R2D2": ("y ~ x * kind", "gaussian", {"priors": {"coefficients": R2D2()}}),
    "cox": ("Surv(y, trials > 2) ~ x + strata(kind) + (1 | few)", "cox", {}),
    "monotonic": ("y ~ mo(trials) + mo(few):x", "poisson", {}),
    "thresholds": ("y ~ z + cs(x)", "sratio", {}),
    "classes": ("C(trials) ~ x", "categorical", {}),
    "nonlinear": (
        ["y ~ top * exp(rate * x)", "top ~ 1 + (1 | few)", "rate ~ 1"],
        "gaussian",
        {"priors": CURVE},
    ),
    "missing": (["y ~ mi(gappy)", "mi(gappy) ~ z"], "gaussian", {}),
    "responses": (
        ["y ~ x + (1 | p | few)", "z ~ kind + (1 | p | few)"],
        "gaussian",
        {"rescor": True},
    ),
    "residuals": ("y ~ x + ar(row, gr=floor(0.25 * row))", "gaussian", {}),
    "quantile": ("y ~ x", "asymmetriclaplace", {"priors": {"quantile": Constant(0.8)}}),
    "censored": ("censored(y, status) ~ x; alpha ~ z", "gamma", {}),
    "shifted": ("y ~ x", "shifted_lognormal", {}),
    "own family": ("y ~ x", LOGISTIC, {}),
}


def model_of(kind, share=slice(None), **more):
    formula, family, options = KINDS[kind]
    data = table(getattr(family, "name", family))
    data["gappy"] = data.x.mask(data.row % 9 == 0)
    if "bym2(" in formula or "car(" in formula:
        more["adjacency"] = MAP
    return foliax.Model(formula, data[share], family=family, **options, **more)
