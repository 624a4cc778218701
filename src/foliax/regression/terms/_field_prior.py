"""The prior of a field: a process in time, one over a map, or their product.

The effects are sd · x, and x has the precision T ⊗ S, of time and of space. Each is a
weighted sum of matrices. With T = RᵀR, xᵀ(T ⊗ S)x is the sum of S's form over the rows
of Rx. So a process in time need only give each Rx, and one in space its forms.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foliax._arrays import Array, stack, xp
from foliax.priors import Prior
from foliax.priors._mass import log_mass
from foliax.regression.blocks import Penalty, Scale, column_sums, pytree, static
from foliax.regression.terms._context import Context
from foliax.regression.terms._hyperpriors import Scalars
from foliax.regression.terms._term import TermPrior, Unpacked

MAX_DENSE = 1000
"""So many levels get a dense basis, which is exact for any sd however vague. With more
the sd is known well enough for a sparse factor, which is quicker."""
ONE = np.ones((1, 1))


def is_small(levels: int) -> bool:
    return levels <= MAX_DENSE


def is_small_for(levels: int, context: Context) -> bool:
    """With a row or two a level, a Gaussian's sigma can come near 0. Only the dense
    basis then integrates a map or an rw2 out, which is worth a longer wait."""
    rows = context.across.total(len(context.weights[0]))
    return is_small(
        levels // 3 if context.link == "identity" and rows <= 2 * levels else levels
    )


@pytree
class OneSd(TermPrior):
    """Its hyperparameters are log sd, in the sampler's units, and any rho's logit."""

    scalars: Scalars
    log_typical: np.ndarray
    """(hyperparameters, 1): takes them from the user's units to the sampler's."""

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return sum(map(log_mass, priors, self.scalars.links))

    def unpack(self, free: Array, local: Array) -> Unpacked:
        log_prior, values = self.scalars.unpack(free - self.log_typical)
        return Unpacked(log_prior, {"scalars": values}, (Scale.of_sd(xp.exp(free[0])),))


class InTime(NamedTuple):
    """A process in time at its rho."""

    contrasts: Callable[[Array], list[Array]]
    """Along the first axis."""
    rank: int
    weights: Array = ONE
    log_root: Array = 0.0
    """½ log |T|, up to a constant."""
    transition: tuple[Array, Array] | None = None


class InSpace(NamedTuple):
    """One of the independent parts of a process in space, at its rho."""

    forms: Callable[[Array], list[Array]]
    """Of (areas, times, chains), each summed over the times."""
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
        return (InSpace(lambda x: [column_sums(x**2)], self.count),)


@pytree
class FieldPrior(OneSd):
    """Any rho of space comes before that of time."""

    space: Any
    time: Any
    areas: int = static()

    def log_mass(self, priors: Sequence[Prior]) -> float:
        links = list(self.scalars.links)
        if self.time is not None and self.time.at(np.zeros(1)).transition:
            links[-1] = "stretched"
        return sum(map(log_mass, priors, links))

    def unpack(self, free: Array, local: Array) -> Unpacked:
        found = super().unpack(free, local)
        values, time = found.values["scalars"], InTime(lambda x: [x], 1)
        if self.time is not None:
            time = self.time.at(free[-1])
        if time.transition is not None:
            values = stack([values[:-1], time.transition[0][None]])

        def forms(space: InSpace, x: Array) -> list[Array]:
            every = time.contrasts(x.reshape(-1, self.areas, x.shape[1]))
            return [f for maps in every for f in space.forms(maps.swapaxes(0, 1))]

        def scale(space: InSpace) -> Scale:
            weights = time.weights[:, None] * space.weights
            return Scale(
                found.scales[0].root * space.share,
                weights.reshape(-1, weights.shape[2]),
                partial(forms, space),
                time.rank * space.log_root + space.rank * time.log_root,
                time.transition,
            )

        scales = tuple(map(scale, self.space.at(free[min(1, len(free) - 1)])))
        found = found._replace(values={"scalars": values}, scales=scales)
        return found if len(scales) == 1 else found._replace(report=_sum_and_first)


def _sum_and_first(parts: list[list[Array]]) -> dict[str, Array]:
    return {"effects": stack([parts[0][0] + parts[1][0], parts[0][0]])}
