"""One of several processes that each hold a share of the rows. It checks as it goes.

python -m tests.regression.shares JOB COORDINATOR PROCESSES PROCESS SUMMARY.csv
"""

import sys
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import foliax
from foliax._devices import Team
from foliax.errors import InputError
from foliax.priors import Flat, Horseshoe, Normal
from foliax.regression import _stated
from foliax.regression._refine import refined
from foliax.regression.analysis import Kept
from foliax.regression.data import ALONE
from foliax.regression.posterior._target import Posterior
from foliax.regression.terms import _process
from tests.regression import traps
from tests.regression.kinds import model_of
from tests.regression.posterior.test_density import gaps, plain_problem, plain_targets
from tests.regression.simulate import MAP, ROWS, problem_of, relatedness, table

STATED = [
    ("y ~ x * kind + scale(z) + offset(exposure) + (1 + x | few:kind)", "gaussian"),
    ("y ~ C(many) + C(label) + grade + (1 | row)", "bernoulli"),
    ("y ~ poly(x, 2) + bs(z, df=4) + s(exposure) + rw1(many)", "negativebinomial"),
    ("y ~ x + offset(log(exposure)) + (1 + late | parent)", "poisson"),
    ("censored(y, status) ~ x; sigma ~ z + offset(x)", "t"),
    ("y ~ late", "cumulative"),
]
DENSE = [
    ("y ~ x + kind + (1 | child) + (1 + x | parent)", "poisson", {"weights": "weight"}),
    ("y ~ kind + (1 | few)", "gaussian", {}),
    ("y ~ x + (1 | many)", "bernoulli", {}),
    ("y ~ 0 + kind + x", "negativebinomial", {}),
    ("y ~ x + z + trials", "poisson", {"priors": {"coefficients": Horseshoe()}}),
    ("y ~ x + bym2(parent) + s(z, k=5)", "poisson", {"adjacency": MAP}),
    ("truncated(censored(y, status), 0.0001) ~ x", "weibull", {}),
    ("y ~ kind; psi ~ few", "zero_inflated_poisson", {}),
    ("y ~ x", "cumulative", {}),
    ("y ~ x + (1 | few)", "categorical", {}),
    ("y ~ x + (1 | gr(many, cov=A))", "poisson", {"matrices": {"A": relatedness()}}),
    ("y ~ (1 | mm(few, many)) + (1 | gr(many, by=I(many > 9)))", "poisson", {}),
    (
        "y ~ (1 | p | gr(many, dist='t')); sigma ~ (1 | p | gr(many, dist='t'))",
        "gaussian",
        {},
    ),
]
OTHERS = [
    *("smooths by", "surfaces", "gp", "fields", "space by time", "R2D2", "monotonic"),
    *("cox", "quantile", "thresholds", "shifted", "nonlinear", "responses"),
]
"""Of `KINDS`, those that `DENSE` lacks."""
REFUSED = {
    "missing": r"With mi\(\) or me\(\), processes cannot share",
    "residuals": "needs all rows in one process",
}


def assert_same_priors(model, whole):
    assert list(model.priors) == list(whole.priors)
    assert model._stated.regression.variables() == whole._stated.regression.variables()
    for name, prior in whole.priors.items():
        found = model.priors[name].arguments
        assert found == pytest.approx(prior.arguments, rel=1e-5), (model.formula, name)


def check_statements(share):
    """Levels, centres, knots and default priors are those of the whole table."""
    for formula, family in STATED:
        data = table(family).assign(late=lambda d: 2000 + d.row / 9)
        data["label"] = [f"level {(ROWS - i) // 25}" for i in data.row]
        grades = np.array(["low", "middle", "high"])
        data["grade"] = grades[data.row // 50]
        data["grade"] = data.grade.astype("category").cat.set_categories(grades, True)
        options = {"family": family, "weights": "weight"}
        whole = foliax.Model(formula, data, **options)
        model = foliax.Model(formula, data[share], split="rows", **options)
        assert_same_priors(model, whole)
        assert f"Rows:    {ROWS}" in str(model)

    data = table("gaussian").assign(y=lambda d: np.sin(d.row / 3) + d.x / 5)
    formula = "y ~ s(row) + z + (1 | few); sigma ~ s(x)"
    whole = foliax.Model(formula, data)._stated.recipe.learned
    learned = foliax.Model(formula, data[share], split="rows")._stated.recipe.learned
    assert len(whole["s(row)"]["knots"]) > 20
    assert all(learned[s]["knots"] == whole[s]["knots"] for s in ("s(row)", "s(x)"))


def check_sampled_priors(process):
    """Those that rest on a sample of the rows, where the shares differ in size and in
    kind."""
    random = np.random.default_rng(0)
    x = np.sort(random.gamma(3, 0.5, 3000))
    data = pd.DataFrame({"x": x, "y": random.gamma(30, np.exp(-x / 2) / 15)})
    own = data[300:] if process else data[:300]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foliax.regression.model._location.MAX_ROWS", 500)
        for formula, options in [
            (["y ~ top * exp(rate * x)", "top ~ 1", "rate ~ 1"], {}),
            ("y ~ x", {"family": "gamma", "link": "inverse"}),
        ]:
            model = foliax.Model(formula, own, split="rows", **options)
            assert_same_priors(model, foliax.Model(formula, data, **options))


def check_refusals(share, process):
    """What is wrong in one process is said in all, and they can then go on."""
    data = table("poisson")[share]

    def refused(match, formula="y ~ x", rows=data, **options):
        with pytest.raises(InputError, match=match):
            foliax.Model(formula, rows, split="rows", **{"family": "poisson"} | options)

    refused("Missing values", rows=data.assign(x=data.x.mask(data.row == ROWS - 1)))
    refused("whole numbers", rows=data.assign(y=data.y - 99 * (data.row == 0)))
    refused("0 and 1 have the same rows", rows=table("poisson"))
    refused("no rows", rows=data[: 10 * process])
    refused("Unknown column", rows=data.drop(columns="x") if process else data)
    refused("differ in the type of 'x'", rows=data.astype({"x": [float, str][process]}))
    refused("differ in their formula", ["y ~ x", "y ~ z"][process])
    refused("differ in their family", family=["poisson", "negativebinomial"][process])
    refused("across processes", priors={"x": Flat()})
    refused("within each level", "few ~ x + (1 | few)", family="gaussian")
    # Constant within each process's part of a level is not constant.
    foliax.Model("y ~ 1 + (1 | few)", data.assign(y=process), split="rows")
    with pytest.raises(InputError, match="each process has its own rows"):
        foliax.Model("y ~ x", data).fit(split="rows")
    with pytest.raises(InputError, match="its own rows"):
        foliax.Model("y ~ x", data, split="rows").fit(split="chains")


def check_densities(share, cases):
    """The density is exact, and its approximation is that of the whole table."""

    def built(rows, split):
        model = foliax.Model(formula, rows, family=family, split=split, **options)
        return plain_problem(model, split)

    def centre(problem):
        own = problem.target.prior.maps[0]
        return np.vstack([own.reference, own.coefficients.reference])

    for formula, family, options in cases:
        with jax.enable_x64():
            own, whole = built(table(family)[share], "rows"), built(table(family), None)
            found = gaps(
                formula, family, None, True, share, own, split="rows", **options
            )
            centres = centre(own), centre(whole)
        assert np.ptp(found) < 1e-5, formula
        np.testing.assert_allclose(*centres, atol=1e-3, err_msg=formula)


def check_modes(process):
    """The processes find the modes and the switches of the whole table."""

    def shape(rows, split):
        model = foliax.Model(formula, rows, split=split, **options)
        with jax.enable_x64():
            problem = problem_of(model, split=split)
        return problem.dimension, len(problem.modes), problem.switches

    for kind, number in (("torn_groups", 2), ("instruments", 1), ("meta_analysis", 0)):
        formula, data, _, options = traps.KINDS[kind](np.random.default_rng(number))
        own = {name: np.split(each, [13])[process] for name, each in data.items()}
        assert shape(own, "rows") == shape(data, None), kind


def in_numpy(model, split):
    """Each mode's target and its dimension. It holds the tiles of this process's
    devices, and compiles nothing."""

    def own(a):
        return np.concatenate([each.data for each in a.addressable_shards])

    def local(rows):
        tiles = jax.tree.map(own, rows.tiles) if rows.mesh else rows.tiles
        return replace(rows, tiles=tiles, gradient_tiles=None, mesh=None)

    for target, size, _ in plain_targets(plain_problem(model, split)):
        likelihoods = tuple(map(local, target.likelihoods))
        yield jax.device_get(Posterior(target.prior, None, likelihoods)), size


def draw_at(target, position, step=1e-6):
    """The parameters, and their Jacobian."""
    moves = step * np.eye(len(position), len(position) + 1, 1)
    draws = np.asarray(target.prior.place(position[:, None] + moves)[2])
    return draws[:, 0], (draws[:, 1:] - draws[:, :1]) / step


def density_at(target, position, across=ALONE):
    (given, total), _ = target._without_rows(target.prior, position[:, None])
    rows = sum(e.kernel(*a) for e, a in zip(target.likelihoods, given, strict=True))
    return float((total + across.total(rows))[0])


def density_of(target, draw, jacobian, position):
    """In other coordinates, in which the `draw` has that `jacobian` and `position`.
    Newton's method finds it in the target's. If it need not move, the coordinates are
    the same, and may then hold more than a draw shows."""
    for step in range(30):
        found, own = draw_at(target, position)
        if np.allclose(found, draw, 1e-7, 1e-7):
            ratios = np.linalg.svdvals(jacobian) / np.linalg.svdvals(own) if step else 1
            return density_at(target, position) + np.log(ratios).sum()
        position = position + np.linalg.lstsq(own, draw - found)[0]
    raise AssertionError("No position has these parameters.")


def lopsided(data):
    """Process 0 has a few rows, without most levels, and without an event."""
    first = (data.kind == "b") & (data.trials <= 2)
    return first != bool(jax.process_index())


def check_kind(kind):
    """The parameters have the priors and the posterior density that the whole table
    gives them, or else the model is refused. Coordinates may differ: rounding alone can
    turn an eigenbasis."""
    shared = jax.process_count() > 1
    share = lopsided if shared else slice(None)
    if shared and kind in REFUSED:
        with pytest.raises(InputError, match=REFUSED[kind]):
            model_of(kind, share, split="rows")
        return
    model, whole = model_of(kind, share, split="rows"), model_of(kind)
    assert_same_priors(model, whole)
    with jax.enable_x64():
        modes, judge = list(in_numpy(model, "rows")), jax.process_index() == 0
        rights = in_numpy(whole, None) if judge else modes
        for (target, size), (right, _) in zip(modes, rights, strict=True):
            found = []
            for position in 0.5 * np.random.default_rng(0).normal(size=(3, size)):
                density = density_at(target, position, model._stated.regression.across)
                Team("rows").agree(density, there := draw_at(target, position))
                if judge:
                    found.append(density - density_of(right, *there, position))
            assert np.ptp(found or 0) < 1e-3, (kind, found)


def check_more_knots():
    """After a fit, a Gaussian process gains the knots that it would with all rows."""
    data = table("gaussian").assign(y=lambda d: np.sin(3 * d.x) + d.y / 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_process, "MIN_KNOTS", 6)
        patch.setattr(_process, "KNOTS_A_COLUMN", {1.5: 0})
        patch.setattr(_stated, "refined", lambda *_: None)
        formula = "y ~ gp(x, kernel='matern32') + (1 | kind)"
        fit = foliax.fit(formula, data, seed=0, progress=False)
    own = lopsided(data).to_numpy()
    rows = Kept(fit._rows.table[own], fit._rows.weights[own])
    found, right = refined(replace(fit, _rows=rows), "rows"), refined(fit, None)
    for name, state in right[0].learned.items():
        if "knots" in state:
            knots = found[0].learned[name]["knots"]
            assert len(knots) > len(fit._recipe.learned[name]["knots"])
            np.testing.assert_allclose(knots, state["knots"])
    assert found[1].variables() == right[1].variables()
    assert found[1].row_count == ROWS


def check_fit(share, shared, path):
    data = table("bernoulli")[share]
    fit = foliax.fit("y ~ x + kind", data, family="bernoulli", seed=1, split="rows")
    if shared:
        options = {"family": "bernoulli", "priors": {"kind[c]": Normal(-3, 1e-3)}}
        held = foliax.fit("y ~ x + kind", data, seed=1, split="rows", **options)
        assert "sigma=0.001) (too low)" in held.notes[-1]
        with pytest.raises(InputError, match="split over processes"):
            fit.kfold(2)
    fit.summary().to_csv(path)


def main(job, coordinator, processes, process, path):
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_share_binary_between_hosts", job != "fit")  # One compiles.
    process, shared, share = int(process), int(processes) > 1, slice(None)
    if shared:
        foliax.join_cluster(coordinator, int(processes), process)
        share = slice(37, None) if process else slice(37)
    match job:
        case "quick":
            check_refusals(share, process)
            for kind in ("cox", *REFUSED):
                check_kind(kind)
        case "kinds":
            for kind in OTHERS:
                check_kind(kind)
            check_more_knots()
            check_sampled_priors(process)
        case "densities":
            check_statements(share)
            check_densities(share, DENSE)
            check_modes(process)
        case "fit":
            check_fit(share, shared, path)
            for kind in () if shared else REFUSED:  # Devices of one process take these.
                check_kind(kind)


if __name__ == "__main__":
    main(*sys.argv[1:])
