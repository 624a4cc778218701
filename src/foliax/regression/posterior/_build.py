"""From a regression to the problem that the engine samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import jax
import numpy as np

from foliax import inference
from foliax._devices import mesh
from foliax.errors import InputError
from foliax.inference import Problem
from foliax.regression.blocks import Curves, in_one_shape
from foliax.regression.data import ALONE
from foliax.regression.data._chunks import rounded, window
from foliax.regression.families._multivariate import sigma_of
from foliax.regression.model import Likelihood, Regression
from foliax.regression.posterior._approximation import Approximation, start
from foliax.regression.posterior._bounds import restricted
from foliax.regression.posterior._clusters import Clustered
from foliax.regression.posterior._collapse import (
    collapse,
    collapsed_work,
    search_region,
)
from foliax.regression.posterior._copies import stack_prior, stack_rows, stackable
from foliax.regression.posterior._correlated import correlated_problem
from foliax.regression.posterior._drift import Drifting, follow_drift
from foliax.regression.posterior._level_fit import level_effects
from foliax.regression.posterior._make_map import make_map
from foliax.regression.posterior._prior import Prior
from foliax.regression.posterior._reparameterisation import Coordinates
from foliax.regression.posterior._row_effects import (
    ROW_WORK,
    row_term,
    with_row_effects,
)
from foliax.regression.posterior._sandwich import calibrated
from foliax.regression.posterior._search import find_modes
from foliax.regression.posterior._shape_fit import shaped_starts
from foliax.regression.posterior._shaped import Shapes
from foliax.regression.posterior._shaped_columns import plain_shapes, sheared_shapes
from foliax.regression.posterior._structure import has_large_field, has_sparse_field
from foliax.regression.posterior._submodels import Submodel, find_submodels
from foliax.regression.posterior._switches import in_blocks, with_switches
from foliax.regression.posterior._target import Posterior, TiledLikelihood
from foliax.regression.posterior._tiles import (
    LONGEST,
    MAX_UNCOMPILED_ROWS,
    Cutting,
    single_precision,
)
from foliax.regression.posterior._true_values import true_values_last
from foliax.regression.posterior._weigh import probe, weigh
from foliax.regression.terms._collinearity import listed

LARGE_BASIS = 10_000
"""Past so many numbers, products with bases cost enough to be made in float32."""
MANY_HYPERPARAMETERS = 16
"""Each is a little skewed, and with more an independence move is seldom accepted."""
MAX_UNCOMPILED_WORK = 1e5
"""Of placing one chain. With more, NumPy loses more time over ten thousand points than
compiling takes, which is about a second."""


class _Mapped(NamedTuple):
    """One submodel's coordinates about one mode."""

    coordinates: Coordinates
    turn: np.ndarray
    """Their basis for the coefficients of the rows' matrices."""
    base: np.ndarray
    """The predictors at the reference, without effects."""
    work: float = 0.0
    """Of placing one chain, beyond the usual."""
    shapes: Shapes | None = None


def build_problem(
    regression: Regression, prior_only: bool = False, split: bool = False
) -> Problem:
    """`split` deals the rows out over all devices. Needs float64."""
    regression = _padded(_prior_alone(regression) if prior_only else regression)
    regression = calibrated(regression)
    submodels, data = find_submodels(regression), regression.likelihoods[0]
    cuttings = [
        Cutting.choose(e, split, regression.across) for e in regression.likelihoods
    ]
    assemble = partial(_assemble, regression, submodels, cuttings)
    count = sum(len(each.described) for each in submodels)
    many = count > MANY_HYPERPARAMETERS
    if any(each.correlated for each in regression.likelihoods):

        def exact(mode: Sequence[tuple]) -> Problem:
            problem = assemble([_Mapped(*each) for each in mode], False)
            # Residuals' correlations rest on many rows, and so are hardly skewed.
            return replace(problem, needs_gradients=count > 2 * MANY_HYPERPARAMETERS)

        return correlated_problem(regression, exact)
    first = start(regression, submodels)
    shaped = any(map(plain_shapes, submodels))
    if len(first) == 1 and not shaped and (work := collapsed_work(first[0])):
        collapsed, turn = collapse(first[0])
        problem = assemble([_Mapped(collapsed, turn, first[0].base, work)], False)
        return _with_mixture(problem, search_region(collapsed, first[0]))

    usual = shaped or any(map(restricted, submodels))
    number = None if usual else row_term(regression, submodels)
    if number is not None:
        first = start(regression, [submodels[0].without(number)])

    drift = None if shaped else follow_drift(first)

    def about(
        mode: Sequence[Approximation], clustered: list[Clustered]
    ) -> list[_Mapped]:
        if lone and (levels := level_effects(regression, mode[0])):
            return [_Mapped(*levels)]
        maps = list(map(make_map, mode))
        found = [_Mapped(*own, each.base) for own, each in zip(maps, mode, strict=True)]
        for i, (fitted, whole) in enumerate(zip(mode, submodels, strict=True)):
            if plain_shapes(whole):  # The rows have equal steps, unlike the reference.
                found[i] = found[i]._replace(
                    base=whole.rows.offset + whole.rows.matrix @ fitted.coefficients,
                    shapes=sheared_shapes(fitted, whole, found[i].turn),
                )
        for i, last in enumerate(map(true_values_last, mode)):
            found[i] = _Mapped(*last) if last and not shaped else found[i]
        if drift:
            drifting = Drifting.of(maps[0][0], drift, mode[0])
            found[0] = _Mapped(drifting, maps[0][1], mode[0].base)
        elif clustered:
            found[0] = found[0]._replace(
                coordinates=with_switches(*maps[0], mode[0], clustered)
            )
        elif number is not None:
            whole = with_row_effects(*maps[0], mode[0], submodels[0], number)
            found[0] = found[0]._replace(
                coordinates=whole, work=ROW_WORK * len(data.weight)
            )
        return found

    arms = shaped_starts(regression, submodels) if shaped else [first]
    fits, clustered = zip(*chain(*map(find_modes, arms)), strict=True)
    narrow = regression.across.every(
        number is None
        and not any(each.whole for each in cuttings)
        and all(map(_fits_float32, regression.likelihoods))
        and all(_harmless(each) for mode in fits for each in mode)
    )
    clustered, blocks = in_blocks(clustered)
    lone = not usual and number is None and len(fits) == 1 and not clustered[0]
    modes = list(map(about, fits, clustered))
    if len(modes) > 1 and any(map(has_sparse_field, submodels)):
        modes = in_one_shape(modes)
    del first, arms, fits  # They hold several numbers a row.
    switches = blocks, len(clustered[0]) // max(blocks, 1)
    large = any(map(has_large_field, submodels))
    problems = [
        replace(assemble(e, narrow), needs_gradients=many or large, whitened=large)
        for e in modes
    ]
    if blocks:  # Levels must change their clusters one by one.
        problems = [replace(e, switches=switches, batched=False) for e in problems]
    if len(problems) == 1:
        return problems[0]
    return weigh(
        problems, [sum(e.coordinates.log_volume for e in mode) for mode in modes]
    )


def _assemble(
    regression: Regression,
    submodels: Sequence[Submodel],
    cuttings: Sequence[Cutting],
    mode: Sequence[_Mapped],
    narrow: bool,
) -> Problem:
    """`narrow` computes gradients in float32. Work is counted in about nanoseconds,
    from timings of XLA's loops on one core."""
    by_slot = {}
    for owner, (submodel, own) in enumerate(zip(submodels, mode, strict=True)):
        turns = [own.turn[columns] for columns in submodel.columns]
        bases = np.cumsum([len(part.offset) for part in submodel.parts])
        parts = submodel.slots, np.split(own.base, bases), turns
        by_slot |= {slot: (owner, *rest) for slot, *rest in zip(*parts, strict=False)}

    populations = {
        k: t.coefficients for k, t in regression.terms.items() if t.coefficients
    }
    prior = Prior(
        maps=tuple(each.coordinates for each in mode),
        coefficients={number: each.exact for number, each in populations.items()},
        layout=tuple(regression.layout),
        sigmas=tuple(_sigmas(regression)),
        shapes={
            i: shapes
            for i, (submodel, own) in enumerate(zip(submodels, mode, strict=True))
            if (shapes := own.shapes or plain_shapes(submodel))
        },
    )
    basis_size, extra = sum(e.basis_size for e in prior.maps), sum(e.work for e in mode)
    rest = 200 + (60 + 0.3 * prior.dense) * prior.size + 0.12 * basis_size
    stacked = not (regression.parts or prior.shapes) and stackable(
        prior, regression.likelihoods[0].observation
    )
    plain = rest + extra < MAX_UNCOMPILED_WORK and not stacked
    plain = plain and _runs_in_numpy(regression, cuttings, mode)
    put = (lambda a: a) if plain else jax.device_put
    every = (each for submodel in submodels for each in submodel.effects.values())
    factors = sum(each.factor_work for each in every if isinstance(each, Curves))
    likelihoods, work = [], rest + (extra + factors) * np.array([1, 3])
    for number, data in enumerate(regression.likelihoods):
        own = (by_slot[number, place] for place in range(len(data.predictors)))
        (owners, bases, turns), cutting = zip(*own, strict=True), cuttings[number]
        kept = cut = cutting.cut(data, bases, turns)
        observation = data.observation
        if cutting.length <= LONGEST:
            observation = observation.weighted(data.weight, regression.across)
        if stacked:
            observation, kept = stack_rows(observation, cut)
            owners, turns = (0,), turns[:1]
        devices = mesh() if cutting.split else None
        few = len(data.weight) <= MAX_UNCOMPILED_ROWS and not observation.family.own
        place = put if plain and few else partial(cutting.place, mesh=devices)
        tiled = TiledLikelihood(
            observation=observation,
            owners=owners,
            constants=data.constants,
            tiles=(tiles := place(kept)),
            gradient_tiles=place(single_precision(kept)) if narrow else tiles,
            summary=put(data.summary),
            turns=put(list(turns)) if cutting.whole else None,
            mesh=devices,
        )
        likelihoods.append(tiled)
        width = sum(
            a.shape[-1] for p in cut.parts for a in jax.tree.leaves(p.directions)
        )
        varying = sum(len(slopes) for part in cut.parts for slopes in part.slopes)
        row = width * np.array([0.11, 0.13]) + data.observation.row_work / np.array(
            [1, 3]
        )
        work += cutting.count * cutting.length * (row + 1.5 * varying) + 30 * len(
            data.summary[0]
        )
    other = prior.in_float32() if narrow and basis_size > LARGE_BASIS else None
    if stacked:
        prior, other = stack_prior(prior), other and stack_prior(other)
    posterior = Posterior(put(prior), put(other), tuple(likelihoods))
    problem = Problem(posterior, prior.size, prior.dense, *work.tolist())
    hyperparameters = len(submodels[0].described)
    batched = not any(each.split for each in cuttings)
    return replace(
        problem, hyperparameters=hyperparameters, batched=batched, factor_work=factors
    )


def _sigmas(regression: Regression) -> Iterator[tuple[int, int, int]]:
    """As a `Prior` holds them."""
    for data in regression.likelihoods:
        names = [each.name for each in data.observation.fixed]
        for place, mean in enumerate(data.predictors):
            if sigma_of(place) in names and data.observation.link == "identity":
                for number, term in regression.terms.items():
                    if term.coefficients and term.predictors == (mean,):
                        yield number, data.constants or 0, names.index(sigma_of(place))


def _runs_in_numpy(
    regression: Regression, cuttings: Sequence[Cutting], mode: Sequence[_Mapped]
) -> bool:
    """All but the pass over the rows. Users write their own priors in JAX."""
    return (
        all(p.built_in for p in regression.priors.values())
        and not any(each.split or each.whole for each in cuttings)
        and all(getattr(each.coordinates, "runs_in_numpy", True) for each in mode)
    )


def _with_mixture(problem: Problem, region: tuple[np.ndarray, np.ndarray]) -> Problem:
    """With no noise in the effects, the density is the hyperparameters' marginal."""

    def marginal(hyper: np.ndarray) -> np.ndarray:
        padding = (0, 0), (0, problem.dimension - problem.dense)
        return probe(problem, np.pad(hyper, padding))[0]

    return inference.through_mixture(problem, inference.fit_mixture(marginal, *region))


def _prior_alone(regression: Regression) -> Regression:
    """With one row of no weight in each likelihood."""
    if flat := [k for k, prior in regression.priors.items() if prior.flat]:
        raise InputError(f"The flat prior on {listed(flat)} has no draws.")
    likelihoods = (
        replace(
            each.take(np.arange(1)),
            observation=replace(each.observation, prior_only=True),
            weight=np.zeros(1),
            correlated=None,
            constant=0.0,
            summary=(each.summary[0][:1], np.zeros(1)),
        )
        for each in regression.likelihoods
    )
    return replace(regression, likelihoods=tuple(likelihoods), across=ALONE)


def _padded(regression: Regression) -> Regression:
    """With all processes' summaries, in a size that similar tables share."""

    def padded(data: Likelihood) -> Likelihood:
        values, weights = map(regression.across.joined, data.summary)
        size = rounded(len(values))
        summary = window(values, 0, size), np.pad(weights, (0, size - len(values)))
        return replace(data, summary=summary)

    parts = {name: _padded(part) for name, part in regression.parts.items()}
    likelihoods = tuple(map(padded, regression.likelihoods))
    return replace(regression, likelihoods=likelihoods, parts=parts)


def _fits_float32(data: Likelihood) -> bool:
    small = (np.abs(a).max() < 1e30 for a in jax.tree.leaves(data.statistic))
    return data.observation.single_precision and all(small)


def _harmless(fitted: Approximation) -> bool:
    """Whether rounding the predictor to float32 is small beside a row's sd."""
    size = np.abs(fitted.base) + np.abs(fitted.structure.times(fitted.effects)) + 1
    error = np.linalg.norm(size * np.sqrt(fitted.system.curvature), np.inf)
    logs = np.concatenate([fitted.hyper, [np.log(size.max())]])
    return bool(error < 1e4 and np.abs(logs).max() < 30)
