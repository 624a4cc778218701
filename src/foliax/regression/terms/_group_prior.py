"""The priors of a group term's sds and correlations, on its standardised columns."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from foliax.errors import InputError
from foliax.priors import LKJ, Exponential, Prior
from foliax.regression.terms._column_scales import scale_columns
from foliax.regression.terms._context import Context, prefix_of
from foliax.regression.terms._covariance import (
    Covariance,
    pairs_of,
)
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import (
    Hyperparameter,
)

if TYPE_CHECKING:
    from foliax.regression.terms._group import Group

FAR = 10
"""A column whose mean is so many sds from zero is far from it."""


class Standardised(NamedTuple):
    shift: np.ndarray
    scale: np.ndarray
    """Both as in a `Covariance`."""
    matrices: list[np.ndarray]
    """Each bracket's columns after them."""


def standardise(group: "Group", contexts: Mapping[str, Context]) -> Standardised:
    """Give each column a root mean square of 1.

    A slope that is correlated with its predictor's intercept loses its mean if that is
    far from zero. There the intercepts would be a multiple of the slopes, which would
    make a thin ridge of the posterior.
    """
    shift, scales, matrices = np.zeros((len(group.columns),) * 2), [], []
    for i, each in enumerate(group.brackets):
        context, matrix, first = contexts[each.predictor], each.matrix, len(scales)
        average = partial(context.across.average, weights=context.weights[0])
        leads = all(b.predictor != each.predictor for b in group.brackets[:i])
        if leads and each.correlated and each.terms[0].name == "1":
            means = average(matrix)
            sds = np.sqrt(average((matrix - means) ** 2))
            means *= (abs(means) > FAR * sds) & (sds > 1e-12 * abs(means))
            shift[first, first : first + len(means)], matrix = means, matrix - means
        scale = np.sqrt(average(matrix**2))
        ones = np.all(context.across.gather(np.all(matrix == 1, axis=0)), axis=0)
        scale[(scale == 0) | ones] = 1
        scales += scale.tolist()
        matrices.append(matrix / scale)
    return Standardised(shift, np.array(scales), matrices)


def covariance_prior(
    group: "Group",
    contexts: Mapping[str, Context],
    standardised: Standardised,
    label: str | None = None,
) -> tuple[Covariance, dict[str, Prior], tuple[Hyperparameter, ...]]:
    """With its priors by name, and its hyperparameters. A `label` tells it from the
    term's other ones.

    An sd's default has the mean that a slope's width would be.
    """
    shift, scale, matrices = standardised
    sds: dict[str, Prior] = {}
    every = (values for matrix in matrices for values in matrix.T)
    for column, values, unit in zip(group.columns, every, scale, strict=True):
        context, term = contexts[column.predictor], f"{column.term}|{group.name}"
        mean = context.across.average(values, context.weights[0])
        sd = np.sqrt(context.across.average((values - mean) ** 2, context.weights[0]))
        if sd > 1e-9:
            measures = values[:, None], np.array([mean]), np.array([sd])
            unit = unit * scale_columns(*measures, context).scale[0]
        name = f"{term}_sigma{column.label}"
        own = _labelled(name, label)
        default = Exponential(float(unit * group.typical / context.width))
        chosen = context.pick(default, own, name, f"{term}_sigma", term, "group_sd")
        sds[prefix_of(column.predictor) + own] = chosen
    context = contexts[group.columns[0].predictor]
    name = f"{group.name}_cor"
    correlations = {}
    if max(group.runs) > 1:
        own = _labelled(name, label)
        correlations[group.prefix + own] = context.pick(
            LKJ(1.0), own, name, "group_cor"
        )
    covariance = Covariance(
        runs=group.runs,
        sds=Independent.of(sds.values()),
        correlations=Independent.of(correlations.values()),
        scale=scale[:, None],
        shift=shift if shift.any() else None,
        centred=context.centred_slopes,
    )
    described = []
    for j, (name, prior) in enumerate(sds.items()):
        if prior.restricts and shift[j].any():
            raise InputError(
                f"{name!r} cannot take {prior}, since it would apply with the "
                f"slopes by {group.name} centred. Centre their columns yourgroup."
            )
        spread = contexts[group.columns[j].predictor].spread / group.typical
        start = Hyperparameter.sd(spread, j, "group")
        described.append(start.under(prior, unit=scale[j]))
    described += [Hyperparameter()] * len(pairs_of(group.runs).T)
    return covariance, sds | correlations, tuple(described)


def _labelled(name: str, label: str | None) -> str:
    if label is None:
        return name
    return f"{name[:-1]}, {label}]" if name.endswith("]") else f"{name}[{label}]"
