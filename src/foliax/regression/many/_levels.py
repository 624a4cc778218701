"""A table, cut into the rows of each level."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression._stated import Stated
from foliax.regression.data._column import Column, tidy
from foliax.regression.data._table import Table
from foliax.regression.formula._weights import check_aligned, split_weights


class Rows(NamedTuple):
    label: Any
    table: pd.DataFrame
    weights: Any
    """As `foliax.fit` takes them."""


@dataclass(frozen=True)
class Levels:
    labels: pd.Index
    """Sorted, or in the order of an ordered category."""
    starts: np.ndarray
    """Of each level's rows, and then their end."""
    table: pd.DataFrame
    """A copy, level after level."""
    weights: Any
    """None, a column's name, or an array in that order."""
    kind: str | None

    @classmethod
    def of(
        cls, data: Any, names: list[str], weights: Any, hidden: Collection[str]
    ) -> Self:
        """By the columns with these `names`, and without the `hidden` ones."""
        source = Table(data)
        places, table = list(map(source.position, names)), source.to_pandas()
        if not len(table):
            raise InputError("The data has no rows.")
        keys = {}
        for name, place in zip(names, places, strict=True):
            column = Column(name, table.iloc[:, place])
            if (lacking := column.missing()).any():
                raise InputError(
                    f"{name!r} is missing in {lacking.sum():,} rows, which belong to "
                    f"no level. The first is row {table.index[int(lacking.argmax())]}."
                )
            keys[name] = column.series.array
        groups = pd.DataFrame(keys).groupby(names, observed=True)
        order, sizes = (
            np.argsort(groups.ngroup().to_numpy(), stable=True),
            groups.size(),
        )
        plain = [sizes.index.get_level_values(i).tolist() for i in range(len(names))]
        labels = (
            pd.DataFrame(dict(zip(names, plain, strict=True))).set_index(names).index
        )

        weights, kind = split_weights(weights, source.names)
        if not isinstance(weights, str | None):
            check_aligned(weights, source.index(source.names))
            weights = Column("weights", weights).series.array
            if len(weights) != len(table):
                raise InputError(
                    f"There are {len(weights):,} weights for {len(table):,} rows."
                )
            weights = weights[order]
        table = table.drop(columns=list(map(tidy, hidden))).take(order)
        return cls(labels, np.append(0, np.cumsum(sizes)), table, weights, kind)

    def rows(self, i: int) -> Rows:
        own = slice(self.starts[:-1][i], self.starts[1:][i])
        return self._part(self.labels[i], own)

    @property
    def all_rows(self) -> Rows:
        return self._part(None, slice(None))

    def _part(self, label: Any, own: slice) -> Rows:
        """A slice would take all rows' texts along to a worker."""
        given = self.weights
        given = given if isinstance(given, str | None) else given[own]
        table = self.table.take(np.arange(*own.indices(len(self.table))))
        if isinstance(table.index, pd.MultiIndex):
            table.index = table.index.remove_unused_levels()
        return Rows(label, table, {self.kind: given} if self.kind else given)


def baselines(stated: Stated) -> dict[str, tuple[str, ...]]:
    """The labels that a parameter's name does not show, after words that say what they
    are. If rows lack a factor's first label, its coefficients compare with the next."""
    shown = [v for v in stated.regression.variables()[0] if v.axes]
    found = {}
    for recipe in getattr(stated.recipe, "parts", {"": stated.recipe}).values():
        if recipe.labels:
            found[f"The labels of {recipe.response!r} are"] = tuple(recipe.labels)
        for name, learned in recipe.learned.items():
            if not name.startswith("`") and isinstance(learned.get("levels"), list):
                every = learned["levels"]
                own = (next(iter(v.axes.values())) for v in shown if v.name == name)
                coded = next(own, every[1:])
                omitted = tuple(label for label in every if label not in coded)
                found[f"The baseline of {name!r} is"] = omitted
    return found
