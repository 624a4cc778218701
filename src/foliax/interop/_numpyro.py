"""A NumPyro model as a density of unconstrained arrays."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.core import Tracer
from numpyro import distributions, handlers
from numpyro.infer import init_to_feasible, util

from foliax._compiled import holding_briefly, jit
from foliax.errors import InputError
from foliax.interop._posterior import (
    Posterior,
    Values,
    check_call,
    check_init_names,
    check_init_support,
    explain_terms,
    refuse_discrete,
    shaped,
)

SHOWN = ("sample", "deterministic")


def of_numpyro(
    model: Callable[..., Any], init: Values, args: Sequence[Any], kwargs: Values
) -> Posterior:
    """Needs float64. `init` holds constrained values; the rest start at zero."""
    check_call(model, args, kwargs, "with these args. A log density needs init instead")
    dims: dict[str, list[Any]] = {}

    def bound() -> None:
        with handlers.substitute(substitute_fn=_observed_series):
            handlers.seed(model, 0)(*args, **kwargs)

    def begin(site: Any) -> Any:
        if _is_latent(site) and (name := site["name"]) in init:
            shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
            return jnp.asarray(shaped(name, init[name], shape))
        return init_to_feasible(site)

    known: list[dict[str, Any]] = []

    # NumPyro's own start-up would run the model one small program at a time.
    def inspect() -> list[Values]:
        """Fills `known`, and returns those of its entries that must be computed."""
        started = handlers.substitute(bound, substitute_fn=begin)
        sites = handlers.trace(started).get_trace()
        _check(sites, init)
        dims.update({k: _plates(v) for k, v in sites.items() if v["type"] in SHOWN})
        latent = {name: site for name, site in sites.items() if _is_latent(site)}
        known[:] = [
            {name: _unconstrained(site, name in init) for name, site in latent.items()},
            {site["name"]: site["value"] for site in _observed(sites)},
            {k: _in_use(v["fn"]) for k, v in latent.items() if _is_imputed(k, sites)},
        ]
        return [
            {k: v for k, v in each.items() if isinstance(v, Tracer)} for each in known
        ]

    try:
        with holding_briefly():
            program = jit(inspect)
            computed = program() if any(program.eval_shape()) else [{}] * 3
    except (TypeError, IndexError) as error:
        if not any(isinstance(each, pd.Series) for each in (*args, *kwargs.values())):
            raise
        raise InputError(
            f"The model failed with {error!r:.200}. If it computes or indexes with a "
            "pandas Series, which JAX cannot, give that as .to_numpy()."
        ) from error
    start, observed, in_use = (
        {name: np.array(value) for name, value in (each | more).items()}
        for each, more in zip(known, computed, strict=True)
    )
    check_init_support(init, start)
    constrain = partial(util.constrain_fn, bound, (), {}, return_deterministic=True)

    def log_density(values: Values) -> Any:
        total = -util.potential_energy(bound, (), {}, dict(values))
        for name, used in in_use.items():  # Nothing else holds the spare entries.
            total -= 0.5 * jnp.sum((values[name].T * ~used.T) ** 2)
        return total

    @jit
    def terms() -> Values:
        return OrderedDict(util.compute_log_probs(bound, (), {}, constrain(start))[0])

    return Posterior(
        log_density,
        start,
        lambda value: explain_terms(value, terms()),
        lambda values: constrain(dict(values)),
        dims,
        data={"observed_data": observed},
    )


def _observed_series(site: Any) -> np.ndarray | None:
    """A Series given as `obs` can mean only its values, in order."""
    value = site["value"]
    return value.to_numpy() if isinstance(value, pd.Series) else None


def _unconstrained(site: Any, given: bool) -> Any:
    transform = distributions.biject_to(site["fn"].support)
    if given:
        return transform.inv(site["value"])
    return np.zeros(transform.inverse_shape(np.shape(site["value"])))


def _is_imputed(name: str, sites: Mapping[str, Any]) -> bool:
    """Whether `obs_mask` made the site, with an entry for every observation too."""
    stem = name.removesuffix("_unobserved")
    return stem != name and f"{stem}_observed" in sites


def _in_use(distribution: Any) -> Any:
    inner = distribution
    while not isinstance(inner, distributions.MaskedDistribution):
        if not isinstance(inner, distributions.ExpandedDistribution):
            return jnp.ones(distribution.batch_shape, bool)
        inner = inner.base_dist
    return jnp.broadcast_to(inner._mask, distribution.batch_shape)


def _is_latent(site: Any) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _observed(sites: Mapping[str, Any]) -> list[Any]:
    return [
        site
        for site in sites.values()
        if site["type"] == "sample" and site["is_observed"]
        if not isinstance(site["fn"], distributions.Unit)
    ]


def _check(sites: Mapping[str, Any], given: Values) -> None:
    latent = {name: site["fn"] for name, site in sites.items() if _is_latent(site)}
    if not latent:
        raise InputError(
            "The function has no numpyro.sample site to infer. If it is a log density, "
            "give init."
        )
    refuse_discrete([name for name in latent if latent[name].support.is_discrete])
    check_init_names(given, latent)
    for name, site in sites.items():
        if isinstance(latent.get(name), distributions.Delta):
            raise InputError(f"{name!r} is a Delta. Use numpyro.deterministic.")
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise InputError(
                f"The plate {name!r} has a subsample_size, and exact sampling needs "
                "all the rows. Remove it."
            )


def _plates(site: Any) -> list[str | None]:
    """The name of the plate along each axis of the site's value.

    A deterministic does not say how many of its last axes lie beyond the plates. So an
    axis stays unnamed if its plate could as well lie on an earlier one.
    """
    shape = np.shape(site["value"])
    event = site["fn"].event_dim if site["type"] == "sample" else 0
    names: list[str | None] = [None] * len(shape)
    for plate in site.get("cond_indep_stack", ()):
        axis = len(shape) - event + (plate.dim or 0)
        if 0 <= axis < len(shape) and shape[axis] == plate.size:
            names[axis] = plate.name
    if site["type"] == "deterministic":
        for axis, size in enumerate(shape):
            if (None, size) in zip(names[:axis], shape, strict=False):
                names[axis] = None
    return names
