"""A sweep's target at many points, in NumPy but for the density's one program.

Maps are applied here and their gradients are pulled back by hand, so that no map, and
no choice of warm-up's, compiles the density again. Each is the twin of a method in
`foliax.samplers`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from foliax.inference.density._density import Density
from foliax.inference.density._modes import Share
from foliax.inference.density._tall import forward
from foliax.samplers import Affine, ConjugateLeaves, Frame, Mapped, Switching, TallFlow
from foliax.samplers._maps import FAR


class Found(NamedTuple):
    """Each has a row for each point."""

    log_density: Any
    draws: Any
    gradient: Callable[[], np.ndarray]
    """A function, since most points need only their density or only this."""


type Batched = Callable[[np.ndarray], Found]
type Placed = tuple[np.ndarray, Any, Callable[[np.ndarray], np.ndarray]]
"""Positions, log-determinants, and the chain rule for gradients at the positions."""


def batched(target: Any) -> Batched:
    match target:
        case Density():
            return partial(_plain, target)
        case Share():
            return partial(_shared, target, batched(target.target))
        case Mapped(map=Affine() as affine):
            return partial(_mapped, partial(_affine, affine), batched(target.target))
        case Mapped(map=TallFlow() as flow):
            return partial(_mapped, partial(forward, flow), batched(target.target))
        case ConjugateLeaves():
            place = partial(_frame, target.preconditioner)
            return partial(_mapped, place, batched(target.target))
        case Switching():
            stacked, count = jax.device_get(target.modes), len(target.log_volumes)
            modes = [jax.tree.map(lambda a, i=i: a[i], stacked) for i in range(count)]
            return partial(_switching, target, list(map(batched, modes)))
    raise TypeError(f"{type(target).__name__} has no twin in NumPy.")


def _plain(density: Density, x: np.ndarray) -> Found:
    log_p, gradients = density(x)
    return Found(log_p, x, lambda: gradients)


def _shared(share: Share, whole: Batched, x: np.ndarray) -> Found:
    found = whole(x)
    return Found(
        found.log_density + share.log_share(x),
        found.draws,
        lambda: found.gradient() + share.slope(x),
    )


def _mapped(
    place: Callable[[np.ndarray], Placed], target: Batched, z: np.ndarray
) -> Found:
    x, log_determinant, pull_back = place(z)
    found = target(x)
    log_p = found.log_density + log_determinant
    if (nan := np.isnan(log_p)).any():
        log_p[nan & ~(np.abs(z).max(1) < FAR)] = -np.inf  # An overflow.
    return Found(log_p, found.draws, lambda: pull_back(found.gradient()))


def _affine(affine: Affine, z: np.ndarray) -> Placed:
    return *affine.position(z), affine.pull_back


def _frame(frame: Frame, z: np.ndarray) -> Placed:
    dense = len(frame.skew)
    head = z[:, :dense]
    turned, squared = frame.tail * np.arcsinh(head) + frame.skew, 1 + head * head
    sinh, cosh, root = np.sinh(turned), np.cosh(turned), np.sqrt(squared)

    def whole(head: np.ndarray, given: np.ndarray) -> np.ndarray:
        rest = given[:, dense:]
        return np.hstack([head, frame.scale * rest]) if rest.size else head

    def pull_back(g: np.ndarray) -> np.ndarray:
        along = g[:, :dense] @ frame.directions * cosh + sinh / cosh
        return whole(along * frame.tail / root - head / squared, g)

    x = whole(sinh @ frame.directions.T, z) + frame.centre
    return x, np.log(2 * cosh / root).sum(1), pull_back


def _switching(target: Switching, modes: list[Batched], x: Any) -> Found:
    chosen, log_p = target.selector.choose(x[:, 0])
    log_p, draws = log_p + target.log_volumes[chosen], np.empty_like(x[:, 1:])
    parts = [(chosen == k, modes[k](x[chosen == k, 1:])) for k in np.unique(chosen)]
    for own, found in parts:
        log_p[own], draws[own] = log_p[own] + found.log_density, found.draws

    def gradient() -> np.ndarray:
        gradients = -x
        for own, found in parts:
            gradients[own, 1:] = found.gradient()
        return gradients

    return Found(log_p, draws, gradient)
