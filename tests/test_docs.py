"""The code in the manual runs, and its links lead somewhere.

A page's Python blocks run in order, in one namespace and an empty folder. A block whose
first line is a comment such as `# Needs a cluster.` is only compiled. Where a page
shows what a block prints, the words must match; the numbers differ between processors.
"""

import doctest
import functools
import importlib
import re
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import foliax
from docs.refresh import BLOCK, run
from tests.quick import quick_compilation  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = {p.name: p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
ABOUT_ANY_FIT = {"analysis.md", "formulas.md", "plots.md"}
"""These pages take `data`, `new` and `fit` for granted."""


def blocks(page):
    return BLOCK.findall(PAGES[page].read_text("utf-8"))


def words(text):
    return re.findall(r"[^\W\d]{2,}", text)


@functools.cache
def any_fit():
    random, rows = np.random.default_rng(0), 200
    numbers = ["age", "dose", "year", "people", "exposure"]
    data = pd.DataFrame(random.uniform(1, 20, (rows, 5)), columns=numbers)
    for name, labels in {"sex": "fm", "treatment": "xy", "site": "abc"}.items():
        data[name] = random.choice(list(labels), rows)
    data["cases"] = random.poisson(data.exposure)
    formula = "cases ~ age + sex + treatment + dose + site + offset(log(exposure))"
    fit = foliax.fit(formula, data, family="poisson", chains=8, seed=0, progress=False)
    return {"foliax": foliax, "data": data, "new": data.head(), "fit": fit}


def flows(names):
    assert names["z"].shape == (200, 2) and Path("density.png").exists()


def gaussian(names):
    np.testing.assert_allclose(names["centred"].sum(1), 0, atol=1e-9)


def tutorial(names):
    assert names["loaded"].converged
    assert -names["ranking"].elpd_diff["pooled"] > 2.5 * names["ranking"].dse["pooled"]


def trial(names):
    """Beside `nlme::gls` with `corSymm` and `varIdent`, whose errors are about 2."""
    found = names["differences"]["mean"]
    np.testing.assert_allclose(found, [-3.10, -2.66, -1.78, -0.18], atol=0.5)


def survey(names):
    assert names["covered"].sum() >= 44
    assert names["errors"]["Model"].std() < names["errors"]["Poll"].std() / 2


def meta_analysis(names):
    """Beside `metafor::rma`, whose errors are 0.18 and 0.007."""
    pooled, slope = (names[key].summary()["mean"] for key in ("pooled", "by_latitude"))
    assert abs(pooled["Intercept"] + 0.7145) < 0.06
    assert abs(slope["latitude"] + 0.0291) < 0.004


OUTCOMES = {
    f"{check.__name__.replace('_', '-')}.md": check
    for check in (flows, gaussian, tutorial, trial, survey, meta_analysis)
}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = dict(any_fit()) if page in ABOUT_ANY_FIT else {}
    x64 = jax.config.jax_enable_x64
    try:
        for _, code, shown in blocks(page):
            printed = run(code, names)
            assert not shown or words(printed) == words(shown)
    finally:
        jax.config.update("jax_enable_x64", x64)
        plt.close("all")
    if isinstance(names.get("fit"), foliax.Fit):
        assert names["fit"].converged
    if page in OUTCOMES:
        OUTCOMES[page](names)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", PAGES[page].read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
            assert anchor in slugs


@pytest.mark.parametrize("page", PAGES)
def test_no_section_stands_twice(page):
    text = re.sub(r"```.*?```", "", PAGES[page].read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^## (.*)", text, re.M)
    assert len(set(headings)) == len(headings)


def with_examples():
    source = ROOT / "src"
    for path in sorted(source.rglob("*.py")):
        if ">>> " in path.read_text("utf-8"):
            parts = path.relative_to(source).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__")


@pytest.mark.parametrize("module", list(with_examples()))
def test_docstring_examples_run(module, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(module))
    assert results.attempted and not results.failed
