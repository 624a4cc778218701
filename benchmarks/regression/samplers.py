"""Run one sampler on one problem, and print what it measured as JSON.

    python -m benchmarks.regression.samplers german nutpie-low_rank 3

Each sampler uses every core, its own defaults, and enough draws to last two seconds.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro.infer import NUTS

import foliax
from benchmarks.regression.phylogenetic import Phylogenetic
from benchmarks.regression.problems import PROBLEMS, SUITES
from tests.regression.compare import draws_of
from tests.regression.twin import AUXILIARY, Twin
from tests.regression.written import Written

CORES = len(os.sched_getaffinity(0))
LEAST_SECONDS = 2
PEERS = ["nutpie-diag", "nutpie-low_rank", "numpyro-diag", "numpyro-dense"]


def long_enough(sample, draws, runs):
    """`sample(draws, seed)` gives named draws, and seconds of sampling and warm-up."""
    for seed in range(runs):
        while (found := sample(draws, seed))[1] < LEAST_SECONDS:
            draws = int(draws * min(1.25 * LEAST_SECONDS / found[1], 100))
        yield found


def run_foliax(problem, method, runs):
    model = foliax.Model(**problem)
    method = "conjugate_directions" if method == "auto" else method  # As in long runs.

    def sample(draws, seed):
        fit = model.fit(draws=draws, seed=seed, method=method, progress=False)
        times = fit.trace["posterior"].attrs
        return draws_of(fit), times["sampling_time"], times["warmup_time"]

    return long_enough(sample, 300, runs)


def run_numpyro(twin, adaptation, runs):
    numpyro.enable_x64()
    kernel = NUTS(twin, dense_mass=adaptation == "dense")
    initialise = jax.pmap(lambda key: kernel.init(key, 1000, None, (), {}))

    # NumPyro's MCMC class compiles anew for each run, so its kernel is timed directly.
    @jax.pmap
    def hundred(state):
        def step(state, _):
            return (state := kernel.sample(state, (), {})), state.z

        state, draws = jax.lax.scan(step, state, length=100)
        return state, jax.vmap(kernel.postprocess_fn((), {}))(draws)

    for seed in range(runs):
        state = initialise(jax.random.split(jax.random.key(seed), CORES))
        state, _ = jax.block_until_ready(hundred(state))
        start = time.perf_counter()
        for _ in range(9):
            state, _ = jax.block_until_ready(hundred(state))
        warmup = (time.perf_counter() - start) / 0.9
        parts, start = [], time.perf_counter()
        while len(parts) < 6 or time.perf_counter() - start < LEAST_SECONDS:
            state, part = jax.block_until_ready(hundred(state))
            parts.append(part)
        seconds = time.perf_counter() - start
        draws = jax.tree.map(lambda *each: np.concatenate(each, axis=1), *parts)
        yield twin.named(draws), seconds, warmup


def run_nutpie(twin, adaptation, runs, model=None):
    import nutpie

    write = pymc_written if isinstance(twin, Written) else pymc_model
    compiled = nutpie.compile_pymc_model(model or write(twin))

    def sample(draws, seed):
        tuned, ended = {}, {}

        def watch(chains):
            for i, chain in enumerate(chains):
                ended[i] = chain.runtime_ms
                if not chain.tuning:
                    tuned.setdefault(i, chain.runtime_ms)

        trace = nutpie.sample(
            compiled,
            draws=draws,
            chains=CORES,
            seed=seed,
            adaptation=adaptation,
            save_warmup=False,
            progress_bar=False,
            progress_callback=watch,
            progress_rate=20,
        )
        seconds = np.mean([ended[i] - tuned[i] for i in tuned]) / 1000
        found = {
            name: each.values for name, each in trace["posterior"].data_vars.items()
        }
        return twin.named(found), max(seconds, 0.02), np.mean([*tuned.values()]) / 1000

    return long_enough(sample, 600, runs)


def pymc_variable(name, kind, *arguments, **options):
    import pymc as pm

    if kind == "StudentT":  # Its scale can only be given by name.
        *arguments, options["sigma"] = arguments
    return getattr(pm, kind)(name, *arguments, **options)


def pymc_written(twin):
    import pymc as pm
    import pytensor.tensor as pt

    def sample(name, kind, *arguments, shape=()):
        start = {"initval": np.ones(shape)} if name == "gaps" else {}
        return pymc_variable(name, kind, *arguments, shape=shape, **start)

    names = [
        "exp",
        "log",
        "expm1",
        "sqrt",
        "cumsum",
        "concatenate",
        "softplus",
        "gammaln",
    ]
    ops = SimpleNamespace(
        **{name: getattr(pt, name) for name in names},
        log_ndtr=lambda z: pm.logcdf(pm.Normal.dist(), z),
        sample=sample,
        factor=lambda total: pm.Potential("total", total),
    )
    with pm.Model() as model:
        twin(ops)
    return model


def pymc_model(twin):
    import pymc as pm
    import pytensor.tensor as pt

    def scalar(name):
        prior = twin.priors[name]
        return pymc_variable(name, type(prior).__name__, *prior.arguments.values())

    with pm.Model() as model:
        kind, arguments = twin.standardised_prior()
        eta = twin.matrix @ pymc_variable("standardised", kind, *arguments)
        eta += twin.offset if twin.offset.any() else 0
        for group in twin.groups:
            sds = pt.stack([scalar(name) for name in group.sd_names])
            site, shape = (
                f"effects {group.names[0]}",
                (len(group.levels), len(group.names)),
            )
            if group.correlated:  # Two columns under LKJ(1): a uniform correlation.
                assert shape[1] == 2
                r = pm.Uniform(f"r {group.factor}", -1, 1)
                root = pt.stacklists([[1.0, 0.0], [r, pt.sqrt(1 - r**2)]])
                root = sds[:, None] * pm.Deterministic(f"root {group.names[0]}", root)
            if twin.centred and group.correlated:
                effects = pm.MvNormal(site, np.zeros(2), chol=root, shape=shape)
            elif twin.centred:
                effects = pm.Normal(site, 0, sds, shape=shape)
            else:
                z = pm.Normal(f"z {group.names[0]}", shape=shape)
                effects = pm.Deterministic(
                    site, z @ root.T if group.correlated else z * sds
                )
            for j, column in enumerate(group.matrix.T):
                term = effects[:, j][group.index]
                eta += term if np.all(column == 1) else term * column
        first, *second = [*map(scalar, AUXILIARY.get(twin.family, [])), None]
        match twin.family:
            case "bernoulli" | "binomial":
                pm.Potential("y", twin.y * eta - twin.trials * pt.softplus(eta))
            case "poisson":
                pm.Poisson("y", pt.exp(eta), observed=twin.y)
            case "gaussian":
                pm.Normal("y", eta, first, observed=twin.y)
            case "t":
                pm.StudentT("y", second[0], mu=eta, sigma=first, observed=twin.y)
            case "negativebinomial":
                pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=first, observed=twin.y)
            case "gamma":
                pm.Gamma("y", first, first * pt.exp(-eta), observed=twin.y)
            case "beta":
                mean = pt.sigmoid(eta)
                pm.Beta("y", mean * first, (1 - mean) * first, observed=twin.y)
    return model


def twin_of(name, centred=False):
    if PROBLEMS[name] in SUITES["related"]:
        return Phylogenetic(centred, **PROBLEMS[name]())
    if PROBLEMS[name] in SUITES["families"] + SUITES["fields"]:
        return Written(**PROBLEMS[name]())
    return Twin(**PROBLEMS[name](), centred=centred)


def sample_runs(name, sampler, runs):
    library, _, rest = sampler.partition("-")
    if library == "foliax":
        return run_foliax(PROBLEMS[name](), rest or "auto", runs)
    numpyro.set_host_device_count(CORES)  # Before the twin starts JAX.
    twin = twin_of(name, rest.endswith("-centred"))
    run = {"numpyro": run_numpyro, "nutpie": run_nutpie}[library]
    return run(twin, rest.removesuffix("-centred"), runs)


def measure(named, seconds, warmup):
    draws = np.stack(list(named.values()))
    with ThreadPoolExecutor() as pool:
        bulk = pool.submit(array_stats.ess, draws)
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        ess = np.minimum(bulk.result(), tail)
    moments = zip(draws.mean((1, 2)), draws.std((1, 2)), ess, strict=True)
    return {
        "rate": ess.min() / seconds,
        "warmup": warmup,
        "ess_per_draw": ess.min() / draws[0].size,
        "moments": dict(zip(named, moments, strict=True)),
    }


if __name__ == "__main__":
    found = sample_runs(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    print(json.dumps([measure(*run) for run in found]))
