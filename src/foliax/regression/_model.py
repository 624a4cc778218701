"""A regression that is ready to sample."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import xarray as xr

from foliax import inference
from foliax.priors import Prior
from foliax.regression._fit import Fit
from foliax.regression._methods import sample_with
from foliax.regression._statement import Statement
from foliax.regression.design import build_design
from foliax.regression.families import Family, labelling

if TYPE_CHECKING:
    from foliax.samplers import Method


class Model:
    """A formula, data, a family and priors, checked. Print it to see the priors.

    The arguments are those of `foliax.fit`.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: str | Family = "gaussian",
        link: str | None = None,
        priors: Mapping[str, Prior | str] | None = None,
        weights: Any = None,
        missing: Literal["error", "drop"] = "error",
        center_predictors: bool = True,
        adjacency: Any = None,
    ) -> None:
        design = build_design(
            formula,
            data,
            weights=weights,
            missing=missing,
            labelled=labelling(family),
            adjacency=adjacency,
        )
        self._statement = Statement(design, family, link, priors, center_predictors)
        self._response = design.response
        self.formula, self.notes = design.formula, self._statement.notes
        self.family, self.link = (
            self._statement.family.name,
            self._statement.family.link,
        )

    @property
    def priors(self) -> dict[str, Prior]:
        """Every parameter's prior, by name. The dict can be edited and passed back."""
        return self._statement.priors

    def fit(
        self,
        *,
        chains: int | None = None,
        draws: int | None = None,
        method: "str | Method" = "auto",
        seed: int | None = None,
        progress: bool = True,
    ) -> Fit:
        """Sample the posterior. The arguments are those of `foliax.fit`."""
        settings = inference.Settings(chains, draws, seed, progress)
        result = sample_with(method, self._statement.problem, settings)
        variables, levels = self._statement.variables()
        trace = result.trace(variables + levels)
        name = inference.trace_name(self._response.name)
        trace["observed_data"] = xr.Dataset({name: ("__obs__", self._response.values)})
        result.warn(variables + levels)
        return Fit(str(self), self.priors, self.notes, trace, result, variables, levels)

    def __str__(self) -> str:
        return str(self._statement)

    __repr__ = __str__


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    priors: Mapping[str, Prior | str] | None = None,
    weights: Any = None,
    missing: Literal["error", "drop"] = "error",
    center_predictors: bool = True,
    adjacency: Any = None,
    chains: int | None = None,
    draws: int | None = None,
    method: "str | Method" = "auto",
    seed: int | None = None,
    progress: bool = True,
) -> Fit:
    """Sample the exact posterior of a regression.

    Args:
        formula: Such as `"y ~ x + (1 | g)"`.
        data: A pandas or polars table, or a dict of arrays.
        family: gaussian, t, bernoulli, binomial, poisson, negativebinomial, gamma or
            beta.
        link: logit, probit or cloglog, for the families whose mean is a probability.
        priors: By the name of a parameter, a term or a class ("coefficients",
            "group_sd", "group_cor"); the narrowest name wins. The rest get weakly
            informative defaults, scaled to the data.
        weights: A column's name or an array. They multiply each row's log-likelihood.
        missing: "drop" leaves out rows that lack a value the formula uses.
        center_predictors: Whether the Intercept's prior applies with the predictors
            centred. The reported Intercept is uncentred either way.
        chains: By default 32, or fewer for large models.
        draws: For each chain. By default, as many as give every parameter an ESS of
            1,000 and an R-hat of 1.01, within a budget.
        method: "auto", which is by far the fastest, or one of the thesis's samplers:
            "gibbs", "orthogonal_gibbs", "orthogonal_gradient", "conjugate_directions",
            or a `foliax.samplers.Method` with options.
        seed: Fixes the draws, whatever the number of cores.
        progress: Whether to show a progress bar.

    Raises:
        InputError: If the model cannot be fitted as given.

    Warns:
        ConvergenceWarning: If the draws miss the criteria. They are still returned.
    """
    model = Model(
        formula,
        data,
        family=family,
        link=link,
        priors=priors,
        weights=weights,
        missing=missing,
        center_predictors=center_predictors,
        adjacency=adjacency,
    )
    return model.fit(
        chains=chains, draws=draws, method=method, seed=seed, progress=progress
    )
