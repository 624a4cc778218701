"""One stratum's baseline hazard: a mixture of B-splines, whose integrals are exact.

The splines are in u = (t / end)ᵃ, for the shape a of a Weibull distribution that is
fitted to all rows. On that scale a hazard is nearly level even if it is infinite at 0,
or the times span several orders of magnitude, so that few splines can follow it.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.random import Generator

from foliax.regression.data import AllReduce

DEGREE = 2
"""The hazard has a continuous slope. Cubics overlap more, which skews the shares."""
POWERS = np.geomspace(0.1, 20, 55)
"""The shapes tried, 10% apart. The splines make up the rest."""
OUTER = 0.01
"""This share of the events lies beyond each outer knot, where the splines are level.
So one late event cannot stretch the last of them over a long plateau."""
STEPS = 64
"""Between two knots, of the table that inverts a spline's integral to 1 part in 10⁴."""
NODES = 4
"""Of each panel of `quadrature`."""


class AtRisk(NamedTuple):
    """Rows, each at risk from `entry` until `exit`."""

    entry: np.ndarray
    exit: np.ndarray
    events: np.ndarray
    """The row's weight if it ends with an event, and else 0."""
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "AtRisk":
        return AtRisk(*(each[rows] for each in self))

    def weibull_shape(self, end: float, across: AllReduce) -> float:
        """Of greatest likelihood, with the scale profiled out."""
        entry, exit = self.entry / end, self.exit / end
        count, logs = across.total(self.events @ np.c_[exit**0, np.log(exit)])
        exposures = [self.weights @ (exit**a - entry**a) for a in POWERS]
        profile = count * np.log(POWERS / across.total(np.array(exposures)))
        return float(POWERS[np.argmax(profile + POWERS * logs)])


class Baseline(NamedTuple):
    """h₀(t) = Σₖ shareₖ · heightₖ · Bₖ(u) · du/dt."""

    power: float
    end: float
    knots: tuple[float, ...]
    """On the scale of u."""
    heights: tuple[float, ...]
    """Each spline alone has the average hazard 1 over the rows' time at risk. So h₀ has
    too, and its shares are those of the events that are expected."""

    @classmethod
    def fitted_to(
        cls, rows: AtRisk, power: float, end: float, size: int, across: AllReduce
    ) -> Self:
        """With knots at the events' quantiles, for `size` splines. Ties make fewer."""
        ended = rows.take(rows.events > 0)
        times, events = across.joined(ended.exit), across.joined(ended.events)
        places, knots = np.linspace(OUTER, 1 - OUTER, max(size - DEGREE + 1, 2)), []
        if len(times):
            knots = np.quantile(times, places, weights=events, method="inverted_cdf")
        knots = np.unique(np.divide(knots, end) ** power).tolist()
        knots = tuple(knots) if len(knots) > 1 else (0.0, 1.0)
        size = min(size, len(knots) + DEGREE - 1)
        unit = cls(power, end, knots, (1.0,) * size)
        exposures = across.total(rows.weights @ unit.between(rows.entry, rows.exit))
        time = across.total(rows.weights @ (rows.exit - rows.entry))
        heights = time / exposures if exposures.all() else np.full(size, size * end)
        return unit._replace(heights=tuple(heights.tolist()))

    def hazards(self, times: np.ndarray) -> np.ndarray:
        """Each spline's, (time, spline)."""
        u = (times / self.end) ** self.power
        slope = self.power * u / times
        return self._splines(u, self._degree) * self.heights * slope[:, None]

    def between(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Their integrals from one time to another."""
        ends = ((each / self.end) ** self.power for each in (last, first))
        return np.subtract(*map(self._integrals, ends)).clip(0)

    def draw(
        self,
        random: Generator,
        entry: np.ndarray,
        rates: np.ndarray,
        shares: np.ndarray,
    ) -> np.ndarray:
        """Times after `entry`, under the hazard rates · h₀, as (row, draw).

        A sum of hazards is that of the first among competing risks, one for each.
        """
        steps = np.linspace([0, *self.knots[:-1]], self.knots, STEPS)
        grid = np.append(np.unique(steps), 1e200)
        entered = self._integrals((entry / self.end) ** self.power)
        first = np.inf
        for table, used, share in zip(
            self._integrals(grid).T, entered.T, shares, strict=True
        ):
            wait = random.standard_exponential(rates.shape) / (share * rates)
            first = np.minimum(first, np.interp(used[:, None] + wait, table, grid))
        return np.maximum(self.end * first ** (1 / self.power), entry[:, None])

    @property
    def knot_times(self) -> np.ndarray:
        return self.end * np.power(self.knots, 1 / self.power)

    @property
    def _degree(self) -> int:
        return len(self.heights) - len(self.knots) + 1

    def _splines(self, u: np.ndarray, degree: int) -> np.ndarray:
        """By Cox and de Boor's recursion, and level beyond the outer knots. SciPy's
        would take longer to import than a fit takes."""
        knots = np.array(self.knots)
        u = u.clip(knots[0], knots[-1])[:, None]
        found = np.eye(len(knots) - 1)[np.searchsorted(knots[1:-1], u[:, 0])]
        for d in range(1, degree + 1):
            padded = np.pad(knots, d - 1, "edge")
            rising = found * (u - padded[:-d]) / (padded[d:] - padded[:-d])
            found = np.pad(rising, ((0, 0), (1, 0))) + np.pad(
                found - rising, ((0, 0), (0, 1))
            )
        return found.clip(0)

    def _integrals(self, u: np.ndarray) -> np.ndarray:
        """Up to a constant. A B-spline's is the sum of the later ones of the next
        degree, times its area."""
        order = self._degree + 1
        padded = np.pad(self.knots, self._degree, "edge")
        later = np.cumsum(self._splines(u, order)[:, :0:-1], 1)[:, ::-1]
        found = later * (padded[order:] - padded[:-order]) / order
        found[:, 0] += np.minimum(u, self.knots[0])
        found[:, -1] += np.maximum(u - self.knots[-1], 0)
        return found * self.heights


def quadrature(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for the integral of a survival curve over some panels.

    They are Gauss and Legendre's in the cube root of time, in which a steep fall from 0
    and a long tail are both smooth.
    """
    points, weights = leggauss(NODES)
    roots = np.cbrt(np.unique(edges))[:, None]
    halves = np.diff(roots, axis=0) / 2
    nodes = roots[:-1] + halves * (1 + points)
    return (nodes**3).ravel(), (3 * nodes**2 * halves * weights).ravel()
