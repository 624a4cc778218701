"""Priors that keep one number between bounds, or fix it."""

import math
from dataclasses import dataclass
from typing import Any

from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.priors._prior import RANGES, Prior, check_bounds


@dataclass(frozen=True)
class Uniform(Prior):
    """Level between two finite bounds, within which it keeps the parameter."""

    lower: float = 0.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        check_bounds(self, self.lower, self.upper)
        if math.isinf(self.upper - self.lower):
            raise InputError("Uniform needs two finite bounds. Flat has none.")

    @property
    def limits(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def typical(self) -> float:
        return (self.lower + self.upper) / 2

    @staticmethod
    def log_kernel(x: Array, *bounds: Array) -> Array:
        return xp.zeros_like(x)


@dataclass(frozen=True)
class Constant(Prior):
    """Fixes a parameter. Its draws all have this value."""

    value: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.value, self.value

    @property
    def typical(self) -> float:
        return self.value

    @staticmethod
    def log_kernel(x: Array, value: Array) -> Array:
        return xp.zeros_like(x)


@dataclass(frozen=True)
class Truncated(Prior):
    """Another prior, kept between bounds.

    >>> from foliax.priors import Normal
    >>> Truncated(Normal(1, 2), upper=3).bounds
    (-inf, 3)
    """

    prior: Prior
    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        inner = self.prior
        if not isinstance(inner, Prior) or inner.support not in ("real", *RANGES):
            raise InputError(f"Truncated takes the prior of one number, not {inner}.")
        check_bounds(self, self.lower, self.upper)
        # A beta prior may be stretched down to −1.
        lower, upper = self.bounds
        lower = max(self.limits[0], -1) if self.support == "unit" else lower
        if not lower < upper:
            raise InputError(f"{self} leaves nothing of {inner}.")

    @property
    def support(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.prior.support

    @property
    def base(self) -> Prior:
        return self.prior.base

    @property
    def arguments(self) -> dict[str, Any]:
        return self.prior.arguments

    @property
    def limits(self) -> tuple[float, float]:
        lower, upper = self.prior.limits
        return max(lower, self.lower), min(upper, self.upper)

    @property
    def typical(self) -> float:
        return min(max(self.prior.typical, self.lower), self.upper)
