"""The ordinal families against their textbook definitions."""

import numpy as np
import pandas as pd
import pytest

import foliax
from foliax.priors import HalfNormal
from foliax.regression.families._sequential import ContinuationRatio, StoppingRatio
from tests.quick import quick_compilation  # noqa: F401
from tests.regression import textbook
from tests.regression.analysis.made_up import made_up
from tests.regression.posterior import test_density

FAMILIES = "cumulative", "sratio", "cratio", "acat"
EVERYTHING = "y ~ cs(x + kind) + (1 | g); disc ~ z"


def table(*_):
    random, row = np.random.default_rng(0), np.arange(60)
    columns = {"x": random.normal(3, 1, 60), "z": random.normal(size=60), "g": row % 5}
    return pd.DataFrame(columns | {"y": row % 4, "kind": np.resize(list("abc"), 60)})


def log_chances(family, link, design, at):
    """(labels, rows). The effects of `cs()` take the place of their averages."""
    etas = textbook.predictors(design, at | {"x": 0.0, "kind": np.zeros(2)})
    a = at["threshold"][:, None] - etas["mu"]
    if "cs(x)" in at:
        a -= (design.matrix[:, 1:] @ np.vstack([at["cs(x)"], at["cs(kind)"]])).T
    return textbook.ordinal(family, link, a * np.exp(etas.get("disc", 0)))


def errors(formula, family, link):
    """Of probabilities and log-likelihoods, in rows up to 25 from the thresholds."""
    data = table().assign(far=np.linspace(-12, 12, 60) * (1 + (link == "logit")))
    fixed = {"threshold": [-1, 0.5, 3] if family == "cumulative" else [0.5, -1, 3]}
    fixed |= {"x": 0.1, "cs(x)": [0.2, 0.1, 0], "disc_Intercept": 0}
    fixed |= {"kind": [0, 0.3], "cs(kind)": [0.1, 0.1, -0.2, 0.3, 0.5, 0.1]}
    formula = formula.replace("~", "~ offset(far) +", 1)
    fit = made_up(formula, data, (1, 4), fixed, family=family, link=link)
    at = {k: v.values[0, 0] for k, v in fit.trace["posterior"].items()}
    right = log_chances(family, link, fit._training, at)
    own = right[data.y, data.index]
    assert own.min() < -20
    found = fit.log_likelihood()[0, 0] - own, fit.predict()[0, 0].T - np.exp(right)
    return float(abs(found[0] / (1 - own)).max()), float(abs(found[1]).max())


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_chances_are_the_textbooks_far_into_the_tails(family, link):
    assert max(errors(EVERYTHING, family, link)) < 1e-9


def test_the_twin_tells_stopping_from_continuing(monkeypatch):
    monkeypatch.setattr(StoppingRatio, "_stop_or_go", ContinuationRatio._stop_or_go)
    assert min(errors("y ~ 1", "sratio", "cloglog")) > 0.01


@pytest.mark.parametrize(
    ("family", "centred"), [("sratio", True), ("acat(threshold=equidistant)", False)]
)
def test_the_posterior_is_the_textbooks(family, centred, monkeypatch, x64):
    def log_posterior(model, design, centred, at):
        effects = np.vstack([at["cs(x)"], at["cs(kind)"]])
        np.testing.assert_allclose(effects.mean(1), [at["x"], *at["kind"]])
        thresholds = at["threshold"] - centred * design.matrix[:, 1:].mean(0) @ effects
        if "equidistant" in family:
            assert np.diff(at["threshold"], 2) == pytest.approx(0, abs=1e-9)
            thresholds = thresholds[::2]
        values = {"threshold": thresholds, "x": at["x"], "disc_z": at["disc_z"]}
        values |= dict(zip(["kind[b]", "kind[c]"], at["kind"], strict=True))
        names = "cs(x)", "cs(kind)[b]", "cs(kind)[c]"
        values |= dict(zip(names, effects - effects.mean(1)[:, None], strict=True))
        total = sum(textbook._prior(model.priors[k], v) for k, v in values.items())
        logs = log_chances(model.family, "logit", design, at)
        return total + logs[table().y, table().index].sum()

    monkeypatch.setattr(test_density, "table", table)
    monkeypatch.setattr(test_density, "log_posterior", log_posterior)
    formula = "y ~ cs(x + kind); disc ~ z"
    found = test_density.gaps(formula, family, None, centred, center_predictors=centred)
    assert np.ptp(found) < 1e-5


def test_thresholds_that_cross_leave_probabilities():
    fixed = {"threshold": [-1, 0, 1], "x": 0, "cs(x)": [-0.2, 0, 0.2]}
    fit = made_up("y ~ cs(x)", table(), (1, 4), fixed, family="cumulative")
    chances = fit.predict({"x": [2.5, 10.0]})[0, 0]
    np.testing.assert_allclose(chances.sum("class"), 1)
    assert chances[0].min() > 0.1 and chances[1, 1:3].max() < 1e-300


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ cs(x)", {"family": "poisson"}, "needs an ordinal family"),
        ("y ~ cs(x)", {"family": "categorical"}, "needs an ordinal family"),
        ("y ~ cs(1)", {}, "takes terms"),
        ("y ~ cs(mo(y + 1))", {}, "outside cs"),
        ("y ~ cs(x):z", {}, "interaction"),
        ("y ~ (cs(x) | g)", {}, "group term"),
        ("y ~ 1; disc ~ cs(z)", {}, "response's own formula"),
        ("y ~ 1; disc ~ 0 + kind", {}, "Only ratios of disc"),
        ("y ~ 1; disc ~ I(x + 50)", {}, "Centre that"),
        ("y ~ 1; dics ~ z", {}, "Did you mean 'disc'"),
        ("y ~ 0 + x", {}, "intercept's place in the sratio"),
        ("y ~ cs(x)", {"priors": {"cs(x)": HalfNormal()}}, "can be negative"),
        ("y ~ 1", {"family": "acat(threshold='equal')"}, "equidistant"),
        ("y ~ 1", {"family": "acat(link='probit')"}, "link="),
    ],
)
def test_bad_models_are_refused(formula, options, message):
    with pytest.raises(foliax.InputError, match=message):
        foliax.Model(formula, table(), **{"family": "sratio"} | options)
