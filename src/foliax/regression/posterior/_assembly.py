"""From each submodel's coordinates about one mode to the `Problem` there.

Work is counted in about nanoseconds, from timings of XLA's loops on one core.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np

from foliax._devices import mesh
from foliax.inference import Problem
from foliax.regression.blocks import Curves
from foliax.regression.families._multivariate import sigma_of
from foliax.regression.model import Likelihood, Regression
from foliax.regression.posterior._coordinates import Coordinates
from foliax.regression.posterior._copies import stack_prior, stack_rows, stackable
from foliax.regression.posterior._prior import Prior
from foliax.regression.posterior._shaped import Shapes
from foliax.regression.posterior._shaped_columns import plain_shapes
from foliax.regression.posterior._submodels import Slot, Submodel, find_submodels
from foliax.regression.posterior._target import Posterior, TiledLikelihood
from foliax.regression.posterior._tiles import (
    LONGEST,
    MAX_UNCOMPILED_ROWS,
    Cutting,
    Tiles,
    single_precision,
)

LARGE_BASIS = 10_000
"""Past so many numbers, products with bases cost enough to be made in float32."""
MAX_UNCOMPILED_WORK = 1e5
"""Of placing one chain. With more, NumPy loses more time over ten thousand points than
compiling takes, which is about a second."""


class Mapped(NamedTuple):
    """One submodel's coordinates about one mode."""

    coordinates: Coordinates
    turn: np.ndarray
    """Their basis for the coefficients of the rows' matrices."""
    base: np.ndarray
    """The predictors at the reference, without effects."""
    work: float = 0.0
    """Of placing one chain, beyond the usual."""
    shapes: Shapes | None = None


@dataclass(frozen=True)
class Assembly:
    """What the problems of all modes share."""

    regression: Regression
    submodels: Sequence[Submodel]
    cuttings: Sequence[Cutting]
    """Of each likelihood's rows."""

    @classmethod
    def of(cls, regression: Regression, split: bool) -> Self:
        across, likelihoods = regression.across, regression.likelihoods
        cuttings = [Cutting.choose(each, split, across) for each in likelihoods]
        return cls(regression, find_submodels(regression), cuttings)

    @property
    def hyperparameters(self) -> int:
        return sum(len(each.described) for each in self.submodels)

    def problem(self, mode: Sequence[Mapped], *, float32: bool = False) -> Problem:
        """With gradients in `float32`, if that is asked for."""
        regression, prior = self.regression, self._prior(mode)
        basis_size = sum(each.basis_size for each in prior.maps)
        usual = 200 + (60 + 0.3 * prior.dense) * prior.size + 0.12 * basis_size
        extra, factors = sum(each.work for each in mode), self._factor_work()
        stacked = not (regression.parts or prior.shapes) and stackable(
            prior, regression.likelihoods[0].observation
        )
        in_numpy = usual + extra < MAX_UNCOMPILED_WORK and not stacked
        in_numpy = in_numpy and self._runs_in_numpy(mode)

        likelihoods, work = [], usual + (extra + factors) * np.array([1, 3])
        for number in range(len(regression.likelihoods)):
            tiled, more = self._likelihood(
                number, mode, stacked=stacked, in_numpy=in_numpy, float32=float32
            )
            likelihoods.append(tiled)
            work += more
        other = prior.in_float32() if float32 and basis_size > LARGE_BASIS else None
        if stacked:
            prior, other = stack_prior(prior), other and stack_prior(other)
        if not in_numpy:
            prior, other = jax.device_put((prior, other))
        density_work, gradient_work = work.tolist()
        return Problem(
            target=Posterior(prior, other, tuple(likelihoods)),
            dimension=prior.size,
            dense=prior.dense,
            density_work=density_work,
            gradient_work=gradient_work,
            hyperparameters=len(self.submodels[0].described),
            batched=not any(each.split for each in self.cuttings),
            factor_work=factors,
        )

    def _prior(self, mode: Sequence[Mapped]) -> Prior:
        terms, pairs = self.regression.terms, zip(self.submodels, mode, strict=True)
        return Prior(
            maps=tuple(each.coordinates for each in mode),
            coefficients={
                k: t.coefficients.exact for k, t in terms.items() if t.coefficients
            },
            layout=tuple(self.regression.layout),
            sigmas=tuple(_sigmas(self.regression)),
            shapes={
                i: shapes
                for i, (submodel, own) in enumerate(pairs)
                if (shapes := own.shapes or plain_shapes(submodel))
            },
        )

    def _likelihood(
        self,
        number: int,
        mode: Sequence[Mapped],
        *,
        stacked: bool,
        in_numpy: bool,
        float32: bool,
    ) -> tuple[TiledLikelihood, np.ndarray]:
        """Also the work of its density and of its gradient."""
        data, cutting = self.regression.likelihoods[number], self.cuttings[number]
        slots = ((number, place) for place in range(len(data.predictors)))
        owners, bases, turns = zip(*(self._read(e, mode) for e in slots), strict=True)
        kept = cut = cutting.cut(data, bases, turns)
        observation = data.observation
        if cutting.length <= LONGEST:
            observation = observation.weighted(data.weight, self.regression.across)
        if stacked:
            observation, kept = stack_rows(observation, cut)
            owners, turns = (0,), turns[:1]
        devices = mesh() if cutting.split else None
        few = len(data.weight) <= MAX_UNCOMPILED_ROWS and not observation.family.own
        put = (lambda a: a) if in_numpy else jax.device_put
        place = put if in_numpy and few else partial(cutting.place, mesh=devices)
        tiled = TiledLikelihood(
            observation=observation,
            owners=owners,
            constants=data.constants,
            tiles=(tiles := place(kept)),
            gradient_tiles=place(single_precision(kept)) if float32 else tiles,
            summary=put(data.summary),
            turns=put(list(turns)) if cutting.whole else None,
            mesh=devices,
        )
        rows = cutting.count * cutting.length
        return tiled, rows * _row_work(data, cut) + 30 * len(data.summary[0])

    def _read(
        self, slot: Slot, mode: Sequence[Mapped]
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """The submodel that has a predictor, and its part of the base and the basis."""
        owner = next(i for i, each in enumerate(self.submodels) if slot in each.slots)
        submodel, own = self.submodels[owner], mode[owner]
        bases = np.split(own.base, np.cumsum([len(e.offset) for e in submodel.parts]))
        i = submodel.slots.index(slot)
        return owner, bases[i], own.turn[submodel.columns[i]]

    def _factor_work(self) -> float:
        every = (each for own in self.submodels for each in own.effects.values())
        return sum(each.factor_work for each in every if isinstance(each, Curves))

    def _runs_in_numpy(self, mode: Sequence[Mapped]) -> bool:
        """All but the pass over the rows. Users write their own priors in JAX."""
        return (
            all(each.built_in for each in self.regression.priors.values())
            and not any(each.split or each.whole for each in self.cuttings)
            and all(each.coordinates.runs_in_numpy for each in mode)
        )


def _row_work(data: Likelihood, tiles: Tiles) -> np.ndarray:
    """Of the density, and of the gradient."""
    directions = jax.tree.leaves([part.directions for part in tiles.parts])
    width = sum(each.shape[-1] for each in directions)
    varying = sum(len(slopes) for part in tiles.parts for slopes in part.slopes)
    family = data.observation.row_work / np.array([1, 3])
    return width * np.array([0.11, 0.13]) + family + 1.5 * varying


def _sigmas(regression: Regression) -> Iterator[tuple[int, int, int]]:
    """As a `Prior` holds them."""
    for data in regression.likelihoods:
        names = [each.name for each in data.observation.fixed]
        for place, mean in enumerate(data.predictors):
            if sigma_of(place) in names and data.observation.link == "identity":
                for number, term in regression.terms.items():
                    if term.coefficients and term.predictors == (mean,):
                        yield number, data.constants or 0, names.index(sigma_of(place))
