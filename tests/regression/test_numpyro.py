"""Every family, with default priors and settings, against a twin in NumPyro."""

import numpy as np
import pytest

import foliax
from foliax.priors import HalfNormal, Horseshoe
from tests.regression.compare import assert_moments, draws_of, moments
from tests.regression.judges import metropolis_draws, nuts_draws
from tests.regression.simulate import left, table
from tests.regression.twin import Twin
from tests.regression.written import Written
from tests.shared import SLOW


@pytest.mark.parametrize(
    ("family", "link", "groups"),
    [
        ("poisson", None, ""),
        *(
            pytest.param(*case, marks=SLOW)
            for case in [
                ("gaussian", None, ""),
                ("t", None, ""),
                ("bernoulli", "probit", ""),
                ("binomial", "cloglog", ""),
                ("negativebinomial", None, ""),
                ("gamma", None, ""),
                ("beta", None, ""),
                ("binomial", "logit", "+ (1 + z | few) + (1 | many)"),
            ]
        ),
    ],
)
def test_agrees_with_numpyro(family, link, groups, x64):
    formula, data = f"{left(family)} ~ x + z {groups}", table(family, link or "logit")
    assert_agrees(Twin, formula, data, not groups, family=family, link=link)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + z", "cumulative", {}),
        *(
            pytest.param(*case, marks=SLOW)
            for case in [
                ("y ~ x + z", "categorical", {}),
                ("y ~ x; psi ~ z", "zero_inflated_poisson", {}),
                ("y ~ x", "hurdle_poisson", {}),
                ("censored(y, status) ~ x", "lognormal", {}),
                ("censored(y, status == 'right') ~ x", "weibull", {}),
                ("y ~ x; sigma ~ z", "gaussian", {}),
                (
                    "y ~ x + z + kind",
                    "gaussian",
                    {"priors": {"coefficients": Horseshoe()}},
                ),
                (
                    "y ~ bym2(few)",
                    "poisson",
                    {
                        "adjacency": [(i, i + 1) for i in range(4)],
                        "priors": {"bym2(few)": HalfNormal(1)},
                    },
                ),
            ]
        ),
    ],
)
def test_the_wider_models_agree_with_numpyro(formula, family, options, x64):
    assert_agrees(
        Written, formula, table(family), not options, family=family, **options
    )


def assert_agrees(kind, formula, data, simple, **options):
    fit = foliax.fit(formula, data, seed=0, progress=False, **options)
    assert fit.converged
    twin = kind(formula, data, **options)
    if simple:
        draws = metropolis_draws(twin)
    else:
        draws = nuts_draws(twin, 4000, target_accept_prob=0.9 if kind is Twin else 0.99)
    theirs = twin.named(draws)
    ours = draws_of(fit)
    assert ours.keys() == theirs.keys()
    for name, draws in ours.items():
        scale = np.log if name.startswith("horseshoe") else np.asarray  # No moments.
        assert_moments(scale(draws), moments(scale(theirs[name])), name)
