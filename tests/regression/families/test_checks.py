"""The default priors of the wider families, and what they refuse."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.priors import Beta, Flat, HalfNormal, Horseshoe, Normal, StudentT
from foliax.regression.families import restore_family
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
        ("y ~ x", {"priors": {"x": Beta()}}, "between 0 and 1"),
        ("y ~ x", {"priors": {"sigma": Horseshoe()}}, "only coefficients"),
        (
            "y ~ x + z",
            {"priors": {"x": Horseshoe(), "z": Horseshoe(0.5)}},
            "one horseshoe",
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
