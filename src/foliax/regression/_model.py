"""A regression that is ready to sample."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import xarray as xr
from threadpoolctl import threadpool_limits

from foliax import inference
from foliax.errors import InputError
from foliax.inference import Variable
from foliax.priors import Prior
from foliax.regression._factors import gather_factors
from foliax.regression._families import choose_family
from foliax.regression._fit import Fit
from foliax.regression._methods import sample_with
from foliax.regression._prior_table import choose_priors, names_groups
from foliax.regression._propriety import Evidence, check_proper
from foliax.regression._response import observe
from foliax.regression._rows import gather_rows, reduce_rows
from foliax.regression._scales import measure
from foliax.regression.design import Term, build_design
from foliax.regression.posterior import build_problem

if TYPE_CHECKING:
    from foliax.samplers import Method

MOST_COLUMNS = 5000


class Model:
    """A formula, data, a family and priors, checked. Print it to see the priors.

    The arguments are those of `foliax.fit`.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: str = "gaussian",
        link: str | None = None,
        priors: Mapping[str, Prior | str] | None = None,
        weights: Any = None,
        missing: Literal["error", "drop"] = "error",
        center_predictors: bool = True,
    ) -> None:
        design = build_design(formula, data, weights=weights, missing=missing)
        if design.matrix.shape[1] > MOST_COLUMNS:
            raise InputError(
                f"The formula makes {design.matrix.shape[1]:,} columns, and the limit "
                f"is {MOST_COLUMNS:,}. Write a factor with many levels as (1 | g)."
            )
        known_errors = design.response.standard_errors is not None
        self._family = choose_family(family, link, known_errors)
        self.formula, self.family = design.formula, self._family.name
        self.link = self._family.link
        self._response, self._terms = design.response, design.terms
        self._factors = gather_factors(
            design, centre=center_predictors and not names_groups(priors)
        )
        self._check_names()
        if [t.name for t in self._terms[:1]] == ["Intercept"] and (
            design.matrix[:, 0] != 1
        ).any():
            raise InputError("A column is named 'Intercept'. Rename it.")

        y, weight = observe(design, self._family)
        if not weight.any():
            raise InputError("No row has both a trial and a weight above 0.")
        with threadpool_limits(1, "blas"):
            self._scales, matrix = measure(design, self._family, y, weight)
            rows = gather_rows(
                self._family, matrix, design.offset, y, weight, self._factors
            )
            evidence = Evidence.of(self._family, rows, y[weight > 0])
            self._table = choose_priors(
                *(priors, design, self._family, self._factors, self._scales),
                *(evidence.columns.widening, center_predictors),
            )
            check_proper(evidence, self._table, self._factors, self._scales.means)
            self._rows = reduce_rows(self._family, rows)
        self.notes = (
            *design.notes,
            *evidence.columns.notes(list(self._table.coefficients), len(evidence.y)),
            *(note for factor in self._factors for note in factor.notes),
        )

    @property
    def priors(self) -> dict[str, Prior]:
        """Every parameter's prior, by name. The dict can be edited and passed back."""
        return self._table.by_name()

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
        result = sample_with(method, self._problem, settings)
        variables, levels = self._variables()
        trace = result.trace(variables + levels)
        name = inference.trace_name(self._response.name)
        trace["observed_data"] = xr.Dataset({name: ("__obs__", self._response.values)})
        result.warn(variables + levels)
        return Fit(str(self), self.priors, self.notes, trace, result, variables, levels)

    def __str__(self) -> str:
        groups = [f"{f.name} ({len(f.levels):,} levels)" for f in self._factors]
        lines = [
            f"Formula: {self.formula}",
            f"Family:  {self.family}, {self.link} link",
            f"Rows:    {len(self._response.values):,}",
            *([f"Groups:  {', '.join(groups)}"] if groups else []),
            "Priors:",
        ]
        width = max(map(len, self.priors))
        centred = self._table.centred and self._scales.means.any()
        for name, prior in self.priors.items():
            remark = ", with predictors centred" * bool(centred and name == "Intercept")
            lines.append(f"  {name:<{width}} ~ {prior}{remark}")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    __repr__ = __str__

    def _problem(self) -> inference.Problem:
        return build_problem(
            self._family, self._rows, self._factors, self._table, self._scales
        )

    def _variables(self) -> tuple[list[Variable], list[Variable]]:
        """What a draw holds: the variables that summaries show, then the levels."""

        def axis(term: Term, name: str) -> dict[str, Any]:
            return {} if term.labels is None else {name: term.labels}

        shown = [Variable(t.name, axis(t, f"{t.name}_dim")) for t in self._terms]
        shown += map(Variable, self._family.auxiliary)
        levels = []
        for factor in self._factors:
            for term in factor.terms:
                columns = axis(term, f"{term.name}__expr_dim")
                shown.append(Variable(f"{term.name}_sigma", columns))
                each = {f"{factor.name}__factor_dim": factor.levels}
                levels.append(Variable(term.name, columns | each))
            if factor.pairs:
                name = f"{factor.name}_cor"
                shown.append(Variable(name, {f"{name}_dim": factor.pairs}))
        return shown, levels

    def _check_names(self) -> None:
        shown, levels = self._variables()
        if not shown:
            raise InputError("The model has no parameters: its formula has no terms.")
        axes = {"chain", "draw", *(axis for v in shown + levels for axis in v.axes)}
        for name, count in Counter([*axes, *(v.name for v in shown + levels)]).items():
            if count > 1:
                raise InputError(
                    f"The results would hold two things named {name!r}. Rename the "
                    "column, or do not repeat the term."
                )


def fit(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    priors: Mapping[str, Prior | str] | None = None,
    weights: Any = None,
    missing: Literal["error", "drop"] = "error",
    center_predictors: bool = True,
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
    )
    return model.fit(
        chains=chains, draws=draws, method=method, seed=seed, progress=progress
    )
