"""Layers that change the size of the last axis. On images they are 1×1 convolutions.

A is a tall matrix, t a long vector and s a short one.
"""

# Equinox lets a class variable fill an abstract field.
# pyright: reportIncompatibleVariableOverride=false

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flowjax.distributions import AbstractDistribution
from jax import Array
from jax.scipy.stats import norm
from jax.scipy.stats import t as student
from numpy.typing import ArrayLike

from foliax import subspace
from foliax.errors import InputError
from foliax.flows._layer import (
    Encoded,
    Given,
    Layer,
    Seed,
    Shape,
    as_shape,
    condition_shape,
    defensive_weight,
    parameter,
    soft_clip,
)
from foliax.flows._networks import Network, NetworkMaker, make_network, run_network


def _shorter(shape: Shape, size: int) -> Shape:
    if not 0 < size < shape[-1]:
        raise InputError(
            f"The short side must have between 1 and {shape[-1] - 1} dimensions when "
            f"the long side has {shape[-1]}, not {size}."
        )
    return (*shape[:-1], int(size))


def _full_rank(matrix: ArrayLike, rows: int, columns: int) -> Array:
    matrix = np.asarray(matrix, float)
    if matrix.shape != (rows, columns) or np.linalg.matrix_rank(matrix) < columns:
        raise InputError(f"`matrix` must be {rows} × {columns}, and of rank {columns}.")
    return parameter(matrix)


def _normal(key: Array | None, shape: Shape, like: Array) -> Array:
    if key is None:
        return jnp.zeros(shape, like.dtype)
    return jax.random.normal(key, shape, like.dtype)


def _student(key: Array, like: Array) -> Array:
    """t₄ = z / √(χ²₄ / 4), which spares the loop of `jax.random.t`."""
    z = _normal(key, (5, *like.shape), like)
    return z[0] / jnp.sqrt(jnp.square(z[1:]).mean(0))


class Tall(Layer):
    """The data is t = As + A⊥γ, with γ ~ N(μ(s), Σ(s)) and Σ diagonal.

    The density is exact: p(t) = p(s) Z(μ(s) − t | A, Σ(s)) at s = A⁺t. A starts as
    `matrix`, or else with random orthonormal columns, and Σ starts as `noise`².

    A `factored` layer fixes A = [I; 0], which makes Z a diagonal Gaussian. Put a
    `Dense` layer on its long side to learn the directions. With a `defensive` weight,
    each value of its γ comes with that probability from a standard Student t₄. That
    puts a floor under the density of a point where μ and Σ are wrong.
    """

    shape: Shape
    latent_shape: Shape
    cond_shape: Shape | None
    exact: ClassVar[bool] = True
    matrix: Array | None
    log_scale: Array
    network: Network
    defensive: float | None

    def __init__(
        self,
        shape: int | Sequence[int],
        latent_dim: int,
        *,
        factored: bool = False,
        matrix: ArrayLike | None = None,
        noise: ArrayLike = 1,
        defensive: float | None = None,
        network: NetworkMaker | None = None,
        cond_dim: int | None = None,
        seed: Seed = 0,
    ) -> None:
        self.shape, self.cond_shape = as_shape(shape), condition_shape(cond_dim)
        self.latent_shape = _shorter(self.shape, latent_dim)
        rng, n = np.random.default_rng(seed), self.shape[-1]
        if factored and matrix is not None:
            raise InputError("A factored layer has no matrix of its own.")
        if not factored and defensive is not None:
            raise InputError("Only a factored layer takes a `defensive` weight.")
        self.defensive = defensive_weight(defensive)
        if not factored and matrix is None:
            matrix = np.linalg.qr(rng.normal(size=(n, latent_dim)))[0]
        self.matrix = None if matrix is None else _full_rank(matrix, n, latent_dim)
        size = n - latent_dim if factored else n
        if not np.greater(noise, 0).all():
            raise InputError("`noise` must be positive.")
        self.log_scale = parameter(np.broadcast_to(np.log(noise), size))
        self.network = make_network(
            network, self.shape, latent_dim, 2 * size, cond_dim, rng
        )

    def _noise(self, s: Array, condition: Array | None) -> tuple[Array, Array]:
        """The mean and the standard deviation of γ."""
        mean, raw = jnp.split(run_network(self.network, s, condition), 2, -1)
        unit = jnp.exp(self.log_scale)
        # The t explains far points, so the normal need not widen for them.
        raw = soft_clip(raw, 6) if self.defensive is None else soft_clip(raw, 2, 6)
        return unit * mean, unit * jnp.exp(raw)

    def _log_z(self, deviation: Array, mean: Array, scale: Array) -> Array:
        if self.defensive is not None:
            return jnp.logaddexp(
                math.log1p(-self.defensive) + norm.logpdf(deviation, scale=scale),
                math.log(self.defensive) + student.logpdf(mean + deviation, 4),
            ).sum()
        if self.matrix is None:
            return norm.logpdf(deviation, scale=scale).sum()
        return subspace.log_gaussian_integral(
            deviation, self.matrix, variance=scale**2
        ).sum()

    def shorten(self, t: Array) -> Array:
        """s = A⁺t."""
        if self.matrix is None:
            return t[..., : self.latent_shape[-1]]
        return subspace.coordinates(self.matrix, t)

    def lengthen(self, s: Array, condition: Given, key: Given) -> Encoded:
        """A draw of t given s, and its log Z."""
        mean, scale = self._noise(s, condition)
        deviation = scale * _normal(key, mean.shape, mean)
        if self.defensive is not None and key is not None:
            choice, draw = (jax.random.fold_in(key, i) for i in (1, 2))
            wide = _student(draw, mean)
            chosen = jax.random.bernoulli(choice, self.defensive, mean.shape)
            deviation = jnp.where(chosen, wide - mean, deviation)
        if self.matrix is None:
            t = jnp.concatenate([s, mean + deviation], -1)
        else:
            across = subspace.project_complement(self.matrix, mean + deviation)
            t = s @ self.matrix.T + across
        return t, self._log_z(deviation, mean, scale)

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        s = self.shorten(x)
        mean, scale = self._noise(s, condition)
        rest = x[..., s.shape[-1] :] if self.matrix is None else x
        return s, self._log_z(rest - mean, mean, scale)

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        return self.lengthen(z, condition, key)[0]


class Wide(Layer):
    """The data is s = A⁺t, for a longer latent t. It takes the options of `Tall`.

    p(s) = E[p(t) / Z] over draws of t from that tall layer, so a flow that has a wide
    layer has a bound and an estimate, but no exact density.
    """

    shape: Shape
    latent_shape: Shape
    cond_shape: Shape | None
    exact: ClassVar[bool] = False
    tall: Tall

    def __init__(
        self, shape: int | Sequence[int], latent_dim: int, **options: Any
    ) -> None:
        self.shape = as_shape(shape)
        self.tall = Tall((*self.shape[:-1], latent_dim), self.shape[-1], **options)
        self.latent_shape, self.cond_shape = self.tall.shape, self.tall.cond_shape

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        t, log_z = self.tall.lengthen(x, condition, key)
        return t, -log_z

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        return self.tall.shorten(z)


class Split(Layer):
    """The multiscale baseline: all but the first `latent_dim` channels are N(0, 1)."""

    shape: Shape
    latent_shape: Shape
    cond_shape: ClassVar[None] = None
    exact: ClassVar[bool] = True

    def __init__(self, shape: int | Sequence[int], latent_dim: int) -> None:
        self.shape = as_shape(shape)
        self.latent_shape = _shorter(self.shape, latent_dim)

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        s, rest = jnp.split(x, self.latent_shape[-1:], -1)
        return s, norm.logpdf(rest).sum()

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        shape = (*self.shape[:-1], self.shape[-1] - z.shape[-1])
        return jnp.concatenate([z, _normal(key, shape, z)], -1)


class TallComplement(Layer):
    """The data is t = As + U⊥ε, with ε from any FlowJAX distribution `noise`.

    p(t) = p(A⁺t) p(U⊥ᵀt | A⁺t) |AᵀA|^(−½). A conditional `noise` is given s. This is
    for vectors; given no key, `decode` leaves ε at zero.
    """

    shape: Shape
    latent_shape: Shape
    cond_shape: ClassVar[None] = None
    exact: ClassVar[bool] = True
    matrix: Array
    noise: AbstractDistribution

    def __init__(self, matrix: ArrayLike, noise: AbstractDistribution) -> None:
        n, m = np.shape(matrix)
        self.shape, self.latent_shape = (n,), _shorter((n,), m)
        if noise.shape != (n - m,) or noise.cond_shape not in (None, (m,)):
            raise InputError(
                f"`noise` needs the shape ({n - m},), and a condition of shape ({m},) "
                "or none."
            )
        self.matrix, self.noise = _full_rank(matrix, n, m), noise

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        s = subspace.coordinates(self.matrix, x)
        noise = x @ subspace.complement_basis(self.matrix)
        log_noise = self.noise.log_prob(noise, s if self.noise.cond_shape else None)
        return s, log_noise - subspace.log_volume(self.matrix)

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        if key is None:
            return self.matrix @ z
        given = z if self.noise.cond_shape else None
        noise = self.noise.sample(key, (), given).astype(z.dtype)
        return self.matrix @ z + subspace.complement_basis(self.matrix) @ noise


class Plane(AbstractDistribution):
    """The distribution of t = As, for s from `base`. It lies on the columns of A.

    Its density, p(A⁺t) |AᵀA|^(−½), is per unit of area on that plane, and zero off it.
    It is not a layer, since a determinant does not say how a map stretches that area.
    """

    shape: Shape
    cond_shape: Shape | None
    matrix: Array
    base: AbstractDistribution

    def __init__(self, matrix: ArrayLike, base: AbstractDistribution) -> None:
        self.shape, self.cond_shape = np.shape(matrix)[:1], base.cond_shape
        self.matrix, self.base = _full_rank(matrix, *self.shape, *base.shape), base

    def _log_prob(self, x: Array, condition: Array | None = None) -> Array:
        s = subspace.coordinates(self.matrix, x)
        value = self.base.log_prob(s, condition) - subspace.log_volume(self.matrix)
        gap = abs(subspace.project_complement(self.matrix, x)).max()
        on_plane = gap <= jnp.finfo(x.dtype).eps ** 0.5 * abs(x).max()
        return jnp.where(on_plane, value, -jnp.inf)

    def _sample(self, key: Array, condition: Array | None = None) -> Array:
        return self.matrix @ self.base.sample(key, (), condition)
