"""Pictures of flows. They need Matplotlib, which `foliax[plots]` installs."""

from foliax.plots._flows import density, sample_grid

__all__ = ["density", "sample_grid"]
