"""A user's function apart from its data, so that new data share its compiled code.

The function is traced anew on each call, since nothing else shows what it now does.
The arrays and numbers that it closed over are then taken out of the trace, and what is
left is compared, operation by operation, with the traces of earlier calls.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.core import eval_jaxpr
from jax.extend import core

from foliax._compiled import full_precision
from foliax._devices import digest
from foliax._process import private_arrays

PLAIN = (0, 0.5, 1, 2, np.inf)
"""Numbers of these sizes stay in the code, where XLA simplifies with them."""
RULES = ("custom_jvp_call", "custom_vjp_call")
"""These carry a rule for derivatives, which is a new object in every trace."""


class Data(NamedTuple):
    arrays: list[Any]
    numbers: Any
    """Single floats, in one vector, since each argument adds to a call's time."""

    def on_device(self) -> "Data":
        return jax.device_put(self)


class Traced:
    """A function of (data, x), equal to any other that has the same operations.

    Rules for derivatives are not compared, so differentiate before tracing.
    """

    def __init__(self, jaxpr: Any, numbers: list[Any]) -> None:
        self.jaxpr, self._numbers = jaxpr, numbers
        self._key = _operations(jaxpr)
        self._hash = hash(self._key)
        self.shapes = [each.aval for each in jaxpr.outvars]

    def __call__(self, data: Data, x: Any) -> list[Any]:
        numbers = [data.numbers[i].astype(a.dtype) for i, a in enumerate(self._numbers)]
        return eval_jaxpr(self.jaxpr, [], *data.arrays, *numbers, x)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Traced) and self._key == other._key)


def trace(function: Callable[[Any], Any], x: np.ndarray) -> tuple[Traced, Data]:
    """For a function of one array. Data that a loop's body holds as single numbers, or
    that a compiled function within it holds, stay in the code."""
    with private_arrays(), full_precision():
        closed: Any = jax.make_jaxpr(lambda x: function(x))(x)
    jaxpr = closed.jaxpr
    arrays, numbers = dict(zip(jaxpr.constvars, closed.consts, strict=True)), {}

    def lifted(atom: Any) -> Any:
        if not isinstance(atom, core.Literal):
            return atom
        if np.ndim(atom.val):
            arrays[variable := core.Var(atom.aval)] = atom.val
        elif np.asarray(atom.val).dtype.kind == "f" and abs(atom.val) not in PLAIN:
            numbers[variable := core.Var(atom.aval)] = float(atom.val)
        else:
            return atom
        return variable

    steps = [each.replace(invars=list(map(lifted, each.invars))) for each in jaxpr.eqns]
    inputs = [*arrays, *numbers, *jaxpr.invars]
    jaxpr = jaxpr.replace(constvars=[], invars=inputs, eqns=steps)
    # A view, since JAX remembers an array's conversion by its identity.
    held = [
        a if isinstance(a, jax.Array) else np.asarray(a).view() for a in arrays.values()
    ]
    data = Data(held, np.array([*numbers.values()], float))
    return Traced(jaxpr, [each.aval for each in numbers]), data


def _operations(value: Any) -> Hashable:
    """All that a trace, or a setting of one of its operations, says, as tuples."""
    if isinstance(value, tuple | list):
        return tuple(map(_operations, value))
    if not hasattr(value, "eqns"):
        return value if isinstance(value, Hashable) else object()
    jaxpr, places = getattr(value, "jaxpr", value), {}

    def named(atoms: Any) -> Hashable:
        return tuple(
            (_contents(a.val), a.aval)
            if isinstance(a, core.Literal)
            else (places.setdefault(a, len(places)), a.aval)
            for a in atoms
        )

    found: list[Any] = [*map(_contents, getattr(value, "consts", ()))]
    found.append(named([*jaxpr.constvars, *jaxpr.invars]))
    for step in jaxpr.eqns:
        name = step.primitive.name
        settings = [
            pair
            for pair in step.params.items()
            if name not in RULES or pair[0] == "call_jaxpr"
        ]
        found.append(
            (name, named(step.invars), named(step.outvars), _operations(settings))
        )
    return *found, named(jaxpr.outvars)


def _contents(array: Any) -> bytes:
    if isinstance(array, jax.Array) and jax.numpy.issubdtype(
        array.dtype, jax.dtypes.prng_key
    ):
        array = jax.random.key_data(array)
    return digest(np.asarray(array))
