"""Every family, with default priors and settings, against NumPyro's NUTS."""

import jax
import pytest
from numpyro.infer import MCMC, NUTS

import foliax
from tests.regression.compare import assert_moments, draws_of, moments
from tests.regression.simulate import left, table
from tests.regression.twin import Twin
from tests.shared import SLOW


@pytest.mark.parametrize(
    ("family", "link", "groups"),
    [
        ("gaussian", None, ""),
        ("t", None, ""),
        ("bernoulli", "probit", ""),
        ("binomial", "cloglog", ""),
        ("poisson", None, ""),
        ("negativebinomial", None, ""),
        ("gamma", None, ""),
        ("beta", None, ""),
        pytest.param("binomial", "logit", "+ (1 + z | few) + (1 | many)", marks=SLOW),
    ],
)
def test_agrees_with_numpyro(family, link, groups, x64):
    formula, data = f"{left(family)} ~ x + z {groups}", table(family, link or "logit")
    fit = foliax.fit(formula, data, family=family, link=link, seed=0, progress=False)
    assert fit.converged
    twin = Twin(formula, data, family=family, link=link)
    kernel = NUTS(twin, target_accept_prob=0.9, dense_mass=not groups)
    nuts = MCMC(kernel, num_warmup=500, num_samples=4000, progress_bar=False)
    nuts.run(jax.random.key(0))
    theirs = twin.named(nuts.get_samples(group_by_chain=True))
    ours = draws_of(fit)
    assert ours.keys() == theirs.keys()
    for name, draws in ours.items():
        assert_moments(draws, moments(theirs[name]), name)
