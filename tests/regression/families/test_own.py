"""A user's own family: its gradient, its further columns and its tails."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import foliax
from foliax.priors import HalfNormal, Normal, Truncated
from foliax.regression.design import build_design
from foliax.regression.families import Distribution, choose_family, restore_family
from foliax.regression.families._own import Own
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import LOGISTIC, table

pytestmark = pytest.mark.usefixtures("x64")


def gradient(log_likelihood, y, eta, log_b):
    law = Own(
        "identity", foliax.Family("a", log_likelihood, parameters={"b": HalfNormal(1)})
    )
    total = jax.grad(lambda *at: law.kernel((y,), at[0], at[1:]).sum(), (0, 1))
    return jax.jit(total)(eta, log_b)


def test_a_branch_that_is_not_taken_leaves_it_right():
    def root(y, mu, b):
        return -jnp.where(y > mu, jnp.sqrt(y - mu), jnp.sqrt(mu - y)) / b

    slopes, in_b = gradient(root, np.array([4.0, -1.0]), np.zeros(2), np.log(2))
    np.testing.assert_allclose(slopes, [1 / 8, -1 / 4])
    assert in_b == pytest.approx(3 / 2)


def test_a_row_whose_derivative_is_nan_leaves_the_others_theirs():
    def distance(y, mu, b):
        return -jnp.sqrt((y - mu) ** 2) / b

    slopes, in_b = gradient(distance, np.array([3.0, 0.0]), np.zeros(2), 0.0)
    np.testing.assert_allclose(slopes, [1, 0])
    assert in_b == pytest.approx(3)


def binomial(y, mu, trials):
    return jax.scipy.stats.binom.logpmf(y, trials, mu)


def geometric(y, mu, time):
    return y * jnp.log(mu * time) - (y + 1) * jnp.log1p(mu * time)


def geometric_survival(y, mu, time):
    return -(y + 1) * jnp.log1p(1 / (mu * time))


GEOMETRIC = foliax.Family(
    "geometric",
    geometric,
    "log",
    draw=lambda random, mu, time: random.geometric(1 / (1 + mu * time)) - 1,
    mean=lambda mu, time: mu * time,
    discrete=True,
    log_survival=geometric_survival,
)
DATA = table("poisson")


def distribution(formula, family, data=DATA):
    design = build_design(formula, data)
    model = choose_family(family, None, design)
    model = restore_family(model.spec, family)
    eta = np.full((len(data), 3), 0.3)
    return Distribution(model, {"mu": eta}, {}, design.response), design.response


def test_it_reads_trials():
    family, data = foliax.Family("b", binomial, "logit"), table("binomial")
    found, response = distribution("cbind(y, trials - y) ~ 1", family, data)
    expected = stats.binom.logpmf(data.y, data.trials, special.expit(0.3))
    np.testing.assert_allclose(found.log_likelihood(response)[:, 0], expected)


@pytest.mark.parametrize("discrete", [True, False])
def test_it_reads_columns_and_is_censored_and_truncated(discrete):
    left = "given(truncated(censored(y + 1, status), lb=1), time=exposure)"
    family = replace(GEOMETRIC, discrete=discrete)
    found, response = distribution(f"{left} ~ 1", family)
    mean, y = np.exp(0.3) * DATA.exposure.values, DATA.y.values + 1
    law = stats.nbinom(1, 1 / (1 + mean))
    cases = [DATA.status == "right", DATA.status == "left"]
    chances = np.select(cases, [law.sf(y - 1), law.cdf(y) - law.pmf(0)], law.pmf(y))
    logs = found.log_likelihood(response)[:, 0]
    assert np.allclose(logs, np.log(chances / law.sf(0))) == discrete
    np.testing.assert_allclose(found.mean()[:, 0], mean)
    assert found.draw(np.random.default_rng(0), response).min() == 1


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("given(z, time=exposure)", GEOMETRIC, "whole numbers"),
        ("given(y, exposure)", GEOMETRIC, r"must take \(y, mu, exposure\)"),
        ("given(y, mu=exposure)", GEOMETRIC, "'mu' cannot name"),
        ("given(y, log(exposure))", GEOMETRIC, "a name each"),
        ("given(y, exposure)", "poisson", "is for a foliax.Family"),
        ("censored(y, status)", LOGISTIC, "Give it a log_cdf"),
    ],
)
def test_refusals(left, family, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(f"{left} ~ x", DATA, family=family)


def test_a_bounded_parameter_starts_inside_and_takes_no_formula():
    bounded = dict.fromkeys(LOGISTIC.parameters, Truncated(Normal(0, 2), lower=0))
    family, (name,) = replace(LOGISTIC, parameters=bounded), bounded
    assert "Truncated" in str(foliax.Model("z ~ x", DATA, family=family))
    with pytest.raises(foliax.InputError, match="within the bounds"):
        foliax.Model(f"z ~ x; {name} ~ x", DATA, family=family)
