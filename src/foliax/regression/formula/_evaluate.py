"""Evaluation of a formula's tree on the table's columns."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, prefixed
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.data._dates import zone_name
from foliax.regression.data._levels import (
    conform,
    describe,
    extend,
    restrict,
    with_all_levels,
)
from foliax.regression.data._texts import (
    are_school_grades,
    check_not_numbers,
    check_spellings,
    floats,
    fold,
    spelt_as_numbers,
)
from foliax.regression.data._values import Factor, Numbers, State, Variable, as_factor
from foliax.regression.formula._calls import ONLY_WHOLE, bind
from foliax.regression.formula._functions import (
    FUNCTIONS,
    LEARNING,
    OF_LABELS,
    OPERATORS,
    binary,
    lower,
)
from foliax.regression.formula._latent import is_latent, read_latent, recorded
from foliax.regression.formula._ranks import ranks
from foliax.regression.formula._strata import strata
from foliax.regression.formula._syntax import COMPARISONS, Node, Vocabulary

COLUMNS = "`columns`"
TABLE = "`table`"
_AS_FACTORS = "`factors`"
_ZONES = "`zones`"
"""The time zones, but for UTC, of dates that are labelled or compared."""
_FOLDED = "`folded`"
"""The variables in which labels were merged that differ by more than case."""


class Evaluator:
    """Evaluates each variable once, and records what it learns from the rows.

    Given what was `learned` from training rows, it applies that instead.
    """

    def __init__(
        self,
        columns: Mapping[str, Variable],
        rows: pd.Index,
        learned: dict[str, State] | None = None,
        *,
        vocabulary: Vocabulary,
        across: AllReduce = ALONE,
    ) -> None:
        self.rows, self.training, self.across = rows, learned is None, across
        self._places = ONLY_WHOLE | vocabulary.places
        if learned is None:
            columns = {n: with_all_levels(v, across) for n, v in columns.items()}
            learned = {COLUMNS: {n: describe(v) for n, v in columns.items()}}
        else:
            columns = {n: conform(v, learned[COLUMNS][n]) for n, v in columns.items()}
        self.columns, self.learned = columns, learned
        self.notes: list[str] = []
        self._predictors: dict[Node, Variable] = {}
        self._finite = True

    def state(self, name: str) -> State:
        learned = self.learned
        return learned.setdefault(name, {}) if self.training else learned[name]

    def bounds(self, node: Node) -> np.ndarray:
        """As `floats`, for the bounds of intervals, which may be infinite or NaN."""
        self._finite = False
        try:
            return self.floats(node)
        finally:
            self._finite = True

    def factor(self, node: Node) -> Factor:
        """Any variable as a factor. Training levels come first, and new ones after."""
        value = self.in_own_zone(self.variable(node))
        if self._holds_labels(node):
            return as_factor(value)
        known = self.state(_AS_FACTORS)
        if not self.training:
            return extend(value, known[node.text])
        factor = as_factor(value)
        known[node.text] = describe(factor)
        return factor

    def _holds_labels(self, node: Node) -> bool:
        return node.kind == "column" and "levels" in self.learned[COLUMNS][node.value]

    def _trained_labels(self, node: Node) -> list[str]:
        """The training rows' labels of a variable that `factor` has read."""
        if self._holds_labels(node):
            return list(map(str, self.learned[COLUMNS][node.value]["levels"]))
        return list(map(str, self.learned[_AS_FACTORS][node.text]["levels"]))

    def folding(
        self, node: Node, by_case: Callable[[str], str]
    ) -> Callable[[str], str]:
        """The function under which two labels of a factor are spellings of one.

        It is `fold`, unless the training rows kept apart labels that differ by more
        than case, as those of a fit that foliax 0.2 saved may have.
        """
        labels = self._trained_labels(node)
        if len(set(map(fold, labels))) == len(set(map(by_case, labels))):
            return fold
        if self.training:
            self.state(_FOLDED)[node.text] = True
        return fold if node.text in self.learned.get(_FOLDED, ()) else by_case

    def in_own_zone[T](self, value: T) -> T:
        """Dates, to be labelled or compared in the time zone of the training rows."""
        if not (isinstance(value, Numbers) and value.dates):
            return value
        if self.training:
            zone = zone_name(value.zone or "UTC", value.name)
            self.across.agree(f"the time zone of {value.name!r}", zone)
            if zone != "UTC":
                self.state(_ZONES)[value.name] = zone
        zone = self.learned.get(_ZONES, {}).get(value.name)
        return replace(value, zone=None if value.naive else zone)

    def floats(self, node: Node) -> np.ndarray:
        """One float a row, in an array of its own. A constant is repeated."""
        return np.array(np.broadcast_to(floats(self.value(node)), len(self.rows)))

    def variable(self, node: Node) -> Variable:
        value = self.value(node)
        if not isinstance(value, Numbers | Factor):
            raise InputError(f"{node.text} does not depend on any column.")
        return value

    def predictor(self, node: Node) -> Variable:
        """A variable of a term. Texts become a factor only if they look like one."""
        if node.calls("mo"):
            return ranks(node, self)
        if node not in self._predictors:
            value = self.variable(node)
            if not self.training:
                value = restrict(value, self.learned.get(value.name, {}).get("levels"))
            elif isinstance(value, Factor):
                if not value.declared:
                    check_not_numbers(value)
                    check_spellings(value)
                self._accept(value)
            self._predictors[node] = value
        return self._predictors[node]

    def _accept(self, factor: Factor) -> None:
        name, count = factor.name, len(factor.levels)
        if count == 1:
            raise InputError(
                f"{name!r} has the single level {factor.labels[0]!r} in the rows used, "
                "so it has no effect to estimate. Remove it from the formula."
            )
        if not factor.declared and spelt_as_numbers(factor).all():
            self.notes.append(f"{name!r} holds numbers as text, so it is a factor.")
        elif not factor.declared and are_school_grades(factor):
            self.notes.append(f"{name!r} holds school grades, so it is a factor.")
        elif not factor.declared and count > max(20, len(self.rows) / 2):
            rows = len(self.rows)
            self.notes.append(f"{name!r} has {count:,} levels in {rows:,} rows.")
        self.learned[name] = {"levels": list(factor.labels)}

    def value(self, node: Node) -> Any:
        with np.errstate(all="ignore"):
            value = self._compute(node)
        if isinstance(value, np.ndarray | np.generic):
            if value.ndim == 0:
                if not np.isfinite(value):
                    raise InputError(f"{node.text} is not a finite number.")
                return value.item()
            value = Numbers(node.text, self.rows, np.asarray(value))
        if isinstance(value, Numbers):
            value = replace(value, across=self.across)
            value = value.check_finite() if self._finite else value
        if isinstance(value, Numbers | Factor) and node.kind == "call":
            return replace(value, name=node.text)
        return value

    def _compute(self, node: Node) -> Any:
        match node.kind:
            case "column":
                return self.columns[node.value]
            case "literal":
                if isinstance(node.value, float):
                    return np.float64(node.value)
                return node.value
            case "brackets":
                return self.value(node.arguments[0])
            case "level":
                return binary(self.factor(node.arguments[0]), node.value)
            case "sign":
                operand = self.value(node.arguments[0])
                sign = -1 if node.value == "-" else 1
                return sign * (operand if type(operand) is int else floats(operand))
            case "chain":
                return self._chain(node)
            case "call":
                return self._call(node)
        raise InputError("A dot stands for the other columns only as a term: y ~ .")

    def _chain(self, node: Node) -> Any:
        if len(node.value) > 1 and node.value[0] in COMPARISONS:
            raise InputError(f"Write {node.text!r} as two comparisons joined by &.")
        result = self.value(node.arguments[0])
        for symbol, operand in zip(node.value, node.arguments[1:], strict=True):
            if symbol not in OPERATORS:
                raise InputError(f"{symbol!r} has no meaning in {node.text!r}.")
            operands = result, self.value(operand)
            if symbol in COMPARISONS:
                operands = map(self.in_own_zone, operands)
            result = OPERATORS[symbol](*operands)
            if result.ndim:
                result = Numbers(node.text, self.rows, result)
            elif np.isfinite(result):
                result = result.item()
            else:
                break
        return result

    def _call(self, node: Node) -> Any:
        if node.value in self._places:
            raise InputError(f"{node.text} must be {self._places[node.value]}.")
        if node.calls("strata"):
            return strata(node, self)
        if is_latent(node):
            return recorded(read_latent(node)[0], self)
        if node.calls("lower"):
            (x,) = bind(node, lower, skip=2).args
            factor = self.factor(x)
            return lower(self._trained_labels(x), self.folding(x, str.lower), factor)
        function, learning = FUNCTIONS[node.value], node.value in LEARNING
        given = bind(node, function, skip=learning).args
        labels = given[0] if node.value in OF_LABELS else None

        def evaluate(argument: Node) -> Any:
            wanted = argument is labels and any(argument.columns())
            return self.factor(argument) if wanted else self.value(argument)

        arguments = [evaluate(argument) for argument in node.arguments]
        keywords = {name: evaluate(argument) for name, argument in node.keywords}
        with prefixed(f"In {node.text}: "):
            if not learning:
                return function(*arguments, **keywords)
            x = floats(arguments.pop(0) if arguments else keywords.pop("x"))
            if x.ndim == 0:
                raise InputError("The first argument must be a column.")
            state = self.state(node.text)
            if self.across.shared and not state:
                function(state, self.across.joined(x), *arguments, **keywords)
            return function(state, x, *arguments, **keywords)
