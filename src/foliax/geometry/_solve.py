"""The public face of Newton's method: its inputs, continuation and derivatives."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from foliax._compiled import jit
from foliax.errors import InputError
from foliax.geometry._elimination import pad_metric, solve_definite
from foliax.geometry._generator import Generator, as_point
from foliax.geometry._newton import RUNNING, first_status, iterate
from foliax.geometry._status import Solution, Status, explain

_MAX_STAGES = 200  # a backstop: strides double after each success


def as_directions(values: ArrayLike, size: int | None = None) -> Array:
    """A floating-point matrix with one direction in each column."""
    directions = jnp.asarray(values)
    if directions.ndim != 2 or size not in (None, len(directions)):
        raise InputError(
            f"The directions must be the columns of a matrix with one row for each "
            f"of the point's coordinates, but have shape {directions.shape}."
        )
    return directions.astype(jnp.result_type(directions, float))


class _Problem(NamedTuple):
    generator: Generator
    start: Array
    directions: Array | None
    level: Array
    tolerance: Array


def _pose(
    generator: Generator,
    start: ArrayLike,
    directions: ArrayLike | None,
    level: ArrayLike | None,
    tolerance: ArrayLike | None,
) -> _Problem:
    """Check the shapes, and bring everything to one dtype."""
    if not isinstance(generator, Generator):
        raise InputError("Expected a generator. Wrap a function in convex().")
    start = as_point(start)
    if directions is not None:
        directions = as_directions(directions, len(start))
    count = len(start) if directions is None else directions.shape[1]
    level = jnp.zeros(count, start.dtype) if level is None else as_point(level)
    if len(level) != count:
        raise InputError(f"Expected {count} dual coordinates, but got {len(level)}.")
    dtype = jnp.result_type(start, level, jax.eval_shape(generator.value, start))
    if directions is not None:
        dtype = jnp.result_type(dtype, directions)
        directions = directions.astype(dtype)
        level = jnp.where(jnp.any(directions != 0, axis=0), level, 0)
    tolerance = jnp.finfo(dtype).eps ** 0.5 if tolerance is None else tolerance
    start, level, tolerance = (jnp.asarray(x, dtype) for x in (start, level, tolerance))
    return _Problem(generator, start, directions, level, tolerance)


@jax.custom_jvp
def _known(value: Array, formula: Array) -> Array:
    """`value`, with the derivatives of `formula`, which is otherwise never run."""
    return value


_known.defjvp(lambda primals, tangents: (_known(*primals), tangents[1]))


def _differentiable(problem: _Problem, found: Solution, offset: Array) -> Solution:
    """Attach the derivatives, of every order, that Aᵀ∇F = level implies."""
    generator, start, directions, level, _ = problem
    found, offset = lax.stop_gradient((found, offset))
    if directions is None:
        directions = jnp.eye(len(start), dtype=start.dtype)
    base = _known(found.point, start + directions @ offset)

    def residual(shift: Array) -> Array:
        return generator.gradient(base + directions @ shift) @ directions - level

    def tangent_solve(linear: Callable[[Array], Array], right: Array) -> Array:
        metric = jax.jacfwd(linear)(jnp.zeros_like(level))
        return jnp.linalg.solve(pad_metric(metric, directions), right)

    shift = lax.custom_root(
        residual, jnp.zeros_like(level), lambda _, zero: zero, tangent_solve
    )
    point = _known(found.point, base + directions @ shift)
    value, _, metric = generator.expand(point, directions)
    log_determinant = jnp.linalg.slogdet(pad_metric(metric, directions))[1]
    return found._replace(
        point=point,
        value=_known(found.value, value.astype(point.dtype)),
        log_determinant=_known(found.log_determinant, log_determinant),
    )


@functools.partial(jit, static_argnames=("regularize", "max_steps"))
def _minimize(problem: _Problem, max_steps: int, regularize: bool) -> Solution:
    found, offset = iterate(*lax.stop_gradient(problem), max_steps, regularize)
    return _differentiable(problem, found, offset)


def minimize(
    generator: Generator,
    start: ArrayLike,
    directions: ArrayLike | None = None,
    level: ArrayLike | None = None,
    *,
    regularize: bool = False,
    tolerance: ArrayLike | None = None,
    max_steps: int = 200,
) -> Solution:
    """Find θ = start + Aα with Aᵀ∇F(θ) = level, by minimising F(θ) − level·α.

    A is `directions` (default: all axes); its zero columns are ignored. `level`
    defaults to zero, which asks for the minimum of F. With `regularize`, F need be
    convex only at the solution, as when seeking a mode from a poor start.

    The damped Newton iteration stops when the decrement is below `tolerance`
    (default: the root of the dtype's epsilon) or can shrink no further, and takes
    one more step. `max_steps` bounds the evaluations of F.
    """
    problem = _pose(generator, start, directions, level, tolerance)
    return _minimize(problem, max_steps, regularize)


class _Path(NamedTuple):
    found: Solution
    offset: Array
    done: Array  # the fraction of the move
    stride: Array
    stages: Array


@functools.partial(jit, static_argnames="max_steps")
def _follow(problem: _Problem, move: Array, max_steps: int) -> Solution:
    generator, start, directions, level, tolerance = lax.stop_gradient(problem)
    assert directions is not None
    total = lax.stop_gradient(move)

    def stage(path: _Path) -> _Path:
        point = path.found.point
        metric = generator.expand(point, jnp.column_stack([directions, total])).metric
        padded = pad_metric(metric[:-1, :-1], directions)
        drift = solve_definite(padded, -metric[:-1, -1])
        last = path.stride >= 1 - path.done
        stride = jnp.minimum(path.stride, 1 - path.done)
        predicted = stride * jnp.where(drift.definite, drift.solution, 0)
        guess = point + stride * total + directions @ predicted
        found, offset = iterate(
            generator, guess, directions, level, tolerance, max_steps, False
        )
        # A guess outside the domain, or too far out to be convex in floating point,
        # says nothing about the leaf: come closer in stages.
        retry = (found.status == Status.OUTSIDE_DOMAIN.value) | (
            (found.status == Status.NOT_CONVEX.value) & drift.definite
        )
        stuck = stride < jnp.maximum(1e-4 * path.done, 1e-12)
        outside = found.status == Status.OUTSIDE_DOMAIN.value
        status = first_status(
            (found.converged & last, Status.CONVERGED),
            (~found.converged & ~retry, found.status),
            (retry & stuck & outside, Status.NO_SOLUTION),
            (retry & stuck, found.status),
            (path.stages + 1 >= _MAX_STAGES, Status.OUT_OF_STEPS),
            otherwise=RUNNING,
        )
        ahead = found, path.offset + predicted + offset, path.done + stride, 2 * stride
        back = (path.found, path.offset, path.done, stride / 4)
        kept, offset, done, stride = jax.tree.map(
            lambda a, b: jnp.where(found.converged, a, b), ahead, back
        )
        kept = kept._replace(status=status, steps=path.found.steps + found.steps + 1)
        return _Path(kept, offset, done, stride, path.stages + 1)

    zero, none = jnp.zeros((), start.dtype), jnp.int32(0)
    found = Solution(start, zero, zero, jnp.int32(RUNNING), none)
    path = _Path(found, jnp.zeros_like(level), zero, zero + 1, none)
    path = lax.while_loop(lambda p: p.found.status == RUNNING, stage, path)
    proved = path.found.converged | generator.contains(start)
    status = first_status((proved, path.found.status), otherwise=Status.OUTSIDE_DOMAIN)
    moved = problem._replace(start=problem.start + move)
    return _differentiable(moved, path.found._replace(status=status), path.offset)


def follow(
    generator: Generator,
    point: ArrayLike,
    directions: ArrayLike,
    move: ArrayLike,
    level: ArrayLike | None = None,
    *,
    tolerance: ArrayLike | None = None,
    max_steps: int = 200,
) -> Solution:
    """Find θ = point + move + Aα on the leaf Aᵀ∇F = level (default: the point's own).

    This is `minimize` from a guess on the leaf's tangent plane. If the guess is
    outside the domain, it goes in stages, so point + move need not be inside.
    NO_SOLUTION means that the leaf leaves the domain before the move is complete.
    """
    point, move = as_point(point), as_point(move)
    if move.shape != point.shape:
        raise InputError(f"The move has {len(move)} coordinates, not {len(point)}.")
    point = point.astype(jnp.result_type(point, move))
    problem = _pose(generator, point, directions, level, tolerance)
    if level is None:
        assert problem.directions is not None
        level = generator.gradient(problem.start) @ problem.directions
        problem = problem._replace(level=level)
    move = move.astype(problem.start.dtype)
    if generator.is_quadratic:
        return _minimize(problem._replace(start=problem.start + move), max_steps, False)
    return _follow(problem, move, max_steps)


def check_generator(generator: Generator, point: ArrayLike) -> None:
    """Raise `InputError` unless F is finite and strictly convex at the point."""
    inside, definite = _inspect(generator, as_point(point))
    if not inside:
        raise InputError(explain(Status.OUTSIDE_DOMAIN))
    if not definite:
        raise InputError(explain(Status.NOT_CONVEX))


@jit
def _inspect(generator: Generator, point: Array) -> tuple[Array, Array]:
    elimination = solve_definite(generator.metric(point), point)
    return generator.contains(point), elimination.definite
