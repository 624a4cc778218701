"""The default priors of the wider families, and what they refuse."""

import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.priors import Beta, Flat, HalfNormal, Horseshoe, Normal, StudentT
from foliax.regression.families import restore_family
from foliax.regression.families._choose import FAMILIES
from tests.regression.simulate import LOGISTIC, MAP, table

COUNTS = table("poisson")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x; sigma ~ z", {"family": "poisson"}, "no 'sigma'"),
        ("y ~ x; sigm ~ z", {}, "Did you mean 'sigma'"),
        ("y ~ x", {"family": "weibull"}, "above 0, but 'y' has 0 in row"),
        ("y ~ x", {"family": "zero_inflated_poison"}, "'zero_inflated_poisson'"),
        ("z ~ x", {"family": "hurdle_poisson"}, "whole numbers"),
        ("y ~ 0 + x", {"family": "cumulative"}, "intercept's place"),
        ("many ~ x", {"family": "categorical"}, "2 to 30 labels"),
        ("censored(y, status) ~ x", {"family": "hurdle_poisson"}, "cannot take a cens"),
        (
            "y ~ x",
            {"family": "cumulative", "priors": {"Intercept": Normal()}},
            "Intercept",
        ),
        (
            "y ~ x",
            {"family": "cumulative", "priors": {"threshold": HalfNormal()}},
            "negative",
        ),
        (
            "y ~ x",
            {"family": "hurdle_poisson", "priors": {"psi": Normal()}},
            "takes Beta",
        ),
        (
            "y ~ x",
            {"family": "hurdle_poisson", "priors": {"x": Flat()}},
            "flat prior on x",
        ),
        ("y ~ x", {"priors": {"sigma": Beta()}}, "between 0 and 1"),
        ("y ~ x", {"priors": {"sigma": Horseshoe()}}, "only coefficients"),
        (
            "y ~ x + z",
            {"priors": {"x": Horseshoe(), "z": Horseshoe(0.5)}},
            "shrunk together",
        ),
        (
            "y ~ icar(parent)",
            {"adjacency": MAP, "priors": {"icar(parent)": Flat()}},
            "flat",
        ),
        (
            "y ~ x",
            {"family": foliax.Family("a", lambda y, mu: np.abs(np.asarray(y)))},
            "jax.numpy",
        ),
        ("y ~ x", {"family": foliax.Family("a", lambda y: y)}, r"take \(y, mu\)"),
        (
            "y ~ x",
            {"family": foliax.Family("a", lambda y, mu: jnp.log(y))},
            "has 0 in row",
        ),
        (
            "y ~ x",
            {"family": foliax.Family("a", lambda y, mu: jnp.sqrt(y * mu**2))},
            "finite gradient",
        ),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(formula, COUNTS, **options)


def test_a_saved_family_of_the_users_own_must_be_given_again():
    spec = foliax.Model(
        "y ~ x", COUNTS, family=LOGISTIC
    )._stated.recipe.observation.spec
    with pytest.raises(foliax.InputError, match="holds no code"):
        restore_family(spec)
    with pytest.raises(foliax.InputError, match="differs"):
        restore_family(spec, foliax.Family("logistic", abs))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + s(z); sigma ~ x + (1 | few)", "gaussian"),
        ("y ~ kind", "cumulative"),
        ("y ~ kind + ar1(few)", "categorical"),
    ],
)
def test_a_models_priors_can_be_passed_back(formula, family):
    chosen = foliax.Model(formula, COUNTS, family=family).priors
    assert foliax.Model(formula, COUNTS, family=family, priors=chosen).priors == chosen


def test_heavy_censoring_does_not_narrow_the_default_priors():
    times = np.random.default_rng(0).lognormal(5, 1.8, 2000)
    end = np.quantile(times, 0.05)
    data = {"t": times.clip(max=end), "lost": times > end}
    chosen = foliax.Model("censored(t, lost) ~ 1", data, family="lognormal").priors
    assert chosen["Intercept"].mu == pytest.approx(5, abs=0.7)
    assert 1 / chosen["sigma"].lam == pytest.approx(1.8, rel=0.2)


def test_thresholds_allow_for_offsets_and_uncentred_predictors():
    def threshold(formula, **options):
        return foliax.Model(formula, COUNTS, family="cumulative", **options).priors[
            "threshold"
        ]

    assert threshold("y ~ x") == StudentT(3, 0, 5)
    assert threshold("y ~ x + offset(0 * x + 20)").mu == pytest.approx(20)
    assert threshold("y ~ I(x + 2000)", center_predictors=False).sigma > 2000


def test_a_declared_label_with_no_rows_gets_a_note():
    y = pd.Categorical(list("acdacd"), list("abcd"), ordered=True)
    (note,) = foliax.Model("y ~ 1", pd.DataFrame({"y": y}), family="cumulative").notes
    assert "has 'b'" in note


@pytest.mark.parametrize(
    ("family", "values", "fitting"),
    [
        ("gamma", [1.5, 0, 7], "hurdle_gamma"),
        ("lognormal", [1, 0, 7], "poisson"),
        ("wald", [1.5, -2, 7], "gaussian"),
        ("tweedie", [1.5, -2, 7], "gaussian"),
        ("beta", [0.5, 0, 0.2], "zero_inflated_beta"),
        ("zero_inflated_beta", [0.5, 1, 0], "zero_one_inflated_beta"),
        ("zero_one_inflated_beta", [0.5, 1.2, 1], "gamma"),
        ("poisson", [1, 0.5, 3], "gamma"),
        ("bernoulli", [0, 0.5, 0.2], "zero_inflated_beta"),
        ("bernoulli", [0, 2, 1], "poisson"),
        ("exponential", [1, 0, 1], "bernoulli"),
    ],
)
def test_a_wrong_response_gets_its_row_and_a_family_that_fits(family, values, fitting):
    data = pd.DataFrame({"y": values}, index=[7, 8, 9])
    with pytest.raises(foliax.InputError, match=rf"in row 8 .* use {fitting}\b"):
        foliax.Model("y ~ 1", data, family=family)
    assert foliax.Model("y ~ 1", data, family=fitting).family == fitting


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("cbind(y, few, many) ~ 1", "binomial", {}, "use the multinomial family"),
        ("cbind(y, few) ~ 1", "categorical", {}, "multinomial and dirichlet"),
        ("kind ~ 1", "multinomial", {}, "use categorical"),
        ("cbind(y, few) ~ 1", "dirichlet", {}, "in row .* use multinomial"),
        ("cbind(x, weight) ~ 1", "dirichlet", {}, "divided by its row's total"),
        ("cbind(x, weight) ~ 1", "multinomial", {}, "in row 0 .* use dirichlet"),
        ("cbind(y, y) ~ 1", "multinomial", {}, "a column twice"),
        ("many ~ 1", "vonmises", {}, "radians"),
        ("I(0 * y) ~ 1", "hurdle_gamma", {}, "No row"),
        ("I(2 * (y > 0)) ~ x", "hurdle_lognormal", {}, "no proper posterior"),
        ("x ~ I(2 * x)", "laplace", {}, "no proper posterior"),
        ("I(-x) ~ 1", "gaussian", {"link": "log"}, "means above 0"),
        ("se(y, x) ~ 1", "gaussian", {"link": "log"}, "identity link"),
        ("y ~ 1; power ~ x", "tweedie", {}, "no formula"),
        ("y ~ 1", "tweedie", {"priors": {"power": Normal(1.5)}}, "between 1 and 2"),
        ("x ~ 1", "shifted_lognormal", {"priors": {"ndt": "Constant(9)"}}, "below"),
        ("y ~ 1", "asymmetriclaplace", {"priors": {"quantile": Beta(2)}}, "Constant"),
        (
            "y ~ 1; kappa ~ x",
            "asymmetriclaplace",
            {"priors": {"quantile": "Constant(0.2)"}},
            "fixes 'kappa'",
        ),
    ],
)
def test_what_the_rarer_families_refuse(formula, family, options, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(formula, COUNTS, family=family, **options)


def test_every_family_is_listed_where_users_look():
    root = Path(foliax.__file__).parent
    pages = Path(__file__).parents[3] / "docs/families.md", root / "cli/_app.py"
    for text in (foliax.fit.__doc__, *(page.read_text("utf-8") for page in pages)):
        assert set(FAMILIES) <= set(re.findall(r"\w+", text))
