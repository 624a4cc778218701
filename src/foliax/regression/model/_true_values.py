"""A response's unknown values as effects, which other likelihoods read too.

The families that can have them see only y − η, or log y − η. So the departure δ of a
true value from the recorded one is an effect with the loading −1. Its prior is the
measurement's likelihood, N(0, error²), and the response's own model does the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.regression.blocks import Effects, Indexed, Loadings, Scale, pytree, static
from foliax.regression.data import AllReduce
from foliax.regression.families import ObservationModel
from foliax.regression.families._choose import FAMILIES
from foliax.regression.families._traits import Traits
from foliax.regression.formula._latent import LATENT
from foliax.regression.model._regression import Likelihood, Regression, Rows
from foliax.regression.terms import Design, ModelTerm, TermPrior, Unpacked
from foliax.regression.terms._latent import Borrowed, check_weights, true_values
from foliax.regression.terms._term import Parameter

NO_INFORMATION = 1e6
"""The error of a missing value, in the response's sds. It changes a log density by
about 1e-12, which is rounding."""


@pytree
class TrueValues(TermPrior):
    errors: np.ndarray
    recorded: np.ndarray
    """(levels, 1), as `errors` is."""
    log: bool = static()

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return 0.0

    def unpack(self, free: Array, local: Array) -> Unpacked:
        def report(effects: list[list[Array]]) -> dict[str, Array]:
            change, recorded = effects[0][0], self.recorded
            return {
                "effects": recorded * xp.exp(change) if self.log else recorded + change
            }

        return Unpacked(0.0, {}, (Scale.of_sd(self.errors),), report)


def true_value_terms(
    design: Design,
    observation: ObservationModel,
    spread: float,
    across: AllReduce,
    prefix: str,
) -> list[ModelTerm]:
    """None or one. `spread` is the response's, on the scale of its predictor. A
    joint model will put the `prefix` before its variables' names."""
    response, family = design.response, observation.family
    if (noise := response.noise) is None:
        return []
    state, unknown = design.learned[LATENT][response.name], noise > 0
    if not _can_model(family, state["errors"]):
        allowed = (k for k, e in FAMILIES.items() if _can_model(e, state["errors"]))
        raise InputError(
            f"The {family.name} family with the {family.link} link cannot model the "
            f"true values of {response.name!r}. Use {' or '.join(allowed)}, or impute "
            "them elsewhere and join the fits with foliax.pool."
        )
    if across.shared:
        raise InputError("With mi() or me(), processes cannot share the rows.")
    for term in (term for term in design.effects if term.section == "residuals"):
        raise InputError(
            f"With {term.name}, every value of {response.name!r} must be known."
        )
    if not unknown.any():
        return []
    check_weights(response.name, design.weights[unknown])
    if not design.weights[unknown & np.isfinite(noise)].all():
        raise InputError(
            f"A row in which {response.name!r} has an error cannot be left out by a "
            "weight of 0, as kfold() does. Use loo()."
        )
    rows = design.rows
    labels = (
        rows if rows.dtype.kind in "iu" and rows.is_unique else np.arange(len(rows))
    )
    name = true_values(response.name, state["errors"]).removeprefix(prefix)
    variable = Variable(name, {f"{name}_dim": list(map(str, labels[unknown]))})
    index = (np.cumsum(unknown, dtype=np.int32) - 1) * unknown
    errors = np.where(np.isinf(noise), NO_INFORMATION * spread, noise)
    term = ModelTerm(
        name=response.name,
        predictors=("mu",),
        priors={},
        parameters={"effects": Parameter([variable], shown=False)},
        prior=TrueValues(
            errors[unknown, None], response.values[unknown, None], state["log"]
        ),
        effects=(Effects(1, int(unknown.sum()), alike=False),),
        loadings={"mu": Loadings((Indexed(index, -1.0 * unknown[:, None]),))},
    )
    return [term]


def gaps_constant(design: Design, spread: float) -> float:
    """What takes two things out of the log-likelihood again for each missing value: the
    density of its measurement, which was never made, and in a family of logarithms the
    Jacobian of the value that stands in for it."""
    response: Any = design.response
    values = response.values[np.isinf(response.noise)]
    total = len(values) * np.log(NO_INFORMATION * spread * np.sqrt(2 * np.pi))
    logs = design.learned[LATENT][response.name]["log"]
    return float(total + (np.log(values).sum() if logs else 0))


def _can_model(family: Traits | type[Traits], errors: bool) -> bool:
    """Values that are measured with `errors` must be normal."""
    if errors:
        return family.normal and family.true_values == "identity"
    return bool(family.true_values)


def with_borrowed(regression: Regression) -> Regression:
    """With the terms that stand for true values replaced by those that hold them."""
    terms = dict(regression.terms)
    owners = {t.name: k for k, t in terms.items() if isinstance(t.prior, TrueValues)}
    numbers: dict[int, int] = {}
    for number, term in regression.terms.items():
        if isinstance(term.prior, Borrowed) and term.name in owners:
            numbers[number] = owners[term.name]

    def renumbered(rows: Rows) -> Rows:
        keys = ((numbers.get(e.key[0], e.key[0]), e.key[1]) for e in rows.indexed)
        pairs = zip(rows.indexed, keys, strict=True)
        return rows._replace(indexed=tuple(replace(e, key=key) for e, key in pairs))

    def reading(data: Likelihood) -> Likelihood:
        rows: Mapping[str, Any] = {k: renumbered(each) for k, each in data.rows.items()}
        return replace(data, rows=rows)

    if not numbers:
        return regression
    likelihoods = tuple(map(reading, regression.likelihoods))
    # A true value is placed given all of its rows' predictors.
    for data in likelihoods:
        read = {each.key[0] for rows in data.rows.values() for each in rows.indexed}
        names = [name for name in data.predictors if name in regression.predictors]
        for number in read & set(owners.values()):
            every = dict.fromkeys([*terms[number].predictors, *names])
            terms[number] = replace(terms[number], predictors=tuple(every))
    return replace(regression, terms=terms, likelihoods=likelihoods)
