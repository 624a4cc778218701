"""Sample a log density, a NumPyro model or a PyMC model."""

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from jax.typing import ArrayLike

from foliax._compiled import holding_programs, jit
from foliax._devices import Split
from foliax.errors import InputError, unknown
from foliax.geometry import Generator
from foliax.inference import Settings, Subject, in_threads
from foliax.inference.density import (
    START_RADIUS,
    Components,
    Density,
    pose,
    pose_density,
    run_density,
)
from foliax.inference.thesis import find_start, run_method, warn_of_failures
from foliax.interop._posterior import Posterior, check_call, of_function
from foliax.interop._trace import Reporter
from foliax.samplers import DirectionRule, LogDensity, Method, Subsampler
from foliax.samplers._method import NAMES

TRIED_STARTS = 100  # as many as Stan tries
CHAINS, CHAINS_WITH_DRAWS = 16, 8
"""The first fill one call of the density. The second are enough for R-hat."""


def sample(
    log_density: Any,
    init: ArrayLike | Mapping[str, ArrayLike] | None = None,
    method: str | Method = "auto",
    chains: int | None = None,
    draws: int | None = None,
    seed: int | None = 0,
    *,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
    generator: Generator | None = None,
    directions: DirectionRule | ArrayLike | None = None,
    subsampler: Subsampler | str | None = None,
    block_size: int | None = None,
    scan: str | None = None,
    stop_after: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    split: Split = None,
    progress: bool = True,
) -> xr.DataTree:
    """Draw from a posterior, in float64, and return a trace in ArviZ's schema.

    Args:
        log_density: A JAX function of something shaped like `init`, up to a constant,
            which is −∞ outside the support. Or a PyMC model. Or a NumPyro model: a
            function is taken for one if it has no `init`, or has `args` or `kwargs`.
        init: A point of the support: an array, which the trace calls "x", or a dict of
            arrays. For a model it is optional, and may name only some parameters.
        method: "auto", "gibbs", "orthogonal_gibbs", "orthogonal_gradient" or
            "conjugate_directions". The last is "auto" unless it is given options.
        chains: How many independent chains to run: by default 16, or 8 with `draws`.
        draws: For each chain, after warm-up. By default, enough to converge.
        seed: Fixes the draws, whatever the number of cores.
        args, kwargs: What a NumPyro model is called with, as they are.
        dims, coords: The names of each variable's axes, and the labels along each
            axis. They add to a model's own.
        generator, directions, subsampler, block_size, scan, stop_after: A named
            method's options, as in `foliax.samplers.Method`. Generators and directions
            see one vector: the unconstrained arrays in order, flattened.
        checkpoint: A file to which draws are added, and from which the same call
            resumes.
        split: "chains" shares the chains among all of JAX's devices.
        progress: Whether to show a progress bar.

    Raises:
        InputError: If `init` is outside the support, a parameter is discrete, the
            generator is not convex, or an option cannot be used.

    Warns:
        ConvergenceWarning: If the draws miss the criteria, a funnel or a mode, or if
            there were NaN densities or failed solves, which `sample_stats` counts.
    """
    if split == "rows":
        raise InputError("Only a regression has rows to split. Use split='chains'.")
    settings = Settings(chains, draws, seed, progress, checkpoint, split)
    options: dict[str, Any] = {
        "generator": generator,
        "directions": directions,
        "subsampler": subsampler,
        "block_size": block_size,
        "scan": scan,
        "stop_after": stop_after,
    }
    settings = replace(settings, usual_chains=CHAINS_WITH_DRAWS if draws else CHAINS)
    named = _choose(method, {k: v for k, v in options.items() if v is not None})
    try:
        with holding_programs(reusable=named is None), jax.enable_x64():
            posterior = _read(log_density, init, args, kwargs)
            known = [*posterior.start, *posterior.dims]
            for name in (dims or {}).keys() - known:
                raise unknown("variable in dims", name, known)
            posterior = replace(
                posterior,
                dims={**posterior.dims, **(dims or {})},
                coords={**posterior.coords, **(coords or {})},
            )
            return _sample(posterior, named, settings)
    except jax.errors.JAXTypeError as error:
        raise InputError(
            "The log density cannot be traced by JAX. Write it with jax.numpy, and "
            "with jnp.where in place of `if`. Give a pandas Series as .to_numpy()."
        ) from error


def _read(
    model: Any, init: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> Posterior:
    called = args is not None or kwargs is not None
    pymc = sys.modules.get("pymc")
    of_pymc = pymc is not None and isinstance(model, pymc.Model)
    if not (of_pymc or callable(model)):
        raise InputError(
            "log_density must be a function, a NumPyro model or a PyMC model, not "
            f"{type(model).__name__}."
        )
    if not (of_pymc or called or init is None):
        check_call(model, (init,), {}, "with init alone. Give a NumPyro model its args")
        return of_function(model, init)
    if not isinstance(init := {} if init is None else init, Mapping):
        raise InputError("A model's init must be a dict, by the parameters' names.")
    if of_pymc:
        if called:
            raise InputError("A PyMC model holds its own data, and takes no args.")
        from foliax.interop import _pymc

        return _pymc.of_pymc(model, init)
    if "numpyro" not in sys.modules:
        raise InputError("A log density needs init, and takes no args or kwargs.")
    if not isinstance(args := () if args is None else args, tuple | list):
        raise InputError("args must be a tuple. For one argument, write args=(x,).")
    from foliax.interop import _numpyro

    return _numpyro.of_numpyro(model, init, args, kwargs or {})


def _sample(
    posterior: Posterior, method: Method | None, settings: Settings
) -> xr.DataTree:
    variables, start = posterior.variables, posterior.origin
    shape = (TRIED_STARTS if posterior.report else 1, len(start))
    offsets = np.random.default_rng(0).uniform(-START_RADIUS, START_RADIUS, shape)
    offsets[0] = 0
    starts, explain = start + offsets, posterior.explain
    shapes = [(variable.name, variable.shape) for variable in variables]
    text = re.sub(r" at 0x\w+", "", repr((shapes, method)))
    reporter = Reporter(
        posterior, (settings.chains or settings.usual_chains) * (settings.draws or 1)
    )
    began = time.perf_counter()
    if method is None:
        density = Density.of(posterior.of_vector, start)
        components = Components.of(posterior.of_vector, density, start)
        tasks = [lambda: density.program, reporter.compile]
        tasks += [lambda: components.density.program] if components else []
        in_threads(lambda task: task(), tasks)
        compiled = time.perf_counter()
        settings = replace(settings, subject=Subject(text, lambda x: density(x)[0]))
        result = run_density(
            partial(pose_density, density, starts, explain),
            settings,
            variables,
            components,
        )
        if posterior.report is None:  # In a model a NaN is an overflow, far out.
            warn_of_failures(result)
    else:
        target = posterior.flatten()[0]
        reporter.compile()
        compiled = time.perf_counter()
        settings = replace(
            settings, subject=Subject(text, partial(_log_densities, target))
        )
        result = run_method(
            lambda: find_start(method, *pose(target, starts, explain)), settings
        )
    result.attributes["compile_time"] += compiled - began
    result.warn(variables)
    return reporter.trace(result)


def _log_densities(target: LogDensity, draws: np.ndarray) -> Any:
    return jit(jax.vmap(target.evaluate))(draws)[0]


def _choose(method: str | Method, options: dict[str, Any]) -> Method | None:
    """The named method, or None for the engine's own."""
    if isinstance(method, Method):
        return replace(method, **options)
    if method != "auto" and method not in NAMES:
        raise unknown("method", method, ("auto", *NAMES))
    if method == "auto" and options:
        raise InputError(
            f"method='auto' chooses its own {next(iter(options))}. Name a method, such "
            "as 'orthogonal_gibbs' or 'conjugate_directions'."
        )
    engine = method in ("auto", "conjugate_directions") and not options
    return None if engine else Method(method, **options)
