"""How one subject's residuals are correlated: in steps, in continuous time, or
freely."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from foliax._arrays import Array, gather, log_sigmoid, stack, xp
from foliax.priors import Prior
from foliax.priors._mass import log_mass
from foliax.regression.blocks import pytree
from foliax.regression.blocks._windows import Occasions, Windows
from foliax.regression.terms._covariance import Covariance
from foliax.regression.terms._hyperpriors import Scalars
from foliax.regression.terms._term import TermPrior, Unpacked

type Values = Mapping[str, Array]
"""A correlation's parameters as users see them, each (element, chain)."""


@pytree
class Correlation(TermPrior):
    stationary: ClassVar[bool] = True

    @staticmethod
    def between(values: Values, windows: Windows) -> Array:
        """The correlation of each of the windows' pairs of times, (pairs, chains)."""
        raise NotImplementedError


@pytree
class Autoregression(Correlation):
    """zₜ = Σ φⱼ zₜ₋ⱼ + ε, with variance 1. The hyperparameters are the logits of
    (1 + ρⱼ) / 2 for the partial autocorrelations ρⱼ, so every process is stationary."""

    priors: Scalars

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return len(self.priors.links) * log_mass(priors[0], "stretched")

    def unpack(self, free: Array, local: Array) -> Unpacked:
        rho = xp.tanh(free / 2)
        more = {"phi": _durbin_levinson(rho)[0]} if len(rho) > 1 else {}
        return Unpacked(self.priors.unpack(free)[0], {"rho": rho, **more})

    @staticmethod
    def between(values: Values, windows: Windows) -> Array:
        """Each step moves the last p autocorrelations on by the companion matrix, whose
        powers come from repeated squaring."""
        phi, first = _durbin_levinson(values["rho"])
        lags, order = windows.pairs[1][:, None], len(phi)
        shift = np.eye(order - 1, order)[..., None] * np.ones(phi.shape[1])
        power, state = stack([phi[None], shift]), first[:, None]
        for bit in range(windows.longest):
            moved = (power[:, :, None] * state).sum(1)
            state = xp.where(lags // 2**bit % 2 == 1, moved, state)
            power = (power[:, :, None] * power).sum(1)
        return state[0]


def _durbin_levinson(rho: Array) -> tuple[Array, Array]:
    """The coefficients φ, and the autocorrelations at the lags 0 to p − 1."""
    phi, lagged, variance = [], [xp.ones_like(rho[0])], 1.0
    for r in rho:
        known = sum(a * b for a, b in zip(phi, lagged[::-1], strict=False))
        lagged.append(known + r * variance)
        phi = [*(a - r * b for a, b in zip(phi, phi[::-1], strict=True)), r]
        variance = variance * (1 - r**2)
    return xp.stack(phi), xp.stack(lagged[:-1])


@pytree
class Decay(Correlation):
    """exp(−|s − t| / range). The hyperparameter is the logit of ρ, its value at a
    typical `gap`, so that a prior means the same in any unit of time."""

    priors: Scalars
    gap: np.ndarray

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return log_mass(priors[0], "logit")

    def unpack(self, free: Array, local: Array) -> Unpacked:
        log_prior, rho = self.priors.unpack(free)
        return Unpacked(log_prior, {"rho": rho, "range": -self.gap / log_sigmoid(free)})

    @staticmethod
    def between(values: Values, windows: Windows) -> Array:
        return xp.exp(-windows.pairs[1][:, None] / values["range"])


@pytree
class Unstructured(Correlation):
    """A correlation for each pair of visits, whose times are 0, 1, 2, …"""

    covariance: Covariance
    """With sds of 1."""

    stationary = False

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return self.covariance.log_mass(priors)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        log_sds = np.zeros((len(self.covariance.scale), free.shape[1]))
        found = self.covariance.unpack(stack([log_sds, free]), local)
        return Unpacked(found.log_prior, {"cor": found.values["cor"]})

    @staticmethod
    def between(values: Values, windows: Windows) -> Array:
        visits = round((2 * len(values["cor"])) ** 0.5 + 0.5)
        i, j = windows.pairs.astype(int)
        return gather(values["cor"], i * visits - i * (i + 3) // 2 + j - 1)


class ResidualProcess:
    """A correlation at some draws, for predictions. It has variance 1."""

    def __init__(self, kind: type[Correlation], values: Values, memory: float) -> None:
        self._kind, self._values, self.memory = kind, values, memory

    def weights(self, times: np.ndarray) -> tuple[Windows, np.ndarray]:
        """Of the windows with those times."""
        windows = Windows.of(times, stationary=self._kind.stationary)
        return windows, windows.weights(self._kind.between(self._values, windows))

    def fill_in(self, every: Occasions, known: int, z: np.ndarray) -> None:
        """Turn the noise in `z` into a joint draw, given its first `known` rows.

        Each row is drawn in turn, given the earlier ones and the known later ones.
        """
        new, given = every.take(slice(known, None)), every.take(slice(known))
        around = every.before(new, self.memory), given.after(new, self.memory)
        index = np.vstack([np.arange(known, len(z)), *around])
        windows, weights = self.weights(every.times(index))
        turn = turns(new)
        order = np.argsort(turn, kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(turn))[:-1]):
            w, at = weights[:, windows.pattern[rows]], index[:, rows]
            z[at[0]] = (z[at[0]] - (w[1:] * z[at[1:]]).sum(0)) / w[0]


def turns(occasions: Occasions) -> np.ndarray:
    """How many of its subject's rows come before each."""
    order = np.argsort(occasions.keys())
    subject, found = occasions.subject[order], np.empty(len(order), int)
    found[order] = np.arange(len(order)) - subject.searchsorted(subject)
    return found
