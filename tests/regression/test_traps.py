"""Modes and funnels beside quadrature: a part of `benchmarks.regression.traps`."""

import jax
import numpy as np
import pytest
from scipy import stats

from foliax.regression.posterior import _build, _row_effects, _search, _switches
from tests.regression.traps import KINDS, spring, terms
from tests.shared import SLOW

QUICK = {
    "outliers",
    "instruments",
    "meta_analysis",
    "months_rw2",
    "probit_per_row",
    "logarithmic_counts",
    "map_car",
    "power_law",
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if kind in QUICK else SLOW) for kind in KINDS]
)
def test_each_kind_converges_to_the_truth(kind):
    for number in range(3 if kind in QUICK else 1):
        for fit, wrong in spring(kind, number, [number]):
            assert fit.converged
            assert not wrong


@SLOW
@pytest.mark.parametrize(
    ("kind", "number", "seeds"),
    [
        ("torn_groups", 100, [300]),
        ("quarters_ar1", 111, [333, 334, 335]),
        ("lattice", 203, [406]),
        ("mostly_error", 303, [303]),
        ("mostly_error", 403, [403]),
    ],
)
def test_a_level_between_two_clusters_and_long_ridges(kind, number, seeds):
    for fit, wrong in spring(kind, number, seeds):
        assert fit.converged
        assert not wrong


def test_a_thin_arm_is_followed_in_the_fit_and_in_its_extension():
    """Residuals with a correlation near 1 can stand in for the subjects' levels. Local
    moves never found that arm, which holds about 1% of the mass."""
    ((fit, wrong),) = spring("level_or_memory", 5, [5])
    assert fit.converged and not wrong
    longer = fit.extend(2000, progress=False)
    assert longer.converged
    assert 0.006 < (longer.trace["posterior"]["sigma"] > 1.85).mean() < 0.03


@SLOW
def test_sigma_nears_0_beside_a_car_too_large_to_integrate_out(monkeypatch):
    monkeypatch.setitem(KINDS, "large", lambda r: terms.a_row_an_area(r, "car", 19))
    ((fit, wrong),) = spring("large", 0, [0])
    assert fit.converged and not wrong


def test_the_truth_exposes_a_fit_that_looks_for_one_mode(monkeypatch):
    monkeypatch.setattr(_build, "find_modes", lambda at: _search.find_modes(at)[:1])
    found = [each for n in range(3) for each in spring("instruments", n, [0])]
    assert np.any([fit.converged and bool(wrong) for fit, wrong in found])


@SLOW
def test_the_truth_exposes_switches_that_ignore_the_groups_prior(monkeypatch):
    monkeypatch.setattr(_switches, "_squares", lambda root, effects: 0)
    jax.clear_caches()
    found = (each for n in range(3) for each in spring("torn_groups", n, [0]))
    exposed = any(fit.converged and bool(wrong) for fit, wrong in found)
    jax.clear_caches()
    assert exposed


def row_effects_misfit():
    """Under the probit link, with c = √(1 + s²) and a = ±η / c, an effect over ±s has
    the mean (s / c) λ and the second moment 1 − (s / c)² a λ, where λ = φ(a) / Φ(a)."""
    data = KINDS["probit_per_row"](np.random.default_rng(0)).data
    ((fit, _),) = spring("probit_per_row", 0, [0])
    draws, sign = fit.trace["posterior"], np.where(data["y"], 1, -1)
    first, slope, s = (
        draws[name].values[..., None] for name in ("Intercept", "x", "1|g_sigma")
    )
    c, v = np.hypot(1, s), sign * draws["1|g"].values / s
    a = sign * (first + slope * data["x"]) / c
    ratio = np.exp(stats.norm.logpdf(a) - stats.norm.logcdf(a))
    gaps = v - s / c * ratio, v**2 - 1 + (s / c) ** 2 * a * ratio
    return max(abs(each.mean()) for each in gaps)


def test_binary_row_effects_follow_their_conditional():
    assert row_effects_misfit() < 0.01


@SLOW
def test_that_exposes_row_effects_truncated_in_the_wrong_place(monkeypatch):
    right = _row_effects._truncated
    monkeypatch.setattr(_row_effects, "_truncated", lambda z, a: right(z, a - 0.3))
    jax.clear_caches()
    misfit = row_effects_misfit()
    jax.clear_caches()
    assert misfit > 0.05
