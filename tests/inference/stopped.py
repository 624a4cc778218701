"""A fit for the tests of long runs. As a program, it dies in the middle of that fit.

python -m tests.inference.stopped CHECKPOINT WHERE SEED
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import foliax
from foliax.inference import _checkpoint, _result, _run, _store
from tests.regression.simulate import table

DATA = table("gaussian")
PIECE = 32 * 8 * 50
"""The numbers in 50 draws of every chain."""


def fit(formula="y ~ kind", data=DATA, **options):
    """With compiled moves, which a checkpoint or a split would choose."""
    usual = {"seed": 0, "progress": False, "method": "conjugate_directions"}
    return foliax.fit(formula, data, **usual | options)


def draws_of(result):
    """(chain, draw, parameter)"""
    arrays = [each.values for each in result.trace["posterior"].data_vars.values()]
    return np.concatenate([a.reshape(*a.shape[:2], -1) for a in arrays], axis=2)


def lengthen(patch=setattr):
    """Make the fit take many pieces, several checks, and thinning."""
    patch(_store, "PIECE_NUMBERS", PIECE)
    patch(_result, "MIN_ESS", 60_000)
    patch(_run, "STORED_NUMBERS", 32 * 4 * 2500)
    patch(_run, "WATCHED", 1)


def die(path, where, random):
    """After a dozen writes or so: while sampling, or at a random byte of a write."""
    import resource

    write, keep = _checkpoint.Checkpoint.write, _store.Store._keep
    left = random.integers(9, 14)

    def writing(*arguments, **named):
        nonlocal left
        if not left:
            size = path.stat().st_size + random.integers(4 * PIECE)
            size = random.integers(4096, 8192) if where == "journal" else size
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # The kernel will kill.
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        write(*arguments, **named)
        left = max(left - 1, 0)

    def keeping(*arguments):
        if where == "sampling" and not left and random.random() < 0.7:
            os.kill(os.getpid(), signal.SIGKILL)
        keep(*arguments)

    _checkpoint.Checkpoint.write, _store.Store._keep = writing, keeping


if __name__ == "__main__":
    path, where, seed = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    foliax.use_compile_cache(path.parent)
    lengthen()
    die(path, where, np.random.default_rng(seed))
    fit(seed=None, checkpoint=path)
