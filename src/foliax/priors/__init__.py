"""Priors, on the scale of the user's own columns.

A prior on the whole line that is given to a positive parameter is cut off at zero. A
prior with bounds that is given to a coefficient keeps that coefficient within them.
"""

import ast
from dataclasses import fields
from typing import Any

from foliax.errors import InputError, unknown
from foliax.priors._joint import LKJ, R2D2, Dirichlet, Horseshoe
from foliax.priors._numbers import (
    Beta,
    Cauchy,
    Exponential,
    Flat,
    Gamma,
    HalfCauchy,
    HalfFlat,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    Laplace,
    LogNormal,
    Normal,
    StudentT,
)
from foliax.priors._prior import Prior
from foliax.priors._restricted import Constant, Truncated, Uniform

__all__ = [
    "LKJ",
    "R2D2",
    "Beta",
    "Cauchy",
    "Constant",
    "Dirichlet",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Normal",
    "Prior",
    "StudentT",
    "Truncated",
    "Uniform",
    "parse",
]


def parse(text: str) -> Prior:
    """Read a prior as one writes it in Python, in any letter case. No code is run.

    >>> parse("normal(0, sigma=2.5)")
    Normal(mu=0, sigma=2.5)
    """
    known = {n: globals()[n] for n in __all__ if n not in ("Prior", "parse")}
    name, bracket, rest = text.strip().partition("(")
    spelt = name.strip().replace("_", "").replace("-", "").casefold()
    kind = next((known[each] for each in known if each.casefold() == spelt), None)
    if kind is None:
        raise unknown("prior", name.strip(), known)

    def read(node: ast.expr) -> Any:
        if isinstance(node, ast.Call) and kind is Truncated:
            return parse(ast.unparse(node))
        return ast.literal_eval(node)

    try:
        call = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError(text)
        named = {str(each.arg): read(each.value) for each in call.keywords}
        return kind(*map(read, call.args), **named)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        usage = ", ".join(field.name for field in fields(kind))
        raise InputError(
            f"Cannot read the prior {text!r}. Write {kind.__name__}({usage}), with a "
            f"number for each {'bound' if kind is Truncated else 'argument'}."
        ) from None
