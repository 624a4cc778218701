"""Special functions survive compiling beside every term whose parts can be empty."""

import jax
import numpy as np
import pytest

import foliax
from foliax.priors import HalfCauchy
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import MAP, problem_of, table
from tests.shared import SLOW

pytestmark = pytest.mark.usefixtures("x64")

GAMMA = foliax.Family(
    "own",
    lambda y, mu, alpha: jax.scipy.stats.gamma.logpdf(y, alpha, scale=mu / alpha),
    link="log",
    parameters={"alpha": HalfCauchy(1)},
)


@pytest.mark.parametrize(
    "terms",
    [
        "s(x)",
        "x; alpha ~ z",
        *(
            pytest.param(f"{kind}(parent)", marks=SLOW)
            for kind in ("rw2", "ar1", "car", "bym2")
        ),
    ],
)
def test_the_gradient_of_a_family_that_needs_digamma(terms):
    adjacency = MAP if terms.startswith(("car", "bym2")) else None
    model = foliax.Model(
        f"y ~ {terms}", table("gamma"), family=GAMMA, adjacency=adjacency
    )
    problem = problem_of(model)
    position, step = np.random.default_rng(0).normal(size=(2, problem.dimension))
    ends = position + 1e-5 * np.array([step, -step])
    density = jax.jit(jax.vmap(type(problem.target).evaluate, (None, 0)))
    force = jax.jit(jax.vmap(type(problem.target).gradient, (None, 0)))
    above, below = np.asarray(density(problem.target, ends)[0])
    slope = np.asarray(force(problem.target, ends)).mean(0) @ step
    assert slope == pytest.approx((above - below) / 2e-5, rel=1e-4)
