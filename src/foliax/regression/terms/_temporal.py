"""`rw1(t)`, `rw2(t)` and `ar1(t)`: an effect for each step of a grid of times.

Their steps are bₜ = bₜ₋₁ + ε, bₜ = 2bₜ₋₁ − bₜ₋₂ + ε, and bₜ = ρbₜ₋₁ + √(1 − ρ²) ε, with
ε ~ N(0, sd²). The walks sum to zero, and rw2 has no linear trend either.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from foliax._arrays import Array, log_sigmoid, xp
from foliax.errors import InputError, prefixed
from foliax.regression.blocks import Penalty, Scale, pytree
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._times import place_times
from foliax.regression.data._values import Numbers
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._syntax import Node
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._field import (
    Field,
    OneSd,
    diagonal,
    differences,
    quadratic_forms,
)
from foliax.regression.terms._term import (
    Check,
    Draws,
    Lookup,
    ModelTerm,
    Site,
    Term,
    Unpacked,
    known_or_new,
)


@dataclass(frozen=True, kw_only=True)
class Temporal(Field):
    trend: Mapping[Product, Numbers]

    functions, along = ("rw1", "rw2", "ar1"), "time"

    @classmethod
    def build(cls, pieces: Sequence[Node], site: Site) -> dict[Any, Term]:
        found, evaluator = {}, site.evaluator
        for node in pieces:
            times = evaluator.variable(cls.argument(node))
            state = evaluator.state(node.text)
            with prefixed(f"In {node.text}: "):
                levels, index = place_times(state, times, evaluator.in_own_zone)
                if len(levels) < (fewest := 3 if node.calls("rw2") else 2):
                    raise InputError(f"There must be at least {fewest} times.")
            index = index.astype(np.int32)
            slope = Numbers(f"{node.text}_slope", evaluator.rows, index)
            found[node] = cls(
                name=node.text,
                predictor=site.predictor,
                node=node,
                levels=levels,
                index=index,
                edges=np.add.outer(range(len(levels) - 1), [0, 1], dtype=np.int32),
                trend={(cls.argument(node),): slope} if node.calls("rw2") else {},
            )
        return found

    @property
    def unpenalised(self) -> Mapping[Product, Any]:
        return self.trend

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        context, size = contexts[self.predictor], len(self.levels)
        if self.kind == "rw1":
            return self._with_fixed(context, *self.intrinsic()[:2])
        if self.kind == "rw2":
            first = differences(self.edges, size)
            steps = differences(self.edges[:-1], size - 1) @ first
            times = np.arange(size, dtype=float)
            root = np.maximum(times[:, None] - times[1:-1], 0)  # Steps, summed twice.
            line = np.linalg.qr(np.vander(times - times.mean(), 2))[0]
            root -= line @ (line.T @ root)
            return self._with_fixed(context, steps.T @ steps, root)
        diagonals = np.vstack([np.ones(size), 2 - self.degrees])
        matrices = [*map(diagonal, diagonals), self.laplacian]
        penalty = Penalty(matrices, diagonal=diagonals[0], markov=True)
        term = self._specified(
            context, self.levels, penalty, diagonals, self.edges, prior=_Autoregression
        )
        return replace(term, checks=partial(_checks, self.variable))

    def effects(self, draws: Draws) -> Lookup:
        """Past the last time fitted, the process runs on."""
        count, known = draws.by_level(self.variable)
        wanted = np.unique(self.index[self.index >= count])
        if not len(wanted):
            return known
        check_numbers(len(wanted) * draws.width, f"The future of {self.name}")
        before, now = known(np.array([count - 2, count - 1]))[:, 0]
        (sd,) = draws.values(f"{self.variable}_sigma")
        keep, push = 1.0, float(self.kind == "rw2")
        if self.kind == "ar1":
            (keep,) = draws.values(f"{self.variable}_rho")
            sd = sd * np.sqrt(1 - keep**2)
        random = draws.random(prefix_of(self.predictor), self.name)
        future = np.empty((len(wanted), 1, draws.width))
        for each, steps in zip(future, np.diff(wanted, prepend=count - 1), strict=True):
            for _ in range(steps):
                shock = sd * random.standard_normal(draws.width)
                before, now = now, keep * now + push * (now - before) + shock
            each[:] = now
        return known_or_new(count, known, lambda at: future[wanted.searchsorted(at)])


@pytree
class _Autoregression(OneSd):
    """With u the logit of (1 + ρ) / 2, Q is e⁻ᵘ I + ½(1 − e⁻ᵘ) at the two ends + ½ sinh
    u times the Laplacian, and |Q| = (1 − ρ²)^(1 − levels)."""

    diagonals: np.ndarray
    edges: np.ndarray

    def unpack(self, free: Array, local: Array) -> Unpacked:
        found, u = super().unpack(free, local), free[1]
        weights = xp.stack([xp.exp(-u), -xp.expm1(-u) / 2, xp.sinh(u) / 2])

        def log_density(x: Array) -> Array:
            volume = (1 - len(x)) * (log_sigmoid(u) + log_sigmoid(-u))
            forms = quadratic_forms(x, self.diagonals, self.edges)
            return 0.5 * (volume - (weights * forms).sum(0))

        transition = xp.tanh(u / 2), xp.cosh(u / 2) ** -2
        return found._replace(
            values={"scalars": xp.stack([found.values["scalars"][0], transition[0]])},
            scales=(Scale(found.scales[0].root, weights, log_density, transition),),
        )


def _checks(name: str, draws: Draws, held: Collection[str]) -> Iterator[Check]:
    yield Check(f"{name}_sigma", draws.values(f"{name}_sigma"), positive=True)
    yield Check(f"{name}_rho", (1 + draws.values(f"{name}_rho")) / 2)
