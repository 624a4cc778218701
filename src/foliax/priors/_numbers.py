"""Priors of one number."""

import math
from dataclasses import dataclass

from scipy import special

from foliax._arrays import Array, log_sigmoid, xp
from foliax.errors import InputError
from foliax.priors._prior import Prior


@dataclass(frozen=True)
class Normal(Prior):
    """With mean `mu` and standard deviation `sigma`."""

    mu: float = 0.0
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, mu: Array | float, sigma: Array) -> Array:
        return -0.5 * ((x - mu) / sigma) ** 2

    @property
    def log_integral(self) -> float:
        return math.log(self.sigma * math.sqrt(math.tau))


@dataclass(frozen=True)
class StudentT(Prior):
    """With `nu` degrees of freedom, centre `mu` and scale `sigma`."""

    nu: float
    mu: float = 0.0
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, nu: Array | int, mu: Array | float, sigma: Array) -> Array:
        return -0.5 * (nu + 1) * xp.log1p(((x - mu) / sigma) ** 2 / nu)

    @property
    def log_integral(self) -> float:
        return math.log(self.sigma * self.nu**0.5) + special.betaln(0.5, self.nu / 2)


@dataclass(frozen=True)
class Cauchy(Prior):
    """With centre `mu` and scale `sigma`. It is a Student t with `nu` = 1."""

    mu: float = 0.0
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, mu: Array | float, sigma: Array) -> Array:
        return StudentT.log_kernel(x, 1, mu, sigma)

    @property
    def log_integral(self) -> float:
        return math.log(math.pi * self.sigma)


@dataclass(frozen=True)
class Laplace(Prior):
    """The double exponential, with density proportional to exp(−|x − mu| / b)."""

    mu: float = 0.0
    b: float = 1.0

    @staticmethod
    def log_kernel(x: Array, mu: Array, b: Array) -> Array:
        return -xp.abs(x - mu) / b

    @property
    def log_integral(self) -> float:
        return math.log(2 * self.b)


@dataclass(frozen=True)
class Flat(Prior):
    """Improper. A model whose posterior it leaves improper is refused."""

    level = True

    @staticmethod
    def log_kernel(x: Array) -> Array:
        return xp.zeros_like(x)


@dataclass(frozen=True)
class HalfFlat(Flat):
    """Improper, and level over the positive numbers."""

    support = "positive"


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The positive half of `Normal(0, sigma)`."""

    support = "positive"
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, sigma: Array) -> Array:
        return Normal.log_kernel(x, 0.0, sigma)

    @property
    def log_integral(self) -> float:
        return Normal(0, self.sigma).log_integral - math.log(2)


@dataclass(frozen=True)
class HalfStudentT(Prior):
    """The positive half of `StudentT(nu, 0, sigma)`."""

    support = "positive"
    nu: float
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, nu: Array, sigma: Array) -> Array:
        return StudentT.log_kernel(x, nu, 0.0, sigma)

    @property
    def log_integral(self) -> float:
        return StudentT(self.nu, 0, self.sigma).log_integral - math.log(2)


@dataclass(frozen=True)
class HalfCauchy(Prior):
    """The positive half of `Cauchy(0, sigma)`, so `sigma` is its median."""

    support = "positive"
    sigma: float = 1.0

    @staticmethod
    def log_kernel(x: Array, sigma: Array) -> Array:
        return Cauchy.log_kernel(x, 0.0, sigma)

    @property
    def log_integral(self) -> float:
        return math.log(math.pi / 2 * self.sigma)


@dataclass(frozen=True)
class Exponential(Prior):
    """With rate `lam`, and so mean 1 / `lam`."""

    support = "positive"
    lam: float = 1.0

    @staticmethod
    def log_kernel(x: Array, lam: Array) -> Array:
        return -lam * x

    @property
    def log_integral(self) -> float:
        return -math.log(self.lam)


@dataclass(frozen=True)
class Gamma(Prior):
    """With shape `alpha` and rate `beta`."""

    support = "positive"
    alpha: float
    beta: float

    @staticmethod
    def log_kernel(x: Array, alpha: Array, beta: Array) -> Array:
        return (alpha - 1) * xp.log(x) - beta * x

    @property
    def log_integral(self) -> float:
        return math.lgamma(self.alpha) - self.alpha * math.log(self.beta)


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

    @property
    def log_integral(self) -> float:
        return Gamma(self.alpha, self.beta).log_integral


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

    @property
    def log_integral(self) -> float:
        return Normal(0, self.sigma).log_integral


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

    @property
    def log_integral(self) -> float:
        return special.betaln(self.alpha, self.beta)
