"""A response, as numbers."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Response:
    """The left side of a formula, as numbers."""

    name: str
    values: np.ndarray
    """One float a row. Labels are coded 0, 1, 2, … A censored row has a finite end
    of its interval, the upper if both are."""
    labels: tuple[str, ...] | None = None
    """The labels in the order of their codes, if the response is not a number."""
    trials: np.ndarray | None = None
    """From `p(successes, trials)`."""
    standard_errors: np.ndarray | None = None
    """From `se(estimate, standard_error)`."""
    interval: np.ndarray | None = None
    """From `censored()`: (rows, 2), the ends between which each true value lies. Both
    are the value itself if it was seen, and an open end is infinite."""
    bounds: np.ndarray | None = None
    """From `truncated()`: (rows, 2), the ends outside which a row would have gone
    unrecorded. Both are inclusive, and an open end is infinite."""

    def take(self, rows: np.ndarray | slice) -> "Response":
        """The response in some rows, chosen by positions, a mask or a slice."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})
