"""The whole call to an ESS of 1,000, with compiling and warm-up, beside NUTS.

    python -m benchmarks.models.whole kidiq geyser

Each call has a process of its own. The clock starts once the libraries are imported and
the model is stated. foliax has its defaults, and NumPyro's form of the model. The peers
have a chain on each core, a short warm-up, the adaptation that suits the model, and as
few draws as hindsight shows to be enough. PyTensor's cache has seen other models.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial

import numpy as np

from benchmarks.models import further
from benchmarks.models.problems import TITLES, TWO_FORMS
from benchmarks.regression.rate import clean_environment
from tests.interop import posteriordb

CORES = len(os.sched_getaffinity(0))
PEERS = {
    "nutpie-jax": "nutpie, JAX",
    "numpyro": "NumPyro",
    "nutpie-numba": "nutpie, Numba",
}
WARM_UP, FIRST_DRAWS, TRIES = 400, 1600, 3
"""nutpie's default warm-up, and the draws of all chains in a peer's first try."""
LIMIT = 60  # seconds


def stated(name, library):
    """The model, and for NumPyro its data."""
    if name in further.FURTHER:
        data = further.load(name)
        if library == "pymc":
            return further.in_pymc(name, **data)
        return further.in_numpyro(name), data
    data = posteriordb.load(name)[0]
    if library == "pymc":
        from tests.interop import in_pymc

        return in_pymc.build(name, **data)
    return posteriordb.NUMPYRO[name], data


def by_foliax(name, library):
    from foliax import sample

    if library == "pymc":
        call = partial(sample, stated(name, library), progress=False)
    else:
        model, data = stated(name, library)
        call = partial(sample, model, kwargs=data, progress=False)
    return lambda draws: call()["posterior"].data_vars


def by_numpyro(name, _):
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(CORES)
    numpyro.enable_x64()
    model, data = stated(name, "numpyro")

    def call(draws):
        kernel = NUTS(model, dense_mass=name not in TWO_FORMS)
        options = {"num_warmup": WARM_UP, "num_chains": CORES, "progress_bar": False}
        chains = MCMC(kernel, num_samples=draws, **options)
        chains.run(jax.random.key(0), **data)
        return jax.device_get(chains.get_samples(group_by_chain=True))

    return call


def by_nutpie(name, backend):
    import nutpie

    options = {"backend": backend}
    if backend == "jax":
        import jax  # noqa: F401

        options["gradient_backend"] = "jax"
    else:
        import numba  # noqa: F401
    model = stated(name, "pymc")

    def call(draws):
        posterior = nutpie.sample(
            nutpie.compile_pymc_model(model, **options),
            draws=draws,
            tune=WARM_UP,
            chains=CORES,
            seed=0,
            adaptation="diag" if name in TWO_FORMS else "low_rank",
            save_warmup=False,
            progress_bar=False,
        )["posterior"]
        return {each.name: posterior[each.name] for each in model.free_RVs}

    return call


def one(name, sampler, draws, limit):
    """Print the wall's and the processor's seconds and the least ESS, unless late."""
    library, _, kind = sampler.partition("-")
    call = {"foliax": by_foliax, "numpyro": by_numpyro, "nutpie": by_nutpie}[library](
        name, kind
    )
    late = threading.Timer(limit, os._exit, [0])
    late.start()
    began = time.perf_counter(), time.process_time()
    try:
        arrays = [np.asarray(each) for each in call(draws // CORES).values()]
    finally:
        late.cancel()
    seconds = time.perf_counter() - began[0], time.process_time() - began[1]
    from arviz_stats.base import array_stats

    values = np.dstack([a.reshape(*a.shape[:2], -1) for a in arrays]).transpose(2, 0, 1)
    tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95))
    print(json.dumps([*seconds, min(array_stats.ess(values).min(), tail.min())]))


def seconds(name, sampler, environment, limit=LIMIT):
    """Of the first try that is enough, or of the last. Infinite beyond the limit."""
    draws = FIRST_DRAWS
    for _ in range(1 if sampler.startswith("foliax") else TRIES):
        options = ["--by", sampler, "--draws", str(draws), "--limit", str(limit)]
        command = [sys.executable, "-Wignore", "-m", __spec__.name, name, *options]
        if not (output := subprocess.check_output(command, env=environment).strip()):
            return np.inf, 0
        taken, _, ess = json.loads(output.splitlines()[-1])
        if ess >= 1000:
            break
        if sampler == "nutpie-numba":  # Another try would find its code in the cache.
            break
        draws = int(draws * min(1100 / ess, 20))
    return taken, ess


def compare(names, form, limit):
    """A peer is stopped once it is slower than an earlier one."""
    with tempfile.TemporaryDirectory() as folder:
        environment = clean_environment() | {
            "PYTENSOR_FLAGS": f"base_compiledir={folder}"
        }
        subprocess.run(
            [sys.executable, "-Wignore", "-c", PRIMER], env=environment, check=True
        )
        ratios = []
        for name in names:
            ours, ess = seconds(name, f"foliax-{form}", environment)
            best, peer = limit, "all stopped"
            for sampler, title in PEERS.items():
                if (taken := seconds(name, sampler, environment, best)[0]) < best:
                    best, peer = taken, title
            ratios.append(best / ours)
            title = (TITLES | further.TITLES)[name]
            cells = (
                f"{ours:.1f} s | {ess:,.0f} | {best:.1f} s, {peer} | {best / ours:.1f}×"
            )
            print(f"| {title} | {cells} |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.1f}× |")


PRIMER = """
import nutpie, pymc as pm
with pm.Model() as model:
    pm.Normal("y", pm.Normal("m", shape=3), pm.HalfNormal("s"), observed=[1.0, 2, 4])
nutpie.compile_pymc_model(model)
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=TITLES | further.TITLES)
    parser.add_argument(
        "--form",
        choices=["numpyro", "pymc"],
        default="numpyro",
        help="of foliax's model",
    )
    parser.add_argument("--by", help="run only this, such as foliax-pymc or nutpie-jax")
    parser.add_argument("--draws", type=int, default=FIRST_DRAWS)
    parser.add_argument("--limit", type=float, default=LIMIT, help="in seconds")
    given = parser.parse_args()
    if given.by:
        one(given.names[0], given.by, given.draws, given.limit)
    else:
        compare(given.names, given.form, given.limit)
