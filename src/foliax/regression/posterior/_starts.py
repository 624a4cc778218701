"""Starts from which the Gaussian approximation may settle in another mode."""

from collections.abc import Iterator, Sequence

import numpy as np

from foliax.errors import InputError
from foliax.regression.blocks import Curves
from foliax.regression.model import Likelihood
from foliax.regression.posterior._approximation import Approximation, Hold
from foliax.regression.posterior._clusters import clustered_levels
from foliax.regression.posterior._fitting import fit, fork
from foliax.regression.posterior._fitting import start as begin
from foliax.regression.posterior._linearised import Linearised
from foliax.regression.posterior._submodels import find_submodels
from foliax.regression.posterior._subsets import NU, robust_fits, subset_steps
from foliax.regression.posterior._turns import turning_fits

RUNG = 3.0
"""The most that starts lie apart, on the log scale. A mode that a narrower basin hides
has a valley too shallow to hold a chain."""
MAX_SINGLES = 3
"""The sds of more columns of one factor, or more classes, are only varied together."""
MANY_ROWS = 1000
"""Doubling the dispersion of so many costs over 300 in log density."""
SPARE = 4
"""With so many rows for each parameter, the terms cannot take the place of noise."""
WEAK = 0.05
"""A prior with a smaller share of the precision cannot hold a coefficient back."""


def starts(
    mode: Sequence[Approximation], first: bool
) -> Iterator[Sequence[Approximation]]:
    """Each is a copy of the mode, changed. There are none if the posterior is provably
    log-concave: if the likelihood is, with no hyperparameter, and the priors are
    too."""
    if mode[0].expander.likelihoods[0].observation.prior_only:
        return
    if first:
        yield from _other_peaks(mode)
        several = mode[0].expander.parts
        yield from _by_response(mode) if several else _parts_of_the_rows(mode)
    for i, fitted in enumerate(mode):
        terms = fitted.submodel.terms.keys()
        copies = [
            j for j, each in enumerate(mode) if each.submodel.terms.keys() == terms
        ]
        together = copies if len(copies) > MAX_SINGLES else [i]
        for places, values in _rungs(fitted, first) if i == together[0] else ():
            start = fork(mode)
            for each in map(start.__getitem__, together):
                each.set_hyper(places, values)
                each.hold = Hold(2, places)
            yield start
        if first:
            yield from _prior_or_data(mode, i)


def _rungs(
    fitted: Approximation, first: bool
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Some hyperparameters, and values to start them at."""
    for number, places in fitted.constants.items() if first else ():
        observation = fitted.expander.likelihoods[number].observation
        plain = [p.name in observation.family.single_peaked for p in observation.fixed]
        for place in (
            ()
            if _dispersion_is_plain(fitted, number)
            else np.delete(places, np.flatnonzero(plain))
        ):
            for change in (-RUNG, RUNG):
                yield [place], fitted.hyper[[place]] + change
    for places, low, high in _ranges(fitted):
        count = int(np.ceil(np.max(high - low) / RUNG)) + 1
        for i, values in enumerate(np.linspace(low, high, count)):
            near = RUNG / (2 if 0 < i < count - 1 else 4)
            if np.abs(values - fitted.hyper[places]).max() > near:
                yield places, values


def _dispersion_is_plain(fitted: Approximation, number: int) -> bool:
    """Whether that likelihood's parameters can make no mode of their own.

    A lone dispersion can only where it lets the priors overrule the data: if the priors
    hold the coefficients, or are far from them, or the rows are few and the other
    hyperparameters could give way with it.
    """
    data, prior = fitted.expander.likelihoods[number], fitted.prior
    family, rows = data.observation.family, data.summary[1].sum()
    if (
        family.one_mode
        or len(family.parameters) > 1
        or not family.concave
        or (rows < MANY_ROWS and not _rest_is_firm(fitted, data, rows))
    ):
        return family.one_mode
    root = np.linalg.solve(fitted.basis, fitted.covariance_root)
    share = np.sum(root * (fitted.prior_precision @ root))
    gap = prior.centres - prior.values(fitted.coefficients)
    squares = fitted.prior_gradient @ np.linalg.solve(prior.values(fitted.basis), gap)
    return bool(share < WEAK and squares < rows / 10)


def _rest_is_firm(fitted: Approximation, data: Likelihood, rows: float) -> bool:
    """Whether the model is linear with rows to spare, and the priors prefer each other
    hyperparameter as it is to a rung lower. One that wants a small sd can get it by
    leaving the groups' differences to the dispersion."""
    size = len(fitted.coefficients) + len(fitted.effects)
    if not data.observation.plain or data.correlated or rows < SPARE * size:
        return False
    count, dispersions = len(fitted.hyper), np.hstack(list(fitted.constants.values()))
    steps = np.delete(np.eye(count, count + 1, 1), dispersions + 1, axis=1)
    points = fitted.hyper[:, None] - RUNG * steps
    own = sum(e.log_prior for e in fitted.hyperparameters.unpack(points).values())
    return bool(np.argmax(own) == 0)


def _ranges(
    fitted: Approximation,
) -> Iterator[tuple[list[int], np.ndarray, np.ndarray]]:
    """For the log sds of each term: from where all its effects are shrunk to nothing,
    to where none is. An effect with information w is half shrunk at an sd of 1 / √w.

    Under a penalty, the roughest directions may need e¹⁰ times the ordinary sd.
    """
    for number, term in fitted.submodel.terms.items():
        places = fitted.hyperparameters.places[number]
        pairs = list(zip(places, term.hyperparameters, strict=True))
        if spans := {place: each.span for place, each in pairs if each.span}:
            yield list(spans), *np.transpose(list(spans.values()))
        sds = {place: each for place, each in pairs if each.column is not None}
        if not sds:
            continue
        information = fitted.moments((number, 0)).information
        own = np.array(
            [information[:, each.column, each.column] for each in sds.values()]
        )
        least, most = np.quantile(own, [0.05, 1], 1, method="lower").clip(1e-300)
        ordinary = np.array([each.start + np.log(2) for each in sds.values()])
        penalised = term.effects[0].penalty or isinstance(term.effects[0], Curves)
        highest = ordinary + (10 if penalised else 1.5)
        low = np.minimum(-np.log(most) / 2, ordinary) - 1
        high = np.clip(0.5 - np.log(least) / 2, ordinary, highest)
        yield list(sds), low, high
        for j, place in enumerate(sds if 1 < len(sds) <= MAX_SINGLES else ()):
            yield [place], low[[j]], high[[j]]


def _other_peaks(mode: Sequence[Approximation]) -> Iterator[Sequence[Approximation]]:
    """Those that a nonlinear model's pilot found."""
    for number, data in enumerate(mode[0].expander.likelihoods):
        for peak in data.starts[1:]:
            start = fork(mode)
            for each in start:
                if isinstance(each, Linearised):
                    each.start_at(number, peak)
            yield start


def _parts_of_the_rows(
    mode: Sequence[Approximation],
) -> Iterator[Sequence[Approximation]]:
    """The mean fitted to some rows, with the rest left to the tails, or to a larger
    dispersion where that has a formula."""
    mean = mode[0]
    if not len(mean.coefficients) or mean.submodel.composed:
        return
    names = [
        parameter.name for parameter in mean.expander.likelihoods[0].observation.fixed
    ]
    fits = [(change, {"sigma": sd, "nu": 2 * NU}) for change, sd in robust_fits(mean)]
    for change, values in fits + [
        (c, {}) for c in subset_steps(mean) + turning_fits(mean)
    ]:
        start = fork(mode)
        start[0].set_coefficients(mean.coefficients + change, narrowing=100)
        for name in values.keys() & names:
            start[0].set_hyper(
                mean.constants[0][[names.index(name)]], np.log(values[name])
            )
        start[0].hold = Hold(4, coefficients=True)
        yield start


def _by_response(mode: Sequence[Approximation]) -> Iterator[Sequence[Approximation]]:
    """`_parts_of_the_rows` for each of several responses, found as if it were alone."""
    for name, part in mode[0].expander.parts.items():
        if not part.likelihoods[0].observation.can_discount_rows:
            continue
        fit(alone := begin(part, find_submodels(part)))
        _check_switches(name, alone, mode)
        i = next(i for i, each in enumerate(mode) if name in each.submodel.predictors)
        submodel = mode[i].submodel
        columns = submodel.columns[list(submodel.predictors).index(name)]
        places = _named_constants(mode[i])
        for own, *_ in _parts_of_the_rows(alone):
            start, coefficients = fork(mode), mode[i].coefficients.copy()
            coefficients[columns] = own.coefficients[own.submodel.columns[0]]
            start[i].set_coefficients(coefficients, narrowing=100)
            for key, place in _named_constants(own).items():
                joint = places.get(f"{name}_{key}", places.get(key))
                start[i].set_hyper([joint], own.hyper[[place]])
            start[i].hold = own.hold
            yield start


def _check_switches(
    name: str, alone: Sequence[Approximation], mode: Sequence[Approximation]
) -> None:
    """Only the first response gets switches, and only if its likelihood is its own."""
    first = mode[0].expander.likelihoods[0]
    switched = first.predictors[0] == name and first.observation.family.student_t
    if not switched and clustered_levels(fork(alone)):
        raise InputError(
            f"In some groups the rows of {name!r} fall into separate clusters, any of "
            "which a t could follow. foliax weighs those modes only for the first "
            f"response, without rescor. List {name!r} first, or fit it on its own."
        )


def _named_constants(fitted: Approximation) -> dict[str, int]:
    """The places of the families' parameters, by the names of their priors."""
    found, likelihoods = {}, fitted.expander.likelihoods
    for number, places in fitted.constants.items():
        names = fitted.submodel.terms[likelihoods[number].constants or 0].priors
        found |= dict(zip(names, places, strict=False))
    return found


def _prior_or_data(
    mode: Sequence[Approximation], i: int
) -> Iterator[Sequence[Approximation]]:
    """A heavy-tailed prior that conflicts with the data either gives way or wins.

    With scale s its slope is at most about 1 / s. So it can win only where the
    likelihood's slope at its centre, distance / sd², is not far above that.
    """
    fitted, prior = mode[i], mode[i].prior
    if np.isnan(prior.heavy).all():
        return
    sds = np.linalg.norm(prior.values(fitted.covariance_root), axis=1)
    distances = np.abs(prior.values(fitted.coefficients) - prior.centres)
    holding = sds**2 > WEAK * prior.heavy**2
    winning = (distances > 2 * sds) & (distances * prior.heavy < 3 * sds**2)
    for which, power in ((holding, 1e-6), (winning, 1e6)):
        if which.any():
            start = fork(mode)
            start[i].hold = Hold(3, prior_power=np.where(which, power, 1))
            yield start
