"""Fitting effects in a basis of levels that is conjugate under prior and likelihood.

With a fixed penalty Q and the likelihood's precision G, the basis B has BᵀQB = I and
BᵀGB diagonal. So each of its vectors can be placed on its own, and exactly for any sd.
With several columns, or a Q that has parameters, that holds only nearly.

Independent effects of the same levels, as in BYM2, are a `companion`. The basis sees
the data through them as through noise: G becomes G / (1 + vG), for their variance v.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from foliax.regression.blocks._absorber import Absorber
from foliax.regression.blocks._effects import (
    Effects,
    Key,
    Moments,
    Penalty,
    Quadratic,
    Scales,
)
from foliax.regression.blocks._rotated import Anchor, Companion, Coupling, Rotated

CHEAP = 300
"""The basis of so few levels is found again at every iteration, ..."""
DRIFT = 0.25
"""... and that of more once the levels' log precisions have moved so far apart."""
STEADY = 0.15
"""Vectors that are conjugate under the prior and the data are exact for any sd, and the
prior's own for any rho. So much of the diagonal in the metric gives the second where
the data are weak, and else nearly the first."""


class EigenbasisBlock:
    def __init__(
        self,
        key: Key,
        effects: Effects,
        companion: tuple[Key, np.ndarray] | None = None,
        anchor: Anchor | None = None,
    ) -> None:
        """A `companion` comes with each of its levels' place among these, in which
        order its unknowns are."""
        self.keys = (key,) if companion is None else (key, companion[0])
        self.size, self.frozen = effects.size * len(self.keys), False
        self._shape = effects.width, effects.levels
        self._penalty = effects.penalty or Penalty.identity(effects.levels)
        self._varies, self._companion = self._penalty.root is None, companion
        self._anchor = anchor if self._varies else None
        self._seen: np.ndarray | None = None

    def assume(self, scales: Scales) -> None:
        root = scales[self.keys[0]].root[..., 0, 0]
        weights = scales[self.keys[0]].weights
        self._covariance, self._weights = root @ root.T, np.asarray(weights)[:, 0]
        self._precision = (inverse := np.linalg.inv(root)).T @ inverse
        self._matrix: Any = self._penalty.matrices[0]
        if self._varies:
            pairs = zip(self._weights, self._penalty.matrices, strict=True)
            self._matrix = sum(weight * matrix for weight, matrix in pairs)
        self._variance = sum(scales[key].root.item() ** 2 for key in self.keys[1:])

    def prior_times(self, x: np.ndarray) -> np.ndarray:
        own, rest = self._split(x)
        image = np.tensordot(self._precision, [self._matrix @ each for each in own], 1)
        return np.vstack([*image, rest / (self._variance or 1)])

    def study(self, gram: Any, last: bool = False) -> None:
        self._gram, (width, levels) = gram, self._shape
        spans = [slice(a * levels, (a + 1) * levels) for a in range(width)]
        parts = [gram[a, b] for a in spans for b in spans]
        self._diagonal = parts[0].diagonal()[:, None]
        self._kept = 1 / (1 + self._variance * self._diagonal)
        if self._companion is not None:
            parts = [sparse.diags_array((self._kept * self._diagonal)[:, 0])]
        shares = self._covariance.ravel() / self._covariance.trace()
        precision: Any = sum(share * g for share, g in zip(shares, parts, strict=True))
        if self._varies:
            precision = precision + self._matrix * self._precision.item()
        now = np.log(precision.diagonal() + 0.05 * precision.diagonal().mean() + 1e-300)
        drift = np.inf if self._seen is None else np.std(now - self._seen)
        limit = DRIFT / 25 if last else np.inf if self.frozen else DRIFT
        if levels <= CHEAP or self._seen is None or drift > limit:
            self._seen = now
            self._find_basis(precision)

        found = np.column_stack([*map(self._along, parts)]).reshape(-1, width, width)
        values, vectors = np.linalg.eigh(found + found.mT)
        self._information = (vectors * values.clip(0)[:, None] / 2) @ vectors.mT
        prior = (self._forms @ self._weights)[:, None, None] * self._precision
        self._whole = self._information + prior
        self._variances = np.linalg.inv(self._whole)

    def finish(self) -> None:
        self.study(self._gram, last=True)

    def solve(self, residual: np.ndarray) -> np.ndarray:
        """Exact while the basis is fresh, and always within the constraints."""
        own, rest = self._split(residual)
        h, variance = self._diagonal, self._variance * self._kept
        if len(rest):
            own = own - h * variance * rest
        own = self._basis @ np.einsum(
            "lab,blm->alm", self._variances, self._basis.T @ own
        )
        return np.vstack([*own, variance * (rest - h * own[0]) if len(rest) else rest])

    def moments(self, key: Key) -> Moments:
        if key != self.keys[0] and self._companion is not None:
            own = self._diagonal, self._variance * self._kept
            return Moments(*(each[self._companion[1], :, None] for each in own))
        kept = self._kept[:, 0] ** 2
        return Moments(self._information, self._variances, self._basis, kept)

    def conditional(self, means: np.ndarray) -> Rotated:
        own, rest = self._split(means)
        basis, h, companion, coupling = self._basis, self._diagonal, None, None
        at = basis.T @ np.array([self._metric @ each for each in own])
        # The likelihood's gradient at zero, where one column has a diagonal G.
        canonical = self.prior_times(means)[-len(h) :] + h * own[0]
        if self._companion is not None:
            through, slope = self._kept * h, rest[:, :1] / self._variance
            rate = (basis**2).T @ through**2 / (self._information[:, 0] + 1e-300)
            canonical = canonical + h * rest
            companion = Companion(
                key=self._companion[0],
                order=self._companion[1],
                variance=np.array(self._variance),
                rate=rate,
                tilt=rate * (basis.T @ slope) - basis.T @ (through * slope),
            )
        if self._varies:
            images = np.column_stack([m @ own[0, :, 0] for m in self._penalty.matrices])
            coupling = Coupling(
                slopes=basis.T @ images - self._forms * at[0, :, :1],
                weights=self._weights[:, None],
                variance=self._covariance,
                forms=self._forms,
                sums=np.array([matrix.sum(0) for matrix in self._penalty.matrices]),
            )
        return Rotated(
            key=self.keys[0],
            basis=basis,
            information=self._information.transpose(1, 2, 0)[..., None],
            canonical=np.einsum("lab,blm->alm", self._whole, at),
            by_level=Quadratic(h, canonical) if companion or coupling else None,
            companion=companion,
            coupling=coupling,
            anchor=self._anchor,
            log_constant=self._penalty.log_constant or 0.0,
        )

    @property
    def information(self) -> np.ndarray:
        return self._diagonal[:, 0]

    def absorber(self) -> Absorber:
        """For one column with no companion, as is `left_over`."""
        basis = self._basis * np.sqrt(self._variances[:, 0, 0])
        return Absorber(basis, self._diagonal, None, None, self._anchor is not None)

    def left_over(self, shifts: np.ndarray) -> float:
        """The information that the data keep on these shifts of its levels, in all."""
        return np.sum(self._diagonal * shifts**2) - np.sum(self.absorber()(shifts) ** 2)

    def _find_basis(self, precision: Any) -> None:
        """Conjugate under `precision`, orthonormal under the prior, best known
        first."""
        root, metric, self._metric = self._penalty.root, None, self._matrix
        if root is None:
            diagonal: Any = self._penalty.diagonal
            self._metric = self._matrix * (diagonal.sum() / self._matrix.trace())
            self._metric += sparse.diags_array(STEADY * diagonal)
            root, scale = np.diag(diagonal**-0.5), diagonal[:, None] ** -0.5
            if self._anchor is not None:
                root = scale * np.linalg.qr(1 / scale, "complete").Q[:, 1:]
            metric = root.T @ (self._metric @ root)
        driver = "evd" if metric is None else "gvd"
        turn = linalg.eigh(root.T @ (precision @ root), metric, driver=driver)[1]
        self._basis, self._forms = root @ turn[:, ::-1], np.ones((len(turn), 1))
        if self._varies:
            self._forms = np.column_stack([*map(self._along, self._penalty.matrices)])

    def _along(self, matrix: Any) -> np.ndarray:
        return np.einsum("ij,ij->j", self._basis, matrix @ self._basis)

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As (columns, levels, ·), and the companion's (levels, ·)."""
        width, levels = self._shape
        return x[: width * levels].reshape(width, levels, -1), x[width * levels :]
