"""The rows of a planned study: the model's own, made fewer or more."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression._stated import Stated
from foliax.regression.analysis import Recipe
from foliax.regression.design import Design, column_roles, redesign
from foliax.regression.terms import Group, Related

MAX_CELLS = 10
"""A predictor with more distinct values is a measurement, and is not balanced."""


@dataclass(frozen=True)
class Study:
    """Its units are the rows, or the levels of a column with all their rows."""

    table: pd.DataFrame
    units: np.ndarray
    """Each row's."""
    cells: np.ndarray
    """Each unit's combination of the few-valued predictors that it has one value of."""
    nested: tuple[str, ...]
    """The grouping columns whose levels each lie within one unit."""
    exchangeable: tuple[str, ...]
    """Those whose labels say nothing of their effects, as a species' does on a tree.
    They need not mean in a plan what they meant in the fit that is its truth."""

    @classmethod
    def of(cls, stated: Stated, design: Design, unit: str | None) -> Self:
        table = stated.rows.table.reset_index(drop=True)
        roles = column_roles(stated.recipe.formula, stated.recipe.learned)
        groups = tuple(name for name, own in roles.items() if own == {"group"})
        if unit is not None and unit not in groups:
            if not groups:
                raise InputError("unit must be a grouping column, but there is none.")
            raise unknown("grouping column", unit, groups)
        units = np.arange(len(table)) if unit is None else table[unit].factorize()[0]
        count = units.max() + 1

        def pairs(name: str) -> int:
            return len(pd.unique(table[name].factorize()[0] * count + units))

        nested = tuple(name for name in groups if pairs(name) == table[name].nunique())
        cells = np.zeros(count, int)
        firsts = np.unique(units, return_index=True)[1]
        for name, own in roles.items():
            codes, values = table[name].factorize()
            few = len(values) <= MAX_CELLS or table[name].dtype.kind not in "iufmM"
            if few and pairs(name) == count and not own & {"response", "group"}:
                cells = np.unique(cells * len(values) + codes[firsts], False, True)[1]
        every, related = set(), set()
        for term in design.all_terms:
            own = term.grouped_by if isinstance(term, Group) else ()
            (related if isinstance(term, Related) else every).update(own)
        free = tuple(name for name in groups if name in every - related)
        return cls(table, units, cells, nested, free)

    def unseen(self, table: pd.DataFrame, recipe: Recipe) -> Design:
        """In which groups get new effects, even if their column is also a predictor,
        and so must keep its values."""
        table = _relabelled(table, self.exchangeable, -1)
        design = redesign(recipe.formula, recipe.learned, table)
        for term in design.all_terms:
            if getattr(term, "grouped_by", ()) and not isinstance(term, Related):
                design = design.replacing([term], replace(term, afresh=True))
        return design

    def rows(self, size: int, random: np.random.Generator) -> pd.DataFrame:
        """Whole copies of all units, and then a part that keeps the cells' shares."""
        count = len(self.cells)
        copies, rest = divmod(size, count)
        shuffled = random.permutation(self.cells.max() + 1)[self.cells]
        order = np.lexsort([random.random(count), shuffled])
        marks = (np.arange(rest) + random.random()) * count / max(rest, 1)
        part = np.flatnonzero(np.isin(self.units, order[marks.astype(int)]))
        every = np.append(np.tile(np.arange(len(self.units)), copies), part)
        copy = np.append(np.repeat(range(copies), len(self.units)), 0 * part + copies)
        table = self.table.take(every).reset_index(drop=True)
        return _relabelled(table, self.nested, copy.astype(int))


def _relabelled(
    table: pd.DataFrame, columns: Collection[str], copy: np.ndarray | int
) -> pd.DataFrame:
    """With new labels in those columns, for each `copy` but copy 0."""
    if not np.any(copy):
        return table
    marks = pd.Series(copy, table.index).map(lambda i: f" (copy {i})" if i else "")
    return table.assign(**{name: table[name].astype(str) + marks for name in columns})
