"""Sample any density that JAX can evaluate."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from jax.typing import ArrayLike

from foliax.errors import InputError, unknown
from foliax.geometry import Generator
from foliax.inference import Problem, Settings
from foliax.inference.thesis._density import (
    Standardised,
    axis_scales,
    find_mode,
    flatten,
    pose,
)
from foliax.inference.thesis._named import Start, check_size, run_method
from foliax.samplers import Approximation, DirectionRule, LogDensity, Method, Subsampler
from foliax.samplers._method import NAMES

MOST_SLICED = 100
"""Up to this dimension, "auto" takes slices of a density that has no smooth mode."""


def sample(
    log_density: Callable[[Any], Any],
    init: ArrayLike | Mapping[str, ArrayLike],
    method: str | Method = "auto",
    chains: int | None = 8,
    draws: int | None = 1000,
    seed: int | None = 0,
    *,
    generator: Generator | None = None,
    directions: DirectionRule | ArrayLike | None = None,
    subsampler: Subsampler | str | None = None,
    block_size: int | None = None,
    scan: str | None = None,
    stop_after: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Draw from a density, in float64, and return a trace in ArviZ's schema.

    Args:
        log_density: A JAX function of something shaped like `init`, up to a constant.
            It is −∞ outside the support.
        init: A point of the support: an array, which the trace calls "x", or a dict of
            arrays. The search for the mode starts here.
        method: "auto", "gibbs", "orthogonal_gibbs", "orthogonal_gradient" or
            "conjugate_directions". The last is "auto" unless it is given options.
        chains: How many independent chains to run.
        draws: For each chain, after warm-up. None runs until the draws have converged.
        seed: Fixes the draws, whatever the number of cores.
        generator, directions, subsampler, block_size, scan, stop_after: A named
            method's options, as in `foliax.samplers.Method`. Generators and directions
            see one vector: the arrays of `init` in order, flattened.
        progress: Whether to show a progress bar.

    Raises:
        InputError: If `init` is outside the support, the generator is not convex, or
            an option cannot be used.

    Warns:
        ConvergenceWarning: If the draws miss the criteria, or if there were NaN
            densities or failed solves, which `sample_stats` counts.
    """
    settings = Settings(chains, draws, seed, progress)
    options: dict[str, Any] = {
        "generator": generator,
        "directions": directions,
        "subsampler": subsampler,
        "block_size": block_size,
        "scan": scan,
        "stop_after": stop_after,
    }
    named = _choose(method, {k: v for k, v in options.items() if v is not None})
    target, start, variables = flatten(log_density, init)

    result = run_method(lambda: _prepare(named, target, start), settings)
    result.warn(variables)
    return result.trace(variables)


def _prepare(
    method: Method | None, target: LogDensity, start: np.ndarray
) -> Start | Problem:
    problem = pose(target, start)
    if method is not None:
        check_size(method, problem)
    if (laplace := find_mode(target, start)) is not None:
        if method is not None:
            return Start(problem, method, laplace)
        return replace(
            problem, target=Standardised(target, laplace.centre, laplace.root)
        )

    # The mode is at a wall, a corner or infinity, where forces are a poor guide.
    scales = axis_scales(target, start)
    if method is None and len(start) > MOST_SLICED:
        return replace(problem, target=Standardised(target, start, scales))
    method = method or Method("conjugate_directions")
    if method.subsampler is None:
        method = replace(method, subsampler="slice")
    check_size(method, problem)
    return Start(problem, method, Approximation(start, np.diag(scales**-2)))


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
