"""The true values of variables in `mi()` and `me()`, in rows that were not fitted.

They are drawn from the variable's own model, given any measurement of them.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, prefixed
from foliax.inference import trace_name
from foliax.regression.analysis._draws import Draws, stream
from foliax.regression.analysis._linear import LinearPredictors
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._table import Table
from foliax.regression.design import Design
from foliax.regression.design._latent import departures, with_departures
from foliax.regression.families import Distribution, ObservationModel
from foliax.regression.families._gaussian import Gaussian
from foliax.regression.formula._latent import LATENT
from foliax.regression.formula._response import read_left
from foliax.regression.formula._syntax import parse
from foliax.regression.terms import vocabulary
from foliax.regression.terms._latent import Departures, true_values

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def with_imputed(fit: "Fit", design: Design, data: Any, groups: bool) -> Design:
    """The design of new `data`, able to draw its unknown values."""
    models = dict(design.measured)
    gaussian = ObservationModel(Gaussian("identity"))
    drawn_in: dict[str, set[int]] = {}

    def measured(term: Departures) -> Departures:
        def impute(draws: Any) -> np.ndarray:
            own = with_departures(models[term.name], measured)
            rows = np.flatnonzero(term.index >= 0)
            return _draw(gaussian, own, rows, draws.draws.within(term.name), draws.seed)

        return replace(term, impute=impute)

    def modelled(term: Departures) -> Departures:
        model, table = getattr(fit, "_whole")[term.name], Table.of(data)  # noqa: B009
        error = read_left(parse(model.formula, vocabulary()).left).noise
        noisy = error is not None and set(error.columns()) <= set(table.names)
        rows = np.flatnonzero((term.index >= 0) | noisy)
        if not len(rows):
            return term
        wanted = np.zeros(len(table.column(term.name).series), bool)
        wanted[rows if design.positions is None else design.positions[rows]] = True
        with prefixed(f"To impute {term.name}: "):
            own = model._design(table.within(wanted), groups=groups, response=noisy)
        own = with_departures(own, partial(shared, rows))

        def impute(draws: Any) -> np.ndarray:
            some, every = Draws(model.trace, draws.draws.count), np.arange(len(rows))
            return _draw(model._recipe.observation, own, every, some, draws.seed)

        return replace(term.within(rows), impute=impute)

    def shared(rows: np.ndarray, term: Departures) -> Departures:
        """A variable that both formulas read has one true value in each row."""
        for outer in (modelled(e) for e in departures(design) if e.name == term.name):
            return replace(term, index=outer.index[rows], impute=outer.impute)
        gaps = set(rows[term.index >= 0].tolist())
        if (other := drawn_in.setdefault(term.name, gaps)) != gaps and other & gaps:
            raise InputError(  # The same rows would get the same random numbers.
                f"Several predictors with gaps rest on {term.name!r}, which has gaps "
                "too. Give its values, or predict the rows one by one."
            )
        return term

    return with_departures(design, measured if models else modelled)


def draw_prior_values(fit: Any) -> None:
    """Write a response's true values into prior draws, which have no likelihood to give
    them one: each comes from its model. One may read another, so there is a round for
    each."""
    parts = fit._scored_parts() or [fit]
    parts = [
        e for e in parts if e._recipe.response in e._recipe.learned.get(LATENT, ())
    ]
    for part in parts * len(parts):
        design, name = part._training, part._recipe.response
        if len(rows := np.flatnonzero(design.response.noise)):
            alone = replace(design, response=replace(design.response, noise=None))
            seed, draws = fit.trace["posterior"].attrs["seed"], Draws(part.trace, None)
            found = _draw(part._recipe.observation, alone, rows, draws, seed)
            variable = true_values(name, design.learned[LATENT][name]["errors"])
            own = fit.trace["posterior"][trace_name(variable)].values
            own[...] = found.T.reshape(own.shape)


def _draw(
    observation: ObservationModel,
    design: Design,
    rows: np.ndarray,
    draws: Draws,
    seed: int,
) -> np.ndarray:
    """A draw x from the model alone becomes one given the measurement m, which has the
    error e, as x + (m − x − e · z) · σ² / (σ² + e²), for a standard normal z."""
    name, response = design.response.name, design.response.take(rows)
    what = f"{draws.count:,} draws of {len(rows):,} true values of {name!r}"
    check_numbers(4 * len(rows) * draws.count, what)
    random = stream(seed, "true values", name)
    linear = LinearPredictors(design, draws, seed, None)(rows)
    constants = {each: draws.last(each) for each in observation.constants}
    model = Distribution(observation, linear, constants, response)
    found = model.draw(random, response)
    if response.noise is None or np.isinf(response.noise).all():
        return found
    errors, variance = response.noise[:, None], model.parameter("sigma") ** 2
    gap = response.values[:, None] - found
    gap = gap - np.nan_to_num(errors, posinf=0) * random.standard_normal(gap.shape)
    return found + gap * variance / (variance + errors**2)


def with_errors(
    observation: ObservationModel,
    values: dict[str, np.ndarray],
    noise: np.ndarray,
    draws: Draws,
) -> ObservationModel:
    """The model of a Gaussian response's measurements, whose variance is σ² + e². That
    goes into the `values` of its predictors."""
    if not (errors := np.nan_to_num(noise, posinf=0)[:, None]).any():
        return observation
    log_sigma = values["sigma"] if observation.varying else np.log(draws.last("sigma"))
    values["sigma"] = np.log(np.hypot(np.exp(log_sigma), errors))
    return replace(observation, varying=("sigma",))


def filled(design: Design) -> pd.DataFrame:
    """Its table, with the gaps filled as in its columns."""
    centres = design.learned.get(LATENT, {})
    gaps = {k: v["centre"] for k, v in centres.items() if "centre" in v}
    return design.table.fillna(gaps) if gaps else design.table


def holding(design: Design, base: Design | None, but: str | None = None) -> Design:
    """With the departures from the recorded values that `base` has in the same rows.
    Without a base, and for a variable in the column `but`, the values count as true."""
    held = {} if base is None else {each.helper: each for each in departures(base)}

    def change(term: Departures) -> Departures:
        if term.helper in held and but not in term.reads:
            return held[term.helper]
        return term.within(np.zeros(0, int))

    return with_departures(replace(design, measured={}), change)
