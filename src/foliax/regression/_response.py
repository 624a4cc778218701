"""Check that a response lies where its family does."""

import numpy as np

from foliax.errors import InputError
from foliax.regression import _families as families
from foliax.regression.design import Design

MOST_OFFSET_RANGE = 50


def observe(design: Design, family: families.Family) -> tuple[np.ndarray, np.ndarray]:
    """Each row's response, as a share if it has trials, and its whole weight."""
    response, y = design.response, design.response.values

    def require(fine: np.ndarray, need: str, shown: np.ndarray = y) -> None:
        if not fine.all():
            first = int(np.argmin(fine))
            raise InputError(
                f"The {family.name} family needs {need}, but {response.name!r} has "
                f"{shown[first]:.15g} in row {design.rows[first]} "
                f"({np.sum(~fine):,} of {len(y):,} rows are at fault)."
            )

    if response.labels is not None and family.name != "bernoulli":
        raise InputError(
            f"The response {response.name!r} holds the labels {response.labels[0]!r} "
            f"and {response.labels[1]!r}, not numbers: use the bernoulli family."
        )
    if (response.trials is not None) != (family.name == "binomial"):
        raise InputError(
            "The binomial family, and no other, takes p(successes, trials) on the left "
            "of the formula. For a response of 0 and 1, use the bernoulli family."
        )
    if family.link != "identity" and np.ptp(design.offset) > MOST_OFFSET_RANGE:
        raise InputError(
            f"The offset spans {np.ptp(design.offset):.4g} on the scale of the "
            f"{family.link} link, and the limit is {MOST_OFFSET_RANGE}. For an "
            "exposure, write offset(log(exposure))."
        )
    if response.trials is not None:
        trials = response.trials
        require(_is_count(trials), "trials that are whole numbers of 0 or more", trials)
        require(_is_count(y), "successes that are whole numbers of 0 or more")
        require(y <= trials, "no more successes than trials")
        return y / np.maximum(trials, 1), design.weights * trials
    if response.standard_errors is not None:
        errors = response.standard_errors
        require(errors > 0, "standard errors above 0", errors)
        return y, design.weights / errors**2
    match family:
        case families.Bernoulli():
            need = (
                f"0 and 1, two labels, or the value to count as 1 ({response.name}[2])"
            )
            require((y == 0) | (y == 1), need)
        case families.Poisson() | families.NegativeBinomial():
            require(_is_count(y), "whole numbers of 0 or more")
        case families.Gamma():
            require(y > 0, "values above 0")
        case families.Beta():
            require((y > 0) & (y < 1), "values strictly between 0 and 1")
    return y, design.weights


def _is_count(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values == np.round(values))
