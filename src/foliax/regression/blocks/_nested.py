"""Effects whose levels are independent a priori: alone, or nested in one another.

In a nest each level of one factor lies inside a level of the next. Its precision matrix
factorises level by level with no fill, innermost factor first, so the exact conditional
costs O(levels) for any covariances. If a row reads several levels of a factor, the
information between them is left out, which only makes the coordinates less good.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np

from foliax._arrays import Array, gather, segment_sum, split
from foliax.regression.blocks._effects import (
    Effects,
    Key,
    Moments,
    Placement,
    Scales,
    canonical_mean,
    pytree,
    static,
)
from foliax.regression.blocks._elimination import eliminate

MAX_DENSE = 150
"""Levels with scales of their own stay correlated, and so many can be preconditioned
together from the draws of a short warm-up."""
MIN_POOLED, MAX_TYPICAL, MAX_WORST = 5, 0.25, 1.0
"""Levels with 5 columns or more get the mean information, if it changes no precision
by more than these on the log scale: in root mean square, and at most. Leapfrog steps
then hardly shorten, and placing costs a fifth as much. Designed experiments pass."""


@pytree
class Nested:
    """Tuples have an entry for each factor, innermost first."""

    keys: tuple[Key, ...] = static()
    dense: int = static()
    information: tuple[np.ndarray, ...]
    """(n, n, levels, 1), over a level's own columns and those of the levels that it
    lies in. What is among those alone is kept with them. A lone factor's levels may
    all share one."""
    canonical: tuple[np.ndarray, ...]
    """(columns, levels, 1 + earlier)"""
    parents: tuple[np.ndarray, ...]
    """For each factor but the last, each level's level in the next."""
    skipped: int = static(default=0)
    """So many factors are only integrated out, and left for other coordinates."""

    basis_size, log_volume = 0, 0.0

    @property
    def size(self) -> int:
        return sum(each[..., 0].size for each in self.canonical[self.skipped :])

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
        shapes = [each.shape[:2] for each in self.canonical]
        shapes[: self.skipped] = [(0, 0)] * self.skipped
        noises = split(noise, [width * levels for width, levels in shapes])
        factors = self._eliminate(scales, multiplier, moved)
        effects, outer, total = {}, [], 0.0
        for depth in reversed(range(self.skipped, len(self.keys))):
            outer = [gather(each, self.parents[depth]) for each in outer]
            z = noises[depth].reshape(*shapes[depth], -1)
            own, more = factors[depth].draw(z, outer)
            effects[self.keys[depth]], outer = own, own + outer
            total = total + more
        return Placement(effects, total)

    def log_evidence(self, scales: Scales) -> Array:
        factors = self._eliminate(scales, np.ones(1), np.zeros((0, 1)))
        return sum(each.log_evidence for each in factors)

    def _eliminate(self, scales: Scales, multiplier: Array, moved: Array) -> list[Any]:
        factors = []
        for depth, key in enumerate(self.keys):
            own, inner = canonical_mean(self.canonical[depth], moved), []
            for row in factors[-1].remainder if depth else ():
                parents, levels = self.parents[depth - 1], own.shape[1]
                inner.append([segment_sum(each, parents, levels) for each in row])
            given = self.information[depth], own, scales[key].root
            factors.append(eliminate(*given, multiplier=multiplier, inner=inner))
        return factors


class NestedBlock:
    frozen = _pooled = False

    def __init__(
        self, effects: Mapping[Key, Effects], parents: Sequence[np.ndarray] = ()
    ) -> None:
        self.keys, self.parents = tuple(effects), tuple(parents)
        self._effects = list(effects.values())
        *firsts, self.size = accumulate((e.size for e in self._effects), initial=0)
        self._places = [
            first + np.arange(each.size).reshape(each.width, -1)
            for first, each in zip(firsts, self._effects, strict=True)
        ]
        """For each factor, (n, levels): the unknowns of a level and of its parents."""
        for depth in reversed(range(len(parents))):
            outer = self._places[depth + 1][:, parents[depth]]
            self._places[depth] = np.vstack([self._places[depth], outer])

    def assume(self, scales: Scales) -> None:
        roots = (scales[key].root[..., 0].transpose(2, 0, 1) for key in self.keys)
        self._precisions = [each.mT @ each for each in map(_inverse, roots)]

    def prior_times(self, x: np.ndarray) -> np.ndarray:
        return self._times(self._precisions, x)

    def study(self, gram: Any) -> None:
        self._gram, self._information, self._moments = gram, [], []
        for places, each, precision in zip(
            self._places, self._effects, self._precisions, strict=True
        ):
            rows = np.repeat(places[:, None], len(places), 1)
            columns = rows.swapaxes(0, 1)
            information = gram[rows.ravel(), columns.ravel()].reshape(rows.shape)
            information[each.width :, each.width :] = 0
            own = information[: each.width, : each.width].transpose(2, 0, 1)
            self._information.append(information[..., None])
            self._moments.append(Moments(own, _inverse(own + precision)))
        if not self.frozen:  # So all modes share compiled code.
            self._pooled = self._are_similar()

    def finish(self) -> None:
        pass

    def solve(self, residual: np.ndarray) -> np.ndarray:
        return self._times([each.variance for each in self._moments], residual)

    def moments(self, key: Key) -> Moments:
        return self._moments[self.keys.index(key)]

    def conditional(self, means: np.ndarray) -> Nested:
        information = self._information
        if self._pooled:
            information = [information[0].mean(2, keepdims=True)]
        if self.parents:
            image = self._gram @ means
        else:
            image = self._times([information[0][..., 0].transpose(2, 0, 1)], means)
        lone = self._effects[0]
        return Nested(
            keys=self.keys,
            dense=self.size * (not lone.alike and self.size <= MAX_DENSE),
            information=tuple(information),
            canonical=tuple(self._by_factor(image + self.prior_times(means))),
            parents=self.parents,
        )

    def _are_similar(self) -> bool:
        lone, own = self._effects[0], self._moments[0].information
        if self.parents or not lone.alike or lone.width < MIN_POOLED:
            return False
        root = np.linalg.inv(np.linalg.cholesky(own.mean(0) + self._precisions[0]))
        changes = np.linalg.eigvalsh(root @ (own - own.mean(0)) @ root.mT)
        logs = np.abs(np.log1p(changes.clip(-0.99)))
        return bool(np.mean(logs**2) < MAX_TYPICAL**2 and logs.max() < MAX_WORST)

    def _by_factor(self, x: np.ndarray) -> list[np.ndarray]:
        parts = zip(
            split(x, [e.size for e in self._effects]), self._effects, strict=True
        )
        return [part.reshape(each.width, each.levels, -1) for part, each in parts]

    def _times(self, matrices: list[np.ndarray], x: np.ndarray) -> np.ndarray:
        """With a (K, K) matrix for each level, or one for all."""
        images = [
            np.einsum("lab,blm->alm", matrix, part).reshape(-1, x.shape[1])
            for matrix, part in zip(matrices, self._by_factor(x), strict=True)
        ]
        return np.vstack(images)


def _inverse(matrices: np.ndarray) -> np.ndarray:
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)
