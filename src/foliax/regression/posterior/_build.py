"""From a regression to the problem that the engine samples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np

from foliax import inference
from foliax.errors import InputError, listed
from foliax.inference import Problem
from foliax.regression.blocks import in_one_shape
from foliax.regression.data import ALONE
from foliax.regression.data._chunks import rounded, window
from foliax.regression.model import Likelihood, Regression
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._assembly import Assembly, Mapped
from foliax.regression.posterior._bounds import restricted
from foliax.regression.posterior._clusters import Clustered
from foliax.regression.posterior._collapse import (
    collapse,
    collapsed_work,
    search_region,
)
from foliax.regression.posterior._correlated import correlated_problem
from foliax.regression.posterior._curvature import is_curved
from foliax.regression.posterior._drift import Drifting, follow_drift
from foliax.regression.posterior._fitting import start
from foliax.regression.posterior._level_fit import level_effects
from foliax.regression.posterior._make_map import make_map
from foliax.regression.posterior._normaliser import check_rounding
from foliax.regression.posterior._ridge import along_ridges
from foliax.regression.posterior._row_effects import (
    ROW_WORK,
    row_term,
    with_row_effects,
)
from foliax.regression.posterior._sandwich import calibrated
from foliax.regression.posterior._search import find_modes
from foliax.regression.posterior._shape_fit import shaped_starts
from foliax.regression.posterior._shaped_columns import plain_shapes, sheared_shapes
from foliax.regression.posterior._structure import has_large_field, has_sparse_field
from foliax.regression.posterior._submodels import Submodel
from foliax.regression.posterior._switches import in_blocks, with_switches
from foliax.regression.posterior._true_values import TrueValuesLast, true_values_last
from foliax.regression.posterior._weigh import probe, weigh

MANY_HYPERPARAMETERS = 16
"""Each is a little skewed, and with more an independence move is seldom accepted."""


class _Modes(NamedTuple):
    mapped: list[list[Mapped]]
    """For each mode, each submodel's coordinates."""
    float32: bool
    """Whether gradients can be computed in it."""
    switches: tuple[int, int]
    """As a `Problem` has them."""


def build_problem(
    regression: Regression, prior_only: bool = False, split: bool = False
) -> Problem:
    """`split` deals the rows out over all devices. Needs float64."""
    if not prior_only:
        check_rounding(regression)
    regression = _padded(_prior_alone(regression) if prior_only else regression)
    assembly = Assembly.of(calibrated(regression), split)
    if any(each.correlated for each in regression.likelihoods):
        return correlated_problem(assembly)
    first = start(assembly.regression, assembly.submodels)
    alone = len(first) == 1 and not plain_shapes(assembly.submodels[0])
    if alone and (work := collapsed_work(first[0])):
        collapsed, turn = collapse(first[0])
        problem = assembly.problem([Mapped(collapsed, turn, first[0].base, work)])
        return _with_mixture(problem, search_region(collapsed, first[0]))
    modes = _map_modes(assembly, first)
    del first  # It holds several numbers a row.
    return _problem_of(assembly, modes)


def _map_modes(assembly: Assembly, first: list[Approximation]) -> _Modes:
    """Search from the `first` approximations, and give each mode its coordinates."""
    regression, submodels = assembly.regression, assembly.submodels
    shaped = any(map(plain_shapes, submodels))
    only_usual = shaped or any(map(restricted, submodels))
    by_row = None if only_usual else row_term(regression, submodels)
    if by_row is not None:
        first = start(regression, [submodels[0].without(by_row)])
    drift = None if shaped else follow_drift(first)
    arms = shaped_starts(regression, submodels) if shaped else [first]
    fits, clustered = zip(*chain(*map(find_modes, arms)), strict=True)
    float32 = by_row is None and _allows_float32(assembly, fits)
    clustered, blocks = in_blocks(clustered)
    switches = blocks, len(clustered[0]) // max(blocks, 1)

    lone = len(fits) == 1 and not (only_usual or blocks) and by_row is None
    if lone and (levels := level_effects(regression, fits[0][0])):
        return _Modes([[levels]], float32, switches)

    def about(
        mode: Sequence[Approximation],
        own: list[Clustered],
        ridges: Sequence[Mapped | None],
    ) -> list[Mapped]:
        """The first submodel's coordinates may take a further step."""
        mean, *others = map(partial(_mapped, shaped=shaped), mode, submodels, ridges)
        rest: Any = mean.coordinates
        if drift:
            mean = mean._replace(coordinates=Drifting.of(rest, drift, mode[0]))
        elif own:
            switched = with_switches(rest, mean.turn, mode[0], own)
            mean = mean._replace(coordinates=switched)
        elif by_row is not None:
            whole = with_row_effects(rest, mean.turn, mode[0], submodels[0], by_row)
            work = ROW_WORK * len(regression.likelihoods[0].weight)
            mean = mean._replace(coordinates=whole, work=work)
        return [mean, *others]

    ridges = map(along_ridges, zip(*fits, strict=True))
    mapped = list(map(about, fits, clustered, zip(*ridges, strict=True)))
    if len(mapped) > 1 and any(map(has_sparse_field, submodels)):
        mapped = in_one_shape(mapped)
    return _Modes(mapped, float32, switches)


def _mapped(
    fitted: Approximation, whole: Submodel, ridge: Mapped | None, *, shaped: bool
) -> Mapped:
    """The usual coordinates, with the shapes of any mo(). Unless some submodel is
    `shaped`, any true values come last, and a curved `ridge` is followed."""
    found = Mapped(*make_map(fitted), fitted.base)
    if plain_shapes(whole):  # The rows have equal steps, unlike the reference.
        found = found._replace(
            base=whole.rows.offset + whole.rows.matrix @ fitted.coefficients,
            shapes=sheared_shapes(fitted, whole, found.turn),
        )
    last = true_values_last(fitted)  # It also refuses those that have two modes.
    return found if shaped else last or ridge or found


def _problem_of(assembly: Assembly, modes: _Modes) -> Problem:
    large = any(map(has_large_field, assembly.submodels))
    many = assembly.hyperparameters > MANY_HYPERPARAMETERS
    problems = [assembly.problem(e, float32=modes.float32) for e in modes.mapped]
    last = modes.mapped[0][0].coordinates
    arms = isinstance(last, TrueValuesLast) and last.can_replace_noise(
        assembly.regression.likelihoods[0]
    )
    nonlinear = any(data.starts for data in assembly.regression.likelihoods)
    local = many or large or (nonlinear and any(map(is_curved, problems)))
    problems = [
        replace(each, needs_gradients=local, whitened=large, thin_arms=arms)
        for each in problems
    ]
    if modes.switches[0]:  # Levels must change their clusters one by one.
        problems = [
            replace(each, switches=modes.switches, batched=False) for each in problems
        ]
    if len(problems) == 1:
        return problems[0]
    volumes = [sum(e.coordinates.log_volume for e in mode) for mode in modes.mapped]
    return weigh(problems, volumes, large_field=large)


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


def _allows_float32(
    assembly: Assembly, modes: Sequence[Sequence[Approximation]]
) -> bool:
    return assembly.regression.across.every(
        not any(each.whole for each in assembly.cuttings)
        and all(map(_fits_float32, assembly.regression.likelihoods))
        and all(_harmless(each) for mode in modes for each in mode)
    )


def _fits_float32(data: Likelihood) -> bool:
    small = (np.abs(a).max() < 1e30 for a in jax.tree.leaves(data.statistic))
    return data.observation.single_precision and all(small)


def _harmless(fitted: Approximation) -> bool:
    """Whether rounding the predictor to float32 is small beside a row's sd."""
    size = np.abs(fitted.base) + np.abs(fitted.structure.times(fitted.effects)) + 1
    error = np.linalg.norm(size * np.sqrt(fitted.system.curvature), np.inf)
    logs = np.concatenate([fitted.hyper, [np.log(size.max())]])
    return bool(error < 1e4 and np.abs(logs).max() < 30)
