"""A PyMC model as a density of unconstrained arrays, through PyTensor's JAX backend.

`pymc.sampling.jax` is not used: importing it gives the whole process 100 CPU devices.
"""

import importlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pymc
from pymc.backends import arviz
from pymc.initial_point import make_initial_point_fn
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.pytensorf import find_rng_nodes
from pymc.util import get_default_varnames
from pytensor.compile.mode import get_mode

from foliax.errors import InputError
from foliax.interop._posterior import (
    Posterior,
    Values,
    check_init_names,
    check_init_support,
    explain_terms,
    refuse_discrete,
    shaped,
)

# PyTensor sets JAX's precision for the whole process when this is imported.
_precision = jax.enable_x64.get_global()
importlib.import_module("pytensor.link.jax.dispatch")
jax.config.update("jax_enable_x64", _precision)


def of_pymc(model: Any, init: Values) -> Posterior:
    """Needs float64. `init` holds constrained values; the rest start as in PyMC."""
    free = {model.rvs_to_values[rv].name: rv.name for rv in model.free_RVs}
    refuse_discrete([free[value.name] for value in model.discrete_value_vars])
    if not free:
        raise InputError("The model has no free variable to infer.")
    check_init_names(init, free.values())
    shapes = model.eval_rv_shapes() if init else {}
    given: Any = {name: shaped(name, init[name], tuple(shapes[name])) for name in init}
    point = make_initial_point_fn(model=model, overrides=given)(0)
    start = {name: np.asarray(point[value], float) for value, name in free.items()}
    check_init_support(init, start)

    frozen = freeze_dims_and_data(model)  # JAX needs constant shapes.
    every = frozen.unobserved_value_vars
    shown = get_default_varnames(every, include_transformed=False)
    log_density = _in_jax(frozen, [frozen.logp()])
    report = _in_jax(frozen, shown)

    def explain(value: float) -> str:
        terms = _in_jax(frozen, frozen.logp(sum=False))(start)
        variables = frozen.basic_RVs + frozen.potentials
        pairs = zip(variables, terms, strict=True)
        return explain_terms(value, {each.name: term for each, term in pairs})

    coords, dims = arviz.coords_and_dims_for_inferencedata(model)
    return Posterior(
        lambda values: log_density(values)[0],
        start,
        explain,
        lambda values: dict(zip((v.name for v in shown), report(values), strict=True)),
        {name: dims.get(name) for name in model.named_vars},
        {name: _labels(values) for name, values in coords.items()},
        {
            "observed_data": arviz.find_observations(model),
            "constant_data": arviz.find_constants(model),
        },
    )


def _labels(values: Any) -> Any:
    """One text for each entry of a MultiIndex."""
    return [", ".join(map(str, v)) for v in values] if np.ndim(values) > 1 else values


def _in_jax(model: Any, outputs: Any) -> Callable[[Values], Any]:
    if find_rng_nodes(outputs):
        raise InputError(
            "The model has randomness of its own, such as a Minibatch, and exact "
            "sampling needs none."
        )
    try:
        function: Any = pymc.compile(
            model.value_vars,
            outputs,
            mode=get_mode("JAX").including("local_remove_all_assert"),
            on_unused_input="ignore",
        )
    except NotImplementedError as error:
        raise InputError(
            f"PyTensor cannot turn this model into JAX. {error}"
        ) from error
    shared = [each.get_value() for each in function.get_shared()]
    names = [model.values_to_rvs[value].name for value in model.value_vars]
    plain = function.vm.jit_fn.__wrapped__  # Compiled, it would hide its data.
    return lambda values: plain(*(values[n] for n in names), *shared)
