"""What every kind of term must do. A new kind needs a line in `CASES`, and a twin."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import foliax
from foliax.regression._special import log_gamma
from foliax.regression.design import build_design
from foliax.regression.posterior._target import Posterior
from foliax.regression.terms import KINDS, _heavy_tailed, _panel, _related_matrix
from foliax.regression.terms._composite import Composite
from foliax.regression.terms._specific import Specific
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up
from tests.regression.posterior.test_density import gaps, plain_problem, plain_targets
from tests.regression.simulate import MAP, relatedness, table
from tests.regression.terms.twins import twin
from tests.regression.textbook import PRIORS, predictors
from tests.shared import SLOW

A = relatedness()
PRECISION = sparse.csr_array(np.linalg.inv(A)), list(A.index)
CASES = {
    "group": ("y ~ (1 + x | parent) + (0 + z || parent) + (1 | child)", {}),
    "many slopes": ("y ~ (kind + x + z | few)", {}),
    "nested slopes": ("y ~ (x + z | parent) + (x | child)", {}),
    "car": ("y ~ car(parent)", {"adjacency": MAP}),
    "icar": ("y ~ icar(parent)", {"adjacency": MAP}),
    "bym2": ("y ~ bym2(parent)", {"adjacency": MAP}),
    "walks": ("y ~ rw1(trials) + rw2(parent)", {}),
    "ar1": ("y ~ ar1(child)", {}),
    "ar": ("y ~ (1 | few) + ar(floor(1.4 * row), gr=floor(0.25 * row), p=2)", {}),
    "car1": ("y ~ (1 | few) + car1(x, gr=floor(0.25 * row))", {}),
    "car1, long": ("y ~ (1 | few) + car1(x, gr=kind)", {}),
    "unstr": (
        "y ~ (1 | few) + unstr(floor(0.025 * row), gr=I(row - 40 * floor(0.025 * "
        "row)))",
        {},
    ),
    "by group": ("y ~ rw2(trials, by=kind) + ar1(few, by=kind)", {}),
    "space by time": ("y ~ bym2(parent):ar1(few)", {"adjacency": MAP}),
    "smooth": ("y ~ s(x, k=6)", {}),
    "smooths by": (
        "y ~ s(x, k=3, by=C(child % 5)) + s(z, bs='cc', period=2, k=4, by=weight) + "
        "(1 | "
        "parent)",
        {},
    ),
    "surfaces": ("y ~ te(x, z, k=3, by=I(trials > 4)) + s(weight, exposure, k=6)", {}),
    "t2, fs": ("y ~ t2(x, z, k=3) + s(exposure, few, bs='fs', k=4)", {}),
    "gp": ("y ~ gp(few, I(trials > 4), kernel='matern52', by=I(z > 1))", {}),
    "cov": ("y ~ (1 | gr(many, cov=A)) + (1 | I(-many))", {"matrices": {"A": A}}),
    "cov, few": ("y ~ (x | gr(few, cov=A))", {"matrices": {"A": A}}),
    "prec": ("y ~ (x | gr(child, prec=Q))", {"matrices": {"Q": PRECISION}}),
    "mm": ("y ~ (x | mm(child, many, weights=[exposure, weight]))", {}),
    "by": ("y ~ (x | gr(child, by=I(parent > 9))) + (1 | parent)", {}),
    "t": ("y ~ (x | gr(parent, dist='t'))", {}),
    "tag": (
        "y ~ (x | p | many) + (0 + z | many) + ar1(trials); sigma ~ (1 | p | many) + "
        "s(x, k=4)",
        {},
    ),
    "tag, cov": (
        "y ~ (1 | p | gr(few, cov=A)); sigma ~ (1 | p | gr(few, cov=A))",
        {"matrices": {"A": A}},
    ),
}
QUICK = {"group", "cov", "t", "tag"}
"""The cases whose prior is sampled without the slow tests."""
every_term = pytest.mark.parametrize("case", CASES)


@functools.cache
def design_of(case):
    formula, options = CASES[case]
    return build_design(formula, table("gaussian"), **options)


def draw_of(fit, chain, draw):
    return {k: v.values[chain, draw] for k, v in fit.trace["posterior"].items()}


def test_every_kind_has_a_case():
    kinds = {type(term) for case in CASES for term in design_of(case).effects}
    kinds.add(Specific)  # Its effects are the ordinal families', and tested with them.
    kinds.remove(_panel.Panel)  # The areal and temporal kinds build it.
    assert kinds == {kind for kind in KINDS if not issubclass(kind, Composite)}


@every_term
@pytest.mark.usefixtures("x64")
def test_the_density_and_its_gradient_are_the_twins(case):
    formula, options = CASES[case]
    family = "gaussian" if "sigma" in formula else "poisson"
    assert np.ptp(gaps(formula, family, None, True, **options)) < 1e-5


@pytest.mark.parametrize("case", ["cov", "prec", "mm"])
@pytest.mark.usefixtures("x64")
def test_so_is_the_density_of_a_gaussian_response(case):
    formula, options = CASES[case]
    assert np.ptp(gaps(f"{formula} + (1 | row)", "gaussian", **options)) < 1e-5


@pytest.mark.parametrize(
    ("case", "module", "name", "wrong"),
    [
        ("t", _heavy_tailed, "log_gamma", lambda x: log_gamma(x + 0.1)),
        (
            "cov",
            _related_matrix,
            "_positions",
            lambda levels, _: np.arange(len(levels)),
        ),
    ],
)
@pytest.mark.usefixtures("x64")
def test_the_twin_exposes_a_broken_term(case, module, name, wrong, monkeypatch):
    formula, options = CASES[case]
    monkeypatch.setattr(module, name, wrong)
    assert np.ptp(gaps(formula + " + x:z", "poisson", **options)) > 1e-2


@every_term
@pytest.mark.usefixtures("x64")
def test_numpy_places_the_parameters_as_jax_does(case):
    formula, options = CASES[case]
    problem = plain_problem(foliax.Model(formula, table("gaussian"), **options))
    target, size, _ = next(plain_targets(problem))
    position = np.random.default_rng(0).normal(size=(size, 3))
    compiled = jax.jit(Posterior.evaluate_batch)(target, position)
    for found, right in zip(
        jax.device_get(target).evaluate_batch(position), compiled, strict=True
    ):
        np.testing.assert_allclose(found, right, 1e-8, 1e-10)


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=() if c in QUICK else SLOW) for c in CASES]
)
def test_prior_draws_have_the_priors(case):
    """Whitened by the twin's covariance, the effects are standard normal."""
    formula, options = CASES[case]
    fit = foliax.Model(formula, table("gaussian"), **options).sample_prior(
        seed=0, progress=False
    )
    assert fit.converged
    posterior, whitened = fit.trace["posterior"], []
    for chain in range(posterior.sizes["chain"]):
        for draw in np.linspace(0, posterior.sizes["draw"] - 1, 8).astype(int):
            for term in design_of(case).all_terms:
                if term.section == "population":
                    continue
                for effects, covariance in twin(
                    term, lambda *_: 0, draw_of(fit, chain, draw)
                )[1]:
                    values, vectors = np.linalg.eigh(covariance)
                    kept = values > 1e-11 * values[-1]
                    whitened += list((effects @ vectors)[kept] / np.sqrt(values[kept]))
    assert stats.kstest(whitened, "norm").pvalue > 1e-4
    assert np.mean(np.square(whitened)) == pytest.approx(
        1, abs=6 / len(whitened) ** 0.5
    )
    summary = fit.summary()
    for name, prior in fit.priors.items():
        if prior.positive:
            right = PRIORS[type(prior).__name__](*prior.arguments.values())
            shares = 1 - right.sf(summary.loc[name, ["2.5%", "97.5%"]]) / right.sf(0)
            np.testing.assert_allclose(shares, [0.025, 0.975], atol=0.02, err_msg=name)


@every_term
def test_new_rows_and_saved_fits_give_the_twins_predictions(case, tmp_path):
    (formula, options), data = CASES[case], table("gaussian")
    fit = made_up(formula, data, **options)
    fit.save(tmp_path / "fit.nc", rows=False)
    loaded, rows = foliax.load(tmp_path / "fit.nc"), np.array([100, 3, 57, 3])
    for name, eta in predictors(design_of(case), draw_of(fit, 2, 7)).items():
        for each in (fit, loaded):
            found = each.predict(data.iloc[rows], "link", parameter=name)
            np.testing.assert_allclose(found[2, 7], eta[rows], 1e-9, 1e-12)
    pd.testing.assert_frame_equal(loaded.summary(levels=True), fit.summary(levels=True))
    assert loaded.priors == fit.priors

    new = data.iloc[rows].assign(
        few=[75, 76, 1, 75], many=[71, 72, 3, 71], child=[50, 51, 3, 50]
    )
    first, second = (each.predict(new, "link", seed=4).values for each in (fit, loaded))
    np.testing.assert_array_equal(first, second)
    assert np.isfinite(first).all()
