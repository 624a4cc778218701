"""What a log density, a NumPyro model and a PyMC model all become."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from itertools import accumulate, pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._compiled import jit
from foliax.errors import InputError, unknown
from foliax.inference import Variable
from foliax.inference.density import MAX_DIMENSION
from foliax.samplers import LogDensity

type Values = Mapping[str, Any]


@dataclass(frozen=True)
class Posterior:
    """A density of named arrays, each of which may take any real values."""

    log_density: Callable[[Values], Any]
    start: Mapping[str, np.ndarray]
    explain: Callable[[float], str]
    """Why the log density at the start has this value, which is not finite."""
    report: Callable[[Values], Values] | None = None
    """The variables of the trace, if they are not the arrays themselves."""
    dims: Mapping[str, Any] = field(default_factory=dict)
    coords: Values = field(default_factory=dict)
    data: Mapping[str, Values] = field(default_factory=dict)
    """Further groups of the trace."""

    def __post_init__(self) -> None:
        axes = {"chain", "draw", *(axis for v in self.variables for axis in v.axes)}
        for name in self.start:
            if not isinstance(name, str) or not name or name in axes:
                raise InputError(
                    f"{name!r} cannot name a variable. Use a text that names no axis "
                    "of the trace, such as 'chain' or 'draw'."
                )
        size = sum(variable.size for variable in self.variables)
        if not 0 < size <= MAX_DIMENSION:
            raise InputError(
                f"There must be between 1 and {MAX_DIMENSION:,} parameters, but there "
                f"are {size:,}."
            )

    @property
    def variables(self) -> list[Variable]:
        return [
            Variable(name, {f"{name}_dim_{i}": range(n) for i, n in enumerate(a.shape)})
            for name, a in self.start.items()
        ]

    def named(self, position: Array) -> dict[str, Array]:
        variables = self.variables
        bounds = pairwise(accumulate((v.size for v in variables), initial=0))
        return {
            v.name: position[first:last].reshape(v.shape)
            for v, (first, last) in zip(variables, bounds, strict=True)
        }

    @property
    def origin(self) -> np.ndarray:
        """The start, as one vector."""
        return np.concatenate([a.ravel() for a in self.start.values()])

    def of_vector(self, position: Array) -> Array:
        return jnp.asarray(self.log_density(self.named(position)), float)

    def flatten(self) -> tuple[LogDensity, np.ndarray]:
        """The density of one vector for a named method, and the start.

        It is a new function each time, so JAX never reuses data that it closed over
        before, and is compiled, so the user's code is traced once.
        """
        compiled = jit(lambda position: self.of_vector(position))
        return LogDensity.of(lambda position: compiled(position)), self.origin


def numbers(name: Any, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise InputError(
            f"init must be an array of finite numbers, or a dict of them, but {name!r} "
            "is not."
        )
    return array


def of_function(log_density: Callable[[Any], Any], init: Any) -> Posterior:
    def explain(value: float) -> str:
        return (
            f"The log density at init is {value}, so init is outside the support. "
            "Give an init at which it is finite."
        )

    if isinstance(init, Mapping):
        return Posterior(log_density, {k: numbers(k, init[k]) for k in init}, explain)
    return Posterior(lambda p: log_density(p["x"]), {"x": numbers("x", init)}, explain)


def refuse_discrete(names: list[str]) -> None:
    if names:
        raise InputError(
            f"foliax samples continuous parameters only, and {names[0]!r} is discrete. "
            "Sum it out of the model, as a mixture distribution does, or give its data."
        )


def explain_terms(value: float, terms: Values) -> str:
    """`terms` are the parts of a model's log density, by name."""
    faults = [name for name, term in terms.items() if not np.isfinite(term).all()]
    cause = f", because of {faults[0]!r}" if faults else ""
    return (
        f"The model's log density is {value} wherever sampling could start{cause}. "
        "Look for missing or impossible values in its data, or give an init."
    )


def check_call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Values, advice: str
) -> None:
    try:
        signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"The function cannot be called {advice} ({error}).") from None


def check_init_names(init: Values, parameters: Collection[str]) -> None:
    for name in init:
        if name not in parameters:
            raise unknown("parameter in init", name, parameters)


def check_init_support(init: Values, unconstrained: Values) -> None:
    for name in init:
        if not np.isfinite(unconstrained[name]).all():
            raise InputError(f"init is outside the support of {name!r}.")


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A model's init, which may be one number for a whole array."""
    try:
        return np.broadcast_to(numbers(name, value), shape)
    except ValueError as error:
        raise InputError(f"init does not fit {name!r}, of shape {shape}.") from error
