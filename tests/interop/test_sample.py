import jax
import jax.numpy as jnp
import numpy as np
import pytest

import foliax
from foliax import ConvergenceWarning, InputError, geometry
from foliax.inference import diagnose
from tests.samplers.invariance import Bounded


def sample(*arguments, **options):
    return foliax.sample(*arguments, **options, progress=False)


def normal(x):
    return -0.5 * jnp.sum(x**2)


def assert_moments(draws, mean, sd):
    """Within five Monte Carlo standard errors."""
    z = (np.asarray(draws).reshape(*draws.shape[:2], -1) - mean) / sd
    for values, expected in ((z, 0), (z**2, 1)):
        error = values.std((0, 1)) / np.sqrt(diagnose(values).ess_bulk)
        assert np.all(np.abs(values.mean((0, 1)) - expected) < 5 * error)


def test_a_dict_of_arrays_on_any_scale_in_float64():
    def log_density(p):
        return -0.5 * jnp.sum((p["far"] - 1e9) ** 2) - 0.5 * (1e6 * p["tiny"]) ** 2

    with jax.enable_x64(False):
        trace = sample(log_density, {"tiny": 0, "far": np.zeros((2, 3))})
    posterior = trace["posterior"]
    assert posterior["far"].shape == (16, posterior.sizes["draw"], 2, 3)
    assert posterior.attrs["converged"]
    assert_moments(posterior["far"], 1e9, 1)
    assert_moments(posterior["tiny"], 0, 1e-6)


def test_a_mode_at_a_wall_needs_no_options_and_nan_densities_are_reported():
    def log_density(x):
        return jnp.sum(0 * jnp.sqrt(x) - x / 1000)

    with pytest.warns(ConvergenceWarning, match="NaN at .* proposals"):
        trace = sample(log_density, np.ones(2), draws=2000)
    assert trace["sample_stats"]["nan_densities"].sum() > 0
    assert trace["posterior"].attrs["converged"]
    assert_moments(trace["posterior"]["x"], 1000, 1000)


def test_orthogonal_gibbs_finds_the_exact_expectation_on_a_bounded_domain():
    target = Bounded()
    trace = sample(target.log_density, [1.0, 0.0], "orthogonal_gibbs", draws=500)
    assert trace["sample_stats"]["failed_solves"].sum() == 0
    first, second = np.moveaxis(trace["posterior"]["x"].values, 2, 0)
    assert_moments(first, target.shape / target.rate, target.shape**0.5 / target.rate)
    # θ₂ / 2θ₁ is the normal's mean. Given θ₁ its variance is 1 / 2nθ₁.
    sd = np.sqrt(target.rate / (target.shape - 1) / (2 * target.count))
    assert_moments(second / (2 * first), target.mean[1], sd)


def test_gibbs_from_a_symmetric_start_finds_both_modes_and_fresh_data():
    centre = 0.0

    def log_density(x):
        return jnp.logaddexp(-2 * (x - centre - 1.5) ** 2, -2 * (x - centre + 1.5) ** 2)

    for centre in (0.0, 10.0):
        draws = sample(log_density, centre, "gibbs", draws=2000)["posterior"]["x"]
        assert_moments(draws, centre, np.hypot(1.5, 0.5))


def test_failed_solves_and_short_runs_are_reported():
    def huber(x):  # Convex, but flat along the first axis far out.
        far = jnp.abs(x.sum())
        return jnp.where(far < 1, far**2 / 2, far - 0.5) + x[1] ** 2

    options = {"generator": geometry.convex(huber), "subsampler": "random_walk"}
    with pytest.warns(ConvergenceWarning) as caught:
        trace = sample(normal, np.zeros(2), "orthogonal_gibbs", draws=40, **options)
    failed = int(trace["sample_stats"]["failed_solves"].sum())
    assert f"failed at {failed:,} proposals" in str(caught[0].message)
    assert "have not converged" in str(caught[1].message)
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((jnp.log, -1.0), {}, "outside the support. Give an init"),
        (
            (lambda x: -jnp.log1p(x @ x) * 3, np.zeros(2), "orthogonal_gibbs"),
            {},
            "not strictly convex.*use a quadratic generator",
        ),
        ((lambda x: -x, np.zeros(2)), {}, "one number"),
        ((lambda x: np.sum(np.asarray(x)), np.zeros(2)), {}, "jax.numpy"),
        ((normal, [0, np.nan]), {}, "finite numbers"),
        ((normal, {"a": "one"}), {}, "finite numbers"),
        ((normal, {}), {}, "between 1 and"),
        ((normal, {"draw": 1.0}), {}, "cannot name a variable"),
        ((3, 1.0), {}, "must be a function"),
        ((normal, 1.0, "orthogonal gibbs"), {}, "Did you mean 'orthogonal_gibbs'"),
        ((normal, 1.0), {"block_size": 2}, "Name a method"),
        ((normal, np.zeros(501), "gibbs"), {}, "limited to 500"),
        (
            (normal, np.zeros(300), "orthogonal_gibbs"),
            {"block_size": 1},
            "larger blocks",
        ),
    ],
)
def test_bad_input_is_refused_with_the_cure(arguments, options, message):
    with pytest.raises(InputError, match=message):
        sample(*arguments, **options)
