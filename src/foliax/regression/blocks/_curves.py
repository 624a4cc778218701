"""Curves or surfaces in a basis, whose prior changes shape with the hyperparameters.

A curve's K coefficients are b = Λv, with v standard normal. Under the log-likelihood
cᵀb − ½ bᵀGb, and with UUᵀ = I + ΛᵀGΛ,

    v = U⁻ᵀ(U⁻¹Λᵀc + z) for standard normal z.

U is found again at every point, so that is exact for any Λ, and makes no funnel between
a smoothing parameter and its curve. If Λ is a number, G's eigenvectors make U diagonal.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from foliax._arrays import Array, cholesky, rsqrt, solve_lower, stack, xp
from foliax.regression.blocks._effects import (
    Effects,
    Key,
    Moments,
    Placement,
    Scale,
    Scales,
    canonical_mean,
    pytree,
    static,
)


@dataclass(frozen=True, eq=False)
class Curves(Effects):
    """Independent curves. Coefficient j of curve l is effect j · `count` + l.

    Their `Scale.root` is (K, K, curves or 1, chains), or a diagonal (K, 1, ·, ·), or
    one sd (1, 1, ·, ·). With a `width` of 1 they have dense loadings, and otherwise
    each row reads one curve.
    """

    alike: bool = False
    count: int = 1
    factor_work: float = 0.0
    """Of the factorisations that place one chain, in about nanoseconds."""

    @property
    def dense(self) -> bool:
        return self.width == 1


class CurvesBlock:
    """Its arrays have the curve on their first axis."""

    def __init__(self, key: Key, effects: Curves) -> None:
        self.keys, self.size, self.frozen = (key,), effects.size, False
        self._dense = effects.dense
        self._places = np.arange(self.size).reshape(-1, effects.count).T

    def assume(self, scales: Scales) -> None:
        root = scales[self.keys[0]].root[..., 0].transpose(2, 0, 1)
        count, size = self._places.shape
        self._one_sd = root.shape[1] == 1
        if root.shape[2] == 1:
            root, inverse = root * np.eye(size), np.eye(size) / root
        else:
            inverse = np.linalg.inv(root)
        self._root = root
        self._precision = np.broadcast_to(inverse.mT @ inverse, (count, size, size))

    def prior_times(self, x: np.ndarray) -> np.ndarray:
        return _flat(self._precision @ x[self._places])

    def study(self, gram: Any) -> None:
        self._gram = gram.toarray() if self._dense and sparse.issparse(gram) else gram
        rows, columns = np.broadcast_arrays(
            self._places[..., None], self._places[:, None]
        )
        own = self._gram[rows.ravel(), columns.ravel()]
        self._information, self._found = own.reshape(rows.shape), None

    def finish(self) -> None:
        pass

    def solve(self, residual: np.ndarray) -> np.ndarray:
        root = self._posterior_root()
        return _flat(root @ (root.mT @ residual[self._places]))

    def moments(self, key: Key) -> Moments:
        root = self._posterior_root()
        if not self._dense:
            return Moments(self._information, root @ root.mT)
        basis = np.zeros((self.size, self.size))
        basis[self._places[..., None], self._places[:, None]] = root
        information = self._gram.diagonal()[:, None, None]
        return Moments(information, np.ones_like(information), basis)

    def conditional(self, means: np.ndarray) -> "PlacedCurves":
        information, means, cross = self._information, means[self._places], None
        if self._dense and len(means) > 1:
            information, cross = self._in_turn()
        canonical, basis = (information + self._precision) @ means, None
        if cross is not None:  # `place` counts the earlier curves' whole move.
            canonical[..., 1:] += cross @ np.concatenate(means[..., 1:])
        if self._one_sd:
            information, basis = np.linalg.eigh(information)
            information, canonical = information.clip(0), basis.mT @ canonical
            cross = None if cross is None else basis.mT @ cross
        return PlacedCurves(
            key=self.keys[0],
            width=1 if self._dense else means.shape[1],
            information=information,
            canonical=canonical,
            basis=basis,
            cross=cross,
            centres=means[..., :1],
        )

    def _in_turn(self) -> tuple[np.ndarray, np.ndarray]:
        """Each curve's G with the later curves integrated out, and its part with the
        earlier ones. Whatever the curves share, such as an intercept, ties them."""
        (count, size), order = self._places.shape, self._places.ravel()
        left, cross = (
            self._gram[np.ix_(order, order)],
            np.zeros((count, size, self.size)),
        )
        information = np.empty((count, size, size))
        for i in range(count)[::-1]:
            first = i * size
            information[i], own = left[first:, first:], left[first:, :first]
            cross[i, :, :first] = own
            follow = np.linalg.solve(information[i] + self._precision[i], own)
            left = left[:first, :first] - own.T @ follow
        return information, cross

    def _posterior_root(self) -> np.ndarray:
        """ΛU⁻ᵀ"""
        if self._found is None:
            whole = self._root.mT @ self._information @ self._root
            factor = np.linalg.cholesky(whole + np.eye(whole.shape[1]))
            self._found = self._root @ np.linalg.inv(factor).mT
        return self._found


@pytree
class PlacedCurves:
    key: Key = static()
    width: int = static()
    information: np.ndarray
    """Each curve's G, or its eigenvalues."""
    canonical: np.ndarray
    """(curves, K, 1 + earlier)"""
    basis: np.ndarray | None
    """The eigenvectors, in which `canonical` and `cross` then are."""
    cross: np.ndarray | None
    """How c falls as the earlier curves leave their `centres`."""
    centres: np.ndarray

    dense, log_volume = 0, 0.0

    @property
    def size(self) -> int:
        return self.centres.size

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
        count, size, _ = self.centres.shape
        factor = self._factor(scales[self.key], multiplier)
        noise = noise.reshape(size, count, -1).swapaxes(0, 1)
        canonical = canonical_mean(self.canonical, moved)
        if self.cross is None:
            effects, v = factor.draw(multiplier * canonical, noise, slice(None))
        else:
            drawn, gaps = [], []
            for i in range(count):
                own, one = canonical[i], slice(i, i + 1)
                if i:
                    own = own - xp.matmul(self.cross[i, :, : i * size], stack(gaps))
                drawn.append(factor.draw(multiplier * own[None], noise[one], one))
                gaps.append(drawn[-1][0][0] - self.centres[i])
            effects, v = map(xp.concatenate, zip(*drawn, strict=True))
        effects = _flat(effects).reshape(self.width, -1, noise.shape[2])
        return Placement(
            {self.key: list(effects)}, -factor.log_root - 0.5 * (v * v).sum((0, 1))
        )

    def log_evidence(self, scales: Scales) -> Array:
        factor = self._factor(scales[self.key], np.ones(1))
        standard = factor.standard(self.canonical[..., :1], slice(None))
        return 0.5 * (standard * standard).sum((0, 1)) - factor.log_root

    def _factor(self, scale: Scale, multiplier: Array) -> "_Diagonal | _Cholesky":
        count, shape = len(self.centres), scale.root.shape
        root = xp.broadcast_to(scale.root, (*shape[:2], count, shape[3]))
        if self.basis is None:
            return _Cholesky(self.information, root, multiplier)
        return _Diagonal(self.information, self.basis, root[0, 0], multiplier)


class _Diagonal:
    """U for one sd. Vectors are (curves, K, chains), for `some` of the curves."""

    def __init__(
        self, values: Array, basis: Array, sd: Array, multiplier: Array
    ) -> None:
        self._basis, self._sd = basis, sd[:, None]
        self._inverse = rsqrt(1 + values[..., None] * (multiplier * self._sd**2))
        self.log_root = -xp.log(self._inverse).sum((0, 1))

    def standard(self, canonical: Array, some: slice) -> Array:
        """U⁻¹Λᵀc"""
        return self._inverse[some] * self._sd[some] * canonical

    def draw(self, canonical: Array, noise: Array, some: slice) -> tuple[Array, Array]:
        """b and v"""
        v = self._inverse[some] * (self.standard(canonical, some) + noise)
        return xp.matmul(self._basis[some], self._sd[some] * v), v


class _Cholesky:
    """The same for any Λ. Matrices are (curves, chains, K, K), as LAPACK takes them."""

    def __init__(self, information: Array, root: Array, multiplier: Array) -> None:
        self._root = root = root.transpose(2, 3, 0, 1)
        weighted = multiplier[:, None, None] * root
        if root.shape[3] == 1:
            whole = weighted * information[:, None] * root.mT
        else:
            whole = xp.matmul(weighted.mT, xp.matmul(information[:, None], root))
        self._factor = cholesky(whole + np.eye(root.shape[2]))
        self.log_root = xp.log(xp.diagonal(self._factor, 0, 2, 3)).sum((0, 2))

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


def _flat(x: Array) -> Array:
    """From (curves, K, ·) to the order of the effects."""
    return x.swapaxes(0, 1).reshape(len(x) * x.shape[1], x.shape[2])
