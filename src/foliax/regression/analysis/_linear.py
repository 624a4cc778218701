"""A linear predictor's draws for any rows, those of new groups and times included.

Inside, the categorical family's classes count as further draws: the last axis of every
array runs over classes, then chains, then draws.
"""

from collections.abc import Callable, Collection
from itertools import accumulate

import numpy as np

from foliax.regression.analysis._draws import Draws, check_size, stream
from foliax.regression.design import Field, GroupTerm, Predictor

HELD = 20_000_000
"""Effects are laid out by level beforehand, if that takes at most so many numbers."""

type Lookup = Callable[[np.ndarray], np.ndarray]
"""From positions, of rows or of levels, to a new array (position, column, draw)."""


class Linear:
    """Call it with rows' positions for (row, draw), or (class, row, draw).

    `prefix` starts its variables' names. `classes` is the length of their class axis,
    if they have one. `factors` are the grouping factors that count, by default all.
    """

    def __init__(
        self,
        predictor: Predictor,
        draws: Draws,
        seed: int,
        prefix: str = "",
        classes: int | None = None,
        factors: Collection[str] | None = None,
    ) -> None:
        self._draws, self._seed, self._prefix = draws, seed, prefix
        self._classes, self._width = classes, (classes or 1) * draws.count
        self._offset = predictor.offset if predictor.offset.any() else None

        coefficients = np.zeros((predictor.matrix.shape[1], self._width))
        for term in predictor.terms:
            # The cumulative family has thresholds in the place of an intercept.
            if term.name != "Intercept" or prefix + term.name in draws:
                coefficients[term.columns] = self._values(term.name)
        self._products = [(predictor.matrix, coefficients)]
        self._products += [(s.matrix, self._values(s.name)) for s in predictor.smooths]

        self._effects: list[tuple[Lookup, list[np.ndarray | None]]] = [
            (self._by_row(self._field(field), field.index, 1), [None])
            for field in predictor.fields
        ]
        for factor in dict.fromkeys(group.factor for group in predictor.groups):
            if factors is None or factor in factors:
                groups = [each for each in predictor.groups if each.factor == factor]
                columns = [column for group in groups for column in group.matrix.T]
                slopes = [None if (each == 1).all() else each for each in columns]
                index, by_level = groups[0].index, self._groups(groups)
                self._effects += [(self._by_row(by_level, index, len(slopes)), slopes)]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        parts = (matrix[rows] @ values for matrix, values in self._products)
        total = next(parts)
        for part in parts:
            total += part
        for lookup, slopes in self._effects:
            for part, slope in zip(lookup(rows).swapaxes(0, 1), slopes, strict=True):
                if slope is not None:
                    part *= slope[rows, None]
                total += part
        if self._offset is not None:
            total += self._offset[rows, None]
        if self._classes is None:
            return total
        return total.reshape(len(rows), self._classes, -1).swapaxes(0, 1)

    def _values(self, name: str) -> np.ndarray:
        """(element, draw)."""
        return self._draws.last(self._prefix + name).reshape(-1, self._width)

    def _fitted(self, name: str) -> tuple[int, Lookup]:
        """How many levels a variable has, and their effects, read from the trace."""
        values = self._draws[self._prefix + name]
        values = values if self._classes else values[..., None]
        values = values if values.ndim == 5 else values[:, :, None]

        def lookup(levels: np.ndarray) -> np.ndarray:
            chosen = values[:, :, :, levels].transpose(3, 2, 4, 0, 1)
            shape = len(levels), values.shape[2], self._width
            return np.ascontiguousarray(chosen).reshape(shape)

        return values.shape[3], lookup

    def _by_row(self, by_level: Lookup, index: np.ndarray, columns: int) -> Lookup:
        def for_a_chunk(rows: np.ndarray) -> np.ndarray:
            used, position = np.unique(index[rows], return_inverse=True)
            return by_level(used)[position]

        used, position = np.unique(index, return_inverse=True)
        if len(used) * columns * self._width > HELD:
            return for_a_chunk
        table = by_level(used)
        return lambda rows: table[position[rows]]

    def _groups(self, groups: list[GroupTerm]) -> Lookup:
        """The effects by one factor. A new level's depend on its label and the seed."""
        factor, labels = groups[0].factor, groups[0].levels
        names = [f"{term.name}|{factor}" for group in groups for term in group.terms]
        counts, parts = zip(*map(self._fitted, names), strict=True)

        def known(levels: np.ndarray) -> np.ndarray:
            found = [part(levels) for part in parts]
            return found[0] if len(found) == 1 else np.concatenate(found, axis=1)

        if len(labels) == counts[0]:
            return known
        root, taken = self._covariance_root(groups, names), set(labels)

        def new(levels: np.ndarray) -> np.ndarray:
            noise = np.empty((len(levels), *root.shape[1:]))
            for at, level in enumerate(levels):
                # Another row's fraction or gap turns the label 7 into 7.0.
                whole = labels[level].removesuffix(".0")
                label = labels[level] if whole in taken else whole
                random = stream(self._seed, self._prefix, factor, label)
                random.standard_normal(out=noise[at])
            return np.einsum("ijd,ljd->lid", root, noise)

        return _either(counts[0], known, new)

    def _covariance_root(self, groups: list[GroupTerm], names: list[str]) -> np.ndarray:
        """(column, column, draw). It exists even where a correlation rounds to 1."""
        sds = np.vstack([self._values(f"{name}_sigma") for name in names])
        root = np.tile(np.eye(len(sds)), (self._width, 1, 1))
        ends = accumulate(group.matrix.shape[1] for group in groups)
        pairs = [
            np.add(np.triu_indices(width, 1), end - width)
            for group, end in zip(groups, ends, strict=True)
            if group.correlated and (width := group.matrix.shape[1]) > 1
        ]
        if pairs:
            first, second = np.hstack(pairs)
            root[:, second, first] = self._values(f"{groups[0].factor}_cor").T
            values, vectors = np.linalg.eigh(root, "L")
            root = (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.mT
        return np.ascontiguousarray(root.transpose(1, 2, 0)) * sds[:, None]

    def _field(self, field: Field) -> Lookup:
        """A field's effects. Past the last time fitted, the process runs on."""
        count, known = self._fitted(field.name)
        wanted = np.unique(field.index[field.index >= count])
        if not len(wanted):
            return known
        check_size(len(wanted) * self._width, f"The future of {field.name}")
        before, now = known(np.array([count - 2, count - 1]))[:, 0]
        (sd,) = self._values(f"{field.name}_sigma")
        keep, push = 1.0, float(field.kind == "rw2")
        if field.kind == "ar1":
            (keep,) = self._values(f"{field.name}_rho")
            sd = sd * np.sqrt(1 - keep**2)
        random = stream(self._seed, self._prefix, field.name)
        future = np.empty((len(wanted), 1, self._width))
        for each, steps in zip(future, np.diff(wanted, prepend=count - 1), strict=True):
            for _ in range(steps):
                shock = sd * random.standard_normal(self._width)
                before, now = now, keep * now + push * (now - before) + shock
            each[:] = now
        return _either(count, known, lambda at: future[np.searchsorted(wanted, at)])


def _either(count: int, known: Lookup, new: Lookup) -> Lookup:
    """The first `count` levels are known, and the rest new."""

    def lookup(levels: np.ndarray) -> np.ndarray:
        old = levels < count
        found = known(levels[old])
        effects = np.empty((len(levels), *found.shape[1:]))
        effects[old], effects[~old] = found, new(levels[~old])
        return effects

    return lookup
