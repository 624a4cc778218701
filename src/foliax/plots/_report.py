"""A fit as one web page that needs no other file, script or connection."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from foliax._files import replacing
from foliax.errors import InputError
from foliax.plots._fit import plot_fit
from foliax.plots._forest import has_errors
from foliax.plots._html import model, summary_table, table, tag, verdict
from foliax.plots._libraries import Figure, plt
from foliax.plots._map import has_outlines
from foliax.plots._surface import has_surface
from foliax.regression._fit import Fit
from foliax.regression.analysis import abridged_summary, described, explanatory, varying
from foliax.regression.analysis._times import has_survival_times

MAX_PARAMETERS = 2000  # Nobody reads a longer table.
MAX_ROWS_FOR_LOO = 50_000  # More would take longer than the rest of the report.
LOO_BUDGET = 0.1  # Ten refits, so that a report stays a matter of seconds.

_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.5rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
pre { background: #f6f6f6; padding: .8em 1em; font-size: .85rem }
.scroll { max-height: 40rem; overflow: auto }
table { border-collapse: collapse; font-size: .9rem; width: 100%;
  font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2em .7em }
thead th { position: sticky; top: 0; background: white; border-bottom: 1px solid #999 }
tbody th { font-weight: normal }
tbody tr:nth-child(even) { background: #f6f6f6 }
figure { margin: 1.5rem 0; break-inside: avoid }
img { width: 100% }
figcaption, footer { color: #555; font-size: .9rem }
@media print { .scroll, pre { max-height: none !important } }
</style>"""

_COLUMNS = (
    "Given the model, a parameter lies between the 2.5% and 97.5% points with "
    "probability 95%. The ESS is how many independent draws would be as informative, "
    "about the middle (bulk) and about the interval's ends (tail). R-hat compares the "
    "chains, and is 1 if they agree."
)
_SENSITIVITY = (
    "The shift is how far they pull a parameter, in posterior sds, and the share is "
    "the part of its precision that they give. The error is the Monte Carlo error of "
    "those, and the prior is the one that matters most."
)
_CAPTIONS = {
    "forest": "Each study's own estimate, and the model's, which is shrunk towards the "
    "rest. The prediction interval is for the true effect in a new study.",
    "prior": "Where a prior is level across its posterior, the data decide.",
    "coefficients": "Each parameter is on the link scale and per unit of its own "
    "predictor. The thick line holds half of the probability.",
    "conditional": "One predictor varies in each panel. The others stay at their "
    "means or commonest levels, as listed.",
    "groups": "How far each level departs from the rest of the model. Groups and "
    "areas are in order of their effects, and times in their own order.",
    "map": "Red areas lie above the rest of the model, and blue ones below.",
    "predictive": "If the model describes the data, the observed values look like one "
    "more set of simulated ones.",
    "survival": "The thin steps are the data's own estimate. If the model describes "
    "them, they follow its curve, but for chance where few are still at risk.",
    "surface": "Two predictors vary, and the others stay as above. Far from the dots "
    "the surface rests on the prior.",
    "trace": "Chains that agree overlap in one level band, with no trend and no chain "
    "apart from the rest.",
    "rank": "Chains that agree stay within the grey band, with rare exceptions.",
}


def write_report(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write the model, priors, summary, diagnostics and plots as one HTML page."""
    with replacing(path) as partial:
        page = "\n".join(_page(fit))
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


def _page(fit: Fit) -> Iterator[str]:
    yield from (_HEAD, tag("title", fit.formula), "</head>\n<body>")
    yield from (tag("h1", fit.formula), verdict(fit))
    yield from (tag("h2", "Model and priors"), model(fit))
    yield from (tag("h2", "Estimates"), tag("p", _COLUMNS))
    yield f'<div class="scroll">{summary_table(*_all_parameters(fit))}</div>'
    yield _figure(fit, "coefficients")
    whole: Any = fit
    views = {k: whole[k] if fit.responses[1:] else fit for k in fit.responses}

    def figures(kind: str, applies: Callable[[Fit], Any] = bool) -> list[str]:
        return [_figure(fit, kind, k) for k, view in views.items() if applies(view)]

    if found := figures("forest", has_errors):
        yield from (tag("h2", "The studies"), *found)
    if found := figures("conditional", explanatory):
        yield from (tag("h2", "Effects of the predictors"), *found)
    yield from figures("surface", has_surface)
    if found := figures("groups", varying):
        yield from (tag("h2", "Groups, areas and times"), *found)
    yield from figures("map", has_outlines)
    yield from (tag("h2", "Does the model fit?"), *figures("predictive"))
    yield from figures("survival", has_survival_times)
    if fit.data is not None and not fit.prior_only:
        yield tag("p", _cross_validation(fit, len(fit.data)))
    if not fit.prior_only:
        yield from (tag("h2", "Do the priors matter?"), *_sensitivity(fit))
    yield from (tag("h2", "Do the chains agree?"), _figure(fit, "trace"))
    yield _figure(fit, "rank")
    made = fit.trace["posterior"].attrs
    version, seed = made["inference_library_version"], made["seed"]
    yield tag("footer", f"Fit by foliax {version}, with seed {seed}.")
    yield "</body>\n</html>\n"


def _all_parameters(fit: Fit) -> tuple[pd.DataFrame, str]:
    """The summary with its dummies last, and a sentence on any that are left out."""
    every, summary = described(fit).values(), fit.summary()
    last = np.repeat([e.role == "dummies" for e in every], [e.size for e in every])
    if len(summary) > MAX_PARAMETERS:
        return abridged_summary(fit, summary, MAX_PARAMETERS)
    return summary.iloc[np.argsort(last, kind="stable")], ""


def _sensitivity(fit: Fit) -> Iterator[str]:
    """A verdict, the parameters that the priors move, and a plot of those priors."""
    if pooled := getattr(fit, "fits", None):
        fit = pooled[0]
        yield tag(
            "p", "Each fit of a pool has its own priors. This is about the first."
        )
    try:
        found = fit.sensitivity()
    except InputError as error:
        yield tag("p", f"There is no analysis of sensitivity: {error}")
        return
    moved = found[found["diagnosis"] != ""]
    if moved.empty:
        yield tag("p", "No parameter is clearly pulled or narrowed by the priors.")
    else:
        text = f"The priors move {len(moved):,} of {len(found):,} parameters."
        rows = [
            [name, *(f"{x:z.2f}" for x in numbers), prior, diagnosis]
            for name, *numbers, prior, diagnosis in moved[:MAX_PARAMETERS].itertuples()
        ]
        yield tag("p", f"{text} {_SENSITIVITY}")
        yield f'<div class="scroll">{table(["", *found.columns], rows)}</div>'
    yield _figure(fit, "prior")


def _cross_validation(fit: Fit, rows: int) -> str:
    if rows > MAX_ROWS_FOR_LOO:
        return (
            f"Past {MAX_ROWS_FOR_LOO:,} rows a report leaves out cross-validation. "
            "fit.loo() computes it."
        )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Pareto k is above")
            loo = fit.loo(progress=False, budget=LOO_BUDGET)
    except InputError as error:
        return f"There is no cross-validation: {error}"
    text = (
        f"Leaving out each row in turn, the log predictive density is {loo.elpd:,.1f} "
        f"(standard error {loo.se:,.1f}). Among models of the same rows, higher is "
        f"better. The effective number of parameters is {loo.p:,.1f}. "
    )
    text += loo.treatment and f"{loo.treatment} "
    if not (doubtful := len(loo.doubtful)):
        return text + "No row puts this estimate in doubt."
    return text + (
        f"In {doubtful:,} of {loo.n_data_points:,} rows, leaving the row out changes "
        f"the fit so much that this estimate is unreliable (Pareto k above "
        f"{loo.good_k:.2f}). Look for outliers. fit.loo() spends {1 / LOO_BUDGET:g} "
        "times as much work on such rows."
    )


def _figure(fit: Fit, kind: str, response: str | None = None) -> str:
    with plt.ioff(), plt.style.context(["default", {"svg.fonttype": "none"}]):
        try:
            figure = plot_fit(fit, kind, response=response)
        except InputError as error:
            return tag("p", f"There is no {kind} plot: {error}")
        try:
            source, title = _svg(figure), escape(figure.get_suptitle())
        finally:
            plt.close(figure)
    image = f'<img alt="{title}" src="data:image/svg+xml;base64,{source}">'
    return f"<figure>{image}{tag('figcaption', _CAPTIONS[kind])}</figure>"


def _svg(figure: Figure) -> str:
    """The browser sets the text, in whichever of its fonts has the letters."""
    for axes in figure.axes:
        if sum(np.size(line.get_xdata()) for line in axes.lines) > 900:
            for artist in (*axes.lines, *axes.collections):
                artist.set_rasterized(True)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does")
        figure.savefig(image, format="svg", dpi=130, metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()
