"""One contract for every layer, with autodiff as the judge."""

import itertools
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flowjax.bijections import Flip
from flowjax.distributions import StandardNormal
from paramax import unwrap
from scipy.linalg import null_space
from scipy.signal import correlate

from foliax import flows
from foliax.errors import InputError
from foliax.flows._layer import decode, encode, is_exact, latent_shape
from tests.flows.random_layers import SMALL_CONV, SMALL_MLP, randomise

MLP, CONV, IMAGE = {"network": SMALL_MLP}, {"network": SMALL_CONV}, (2, 2, 2)
LAYERS = {
    "actnorm": lambda: flows.ActNorm(IMAGE),
    "dense": lambda: flows.Dense(IMAGE),
    "logit": lambda: flows.Logit(
        4, [0, -1, -np.inf, -np.inf], [1, np.inf, 2, np.inf], 2
    ),
    "standardise": lambda: flows.Standardise([0, 1], [0.5, 2], [1, 0], [2, 3]),
    "quantiles": lambda: flows.Quantiles(
        np.outer([-1, 0, 0.1, 2], [1, 2, 3, 4]), [[-1], [0], [0.5], [0.7]]
    ),
    "rosenblatt": lambda: flows.Rosenblatt(
        [1, 3],
        [[0, 1, 0], [1, -1, 0.5]],
        [np.eye(3) + 1, np.eye(3) - 0.3],
        defensive=0.1,
    ),
    "squeeze": lambda: flows.Squeeze((2, 4, 1)),
    "mixture": lambda: flows.MixtureCoupling(3, flip=True, cond_dim=2, **MLP),
    "defensive mixture": lambda: flows.MixtureCoupling(
        3, defensive=0.1, network=partial(SMALL_MLP, reach=0.2)
    ),
    "checkerboard": lambda: flows.MixtureCoupling((2, 4, 1), components=1, **CONV),
    "stack": lambda: flows.stack(
        [[flows.Dense(2, seed=i), Flip((2,))] for i in (0, 1)]
    ),
    "tall": lambda: flows.Tall(4, 2, cond_dim=2, **MLP),
    "tall 1x1": lambda: flows.Tall((1, 2, 3), 2, **CONV),
    "tall factored 1x1": lambda: flows.Tall(IMAGE, 1, factored=True, **CONV),
    "complement": lambda: flows.TallComplement(np.eye(3, 1), StandardNormal((2,))),
    "split": lambda: flows.Split(IMAGE, 1),
    "wide 1x1": lambda: flows.Wide((1, 2, 1), 2, **MLP),
    "wide factored": lambda: flows.Wide(2, 4, factored=True, cond_dim=2, **MLP),
}
DRAWS = 2000


@eqx.filter_jit
def draw(step, layer, point, condition):
    keys = jax.random.split(jax.random.key(0), DRAWS)
    return jax.vmap(lambda key: step(unwrap(layer), point, condition, key))(keys)


@eqx.filter_jit
def encode_all(layer, points, condition):
    """Flat latent points, terms, and the Jacobian at the first point."""

    def flat(x):
        z, term = encode(unwrap(layer), x.reshape(layer.shape), condition, None)
        assert z.shape == latent_shape(layer)
        return z.ravel(), term

    return *jax.vmap(flat)(points), jax.jacfwd(lambda x: flat(x)[0])(points[0])


def check_exact(layer, z, condition):
    """On the points that encode to z, exp(term) is the density of `decode`'s draws.

    Those points form a plane, on which all of these layers' noise is Gaussian. So
    differences give its mean, covariance and integral exactly. For a bijection the
    plane is one point, and the check is that the term is log |det|.
    """
    free = np.prod(layer.shape) - z.size
    draws = np.array(draw(decode, layer, z, condition)).reshape(DRAWS, -1)
    across = null_space(null_space(draws - draws[0], rcond=1e-9).T) if free else None
    across = np.zeros((draws.shape[1], 0)) if across is None else across
    steps = np.vstack([np.zeros(free), np.eye(free)])
    moves = np.array([a + b for a, b in itertools.product(steps, steps)])
    points = draws[0] + moves @ across.T
    latent, terms, jacobian = jax.device_get(encode_all(layer, points, condition))
    np.testing.assert_allclose(latent - z.ravel(), 0, atol=1e-9)

    t = terms.reshape(free + 1, free + 1)
    precision = t[1:, :1] + t[:1, 1:] - t[1:, 1:] - t[0, 0]
    slope = t[0, 1:] - t[0, 0] + np.diag(precision) / 2
    mean = np.linalg.solve(precision, slope)
    integral = (
        t[0, 0] + (slope @ mean - np.linalg.slogdet(precision / 2 / np.pi)[1]) / 2
    )
    assert integral == pytest.approx(np.linalg.slogdet(jacobian @ jacobian.T)[1] / 2)
    white = ((draws - draws[0]) @ across - mean) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(white.mean(0), 0, atol=0.1)
    np.testing.assert_allclose(white.T @ white / DRAWS, np.eye(free), atol=0.15)


class Reversed(flows.Layer):
    """A wide layer read backwards, with the term that its own draws report."""

    wide: flows.Wide
    exact = True
    shape = property(lambda self: self.wide.latent_shape)
    latent_shape = property(lambda self: self.wide.shape)
    cond_shape = property(lambda self: self.wide.cond_shape)

    def encode(self, x, condition=None, key=None):
        return self.wide.decode(x), self.wide.tall.encode(x, condition)[1]

    def decode(self, z, condition=None, key=None):
        t, term = self.wide.encode(z, condition, key)
        return jnp.where(jnp.isclose(term, -self.encode(t, condition)[1]), t, jnp.nan)


@pytest.mark.parametrize("name", LAYERS)
def test_contract(x64, name):
    layer = randomise(LAYERS[name]())
    layer = layer if is_exact(layer) else Reversed(layer)
    rng = np.random.default_rng(1)
    check_exact(layer, rng.normal(size=latent_shape(layer)), rng.normal(size=2))


class WrongTerm(flows.Split):
    def encode(self, x, condition=None, key=None):
        z, term = super().encode(x)
        return z, term + 1e-3


class WrongNoise(flows.Split):
    def decode(self, z, condition=None, key=None):
        return super().decode(z, key=key).at[1:].multiply(1.2)


@pytest.mark.parametrize("broken", [WrongTerm, WrongNoise])
def test_a_broken_layer_fails_the_contract(x64, broken):
    with pytest.raises(AssertionError):
        check_exact(broken(2, 1), np.ones(1), None)


def test_the_residual_blocks_match_scipys_convolutions(x64):
    def convolve(image, kernel):
        padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
        layers = [correlate(padded, k, "valid") for k in np.moveaxis(kernel, -1, 0)]
        return np.concatenate(layers, -1)

    network = randomise(flows.ResidualConv(2, 4, width=3, blocks=2))
    x = image = np.random.default_rng(0).normal(size=(4, 5, 2))
    arrays = jax.device_get([*network.kernels, *network.biases])
    for first, middle, last, a, b, c in zip(*arrays, strict=True):
        hidden = np.maximum(np.maximum(convolve(x, first) + a, 0) @ middle + b, 0)
        x = x + convolve(hidden, last) + c
    np.testing.assert_allclose(eqx.filter_jit(network)(image), network.head(x), 1e-9)


def test_dequantise_fills_each_cell_and_rounds_back():
    layer = flows.Dequantise(3, 4, where=[True, True, False])
    x = np.float32([0, 3, 0.7])
    z, term = jax.device_get(draw(encode, layer, x, None))
    np.testing.assert_allclose(term, -2 * np.log(4), rtol=1e-6)
    ends = [[0, 0.75, 0.7], [0.25, 1, 0.7]]
    np.testing.assert_allclose([z.min(0), z.max(0)], ends, atol=0.002)
    assert (np.array(jax.jit(lambda z: layer.decode(z))(z)) == x).all()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: flows.Tall(3, 3), "between 1 and 2"),
        (lambda: flows.Wide(3, 2), "short side"),
        (lambda: flows.Tall(3, 2, matrix=np.ones((3, 2))), "of rank 2"),
        (lambda: flows.Dense(2, matrix=np.ones((2, 2))), "invertible"),
        (lambda: flows.Logit(2, 1, 0), "below its upper"),
        (lambda: flows.Squeeze((3, 4, 1)), "even sides"),
        (lambda: flows.MixtureCoupling((2, 3, 1)), "even width"),
        (lambda: flows.MixtureCoupling(2, defensive=1), "between 0 and 1"),
        (lambda: flows.Tall(3, 2, defensive=0.1), "Only a factored"),
        (lambda: flows.MLP(2, 2, reach=-1), "cannot be negative"),
        (lambda: flows.Rosenblatt([1], [[0, 0]], [np.eye(3)]), "of that size"),
        (lambda: flows.Rosenblatt([1], [[0]], [[[-1]]]), "positive definite"),
        (lambda: flows.ActNorm(0), "positive whole"),
        (lambda: flows.stack([[flows.Dense(2)], [flows.ActNorm(2)]]), "differ only"),
        (lambda: flows.Flow([flows.Split(3, 1), flows.Dense(2)]), r"Layer 0 \(Split\)"),
        (lambda: flows.multiscale_flow((28, 28, 1)), "divisible by 8"),
        (lambda: flows.multiscale_flow((8, 8, 1), "factord"), "'factored'"),
    ],
)
def test_bad_arguments_are_named(build, words):
    with pytest.raises(InputError, match=words):
        build()
