"""From the family that a user names, or a file records, to an observation model."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from foliax.errors import InputError, bare, unknown
from foliax.regression.data import ALONE, AllReduce, Response
from foliax.regression.families import _hurdle, _zero_inflated
from foliax.regression.families._acat import AdjacentCategory
from foliax.regression.families._asymmetriclaplace import AsymmetricLaplace
from foliax.regression.families._bernoulli import Bernoulli
from foliax.regression.families._beta import Beta
from foliax.regression.families._beta_binomial import BetaBinomial
from foliax.regression.families._binomial import Binomial
from foliax.regression.families._categorical import Categorical
from foliax.regression.families._cox import Cox
from foliax.regression.families._cumulative import Cumulative
from foliax.regression.families._dirichlet import Dirichlet
from foliax.regression.families._exgaussian import ExGaussian
from foliax.regression.families._exponential import Exponential
from foliax.regression.families._family import ResponseFamily
from foliax.regression.families._gamma import Gamma
from foliax.regression.families._gaussian import Gaussian
from foliax.regression.families._hurdle_gamma import HurdleGamma
from foliax.regression.families._hurdle_lognormal import HurdleLogNormal
from foliax.regression.families._laplace import Laplace
from foliax.regression.families._links import MEAN_LINKS
from foliax.regression.families._lognormal import LogNormal
from foliax.regression.families._multinomial import Multinomial
from foliax.regression.families._negativebinomial import NegativeBinomial
from foliax.regression.families._observation import ObservationModel
from foliax.regression.families._own import Family, Own
from foliax.regression.families._poisson import Poisson
from foliax.regression.families._relinked import RELINKED
from foliax.regression.families._sequential import ContinuationRatio, StoppingRatio
from foliax.regression.families._shifted_lognormal import ShiftedLogNormal
from foliax.regression.families._skew_normal import SkewNormal
from foliax.regression.families._t import StudentT
from foliax.regression.families._tweedie import Tweedie
from foliax.regression.families._vonmises import VonMises
from foliax.regression.families._wald import Wald
from foliax.regression.families._weibull import Weibull
from foliax.regression.families._zero_inflated_beta import InflatedBeta
from foliax.regression.families._zero_one_inflated_beta import ZeroOneInflatedBeta
from foliax.regression.formula._labels import Labelling
from foliax.regression.formula._nonlinear import is_curve
from foliax.regression.formula._syntax import parse, wrapped
from foliax.regression.terms import Design, vocabulary
from foliax.regression.terms._curve import nonlinear_parameters

FAMILIES: dict[str, type[ResponseFamily]] = {
    kind.name: kind
    for kind in (
        *(Gaussian, StudentT, SkewNormal, ExGaussian, Laplace, AsymmetricLaplace),
        *(LogNormal, ShiftedLogNormal, Gamma, Exponential, Weibull, Wald, Cox),
        *(HurdleGamma, HurdleLogNormal, Tweedie, VonMises),
        *(Beta, InflatedBeta, ZeroOneInflatedBeta),
        *(Bernoulli, Binomial, BetaBinomial, Poisson, NegativeBinomial),
        _zero_inflated.InflatedPoisson,
        _zero_inflated.InflatedNegativeBinomial,
        _zero_inflated.InflatedBinomial,
        *(_hurdle.HurdlePoisson, _hurdle.HurdleNegativeBinomial),
        *(Cumulative, StoppingRatio, ContinuationRatio, AdjacentCategory),
        *(Categorical, Multinomial, Dirichlet),
    )
}
MAX_OFFSET_RANGE = 50
"""Exposures do not differ by a factor of e⁵⁰, so such an offset lacks its logarithm."""


def labelling(family: str | Family) -> Labelling:
    """How the family wants its response coded."""
    return not isinstance(family, Family) and _kind(family).labelling


def imputes_logarithms(family: str | Family) -> bool:
    """Whether `mi()` samples the logarithms of its responses."""
    return not isinstance(family, Family) and _kind(family).true_values == "log"


def parameter_names(family: str | Family) -> list[str]:
    """Of its parameters besides the mean."""
    return _family(family, None, 2, False).formulas


def on_link_scale(
    formula: str | Sequence[str],
    family: str | Family,
    link: str | None,
    columns: Collection[str],
) -> tuple[str | Sequence[str], str | None]:
    """The formula and the link, where a nonlinear formula gives a probability or a rate
    itself: under the identity link that is `logit(…)` or `log(…)` under the usual
    one."""
    if isinstance(family, Family) or str(link).casefold() != "identity":
        return formula, link
    usual = (kind := _kind(family)).links[0]
    if usual not in ("log", "logit") or kind.labelling:
        return formula, link
    if not is_curve(parse(formula, vocabulary(), columns).right):
        return formula, link
    return wrapped(formula, usual), usual


def choose_family(
    given: str | Family, link: str | None, design: Design, across: AllReduce = ALONE
) -> ObservationModel:
    """The observation model of a design, checked against its response."""
    response = design.response
    known_errors = response.standard_errors is not None
    family = _family(given, link, len(response.labels or ()), known_errors)
    _check_kind(family, response, design.rows)
    ObservationModel(family).check(response, design.rows)
    family = family.fitted_to(response, design.weights, across)
    family, key = family.with_formulas(design, across), _state_key(design)
    # A refit to some of the rows, as by kfold(), keeps the first.
    if state := design.learned.get(key, family.state):
        family = family.with_state(design.learned.setdefault(key, state))
    names = [parameter.name for parameter in family.parameters]
    nonlinear = nonlinear_parameters(design.all_terms)
    for name in design.others:
        if name in nonlinear:
            if name in (*names, "mu"):
                raise InputError(
                    f"{name!r} is a parameter of the {family.name} family, so a "
                    "nonlinear formula cannot use it. Give its own another name."
                )
            continue
        if name in names and not family.formulas:
            raise InputError(f"The {family.name} family takes no formula for {name!r}.")
        if not family.formulas:
            raise InputError(
                f"The {family.name} family has no {name!r} to give a formula."
            )
        if name not in family.formulas:
            what = f"parameter of the {family.name} family"
            raise unknown(what, name, family.formulas, "family's parameter")
    span = design.offset.max() - design.offset.min()
    if family.scale != "identity" and span > MAX_OFFSET_RANGE:
        raise InputError(
            f"The offset spans {span:.4g} on the scale of the {family.link} link, and "
            f"the limit is {MAX_OFFSET_RANGE}. For an exposure, write "
            "offset(log(exposure))."
        )
    labels = names[len(names) + 1 - family.copies :] if family.copies else ()
    varying = [name for name in names if name in design.others or name in labels]
    model = ObservationModel(family, tuple(varying))
    return model.fitted_to(response, across)


def _state_key(design: Design) -> str:
    return f"`family of {design.response.name}`"


def restore_family(
    spec: Mapping[str, Any], custom: Family | None = None
) -> ObservationModel:
    """The inverse of `ObservationModel.spec`. An own family must be given again."""
    if spec["own"] and not isinstance(custom, Family):
        raise InputError(
            f"This fit has the user's own family {spec['name']!r}, and a file holds no "
            "code. Pass that foliax.Family: foliax.load(path, family=...)."
        )
    if custom is not None and not spec["own"]:
        raise InputError(f"This fit has the built-in {spec['name']} family: give none.")
    link = None if custom else spec["link"]
    given = custom or spec["name"]
    family = _family(given, link, spec["classes"], spec["known_errors"])
    family = family.with_state(spec.get("state", {}))
    sides = (tuple(map(bool, spec[key])) for key in ("censored", "truncated"))
    found = ObservationModel(family, tuple(spec["varying"]), *sides)  # pyright: ignore[reportArgumentType]
    if custom is not None and found.spec != spec:
        raise InputError(
            f"This fit has the family {spec['name']!r}, with the {spec['link']} link "
            f"and the parameters {spec['parameters']}. The family given differs."
        )
    return found


def _kind(name: str) -> type[ResponseFamily]:
    kinds = {bare(known): kind for known, kind in FAMILIES.items()}
    head = str(name).partition("(")[0]
    if (kind := kinds.get(bare(head))) is None:
        raise unknown("family", head, FAMILIES)
    return kind


def _options(name: str, kind: type[ResponseFamily]) -> dict[str, str]:
    """As in `sratio(threshold='equidistant')`. Each one's first choice is its
    default."""
    found = {key: choices[0] for key, choices in kind.options.items()}
    for part in filter(
        None, re.sub(r"[\s'\")]", "", name.partition("(")[2]).split(",")
    ):
        key, _, value = part.partition("=")
        if key not in found:
            raise InputError(
                f"Unknown family {name!r}. Write family={kind.name!r}, and give the "
                "link as link=."
            )
        if value not in kind.options[key]:
            raise unknown(f"{key} of {kind.name}:", value, kind.options[key])
        found[key] = value
    return found


def _family(
    family: str | Family, link: str | None, classes: int, known: bool
) -> ResponseFamily:
    kind: Any = family if isinstance(family, Family) else _kind(family)
    name, links = kind.name, (kind.link,) if kind is family else kind.links
    other = None if kind is family else RELINKED.get(name)
    links += other.links if other else ()
    link = str(links[0] if link is None else link).casefold()
    if link not in links:
        if link not in MEAN_LINKS:
            raise unknown("link", link, links)
        choices = " or ".join(map(repr, links))
        raise InputError(f"The {name} family takes the link {choices}, not {link!r}.")
    kind = other if other and link in other.links else kind
    found = Own(link, family) if isinstance(family, Family) else kind.of(link, classes)
    if kind is not family:
        found = found.with_options(**_options(str(family), kind))
    return found.with_known_errors() if known else found


def _check_kind(family: ResponseFamily, response: Response, rows: Any) -> None:
    labels = response.labels
    if labels and not family.takes_labels:
        raise InputError(
            f"The response {response.name!r} holds the labels {labels[0]!r} and "
            f"{labels[1]!r}, not numbers, from row {rows[0]} on: use the bernoulli "
            "family."
        )
    if (response.parts is not None) != family.takes_parts:
        raise InputError(
            "The multinomial and dirichlet families, and no other, take a column for "
            "each label, as in cbind(a, b, c). For one label a row, use categorical."
        )
    if response.given is not None and not family.own:
        raise InputError(f"given() is for a foliax.Family, not for {family.name}.")
    if response.strata is not None and not family.own_limits:
        raise InputError(
            f"strata() needs the cox family, not {family.name}. To let another "
            "parameter differ between levels, give it a formula, as in 'alpha ~ g'."
        )
    if response.specific is not None and family.labelling != "ordered":
        raise InputError(
            f"cs() needs an ordinal family, such as sratio, not {family.name}."
        )
    either = family.own or family.takes_parts
    if (response.trials is not None) != family.takes_trials and not either:
        raise InputError(
            "The binomial families, and no other, take p(successes, trials) or "
            "cbind(successes, failures) on the left of the formula. For a response of "
            "0 and 1, use the bernoulli family. For several responses, give each a "
            "formula of its own."
        )
