"""The log-likelihood's expansion in some predictors, averaged over each row's spread.

With ℓ a row's log-likelihood, s the sd of its predictor, and z standard normal, the
slope is E ℓ′(η + sz). By Stein's lemma the curvature −E ℓ″ is −E z ℓ′(η + sz) / s.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.linalg import hadamard

from foliax._arrays import Array, split, xp
from foliax._compiled import jit
from foliax.regression.data._chunks import chunks, rounded, window
from foliax.regression.families import ObservationModel
from foliax.regression.model import Regression
from foliax.regression.posterior._edges import soften
from foliax.regression.posterior._scoring import MAX_PAIRED
from foliax.regression.posterior._submodels import Slot

LONGEST = 2**15
"""So many rows are expanded at a time."""
MAX_UNCOMPILED = 1.5e5
"""Of the rows' counted work. NumPy then takes less time than compiling would."""
MAX_DIFFERENCED = 8
"""The curvature in more parameters takes too many points without gradients, ..."""
FEW_ROWS = 1000
"""... unless there are so few rows that those points take less time than compiling."""
STEP = 0.02
"""Of central differences, in sds of the predictor."""


class Expansion(NamedTuple):
    value: float
    slope: np.ndarray
    curvature: np.ndarray


class _Rows(NamedTuple):
    statistic: Any
    weight: Array
    etas: list[Array]
    spreads: list[Array]
    """Of the predictors that move."""


class _Nodes(NamedTuple):
    which: Array
    """(predictors, those that move): 1 where they are the same."""
    points: Array
    """(those that move, nodes), in spreads."""
    shares: Array


type _Summary = tuple[Any, Array]
"""What the normaliser is summed over, and whether these rows are to count it. Only the
first of all do."""


class Expander:
    """What all Gaussian approximations share: the likelihoods, and where each
    stands."""

    def __init__(self, regression: Regression) -> None:
        terms, self.across = regression.terms, regression.across
        self.likelihoods = tuple(
            replace(each, rows={k: a.sampled(terms) for k, a in each.rows.items()})
            for each in regression.likelihoods
        )
        self.parts = regression.parts
        self._plain = [each.uncomposed for each in self.likelihoods]
        self.etas: dict[Slot, np.ndarray] = {}
        self.fixed = [np.empty(0)] * len(self.likelihoods)
        """Each family's parameters that have no formula."""
        self._rows = [self.across.total(len(each.weight)) for each in self.likelihoods]

    def fork(self) -> Self:
        other = copy(self)
        other.etas, other.fixed = dict(self.etas), list(self.fixed)
        return other

    def substitute(self, number: int, observation: Any) -> None:
        """Expand that observation model in the place of a likelihood's own."""
        self._plain[number] = replace(self._plain[number], observation=observation)

    def by_slot(self, slots: Sequence[Slot], values: Array) -> dict[Slot, np.ndarray]:
        """From one number for each of these predictors' rows, one below the other."""
        sizes = [len(self.likelihoods[number].weight) for number, _ in slots]
        return dict(zip(slots, split(values, sizes), strict=True))

    def auxiliary(self, number: int = 0) -> Any:
        """That likelihood's auxiliary parameters, on the scale of their links."""
        data = self._plain[number]
        others = (self.etas[number, i] for i in range(1, len(data.predictors)))
        return data.observation.auxiliary(others, self.fixed[number])

    def expand(
        self, slots: Sequence[Slot], eta: Array, spread: Array, slopes: bool = True
    ) -> Expansion:
        """With these predictors at `eta`, and all else where it stands."""
        at = (self.by_slot(slots, eta), self.by_slot(slots, spread))
        value = 0.0
        rows = {}
        for number in dict.fromkeys(number for number, _ in slots):
            found, _, by_row = self._run(
                number, *at, self.fixed[number][:, None], slopes
            )
            value, rows = value + found[0], rows | by_row
        if not slopes:
            return Expansion(value, eta[:0], eta[:0])
        return Expansion(value, *np.hstack([rows[each] for each in slots]))

    def in_constants(
        self, number: int, slots: Sequence[Slot], spread: Array, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """An `Objective` in that likelihood's parameters that have no formula."""
        return self._run(number, {}, self.by_slot(slots, spread), points, False)[:2]

    def _run(
        self,
        number: int,
        etas: dict[Slot, np.ndarray],
        spreads: dict[Slot, np.ndarray],
        fixed: np.ndarray,
        slopes: bool,
    ) -> tuple[np.ndarray, np.ndarray | None, dict[Slot, np.ndarray]]:
        """The values at the columns of `fixed`, the gradient in them if it is compiled,
        and any `slopes` and curvatures of the predictors that have `spreads`."""
        data, rows = self._plain[number], self._rows[number]
        observation, count = data.observation, len(data.weight)
        every = [(number, place) for place in range(len(data.predictors))]
        moved, etas = [slot for slot in every if slot in spreads], self.etas | etas
        # One class against the rest is binary.
        if (observation.family.copies or 0) > 1 and observation.family.discrete:
            (slot,), family = moved, observation.family
            first, *others = (etas[each] for each in every if each != slot)
            etas[slot] = etas[slot] + family.kernel(
                (0,) * (len(every) - 1), first, others
            )
            data = replace(data, statistic=(data.statistic[slot[1]],))
            observation = replace(
                observation, family=family.of(family.link, 2), varying=()
            )
            every = moved
        which = np.array([[slot == each for each in moved] for slot in every], float)
        # An even number: a node at the centre would let an exact fit shrink a scale.
        nodes = _Nodes(which, *_nodes(4 if rows < 100_000 else 2, len(moved)))
        here = [self.etas[slot] for slot in every], list(map(spreads.get, every))
        observation, statistic = soften(observation, data, *here, self.across)
        given = _Rows(
            statistic,
            data.weight,
            [etas[slot] for slot in every],
            [spreads[slot] for slot in moved],
        )
        most = MAX_PAIRED if rows < FEW_ROWS else MAX_DIFFERENCED
        compiled = observation.family.own or len(fixed) > most
        compiled |= rows * (observation.family.row_work + 5) > MAX_UNCOMPILED
        if not compiled:
            summary = data.summary, self.across.leads
            with np.errstate(all="ignore"):
                found = _by_differences(
                    observation, given, nodes, summary, fixed, slopes=slopes
                )
            by_row = dict(zip(moved, found[1], strict=False))
            return self.across.total(found[0]), None, by_row

        length, sums = min(rounded(count), LONGEST), np.zeros(1 + len(fixed))
        by_row = np.empty((len(moved), 2, count * slopes))
        for chunk in chunks(count, length):
            real = len(data.weight[chunk])
            part = jax.tree.map(
                partial(window, first=chunk.start, length=length), given
            )
            part.weight[real:] = 0
            summary = data.summary, np.array(self.across.leads and not chunk.start)
            value, gradient, found = _by_gradients(
                observation, part, nodes, summary, fixed
            )
            sums += np.append(value, gradient)
            if slopes:
                by_row[..., chunk] = np.asarray(found)[..., :real]
        sums = self.across.total(sums)
        return sums[:1], sums[1:], dict(zip(moved, by_row, strict=True))


@cache
def _nodes(order: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points (predictors, nodes) and their weights. Each predictor has Gauss-Hermite's,
    with signs that leave the predictors uncorrelated."""
    points, shares = hermegauss(order)
    signs = hadamard(1 << (count - 1).bit_length())[:count]
    shares = np.tile(shares, signs.shape[1])
    return np.kron(signs, points), shares / shares.sum()


def _at_nodes(
    observation: ObservationModel,
    rows: _Rows,
    nodes: _Nodes,
    steps: Array,
    fixed: Array,
) -> Array:
    """The kernel, (node, row, column of `fixed`), for steps (predictor, node, row)."""
    statistic = jax.tree.map(lambda a: a[:, None], rows.statistic)
    moved = [
        (eta + sum(map(xp.multiply, own, steps)))[..., None]
        for eta, own in zip(rows.etas, nodes.which, strict=True)
    ]
    return observation.kernel(statistic, moved, fixed)


def _by_differences(
    observation: ObservationModel,
    rows: _Rows,
    nodes: _Nodes,
    summary: _Summary,
    fixed: Array,
    *,
    slopes: bool,
) -> tuple[Array, Array]:
    kernel = partial(_at_nodes, observation, rows, nodes)
    spread = np.array(rows.spreads)[:, None]
    steps = nodes.points[..., None] * spread
    value = nodes.shares @ (rows.weight @ kernel(steps, fixed))
    value = value + summary[1] * observation.normaliser(summary[0], fixed)
    if not slopes:
        return value, []
    nudges = STEP * np.eye(len(spread))[..., None, None] * spread
    changes = [
        kernel(steps + each, fixed) - kernel(steps - each, fixed) for each in nudges
    ]
    found = np.array(changes)[..., 0] * nodes.shares[:, None] * rows.weight
    return value, _averaged(observation, rows, nodes, found / (2 * STEP * spread))


@partial(jit, static_argnums=0)
def _by_gradients(
    observation: ObservationModel,
    rows: _Rows,
    nodes: _Nodes,
    summary: _Summary,
    fixed: Array,
) -> tuple[Array, Array, Array]:
    def average(steps: Array, fixed: Array) -> Array:
        kernel = _at_nodes(observation, rows, nodes, steps, fixed)[..., 0]
        rest = summary[1] * observation.normaliser(summary[0], fixed)[0]
        return kernel @ rows.weight @ nodes.shares + rest

    steps = nodes.points[..., None] * xp.stack(rows.spreads)[:, None]
    value, (found, gradient) = jax.value_and_grad(average, (0, 1))(steps, fixed)
    return value, gradient, _averaged(observation, rows, nodes, found)


def _averaged(
    observation: ObservationModel, rows: _Rows, nodes: _Nodes, slopes: Array
) -> Array:
    """The slope and the curvature, (predictor, 2, row), from the weighted slopes at the
    nodes."""
    points, spread = nodes.points[..., None], xp.stack(rows.spreads)
    curvature = xp.maximum(-(points * slopes).sum(1) / spread, 0)
    # An outlier has no curvature, yet holds η near y. So does any row beside a kink.
    if share := observation.family.student_t / 2 + observation.family.kinked / 10:
        mean = rows.etas[0]
        secant = -(slopes * (mean + points * spread[:, None])).sum(1)
        secant = secant / (mean**2 + spread**2)
        curvature = xp.maximum(curvature, nodes.which[0][:, None] * secant * share)
    return xp.stack([slopes.sum(1), curvature], 1)
