"""Exact coordinates for a Gaussian response, in which all effects integrate out.

Given the hyperparameters h, the coefficients and effects x are normal, with a precision
LLᵀ and a mean μ. Placing them at x = μ(h) + L(h)⁻ᵀz makes the posterior of (h, z) the
product of h's marginal posterior and a standard normal. So no sd, sigma included, makes
a funnel, and the modes are those of a density in a few dimensions. One term is
integrated out level by level, and the rest share a dense matrix.

The hyperparameters are log sigma less its best value, then the ratios of the sds to
sigma and the correlations. Otherwise data that fix only the total variance would make a
thin, bent ridge. A coefficient's prior that is not normal is taken to be for μ and L,
and is exact in the density.
"""

from typing import NamedTuple, Self

import numpy as np

from foliax._arrays import Array, cholesky, log_determinant, solve_lower, split, xp
from foliax.regression.blocks import Key, Scale, pytree, static
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._integrated import Autoregressive, Exchangeable
from foliax.regression.posterior._submodels import Hyperparameters, scales_of

JITTER = 1e-12
"""Of the diagonal, so that collinear columns have a Cholesky factor."""


@pytree
class Component:
    """A variance component, whose unknowns have the precision (ΛΛᵀ)⁻¹ ⊗ Q."""

    key: Key = static()
    shape: tuple[int, int] = static()
    basis: np.ndarray | None
    """(effects, unknowns), unless those are the same."""
    matrices: np.ndarray | None
    """Those that make Q. None if it is integrated out level by level."""

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def precision(self, scale: Scale) -> Array:
        """(chains, unknowns, unknowns)"""
        root = scale.root[:, :, 0].transpose(2, 0, 1)
        unit = xp.broadcast_to(np.eye(self.shape[0]), root.shape)
        inverse = solve_lower(root, unit) if self.shape[0] > 1 else 1 / root
        levels = xp.tensordot(scale.weights.T, self.matrices, 1)[:, None, :, None]
        whole = (inverse.mT @ inverse)[:, :, None, :, None] * levels
        return whole.reshape(-1, self.size, self.size)

    def effects(self, unknowns: Array) -> list[Array]:
        found = unknowns if self.basis is None else xp.matmul(self.basis, unknowns)
        return list(found.reshape(self.shape[0], -1, found.shape[1]))


class NormalPrior(NamedTuple):
    """The coefficients, as values = reference + basis · x, and in x the normal that
    stands in for their prior."""

    reference: np.ndarray
    basis: np.ndarray
    precision: np.ndarray
    gradient: np.ndarray


@pytree
class Collapsed:
    """Positions hold hyperparameters, coefficients, then each component's noise."""

    hyperparameters: Hyperparameters
    has_sigma: bool = static()
    """If so, it is the first hyperparameter."""
    is_log_scale: np.ndarray
    """(hyperparameters, 1): 1 for the logarithms of sigma and of the sds."""
    coefficients: NormalPrior
    components: tuple[Component, ...]
    """The last is the one that `integrated` stands for, and may be empty."""
    integrated: Exchangeable
    within: np.ndarray
    """The weighted products of the dense columns and the offset, about their means in
    each level of that component."""
    freedom: np.ndarray
    """The number of rows, less the coefficients."""

    basis_size = 0

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.coefficients.basis)[1])

    @property
    def size(self) -> int:
        return self.dense + len(self.within) - 1 + self.components[-1].size

    @property
    def dense(self) -> int:
        return len(self.is_log_scale)

    @property
    def runs_in_numpy(self) -> bool:
        """Python would be slow to filter a series."""
        return not isinstance(self.integrated, Autoregressive)

    def in_float32(self) -> Self:
        return self

    def place(self, position: Array) -> Placed:
        prior = self.coefficients
        count = len(self.within) - 1
        last = self.components[-1]
        hyper, noise, rest = split(position, [self.dense, count, last.size])
        ratios = hyper * (np.arange(self.dense) >= self.has_sigma)[:, None]
        scales = scales_of(self.hyperparameters.unpack(ratios))
        filtered = self.integrated.filter(scales[last.key])
        penalty, total = self._penalty(scales)
        squares = filtered.squares + penalty + self.within

        log_sigma = np.zeros(len(squares))
        if self.has_sigma:
            residual = cholesky(_jittered(squares))[:, -1, -1]
            log_sigma = hyper[0] + xp.log(residual) - xp.log(self.freedom) / 2
        hyper, sigma = ratios + self.is_log_scale * log_sigma, xp.exp(log_sigma)

        x, log_dense = self._place_dense(squares / sigma[:, None, None] ** 2, noise)
        standard = xp.column_stack([x, np.ones(len(x))]) / sigma[:, None]
        own, log_own = self.integrated.draw(filtered, standard, rest, scales[last.key])
        total = total + log_dense + log_own - (count - len(prior.basis)) * log_sigma
        total = total - 0.5 * (standard[:, None] * penalty * standard[..., None]).sum(
            (1, 2)
        )

        shift, *unknowns = split(
            x.T, [len(prior.basis), *(c.size for c in self.components[:-1])]
        )
        pairs = zip(self.components, [*unknowns, sigma * own], strict=True)
        return Placed(
            free=self.hyperparameters.by_term(hyper),
            terms=self.hyperparameters.unpack(hyper),
            shift=shift,
            coefficients=xp.matmul(prior.basis, shift) + prior.reference,
            effects={
                each.key: each.effects(found) for each, found in pairs if each.size
            },
            log_density=total,
        )

    def _penalty(self, scales: dict[Key, Scale]) -> tuple[Array, Array]:
        """The dense effects' prior precision for a sigma of 1, laid out as `within` is,
        and half its log-determinant."""
        penalty = np.zeros(self.within.shape)
        total = 0.0
        first = len(self.coefficients.basis)
        for each in self.components[:-1]:
            block = each.precision(scales[each.key])
            margins = first, len(self.within) - (first := first + each.size)
            penalty = penalty + xp.pad(block, ((0, 0), margins, margins))
            total = total + log_determinant(cholesky(block))
        return penalty, total

    def _place_dense(self, squares: Array, noise: Array) -> tuple[Array, Array]:
        """x = μ + L⁻ᵀz as (chains, unknowns), and −log |L|, where −½ (x, 1)ᵀ `squares`
        (x, 1) is the log density of x but for the coefficients' prior."""
        prior = self.coefficients
        margin = (0, len(noise) - len(self.coefficients.basis))
        root = cholesky(
            _jittered(squares[:, :-1, :-1]) + xp.pad(prior.precision, margin)
        )
        gradient = xp.pad(prior.gradient, margin) - squares[:, :-1, -1]
        centre = solve_lower(root, gradient[..., None])
        x = solve_lower(root, centre + noise.T[..., None], transposed=True)
        return x[..., 0], -log_determinant(root)


def _jittered(matrices: Array) -> Array:
    diagonal = np.eye(matrices.shape[-1])
    return matrices * (1 + JITTER * diagonal) + 1e-200 * diagonal
