"""A fit or a checkpoint goes on with the priors and the sampler that it had."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import foliax
from foliax.geometry import Euclidean
from foliax.priors import Normal
from foliax.regression.analysis._stored_method import sampler_of
from foliax.samplers import Hamiltonian, Method
from tests.regression.analysis.made_up import made_up
from tests.regression.first_defaults.make import DATA, FAR, GIVEN, OPTIONS, RARE
from tests.regression.own_code import make as own_code

pytestmark = pytest.mark.filterwarnings("ignore:The draws have not converged")
OLD = Path(__file__).with_name("first_defaults")


class Stated(Exception):
    pass


@pytest.fixture
def stated(monkeypatch):
    """The regression that a call is about to sample."""

    def stop(regression, *arguments):
        raise Stated(regression)

    def catch(call):
        with monkeypatch.context() as patch, pytest.raises(Stated) as caught:
            patch.setattr("foliax.regression._sample.build_problem", stop)
            call()
        return caught.value.args[0]

    return catch


def again(fit, folder, **options):
    fit.save(folder / "fit.nc")
    return foliax.load(folder / "fit.nc", **options)


@pytest.mark.parametrize("name", ["rare", "far"])
def test_an_old_fit_keeps_its_priors_and_its_centring(name, stated, tmp_path):
    old = foliax.load(OLD / f"{name}.nc")
    for fit in (old, again(old, tmp_path)):
        for call in (
            lambda fit=fit: fit.extend(1, progress=False),
            lambda fit=fit: fit.kfold(2, progress=False),
        ):
            regression = stated(call)
            assert regression.priors == old.priors
            assert not any(term.moved_priors for term in regression.terms.values())


def test_a_new_fit_keeps_its_slopes_centred_and_rescales_to_folds(stated, tmp_path):
    fit = again(made_up(FAR, DATA, family="poisson", priors=GIVEN), tmp_path)
    regression = stated(lambda: fit.kfold(2, progress=False))
    assert any(term.moved_priors for term in regression.terms.values())
    assert regression.priors["Intercept"] != fit.priors["Intercept"]


def test_an_old_fit_goes_on_with_its_wide_prior_and_its_method():
    old = foliax.load(OLD / "rare.nc")
    assert old.priors["flag"].sigma > 13
    longer = old.extend(1000, progress=False).trace["posterior"]
    assert longer.attrs["sampler"] == old.trace["posterior"].attrs["sampler"]
    effect = np.linspace(-100, 5, 10_000)
    mass = np.exp(-2 * np.exp(effect) - (effect / old.priors["flag"].sigma) ** 2 / 2)
    assert longer["flag"].mean() == pytest.approx(effect @ mass / mass.sum(), rel=0.2)


def test_an_old_checkpoint_goes_on_only_under_its_own_priors(tmp_path):
    path = Path(shutil.copy(OLD / "rare.checkpoint", tmp_path))
    with pytest.raises(foliax.InputError, match="default priors have changed"):
        foliax.fit(RARE, DATA, draws=6, checkpoint=path, **OPTIONS)
    assert path.read_bytes() == (OLD / "rare.checkpoint").read_bytes()

    priors = foliax.load(OLD / "rare.nc").priors
    priors["flag"] = Normal(0, priors["flag"].sigma)  # The file's 0 was 0.0.
    fit = foliax.fit(RARE, DATA, priors=priors, draws=6, checkpoint=path, **OPTIONS)
    draws = fit.trace["posterior"]["flag"].values
    assert draws.shape == (2, 6)
    np.testing.assert_allclose(
        draws[:, 3], [-6.477712875914527, -10.956588749814383], rtol=1e-12
    )


def test_an_old_checkpoint_with_uncentred_slopes_is_refused(tmp_path):
    path = Path(shutil.copy(OLD / "far.checkpoint", tmp_path))
    priors = foliax.load(OLD / "far.nc").priors
    with pytest.raises(foliax.InputError, match="far slopes centred"):
        foliax.fit(FAR, DATA, priors=priors, draws=6, checkpoint=path, **OPTIONS)
    assert path.read_bytes() == (OLD / "far.checkpoint").read_bytes()


def test_a_checkpoint_notices_a_small_move_of_a_large_centre(tmp_path):
    def fit(mu, draws):
        options = {"draws": draws, "checkpoint": tmp_path / "run", **OPTIONS}
        return foliax.fit(RARE, DATA, priors={"flag": Normal(mu, 1e-9)}, **options)

    fit(1, 4)
    with pytest.raises(foliax.InputError, match="another prior for 'flag'"):
        fit(1 + 1e-9, 4)
    assert fit(np.nextafter(1, 2), 6).trace["posterior"].sizes["draw"] == 6


def test_a_checkpoint_notices_directions_that_print_alike(tmp_path):
    def fit(skew):
        directions = np.array([[1, 0.5 + skew], [0, 1]])
        method = Method("conjugate_directions", None, directions, "elliptical", 2)
        options = {"draws": 4, "checkpoint": tmp_path / "run", **OPTIONS}
        return foliax.fit(RARE, DATA, method=method, **options)

    fit(0)
    with pytest.raises(foliax.InputError, match="comes from another method"):
        fit(1e-12)


def made_with(method):
    fit = made_up("y ~ x")
    return replace(fit, _recipe=replace(fit._recipe, method=method))


@pytest.mark.parametrize(
    "method",
    [
        "conjugate_directions",
        Method("conjugate_directions"),
        Method("gibbs", directions=[[1, 2], [0, 1]], scan="random", stop_after=1),
        Method("orthogonal_gibbs", subsampler="nuts", block_size=2),
        Method("orthogonal_gibbs", subsampler=Hamiltonian(7, angle=0.5)),
    ],
)
def test_a_loaded_fit_has_its_method_with_its_options(method, tmp_path):
    loaded = again(again(made_with(method), tmp_path), tmp_path)
    assert repr(sampler_of(loaded._recipe.method)) == repr(method)


def test_a_method_that_holds_code_must_be_passed_again(tmp_path):
    fit = made_with(method := Method("orthogonal_gibbs", Euclidean()))
    with pytest.raises(foliax.InputError, match="its own generator"):
        again(fit, tmp_path).extend(1)
    assert sampler_of(again(fit, tmp_path, method=method)._recipe.method) is method
    with pytest.raises(foliax.InputError, match="made with the method"):
        again(fit, tmp_path, method=Method("gibbs"))


FULL_DISK = """
import errno, os, resource, sys, foliax
fit, path = foliax.load(sys.argv[1]), sys.argv[2]
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
for room in (0, 3000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        fit.save(path)
    except OSError as error:
        print(errno.errorcode[error.errno], open(path).read())
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
fit.save(path)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")
def test_a_full_disk_costs_neither_the_fit_nor_the_old_file(tmp_path):
    (path := tmp_path / "fit.nc").write_text("old")
    command = [sys.executable, "-c", FULL_DISK, OLD / "rare.nc", path]
    assert subprocess.check_output(command, text=True) == "EFBIG old\n" * 3
    assert list(tmp_path.iterdir()) == [path]
    assert foliax.load(path).formula == RARE


def test_own_code_is_known_by_its_values_at_draws(tmp_path):
    own_code.fit(path := tmp_path / "run", 4)
    for change in ({"shift": 1e-6}, {"power": 2.0001}):
        with pytest.raises(foliax.InputError, match="comes from another model"):
            own_code.fit(path, 6, **change)


def test_an_old_checkpoint_of_own_code_goes_on_unless_new_draws_differ(tmp_path):
    old = Path(own_code.__file__).with_name("own.checkpoint")
    path, earlier = Path(shutil.copy(old, tmp_path)), "is from an earlier foliax"
    refused = pytest.raises(foliax.InputError, match="as its draws show")
    with pytest.warns(UserWarning, match=earlier), refused:
        own_code.fit(path, 100, shift=5.0)
    assert path.read_bytes() == old.read_bytes()

    with pytest.warns(UserWarning, match=f"{earlier}|not converged"):
        draws = own_code.fit(path, 100).trace["posterior"]["x"].values
    assert draws[:2, 49].tolist() == [-0.2232784268754335, -0.12270968232756072]
    # The file now records the code by its values at draws, and so gives no warning.
    longer = own_code.fit(path, 101).trace["posterior"]["x"].values
    np.testing.assert_array_equal(longer[:, :100], draws)
