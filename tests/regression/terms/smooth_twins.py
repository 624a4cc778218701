"""The twins of smooths and Gaussian processes. test_bases.py checks the penalties."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

SMOOTHNESS = {"exp_quad": None, "matern52": 2.5, "matern32": 1.5, "matern12": 0.5}


def correlations(kernel, first, second, length):
    """Matérn's by his Bessel function."""
    r, nu = cdist(first, second) / length, SMOOTHNESS[kernel]
    if nu is None:
        return np.exp(-(r**2) / 2)
    r = np.sqrt(2 * nu) * r.clip(1e-30)
    return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)


def smooth_twin(term, name, log_prior, at):
    kind, size = type(term).__name__, term.matrix.shape[1]
    effects = at[name].reshape(size, -1)
    levels = term.by and term.by.labels
    penalties, shares = term.shares

    def scalars(suffix, *axes):
        """Their log prior, and their values with the curve last."""
        values, axes = at[name + suffix], [each for each in axes if each]
        total = 0
        for place in np.ndindex(values.shape):
            key = ", ".join(axis[i] for axis, i in zip(axes, place, strict=True))
            total += log_prior(name + suffix + (key and f"[{key}]"), values[place])
        return total, values.reshape(-1, len(levels or [0]))

    total, sds = scalars("_sigma", penalties, levels)
    if kind == "GaussianProcess":
        more, (lengths,) = scalars("_length_scale", levels)
        knots, kernel = term.state["knots"], term.options.get("kernel", "exp_quad")
        covariances = [
            sd**2 * (correlations(kernel, knots, knots, length) + 1e-9 * np.eye(size))
            for sd, length in zip(sds[0], lengths, strict=True)
        ]
        total += more
    else:
        covariances = [np.eye(size) / (shares @ each**-2.0) for each in sds.T]
    curves = term.matrix @ effects
    if kind == "FactorSmooth":
        covariances *= len(term.levels)
        eta = curves[np.arange(len(curves)), term.index]
    else:
        eta = (curves * (term.by.columns if term.by else 1)).sum(1)
    return total, list(zip(effects.T, covariances, strict=True)), {term.predictor: eta}
