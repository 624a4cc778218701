"""Plots and reports of several responses, and of pooled fits."""

import foliax
from tests.regression.analysis.made_up import made_up
from tests.regression.responses.tables import TAGGED, table


def test_each_response_that_has_the_predictor_gets_a_figure():
    fit = made_up([*TAGGED, "n ~ x"], table(), family=["t", "t", "poisson"])
    figures = fit.plot("conditional", names="x")
    assert [each.get_suptitle()[:3] for each in figures.values()] == ["a: ", "n: "]
    labels = [each.get_text() for each in fit.plot().axes[0].get_yticklabels()]
    assert labels == ["a_x", "b_z", "n_x"]


def test_the_report_of_a_pool_of_joint_fits_has_every_section(tmp_path):
    formula = ["a ~ x + (1 | g)", "b ~ 1"]
    fits = [made_up(formula, table(seed=i), rescor=True) for i in range(2)]
    foliax.pool(fits).report(path := tmp_path / "report.html")
    page = path.read_text()
    assert "There is no" not in page
    assert [page.count(f'<img alt="{name}: ') for name in "ab"] == [3, 1]
