"""Posteriors that others have computed."""

import json

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.priors import Flat, HalfCauchy, HalfStudentT, Normal, StudentT
from tests.regression.compare import assert_matches_reference, assert_moments, draws_of
from tests.shared import shared_file

FLAT = {"Intercept": Flat(), "coefficients": Flat(), "sigma": Flat()}


def test_chimpanzees():
    """The figures are from importance sampling, rounded to three places."""
    fit = foliax.fit(
        "pulled_left ~ 0 + C(actor) + prosoc_left + prosoc_left:condition",
        pd.read_csv(shared_file("chimpanzees.csv"), sep=";"),
        family="bernoulli",
        priors={"coefficients": Normal(0, 10**0.5)},
        draws=3000,
        seed=0,
        progress=False,
    )
    means = [-0.735, 5.399, -1.044, -1.044, -0.735, 0.218, 1.787, 0.834, -0.130]
    sds = [0.270, 1.532, 0.280, 0.280, 0.270, 0.268, 0.389, 0.261, 0.298]
    for (name, draws), mean, sd in zip(draws_of(fit).items(), means, sds, strict=True):
        slack = np.hypot(sd / 1.9e6**0.5, 0.001 / 12**0.5)
        assert_moments(draws, {"mean": (mean, slack), "sd": (sd, slack)}, name)


def kidiq(data):
    priors = FLAT | {"sigma": HalfCauchy(2.5)}
    return "kid_score ~ mom_hs * mom_iq", data, {"priors": priors}


def earnings(data):
    return "log(earn) ~ height * male", data, {"priors": FLAT}


def diamonds(data):
    columns = np.array(data["X"])[:, 1:]
    columns = {f"x{i}": c for i, c in enumerate((columns - columns.mean(0)).T)}
    priors = {
        "Intercept": StudentT(3, 8, 10),
        "coefficients": Normal(0, 1),
        "sigma": HalfStudentT(3, 10),
    }
    return "y ~ .", {"y": data["Y"], **columns}, {"priors": priors}


def kilpisjarvi_mod(data):
    priors = FLAT | {
        "Intercept": Normal(data["pmualpha"], data["psalpha"]),
        "x": Normal(data["pmubeta"], data["psbeta"]),
    }
    return "y ~ x", data, {"priors": priors, "center_predictors": False}


def eight_schools(data):
    priors = {"Intercept": Normal(0, 5), "group_sd": HalfCauchy(5)}
    return (
        "se(y, sigma) ~ (1 | school)",
        data | {"school": range(8)},
        {"priors": priors},
    )


def in_reference_order(model, draws):
    columns = list(draws.values())
    if model is diamonds:
        return [*columns[1:-1], columns[0], columns[-1]]
    if model is eight_schools:
        return [*(columns[0] + effect for effect in columns[2:]), *columns[:2]]
    return columns


@pytest.mark.parametrize(
    "model", [kidiq, earnings, diamonds, kilpisjarvi_mod, eight_schools]
)
def test_posteriordb(model):
    saved = json.loads(shared_file(f"posteriordb/{model.__name__}.json").read_text())
    formula, data, options = model(saved["data"])
    data = {name: list(column) for name, column in data.items() if np.ndim(column) == 1}
    fit = foliax.fit(formula, data, seed=0, progress=False, **options)
    assert fit.converged
    ours = in_reference_order(model, draws_of(fit))
    for draws, (name, truth) in zip(ours, saved["reference"].items(), strict=True):
        assert_matches_reference(draws, truth, name)
