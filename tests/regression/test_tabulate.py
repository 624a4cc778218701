"""Fits side by side, and a user's text in each format."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import foliax
from tests.regression.analysis.made_up import counts, made_up, table

ODD = [
    "=SUM(A1)",
    "-2+3",
    "a|b",
    "<b>x</b>&amp;",
    "[t](page)",
    "*a*_b_`c`",
    r"50%\input{f}$^#~",
    "two\nlines",
]
TEXTS = pd.DataFrame({"mean": -1.5, "2.5%": -2.0, "97.5%": 0.25}, ODD)


def test_fits_side_by_side():
    firms = table().assign(firm=[f"f{i}" for i in np.arange(60) // 2])
    wide = made_up("y ~ firm + x + kind", firms, family="poisson")
    both = {"Crude": counts(), "Adjusted": wide}
    found = foliax.tabulate(both, labels={"x": "Dose"}, digits=2)
    rows = [re.split(r"  +", line) for line in str(found).splitlines()]
    assert [row[0] for row in rows[1:6]] == [
        *("scale(x)", "kind[b]", "kind[c]", "Dose", "Intercept")
    ]
    cell = "{:.2f} [{:.2f}, {:.2f}]".format(*wide.summary().loc["x"].iloc[[0, 2, 3]])
    assert rows[4] == ["Dose", cell]
    assert rows[-5:-3] == [["firm", "yes"], ["Rows", "60", "60"]]
    assert rows[-1][0].startswith("WARNING for Adjusted")
    found = foliax.tabulate(both, ["kind[c]", "firm"], ratios=True, prob=0.9)
    numbers = pd.read_csv(io.StringIO(found.to_csv()), index_col="term")
    assert numbers.index[:2].tolist() == ["kind[c]", "firm[f1]"]
    expected = wide.ratios(0.9).loc["kind[c]", "5%"]
    assert numbers.loc["kind[c]", "Adjusted 5%"] == pytest.approx(expected)
    assert "Rate ratio: posterior medians, with 90% intervals." in str(found)
    assert "1|g[q]" in str(foliax.tabulate(counts(), "1|g"))


def test_a_table_of_contrasts_keeps_its_probabilities():
    found = foliax.tabulate(counts().means("kind", "h", contrasts="control"))
    assert re.fullmatch(
        r"kind +h +Difference in mean y +P\(>0\)", str(found).split("\n")[0]
    )


def test_text_stays_text(tmp_path):
    found = foliax.tabulate({"@head": TEXTS})
    plain = [text.replace("\n", " ") for text in ODD]
    tokens = MarkdownIt().enable("table").parse(found.to_markdown())
    cells = [token.children for token in tokens if token.type == "inline"][2:-1]
    assert all([part.type for part in cell] == ["text"] for cell in cells)
    assert [cell[0].content for cell in cells[::2]] == plain
    assert cells[1][0].content == "-1.50 [-2.00, 0.25]"

    found.save(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        head, *rows = csv.reader(file)
    assert head[1] == "'@head mean" and rows[0][1] == "-1.5"
    assert [row[0] for row in rows] == ["'=SUM(A1)", "'-2+3", *ODD[2:]]

    latex = found.to_latex()
    assert r"50\%\textbackslash{}input\{f\}\$\textasciicircum{}\#" in latex
    assert "\n{}[t](page)" in latex and "\n{}*a*" in latex
    assert "$-$1.50 [$-$2.00, 0.25]" in latex
    assert "<b>" not in found.to_html()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: foliax.tabulate([]), "needs a result"),
        (lambda: foliax.tabulate("fit.nc"), "this str is neither"),
        (lambda: foliax.tabulate(counts(), "knd"), "Did you mean 'kind'"),
        (lambda: foliax.tabulate(TEXTS, digits=-1), "digits"),
        (lambda: foliax.tabulate(pd.concat([TEXTS] * 2)), "several rows"),
        (lambda: foliax.tabulate([TEXTS, counts().slopes(by="g")]), "levels"),
        (lambda: foliax.tabulate(TEXTS).save("t.xlsx"), r"\.md, \.tex"),
    ],
)
def test_refusals(call, said):
    with pytest.raises(foliax.InputError, match=said):
        call()
