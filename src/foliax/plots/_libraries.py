"""The libraries of the `plots` extra, or the way to get them."""

try:
    import arviz_plots
    from matplotlib import collections, dates, path, ticker
    from matplotlib import pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ImportError(
        "Plots and reports need Matplotlib and arviz-plots: pip install 'foliax[plots]'"
    ) from error

__all__ = [
    "Axes",
    "Figure",
    "arviz_plots",
    "collections",
    "dates",
    "path",
    "plt",
    "ticker",
]
