"""Priors, on the scale of the user's own columns.

A prior on the whole line that is given to a positive parameter is cut off at zero. A
positive prior that is given to a coefficient makes that coefficient positive.
"""

import ast
import math
import numbers
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from foliax._arrays import Array, log_sigmoid, xp
from foliax.errors import InputError, unknown

__all__ = [
    "LKJ",
    "Beta",
    "Cauchy",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "Laplace",
    "Normal",
    "Prior",
    "StudentT",
    "parse",
]


@dataclass(frozen=True)
class Prior:
    """A distribution with fixed numbers for arguments."""

    support: ClassVar[str] = "real"
    """Or "positive", "unit", "correlations" or "coefficients"."""

    def __post_init__(self) -> None:
        for name, value in self.arguments.items():
            least = -math.inf if name == "mu" else 0
            if not (isinstance(value, numbers.Real) and least < value < math.inf):  # pyright: ignore[reportOperatorIssue]
                kind = "finite" if name == "mu" else "positive"
                raise InputError(
                    f"{type(self).__name__}'s {name} must be a {kind} number, "
                    f"not {value!r}."
                )
            if name != "mu" and not 1e-100 < value < 1e100:  # pyright: ignore[reportOperatorIssue]
                raise InputError(
                    f"{type(self).__name__}'s {name} must lie between 1e-100 and 1e100."
                )

    def __str__(self) -> str:
        listed = ", ".join(f"{k}={v:.4g}" for k, v in self.arguments.items())
        return f"{type(self).__name__}({listed})"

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
    try:
        call = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError(text)
        named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        return kind(*map(ast.literal_eval, call.args), **named)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        usage = ", ".join(field.name for field in fields(kind))
        raise InputError(
            f"Cannot read the prior {text!r}. Write {kind.__name__}({usage}), with a "
            "number for each argument."
        ) from None
