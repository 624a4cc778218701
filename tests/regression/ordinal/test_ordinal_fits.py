"""Sampled ordinal fits: beside R's maximum likelihood, and calibrated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foliax
from benchmarks.regression.problems.ordinal import marriages
from foliax.priors import Normal
from tests.regression import test_calibration, textbook
from tests.regression.compare import draws_of
from tests.shared import SLOW

BETWEEN = "1|2", "2|3", "3|4", "4|5"
THRESHOLDS = [f"threshold[{each}]" for each in BETWEEN]
SPECIFIC = [f"cs(parent)[{each}]" for each in BETWEEN]
PLAIN = "yearsmarried", "parent"
EQUIDISTANT = "cumulative(threshold='equidistant')"
MODELS = {
    "sratio": ("cs(parent)", "sratio", None, [*THRESHOLDS, PLAIN[0], *SPECIFIC]),
    "acat": ("parent", "acat", None, [*THRESHOLDS, *PLAIN]),
    "equidistant": ("parent", EQUIDISTANT, "probit", [THRESHOLDS[0], "gap", *PLAIN]),
    "disc": (
        "parent; disc ~ parent",
        "cumulative",
        "cloglog",
        [*THRESHOLDS, *PLAIN, "disc_parent"],
    ),
    "cs": ("cs(parent)", "cumulative", None, [*THRESHOLDS, *SPECIFIC, PLAIN[0]]),
}


@pytest.mark.parametrize("case", MODELS)
def test_the_posterior_agrees_with_maximum_likelihood(case):
    """likelihood.R made the estimates. Three people with no children give the lowest
    rating, so some posteriors are skewed."""
    right = json.loads(Path(__file__).with_name("likelihood.json").read_text())[case]
    terms, family, link, names = MODELS[case]
    data = marriages().assign(parent=lambda data: 1.0 * (data.children == "yes"))
    formula = f"rating ~ yearsmarried + {terms}"
    fit = foliax.fit(formula, data, family=family, link=link, seed=0, progress=False)
    assert fit.converged
    draws = draws_of(fit)
    draws["gap"] = draws[THRESHOLDS[3]] - draws[THRESHOLDS[2]]
    found = np.array([draws[name].ravel() for name in names])
    np.testing.assert_array_less(
        abs(found.mean(1) - right["estimate"]), 0.5 * found.std(1)
    )
    np.testing.assert_allclose(found.std(1), right["error"], rtol=0.15)


def test_a_loaded_fit_keeps_its_options_when_it_is_fitted_again(tmp_path):
    options = {
        "family": "sratio(threshold='equidistant')",
        "seed": 0,
        "progress": False,
    }
    fit = foliax.fit("rating ~ cs(age); disc ~ gender", marriages(), **options)
    fit.save(tmp_path / "fit.nc")
    loaded = foliax.load(tmp_path / "fit.nc")
    both = [each.kfold(2, progress=False).elpd for each in (fit, loaded)]
    assert both[0] == both[1] == pytest.approx(fit.loo().elpd, abs=15)


@SLOW
@pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")
@pytest.mark.parametrize(
    "family",
    ["sratio", "acat"],
)
def test_ranks_are_uniform(family, monkeypatch):
    """With an effect for each threshold, and a formula for the discrimination."""
    priors = dict.fromkeys(["threshold", "z", "cs(z)"], Normal(0, 1))
    monkeypatch.setattr(test_calibration, "PRIORS", priors | {"disc_x": Normal(0, 0.3)})
    monkeypatch.setattr(test_calibration, "respond", lambda random, family, y: y)

    def simulate(random):
        """Tables are kept if both thresholds are central, which only the data
        decide."""
        data = pd.DataFrame({"z": random.normal(size=40), "x": np.arange(40) % 2})
        thresholds, (slope, disc) = random.normal(size=2), random.normal(0, [1, 0.3])
        effects = slope + np.array([1, -1]) * random.normal(0, 0.5**0.5)
        a = (thresholds[:, None] - np.outer(effects, data.z)) * np.exp(
            disc * data.x.values
        )
        y = (textbook.ordinal(family, "logit", a) + random.gumbel(size=(3, 40))).argmax(
            0
        )
        if np.bincount(y, minlength=3).min() < 3:
            return simulate(random)
        truth = {"z": slope, "disc_x": disc, "cs(z)[0|1]": effects[0]}
        truth |= {"threshold[0|1]": thresholds[0], "threshold[1|2]": thresholds[1]}
        return "y ~ cs(z); disc ~ x", family, data, truth, y

    assert test_calibration.least_p_value(simulate, 50, "auto") > 1e-3
