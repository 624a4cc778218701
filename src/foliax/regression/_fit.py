"""A fitted regression: its draws, and all that can be asked of them."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.inference import Diagnostics, Ending, Variable, trace_name
from foliax.priors import Prior
from foliax.regression import analysis
from foliax.regression._evidence import evidence
from foliax.regression._extend import extend
from foliax.regression._kfold import kfold
from foliax.regression._loo import loo
from foliax.regression.analysis import Draws, Kept, Recipe
from foliax.regression.analysis._columns import as_table, check_groups
from foliax.regression.analysis._imputed import with_imputed
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._r2 import explained_shares
from foliax.regression.data._table import Table
from foliax.regression.design import Design, column_roles, redesign
from foliax.regression.design._latent import as_fitted


@dataclass(eq=False, repr=False)
class Fit:
    """What `foliax.fit`, `Model.sample_prior` and `foliax.load` return.

    Attributes:
        trace: The draws, as an `xarray.DataTree` in ArviZ's schema.
        priors: Every parameter's prior, by name.
        notes: What the data made worth saying, such as how many rows were dropped.
        verdict: None, or a sentence on what has not converged.
    """

    trace: xr.DataTree
    priors: dict[str, Prior]
    notes: tuple[str, ...]
    verdict: str | None
    _diagnostics: Diagnostics
    _recipe: Recipe
    _rows: Kept | None
    _ending: Ending | None = None

    predict = analysis.predict
    predict_summary = analysis.predict_summary
    conditional_effects = analysis.conditional_effects
    average = analysis.average
    means = analysis.means
    slopes = analysis.slopes
    contrasts = analysis.contrasts
    survival = analysis.survival
    hypothesis = analysis.hypothesis
    ratios = analysis.ratios
    group_coefficients = analysis.group_coefficients
    variance_shares = analysis.variance_shares
    log_likelihood = analysis.log_likelihood
    loo = loo
    kfold = kfold
    evidence = evidence
    r2 = analysis.r2
    sensitivity = analysis.sensitivity
    to_arviz = analysis.to_arviz
    save = analysis.save
    extend = extend
    _explained_shares = explained_shares

    @property
    def converged(self) -> bool:
        """Whether every parameter has ESS ≥ 1,000 and R-hat ≤ 1.01."""
        return self.verdict is None

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the run."""
        return "interrupted" in self.trace["posterior"].attrs

    @property
    def formula(self) -> str:
        """The model's formulas, as one text that `foliax.fit` takes."""
        return self._recipe.formula

    @property
    def responses(self) -> list[str]:
        """The responses' names, in order. Most fits have one."""
        return [self._recipe.response]

    @property
    def family(self) -> Any:
        """The family's name, or for several responses a dict of those."""
        return self._recipe.named("name")

    @property
    def link(self) -> Any:
        """The link's name, or for several responses a dict of those."""
        return self._recipe.named("link")

    @property
    def prior_only(self) -> bool:
        """Whether the draws are from the prior."""
        return self._recipe.prior_only

    @property
    def data(self) -> pd.DataFrame | None:
        """A copy of the formula's columns in the rows fitted, if they were kept."""
        return None if self._rows is None else self._rows.table.copy()

    @property
    def predictors(self) -> list[str]:
        """The columns on the right of the formulas, other than offsets."""
        return [n for n, roles in self._roles.items() if roles - {"response", "offset"}]

    @property
    def group_columns(self) -> list[str]:
        """The predictors that serve only as grouping factors."""
        return [name for name, roles in self._roles.items() if roles == {"group"}]

    def summary(self, levels: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """One row a parameter: its mean, sd, central interval and diagnostics.

        Args:
            levels: Add each group's own effects.
            prob: The interval's probability.
        """
        if levels not in (False, True):
            raise InputError(f"levels is True or False. Write summary(prob={levels}).")
        names, parts, heads = [], [], analysis.summary_columns(prob)
        for variable in self._recipe.parameters + self._recipe.levels * levels:
            elements, values = self._variable(variable)
            names += elements
            for part in np.array_split(values, math.ceil(values.size / 1e7), axis=2):
                draws = part.transpose(2, 0, 1).reshape(-1, math.prod(part.shape[:2]))
                parts.append(analysis.moments(draws, prob))
        columns = dict(zip(heads, np.vstack(parts).T, strict=True))
        columns |= {k: v[: len(names)] for k, v in self._diagnostics._asdict().items()}
        return analysis.flagged(self, pd.DataFrame(columns, index=names))

    def describe(
        self, levels: bool = False, prob: float = 0.95, *, short: bool = False
    ) -> str:
        """The model, its priors, how sampling went, and the summary, as text.

        Args:
            levels: As for `summary`, like `prob`.
            short: Keep to one screen, with the terms of interest first, as printing a
                fit does. With `levels` nothing is left out.
        """
        posterior = self.trace["posterior"]
        chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
        sampled = f"Draws:   {chains:,} chains of {draws:,}"
        sampled += " from the prior alone" * self.prior_only
        sampled += ", stopped by Ctrl-C" * self.interrupted
        if self.converged:
            ess, r_hat = analysis.worst_diagnostics(self)
            sampled += f", converged (ESS ≥ {ess:,}, R-hat ≤ {r_hat:.3f})"
        head = [] if self.converged else [f"WARNING: {self.verdict}", ""]
        model, table, rest = self._recipe.description, self.summary(levels, prob), ""
        if short and not levels:
            model = analysis.abridged_priors(model)
            table, rest = analysis.abridged_summary(self, table)
        lines = [*head, model, sampled, f"Seed:    {posterior.attrs['seed']}", ""]
        return "\n".join([*lines, analysis.summary_text(table), *[rest] * bool(rest)])

    def plot(self, kind: str | None = None, /, **options: Any) -> Any:
        """Draw the fit. `foliax.plots.plot_fit` lists the kinds and their options."""
        from foliax import plots

        return plots.plot_fit(self, kind, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: model, priors, diagnostics and plots."""
        from foliax import plots

        plots.write_report(self, path)

    def __repr__(self) -> str:
        return self.describe(short=True)

    def _repr_html_(self) -> str:
        from foliax import plots

        return plots.notebook_view(self)

    @cached_property
    def _roles(self) -> dict[str, set[str]]:
        return column_roles(self._recipe.formula, self._recipe.learned)

    @property
    def _kept(self) -> Kept:
        if self._rows is None:
            raise InputError(
                "This fit was saved without its rows. Pass a table as data, or where "
                "the rows fitted are needed, use a fit that was saved with them."
            )
        return self._rows

    @cached_property
    def _training(self) -> Design:
        rows = self._kept
        formula, learned = self._recipe.formula, self._recipe.learned
        design = as_fitted(redesign(formula, learned, rows.table, response=True))
        return replace(design, weights=rows.weights, positions=rows.positions)

    def _design(self, data: Any, **options: Any) -> Design:
        """Of new rows, which have weight 1, or for None of the rows fitted."""
        if data is None:
            return self._training
        data = as_table(data)
        if options.get("groups"):
            check_groups(self, Table.of(data))
        design = redesign(self._recipe.formula, self._recipe.learned, data, **options)
        design = with_imputed(self, design, data, options.get("groups", True))
        return replace(design, weights=np.ones(len(design.rows)))

    @property
    def _tables(self) -> list["Fit"]:
        """The fits of single tables whose draws make up its own."""
        return [self]

    def _weights(self, data: Any) -> np.ndarray | None:
        """Those that the rows have of their own, if any."""
        return self._rows.weights if data is None and self._rows else None

    def _scores(
        self, design: Any, draws: Draws, seed: int | None = None, past: Any = None
    ) -> Any:
        """What gives the log-likelihood of those rows."""
        return Predictions(self._recipe, design, draws, seed, past=past)

    def _scored_parts(self) -> list["Fit"]:
        """Those whose scores make up its own, if it has several responses or tables."""
        return []

    def _observed(self, data: Any, missing: str) -> Any:
        """The design of rows that have their responses."""
        design = self._design(data, response=True, missing=missing)
        if data is not None:
            self._recipe.observation.check(design.response, design.rows)
        return design

    def _variable(self, name: str) -> tuple[list[str], np.ndarray]:
        """The names of a variable's elements, and its draws: (chain, draw, element)."""
        found = self.trace["posterior"].variables
        draws = found[trace_name(name)]
        axes = {str(axis): found[axis].values.tolist() for axis in draws.dims[2:]}
        values = draws.values.reshape(*draws.shape[:2], -1)
        return Variable(name, axes).element_names, values

    @property
    def _rows_were_split(self) -> bool:
        """Over processes, so that it holds only its own."""
        made = self.trace["posterior"].attrs
        return made.get("split") == "rows" and made["processes"] > 1

    def _require_all_rows(self, what: str) -> None:
        if self._rows_were_split:
            raise InputError(
                f"{what} needs all the rows fitted, but this fit's were split over "
                "processes, and it holds only its own."
            )

    def _require_posterior(self, what: str) -> None:
        if self._recipe.prior_only:
            raise InputError(f"{what} needs the posterior, but these are prior draws.")
