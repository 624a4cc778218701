"""One stratum's baseline hazard: a mixture of B-splines, whose integrals are exact."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.random import Generator

from foliax.regression.data import AllReduce
from foliax.regression.families._breslow import AtRisk, Clock

DEGREE = 2
"""The hazard has a continuous slope. Cubics overlap more, which skews the shares."""
OUTER = 0.01
"""This share of the events lies beyond each outer knot, where the splines are level.
So one late event cannot stretch the last of them over a long plateau."""
STEPS = 64
"""Between two knots, of the table that inverts a spline's integral to 1 part in 10⁴."""
NODES = 4
"""Of each panel of `quadrature`."""


class Baseline(NamedTuple):
    """h₀(t) = Σₖ shareₖ · heightₖ · Bₖ(u) · du/dt, where u is the `clock`'s time."""

    clock: Clock
    knots: tuple[float, ...]
    """On the scale of u."""
    heights: tuple[float, ...]
    """Under each spline alone, the rows expect the same number of events. So the shares
    are those of the events, and hardly depend on the baseline's level."""

    @classmethod
    def fitted_to(
        cls, rows: AtRisk, size: int, expected: float, across: AllReduce
    ) -> Self:
        """With knots at the events' quantiles, for `size` splines. Ties make fewer."""
        ended, clock = rows.take(rows.events > 0), Clock.fitted_to(rows, across)
        times, events = across.joined(ended.exit), across.joined(ended.events)
        places = np.linspace(OUTER, 1 - OUTER, max(size - DEGREE + 1, 2))
        if len(times):
            times = np.quantile(times, places, weights=events, method="inverted_cdf")
        if len(knots := np.unique(clock.at(times)[0])) < 2:
            last = np.max(across.gather(rows.exit.max(initial=0)))
            knots = clock.at(np.array([0, last]))[0]
        size = min(size, len(knots) + DEGREE - 1)
        unit = cls(clock, tuple(knots.tolist()), (1.0,) * size)
        exposures = across.total(rows.risk @ unit.between(rows.entry, rows.exit))
        heights = expected / np.where(exposures > 0, exposures, knots[-1])
        return unit._replace(heights=tuple(heights.tolist()))

    def hazards(self, times: np.ndarray) -> np.ndarray:
        """Each spline's, (time, spline)."""
        u, slope = self.clock.at(times)
        return self._splines(u, self._degree) * self.heights * slope[:, None]

    def between(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Their integrals from one time to another."""
        ends = (self.clock.at(each)[0] for each in (last, first))
        return np.subtract(*map(self._integrals, ends)).clip(0)

    def up_to(self, times: np.ndarray) -> np.ndarray:
        """Their integrals from 0, which must not be written to."""
        return _up_to(self, np.asarray(times, float).tobytes())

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
        entered = self._integrals(self.clock.at(entry)[0])
        first = np.full(rates.shape, np.inf)
        for table, used, share in zip(
            self._integrals(grid).T, entered.T, shares, strict=True
        ):
            wait = random.standard_exponential(rates.shape) / (share * rates)
            first = np.minimum(first, np.interp(used[:, None] + wait, table, grid))
        return np.maximum(self.clock.times(first), entry[:, None])

    def panels(self, start: float, end: float) -> np.ndarray:
        """The edges of a `quadrature`: the knots, and more where those lie far
        apart."""
        knots = self.clock.times(np.array(self.knots))
        return np.r_[start, knots, np.geomspace(knots[-2] or knots[-1], end, 5)].clip(
            start, end
        )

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


@lru_cache(128)  # One for each stratum, and a few kB each.
def _up_to(baseline: Baseline, times: bytes) -> np.ndarray:
    """Every chunk of rows asks for the same times, which take longer than its rows."""
    last = np.frombuffer(times)
    return baseline.between(np.zeros(1), last)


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
