"""Twins for the wider families, the horseshoe and BYM2, as a skilled user writes them.

Each is written once, against the few operations that NumPyro and PyMC share, because
the benchmarks time both. Columns are standardised, rows are split by the case that they
need, constants are left out, and nothing is centred that should not be.
"""

from itertools import pairwise
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import foliax
from foliax.priors import Horseshoe
from foliax.regression.design import build_design
from foliax.regression.families import labelling
from tests.regression.twin import standardised


def _numpyro_sample(name, kind, *arguments, shape=()):
    if kind == "ZeroSumNormal":
        return numpyro.sample(name, dist.ZeroSumNormal(*arguments, shape))
    return numpyro.sample(name, getattr(dist, kind)(*arguments).expand(shape))


NUMPYRO = SimpleNamespace(
    **{
        name: getattr(jnp, name)
        for name in ["exp", "log", "expm1", "sqrt", "cumsum", "concatenate"]
    },
    softplus=jax.nn.softplus,
    gammaln=jax.scipy.special.gammaln,
    log_ndtr=jax.scipy.special.log_ndtr,
    sample=_numpyro_sample,
    factor=lambda total: numpyro.factor("total", total),
)


class Written:
    def __init__(self, formula, data, **options):
        model = foliax.Model(formula, data, **options)
        self.family, self.priors = model.family, model.priors
        self.design = design = build_design(
            formula,
            data,
            labelled=labelling(options["family"]),
            adjacency=options.get("adjacency"),
            matrices=options.get("matrices"),
        )
        self.y, self.parts = design.response.values, {}
        others = {f"{name}_": part for name, part in design.others.items()}
        for prefix, part in ({"": design} | others).items():
            names = [prefix + name for term in part.terms for name in term.column_names]
            means, sds = part.matrix.mean(0), part.matrix.std(0)
            means[0], sds[0] = 0, 1
            self.parts[prefix] = names, (part.matrix - means) / sds, means, sds
        self.classes = len(design.response.labels or ())
        self.horseshoe = self.priors.get(self.parts[""][0][-1])
        self.horseshoe = (
            self.horseshoe if isinstance(self.horseshoe, Horseshoe) else None
        )
        self.unit = self.y.std() if self.family == "gaussian" else 1

    def __call__(self, ops=NUMPYRO):
        self.ops = ops
        ops.factor(getattr(self, f"_{self.family.split('_')[0]}")())

    def named(self, draws):
        """Draws with axes (chain, draw, ...), under the names of foliax's summary."""
        draws = {name: np.asarray(values) for name, values in draws.items()}
        found = {name: draws[name] for name in self.priors if name in draws}
        for prefix, (names, _, means, sds) in self.parts.items():
            values = draws[f"{prefix}standardised"]
            if self.horseshoe:
                tau, slab, local = draws["tau"], draws["square"] ** 0.5, draws["local"]
                sd = ((tau[..., None] * local) ** -2 + slab[..., None] ** -2) ** -0.5
                values = np.concatenate([values, self.unit * sd * draws["z"]], -1)
                found |= {"horseshoe_tau": tau, "horseshoe_slab": slab}
                found |= _each("horseshoe_lambda", names[1:], local)
            if self.family == "cumulative":
                steps = np.concatenate([draws["first"][..., None], draws["gaps"]], -1)
                values, labels = values / sds[1:], self.design.response.labels
                cuts = steps.cumsum(-1) + (values @ means[1:])[..., None]
                between = map("|".join, pairwise(labels))
                found |= _each("threshold", between, cuts)
                return found | dict(
                    zip(names[1:], np.moveaxis(values, -1, 0), strict=True)
                )
            values = values / sds
            values[..., 0] -= values @ means
            for name, each in zip(names, np.moveaxis(values, -1, 0), strict=True):
                labels = (
                    self.design.response.labels[1:]
                    if self.family == "categorical"
                    else ()
                )
                found |= _each(name, labels, each) if labels else {name: each}
        for field in self.design.fields:
            sd, rho = (draws[f"{field.name}_{n}"][..., None] for n in ("sigma", "rho"))
            spatial = sd * np.sqrt(rho / _scaling(field)) * draws["phi"]
            whole = spatial + sd * np.sqrt(1 - rho) * draws["theta"]
            found |= _each(field.name, field.levels, whole)
            found |= _each(f"{field.name}_spatial", field.levels, spatial)
        return found

    def _scalar(self, name):
        prior = self.priors[name]
        return self.ops.sample(name, type(prior).__name__, *prior.arguments.values())

    def _coefficients(self, prefix, which=slice(None), shape=()):
        names, _, _, sds = self.parts[prefix]
        priors = [self.priors[name] for name in names[which]]
        kind, arguments = standardised(priors, sds[which])
        return self.ops.sample(
            f"{prefix}standardised", kind, *arguments, shape=(*shape, len(priors))
        )

    def _eta(self):
        ops, matrix = self.ops, self.parts[""][1]
        if not (prior := self.horseshoe):
            return self.design.offset + matrix @ self._coefficients("")
        shape, nu = (matrix.shape[1] - 1,), prior.slab_nu
        error = (2 if self.family == "bernoulli" else 1) / len(matrix) ** 0.5
        tau = ops.sample("tau", "HalfCauchy", error * prior.share / (1 - prior.share))
        square = ops.sample(
            "square", "InverseGamma", nu / 2, nu * prior.slab_sigma**2 / 2
        )
        local = tau * ops.sample("local", "HalfCauchy", 1.0, shape=shape)
        z = ops.sample("z", "Normal", 0.0, 1.0, shape=shape)
        shrunk = self.unit * z * local * ops.sqrt(square / (square + local**2))
        return self._coefficients("", slice(1))[0] + matrix[:, 1:] @ shrunk

    def _linked(self, name):
        """A parameter's logarithm, or psi's logit."""
        if name in self.design.others:
            return self.parts[f"{name}_"][1] @ self._coefficients(f"{name}_")
        value = self._scalar(name)
        return self.ops.log(value / (1 - value) if name == "psi" else value)

    def _bernoulli(self):
        eta = self._eta()
        return (self.y * eta - self.ops.softplus(eta)).sum()

    def _gaussian(self, origin=np.asarray):
        ops, response = self.ops, self.design.response
        eta, log_sigma = self._eta(), self._linked("sigma")
        z = (origin(self.y) - eta) * ops.exp(-log_sigma)
        if response.bounds is not None:
            above = ops.log_ndtr((eta - response.bounds[:, 0]) * ops.exp(-log_sigma))
            return (-0.5 * z**2 - log_sigma - above).sum()
        if response.interval is None:
            return (-0.5 * z**2 - log_sigma).sum()
        side = np.isinf(response.interval) @ [1, -1]
        seen, rest = np.flatnonzero(side == 0), np.flatnonzero(side)
        total = -0.5 * (z[seen] ** 2).sum() - len(seen) * log_sigma
        return total + ops.log_ndtr(side[rest] * z[rest]).sum()

    def _logistic(self):
        width = self._scalar("width")
        z = (self.y - self._eta()) / width
        return (-z - 2 * self.ops.softplus(-z)).sum() - len(self.y) * self.ops.log(
            width
        )

    def _lognormal(self):
        return self._gaussian(np.log)

    def _weibull(self):
        """With right censoring."""
        ops, eta, alpha = self.ops, self._eta(), self._scalar("alpha")
        seen = np.isfinite(self.design.response.interval[:, 1])
        z = alpha * (np.log(self.y) - eta + ops.gammaln(1 + 1 / alpha))
        return (z * seen - ops.exp(z)).sum() + seen.sum() * ops.log(alpha)

    def _counts(self):
        """Each row's log chance of its count, and that of zero."""
        ops, y, eta = self.ops, self.y, self._eta()
        if self.family.endswith("poisson"):
            return y * eta - ops.exp(eta), -ops.exp(eta), 0
        if self.family.endswith("_binomial"):
            zero = -self.design.response.trials * ops.softplus(eta)
            return y * eta + zero, zero, 0
        alpha, (values, times) = self._scalar("alpha"), np.unique(y, return_counts=True)
        odds = eta - ops.log(alpha)
        common = (times * (ops.gammaln(alpha + values) - ops.gammaln(alpha))).sum()
        return (
            y * odds - (alpha + y) * ops.softplus(odds),
            -alpha * ops.softplus(odds),
            common,
        )

    def _zero(self):
        (count, _, total), odds = self._counts(), self._linked("psi")
        both, none, some = odds + count, *map(np.flatnonzero, (self.y == 0, self.y))
        each = self.ops.softplus(odds) * np.ones(len(self.y))
        return (
            total + both[some].sum() + self.ops.softplus(both[none]).sum() - each.sum()
        )

    def _hurdle(self):
        (count, zero, total), odds = self._counts(), self._linked("psi")
        ops, some = self.ops, np.flatnonzero(self.y)
        each = ops.softplus(odds) * np.ones(len(self.y))
        above = ops.log(-ops.expm1(zero[some]))
        return total + ((odds + count)[some] - above).sum() - each.sum()

    def _poisson(self):
        """Without its zeros, or else with a BYM2 field on a connected map."""
        ops = self.ops
        if self.design.response.bounds is not None:
            count, zero, _ = self._counts()
            return (count - ops.log(-ops.expm1(zero))).sum()
        (field,) = self.design.fields
        sd, rho = (self._scalar(f"{field.name}_{name}") for name in ("sigma", "rho"))
        shape = (len(field.levels),)
        phi = ops.sample("phi", "ZeroSumNormal", 1e4, shape=shape)
        theta = ops.sample("theta", "Normal", 0.0, 1.0, shape=shape)
        effects = sd * (
            ops.sqrt(rho / _scaling(field)) * phi + ops.sqrt(1 - rho) * theta
        )
        eta = self._eta() + effects[field.index]
        steps = phi[field.edges[:, 0]] - phi[field.edges[:, 1]]
        return (self.y * eta - ops.exp(eta)).sum() - 0.5 * (steps**2).sum()

    def _cumulative(self):
        ops, y, last = self.ops, self.y.astype(int), self.classes - 1
        eta = self.parts[""][1][:, 1:] @ self._coefficients("", slice(1, None))
        first = ops.sample("first", "Normal", 0.0, 1e4)
        gaps = ops.sample("gaps", "HalfNormal", 1e4, shape=(last - 1,))
        cuts = first + ops.concatenate([np.zeros(1), ops.cumsum(gaps)])
        nu, mu, sigma = self.priors["threshold"].arguments.values()
        low, high = np.flatnonzero(y > 0), np.flatnonzero(y < last)
        return (
            (np.bincount(y)[1:-1] * ops.log(-ops.expm1(-gaps))).sum()
            - ops.softplus(cuts[y[low] - 1] - eta[low]).sum()
            - ops.softplus(eta[high] - cuts[y[high]]).sum()
            - (nu + 1) / 2 * ops.log(nu + ((cuts - mu) / sigma) ** 2).sum()
        )

    def _categorical(self):
        matrix, ops = self.parts[""][1], self.ops
        values = self._coefficients("", shape=(self.classes - 1,))
        chosen = np.equal.outer(np.arange(1, self.classes), self.y) @ matrix
        return (chosen * values).sum() - ops.log(
            1 + ops.exp(values @ matrix.T).sum(0)
        ).sum()


def _each(name, labels, values):
    head = f"{name[:-1]}, " if name.endswith("]") else f"{name}["
    return {f"{head}{label}]": values[..., i] for i, label in enumerate(labels)}


_SCALINGS = {}


def _scaling(field):
    """The geometric mean of the variances of a connected map's intrinsic field."""
    if (key := field.edges.tobytes()) not in _SCALINGS:
        size = len(field.levels)
        near = np.zeros((size, size))
        near[*field.edges.T] = near[*field.edges.T[::-1]] = 1
        inverse = np.linalg.inv(np.diag(near.sum(0)) - near + 1 / size)
        _SCALINGS[key] = np.exp(np.log(np.diag(inverse) - 1 / size).mean())
    return _SCALINGS[key]
