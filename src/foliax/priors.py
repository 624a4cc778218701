"""Priors, on the scale of the user's own columns.

A prior on the whole line that is given to a positive parameter is cut off at zero. A
prior with bounds that is given to a coefficient keeps that coefficient within them.
"""

import ast
import math
import numbers
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from foliax._arrays import Array, log_sigmoid, xp
from foliax.errors import InputError, unknown

__all__ = [
    "LKJ",
    "R2D2",
    "Beta",
    "Cauchy",
    "Constant",
    "Dirichlet",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Normal",
    "Prior",
    "StudentT",
    "Truncated",
    "Uniform",
    "parse",
]

_RANGES = {"positive": (0.0, math.inf), "unit": (0.0, 1.0)}
_SIGNED = ("mu", "value")


@dataclass(frozen=True)
class Prior:
    """A distribution with fixed numbers for arguments."""

    support: ClassVar[str] = "real"
    """Or "positive", "unit", "simplex", "correlations" or "coefficients"."""

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            _check(self, name, value)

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
        return self.limits != (-math.inf, math.inf)

    @property
    def bounds(self) -> tuple[float, float]:
        """The part of its support that lies within those."""
        lower, upper = _RANGES.get(self.support, self.limits)
        return max(lower, self.limits[0]), min(upper, self.limits[1])

    @property
    def flat(self) -> bool:
        """Whether it is improper."""
        return isinstance(self.base, Flat) and math.isinf(np.ptp(self.bounds))

    @property
    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def positive(self) -> bool:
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


@dataclass(frozen=True)
class Normal(Prior):
    mu: float = 0.0
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, mu: Array | float, sigma: Array) -> Array:
        return -0.5 * ((x - mu) / sigma) ** 2


@dataclass(frozen=True)
class StudentT(Prior):
    nu: float
    mu: float = 0.0
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, nu: Array | int, mu: Array | float, sigma: Array) -> Array:
        return -0.5 * (nu + 1) * xp.log1p(((x - mu) / sigma) ** 2 / nu)


@dataclass(frozen=True)
class Cauchy(Prior):
    mu: float = 0.0
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, mu: Array | float, sigma: Array) -> Array:
        return StudentT.log_kernel(x, 1, mu, sigma)


@dataclass(frozen=True)
class Laplace(Prior):
    mu: float = 0.0
    b: float = 1.0

    @staticmethod
    def log_kernel(x: Array, mu: Array, b: Array) -> Array:
        return -xp.abs(x - mu) / b


@dataclass(frozen=True)
class Flat(Prior):
    """Improper. A model whose posterior it leaves improper is refused."""

    @staticmethod
    def log_kernel(x: Array) -> Array:
        return xp.zeros_like(x)


@dataclass(frozen=True)
class HalfFlat(Flat):
    support = "positive"


@dataclass(frozen=True)
class HalfNormal(Prior):
    support = "positive"
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, sigma: Array) -> Array:
        return Normal.log_kernel(x, 0.0, sigma)


@dataclass(frozen=True)
class HalfStudentT(Prior):
    support = "positive"
    nu: float
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, nu: Array, sigma: Array) -> Array:
        return StudentT.log_kernel(x, nu, 0.0, sigma)


@dataclass(frozen=True)
class HalfCauchy(Prior):
    support = "positive"
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, sigma: Array) -> Array:
        return Cauchy.log_kernel(x, 0.0, sigma)


@dataclass(frozen=True)
class Exponential(Prior):
    """With rate `lam`, and so mean 1 / `lam`."""

    support = "positive"
    lam: float = 1.0

    @staticmethod
    def log_kernel(x: Array, lam: Array) -> Array:
        return -lam * x


@dataclass(frozen=True)
class Gamma(Prior):
    """With shape `alpha` and rate `beta`."""

    support = "positive"
    alpha: float
    beta: float

    @staticmethod
    def log_kernel(x: Array, alpha: Array, beta: Array) -> Array:
        return (alpha - 1) * xp.log(x) - beta * x


@dataclass(frozen=True)
class InverseGamma(Prior):
    """With shape `alpha` and scale `beta`: 1 / x is `Gamma(alpha, beta)`."""

    support = "positive"
    alpha: float
    beta: float

    @property
    def typical(self) -> float:
        return self.beta / self.alpha

    @staticmethod
    def log_kernel(x: Array, alpha: Array, beta: Array) -> Array:
        return -(alpha + 1) * xp.log(x) - beta / x


@dataclass(frozen=True)
class LogNormal(Prior):
    """log x is `Normal(mu, sigma)`."""

    support = "positive"
    mu: float = 0.0
    sigma: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if abs(self.mu) > 230:  # e²³⁰ is 1e100.
            raise InputError(
                f"LogNormal's mu is the mean of the logarithm, so {self.mu!r} is too "
                "far from 0."
            )

    @property
    def typical(self) -> float:
        return math.exp(self.mu)

    @staticmethod
    def log_kernel(x: Array, mu: Array, sigma: Array) -> Array:
        return Normal.log_kernel(xp.log(x), mu, sigma) - xp.log(x)


@dataclass(frozen=True)
class Uniform(Prior):
    lower: float = 0.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        _check_bounds(self, self.lower, self.upper)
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

    >>> Truncated(Normal(1, 2), upper=3).bounds
    (-inf, 3)
    """

    prior: Prior
    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        inner = self.prior
        if not isinstance(inner, Prior) or inner.support not in ("real", *_RANGES):
            raise InputError(f"Truncated takes the prior of one number, not {inner}.")
        _check_bounds(self, self.lower, self.upper)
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
            _check(self, "alpha", value)

    @staticmethod
    def log_kernel(x: Array, alpha: Array) -> Array:
        """Each share's part of it. `x` is the share's logarithm."""
        return (alpha - 1) * x


@dataclass(frozen=True)
class Beta(Prior):
    """For a parameter between 0 and 1; stretched, for one between −1 and 1."""

    support = "unit"
    alpha: float = 1.0
    beta: float = 1.0

    @staticmethod
    def log_kernel(x: Array, alpha: Array, beta: Array) -> Array:
        """`x` is the logit."""
        return (alpha - 1) * log_sigmoid(x) + (beta - 1) * log_sigmoid(-x)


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


def parse(text: str) -> Prior:
    """Read a prior as one writes it in Python, in any letter case. No code is run.

    >>> parse("normal(0, sigma=2.5)")
    Normal(mu=0, sigma=2.5)
    """
    known = {n: globals()[n] for n in __all__ if n not in ("Prior", "parse")}
    name, bracket, rest = text.strip().partition("(")
    spelt = name.strip().replace("_", "").replace("-", "").casefold()
    kind = next((known[each] for each in known if each.casefold() == spelt), None)
    if kind is None:
        raise unknown("prior", name.strip(), known)

    def read(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and kind is Truncated:
            return parse(ast.unparse(node))
        return ast.literal_eval(node)

    try:
        call = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError(text)
        named = {str(each.arg): read(each.value) for each in call.keywords}
        return kind(*map(read, call.args), **named)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        usage = ", ".join(field.name for field in fields(kind))
        raise InputError(
            f"Cannot read the prior {text!r}. Write {kind.__name__}({usage}), with a "
            f"number for each {'bound' if kind is Truncated else 'argument'}."
        ) from None


def _check(prior: Prior, name: str, value: Any) -> None:
    whose, signed = f"{type(prior).__name__}'s {name}", name in _SIGNED
    least = -math.inf if signed else 0
    if not (isinstance(value, numbers.Real) and least < float(value) < math.inf):
        kind = "finite" if signed else "positive"
        raise InputError(f"{whose} must be a {kind} number, not {value!r}.")
    if not signed and not 1e-100 < float(value) < 1e100:
        raise InputError(f"{whose} must lie between 1e-100 and 1e100.")


def _check_bounds(prior: Prior, lower: Any, upper: Any) -> None:
    real = isinstance(lower, numbers.Real) and isinstance(upper, numbers.Real)
    if not (real and lower < upper):
        raise InputError(
            f"{type(prior).__name__}'s lower and upper must be numbers in that order, "
            f"not {lower!r} and {upper!r}."
        )
