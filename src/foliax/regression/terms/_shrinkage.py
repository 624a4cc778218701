"""Population coefficients that are shrunk together, by a horseshoe or an R2D2 prior.

Coefficient j is normal, with a variance that depends on a global scale τ and on its own
λⱼ. All those scales are local parameters. A coefficient is placed by its prior and its
own information, so one that the data fix is in effect centred, and one that is shrunk
is not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from foliax._arrays import Array, gather, log_sum_exp, rsqrt, segment_sum, split, xp
from foliax.errors import InputError, listed
from foliax.inference import Variable
from foliax.priors import R2D2, Prior
from foliax.regression.blocks import Dense, Effects, Loadings, Moments, Scale, pytree
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._horseshoe import HorseshoeScales
from foliax.regression.terms._r2d2 import R2D2Scales
from foliax.regression.terms._term import Parameter, TermPrior, Unpacked

GRID = np.linspace(-4, 6, 81)
"""Of the coordinate in which a λ is nearly standard normal. For a half-Cauchy it
reaches from e⁻⁹ to e¹⁹."""


def shrinkage(
    predictor: str,
    priors: Mapping[str, Any],
    columns: np.ndarray,
    spreads: np.ndarray,
    context: Context,
) -> dict[str, Any]:
    """The fields that it adds to the population's `ModelTerm`."""
    prior, *others = set(priors.values())
    if others:
        raise InputError(f"{listed(priors)} are shrunk together: give each the same.")
    count, unit = len(priors), context.spread / spreads
    kind = R2D2Scales if isinstance(prior, R2D2) else HorseshoeScales
    scales = kind.of(prior, count, context)
    name = prefix_of(predictor) + kind.name
    *shown, own = (f"{name}_{each}" for each in kind.variables)
    local = Variable(own, {f"{name}_dim": list(priors)})
    columns = columns * unit
    owners, signs = _duplicates(columns, context)
    firsts = np.unique(owners, return_index=True)[1]
    members = int(np.sum(np.bincount(owners)[owners] > 1))
    found = _Prior(
        scales=scales,
        moments=np.tile([[0.0], [1.0]], 1 + len(firsts)),
        variance=np.full(len(firsts), 1 / scales.min_precision / count),
        unit=(unit * signs)[:, None],
    )
    if len(firsts) < count:
        found, columns = _Duplicated.of(found, owners, firsts), columns[:, firsts]
    return {
        "parameters": {
            "scales": Parameter(list(map(Variable, shown)), rank=1),
            "lambda": Parameter([local], shown=False, rank=1),
        },
        "prior": found,
        "checks": partial(scales.checks, shown),
        "local": (len(shown) + count + 2 * members, len(shown)),
        "effects": (Effects(1, len(firsts), alike=False),),
        "loadings": {predictor: Loadings(dense=(Dense(columns),))},
    }


def _duplicates(columns: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """Each column's number among the distinct ones, and its sign against the first that
    has that number. Columns are equal if some random sums of their rows are."""
    mixtures = np.random.default_rng(0).normal(size=(3, len(columns)))
    sums = context.across.total(mixtures @ columns)
    signs = np.where(sums[0] < 0, -1.0, 1.0)
    order = np.argsort(signs * sums[0])
    gaps = np.abs(np.diff((signs * sums)[:, order])).max(0)
    labels = np.append(
        0, np.cumsum(gaps > 1e-11 * np.linalg.norm(sums, axis=0)[order[1:]])
    )
    _, firsts, labels = np.unique(labels[np.argsort(order)], True, True)
    return np.argsort(np.argsort(firsts))[labels], signs * signs[firsts[labels]]


@pytree
class _Prior(TermPrior):
    """Local parameters are any slab's, τ's, then each λ's."""

    scales: HorseshoeScales | R2D2Scales
    moments: np.ndarray
    """(2, 1 + coefficients): the centres and sds of the coordinates of τ and λ."""
    variance: np.ndarray
    """Of the normal prior that gives each coefficient the mean that the true one
    would, with the others held still."""
    unit: np.ndarray
    """Of each coefficient, in which it is sampled."""

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """The population's other priors are its `Coefficients`'."""
        return self.scales.log_mass(len(self.unit))

    def unpack(self, free: Array, local: Array) -> Unpacked:
        found, precision = self._scales(local, self.moments)
        return found._replace(
            scales=(Scale.of_sd(rsqrt(precision)),),
            report=lambda effects: {"shrunk": self.unit * effects[0][0]},
        )

    def _scales(self, local: Array, moments: Array) -> tuple[Unpacked, Array]:
        """Their log prior and values, and each coefficient's prior precision."""
        centres, sds = moments[..., None]
        leading, local = split(local, [len(local) - len(sds), len(sds)])
        found, precision = self.scales.unpack(leading, centres + sds * local)
        return found._replace(log_prior=found.log_prior + xp.log(sds).sum()), precision

    def stand_in(self, free: Array, local: Array) -> tuple[Scale, ...]:
        return (Scale.of_sd(np.sqrt(self.variance)[:, None]),)

    def adapt(self, free: Array, mean: np.ndarray, of: Moments) -> tuple[Self, float]:
        """Average over each λ on the grid, and move τ."""
        h, canonical = of.information[:, 0], mean.T / of.variance[:, 0]

        def weigh(tau: float) -> tuple[np.ndarray, np.ndarray]:
            """The posterior variance and log weight of each λ on the grid."""
            prior = self.scales.precision(tau, GRID)
            variance = 1 / (h + prior)
            twice = canonical**2 * variance + np.log(prior * variance) - GRID**2
            return variance, twice / 2

        taus = self.moments[0, 0] + np.linspace(-1, 1, 11)
        evidence = [log_sum_exp(weigh(tau)[1].T).sum() for tau in taus]
        tau = _moments(taus, special.softmax([evidence - taus**2 / 2]))
        variance, weights = weigh(tau[0, 0])
        weights = special.softmax(weights, axis=1)
        moments = np.hstack([tau, _moments(GRID, weights)])
        variance = 1 / (1 / (weights * variance).sum(1) - h[:, 0]).clip(
            self.scales.min_precision
        )
        moved = np.mean(((moments[0] - self.moments[0]) / moments[1]) ** 2)
        return replace(self, moments=moments, variance=variance), float(moved)


@pytree
class _Duplicated(_Prior):
    """For columns of which some are equal. The data see only the sum of a set's
    coefficients, whose prior variance is V = Σ vⱼ, and it is split last.

    Any member can carry the sum, which makes a mode for each. So the density is
    multiplied by v₁ / V, which leaves the first's mode, and each draw shuffles the
    members. As these shares add up to 1, that is the posterior again.

    The λ of later members follow the rest. Then come a standard normal for each member
    to split by, and one to shuffle by.
    """

    owners: np.ndarray
    """Each λ's effect."""
    members: np.ndarray
    """The λ of each set in turn."""
    places: np.ndarray
    """Each column's among the effects, followed by the members."""

    @classmethod
    def of(cls, prior: _Prior, owners: np.ndarray, firsts: np.ndarray) -> Self:
        columns = np.append(firsts, np.delete(np.arange(len(owners)), firsts))
        order = np.argsort(owners[columns], stable=True)
        members, places = order[np.bincount(owners)[np.sort(owners)] > 1], owners.copy()
        places[columns[members]] = len(firsts) + np.arange(len(members))
        return cls(
            **vars(prior), owners=owners[columns], members=members, places=places
        )

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """The first of a set of m has 1 / m of the mass. A member has two normals."""
        shares = np.log(np.bincount(self.owners)).sum()
        return super().log_mass(priors) + len(self.members) * np.log(2 * np.pi) - shares

    def unpack(self, free: Array, local: Array) -> Unpacked:
        count, sets = len(self.variance), gather(self.owners, self.members)
        sizes = [len(local) - 2 * len(sets), len(sets), len(sets)]
        local, noise, keys = split(local, sizes)
        later = np.tile([[0.0], [1.0]], len(self.owners) - count)
        found, precision = self._scales(local, xp.hstack([self.moments, later]))
        total, values = found.log_prior, found.values
        whole = segment_sum(1 / precision, self.owners, count)
        total = total - xp.log(precision[:count] * whole).sum(0)
        order = xp.argsort(sets[:, None] + xp.arctan(keys) / 4, 0)

        def shuffled(by_effect: Array, by_member: Array) -> Array:
            both = [by_effect[:count], xp.take_along_axis(by_member, order, 0)]
            return gather(xp.vstack(both), self.places)

        def report(effects: list[list[Array]]) -> dict[str, Array]:
            (sums,), variance = effects[0], 1 / gather(precision, self.members)
            parts = xp.sqrt(variance) * noise
            lack = (sums - segment_sum(parts, sets, count)) / whole
            parts = parts + variance * gather(lack, sets)
            return {"shrunk": self.unit * shuffled(sums, parts)}

        values["lambda"] = shuffled(
            values["lambda"], gather(values["lambda"], self.members)
        )
        total = total - 0.5 * (noise**2 + keys**2).sum(0)
        scales = (Scale.of_sd(xp.sqrt(whole)),)
        return found._replace(log_prior=total, scales=scales, report=report)


def _moments(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = weights @ grid
    return np.array([mean, np.sqrt((weights @ grid**2 - mean**2).clip(0.01))])
