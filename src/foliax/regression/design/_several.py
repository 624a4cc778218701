"""Several responses: a `Design` for each, in the rows of one table that have it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from foliax.errors import InputError, prefixed
from foliax.regression.data._table import Table
from foliax.regression.design._build import Beside, build_design
from foliax.regression.design._latent import (
    calls_in,
    describe_latents,
    link_rows,
    modelled_rows,
)
from foliax.regression.formula._algebra import expand
from foliax.regression.formula._calls import check_functions
from foliax.regression.formula._labels import Labelling
from foliax.regression.formula._nonlinear import is_curve
from foliax.regression.formula._response import Left, read_left
from foliax.regression.formula._syntax import parse
from foliax.regression.terms import Design, vocabulary
from foliax.regression.terms._tagged import share_tagged

MAX_RESPONSES = 30
"""Each adds its own code to what is compiled."""


@dataclass(frozen=True)
class Designs:
    """Its rows are those in which any response counts."""

    parts: dict[str, Design]
    """By the responses' names. Their `positions` are among these rows."""
    weights: np.ndarray
    """A row's largest. Setting it to 0 leaves the row out for all responses."""

    @classmethod
    def of(cls, parts: Mapping[str, Design]) -> Self:
        """From designs whose `positions` are in one table."""
        given = {name: each.places for name, each in parts.items()}
        used = reduce(np.union1d, given.values())
        weights, found = np.zeros(len(used)), {}
        for name, each in parts.items():
            at = np.searchsorted(used, given[name])
            weights[at] = np.maximum(weights[at], each.weights)
            found[name] = replace(each, positions=at)
        return cls(found, weights)

    @property
    def counted(self) -> dict[str, Design]:
        """The `parts`, with no weight in the rows that have none here."""
        return {
            name: replace(own, weights=own.weights * (self.weights[own.positions] > 0))
            for name, own in self.parts.items()
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        return joined_table([(e.table, e.positions) for e in self.parts.values()])

    @property
    def rows(self) -> pd.Index:
        return self.table.index


def joined_table(parts: Sequence[tuple[pd.DataFrame, Any]]) -> pd.DataFrame:
    """Of tables, each with the positions of its rows. A cell that none has is empty."""

    def first(pieces: list[tuple[pd.Series, Any]]) -> pd.Series:
        every = pd.concat([column.set_axis(at) for column, at in pieces])
        return every[~every.index.duplicated()].sort_index()

    labels = first([(t.index.to_flat_index().to_series(), at) for t, at in parts])
    columns = {
        name: first([(table[name], at) for table, at in parts if name in table])
        for name in dict.fromkeys(name for table, _ in parts for name in table)
    }
    index = pd.Index(labels.array, name=parts[0][0].index.name)
    return pd.DataFrame(columns, labels.index).set_axis(index)


def build_designs(
    formulas: Mapping[str, Sequence[str]],
    table: Table,
    labelled: Mapping[str, Labelling],
    positive: Collection[str] = (),
    **options: Any,
) -> Designs:
    """The `options` are those of `build_design`. Any missing values of the `positive`
    responses are sampled as logarithms."""
    if len(formulas) > MAX_RESPONSES:
        raise InputError(
            f"There are {len(formulas)} responses, and the limit is {MAX_RESPONSES}. "
            "Stack them in one column, with a grouping factor that says which is which."
        )
    parsed = {k: parse(each, vocabulary(), table.names) for k, each in formulas.items()}
    for side in (side for each in parsed.values() for side in each.sides):
        check_functions(side, vocabulary())
    lefts = {name: read_left(each.left) for name, each in parsed.items()}
    taken = {column for left in lefts.values() for column in left.columns()}
    dot = [name for name in table.names if name not in taken]
    sides = {
        k: [expand(s, dot, vocabulary()) for s in p.sides[1:]]
        for k, p in parsed.items()
    }
    rights = [right for own in sides.values() for right in own]
    for call in calls_in(rights, "me").values():
        raise InputError(
            f"With several responses, write mi(x) for {call.text}, and add a formula "
            "for x with its standard errors, such as 'mi(x, error) ~ 1'."
        )
    read = {*taken, *(name for right in rights for name in right.columns())}
    table = table.aligned([name for name in table.names if name in read])
    latents = describe_latents(lefts, sides, table, positive)
    pieces = [p for r in rights for p in (*r.groupings, *r.calls)]
    beside, rows = Beside(taken, pieces, latents), rows_of(lefts, table)
    reads = {name: calls_in(own, "mi") for name, own in sides.items()}
    for name in reversed(latents):
        rows[name] = np.any([rows[k] for k in rows if k == name or name in reads[k]], 0)

    parts = {}
    for name in dict.fromkeys([*latents, *lefts]):
        own = rows[name]
        for each in reads[name].keys() & parts.keys():
            own = own & modelled_rows(parts[each], table)
        with prefixed(f"For {name}: "):
            design = build_design(
                formulas[name],
                table.within(own),
                labelled=labelled[name],
                beside=beside,
                **options,
            )
        note = f"{np.sum(~own):,} of {len(own):,} rows lack {name!r}"
        if lefts[name].modelled:
            note += ". Predictions impute it."
        else:
            note += ", and count only for the other responses."
        parts[name] = (
            design if own.all() else replace(design, notes=(note, *design.notes))
        )
    for name, own in parsed.items():
        for column in set(lefts).intersection(
            own.right.columns() if is_curve(own.right) else ()
        ):
            if not lefts[column].modelled:
                note = (
                    f"{column!r} is a column of the data, so its formula makes it a "
                    "response. A nonlinear parameter needs another name."
                )
                parts[name] = replace(parts[name], notes=(*parts[name].notes, note))
    parts = {name: link_rows(parts[name], parts) for name in lefts}
    return Designs.of(share_tagged(parts))


def rows_of(lefts: Mapping[str, Left], table: Table) -> dict[str, np.ndarray]:
    """Which rows each response is to read. Those with no response at all go to each,
    and so are refused or dropped as any other row with a missing value is."""
    gaps = table.missing([n for left in lefts.values() for n in left.outcome_columns()])

    def lacking(name: str, left: Left) -> np.ndarray:
        if not left.outcome_columns():
            raise InputError(f"The response {name} does not depend on any column.")
        ends = left.end_columns()
        found = [gaps[each] for each in left.outcome_columns() if each not in ends]
        if ends:
            found.append(np.all([gaps[each] for each in ends], axis=0))
        return np.any(found, axis=0)

    lacks = {name: lacking(name, left) for name, left in lefts.items()}
    none = np.all(list(lacks.values()), axis=0)
    none &= not any(left.modelled for left in lefts.values())
    return {name: ~each | none for name, each in lacks.items()}
