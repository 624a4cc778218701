"""Correlated residuals on the scale of a link, as normal effects with one sd.

Short series are effects with a level for each subject and a column for each of its
rows. Long ones have a level for each row, and a banded precision matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from foliax._arrays import Array, cholesky, gather, stack, xp
from foliax.priors import Prior
from foliax.priors._mass import log_scales_mass
from foliax.regression.blocks import Effects, Indexed, Penalty, Scale, pytree, static
from foliax.regression.blocks._windows import Occasions, Windows
from foliax.regression.data._limits import MAX_VARYING
from foliax.regression.terms._correlations import Correlation, Decay, Values, turns
from foliax.regression.terms._field_prior import is_small
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import TermPrior, Unpacked

MAX_SHORT = MAX_VARYING
"""Of a subject's rows, whose effects as one level cost the cube of their number."""


@pytree
class Latent(TermPrior):
    """Its hyperparameters are log sd, and then the correlation's."""

    sd: Independent
    correlation: Correlation
    windows: Windows
    places: np.ndarray
    """Each row's among the effects."""

    def scale(self, sd: Array, values: Values) -> Scale:
        raise NotImplementedError

    def log_mass(self, priors: Sequence[Prior]) -> float | None:
        own = self.correlation.log_mass(priors[1:])
        return None if own is None else own + log_scales_mass(priors[:1])

    def unpack(self, free: Array, local: Array) -> Unpacked:
        sd, own = xp.exp(free[:1]), self.correlation.unpack(free[1:], local)
        return Unpacked(
            own.log_prior + self.sd.log_density_of_logs(free[:1]),
            {"sd": sd, **own.values},
            (self.scale(sd[0], own.values),),
            lambda effects: {"effects": gather(stack(effects[0]), self.places)},
        )


@pytree
class Short(Latent):
    """A window holds all of a subject's rows. Spare effects fill up those with
    fewer."""

    alike: bool = static()

    def scale(self, sd: Array, values: Values) -> Scale:
        matrices = self.windows.matrices(self.correlation.between(values, self.windows))
        root = cholesky(matrices.transpose(2, 3, 0, 1))
        root = root if self.alike else gather(root, self.windows.pattern)
        return Scale(sd * root.transpose(2, 3, 0, 1))


class _Whole(Scale):
    """Its one form is xᵀQx itself, whatever the weights."""

    def log_prior(self, effects: Array) -> Array:
        return Scale.log_prior(self._replace(weights=[1.0]), effects)


@pytree
class Long(Latent):
    """A window holds a row and its past, so Q = Σ wwᵀ over the windows' weights."""

    index: np.ndarray
    rough: Windows
    """With fewer patterns, for the Gaussian approximation."""
    parts: np.ndarray
    """(3, matrices): the two places in a window, and the pattern, of each part of Q."""

    def scale(self, sd: Array, values: Values) -> Scale:
        exact, rough = (
            each.weights(self.correlation.between(values, each))
            for each in (self.windows, self.rough)
        )

        def forms(x: Array) -> list[Array]:
            return [(self.windows.combine(exact, x, self.index) ** 2).sum(0)]

        log_root = gather(xp.log(exact[0]), self.windows.pattern).sum(0)
        flat, (j, k, pattern) = rough.reshape(-1, rough.shape[2]), self.parts
        first, second = (gather(flat, i * rough.shape[1] + pattern) for i in (j, k))
        return _Whole.of_sd(sd, weights=first * second, forms=forms, log_root=log_root)


class Built(NamedTuple):
    prior: Latent
    effects: Effects
    loading: Indexed


def latent_residuals(
    occasions: Occasions, sd: Independent, correlation: Correlation, memory: float
) -> Built:
    subject, column = occasions.subject, turns(occasions)
    width, count = int(column.max()) + 1, int(subject.max()) + 1
    if width > MAX_SHORT:
        return _long(occasions, sd, correlation, memory)
    times = np.full((width, count), np.nan)
    times[column, subject] = occasions.time
    windows = Windows.of(times, stationary=correlation.stationary)
    alike = not windows.pattern.any()
    return Built(
        Short(sd, correlation, windows, column * count + subject, alike),
        Effects(width, count, alike=alike),
        Indexed(subject.astype(np.int32), np.eye(width)[column]),
    )


def _long(
    occasions: Occasions, sd: Independent, correlation: Correlation, memory: float
) -> Built:
    rows = np.arange(count := len(occasions.time))
    in_order = np.argsort(occasions.keys())
    occasions, places = occasions.take(in_order), np.argsort(in_order)
    index = np.vstack([rows, occasions.before(occasions, memory)])
    times = occasions.times(index)
    rough = windows = Windows.of(times, stationary=True)
    if isinstance(correlation, Decay):  # Its gaps may all differ.
        gaps = np.log2((times[0] - times[1]) / correlation.gap)
        rounded = correlation.gap * 2 ** (np.round(2 * gaps) / 2)
        rough = Windows.of(np.array([0 * rows, -rounded]), stationary=True)
    parts, matrices = [], []
    for pattern in range(rough.entries.shape[2]):
        own = index[:, rough.pattern == pattern]
        for j, k in zip(*np.triu_indices(len(index)), strict=True):
            if min(own[j, 0], own[k, 0]) >= 0:
                half = np.full(own.shape[1], 0.5 if j == k else 1.0)
                half = sparse.csr_array((half, own[[j, k]]), (count, count))
                parts, matrices = [*parts, (j, k, pattern)], [*matrices, half + half.T]
    index, order = np.where(index < 0, rows, index), None
    if not is_small(count):
        from foliax.gaussian._triangular import cyclic_reduction

        order = cyclic_reduction(count, len(index) - 1)
    return Built(
        Long(sd, correlation, windows, places, index, rough, np.transpose(parts)),
        Effects(
            1,
            count,
            Penalty(
                matrices,
                diagonal=np.ones(count),
                rough=True,
                order=order,
                log_constant=0.0,
            ),
        ),
        Indexed(places.astype(np.int32), np.ones((count, 1))),
    )
