"""The code in the manual runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/regression.md",
        "docs/multilevel.md",
        "docs/families.md",
        "docs/fields.md",
    ],
)
def test_examples_run(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), names)
    assert names["fit"].converged


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [t for t in targets if not (page.parent / t).exists()] == []
