"""How a solve ended, as a code that survives `jit` and as a message."""

import enum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from foliax.errors import InputError
from foliax.geometry._generator import is_traced


class Status(enum.IntEnum):
    """How Newton's method ended. Only CONVERGED and NO_SOLUTION are answers."""

    CONVERGED = 0
    NOT_CONVEX = 1
    NO_SOLUTION = 2
    OUT_OF_STEPS = 3
    OUTSIDE_DOMAIN = 4
    BLOCKED = 5


_MESSAGES = {
    Status.CONVERGED: "Newton's method converged.",
    Status.NOT_CONVEX: (
        "The generator is not strictly convex: its Hessian is indefinite, singular "
        "or not finite along the given directions. If the density is not "
        "log-concave, use a quadratic generator; if it is flat in some direction, "
        "give it a proper prior; and check that the directions are independent."
    ),
    Status.NO_SOLUTION: (
        "No point of the domain has these dual coordinates: the function keeps "
        "falling towards the boundary or to infinity, or its curvature vanishes. "
        "Ask for dual coordinates that the gradient can reach; if you seek a "
        "posterior's mode, give every parameter a proper prior."
    ),
    Status.OUT_OF_STEPS: (
        "Newton's method ran out of steps: the start is far from the solution, or "
        "rounding hides it. Start closer, raise max_steps, centre and scale the "
        "coordinates, or turn on float64."
    ),
    Status.OUTSIDE_DOMAIN: (
        "The start is outside the domain, or the function is not finite there. "
        "Give a start strictly inside the domain."
    ),
    Status.BLOCKED: (
        "Newton's method was stopped by a region where the function is flat or not "
        "finite, and cannot tell whether a solution lies beside it. Write a cut-off "
        "as the generator's domain, not inside its function; give flat directions "
        "a proper prior."
    ),
}


def explain(status: ArrayLike) -> str:
    """The cause and the cure for one status code."""
    return _MESSAGES[Status(int(jnp.asarray(status)))]


def nan_unless(success: Array, values: Array) -> Array:
    """The values, or NaN. A product, so that a failure's derivatives are NaN too."""
    return values * jnp.where(success, 1, jnp.nan).astype(values.dtype)


def require(point: Array, status: Array) -> Array:
    """The point, if its solve converged. Else an error, or NaN where traced."""
    if not is_traced(status) and status != 0:
        raise InputError(explain(status))
    return nan_unless(status == 0, point)


class Solution(NamedTuple):
    """The end of a solve. The first three fields carry implicit derivatives.

    `value` is F and `log_determinant` is log det(AᵀGA), both at `point`. After a
    failure `point` is the last one reached, and the two mean nothing. `steps`
    counts evaluations of the generator.
    """

    point: Array
    value: Array
    log_determinant: Array
    status: Array
    steps: Array

    @property
    def converged(self) -> Array:
        """Whether the point is the solution."""
        return self.status == Status.CONVERGED.value

    def result(self) -> Array:
        """The point. A failure raises `InputError`, or gives NaN under `jit`."""
        return require(self.point, self.status)
