"""Curves or surfaces in a basis, whose prior changes shape with the hyperparameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from foliax._arrays import Array
from foliax.regression.blocks._effects import (
    Effects,
    Key,
    Moments,
    Scales,
)
from foliax.regression.blocks._placed_curves import PlacedCurves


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


class DenseExpansion(NamedTuple):
    """The log posterior of the dense unknowns about its mode."""

    precision: np.ndarray
    prior: np.ndarray
    """The priors' part of that."""
    gradient: np.ndarray
    """The priors', which the likelihood's cancels."""

    def reordered(self, order: np.ndarray) -> Self:
        both = np.ix_(order, order)
        return type(self)(self.precision[both], self.prior[both], self.gradient[order])

    def marginal(self, count: int) -> Self:
        """Of the first so many. The rest follow them along their conditional mean."""
        own, rest = (slice(count), slice(count, None))
        precision, prior, gradient = self
        follow = -np.linalg.solve(precision[rest, rest], precision[rest, own])
        image = prior[rest, own] + prior[rest, rest] @ follow
        return type(self)(
            precision[own, own] + precision[own, rest] @ follow,
            prior[own, own] + prior[own, rest] @ follow + follow.T @ image,
            gradient[own] + gradient[rest] @ follow,
        )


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

    def conditional(self, means: np.ndarray) -> PlacedCurves:
        canonical = (self._information + self._precision) @ means[self._places]
        return self._placed(self._information[None], canonical[None], None)

    def in_turn(
        self, expansion: DenseExpansion, first: int, mean: np.ndarray
    ) -> PlacedCurves:
        """The conditional of dense unknowns that start at `first`: each curve's given
        the earlier ones, with all later unknowns integrated out."""
        (count, size), mean = self._places.shape, mean[self._places, None]
        order, last = np.arange(len(expansion.gradient)), first + self.size
        order[first:last] = first + self._places.ravel()
        left = expansion.reordered(order)
        information = np.empty((2, count, size, size))
        canonical = np.zeros((2, count, size, 1 + last - size))
        for i in range(count)[::-1]:
            start = first + i * size
            left = left.marginal(start + size)
            parts = np.array(
                [left.precision[start:] - left.prior[start:], left.prior[start:]]
            )
            gradient = left.gradient[start:, None]
            canonical[:, i, :, :1] = parts[..., start:] @ mean[i] + [
                -gradient,
                gradient,
            ]
            canonical[:, i, :, 1 : 1 + start] = parts[..., :start]
            information[:, i] = parts[..., start:]
        information[1] -= self._precision
        return self._placed(information, canonical, mean)

    def _placed(self, information: Any, canonical: Any, centres: Any) -> PlacedCurves:
        basis = None
        if self._one_sd:
            basis = np.linalg.eigh(information.sum(0))[1]
            information = (basis * (information @ basis)).sum(2).clip(0)
            canonical = basis.mT @ canonical
        return PlacedCurves(
            key=self.keys[0],
            width=1 if self._dense else canonical.shape[2],
            information=information,
            canonical=canonical,
            basis=basis,
            centres=centres,
        )

    def _posterior_root(self) -> np.ndarray:
        """ΛU⁻ᵀ"""
        if self._found is None:
            whole = self._root.mT @ self._information @ self._root
            factor = np.linalg.cholesky(whole + np.eye(whole.shape[1]))
            self._found = self._root @ np.linalg.inv(factor).mT
        return self._found


def _flat(x: Array) -> Array:
    """From (curves, K, ·) to the order of the effects."""
    return x.swapaxes(0, 1).reshape(len(x) * x.shape[1], x.shape[2])
