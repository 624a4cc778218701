"""Give every parameter its prior: the user's, or a default scaled to the data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from foliax.errors import InputError, unknown
from foliax.priors import LKJ, Exponential, Normal, Prior, parse
from foliax.regression._factors import Factor
from foliax.regression._families import Family
from foliax.regression._scales import Scales
from foliax.regression.design import Design

WIDTH = 2.5
"""A default prior lets one sd of a column move the predictor by this many spreads."""
CLASSES = ("coefficients", "group_sd", "group_cor")


@dataclass(frozen=True)
class PriorTable:
    """Priors by the names of single parameters, in the order of the draws."""

    coefficients: dict[str, Prior]
    auxiliary: dict[str, Prior]
    sds: tuple[dict[str, Prior], ...]
    correlations: tuple[dict[str, Prior], ...]
    """For each factor, one entry or none."""
    centred: bool
    """The Intercept's prior applies with the predictors centred."""

    def by_name(self) -> dict[str, Prior]:
        parts = (self.coefficients, self.auxiliary, *self.sds, *self.correlations)
        return {name: prior for part in parts for name, prior in part.items()}


def choose_priors(
    given: Mapping[str, Prior | str] | None,
    design: Design,
    family: Family,
    factors: tuple[Factor, ...],
    scales: Scales,
    widening: np.ndarray,
    centred: bool,
) -> PriorTable:
    choices = _Choices(
        given, [n for t in design.terms for n in (t.name, *t.column_names)]
    )
    widths = WIDTH * scales.spread * widening / scales.spreads
    coefficients = {}
    for term in design.terms:
        for name, width in zip(term.column_names, widths[term.columns], strict=True):
            if name == "Intercept":
                default = _intercept(design, family, scales, widths, centred)
                coefficients[name] = choices.pick(default, name)
            else:
                default = Normal(0.0, float(width))
                coefficients[name] = choices.pick(default, name, term.name, CLASSES[0])
    defaults = zip(family.auxiliary, family.default_priors(scales.spread), strict=True)
    auxiliary = {name: choices.pick(default, name) for name, default in defaults}
    sds = tuple(_sds(factor, design.weights, scales, choices) for factor in factors)
    correlations = tuple(
        {name: choices.pick(LKJ(1.0), name, "group_cor")} if factor.pairs else {}
        for factor in factors
        for name in [f"{factor.name}_cor"]
    )
    choices.check_all_used()
    return PriorTable(coefficients, auxiliary, sds, correlations, centred)


def names_groups(given: Mapping[str, Prior | str] | None) -> bool:
    """Whether any of the user's priors is for a group sd or correlation."""
    names = map(str, given if isinstance(given, Mapping) else ())
    return any("|" in n or n == "group_sd" or n.endswith("_cor") for n in names)


def _intercept(
    design: Design, family: Family, scales: Scales, widths: np.ndarray, centred: bool
) -> Prior:
    """Centred on the data, unless the mean is a probability: then on even odds."""
    centre = scales.centre
    if family.link not in ("identity", "log"):
        centre = 0.0 - float(np.average(design.offset, weights=design.weights))
    reach = 0.0 if centred else np.linalg.norm(widths * scales.means)
    return Normal(centre, float(np.hypot(WIDTH * scales.spread, reach)))


def _sds(
    factor: Factor, weights: np.ndarray, scales: Scales, choices: "_Choices"
) -> dict[str, Prior]:
    means = np.average(factor.matrix, 0, weights)
    sds = np.sqrt(np.average((factor.matrix - means) ** 2, 0, weights))
    chosen = {}
    for term in factor.terms:
        spreads = (np.where(sds > 1e-9, sds, 1) * factor.scale)[term.columns]
        for column, spread in zip(term.column_names, spreads, strict=True):
            name = f"{term.name}_sigma"
            own = name + column.removeprefix(term.name)
            default = Exponential(float(spread / (WIDTH * scales.spread)))
            chosen[own] = choices.pick(default, own, name, term.name, "group_sd")
    return chosen


class _Choices:
    """The user's priors, by names in which spaces count only if they must."""

    def __init__(
        self, given: Mapping[str, Prior | str] | None, exact: list[str]
    ) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError("priors must be a dict, such as {'x': Normal(0, 1)}.")
        counts = Counter(map(_bare, set(exact)))
        self._key = lambda name: name if counts[_bare(name)] > 1 else _bare(name)
        self._given = {self._key(n): (n, prior) for n, prior in (given or {}).items()}
        self._offered = {name: name for name in CLASSES}

    def pick(self, default: Prior, *names: str) -> Prior:
        """The prior under the first of `names` that has one."""
        self._offered |= {self._key(name): name for name in names}
        found = [
            self._given[key] for key in map(self._key, names) if key in self._given
        ]
        if not found:
            return default
        name, prior = found[0]
        prior = parse(prior) if isinstance(prior, str) else prior
        if not isinstance(prior, Prior):
            raise InputError(
                f"The prior for {name!r} must come from foliax.priors, such as "
                f"Normal(0, 1), not {prior!r}."
            )
        if isinstance(prior, LKJ) != isinstance(default, LKJ):
            raise InputError(
                f"{name!r} cannot take {prior}: only correlations take LKJ."
            )
        return prior

    def check_all_used(self) -> None:
        for key, (name, _) in self._given.items():
            if key not in self._offered:
                raise unknown("name in priors", name, self._offered.values())


def _bare(name: str) -> str:
    return "".join(str(name).replace("`", "").split())
