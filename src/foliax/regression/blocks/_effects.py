"""What a term tells the blocks about its effects, and what blocks do.

Effects have K columns and L levels. Given the hyperparameters they are normal, with
mean 0 and precision (ΛΛᵀ)⁻¹ ⊗ Q. The K × K matrix Λ is lower triangular, and Q is the
identity unless there is a `Penalty`. In arrays, the last axis is the chain.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from foliax._arrays import Array, xp
from foliax._pytrees import pytree as pytree
from foliax._pytrees import static as static

type Key = tuple[int, int]
"""The term's number in the model, and the number of these effects in the term."""


@dataclass(frozen=True, eq=False)
class Penalty:
    """Q = Σ weight · matrix, with the weights of the `Scale`."""

    matrices: Sequence[Any]
    root: np.ndarray | None = None
    """R, (levels, rank), with RᵀQR = I, if Q is one fixed matrix. Effects then lie in
    R's span, which is how an intrinsic prior is constrained."""
    diagonal: np.ndarray | None = None
    """Otherwise Q's diagonal, roughly."""
    rough: bool = False
    """The matrices only come near the Q of the `Scale`'s density."""
    markov: int = 0
    """The levels are so many stationary autoregressions of order 1, time by time."""
    walk: bool = False
    """They are one random walk of order 1."""
    order: Any = None
    """An order of elimination, which asks for a sparse factor in place of a root."""
    constraints: Any = ()
    """With that, vectors c for which c · effects = 0 in each component."""
    components: np.ndarray | None = None
    """Each level's, if there are several."""
    factors: "tuple[Penalty, Penalty] | None" = None
    """Of time and of space, if Q is their Kronecker product."""
    log_constant: float | None = None
    """What the `Scale`'s `log_root` leaves out of ½ log |Q|, with |Q| the product of
    the eigenvalues that are not 0. Without a root, the evidence needs it."""

    @property
    def is_sparse(self) -> bool:
        return self.order is not None or self.factors is not None

    @property
    def rank(self) -> int:
        """Of one that has no `factors`."""
        if self.root is not None:
            return self.root.shape[1]
        grams = self._constraint_grams()
        return self.matrices[0].shape[0] - len(grams) * len(self.constraints)

    @property
    def log_constraint_volume(self) -> float:
        """½ log |CCᵀ| for the constraints Cx = 0, which takes a density under δ(Cx) to
        one on that plane."""
        if self.factors is not None:
            return self.factors[0].rank * self.factors[1].log_constraint_volume
        return float(np.linalg.slogdet(self._constraint_grams())[1].sum() / 2)

    def _constraint_grams(self) -> np.ndarray:
        """CCᵀ in each component that has constraints."""
        if not len(every := self.constraints):
            return np.ones((0, 1, 1))
        labels = (
            np.zeros(len(every[0]), int) if self.components is None else self.components
        )
        grams = np.array([[np.bincount(labels, a * b) for a in every] for b in every]).T
        return grams[grams[:, 0, 0] > 0]

    def times(self, space: "Penalty") -> "Penalty":
        """Of space by time, if this is of time."""
        constant = None
        if self.log_constant is not None and space.log_constant is not None:
            constant = space.rank * self.log_constant + self.rank * space.log_constant
        return Penalty(self.kron(space), factors=(self, space), log_constant=constant)

    @classmethod
    def identity(cls, levels: int) -> Self:
        return cls([np.eye(levels)], np.eye(levels))

    def kron(self, inner: "Penalty") -> list[Any]:
        """The matrices of Q ⊗ Q', whose weights are the products of theirs."""
        pairs = product(self.matrices, inner.matrices)
        return [sparse.kron(a, b, "csr") for a, b in pairs]

    def repeated(self, outer: "Penalty") -> "Penalty":
        """Q' ⊗ Q for a diagonal Q': copies of these levels, one after the other."""
        copies = np.arange(outer.matrices[0].shape[0])[:, None]
        levels = self.matrices[0].shape[0]
        labels = np.zeros(levels, int) if self.components is None else self.components
        order = np.arange(levels) if self.order is None else self.order
        return Penalty(
            outer.kron(self),
            order=(order + levels * copies).T.ravel(),
            constraints=[np.tile(each, len(copies)) for each in self.constraints],
            components=(labels + (labels.max() + 1) * copies).ravel(),
        )


@dataclass(frozen=True, eq=False)
class Effects:
    width: int
    levels: int
    penalty: Penalty | None = None
    alike: bool = True
    """All levels have the same Λ. With a penalty they must."""

    @property
    def size(self) -> int:
        return self.width * self.levels


class Scale(NamedTuple):
    """The effects' prior at some hyperparameters."""

    root: Array
    """Λ, as (K, K, levels or 1, chains)."""
    weights: Array = np.ones((1, 1))
    """(penalty matrices, chains)"""
    forms: Callable[[Array], list[Array]] | None = None
    """xᵀMx for each of those matrices, of (levels, chains), if Q has no fixed root."""
    log_root: Array = 0.0
    """½ log |Q|, up to its penalty's `log_constant`."""
    transition: tuple[Array, Array] | None = None
    """ρ and 1 − ρ², for a Markov penalty."""

    @classmethod
    def of_sd(cls, sd: Array, **rest: Any) -> Self:
        """From one column's sd: (chains,) or (levels, chains)."""
        return cls(xp.reshape(sd, (1, 1, -1, sd.shape[-1])), **rest)

    def log_prior(self, effects: Array) -> Array:
        """Of one column's effects, in units of the sd."""
        forms = self.forms(effects) if self.forms else [column_sums(effects**2)]
        form = sum(w * each for w, each in zip(self.weights, forms, strict=True))
        return self.log_root - 0.5 * form / self.root[0, 0, 0] ** 2


type Scales = Mapping[Key, Scale]


class Placement(NamedTuple):
    effects: dict[Key, list[Array]]
    """Each column's, (levels, chains)."""
    log_density: Array
    """Their log prior, plus the log-determinant of the map to them."""
    level: tuple[int, Array] | None = None
    """An intercept's place among the coefficients, and what must be taken off it
    because it was added to all these effects."""


class Conditional(Protocol):
    """Some effects' distribution under the approximation, given all before them."""

    @property
    def size(self) -> int: ...

    @property
    def dense(self) -> int:
        """So many leading coordinates may need a dense preconditioner."""
        ...

    @property
    def basis_size(self) -> int:
        """The numbers in any dense basis, which set the cost of placing."""
        ...

    @property
    def log_volume(self) -> float:
        """The constant that `place` leaves out of its log density, but for 2π."""
        ...

    def in_float32(self) -> Self:
        """With large matrices rounded, for gradients."""
        ...

    def place(
        self,
        scales: Scales,
        noise: Array,
        multiplier: Array,
        moved: Array,
        coefficients: Array,
    ) -> Placement:
        """The effects for standard normal `noise`.

        Args:
            multiplier: Of the likelihood's precision, against the reference's.
            moved: How far the dense unknowns before these are from the reference.
            coefficients: Their values, if they come before.
        """
        ...

    def log_evidence(self, scales: Scales) -> Array:
        """The approximate likelihood, with these effects integrated out."""
        ...


class Block(Protocol):
    """Its unknowns are those of its `keys` in turn, each by column and then level.

    Methods replace their arrays and never write into them, so a shallow copy can go
    its own way.
    """

    keys: tuple[Key, ...]
    size: int
    frozen: bool
    """Whether to spare costly work until `finish`."""

    def assume(self, scales: Scales) -> None:
        """Take the prior at these hyperparameters, which are for one chain."""

    def prior_times(self, x: np.ndarray) -> np.ndarray:
        """The prior precision times (unknowns, ·)."""
        ...

    def study(self, gram: Any) -> None:
        """Take in the likelihood's precision on the unknowns, ZᵀWZ."""

    def finish(self) -> None:
        """Do the work that was spared."""

    def solve(self, residual: np.ndarray) -> np.ndarray:
        """Nearly the inverse of the whole precision times (unknowns, ·)."""
        ...

    def moments(self, key: Key) -> "Moments": ...

    def conditional(self, means: np.ndarray) -> Conditional:
        """`means` are the unknowns' mean, then its fall as each earlier one rises."""
        ...


class Moments(NamedTuple):
    """Of each level, or each vector of a basis, with all else held: (·, K, K)."""

    information: np.ndarray
    variance: np.ndarray
    basis: np.ndarray | None = None
    """(levels, vectors)"""
    kept: np.ndarray | None = None
    """Each level's share of that variance, if other effects offset the rest."""


def column_sums(x: Array, weights: Array = None) -> Array:
    """Over all axes but the last, with `weights` along the first. XLA takes ten times
    as long over a sum as over this product."""
    if x.ndim > 2:
        return (
            column_sums(x.reshape(len(x), -1), weights).reshape(-1, x.shape[-1]).sum(0)
        )
    weights = np.ones(len(x)) if weights is None else weights
    return xp.matmul(weights.astype(x.dtype), x)


def canonical_mean(canonical: Array, moved: Array) -> Array:
    """Precision × mean, from its value at the reference and then its slopes, which are
    on the last axis of `canonical`."""
    if not len(moved):
        return canonical[..., :1]
    return canonical[..., :1] - xp.matmul(canonical[..., 1:], moved)


class Quadratic(NamedTuple):
    """The likelihood of each of some unknowns, hx − ½ Hx²."""

    information: np.ndarray
    """(unknowns, 1)"""
    canonical: np.ndarray
    """(unknowns, 1 + earlier)"""

    def at(self, x: Array) -> Array:
        return ((self.canonical[:, :1] - self.information * x / 2) * x).sum(0)
