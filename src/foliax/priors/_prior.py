"""What every prior gives, and the checks of its arguments."""

import math
import numbers
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from foliax._arrays import Array
from foliax.errors import InputError

RANGES = {"positive": (0.0, math.inf), "unit": (0.0, 1.0)}
_SIGNED = ("mu", "value")


@dataclass(frozen=True)
class Prior:
    """A distribution with fixed numbers for arguments."""

    support: ClassVar[str] = "real"
    """Or "positive", "unit", "simplex", "correlations" or "coefficients"."""
    level: ClassVar[bool] = False
    """Its density is the same over all its support."""

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            check_argument(self, name, value)

    def __str__(self) -> str:
        return self.text(".4g")

    def text(self, form: str = "") -> str:
        """As `parse` reads it, by default with every digit."""

        def shown(value: Any) -> str:
            if isinstance(value, tuple):
                return f"[{', '.join(map(shown, value))}]"
            if isinstance(value, Prior):
                return value.text(form)
            return format(float(value), form)

        pairs = ((field.name, getattr(self, field.name)) for field in fields(self))
        listed = (f"{k}={shown(v)}" for k, v in pairs if v not in (math.inf, -math.inf))
        return f"{type(self).__name__}({', '.join(listed)})"

    @property
    def base(self) -> "Prior":
        """Before any truncation."""
        return self

    @property
    def limits(self) -> tuple[float, float]:
        """What the user has kept the parameter between."""
        return -math.inf, math.inf

    @property
    def restricts(self) -> bool:
        """Whether it has a finite limit."""
        return self.limits != (-math.inf, math.inf)

    @property
    def bounds(self) -> tuple[float, float]:
        """The part of its support that lies within those."""
        lower, upper = RANGES.get(self.support, self.limits)
        return max(lower, self.limits[0]), min(upper, self.limits[1])

    @property
    def flat(self) -> bool:
        """Whether it is improper."""
        return self.base.level and math.isinf(np.ptp(self.bounds))

    @property
    def built_in(self) -> bool:
        """Whether it is foliax's, and not a user's own."""
        return type(self.base).__module__.startswith("foliax.priors.")

    @property
    def arguments(self) -> dict[str, Any]:
        """Its numbers, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def positive(self) -> bool:
        """Whether its support is the positive numbers."""
        return self.support == "positive"

    @property
    def typical(self) -> float:
        """A value that the prior finds ordinary."""
        given = self.arguments
        if self.support == "real":
            return given.get("mu", 0.0)
        if self.support == "unit":
            return given["alpha"] / (given["alpha"] + given["beta"])
        rate = given.get("lam", given.get("beta", 1.0))
        return given.get("sigma", given.get("alpha", 1.0) / rate)

    @staticmethod
    def log_kernel(x: Array, *arguments: Any, **named: Any) -> Array:
        """The log density, inside the support and up to a constant."""
        raise NotImplementedError

    @property
    def log_integral(self) -> float:
        """Of that kernel over its support, for a built-in prior of one number."""
        raise NotImplementedError


def check_argument(prior: Prior, name: str, value: Any) -> None:
    whose, signed = f"{type(prior).__name__}'s {name}", name in _SIGNED
    least = -math.inf if signed else 0
    if not (isinstance(value, numbers.Real) and least < float(value) < math.inf):
        kind = "finite" if signed else "positive"
        raise InputError(f"{whose} must be a {kind} number, not {value!r}.")
    if not signed and not 1e-100 < float(value) < 1e100:
        raise InputError(f"{whose} must lie between 1e-100 and 1e100.")


def check_bounds(prior: Prior, lower: Any, upper: Any) -> None:
    real = isinstance(lower, numbers.Real) and isinstance(upper, numbers.Real)
    if not (real and lower < upper):
        raise InputError(
            f"{type(prior).__name__}'s lower and upper must be numbers in that order, "
            f"not {lower!r} and {upper!r}."
        )
