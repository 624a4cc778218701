"""Run one sampler on one of posteriordb's models, and print what it measured as JSON.

python -m benchmarks.models.samplers garch foliax-pymc 3
"""

import json
import sys

import numpyro

import foliax
from benchmarks.models.problems import Twin
from benchmarks.regression.samplers import (
    CORES,
    long_enough,
    measure,
    run_numpyro,
    run_nutpie,
)


def run_foliax(twin, interface, runs):
    model = twin.in_pymc() if interface == "pymc" else twin

    def sample(draws, seed):
        # A split run has the compiled sweep, as any long one does.
        options = {"seed": seed, "split": "chains", "progress": False}
        posterior = foliax.sample(model, draws=draws, **options).posterior
        times = posterior.attrs
        return twin.named(posterior), times["sampling_time"], times["warmup_time"]

    return long_enough(sample, 3000, runs)


def sample_runs(name, sampler, runs):
    library, _, rest = sampler.partition("-")
    twin, kind = Twin.of(name, rest.endswith("-centred")), rest.removesuffix("-centred")
    if library == "foliax":
        return run_foliax(twin, kind, runs)
    if library == "nutpie":
        return run_nutpie(twin, kind, runs, twin.in_pymc())
    numpyro.set_host_device_count(CORES)
    return run_numpyro(twin, kind, runs)


if __name__ == "__main__":
    found = sample_runs(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    print(json.dumps([measure(*run) for run in found]))
