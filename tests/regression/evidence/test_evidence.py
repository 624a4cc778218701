"""The evidence against exact values and R's, and what has none."""

import functools
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, special, stats

import foliax
from benchmarks.evidence import bridged, exact
from foliax import priors
from foliax.inference import _integral
from foliax.regression import _evidence
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up, table
from tests.regression.traps.terms import level_or_memory
from tests.shared import SLOW

pytestmark = pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")

BY_R = {
    "wells": -1973.063,
    "quine": -569.499,
    "lung": -400.846,
    "housing": -1767.074,
    "cbpp": -102.748,
}
"""From `bridge_sampler` in benchmarks/evidence/bridge.R, with errors under 0.01."""
GIVEN = {"Intercept": "Normal(3, 1)", "coefficients": "Normal(0, 1)"}


@functools.cache
def fitted(name):
    """The evidence reads no draws, so they are made up."""
    options, right = getattr(exact, name)()
    return made_up(**options), right


def slow(*names):
    return [pytest.param(name, marks=SLOW) for name in names]


@pytest.mark.parametrize(
    "name",
    [
        "conjugate",
        "cars",
        "schools",
        "two_modes",
        *slow("penicillin", "sleepstudy", "pairs", "sine"),
    ],
)
def test_it_is_right_where_quadrature_gives_it(name):
    fit, right = fitted(name)
    # A real fit of the pairs takes many more draws than these, and so allows more work.
    found = fit.evidence(error=0.015 if name == "pairs" else None, progress=False)
    assert found.error < 0.02
    assert found.log == pytest.approx(right, abs=0.05)


@pytest.mark.parametrize("name", ["quine", *slow("wells", "lung", "housing", "cbpp")])
def test_it_agrees_with_bridge_sampling_in_r(name):
    found = made_up(**getattr(bridged, name)()).evidence(progress=False)
    assert found.log == pytest.approx(BY_R[name], abs=0.05)


@SLOW
@pytest.mark.parametrize("name", ["cars", "two_modes"])
def test_the_error_is_that_seen_over_seeds(name):
    fit, right = fitted(name)
    every = (fit.evidence(seed=seed, progress=False) for seed in range(25))
    squares = sum(((each.log - right) / each.error) ** 2 for each in every)
    assert 0.001 < stats.chi2(25).cdf(squares) < 0.999


@SLOW
def test_modes_are_bridged_one_by_one_where_proposals_fail(monkeypatch):
    monkeypatch.setattr(_integral, "plan_independence", lambda *_: None)
    fit, right = fitted("two_modes")
    found = fit.evidence(progress=False)
    assert found.method == "bridge sampling"
    assert found.log == pytest.approx(right, abs=0.05)


@SLOW
def test_levels_that_switch_between_clusters_are_counted_in_both():
    """With the scales fixed, each level has an integral of its own."""
    random = np.random.default_rng(0)
    y = random.normal(random.normal(0, 3, (24, 1)), 0.3, (24, 4))
    y[:3, :2] += 5
    given = {"sigma": "Constant(0.3)", "nu": "Constant(3)", "group_sd": "Constant(3)"}
    data = {"y": y.ravel(), "g": np.arange(96) // 4}
    fit = made_up("y ~ 0 + (1 | g)", data, (8, 500), family="t", priors=given)
    b = np.arange(-20, 20, 0.02)
    each = stats.t(3, b, 0.3).pdf(y[..., None]).prod(1) @ stats.norm(0, 3).pdf(b) * 0.02
    found = fit.evidence(progress=False)
    assert found.method == "bridge sampling"
    assert found.log == pytest.approx(np.log(each).sum(), abs=0.05)


def test_a_smaller_error_can_be_asked_for():
    fit, right = fitted("cars")
    found = fit.evidence(error=0.002, progress=False)
    assert found.error <= 0.002
    assert found.log == pytest.approx(right, abs=0.008)
    with pytest.raises(foliax.InputError, match="error must be a number above 0"):
        fit.evidence(error=0)


def test_a_real_fit_and_its_file_give_one_bayes_factor(tmp_path):
    (options, right), (null, other) = exact.conjugate(), fitted("schools")
    fit = foliax.fit(**options, seed=3, progress=False)
    fit.save(tmp_path / "fit.nc")
    own = fit.evidence(progress=False)
    assert own == foliax.load(tmp_path / "fit.nc").evidence(progress=False)
    found = foliax.bayes_factor(own, null, progress=False)
    assert found.log == pytest.approx(right - other, abs=0.05)
    assert found.value == pytest.approx(math.exp(found.log))
    assert found.error == math.hypot(*(each.error for each in found.evidences))
    assert "depends on the priors" in repr(own)
    assert f"{found.value:.3g}" in repr(found)


def counts(formula="y ~ x", data=None, **options):
    options = {"family": "poisson", "priors": GIVEN} | options
    return made_up(formula, table() if data is None else data, (2, 8), **options)


def test_default_priors_are_warned_of_unless_both_models_share_them():
    null, given = counts("y ~ 1", priors={}), {"x": "Normal(0, 1)"}
    with pytest.warns(UserWarning, match="those of 'Intercept' are defaults"):
        null.evidence(progress=False)
    with pytest.warns(UserWarning, match="Bayes factor depends .* 'x'"):
        foliax.bayes_factor(counts(priors={}), null, progress=False)
    foliax.bayes_factor(counts(priors=given), null, progress=False)


@pytest.mark.parametrize(
    ("formula", "defaults"),
    [
        (["w ~ (1 | p | g)", "z ~ (1 | p | g)"], []),
        ("w ~ me(z, 1) + (x | g)", ["z_Intercept", "z_1|g_sigma"]),
    ],
)
def test_a_prior_given_for_a_class_is_no_default(formula, defaults, monkeypatch):
    """Even if it equals the default, or is of a term that responses share."""
    given = {"Intercept": "Normal(0, 2)", "group_cor": "LKJ(1)"}
    given |= dict.fromkeys(["sigma", "group_sd", "z_sigma"], "HalfNormal(1)")
    monkeypatch.setattr(
        _evidence, "log_evidence", lambda *_: _integral.Integral(0, 0, "")
    )
    found = _evidence.estimate(made_up(formula, priors=given), None, 0, False)
    assert set(found._defaults) - {"me(z, 1)"} == set(defaults)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"priors": {"x": priors.Flat()}}, "of x is flat"),
        ({"family": "gaussian", "priors": {"sigma": "HalfFlat"}}, "of sigma is flat"),
        (
            {"family": "asymmetriclaplace", "priors": {"quantile": "Constant(0.8)"}},
            "quantile regression has no evidence",
        ),
        (
            {
                "family": foliax.Family(
                    "own", lambda y, mu: y * jnp.log(mu) - mu, "log"
                ),
            },
            "does not add up to 1",
        ),
    ],
)
def test_a_model_with_no_evidence_says_why(options, reason):
    with pytest.raises(foliax.InputError, match=reason):
        counts(**options).evidence()


def test_a_fit_that_is_not_one_models_says_so(tmp_path):
    fit, joint = counts(), counts(["y ~ x", "h ~ x"])
    fit.save(tmp_path / "fit.nc", rows=False)
    for each, reason in (
        (foliax.pool([fit, fit]), "one of its `fits`"),
        (joint["y"], "Use the whole fit"),
        (foliax.load(tmp_path / "fit.nc"), "without its rows"),
    ):
        with pytest.raises(foliax.InputError, match=reason):
            each.evidence()
    with pytest.raises(foliax.InputError, match="takes two fits"):
        foliax.bayes_factor(fit, "y ~ 1")


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"data": table()[1:]}, "60 and 59 rows"),
        ({"formula": "h ~ x"}, "responses or weights differ"),
        ({"weights": "w"}, "responses or weights differ"),
        ({"family": "gaussian"}, "one gives probabilities"),
        ({"formula": "y ~ me(x, w)"}, r"columns in me\(\)"),
        ({"formula": "Surv(w, h > 1) ~ x", "family": "cox"}, "shape from the response"),
    ],
)
def test_models_of_different_data_have_no_bayes_factor(other, reason):
    with pytest.raises(foliax.InputError, match=reason):
        foliax.bayes_factor(counts(), counts(**other))


@SLOW
@pytest.mark.filterwarnings("ignore:The evidence depends")
def test_a_small_error_allows_for_a_thin_arm():
    """It holds 1% of the mass. The reference is by quadrature over the two sds and ρ,
    with the intercept integrated out."""
    formula, data, *_ = level_or_memory(np.random.default_rng(5))
    fit = made_up(formula, data)
    own, y, g, t = fit.priors, *(data[name] for name in "ygt")
    mu, width = own["Intercept"].arguments.values()
    logs, x = np.arange(-9, 4, 0.1), np.arange(-8, 14, 0.2)
    sigma, sd, same = (
        np.exp(logs)[:, None, None],
        np.exp(logs)[:, None],
        g == g[:, None],
    )
    prior = sum(
        stats.expon.logpdf(each, scale=1 / own[name].arguments["lam"]) + np.log(each)
        for name, each in {"sigma": sigma, "1|g_sigma": sd}.items()
    )[..., 0]
    parts = []
    for share in special.expit(x):
        residuals = same * (2 * share - 1) ** abs(t - t[:, None])
        values, turn = linalg.eigh(1.0 * same, residuals)
        v, r, one = sigma**2 + sd**2 * values.clip(0), (y - mu) @ turn, turn.sum(0)
        rr, ro, oo = np.moveaxis(1 / v @ np.c_[r * r, r * one, one * one], 2, 0)
        twice = rr - ro**2 / (oo + width**-2) + np.log1p(oo * width**2)
        twice += np.log(math.tau * v).sum(2) + np.linalg.slogdet(residuals)[1]
        parts.append(prior - twice / 2 + np.log(share * (1 - share)))
    right = special.logsumexp(parts) + np.log(0.1 * 0.1 * 0.2)
    found = fit.evidence(error=0.003, progress=False)
    assert found.log == pytest.approx(right, abs=3 * found.error)


@pytest.mark.filterwarnings("ignore:The evidence depends")
def test_the_advice_for_leaving_out_a_measured_variable_works():
    """The response and the measurements are then two separate models."""
    data, given = table(30).assign(e=0.5), {"sigma": "HalfNormal(2)"}
    with pytest.raises(foliax.InputError, match="narrow as") as refusal:
        foliax.bayes_factor(made_up("w ~ me(z, e)", data), made_up("w ~ 1", data))
    given["Intercept"] = "Normal(0, 2)"
    both = given | {f"z_{name}": prior for name, prior in given.items()}
    both["me(z, e)"] = str(refusal.value).partition("narrow as ")[2].rstrip(".")
    whole, *parts = (
        made_up(formula, data, priors=own).evidence(progress=False).log
        for formula, own in [
            ("w ~ me(z, e)", both),
            ("w ~ 1", given),
            ("mi(z, e) ~ 1", given),
        ]
    )
    assert whole == pytest.approx(sum(parts), abs=0.05)
