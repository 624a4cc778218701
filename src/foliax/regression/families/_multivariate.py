"""`rescor=True`: a row's residuals are multivariate normal, or multivariate t.

With z the residuals over their σ, and R their correlations, the m responses that a row
has are given their marginal density, which is of the same kind with R cut down to them:

    normal:  −½ q − ½ log |R| − Σ log σ − (m / 2) log 2π,   q = zᵀR⁻¹z
    t:       −½ (ν + m) log(1 + q / ν) − ½ log |R| − Σ log σ − (m / 2) log νπ
             + log Γ((ν + m) / 2) − log Γ(ν / 2)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from foliax._arrays import Array, gather, xp
from foliax.regression._special import log_rising
from foliax.regression.families._family import ResponseFamily, Statistic
from foliax.regression.families._gaussian import SIGMA
from foliax.regression.terms import Auxiliary
from foliax.regression.terms._covariance import correlations_root

MAX_CORRELATED = 12
"""Their 66 correlations take minutes, and the code to compile grows as their square."""


@dataclass(frozen=True)
class Multivariate(ResponseFamily):
    """η is the first response's residual, and the other residuals are auxiliary. A
    row's statistic is the number of its pattern, and a lacking residual is 0."""

    patterns: tuple[tuple[bool, ...], ...] = ()
    """Which responses a row has."""
    heavy: bool = False

    name, links, normalised = "multivariate", ("identity",), 0
    residual = continuous = True

    @property
    def count(self) -> int:
        return len(self.patterns[0])

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        others, pairs = range(1, self.count), combinations(range(self.count), 2)
        return (
            *(Auxiliary(f"mean {i}", "identity", "none") for i in others),
            *(SIGMA._replace(name=sigma_of(i)) for i in range(self.count)),
            *[Auxiliary("nu")] * self.heavy,
            *(Auxiliary(f"correlation {pair}", "identity", "both") for pair in pairs),
        )

    @property
    def row_work(self) -> float:  # pyright: ignore[reportIncompatibleVariableOverride]
        return 9.0 * self.heavy + self.count**2 / 2

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        count, every = self.count, [eta, *auxiliary]
        return log_density(
            every[:count],
            every[count : 2 * count],
            self._correlations(auxiliary),
            every[2 * count] if self.heavy else None,
            np.array(self.patterns),
            statistic[0][:, 0],
        )

    def information(
        self, pattern: np.ndarray, residuals: np.ndarray, auxiliary: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """On each row's means it is about u WᵀW: W as (row, response, response), and u.

        For a t, u is the row's weight in EM, (ν + m) / (ν + q), scaled so that its mean
        is Fisher's information.
        """
        count, patterns = self.count, np.array(self.patterns)
        auxiliary = list(map(np.atleast_1d, auxiliary))
        rows = np.array(_whitening(self._correlations(auxiliary), patterns)[0])
        scales = np.exp(np.broadcast_arrays(*auxiliary[count - 1 : 2 * count - 1]))
        found = (rows[:, :, pattern, 0] * patterns[pattern].T / scales).transpose(
            2, 0, 1
        )
        if not self.heavy:
            return found, np.ones(1)
        nu, m = np.exp(auxiliary[2 * count - 1]), patterns.sum(1)[pattern]
        q = (np.einsum("iab,bi->ia", found, residuals) ** 2).sum(1)
        return found, (nu + m) ** 2 / (nu + m + 2) / (nu + q)

    def _correlations(self, auxiliary: Sequence[Array]) -> Array:
        angles = xp.stack(auxiliary[2 * self.count - 1 + self.heavy :])
        root = correlations_root((self.count,), angles)[0]
        return (root[:, None] * root).sum(2)


def sigma_of(place: int) -> str:
    """The name of the residual sd of the mean at that place among the predictors."""
    return f"sigma {place}" if place else "sigma"


def log_density(
    residuals: Sequence[Array],
    log_sigmas: Sequence[Array],
    correlations: Array,
    log_nu: Array | None,
    patterns: np.ndarray,
    pattern: Array,
) -> Array:
    """(rows, chains), for correlations (response, response, chain), `patterns` as
    (pattern, response), and each row's `pattern`."""

    def by_row(values: Array) -> Array:
        return values[0] if len(patterns) == 1 else gather(values, pattern)

    whitening, total = _whitening(correlations, patterns)
    z = [each * xp.exp(-log) for each, log in zip(residuals, log_sigmas, strict=True)]
    q = sum(
        sum(by_row(row[j]) * z[j] for j in range(i + 1)) ** 2
        for i, row in enumerate(whitening)
    )
    present, m = 1.0 * patterns.T[..., None], patterns.sum(1, keepdims=True)
    scales = sum(by_row(a) * log for a, log in zip(present, log_sigmas, strict=True))
    if log_nu is None:
        return by_row(total - m / 2 * math.log(math.tau)) - scales - q / 2
    nu = xp.exp(log_nu)
    total = total + log_rising(nu / 2, m / 2)
    total = total - m / 2 * (log_nu + math.log(math.pi))
    return by_row(total) - scales - by_row((nu + m) / 2) * xp.log1p(q / nu)


def _whitening(correlations: Array, patterns: np.ndarray) -> tuple[list[Array], Array]:
    """The rows (response, pattern, chain) of L⁻¹, and −log |L|, by Gauss's elimination.

    LLᵀ is R with the identity's rows and columns for the responses that are lacking.
    """
    count, present = len(correlations), patterns.T[..., None]
    unit = np.eye(count)[..., None, None]
    cut = xp.where(present[:, None] & present, correlations[:, :, None], unit)
    left, rows, total = xp.concatenate([cut, unit + 0 * cut], 1), [], 0.0
    for _ in range(count):
        row = left[0, 1:] / xp.sqrt(pivot := left[0, 0])
        if rest := len(left) - 1:
            left = left[1:, 1:] - row[:rest, None] * row
        rows, total = [*rows, row[-count:]], total - xp.log(pivot) / 2
    return rows, total
