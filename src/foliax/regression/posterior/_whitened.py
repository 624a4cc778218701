"""The Gaussian approximation where several responses have correlated residuals.

A row's residuals have the precision WᵀW. So the rows W × (the responses' columns) are
independent, and give the system its cross terms between the responses.

The posterior of a row's means is correlated too, with some covariance C = LLᵀ. The
family's parameters are fitted to the residuals r ± √k Lⱼ, for each of the k columns of
L, which have the second moments rrᵀ + C.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from foliax.regression.data._chunks import chunks
from foliax.regression.posterior._expansion import Expansion
from foliax.regression.posterior._linearised import Linearised
from foliax.regression.posterior._scoring import Objective
from foliax.regression.posterior._structure import Structure

CHUNK = 256
"""So many rows, at all their nodes and at all points of an objective, fit the cache."""


class Whitened(Linearised):
    """The model has one likelihood, and this submodel has all its means."""

    @property
    def mean_leverage(self) -> float:
        whitening, covariance = self._whitening, self._of_means()
        used = np.einsum("iab,ibc,iac->i", whitening, covariance, whitening)
        data = self.expander.likelihoods[0]
        return float(self.across.total(used @ data.weight) / data.summary[1].sum())

    def working(self) -> tuple[Structure, np.ndarray]:
        rows, size = self._means().T, len(self.rows.offset)
        others = np.setdiff1d(np.arange(size), rows)
        i, j = np.tril_indices(rows.shape[1])
        values = np.append(self._whitening[:, i, j], np.ones(len(others)))
        places = np.append(rows[:, i], others), np.append(rows[:, j], others)
        turn = sparse.csr_array((values, places), (size,) * 2)
        structure = self.structure
        products = {k: turn @ getattr(structure, k) for k in ("matrix", "columns")}
        return replace(structure, **products), turn @ self.rows.matrix

    def _means(self) -> np.ndarray:
        """Their places in `eta`: (response, row)."""
        return self._rows_of[0][self._ranks()]

    def _ranks(self) -> list[int]:
        count = self.expander.likelihoods[0].observation.family.count  # pyright: ignore[reportAttributeAccessIssue]
        return [self.slots.index((0, place)) for place in range(count)]

    def _of_means(self) -> np.ndarray:
        """C: (row, response, response)."""
        whole = self._covariances[0] + self._fixed[0]
        return whole[self._ranks()][:, self._ranks()].T

    def _expand(self, eta: np.ndarray, slopes: bool = True) -> Expansion:
        found = self.expander.expand(self.slots, eta, self.spread, slopes)
        if slopes:
            data: Any = self.expander.likelihoods[0]
            self._whitening, share = data.observation.family.information(
                data.statistic[0], eta[self._means()], self.expander.auxiliary()
            )
            found.curvature[self._means()] = data.weight * share
        return found

    def _in_constants(self, number: int) -> Objective:
        return partial(self._average, list(self._nodes()))

    def _nodes(self) -> Iterator[tuple[Any, ...]]:
        """Chunks of rows: their weights, their patterns, the residuals at the nodes as
        (response, node, row), and the predictors of sigmas."""
        data: Any = self.expander.likelihoods[0]
        family = data.observation.family
        (pattern,) = data.statistic
        weight = data.weight
        residuals, second = self._eta[self._means()].T, self._of_means()
        count = family.count
        sigmas = [self.expander.etas[0, i] for i in range(count, len(data.predictors))]
        if not (family.heavy or sigmas):  # One row then stands for each pattern.
            second = second + residuals[:, None] * residuals[..., None]
            pattern, member = np.unique(pattern, return_inverse=True)
            by_pattern = sparse.csr_array((weight, (member, np.arange(len(member)))))
            weight = by_pattern.sum(1)
            second = by_pattern @ second.reshape(len(member), -1) / weight[:, None]
            second, residuals = second.reshape(-1, count, count), 0 * second[:, :count]
        values, vectors = np.linalg.eigh(second)
        steps = vectors * np.sqrt(count * values.clip(0))[:, None]
        nodes = residuals[..., None] + np.concatenate([steps, -steps], 2)
        for own in chunks(len(weight), CHUNK):
            yield (
                weight[own],
                pattern[own],
                nodes[own].transpose(1, 2, 0),
                [each[own] for each in sigmas],
            )

    def _average(self, nodes: list[Any], points: np.ndarray) -> tuple[np.ndarray, None]:
        observation, total = self.expander.likelihoods[0].observation, 0.0
        for weight, pattern, residuals, sigmas in nodes:
            etas = [each[..., None] for each in (*residuals, *sigmas)]
            total += weight @ observation.kernel(
                (pattern[:, None],), etas, points
            ).mean(0)
        return self.across.total(total), None
