"""Find the peaks of a nonlinear model, from which its Gaussian approximations start.

A first round starts from the scales of the data, and from any priors that the user
gave. Further rounds start from the best peak with one change: a sign; a fresh value;
two parameters swapped, as in the flip-flop of absorption and elimination; or some set
to 0, which brings a curve back from where it is flat.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from foliax.errors import InputError
from foliax.priors import Flat
from foliax.regression.model._climb import Points, Surface
from foliax.regression.model._in_logs import is_constant
from foliax.regression.model._regression import Likelihood, Regression, Start

MAX_ROWS = 1500
"""A sample of so many shows every peak that could matter."""
STARTS, WORK = 32, 5e7
"""In each round, or fewer if rows × coefficients² × starts would pass that."""
MAX_ROUNDS = 4
"""After the first. They end as soon as one finds nothing higher."""
MAX_EXTENSIONS = 40
"""Of the best start's climb, while it still gains along a curved ridge."""
ENTRANTS = 12
"""Each start is the best of so many random points."""
MAX_PEAKS, DEPTH = 5, 30.0
"""Peaks further below the best, in log density, are dropped. Group effects can change
their order, so this is far more than a negligible mass needs."""
APART = 4.0
"""In sds: closer peaks are one."""


class Level(NamedTuple):
    """A nonlinear parameter's average over the rows."""

    place: int
    """Among the likelihood's predictors."""
    weights: np.ndarray
    """Of the coefficients in that average."""
    direction: np.ndarray
    """The change in them that raises the parameter by 1 in every row."""
    unset: list[str]
    """The coefficients in that direction to which the user gave no prior."""
    constant: bool
    """Whether the parameter is only an intercept."""


class Pilot:
    """`regression` has one likelihood, and any priors for the `parameters`: those that
    the user did not give count as flat."""

    def __init__(self, regression: Regression, parameters: Sequence[str]) -> None:
        self._random = np.random.default_rng(0)
        data = _sample(regression)
        every = {
            t.name: t.coefficients for t in regression.terms.values() if t.coefficients
        }
        self._own = own = [every[name] for name in data.predictors if name in every]
        self._ends = ends = np.cumsum([0, *(len(each.names) for each in own)])
        matrices = np.zeros((len(data.predictors), len(data.weight), ends[-1]))
        sources = data.observation.composition.sources  # pyright: ignore[reportOptionalMemberAccess]
        for place, (name, k) in enumerate(zip(data.predictors, sources, strict=True)):
            centring = own[k].means * (own[k].centred and k == place)
            matrices[place, :, ends[k] : ends[k + 1]] = (
                data.rows[name].matrix - centring
            )

        names = np.array([name for each in own for name in each.names])
        owners = np.repeat(data.predictors[: len(own)], np.diff(ends))
        self._flat = np.isin(owners, parameters) & ~np.isin(names, [*regression.given])
        priors = [prior for each in own for prior in each.priors]
        family = data.observation.predictors
        self.surface = Surface(
            data,
            matrices,
            [Flat() if flat else p for flat, p in zip(self._flat, priors, strict=True)],
            None if data.constants is None else regression.terms[data.constants],
            [regression.predictors[name].spread for name in family],
        )
        self.levels: dict[str, Level] = {}
        self._origin = np.zeros(len(names))
        for place, name in enumerate(data.predictors[: len(own)]):
            x = matrices[place]
            direction = np.eye(1, len(names), ends[place])[0]
            if not own[place].intercept:
                direction = np.linalg.lstsq(x, np.ones(len(x)))[0] * x.any(0)
            if name in parameters:
                unset = names[self._flat & (direction != 0)].tolist()
                constant = own[place].intercept and is_constant(data, name)
                self.levels[name] = Level(place, x.mean(0), direction, unset, constant)
            else:
                self._origin += regression.predictors[name].centre * direction
        self._scales = _scales(data, regression.predictors[family[0]][1:])
        self.peaks = self._search()

    def starts(self) -> tuple[Start, ...]:
        """With the coefficients of the rows' own, uncentred columns."""
        found = []
        every = self.surface.values(self.peaks.free)[0].T
        for values, fixed in zip(every, self.peaks.fixed.T, strict=True):
            parts = np.split(values, self._ends[1:-1])
            for part, own in zip(parts, self._own, strict=True):
                part[:1] -= own.centred * own.means @ part
            found.append(Start(tuple(parts), fixed))
        return tuple(found)

    def _search(self) -> Points:
        surface = self.surface
        _, rows, size = surface.matrices.shape
        count = int(np.clip(WORK / (rows * size**2 + 1), 4, STARTS))
        described = surface.constants.hyperparameters if surface.constants else ()
        fixed = np.array([each.start for each in described], float)[:, None]

        def climb(free: np.ndarray) -> Points:
            return surface.climb(free, fixed.repeat(free.shape[1], 1))

        entrants = [
            surface.at(self._draw(count), fixed.repeat(count, 1))
            for _ in range(ENTRANTS)
        ]
        winners = np.argmax([each.heights for each in entrants], 0)
        ends = climb(np.array([e.free for e in entrants])[winners, :, range(count)].T)
        if ends.heights.max() == -np.inf:
            raise InputError(
                "The nonlinear formula gives no usable number at any of the starting "
                "values tried. Look for a logarithm, root or power of a negative "
                f"number, or give {', '.join(self.levels)} priors that say more."
            )
        for _ in range(MAX_ROUNDS):
            more = climb(self._variants(ends.free[:, [ends.heights.argmax()]], count))
            gain = more.heights.max() - ends.heights.max()
            ends = Points(
                *(np.concatenate(e, -1) for e in zip(ends, more, strict=True))
            )
            if gain < 1:
                break
        for _ in range(MAX_EXTENSIONS):
            best = ends.take([place := ends.heights.argmax()])
            more = best if best.settled else surface.climb(best.free, best.fixed)
            if not more.heights > best.heights + 0.1:
                break
            for whole, part in zip(ends, more, strict=True):
                whole[..., [place]] = part
        return distinct(surface, ends)

    def _draw(self, count: int) -> np.ndarray:
        """Random points, in which each parameter is the same in all rows."""
        surface, random = self.surface, self._random
        values = self._origin[:, None].repeat(count, 1)
        varied = np.zeros(len(values), bool)
        for level in self.levels.values():
            sizes = random.choice(self._scales[0], count, p=self._scales[1])
            values += np.outer(level.direction, sizes)
            varied |= level.direction != 0
        free = surface.freed(values)
        # Any prior is drawn from by its density on a grid that spans all scales.
        steps = np.outer([-1, 1], np.logspace(-10, 10, 201)).ravel()
        grid = surface.freed(np.array([[p.typical] for p in surface.priors], float))
        grid = grid.reshape(-1, 1) + steps
        logs = surface.log_priors(grid) + np.log(np.abs(steps))
        for j in np.flatnonzero(varied & ~self._flat):
            drawn = random.choice(grid[j], count, p=softmax(logs[j]))
            free[j] = np.where(random.random(count) < 0.5, drawn, free[j])
        return free

    def _variants(self, best: np.ndarray, count: int) -> np.ndarray:
        surface, levels = self.surface, list(self.levels.values())
        values = surface.values(best)[0][:, 0]

        def moved(level: Level, to: np.ndarray | float) -> np.ndarray:
            return level.direction * (to - level.weights @ values)

        changes = [moved(each, -each.weights @ values) for each in levels]
        changes += [
            sum(moved(each, 0) for each in levels if each is not e) + 0 * values
            for e in levels
        ]
        for a, b in combinations(levels, 2):
            changes.append(moved(a, 0) + moved(b, 0))
            changes.append(moved(a, b.weights @ values) + moved(b, a.weights @ values))
        fresh = surface.values(self._draw(count // 2))[0].T
        for i, other in enumerate(fresh):
            level = levels[i % len(levels)]
            changes.append(moved(level, level.weights @ other))
        return surface.freed((values + np.array(changes[: 2 * count])).T)


def distinct(surface: Surface, ends: Points) -> Points:
    """The highest point, and then the other peaks by their heights."""
    ends = ends.take(np.argsort(-ends.heights, kind="stable"))
    high = ends.settled & (ends.heights > ends.heights[0] - DEPTH)
    ends = ends.take(high | (np.arange(len(high)) == 0))
    precisions, kept = surface.expand(ends)[1], [0]
    for i in range(1, len(ends.heights)):
        gaps = (ends.free[:, kept] - ends.free[:, [i]]).T
        squares = np.einsum("ki,kij,kj->k", gaps, precisions[kept], gaps)
        if np.all(squares > APART**2):
            kept.append(i)
    return ends.take(kept[:MAX_PEAKS])


def _sample(regression: Regression) -> Likelihood:
    """Some rows, with the weight of all. Default priors rest on them, so processes that
    share the table all take those that one process would."""
    (data,), across = regression.likelihoods, regression.across
    first, rows = across.span(own := len(data.weight))
    if rows > MAX_ROWS:
        at = np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS, False)) - first
        data = data.take(at[(at >= 0) & (at < own)])
        data = replace(data, weight=data.weight * rows / MAX_ROWS)
    summary = tuple(map(across.joined, data.summary))
    return replace(data.mapped(across.joined), summary=summary)


def _scales(data: Likelihood, mean: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Values that a parameter could have, by its units, and the chance of each.

    `mean` is the centre and the spread of the mean's predictor.
    """
    centre, spread = mean
    response = centre + spread * np.array([-2, -1, 0, 1, 2])
    found = [np.array([0.1, 0.3, 0.5, 1, 1, 2, 5]), response, spread * np.ones(2)]
    for column in data.statistic[1]:
        if len(column := column[np.isfinite(column)]) and (sd := column.std()):
            sizes = sd * np.array([0.1, 0.3, 1, 3])
            places = np.quantile(column, [0.1, 0.3, 0.5, 0.7, 0.9])
            found += [places, sizes, 1 / sizes, np.array([spread / sd, centre / sd])]
    sizes = np.concatenate(found)
    sizes = sizes[sizes != 0]
    values = np.concatenate([sizes, -sizes, np.log(np.abs(sizes))])
    return values, np.repeat([0.6, 0.15, 0.25], len(sizes)) / len(sizes)
