"""The priors that the user gave, found by the names that a term offers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Self

from foliax.errors import InputError, unknown
from foliax.priors import Constant, Prior, Uniform, parse
from foliax.regression.terms._context import Pick
from foliax.regression.terms._term import ModelTerm

CLASSES = ("coefficients", "group_sd", "group_cor")

NUMBER = ("real", "positive")
ONLY = {
    "unit": "Beta is for a parameter between 0 and 1",
    "correlations": "only correlations take LKJ",
    "coefficients": "only coefficients take it",
    "simplex": "Dirichlet is for shares that add up to 1",
}


def names_groups(given: Iterable[str]) -> bool:
    """Whether any of these keys of `priors` is for a group sd or correlation."""
    return any("|" in n or n.endswith(("group_sd", "_cor")) for n in map(str, given))


class Choices:
    """The user's priors, by names in which spaces count only if they must."""

    def __init__(
        self,
        given: Mapping[str, Prior | str] | None,
        exact: Iterable[str],
        responses: Sequence[str] = (),
        constants_as_offsets: bool = True,
    ) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError("priors must be a dict, such as {'x': Normal(0, 1)}.")
        counts = Counter(map(_bare, set(exact)))
        self._key = lambda name: name if counts[_bare(name)] > 1 else _bare(name)
        self._given = {self._key(n): (n, prior) for n, prior in (given or {}).items()}
        self._offered: dict[str, str] = {}
        self.changed: set[str] = set()
        """The parameters that were given other than their defaults."""
        self._responses, self._own = tuple(f"{name}_" for name in responses), ""
        self.constants_as_offsets = constants_as_offsets
        """Whether other priors allow for what a `Constant` coefficient adds."""

    def of(self, response: str, alone: bool = False) -> Self:
        """For one of several `responses`, which takes its own `a_x`, or else `x` unless
        it is `alone`."""
        other = copy(self)
        other._responses = ("",) if alone else self._responses
        other._own, other.changed = f"{response}_", set()
        return other

    def unmarked(self) -> Self:
        """For a look at the priors that leaves `changed` as it is."""
        other = copy(self)
        other.changed = set()
        return other

    @property
    def prefix(self) -> str:
        """Of the names of one of several responses."""
        return self._own

    def _spellings(self, prefix: str, names: Iterable[str]) -> list[str]:
        every = ((self._own + prefix + name, prefix + name) for name in names)
        return [
            n for a, b in every for n in (a, b)[: 2 - b.startswith(self._responses)]
        ]

    def under(self, prefix: str) -> Pick:
        """Picks the prior under the first of some names that has one."""
        self._offered |= {name: name for name in self._spellings(prefix, CLASSES)}

        def pick(default: Prior, *names: str, also: Sequence[str] = ()) -> Prior:
            keys = {self._key(name): name for name in self._spellings(prefix, names)}
            self._offered |= keys
            found = [self._given[key] for key in keys if key in self._given]
            prior = _checked(*found[0], default, also) if found else default
            if prior != default:
                self.changed.add(prefix + names[0])
            return prior

        return pick

    def check_all_used(self) -> None:
        for key, (name, _) in self._given.items():
            if key not in self._offered:
                raise unknown("name in priors", name, self._offered.values())


def check_limits(terms: Iterable[ModelTerm]) -> None:
    """Refuse a prior that restricts a parameter whose term would not keep to it."""
    for term in terms:
        asked = {name: prior for name, prior in term.priors.items() if prior.restricts}
        kept = sum(each.restricted for each in term.hyperparameters)
        if len(asked) > kept and not term.coefficients:
            name, prior = asked.popitem()
            raise InputError(
                f"{name!r} cannot take {prior}: it cannot be bounded or fixed."
            )


def _checked(
    name: str, prior: Prior | str, default: Prior, also: Sequence[str]
) -> Prior:
    prior = parse(prior) if isinstance(prior, str) else prior
    if not isinstance(prior, Prior):
        raise InputError(
            f"The prior for {name!r} must come from foliax.priors, such as "
            f"Normal(0, 1), not {prior!r}."
        )
    allowed = (*(NUMBER if default.support in NUMBER else [default.support]), *also)
    shapeless = isinstance(prior, Constant | Uniform) and default.support == "unit"
    if prior.support not in allowed and not shapeless:
        needed = "it takes " + type(default).__name__
        raise InputError(
            f"{name!r} cannot take {prior}: {ONLY.get(prior.support, needed)}."
        )
    return prior


def _bare(name: str) -> str:
    return "".join(str(name).replace("`", "").split())
