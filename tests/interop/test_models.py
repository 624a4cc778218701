"""NumPyro and PyMC models come back as their own libraries would give them."""

import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample as site

import foliax
from foliax import InputError
from tests.interop import posteriordb
from tests.regression.compare import (
    assert_matches_reference,
    assert_moments,
    assert_share_below,
)
from tests.shared import SLOW


def sample(*arguments, **options):
    return foliax.sample(*arguments, **options, progress=False)


def assert_reference(trace, reference):
    assert trace["posterior"].attrs["converged"]
    for name, draws in posteriordb.columns(trace["posterior"], reference).items():
        assert_matches_reference(draws, reference[name], name)


@pytest.mark.parametrize(
    ("name", "centred"),
    [
        ("kilpisjarvi_mod", False),
        ("eight_schools", True),
        *(
            pytest.param(name, False, marks=SLOW)
            for name in posteriordb.NUMPYRO
            if name != "kilpisjarvi_mod"
        ),
    ],
)
def test_posteriordb_in_numpyro(name, centred):
    data, reference = posteriordb.load(name)
    trace = sample(posteriordb.NUMPYRO[name], kwargs=data | {"centred": centred})
    assert_reference(trace, reference)


@SLOW
@pytest.mark.parametrize("name", posteriordb.NUMPYRO)
def test_posteriordb_in_pymc(name):
    from tests.interop import in_pymc

    data, reference = posteriordb.load(name)
    assert_reference(sample(in_pymc.build(name, **data)), reference)


COUNTS = np.array([3, 9, 20])
PAIRS = pd.MultiIndex.from_product([["a"], [1, 2]])


def conjugate(counts, shape=2.0):
    share = site("share", dist.Dirichlet(jnp.ones(3)))
    site("counts", dist.Multinomial(COUNTS.sum(), share), obs=counts)
    with numpyro.plate("kind", 3):
        rate = site("rate", dist.Gamma(shape, 1))
        site("events", dist.Poisson(rate), obs=counts)
        numpyro.deterministic("busy", rate > 5)
    site("below", dist.Uniform(0, rate[0]))
    numpyro.deterministic("total", share.sum())


def assert_conjugate(trace):
    posterior = trace["posterior"]
    assert posterior.attrs["converged"]
    assert set(posterior.data_vars) == {"share", "rate", "busy", "below", "total"}
    assert posterior["rate"].dims == posterior["busy"].dims == ("chain", "draw", "kind")
    assert list(posterior["kind"].values) == ["a", "b", "c"]
    assert (posterior["busy"] == (posterior["rate"] > 5)).all()
    np.testing.assert_allclose(posterior["total"], 1)
    np.testing.assert_array_equal(trace["observed_data"]["events"], COUNTS)
    share = (COUNTS + 1) / (COUNTS + 1).sum()
    laws = {
        "share": (share, np.sqrt(share * (1 - share) / (COUNTS.sum() + 4))),
        "rate": ((COUNTS + 2) / 2, np.sqrt(COUNTS + 2) / 2),
    }
    for name, (means, sds) in laws.items():
        for i in range(3):
            expected = {"mean": (means[i], 0), "sd": (sds[i], 0)}
            assert_moments(posterior[name].values[..., i], expected, name)
    fraction = posterior["below"].values / posterior["rate"].values[..., 0]
    assert_share_below(fraction, 0.9, 0.9)


def test_a_numpyro_model_keeps_its_constraints_names_and_plates():
    trace = sample(
        conjugate,
        {"rate": 4.0},
        args=(COUNTS,),
        dims={"share": ["kind"]},
        coords={"kind": list("abc")},
    )
    assert_conjugate(trace)
    assert trace["posterior"]["share"].dims[2] == "kind"


def test_a_pymc_model_keeps_its_constraints_names_and_coords():
    import pymc as pm

    with pm.Model(coords={"kind": list("abc"), "pair": PAIRS}) as model:
        pm.Data("unused", [1.0, 2.0], dims="pair")
        share = pm.Dirichlet("share", np.ones(3), dims="kind")
        pm.Multinomial("counts", COUNTS.sum(), share, observed=COUNTS)
        rate = pm.Gamma("rate", pm.Data("shape", 9.0), 1, dims="kind", initval=[4] * 3)
        pm.Poisson("events", rate, observed=COUNTS, dims="kind")
        pm.Deterministic("busy", rate > 5, dims="kind")
        pm.Uniform("below", 0, rate[0])
        pm.Deterministic("total", share.sum())
        pm.set_data({"shape": 2.0})
    trace = sample(model, {"below": 1.0, "rate": 3})
    assert_conjugate(trace)
    assert trace["constant_data"]["shape"] == 2
    assert list(trace["constant_data"]["pair"].values) == ["a, 1", "a, 2"]

    with model:
        pm.Bernoulli("switch", 0.5)
    with pytest.raises(InputError, match="'switch' is discrete"):
        sample(model)
    with pm.Model() as model:
        pm.Gamma("y", pm.HalfNormal("shape"), 1, observed=[1.0, -1.0])
    with pytest.raises(InputError, match="because of 'y'"):
        sample(model)
    with pytest.raises(InputError, match="Did you mean 'shape'"):
        sample(model, {"shap": 1})


@SLOW
def test_pymc_changes_no_setting_of_the_process():
    code = """
import os, jax, pymc as pm, foliax
flags = os.environ.get("XLA_FLAGS")
with pm.Model() as model:
    pm.Normal("x", 1e9, 1)
x = foliax.sample(model, progress=False)["posterior"]["x"]
assert 0.9 < x.std() < 1.1
assert not jax.config.jax_enable_x64 and os.environ.get("XLA_FLAGS") == flags
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_values_that_obs_mask_leaves_out_are_imputed():
    def model(y, seen):
        mean = site("mean", dist.Normal(0, 1))
        with numpyro.plate("row", 3):
            site("y", dist.LogNormal(mean, 1), obs=y, obs_mask=seen)

    y, seen = pd.Series(np.exp([1.0, 9.0, 2.0])), np.array([True, False, True])
    posterior = sample(model, args=(y, seen))["posterior"]
    assert_moments(posterior["mean"].values, {"mean": (1, 0), "sd": (3**-0.5, 0)})
    imputed = np.log(posterior["y"].values[..., 1])
    assert_moments(imputed, {"mean": (1, 0), "sd": ((4 / 3) ** 0.5, 0)})


def mixture():
    site("y", dist.Normal(site("label", dist.Bernoulli(0.5)), 1), obs=0.3)


def subsampled():
    mean = site("mean", dist.Normal())
    with numpyro.plate("rows", 3, subsample_size=2) as rows:
        site("y", dist.Normal(mean), obs=jnp.asarray(COUNTS)[rows])


def missing(y):
    site("y", dist.Normal(site("mean", dist.Normal()), validate_args=False), obs=y)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (mixture, {}, "'label' is discrete"),
        (subsampled, {}, "subsample_size"),
        (missing, {"args": (np.nan,)}, "because of 'y'"),
        (missing, {}, "cannot be called with these args"),
        (
            conjugate,
            {"init": {"rate": [1, 2]}, "args": (COUNTS,)},
            "does not fit 'rate'",
        ),
        (mixture, {"init": {"label": 0}}, "Give a NumPyro model its args"),
        (missing, {"args": (1.0,), "dims": {"maen": []}}, "Did you mean 'mean'"),
        (missing, {"args": (COUNTS,), "dims": {"y": ["a", "b"]}}, "has 1 axes"),
        (missing, {"args": np.ones(3)}, r"write args=\(x,\)"),
        (missing, {"args": (1.0,), "init": {"maen": 0}}, "Did you mean 'mean'"),
        (missing, {"args": (1.0,), "dims": {"mean": ["a"]}}, "has 0 axes"),
        (conjugate, {"args": (COUNTS,), "init": {"rate": -1}}, "support of 'rate'"),
        (conjugate, {"args": (COUNTS,), "coords": {"kind": [1]}}, "do not fit"),
        (lambda x: -x @ x, {}, "A log density needs init"),
        (lambda: 0.0, {}, "no numpyro.sample site"),
    ],
)
def test_a_model_that_cannot_be_sampled_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        sample(model, **options)
