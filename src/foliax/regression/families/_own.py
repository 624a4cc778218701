"""A user's own family."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, is_jax
from foliax._compiled import jit
from foliax.errors import InputError, some, unknown
from foliax.priors._area import log_area
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import Requirement, ResponseFamily, Statistic
from foliax.regression.families._links import (
    CHANCES,
    INVERSES,
    LINKS,
    MEAN_LINKS,
    Tails,
    invert,
    log_complement,
)
from foliax.regression.families._shared import whole_cut_offs
from foliax.regression.terms import Auxiliary, Design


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
        link: identity, log, logit, probit, cloglog, inverse or inverse_squared.
        parameters: Each further parameter's default prior, whose support is the
            parameter's range. It can have a formula, unless the prior has bounds.
        draw: `draw(random, mu, **parameters)` simulates responses from NumPy arrays and
            a NumPy generator. Predictive draws need it.
        mean: `mean(mu, **parameters)`, in NumPy, if the response's mean is not `mu`.
        discrete: Whether the response is a whole number.
        log_cdf: `log_cdf(y, mu, **parameters)` is log P(at most y), in JAX.
        log_survival: Likewise log P(above y). Either allows censoring and truncation.
            Give both to keep the far tails accurate.

    All of the functions also get, by name, the `trials` of `p(y, trials)` and the
    columns of `given(y, size, dose=d)` on the left of the formula.
    """

    name: str
    log_likelihood: Callable[..., Any]
    link: str = "identity"
    parameters: Mapping[str, priors.Prior] = field(default_factory=dict)
    draw: Callable[..., Any] | None = None
    mean: Callable[..., Any] | None = None
    discrete: bool = False
    log_cdf: Callable[..., Any] | None = None
    log_survival: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.log_likelihood):
            raise InputError(
                "A Family takes a name, and then a log-likelihood function."
            )
        if self.link not in MEAN_LINKS:
            raise unknown("link", self.link, MEAN_LINKS)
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
_TAILS = "log_cdf", "log_survival"
SUPPORTS = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0), (-np.pi, np.pi)
COUNTS = 100_000
"""So many chances are added up. For larger counts, the area serves as well."""


@dataclass(frozen=True)
class Own(ResponseFamily):
    family: Family = field(compare=False)
    token: object = field(default_factory=object)
    """Makes each model compile anew, since the function may read data that changes."""
    columns: tuple[str, ...] = ()
    """The names of those that its functions read beside the parameters."""

    row_work, own, takes_labels = 20.0, True, True
    ratios: ClassVar = {"log": "Ratio", "logit": "Odds ratio"}

    @property
    def name(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.family.name

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return tuple(
            Auxiliary(name, _RANGES[prior.support], "none")
            for name, prior in self.family.parameters.items()
        )

    @property
    def discrete(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.family.discrete

    @property
    def tail_work(self) -> float | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        return 100.0 if self.family.log_cdf or self.family.log_survival else None

    @property
    def state(self) -> dict[str, Any]:
        return {"columns": list(self.columns)} if self.columns else {}

    def with_state(self, state: Mapping[str, Any]) -> Self:
        return replace(self, columns=tuple(state.get("columns", ())))

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        return replace(self, columns=tuple(_columns(response)))

    def with_formulas(self, design: Design, across: AllReduce) -> Self:
        for name, prior in self.family.parameters.items():
            if prior.restricts and name in design.others:
                raise InputError(
                    f"A formula would not keep {name!r} within the bounds of {prior}. "
                    "In the family, give it a prior with none of its own: a positive "
                    "one for the log link, or a Beta for the logit."
                )
        return self

    def known(self, statistic: Statistic) -> Statistic:
        return statistic[1:]

    def known_in(self, response: Response) -> Statistic:
        return tuple(_columns(response).values())

    def observed(self, response: Response) -> np.ndarray:
        trials = 1 if response.trials is None else np.maximum(response.trials, 1)
        return response.values / trials

    def statistic(self, response: Response) -> Statistic:
        return response.values, *self.known_in(response)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        values = (auxiliary[i] for i in range(len(self.parameters)))
        return _steered(self, "log_likelihood", list(statistic), [eta, *values])

    def cut_offs(self, bounds: np.ndarray, y: np.ndarray) -> np.ndarray:
        return whole_cut_offs(bounds) if self.discrete else bounds

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        count = len(self.parameters)
        given = [end, *auxiliary[count:]], [eta, *auxiliary[:count]]
        with jax.enable_x64():
            names = (name for name in _TAILS if getattr(self.family, name))
            first, *second = (_steered(self, name, *given) for name in names)
            other = second[0] if second else log_complement(first)
        both = (first, other) if self.family.log_cdf else (other, first)
        return both if is_jax(eta) else jax.tree.map(np.asarray, both)

    def by_row(self, function: str, rows: list[Array], at: list[Array]) -> Array:
        """One of the user's functions, of y and the columns in `rows`. `at` holds η,
        then the parameters on their links' scales."""

        def row(y: Array, mu: Array, *values: Array) -> Array:
            return getattr(self.family, function)(y, mu, **self._named(values))

        links = [self.link, *(parameter.link for parameter in self.parameters)]
        return jnp.vectorize(row)(rows[0], *map(invert, links, at), *rows[1:])

    def slopes(self, function: str, rows: list[Array], at: list[Array]) -> list[Array]:
        """Each row's derivative in each of `at`. They are taken in forward mode, where
        the branch of a `jnp.where` that is not taken cannot make them NaN."""

        def slope(i: int) -> Array:
            def along(value: Array) -> Array:
                return self.by_row(function, rows, [*at[:i], value, *at[i + 1 :]])

            return jax.jvp(along, (at[i],), (jnp.ones_like(at[i]),))[1]

        return [slope(i) for i in range(len(at))]

    def values(self, auxiliary: Sequence[np.ndarray]) -> list[np.ndarray]:
        count = len(self.parameters)
        return [*super().values(auxiliary[:count]), *auxiliary[count:]]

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
        return tuple(map(_start, self.family.parameters.values()))

    def requirements(self, response: Response) -> Iterator[Requirement]:
        """That the functions work about where sampling will start."""
        y, ends = response.values, response.interval
        if self.discrete:
            yield y == np.round(y), "whole numbers", y
        own = replace(self, columns=tuple(_columns(response)))
        if clash := {"y", "mu", *self.family.parameters}.intersection(own.columns):
            raise InputError(f"{clash.pop()!r} cannot name a column of given().")
        seen = np.ones(len(y), bool) if ends is None else ends[:, 0] == ends[:, 1]
        found, slopes = own._at_the_start("log_likelihood", response)
        need = "responses whose log-likelihood is finite at the start"
        yield np.isfinite(found) | ~seen, need, y
        yield np.isfinite(slopes).all(0) | ~seen, "a finite gradient at the start", y
        limited = ends is not None or response.bounds is not None
        for name in (each for each in _TAILS if limited and getattr(self.family, each)):
            found = own._at_the_start(name, response)[0]
            yield np.asarray(found) <= 1e-9, f"a {name} of 0 or less at the start", y

    def check_density(self, response: Response) -> None:
        """In the first row and where sampling starts, it must add up to 1 over one of
        the usual ranges, with or without chances of exactly 0 and 1."""
        at = self._start(response)
        y, *known = (a[0] for a in self.statistic(response))
        compiled = jit(lambda y: self.by_row("log_likelihood", [y, *known], at))

        def log_density(y: np.ndarray) -> np.ndarray:
            with jax.enable_x64():
                return np.array(compiled(y))

        with np.errstate(all="ignore"):
            chances = np.nan_to_num(np.exp(log_density(np.arange(1.0 * COUNTS))))
            areas = (np.exp(log_area(log_density, *ends, y)) for ends in SUPPORTS)
            atoms = 0, chances[0], chances[:2].sum()
            totals = (area + atom for area in areas for atom in atoms)
            if (response.values % 1 == 0).all():
                ends = [2, COUNTS, *(int(n) + 1 for n in known if n >= 0)]
                sums = [chances[first:end].sum() for first in (0, 1) for end in ends]
                totals = chain(sums, totals)
            if not any(abs(total - 1) < 0.01 for total in totals):
                raise InputError(
                    f"The evidence needs a density, but that of {self.name!r} does "
                    "not add up to 1 over the response. Keep all constants in its "
                    "log_likelihood, and return -inf outside the response's range."
                )

    def _start(self, response: Response) -> list[Array]:
        """η and the parameters, on their links' scales."""
        centre = self.observed(response).mean()
        if self.link != "identity":
            centre = 0.0 if self.link in CHANCES else LINKS[self.link](abs(centre) or 1)
        pairs = zip(self.parameters, self.start(1.0), strict=True)
        return list(np.array([centre, *(LINKS[p.link](value) for p, value in pairs)]))

    def _at_the_start(self, function: str, response: Response) -> tuple[Array, Array]:
        at = self._start(response)
        both = jit(lambda *a: (self.by_row(function, *a), self.slopes(function, *a)))
        try:
            with jax.enable_x64():
                return both(list(self.statistic(response)), at)
        except (jax.errors.JAXTypeError, TypeError, ValueError) as error:
            names = ", ".join(["y", "mu", *self.family.parameters, *self.columns])
            raise InputError(
                f"The {function} of {self.name!r} must take ({names}) and return one "
                f"number, using jax.numpy. It failed with: {str(error).splitlines()[0]}"
            ) from error

    def _named(self, values: Any) -> dict[str, Any]:
        names = [*self.family.parameters, *self.columns]
        if len(values) < len(names):
            raise InputError(
                f"The family {self.name!r} reads {some(self.columns)} from the left of "
                "the formula, but the rows lack the columns for that."
            )
        return dict(zip(names, values, strict=True))


def _start(prior: priors.Prior) -> float:
    """Not on a bound, where a likelihood is often not finite."""
    (lower, upper), value = prior.bounds, prior.typical
    margin = min((upper - lower) / 2, 1)
    return value + margin * (int(value == lower) - int(value == upper))


def _columns(response: Response) -> dict[str, np.ndarray]:
    found = {} if response.trials is None else {"trials": response.trials}
    given: Any = response.given
    return found if given is None else found | {k: given[k] for k in given.dtype.names}


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _steered(family: Own, function: str, rows: list[Array], at: list[Array]) -> Array:
    return family.by_row(function, rows, at)


@_steered.defjvp
def _(family: Own, function: str, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """A derivative that is not finite counts as 0. Gradients only steer proposals, and
    the density alone accepts them, so the draws stay exact."""
    slopes = family.slopes(function, *primals)
    slopes = (jnp.where(jnp.isfinite(each), each, 0) for each in slopes)
    changes = map(jnp.multiply, slopes, tangents[1])
    return _steered(family, function, *primals), reduce(jnp.add, changes)
