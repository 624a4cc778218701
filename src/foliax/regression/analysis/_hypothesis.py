"""Statements about parameters, such as `a - b > 0`. Their text is parsed, never run."""

import ast
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from foliax.errors import InputError, unknown
from foliax.regression.analysis._summary import moments, summary_columns

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

FUNCTIONS = {
    "abs": np.abs,
    "exp": np.exp,
    "inv_logit": special.expit,
    "log": np.log,
    "logit": special.logit,
    "sqrt": np.sqrt,
}
_OPERATORS = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply},
    **{ast.Div: np.divide, ast.Pow: np.power, ast.USub: np.negative},
    **{ast.UAdd: np.positive, ast.And: np.logical_and, ast.Or: np.logical_or},
    **{ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
}
_SPELLINGS = str.maketrans(
    {"&": " and ", "|": " or ", "^": "**", "≥": ">=", "≤": "<=", "−": "-"}
)
_UNKNOWN = r"(?:\b1\|)?(?<![\w.])[^\W\d][\w.]*(?:[:|][\w.]+)*(?:\[[^\]]*\])?"


def hypothesis(
    fit: "Fit", hypotheses: str | Iterable[str], prob: float = 0.95
) -> pd.DataFrame:
    """The probability of each statement, such as `"site[b] - site[c] > 0"`.

    Names are those of `summary(levels=True)`, in backticks if need be. They take
    `+ - * / **`, abs, exp, log, sqrt, logit and inv_logit, comparisons, `&` and `|`.

    Each row has the mean, sd and interval of the left side less the right, and the
    `probability`. Without a comparison it has no probability, and with several it has
    nothing else.
    """
    texts = [hypotheses] if isinstance(hypotheses, str) else list(hypotheses)
    columns = [*summary_columns(prob), "probability"]
    parameters = {}
    for variable in (*fit._recipe.parameters, *fit._recipe.levels):
        names, values = fit._variable(variable)
        parameters.update(zip(names, np.moveaxis(values, 2, 0), strict=True))
    rows = [_Hypothesis(str(text), parameters).row(prob) for text in texts]
    return pd.DataFrame(rows, pd.Index(texts, name="hypothesis"), columns)


def holds(text: str, parameters: dict[str, np.ndarray]) -> np.ndarray:
    """Whether a statement is true in each of the draws of these parameters."""
    statement = _Hypothesis(text, parameters)
    return statement.evaluate(statement.holds)


class _Hypothesis:
    def __init__(self, text: str, parameters: dict[str, np.ndarray]) -> None:
        self._text, self._parameters, self._found = text, parameters, {}

    def row(self, prob: float) -> list[float]:
        return self.evaluate(partial(self._answer, prob=prob))

    def holds(self, tree: ast.expr) -> np.ndarray:
        if not isinstance(tree, ast.Compare | ast.BoolOp):
            raise self._error("it needs a comparison, as in 'a - b > 0'")
        return self._truth(tree)

    def evaluate[T](self, function: Callable[[ast.expr], T]) -> T:
        source = self._replace_names().translate(_SPELLINGS).strip()
        if not self._found:
            raise self._error("it names no parameter")
        if re.search(r"(?<![<>])=", source):
            raise self._error(
                "an exact equality has probability 0. Ask about a range, as in "
                "'-0.1 < x < 0.1'"
            )
        try:
            tree = ast.parse(" ".join(source.split()), mode="eval").body
            with np.errstate(all="ignore"):
                return function(tree)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise self._error("it is not arithmetic, as in 'a - b > 0'") from None

    def _replace_names(self) -> str:
        """The text with `_0`, `_1`, … for the parameters. The longest name wins."""
        text = unicodedata.normalize("NFC", self._text)
        bare = _bare(text)
        present = [name for name in self._parameters if _bare(name) in bare]
        loose = {_bare(name): name for name in present}
        spelt = [
            r"\s*".join(map(re.escape, name.split()))
            for name in sorted(present, key=len, reverse=True)
            if not re.fullmatch(r"[\d.]+", name)
        ]
        known = rf"(?<![\w.])(?:{'|'.join(spelt) or '(?!)'})(?![\w.\[(:]|\|\w)"

        def replace(match: re.Match[str]) -> str:
            name = match.group().strip("`")
            if name not in self._parameters:
                name = loose.get(_bare(name), name)
            calls = name in FUNCTIONS and text[match.end() :].lstrip().startswith("(")
            if calls or match.group() in ("and", "or"):
                return name
            if name not in self._parameters:
                if text[match.end() :].startswith("("):
                    raise unknown("function", name, FUNCTIONS)
                raise unknown("parameter", name, self._parameters)
            key = f"_{len(self._found)}"
            self._found[key] = self._parameters[name].ravel()
            return f" {key} "

        return re.sub(rf"`[^`]*`|{known}|{_UNKNOWN}", replace, text)

    def _answer(self, tree: ast.expr, prob: float) -> list[float]:
        match tree:
            case ast.Compare(left, _, [right]):
                difference = self._number(left) - self._number(right)
                return [*moments(difference, prob)[0], np.mean(self._truth(tree))]
            case ast.Compare() | ast.BoolOp():
                return [*[np.nan] * 4, float(np.mean(self._truth(tree)))]
        return [*moments(self._number(tree), prob)[0], np.nan]

    def _truth(self, node: ast.expr) -> Any:
        match node:
            case ast.BoolOp(operator, parts):
                return reduce(_OPERATORS[type(operator)], map(self._truth, parts))
            case ast.Compare(first, operators, rest):
                sides = [self._number(side) for side in (first, *rest)]
                steps = zip(operators, sides, sides[1:], strict=False)
                truths = (_OPERATORS[type(each)](a, b) for each, a, b in steps)
                return reduce(np.logical_and, truths)
        raise self._error("& and | must join comparisons")

    def _number(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(key) if key in self._found:
                value = self._found[key]
            case ast.Constant(int() | float() as constant):
                value = np.float64(constant)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                value = _OPERATORS[type(operator)](self._number(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                value = _OPERATORS[type(operator)](*map(self._number, (left, right)))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                value = FUNCTIONS[name](self._number(argument))
            case _:
                raise SyntaxError
        if np.isnan(value).any():
            share = np.isnan(value).mean()
            raise self._error(f"it is not a number in {100 * share:.3g}% of the draws")
        return value

    def _error(self, reason: str) -> InputError:
        return InputError(f"Cannot evaluate {self._text!r}: {reason}.")


def _bare(text: str) -> str:
    return "".join(text.split())
