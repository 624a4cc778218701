"""The tutorial's code runs, and its assertions hold."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "tutorial.md"


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = (
        re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S),
        {},
    )
    exec("\n".join(blocks), names)
    assert names["fit"].converged and names["loaded"].converged
    assert -names["ranking"].elpd_diff["pooled"] > 2.5 * names["ranking"].dse["pooled"]
