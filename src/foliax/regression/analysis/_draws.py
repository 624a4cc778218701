"""A choice of a fit's draws, and the random numbers that predictions add to them."""

import hashlib
import json
import secrets

import numpy as np
import xarray as xr

from foliax.inference import Settings, trace_name

ENOUGH = 4000
"""So many draws serve a summary, ..."""
CHEAP = 20_000_000
"""... but more are used while rows × draws stays below this."""


class Draws:
    """At most `most` draws, evenly spaced, and as many from each chain."""

    def __init__(self, trace: xr.DataTree, most: int | None) -> None:
        Settings(draws=most)
        posterior = trace["posterior"]
        self._variables = posterior.variables
        chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
        if most is None or most > chains * length:
            most = chains * length
        chains = min(chains, int(most))
        each = int(most) // chains
        step = length // each
        self.selection = {
            "chain": slice(chains),
            "draw": slice(length - 1 - step * (each - 1), None, step),
        }
        self.shape, self.count = (chains, each), chains * each
        self.coordinates = {
            axis: self._variables[axis].values[part]
            for axis, part in self.selection.items()
        }

    @classmethod
    def enough(cls, trace: xr.DataTree, most: int | None, rows: int) -> "Draws":
        """By default, the draws for a summary of so many rows."""
        return cls(trace, max(ENOUGH, CHEAP // rows) if most is None else most)

    def __contains__(self, name: str) -> bool:
        return trace_name(name) in self._variables

    def __getitem__(self, name: str) -> np.ndarray:
        """A view, with the axes of the trace."""
        values = self._variables[trace_name(name)].values
        return values[self.selection["chain"], self.selection["draw"]]

    def last(self, name: str) -> np.ndarray:
        """With the chains run together, on the last axis."""
        values = np.moveaxis(self[name], (0, 1), (-2, -1))
        return values.reshape(*values.shape[:-2], self.count)


def choose_seed(seed: int | None) -> int:
    Settings(seed=seed)
    return secrets.randbits(63) if seed is None else int(seed)


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """Random numbers that depend on the seed and the names alone."""
    digest = hashlib.sha256(json.dumps([seed, *names]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
