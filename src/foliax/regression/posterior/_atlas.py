"""The charts of all of a regression's predictors, side by side."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.regression.posterior._chart import Chart, Parameters
from foliax.regression.posterior._nest import gather


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Atlas:
    """Positions hold each chart's dense part, then the rest of each."""

    charts: tuple[Chart, ...]
    order: np.ndarray | None
    """Of a draw's numbers among the charts', unless that is as they come."""

    @property
    def size(self) -> int:
        return sum(chart.size for chart in self.charts)

    @property
    def dense(self) -> int:
        return sum(chart.dense for chart in self.charts)

    def rough(self) -> Self:
        """With large matrices in float32, for forces."""
        return replace(self, charts=tuple(chart.rough() for chart in self.charts))

    def place(self, position: Array) -> tuple[list[Parameters], Array, Array]:
        """Each predictor's parameters, the log prior, and the draw to record."""
        pieces = [position]
        if (count := len(self.charts)) > 1:
            sizes = [chart.dense for chart in self.charts]
            sizes += [chart.size - chart.dense for chart in self.charts]
            parts = jnp.split(position, list(accumulate(sizes))[:-1])
            pieces = [jnp.vstack(parts[i::count]) for i in range(count)]
        parameters, log_priors, draws = zip(
            *map(Chart.place, self.charts, pieces), strict=True
        )
        draw = jnp.vstack(draws)
        draw = draw if self.order is None else gather(draw, self.order)
        return list(parameters), reduce(jnp.add, log_priors), draw
