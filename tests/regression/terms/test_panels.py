"""A series for each group, and space by time: their inputs and their forecasts."""

import numpy as np
import pandas as pd
import pytest

from foliax.errors import InputError
from foliax.regression.design import build_design
from tests.regression.analysis.made_up import made_up
from tests.regression.design.helpers import again
from tests.regression.terms.twins import covariances

EDGES = np.array([(0, 1), (1, 2), (0, 2), (2, 3), (4, 5)])
"""Two components, and area 6 is an island."""
TIMES, AREAS = 4, 7
SD, RHO, SHARE = 0.7, 0.6, 0.8


def cells(times, members=range(AREAS)):
    grid = pd.MultiIndex.from_product([times, members], names=["t", "g"])
    return grid.to_frame(index=False).assign(y=np.arange(len(grid)) % 5)


def fit_of(term):
    values = {"sigma": SD, "rho": RHO if "ar1" in term else SHARE}
    values |= {"time_rho": RHO, "area_rho": SHARE}
    return made_up(
        f"y ~ 0 + {term}",
        cells(range(TIMES)),
        shape=(4, 2000),
        fixed={f"{term}_{name}": value for name, value in values.items()}
        | {"rw2(t)_slope": 0, "1|g_sigma": 0, "t|g_sigma": 0},
        adjacency=None if "by=" in term else EDGES,
    )


def assert_covariance(draws, right):
    """Within five standard errors. The mean is 0."""
    draws = draws.reshape(-1, len(right))
    error = np.sqrt(2 * np.outer(right.diagonal(), right.diagonal()) / len(draws))
    assert np.all(np.abs(draws.T @ draws / len(draws) - right) < 5 * error)


@pytest.mark.parametrize(
    ("term", "space", "time"),
    [
        ("bym2(g):ar1(t)", "bym2", "ar1"),
        ("rw1(t):icar(g)", "icar", "rw1"),
        ("car(g):rw2(t)", "car", "rw2"),
        ("ar1(t, by=g)", None, "ar1"),
    ],
)
def test_the_future_has_the_innovations_of_the_prior(term, space, time):
    fit = fit_of(term)
    ahead = fit.predict(cells(range(TIMES - 2, TIMES + 2)), "link", seed=0).values
    b = np.moveaxis(ahead.reshape(4, -1, 4, AREAS), 2, 0)
    np.testing.assert_allclose(b[1], fit.trace["posterior"][term][:, :, -1])
    steps = {
        "rw1": b[2:] - b[1:-1],
        "rw2": np.diff(b, 2, 0),
        "ar1": (b[2:] - RHO * b[1:-1]) / np.sqrt(1 - RHO**2),
    }[time]
    right = sum(covariances(space, EDGES, AREAS, SHARE)) if space else np.eye(AREAS)
    assert_covariance(np.concatenate(steps, axis=2), np.kron(np.eye(2), SD**2 * right))


@pytest.mark.parametrize("kind", ["rw1", "rw2", "ar1"])
def test_new_groups_get_independent_series_from_the_prior(kind):
    fit = fit_of(f"{kind}(t, by=g)")
    found = fit.predict(cells(range(TIMES), [70, 71]), "link", seed=0).values
    path = np.add.outer(range(TIMES - 1), [0, 1])
    (right,) = covariances(kind, path, TIMES, RHO)
    assert_covariance(found, np.kron(SD**2 * right, np.eye(2)))


@pytest.mark.parametrize(
    ("right", "added"),
    [
        ("rw1(t, by=g)", [["1"]]),
        ("rw1(t, by=g) + rw2(t, by=g)", [["1", "t"]]),
        ("C(g) + rw1(t, by=g)", []),
        ("C(g) * t + rw2(t, by=g)", []),
        ("C(g) + rw2(t, by=g)", [["center(t)"]]),
        ("C(g):t + rw1(t, by=g)", [["1"]]),
        ("g + rw1(t, by=g)", [["1"]]),
        ("(0 + t | g) + rw2(t, by=g)", [["t"], ["1"]]),
        ("(1 | g) + rw2(t, by=g)", [["1"], ["center(t)"]]),
        ("ar1(t, by=g)", []),
    ],
)
def test_groups_whose_walks_sum_to_zero_get_levels(right, added):
    design = build_design(f"y ~ {right}", cells(range(4)))
    assert [[t.name for t in each.terms] for each in design.groups] == added
    new = again(design, cells([9]), groups=False)
    assert len(new.groups) == len(added) - right.count("|")


def test_times_that_leave_the_groups_no_trends_are_refused():
    data = cells(range(4)).astype({"t": pd.CategoricalDtype(range(4), ordered=True)})
    with pytest.raises(InputError, match="own trend"):
        build_design("y ~ rw2(t, by=g)", data)


def test_a_star_gives_both_main_effects_and_the_interaction():
    design = build_design("y ~ bym2(g) * rw2(t)", cells(range(4)), adjacency=EDGES)
    assert [f.name for f in design.fields] == ["bym2(g)", "rw2(t)", "bym2(g):rw2(t)"]
    assert design.matrix.shape[1] == 2  # One slope serves both.


@pytest.mark.parametrize(
    ("term", "times", "message"),
    [
        ("icar(g):rw1(t, by=g)", [0, 1], "takes no by="),
        ("icar(g, by=t)", [0, 1], r"write icar\(area\):ar1\(t\)"),
        ("icar(g):bym2(g)", [0, 1], "cannot be in an interaction"),
        ("icar(g):rw1(t):y", [0, 1], "cannot be in an interaction"),
        ("icar(g) + rw1(t, g)", [0, 1], "too many positional"),
        ("icar(g):rw1(t)", [0, 1, 1000], "1,001 times, and the limit is 1,000"),
        ("icar(g) + ar1(t, by=g)", [0, 1, 30_000], "limit is 200,000"),
        ("icar(g) + rw2(t)", [0, 1, 10_000], "limit is 10,000"),
    ],
)
def test_what_has_no_meaning_or_is_too_large_is_refused(term, times, message):
    with pytest.raises(InputError, match=message):
        build_design(f"y ~ {term}", cells(times), adjacency=EDGES)


def test_a_group_s_walk_and_its_level_count_together_or_not_at_all():
    data = cells(range(TIMES))
    fit = made_up("y ~ rw1(t, by=g)", data)
    without = fit.predict(data, include_group_specific=False).values
    assert np.ptp(without, axis=2).max() == 0
    curves = fit.conditional_effects(["t", "g"])["mean"].to_numpy()
    np.testing.assert_allclose(curves, fit.predict_summary(data)["mean"])
