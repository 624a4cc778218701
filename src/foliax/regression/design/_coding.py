"""Terms as columns, with factors coded so that no column repeats the others' span."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from foliax.errors import InputError
from foliax.regression.design._algebra import Product, product_name
from foliax.regression.design._design import Term
from foliax.regression.design._evaluate import Evaluator
from foliax.regression.design._limits import MAX_FACTORS_IN_A_TERM
from foliax.regression.design._syntax import Node
from foliax.regression.design._values import Factor, Numbers, Variable

type Spanned = set[frozenset[Node]]
"""The pure interactions that earlier terms cover, each as its set of variables."""


class _Coded:
    """One variable's columns. A factor's are made one at a time, when asked for."""

    def __init__(self, variable: Variable, full: bool) -> None:
        self.variable = variable
        self.labels: list[str] | None = None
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

    def column(self, j: int) -> np.ndarray | float:
        if isinstance(self.variable, Numbers):
            return self.matrix[:, j]
        if self.kept[j] is None:
            return 1.0
        codes = self.variable.codes
        column = (codes == self.kept[j]).view(np.int8)
        return column - (codes == self.omitted) if self.sums else column


@dataclass(frozen=True)
class Block:
    """A term that knows its width, but has no memory yet."""

    name: str
    parts: tuple[_Coded, ...]

    @property
    def width(self) -> int:
        return math.prod(part.width for part in self.parts)


def single_column(numbers: Numbers) -> Block:
    return Block(numbers.name, (_Coded(numbers, full=False),))


def plan(
    products: Sequence[Product], evaluator: Evaluator, spanned: Spanned, intercept: str
) -> list[Block]:
    """Choose each factor's coding. Lower-order terms choose first."""
    blocks: dict[Product, list[Block]] = {}
    for product in sorted(products, key=len):
        variables = {node: evaluator.predictor(node) for node in product}
        factors = [node for node in product if isinstance(variables[node], Factor)]
        numeric = [node for node in product if node not in factors]
        if len(factors) > MAX_FACTORS_IN_A_TERM:
            raise InputError(
                f"{product_name(product)} crosses more than {MAX_FACTORS_IN_A_TERM} "
                "factors."
            )
        blocks[product] = []
        for full in _codings(factors, numeric, spanned):
            nodes = product
            if len(full) < len(factors):
                nodes = (*(node for node in factors if node in full), *numeric)
            parts = tuple(_Coded(variables[n], full.get(n, False)) for n in nodes)
            blocks[product].append(Block(product_name(nodes) or intercept, parts))
    return [block for product in products for block in blocks[product]]


def _codings(
    factors: list[Node], numeric: list[Node], spanned: Spanned
) -> list[dict[Node, bool]]:
    """Blocks that span what a term adds, each saying which factors keep every level.

    A term covers one pure interaction for each subset of its factors. Those not yet
    spanned start as blocks of contrasts. Two that differ by one factor then merge into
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
    blocks: Iterable[Block], evaluator: Evaluator
) -> tuple[tuple[Term, ...], np.ndarray]:
    """The terms and their matrix, which is stored column by column."""
    blocks, rows = list(blocks), evaluator.rows
    matrix = np.empty((len(rows), sum(block.width for block in blocks)), order="F")
    terms: dict[str, Term] = {}
    start = 0
    for block in blocks:
        if block.name in terms:
            raise InputError(f"Two terms are named {block.name!r}. Rename the column.")
        choices = itertools.product(*(range(part.width) for part in block.parts))
        for position, choice in enumerate(choices, start):
            column = matrix[:, position]
            column[:] = block.parts[0].column(choice[0]) if choice else 1.0
            for part, j in zip(block.parts[1:], choice[1:], strict=True):
                with np.errstate(all="ignore"):
                    column *= part.column(j)
            if len(choice) > 1:
                Numbers(block.name, rows, column).check_finite()
        labelled = [part.labels for part in block.parts if part.labels is not None]
        labels = (
            tuple(map(", ".join, itertools.product(*labelled))) if labelled else None
        )
        terms[block.name] = Term(block.name, slice(start, start + block.width), labels)
        start += block.width
    return tuple(terms.values()), matrix
