"""What each of a summary's variables is, and which a reader most wants to see."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from foliax.inference import trace_name
from foliax.regression.analysis._recipe import Recipe
from foliax.regression.formula._algebra import Right, expand
from foliax.regression.formula._coding import BOOLEANS
from foliax.regression.formula._evaluate import COLUMNS, TABLE
from foliax.regression.formula._functions import BASES, OF_LABELS
from foliax.regression.formula._syntax import Node, parse
from foliax.regression.terms import Specific, kind_of, prefix_of, vocabulary
from foliax.regression.terms._basis import BasisTerm

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

type Role = Literal["coefficient", "dummies", "intercept", "other", "basis"]

MANY = 20
"""A trial has fewer arms, and a year fewer months. A factor with more levels, such as
a firm or a state, is there to be adjusted for."""


class Described(NamedTuple):
    """A variable of the summary.

    A "coefficient" is the effect of a population term, or a nonlinear parameter. So are
    "dummies", but more than `MANY` of them come from one term or share a name, as in
    `firm_a, firm_b, …` or `x1, x2, …`. A "basis" coefficient means nothing alone: it
    belongs to a spline or a polynomial, or is the linear part of a smooth. The "other"
    variables are sds, correlations, thresholds and the like.
    """

    role: Role
    size: int
    """How many rows of the summary it has."""
    response: str | None = None
    """If the fit has several."""
    predictor: str | None = None
    """That whose population term it is: "mu", "sigma" and so on."""
    relative: bool = False
    """It is a difference or a slope, and no level as those of `0 + f` are."""


def described(fit: "Fit") -> dict[str, Described]:
    """By variable, in the summary's order. It needs no rows."""
    variables, recipe = fit.trace["posterior"].variables, fit._recipe
    found = {
        name: Described("other", variables[trace_name(name)][0, 0].size)
        for name in recipe.parameters
    }
    for response, own in (getattr(recipe, "parts", None) or {None: recipe}).items():
        copies = own.observation.family.copies or 1
        for name, predictor, role, relative in _population(own):
            if (name := f"{response}_{name}" if response else name) in found:
                size = found[name].size
                if role == "coefficient" and size > MANY * copies:
                    role = "dummies"
                found[name] = Described(role, size, response, predictor, relative)
    return found


def of_interest(fit: "Fit") -> list[str]:
    """The variables that a plot or a short table should show, in the summary's order.

    These are the coefficients, or if there are none the dummies, or else the
    intercepts, or else the others. See `Described`.
    """
    every = described(fit)
    for role in ("coefficient", "dummies", "intercept", "other"):
        if names := [name for name, each in every.items() if each.role == role]:
            return names
    return list(every)


def stem(name: str) -> str:
    """What the names of a set of dummies share: all before a level or a number."""
    return re.split(r"\[|(?<=.)_|\d+$", name, maxsplit=1)[0]


def _population(recipe: Recipe) -> Iterator[tuple[str, str, Role, bool]]:
    """The population variables that one response may have, as they are described."""
    formula = parse(recipe.formula, vocabulary(), recipe.learned[COLUMNS])
    family = recipe.observation.family
    of_family = {"mu", *family.formulas}
    for predictor, side in zip(("mu", *formula.others), formula.sides[1:], strict=True):
        right = expand(side, recipe.learned[TABLE]["dot"], vocabulary())
        prefix, nodes, smooths = prefix_of(predictor), _variables(right), []
        for call in (e for e in right.calls if issubclass(kind_of(e), BasisTerm)):
            smooths.append({use[0].text: use[0] for use in kind_of(call).uses(call)})
        known = nodes | {text: node for each in smooths for text, node in each.items()}
        terms = {
            name: own
            for name in recipe.parameters
            if name.startswith(prefix)
            and (own := _factors(name.removeprefix(prefix), known))
        }
        factors = {k for k, node in known.items() if _is_factor(node, recipe.learned)}
        stems = Counter(stem(name.removeprefix(prefix)) for name in terms)
        level = "intercept" if predictor in of_family else "coefficient"
        yield f"{prefix}Intercept", predictor, level, False
        labelled = (k for k, own in terms.items() if factors.issuperset(own))
        cells = min(labelled, key=lambda name: len(terms[name]), default=None)
        for name, own in terms.items():
            role = "coefficient"
            if any(each.keys() >= set(own) for each in smooths) or any(
                known[text].calls(*BASES) for text in own
            ):
                role = "basis"
            elif stems[stem(name.removeprefix(prefix))] > MANY:
                role = "dummies"
            relative = () in right.terms or name != cells
            if not relative and predictor in family.formulas:  # As in `sigma ~ 0 + f`.
                role = "intercept"
            yield name, predictor, role, relative
            yield f"cs({name})", predictor, role, relative


def _is_factor(node: Node, learned: dict[str, Any]) -> bool:
    own = node.kind == "column" and "levels" in learned[COLUMNS].get(node.value, ())
    return own or node.calls(*OF_LABELS) or node.text in learned.get(BOOLEANS, ())


def _variables(right: Right) -> dict[str, Node]:
    products = list(right.terms)
    for call in (each for each in right.calls if kind_of(each) is Specific):
        products += expand(call.arguments[0], [], vocabulary()).terms
    return {node.text: node for product in products for node in product}


def _factors(term: str, known: Collection[str]) -> Sequence[str]:
    """The variables of which a term's name is made, if it is made of those known. A
    variable's own name may hold colons."""
    if term in known:
        return [term]
    for colon in re.finditer(":", term):
        first, rest = term[: colon.start()], term[colon.end() :]
        if first in known and (others := _factors(rest, known)):
            return [first, *others]
    return []
