"""Each subcommand of `foliax` as a process, beside a script that uses Bambi."""

import subprocess
import sys

from benchmarks.regression.rate import clean_environment

IMPORTS = """
import os, sys, arviz_stats, xarray
formula, family, data, saved, label = sys.argv[1:]
"""
MODEL = """
import bambi, pandas
table = pandas.read_csv(data)
model = bambi.Model(formula, table, family=family)
"""
FIT = """
cores = len(os.sched_getaffinity(0))
trace = model.fit(chains=cores, inference_method="nutpie", progressbar=False)
print(arviz_stats.summary(trace))
trace.to_netcdf(saved + ".new", engine="h5netcdf")
"""
LOAD = """
trace = xarray.load_datatree(saved)
"""
SUMMARY = """
print(arviz_stats.summary(trace))
"""
PREDICT = """
model.build()
model.predict(trace, data=table)
mu, over = trace["posterior"]["mu"], ("chain", "draw")
low, high = mu.quantile([0.025, 0.975], over)
print(table.assign(mean=mu.mean(over), sd=mu.std(over), low=low, high=high).to_csv())
"""
MEANS = """
model.build()
print(bambi.interpret.predictions(model, trace, label))
"""
AVERAGE = """
model.build()
print(bambi.interpret.predictions(model, trace, average_by=label))
"""
NOT_CONVERGED = 3
"""The status of a command on the saved draws, which are too few."""


def tasks(case, data, folder, limit):
    """A task that outlasts `limit` seconds raises `subprocess.TimeoutExpired`."""
    table, saved, new = (folder / name for name in ("data.csv", "ours.nc", "new.nc"))
    data.to_csv(table, index=False)
    environment = clean_environment() | {
        "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
        "NUMBA_CACHE_DIR": f"{folder}/numba",
        "XDG_CACHE_HOME": str(folder),
    }
    options = {"env": environment, "timeout": limit, "text": True}

    def process(*arguments, statuses=(0,)):
        def run():
            command = [sys.executable, "-W", "ignore", *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, **options)
            if done.returncode not in statuses:
                raise RuntimeError(done.stderr)

        return run

    def ours(*arguments):
        return process("-m", "foliax", *arguments, statuses=(0, NOT_CONVERGED))

    def theirs(*parts):
        given = case.formula, case.family, table, folder / "theirs.nc", case.label
        return process("-c", "".join([IMPORTS, *parts]), *given)

    fit = "fit", case.formula, table, "--family", case.family, "-o", new, "--seed", 0
    return {
        "`foliax fit`": (process("-m", "foliax", *fit), theirs(MODEL, FIT)),
        "`foliax summary`": (ours("summary", saved), theirs(LOAD, SUMMARY)),
        "`foliax predict`": (
            ours("predict", saved, table),
            theirs(MODEL, LOAD, PREDICT),
        ),
        "`foliax means`": (
            ours("means", saved, case.label),
            theirs(MODEL, LOAD, MEANS),
        ),
        "`foliax average`": (
            ours("average", saved, table, "--by", case.label),
            theirs(MODEL, LOAD, AVERAGE),
        ),
        "`foliax table`": (ours("table", saved, new), None),
        "`foliax pool`": (ours("pool", saved, new), None),
        "`foliax demo`": (ours("demo"), None),
    }
