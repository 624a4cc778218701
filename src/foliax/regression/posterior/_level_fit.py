"""Fit the coordinates of `LevelEffects`, where they are worth their cost."""

from contextlib import suppress
from itertools import product

import numpy as np
from scipy import special

from foliax.regression.blocks import Key, NestedBlock
from foliax.regression.data._chunks import chunks
from foliax.regression.model import Regression
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._assembly import Mapped
from foliax.regression.posterior._level_effects import (
    KNOTS,
    MIN_SLOPE,
    ROUNDING,
    LevelEffects,
    monomial_rows,
)
from foliax.regression.posterior._level_profile import DRAWS, Profile
from foliax.regression.posterior._level_quadrature import GRID

MAX_ROWS = 200_000
"""The quadrature holds a few arrays of 400 bytes a row."""
MIN_MISFIT = 2.0
"""Below this variance of the log weights, normal effects need few leapfrog steps."""
MANY_ROWS, COMPILED = 50_000, 100
"""With more rows, or a large crossed factor, independent proposals are out of reach.
Under compiled moves these coordinates break even at a misfit so many times as large."""
LEVEL_WORK, PATTERN_WORK = 10, 20
"""About the nanoseconds of a level's quantile, and of a pattern's polynomials."""


def level_effects(regression: Regression, fitted: Approximation) -> Mapped | None:
    """None if no factor's conditionals are far from normal, or its sd is too vague."""
    if (key := _innermost(regression, fitted)) is None:
        return None
    crossed = len(fitted.blocks) - fitted.structure.early > 1
    compiled = crossed or len(regression.likelihoods[0].weight) > MANY_ROWS
    least = MIN_MISFIT * (COMPILED if compiled else 1)
    with np.errstate(all="ignore"), suppress(ValueError):  # Overflows, in SciPy.
        profile = Profile(regression, fitted, key)
        if profile.misfit() > least and profile.maximise():
            found, turn = _coordinates(profile)
            work = LEVEL_WORK * len(found.patterns) + PATTERN_WORK * len(found.residual)
            if np.isfinite(found.table).all():
                return Mapped(found, turn, profile.fitted.base, work)
    return None


def _innermost(regression: Regression, fitted: Approximation) -> Key | None:
    """The plain intercepts with most levels, if quadrature can integrate them out."""
    data, terms = regression.likelihoods[0], fitted.submodel.terms
    observation = data.observation
    if (
        len(regression.predictors) > 1
        or not (observation.family.discrete and observation.family.log_concave)
        or not observation.plain
        or observation.prior_only
        or len(fitted.expander.fixed[0]) > 1
        or regression.across.shared
        or fitted.mains
        or len(data.weight) > MAX_ROWS
        or any(term.local[0] for term in terms.values())
    ):
        return None
    keys = []
    for block in fitted.blocks[fitted.structure.early :]:
        key, term = block.keys[0], terms[block.keys[0][0]]
        values = [each.values for each in data.mean.indexed if each.key[0] == key[0]]
        plain = len(term.hyperparameters) == len(values) == 1 and np.all(values[0] == 1)
        if plain and isinstance(block, NestedBlock) and term.effects[0].alike:
            keys.append(key)
    return max(keys, key=lambda key: fitted.submodel.effects[key].levels, default=None)


def _coordinates(profile: Profile) -> tuple[LevelEffects, np.ndarray]:
    """Draws of the marginal map show how the rest of the predictor varies. Over that
    range the polynomials are fitted, at three Gauss-Hermite nodes in each variable."""
    (marginal, turn), quadrature = profile.marginal(), profile.quadrature
    (canonical, curvature), total = profile.sites, quadrature.by_pattern
    noise = np.random.default_rng(0).standard_normal((marginal.rest.size, DRAWS))
    _, moved, eta = marginal.place(np.hstack([noise, -noise]))
    root = np.linalg.cholesky(moved @ moved.T / (2 * DRAWS))
    x = monomial_rows(np.linalg.solve(root, moved))
    trend = eta @ np.linalg.pinv(x)
    residual = (total @ (curvature[:, None] * (eta - trend @ x))).std(1)
    shift = (residual / (total @ curvature + 1e-12))[quadrature.owners]

    def shapes(node: np.ndarray) -> np.ndarray:
        eta = trend @ monomial_rows(node[1:, None])[:, 0] - node[0] * shift
        own = profile.fitted.hyper[profile.places] + root @ node[1:]
        chances = quadrature.conditional(profile.sites, eta, own)[1]
        return np.vstack([_fit_quantile(chances[at]) for at in chunks(len(chances))])

    nodes = np.array([*product((-1, 0, 1), repeat=1 + len(root))]) * 3**0.5
    weights = np.where(nodes, 0.5, 1).prod(1)
    projection = np.linalg.pinv(weights * monomial_rows(nodes.T)).T * weights
    table = np.einsum("mn,npk->kmp", projection, [*map(shapes, nodes)], order="C")
    found = LevelEffects(
        marginal=marginal,
        patterns=quadrature.patterns,
        owners=quadrature.owners,
        curvature=(quadrature.repeats * curvature)[:, None],
        information=(total @ curvature)[:, None],
        canonical=(total @ canonical)[:, None],
        expected=total @ (curvature[:, None] * trend),
        residual=residual[:, None] + 1e-9,
        whiten=np.linalg.inv(root),
        table=table[..., None],
        number=profile.key[0],
    )
    return found, turn


def _fit_quantile(chances: np.ndarray) -> np.ndarray:
    """The location and the slopes of each `quantile` function, by least squares of the
    `GRID`'s midpoints on their normal scores.

    Slopes that come out too low are held a little above the floor, and the rest fitted
    again. That happens once the effects' sd is several times the link's own.
    """
    below = chances.cumsum(1)[:, :-1] + np.diff(chances) / 24  # Euler-Maclaurin
    z = special.ndtri(below.clip(1e-12, 1 - 1e-12))[..., None]
    corners = np.concatenate([z, np.sqrt((z - KNOTS) ** 2 + ROUNDING**2), -z], 2)
    basis = np.concatenate([np.ones_like(z), -np.diff(corners) / 2], 2)
    weighted = basis.mT * (chances[:, 1:] + chances[:, :-1])[:, None]
    unit, right = np.eye(basis.shape[2]), weighted @ (GRID[1:] + GRID[:-1])[:, None] / 2
    gram, low = weighted @ basis + 1e-9 * unit, 3 * MIN_SLOPE
    found, held = np.linalg.solve(gram, right), np.zeros(right.shape, bool)
    for _ in range(2):
        held[:, 1:] |= found[:, 1:] < low
        again = held.any((1, 2))
        found[again] = np.linalg.solve(
            gram[again] + held[again] * unit, right[again] + held[again] * low
        )
    return found[..., 0]
