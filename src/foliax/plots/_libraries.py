"""The libraries of the `plots` extra, or the way to get them."""

try:
    from matplotlib import collections, dates, lines, path, ticker
    from matplotlib import pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ImportError(
        "Plots and reports need Matplotlib: pip install 'foliax[plots]'"
    ) from error

__all__ = [
    "Axes",
    "Figure",
    "collections",
    "dates",
    "lines",
    "path",
    "plt",
    "ticker",
]
