"""The Gaussian approximation where the family's predictors are functions of others.

With J the rows' derivatives of those functions f in the linear predictors η, the model
is expanded as a linear one whose columns are J times theirs. That is Gauss-Newton, and
has the cross terms between all the predictors.

If the effects give η the covariance C in a row, f has the variance s² = JᵀCJ + v, over
which the log-likelihood ℓ is averaged. So the slope in η is Jℓ′ + ℓ″ · (∇J) C J.
Without the second part, effects that their rows hardly fix would bias all else, as in a
joint mode. The coefficients' part v is taken with the J that gave their covariance. On
a curved ridge that covariance turns with J, and any other J would make v far too large.
"""

from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from foliax.regression.blocks import Indexed
from foliax.regression.model._regression import Start
from foliax.regression.posterior._approximation import MAX_SPREAD, Approximation
from foliax.regression.posterior._expansion import Expander, Expansion
from foliax.regression.posterior._structure import Structure
from foliax.regression.posterior._submodels import Slot, Submodel

NARROWING = 100
"""The sds start so much narrower than a linear model's, since a start is at a peak."""
STEP = 1e-3
"""Of the difference that gives ∇J, in sds of η."""


class Linearised(Approximation):
    """`eta` and `structure` are of the linear predictors, and `spread` and the system's
    curvature of the family's."""

    def __init__(self, expander: Expander, submodel: Submodel) -> None:
        likelihoods = expander.likelihoods
        self._family_slots = tuple(
            (number, place)
            for number, place in submodel.slots
            if place < len(likelihoods[number].observation.predictors)
        )
        super().__init__(expander, submodel)
        for number in dict.fromkeys(number for number, _ in submodel.slots):
            for first in likelihoods[number].starts[:1]:
                self.start_at(number, first)

    @property
    def slots(self) -> Any:
        return self._family_slots

    def start_at(self, number: int, start: Start) -> None:
        """Move to a peak that the pilot of that likelihood found."""
        coefficients, submodel = self.coefficients.copy(), self.submodel
        for (own, place), columns in zip(submodel.slots, submodel.columns, strict=True):
            if own == number and place < len(start.coefficients):
                coefficients[columns] = start.coefficients[place]
        self.effects = np.zeros(len(self.effects))
        self.set_coefficients(coefficients, NARROWING)
        if number in self.constants:
            self.set_hyper(self.constants[number], start.fixed)

    def working(self) -> tuple[Structure, np.ndarray]:
        jacobian, structure = self._jacobian, self.structure
        products = {k: jacobian @ getattr(structure, k) for k in ("matrix", "columns")}
        return replace(structure, **products), jacobian @ self.rows.matrix

    def _compose(self, eta: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The family's predictors, and for each its J."""
        values, slopes = zip(
            *(self._one(slot, eta) for slot in self.slots), strict=True
        )
        return np.concatenate(values), list(slopes)

    def _one(self, slot: Slot, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of the family's predictors, and its J: (linear predictor, row)."""
        (number, place), linear = slot, eta[self._rows_of[slot[0]]]
        data, own = self.expander.likelihoods[number], self._places(number)
        etas, jacobian = dict(zip(own, linear, strict=True)), np.zeros(linear.shape)
        slopes: Any = {place: {place: 1.0}}
        if composition := data.observation.composition:
            steps = tuple(each for each in composition.steps if each[0] in own)
            every = [etas.get(i, 0.0) for i in range(len(data.predictors))]
            etas, slopes = composition._replace(steps=steps).linearise(
                every, data.statistic[1]
            )
        for i, slope in slopes[place].items():
            jacobian[own.index(i)] = slope
        return etas[place], jacobian

    def _places(self, number: int) -> list[int]:
        return [place for own, place in self.submodel.slots if own == number]

    def _publish(self) -> None:
        self._eta = self.eta
        values = self._compose(self._eta)[0]
        self.expander.etas |= self.expander.by_slot(self.slots, values)

    def _spread(self) -> np.ndarray:
        numbers = dict.fromkeys(number for number, _ in self.slots)
        self._covariances = {number: self._of_effects(number) for number in numbers}
        self._fixed = {number: self._of_coefficients(number) for number in numbers}
        slopes = self._compose(self._eta)[1]
        if self._root is None:
            self._slopes = slopes
        self._variances = {
            slot: np.einsum("ai,abi,bi->i", each, self._fixed[slot[0]], each)
            for slot, each in zip(self.slots, self._slopes, strict=True)
        }
        return self._spreads(slopes)[0]

    def _of_coefficients(self, number: int) -> np.ndarray:
        """The covariance that they give that likelihood's linear predictors:
        (predictor, predictor, row)."""
        submodel = self.submodel
        every = zip(submodel.slots, submodel.parts, submodel.columns, strict=True)
        directions = [p.matrix @ self.basis[c] for s, p, c in every if s[0] == number]
        return np.einsum("aij,bij->abi", directions, directions)

    def _of_effects(self, number: int) -> np.ndarray:
        """Likewise, C."""
        every = zip(self.submodel.slots, self.submodel.parts, strict=True)
        parts = [part for slot, part in every if slot[0] == number]
        found = np.zeros((len(parts), len(parts), len(parts[0].offset)))
        pairs = combinations_with_replacement(range(len(parts)), 2)
        for a, b in pairs if self._root is not None else ():
            for each in (*parts[a].indexed, *parts[a].dense) if a == b else ():
                found[a, a] += each.variance(self.moments(each.key))
            for first in parts[a].indexed if a != b else ():
                for second in (e for e in parts[b].indexed if e.key == first.key):
                    found[[a, b], [b, a]] += self._cross(first, second)
        return found

    def _cross(self, first: Indexed, second: Indexed) -> np.ndarray:
        """The covariance of what two loadings of the same levels add to each row."""
        moments, both = self.moments(first.key), (first, second)
        values = np.zeros((len(first.index), max(each.columns.stop for each in both)))
        for each in both:
            values[:, each.columns] += each.values
        whole = Indexed(first.index, values).variance(moments)
        return (whole - first.variance(moments) - second.variance(moments)) / 2

    def _spreads(self, slopes: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
        """s, and for each of the family's predictors CJ, where that changes s."""
        spreads, images = [], []
        for (number, place), jacobian in zip(self.slots, slopes, strict=True):
            name = self.expander.likelihoods[number].predictors[place]
            predicted = self.submodel.predictors[name]
            image = np.einsum("abi,bi->ai", self._covariances[number], jacobian)
            variance = (jacobian * image).sum(0) + self._variances[number, place]
            variance = np.maximum(variance, 0)
            floor = 1e-4 * (np.median(variance) or 1e-4 * predicted.spread**2)
            most = np.inf if predicted.link == "identity" else MAX_SPREAD
            spreads.append(np.sqrt(variance + floor).clip(0, most))
            images.append(image * (spreads[-1] < most))
        return np.concatenate(spreads), images

    def _expand(self, eta: np.ndarray, slopes: bool = True) -> Expansion:
        values, jacobians = self._compose(eta)
        with np.errstate(all="ignore"):
            spread, images = self._spreads(jacobians)
            found = self.expander.expand(self.slots, values, spread, slopes)
        if not slopes:
            return found
        self._slopes, self._jacobian = jacobians, self._stacked(jacobians)
        slope = self._jacobian.T @ found.slope
        by_slot = self.expander.by_slot
        curvatures, spreads = (
            by_slot(self.slots, a) for a in (found.curvature, spread)
        )
        for i, slot in enumerate(self.slots):
            if self.expander.likelihoods[slot[0]].observation.composition:
                rows, step = self._rows_of[slot[0]], STEP / spreads[slot]
                nudged = eta.copy()
                nudged[rows] += step * images[i]
                change = (self._one(slot, nudged)[1] - jacobians[i]) / step
                slope[rows] -= curvatures[slot] * change
        return found._replace(slope=slope)

    @cached_property
    def _rows_of(self) -> dict[int, np.ndarray]:
        """The places in `eta` of each likelihood's rows: (linear predictor, row)."""
        every = self.expander.by_slot(
            self.submodel.slots, np.arange(len(self.rows.offset))
        )
        return {
            k: np.array([every[k, i] for i in self._places(k)]) for k, _ in self.slots
        }

    def _stacked(self, jacobians: list[np.ndarray]) -> Any:
        """J for all rows, as a sparse matrix that multiplies `eta`."""
        blocks = []
        for (number, _), jacobian in zip(self.slots, jacobians, strict=True):
            width, count = jacobian.shape
            entries = jacobian.T.ravel(), self._rows_of[number].T.ravel()
            shape = count, len(self.rows.offset)
            blocks.append(
                sparse.csr_array((*entries, width * np.arange(count + 1)), shape)
            )
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, "csr")
