"""`gp(x, z)`: a stationary Gaussian process, with a learned sd and length scale.

Its effects are its values at some knots, which have the process's exact joint normal
distribution. If every distinct place is a knot, that is the exact process. Otherwise
the rows interpolate the knots, by kriging weights that are fixed before sampling, and
`refined` checks afterwards that this leaves out next to nothing. A new place that is
farther from the knots than any row's was is kriged for each draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foliax._arrays import Array, cholesky, xp
from foliax.errors import InputError
from foliax.priors import LogNormal, Prior
from foliax.priors._mass import log_scales_mass
from foliax.regression.blocks import Curves, Indexed, Loadings, Scale, pytree, static
from foliax.regression.data import AllReduce
from foliax.regression.data._limits import check_size
from foliax.regression.data._values import State
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node
from foliax.regression.splines import _thin_plate
from foliax.regression.splines._binned import Binned, Ladder, PilotCurve, PilotSurface
from foliax.regression.splines._kernels import (
    JITTER,
    Knots,
    Kriging,
    choose_knots,
    correlation,
    smoothness,
)
from foliax.regression.splines._knots import Axis
from foliax.regression.splines._places import distances, thinned
from foliax.regression.terms._basis import BasisTerm, cholesky_work
from foliax.regression.terms._context import Context
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._surface import check_varying, variables_of
from foliax.regression.terms._term import (
    Draws,
    Hyperparameter,
    Lookup,
    ModelTerm,
    TermPrior,
    Unpacked,
    known_or_new,
)

MIN_KNOTS, MAX_KNOTS = 33, 1000
"""Fewer would be no quicker. Each draw costs their cube: minutes in all, at most."""
KNOTS_A_COLUMN = {np.inf: 2.5, 2.5: 3, 1.5: 4, 0.5: 12}
"""Of the spline that the pilot fit needs, by ν. With so many the check mostly
passes."""
TOLERANCE = 0.1
"""Of the posterior variance, which the knots may miss: 5% of a band's width."""
GROWTH, SPARE = 1.4, 3
"""Knots grow by that factor until they miss so many times less, since finer knots let
the posterior move to shorter length scales."""
CHECKED_ROWS, CHECKED_DRAWS = 2000, 12
"""The draws are at evenly spaced ranks of the length scale."""
TYPICAL = 1 / 8
"""The default prior's median length scale, as a share of the places' extent. With a log
sd of 1, 95% lies between a sixtieth of that extent and the whole."""


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(BasisTerm):
    """Its state has the `knots`, the `length` scale of their weights, and the largest
    share of the variance that they then leave to a row, which is 0 if it is exact."""

    functions, noun, kriged = ("gp",), "A Gaussian process", True

    @classmethod
    def arguments(cls, node: Node) -> tuple[tuple[Node, ...], dict[str, Node]]:
        if "cov" in (keywords := dict(node.keywords)):
            raise InputError(f"In {node.text}: write kernel= for cov=.")
        for keyword in sorted(keywords.keys() & {"k", "m", "c"}):
            raise InputError(
                f"In {node.text}: leave out {keyword}. foliax sizes the approximation, "
                "and checks it after the fit."
            )
        return variables_of(node, 1, lambda *x, kernel=None, by=None: None)

    def learn(self, x: np.ndarray) -> State:
        check_varying(self.variables, x, 2)
        extent = float(np.linalg.norm(np.ptp(x, axis=0)))
        return self._with_knots(x, MIN_KNOTS) | {"extent": extent}

    def columns(self) -> np.ndarray:
        weights, far = self._interpolated
        return weights * (1 - far)[:, None] if far.any() else weights

    def pilots(self, across: AllReduce, limit: int, search: bool) -> list[Binned]:
        if self.x.shape[1] > 1:
            ladder = Ladder([_thin_plate.SIZES], limit)
            basis = _thin_plate.thin_plate_pilot
            return [
                PilotSurface(self.x, basis, ladder, by, across)
                for by in self.multipliers
            ]
        distinct = across.unique(self.x[:, 0])
        if len(distinct) < 3:
            return []
        unit, axis = (self.x[:, 0] - distinct[0]) / np.ptp(distinct), Axis(distinct)
        return [PilotCurve(unit, axis, None, limit, by) for by in self.multipliers]

    def resized(self, pilots: Sequence[Any], evaluator: Evaluator) -> State:
        needed = max((each.needed[0] for each in pilots), default=0)
        count = max(MIN_KNOTS, KNOTS_A_COLUMN[self._nu] * needed)
        state = self._with_knots(evaluator.across.joined(self.x), count)
        if self.is_rough(state) and count > GROWTH * self._max_knots:
            raise self._too_fine()  # The check would say so only after a long fit.
        return state

    @staticmethod
    def is_rough(state: State) -> bool:
        """Whether that is the state of a process with fewer knots than places."""
        return (
            "knots" in state
            and isinstance(left := state.get("left"), float)
            and left > 0
        )

    def refined(self, draws: Draws, predictors: Any, across: AllReduce) -> State:
        """More knots, if what these miss of the process is too much to ignore.

        That is judged at the posterior's sds and length scales, against the posterior
        variance of the process, or of the whole predictor if that is less. `predictors`
        gives their draws in some rows.
        """
        rows = thinned(np.arange(len(self.x)), CHECKED_ROWS)
        values = draws.values(self.variable)
        values = self.loadings[self.predictor].dense[0].values[rows] @ values
        sums = across.total(np.append(values.sum(0), len(rows)))
        whole = predictors(rows)[self.predictor].var(-1).reshape(-1, len(rows)).min(0)
        known = np.minimum((values - sums[:-1] / sums[-1]).var(1), whole)
        sds, lengths = self._scalars(draws)
        ranks = (np.arange(CHECKED_DRAWS) + 0.5) * draws.width / CHECKED_DRAWS
        chosen = np.argsort(lengths)[:, ranks.astype(int)]

        def missed(state: State) -> float:
            knots, x = Knots(self._nu, np.array(state["knots"])), self.x[rows]
            weights, sums = knots.interpolate(x, state["length"])[0], []
            for i, by in enumerate(self.multipliers):
                sizes = (np.ones(len(x)) if by is None else by[rows] ** 2) / (
                    known + 1e-300
                )
                own = sizes > 0
                each = (
                    sds[i, j] ** 2 * knots.missed(x[own], weights[own], lengths[i, j])
                    for j in chosen[i]
                )
                sums.append([sum(each) @ sizes[own] / CHECKED_DRAWS, own.sum()])
            total, count = across.total(np.array(sums)).T
            return float(np.max(total / count.clip(1)))

        if missed(self.state) <= TOLERANCE:
            return {}
        x, count = across.joined(self.x), len(self.state["knots"])
        length = float(np.quantile(lengths, 0.25, axis=1).min())
        while count < self._max_knots:
            count = min(int(GROWTH * count), self._max_knots)
            state = self._with_knots(x, count, length)
            if missed(state) <= TOLERANCE / (SPARE if count < self._max_knots else 1):
                return state
        raise self._too_fine()

    def _too_fine(self) -> InputError:
        return InputError(
            f"{self.name} varies too finely for the {self._max_knots:,} knots that it "
            "can have. Round its variables, so that there are no more distinct places "
            "than that, or use a smoother kernel, a spline s() or a field."
        )

    @cached_property
    def loadings(self) -> Mapping[str, Loadings]:  # pyright: ignore[reportIncompatibleVariableOverride]
        """Further effects are the values at the far places, curve by curve."""
        own, (places, index) = super().loadings[self.predictor], self._far_places
        first, far = self.matrix.shape[1] * self.count, self._interpolated[1]
        indexed = []
        for i, by in enumerate(self.multipliers if len(places) else ()):
            values = far if by is None else far * by
            own_index = np.where(values != 0, first + i * len(places) + index, 0)
            indexed.append(Indexed(own_index, values[:, None]))
        return {self.predictor: own._replace(indexed=tuple(indexed))}

    @property
    def columns_read(self) -> Sequence[np.ndarray]:
        return [*self.x.T, *(() if self.by is None else self.by.columns.T)]

    @property
    def free(self) -> Sequence[Product]:
        return []

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, knots = contexts[self.predictor], self._knots.places
        sds, priors, described = self._sds(context, self._by_axis)
        # An sd trades with its length scale, and a knee would bend that ridge.
        described = [each._replace(plateau="none") for each in described]
        lengths = self._named("_length_scale", self._by_axis)
        extent = self.state["extent"]
        own = self._picked(context, lengths, LogNormal(np.log(TYPICAL * extent), 1.0))
        apart, size = distances(knots, knots), len(knots)
        # Too short a start climbs to the mode. Too long a one takes all for noise.
        spacing = np.median(np.sort(apart)[:, 1])
        span = np.log(spacing), np.log(max(extent / 2, spacing))
        start = Hyperparameter(
            min(np.log(2 * spacing), span[1]), plateau="none", span=span
        )
        work = self.count * (2 * cholesky_work(size) + size**3 / 12)
        return self._model_term(
            [sds, lengths],
            priors | own,
            prior=_Prior(self._nu, Independent.of((priors | own).values()), apart),
            hyperparameters=(*described, *map(start.under, own.values())),
            effects=(Curves(1, size * self.count, count=self.count, factor_work=work),),
        )

    def effects(self, draws: Draws) -> Lookup:
        values, places = draws.values(self.variable), self._far_places[0]
        if not len(places):
            return super().effects(draws)
        (sds, lengths), count = self._scalars(draws), self.count
        curves = [
            Kriging(
                self._knots,
                values[i::count],
                sds[i],
                lengths[i],
                draws.random(self.variable, str(i)),
            )
            for i in range(count)
        ]

        def new(levels: np.ndarray) -> np.ndarray:
            curve, place = np.divmod(levels - len(values), len(places))
            found = np.empty((len(levels), 1, draws.width))
            for i in np.unique(curve):
                found[curve == i, 0] = curves[i](places[place[curve == i]])
            return found

        return known_or_new(len(values), super().effects(draws), new)

    @property
    def _nu(self) -> float:
        return smoothness(str(self.options.get("kernel", "exp_quad")))

    @property
    def _knots(self) -> Knots:
        return Knots(self._nu, np.array(self.state["knots"]))

    @property
    def _max_knots(self) -> int:
        return min(MAX_KNOTS, self.max_columns)

    @cached_property
    def _interpolated(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows' weights, and how far each is to be kriged in their place. That
        rises from 0 to 1 as the variance left doubles, so predictions have no jump."""
        check_size(len(self.x), len(self.state["knots"]), self.name)
        weights, left = self._knots.interpolate(self.x, self.state["length"])
        return weights, (left / max(1.1 * self.state["left"], 1e-30) - 1).clip(0, 1)

    @cached_property
    def _far_places(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ones, and each row's position among them."""
        far, index = self._interpolated[1] > 0, np.zeros(len(self.x), int)
        places, index[far] = np.unique(self.x[far], return_inverse=True, axis=0)
        return places, index

    def _scalars(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """The sds and the length scales, (curve, draw)."""
        names = f"{self.variable}_sigma", f"{self.variable}_length_scale"
        return draws.values(names[0]), draws.values(names[1])

    def _with_knots(self, x: np.ndarray, count: float, length: float = 0.0) -> State:
        return choose_knots(self._nu, x, count, self._max_knots, length)


@pytree
class _Prior(TermPrior):
    """Its hyperparameters are each curve's log sd, and then each log length scale."""

    nu: float = static()
    scalars: Independent
    distances: np.ndarray

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return log_scales_mass(priors)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        values = xp.exp(free)
        sds, lengths = values.reshape(2, -1, free.shape[1], 1, 1)
        matrices = correlation(self.nu, self.distances / lengths)
        root = sds * cholesky(matrices + JITTER * np.eye(len(self.distances)))
        scale = Scale(root.transpose(2, 3, 0, 1))
        return Unpacked(
            self.scalars.log_density_of_logs(free), {"scalars": values}, (scale,)
        )
