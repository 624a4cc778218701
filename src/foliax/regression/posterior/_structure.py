"""Choose a block for all effects, by how they lie: few or many, nested or crossed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from foliax.regression.blocks import (
    Anchor,
    Block,
    Curves,
    CurvesBlock,
    EigenbasisBlock,
    Key,
    NestedBlock,
    SparseBlock,
)
from foliax.regression.data import AllReduce
from foliax.regression.model import Rows
from foliax.regression.posterior._submodels import Submodel

SMALL = 64
"""A lone factor with at most this many effects is solved with the coefficients."""
FEW_LEVELS = 20
"""So is any with fewer levels: its sd is vague, and the intercept must follow it."""
MAX_NESTED_COLUMNS = 8
"""Each innermost level costs the cube of a nest's columns."""
MAX_ROTATED = 1000
"""Levels that share rows get an eigenbasis up to here, where it takes 0.2 s to find."""
LARGE = 200
"""Of the levels of a sparse field, such as a small one of space by time."""
MAX_DENSE_WORK = 3e6
"""Of rows × effects². Below this, SciPy's sparse matrices cost more than they save."""


@dataclass(frozen=True)
class Structure:
    """The effects' design matrix Z. They are numbered block by block."""

    early: int
    """So many blocks come first, and are placed before the coefficients."""
    spans: tuple[slice, ...]
    places: dict[Key, np.ndarray]
    """The numbers of each set's effects, (columns, levels)."""
    index: dict[Key, np.ndarray]
    """Each row's level, for the effects of which a row reads only one."""
    matrix: Any
    """The columns of indexed effects, sparse unless they are few."""
    columns: np.ndarray
    """Those of the rest."""
    across: AllReduce
    order: Any = None
    """Each effect's place among all those columns, unless it is its number."""

    @property
    def size(self) -> int:
        return self.spans[-1].stop if self.spans else 0

    @property
    def early_size(self) -> int:
        return self.spans[self.early - 1].stop if self.early else 0

    def times(self, effects: np.ndarray) -> np.ndarray:
        cut = self.matrix.shape[1]
        effects = effects if self.order is None else effects[np.argsort(self.order)]
        return self.matrix @ effects[:cut] + self.columns @ effects[cut:]

    def transposed(self, values: np.ndarray, chunk: slice | None = None) -> np.ndarray:
        """Summed over this process's rows, or over a chunk of them."""
        both = self.matrix, self.columns
        found = np.concatenate([(a[chunk] if chunk else a).T @ values for a in both])
        return found if self.order is None else found[self.order]

    def gram(self, curvature: np.ndarray) -> Any:
        if (order := self.order) is not None:
            return replace(self, order=None).gram(curvature)[order][:, order]
        gram = (self.matrix.T * curvature) @ self.matrix
        if self.columns.size:
            border = sparse.csr_array(
                self.transposed(curvature[:, None] * self.columns)
            )
            gram = sparse.vstack(
                [sparse.hstack([gram, border[: gram.shape[0]]]), border.T]
            )
        return self.across.total(
            sparse.csr_array(gram) if sparse.issparse(gram) else gram
        )


def find_structure(
    submodel: Submodel, across: AllReduce
) -> tuple[Structure, list[Block]]:
    rows, effects, index = submodel.rows, submodel.effects, {}
    for key in dict.fromkeys(each.key for each in rows.indexed):
        first, *others = (each.index for each in rows.indexed if each.key == key)
        if across.every(all(np.array_equal(first, each) for each in others)):
            index[key] = first
    dense = [each.key for each in rows.dense]
    curves = [key for key, each in effects.items() if isinstance(each, Curves)]
    companions = dict(_companions(submodel, index, across))
    paired = {*curves, *companions, *(key for key, _ in companions.values())}
    nests = _nests(
        submodel, {k: v for k, v in index.items() if k not in paired}, across
    )
    nested = {key for keys, _ in nests for key in keys} | {
        k for k, _ in companions.values()
    }

    def is_early(key: Key) -> bool:
        own, penalty = effects[key], effects[key].penalty
        if curves and key in dense:  # Smooths of one variable overlap with them.
            return key in curves or penalty is not None
        root = None if penalty is None else penalty.root
        whole = penalty is None or (root is not None and root.shape[1] == own.levels)
        few = own.size <= SMALL or own.levels < FEW_LEVELS
        return few and whole and own.alike and key not in (*dense, *companions)

    def lone(key: Key) -> Block:
        own = effects[key]
        if isinstance(own, Curves):
            return CurvesBlock(key, own)
        shares_rows = (
            key not in (*index, *dense) and own.alike and own.levels <= MAX_ROTATED
        )
        if own.penalty is None and not shares_rows:
            return NestedBlock({key: own})
        companion, anchor = companions.get(key), _anchor(submodel, key)
        if own.penalty is None or not own.penalty.is_sparse:
            return EigenbasisBlock(key, own, companion, anchor)
        if companion is None:
            return SparseBlock({key: own}, anchor=anchor)
        other, order = companion
        return SparseBlock({key: own, other: effects[other]}, order, anchor)

    keys = sorted(effects.keys() - nested, key=lambda key: (effects[key].levels, key))
    early = [key for key in keys if is_early(key)]
    blocks = [
        *map(lone, early),
        *(NestedBlock({k: effects[k] for k in own}, parents) for own, parents in nests),
        *(lone(key) for key in keys if key not in (*early, *dense)),
        *(lone(key) for key in dense if key not in early),
    ]
    places, first = {}, 0
    for key in (key for block in blocks for key in block.keys):
        places[key] = first + np.arange(effects[key].size).reshape(
            effects[key].width, -1
        )
        first += effects[key].size
    for key, order in companions.values():
        places[key] = places[key][:, order]

    count, cut = len(rows.offset), first - sum(effects[key].size for key in dense)
    runs = np.zeros(first)
    for run, key in enumerate(dense, 1):
        runs[places[key]] = run
    stored = np.argsort(np.argsort(runs, kind="stable")).astype(np.int32)
    numbers = [stored[places[a.key][a.columns].T][a.index] for a in rows.indexed]
    values = np.hstack([np.empty((count, 0)), *(each.values for each in rows.indexed)])
    numbers = np.hstack([np.empty((count, 0), np.int32), *numbers])
    starts = values.shape[1] * np.arange(count + 1)
    matrix: Any = sparse.csr_array(
        (values.ravel(), numbers.ravel(), starts), (count, cut)
    )
    columns = np.hstack([np.empty((count, 0)), *(each.values for each in rows.dense)])
    if not cut or across.total(count) * first**2 <= MAX_DENSE_WORK:
        matrix, columns = np.hstack([matrix.toarray(), columns]), np.empty((count, 0))
    spans = (
        slice(*ends)
        for ends in pairwise(accumulate((b.size for b in blocks), initial=0))
    )
    order = stored if np.any(np.diff(runs) < 0) else None
    return Structure(
        len(early), tuple(spans), places, index, matrix, columns, across, order
    ), blocks


def has_sparse_field(submodel: Submodel, levels: int = 0) -> bool:
    """Of more than so many levels."""
    every = submodel.effects.values()
    return any(e.levels > levels and e.penalty and e.penalty.is_sparse for e in every)


def has_large_field(submodel: Submodel) -> bool:
    """Independence moves then have no chance, and a few leapfrog steps serve."""
    return has_sparse_field(submodel, LARGE)


def intercepts(rows: Rows, key: Key, across: AllReduce) -> bool:
    """Whether the first column of these effects is 1 in every row."""
    own = (a.values[:, 0] for a in rows.indexed if a.key == key and not a.first)
    return across.every(np.all(next(own, 0) == 1))


def parent_of(
    inner: np.ndarray, outer: np.ndarray, levels: int, across: AllReduce
) -> np.ndarray | None:
    """Each inner level's outer one, if it has only one."""
    parent = across.examples(outer, inner, levels)
    return parent if across.every(np.array_equal(parent[inner], outer)) else None


def _companions(
    submodel: Submodel, index: dict[Key, np.ndarray], across: AllReduce
) -> Iterator[tuple[Key, tuple[Key, np.ndarray]]]:
    """Effects with a fixed or sparse penalty, each with independent ones of the same
    levels.

    The data see only their sum, so they cannot be placed apart.
    """
    effects = submodel.effects
    plain = [k for k in index if effects[k].width == 1 and effects[k].alike]
    fixed = [
        k
        for k in plain
        if (p := effects[k].penalty) and (p.root is not None or p.is_sparse)
    ]
    others = [k for k in plain if not effects[k].penalty or (k[1] and k in fixed)]
    fixed = [key for key in fixed if key not in others]
    for key in sorted(fixed, key=lambda key: (key[0], 1) not in effects):
        levels = effects[key].levels
        if (key[0], 1) in others:
            others.remove((key[0], 1))
            yield key, ((key[0], 1), np.arange(levels))
            continue
        for other in (each for each in others if not effects[each].penalty):
            if (penalty := effects[key].penalty) and penalty.factors:
                break
            same = SMALL < levels == effects[other].levels
            if same and all(
                intercepts(submodel.rows, each, across) for each in (key, other)
            ):
                order = parent_of(index[other], index[key], levels, across)
                if order is not None and len(np.unique(order)) == levels:
                    others.remove(other)
                    yield key, (other, order)
                    break


def _nests(
    submodel: Submodel, index: dict[Key, np.ndarray], across: AllReduce
) -> list[tuple[list[Key], Sequence[np.ndarray]]]:
    """Chains of two factors or more, from the innermost outwards, and their parents."""
    effects, nests = submodel.effects, []
    keys = (key for key in index if effects[key].penalty is None)
    for key in sorted(keys, key=lambda key: -effects[key].levels):
        for own, parents in nests if effects[key].levels >= FEW_LEVELS else []:
            if sum(effects[each].width for each in (*own, key)) <= MAX_NESTED_COLUMNS:
                parent = parent_of(
                    index[own[-1]], index[key], effects[own[-1]].levels, across
                )
                if parent is not None:
                    own.append(key)
                    parents.append(parent)
                    break
        else:
            nests.append(([key], []))
    return [nest for nest in nests if nest[1]]


def _anchor(submodel: Submodel, key: Key) -> Anchor | None:
    """The intercept of the predictor that these effects feed, if it is unbounded."""
    penalty = submodel.effects[key].penalty
    if len(submodel.parts[0].offset) < 2 and penalty and penalty.markov > 1:
        return None  # In the prior, several series' levels are best left to themselves.
    first = 0
    for number, own in submodel.coefficients.items():
        if submodel.terms[number].predictors == submodel.terms[key[0]].predictors:
            if not own.intercept or np.isfinite((prior := own.priors[0]).bounds).any():
                return None
            width = prior.arguments.get("sigma", prior.arguments.get("b", np.inf))
            return Anchor(first, float(prior.typical), float(width) ** -2)
        first += len(own.priors)
    return None
