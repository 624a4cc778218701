"""Pictures of fits and flows, and a fit as a web page.

All but `notebook_view` need the libraries that `foliax[plots]` installs. Names are
imported on first use, so that a regression's plots do not import flows.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foliax.plots._fit import plot_fit
    from foliax.plots._flows import density, sample_grid
    from foliax.plots._html import notebook_view
    from foliax.plots._report import write_report

__all__ = ["density", "notebook_view", "plot_fit", "sample_grid", "write_report"]

_HOMES = {
    "density": "_flows",
    "notebook_view": "_html",
    "plot_fit": "_fit",
    "sample_grid": "_flows",
    "write_report": "_report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foliax.plots' has no attribute {name!r}")
    return getattr(importlib.import_module(f"foliax.plots.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
