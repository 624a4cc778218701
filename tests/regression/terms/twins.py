"""Each kind of term as the textbook has it, from a draw's variables by name.

A twin gives the log prior of the term's other parameters, its effects as vectors that
are normal given those, each with its covariance, and what it adds to each predictor.
"""

import numpy as np
from scipy import linalg, signal, stats
from scipy.sparse.csgraph import connected_components
from scipy.spatial import distance

from tests.regression.simulate import relatedness
from tests.regression.terms.smooth_twins import smooth_twin


def prefix(predictor):
    return "" if predictor == "mu" else f"{predictor}_"


def twin(term, log_prior, at):
    """`log_prior(name, value)` is that of the model's prior of that name."""
    if term.section == "residuals":
        return _residuals(term, log_prior, at)
    return {"groups": _group, "fields": _field, "smooths": _smooth}[term.section](
        term, log_prior, at
    )


def correlations(term, at):
    """Of all rows' residuals, as a dense matrix."""
    (subject, time), name = term.occasions, term.name
    lags = np.abs(time[:, None] - time)
    if name.startswith("car1"):
        within = np.exp(-lags / at[f"{name}_range"])
    elif name.startswith("ar"):
        phi = np.atleast_1d(at.get(f"{name}_phi", at[f"{name}_rho"]))
        impulse = signal.lfilter([1], [1, *-phi], np.arange(50_000) == 0)
        steps = range(int(lags.max()) + 1)
        covariances = np.array([impulse[k:] @ impulse[: 50_000 - k] for k in steps])
        within = covariances[lags.astype(int)] / covariances[0]
    else:
        within = unstructured(at[f"{name}_cor"])[np.ix_(*[time.astype(int)] * 2)]
    return within * (subject[:, None] == subject)


def unstructured(pairs):
    return 1 - distance.squareform(1 - pairs)


def _residuals(term, log_prior, at):
    """A draw that also holds f(ρ) lies on a curve, whose length is the measure."""
    name = term.name
    if (rho := at.get(f"{name}_rho")) is None:
        total = log_prior(f"{name}_cor", unstructured(at[f"{name}_cor"]))
    elif name.startswith("car1"):
        slope = at[f"{name}_range"] / rho / np.log(rho)
        total = log_prior(f"{name}_rho", rho) - np.log(np.hypot(1, slope))
    else:
        total = log_prior(f"{name}_rho", (1 + rho) / 2)
        if rho.size == 2:  # φ = (ρ₁ − ρ₁ρ₂, ρ₂)
            slopes = np.array([[1 - rho[1], -rho[0]], [0, 1]])
            total -= np.linalg.slogdet(np.eye(2) + slopes.T @ slopes)[1] / 2
    if name not in at:
        return total, [], {"mu": 0}
    sd = at[f"{name}_sigma"]
    normals = [(at[name], sd**2 * correlations(term, at))]
    return total + log_prior(f"{name}_sigma", sd), normals, {"mu": at[name]}


def _smooth(term, log_prior, at):
    return smooth_twin(term, prefix(term.predictor) + term.name, log_prior, at)


def covariances(kind, edges, size, rho):
    """Of a field's independent parts, for an sd of 1."""
    near = np.zeros((size, size))
    near[*edges.T] = near[*edges.T[::-1]] = 1
    own = np.diag(np.maximum(near.sum(0), 1))
    match kind:
        case "car":
            return [np.linalg.inv(own - rho * near)]
        case "ar1":
            return [linalg.toeplitz(rho ** np.arange(size))]
        case "rw2":
            steps = np.diff(np.eye(size), 2, axis=0)
            return [linalg.pinvh(steps.T @ steps)]
        case "bym2":
            part, covariance = connected_components(near)[1], linalg.pinvh(own - near)
            logs = np.log(np.diag(covariance))
            scales = np.exp([logs[part == each].mean() for each in part])
            return [rho * covariance / scales, (1 - rho) * np.eye(size)]
    return [linalg.pinvh(own - near)]


def _field(term, log_prior, at):
    name = prefix(term.predictor) + term.name
    sd, effects = at[f"{name}_sigma"], [at[name].ravel()]
    total, parts = log_prior(f"{name}_sigma", sd), [np.eye(1)]
    factors = {"rho": term}
    if hasattr(term, "members") and term.space:
        factors = {"time_rho": term.time, "area_rho": term.space}
    elif hasattr(term, "members"):
        factors = {"rho": term.time}
    for key, each in factors.items():
        if (rho := at.get(f"{name}_{key}")) is not None:
            stretched = (1 + rho) / 2 if each.kind == "ar1" else rho
            total += log_prior(f"{name}_{key}", stretched)
        size = len(each.levels)
        edges = getattr(each, "edges", np.add.outer(range(size - 1), [0, 1]))
        parts = [np.kron(parts[0], c) for c in covariances(each.kind, edges, size, rho)]
    if len(parts) > 1:
        spatial = at[f"{name}_spatial"].ravel()
        effects = [spatial, effects[0] - spatial]
    groups = np.eye(len(effects[0]) // len(parts[0]))
    normals = [
        (b, sd**2 * np.kron(c, groups)) for b, c in zip(effects, parts, strict=True)
    ]
    where = (
        (term.time.index, term.member_index) if hasattr(term, "members") else term.index
    )
    return total, normals, {term.predictor: at[name][where]}


def _group(term, log_prior, at):
    g, kind, size = term.name, type(term).__name__, len(term.levels)
    first = prefix(term.brackets[0].predictor) + g
    labels = next(iter(term.axis.values())) if kind == "ByClass" else [None]
    effects, sds, keys, runs, etas = [], [], [], [], {}
    for i, bracket in enumerate(term.brackets):
        names = [f"{prefix(bracket.predictor)}{t.name}|{g}" for t in bracket.terms]
        own = np.vstack([at[name] for name in names])
        by_row = own.T[bracket.index]
        if kind == "Membership":
            by_row = np.einsum("mi,mij->ij", term.weights, by_row)
        etas[bracket.predictor] = etas.get(bracket.predictor, 0) + (
            by_row * bracket.matrix
        ).sum(1)
        effects += list(own)
        sds += [at[f"{name}_sigma"].reshape(-1, len(labels)) for name in names]
        for name, each in zip(names, bracket.terms, strict=True):
            keys += [(f"{name}_sigma", label) for label in each.labels or [None]]
        shared = bracket.tag or (bracket.correlated and f"bracket {i}")
        runs += [shared or (i, j) for j in range(len(own))]

    def key(name, *parts):
        parts = [part for part in parts if part is not None]
        return f"{name}[{', '.join(parts)}]" if parts else name

    total, covariances = 0, []
    paired = np.triu([[a == b for a in runs] for b in runs], 1)
    for c, label in enumerate(labels):
        sd, correlation = np.vstack(sds)[:, c], np.eye(len(runs))
        total += sum(
            log_prior(key(*k, label), x) for k, x in zip(keys, sd, strict=True)
        )
        if paired.any():
            correlation[paired] = at[f"{first}_cor"].reshape(-1, len(labels))[:, c]
            correlation += np.triu(correlation, 1).T
            total += log_prior(key(f"{first}_cor", label), correlation)
        covariances.append(correlation * np.outer(sd, sd))

    by_level = np.array(covariances)[term.classes if kind == "ByClass" else [0] * size]
    if kind == "HeavyTailed":
        nu, scales = at[f"{first}_nu"], at[f"{first}_scale"]
        total += log_prior(f"{first}_nu", nu)
        total += (
            stats.gamma(nu / 2, 0, 2 / nu).logpdf(scales**-2) - 3 * np.log(scales)
        ).sum()
        by_level = by_level * scales[:, None, None] ** 2
    whole = linalg.block_diag(*by_level)
    if kind == "Related":
        at_levels = list(map(int, term.levels))
        whole = np.kron(relatedness().loc[at_levels, at_levels], covariances[0])
    return total, [(np.transpose(effects).ravel(), whole)], etas
