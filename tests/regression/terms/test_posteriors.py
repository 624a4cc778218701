"""Default fits of the group terms, against exact marginal likelihoods and NumPyro."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import linalg, sparse, special, stats

import foliax
from tests.regression import quadrature
from tests.regression.compare import (
    assert_matches_grid,
    assert_moments,
    draws_of,
    moments,
)
from tests.regression.judges import nuts_draws
from tests.regression.simulate import relatedness
from tests.shared import SLOW


def fitted(formula, data, **options):
    fit = foliax.fit(formula, data, seed=0, progress=False, **options)
    assert fit.converged
    return fit.priors, draws_of(fit)


def pedigree(random, size=300, founders=20):
    """The relationship matrix's sparse inverse, (I − P)ᵀ D⁻¹ (I − P)."""
    parents = np.zeros((size, size))
    for child in range(founders, size):
        parents[child, random.choice(child, 2, replace=False)] = 0.5
    steps = sparse.csr_array(np.eye(size) - parents)
    return steps.T * np.where(np.arange(size) < founders, 1.0, 2.0) @ steps


def normal_model(case, levels, random):
    """Its formula, table and matrices; Z; the effects' covariance and the rows' as
    they depend on each of two scales; and the scales' and the effects' names."""
    rows, matrices = max(levels, 40), None
    g, h = np.arange(rows) % levels, random.integers(levels, size=rows)
    data = pd.DataFrame({"g": g, "h": h, "f": g % 2, "obs": np.arange(rows)})
    data = data.assign(w=random.uniform(0, 3, rows), s=random.uniform(0.2, 1, rows))
    Z, A, name = np.eye(levels)[g], np.eye(levels), "1|g"
    if case in ("cov", "cov and obs"):
        matrices = {"A": 1e6 * relatedness()}
        A = matrices["A"].loc[range(levels), range(levels)].to_numpy()
    if case == "prec":
        Q = pedigree(random)
        matrices = {"Q": (Q, np.arange(300)[::-1])}
        A = np.linalg.inv(Q.toarray())[::-1, ::-1][:levels, :levels]
    if case == "mm":
        w, name = data[["w"]].to_numpy(), "1|mm(g, h)"
        Z = (w * Z + np.eye(levels)[h]) / (w + 1)
    formula = {
        "cov": "y ~ (1 | gr(g, cov=A))",
        "prec": "y ~ (1 | gr(g, prec=Q))",
        "mm": "y ~ (1 | mm(g, h, weights=[w, 1]))",
        "cov and obs": "se(y, s) ~ (1 | gr(g, cov=A)) + (1 | obs)",
        "by": "se(y, s) ~ (1 | gr(g, by=f))",
    }[case]
    scales = [f"{name}_sigma", "1|obs_sigma" if "obs" in case else "sigma"]
    between, within = [A, 0 * A], [0 * np.eye(rows), np.eye(rows)]
    if case == "by":
        scales, within = ["1|g_sigma[0]", "1|g_sigma[1]"], [within[0]] * 2
        between = [np.diag(np.arange(levels) % 2 == f) * 1.0 for f in (0, 1)]
    return formula, data, matrices, Z, np.array(between), np.array(within), scales, name


@pytest.mark.parametrize(
    ("case", "levels"),
    [
        pytest.param(case, levels, marks=() if (case, levels) == ("cov", 70) else SLOW)
        for case in ("cov", "prec", "mm", "cov and obs", "by")
        for levels in (8, 70)
    ],
)
def test_normal_effects_agree_with_quadrature(case, levels):
    random = np.random.default_rng(0)
    formula, data, matrices, Z, between, within, scales, name = normal_model(
        case, levels, random
    )
    noise = np.diag(data.s**2) * formula.startswith("se(")
    units = np.sqrt(np.trace(Z @ between @ Z.T + within, 0, 1, 2) / len(Z))

    def covariances(sds):
        """Of the effects, and of the rows given those."""
        variances = np.square(sds)
        return np.tensordot(variances, between, 1), np.tensordot(variances, within, 1)

    G, R = covariances([1.5, 0.6] / units)
    y = random.multivariate_normal(np.full(len(Z), 3), Z @ G @ Z.T + R + noise)
    priors, draws = fitted(formula, data.assign(y=y), matrices=matrices)

    grids = np.geomspace(1e-4, 40, 130) / units[:, None]
    intercept, X = priors["Intercept"], np.column_stack([np.ones(len(Z)), Z])
    K, squares = linalg.block_diag(0, between[0]), grids[0, :, None] ** 2
    log_density, means, variances = [], [], []
    for second in grids[1]:
        # The rows' covariance is C + s² XKXᵀ for the first scale s. In the pair's
        # eigenbasis it is diagonal for every s.
        G, R = covariances([0, second])
        G = linalg.block_diag(intercept.sigma**2, G)
        values, basis = linalg.eigh(X @ K @ X.T, C := X @ G @ X.T + R + noise)
        precisions, turned = 1 / (1 + squares * values.clip(0)), basis.T @ X
        white = basis.T @ (y - intercept.mu)
        twice = (np.log(precisions) - precisions * white**2).sum(1)
        log_density.append((twice - np.linalg.slogdet(C)[1]) / 2)
        cross = turned @ G + squares[..., None] * (turned @ K)
        means.append(np.einsum("sn,snj->sj", precisions * white, cross))
        explained = np.einsum("sn,snj->sj", precisions, cross**2)
        variances.append(G.diagonal() + squares * K.diagonal() - explained)
    means, variances = (np.stack(e, 1).reshape(-1, len(K)) for e in (means, variances))
    first, second = (
        quadrature.log_prior_of_log(priors[each], np.log(grid))
        for each, grid in zip(scales, grids, strict=True)
    )
    mass = quadrature.weights(np.transpose(log_density) + first[:, None] + second)

    draws["Intercept"] = draws["Intercept"] - intercept.mu
    found = {
        scales[0]: quadrature.moments(mass.sum(1), grids[0]),
        scales[1]: quadrature.moments(mass.sum(0), grids[1]),
    }
    names = ["Intercept", *(f"{name}[{level}]" for level in range(levels))]
    for each, *given in zip(
        names, np.transpose(means), np.transpose(variances), strict=True
    ):
        found[each] = quadrature.moments(mass.ravel(), *given)
    for each, (mean, sd, _) in found.items():
        assert_moments(draws[each], {"mean": (mean, 0), "sd": (sd, 0)}, each)


@SLOW
@pytest.mark.parametrize(("levels", "outlier"), [(8, 0), (8, 6), (8, 30), (40, 6)])
def test_heavy_tails_agree_with_quadrature(levels, outlier):
    """Given its w, a study is N(intercept, s² / w + its own error²)."""
    random = np.random.default_rng(0)
    errors = random.uniform(0.1, 1, levels)
    y = random.normal(outlier * (np.arange(levels) % 20 == 0), np.hypot(errors, 0.5))
    data = {"y": y, "s": errors, "g": np.arange(levels)}
    priors, draws = fitted("se(y, s) ~ (1 | gr(g, dist='t'))", data)

    intercept, spacing = quadrature.stretched([np.median(y)], 0.3, -60, 60)
    log_sd, log_nu = np.linspace(-9, 5, 100), np.linspace(-3, 5.5, 60)
    log_ratio = np.arange(-60, 26, 0.07)  # of w / s², so that the grids separate
    log_density = np.zeros((len(intercept), len(log_sd), len(log_nu)))
    log_w, half = log_ratio[:, None, None] + 2 * log_sd[:, None], np.exp(log_nu) / 2
    mixing = np.exp(
        half * (np.log(half) + log_w - np.exp(log_w)) - special.gammaln(half)
    )
    for value, error in zip(y, errors, strict=True):
        sds = np.sqrt(np.exp(-log_ratio) + error**2)
        given = stats.norm.pdf(value, intercept[:, None], sds)
        log_density += np.log(np.tensordot(given, mixing, 1) + 1e-300)
    log_density += sum(
        np.ix_(
            quadrature.log_prior(priors["Intercept"], intercept) + spacing,
            quadrature.log_prior_of_log(priors["1|g_sigma"], log_sd),
            quadrature.log_prior_of_log(priors["g_nu"], log_nu),
        )
    )
    mass = quadrature.weights(log_density)
    for values, grid, others in [
        (draws["Intercept"], intercept, (1, 2)),
        (np.log(draws["1|g_sigma"]), log_sd, (0, 2)),
        (np.log(draws["g_nu"]), log_nu, (0, 1)),
    ]:
        assert_matches_grid(values, grid, np.log(mass.sum(others) + 1e-300))


@SLOW
@pytest.mark.parametrize("levels", [8, 70])
@pytest.mark.usefixtures("x64")
def test_tagged_effects_agree_with_numpyro(levels):
    random, g = np.random.default_rng(0), np.arange(6 * levels) % levels
    b = random.multivariate_normal([0, 0], [[0.5, 0.15], [0.15, 0.12]], levels)
    y = random.normal(b[g, 0], np.exp(b[g, 1]))
    priors, ours = fitted("y ~ (1 | p | g); sigma ~ (1 | p | g)", {"y": y, "g": g})

    def scalar(name):
        kind = getattr(dist, type(priors[name]).__name__)
        return numpyro.sample(name, kind(*priors[name].arguments.values()))

    def model():
        r = numpyro.sample("g_cor[1, sigma_1]", dist.Uniform(-1, 1))
        z = numpyro.sample("z", dist.Normal().expand((2, levels)))
        first = scalar("1|g_sigma") * z[0]
        second = scalar("sigma_1|g_sigma") * (r * z[0] + jnp.sqrt(1 - r**2) * z[1])
        mu = scalar("Intercept") + numpyro.deterministic("1|g", first)
        eta = scalar("sigma_Intercept") + numpyro.deterministic("sigma_1|g", second)
        numpyro.sample("y", dist.Normal(mu[g], jnp.exp(eta[g])), obs=y)

    theirs = nuts_draws(model, 6000, target_accept_prob=0.95)
    for name in ("1|g", "sigma_1|g"):
        theirs |= {f"{name}[{i}]": theirs[name][..., i] for i in range(levels)}
    for name, draws in ours.items():
        assert_moments(draws, moments(theirs[name]), name)
