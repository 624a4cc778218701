"""Pictures of fits and flows, and a fit as a web page.

All but `notebook_view` need the libraries that `foliax[plots]` installs. Names are
imported on first use, so that a regression's plots do not import flows.
"""

from typing import TYPE_CHECKING

from foliax._lazy import on_first_use

if TYPE_CHECKING:
    from foliax.plots._fit import plot_fit
    from foliax.plots._flows import density, sample_grid
    from foliax.plots._html import notebook_view
    from foliax.plots._report import write_report

__all__ = ["density", "notebook_view", "plot_fit", "sample_grid", "write_report"]

__getattr__ = on_first_use(
    __name__,
    {
        "_fit": ["plot_fit"],
        "_flows": ["density", "sample_grid"],
        "_html": ["notebook_view"],
        "_report": ["write_report"],
    },
)


def __dir__() -> list[str]:
    return __all__
