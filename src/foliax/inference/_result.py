"""A finished run: its verdict, and its draws as a trace in ArviZ's schema."""

import datetime
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from foliax.errors import ConvergenceWarning, warn
from foliax.inference._diagnostics import Diagnostics
from foliax.inference._driver import Record
from foliax.inference._ending import Ending

MIN_ESS = 1000  # a mean's Monte Carlo error is then 3% of the sd
MAX_R_HAT = 1.01  # as Vehtari et al. (2021) advise
MIN_MOMENT_ESS = 400
"""Of means and sds. An ESS of 1,000 is hardly ever estimated below this."""

_version = cache(version)


@dataclass(frozen=True)
class Variable:
    """A named run of a draw's numbers, with the labels along each of its axes."""

    name: str
    axes: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def element_names(self) -> list[str]:
        if not self.axes:
            return [self.name]
        labels = itertools.product(*self.axes.values())
        return [f"{self.name}[{', '.join(map(str, each))}]" for each in labels]


def trace_name(name: str) -> str:
    """xarray reads a slash as a path, so traces hold a division slash in its place."""
    return name.replace("/", "\N{DIVISION SLASH}")


def as_dataset(values: np.ndarray, variables: Sequence[Variable]) -> xr.Dataset:
    """Draws with axes (chain, draw, parameter), cut into `variables`."""
    chains, draws, _ = values.shape
    index = {"chain": np.arange(chains), "draw": np.arange(draws)}
    parts = np.split(values, np.cumsum([v.size for v in variables])[:-1], axis=2)
    return xr.Dataset(
        {
            trace_name(v.name): (
                (*index, *map(trace_name, v.axes)),
                part.reshape(chains, draws, *v.shape),
            )
            for v, part in zip(variables, parts, strict=True)
        },
        index | {trace_name(a): list(v.axes[a]) for v in variables for a in v.axes},
    )


@dataclass(frozen=True)
class Result:
    record: Record
    diagnostics: Diagnostics
    attributes: dict[str, Any]
    failed_check: str | None = None
    """A reason not to trust the draws, whatever their diagnostics."""
    ending: Ending | None = None
    moments: np.ndarray | float = math.inf
    """Each parameter's `moment_ess`."""
    cause: str | None = None
    """What in the model keeps the chains from converging, and its cure."""
    work: float = 0.0
    """The counted work of all chains since warm-up."""

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the run."""
        return "interrupted" in self.attributes

    @property
    def converged(self) -> bool:
        enough = need(self.diagnostics, self.moments).max() <= 1
        return self.failed_check is None and bool(enough)

    def trace(self, variables: Sequence[Variable]) -> xr.DataTree:
        """The draws, cut into `variables`, and the sampler's statistics."""
        values, _, info = self.record
        posterior = as_dataset(values, variables)
        index = {axis: posterior.variables[axis] for axis in ("chain", "draw")}
        posterior.attrs = {
            "created_at": datetime.datetime.now(datetime.UTC).isoformat(),
            "inference_library": "foliax",
            "inference_library_version": _version("foliax"),
            "converged": int(self.converged),
            **self.attributes,
        }
        statistics = {
            "acceptance_rate": info.acceptance.mean(2),
            "nan_densities": info.nan_densities.sum(2).astype(int),
            "failed_solves": info.failed_solves.sum(2).astype(int),
        }
        stats = xr.Dataset({k: (tuple(index), v) for k, v in statistics.items()}, index)
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})

    def verdict(self, variables: Sequence[Variable]) -> str | None:
        """None if the run converged, and else a sentence on where it falls short."""
        worst = need(self.diagnostics, self.moments).argmax()
        if self.converged or self.failed_check:
            return self.failed_check
        bulk, tail, r_hat = (each[worst] for each in self.diagnostics)
        what = f"has ESS {np.floor(min(bulk, tail)):,.0f} and R-hat {r_hat:.3f}"
        if np.isnan(r_hat):
            what = "has too few distinct draws to tell"
        elif need(self.diagnostics)[worst] <= 1:
            what = "has a mean or an sd that rests on a few stretches of the chains"
        name = [name for v in variables for name in v.element_names][worst]
        return (
            f"The draws have not converged: {name} {what}. The criteria are "
            f"ESS ≥ {MIN_ESS:,} and R-hat ≤ {MAX_R_HAT} for every parameter. "
            + (self.cause or "Ask for more draws, or use priors that say more.")
        )

    def warn(self, variables: Sequence[Variable]) -> None:
        """Warn, at the user's own call, of a run cut short or not converged."""
        verdict, draws = self.verdict(variables), self.record[0].shape[1]
        cut = f"Ctrl-C stopped the run at {draws:,} draws a chain." * self.interrupted
        if verdict or cut:
            category = ConvergenceWarning if verdict else UserWarning
            warn(" ".join(filter(None, [cut, verdict])), category)


def need(
    diagnostics: Diagnostics, moments: np.ndarray | float = math.inf
) -> np.ndarray:
    """How many times longer each parameter must be sampled, roughly: 1 or less if it
    meets the criteria, and infinite if there is no telling."""
    ess = diagnostics.ess
    times = np.maximum(MIN_ESS / ess, (diagnostics.r_hat - 1) / (MAX_R_HAT - 1))
    times = np.maximum(times, MIN_MOMENT_ESS / moments)
    return np.where(np.isnan(times), np.inf, times)
