"""From a fitted Gaussian approximation to the coordinates that it suggests."""

from typing import Any

import numpy as np
from scipy import linalg

from foliax.regression.blocks import Conditional, CurvesBlock, Factored, SparseBlock
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._bounds import Squeeze
from foliax.regression.posterior._crossed import find_crossed
from foliax.regression.posterior._main_effects import find_followers
from foliax.regression.posterior._reparameterisation import (
    CoefficientMap,
    Reparameterisation,
)

DRAG = 1.35
"""A sparse basis is conjugate only at the reference. So its field's hyperparameters
drag the noise along, and a quarter turn needs so much more width to carry them across
their posterior. That nearly doubles their ESS, and costs no acceptance."""
NEVER = 100.0
"""A knee so far off has no effect."""


def make_map(
    fitted: Approximation, crossed: bool = True, unbounded: Any = False
) -> tuple[Reparameterisation, np.ndarray]:
    """Also its basis for the coefficients of the rows' matrix. `crossed` widens the
    directions in which factors offset one another. The caller is to keep the bounds of
    the coefficients that are marked `unbounded`."""
    prior, structure, submodel = fitted.prior, fitted.structure, fitted.submodel
    early = structure.spans[: structure.early]
    ((precision, follow),) = fitted.system.conditionals([structure.early_size])
    prior_share, turn = linalg.eigh(fitted.prior_precision, precision)
    basis = prior.values(fitted.basis @ turn)
    reference = prior.values(fitted.coefficients)
    sizes = [len(each.priors) for each in submodel.coefficients.values()]
    firsts = [
        first for first in np.cumsum([0, *sizes[:-1]]).tolist() if first < len(basis)
    ]
    unit = np.eye(len(basis))
    bounds = np.where(np.c_[np.atleast_1d(unbounded)], [-np.inf, np.inf], prior.bounds)
    solved = _right_inverse(basis) @ np.column_stack([reference, unit[:, firsts]])
    coefficients = CoefficientMap(
        reference=reference[:, None],
        basis=basis,
        data_share=(1 - prior_share).clip(1e-12, 1)[:, None],
        data_gradient=-(fitted.prior_gradient @ turn)[:, None],
        cross=-turn.T @ precision @ follow,
        squeeze=Squeeze.of(bounds, np.linalg.norm(basis, axis=1)),
        follow=_right_inverse(basis[np.isfinite(bounds).any(1)]),
        origin=solved[:, :1],
        intercepts={first: solved[:, [i]] for i, first in enumerate(firsts, 1)},
    )
    root = np.linalg.cholesky(np.linalg.inv(fitted.hyper_precision))
    rows = not fitted.expander.likelihoods[0].observation.prior_only
    if rows and any(isinstance(b, CurvesBlock | SparseBlock) for b in fitted.blocks):
        for places in fitted.constants.values():  # A process may fit nearly every row.
            root[places[0]] /= max(1 - fitted.mean_leverage, 0.1)
    blocks, sds = fitted.conditionals(turn), np.linalg.norm(root, axis=1)
    found = Reparameterisation(
        hyperparameters=fitted.hyperparameters,
        reference=fitted.hyper[:, None],
        root=_widening(fitted, blocks) * root,
        knees=_knees(fitted, sds),
        squeeze=Squeeze.of(fitted.bounds, sds),
        powers=_powers(fitted),
        floors=_floors(fitted),
        dense_local=tuple(term.local[1] for term in submodel.terms.values()),
        coefficients=coefficients,
        blocks=tuple(blocks),
        crossed=find_crossed(fitted, blocks) if crossed else None,
        followers=find_followers(fitted, turn),
        centres=tuple(fitted.effects[span, None] for span in early),
    )
    return found, fitted.basis @ turn


def _widening(fitted: Approximation, blocks: list[Conditional]) -> np.ndarray:
    factors, places = np.ones((len(fitted.hyper), 1)), fitted.hyperparameters.places
    for block in blocks:
        if isinstance(block, Factored):
            factors[places[block.key[0]]] = DRAG
    return factors


def _powers(fitted: Approximation) -> np.ndarray:
    """Several predictors have no common multiplier, and do without."""
    powers = np.zeros(len(fitted.hyper))
    for number, places in fitted.constants.items() if len(fitted.slots) == 1 else ():
        observation = fitted.expander.likelihoods[number].observation
        family, auxiliary = observation.family, fitted.expander.auxiliary(number)
        pairs = zip(
            family.parameters,
            family.precision_powers(fitted.expander.etas[fitted.slots[0]], auxiliary),
            strict=True,
        )
        own = [power for parameter, power in pairs if parameter in observation.fixed]
        powers[places] = np.mean(fitted.across.gather(own), axis=0)
    return powers


def _floors(fitted: Approximation) -> np.ndarray | None:
    """Where σ blurs an edge, a predictor's variance s² is in proportion to σ only while
    σ is above s. Below that, the few rows on the edge hold it however sharp that is."""
    family = fitted.expander.likelihoods[0].observation.family
    if not (family.sharpens and 0 in fitted.constants):
        return None
    floors, place = np.full((len(fitted.hyper), 1), -NEVER), fitted.constants[0][0]
    variance = np.mean(fitted.across.gather(np.mean(fitted.spread**2)))
    width = np.sqrt(np.exp(2 * fitted.hyper[place]) + variance)
    floors[place] = np.log(variance / width)
    return floors


def _knees(fitted: Approximation, sds: np.ndarray) -> np.ndarray:
    """How far from the reference each hyperparameter's likelihood levels off.

    A variance is lost in noise once it is below its own standard error. If a group's
    sd is within a few of those of zero, much of the posterior lies on the level part,
    and the knee comes closer.
    """
    knees = []
    for each, at, sd in zip(fitted.submodel.described, fitted.hyper, sds, strict=True):
        reach = 1 - np.log(2 * sd) / 2
        if each.bounds[0] == each.bounds[1]:
            knees.append((-NEVER, NEVER))
        elif each.plateau == "both":
            knees.append((min(-at, 0) - 2, max(-at, 0) + 2))
        elif each.plateau == "group":
            plateau = np.exp(-1 / (8 * sd**2))  # Its height, over the peak's.
            knees.append((min(4 * plateau, 1) - reach, NEVER))
        else:
            low, high = (
                reach if each.plateau == end else NEVER for end in ("low", "high")
            )
            knees.append((-low, high))
    return np.reshape(knees, (-1, 2)).T[..., None]


def _right_inverse(matrix: np.ndarray) -> np.ndarray:
    """The pseudo-inverse of a wide matrix of full rank, whatever its rows' scales."""
    q, r = np.linalg.qr(matrix.T)
    return linalg.solve_triangular(r, q.T).T
