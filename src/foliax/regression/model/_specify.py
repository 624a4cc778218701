"""From a design, a family and the user's priors to a `Regression`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from foliax._process import one_blas_thread
from foliax.errors import InputError
from foliax.priors import Prior
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.families import LINKS, Family, ObservationModel, choose_family
from foliax.regression.model._choices import Choices, check_limits
from foliax.regression.model._compose import composed
from foliax.regression.model._correlated import correlate, has_residuals
from foliax.regression.model._fixed import as_offsets, find_fixed
from foliax.regression.model._location import locate
from foliax.regression.model._merging import reduce_rows
from foliax.regression.model._nonlinear import has_level, parameter_outcomes, with_pilot
from foliax.regression.model._parameter_scales import Scale
from foliax.regression.model._propriety import check_proper
from foliax.regression.model._regression import (
    Likelihood,
    Predicted,
    Regression,
    Rows,
    loadings_of,
)
from foliax.regression.model._true_values import gaps_constant, true_value_terms
from foliax.regression.terms import Context, Design, ModelTerm, prefix_of


@one_blas_thread()  # pyright: ignore[reportCallIssue]
def specify(
    design: Design,
    family: str | Family,
    link: str | None,
    priors: Mapping[str, Prior | str] | None,
    *,
    centred: bool,
    centred_slopes: bool,
    across: AllReduce = ALONE,
    constants_as_offsets: bool = True,
) -> Regression:
    """The last argument is as in `Choices`, and the three before as in a `Context`."""
    given = getattr(family, "name", family), link, priors, centred
    across.agree("their family, link, priors or centring", given)
    choices = Choices(priors, exact_names(design), (), constants_as_offsets)
    regression, _, y = specify_response(
        design,
        family,
        link,
        choices,
        centred=centred,
        centred_slopes=centred_slopes,
        across=across,
    )
    first = regression
    if design.measured:
        from foliax.regression.model._measured import with_measured  # It calls this.

        regression = with_measured(regression, design, choices, centred)
    choices.check_all_used()
    check_proper(first, y)
    return replace(
        regression, likelihoods=tuple(map(reduce_rows, regression.likelihoods))
    )


def exact_names(design: Design) -> Iterator[str]:
    """Of the population's terms and columns."""
    for name, predictor in design.predictors.items():
        for term in predictor.terms:
            yield from (prefix_of(name) + n for n in (term.name, *term.column_names))


def specify_response(
    design: Design,
    family: str | Family,
    link: str | None,
    choices: Choices,
    *,
    centred: bool,
    centred_slopes: bool,
    across: AllReduce,
) -> tuple[Regression, dict[str, Context], np.ndarray]:
    """The regression with its rows unmerged, its contexts, and those rows' response."""
    observation = choose_family(family, link, design.in_full, across)
    options = {"centred": centred, "centred_slopes": centred_slopes, "across": across}
    return with_pilot(
        design,
        observation,
        partial(_specify_at, observation=observation, choices=choices, **options),
    )


def _specify_at(
    design: Design,
    scales: Mapping[str, Scale],
    *,
    observation: ObservationModel,
    choices: Choices,
    centred: bool,
    centred_slopes: bool,
    across: AllReduce,
) -> tuple[Regression, dict[str, Context], np.ndarray]:
    """With those `scales` for any nonlinear parameters."""
    observed = observation.observe(design.response)
    weight = design.weights * observed.exposure
    if not (used := weight > 0).any():
        raise InputError("No row has both a trial and a weight above 0.")

    full = design.in_full
    exposed = weight if full is design else full.weights * observed.exposure
    fixed = find_fixed(design, choices, observation.family.intercept_as)
    moved = as_offsets(full, fixed, centred, across)
    contexts = {
        name: Context(
            **fields,
            pick=choices.under(prefix_of(name)),
            weights=(full.weights, exposed),
            across=across,
            intercept=has_level(design.predictors[name]),
            fixed=fixed[name].keys(),
            intercept_fixed=name not in scales
            and design.predictors[name].population.intercept
            and 0 in fixed[name],
            centred=centred,
            centred_slopes=centred and centred_slopes,
        )
        for name, fields in chain(
            _outcomes(observation, moved, exposed, observed.y, across),
            parameter_outcomes(scales),
        )
    }
    terms = [term.specify(contexts) for term in design.all_terms]
    constants = observation.family.constants(
        observation.fixed, design.response, contexts["mu"], terms[0].coefficients.priors
    )
    terms[1:1] = [constants] if constants else []
    observation = observation.under(constants.priors if constants else {})
    check_limits(terms)
    terms += true_value_terms(
        design, observation, contexts["mu"].spread, across, choices.prefix
    )
    repeats, constant = design.weights, 0.0
    if (noise := design.response.noise) is not None:  # Its model must reach any gaps.
        weight, repeats = (np.where(noise > 0, 1.0, w) for w in (weight, repeats))
        used, constant = weight > 0, gaps_constant(design, contexts["mu"].spread)
    constant += float(repeats @ np.where(used, observed.constant, 0))

    rows = {name: _rows(name, design, terms) for name in contexts}
    rows["mu"] = rows["mu"]._replace(offset=rows["mu"].offset - observed.origin)
    likelihood = Likelihood(
        observation=observation,
        predictors=observation.predictors,
        constants=1 if constants else None,
        rows=rows,
        statistic=observed.statistic,
        weight=weight,
        summary=observation.family.summarise(observed.value[used], weight[used]),
        constant=constant,
    )
    likelihood = composed(likelihood, design, terms)
    likelihood = replace(likelihood, correlated=correlate(design, observation, terms))
    likelihood = likelihood if used.all() else likelihood.take(np.flatnonzero(used))
    response, notes = design.response, (note for each in terms for note in each.notes)
    axis = {f"{response.name}_reduced_dim": (response.labels or ())[1:]}
    at = {k: Predicted(c.link, c.start[0], c.spread) for k, c in contexts.items()}
    regression = Regression(
        formula=design.formula,
        likelihoods=(likelihood,),
        predictors=at,
        terms=dict(enumerate(map(_without_rows, terms))),
        axis=axis if observation.family.copies else {},
        across=across,
        row_count=across.total(len(design.rows)),
        given=frozenset(choices.changed),
        notes=(*design.notes, *dict.fromkeys(notes)),
    )
    regression.check_names()
    return regression, contexts, observed.y[used]


def _outcomes(
    observation: ObservationModel,
    design: Design,
    weight: np.ndarray,
    y: np.ndarray,
    across: AllReduce,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """What the response says of each predictor, before any term is fitted."""
    family, response = observation.family, design.response
    start, location = design.located or locate(observation, design, weight, y, across)
    mean = {"link": family.scale, "start": start, "location": location}
    events = family.events(response, None)
    mean["has_residuals"] = has_residuals(observation)
    yield "mu", mean | {"events": events, "intercept_as": family.intercept_as}
    starts = family.start(start[1])
    for (name, link, _), value in zip(family.parameters, starts, strict=True):
        if other := design.others.get(name):
            at = float(LINKS[link](value) - across.average(other.offset, weight)), 1.0
            events = family.events(response, name)
            own = {"link": link, "events": events, "relative": name in family.relative}
            yield name, own | {"start": at, "location": at}


def _rows(name: str, design: Design, terms: list[ModelTerm]) -> Rows:
    loadings = loadings_of(terms, name)
    (own,) = (t.coefficients for t in terms if t.coefficients and t.name == name)
    return Rows(own.matrix, design.predictors[name].offset + own.offset, *loadings)


def _without_rows(term: ModelTerm) -> ModelTerm:
    own = term.coefficients and term.coefficients._replace(matrix=None, offset=None)
    return replace(term, loadings={}, coefficients=own)
