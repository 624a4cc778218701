"""The bases have the textbooks' penalties, and the sizes that the data call for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator

import foliax
from foliax.regression.design import build_design, redesign
from foliax.regression.splines import _kernels
from tests.regression.analysis.made_up import made_up
from tests.regression.terms.smooth_twins import correlations


def table(rows=200):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.uniform(size=(rows, 3)), columns=["x", "z", "w"])
    level = np.arange(rows) % 3
    return data.assign(f=np.array(list("abc"))[level], y=random.normal(size=rows))


def term_of(right, data=None, new=None):
    design = build_design(f"y ~ {right}", table() if data is None else data)
    design = design if new is None else redesign(design.formula, design.learned, new)
    return design.smooths[0]


def test_a_cycle_joins_up_and_its_penalty_is_its_curvature():
    grid = np.linspace(-3, -1.5, 6001)
    matrix = term_of("s(x, bs='cc', period=1.5, k=9)", new={"x": grid}).matrix
    assert_allclose(matrix[0], matrix[-1], atol=1e-8)
    curvature = np.diff(np.vstack([matrix[::10], matrix[10]]), 2, axis=0)
    penalty = curvature.T @ curvature
    assert_allclose(penalty / penalty[0, 0], np.eye(7), atol=2e-3)


@pytest.mark.parametrize(
    ("names", "kernel"), [("xz", "thin_plate_spline"), ("xzw", "linear")]
)
def test_a_whole_thin_plate_basis_interpolates_as_scipys_does(names, kernel):
    """Of all surfaces through the rows, that one has the least bending energy."""
    data, new, right = table(30), table(50)[30:], f"s({', '.join(names)}, k=30)"
    x = data[list(names)].to_numpy()
    flat, basis = np.c_[np.ones(30), x], term_of(right, data).matrix
    plane, effects = (np.linalg.lstsq(a, data.y)[0] for a in (flat, basis))
    found = term_of(right, data, new).matrix @ effects
    found += np.c_[np.ones(20), new[list(names)]] @ plane
    twin = RBFInterpolator(x, data.y, kernel=kernel, degree=1)
    assert_allclose(found, twin(new[list(names)]), atol=1e-6)


def test_a_tensor_products_penalties_are_its_curvatures_along_each_variable():
    """Each is integrated along its own variable, and averaged over the other's rows."""
    data = table(40)
    shares = term_of("te(x, z, k=[5, 4])", data).shares[1]
    for share, (own, other) in zip(shares.T, ["xz", "zx"], strict=True):
        grid = np.linspace(data[own].min(), data[own].max(), 501)
        new = {own: grid.repeat(40), other: np.tile(data[other], 501)}
        matrix = term_of("te(x, z, k=[5, 4])", data, new).matrix.reshape(501, 40, -1)
        curvature = np.vstack(np.diff(matrix, 2, axis=0))
        penalty = curvature.T @ curvature
        assert_allclose(penalty / penalty.max(), np.diag(share), atol=1e-3)


def test_each_part_of_t2_has_the_size_of_its_sd():
    grid = np.linspace(0, 1, 12) ** 2
    data = {"x": grid.repeat(12), "z": np.tile(grid, 12), "y": np.arange(144.0)}
    term = term_of("t2(x, z, k=5)", data)
    labels, shares = term.shares
    assert labels == ["x", "z", "x:z"] and shares.sum(0).tolist() == [6, 6, 9]
    assert_allclose(np.mean(term.matrix**2, 0) @ shares, [1, 1, 1])


@pytest.mark.parametrize(
    ("right", "free"),
    [
        ("s(x, by=f)", "f[b] f[c] x:f[a] x:f[b] x:f[c]"),
        ("f * x + s(x, by=f)", "f[b] f[c] x f:x[b] f:x[c]"),
        ("s(x, by=z)", "z x:z"),
        ("s(x, bs='cc', period=1)", ""),
        ("s(x, f, bs='fs')", ""),
        ("s(x, z)", "x z"),
        ("te(x, z)", "x z x:z"),
        ("t2(x, z, bs=['cc', 'cr'], period=1)", "z"),
        ("gp(x, by=f)", ""),
    ],
)
def test_what_a_penalty_leaves_free_is_a_population_term(right, free):
    terms = build_design(f"y ~ {right}", table()).terms
    assert [n for term in terms[1:] for n in term.column_names] == free.split()


@pytest.mark.parametrize(
    ("right", "truth"),
    [
        ("s(x, by=f)", "sin(40 * x) * (f == 'b')"),
        ("s(x, by=z)", "sin(40 * x) * z"),
        ("s(x, f, bs='fs')", "sin(40 * x + 2 * (f == 'b') + 4 * (f == 'c'))"),
        ("s(x, bs='cc', period=1)", "sin(44 * x)"),
        ("s(x, z)", "sin(14 * x) * cos(14 * z)"),
        ("te(x, z)", "sin(40 * x) * z"),
        ("t2(x, z)", "sin(14 * x) * cos(14 * z)"),
    ],
)
def test_a_basis_grows_to_hold_a_quick_function(right, truth):
    data = table(900)
    truth = data.eval(truth, engine="python").to_numpy(float)
    plain, design = (
        build_design(f"y ~ {right}", d)
        for d in (data, data.assign(y=truth + data.y / 4))
    )
    (term,) = design.smooths
    assert term.matrix.shape[1] > 2 * plain.smooths[0].matrix.shape[1] - 2
    indexed, dense = term.loadings["mu"]
    columns = [np.eye(3)[a.index][:, [i]] * a.values for a in indexed for i in range(3)]
    columns = np.hstack([design.matrix, *columns, *(each.values for each in dense)])
    assert np.std(truth - columns @ np.linalg.lstsq(columns, truth)[0]) < 0.04


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("s(x, bs='cc')", "period=12"),
        ("s(x, bs='cc', period=-1)", "above 0"),
        ("s(x, bs='cr', period=1)", "only bs='cc'"),
        ("s(x, bs='ps')", "not supported"),
        ("s(x, by=x)", "given twice"),
        ("s(x, by=I(0 * z))", "0 in every row"),
        ("s(x, by=C(floor(100 * z)))", "bs='fs'"),
        ("s(x, bs='fs')", "missing a required argument"),
        ("s(x, f)", "must be numeric"),
        ("s(x, z, bs='cc')", r"write te\(\)"),
        ("te(x)", "2 to 3 variables"),
        ("te(x, I(z > 0.5))", "3 distinct values"),
        ("te(x, z, k=[4, 5, 6])", "one for each variable"),
        ("te(x, z, w, k=11)", "limit is 1,000"),
        ("gp(x, k=10)", "leave out k"),
        ("gp(x, kernel='matern23')", "matern32"),
        ("gp(I(0 * x))", "2 distinct values"),
    ],
)
def test_bad_arguments(right, message):
    with pytest.raises(foliax.InputError, match=message):
        term_of(right)


def test_a_new_level_has_a_factor_smooth_from_the_prior_and_no_smooth_of_its_own():
    new, sds = {"x": [0.1, 0.1, 0.8], "f": ["d", "e", "d"]}, [0.3, 0.5, 2.0]
    with pytest.raises(foliax.InputError, match="'d'"):
        term_of("s(x, by=f)", new=new)
    name = "s(x, f, bs='fs')"
    fit = made_up(f"y ~ 0 + {name}", table(), (4, 2000), {f"{name}_sigma": sds})
    found = np.cov(fit.predict(new, "link", seed=0).values.reshape(-1, 3).T)
    root = term_of(name, new=new).matrix * np.r_[sds, [2.0] * 7]
    right = root @ root.T * np.equal.outer(new["f"], new["f"])
    assert_allclose(found, right, atol=0.05 * right.max())


def kriging_error(kernel, dimensions):
    """Of the means and covariances at new places, in their sds, for two length
    scales."""
    random = np.random.default_rng(0)
    knots, new = (
        random.uniform(size=(12, dimensions)),
        random.uniform(-1, 2, (9, dimensions)),
    )
    lengths, values, errors = np.exp([-2.5, -1.8]), random.normal(size=12), []
    values = (
        np.linalg.cholesky(
            correlations(kernel, knots, knots, lengths[1]) + 1e-9 * np.eye(12)
        )
        @ values
    )
    draws = _kernels.Kriging(
        _kernels.Knots(_kernels.KERNELS[kernel], knots),
        np.tile(2 * values[:, None], 6000),
        np.full(6000, 2.0),
        np.tile(lengths, 3000),
        random,
    )(new)
    for length, found in zip(lengths, (draws[:, ::2], draws[:, 1::2]), strict=True):
        own, cross, far = (
            correlations(kernel, a, b, length)
            for a, b in ((knots, knots), (new, knots), (new, new))
        )
        weights = np.linalg.solve(own + 1e-9 * np.eye(12), cross.T).T
        covariance = 4 * (far - weights @ cross.T)
        sds = np.sqrt(covariance.diagonal()) + 1e-3
        errors += [
            abs((found.mean(1) - 2 * weights @ values) / sds).max(),
            abs(found.std(1) / (sds - 1e-3) - 1)[sds > 0.01].max(),
            abs((np.cov(found) - covariance) / np.outer(sds, sds)).max() / 3,
        ]
    return max(errors)


@pytest.mark.parametrize(
    ("kernel", "dimensions"),
    [("matern12", 1), ("exp_quad", 2), ("matern32", 2), ("matern52", 3)],
)
def test_kriging_has_the_conditional_distribution(kernel, dimensions):
    assert kriging_error(kernel, dimensions) < 0.1


def test_kriging_with_another_kernels_spectrum_is_rejected(monkeypatch):
    right = _kernels._spectrum
    monkeypatch.setattr(_kernels, "_spectrum", lambda _, *rest: right(np.inf, *rest))
    assert kriging_error("matern12", 1) > 0.2
