"""An ordinal family's thresholds and category-specific effects, and their priors."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from foliax._arrays import Array, gather, split, xp
from foliax.inference import Variable
from foliax.priors import Prior, StudentT
from foliax.priors._mass import log_centred_mass, log_mass
from foliax.regression.blocks import pytree, static
from foliax.regression.data import Response
from foliax.regression.terms import Check, Context, ModelTerm, Unpacked
from foliax.regression.terms._column_scales import scale_columns
from foliax.regression.terms._constants import pick_for
from foliax.regression.terms._context import NU, WIDTH
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import Draws, Hyperparameter, Parameter, TermPrior

if TYPE_CHECKING:
    from foliax.regression.families._ordinal import Ordinal

STAND_IN = 5.0
"""On the link's scale, a wider gap would hold nearly all the rows."""


def thresholds_term(
    family: "Ordinal", response: Response, context: Context, intercept: Prior
) -> ModelTerm:
    """The thresholds' default prior is that of the intercept, made twice as wide."""
    given, steps = intercept.arguments, family.steps
    width = (given["sigma"] ** 2 + 3 * WIDTH**2) ** 0.5
    prior = pick_for("threshold", StudentT(NU, 0.0 - given["mu"], width), context)
    between = [f"{a}|{b}" for a, b in pairwise(response.labels or ())]
    axis, count = {"threshold_dim": between}, len(between)
    places = np.unique([0, count - 1] if family.equidistant else range(count))
    start = math.log(3 / family.classes) if family.ordered else 0.0
    parameters = {"values": Parameter([Variable("threshold", axis)], rank=-1)}
    departures, chosen = None, {}
    if family.specific:
        departures, chosen, variables = _departures(family, response, context, axis)
        parameters["specific"] = Parameter(variables, rank=1)
    return ModelTerm(
        name="thresholds",
        predictors=("mu",),
        priors={"threshold": prior, **chosen},
        parameters=parameters,
        prior=Thresholds(
            prior=Independent.of([prior] * len(places)),
            places=places,
            steps=steps,
            ordered=family.ordered,
            departures=departures,
        ),
        hyperparameters=(Hyperparameter(start, plateau="none"),) * steps.shape[1]
        + (Hyperparameter(plateau="none"),) * len(chosen) * (count - 1),
        checks=partial(_checks, family, list(chosen), places, context.centred),
        remarks=dict.fromkeys(chosen, ", for departures from the average"),
    )


def _departures(
    family: "Ordinal",
    response: Response,
    context: Context,
    axis: Mapping[str, list[str]],
) -> tuple["Departures", dict[str, Prior], list[Variable]]:
    """A departure's default prior is that of a coefficient of its column alone."""
    centres, scales = np.array(family.centres), np.array(family.scales)
    assert response.specific is not None
    means = context.across.average(response.specific, context.weights[0])
    units = iter(scale_columns(response.specific, means, scales, context).scale)
    chosen, variables, places = {}, [], []
    for name, term in zip(family.specific, response.specific_terms, strict=True):
        own = {} if term.labels is None else {f"{term.name}_dim": term.labels}
        variables.append(Variable(name, {**own, **axis}))
        places += range(term.columns.start - 1, term.columns.stop - 1)
        for column in Variable(name, own).element_names:
            default = StudentT(NU, 0.0, float(context.width / next(units)))
            chosen[column] = pick_for(column, default, context, name)
    departures = Departures(
        prior=Independent.of(
            np.repeat(np.array([*chosen.values()]), family.classes - 1)
        ),
        places=np.array(places),
        steps=family.free_steps,
        centres=centres[:, None, None],
        scales=scales[:, None, None],
        centred=context.centred,
    )
    return departures, chosen, variables


@pytree
class Departures:
    prior: Independent
    places: np.ndarray
    """Of their columns among the coefficients."""
    steps: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    centred: bool = static()
    """The thresholds' prior applies at the columns' centres."""

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """A column's departures have independent priors, given that the central ones
        have the mean 0. Each of those adds a step to the first row of `steps`."""
        count, gaps = self.steps.shape
        central = int(np.count_nonzero(np.diff([-1, *self.steps[0], 0]).round(9)))
        return gaps * np.log(self.scales).sum() + sum(
            log_centred_mass(prior, central)
            + sum([log_mass(prior)] * (count - central))
            for prior in priors
        )

    def unpack(self, free: Array) -> tuple[Array, Array]:
        """Their log prior, and the departures: (column, threshold, chain)."""
        gaps = free.reshape(len(self.places), self.steps.shape[1], free.shape[1])
        found = xp.matmul(self.steps, gaps) / self.scales
        return self.prior.log_density(found.reshape(-1, free.shape[1])), found


@pytree
class Thresholds(TermPrior):
    """Its hyperparameters are the gaps, as logarithms if they are `ordered`, and then
    those of any departures. Until the intercept is known, as in the Gaussian
    approximation, normal gaps stand in for the thresholds' prior."""

    prior: Independent
    places: np.ndarray
    """The thresholds that have the prior: of equidistant ones, the first and the
    last."""
    steps: np.ndarray
    ordered: bool = static()
    departures: Departures | None

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """Of k numbers, 1 in k! are in order. Equidistant thresholds have their prior
        on the first and the last, which are several gaps apart."""
        count, (thresholds, gaps) = len(self.places), self.steps.shape
        total = count * log_mass(priors[0]) - self.ordered * math.lgamma(count + 1)
        total -= math.log(thresholds - 1) if gaps < thresholds - 1 else 0
        return total + (self.departures.log_mass(priors[1:]) if self.departures else 0)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        count, specific = self.steps.shape[1], self.departures
        free, rest = split(free, [count, len(free) - count])
        gaps = xp.exp(free) if self.ordered else free
        stand_in = -0.5 * ((gaps / STAND_IN) ** 2).sum(0)
        log_prior, departures = specific.unpack(rest) if specific else (0.0, None)

        def with_intercept(
            value: Array, added: Array, coefficients: Array
        ) -> tuple[Array, dict]:
            points, found = xp.matmul(self.steps, gaps) - value, {}
            found["values"] = points + added
            if specific:
                found["values"] = found["values"] + (specific.centres * departures).sum(
                    0
                )
                effects = gather(coefficients, specific.places)[:, None] + departures
                found["specific"] = effects.reshape(-1, effects.shape[2])
                points = points if specific.centred else found["values"]
            return self.prior.log_density(gather(points, self.places)) - stand_in, found

        log_prior = log_prior + stand_in + self.ordered * free.sum(0)
        return Unpacked(log_prior, {}, with_intercept=with_intercept)


def _checks(
    family: "Ordinal",
    names: list[str],
    places: np.ndarray,
    centred: bool,
    draws: Draws,
    held: Collection[str],
) -> Iterator[Check]:
    """The intercept's check takes off the thresholds what centring added."""
    shape, points = (-1, family.classes - 1, draws.width), draws.values("threshold")
    every = (own for v in family.specific for own in draws.values(v).reshape(shape))
    for name, effects, centre in zip(names, every, family.centres, strict=True):
        departures = effects - family.centre(effects)
        points = points - centred * centre * departures
        yield Check(name, departures)
    yield Check("threshold", points[places])
