"""Give every parameter its prior: the user's, or a default scaled to the data."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from foliax.errors import InputError, unknown
from foliax.priors import LKJ, Beta, Exponential, HalfStudentT, Normal, Prior, parse
from foliax.regression import _pool as pool
from foliax.regression._factors import Factor
from foliax.regression._fields import Process
from foliax.regression._scales import Scales
from foliax.regression.design import Predictor
from foliax.regression.families import Cumulative, Likelihood

WIDTH = 2.5
"""A default prior lets one sd of a column move the predictor by this many spreads."""
CLASSES = ("coefficients", "group_sd", "group_cor")

NUMBER = ("real", "positive")
ONLY = {
    "unit": "Beta is for a parameter between 0 and 1",
    "correlations": "only correlations take LKJ",
    "coefficients": "only coefficients take Horseshoe",
}

type Pick = Callable[..., Prior]
"""`pick(default, *names, also=support)`, as `Choices.under` makes it."""


@dataclass(frozen=True)
class PriorTable:
    """One predictor's priors, by the names of single parameters less their prefix."""

    coefficients: dict[str, Prior]
    sds: tuple[dict[str, Prior], ...]
    correlations: tuple[dict[str, Prior], ...]
    """For each factor, one entry or none."""
    processes: tuple[dict[str, Prior], ...]
    centred: bool
    """The Intercept's prior applies with the predictors centred."""

    @property
    def scalars(self) -> dict[str, Prior]:
        parts = (*self.sds, *self.correlations, *self.processes)
        return {name: prior for part in parts for name, prior in part.items()}


def choose_priors(
    pick: Pick,
    predictor: Predictor,
    weights: np.ndarray,
    link: str,
    terms: tuple[tuple[Factor, ...], tuple[Process, ...]],
    scales: Scales,
    widening: np.ndarray,
    centred: bool,
) -> PriorTable:
    widths = WIDTH * scales.spread * widening / scales.spreads
    coefficients = {}
    for term in predictor.terms:
        for name, width in zip(term.column_names, widths[term.columns], strict=True):
            if name == "Intercept":
                centre = scales.centre
                if link not in ("identity", "log"):  # Even odds.
                    centre = 0.0 - float(pool.average(predictor.offset, weights))
                reach = 0.0 if centred else np.linalg.norm(widths * scales.means)
                default = Normal(centre, float(np.hypot(WIDTH * scales.spread, reach)))
                coefficients[name] = pick(default, name)
            else:
                names = name, term.name, CLASSES[0]
                default = Normal(0.0, float(width))
                coefficients[name] = pick(default, *names, also="coefficients")
    factors, processes = terms
    sds = tuple(_sds(factor, weights, scales, pick) for factor in factors)
    correlations = tuple(
        {name: pick(LKJ(1.0), name, "group_cor")} if factor.pairs else {}
        for factor in factors
        for name in [f"{factor.name}_cor"]
    )
    scalars = tuple(_scalars(process, scales, pick) for process in processes)
    return PriorTable(coefficients, sds, correlations, scalars, centred)


def choose_auxiliary(
    pick: Pick, likelihood: Likelihood, table: PriorTable, scale: float
) -> dict[str, Prior]:
    """The priors of the family's own variables."""
    law = likelihood.law
    if isinstance(law, Cumulative):
        mu, sigma = table.coefficients["Intercept"].arguments.values()
        defaults = {"threshold": Normal(0.0 - mu, (sigma**2 + 3 * WIDTH**2) ** 0.5)}
    else:
        pairs = zip(law.parameters, law.default_priors(scale), strict=True)
        defaults = {p.name: default for p, default in pairs if p in likelihood.fixed}
    chosen = {name: pick(default, name) for name, default in defaults.items()}
    for name, prior in chosen.items():
        if prior.positive and not defaults[name].positive:
            raise InputError(f"{name!r} can be negative, so it cannot take {prior}.")
    return chosen


def _sds(
    factor: Factor, weights: np.ndarray, scales: Scales, pick: Pick
) -> dict[str, Prior]:
    means = pool.average(factor.matrix, weights)
    sds = np.sqrt(pool.average((factor.matrix - means) ** 2, weights))
    chosen = {}
    for term in factor.terms:
        spreads = (np.where(sds > 1e-9, sds, 1) * factor.scale)[term.columns]
        for column, spread in zip(term.column_names, spreads, strict=True):
            name = f"{term.name}_sigma"
            own = name + column.removeprefix(term.name)
            default = Exponential(float(spread / (WIDTH * scales.spread)))
            chosen[own] = pick(default, own, name, term.name, "group_sd")
    return chosen


def _scalars(process: Process, scales: Scales, pick: Pick) -> dict[str, Prior]:
    """The sd's tail is heavy, since a quick wiggle needs a huge one."""
    sd, *rho = process.scalars
    default = HalfStudentT(3.0, WIDTH * scales.spread / process.typical)
    chosen = {sd: pick(default, sd, process.name)}
    return chosen | {name: pick(Beta(1.0, 1.0), name) for name in rho}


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

    @property
    def names_groups(self) -> bool:
        """Whether any is for a group sd or correlation."""
        names = (str(name) for name, _ in self._given.values())
        return any("|" in n or n.endswith(("group_sd", "_cor")) for n in names)

    def under(self, prefix: str, ignoring: str | None = None) -> Pick:
        """Picks the prior under the first of some names that has one."""
        self._offered |= {prefix + name: prefix + name for name in CLASSES}

        def pick(default: Prior, *names: str, also: str | None = None) -> Prior:
            keys = {self._key(prefix + n): prefix + n for n in names if n != ignoring}
            self._offered |= keys
            found = [self._given[key] for key in keys if key in self._given]
            return _checked(*found[0], default, also) if found else default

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
