import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from foliax import geometry as geo
from foliax.errors import InputError
from tests.geometry.cases import close, for_all, random_skewed


def sphere(x):
    return jnp.array(
        [jnp.sin(x[0]) * jnp.cos(x[1]), jnp.sin(x[0]) * jnp.sin(x[1]), jnp.cos(x[0])]
    )


def test_bregman_geometry_is_dually_flat():
    def pairs(f, point):
        d, third = f.divergence, jax.jacfwd(f.metric)(point)
        return {
            "metric": (geo.induced_metric(d, point), f.metric(point)),
            "primal": (geo.connection(d, point), 0),
            "dual": (geo.connection(d, point, "dual"), third),
            "flat": (geo.curvature(d, point, "dual"), 0),
        }

    rng = np.random.default_rng(0)
    for_all(pairs, random_skewed(rng, 2, 5), rng.normal(size=(5, 2)))


def test_connections_on_a_curved_submanifold():
    def pairs(f, point):
        d = geo.pull_back(f.divergence, sphere)
        jacobian, bend = jax.jacfwd(sphere)(point), jax.hessian(sphere)(point)
        ambient = f.metric(sphere(point))
        slopes = jnp.moveaxis(
            jax.jacfwd(lambda x: geo.induced_metric(d, x))(point), -1, 0
        )
        primal, dual = geo.connection(d, point), geo.connection(d, point, "dual")
        koszul = (slopes + slopes.swapaxes(0, 1) - jnp.moveaxis(slopes, 0, -1)) / 2
        return {
            "inherited metric": (
                geo.induced_metric(d, point),
                jacobian.T @ ambient @ jacobian,
            ),
            "inherited connection": (
                primal,
                jnp.einsum("aij,ab,bk->ijk", bend, ambient, jacobian),
            ),
            "duality": (primal + dual.swapaxes(1, 2), slopes),
            "levi_civita": (geo.connection(d, point, "levi_civita"), koszul),
        }

    rng = np.random.default_rng(1)
    for_all(pairs, random_skewed(rng, 3, 5), rng.uniform(0.5, 2, size=(5, 2)))


def test_the_normal_family_has_curvature_minus_a_half():
    def pairs(point):
        d = geo.Normal().divergence
        g, eye = geo.induced_metric(d, point), jnp.eye(2)
        unit = jnp.einsum("jk,il->ijkl", g, eye) - jnp.einsum("ik,jl->ijkl", g, eye)
        return {"curvature": (geo.curvature(d, point, "levi_civita"), -unit / 2)}

    for_all(pairs, np.random.default_rng(2).uniform(0.5, 2, size=(5, 2)))


def test_dual_transport_keeps_dual_components():
    def pairs(f, a, b, vector):
        def curve(t):
            return geo.primal_geodesic(a, b, t) + t * (1 - t) * vector

        primal = geo.parallel_transport(f.divergence, curve, vector)
        dual = geo.parallel_transport(f.divergence, curve, vector, "dual")
        return {
            "primal": (primal, vector),
            "dual": (f.metric(b) @ dual, f.metric(a) @ vector),
        }

    rng = np.random.default_rng(3)
    for_all(
        pairs, random_skewed(rng, 2, 5), *rng.normal(size=(3, 5, 2)), tolerance=1e-7
    )


def test_transport_round_a_sphere_turns_by_the_enclosed_area():
    d = geo.pull_back(geo.Euclidean().divergence, sphere)

    def turned(colatitude):
        def curve(t):
            return jnp.array([colatitude, 2 * np.pi * t])

        return geo.parallel_transport(d, curve, [1, 0], "levi_civita")

    angle = 2 * np.pi * np.cos(0.7)
    close(jax.jit(turned)(0.7), [np.cos(angle), -np.sin(angle) / np.sin(0.7)], 1e-6)


def test_density_in_new_coordinates():
    density = geo.pull_back_density(
        lambda x: jnp.sum(jax.scipy.stats.norm.logpdf(x)), jnp.log
    )
    close(
        jax.jit(density)(np.array([0.5, 3.0])), stats.lognorm(1).logpdf([0.5, 3]).sum()
    )
    area = geo.pull_back_density(lambda x: 0.0, sphere)
    close(jax.jit(area)(np.array([0.7, 2.0])), np.log(np.sin(0.7)))


def test_f_divergences():
    family, outcomes = geo.Categorical(3), np.arange(4)  # the last cannot occur

    def pairs(a, b):
        kl = geo.kl_divergence(family.log_prob, outcomes)
        chi = geo.chi_squared_divergence(family.log_prob, outcomes)
        general = geo.f_divergence(lambda u: u**2 - 1, family.log_prob, outcomes)
        p, q = (jax.nn.softmax(jnp.append(0, x)) for x in (a, b))
        fisher = family.fisher_information(a)
        return {
            "kl": (kl(a, b), family.divergence(b, a)),
            "chi": (jnp.array([chi(a, b), general(a, b)]), jnp.sum((p - q) ** 2 / p)),
            "kl metric": (geo.induced_metric(kl, a), fisher),
            "chi metric": (geo.induced_metric(chi, a), 2 * fisher),
        }

    for_all(pairs, *np.random.default_rng(4).normal(size=(2, 5, 2)))


def test_kl_by_quadrature_survives_the_tails():
    family, nodes = geo.Normal(), np.arange(-100, 100, 0.1)
    a, b = np.array([0.5, 1.0]), np.array([0.02, 0.0])
    kl = geo.kl_divergence(family.log_prob, nodes, 0.1)
    close(*jax.jit(lambda: (kl(a, b), family.kl(a, b)))())


def test_misspelt_connection():
    with pytest.raises(InputError, match="Did you mean 'levi_civita'"):
        geo.connection(geo.Euclidean().divergence, [0.0], "Levi-Civita")
