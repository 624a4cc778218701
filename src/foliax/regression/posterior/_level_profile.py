"""The marginal posterior of all else, once intercepts of sd s are integrated out.

Expectation propagation fits all else at a given s. Newton's method on that profile then
finds s, its uncertainty, and how all else follows it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foliax._arrays import Array
from foliax.regression.blocks import Key, NestedBlock
from foliax.regression.model import Regression
from foliax.regression.posterior._approximation import Approximation, Hold
from foliax.regression.posterior._expansion import Expander, Expansion
from foliax.regression.posterior._fitting import fork
from foliax.regression.posterior._level_effects import (
    Marginal,
)
from foliax.regression.posterior._level_quadrature import STEP, Quadrature, Sites
from foliax.regression.posterior._make_map import make_map
from foliax.regression.posterior._row_effects import AS_PROBIT
from foliax.regression.posterior._submodels import Slot, scales_of
from foliax.regression.posterior._tiles import one_tile

MAX_VAGUE = 0.4
"""The sd of log s, past which it is too far from normal."""
MAX_ROUNDS, MAX_SWEEPS = 8, 12  # backstops: two rounds of a few sweeps are usual
DRAWS = 64
"""So many tell each level's uncertainty to within 10%."""


def is_scalable(fitted: Approximation) -> bool:
    """Whether adding 1 to all log scales multiplies all effects' priors by e."""
    step = fitted.submodel.is_log_scale
    before, after = (
        scales_of(fitted.hyperparameters.unpack(fitted.hyper[:, None] + k * step))
        for k in (0, 1)
    )
    return all(
        np.allclose(after[key].root, np.e * each.root)
        and np.allclose(after[key].weights, each.weights)
        for key, each in before.items()
    )


def _is_told(precision: np.ndarray) -> bool:
    """Whether log s is known well enough, with any log dispersion integrated out.

    That may be vague itself, as for counts that are all but Poisson. Its sd counts as 1
    at most.
    """
    shared = (precision[0, 1:] + precision[1:, 0]) / 2
    lost = shared**2 / np.maximum(precision.diagonal()[1:], 1)
    return bool(precision[0, 0] - lost.sum() > MAX_VAGUE**-2)


class _SiteExpander(Expander):
    """It gives all rows' `sites` in place of their log-likelihood."""

    sites: Sites

    def expand(
        self, slots: Sequence[Slot], eta: Array, spread: Array, slopes: bool = True
    ) -> Expansion:
        canonical, curvature = self.sites
        value = eta @ (canonical - curvature * eta / 2)
        return Expansion(value, canonical - curvature * eta, curvature)


class _Outer(NestedBlock):
    """A nest without its innermost factor, whose `means` it is still given."""

    frozen = True

    def conditional(self, means: np.ndarray) -> Any:
        return super().conditional(means[-self.size :]) if self.size else None


class Profile:
    """An approximation in which one factor's effects are integrated out exactly.

    Attributes:
        places: Of `own` among the hyperparameters: log s, and any family's parameter.
        follow: How the coefficients move with those, in the unit of `Marginal.latent`.
    """

    def __init__(self, regression: Regression, first: Approximation, key: Key) -> None:
        (self.fitted,), self.key, data = fork([first]), key, regression.likelihoods[0]
        (rows,) = first.submodel.without(key[0]).parts
        self.quadrature = Quadrature(
            replace(data, rows={data.predictors[0]: rows}),
            first.structure.index[key],
            first.submodel.effects[key].levels,
        )
        self.numbers = [key[0], *[data.constants] * len(first.constants)]
        self.places = np.hstack([first.hyperparameters.places[k] for k in self.numbers])
        scales = data.observation.family.binary and is_scalable(first)
        self.latent = AS_PROBIT[data.observation.link][1] if scales else np.inf
        self.follow = np.zeros((len(first.coefficients), len(self.places)))
        _, slope, bend = first.expander.expand(
            first.submodel.slots, first.eta, first.spread
        )
        every = slope + bend * first.eta, bend
        self.sites = Sites(*(each[self.quadrature.rows] for each in every))
        self.spread = np.zeros(len(self.quadrature.counts))
        self.fitted.expander = self.expander = _SiteExpander(regression)

    def misfit(self) -> float:
        own = self.fitted.hyper[self.places]
        return self.quadrature.misfit(self.sites, self._eta(), own)

    def maximise(self) -> bool:
        """Move to the mode, and say whether it is near enough to normal."""
        centre, steps = self.fitted.hyper[self.places], np.full(len(self.places), 0.1)
        for _ in range(MAX_ROUNDS):
            sides = [
                [self._fit_at(centre + sign * step) for step in np.diag(steps)]
                for sign in (-1, 1)
            ]
            slopes, *others = np.split(
                np.array(sides), np.cumsum([len(centre), len(self.fitted.hyper)]), 2
            )
            bends = (slopes[0] - slopes[1]) / (2 * steps[:, None])
            values, vectors = np.linalg.eigh(np.nan_to_num(bends + bends.T) / 2)
            precision = vectors * np.maximum(values, MAX_VAGUE**-2) @ vectors.T
            step = np.linalg.solve(precision, slopes.mean((0, 1)))
            centre = centre + step / max(1, np.abs(step).max() / MAX_VAGUE)
            steps = np.diag(precision) ** -0.5
            if not step @ precision @ step > 1:
                if normal := _is_told(bends):
                    self._settle(centre, precision, *others)
                return normal
        return False

    def _settle(
        self, centre: Array, precision: Array, hyper: Array, coefficients: Array
    ) -> None:
        """Learn how all else follows `own`, from fits on either side of `centre`."""
        fitted, places = self.fitted, self.places
        self._fit_at(centre)
        moved = hyper[..., places] - centre
        marginal = self.marginal()[0]
        factor = marginal.factor(moved[..., :1])
        hyper = hyper - marginal.is_log_scale.T * np.log(factor)
        follow, self.follow = (
            np.linalg.solve(moved[1] - moved[0], each[1] - each[0]).T
            for each in (hyper, coefficients / factor)
        )
        unit = np.eye(len(follow))
        given = np.delete(unit - follow @ unit[places], places, 0)
        others = np.delete(np.delete(fitted.hyper_precision, places, 0), places, 1)
        fitted.hyper_precision = given.T @ others @ given
        fitted.hyper_precision[np.ix_(places, places)] += precision

    def _eta(self) -> np.ndarray:
        """Of the distinct rows, without these effects."""
        structure, effects = self.fitted.structure, self.fitted.effects.copy()
        effects[structure.places[self.key]] = 0
        return (self.fitted.base + structure.times(effects))[self.quadrature.rows]

    def _fit_at(self, own: np.ndarray) -> np.ndarray:
        """The log profile's gradient, the hyperparameters and the coefficients."""
        fitted, quadrature, data = self.fitted, self.quadrature, self.quadrature.data
        fitted.set_hyper(self.places, own)
        gradient = np.full(len(own), np.inf)
        for _ in range(MAX_SWEEPS):
            last = gradient
            self.sites, gradient = quadrature.match(
                self.sites, self._eta(), self.spread, own
            )
            if np.abs(gradient - last).max() < 0.1:  # 0.04 sds or less, by MAX_VAGUE
                break
            self.expander.sites = Sites(*(a[quadrature.distinct] for a in self.sites))
            fitted.hold = Hold(1, self.places.tolist())
            fitted.iterate()
            self.spread = self._spread()
        at = own[:, None] + STEP * np.eye(len(own), len(own) + 1)
        priors = (fitted.hyperparameters.priors[k] for k in self.numbers)
        rest = data.observation.normaliser(data.summary, at[1:]) + sum(
            prior.unpack(x, x[:0]).log_prior
            for prior, x in zip(priors, at[:, None], strict=True)
        )
        gradient = gradient + (rest[:-1] - rest[-1]) / STEP
        return np.hstack([gradient, fitted.hyper, fitted.coefficients])

    def marginal(self) -> tuple[Marginal, np.ndarray]:
        """Other effects get the information that is left once these are eliminated."""
        (fitted,), key, rows = fork([self.fitted]), self.key, self.quadrature.rows
        structure, effects = fitted.structure, fitted.submodel.effects
        (inner,), gram = structure.places[key], structure.gram(fitted.system.curvature)
        precision = gram.diagonal()[inner] + np.exp(-2 * fitted.hyper[self.places[0]])
        gram = gram - (gram[inner].T / precision) @ gram[inner]
        for i in range(structure.early, len(fitted.blocks)):
            block, span = fitted.blocks[i], structure.spans[i]
            if isinstance(block, NestedBlock) and key in block.keys:
                outer = {each: effects[each] for each in block.keys[1:]}
                block = fitted.blocks[i] = _Outer(outer, block.parents[1:])
                block.assume(fitted.scales)
            own = slice(span.stop - block.size, span.stop)
            block.study(gram[own, own])
            block.finish()
        rest, turn = make_map(fitted, crossed=False)
        is_log_scale = fitted.submodel.is_log_scale
        is_log_scale[self.places] = 0
        data = self.quadrature.data
        marginal = Marginal(
            rest=replace(rest, blocks=tuple(filter(None, rest.blocks))),
            own=self.places,
            centre=-np.linalg.solve(rest.root, rest.stretch(0 * rest.reference)[0]),
            follow=np.linalg.solve(turn, self.follow),
            is_log_scale=is_log_scale,
            latent=np.array(self.latent),
            part=one_tile(data, fitted.base[rows], turn),
        )
        return marginal, turn

    def _spread(self) -> np.ndarray:
        """The sd of each pattern's mean predictor, given the hyperparameters."""
        marginal, total = self.marginal()[0], self.quadrature.by_pattern
        noise = np.random.default_rng(0).standard_normal((marginal.rest.size, DRAWS))
        noise[: len(marginal.centre)], curvature = 0, self.sites.curvature
        sums = total @ (curvature[:, None] * marginal.place(noise)[2])
        return sums.std(1, ddof=1) / (total @ curvature + 1e-12)
