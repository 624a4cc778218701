"""What the engine is given, and what its warm-up makes of it."""

from dataclasses import dataclass, replace
from typing import Self

import jax

from foliax.samplers import Selector, Sweep, Target


@dataclass(frozen=True)
class Problem:
    """A target whose positions are, to a first approximation, standard normal."""

    target: Target
    dimension: int
    dense: int
    """How many leading positions may be correlated, and get a dense preconditioner."""
    density_work: float
    """The counted work of one chain's density: roughly nanoseconds of one core."""
    gradient_work: float
    selector: Selector | None = None
    """Set if the first coordinate picks a component of a mixture."""
    needs_gradients: bool = False
    """Independence moves have no chance, so they are not compiled to find that out."""
    whitened: bool = False
    """Its many positions are likely better scaled than a short warm-up could make them.
    So the preconditioner's program is compiled only if a first trial goes badly."""
    modes: tuple["Problem", ...] = ()
    """If those components are separate modes, each as a problem of its own."""
    switches: tuple[int, int] = (0, 0)
    """The last coordinates may be selectors too, in so many blocks of such a size."""
    hyperparameters: int = 0
    """So many leading positions may be far from normal."""
    batched: bool = False
    """Whether the target, or each mode's, has `evaluate_batch`, which takes NumPy's
    array of (dimension, points). Independence moves are then tried first."""
    thin_arms: bool = False
    """Uneven weights are then a sign of arms that only a thorough proposal finds."""
    factor_work: float = 0.0
    """The part of the density's that goes to factorising matrices."""

    def on_device(self) -> Self:
        """For compiled code, so that arrays are not copied there again and again."""
        if not self.batched:
            return self
        target, modes = jax.device_put(self.target), map(Problem.on_device, self.modes)
        return replace(self, target=target, modes=tuple(modes), batched=False)


@dataclass(frozen=True)
class Plan:
    """The frozen kernel of the kept draws."""

    sweep: Sweep
    work: float
    """Of one chain's sweep."""
    description: str
