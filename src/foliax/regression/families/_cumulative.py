"""P(y ≤ k) = F(aₖ), with aₖ the row's distance below threshold k."""

import jax
import numpy as np

from foliax._arrays import Array, gather, is_jax, xp
from foliax.regression._special import softplus
from foliax.regression.families._family import Statistic
from foliax.regression.families._links import log_between, log_chances, log_complement
from foliax.regression.families._ordinal import Ordinal

FAR = 1e4
"""Stands for an infinite threshold."""


class Cumulative(Ordinal):
    name, ordered = "cumulative", True
    link_variance = Ordinal.link_variance

    @property
    def proportional(self) -> bool:
        """Rows differ only in η, so each reads just the two thresholds about it."""
        return not (self.specific or self.discriminating)

    @property
    def single_precision(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.proportional

    @property
    def row_work(self) -> float:
        return 18.0 if self.proportional else 2 * super().row_work

    def sides(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return counts.cumsum()[:-1], counts[::-1].cumsum()[-2::-1]

    def log_chances(self, distances: Array) -> Array:
        """Where `cs()` takes a threshold below an earlier one, it stays at that one,
        and the label between them has no probability."""
        if self.specific:
            rising = jax.lax.cummax if is_jax(distances) else np.maximum.accumulate
            distances = rising(distances, axis=0)
        below, above = log_chances(self.link, distances)
        inner = log_between((below[:-1], above[:-1]), (below[1:], above[1:]))
        return xp.concatenate([below[:1], *[inner] * (self.classes > 2), above[-1:]])

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        if not self.proportional:
            return super().kernel(statistic, eta, auxiliary)
        gaps = xp.exp(auxiliary)
        cuts = xp.matmul(self.steps.astype(gaps.dtype), gaps)
        far = xp.full_like(cuts[:1], FAR)
        cuts, codes = xp.vstack([-far, cuts, far]), statistic[0][:, 0]
        lower, upper = (gather(cuts, each) - eta for each in (codes, codes + 1))
        if self.link == "logit":
            return -softplus(lower) - softplus(-upper)
        return log_between(log_chances(self.link, lower), log_chances(self.link, upper))

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        if self.link != "logit" or not self.proportional:
            return np.zeros(value.shape)
        inner = log_complement(-xp.exp(auxiliary))
        inner = xp.broadcast_to(inner, (self.classes - 2, inner.shape[1]))
        return gather(xp.pad(inner, ((1, 1), (0, 0))), value[:, 0])
