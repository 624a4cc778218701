"""The coordinates in which a submodel is sampled.

Given the hyperparameters, a quadratic expansion of the likelihood makes coefficients
and effects Gaussian. Standard normal positions are mapped to that Gaussian, block after
block: the early effects, the coefficients, then the late effects. Each block follows
the first two along the approximation's m-flat leaf. So there is no funnel, and no
parameterisation to choose. The density in these coordinates is the exact posterior.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from foliax._arrays import Array, rsqrt, special, stack, xp
from foliax.regression.blocks import Conditional, pytree, static
from foliax.regression.posterior._bounds import Squeeze
from foliax.regression.posterior._coordinates import Placed, deal
from foliax.regression.posterior._crossed import Crossed, Following
from foliax.regression.posterior._main_effects import Follower
from foliax.regression.posterior._submodels import Hyperparameters, scales_of


@pytree
class CoefficientMap:
    """The coefficients, in a basis that diagonalises their prior and their likelihood.

    Vectors are columns, (p, 1).
    """

    reference: np.ndarray
    basis: np.ndarray
    data_share: np.ndarray
    """The likelihood's part of each direction's precision, which is 1 in all."""
    data_gradient: np.ndarray
    """The likelihood's gradient at the reference, which the prior's cancels."""
    cross: np.ndarray
    """How that falls as the early effects move."""
    squeeze: Squeeze | None
    """Of the coefficients whose priors have bounds."""
    follow: np.ndarray
    """The shortest shifts that move each of those by 1, and keep the others."""
    origin: np.ndarray
    """The reference, in the basis."""
    intercepts: dict[int, np.ndarray]
    """By an intercept's place, the shift that moves it alone by 1."""

    def place(
        self, noise: Array, multiplier: Array, moved: Array
    ) -> tuple[Array, Array, Array]:
        """The shift, the values and the log-determinant."""
        sd = rsqrt(multiplier * self.data_share + (1 - self.data_share))
        canonical = (multiplier - 1) * self.data_gradient
        if len(moved):
            canonical = canonical - multiplier * xp.matmul(self.cross, moved)
        shift, total = sd * (sd * canonical + noise), xp.log(sd).sum(0)
        values = xp.matmul(self.basis, shift) + self.reference
        if self.squeeze is not None:
            inside, more = self.squeeze.apply(values)
            picks = self.squeeze.picks
            shift = shift + xp.matmul(self.follow, xp.matmul(picks.T, inside - values))
            values = xp.matmul(self.basis, shift) + self.reference
            values = xp.where(picks.sum(1, keepdims=True) > 0, inside, values)
            total = total + more
        return shift, values, total


@pytree
class Reparameterisation:
    """Its pieces are the hyperparameters, the coefficients, each term's local
    parameters, and each block."""

    hyperparameters: Hyperparameters
    reference: np.ndarray
    """(hyperparameters, 1), unconstrained."""
    root: np.ndarray
    """Of their covariance, roughly."""
    knees: np.ndarray
    """(2, hyperparameters, 1). Where the likelihood levels off, as an sd nears 0 or a
    correlation ±1, the posterior has an exponential tail, in which chains would stick.
    Below the first knee and above the second, steps grow so that the tail is normal."""
    squeeze: Squeeze | None
    """Of those whose priors restrict them."""
    powers: np.ndarray
    """How the logarithm of the likelihood's curvature grows with each of them."""
    floors: np.ndarray | None
    """(hyperparameters, 1). If there are any, it levels off below them."""
    dense_local: tuple[int, ...] = static()
    coefficients: CoefficientMap
    blocks: tuple[Conditional, ...]
    crossed: Crossed | Following | None
    followers: dict[int, Follower]
    """By the number of a field's block."""
    centres: tuple[np.ndarray, ...]
    """The early blocks' effects at the reference, (columns × levels, 1)."""

    runs_in_numpy = True

    @property
    def size(self) -> int:
        return sum(size for _, size in self._pieces)

    @property
    def dense(self) -> int:
        return sum(dense for dense, _ in self._pieces)

    @property
    def basis_size(self) -> int:
        return sum(each.basis_size for each in self.blocks[len(self.centres) :])

    @property
    def log_volume(self) -> float:
        own = sum(np.linalg.slogdet(a)[1] for a in (self.root, self.coefficients.basis))
        own += sum(each.log_volume for each in (self.crossed, self.squeeze) if each)
        return float(own + sum(each.log_volume for each in self.blocks))

    def in_float32(self) -> Self:
        early = len(self.centres)
        late = (each.in_float32() for each in self.blocks[early:])
        return replace(self, blocks=(*self.blocks[:early], *late))

    def place(self, position: Array) -> Placed:
        hyper, standard, *rest = deal(position, self._pieces)
        local, noises = rest[: len(self.dense_local)], rest[len(self.dense_local) :]
        hyper, total = self.stretch(xp.matmul(self.root, hyper))
        hyper = hyper + self.reference
        if self.squeeze is not None:
            hyper, more = self.squeeze.apply(hyper)
            total = total + more
        felt = self._felt(hyper) - self._felt(self.reference)
        multiplier = xp.exp(xp.matmul(self.powers, felt))
        terms = self.hyperparameters.unpack(hyper, local)
        scales, effects, moved = scales_of(terms), {}, np.zeros((0, position.shape[1]))

        noises = self.crossed.widen(noises) if self.crossed else noises
        pairs = iter(zip(self.blocks, noises, strict=True))
        for centre, (block, noise) in zip(self.centres, pairs, strict=False):
            found, more, _ = block.place(scales, noise, multiplier, moved, moved[:0])
            effects, total = effects | found, total + more
            moved = stack([moved, stack(*found.values()) - centre])
        shift, values, more = self.coefficients.place(standard, multiplier, moved)
        total, moved = total + more, stack([moved, shift])
        seen = {}  # By the rows, which see no level that the intercept gives back.
        for number, (block, noise) in enumerate(pairs, len(self.centres)):
            if number in self.followers:
                block, noise = self.followers[number].follow(
                    block, noise, seen, multiplier=multiplier, moved=moved
                )
            found, more, level = block.place(scales, noise, multiplier, moved, values)
            seen |= {key: columns[0] for key, columns in found.items()}
            effects, total = effects | found, total + more
            if level is not None:
                seen[block.key] = seen[block.key] - level[1]  # pyright: ignore[reportAttributeAccessIssue]
                shift = shift - self.coefficients.intercepts[level[0]] * level[1]
                values = values - np.eye(len(values), 1, -level[0]) * level[1]
        free = self.hyperparameters.by_term(hyper)
        return Placed(free, terms, shift, values, effects, total)

    @property
    def _pieces(self) -> list[tuple[int, int]]:
        early, sizes = len(self.centres), self.hyperparameters.sizes
        return [
            *((len(a), len(a)) for a in (self.root, self.coefficients.basis)),
            *zip(self.dense_local, (count for _, _, count in sizes), strict=True),
            *(
                (b.size if i < early and b.dense else b.dense, b.size)
                for i, b in enumerate(self.blocks)
            ),
        ]

    def _felt(self, hyper: Array) -> Array:
        return hyper if self.floors is None else xp.logaddexp(hyper, self.floors)

    def stretch(self, x: Array) -> tuple[Array, Array]:
        """x + softplus(x − high)² − softplus(low − x)², and its log-determinant."""
        past = xp.stack([self.knees[0] - x, x - self.knees[1]])
        low, high = excess = xp.logaddexp(past, 0)
        slope = 1 + 2 * (excess * special.expit(past)).sum(0)
        return x + high**2 - low**2, xp.log(slope).sum(0)


@pytree
class Extension:
    """The base of `Coordinates` that take a further step after the usual ones."""

    rest: Reparameterisation

    runs_in_numpy = True

    @property
    def size(self) -> int:
        return self.rest.size

    @property
    def dense(self) -> int:
        return self.rest.dense

    @property
    def basis_size(self) -> int:
        return self.rest.basis_size

    @property
    def log_volume(self) -> float:
        return self.rest.log_volume

    def in_float32(self) -> Self:
        return replace(self, rest=self.rest.in_float32())
