"""A series for each group, `ar1(t, by=g)`, and space by time, `bym2(area):ar1(t)`.

There is an effect for each time and each group or area, time by time. Their covariance
is sd² times the Kronecker product of the two processes' (Knorr-Held 2000, type IV).
Groups are independent, and share the sd and any rho.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from foliax.errors import InputError
from foliax.regression.blocks import Penalty
from foliax.regression.data._limits import MAX_CELLS, check_numbers
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._field import OnLevels
from foliax.regression.terms._field_prior import MAX_DENSE, Process, Unrelated, is_small
from foliax.regression.terms._given_others import from_precision, in_time
from foliax.regression.terms._graph import diagonal
from foliax.regression.terms._series import Series
from foliax.regression.terms._term import (
    Conditional,
    Draws,
    Lookup,
    ModelTerm,
    Priors,
    known_or_new,
)

MAX_PROPER = 5000
"""Areas of a car() by time. Its forecasts need the eigenvectors of the map."""


@dataclass(frozen=True, kw_only=True)
class Panel(OnLevels):
    time: Any
    """The `Temporal` term that all would share."""
    space: Any
    """The `Areal` one, or None for groups."""
    members: tuple[str, ...]
    """The labels of the groups or areas."""
    member_index: np.ndarray
    fitted: int
    """So many of the `members` were fitted, and any others are new groups."""
    grouped_by: frozenset[str] = frozenset()

    @property
    def levels(self) -> Sequence[int]:
        return range(len(self.time.levels) * len(self.members))

    @cached_property
    def index(self) -> np.ndarray:
        return self.time.index.astype(np.int64) * len(self.members) + self.member_index

    @property
    def unpenalised(self) -> Mapping[Any, Any]:
        return self.time.unpenalised

    def counts(self, groups: Collection[str]) -> bool:
        return self.grouped_by.issubset(groups)

    def check_size(self) -> None:
        times, members = len(self.time.levels), len(self.members)
        proper = self.space is not None and self.space.kind == "car"
        for count, limit, what in (
            (times * members, MAX_CELLS, f"effects, {members:,} at each time"),
            (times * (self.space is not None), MAX_DENSE, "times"),
            (members * proper, MAX_PROPER, "areas"),
        ):
            if count > limit:
                raise InputError(
                    f"{self.name} has {count:,} {what}, and the limit is {limit:,}."
                )

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        count, by = len(self.members), "group" if self.space is None else "area"
        if self.space is None:
            # Each group has its own level, so no one basis suits every rho.
            dense = is_small(len(self.levels)) and self.time.kind != "ar1"
            time, unit = self.time.process(dense), Penalty([diagonal(np.ones(count))])
            space = Process((unit,), Unrelated(count))
            penalties = [_for_each_group(time.penalties[0], unit)]
        else:
            time, space = self.time.process(True), self.space.process(False)
            (own,) = time.penalties
            penalties = list(map(own.times, space.penalties))
        axes = {"time": self.time.levels, by: self.members}
        return self._of_processes(
            contexts[self.predictor],
            {f"{self.variable}_{axis}_dim": labels for axis, labels in axes.items()},
            penalties,
            space=space,
            time=time,
        )

    def given_others(self, draws: Draws, priors: Priors) -> Conditional | None:
        """None for a walk or a map, each of whose series or maps sums to zero."""
        if self.space is not None or self.time.kind != "ar1":
            return None
        sd, rho = (self.draws_of(draws, name) for name in ("sigma", "rho"))
        unit = diagonal(np.ones(len(self.members)))
        parts = [(w, sparse.kron(m, unit)) for w, m in in_time(self.time.series, rho)]
        return from_precision(self.effects(draws), parts, sd**2)

    @property
    def drawn_together(self) -> bool:
        return True

    def effects(self, draws: Draws) -> Lookup:
        """A new group gets a series from the prior. Past the last time fitted, all
        run on."""
        count, width, space = len(self.members), draws.width, self.space
        known = draws.values(self.variable).reshape(-1, self.fitted, width)
        times, series = len(known), Series(self.time.kind, len(known))
        horizons = np.unique(self.time.index[self.time.index >= times]) - (times - 1)
        held = 0 if self.afresh else self.fitted
        fresh = len(horizons) * count + times * (count - held)
        check_numbers(fresh * width, f"The new effects of {self.name}")
        random = draws.random(prefix_of(self.predictor), self.name)
        sd, names = self.draws_of(draws, "sigma"), self.rho_names(space is not None)
        area_rho, rho = (self.draws_of(draws, name) for name in names)
        if count > held:
            others = series.draw(random, count - held, sd=sd, rho=rho)
            known = np.concatenate([known[:, :held], others], axis=1)
        shock = partial(random.standard_normal, (count, width))
        if space is not None and len(horizons):
            shock = partial(space.graph.shocks(space.kind, area_rho), random, width)
        future = series.run_on(known[-2:], horizons, sd=sd, rho=rho, shock=shock)

        def new(cells: np.ndarray) -> np.ndarray:
            ahead = horizons.searchsorted(cells // count - (times - 1))
            return future[ahead, cells % count, None]

        return known_or_new(
            times * count, lambda cells: known[cells // count, cells % count, None], new
        )


def _for_each_group(time: Penalty, unit: Penalty) -> Penalty:
    """T ⊗ I"""
    count, matrices = unit.matrices[0].shape[0], time.kron(unit)
    groups, order = np.arange(count), time.order
    labels = np.resize(groups, matrices[0].shape[0])
    if time.root is not None:
        return Penalty(matrices, np.kron(time.root, np.eye(count)), components=labels)
    return Penalty(
        matrices,
        diagonal=None if time.diagonal is None else time.diagonal.repeat(count),
        markov=time.markov * count,
        order=None if order is None else (order[:, None] * count + groups).ravel(),
        constraints=[each.repeat(count) for each in time.constraints],
        components=labels,
        log_constant=time.log_constant and count * time.log_constant,
    )
