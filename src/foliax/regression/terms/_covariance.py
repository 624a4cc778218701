"""The covariance of a level's effects, and its prior."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from foliax._arrays import Array, gather, stack, xp
from foliax.priors import Prior
from foliax.priors._mass import log_lkj_mass, log_scales_mass
from foliax.regression.blocks import Scale, pytree, static
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import TermPrior, Unpacked


def pairs_of(runs: tuple[int, ...]) -> np.ndarray:
    """(2, pairs): the correlated pairs of columns, in the order of a draw's."""
    run = np.repeat(np.arange(len(runs)), runs)
    return np.array(np.nonzero(np.triu(run == run[:, None], 1)))


def correlation_matrices(runs: tuple[int, ...], pairs: np.ndarray) -> np.ndarray:
    """From the correlations on the first axis, to matrices on the last two."""
    first, second = pairs_of(runs)
    found = np.tile(np.eye(sum(runs)), (*pairs.shape[1:], 1, 1))
    found[..., first, second] = found[..., second, first] = np.moveaxis(pairs, 0, -1)
    return found


def correlations_root(runs: tuple[int, ...], free: Array) -> tuple[Array, Array, Array]:
    """As in a `Covariance`. Also the log Jacobian in `free`, and log |R|."""
    width = sum(runs)
    if not len(free):
        return np.eye(width)[..., None], 0.0, 0.0
    earlier, later = pairs_of(runs)
    order = np.lexsort((earlier, later))
    places = np.full((width, width), len(free))
    places[later[order], earlier[order]] = np.arange(len(free))
    ends = np.repeat(list(accumulate(runs)), runs)
    log_rest = -2 * xp.log(xp.cosh(free))
    partial, rest = (
        gather(stack([each, np.zeros((1, free.shape[1]))]), places)
        for each in (xp.tanh(free), log_rest)
    )
    before = (np.tri(width, k=-1)[..., None] * rest[:, None]).sum(2)
    root = xp.exp(before / 2) * (partial + np.eye(width)[..., None])
    powers = (ends[later] - earlier)[order, None] / 2
    return root, (powers * log_rest).sum(0), log_rest.sum(0)


@pytree
class Covariance(TermPrior):
    """Its hyperparameters are the logarithms of the sds, then the inverse hyperbolic
    tangents of the canonical partial correlations r (Lewandowski et al. 2009).

    The correlations' Cholesky factor has the entries rᵢⱼ Πₖ₍ⱼ √(1 − rᵢₖ²), with
    rᵢᵢ = 1.
    """

    runs: tuple[int, ...] = static()
    """The sizes of the matrix's diagonal blocks."""
    sds: Independent
    correlations: Independent
    """Empty, or the prior of every block's correlation matrix."""
    scale: np.ndarray
    """(columns, 1): what the user's columns were divided by."""
    shift: np.ndarray | None
    """(columns, columns): what was first taken off each, in its intercept's row."""
    centred: bool = static()
    """The priors apply with that shift, and not to the user's own columns."""

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """Of the sds' priors, and then of any correlations'."""
        correlations = [p for p in priors if p.support == "correlations"]
        total = log_scales_mass(priors[: len(priors) - len(correlations)])
        return total + sum(log_lkj_mass(prior, self.runs) for prior in correlations)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        width, (first, second) = len(self.scale), pairs_of(self.runs)
        root, log_prior, log_determinant = correlations_root(self.runs, free[width:])
        root = xp.exp(free[:width])[:, None] * root
        log_sds = free[:width] - xp.log(self.scale)
        values = {"sds": xp.exp(log_sds)}
        if len(first):
            rows = self._for_user(root)
            sds = xp.sqrt((rows**2).sum(1))
            unit = rows / sds[:, None]
            values = {"sds": sds, "cor": (unit[first] * unit[second]).sum(1)}
        if self.shift is not None and not self.centred:
            # Shifting changes an intercept's sd by e^change, and keeps the covariance's
            # determinant. A k × k covariance has the Jacobian Π sdᵏ in its sds.
            change = xp.log(values["sds"]) - log_sds
            log_sds = log_sds + change
            log_determinant = log_determinant - 2 * change.sum(0)
            log_prior = log_prior - (np.repeat(self.runs, self.runs) + 1.0) @ change
        log_prior = log_prior + self.sds.log_density_of_logs(log_sds)
        if len(first):
            log_prior = log_prior + self.correlations.log_density(log_determinant[None])
        return Unpacked(log_prior, values, (Scale(root[:, :, None]),), self._report)

    def _for_user(self, effects: Array) -> Array:
        """Of the columns as the user gave them, from (columns, ·, chains)."""
        effects = effects / self.scale[..., None]
        if self.shift is None:
            return effects
        return effects - xp.tensordot(self.shift, effects, 1)

    def _report(self, effects: list[list[Array]]) -> dict[str, Array]:
        found = self._for_user(xp.stack(effects[0]))
        return {"effects": found.reshape(-1, found.shape[-1])}
