"""Merged rows have the likelihood of the rows themselves, up to a constant."""

from dataclasses import dataclass

import jax
import numpy as np
import pytest

import foliax
from foliax.regression.design import build_design
from foliax.regression.families import labelling
from foliax.regression.families._choose import FAMILIES
from foliax.regression.families._family import Auxiliary, ResponseFamily
from foliax.regression.model import _specify
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.simulate import LOGISTIC, left, table

pytestmark = pytest.mark.usefixtures("x64")


@dataclass(frozen=True)
class Plain(ResponseFamily):
    """It sets no flag, and neither its kernel nor its normaliser is affine."""

    name, links, parameters = "plain", ("identity",), (Auxiliary("b"),)

    def kernel(self, statistic, eta, auxiliary):
        return -abs(statistic[0] - eta) * 2.0 ** -auxiliary[0]

    def value(self, y):
        return y

    def normaliser(self, value, auxiliary):
        return -((value - auxiliary[0]) ** 2)


def log_likelihood(likelihood, data, summary):
    """At five random values of the coefficients and the family's parameters."""
    random = np.random.default_rng(0)
    fixed = random.normal(0, 0.5, (len(likelihood.fixed), 5))
    if likelihood.name == "tweedie":
        fixed[1] = np.log(random.uniform(0.1, 0.9, 5))
    etas = [
        part.offset[:, None]
        + part.matrix @ random.normal(0, 0.3, (part.matrix.shape[1], 5))
        for part in map(data.rows.get, data.predictors)
    ]
    statistic = jax.tree.map(lambda each: each[:, None], data.statistic)
    kernel = data.weight @ likelihood.kernel(statistic, etas, fixed)
    return kernel + likelihood.normaliser(summary, fixed)


@pytest.mark.parametrize(
    ("family", "link"),
    [
        *((name, link) for name, kind in FAMILIES.items() for link in kind.links),
        (LOGISTIC, None),
        ("plain", None),
    ],
)
def test_every_family(family, link, monkeypatch):
    name = getattr(family, "name", family)
    data = table("poisson" if name == "plain" else name).iloc[np.arange(180) % 120]
    formula, seen = f"{left(name)} ~ kind", []
    merge = _specify.reduce_rows
    monkeypatch.setitem(FAMILIES, "plain", Plain)
    monkeypatch.setattr(
        _specify, "reduce_rows", lambda *given: seen.append(given) or merge(*given)
    )
    model = foliax.Model(formula, data, family=family, link=link, weights="weight")
    (rows,), (merged,) = seen[0], model._stated.regression.likelihoods
    likelihood = rows.observation
    assert len(merged.weight) <= 120

    response = build_design(formula, data, labelled=labelling(family)).response
    each = likelihood.observe(response).value, rows.weight
    gaps = log_likelihood(likelihood, merged, merged.summary)
    gaps -= log_likelihood(likelihood, rows, each)
    assert np.ptp(np.asarray(gaps)) < 1e-9
