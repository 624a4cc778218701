"""A saved fit, of whichever kind."""

import os
from typing import Any

from foliax.regression._fit import Fit
from foliax.regression._joint_fit import JointFit
from foliax.regression._pool import pool, stored_parts
from foliax.regression.analysis import read
from foliax.regression.analysis._stored_fit import Stored, restore_fit


def load(path: str | os.PathLike[str], family: Any = None, method: Any = None) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run.

    Args:
        family: The `foliax.Family`, if the model has one of your own, or a list of
            those of several responses.
        method: For `extend`, the `foliax.samplers.Method` that the fit was made with,
            if it has a generator, or a direction rule or subsampler of your own.

    Raises:
        InputError: If the file is damaged, is not foliax's, or has a newer format.
    """

    def restore(stored: Stored) -> Fit:
        if "pooled" in stored[0]:
            return pool(list(map(restore, stored_parts(stored))))
        kind = JointFit if "responses" in stored[0] else Fit
        return kind(*restore_fit(stored, family, method))

    return read(path, restore)
