"""A fitted regression: its draws, and summaries of them."""

import html
import math

import numpy as np
import pandas as pd
import xarray as xr

from foliax.inference import Result, Variable
from foliax.priors import Prior


class Fit:
    """What `foliax.fit` returns.

    Attributes:
        trace: The draws, as an `xarray.DataTree` in ArviZ's schema.
        converged: Whether every parameter has ESS ≥ 1,000 and R-hat ≤ 1.01.
        priors: Every parameter's prior, by name.
        notes: What the data made worth saying, such as how many rows were dropped.
    """

    def __init__(
        self,
        model: str,
        priors: dict[str, Prior],
        notes: tuple[str, ...],
        trace: xr.DataTree,
        result: Result,
        shown: list[Variable],
        levels: list[Variable],
    ) -> None:
        self.trace, self.priors, self.notes = trace, priors, notes
        self._model, self._result, self._shown, self._levels = (
            model,
            result,
            shown,
            levels,
        )
        self._verdict = result.verdict(shown + levels)
        self.converged = self._verdict is None

    def summary(self, levels: bool = False) -> pd.DataFrame:
        """One row a parameter. `levels` adds each group's own effects."""
        variables = self._shown + self._levels * levels
        names = [name for variable in variables for name in variable.element_names]
        values = self._result.record.values[..., : len(names)]
        found = {
            k: v[: len(names)] for k, v in self._result.diagnostics._asdict().items()
        }
        parts = np.array_split(values, math.ceil(values.size / 1e7), axis=2)
        moments = np.hstack([_moments(part) for part in parts if part.size])
        columns = dict(zip(("mean", "sd", "2.5%", "97.5%"), moments, strict=True))
        if self.converged:
            return pd.DataFrame(columns | found, index=names)
        table = _Unconverged(columns | found, index=names)
        table.attrs["warning"] = self._verdict
        return table

    def describe(self, levels: bool = False) -> str:
        """The model, its priors, how sampling went, and the summary, as text."""
        chains, draws, _ = self._result.record.values.shape
        found = self._result.diagnostics
        sampled = f"Draws:   {chains:,} chains of {draws:,}"
        if self.converged:
            ess = min(found.ess_bulk.min(), found.ess_tail.min())
            sampled += (
                f", converged (ESS ≥ {int(ess):,}, R-hat ≤ {found.r_hat.max():.3f})"
            )
        head = [] if self.converged else [f"WARNING: {self._verdict}", ""]
        seed = f"Seed:    {self._result.attributes['seed']}"
        return "\n".join(
            [*head, self._model, sampled, seed, "", _text(self.summary(levels))]
        )

    def __repr__(self) -> str:
        return self.describe()


class _Unconverged(pd.DataFrame):
    """A table that shows, above itself, that its draws did not converge."""

    def __repr__(self) -> str:
        warning = self.attrs.get("warning")
        return (f"WARNING: {warning}\n" if warning else "") + super().__repr__()

    def _repr_html_(self) -> str | None:
        warning, table = self.attrs.get("warning"), super()._repr_html_()  # pyright: ignore[reportAttributeAccessIssue]
        if warning and table:
            return f"<p><strong>WARNING:</strong> {html.escape(warning)}</p>{table}"
        return table


def _moments(draws: np.ndarray) -> np.ndarray:
    draws = np.ascontiguousarray(draws.T).reshape(draws.shape[2], -1)
    sd = draws.std(1, ddof=min(1, draws.shape[1] - 1))
    return np.vstack([draws.mean(1), sd, np.quantile(draws, [0.025, 0.975], axis=1)])


def _text(summary: pd.DataFrame) -> str:
    """Each row to the digits that its sd makes meaningful."""

    def row(values: pd.Series) -> list[str]:
        mean, sd, lower, upper, bulk, tail, r_hat = values
        place = math.floor(math.log10(sd)) - 1 if 0 < sd < math.inf else -3
        if -7 < place < 7:
            shown = [f"{x:.{max(-place, 0)}f}" for x in (mean, sd, lower, upper)]
        else:
            digits = max(math.floor(math.log10(abs(mean) + sd)) - place, 1)
            shown = [f"{x:.{digits}e}" for x in (mean, sd, lower, upper)]
        return [*shown, f"{bulk:.0f}", f"{tail:.0f}", f"{r_hat:.3f}"]

    cells = [row(values) for _, values in summary.iterrows()]
    return pd.DataFrame(cells, summary.index, summary.columns).to_string()
