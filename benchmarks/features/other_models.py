"""The features that take many fits, and the plots of other kinds of model."""

import math

import geopandas
import numpy as np
import pandas as pd
import shapely

import foliax
from benchmarks.features.in_python import QUIET, SAMPLING, drawn

REPEATS = 20


def tasks(case, data):
    return many_fits(case, data) | plots(data[case.group].nunique(), len(data))


def many_fits(case, data):
    """Each plot is of the result before it."""
    model, found = foliax.Model(case.formula, data, family=case.family), {}
    truth, each = model.fit(**SAMPLING), f"{case.response} ~ 1"
    calls = {
        "calibrate": lambda: model.calibrate(REPEATS, **QUIET),
        "power": lambda: model.power(
            f"{case.number} > 0", truth, repeats=REPEATS, **QUIET
        ),
    }
    groups = foliax.fit_each(each, data, by=case.group, family="gaussian", **QUIET)

    def kept(name):
        return lambda: found.update({name: calls[name]()}), None

    return {
        f"`calibrate`, {REPEATS} repeats": kept("calibrate"),
        "Plot of calibration": (lambda: drawn(found["calibrate"].plot()), None),
        f"`power`, {REPEATS} repeats": kept("power"),
        "Plot of power": (lambda: drawn(found["power"].plot()), None),
        "Plot of `fit_each`": (lambda: drawn(groups.plot("Intercept")), None),
    }


def plots(groups, rows):
    """On simulated data, with about as many studies, times and areas as `groups`."""
    random, side = np.random.default_rng(0), math.isqrt(groups)
    east, north = random.uniform(0, side, (2, rows))
    y = np.sin(east) + np.cos(north / 2) + random.normal(size=rows)
    data = pd.DataFrame({"y": y, "east": east, "north": north})
    data["area"] = east.astype(int) * side + north.astype(int)
    data["time"] = (east * side).astype(int)
    x, y = np.divmod(np.arange(side**2), side)
    areas = geopandas.GeoDataFrame(geometry=shapely.box(x, y, x + 1, y + 1))
    studies = data.groupby("area")["y"].agg(["mean", "sem"]).reset_index()

    def plot(kind, formula, table, **options):
        fit = foliax.fit(formula, table, **options, **SAMPLING)
        return lambda: drawn(fit.plot(kind)), None

    flow = foliax.flows.fit(points := data[["y", "east"]], max_steps=25, **QUIET)
    return {
        "Surface plot": plot("surface", "y ~ s(east, north)", data),
        "Forest plot": plot("forest", "se(mean, sem) ~ 1 + (1 | area)", studies),
        "Forecast plot": plot("forecast", "y ~ rw1(time)", data),
        "Map": plot("map", "y ~ icar(area)", data, adjacency=areas),
        "A flow's density": (lambda: drawn(foliax.plots.density(flow, points)), None),
    }
