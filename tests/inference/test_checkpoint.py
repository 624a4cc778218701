"""Runs that stop and go on: Ctrl-C, kills, full disks, and more draws."""

import itertools
import shutil
import signal
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import foliax
from foliax._devices import digest
from foliax.inference import (
    Ending,
    Plan,
    Problem,
    Settings,
    Subject,
    _checkpoint,
    _placement,
    _store,
    run,
)
from foliax.inference._warmup import Choice
from foliax.priors import Normal
from foliax.samplers import ConjugateLeaves, Frame, Hamiltonian, Stage, Sweep
from tests.inference import stopped
from tests.inference.stopped import DATA, draws_of, fit
from tests.regression.compare import assert_moments, moments

pytestmark = pytest.mark.filterwarnings("ignore:The draws have not converged")
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
FIXTURE = Path(__file__).with_name("version_1.checkpoint")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """Arrange for Ctrl-C when so many more pieces have been drawn."""
    take, left = _store.Store._take, [0, 0]

    def counting(store, end):
        take(store, end)
        left[0] -= 1
        for _ in range(left[1] if left[0] == 0 else 0):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(_store.Store, "_take", counting)
    monkeypatch.setattr(_store, "PIECE_NUMBERS", stopped.PIECE)
    yield lambda after, times=1: left.__setitem__(slice(2), [after, times])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def assert_same(first, second):
    np.testing.assert_array_equal(draws_of(first), draws_of(second))


def test_independent_proposals_stop_and_go_on_to_the_same_draws(press_ctrl_c, path):
    options = {"method": "auto", "chains": 32}
    whole = fit(draws=300, **options)
    assert whole._ending.independent
    press_ctrl_c(after=2)
    with pytest.warns(UserWarning, match="Ctrl-C stopped the run at 100 draws"):
        part = fit(draws=300, **options)
    part.save(path)
    assert_same(foliax.load(path).extend(200, progress=False), whole)


def test_a_checkpoint_takes_the_compiled_moves(path):
    assert_same(fit(draws=50, method="auto", checkpoint=path), fit(draws=50))


@POSIX
def test_a_run_killed_at_random_points_resumes_to_the_same_draws(path, monkeypatch):
    """Until converged, with thinning, and with the seed that the first run chose."""
    held = [0]
    for seed, where in enumerate(["file", "sampling", "journal"]):
        command = [sys.executable, "-m", stopped.__name__, path, where]
        done = subprocess.run([*command, str(seed)], timeout=300)
        assert -done.returncode in (signal.SIGKILL, signal.SIGXFSZ)
        for ending in ("", "-journal"):  # Reading would mend the file.
            shutil.copy(f"{path}{ending}", f"{path}.copy{ending}")
        with closing(sqlite3.connect(f"{path}.copy")) as file:
            held += file.execute("SELECT max(sweep) FROM draws").fetchone()
    assert held == sorted(set(held))

    stopped.lengthen(monkeypatch.setattr)
    resumed = fit(seed=None, checkpoint=path)
    attributes = resumed.trace["posterior"].attrs
    assert_same(resumed, fit(seed=attributes["seed"]))
    assert resumed.converged and attributes["thin"] > 1
    assert_same(resumed, fit(seed=None, checkpoint=path))


def test_ctrl_c_keeps_the_draws_and_any_stop_resumes(path, press_ctrl_c, monkeypatch):
    stopped.lengthen(monkeypatch.setattr)
    whole, random = fit(), np.random.default_rng(1)
    press_ctrl_c(after=2)
    with pytest.warns(foliax.ConvergenceWarning, match="Ctrl-C.*not converged"):
        part = fit(checkpoint=path)
    assert part.interrupted and not part.converged and "Ctrl-C" in part.describe()
    assert_same(part, fit(draws=len(draws_of(part)[0])))
    for stops in itertools.count():  # noqa: B007
        press_ctrl_c(after=random.integers(1, 16))
        with warnings.catch_warnings(action="ignore"):
            if not (last := fit(checkpoint=path)).interrupted:
                break
    assert stops > 3
    assert_same(last, whole)


def test_ctrl_c_within_a_piece_leaves_the_batches_level(press_ctrl_c, monkeypatch):
    whole, keep = fit(draws=3000), _store.Store._keep

    def pressing(store, batch, places, *parts):
        keep(store, batch, places, *parts)
        if batch == 1 and places.start == 256:
            store._asked.set()

    monkeypatch.setattr(_store, "PIECE_NUMBERS", 10**9)
    monkeypatch.setattr(_store.Store, "_keep", pressing)
    with pytest.warns(UserWarning, match="Ctrl-C stopped the run"):
        part = draws_of(fit(draws=10**5))
    count = part.shape[1]
    assert 512 <= count < 10**5
    np.testing.assert_array_equal(part[:, :3000], draws_of(whole)[:, :count])


def test_ctrl_c_is_soon_heard_where_densities_wait_on_a_network(
    press_ctrl_c, monkeypatch
):
    """Processes agree to stop only between pieces, however little work one holds."""
    monkeypatch.setattr(_store, "PIECE_NUMBERS", 10**9)
    monkeypatch.setattr(_placement.Placement, "networked", True)
    press_ctrl_c(after=1)
    with pytest.warns(UserWarning, match="Ctrl-C stopped the run"):
        assert draws_of(fit(draws=2000)).shape[1] <= _store.PIECE_SWEEPS


def test_a_second_ctrl_c_and_one_in_kfold_end_everything(press_ctrl_c):
    result = fit(draws=10)
    press_ctrl_c(after=1, times=2)
    with pytest.raises(KeyboardInterrupt):
        fit()
    press_ctrl_c(after=1)
    with pytest.raises(KeyboardInterrupt):
        result.kfold(2, progress=False)


def test_the_command_writes_its_outputs_after_ctrl_c(tmp_path, press_ctrl_c, capsys):
    from foliax.cli import main

    DATA.to_csv(data := tmp_path / "data.csv", index=False)
    press_ctrl_c(after=1)
    with pytest.raises(SystemExit, match="130"):
        main(["fit", "y ~ kind", str(data), "--no-cache", "-o", f"{data}.nc"])
    assert "Ctrl-C stopped the run" in capsys.readouterr().err
    assert foliax.load(f"{data}.nc").interrupted


def test_more_draws_are_those_of_one_longer_run(path, tmp_path):
    whole, first = fit(draws=700), fit(draws=301, checkpoint=path)
    first.save(tmp_path / "fit.nc")
    for longer in (
        fit(draws=700, checkpoint=path),
        first.extend(99, progress=False).extend(300, progress=False),
        foliax.load(tmp_path / "fit.nc").extend(399, progress=False),
    ):
        assert_same(longer, whole)
        assert longer.summary().equals(whole.summary())
        for group in ("sample_stats", "observed_data"):
            assert longer.trace[group].equals(whole.trace[group])
    assert draws_of(first).shape[1] == 301

    older = replace(first, _ending=None).extend(399, progress=False)
    np.testing.assert_array_equal(draws_of(older)[:, :301], draws_of(first))
    assert_moments(draws_of(older)[..., 3], moments(draws_of(whole)[..., 3]))
    with pytest.raises(foliax.InputError, match="without its rows"):
        replace(first, _rows=None).extend(1)
    with pytest.raises(foliax.InputError, match="were cut"):
        replace(first, trace=first.trace.isel(draw=slice(9))).extend(1)


def test_a_checkpoint_of_anything_else_is_refused_and_kept(path):
    fit(draws=10, checkpoint=path)
    saved, moved = path.read_bytes(), DATA.copy()
    moved.loc[7, "y"] = np.nextafter(moved.y[7], 9)
    for options, said in [
        ({"data": moved}, "other data"),
        ({"formula": "y ~ x"}, "another model"),
        ({"family": "t"}, "another model"),
        ({"priors": {"kind": Normal(0, 1)}}, "another model"),
        ({"weights": np.full(len(DATA), 2)}, "other data"),
        ({"method": "gibbs"}, "another method"),
        ({"seed": 1}, "seed=0"),
        ({"chains": 4}, "chains=32"),
        ({"draws": 9}, "already holds 10"),
    ]:
        with pytest.raises(foliax.InputError, match=said):
            fit(**{"draws": 10, "checkpoint": path} | options)
    assert path.read_bytes() == saved


def test_other_files_are_refused_and_kept(path, tmp_path):
    fit(draws=200, checkpoint=path)
    saved = path.read_bytes()
    with closing(sqlite3.connect(tmp_path / "other.db")) as file:
        file.execute("CREATE TABLE draws (a)")
    place = saved.index(draws_of(fit(draws=200))[3, 100, 0].tobytes())
    for content, said in [
        (b"y", "not a checkpoint"),
        (DATA.to_csv().encode(), "not a checkpoint"),
        ((tmp_path / "other.db").read_bytes(), "not a checkpoint"),
        (saved[:63] + b"\x02" + saved[64:], "newer"),
        (saved[: len(saved) // 2], "damaged"),
        (saved[:place] + bytes(8) + saved[place + 8 :], "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(foliax.InputError, match=said):
            fit(draws=200, checkpoint=path)
        assert path.read_bytes() == content
    with pytest.raises(foliax.InputError, match="folder does not exist"):
        fit(checkpoint=tmp_path / "absent" / "run")

    path.write_bytes(saved)
    with closing(sqlite3.connect(path)) as file:
        file.execute("BEGIN EXCLUSIVE")
        with pytest.raises(foliax.InputError, match="another run is using it"):
            fit(checkpoint=path)


@POSIX
def test_a_full_disk_loses_neither_the_file_nor_the_run(path, monkeypatch):
    import resource

    whole, limits = fit(draws=600), resource.getrlimit(resource.RLIMIT_FSIZE)
    write, held = _checkpoint.Checkpoint.write, []

    def cramped(file, ending, *others, **named):
        size = 400_000 if ending.sweeps < freed else limits[0]
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            write(file, ending, *others, **named)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        held.append(file._sweeps)

    monkeypatch.setattr(_store, "PIECE_NUMBERS", stopped.PIECE)
    monkeypatch.setattr(_checkpoint.Checkpoint, "write", cramped)
    freed = 10**6
    with pytest.warns(UserWarning, match="Cannot add to the checkpoint"):
        part = fit(draws=400, checkpoint=path)
    np.testing.assert_array_equal(draws_of(part), draws_of(whole)[:, :400])
    kept = held[-1]
    assert 0 < kept < 400

    held.clear()
    freed = 500
    with pytest.warns(UserWarning, match="Cannot add to the checkpoint"):
        assert_same(fit(draws=600, checkpoint=path), whole)
    assert (held[0], held[-1]) == (kept, 600)
    assert_same(fit(draws=600, checkpoint=path), whole)


def test_each_write_costs_only_its_new_draws(path, monkeypatch):
    write, changes = _checkpoint.Checkpoint.write, [0]

    def counting(file, *arguments, **named):
        write(file, *arguments, **named)
        changes.append(file._file.total_changes)

    monkeypatch.setattr(_store, "PIECE_NUMBERS", stopped.PIECE)
    monkeypatch.setattr(_checkpoint.Checkpoint, "write", counting)
    fit(draws=500, checkpoint=path)
    assert np.diff(changes).tolist() == [50 + 2] * 10


def test_a_plan_is_known_by_the_digest_that_files_already_hold():
    """Or else their runs would go on to other draws."""
    states = [np.arange(3.0)]
    layout = _placement.Layout(chains=1, batches=1)
    chains = SimpleNamespace(snapshot=lambda: states, layout=layout, recorded=1)
    problem = Problem(None, 3, 3, 1.0, 1.0)
    plan = Choice(problem, Frame.standard(3, 3), rung=3).plan()
    assert plan.description.endswith("4 leapfrog steps")
    held = digest(
        "conjugate directions, one block, Hamiltonian moves of 4 kicks", states
    )
    assert _store.Store(plan, chains, 1, None, None)._origin == held.hex()


def test_a_numpy_seed_of_zero_can_be_written():
    ending = Ending(Settings(seed=np.int64(0)).seed, chains=2, sweeps=1, thin=1)
    assert Ending.from_bytes(ending.to_bytes()).seed == 0


def test_version_1_opens_and_goes_on(path):
    shutil.copy(FIXTURE, path)
    data = {"y": [1.0, 3, 2, 5, 4, 7], "x": [0.0, 1, 2, 3, 4, 5]}
    result = fit("y ~ x", data, seed=None, draws=6, checkpoint=path, method="auto")
    slopes = result.trace["posterior"]["x"].values
    assert slopes.shape == (2, 6)
    np.testing.assert_allclose(
        slopes[:, 3], [0.6815589959154158, 1.0195356426108417], rtol=1e-12
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mirrored:
    """A normal whose positions `sign` mirrors, as another processor's rounding may."""

    centre: float
    sign: float = 1.0

    def evaluate(self, position):
        draw = self.sign * position
        return -0.5 * ((draw - self.centre) ** 2).sum(), draw

    def gradient(self, position):
        return jax.grad(lambda x: self.evaluate(x)[0])(position)


def sample(target, path, draws, angle, probe=None):
    """With such short steps that a chain stays near where it is."""

    def warm(problem, chains, random):
        preconditioner = Frame.standard(2, 2)
        move = Hamiltonian(2, angle=angle)
        sweep = Sweep(ConjugateLeaves(target, preconditioner), (Stage(move, 2),))
        starts = target.centre + angle + random.normal(size=(chains.count, 2))
        chains.place(sweep.foliation, target.sign * starts)
        return Plan(sweep, 100, "")

    settings = Settings(4, draws, 0, False, path, subject=Subject("", probe))
    return run(lambda: Problem(target, 2, 2, 50, 50), settings, warm).record


def test_a_density_is_known_by_its_values(path):
    sample(Mirrored(3.0), path, 10, 0.01)
    sample(Mirrored(3.0), path, 20, 0.01)
    with pytest.raises(foliax.InputError, match="another model"):
        sample(Mirrored(3.000001), path, 30, 0.01)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_chains_go_on_rightly_after_a_warm_up_that_differs(path, sign):
    sample(Mirrored(30.0), path, 300, 0.01, np.asarray)
    values, log_density, _ = sample(Mirrored(30.0, sign), path, 310, 0.02, np.asarray)
    assert np.abs(values - 30).max() < 6
    assert np.ptp(log_density + 0.5 * ((values - 30) ** 2).sum(2)) < 1e-9
    step = np.median(np.abs(values[:, 300] - values[:, 299]))
    assert (step < 0.1) == (sign == 1)
