"""Pooled Cox fits, of which each has learned a baseline's splines from its own
table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foliax.regression.analysis._draws import Draws
from foliax.regression.families import Distribution


@dataclass(frozen=True)
class PooledDistribution:
    """As a `Distribution`, from one for each fit's part of the `draws`."""

    parts: Sequence[Distribution]
    draws: Draws

    def __getattr__(self, method: str) -> Callable[..., np.ndarray]:
        def pooled(*arguments: Any) -> np.ndarray:
            return self.draws.pooled(
                [getattr(e, method)(*arguments) for e in self.parts]
            )

        return pooled
