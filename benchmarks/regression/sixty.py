"""Sixty regressions that nobody chose, with raw columns and defaults, beside R.

    python -m benchmarks.regression.sixty
    python -m benchmarks.regression.sixty --seed 1 --only 7 12

problems/drawn.py has the rule. Each is fitted once, with no compile cache, in a process
that has fitted only other models. `Rscript` must be on the path, with glmmTMB,
jsonlite, mgcv, nnet, ordinal, quantreg and survival. The exit status is 1 unless all
converge.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import foliax
from benchmarks.regression.everyday import ENVIRONMENT, fit_another
from benchmarks.regression.problems.drawn import LETTER, draw

UP_TO_A_CONSTANT = {"cox", "cumulative"}
LIMIT = 180
"""Seconds, after which a fit is stopped and counts as failed."""


def stop(*_):
    raise TimeoutError(f"Stopped after {LIMIT} s.")


def in_r(problems):
    """The seconds and linear predictors of those that R has a peer for, and can fit."""
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), []
        for place, (recipe, _, _, data, _) in problems.items():
            if recipe.peer:
                data.to_csv(folder / f"{place}.csv", index=False)
                jobs.append({"name": place, **recipe._replace(prepare=0)._asdict()})
        (folder / "jobs.json").write_text(json.dumps(jobs))
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, folder], env=ENVIRONMENT, check=True)
        return {
            int(p.stem): json.loads(p.read_text()) for p in folder.glob("[0-9]*.json")
        }


def gap(fit, theirs):
    """The root mean square, over rows, of the two predictors' gap in posterior sds."""
    fit = fit[fit.responses[0]] if len(fit.responses) > 1 else fit
    ours = fit.predict(kind="link", draws=1000, seed=0).values
    theirs = np.array(theirs, float)
    ours = ours.reshape(-1, len(theirs), ours[0, 0].size // len(theirs))
    ours = ours[..., -theirs.shape[1] :]
    if fit.family in UP_TO_A_CONSTANT:
        ours, theirs = ours - ours.mean(1, keepdims=True), theirs - theirs.mean(0)
    return np.sqrt(np.mean((ours.mean(0) - theirs) ** 2 / ours.var(0)))


def title(problem):
    named = re.sub(
        LETTER,
        lambda letter: problem.columns.get(letter[0], letter[0]),
        problem.recipe.formula,
    )
    named = named.replace("|", "\\|")
    return f"`{problem.source}` | `{named}` | {problem.recipe.family.replace('_', ' ')}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=7, help="lower ones were tuned on")
    parser.add_argument("--only", type=int, nargs="+", help="places, from 0")
    asked = parser.parse_args()
    problems = dict(enumerate(draw(asked.seed)))
    problems = {place: problems[place] for place in asked.only or problems}
    peers, ratios, failed = in_r(problems), [], False
    fit_another()
    signal.signal(signal.SIGALRM, stop)
    for place, problem in problems.items():
        recipe, start = problem.recipe, time.perf_counter()
        options = {"family": recipe.family, "seed": 0, "progress": False}
        signal.alarm(LIMIT)
        try:
            fit = foliax.fit(recipe.formula, problem.data, **options, **problem.options)
        except Exception as error:
            print(f"{place}: {error!r}", file=sys.stderr)
            print(f"| {title(problem)} | | failed | | | |", flush=True)
            failed = True
            continue
        finally:
            signal.alarm(0)
        ours, cells = time.perf_counter() - start, " | |"
        failed |= not fit.converged
        if peer := peers.get(place):
            ratios.append(ours / peer["seconds"][0])
            cells = f"{peer['seconds'][0]:.2g} s | {ratios[-1]:.1f}× | "
            cells += f"{gap(fit, peer['predictors']):.2f}"
        elif recipe.peer:
            cells = "failed | |"
        seconds = f"{ours:.2g} s" + ", not converged" * (not fit.converged)
        rows = f"{len(problem.data):,}"
        print(f"| {title(problem)} | {rows} | {seconds} | {cells} |", flush=True)
    if ratios:
        print(f"| Geometric mean | | | | | | {geometric_mean(ratios):.1f}× | |")
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
