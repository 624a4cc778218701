"""A user's own family."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array
from foliax._compiled import jit
from foliax.errors import InputError, unknown
from foliax.regression.data import Response
from foliax.regression.families._family import Requirement, ResponseFamily, Statistic
from foliax.regression.families._links import INVERSES, LINKS, invert
from foliax.regression.terms import Auxiliary


@dataclass(frozen=True)
class Family:
    """Your own family, as one JAX log-likelihood.

    >>> def laplace(y, mu, b):
    ...     return -jnp.abs(y - mu) / b - jnp.log(2 * b)
    >>> family = Family("laplace", laplace, parameters={"b": priors.HalfNormal(5)})

    Args:
        name: For summaries and saved fits.
        log_likelihood: Of one row, as `log_likelihood(y, mu, **parameters)`. `mu` is
            the inverse link of the predictor. Keep its constants if you compare models.
        link: identity, log, logit, probit or cloglog.
        parameters: Each further parameter's default prior, whose support is the
            parameter's range. Any of them can have a formula.
        draw: `draw(random, mu, **parameters)` simulates responses from NumPy arrays and
            a NumPy generator. Predictive draws need it.
        mean: `mean(mu, **parameters)`, in NumPy, if the response's mean is not `mu`.
    """

    name: str
    log_likelihood: Callable[..., Any]
    link: str = "identity"
    parameters: Mapping[str, priors.Prior] = field(default_factory=dict)
    draw: Callable[..., Any] | None = None
    mean: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.log_likelihood):
            raise InputError(
                "A Family takes a name, and then a log-likelihood function."
            )
        if self.link not in LINKS:
            raise unknown("link", self.link, LINKS)
        if not isinstance(self.parameters, Mapping):
            raise InputError("parameters must be a dict, such as {'b': HalfNormal(5)}.")
        for name, prior in self.parameters.items():
            if name == "mu" or not str(name).isidentifier():
                raise InputError(f"{name!r} cannot name a family's parameter.")
            if not isinstance(prior, priors.Prior) or prior.support not in _RANGES:
                raise InputError(
                    f"The parameter {name!r} needs a prior for one number, such as "
                    f"HalfNormal(5), not {prior!r}."
                )


_RANGES = {"real": "identity", "positive": "log", "unit": "logit"}


@dataclass(frozen=True)
class Own(ResponseFamily):
    family: Family = field(compare=False)
    token: object = field(default_factory=object)
    """Makes each model compile anew, since the function may read data that changes."""

    row_work, own, takes_labels = 20.0, True, True

    @property
    def name(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.family.name

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return tuple(
            Auxiliary(name, _RANGES[prior.support], "none")
            for name, prior in self.family.parameters.items()
        )

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        values = (auxiliary[i] for i in range(len(self.parameters)))
        return _kernel(self, statistic[0], [eta, *values])

    def log_likelihood(self, y: Array, at: list[Array]) -> Array:
        """Of each row. `at` holds η, then the parameters on their links' scales."""

        def row(y: Array, mu: Array, *values: Array) -> Array:
            return self.family.log_likelihood(y, mu, **self._named(values))

        links = [self.link, *(parameter.link for parameter in self.parameters)]
        return jnp.vectorize(row)(y, *map(invert, links, at))

    def slopes(self, y: Array, at: list[Array]) -> list[Array]:
        """Each row's derivative in each of `at`. They are taken in forward mode, where
        the branch of a `jnp.where` that is not taken cannot make them NaN."""

        def slope(i: int) -> Array:
            def along(value: Array) -> Array:
                return self.log_likelihood(y, [*at[:i], value, *at[i + 1 :]])

            return jax.jvp(along, (at[i],), (jnp.ones_like(at[i]),))[1]

        return [slope(i) for i in range(len(at))]

    def mean(self, eta: np.ndarray, *values: np.ndarray) -> np.ndarray:
        mu = INVERSES[self.link](eta)
        if self.family.mean is None:
            return mu
        return np.broadcast_to(self.family.mean(mu, **self._named(values)), mu.shape)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> np.ndarray:
        if self.family.draw is None:
            raise InputError(
                f"To simulate responses, give the family {self.name!r} a draw function."
            )
        mu, *rest = np.broadcast_arrays(INVERSES[self.link](eta), *values)
        found = np.asarray(self.family.draw(random, mu, **self._named(rest)))
        if found.shape != mu.shape:
            raise InputError(
                f"The draw function of {self.name!r} must return an array of mu's "
                f"shape, {mu.shape}, not {found.shape}."
            )
        return found

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return tuple(self.family.parameters.values())

    def start(self, scale: float) -> tuple[float, ...]:
        return tuple(prior.typical for prior in self.family.parameters.values())

    def requirements(self, response: Response) -> Iterator[Requirement]:
        """That the function works about where sampling will start."""
        mean = response.values.mean()
        centre = {"identity": mean, "log": np.log(abs(mean) or 1)}.get(self.link, 0.0)
        pairs = zip(self.parameters, self.start(1.0), strict=True)
        at = list(np.array([centre, *(LINKS[p.link](value) for p, value in pairs)]))
        both = jit(lambda *given: (self.log_likelihood(*given), self.slopes(*given)))
        try:
            with jax.enable_x64():
                found, slopes = both(response.values, at)
        except (jax.errors.JAXTypeError, TypeError, ValueError) as error:
            raise InputError(
                f"The log-likelihood of {self.name!r} must take "
                f"({', '.join(['y', 'mu', *self.family.parameters])}) and return one "
                f"number, using jax.numpy. It failed with: {str(error).splitlines()[0]}"
            ) from error
        need = "responses whose log-likelihood is finite at the start"
        yield np.isfinite(found), need, response.values
        need = "a finite gradient at the start"
        yield np.isfinite(slopes).all(0), need, response.values

    def _named(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.family.parameters, values, strict=True))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _kernel(family: Own, y: Array, at: list[Array]) -> Array:
    return family.log_likelihood(y, at)


@_kernel.defjvp
def _kernel_jvp(family: Own, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """A derivative that is not finite counts as 0. Gradients only steer proposals, and
    the density alone accepts them, so the draws stay exact."""
    slopes = (jnp.where(jnp.isfinite(a), a, 0) for a in family.slopes(*primals))
    changes = map(jnp.multiply, slopes, tangents[1])
    return _kernel(family, *primals), reduce(jnp.add, changes)
