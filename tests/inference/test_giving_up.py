"""Independence chains that seem hopeless give way after a look at a few parameters."""

import signal

import numpy as np
import pytest

import foliax
from foliax.inference import _run


def test_ctrl_c_during_that_look_leaves_diagnostics_for_all(monkeypatch):
    def pressed(values):
        monkeypatch.setattr(_run, "diagnose", diagnose)
        signal.raise_signal(signal.SIGINT)
        return diagnose(values)

    diagnose = _run.diagnose
    monkeypatch.setattr(_run, "diagnose", pressed)
    monkeypatch.setattr(_run, "_first_goal", lambda *_: 50)
    monkeypatch.setattr(_run, "HOPELESS", 0)
    monkeypatch.setattr(_run._independence, "worth_a_second_try", lambda *_: False)
    random, g = np.random.default_rng(0), np.arange(300) % 60
    data = {"y": random.normal(random.normal(size=60)[g]), "g": g}
    with pytest.warns(foliax.ConvergenceWarning):
        fit = foliax.fit("y ~ (1 | g)", data, seed=0, progress=False)
    assert fit.interrupted
    assert len(fit._diagnostics.r_hat) > _run.WATCHED
