"""Maximal random slopes: the whole wait and peak memory, beside NumPyro.

    python -m benchmarks.regression.slopes

In a 2 × 2 × 2 Latin square, 48 subjects see 32 items, and all 8 columns vary by both.
Each fit is a whole process with no compile cache. foliax has its default settings, and
its ESS is the least of all 721 parameters. NumPyro has the same priors, non-centred
effects, and four chains, as many at a time as there are cores. Its ESS is the least of
the coefficients and sds alone. The last two cells scale NumPyro's sampling to
foliax's ESS and to 1,000, and compare that wait with foliax's whole run.
"""

import json
import os
import resource
import subprocess
import sys
import time

import numpy as np

FORMULA = "y ~ a * b * c + (a * b * c | subject) + (a * b * c | item)"
CHAINS, WARM_UP, DRAWS, GOAL = 4, 400, 1000, 1000


def simulate():
    """The data, and the 8 columns. Three of the interactions do not vary at all."""
    random = np.random.default_rng(0)
    subject, item = np.divmod(np.arange(48 * 32), 32)
    a, b, c = (((subject + item) >> k & 1) - 0.5 for k in range(3))
    columns = np.column_stack([a**0, a, b, c, a * b, a * c, b * c, a * b * c])
    sds = np.array([1, 0.5, 0.3, 0.2, 0.1, 0, 0, 0])
    effects = (
        random.normal(size=(48, 8))[subject] + 0.6 * random.normal(size=(32, 8))[item]
    )
    y = random.normal(0.3 * a + (columns * effects) @ sds)
    return {"y": y, "a": a, "b": b, "c": c, "subject": subject, "item": item}, columns


def run_foliax(data, columns):
    import foliax

    fit = foliax.fit(FORMULA, data, seed=0, progress=False)
    end = time.time()
    assert fit.converged
    ess = fit.summary(levels=True)[["ess_bulk", "ess_tail"]].min(axis=None)
    return {"end": end, "ess": ess}


def run_numpyro(data, columns):
    import jax
    import numpyro
    from numpyro import distributions as dist
    from numpyro import sample
    from numpyro.infer import NUTS

    devices = max(n for n in (1, 2, 4) if n <= len(os.sched_getaffinity(0)))
    numpyro.set_host_device_count(devices)
    numpyro.enable_x64()
    y = data["y"]
    widths = 2.5 * y.std() / np.r_[1, columns.std(0)[1:]]

    def model():
        eta = columns @ sample("b", dist.Normal(np.r_[y.mean(), np.zeros(7)], widths))
        for name in ("subject", "item"):
            sds = sample(f"{name}_sd", dist.Exponential(1 / widths))
            root = sds[:, None] * sample(f"{name}_root", dist.LKJCholesky(8, 1.0))
            z = sample(name, dist.Normal(np.zeros((data[name].max() + 1, 8)), 1))
            eta += (columns * (z @ root.T)[data[name]]).sum(1)
        sigma = sample("sigma", dist.Exponential(1 / y.std()))
        sample("y", dist.Normal(eta, sigma), obs=y)

    # NumPyro's MCMC class compiles anew after warm-up, so its kernel is run directly.
    kernel = NUTS(model)

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, [state.z[name] for name in ("b", "subject_sd", "item_sd")]

    start = jax.pmap(lambda key: kernel.init(key, WARM_UP, None, (), {}))
    hundred = jax.pmap(lambda state: jax.lax.scan(step, state, length=100))
    chains, sampling = [], 0.0
    for keys in jax.random.split(jax.random.key(0), (CHAINS // devices, devices)):
        state, parts = start(keys), []
        for done in range(0, WARM_UP + DRAWS, 100):
            began = time.time()
            state, part = jax.block_until_ready(hundred(state))
            if done >= WARM_UP:
                parts.append(np.concatenate(part, 2))
                sampling += time.time() - began
        chains.append(np.concatenate(parts, 1))
    end = time.time()

    from foliax.inference._diagnostics import diagnose

    ess = diagnose(np.concatenate(chains)).ess.min()
    return {"end": end, "ess": ess, "sampling": sampling}


def measure(sampler):
    from benchmarks.regression.rate import clean_environment

    command = [sys.executable, "-m", "benchmarks.regression.slopes", sampler]
    environment = {k: v for k, v in clean_environment().items() if "_CACHE_" not in k}
    began = time.time()
    found = json.loads(subprocess.check_output(command, env=environment))
    found["time"] = found["end"] - began
    cells = "{time:.0f} s | {processor:.0f} s | {ess:,.0f} | {memory:.2f} GB"
    return found, cells.format(**found)


if __name__ == "__main__" and sys.argv[1:]:
    found = {"foliax": run_foliax, "numpyro": run_numpyro}[sys.argv[1]](*simulate())
    usage = resource.getrusage(resource.RUSAGE_SELF)
    processor, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(json.dumps(found | {"processor": processor, "memory": memory}))
elif __name__ == "__main__":
    (ours, first), (theirs, second) = map(measure, ("foliax", "numpyro"))
    needed = [
        theirs["time"] + theirs["sampling"] * (ess / theirs["ess"] - 1)
        for ess in (ours["ess"], GOAL)
    ]
    ratios = " | ".join(f"{each:.0f} s, {each / ours['time']:.1f}×" for each in needed)
    print(f"| foliax | {first} | | |\n| NumPyro | {second} | {ratios} |")
