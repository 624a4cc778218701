"""Fits whose draws are made up, so that they cost no sampling, and a slow twin."""

import functools
import itertools
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd

import foliax
from foliax.inference import Result, diagnose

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
    for variable in itertools.chain(*model._statement.variables()):
        name = variable.name
        values = random.normal(0, 0.05, (*shape, variable.size))
        values += random.uniform(-0.3, 0.3, variable.size)
        if name.endswith(("sigma", "alpha", "nu", "kappa", "psi", "_rho")):
            values = 0.5 * np.exp(values)
        if name == "threshold":
            values += np.arange(variable.size)
        if name in (fixed or {}):
            values[:] = fixed[name]
        parts.append(values)
    values, zeros = np.concatenate(parts, axis=2), np.zeros((*shape, 1))
    info = SimpleNamespace(acceptance=zeros, nan_densities=zeros, failed_solves=zeros)
    result = Result((values, None, info), diagnose(values), {"seed": 0})
    with (
        mock.patch("foliax.regression._model.sample_with", return_value=result),
        warnings.catch_warnings(action="ignore", category=foliax.ConvergenceWarning),
    ):
        return model.fit()


@functools.cache
def counts():
    return made_up(FORMULA, family="poisson", weights="w")


def twin(fit, data, groups=True):
    """The linear predictor of `FORMULA`, one row at a time, by the trace's labels."""
    from scipy.interpolate import BSpline

    draws, fitted, found = fit.trace["posterior"], table(), []
    ends = [fitted.z.min()] * 4, [fitted.z.max()] * 4
    knots = [*ends[0], fitted.z.median(), *ends[1]]
    for row in data.itertuples():
        standard = (row.x - fitted.x.mean()) / fitted.x.std(ddof=0)
        eta = draws["Intercept"] + draws["scale(x)"] * standard + np.log(row.exposure)
        if row.kind != "a":
            eta = eta + draws["kind"].sel(kind_dim=row.kind, drop=True)
        basis = BSpline(knots, np.eye(5), 3)(row.z)[1:]
        eta = eta + draws["bs(z, df=4)"].values @ basis
        if groups:
            own = draws.to_dataset().sel(
                g__factor_dim=row.g, h__factor_dim=str(row.h), drop=True
            )
            eta = eta + own["1|g"] + own["x|g"] * row.x + own["1|h"]
        found.append(eta.values)
    return np.stack(found, axis=-1)
