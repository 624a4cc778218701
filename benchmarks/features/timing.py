"""Time every feature on one input."""

import gc
import importlib
import logging
import math
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib
from joblib.externals.loky import get_reusable_executor
from matplotlib import pyplot as plt

from benchmarks.features import commands, in_python, other_models
from benchmarks.features.inputs import INPUTS


def timed(task):
    """Its seconds as a number and as text, and its result."""
    gc.collect()
    gc.freeze()  # Else a sweep of all that is imported would fall on one task or other.
    start, over, result = time.perf_counter(), "", None
    try:
        result = task()
    except subprocess.TimeoutExpired:
        over = "over "
    took = time.perf_counter() - start
    return took, f"{over}{took:.{3 if took < 1 else 1}f} s", result


def cells(feature, ours, theirs):
    took, text, found = timed(ours)
    if theirs is None:
        return [text, "none", ""]
    peer, peer_text, expected = timed(theirs)
    if isinstance(found, float) and not math.isclose(found, expected, rel_tol=1e-6):
        raise RuntimeError(f"{feature} gives {found}, and the peer {expected}.")
    under = "under " * peer_text.startswith("over")
    return [text, peer_text, f"{under}{took / peer:.2f}"]


def measure(size, limit):
    """Each feature's cells."""
    matplotlib.use("agg")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    in_python.drawn(plt.subplots()[0])  # Loads the fonts.
    for module in ("foliax.plots._report", "h5netcdf", "h5py"):
        importlib.import_module(module)
    case, found = INPUTS[size], {}
    with tempfile.TemporaryDirectory() as folder:
        given = case, case.read(), Path(folder)
        tasks = in_python.tasks(*given) | other_models.tasks(*given[:2])
        tasks |= commands.tasks(*given, limit)
        for feature, pair in tasks.items():
            found[feature] = cells(feature, *pair)
            print(size, feature, *found[feature], sep=", ", file=sys.stderr)
    get_reusable_executor(reuse=True).shutdown()  # Else exit waits for idle workers.
    return found
