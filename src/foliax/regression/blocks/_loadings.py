"""How effects reach a linear predictor's rows."""

from typing import NamedTuple

import numpy as np

from foliax.regression.blocks._effects import Key, Moments, pytree, static


@pytree
class Indexed:
    """Row i adds Σⱼ values[i, j] · effects[first + j, index[i]]."""

    index: np.ndarray
    values: np.ndarray
    first: int = static(default=0)
    key: Key = static(default=(0, 0))

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + self.values.shape[1])

    def variance(self, moments: Moments) -> np.ndarray:
        """Of what it adds to each row."""
        by_level = moments.variance[:, self.columns, self.columns]
        if moments.basis is not None:
            by_level = np.tensordot(moments.basis**2, by_level, 1)
        if moments.kept is not None:
            by_level = by_level * moments.kept[:, None, None]
        z, total = self.values, np.zeros(len(self.index))
        for i, j in np.ndindex(by_level.shape[1:]):
            total += z[:, i] * z[:, j] * by_level[:, i, j][self.index]
        return total


@pytree
class Dense:
    """Row i adds Σₗ values[i, l] · effects[0, l]."""

    values: np.ndarray
    key: Key = static(default=(0, 0))

    def variance(self, moments: Moments) -> np.ndarray:
        z = self.values if moments.basis is None else self.values @ moments.basis
        return np.einsum("ij,ij,j->i", z, z, moments.variance[:, 0, 0])


class Loadings(NamedTuple):
    """All the ways in which some effects reach one predictor."""

    indexed: tuple[Indexed, ...] = ()
    dense: tuple[Dense, ...] = ()
