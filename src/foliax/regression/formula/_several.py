"""Which of several formulas belong to which response."""

from collections.abc import Callable, Collection, Sequence

from foliax.errors import InputError
from foliax.errors._spellings import mistyped
from foliax.regression.formula._response import read_left
from foliax.regression.formula._syntax import Vocabulary, formulas_in, sides_of


def split_responses(
    formula: str | Sequence[str],
    vocabulary: Vocabulary,
    columns: Collection[str] | None,
    parameters: Callable[[int], Collection[str]],
) -> dict[str, list[str]]:
    """Each response's formulas, by its name. It is empty if there is only one.

    A name that is no column, or that is among the `parameters` of the family of the
    response before it, is a parameter of that response. `a_sigma` is always a's. If
    the `columns` are not known, they are taken to be the names on the left alone.
    """
    texts = formulas_in(formula)
    sides = [sides_of(text, vocabulary, columns or ()) for text in texts]
    used = {name for _, right in sides for name in right.columns()}
    if guessed := columns is None:
        columns = {name for left, _ in sides for name in left.columns()} - used
    found: dict[str, list[str]] = {}
    for text, (left, _) in zip(texts, sides, strict=True):
        if found and left.kind == "column":
            owners = {
                f"{response}_{name}": (response, name)
                for i, response in enumerate(found)
                for name in parameters(i)
            }
            last = next(reversed(found))
            if left.value in owners and (guessed or left.value not in columns):
                response, name = owners[left.value]
                found[response].append(f"{name} ~{text.split('~', 1)[1]}")
                continue
            slip = left.value not in used and mistyped(left.value, columns)
            is_column = left.value in columns or slip
            if f"{last}_{left.value}" in owners or not is_column:
                found[last].append(text)
                continue
        name = (read_left(left).value or left).text
        if name in found:
            raise InputError(f"There are two formulas for {name!r}.")
        found[name] = [text]
    return found if len(found) > 1 else {}
