"""A model with two likelihoods, of different rows and families, that share a term."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import foliax
from foliax.regression.design import build_design
from foliax.regression.posterior import build_problem
from foliax.regression.posterior._target import Posterior
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.posterior.test_density import plain_targets
from tests.regression.simulate import table
from tests.regression.textbook import log_posterior

pytestmark = pytest.mark.usefixtures("x64")
SD = {"group_sd": "HalfNormal(1)"}


def joined(first, second):
    """Each has the terms population, constants and group. They share the first's."""
    terms = dict(first.terms)
    terms[2] = replace(terms[2], predictors=("mu", "other"))
    terms |= {3 + k: replace(second.terms[k], predictors=("other",)) for k in (0, 1)}
    (own,) = second.likelihoods
    own = replace(own, predictors=("other",), constants=4, rows={"other": own.mean})
    return replace(
        first,
        likelihoods=(*first.likelihoods, own),
        predictors={**first.predictors, "other": second.predictors["mu"]},
        terms=terms,
    )


def test_the_density_is_the_product_with_the_shared_prior_once():
    formulas = {
        "gaussian": "y ~ x + (1 | few)",
        "negativebinomial": "y ~ z + (1 | few)",
    }
    models, designs = [], []
    for rows, (family, formula) in zip((None, 50), formulas.items(), strict=True):
        data = table(family)[:rows]
        models.append(foliax.Model(formula, data, family=family, priors=SD))
        designs.append(build_design(formula, data))
    regression = joined(*(model._stated.regression for model in models))
    variables = [
        (number, variable)
        for number, key in regression.layout
        for variable in regression.terms[number].parameters[key].variables
    ]

    def twin(draw):
        parts = np.split(draw, np.cumsum([v.size for _, v in variables])[:-1])
        total = 0
        for model, design, own in zip(models, designs, ("012", "234"), strict=True):
            at = {
                v.name: part.reshape(v.shape)
                for (number, v), part in zip(variables, parts, strict=True)
                if str(number) in own
            }
            total += log_posterior(model, design, True, at)
        sd = at["1|few_sigma"]
        return total + sd**2 / 2 - stats.norm.logpdf(at["1|few"], 0, sd).sum()

    evaluate, step, gaps = jax.jit(jax.vmap(Posterior.evaluate, (None, 0))), 1e-5, []
    for target, size, volume in plain_targets(build_problem(regression)):
        assert size == sum(v.size for _, v in variables)
        for position in np.random.default_rng(1).normal(size=(3, size)):
            moves = step * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
            density, draws = map(np.asarray, evaluate(target, position + moves))
            jacobian = (draws[1 : size + 1] - draws[size + 1 :]) / (2 * step)
            stretch = np.linalg.slogdet(jacobian)[1]
            gaps.append(density[0] + volume - twin(draws[0]) - stretch)
    assert np.ptp(gaps) < 1e-5
