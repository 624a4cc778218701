"""The prior of a field: a process in time, one over a map, or their product.

The effects are sd · x, and x has the precision T ⊗ S, of time and of space. If R has
RᵀR = T, then the rows of Rx are independent maps with the precision S. So a process in
time need only give its innovations Rx, and one in space its quadratic form.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foliax._arrays import Array, stack, xp
from foliax.regression.blocks import Penalty, Scale, pytree, static
from foliax.regression.terms._hyperpriors import Scalars
from foliax.regression.terms._term import TermPrior, Unpacked

MAX_DENSE = 1000
"""So many levels get a dense basis, which is exact for any sd however vague. With more
the sd is known well enough for a sparse factor, which is quicker."""
ONE = np.ones((1, 1))


def is_small(levels: int) -> bool:
    return levels <= MAX_DENSE


@pytree
class OneSd(TermPrior):
    """Its hyperparameters are log sd, in the sampler's units, and any rho's logit."""

    scalars: Scalars
    log_typical: np.ndarray
    """(hyperparameters, 1): takes them from the user's units to the sampler's."""

    def unpack(self, free: Array, local: Array) -> Unpacked:
        log_prior, values = self.scalars.unpack(free - self.log_typical)
        return Unpacked(log_prior, {"scalars": values}, (Scale.of_sd(xp.exp(free[0])),))


class InTime(NamedTuple):
    """A process in time at its rho."""

    innovations: Callable[[Array], Array]
    """Along the first axis."""
    weights: Array = ONE
    log_root: Array = 0.0
    """½ log |T|, up to a constant."""
    transition: tuple[Array, Array] | None = None


class InSpace(NamedTuple):
    """One of the independent parts of a process in space, at its rho."""

    form: Callable[[Array], Array]
    """From (areas, times, chains) to the sum of xᵀSx over the times."""
    rank: Array
    weights: Array = ONE
    log_root: Array = 0.0
    share: Array = 1.0
    """Of the sd."""


class Process(NamedTuple):
    penalties: tuple[Penalty, ...]
    """Of each part."""
    prior: Any
    """A pytree whose `at`, of rho's logit, is an `InTime` or a tuple of `InSpace`."""
    typical: float = 1.0
    """The effects' size when the sd that users know is 1."""
    link: str | None = None
    """From its rho to the sampler's scale, if it has one."""


@pytree
class Unrelated:
    """Levels that are independent."""

    count: int = static()

    def at(self, logit: Array) -> tuple[InSpace, ...]:
        return (InSpace(lambda x: (x**2).sum((0, 1)), self.count),)


@pytree
class FieldPrior(OneSd):
    """Any rho of space comes before that of time."""

    space: Any
    time: Any
    areas: int = static()

    def unpack(self, free: Array, local: Array) -> Unpacked:
        found = super().unpack(free, local)
        values, time = found.values["scalars"], InTime(lambda x: x)
        if self.time is not None:
            time = self.time.at(free[-1])
        if time.transition is not None:
            values = stack([values[:-1], time.transition[0][None]])

        def log_density(space: InSpace, x: Array) -> Array:
            maps = time.innovations(x.reshape(-1, self.areas, x.shape[1]))
            volume = len(maps) * space.log_root + space.rank * time.log_root
            return volume - 0.5 * space.form(maps.swapaxes(0, 1))

        def scale(space: InSpace) -> Scale:
            weights = time.weights[:, None] * space.weights
            return Scale(
                found.scales[0].root * space.share,
                weights.reshape(-1, weights.shape[2]),
                partial(log_density, space),
                time.transition,
            )

        scales = tuple(map(scale, self.space.at(free[min(1, len(free) - 1)])))
        found = found._replace(values={"scalars": values}, scales=scales)
        return found if len(scales) == 1 else found._replace(report=_sum_and_first)


def _sum_and_first(parts: list[list[Array]]) -> dict[str, Array]:
    return {"effects": stack([parts[0][0] + parts[1][0], parts[0][0]])}
