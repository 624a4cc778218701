"""Targets whose first coordinate, the selector u, picks one of several maps.

Map k takes z to parameters θ = Tₖ(z), and is picked on a stretch of u that has standard
normal probability sₖ. Given any responsibilities with Σₖ rₖ(θ) = 1, the density

    φ(u) · π(θ) · rₖ(θ) · |det Tₖ′(z)| / sₖ

gives θ the distribution π exactly: the sₖ cancel when u is integrated out. If each map
suits its own part of π, and sₖ is about that part's mass, (u, z) is nearly standard
normal. A new u with the same z then jumps between modes, however far apart they lie.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from foliax._arrays import gather, log_sum_exp, xp
from foliax.samplers._conjugate import ConjugateLeaves, Target
from foliax.samplers._preconditioner import Numbers


class Selector(NamedTuple):
    """Picks component k on a stretch of u with standard normal probability sₖ."""

    cuts: Numbers
    """Where one component's stretch of u ends and the next begins."""
    log_shares: Numbers

    @classmethod
    def of(cls, shares: np.ndarray) -> "Selector":
        """From the shares sₖ, which are scaled to add up to 1."""
        shares = shares / shares.sum()
        return cls(special.ndtri(np.cumsum(shares)[:-1]), np.log(shares))

    def choose(self, u: Array) -> tuple[Array, Array]:
        """The component k, and log φ(u) − log sₖ."""
        chosen = (u[..., None] > self.cuts).sum(-1)
        return chosen, -0.5 * u**2 - gather(self.log_shares, chosen)

    def middles(self) -> np.ndarray:
        """The median u of each component."""
        shares = np.exp(self.log_shares)
        return special.ndtri(np.cumsum(shares) - shares / 2)


class NormalMixture(NamedTuple):
    """q(x) = Σₖ sₖ N(x | meanₖ, LₖLₖᵀ), in a few dimensions."""

    shares: Numbers
    means: Numbers
    """(components, dimension)"""
    roots: Numbers
    """Each lower-triangular Lₖ, ..."""
    inverses: Numbers
    """... and its inverse."""

    @classmethod
    def of(
        cls, shares: np.ndarray, means: np.ndarray, covariances: np.ndarray
    ) -> "NormalMixture":
        """From the components' shares, means and covariances."""
        roots = np.linalg.cholesky(covariances)
        return cls(shares / shares.sum(), means, roots, np.linalg.inv(roots))

    @classmethod
    def join(cls, parts: Sequence["NormalMixture"], weights: Sequence[float]) -> Self:
        """The mixture of several mixtures, with those weights."""
        pairs = zip(parts, np.divide(weights, sum(weights)), strict=True)
        weighted = (part._replace(shares=w * part.shares) for part, w in pairs)
        return cls(*map(np.concatenate, zip(*weighted, strict=True)))

    def widened(self, factor: float) -> Self:
        """With every sd multiplied by `factor`."""
        return self._replace(roots=factor * self.roots, inverses=self.inverses / factor)

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Independent points, (count, dimension)."""
        chosen = np.cumsum(self.shares)[:-1].searchsorted(random.random(count))
        noise = random.standard_normal((count, self.means.shape[1]))
        return self.means[chosen] + np.einsum("nij,nj->ni", self.roots[chosen], noise)

    def log_density(self, x: Any) -> Any:
        """Of each row of x, without the constant 2π."""
        return log_sum_exp(self.log_terms(x))

    def log_terms(self, x: Any) -> Any:
        """Of the sum, (components, points), for x of (points, dimension), in NumPy or
        JAX. The constant 2π is left out."""
        rows = self.inverses.reshape(self.means.size, x.shape[1])
        z = xp.matmul(rows, x.T).reshape(*self.means.shape, len(x))
        z = z - self.inverses @ self.means[..., None]
        scales = self.shares * self.inverses.diagonal(0, 1, 2).prod(1)
        return xp.log(scales)[:, None] - 0.5 * xp.einsum("kdn,kdn->kn", z, z)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ThroughMixture:
    """A target whose first few coordinates x come from a mixture's components.

    Here Tₖ(z) = meanₖ + Lₖz, and rₖ(x) is the component's share of q(x). So the density
    is φ(u) φ(z) π(x) / q(x).
    """

    target: Target
    mixture: NormalMixture
    selector: Selector

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        placed, rest = self._place(position)
        log_density, draw = self.target.evaluate(placed)
        return log_density + rest, draw

    def gradient(self, position: Array) -> Array:
        (placed, rest), pull_back = jax.vjp(self._place, position)
        return pull_back((self.target.gradient(placed), jnp.ones_like(rest)))[0]

    def evaluate_batch(self, positions: Any) -> tuple[Any, Any]:
        """With the chains on the last axis, for a target that has this method."""
        placed, rest = self._place(positions.T)
        log_density, draw = self.target.evaluate_batch(placed.T.copy())  # pyright: ignore[reportAttributeAccessIssue]
        return log_density + rest, draw

    def _place(self, position: Any) -> tuple[Any, Any]:
        """Of one position, or of each row."""
        mixture, size = self.mixture, self.mixture.means.shape[1]
        leading, rest = xp.split(position, [1 + size], -1)
        chosen, _ = self.selector.choose(leading[..., 0])
        steps = gather(mixture.roots, chosen) @ leading[..., 1:, None]
        x = gather(mixture.means, chosen) + steps[..., 0]
        log_q = mixture.log_density(x.reshape(-1, size)).reshape(x.shape[:-1])
        return xp.concatenate([x, rest], -1), -0.5 * (leading**2).sum(-1) - log_q


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Switching:
    """One target for each mode, with densities π · rₖ that share one constant.

    Chains are vectorised, so every chain pays for every mode.
    """

    modes: ConjugateLeaves
    """Each mode's target and preconditioner, stacked along a first axis."""
    log_volumes: Numbers
    """What each preconditioner leaves out of its log-determinant."""
    selector: Selector

    @classmethod
    def of(cls, modes: Sequence[ConjugateLeaves], shares: np.ndarray) -> Self:
        """From each mode's leaves, and how often each is to be proposed."""
        stacked = jax.tree.map(lambda *each: xp.stack(each), *modes)
        volumes = np.array([each.preconditioner.log_volume for each in modes])
        return cls(stacked, volumes, Selector.of(shares))

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        chosen, rest = self.selector.choose(position[0])
        found = jax.lax.map(lambda mode: mode.state_at(position[1:]), self.modes)
        return (found.log_density + self.log_volumes)[chosen] + rest, found.draw[chosen]

    def gradient(self, position: Array) -> Array:
        chosen, _ = self.selector.choose(position[0])
        found = jax.lax.map(lambda mode: mode.gradient_at(position[1:]), self.modes)
        return jnp.concatenate([-position[:1], found[chosen]])
