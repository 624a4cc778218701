"""One of several processes that each hold a share of the rows. It checks as it goes.

python -m tests.regression.shares PORT PROCESSES PROCESS SUMMARY.csv
"""

import os
import sys

import jax
import numpy as np
import pytest

import foliax
from foliax.errors import InputError
from foliax.priors import Flat, Horseshoe, Normal
from tests.regression.posterior.test_density import gaps
from tests.regression.simulate import MAP, ROWS, problem_of, relatedness, table
from tests.regression.traps import KINDS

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
        assert list(model.priors) == list(whole.priors)
        assert (
            model._stated.regression.variables() == whole._stated.regression.variables()
        )
        for name, prior in whole.priors.items():
            found = model.priors[name].arguments
            assert found == pytest.approx(prior.arguments, rel=1e-5), (formula, name)
        assert f"Rows:    {ROWS}" in str(model)

    data = table("gaussian").assign(y=lambda d: np.sin(d.row / 3) + d.x / 5)
    formula = "y ~ s(row) + z + (1 | few); sigma ~ s(x)"
    whole = foliax.Model(formula, data)._stated.recipe.learned
    learned = foliax.Model(formula, data[share], split="rows")._stated.recipe.learned
    assert len(whole["s(row)"]["knots"]) > 20
    assert all(learned[s]["knots"] == whole[s]["knots"] for s in ("s(row)", "s(x)"))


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

    def centre(rows, split):
        model = foliax.Model(formula, rows, family=family, split=split, **options)
        own = problem_of(model, split=split).target.prior.maps[0]
        return np.vstack([own.reference, own.coefficients.reference])

    for formula, family, options in cases:
        with jax.enable_x64():
            found = gaps(formula, family, None, True, share, split="rows", **options)
            data = table(family)
            centres = centre(data[share], "rows"), centre(data, None)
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
        formula, data, _, options = KINDS[kind](np.random.default_rng(number))
        own = {name: np.split(each, [13])[process] for name, each in data.items()}
        assert shape(own, "rows") == shape(data, None), kind


def main(port, processes, process, path):
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_disable_most_optimizations", True)
    slow, share = os.environ.get("FOLIAX_SLOW"), slice(None)
    if processes > 1:
        foliax.join_cluster(f"127.0.0.1:{port}", processes, process)
        share = slice(37, None) if process else slice(37)
        check_statements(share)
        check_refusals(share, process)
    check_densities(share, DENSE if slow and processes > 1 else DENSE[:1])
    if slow and processes > 1:
        check_modes(process)
    data = table("bernoulli")[share]
    fit = foliax.fit("y ~ x + kind", data, family="bernoulli", seed=1, split="rows")
    if processes > 1:
        options = {"family": "bernoulli", "priors": {"kind[c]": Normal(-3, 1e-3)}}
        held = foliax.fit("y ~ x + kind", data, seed=1, split="rows", **options)
        assert "sigma=0.001) (too low)" in held.notes[-1]
        with pytest.raises(InputError, match="split over processes"):
            fit.kfold(2)
    fit.summary().to_csv(path)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), sys.argv[4])
