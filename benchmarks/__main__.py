"""Measure again, and rewrite the manual's tables, summary and chart.

    python -m benchmarks                # every table, which takes hours
    python -m benchmarks glm unseen     # only these
    python -m benchmarks summary        # only the summary and the chart

A table is left as it was if one of its commands fails.
"""

import argparse
import shlex
import subprocess
import sys

from benchmarks import chart
from benchmarks.pages import DOCS, Manual
from benchmarks.sections import SECTIONS


def rows_of(command):
    """Run a command, showing what it prints, and yield the rows among that."""
    print(command, flush=True)
    words = [sys.executable if w == "python" else w for w in shlex.split(command)]
    options = {"stdout": subprocess.PIPE, "encoding": "utf-8", "cwd": DOCS.parent}
    with subprocess.Popen(words, **options) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith("|"):
                yield line.strip()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def remake(manual, sections):
    """Returns the names of the tables that could not be made."""
    failed = []
    for name, commands in sections.items():
        try:
            manual.write(name, [row for each in commands for row in rows_of(each)])
        except (subprocess.CalledProcessError, ValueError) as error:
            print(error, file=sys.stderr)
            failed.append(name)
    groups = chart.ratios(manual)
    manual.write("summary", list(chart.summary(groups)))
    chart.draw(groups, manual.folder / "speed.svg")
    return failed


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("tables", nargs="*", choices=[*SECTIONS, "summary"])
    names = parser.parse_args().tables or SECTIONS
    if failed := remake(Manual(), {n: SECTIONS[n] for n in names if n != "summary"}):
        sys.exit(f"Left as they were: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
