"""Terms as columns, with factors coded so that no column repeats the others' span."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from foliax.errors import InputError
from foliax.regression.data._chunks import aligned, chunks
from foliax.regression.data._limits import MAX_FACTORS_IN_A_TERM
from foliax.regression.data._values import Factor, Numbers, Variable
from foliax.regression.formula._algebra import Product, product_name
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node

type Spanned = set[frozenset[Node]]
"""The pure interactions that earlier terms cover, each as its set of variables."""

BOOLEANS = "`booleans`"
"""In `learned`, the booleans whose False needs a column. Any other is one column of 0
and 1, as every boolean is in a fit that foliax 0.2 saved."""


@dataclass(frozen=True)
class Columns:
    """A run of neighbouring columns of a design matrix, under Bambi's name for it."""

    name: str
    columns: slice
    labels: tuple[str, ...] | None = None
    """One label a column, or None for a single number."""

    @property
    def column_names(self) -> list[str]:
        if self.labels is None:
            return [self.name]
        return [f"{self.name}[{label}]" for label in self.labels]


class _Coded:
    """One variable's columns. A factor's are made one at a time, when asked for."""

    def __init__(self, variable: Variable, full: bool) -> None:
        self.variable = variable
        self.labels: list[str] | None = None
        if isinstance(variable, Numbers) and full:
            self.matrix, self.labels = _false_and_true(variable), ["False", "True"]
            return
        if isinstance(variable, Numbers):
            self.matrix = variable.values.reshape(len(variable.values), -1)
            if self.matrix.shape[1] > 1:
                self.labels = [str(j) for j in range(self.matrix.shape[1])]
            return
        contrast, count = variable.contrast, len(variable.levels)
        self.sums = contrast.kind == "sum"
        self.omitted = count - 1 if self.sums else 0
        if contrast.omitted is not None:
            self.omitted = variable.position(contrast.omitted)
        self.kept: list[int | None] = list(range(count))
        if self.sums or not full:
            del self.kept[self.omitted]
        if self.sums and full:
            self.kept.insert(0, None)
        self.labels = ["mean" if k is None else variable.labels[k] for k in self.kept]

    @property
    def width(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    def column(self, j: int, chunk: slice) -> np.ndarray | float:
        if isinstance(self.variable, Numbers):
            return self.matrix[chunk, j]
        if self.kept[j] is None:
            return 1.0
        codes = self.variable.codes[chunk]
        column = (codes == self.kept[j]).view(np.int8)
        return column - (codes == self.omitted) if self.sums else column


def _false_and_true(boolean: Numbers) -> np.ndarray:
    """New rows may give a boolean as a number: 0, 1, or the share that is true."""
    values = boolean.values
    if (wrong := (values < 0) | (values > 1)).any():
        first = int(wrong.argmax())
        raise InputError(
            f"{boolean.name!r} was True or False when the model was fitted, but is "
            f"{values[first]:g} in row {boolean.rows[first]}."
        )
    return np.column_stack([~values if values.dtype == bool else 1 - values, values])


@dataclass(frozen=True)
class Planned:
    """A term that knows its width, but has no memory yet."""

    name: str
    parts: tuple[_Coded, ...]

    @property
    def width(self) -> int:
        return math.prod(part.width for part in self.parts)

    @property
    def coding(self) -> dict[str, list[str] | None]:
        """The labels of each variable's columns, by the variable's name."""
        return {part.variable.name: part.labels for part in self.parts}

    def write(self, chunk: slice, out: np.ndarray) -> None:
        """Put each column's values in a chunk of rows into a row of `out`."""
        choices = itertools.product(*(range(part.width) for part in self.parts))
        for column, choice in zip(out, choices, strict=True):
            column[:] = self.parts[0].column(choice[0], chunk) if choice else 1.0
            for part, j in zip(self.parts[1:], choice[1:], strict=True):
                with np.errstate(all="ignore"):
                    column *= part.column(j, chunk)


def single_column(numbers: Numbers) -> Planned:
    return Planned(numbers.name, (_Coded(numbers, full=False),))


def plan(
    products: Sequence[Product], evaluator: Evaluator, spanned: Spanned, intercept: str
) -> list[Planned]:
    """Choose each factor's coding. Lower-order terms choose first.

    As in R, a boolean is a factor of False and True.
    """
    plans: dict[Product, list[Planned]] = {}
    for product in sorted(products, key=len):
        variables = {node: evaluator.predictor(node) for node in product}
        labelled = [node for node in product if isinstance(variables[node], Factor)]
        booleans = [node for node in product if _is_boolean(node, evaluator)]
        factors = [node for node in product if node in labelled or node in booleans]
        numeric = [node for node in product if node not in factors]
        if len(factors) > MAX_FACTORS_IN_A_TERM:
            raise InputError(
                f"{product_name(product)} crosses more than {MAX_FACTORS_IN_A_TERM} "
                "factors."
            )
        plans[product] = []
        for full in _codings(factors, numeric, spanned):
            nodes = product
            if len(full) < len(factors):
                kept = (node for node in product if node in full or node in numeric)
                nodes = tuple(sorted(kept, key=lambda node: node not in labelled))
            for node in booleans:
                if evaluator.training and full.get(node, True):
                    evaluator.state(BOOLEANS)[node.text] = True
            parts = tuple(_Coded(variables[n], full.get(n, False)) for n in nodes)
            plans[product].append(Planned(product_name(nodes) or intercept, parts))
    return [each for product in products for each in plans[product]]


def _is_boolean(node: Node, evaluator: Evaluator) -> bool:
    if not evaluator.training:
        return node.text in evaluator.learned.get(BOOLEANS, ())
    variable = evaluator.predictor(node)
    return isinstance(variable, Numbers) and variable.values.dtype == bool


def _codings(
    factors: list[Node], numeric: list[Node], spanned: Spanned
) -> list[dict[Node, bool]]:
    """Codings that span what a term adds, each saying which factors keep every level.

    A term covers one pure interaction for each subset of its factors. Those not yet
    spanned start as contrasts. Two that differ by one factor then merge into
    one in which that factor keeps every level. This is Patsy's rule, and so Bambi's.
    """
    codings = []
    for size in range(len(factors) + 1):
        for subset in itertools.combinations(factors, size):
            if (key := frozenset((*subset, *numeric))) not in spanned:
                spanned.add(key)
                codings.append(frozenset((node, False) for node in subset))
    while merge := _first_merge(codings):
        short, long = merge
        ((node, _),) = codings[long] - codings[short]
        codings[long] = codings[short] | {(node, True)}
        del codings[short]
    return [dict(coding) for coding in codings]


def _first_merge(codings: list[frozenset[tuple[Node, bool]]]) -> tuple[int, int] | None:
    for (i, short), (j, long) in itertools.combinations(enumerate(codings), 2):
        if len(long) == len(short) + 1 and short < long:
            ((_, full),) = long - short
            if not full:
                return i, j
    return None


def fill(
    plans: Iterable[Planned], evaluator: Evaluator
) -> tuple[tuple[Columns, ...], np.ndarray]:
    """The terms and their matrix, which is stored row by row."""
    plans, rows = list(plans), evaluator.rows
    terms: dict[str, Columns] = {}
    start = 0
    for each in plans:
        if each.name in terms:
            raise InputError(f"Two terms are named {each.name!r}. Rename the column.")
        labelled = [part.labels for part in each.parts if part.labels is not None]
        combined = map(", ".join, itertools.product(*labelled))
        labels = tuple(combined) if labelled else None
        terms[each.name] = Columns(each.name, slice(start, start + each.width), labels)
        start += each.width
    matrix = aligned((len(rows), start))
    pairs = list(zip(plans, terms.values(), strict=True))
    for chunk in chunks(len(rows)):
        columns = np.empty(matrix[chunk].shape[::-1])
        for each, term in pairs:
            each.write(chunk, columns[term.columns])
        matrix[chunk] = columns.T
    for each, term in pairs:
        if len(each.parts) > 1:
            Numbers(each.name, rows, matrix[:, term.columns]).check_finite()
    return tuple(terms.values()), matrix
