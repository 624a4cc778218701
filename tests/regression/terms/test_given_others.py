"""A level's prior given the other levels, against draws from the whole prior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import foliax
from foliax.priors import Constant, Flat, Normal
from foliax.regression.analysis import Draws
from foliax.regression.analysis._linear import TermDraws
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up
from tests.regression.simulate import MAP, relatedness, table
from tests.shared import SLOW

DATA = table("poisson").assign(
    odd=lambda d: d.few % 2 == 1,
    a=lambda d: d.few,
    b=lambda d: d.few,
    c=lambda d: d.few,
    t=lambda d: d.row % 6,
    subject=lambda d: d.row // 6,
)[:60]
RING = [(i, (i + 1) % 6) for i in range(6)] + [(0, 3)]
CASES = {
    "groups": (
        "(x | a) + (x | gr(b, by=odd)) + (1 | gr(c, dist='t')) "
        "+ (x | gr(few, cov=A)) + (1 | mm(a, t))",
        {"matrices": {"A": relatedness()}},
    ),
    "times": ("rw1(t) + ar1(a) + ar1(b, by=kind) + ar(t, gr=subject, p=2)", {}),
    "maps": (
        "bym2(parent) + car(child) + icar(t)",
        {"adjacency": {"parent": MAP, "child": MAP, "t": RING}},
    ),
}


@SLOW
@pytest.mark.parametrize("case", CASES)
def test_a_levels_deviation_has_its_covariance_and_ignores_the_others(case):
    """Of the others only differences count, since a sum of zero shifts them all."""
    right, options = CASES[case]
    data = DATA.assign(child=DATA.parent)
    model = foliax.Model(f"y ~ {right}", data, family="poisson", **options)
    fit = model.sample_prior(chains=8, draws=2500, seed=0, progress=False)
    draws = TermDraws(Draws(fit.trace, None), None)
    for term in fit._training.effects:
        levels = np.unique(term.loadings["mu"].indexed[0].index)
        prior = term.given_others(draws, fit.priors | {"Intercept": Flat()})
        deviation, covariance = prior(levels)
        shape = len(levels), *covariance.shape[1:]
        covariance = np.moveaxis(np.broadcast_to(covariance, shape), 3, 1)
        root = np.linalg.cholesky(covariance)
        z = np.linalg.solve(root, deviation.transpose(0, 2, 1)[..., None])[..., 0]
        assert_allclose(z.var(1), 1, atol=0.1, err_msg=term.name)
        effects = term.effects(draws)(levels)[:, 0]
        for own in 0, len(levels) // 2, len(levels) - 1:
            others = np.delete(effects, own, 0)
            gaps = np.tanh(np.diff(others, axis=0) / root[own, :, 0, 0])
            assert_allclose(
                gaps @ z[own] / draws.width, 0, atol=0.05, err_msg=term.name
            )


@pytest.mark.parametrize(
    ("formula", "prior", "free"),
    [
        ("y ~ rw1(t)", Normal(0, 5), True),
        ("y ~ rw1(t)", Normal(0, 0.01), False),
        ("y ~ rw1(t)", Constant(0), False),
        ("y ~ 0 + rw1(t)", None, False),
        ("y ~ 0 + ar1(t)", None, True),
    ],
)
def test_a_sum_of_zero_needs_an_intercept_that_can_shift(formula, prior, free):
    fit = made_up(formula, DATA, priors=prior and {"Intercept": prior})
    draws = TermDraws(Draws(fit.trace, None), None)
    assert bool(fit._training.effects[0].given_others(draws, fit.priors)) == free
