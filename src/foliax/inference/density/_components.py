"""The components of a density that sums over alternatives, read from its trace.

With a discrete parameter summed out, π(x) = Σₖ πₖ(x). A narrow πₖ is lost in the sum's
rounding nearly everywhere, so no values of π lead to it. But log πₖ slopes towards its
mode from anywhere. So the trace is run again, with each log Σₖ exp aₖ replaced by one
aₖ. What that finds is checked against π itself, so a sum that is no mixture, such as a
softmax's, does no harm.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend import core

from foliax._process import private_arrays
from foliax.inference.density._density import Density
from foliax.inference.density._pose import MAX_DENSE

MAX_SUMS = 8
"""An operation that makes more sums than this has one for each row. Each row then turns
gradually from one component to another, which makes basins wide."""
MAX_PICKS = 64
"""So does a density with more such sums in all, from a Python loop over its rows."""
CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "logsumexp": "call_jaxpr"}
"""Operations that are opened, and the setting that holds their trace. Loops are not,
nor other functions with a derivative of their own, which may have none without it."""
MOVES = {
    *("abs", "broadcast_in_dim", "concatenate", "convert_element_type", "copy"),
    *("reshape", "select_n", "slice", "squeeze", "stack", "transpose"),
}
"""These only move positive numbers about, so they can move their logarithms instead."""


@dataclass(eq=False)
class _Value:
    """An array in a trace."""

    shape: tuple[int, ...] = ()
    constant: Any = None
    varies: bool = False
    """It depends on the position."""
    terms: int = 0
    """It is a weighted sum of so many exponentials, if any."""
    components: int = 1
    """Of the mixtures that went into it."""


class _Step(NamedTuple):
    name: str
    apply: Callable[..., Any]
    settings: dict[str, Any]
    inputs: list[_Value]
    outputs: list[_Value]

    @property
    def counts(self) -> list[int]:
        """If it adds alternatives, how many components each stands for."""
        name, inputs, size = self.name, self.inputs, math.prod(self.outputs[0].shape)
        if not 0 < size <= MAX_SUMS:
            return []
        if name == "logaddexp" and all(each.varies for each in inputs):
            return [each.components for each in inputs]
        if name == "add" and all(each.terms for each in inputs):
            return [each.terms * each.components for each in inputs]
        vectors = all(len(each.shape) == 1 for each in inputs)
        if name == "reduce_sum" or (name == "dot_general" and vectors and size == 1):
            each = max(each.terms * each.components for each in inputs)
            return [each] * (math.prod(inputs[0].shape) // size) if each else []
        return []

    @property
    def mixes(self) -> bool:
        """Whether it is the logarithm of a sum of alternatives."""
        if self.name == "log":
            return self.inputs[0].terms > 1
        return self.name == "logaddexp" and bool(self.counts)

    def describe_outputs(self) -> None:
        first, terms = self.outputs[0], max((a.terms for a in self.inputs), default=0)
        for each in self.outputs:
            each.varies = any(a.varies for a in self.inputs)
            each.components = max((a.components for a in self.inputs), default=1)
        if self.name == "exp":
            first.terms = int(first.varies)
        elif self.name == "logaddexp":
            first.components = sum(self.counts) or first.components
        elif self.counts:
            first.terms, first.components = sum(self.counts), 1
        elif self.name == "log":
            first.components *= max(terms, 1)
        elif self.name == "div":
            first.terms = self.inputs[0].terms
        elif self.name in (*MOVES, "mul", "add"):
            first.terms = terms


class Components(NamedTuple):
    density: Density
    """log πₖ, of the position and then a number in [0, 1) to pick each sum's term."""
    picks: int
    largest: int
    """How many terms the largest sum has, with those of the sums within it."""

    @classmethod
    def of(
        cls, log_density: Callable[[Array], Array], whole: Density, start: np.ndarray
    ) -> Self | None:
        """None if there is no such sum, which `whole` shows with no further tracing,
        or if there are too many parameters to search for modes."""
        size = len(start)
        if size > MAX_DENSE or not any(e.mixes for e in _Trace(whole.both.jaxpr).steps):
            return None
        with private_arrays():
            closed = jax.make_jaxpr(lambda x: log_density(x))(start)
        trace = _Trace(closed.jaxpr, closed.consts)
        sums = [step.outputs[0] for step in trace.steps if step.counts]
        picks = sum(math.prod(each.shape) for each in sums)
        if not 0 < picks <= MAX_PICKS:
            return None
        density = Density.of(
            lambda both: trace.component(both[:size], both[size:]),
            np.pad(start, (0, picks)),
        )
        return cls(density, picks, trace.result.components)


class _Trace:
    """A scalar function of its last input, as one list of steps."""

    def __init__(self, jaxpr: Any, constants: Sequence[Any] = ()) -> None:
        self.steps: list[_Step] = []
        data = [_Value(_shape(each)) for each in jaxpr.invars[:-1]]
        self._position = _Value(_shape(jaxpr.invars[-1]), varies=True)
        self.result = self._open(jaxpr, constants, [*data, self._position])[0]

    def _open(
        self, jaxpr: Any, constants: Sequence[Any], inputs: list[_Value]
    ) -> list[_Value]:
        given = [_Value(np.shape(each), each) for each in constants]
        known = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], given + inputs, strict=True)
        )

        def read(atom: Any) -> _Value:
            literal = isinstance(atom, core.Literal)
            return _Value(_shape(atom), atom.val) if literal else known[atom]

        for each in filter(lambda each: each.outvars, jaxpr.eqns):
            kind, settings = each.primitive, each.params
            name, inputs = _name(each), list(map(read, each.invars))
            if name in CALLS:
                inner = settings[CALLS[name]]
                outputs = self._open(inner.jaxpr, inner.consts, inputs)
            else:
                outputs = [_Value(_shape(a)) for a in each.outvars]
                apply = partial(kind.bind, **kind.get_bind_params(settings))
                self.steps.append(_Step(name, apply, settings, inputs, outputs))
                self.steps[-1].describe_outputs()
                outputs[0].terms *= _is_real(each.outvars[0])
            known.update(zip(each.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def component(self, position: Array, picks: Array) -> Array:
        """Beside each sum of exponentials goes the logarithm of one term, which cannot
        underflow. XLA drops whichever of the two is not used."""
        plain: dict[_Value, Any] = {self._position: position}
        logs: dict[_Value, Any] = {}

        def value(of: _Value) -> Any:
            return plain.get(of, of.constant)

        def log(of: _Value) -> Any:
            if of.terms:
                return logs[of]
            given = jnp.asarray(value(of))
            floating = jnp.issubdtype(given.dtype, jnp.floating)
            return jnp.log(jnp.abs(given)) if floating else given

        for step in self.steps:
            first, found = step.outputs[0], step.apply(*map(value, step.inputs))
            found = found if isinstance(found, list | tuple) else [found]
            plain.update(zip(step.outputs, found, strict=True))
            if step.counts:
                own, picks = jnp.split(picks, [math.prod(first.shape)])
                read, kept = (value, plain) if step.mixes else (log, logs)
                kept[first] = _pick(step, [*map(read, step.inputs)], own)
            elif step.mixes:
                plain[first] = log(step.inputs[0])
            elif step.name == "exp":
                logs[first] = value(step.inputs[0])
            elif first.terms:
                logs[first] = _in_logs(step, log)
        return value(self.result)


def _is_real(atom: Any) -> bool:
    return jnp.issubdtype(getattr(atom.aval, "dtype", bool), jnp.floating)


def _shape(atom: Any) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())


def _name(operation: Any) -> str:
    """That of its primitive, or of one of JAX's two functions for sums in logs."""
    if (name := operation.primitive.name) != "custom_jvp_call":
        return name
    own = operation.params["call_jaxpr"].jaxpr.debug_info.func_name
    if "logsumexp" in own:  # Its private name varies between releases.
        return "logsumexp"
    return own if own == "logaddexp" else name


def _in_logs(step: _Step, log: Callable[[_Value], Any]) -> Array:
    """The logarithm of a step's result. A term that is no exponential is left out."""
    inputs = step.inputs
    match step.name:
        case "mul":
            return log(inputs[0]) + log(inputs[1])
        case "div":
            return log(inputs[0]) - log(inputs[1])
        case "add":
            kept = max(inputs, key=lambda each: each.terms)
            return jnp.broadcast_to(log(kept), step.outputs[0].shape)
        case "abs":
            return log(inputs[0])
    return step.apply(*map(log, inputs))


def _pick(step: _Step, logs: list[Any], uniform: Array) -> Array:
    """One term of each of a step's sums, so that all components are as likely."""
    shape, counts = step.outputs[0].shape, np.array(step.counts, float)
    if step.name == "dot_general":
        terms = logs[0] + logs[1]
    elif step.name == "reduce_sum":
        axes = step.settings["axes"]
        terms = jnp.moveaxis(logs[0], axes, range(len(axes)))
    else:
        terms = jnp.stack(jnp.broadcast_arrays(*logs))
    index = (np.cumsum(counts)[:-1, None] <= uniform * counts.sum()).sum(0)
    terms = terms.reshape(len(counts), -1)
    return jnp.take_along_axis(terms, index[None], 0).reshape(shape)
