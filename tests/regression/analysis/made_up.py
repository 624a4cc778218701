"""Fits whose draws are made up, so that they cost no sampling, and a slow twin."""

import functools
import itertools
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

import foliax
from foliax.inference import Result, diagnose
from foliax.inference._driver import Record

FORMULA = (
    "y ~ scale(x) + kind + bs(z, df=4) + offset(log(exposure)) + (1 + x | g) + (1 | h)"
)


def table(rows=60, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": random.poisson(3, rows),
            "x": random.normal(1, 2, rows),
            "z": random.uniform(0, 5, rows),
            "kind": np.resize(["a", "b", "c"], rows),
            "exposure": random.uniform(0.5, 2, rows),
            "g": np.resize(["p", "q", "r", "s", "t"], rows),
            "h": np.arange(rows) % 7,
            "time": 2000 + np.arange(rows) % 11,
            "w": random.uniform(0.2, 2, rows),
            "trials": random.integers(12, 20, rows),
            "grade": pd.Categorical.from_codes(
                np.arange(rows) // 2 % 3, ["low", "mid", "high"], ordered=True
            ),
        }
    )


def made_up(formula, data=None, shape=(4, 50), fixed=None, **options):
    """`fixed` gives some variables one value in every draw."""
    model = foliax.Model(formula, table() if data is None else data, **options)
    random, parts = np.random.default_rng(1), []
    for variable in itertools.chain(*model._stated.regression.variables()):
        name = variable.name
        values = random.normal(0, 0.05, (*shape, variable.size))
        values += random.uniform(-0.3, 0.3, variable.size)
        if name.endswith(("sigma", "alpha", "nu", "kappa", "psi", "_rho", "_scale")):
            values = 0.5 * np.exp(values)
        if name.endswith("threshold"):
            values += np.arange(variable.size)
        if name in (fixed or {}):
            values[:] = fixed[name]
        parts.append(values)
    values, zeros = np.concatenate(parts, axis=2), np.zeros((*shape, 1))
    info = SimpleNamespace(acceptance=zeros, nan_densities=zeros, failed_solves=zeros)
    result = Result(Record(values, None, info), diagnose(values), {"seed": 0})
    with (
        mock.patch("foliax.inference.run", return_value=result),
        warnings.catch_warnings(action="ignore", category=foliax.ConvergenceWarning),
    ):
        return model.fit()


@functools.cache
def counts():
    return made_up(FORMULA, family="poisson", weights="w")


def twin(fit, data, groups=True):
    """The linear predictor of `FORMULA`, one row at a time, by the trace's labels."""
    trace = {
        name: each.values for name, each in fit.trace["posterior"].variables.items()
    }
    x, z, found = table().x.to_numpy(), table().z.to_numpy(), []
    spline = BSpline([*[z.min()] * 4, np.median(z), *[z.max()] * 4], np.eye(5), 3)

    def effect(name, axis, level):
        return trace[name][..., list(trace[axis]).index(str(level))]

    for row in data.itertuples():
        eta = trace["Intercept"] + np.log(row.exposure)
        eta += trace["scale(x)"] * (row.x - x.mean()) / x.std()
        eta += trace["bs(z, df=4)"] @ spline(row.z)[1:]
        if row.kind != "a":
            eta += effect("kind", "kind_dim", row.kind)
        if groups:
            eta += effect("1|g", "g__factor_dim", row.g)
            eta += effect("x|g", "g__factor_dim", row.g) * row.x
            eta += effect("1|h", "h__factor_dim", row.h)
        found.append(eta)
    return np.stack(found, axis=-1)
