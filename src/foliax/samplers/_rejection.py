"""Adaptive rejection Metropolis sampling (Gilks, Best and Tan 1995), without slopes.

Chords through a table of points make a piecewise linear hull h, which lies above a
concave log density. Rejection sampling under it, each rejected point joining the table,
proposes from min(π, exp h), and a Metropolis step makes up for where π is the larger.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from foliax.samplers._leaf import (
    Info,
    Leaf,
    Point,
    axis_by_axis,
    failures,
    metropolis,
    uniform_noise,
)

FIRST_POINTS = (-1.0, -0.35, 0.0, 0.35, 1.0)
"""Times the reach. They must not depend on the chain's own place on the leaf."""
MAX_PROPOSALS = 11  # with the first points, a table of 16
UPRIGHT = 1e6
"""The slope that stands for a chord that does not exist."""
DEPTH = 12.0
"""How far below its top the hull runs where the density is zero: e⁻¹² wastes no
proposals."""
MIN_DECAY, MAX_DECAY = 0.5, 1e3  # of the hull's tails, which must have finite mass


class _Hull(NamedTuple):
    """Knots, of which the last may repeat, and the rates at which both tails fall."""

    x: Array
    y: Array
    decays: Array

    def at(self, x: Array) -> Array:
        beyond = jnp.maximum(jnp.array([self.x[0] - x, x - self.x[-1]]), 0)
        passed = jnp.clip(
            (x - self.x[:-1]) / jnp.maximum(jnp.diff(self.x), 1e-30), 0, 1
        )
        return self.y[0] + passed @ jnp.diff(self.y) - beyond @ self.decays

    def draw(self, which: Array, where: Array) -> Array:
        """A draw from exp h, out of two uniform numbers."""
        y, widths = self.y - self.y.max(), jnp.diff(self.x)
        falls = jnp.maximum(jnp.abs(jnp.diff(y)), 1e-12)
        lost = jnp.expm1(-falls)
        masses = jnp.exp(jnp.maximum(y[:-1], y[1:])) * widths * -lost / falls
        depth = -widths * jnp.log1p(where * lost) / falls
        inner = jnp.where(y[:-1] > y[1:], self.x[:-1] + depth, self.x[1:] - depth)
        ends = jnp.array([0, -1])
        outer = self.x[ends] + jnp.array([1, -1]) * jnp.log(where) / self.decays
        totals = jnp.cumsum(jnp.append(masses, jnp.exp(y[ends]) / self.decays))
        return jnp.append(inner, outer)[jnp.sum(totals < which * totals[-1])]


def _hull(x: Array, y: Array) -> _Hull:
    """The hull of a sorted table, whose last point is repeated to fill it."""
    widths, finite = jnp.diff(x), jnp.isfinite(y)
    top = jnp.where(finite.any(), jnp.max(y, where=finite, initial=-jnp.inf), 0)
    y = jnp.where(finite, y, top - DEPTH)
    real = widths > 0
    slopes = jnp.diff(y) / jnp.where(real, widths, 1)
    known = real & finite[:-1] & finite[1:]
    # The neighbouring chords, extended, meet above a chord if both bend down from it.
    bends = jnp.maximum(-jnp.diff(slopes), 0)
    left = jnp.append(UPRIGHT, jnp.where(known[:-1], bends, UPRIGHT))
    right = jnp.append(jnp.where(known[1:], bends, UPRIGHT), UPRIGHT)
    peaked = (jnp.minimum(left, right) < UPRIGHT) & (left + right > 0)
    across = widths * jnp.where(peaked, right / (left + right), 0)
    knots = jnp.column_stack([x[:-1], x[:-1] + across]).ravel()
    heights = jnp.column_stack([y[:-1], y[:-1] + across * (slopes + left)]).ravel()
    last = jnp.max(jnp.where(real, jnp.arange(len(real)), 0))
    decays = jnp.clip(jnp.array([slopes[0], -slopes[last]]), MIN_DECAY, MAX_DECAY)
    return _Hull(jnp.append(knots, x[-1]), jnp.append(heights, y[-1]), decays)


def _insert(x: Array, y: Array, new_x: Array, new_y: Array) -> tuple[Array, Array]:
    """Put a point into the table, in place of a repeat. An empty table is all −∞."""
    index = jnp.arange(len(x))
    used = jnp.sum(x < x[-1]) + jnp.isfinite(x[-1])
    place = jnp.minimum(jnp.sum(x < new_x), used)
    fill = (index == place) | ((index > place) & (new_x > x[-1]))

    def put(old: Array, new: Array) -> Array:
        return jnp.where(fill, new, jnp.where(index < place, old, jnp.roll(old, 1)))

    return put(x, new_x), put(y, new_y)


class _Search(NamedTuple):
    table: tuple[Array, Array]
    passes: Array
    proposal: Point
    log_ratio: Array
    found: Array
    counts: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdaptiveRejection:
    """Adaptive rejection Metropolis, along each axis of the block.

    On a log-concave leaf it draws independently. It is exact on any other, but slow if
    much mass lies further than `reach` from the centre.
    """

    reach: Array | float = 4.0

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Array:
        return uniform_noise(key, (*batch, size, 1 + 3 * MAX_PROPOSALS))

    def step(self, noise: Array, leaf: Leaf) -> tuple[Point, Info]:
        return axis_by_axis(self._step, noise, leaf)

    def _step(
        self, noise: Array, start: Point, x: Array, at: Callable[[Array], Point]
    ) -> tuple[Point, Info]:
        first = self.reach * jnp.array(FIRST_POINTS, x.dtype)
        uniforms, most = noise[1:].reshape(-1, 3), len(first) + MAX_PROPOSALS

        def advance(search: _Search) -> _Search:
            proposals = search.passes - len(first)
            which, where, verdict = uniforms[jnp.maximum(proposals, 0)]
            hull, laying = _hull(*search.table), proposals < 0
            new = jnp.where(laying, first[search.passes], hull.draw(which, where))
            point = at(new)
            excess = point.log_density - hull.at(new)
            own_excess = start.log_density - hull.at(x)
            return _Search(
                _insert(*search.table, new, point.log_density),
                search.passes + 1,
                point,
                jnp.maximum(excess, 0) - jnp.maximum(own_excess, 0),
                ~laying & (jnp.log(verdict) < excess),
                search.counts + failures(point),
            )

        empty = jnp.full(most, -jnp.inf, x.dtype)
        none = jnp.zeros(2, jnp.int32)
        search = _Search(
            (empty, empty), none[0], start, 0 * x, jnp.asarray(False), none
        )
        search = lax.while_loop(lambda s: ~s.found & (s.passes < most), advance, search)
        log_ratio = jnp.where(search.found, search.log_ratio, -jnp.inf)
        point, info = metropolis(start, search.proposal, log_ratio, noise[0])
        return point, Info(info.acceptance, *search.counts)
