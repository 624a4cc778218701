"""Subsamplers that need no derivatives: slices, and the random walk.

Each search is one loop with one density a pass, so that a leaf's Newton solver is
compiled once. A search that runs out of passes leaves the chain where it is, which
keeps it exact: the way back would have taken as many.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr

from foliax.samplers._leaf import (
    Info,
    Leaf,
    Point,
    axis_by_axis,
    failures,
    metropolis,
    normal_noise,
    uniform_noise,
)

MAX_SHRINKS = 40  # each about halves the interval, so these leave 10⁻¹² of it
MAX_WIDTHS = 32
"""A slice steps out to so many widths: by default 128 sds, far into any tail."""
MIN_WIDTH = 2.0
"""Adaptation stops here: a wide interval costs little, and reaches other modes."""
FREEDOM = 4
"""Of the elliptical slice's Student t: heavy tails, and yet a finite variance."""


class _Search(NamedTuple):
    point: Point
    ends: Array
    steps: Array
    """How many more times each end may step out."""
    shrinks: Array
    tally: Array
    """Points tried, those in the slice, NaN densities and failed solves."""


def _search(
    start: Point,
    at: Callable[[Array], Point],
    in_slice: Callable[[Point], Array],
    ends: Array,
    steps: Array,
    uniforms: Array,
) -> tuple[Point, Info]:
    """Step an interval around 0 out by its own width, then shrink it (Neal 2003)."""
    outwards = (ends[1] - ends[0]) * jnp.array([-1, 1])

    def advance(search: _Search) -> _Search:
        _, ends, steps, shrinks, tally = search
        stepping = steps.sum() > 0
        drawn = ends[0] + (ends[1] - ends[0]) * uniforms[shrinks]
        right = jnp.where(stepping, steps[0] == 0, drawn > 0)
        side = jnp.array([False, True]) == right
        x = jnp.where(stepping, jnp.where(right, ends[1], ends[0]), drawn)
        point = at(x)
        inside = in_slice(point) & jnp.isfinite(point.log_density)
        found = inside & ~stepping
        return _Search(
            jax.tree.map(lambda a, b: jnp.where(found, a, b), point, search.point),
            jnp.where(side, x + outwards * (stepping & inside), ends),
            jnp.where(side & stepping, (steps - 1) * inside, steps),
            jnp.where(found, len(uniforms), shrinks + ~stepping),
            tally + jnp.append(jnp.array([True, inside], jnp.int32), failures(point)),
        )

    search = _Search(start, ends, steps, jnp.int32(0), jnp.zeros(4, jnp.int32))
    search = lax.while_loop(lambda s: s.shrinks < len(uniforms), advance, search)
    tried, inside, *counts = search.tally
    return search.point, Info(inside.astype(ends.dtype) / tried, *counts)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Slice:
    """Slice sampling with stepping out (Neal 2003), along each axis of the block.

    It is exact for any density, with one mode or several. Its reported acceptance is
    the share of the points tried that lay in the slice.
    """

    width: Array | float = 4.0

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Array:
        return uniform_noise(key, (*batch, size, 3 + MAX_SHRINKS))

    def step(self, noise: Array, leaf: Leaf) -> tuple[Point, Info]:
        return axis_by_axis(self._step, noise, leaf)

    def adapt(self, acceptance: float) -> Self:
        """Widen if most points tried were in the slice, and narrow if few were."""
        width = float(self.width) * (acceptance / 0.35) ** 2
        return replace(self, width=max(width, min(float(self.width), MIN_WIDTH)))

    def _step(
        self, noise: Array, start: Point, x: Array, at: Callable[[Array], Point]
    ) -> tuple[Point, Info]:
        height = start.log_density + jnp.log(noise[0])
        leftwards = (MAX_WIDTHS * noise[1]).astype(jnp.int32)
        return _search(
            start,
            lambda offset: at(x + offset),
            lambda point: point.log_density > height,
            self.width * (jnp.arange(2) - noise[2]),
            jnp.array([leftwards, MAX_WIDTHS - 1 - leftwards]),
            noise[3:],
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Elliptical:
    """Elliptical slice sampling around a Student t (Nishihara et al. 2014).

    It moves a whole block at once, with no derivative and nothing to tune.
    """

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Any:
        first, second = jax.random.split(key)
        return (
            normal_noise(first, (*batch, 2 * size + FREEDOM)),
            uniform_noise(second, (*batch, 2 + MAX_SHRINKS)),
        )

    def step(self, noise: Any, leaf: Leaf) -> tuple[Point, Info]:
        x = leaf.start.coordinates
        normals, uniforms = (each.astype(x.dtype) for each in noise)
        variance = (FREEDOM + x @ x) / jnp.sum(normals[len(x) :] ** 2)
        other = jnp.sqrt(variance) * normals[: len(x)]

        def excess(point: Point) -> Array:
            """The leaf's log density less the Student t's."""
            square = point.coordinates @ point.coordinates
            power = (FREEDOM + len(x)) / 2
            return point.log_density + power * jnp.log(FREEDOM + square)

        height = excess(leaf.start) + jnp.log(uniforms[0])
        return _search(
            leaf.start,
            lambda angle: leaf.at(jnp.cos(angle) * x + jnp.sin(angle) * other),
            lambda point: excess(point) > height,
            2 * math.pi * (jnp.arange(2) - uniforms[1]),
            jnp.zeros(2, jnp.int32),
            uniforms[2:],
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RandomWalk:
    """Metropolis, with normal steps of sd `scale` / √size along each axis."""

    scale: Array | float = 2.4

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Array:
        return normal_noise(key, (*batch, size + 1))

    def step(self, noise: Array, leaf: Leaf) -> tuple[Point, Info]:
        x = leaf.start.coordinates
        noise = noise.astype(x.dtype)
        proposal = leaf.at(x + self.scale / math.sqrt(len(x)) * noise[1:])
        log_ratio = proposal.log_density - leaf.start.log_density
        return metropolis(leaf.start, proposal, log_ratio, ndtr(noise[0]))

    def adapt(self, acceptance: float) -> Self:
        """Move towards an acceptance of 0.35, which is near the best for any size."""
        return replace(
            self, scale=float(self.scale) * math.exp(3 * (acceptance - 0.35))
        )
