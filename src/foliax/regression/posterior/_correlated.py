"""The posterior of a model whose likelihood has correlated residuals.

At fixed correlations, a subject's rows can be combined into independent innovations, as
in generalised least squares. That is an ordinary model, whose Gaussian approximation
gives the coordinates. Newton's method then finds the correlations and the other
variance parameters in the exact density, and the two steps alternate.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from foliax._arrays import Array, is_jax
from foliax.inference import Problem
from foliax.regression.blocks import Dense, Indexed, pytree
from foliax.regression.model import Likelihood, Regression, Rows
from foliax.regression.model._correlated import Correlated
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._assembly import Assembly, Mapped
from foliax.regression.posterior._coordinates import Placed
from foliax.regression.posterior._fitting import fit, start
from foliax.regression.posterior._laplace import preconditioned
from foliax.regression.posterior._make_map import make_map
from foliax.regression.posterior._search import NEAR, find_modes
from foliax.regression.posterior._shape_fit import shaped_starts
from foliax.regression.posterior._shaped_columns import plain_shapes
from foliax.regression.posterior._submodels import find_submodels
from foliax.regression.posterior._target import TiledLikelihood, predictor
from foliax.regression.posterior._weigh import probe, weigh

MANY_HYPERPARAMETERS = 32
"""With more, an independence move is seldom accepted. That is twice as many as in other
models, since residuals' correlations rest on many rows, and so are hardly skewed."""
MAX_ROUNDS = 12
"""Of the alternation. Two or three are usual."""
SETTLED = 0.1
"""A squared move in sds, for each parameter, which costs the sampler little."""
STRONG = 3.0
"""A second start has a correlation of 0.9 or more. A smooth or a field can explain the
same slow changes as that, and each explanation may be a mode."""


@pytree
class CorrelatedLikelihood(TiledLikelihood):
    """All rows lie in one tile."""

    correlated: Correlated

    def read(self, placed: Sequence[Placed]) -> tuple[Any, Array]:
        inputs, fixed = super().read(placed)
        values = placed[self.owners[0]].terms[self.correlated.term].values
        return (inputs, values), fixed

    def predictors(self, inputs: Any) -> list[Array]:
        parts, statistic, _ = jax.tree.map(lambda a: a[0], self.tiles)
        etas = list(map(predictor, inputs[0], parts))
        if composition := self.observation.composition:
            return composition.apply(etas, [each[:, None] for each in statistic[1]])
        return etas

    def kernel(self, inputs: Any, fixed: Array) -> Array:
        residuals, *others = self.predictors(inputs)
        auxiliary, weight = self.observation.auxiliary(others, fixed), self.tiles.weight
        return self.correlated.log_likelihood(
            inputs[1], residuals, auxiliary, weight[0]
        )

    def gradient(self, given: Any) -> Any:
        return jax.grad(lambda given: self.kernel(*given).sum())(given)


class _Mode(NamedTuple):
    problem: Problem
    log_volume: float
    fitted: Sequence[Approximation]


def correlated_problem(assembly: Assembly) -> Problem:
    regression, submodels = assembly.regression, assembly.submodels
    starts = {
        k: np.array([each.start for each in regression.terms[k].hyperparameters])
        for k in (
            data.correlated.term for data in regression.likelihoods if data.correlated
        )
    }
    first = _settle(assembly, starts, None)
    there = {k: _free(first.fitted, k) for k in starts}
    others: list[Any] = [(there, each.fitted) for each in find_modes(first.fitted)[1:]]
    for k, free in starts.items():
        series = regression.terms[k].prior.stationary  # pyright: ignore[reportAttributeAccessIssue]
        if series and _owner(first.fitted, k).blocks:
            others.append((there | {k: free + STRONG * np.eye(len(free))[0]}, None))
    if any(map(plain_shapes, submodels)):
        arms = list(shaped_starts(regression, submodels))
        others += [(there, each) for each in arms if len(arms) > 1]
    modes = [first]
    for each in others:
        found = _settle(assembly, *each)
        if not any(_near(found.problem, mode.problem) for mode in modes):
            modes.append(found)
    if len(modes) == 1:
        return first.problem
    return weigh([e.problem for e in modes], [e.log_volume for e in modes])


def _owner(fitted: Sequence[Approximation], term: int) -> Approximation:
    return next(each for each in fitted if term in each.submodel.terms)


def _free(fitted: Sequence[Approximation], term: int) -> np.ndarray:
    owner = _owner(fitted, term)
    return owner.hyper[owner.hyperparameters.places[term]]


def _settle(
    assembly: Assembly,
    free: dict[int, np.ndarray],
    fitted: Sequence[Approximation] | None,
) -> _Mode:
    """From these hyperparameters, by their terms, and any earlier approximation."""
    regression, turn = assembly.regression, 0
    while True:
        fitted = _approximate(regression, free, fitted)
        problem, volume = _exact(assembly, fitted)
        problem, root = preconditioned(problem, _variances(problem.target))
        prior = jax.device_get(problem.target.prior)  # pyright: ignore[reportAttributeAccessIssue]
        placed = prior.place(np.zeros((problem.dimension, 1))).submodels
        free = {k: np.ravel(a) for each in placed for k, a in each.free.items()}
        own = _correlations(regression, prior)
        moved = np.mean(prior.centre[own, 0] ** 2 / (root[own] ** 2).sum(1))
        settled = moved < SETTLED or not any(each.blocks for each in fitted)
        if turn == MAX_ROUNDS or (turn and settled):
            return _Mode(problem, volume + np.log(root.diagonal()).sum(), fitted)
        turn += 1


def _correlations(regression: Regression, prior: Any) -> list[int]:
    """The positions of their hyperparameters."""
    terms = {each.correlated.term for each in regression.likelihoods if each.correlated}
    found, first = [], 0
    for each in prior.maps:
        found += (
            first + i
            for k, own in each.hyperparameters.places.items()
            if k in terms
            for i in own
        )
        first += each.dense
    return found


def _approximate(
    regression: Regression,
    free: dict[int, np.ndarray],
    earlier: Sequence[Approximation] | None,
) -> list[Approximation]:
    """Of the innovations. Those of a nonlinear mean are no ordinary model, so its rows
    stand in for them, and Newton's method takes in its coefficients."""
    likelihoods = list(regression.likelihoods)
    for number, data in enumerate(likelihoods):
        if data.correlated and not data.observation.composition:
            own = free[data.correlated.term][:, None]
            values = (
                regression.terms[data.correlated.term].prior.unpack(own, own[:0]).values
            )
            sigma = np.exp(earlier[0].expander.auxiliary(number)[0]) if earlier else 1.0
            likelihoods[number] = _innovations(data, values, sigma)
    working = replace(regression, likelihoods=tuple(likelihoods))
    fitted = start(working, find_submodels(working))
    for new, old in zip(fitted, earlier or (), strict=False):
        new.set_hyper(range(len(old.hyper)), old.hyper, margin=0)
        new.set_coefficients(old.coefficients, narrowing=1)
    for term, values in free.items():
        owner = _owner(fitted, term)
        owner.set_hyper(owner.hyperparameters.places[term], values, margin=1e-3)
    fit(fitted)
    for each in fitted:
        each.finish()
    return fitted


def _innovations(data: Likelihood, values: Any, sigma: Any) -> Likelihood:
    """With each row of the mean replaced by its innovation, which has the sd σ too."""
    own, rows = data.correlated, data.mean
    sigma, index = np.broadcast_to(sigma, len(data.weight)), own.index
    weights = own.weights(values)[:, own.windows.pattern, 0] * sigma / sigma[index]

    def combined(columns: np.ndarray, kept: Any = True) -> np.ndarray:
        return np.einsum("ji,ji...->i...", weights * kept, columns[index])

    def indexed(loading: Indexed) -> list[Indexed]:
        """One for the row's own level, and one for each other level in its window."""
        levels = loading.index[index]
        other = levels != levels[0]
        return [
            replace(loading, values=combined(loading.values, ~other)),
            *(
                replace(
                    loading, index=level, values=(w * new)[:, None] * loading.values[at]
                )
                for level, w, new, at in zip(levels, weights, other, index, strict=True)
                if new.any()
            ),
        ]

    found = Rows(
        combined(rows.matrix),
        combined(rows.offset),
        tuple(part for each in rows.indexed for part in indexed(each)),
        tuple(Dense(combined(each.values), each.key) for each in rows.dense),
    )
    return replace(data, rows={**data.rows, data.predictors[0]: found}, correlated=None)


def _exact(
    assembly: Assembly, fitted: Sequence[Approximation]
) -> tuple[Problem, float]:
    """The true density in the approximations' coordinates, and its log volume."""
    regression, mode = assembly.regression, []
    for each, whole in zip(fitted, assembly.submodels, strict=True):
        base = whole.rows.offset + whole.rows.matrix @ each.coefficients
        mode.append(Mapped(*make_map(each), base))
    problem = assembly.problem(mode)
    target: Any = problem.target
    likelihoods, work = list(target.likelihoods), 0
    for number, (tiled, data) in enumerate(
        zip(likelihoods, regression.likelihoods, strict=True)
    ):
        if own := data.correlated:
            work += 3 * own.index.size + len(own.index) * own.windows.entries.size
            # With `pointwise`, the normaliser is left to the kernel.
            tiled = replace(
                tiled, observation=replace(tiled.observation, pointwise=True)
            )
            own = jax.device_put(own) if is_jax(tiled.tiles.weight) else own
            likelihoods[number] = CorrelatedLikelihood(**vars(tiled), correlated=own)
    target = replace(target, likelihoods=tuple(likelihoods))
    every = list(target.prior.maps)
    for number, data in enumerate(likelihoods):
        if (
            isinstance(data, CorrelatedLikelihood)
            and len(fitted[i := data.owners[0]].submodel.slots) == 1
        ):
            more = _powers(jax.device_get(target), number, fitted[i])
            every[i] = replace(every[i], powers=every[i].powers + more)
    problem = replace(
        problem,
        target=replace(target, prior=replace(target.prior, maps=tuple(every))),
        density_work=problem.density_work + work,
        gradient_work=problem.gradient_work + 3 * work,
        needs_gradients=assembly.hyperparameters > MANY_HYPERPARAMETERS,
    )
    return problem, sum(each.coordinates.log_volume for each in mode)


def _powers(target: Any, number: int, fitted: Approximation) -> np.ndarray:
    """How the logarithm of the information on that likelihood's mean grows with the
    correlation's hyperparameters. It is Σ vᵀR⁻¹v, over draws v of the mean's error."""
    data, prior, step = target.likelihoods[number], target.prior, 1e-3
    noise = np.random.default_rng(0).standard_normal((prior.size, 17))
    noise[_variances(target)], noise[:, 0] = 0, 0
    eta = np.asarray(data.predictors(data.read(prior.place(noise).submodels)[0])[0])
    sigma = np.exp(fitted.expander.auxiliary(number)[0]).reshape(-1, 1)
    errors, own = (eta[:, 1:] - eta[:, :1]) / sigma, data.correlated
    places = fitted.hyperparameters.places[own.term]
    points = fitted.hyper[places, None] + step * np.eye(len(places), len(places) + 1, 1)
    values = fitted.hyperparameters.priors[own.term].unpack(points, points[:0]).values
    weights = np.moveaxis(own.weights(values), 2, 0)[..., None]
    here, *moved = (np.sum(own.innovations(each, errors) ** 2) for each in weights)
    found = np.zeros(len(fitted.hyper))
    found[places] = np.log(np.divide(moved, here)) / step if here else 0
    return found


def _variances(target: Any) -> np.ndarray:
    """The positions of all hyperparameters, and where residuals are correlated, of the
    coefficients of sigma, and of a mean that is nonlinear or has mo()."""
    correlated = (e for e in target.likelihoods if isinstance(e, CorrelatedLikelihood))
    whole = {i for e in correlated for i in e.owners[not e.observation.composition :]}
    whole |= set(target.prior.shapes or ())
    found, first = [], 0
    for i, each in enumerate(target.prior.maps):
        count = len(each.root) + len(each.coefficients.basis) * (i in whole)
        found += range(first, first + count)
        first += each.dense
    return np.array(found)


def _near(first: Problem, second: Problem) -> bool:
    """Whether all hyperparameters and coefficients are within a few sds."""
    noise = np.random.default_rng(0).standard_normal((64, first.dimension))
    both = np.array([probe(each, noise)[1] for each in (first, second)])
    gap = np.subtract(*np.median(both, 1))
    return bool(np.all(np.abs(gap) <= NEAR * both.std(1).max(0)))
