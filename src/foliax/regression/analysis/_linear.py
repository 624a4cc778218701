"""The linear predictors' draws for any rows, those of new groups and times included.

Inside, a predictor's copies for the classes count as further draws: the last axis of
every array runs over classes, then chains, then draws.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from foliax.regression.analysis._draws import Draws, stream
from foliax.regression.blocks import Indexed
from foliax.regression.design import Design
from foliax.regression.terms import Lookup
from foliax.regression.terms._composite import composites
from foliax.regression.terms._term import SHARED

HELD = 20_000_000
"""Effects are laid out by level beforehand, if that takes at most so many numbers."""


@dataclass(frozen=True)
class TermDraws:
    """The draws as terms read them."""

    draws: Draws
    classes: int | None
    seed: int = 0

    @property
    def width(self) -> int:
        return (self.classes or 1) * self.draws.count

    def __contains__(self, name: str) -> bool:
        return name in self.draws

    def values(self, name: str) -> np.ndarray:
        values = self.draws.last(name)
        if values.ndim == 1:  # Any classes share it.
            values = np.tile(values, self.classes or 1)
        return values.reshape(-1, self.width)

    def by_level(self, name: str) -> tuple[int, Lookup]:
        values = self.draws[name] if self.classes else self.draws[name][..., None]
        values = values.reshape(*values.shape[:2], -1, *values.shape[-2:])

        def lookup(levels: np.ndarray) -> np.ndarray:
            chosen = values[:, :, :, levels].transpose(3, 2, 4, 0, 1)
            shape = len(levels), values.shape[2], self.width
            return np.ascontiguousarray(chosen).reshape(shape)

        return values.shape[3], lookup

    def random(self, *names: str) -> np.random.Generator:
        return stream(self.seed, *self.draws.scope * (SHARED not in names), *names)


class LinearPredictors:
    """Call it with rows' positions for each predictor's (row, draw), or if there are
    `classes`, (class, row, draw). `groups` are the grouping columns that count, by
    default all."""

    def __init__(
        self,
        design: Design,
        draws: Draws,
        seed: int,
        classes: int | None,
        groups: Collection[str] | None = None,
    ) -> None:
        self._design, self._draws = design, TermDraws(draws, classes, seed)
        self._parts: dict[str, list[Callable[[np.ndarray], np.ndarray]]] = {}
        self._composites = composites(design.all_terms)
        for term in design.all_terms:
            if groups is not None and not term.counts(groups):
                continue
            effects = term.effects(self._draws)
            for name, (indexed, dense) in term.loadings.items():
                parts = self._parts.setdefault(name, [])
                parts += [self._by_row(effects, each) for each in indexed]
                for each in dense:
                    values = effects(np.arange(each.values.shape[1]))[:, 0]
                    parts.append(lambda rows, a=each.values, b=values: a[rows] @ b)

        for term in self._composites:
            own = design.predictors[term.predictor].population.effects(self._draws)
            for name, matrix in term.helpers.items():
                values = own(np.arange(matrix.shape[1]))[:, 0]
                parts = self._parts.setdefault(name, [])
                parts.append(lambda rows, a=matrix, b=values: a[rows] @ b)

    def __call__(
        self, rows: np.ndarray, moved: Mapping[str, Any] | None = None
    ) -> dict[str, np.ndarray]:
        """Some predictors may be `moved` by so much, and all that reads them too."""
        found = {}
        for name, (first, *others) in self._parts.items():
            total, own = first(rows), self._design.predictors.get(name)
            for part in others:
                total += part(rows)
            if own and own.offset[rows].any():
                total += own.offset[rows, None]
            if classes := self._draws.classes:
                total = total.reshape(len(rows), classes, -1).swapaxes(0, 1)
            found[name] = total + moved[name] if moved and name in moved else total
        for term in self._composites:
            found[term.predictor] = found[term.predictor] + term.value(found, rows)
        return found

    def _by_row(self, effects: Lookup, loading: Indexed) -> Lookup:
        used, position = np.unique(loading.index, return_inverse=True)
        held = len(used) * loading.columns.stop * self._draws.width <= HELD
        table = effects(used)[:, loading.columns] if held else None
        ones = np.all(loading.values == 1)

        def part(rows: np.ndarray) -> np.ndarray:
            if table is None:
                own, at = np.unique(loading.index[rows], return_inverse=True)
                found = effects(own)[at, loading.columns]
            else:
                found = table[position[rows]]
            if ones and found.shape[1] == 1:
                return found[:, 0]
            return np.einsum("ij,ijd->id", loading.values[rows], found)

        return part
