"""A curved leaf: the points at which Aᵀ∇F has one value, and how to find them.

In conjugate directions a leaf is nearly flat, so plain Newton steps from a point of the
flat stand-in all but always find it, in about three evaluations. Where they do not,
`geometry.follow` takes over, with its line search and its diagnosis. F is strictly
convex, so there is one point to find, and either way gives the same.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax

from foliax import geometry
from foliax.geometry import Expansion, Generator, Status

TOLERANCE = 1e-6
"""Of Newton's decrement. One more step follows, so points are off by its square."""
PLAIN_STEPS = 10  # convergence is quadratic, so a search that needs more is lost
SETTLED = 0.01
"""The most that the log determinant may change in the last step. A small decrement is
not enough, since it also vanishes as exp(θ) runs to −∞."""


class Found(NamedTuple):
    """The end of a search. Its point means nothing unless it is `solved`."""

    point: Array
    log_determinant: Array
    solved: Array
    absent: Array
    """The leaf has no such point."""


class _Iterate(NamedTuple):
    found: Found
    gain: Array
    """The squared Newton decrement."""
    steps_left: Array


class Surface(NamedTuple):
    """The leaf through `position` on which the dual coordinates along A are fixed."""

    generator: Generator
    taken: Array
    """A. Its zero columns are ignored."""
    expand: Callable[[Array], Expansion]
    """Along A, with a unit metric in the zero columns."""
    position: Array
    level: Array
    log_determinant: Array
    convex: Array

    @classmethod
    def through(
        cls,
        generator: Generator,
        taken: Array,
        along: Callable[[Array], Expansion],
        used: Array,
        position: Array,
    ) -> Self:
        """`along` expands the generator along columns of which A has those `used`."""

        def expand(point: Array) -> Expansion:
            value, gradient, metric = along(point)
            metric = jnp.where(used & used[:, None], metric, jnp.eye(len(used)))
            return Expansion(value, jnp.where(used, gradient, 0), metric)

        _, level, metric = expand(position)
        _, log_determinant, convex = geometry.solve_definite(metric, level)
        return cls(generator, taken, expand, position, level, log_determinant, convex)

    def find(self, move: Array) -> Found:
        """The leaf's point `position` + `move` + Aα."""

        def follow(search: tuple[Found, Array]) -> tuple[Found, Array]:
            # Under `vmap`, those that were solved come along. They stay where they are.
            rest = jnp.where(search[1], move, 0)
            leaf = self.generator, self.position, self.taken
            found = geometry.follow(*leaf, rest, self.level, tolerance=TOLERANCE)
            absent = found.status == Status.NO_SOLUTION.value
            ending = Found(found.point, found.log_determinant, found.converged, absent)
            return ending, jnp.asarray(False)

        found = self._plain_newton(self.position + move)
        lost = ~(found.solved & self.generator.contains(found.point))
        # Unlike `cond`, a loop is skipped under `vmap` if no chain needs it.
        found, _ = lax.while_loop(lambda search: search[1], follow, (found, lost))
        return found._replace(
            solved=found.solved & self.convex, absent=found.absent & self.convex
        )

    def _plain_newton(self, guess: Array) -> Found:
        def step(last: _Iterate) -> _Iterate:
            _, gradient, metric = self.expand(last.found.point)
            shortfall = self.level - gradient
            shift, log_determinant, convex = geometry.solve_definite(metric, shortfall)
            gain = jnp.sum(shift * shortfall)
            falling = convex & (gain < last.gain)
            settled = jnp.abs(log_determinant - last.found.log_determinant) < SETTLED
            solved = convex & settled & (gain <= TOLERANCE**2)
            point = last.found.point + self.taken @ shift
            left = jnp.where(falling & ~solved, last.steps_left - 1, 0)
            return _Iterate(Found(point, log_determinant, solved, no), gain, left)

        no, infinite = jnp.asarray(False), jnp.full_like(self.log_determinant, jnp.inf)
        start = Found(guess, self.log_determinant, no, no)
        first = _Iterate(start, infinite, jnp.int32(PLAIN_STEPS))
        return lax.while_loop(lambda last: last.steps_left > 0, step, first).found
