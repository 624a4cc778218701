"""The priors that the user gave, found by the names that a term offers."""

from collections import Counter
from collections.abc import Iterable, Mapping

from foliax.errors import InputError, unknown
from foliax.priors import Prior, parse
from foliax.regression.terms._context import Pick

CLASSES = ("coefficients", "group_sd", "group_cor")

NUMBER = ("real", "positive")
ONLY = {
    "unit": "Beta is for a parameter between 0 and 1",
    "correlations": "only correlations take LKJ",
    "coefficients": "only coefficients take Horseshoe",
}


def names_groups(given: Iterable[str]) -> bool:
    """Whether any of these keys of `priors` is for a group sd or correlation."""
    return any("|" in n or n.endswith(("group_sd", "_cor")) for n in map(str, given))


class Choices:
    """The user's priors, by names in which spaces count only if they must."""

    def __init__(
        self, given: Mapping[str, Prior | str] | None, exact: Iterable[str]
    ) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError("priors must be a dict, such as {'x': Normal(0, 1)}.")
        counts = Counter(map(_bare, set(exact)))
        self._key = lambda name: name if counts[_bare(name)] > 1 else _bare(name)
        self._given = {self._key(n): (n, prior) for n, prior in (given or {}).items()}
        self._offered: dict[str, str] = {}
        self.changed: set[str] = set()
        """The parameters that were given other than their defaults."""

    def under(self, prefix: str) -> Pick:
        """Picks the prior under the first of some names that has one."""
        self._offered |= {prefix + name: prefix + name for name in CLASSES}

        def pick(default: Prior, *names: str, also: str | None = None) -> Prior:
            keys = {self._key(prefix + n): prefix + n for n in names}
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


def _checked(name: str, prior: Prior | str, default: Prior, also: str | None) -> Prior:
    prior = parse(prior) if isinstance(prior, str) else prior
    if not isinstance(prior, Prior):
        raise InputError(
            f"The prior for {name!r} must come from foliax.priors, such as "
            f"Normal(0, 1), not {prior!r}."
        )
    allowed = (*(NUMBER if default.support in NUMBER else [default.support]), also)
    if prior.support not in allowed:
        needed = "it takes " + type(default).__name__
        raise InputError(
            f"{name!r} cannot take {prior}: {ONLY.get(prior.support, needed)}."
        )
    return prior


def _bare(name: str) -> str:
    return "".join(str(name).replace("`", "").split())
