"""The named samplers: each is a choice of generator, directions and subsampler."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from foliax.errors import InputError, unknown, whole_number
from foliax.geometry import Euclidean, Generator, Quadratic
from foliax.samplers._approximation import Approximation, LogDensity, is_definite
from foliax.samplers._blackjax import BlackJax
from foliax.samplers._conjugate import Target
from foliax.samplers._directions import DirectionRule, Gradients, Shuffled
from foliax.samplers._dual import DualLeaves
from foliax.samplers._hamiltonian import Hamiltonian, Independence
from foliax.samplers._leaf import Subsampler
from foliax.samplers._rejection import AdaptiveRejection
from foliax.samplers._slice import Elliptical, RandomWalk, Slice
from foliax.samplers._sweep import Stage, Sweep

NAMES = ("gibbs", "orthogonal_gibbs", "orthogonal_gradient", "conjugate_directions")
SCANS = ("systematic", "random")
ANGLE = 1.85  # Skewed sides need over a quarter turn.
SUBSAMPLERS: dict[str, Subsampler] = {
    "slice": Slice(),
    "adaptive_rejection": AdaptiveRejection(),
    "random_walk": RandomWalk(),
    "elliptical": Elliptical(),
    "independence": Independence(),
    "hamiltonian": Hamiltonian(3, 3, angle=ANGLE),
    "nuts": BlackJax(),
}
ON_CURVES = Hamiltonian(6, 2, angle=ANGLE)
"""For curved blocks of one. Each pays for a solve, beside which steps are cheap, and a
skewed direction has a block to itself, where fewer would stick in its tail."""
FOR_BLOCKS = Independence | Elliptical | BlackJax
DEFAULT_BLOCKS = 2  # the fewest in which a leaf depends on the generator


@dataclass(frozen=True, eq=False)
class Method:
    """A named sampler and its options. `kernel` makes its pure functions.

    Args:
        name: "gibbs", "orthogonal_gibbs", "orthogonal_gradient" or
            "conjugate_directions".
        generator: Any for the orthogonal samplers, by default −log π. A quadratic one
            for conjugate directions, by default the approximation's.
        directions: In place of the axes, a square matrix with one direction a column,
            or a `DirectionRule`.
        subsampler: A `Subsampler`, or one of "slice", "adaptive_rejection",
            "random_walk", "elliptical", "independence", "hamiltonian" and "nuts". By
            default "slice" for blocks of one, and else "hamiltonian".
        block_size: The last block takes what is left. By default half the
            dimension, but 1 for Gibbs and for subsamplers not made for blocks.
        scan: "random" shuffles fixed directions for each sweep.
        stop_after: End each sweep after this many blocks. Fixed directions are then
            shuffled, or the last would never move.
    """

    name: str
    generator: Generator | None = None
    directions: DirectionRule | ArrayLike | None = None
    subsampler: Subsampler | str | None = None
    block_size: int | None = None
    scan: str = "systematic"
    stop_after: int | None = None

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise unknown("method", self.name, NAMES)
        if self.scan not in SCANS:
            raise unknown("scan", self.scan, SCANS)
        for name in ("block_size", "stop_after"):
            if (value := getattr(self, name)) is not None:
                whole_number(name, value)
        if isinstance(self.subsampler, str):
            if self.subsampler not in SUBSAMPLERS:
                raise unknown("subsampler", self.subsampler, SUBSAMPLERS)
        elif self.subsampler is not None:
            _check_part("subsampler", self.subsampler, "step")
        if hasattr(self.directions, "block"):
            _check_part("direction rule", self.directions, "block")
        if self.name == "orthogonal_gradient" and self.directions is not None:
            raise InputError(
                "orthogonal_gradient chooses its own directions. Give yours to "
                "orthogonal_gibbs."
            )
        if self.generator is None:
            return
        if not isinstance(self.generator, Generator):
            raise InputError(
                "The generator must be a foliax.geometry.Generator. Wrap a convex "
                "function in convex(), or a log density in posterior()."
            )
        planar = self.name == "conjugate_directions" and self.generator.is_quadratic
        if not (self.is_orthogonal or planar):
            kind = "the Euclidean" if self.name == "gibbs" else "a quadratic"
            raise InputError(
                f"{self.name} has {kind} generator. For another, use orthogonal_gibbs."
            )

    @property
    def is_orthogonal(self) -> bool:
        """Whether it is Orthogonal Gibbs or Orthogonal Gradient."""
        return self.name.startswith("orthogonal")

    @property
    def is_curved(self) -> bool:
        """Whether leaves take Newton's method."""
        return self.is_orthogonal and not (
            self.generator and self.generator.is_quadratic
        )

    def kernel(
        self,
        target: Callable[[Array], Array] | Target,
        approximation: Approximation | tuple[ArrayLike, ArrayLike],
        draws: ArrayLike | Sequence[ArrayLike] = (),
    ) -> Sweep:
        """The sweep for a log density of a vector, given a centre and a precision.

        Rough `draws` of the target, in rows, fit curved leaves' stand-ins to it.
        Call this outside `jit`. What it returns is a pytree, for use inside.
        """
        centre, precision = (np.asarray(each, float) for each in approximation)
        square = centre.ndim == 1 and precision.shape == 2 * centre.shape
        if not (square and centre.size and is_definite(precision)):
            raise InputError(
                "The approximation must be a vector and a positive-definite matrix of "
                "its size. samplers.laplace(log_density, start) makes one."
            )
        draws = np.asarray(draws, float)
        if len(np.atleast_1d(draws)) and draws.shape[1:] != centre.shape:
            raise InputError(f"The draws must be rows of {len(centre)} numbers each.")
        density: Any = target if hasattr(target, "evaluate") else LogDensity.of(target)  # pyright: ignore[reportArgumentType]
        stages = self.stages(len(centre))
        ends = accumulate(stage.size * stage.blocks for stage in stages)
        leaves = DualLeaves.of(
            density,
            self._generator(density, precision),
            Approximation(centre, precision),
            self._directions(len(centre)),
            held=[end - stage.size for end, stage in zip(ends, stages, strict=True)],
            draws=draws,
        )
        return Sweep(leaves, stages)

    def stages(self, dimension: int) -> tuple[Stage, ...]:
        """The sweep's blocks, grouped into the loops that are compiled."""
        move: Any = self.subsampler
        move = SUBSAMPLERS[move] if isinstance(move, str) else move
        for_blocks = move is None or isinstance(move, FOR_BLOCKS)
        size = math.ceil(dimension / DEFAULT_BLOCKS)
        size = self.block_size or (size if for_blocks and self.name != "gibbs" else 1)
        size = min(size, dimension)
        if move is None:
            move = SUBSAMPLERS["slice" if size == 1 else "hamiltonian"]
        if move is SUBSAMPLERS["hamiltonian"] and size == 1 and self.is_curved:
            move = ON_CURVES
        length = min(dimension, size * (self.stop_after or dimension))
        blocks, rest = divmod(length, size)
        counts = [blocks]
        if self.is_curved:
            # The first leaf is a plane. A loop's solves are all as large as its last,
            # so a long one is cut where that saves most.
            early = 2 * blocks // 3 if blocks > 4 else blocks
            counts = [1, early - 1, blocks - early]
        stages = [Stage(move, size, count) for count in counts if count]
        return (*stages, Stage(move, rest)) if rest else tuple(stages)

    def _generator(self, target: Target, precision: np.ndarray) -> Generator:
        if self.generator is not None:
            return self.generator
        if not self.is_orthogonal:
            return Euclidean() if self.name == "gibbs" else Quadratic(precision)
        if not isinstance(target, LogDensity):
            raise InputError("Give a generator, or the target as a function.")
        return target.potential

    def _directions(self, dimension: int) -> Any:
        if self.name == "orthogonal_gradient":
            return Gradients()
        if hasattr(self.directions, "block"):
            return self.directions
        columns = np.eye(dimension)
        if self.directions is not None:
            columns = _check_columns(self.directions, dimension)
        short = sum(s.size * s.blocks for s in self.stages(dimension)) < dimension
        return Shuffled(columns) if short or self.scan == "random" else columns


def _check_columns(directions: Any, dimension: int) -> np.ndarray:
    columns = np.asarray(directions)
    if columns.dtype.kind in "fiub" and columns.shape == (dimension, dimension):
        columns = columns.astype(float)
        if is_definite(columns.T @ columns):
            return columns
    raise InputError(
        f"The directions must be a {dimension} × {dimension} matrix with independent "
        "columns, or a rule with the methods `noise` and `block`."
    )


def _check_part(kind: str, part: object, method: str) -> None:
    has_methods = hasattr(part, "noise") and hasattr(part, method)
    if not has_methods or jax.tree_util.all_leaves([part]):
        raise InputError(
            f"A {kind} must be a pytree with the methods `noise` and `{method}`, such "
            "as an instance of a NamedTuple or of a registered dataclass, "
            f"not {part!r}."
        )
