"""The iteration of Newton's method, without derivatives.

It minimises f(α) = F(start + Aα) − level·α. There is one flat loop with one
evaluation a pass, which either accepts its trial point or shortens the step. So
under `vmap`, a chain that backtracks does not hold up the others.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from foliax.geometry._elimination import pad_metric, solve_definite
from foliax.geometry._generator import Generator
from foliax.geometry._status import Solution, Status

RUNNING = -1


class _Iterate(NamedTuple):
    point: Array
    offset: Array  # α
    value: Array  # F
    step: Array  # the full Newton step in α
    gain: Array  # the squared Newton decrement, −∇f·step
    log_determinant: Array
    inside: Array


class _Search(NamedTuple):
    at: _Iterate
    length: Array  # the fraction of the step to try next
    rejections: Array  # in a row
    flattening: Array  # steps in a row over which the determinant fell
    concave: Array  # whether any trial showed negative curvature
    steps: Array
    status: Array


def first_status(*cases: tuple[Array, Status | Array], otherwise: int) -> Array:
    """The code of the first case that holds."""
    status = jnp.int32(otherwise)
    for holds, code in reversed(cases):
        status = jnp.where(holds, jnp.asarray(code, jnp.int32), status)
    return status


def _quadratic_form(metric: Array, step: Array) -> Array:
    """sᵀGs, as a sum, since under `vmap` small matrix products are slower."""
    return jnp.sum(metric * step * step[:, None])


def _regularized_step(metric: Array, slope: Array) -> Array:
    """A way down where the Hessian is not definite, even from a saddle point."""
    size = jnp.abs(jnp.diag(metric))
    scale = lax.rsqrt(jnp.where(size > 0, size, 1))
    values, vectors = jnp.linalg.eigh(metric * scale * scale[:, None])
    floor = jnp.finfo(metric.dtype).eps ** 0.5
    curvatures = jnp.maximum(jnp.abs(values), floor)
    slopes = (slope * scale) @ vectors
    # Along the most concave direction, go far enough to gain ½ by curvature alone.
    least = jnp.where(values[0] < -floor, jnp.sqrt(curvatures[0]), 0)
    push = jnp.where(slopes[0] < 0, -1, 1) * jnp.maximum(jnp.abs(slopes[0]), least)
    return -scale * (vectors @ (slopes.at[0].set(push) / curvatures))


def iterate(
    generator: Generator,
    start: Array,
    directions: Array | None,
    level: Array,
    tolerance: Array,
    max_steps: int,
    regularize: bool,
) -> tuple[Solution, Array]:
    """The solution and its α. All arrays have one dtype; idle levels are zero."""
    eps = float(jnp.finfo(start.dtype).eps)
    root_eps = eps**0.5
    one_unknown = len(level) == 1
    if directions is not None:
        one_unknown = jnp.sum(jnp.any(directions != 0, axis=0)) == 1

    def along(step: Array) -> Array:
        return step if directions is None else directions @ step

    def evaluate(point: Array, offset: Array) -> tuple[_Iterate, Array, Array, Array]:
        value, gradient, metric = generator.expand(point, directions)
        slope, metric = gradient - level, pad_metric(metric, directions)
        step, log_determinant, definite = solve_definite(metric, -slope)
        # Rounding can pass a singular matrix as definite; its step may then go uphill.
        definite &= slope @ step <= 0
        if regularize and len(level):
            step = lax.cond(
                definite, lambda: step, lambda: _regularized_step(metric, slope)
            )
        inside = generator.in_domain(point) & jnp.isfinite(value)
        gain = -slope @ step
        found = _Iterate(point, offset, value, step, gain, log_determinant, inside)
        return found, slope, metric, definite & jnp.isfinite(gain)

    def finish(at: _Iterate, status: Array, steps: Array) -> tuple[Solution, Array]:
        # The last step is already known, and squares the error.
        polished = at.point + along(at.step)
        take = (status == 0) & generator.in_domain(polished)
        value = at.value + jnp.where(take, level @ at.step - at.gain / 2, 0)
        point = jnp.where(take, polished, at.point)
        offset = at.offset + jnp.where(take, at.step, 0)
        return Solution(point, value, at.log_determinant, status, steps), offset

    origin = jnp.zeros_like(level)
    if generator.is_quadratic:
        at, _, _, definite = evaluate(start, origin)
        status = first_status(
            (~jnp.isfinite(at.value), Status.OUTSIDE_DOMAIN),
            (~definite, Status.NOT_CONVEX),
            (~generator.in_domain(start + along(at.step)), Status.NO_SOLUTION),
            otherwise=Status.CONVERGED,
        )
        return finish(at, status, jnp.int32(1))

    def advance(search: _Search) -> _Search:
        at, length, first = search.at, search.length, search.steps == 0
        move = length * at.step
        point = at.point + along(move)
        trial, slope, metric, definite = evaluate(point, at.offset + move)
        finite = jnp.isfinite(trial.value)
        usable = finite & (jnp.isfinite(trial.gain) if regularize else definite)
        fall, promised = at.value - trial.value + level @ move, length * at.gain
        end_slope, size = slope @ at.step, 1 + jnp.abs(at.value)
        # Armijo's test, or its form in slopes where rounding hides the fall in f.
        descends = (fall > 1e-4 * promised) | (
            (fall >= -root_eps * size) & (end_slope <= 0.8 * at.gain)
        )
        bend = trial.log_determinant - at.log_determinant
        # Damped steps can jam against a declared bound that F does not feel, short
        # of a solution inside. So cross it, if the quadratic model holds across it.
        smooth = (jnp.abs(bend) < 0.1) & (
            jnp.abs(end_slope + at.gain - promised) <= 0.1 * promised
        )
        accept = first | (usable & descends & (trial.inside | ~at.inside | smooth))

        # A small decrement is not enough: it also vanishes as exp(θ) runs to −∞.
        # At a true solution the metric has settled too.
        settled = accept & definite & ~first & (jnp.abs(bend) < 0.01)
        at_rounding_floor = (trial.gain <= root_eps) & (trial.gain >= at.gain)
        solved = settled & ((trial.gain <= tolerance**2) | at_rounding_floor)
        flattening = jnp.where(bend < -0.3, search.flattening + 1, 0)
        vanishing = (search.flattening >= 8) & (
            ((flattening > 0) & (at.gain <= eps**0.75))
            | (~definite & (at.gain <= root_eps))
        )
        # The slope can also round to zero, on the way there or after one long jump.
        collapse = jnp.where(at.gain <= root_eps, -0.3, math.log(root_eps))
        vanishing |= accept & ~first & (trial.gain == 0) & (bend < collapse)
        unbounded = ~first & finite & ~definite & (fall > size / root_eps)
        unbounded &= fall > promised / 2
        curvature = _quadratic_form(metric, trial.step)
        flat = accept & ~definite & (jnp.abs(curvature) + trial.gain <= eps)
        concave = search.concave | (
            trial.inside & (_quadratic_form(metric, at.step) < -root_eps * at.gain)
        )
        jammed = ~accept & (length < 1e-6) & (promised < 1e-6)
        jammed &= move @ move <= 1e-8 * (at.offset @ at.offset)
        spent = search.steps + 1 >= max_steps
        wall = jnp.where(one_unknown, Status.NO_SOLUTION.value, Status.BLOCKED.value)
        status = first_status(
            (first & ~(finite & jnp.all(jnp.isfinite(level))), Status.OUTSIDE_DOMAIN),
            (first & ~usable, Status.NOT_CONVEX),
            (solved & trial.inside, Status.CONVERGED),
            (solved | vanishing | unbounded, Status.NO_SOLUTION),
            (flat, Status.NOT_CONVEX),
            ((jammed | spent) & concave & (not regularize), Status.NOT_CONVEX),
            (jammed & ~(trial.inside & definite), wall),
            (spent, Status.OUT_OF_STEPS),
            otherwise=RUNNING,
        )

        # After a damped step, promise at most four times as much. Each rejection in
        # a row cuts harder, because in a flat tail the step can be 10¹⁰⁰ too long.
        rejections = jnp.where(accept, 0, search.rejections + 1)
        damped = (length < 1) & (promised > 0) & (trial.gain > 4 * promised)
        grown = jnp.where(damped, 4 * promised / trial.gain, 1)
        cut = length / (1 << jnp.minimum(rejections, 30)).astype(length.dtype)
        return _Search(
            jax.tree.map(lambda new, old: jnp.where(accept, new, old), trial, at),
            jnp.where(accept, grown, cut),
            rejections,
            jnp.where(accept, flattening, search.flattening),
            concave,
            search.steps + 1,
            status,
        )

    zero, none = jnp.zeros((), start.dtype), jnp.int32(0)
    at = _Iterate(start, origin, zero, origin, zero, zero, jnp.asarray(True))
    search = _Search(at, zero, none, none, jnp.asarray(False), none, jnp.int32(RUNNING))
    search = lax.while_loop(lambda s: s.status == RUNNING, advance, search)
    # From outside, only success proves anything: the formula may be another branch.
    proved = (search.status == 0) | generator.in_domain(start)
    status = first_status((proved, search.status), otherwise=Status.OUTSIDE_DOMAIN)
    return finish(search.at, status, search.steps)
