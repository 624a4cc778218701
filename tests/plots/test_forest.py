"""A forest plot draws the data, the posterior and the prediction where it says."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from foliax.errors import InputError
from tests.regression.analysis.made_up import made_up, table

STUDIES = table(12).assign(study=list("lkjihgfedcba"), paper=list("uvw") * 4)
Z = stats.norm.ppf(0.975) * np.array([-1, 1])


def labels(axes):
    return [each.get_text() for each in axes.get_yticklabels()]


def ends(lines):
    return np.array(lines.get_segments())[..., 0]


def test_studies_diamond_and_prediction_interval():
    fixed = {"1|study_sigma": 2}
    fit = made_up("se(x, w) ~ (1 | study)", STUDIES, (4, 2000), fixed)
    (axes,) = fit.plot("forest").axes
    assert labels(axes) == [*STUDIES.study, "Pooled", "A new study"]
    observed, _, shrunken, _, new = axes.collections
    assert_allclose(ends(observed), STUDIES[["x"]].to_numpy() + np.outer(STUDIES.w, Z))
    draws = fit.trace["posterior"]
    own = (draws["Intercept"] + draws["1|study"]).sel(
        study__factor_dim=labels(axes)[:12]
    )
    assert_allclose(ends(shrunken), own.quantile([0.025, 0.975], ("chain", "draw")).T)
    pooled = fit.summary().loc["Intercept"]
    assert_allclose(axes.patches[0].get_xy()[:3, 0], pooled[["2.5%", "mean", "97.5%"]])
    assert_allclose(ends(new)[0], pooled["mean"] + 2 * Z, atol=0.2)  # 3 errors

    (ratios,) = fit.plot("forest", ratios=True, sort=True).axes
    order = np.argsort(STUDIES.x)
    assert ratios.get_xscale() == "log"
    assert labels(ratios)[:12] == list(STUDIES.study[order])
    assert_allclose(np.log(ends(ratios.collections[0])), ends(observed)[order])


def test_a_factor_makes_subgroups_and_other_moderators_are_held():
    fixed = {"Intercept": 1, "kind": [10, 20], "z": 100}
    fit = made_up("se(x, w) ~ z + kind + (1 | study)", STUDIES, fixed=fixed)
    (axes,) = fit.plot("forest", at={"z": 2}).axes
    assert labels(axes)[:9] == [
        "kind = a",
        *"lifc",
        "Pooled",
        "A new study",
        "",
        "kind = b",
    ]
    centres = [each.get_xy()[1, 0] for each in axes.patches]
    assert_allclose(centres[-3:], [201, 211, 221])
    assert_allclose(centres[:4], 1 + 100 * STUDIES.z[::3])
    assert axes.texts[-1].get_text().endswith("Pooled at z = 2")
    assert (
        fit.plot("forest", by=False).axes[0].texts[-1].get_text().endswith("kind = a")
    )
    with pytest.raises(InputError, match="must be a factor"):
        fit.plot("forest", by="z")


def test_the_effects_of_one_paper_stay_together():
    fit = made_up("se(x, w) ~ (1 | study) + (1 | paper)", STUDIES)
    assert labels(fit.plot("forest").axes[0])[:5] == [
        "u, l",
        "u, i",
        "u, f",
        "u, c",
        "v, k",
    ]
    named = fit.plot("forest", labels=STUDIES.study.str.upper())
    assert labels(named.axes[0])[:2] == ["L", "I"]


def test_no_new_study_without_an_independent_effect_for_it():
    related = pd.DataFrame(np.eye(12) + 1, STUDIES.study, STUDIES.study)
    for right in ("1", "(1 | gr(study, cov=A))"):
        matrices = {"A": related} if "A" in right else None
        fit = made_up(f"se(x, w) ~ {right}", STUDIES, matrices=matrices)
        assert labels(fit.plot("forest").axes[0])[-1] == "Pooled"
    with pytest.raises(InputError, match="standard errors"):
        made_up("x ~ (1 | g)").plot("forest")


def test_an_axis_of_ratios_has_their_name():
    fit = made_up("se(x, w) ~ (1 | study)", STUDIES)
    logged = made_up("se(log(z), w) ~ 1", STUDIES)
    figures = [fit.plot("forest", ratios=each) for each in (True, "Odds ratio")]
    figures.append(logged.plot("forest", ratios=True))
    assert [e.axes[0].get_xlabel() for e in figures] == ["Ratio", "Odds ratio", "z"]
