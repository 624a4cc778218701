"""ArviZ's result of leave-one-out, with what was done for each row.

ArviZ takes a second to import, so this module is imported only when it is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

METHODS = np.array(["psis", "integrated", "refitted"], object)


@dataclass(kw_only=True, repr=False)
class LOO(ELPDDataLOO):
    """What `Fit.loo` returns.

    Attributes:
        elpd: The sum of `elpd_i`, each row's log density given the others.
        se: Its standard error.
        p: The effective number of parameters.
        method: For each row, "psis", "integrated" or "refitted".
        pareto_k: Each row's, after that. It is 0 where a refit gave a precise result.
        influence_pareto_k: Each row's under plain PSIS, which shows its influence.
        refits: How many more fits were made.
        warning: Whether any `pareto_k` is above `good_k`.
    """

    method: xr.DataArray
    refits: int

    @property
    def doubtful(self) -> np.ndarray:
        """The labels of the rows whose estimates are still unreliable."""
        return self.pareto_k["row"].values[self.pareto_k.values > self.good_k]

    @property
    def treatment(self) -> str:
        """A sentence on the rows for which PSIS would not do, if there are any."""
        integrated, refitted = (int(np.sum(self.method == k)) for k in METHODS[1:])
        parts = [
            f"{integrated:,} integrated" * bool(integrated),
            f"{refitted:,} refitted" * bool(refitted),
        ]
        done = " and ".join(filter(None, parts))
        return done and f"Rows for which importance sampling was not enough: {done}."

    @staticmethod
    def over_tables(every: Sequence["LOO"]) -> dict[str, Any]:
        """For a pool: each row's largest k, and the most that was done for it."""
        first = every[0]
        found: dict[str, Any] = {
            name: first[name].copy(data=np.max([each[name] for each in every], 0))
            for name in ("pareto_k", "influence_pareto_k")
        }
        codes = [(each.method.values[:, None] == METHODS).argmax(1) for each in every]
        found["method"] = first.method.copy(data=METHODS[np.max(codes, 0)])
        return found | {"refits": sum(each.refits for each in every)}

    def __str__(self) -> str:
        return "\n".join(filter(None, [super().__str__(), self.treatment]))
