import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from flowjax.bijections import Coupling, Loc
from flowjax.distributions import StandardNormal

from foliax import flows
from foliax.errors import InputError
from tests.flows.random_layers import randomise

# Every kind of part, as the first release wrote it. Never write this file again.
VERSION_1 = Path(__file__).with_name("version-1.npz")


def test_a_version_1_file_gives_the_values_that_it_gave_then():
    flow = flows.load(VERSION_1)
    z = flow.encode(np.arange(4).reshape(2, 2, 1), 0.5)
    np.testing.assert_allclose(np.ravel(z), [0.024408875, -0.81307095], rtol=1e-4)


def test_a_version_2_file_gives_the_densities_that_it_gave_then():
    """It has defensive layers and networks with a reach. Never write it again."""
    flow = flows.load(VERSION_1.with_name("version-2.npz"))
    x = np.cos(np.arange(24)).reshape(3, 2, 4, 1) * [[[[1]]], [[[3]]], [[[30]]]]
    np.testing.assert_allclose(
        flow.log_prob(x), [-9.666847, -20.17415, -271.6248], rtol=1e-5
    )


def test_a_version_1_checkpoint_goes_on_as_it_did_then(tmp_path):
    """The file is from 25 steps of this call. Never write it again."""
    path = shutil.copy(VERSION_1.with_name("checkpoint-1.npz"), tmp_path)
    i, history = np.arange(60.0), []
    x = np.c_[i * 37 % 61 / 8 - 3.3, i**2 % 53 / 16 - 1.1, i**3 % 47 / 4 + 0.1]
    found = flows.load(path).log_prob(x[:3])
    np.testing.assert_allclose(found, [-8.077303, -7.113363, -6.568861], rtol=1e-5)
    small = {"latent_dim": 2, "blocks": 1, "components": 2, "width": 2}
    flows.fit(x, max_steps=50, checkpoint=path, callback=history.append, **small)
    np.testing.assert_allclose(history, [[50, -6.182852, -6.939103]], rtol=1e-4)


def with_flowjax(seed, activation=jax.nn.relu):
    coupling = Coupling(
        jax.random.key(seed),
        transformer=Loc(0.0),
        untransformed_dim=1,
        dim=2,
        nn_width=1,
        nn_depth=0,
        nn_activation=activation,
    )
    layers = [flows.ActNorm(3), flows.Tall(3, 2, factored=True), coupling]
    return flows.Flow(layers, StandardNormal((2,)))


def test_custom_parts_load_to_the_bit_from_stand_ins(tmp_path):
    path, x = tmp_path / "flow", np.random.default_rng(0).normal(size=(9, 3))
    flow, other = randomise(with_flowjax(0)), with_flowjax(1)
    flow.save(path)
    loaded = flows.load(path, custom=[other.layers[2], other.base])
    np.testing.assert_array_equal(loaded.log_prob(x), flow.log_prob(x))
    with pytest.raises(InputError, match=r"\['Coupling', 'StandardNormal'\]"):
        flows.load(path)
    with pytest.raises(InputError, match="same arguments"):
        flows.load(path, [with_flowjax(0, jax.nn.tanh).layers[2], other.base])


def test_actnorm_starts_from_the_data_once(tmp_path):
    x = np.random.default_rng(0).normal([5, -5], [10, 0.1], size=(64, 2))
    blocks = [
        [flows.ActNorm(2), flows.Dense(2, matrix=3 * np.eye(2))] for _ in range(2)
    ]
    still = {"validation": 0, "max_steps": 1, "learning_rate": 1e-12}
    flow = flows.fit(x, flows.Flow([flows.stack(blocks)]), **still)
    z = np.array(flow.encode(x))
    np.testing.assert_allclose([z.mean(0), z.std(0)], [[0, 0], [3, 3]], atol=1e-3)
    flow.save(tmp_path / "flow")
    again = flows.fit(2 * x, flows.load(tmp_path / "flow"), **still)
    np.testing.assert_allclose(again.encode(x), z, atol=1e-5)


def rewritten(path, **changes):
    with np.load(VERSION_1) as archive:
        arrays = dict(archive)
    description = json.loads(arrays["description"].tobytes()) | changes
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    np.savez(path, **arrays)
    return path


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"version 4.*Upgrade"):
        flows.load(rewritten(tmp_path / "new.npz", version=4))


def test_damaged_and_foreign_files_get_one_message(tmp_path):
    whole = VERSION_1.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(b'"layers"') + 20] ^= 1
    for name, content in [("empty", b""), ("cut", whole[:-99]), ("flipped", flipped)]:
        (tmp_path / name).write_bytes(content)
    np.savez(tmp_path / "other.npz", x=np.ones(2))
    np.savez(tmp_path / "pickled.npz", description=np.array([{}], object))
    rewritten(tmp_path / "kind.npz", layers=[{"kind": "builtins.print"}])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="damaged, or is not a saved flow"):
            flows.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left")

    path = tmp_path / "flow"
    path.write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        flows.Flow([flows.Dense(2)]).save(path)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_float64_is_not_silently_rounded(tmp_path):
    with jax.enable_x64():
        flows.Flow([flows.Dense(2)]).save(tmp_path / "flow")
    with pytest.raises(InputError, match="enable_x64"):
        flows.load(tmp_path / "flow")
