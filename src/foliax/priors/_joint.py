"""Priors of several numbers together."""

from dataclasses import dataclass

import numpy as np

from foliax._arrays import Array
from foliax.errors import InputError
from foliax.priors._prior import Prior, check_argument


@dataclass(frozen=True)
class Dirichlet(Prior):
    """For shares that add up to 1. One `alpha` serves all, or each has its own."""

    support = "simplex"
    alpha: float | tuple[float, ...] = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.alpha, list | np.ndarray):
            object.__setattr__(self, "alpha", tuple(np.ravel(self.alpha).tolist()))
        several = isinstance(self.alpha, tuple) and self.alpha
        for value in several or [self.alpha]:
            check_argument(self, "alpha", value)

    @staticmethod
    def log_kernel(x: Array, alpha: Array) -> Array:
        """Each share's part of it. `x` is the share's logarithm."""
        return (alpha - 1) * x


@dataclass(frozen=True)
class Horseshoe(Prior):
    """The regularised horseshoe (Piironen and Vehtari 2017), for many coefficients of
    which about a `share` matter.

    It applies to the effect of one sd of each column, so that units do not matter. The
    large ones have a t prior with `slab_nu` degrees of freedom and scale `slab_sigma`,
    in sds of the response under the identity link.
    """

    support = "coefficients"
    share: float = 0.2
    slab_sigma: float = 2.0
    slab_nu: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.share >= 1:
            raise InputError(f"Horseshoe's share must be below 1, not {self.share!r}.")


@dataclass(frozen=True)
class R2D2(Prior):
    """A prior on the share R² of the variance that some coefficients explain together
    (Zhang et al. 2022).

    R² is beta, with this `mean` and `precision`. The effect of one sd of column j is
    N(0, σ² φⱼ R² / (1 − R²)), where the shares φ are Dirichlet(`concentration`). σ is
    1, but under the identity link it is the family's `sigma`, or the response's sd if
    there is no single one.
    """

    support = "coefficients"
    mean: float = 0.5
    precision: float = 2.0
    concentration: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean >= 1:
            raise InputError(f"R2D2's mean must be below 1, not {self.mean!r}.")


@dataclass(frozen=True)
class LKJ(Prior):
    """For a correlation matrix R, with density |R|^(`eta` − 1)."""

    support = "correlations"
    eta: float = 1.0

    @staticmethod
    def log_kernel(x: Array, eta: Array) -> Array:
        """`x` is the log-determinant."""
        return (eta - 1) * x
