"""Coordinates for a model with a group effect b ~ N(0, s²) in every row.

Binary data hardly tell s, and Gaussian data tell only s² + sigma². In both the effects
integrate out, and leave a model of the same family. So the other terms take their
coordinates from the model without these effects, and each b then comes from its
conditional. That only shapes the coordinates, and the density in them is exact.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import jax
import numpy as np

from foliax._arrays import Array, log_sigmoid, special, split, stack, xp
from foliax.regression._special import normal_tails
from foliax.regression.blocks import pytree, static
from foliax.regression.model import Regression
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._reparameterisation import Reparameterisation
from foliax.regression.posterior._submodels import Submodel
from foliax.regression.posterior._target import Inputs, predictor
from foliax.regression.posterior._tiles import Part, one_tile
from foliax.regression.terms import TermPrior

AS_PROBIT = {"probit": (0.0, 1.0), "logit": (0.0, 1.75), "cloglog": (-0.5, 1.25)}
"""The centre and the sd of a normal close to each link's latent noise, which lets
the link be taken for a probit."""
ROW_WORK = 200
"""About the nanoseconds of a row's normal probabilities and quantile."""


@pytree
class RowEffects:
    """Positions hold one number for s, those of the `rest`, and then the effects'."""

    rest: Reparameterisation
    is_log_scale: np.ndarray
    """Of each of its hyperparameters, (·, 1)."""
    part: Part
    """What the rest of the predictor reads, with one row for each level."""
    signs: np.ndarray
    """(levels, 1): −1 for a binary failure, 0 for a level with no row, and else 1."""
    prior: TermPrior
    log_typical: np.ndarray
    """Of s under that prior."""
    link: str = static()
    number: int = static()
    """Of the effects' term."""

    basis_size, runs_in_numpy = 0, True

    @property
    def size(self) -> int:
        return 1 + self.rest.size + len(self.signs) * (1 + (self.link in AS_PROBIT))

    @property
    def dense(self) -> int:
        return 1 + self.rest.dense

    @property
    def log_volume(self) -> float:
        return self.rest.log_volume

    def in_float32(self) -> Self:
        return self

    def place(self, position: Array) -> Placed:
        sizes = [1, self.rest.size, self.size - self.rest.size - 1]
        own, inner, noise = split(position, sizes)
        place = self._binary if self.link in AS_PROBIT else self._gaussian
        rest, log_sd, effects, more = place(own, self.rest.place(inner), noise)
        return rest._replace(
            free=rest.free | {self.number: log_sd},
            terms=rest.terms | {self.number: self.prior.unpack(log_sd, log_sd[:0])},
            effects=rest.effects | {(self.number, 0): [effects]},
            log_density=rest.log_density + more.sum(0),
        )

    def _binary(
        self, own: Array, rest: Placed, noise: Array
    ) -> tuple[Placed, Array, Array, Array]:
        """Under the probit link the effects divide the rest, η, by √(1 + s²). Each is
        skew normal given η, and comes from two standard normals: one for the latent
        η + b + ε, which the response truncates at zero, and one for b given that."""
        log_sd, (centre, spread) = own + self.log_typical, AS_PROBIT[self.link]
        sd, (first, second) = xp.exp(log_sd[0]), split(noise, [len(self.signs)] * 2)
        whole = xp.hypot(sd, spread)
        rest = scaled(self.rest, rest, whole / spread, self.is_log_scale)
        margin = self.signs * (
            predictor(Inputs.of(rest, self.part), self.part) - centre
        )
        margin = xp.where(self.signs == 0, 50 * whole, margin)
        effects = (
            sd * (sd * _truncated(first, margin / whole) + spread * second) / whole
        )
        # The prior of the effects over their skew normal density, and the noise's own.
        terms = normal_tails(margin / whole)[0] - 0.5 * (first**2 + second**2)
        terms = terms - normal_tails((margin + effects) / spread)[0]
        return rest, log_sd, xp.where(self.signs < 0, -effects, effects), terms

    def _gaussian(
        self, own: Array, rest: Placed, noise: Array
    ) -> tuple[Placed, Array, Array, Array]:
        """The rest's sigma stands for the total sd, and `own` for the logit of the
        share q = s² / (s² + sigma²). Given the residual r, b is N(q r, s² (1 − q))."""
        hyper = stack([*rest.free.values()])
        log_share = log_sigmoid(2 * own)
        log_left = log_sigmoid(-2 * own)
        log_sd, log_narrowing = hyper[:1] + log_share / 2, self.signs * log_left / 2
        residuals = -predictor(Inputs.of(rest, self.part), self.part)
        standard = self.signs * xp.exp(log_share - log_sd) * residuals
        standard = standard + xp.exp(log_narrowing) * noise
        hyper = hyper + np.eye(len(hyper), 1) * log_left / 2
        terms = log_narrowing - 0.5 * standard**2
        return _at(self.rest, rest, hyper), log_sd, xp.exp(log_sd) * standard, terms


def scaled(
    by: Reparameterisation, placed: Placed, factor: Array, is_log_scale: Array
) -> Placed:
    """What was placed `by` that map, with all coefficients, effects and sds multiplied
    by `factor`."""
    hyper = stack([*placed.free.values()]) + is_log_scale * xp.log(factor)
    return _at(by, placed, hyper)._replace(
        shift=factor * placed.shift + (factor - 1) * by.coefficients.origin,
        coefficients=factor * placed.coefficients,
        effects=jax.tree.map(lambda a: factor * a, placed.effects),
        log_density=placed.log_density + len(placed.shift) * xp.log(factor),
    )


def _at(by: Reparameterisation, placed: Placed, hyper: Array) -> Placed:
    every = by.hyperparameters
    return placed._replace(free=every.by_term(hyper), terms=every.unpack(hyper))


def row_term(regression: Regression, submodels: Sequence[Submodel]) -> int | None:
    """The term whose levels have one observation each, if these coordinates serve."""
    data, (submodel, *others) = regression.likelihoods[0], submodels
    observation, terms = data.observation, submodel.terms
    if (
        others
        or len(submodel.slots) > 1
        or observation.prior_only
        or regression.across.shared
    ):
        return None
    if observation.family.binary:
        single = np.isin(data.statistic[0], (0, 1)) & (data.weight <= 1)
    elif observation.family.normal and observation.fixed:
        single = observation.plain & (data.weight == 1)
    else:
        return None
    numbers = [each.key[0] for each in data.mean.indexed]
    for number, loading in zip(numbers, data.mean.indexed, strict=True):
        own = terms[number].effects[0]
        plain = (
            own.alike
            and own.width == 1
            and not own.penalty
            and numbers.count(number) == 1
        )
        if (
            plain
            and single.all()
            and np.all(loading.values == 1)
            and np.bincount(loading.index).max() == 1
        ):
            return None if any(term.local[0] for term in terms.values()) else number
    return None


def with_row_effects(
    rest: Reparameterisation,
    turn: np.ndarray,
    fitted: Approximation,
    whole: Submodel,
    number: int,
) -> RowEffects:
    """`rest` is the map of the model that was `fitted`, which lacks that term."""
    data, term = fitted.expander.likelihoods[0], whole.terms[number]
    (index,) = (each.index for each in whole.rows.indexed if each.key[0] == number)
    rows = np.zeros(term.effects[0].levels, int)
    signs = np.zeros((term.effects[0].levels, 1))
    rows[index], link = np.arange(len(index)), data.observation.link
    signs[index, 0] = 2 * data.statistic[0] - 1 if link in AS_PROBIT else 1
    by_level = replace(data, rows={data.predictors[0]: fitted.rows}).take(rows)
    (prior,) = term.priors.values()
    return RowEffects(
        rest=rest,
        is_log_scale=fitted.submodel.is_log_scale,
        part=one_tile(by_level, fitted.base[rows], turn),
        signs=signs,
        prior=term.prior,
        log_typical=np.log(abs(prior.typical) / 2 or 1.0),
        link=link,
        number=number,
    )


def _truncated(z: Array, a: Array) -> Array:
    """Takes a standard normal to one above −a, by whichever tail is the smaller."""
    above = special.ndtr(-z) * special.ndtr(a)
    below = special.ndtr(z) + special.ndtr(-z) * special.ndtr(-a)
    return xp.where(above < below, -1, 1) * special.ndtri(xp.minimum(above, below))
