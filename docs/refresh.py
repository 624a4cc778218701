"""Run the worked pages, and rewrite what they print and draw: `python docs/refresh.py`.

A `text` block that follows a `python` block holds what that prints. Figures go to
docs/figures, under the names that the pages give them.
"""

import contextlib
import io
import re
import sys
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parent
WORKED = "../README.md", "trial.md", "survey.md", "meta-analysis.md"
BLOCK = re.compile(r"(```python\n(.*?)```)(?:\n\n```text\n(.*?)```)?", re.S)


def run(code, names):
    """What a block prints. One that opens as `# Needs a cluster.` is only compiled."""
    compiled = compile(code, "<block>", "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if not code.startswith("# Needs "):
            exec(compiled, names)
    return re.sub(r" +\n", "\n", printed.getvalue())


def refresh(page):
    names = {}

    def rewritten(block):
        printed = run(block[2], names)
        return block[1] + f"\n\n```text\n{printed}```" * bool(printed)

    with contextlib.chdir(DOCS / "figures"):
        text = BLOCK.sub(rewritten, page.read_text("utf-8"))
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    matplotlib.use("agg")
    for name in sys.argv[1:] or WORKED:
        refresh(DOCS / name)
