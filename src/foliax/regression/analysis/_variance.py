"""How the variance of a response divides among its terms and its residuals."""

from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._linear import LinearPredictors, TermDraws
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._summary import estimates, summary_columns
from foliax.regression.design import Design
from foliax.regression.terms._composite import composites

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

HUGE = 1e150
"""Stands for the infinite variance of a t with ν ≤ 2, which then has the whole."""


def variance_shares(
    fit: "Fit", population: bool = False, prob: float = 0.95, draws: int | None = None
) -> pd.DataFrame:
    """Each group term's share of the variance on the link's scale, and the residuals'.

    For `(1 | g)` it is the intraclass correlation, τ² / (τ² + σ²), and with known
    standard errors it is I². A term with slopes has the variance zᵀΣz, averaged over
    the rows (Johnson 2014). A field has that of its values in the rows. Under a link,
    σ² is the family's latent variance, such as π² / 3 for the logit (Nakagawa, Johnson
    and Schielzeth 2017).

    Args:
        population: Also count the variance of the population terms and the smooths.
        prob: The interval's probability.
        draws: As for `slopes`.

    Returns:
        A table of `mean`, `sd` and an interval. Each draw's shares add up to 1.
    """
    summary_columns(prob)
    fit._require_all_rows("variance_shares()")
    observation = fit._recipe.observation
    if not observation.family.link_variance or (
        set(observation.family.relative) & set(observation.varying)
    ):
        raise InputError(
            f"This {fit.family} model has no residual variance on the scale of its "
            "link, so its variance has no shares. summary() has the groups' sds."
        )
    parts = fit._tables
    most = Draws.enough(fit.trace, draws, len(parts[0]._training.rows)).count
    every = [
        _variances(each, Draws(each.trace, max(most // len(parts), 1)), population)
        for each in parts
    ]
    values = np.hstack([list(each.values()) for each in every]).clip(max=HUGE)
    index = pd.Index(list(every[0]), name="source")
    return estimates(fit, values / values.sum(0), index, prob, "Share of the variance")


def _variances(fit: "Fit", draws: Draws, population: bool) -> dict[str, np.ndarray]:
    design = fit._training
    weights = design.weights / design.weights.sum()
    shaped = (e for e in design.effects if e.section == "population")
    if composites(design.effects) or any(hasattr(each, "group") for each in shaped):
        raise InputError(
            "The variance has no shares in a model with a nonlinear formula, mi(), "
            "me(), or a mo() that varies by a group."
        )
    found, common = {}, []
    for term in design.effects:
        if term.section == "groups":
            own: Any = term
            # A factor may have several terms, and the name of another source.
            name = term.name + " (groups)" * (term.name in ("population", "residual"))
            variance = own.variance(TermDraws(draws, None), "mu", weights)
            found[name] = found.get(name, 0) + variance
        elif term.section == "fields" or getattr(term, "latent", False):
            found[term.name] = _over_rows(design, [term], False, draws, weights)
        elif term.section != "residuals":
            common.append(term)
    if population:
        found = {"population": _over_rows(design, common, True, draws, weights)} | found
    if not found:
        raise InputError("The model has no group term or field. Use r2().")
    return found | {"residual": _residual(fit, draws, weights)}


def _over_rows(
    design: Design, terms: list[Any], fixed: bool, draws: Draws, weights: np.ndarray
) -> np.ndarray:
    """The variance of what these terms add, with the population's if `fixed`."""
    own = design.population
    own = own if fixed else replace(own, terms=(), matrix=own.matrix[:, :0])
    design = replace(
        design,
        population=own,
        effects=tuple(terms),
        offset=np.zeros(len(weights)),
        others={},
    )
    linear = LinearPredictors(design, draws, 0, None)
    centre = linear(np.zeros(1, int))["mu"]

    def sums(rows: np.ndarray) -> np.ndarray:
        values = linear(rows)["mu"] - centre
        return np.array([weights[rows] @ values, weights[rows] @ values**2])

    mean, square = reduce(np.add, in_chunks(sums, np.arange(len(weights)), draws.count))
    return (square - mean**2).clip(0)


def _residual(fit: "Fit", draws: Draws, weights: np.ndarray) -> np.ndarray:
    """Averaged over the rows, if the family's parameters differ among them."""
    design, observation = fit._training, fit._recipe.observation
    family, found = observation.family, Predictions(fit._recipe, design, draws, 0)

    def at(rows: np.ndarray) -> np.ndarray:
        own = found.distribution(rows)
        values = {p.name: own.parameter(p.name) for p in family.parameters}
        each = family.link_variance(design.response, design.weights, values)
        return np.broadcast_to(each, (len(rows), draws.count)).clip(max=HUGE)

    if not observation.varying:
        return at(np.zeros(1, int))[0]
    every = np.flatnonzero(weights)
    return reduce(np.add, in_chunks(lambda r: weights[r] @ at(r), every, found.width))
