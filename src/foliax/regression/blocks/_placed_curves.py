"""Placing curves whose prior changes shape with the hyperparameters.

A curve's K coefficients are b = Λv, with v standard normal. Under the log-likelihood
cᵀb − ½ bᵀGb, and with UUᵀ = I + ΛᵀGΛ,

    v = U⁻ᵀ(U⁻¹Λᵀc + z) for standard normal z.

U is found again at every point, so that is exact for any Λ, and makes no funnel between
a smoothing parameter and its curve. If Λ is a number, G's eigenvectors make U diagonal.
"""

from typing import Self

import numpy as np

from foliax._arrays import (
    Array,
    cholesky,
    log_determinant,
    rsqrt,
    solve_lower,
    stack,
    xp,
)
from foliax.regression.blocks._effects import (
    Key,
    Placement,
    Scale,
    Scales,
    canonical_mean,
    pytree,
    static,
)
from foliax.regression.blocks._rotated import MAX_DENSE

ALL = slice(None)


@pytree
class PlacedCurves:
    """G and c come in parts. The first grows with the likelihood's precision. Any
    second is from the priors of what was integrated out, such as the intercept, and
    does not. That matters where a process can fit every row, and sigma may near
    zero."""

    key: Key = static()
    width: int = static()
    information: np.ndarray
    """(parts, curves, K, K), or without the last axis if there is a `basis`."""
    canonical: np.ndarray
    """(parts, curves, K, 1 + earlier), in that basis."""
    basis: np.ndarray | None
    centres: np.ndarray | None
    """(curves, K, 1), at the reference, if each curve counts as earlier than the
    next."""

    log_volume = 0.0

    @property
    def dense(self) -> int:
        """Correlations that were estimated among more would be mostly noise."""
        return self.size * (self.size <= MAX_DENSE)

    @property
    def size(self) -> int:
        return self.canonical[0, ..., 0].size

    @property
    def basis_size(self) -> int:
        return self.canonical.size

    def in_float32(self) -> Self:
        return self

    def place(
        self,
        scales: Scales,
        noise: Array,
        multiplier: Array,
        moved: Array,
        coefficients: Array,
    ) -> Placement:
        count, size = self.canonical.shape[1:3]
        factor = self._factor(scales[self.key], multiplier)
        noise = noise.reshape(size, count, -1).swapaxes(0, 1)

        def draw(some: slice, moved: Array) -> tuple[Array, Array]:
            parts = canonical_mean(self.canonical[:, some, :, : 1 + len(moved)], moved)
            return factor.draw(_whole(parts, multiplier), noise[some], some)

        if self.centres is None:
            effects, v = draw(ALL, moved)
        else:
            drawn = []
            for i, centre in enumerate(self.centres):
                drawn.append(draw(slice(i, i + 1), moved))
                moved = stack([moved, drawn[-1][0][0] - centre])
            effects, v = map(xp.concatenate, zip(*drawn, strict=True))
        effects = effects.swapaxes(0, 1).reshape(self.width, -1, noise.shape[2])
        total = -(factor.log_roots + 0.5 * (v * v).sum(1)).sum(0)
        return Placement({self.key: list(effects)}, total)

    def log_evidence(self, scales: Scales) -> Array:
        return self.by_curve(scales[self.key]).sum(0)

    def by_curve(self, scale: Scale) -> Array:
        """Each one's log evidence, (curves, chains), with all earlier unknowns held."""
        factor = self._factor(scale, np.ones(1))
        standard = factor.standard(self.canonical[..., :1].sum(0), ALL)
        return 0.5 * (standard * standard).sum(1) - factor.log_roots

    def _factor(self, scale: Scale, multiplier: Array) -> "_Diagonal | _Cholesky":
        count, shape = self.canonical.shape[1], scale.root.shape
        root = xp.broadcast_to(scale.root, (*shape[:2], count, shape[3]))
        if self.basis is None:
            parts = self.information[:, :, None]
            return _Cholesky(_whole(parts, multiplier[:, None, None]), root)
        values = _whole(self.information[..., None], multiplier)
        return _Diagonal(values, self.basis, root[0, 0])


def _whole(parts: Array, multiplier: Array) -> Array:
    return multiplier * parts[0] + parts[1] if len(parts) > 1 else multiplier * parts[0]


class _Diagonal:
    """U for one sd. Vectors are (curves, K, chains), for `some` of the curves."""

    def __init__(self, values: Array, basis: Array, sd: Array) -> None:
        self._basis, self._sd = basis, sd[:, None]
        self._inverse = rsqrt(1 + values * self._sd**2)
        self.log_roots = -xp.log(self._inverse).sum(1)

    def standard(self, canonical: Array, some: slice) -> Array:
        """U⁻¹Λᵀc"""
        return self._inverse[some] * self._sd[some] * canonical

    def draw(self, canonical: Array, noise: Array, some: slice) -> tuple[Array, Array]:
        """b and v"""
        v = self._inverse[some] * (self.standard(canonical, some) + noise)
        return xp.matmul(self._basis[some], self._sd[some] * v), v


class _Cholesky:
    """The same for any Λ. Matrices are (curves, chains, K, K), as LAPACK takes them."""

    def __init__(self, information: Array, root: Array) -> None:
        self._root = root = root.transpose(2, 3, 0, 1)
        if root.shape[3] == 1:
            whole = root * information * root.mT
        else:
            whole = xp.matmul(root.mT, xp.matmul(information, root))
        self._factor = cholesky(whole + np.eye(root.shape[2]))
        self.log_roots = log_determinant(self._factor)

    def standard(self, canonical: Array, some: slice) -> Array:
        right = self._times(canonical.mT[..., None], some, transposed=True)
        return solve_lower(self._factor[some], right)[..., 0].mT

    def draw(self, canonical: Array, noise: Array, some: slice) -> tuple[Array, Array]:
        right = (self.standard(canonical, some) + noise).mT[..., None]
        v = solve_lower(self._factor[some], right, transposed=True)
        return self._times(v, some)[..., 0].mT, v[..., 0].mT

    def _times(self, x: Array, some: slice, transposed: bool = False) -> Array:
        root = self._root[some]
        if root.shape[3] == 1:
            return root * x
        return xp.matmul(root.mT if transposed else root, x)
