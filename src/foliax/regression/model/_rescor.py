"""Gaussian or t responses in one likelihood, with correlated residuals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import jax
import numpy as np

from foliax._arrays import Array, xp
from foliax.errors import InputError, listed
from foliax.inference import Variable
from foliax.priors import LKJ, Prior
from foliax.priors._mass import log_lkj_mass, log_scales_mass
from foliax.regression.blocks import pytree, static
from foliax.regression.data import AllReduce
from foliax.regression.data._chunks import triangle
from foliax.regression.design import Designs
from foliax.regression.families import ObservationModel
from foliax.regression.families._gaussian import Gaussian
from foliax.regression.families._multivariate import (
    MAX_CORRELATED,
    Multivariate,
    sigma_of,
)
from foliax.regression.families._t import StudentT
from foliax.regression.model._regression import Likelihood, Regression, Rows
from foliax.regression.terms import ModelTerm, TermPrior, Unpacked
from foliax.regression.terms._collinearity import study
from foliax.regression.terms._context import Pick
from foliax.regression.terms._covariance import correlations_root, pairs_of
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import Hyperparameter, Parameter


def correlate(regression: Regression, designs: Designs, pick: Pick) -> Regression:
    """It has a likelihood for each response, with the rows that have weight, unmerged.

    One term takes the place of the families' own: the sigmas, any ν, and the residuals'
    correlations.
    """
    own = {each.predictors[0]: each for each in regression.likelihoods}
    heavy = _check(own)
    for name in (k for k, e in designs.parts.items() if e.response.noise is not None):
        raise InputError(
            f"rescor cannot take mi({name}). A row that lacks {name!r} counts for the "
            "other responses without it."
        )
    places = [d.positions[d.weights > 0] for d in designs.counted.values()]  # pyright: ignore[reportOptionalSubscript]
    used = np.flatnonzero(designs.weights)
    places, weight = [np.searchsorted(used, at) for at in places], designs.weights[used]
    present = np.zeros((len(used), len(own)), bool)
    rows: dict[str, Rows] = {}
    for i, (data, at) in enumerate(zip(own.values(), places, strict=True)):
        if not np.allclose(data.weight, weight[at], rtol=1e-9, atol=0):
            raise InputError(
                "With rescor, a row has one weight for all its responses. Survey "
                "weights are scaled to each response's rows: where those differ, scale "
                "them yourself."
            )
        present[at, i] = True
        rows |= {k: _spread(each, at, len(used)) for k, each in data.rows.items()}

    bits, across = 1 << np.arange(len(own)), regression.across
    _check_apart(designs, used[present.all(1)], across)
    pattern, codes = across.factorize(present @ bits)
    patterns = tuple(map(tuple, (codes[:, None] & bits > 0).tolist()))
    sigmas = {
        sigma_of(i): each.predictors[1]
        for i, each in enumerate(own.values())
        if each.observation.varying
    }
    family = Multivariate("identity", patterns, heavy)
    means = (parameter.name for parameter in family.parameters[: len(own) - 1])
    replaced = [each.constants for each in own.values()]
    terms = {k: term for k, term in regression.terms.items() if k not in replaced}
    number = max(regression.terms) + 1
    constants = [regression.terms[k] for k in replaced if k is not None]
    terms[number] = _constants(list(own), constants, heavy, pick)
    likelihood = Likelihood(
        observation=ObservationModel(family, (*means, *sigmas)),
        predictors=(*own, *sigmas.values()),
        constants=number,
        rows=rows,
        statistic=(pattern.astype(np.int32),),
        weight=weight,
        summary=(np.zeros(1), (weight @ present).sum(keepdims=True)),
    )
    return replace(regression, likelihoods=(likelihood,), terms=terms)


def _check(own: Mapping[str, Likelihood]) -> bool:
    """Whether the responses are t."""
    if len(own) > MAX_CORRELATED:
        raise InputError(
            f"rescor takes at most {MAX_CORRELATED} responses, not {len(own)}."
        )
    for name, data in own.items():
        observation = data.observation
        plain = observation == ObservationModel(observation.family, observation.varying)
        plain = plain and observation.link == "identity" and not data.correlated
        if type(observation.family) not in (Gaussian, StudentT) or not plain:
            raise InputError(
                "rescor needs gaussian or t responses with the identity link, and with "
                "no censoring, truncation, se(), nonlinear term or other correlation, "
                f"but {name!r} is not one. To correlate any families, give each "
                "formula (1 | p | row), with a column row that labels the rows."
            )
        if "nu" in observation.varying:
            raise InputError(
                "With rescor, all responses share one nu, with no formula."
            )
    if len(kinds := {data.observation.name for data in own.values()}) > 1:
        raise InputError("With rescor, all responses are gaussian, or all are t.")
    return kinds == {"t"}


def _check_apart(designs: Designs, complete: np.ndarray, across: AllReduce) -> None:
    """The likelihood has no bound if, in those rows, some responses give another."""
    if (count := across.total(len(complete))) <= len(designs.parts) + 1:
        return
    values = np.column_stack(
        [
            each.response.values[np.isin(each.positions, complete)]  # pyright: ignore[reportArgumentType]
            for each in designs.parts.values()
        ]
    )
    ones, means = np.ones(len(complete)), across.total(values.sum(0)) / count
    factor = triangle(values, ones, ones, means=means, across=across)
    if (tied := study(factor[:, :-1]).dependent).sum() > 1:
        raise InputError(
            f"One of {listed(np.compress(tied, list(designs.parts)))} follows exactly "
            "from the rest, as a total does from its parts, so rescor has no proper "
            "posterior. Leave one out."
        )


def _spread(rows: Rows, at: np.ndarray, count: int) -> Rows:
    """Over so many rows, of which the others add nothing to the predictor."""

    def spread(values: np.ndarray) -> np.ndarray:
        found = np.zeros((count, *values.shape[1:]), values.dtype)
        found[:] = values[0] if values.dtype.kind == "i" else 0  # Keeps nests nested.
        found[at] = values
        return found

    return rows if len(at) == count else jax.tree.map(spread, rows)


def _constants(
    responses: Sequence[str], terms: Sequence[ModelTerm], heavy: bool, pick: Pick
) -> ModelTerm:
    """From the `terms` that hold each response's own sigma and ν."""
    given = {
        name: (prior, described)
        for term in terms
        for (name, prior), described in zip(
            term.priors.items(), term.hyperparameters, strict=True
        )
    }
    kept = {k: given[k] for name in responses if (k := f"{name}_sigma") in given}
    kept |= {"nu": given[f"{responses[0]}_nu"]} if heavy else {}
    priors, lkj = {k: prior for k, (prior, _) in kept.items()}, pick(LKJ(1.0), "rescor")
    pairs = [f"{a}, {b}" for a, b in combinations(responses, 2)]
    variables = [*map(Variable, priors), Variable("rescor", {"rescor_dim": pairs})]
    return ModelTerm(
        name="residuals",
        predictors=tuple(responses[::-1]),  # So it is listed after the last response.
        priors=priors | {"rescor": lkj},
        parameters={"values": Parameter(variables, rank=1)},
        prior=_Prior(
            Independent.of(priors.values()), Independent.of([lkj]), len(responses)
        ),
        hyperparameters=(
            *(described for _, described in kept.values()),
            *[Hyperparameter()] * len(pairs),
        ),
    )


@pytree
class _Prior(TermPrior):
    """Its hyperparameters are logarithms, and then the correlations' as in a
    `Covariance`."""

    scales: Independent
    correlations: Independent
    count: int = static()

    def log_mass(self, priors: Sequence[Prior]) -> float:
        return log_scales_mass(priors[:-1]) + log_lkj_mass(priors[-1], [self.count])

    def unpack(self, free: Array, local: Array) -> Unpacked:
        first, second = pairs_of((self.count,))
        logs, angles = free[: -len(first)], free[-len(first) :]
        root, total, log_determinant = correlations_root((self.count,), angles)
        total = total + self.correlations.log_density(log_determinant[None])
        values = (root[first] * root[second]).sum(1)
        if len(logs):
            total = total + self.scales.log_density_of_logs(logs)
            values = xp.vstack([xp.exp(logs), values])
        return Unpacked(total, {"values": values})
