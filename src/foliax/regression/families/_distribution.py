"""The response's distribution, for given rows and draws."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.random import Generator

from foliax._arrays import Array, xp
from foliax._compiled import jit
from foliax.errors import InputError, warn
from foliax.regression.data import Response
from foliax.regression.families._observation import ObservationModel

REDRAWS = 16
"""So many times a truncated response is drawn again, before its tails are inverted."""


class Distribution:
    """Arrays are (rows, draws), and NumPy's.

    `predictors` holds "mu" and each varying parameter, on the scale of their links.
    `constants` holds the other parameters as a trace does, with the draw last.
    """

    def __init__(
        self,
        model: ObservationModel,
        predictors: Mapping[str, np.ndarray],
        constants: Mapping[str, np.ndarray],
        response: Response | None = None,
    ) -> None:
        self._model, self._family = model, model.family
        self._known = () if response is None else model.family.known_in(response)
        if response is not None:
            self._family = model.family.for_rows(response)
        etas = [predictors[name] for name in dict.fromkeys(model.predictors)]
        first, *others = etas if self._family.copies is None else etas[0]
        first, self._fixed = self._family.read_constants(model.fixed, constants, first)
        self._etas = [first, *others]

    def log_likelihood(self, response: Response) -> np.ndarray:
        """Of each row, with its constants and without its weight."""
        model = replace(self._model, pointwise=True).fitted_to(response)
        observed = model.observe(response)
        rows = observed.statistic, observed.origin, observed.exposure, observed.constant
        with jax.enable_x64():
            return np.asarray(_pointwise(model, rows, self._etas, self._fixed))

    def mean(self) -> np.ndarray:
        """Before any censoring or truncation; each label's chance, on a first axis."""
        with np.errstate(over="ignore", divide="ignore"):
            return self._family.mean(self._in_range(), *self._values())

    def log_survival(self, times: np.ndarray) -> np.ndarray:
        """log P(above each of some positive times), as (time, row, draw)."""
        with np.errstate(all="ignore"):
            return self._family.log_survival(
                times, self._in_range(1e-300), self._auxiliary()
            )

    def parameter(self, name: str) -> np.ndarray:
        names = [parameter.name for parameter in self._family.parameters]
        return np.broadcast_to(self._values()[names.index(name)], self._etas[0].shape)

    def draw(self, random: Generator, response: Response) -> np.ndarray:
        """Responses within the rows' bounds, and never censored."""
        self._known = self._family.known_in(response)
        eta, values = self._in_range(), self._values()
        with np.errstate(over="ignore", divide="ignore"):
            found = self._family.draw(random, response, eta, *values)
            if response.bounds is not None and not self._family.own_limits:
                return self._within(random, response, response.bounds, found)
        if any(self._model.truncated):
            raise InputError(f"The rows lack the bounds of {response.name!r}.")
        return found

    def _in_range(self, margin: float = 0.0) -> np.ndarray:
        """The mean's predictor, taken back to the edge of its link's range."""
        eta, edge = self._etas[0], self._family.edge
        if not (edge and edge.parameter == "mu" and np.any(edge.sign * eta < 0)):
            return eta
        mean = {"identity": "0", "log": "1"}.get(self._family.link, "infinite")
        warn(
            f"In some rows and draws the predictor leaves the range of the "
            f"{self._family.name} family's {self._family.link} link. The mean there is "
            f'taken to be {mean}. Predictions of kind "link" show which those are.'
        )
        return np.where(edge.sign * eta < 0, edge.sign * margin, eta)

    def _auxiliary(self) -> list[np.ndarray]:
        own = self._model.auxiliary(self._etas[1:], self._fixed)
        return [*own, *(column[:, None] for column in self._known)]

    def _values(self) -> list[np.ndarray]:
        return self._family.values(self._auxiliary())

    def _within(
        self, random: Generator, response: Response, bounds: Array, found: Array
    ) -> np.ndarray:
        def at(where: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
            return [np.broadcast_to(a, found.shape)[*where] for a in arrays]

        where = np.array(np.nonzero((found < bounds[:, :1]) | (found > bounds[:, 1:])))
        arguments = [self._in_range(), *self._values()]
        for _ in range(REDRAWS):
            new = self._family.draw(random, response, *at(where, arguments))
            found[*where] = new
            where = where[:, (new < bounds[where[0], 0]) | (new > bounds[where[0], 1])]
        if where.size:
            eta, *auxiliary = at(where, [self._etas[0], *self._auxiliary()])
            uniform = random.random(len(eta))
            found[*where] = self._quantile(uniform, bounds[where[0]], eta, auxiliary)
        return found

    def _quantile(
        self, share: Array, bounds: Array, eta: Array, auxiliary: list[Array]
    ) -> np.ndarray:
        """By bisection on asinh y, for bounds far out in a tail."""
        family, ones = self._family, np.ones_like(eta)
        eta = eta - (family.origin(ones) if family.residual else 0)
        size = 2 ** len(eta).bit_length()  # Few shapes, so few compilations.

        def log_mass(upper: np.ndarray) -> np.ndarray:
            cuts = family.cut_offs(np.column_stack([bounds[:, 0], upper]), ones).T
            pairs = [(np.where(np.isfinite(e), e, 1.0), np.isfinite(e)) for e in cuts]
            padded = jax.tree.map(lambda a: np.resize(a, size), (pairs, eta, auxiliary))
            with jax.enable_x64():
                found = np.asarray(_log_mass(self._model, *padded))[: len(eta)]
            return np.where(cuts[1] > cuts[0], found, -np.inf)

        goal = np.log(share) + log_mass(bounds[:, 1])
        low, high = np.arcsinh(bounds.T).clip(-43, 43)
        low = low - family.discrete
        for _ in range(60):  # The range, 86, halves to float64's precision.
            middle = (low + high) / 2
            enough = log_mass(np.sinh(middle)) >= goal
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        found = np.sinh(high).clip(*bounds.T)
        return np.floor(found + 1e-6) if family.discrete else found


@partial(jit, static_argnums=0)
def _pointwise(model: ObservationModel, rows: Any, etas: Any, fixed: Array) -> Array:
    columns = jax.tree.map(lambda a: xp.asarray(a)[..., None], rows)
    statistic, origin, exposure, constant = columns
    kernel = model.kernel(statistic, [etas[0] - origin, *etas[1:]], fixed)
    return exposure * kernel + constant


@partial(jit, static_argnums=0)
def _log_mass(model: ObservationModel, cuts: Any, eta: Array, auxiliary: Any) -> Array:
    return model.log_mass((True, True), cuts, eta, auxiliary)
