"""Time to answer on New York's BYM2, beside nutpie, the peer with the best rate.

    python -m benchmarks.regression.new_york

Each is one run in a process of its own, with empty caches and imports off the clock.
nutpie's time is that of compiling and warm-up, and of an ESS of 1,000 at its rate.
"""

import json
import subprocess
import sys
import tempfile
import time

import foliax
from benchmarks.regression.everyday import fit_another
from benchmarks.regression.problems import PROBLEMS
from benchmarks.regression.rate import clean_environment
from benchmarks.regression.samplers import measure, run_nutpie, twin_of


def ours():
    fit_another()
    problem, start = PROBLEMS["traffic"](), time.perf_counter()
    fit = foliax.fit(**problem, seed=0, progress=False)
    assert fit.converged
    return time.perf_counter() - start, fit.trace["posterior"].attrs["compile_time"]


def theirs():
    import nutpie  # noqa: F401
    import pymc  # noqa: F401

    twin, start = twin_of("traffic"), time.perf_counter()
    runs = run_nutpie(twin, "diag", 1)
    compiling, found = time.perf_counter() - start, measure(*next(runs))
    return compiling + found["warmup"] + 1000 / found["rate"], compiling


def alone(side):
    with tempfile.TemporaryDirectory() as empty:
        kept = {k: v for k, v in clean_environment().items() if "_CACHE_" not in k}
        caches = {
            "PYTENSOR_FLAGS": f"base_compiledir={empty}",
            "NUMBA_CACHE_DIR": empty,
        }
        command = [sys.executable, "-W", "ignore", "-m", __spec__.name, side]
        output = subprocess.check_output(command, env=kept | caches)
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps({"ours": ours, "theirs": theirs}[sys.argv[1]]()))
elif __name__ == "__main__":
    own, peer = alone("ours"), alone("theirs")
    cells = (f"{whole:.1f} s ({compiling:.1f} s)" for whole, compiling in (own, peer))
    print(f"| {' | '.join(cells)} | {own[0] / peer[0]:.2f} |")
