"""A sum over alternatives is taken apart, however it is written. That shows modes which
no value of the density does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

from foliax.inference.density import Components, Density
from foliax.inference.density._component_peaks import climb_components
from foliax.inference.density._peak import Peak
from tests.inference.density.test_auto import assert_normal, sample
from tests.regression.compare import assert_share_below
from tests.shared import SLOW

WEIGHTS, CENTRES = np.array([0.2, 0.5, 0.3]), np.array([0.0, 300, -500])


def terms(x):
    return norm.logpdf(x, CENTRES[:, None], 1.5).sum(1)


def by_hand(x):
    top = (a := terms(x) + np.log(WEIGHTS)).max()
    return top + jnp.log(jnp.exp(a - top).sum())


def in_a_loop(x):
    return jnp.log(sum(w * jnp.exp(a) for w, a in zip(WEIGHTS, terms(x), strict=True)))


def nested(x):
    a = terms(x) + np.log(WEIGHTS)
    return jnp.logaddexp(jnp.logaddexp(a[0], a[1]) - 1, a[2] - 1) + 1


SPELLINGS = {
    "logsumexp": lambda x: jax.nn.logsumexp(terms(x) + np.log(WEIGHTS)),
    "weights": lambda x: jax.nn.logsumexp(terms(x), b=WEIGHTS),
    "compiled": jax.jit(lambda x: jnp.logaddexp.reduce(terms(x) + np.log(WEIGHTS))),
    "by hand": by_hand,
    "in a loop": in_a_loop,
    "nested": nested,
    "a product": lambda x: jnp.log(WEIGHTS @ jnp.exp(terms(x))),
    "a mean": lambda x: jnp.log(jnp.mean(jnp.exp(terms(x)) * (3 * WEIGHTS))),
}


def components_of(log_density, size):
    origin = np.zeros(size)
    return Components.of(log_density, Density.of(log_density, origin), origin)


def picked(components, x, count):
    picks = np.random.default_rng(0).random((count, components.picks))
    return components.density(np.hstack([np.tile(x, (count, 1)), picks]))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_term_is_picked_as_often_even_where_it_underflows(spelling):
    x = np.array([0.3, -1.2])
    components = components_of(lambda x: SPELLINGS[spelling](x) - x[0] ** 4, 2)
    assert components.largest == 3
    heights, gradients = picked(components, x, 960)
    exact = np.array(terms(x)) + np.log(WEIGHTS) - x[0] ** 4
    homes = np.abs(heights[:, None] - exact).argmin(1)
    np.testing.assert_allclose(heights, exact[homes], rtol=1e-12)
    slopes = (CENTRES[homes, None] - x) / 1.5**2 - [4 * x[0] ** 3, 0]
    np.testing.assert_allclose(gradients[:, :2], slopes, rtol=1e-9)
    assert not gradients[:, 2:].any()
    np.testing.assert_allclose(np.bincount(homes) / 960, 1 / 3, atol=0.05)  # 3.3 sds


@pytest.mark.usefixtures("x64")
def test_a_function_keeps_its_own_derivative():
    @jax.custom_jvp
    def foreign(x):
        return jax.pure_callback(np.sin, x, x, vmap_method="expand_dims")

    foreign.defjvps(lambda tangent, _, x: tangent * jnp.cos(x))
    x = np.array([0.3, -1.2])
    components = components_of(lambda x: jax.nn.logsumexp(foreign(x)), 2)
    heights, gradients = picked(components, x, 16)
    np.testing.assert_allclose(np.unique(heights), np.sin(x[::-1]))
    np.testing.assert_allclose(np.unique(gradients.sum(1)), np.cos(x[::-1]))


@pytest.mark.usefixtures("x64")
def test_a_chain_of_sums_may_have_more_paths_than_an_integer_holds():
    def log_density(x):
        total = 0
        for _ in range(45):
            total = jax.nn.logsumexp(total + x)
        return total

    heights = picked(components_of(log_density, 3), np.ones(3), 16)[0]
    np.testing.assert_allclose(heights, 45)


@pytest.mark.usefixtures("x64")
def test_several_sums_are_picked_from_independently():
    def log_density(x):
        return jax.nn.logsumexp(x[:, None] * np.array([0, 1]), 1).sum()

    heights = picked(components_of(log_density, 3), np.array([1.0, 2, 4]), 96)[0]
    assert set(heights.round(9)) == set(range(8))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "log_density",
    [
        lambda x: (x - jnp.exp(x)).sum() - jnp.log(jnp.exp(x[0])),
        lambda x: -jax.nn.softplus(x[0]) - jnp.log(1 + jnp.exp(x[1])),
        lambda x: jax.nn.logsumexp(-((np.arange(30.0)[:, None] - x) ** 2), 1).sum(),
        lambda x: sum(jnp.logaddexp(*(x * row)) for row in range(70)),
        lambda x: jnp.log(jnp.abs(jnp.exp(1j * x) + 2).sum()),
    ],
    ids=["counts", "logistic", "a sum for each row", "a loop over rows", "complex"],
)
def test_other_densities_get_no_second_program(log_density):
    assert components_of(log_density, 2) is None


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("sign", "climbed"), [(1, True), (-1, False)])
def test_a_sum_that_normalises_is_not_climbed(sign, climbed):
    def log_density(x):
        return sign * jax.nn.logsumexp(6 * x) - x @ x / 2

    random, about = np.random.default_rng(0), Peak(np.zeros(3), np.eye(3), 0.0)
    whole, ends = Density.of(log_density, about.centre), random.normal(size=(4, 3))
    parts = components_of(log_density, 3)
    tops, peaks = climb_components(whole, parts, about, ends, random)
    assert len(peaks) == 3 * climbed
    assert {*map(tuple, tops.round(2))} == {*map(tuple, 6 * np.eye(3 * climbed))}


def test_a_wide_component_that_makes_no_peak():
    """The long left tail of the first covers the second's centre."""

    def parts(x, xp=jnp):
        z = xp.stack([x, (x + 4 * np.eye(20)[0]) / 3])
        return 9 * (z - xp.exp(z)).sum(1) + np.log([0.6, 0.4 / 3**20])

    posterior = sample(lambda x: jax.nn.logsumexp(parts(x)), np.zeros(20))
    assert posterior.attrs["converged"]
    homes = np.apply_along_axis(parts, 2, posterior["x"].values, np).argmax(2)
    assert_share_below(homes, 0, 0.6)


NEEDLE = np.random.default_rng(0).normal(size=20) * 3
MEANS, SDS = np.outer([0, 1], NEEDLE), np.outer([1, 0.1], np.ones(20))


def as_function():
    def log_density(x):
        return jax.nn.logsumexp(norm.logpdf(x, MEANS, SDS).sum(1), b=np.array([7, 3]))

    return log_density, np.zeros(20)


def in_numpyro():
    import numpyro
    from numpyro import distributions as dist

    def model():
        parts = dist.Normal(MEANS, SDS).to_event(1)
        numpyro.sample("x", dist.Mixture(dist.Categorical(np.array([0.7, 0.3])), parts))

    return model, None


def in_pymc():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        parts = [pm.MvNormal.dist(MEANS[k], np.diag(SDS[k] ** 2)) for k in (0, 1)]
        pm.Mixture("x", [0.7, 0.3], parts)
    return model, None


@pytest.mark.parametrize(
    "written",
    [as_function, *(pytest.param(each, marks=SLOW) for each in (in_numpyro, in_pymc))],
)
def test_a_narrow_mode_off_the_axes_of_twenty_dimensions(written):
    posterior = sample(*written())
    assert posterior.attrs["converged"]
    x = posterior["x"].values
    homes = (np.linalg.norm(x - NEEDLE, axis=2) < 2).astype(int)
    assert_share_below(homes, 0, 0.7)
    assert_normal(((x - MEANS[homes]) / SDS[homes])[..., 0])


def test_values_of_the_density_do_not_show_that_mode(monkeypatch):
    monkeypatch.setattr(Components, "of", lambda *given: None)
    x = sample(*as_function())["x"].values
    assert np.linalg.norm(x - NEEDLE, axis=2).min() > 2
