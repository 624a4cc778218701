"""The manual lists what is saved, and the examples build what the paper describes."""

import dataclasses
import gzip
import runpy
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

from foliax import flows
from foliax.flows._files import KINDS

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "flows.md").read_text(encoding="utf-8")


def test_the_manual_lists_the_saved_fields():
    for name, kind in KINDS.items():
        fields = ", ".join(field.name for field in dataclasses.fields(kind))
        assert f"| `{name}` | {fields} |" in MANUAL


@pytest.mark.parametrize("factored", [False, True])
def test_the_wide_example_has_the_papers_layers(factored):
    flow = runpy.run_path(ROOT / "examples" / "flows_wide.py")["make_flow"](factored, 0)
    kinds = " ".join(type(layer).__name__ for layer in flow.layers)
    assert kinds == f"Wide {'Dense ' * factored}MixtureCoupling Dense MixtureCoupling"
    assert [len(b) for b in flow.layers[0].tall.network.biases[:-1]] == [256] * 7
    assert [len(b) for b in flow.layers[-1].network.biases[:-1]] == [128] * 4


@pytest.mark.parametrize("variant", ["full", "factored", "baseline"])
def test_the_papers_image_model_builds(variant):
    flow = flows.multiscale_flow((32, 32, 1), variant)
    assert flow.latent_shape == (4, 4, 8)
    x = np.zeros((2, 32, 32, 1), np.uint8)
    assert eqx.filter_eval_shape(flow.log_prob_bound, jax.random.key(0), x).shape == (
        2,
    )


def test_the_image_example_trains_a_small_model(tmp_path, capsys):
    images = np.random.default_rng(0).integers(32, size=(16, 28, 28), dtype=np.uint8)
    for name in ("train", "t10k"):
        content = gzip.compress(bytes(16) + images.tobytes())
        (tmp_path / f"{name}-images-idx3-ubyte.gz").write_bytes(content)
    example = runpy.run_path(ROOT / "examples" / "flows_images.py")
    small = {"scales": 0, "couplings": 1, "components": 1, "width": 2}
    example["MODEL"].update(small)
    example["main"](["full", "--folder", str(tmp_path), "--steps", "2"])
    bits = float(capsys.readouterr().out.split()[-1])
    assert 5 * 28**2 / 32**2 < bits < 6  # above the entropy, and below uniform's 8
