"""A NumPyro model as a density of unconstrained arrays."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import signature
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions, handlers
from numpyro.infer import init_to_feasible, util

from foliax.errors import InputError, unknown
from foliax.interop._posterior import (
    Posterior,
    Values,
    explain_terms,
    numbers,
    refuse_discrete,
)

SHOWN = ("sample", "deterministic")


def of_numpyro(
    model: Callable[..., Any], init: Values, args: Sequence[Any], kwargs: Values
) -> Posterior:
    """Needs float64. `init` holds constrained values; the rest start at zero."""
    given = {name: numbers(name, value) for name, value in init.items()}
    dims: dict[str, list[Any]] = {}

    try:
        signature(model).bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(
            f"The model cannot be called with these args and kwargs: {error}. A log "
            "density needs init instead."
        ) from None

    def bound() -> None:
        handlers.seed(model, 0)(*args, **kwargs)

    def begin(site: Any) -> Any:
        if _is_latent(site) and site["name"] in given:
            shape = site["fn"].shape(site["kwargs"].get("sample_shape", ()))
            return jnp.broadcast_to(given[site["name"]], shape)
        return init_to_feasible(site)

    # NumPyro's own start-up would run the model one small program at a time.
    @jax.jit
    def inspect() -> tuple[list[Any], list[Any]]:
        sites = _sites(handlers.substitute(bound, substitute_fn=begin))
        _check(sites, given)
        dims.update({k: _plates(v) for k, v in sites.items() if v["type"] in SHOWN})
        latent = [site for site in sites.values() if _is_latent(site)]
        names[:] = [[s["name"] for s in a] for a in (latent, _observed(sites))]
        inverses = (distributions.biject_to(site["fn"].support).inv for site in latent)
        return (
            [f(site["value"]) for f, site in zip(inverses, latent, strict=True)],
            [site["value"] for site in _observed(sites)],
        )

    names: list[list[str]] = []
    found = jax.device_get(inspect())
    start, observed = (
        dict(zip(*a, strict=True)) for a in zip(names, found, strict=True)
    )
    for name in given:
        if not np.isfinite(start[name]).all():
            raise InputError(f"init is outside the support of {name!r}.")
    constrain = partial(util.constrain_fn, bound, (), {}, return_deterministic=True)

    def explain(value: float) -> str:
        terms = util.compute_log_probs(bound, (), {}, constrain(start))[0]
        return explain_terms(value, terms)

    return Posterior(
        lambda values: -util.potential_energy(bound, (), {}, dict(values)),
        start,
        explain,
        lambda values: constrain(dict(values)),
        dims,
        data={"observed_data": observed},
    )


def _sites(model: Callable[[], Any]) -> dict[str, Any]:
    return handlers.trace(model).get_trace()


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
    refuse_discrete([name for name, law in latent.items() if law.support.is_discrete])
    for name in given.keys() - latent.keys():
        raise unknown("parameter in init", name, latent)
    for name, site in sites.items():
        if isinstance(latent.get(name), distributions.Delta):
            raise InputError(f"{name!r} has a Delta law. Use numpyro.deterministic.")
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise InputError(
                f"The plate {name!r} has a subsample_size, and exact sampling needs "
                "all the rows. Remove it."
            )


def _plates(site: Any) -> list[str | None]:
    """The name of the plate along each axis of the site's value."""
    shape = np.shape(site["value"])
    event = site["fn"].event_dim if site["type"] == "sample" else 0
    names: list[str | None] = [None] * len(shape)
    for plate in site.get("cond_indep_stack", ()):
        axis = len(shape) - event + (plate.dim or 0)
        if 0 <= axis < len(shape) and shape[axis] == plate.size:
            names[axis] = plate.name
    return names
