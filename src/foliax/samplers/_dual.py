"""The leaves of any generator: the thesis's Algorithm 9.

With A the directions taken so far, a block's leaf holds Aᵀ∇F fixed. A move goes along
the block while the coordinates along A follow by Newton's method, and the density on
the leaf is π / det(AᵀGA).

A leaf depends only on the spans of the directions, so they are made conjugate under the
metric at a fixed centre, or its average. That metric also gives each leaf a flat
stand-in, on which the Gaussian approximation sets the units and gradients are taken.
The stand-in is the same from every point of the leaf, as subsamplers need.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from foliax import geometry
from foliax._compiled import jit
from foliax.errors import InputError
from foliax.geometry import Expansion, Generator, Status
from foliax.samplers._approximation import (
    Approximation,
    conjugate_axes,
    inspect,
    is_definite,
)
from foliax.samplers._conjugate import Target
from foliax.samplers._directions import DirectionRule, Known
from foliax.samplers._leaf import Leaf, Point
from foliax.samplers._surface import Surface

MAX_GRADIENT = 10.0
"""A steep wall would otherwise fling a trajectory further than any solve can follow."""
DEPENDENT = 1e-6
"""A direction with a smaller sine to those before it counts as in their span."""


class DualState(NamedTuple):
    """A chain's state under `DualLeaves`."""

    position: Array
    log_density: Array
    draw: Array


class _Memory(NamedTuple):
    noise: Any
    turn: Array
    """The directions so far in the basis: orthonormal columns, then zeros."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DualLeaves:
    """The foliation of a target by a generator and a rule for directions.

    Make one with `DualLeaves.of`.
    """

    target: Target
    generator: Generator
    rule: DirectionRule | None
    """None takes the basis, column after column."""
    centre: Array
    dual_centre: Array
    root: Array
    """Of the approximation's covariance."""
    basis: Array
    """Conjugate under the metric at the centre, or its average."""
    inverse_basis: Array
    precision: Array
    """The approximation's, in the basis."""
    prepared: dict[int, Callable[[Array], Expansion]]
    """The generator `along` so many of the basis's first columns."""

    @classmethod
    def of(
        cls,
        target: Target,
        generator: Generator,
        approximation: Approximation,
        directions: DirectionRule | np.ndarray,
        held: Iterable[int] = (),
        draws: Iterable[np.ndarray] = (),
    ) -> Self:
        """`directions` is a rule, or a square matrix whose columns are taken in turn.

        `held` has, for each stage, how many directions come before its last block. The
        generator is prepared along those of a matrix, which only saves time.
        The stand-ins take its average metric over `draws`, or else the centre's.

        Raises:
            InputError: Unless the generator is strictly convex at the centre.
        """
        centre, precision = approximation
        inside, dual, metric = inspect(generator, centre)
        if not inside:
            raise InputError(
                f"The generator: {geometry.explain(Status.OUTSIDE_DOMAIN)}"
            )
        if not is_definite(metric):
            raise InputError(geometry.explain(Status.NOT_CONVEX))
        if not generator.is_quadratic:
            dual, metric = _linearised(generator, centre, draws) or (dual, metric)
        rule, basis = None, conjugate_axes(metric)
        if isinstance(directions, np.ndarray):
            turn, triangle = np.linalg.qr(np.linalg.solve(basis, directions))
            basis = basis @ turn * np.sign(np.diag(triangle))
        else:
            rule = directions
        arrays = [centre, dual, approximation.root, basis, np.linalg.inv(basis)]
        arrays.append(basis.T @ precision @ basis)
        fixed = rule is None and not generator.is_quadratic
        prepared = {n: _prepare(generator, basis[:, :n]) for n in held if n and fixed}
        return cls(target, generator, rule, *jax.device_put([*arrays, prepared]))

    def init(self, position: Array) -> DualState:
        """The state at a position. Outside the generator's domain its density is 0."""
        position = jnp.asarray(position, jnp.result_type(float))
        log_density, draw = self.target.evaluate(position)
        keep = self.generator.contains(position) | jnp.isnan(log_density)
        return DualState(position, jnp.where(keep, log_density, -jnp.inf), draw)

    def noise(self, key: Array, batch: tuple[int, ...]) -> Any:
        if self.rule is None:
            return None
        return self.rule.noise(key, batch, len(self.centre))

    def begin(self, noise: Any, state: DualState) -> _Memory | None:
        if self.rule is None:
            return None
        return _Memory(noise, jnp.zeros(self.basis.shape, state.position.dtype))

    def leaf(
        self, memory: Any, state: DualState, first: Array | int, size: int, end: int
    ) -> tuple[Leaf, Any]:
        position, count = state.position, end - size
        turn = jnp.eye(len(position)) if memory is None else memory.turn
        earlier = jnp.where(jnp.arange(count) < first, turn[:, :count], 0)
        taken = self.basis @ earlier
        if memory is not None:
            block = self._ask_rule(memory.noise, position, first, taken, size)
            turn = _extend(turn, self.inverse_basis @ block, first)
            memory = memory._replace(turn=turn)
        along = lax.dynamic_slice_in_dim(turn, first, size, axis=1)
        along = along @ _whitener(along.T @ self.precision @ along)
        steps = self.basis @ along
        flat = self.inverse_basis @ (position - self.centre)

        if count == 0 or self.generator.is_quadratic:
            log_density = state.log_density

            def move(change: Array) -> tuple[Array, DualState, Array]:
                moved = self.init(position + steps @ change)
                return moved.log_density, moved, jnp.asarray(False)
        else:
            surface = self._surface(position, taken, first)
            log_density = state.log_density - surface.log_determinant

            def move(change: Array) -> tuple[Array, DualState, Array]:
                found = surface.find(steps @ change)
                moved = DualState(found.point, *self.target.evaluate(found.point))
                on_leaf = moved.log_density - found.log_determinant
                unsolved = ~found.solved & ~found.absent
                return jnp.where(found.solved, on_leaf, -jnp.inf), moved, unsolved

            # Where the fixed dual coordinates would put the chain, were G constant.
            level = surface.level - self.dual_centre @ taken
            flat += earlier @ (level - flat @ earlier)

        start = flat @ (self.precision @ along)
        stand_in = self.centre + self.basis @ flat

        def gradient(coordinates: Array) -> Array:
            whole = self.target.gradient(stand_in + steps @ (coordinates - start))
            return jnp.clip(whole @ steps, -MAX_GRADIENT, MAX_GRADIENT)

        here = Point(start, log_density, state, jnp.asarray(False))
        return Leaf(here, lambda x: Point(x, *move(x - start)), gradient), memory

    def _ask_rule(
        self, noise: Any, position: Array, first: Array | int, taken: Array, size: int
    ) -> Array:
        assert self.rule is not None
        level = self.generator.gradient(position) @ taken
        known = Known(self.generator, first, taken, level, self.centre, self.root)
        block = self.rule.block(noise, known, size)
        if block.shape != (len(position), size):
            raise InputError(
                f"The direction rule must return shape {(len(position), size)}, one "
                f"direction a column, but returned {block.shape}."
            )
        return block

    def _surface(self, position: Array, taken: Array, first: Array | int) -> Surface:
        count = taken.shape[1]
        anew = partial(self.generator.expand, directions=taken)
        along, used = self.prepared.get(count, anew), jnp.arange(count) < first
        return Surface.through(self.generator, taken, along, used, position)


def _linearised(
    generator: Generator, centre: np.ndarray, draws: Iterable[np.ndarray]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The η₀ and Ḡ of ∇F(θ) ≈ η₀ + Ḡ(θ − centre), on average over the draws.

    A separated regression's metric is tiny at the centre, and all its curvature lies
    in the walls. None if the draws give no definite metric.
    """
    count, dual, metric, position = 0, 0, 0, 0
    for draw in draws:
        _, gradient, own = inspect(generator, draw)
        count, position = count + 1, position + draw
        dual, metric = dual + gradient, metric + own
    if not count or not is_definite(metric := np.asarray(metric) / count):
        return None
    return dual / count + metric @ (centre - position / count), metric


@jit
def _prepare(generator: Generator, directions: Array) -> Callable[[Array], Expansion]:
    return generator.along(directions)


def _whitener(precision: Array) -> Array:
    """The upper-triangular W with WᵀPW = I."""
    if len(precision) == 1:
        return lax.rsqrt(precision)
    factor = jnp.linalg.cholesky(precision, symmetrize_input=False)
    identity = jnp.eye(len(factor), dtype=factor.dtype)
    return jax.scipy.linalg.solve_triangular(factor, identity, lower=True).T


def _extend(turn: Array, block: Array, first: Array | int) -> Array:
    """Orthonormalise a block's columns into `turn`, from column `first` on."""

    def add(index: Array, turn: Array) -> Array:
        def remainder(vector: Array) -> Array:
            return vector - turn @ (vector @ turn)

        column = block[:, index] / jnp.abs(block[:, index]).max()
        column = remainder(column)
        least_covered = jnp.arange(len(turn)) == jnp.argmin(jnp.sum(turn**2, axis=1))
        usable = jnp.linalg.norm(column) > DEPENDENT
        column = remainder(jnp.where(usable, column, least_covered))
        return turn.at[:, first + index].set(column / jnp.linalg.norm(column))

    return lax.fori_loop(0, block.shape[1], add, turn)
