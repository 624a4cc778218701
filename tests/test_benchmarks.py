"""`python -m benchmarks` rewrites the manual's tables, and nothing else."""

import shutil

import pytest

from benchmarks import chart
from benchmarks.__main__ import remake
from benchmarks.pages import DOCS, Manual, cells
from benchmarks.sections import SECTIONS

ROW = "| A loss | 1 | 2 | **0.5×** (0.4–1,200) | | |"


@pytest.fixture
def copy(tmp_path):
    return Manual(shutil.copytree(DOCS, tmp_path / "docs"))


def printing(*lines, status=0):
    return f'python -X utf8 -c "print(*{lines}, sep=chr(10)); exit({status})"'


def texts(manual):
    return {page.name: page.read_text("utf-8") for page in manual.folder.glob("*.md")}


def test_every_table_stands_once_and_the_summary_is_current():
    manual = Manual()
    assert sorted(n for n, _, _ in manual.tables()) == sorted([*SECTIONS, "summary"])
    assert manual.rows("summary") == [*map(cells, chart.summary(chart.ratios(manual)))]


def test_a_table_is_remade_alone_and_reaches_the_summary_and_the_chart(copy):
    assert remake(copy, {"held_out": [printing("A remark", ROW), printing(ROW)]}) == []
    assert copy.rows("held_out") == [cells(ROW)] * 2
    assert ["Three more GLMs", "2", "0.5×", "0.5×", "0.5×"] in copy.rows("summary")
    assert "A loss" in (copy.folder / "speed.svg").read_text("utf-8")
    for name in ("held_out", "summary"):
        old = next(match for n, _, match in Manual().tables() if n == name)
        copy.write(name, old["rows"].splitlines())
    assert texts(copy) == texts(Manual())


def test_failures_and_rows_that_do_not_fit_lose_nothing(copy):
    sections = {
        "glm": [printing(ROW), printing(ROW, status=1)],
        "held_out": [printing("| Too | short |")],
        "families": [printing("No rows")],
    }
    assert remake(copy, sections) == list(sections)
    assert texts(copy) == texts(Manual())
