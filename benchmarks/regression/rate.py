"""Effective draws a second after warm-up, beside the best NUTS.

    python -m benchmarks.regression.rate glm            # a suite, or problems by name
    python -m benchmarks.regression.rate german --search    # find its best peer again

Prints a row of a Markdown table for each problem: the run with the median ratio.
"""

import argparse
import json
import os
import queue
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.models.problems import TITLES as MODELS
from benchmarks.models.problems import TWO_FORMS
from benchmarks.pages import rounded
from benchmarks.regression.problems import PROBLEMS, SUITES, TITLES, problems_named
from benchmarks.regression.samplers import PEERS

BEST = Path(__file__).with_name("best_peers.json")
CUT_OFF = 600
"""Seconds, after which a peer is given up."""


def clean_environment():
    """OpenBLAS free to use this processor, and not competing with the chains."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    return kept | {"OPENBLAS_NUM_THREADS": "1"}


def run(name, sampler, runs, core=None, limit=CUT_OFF):
    module = f"benchmarks.{'models' if name in MODELS else 'regression'}.samplers"
    command = [sys.executable, "-W", "ignore", "-m", module, name, sampler, str(runs)]
    pinned = [] if core is None else ["taskset", "--cpu-list", str(core)]
    try:
        output = subprocess.check_output(
            pinned + command, env=clean_environment(), timeout=limit * runs
        )
    except subprocess.TimeoutExpired:
        return None
    return json.loads(output.splitlines()[-1])


def search(name, peers, limit):
    """Rank the peers, side by side on a core each, and record the order."""
    if not peers:
        grouped = (
            name in TWO_FORMS if name in MODELS else "|" in PROBLEMS[name]()["formula"]
        )
        peers = PEERS + [f"{peer}-centred" for peer in PEERS if grouped]
    cores = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def rate(peer):
        found = run(name, peer, 1, core := cores.get(), limit)
        cores.put(core)
        print(name, peer, found and round(found[0]["rate"], 1), file=sys.stderr)
        return found[0]["rate"] if found else 0

    with ThreadPoolExecutor(cores.qsize()) as pool:
        rates = dict(zip(peers, pool.map(rate, peers), strict=True))
    record = json.loads(BEST.read_text())
    record[name] = sorted(peers, key=rates.get, reverse=True)
    BEST.write_text(json.dumps(record, indent=2) + "\n")


def disagreement(ours, theirs):
    """The largest gap between posterior means, in Monte Carlo standard errors."""
    a = np.array(list(ours["moments"].values())).T
    b = np.array([theirs["moments"][name] for name in ours["moments"]]).T
    return np.max(np.abs(a[0] - b[0]) / np.sqrt(a[1] ** 2 / a[2] + b[1] ** 2 / b[2]))


def in_words(peer):
    words = {"numpyro": "NumPyro", "diag": "diagonal", "low_rank": "low-rank"}
    text = " ".join(words.get(part, part) for part in peer.split("-"))
    return text.replace(" centred", ", centred")


def compare(name, sampler, runs):
    peer = json.loads(BEST.read_text())[name][0]
    pairs = list(zip(run(name, sampler, runs), run(name, peer, runs), strict=True))
    ratios = [ours["rate"] / theirs["rate"] for ours, theirs in pairs]
    ratio = statistics.median_low(ratios)
    ours, theirs = pairs[ratios.index(ratio)]
    ends = ratio, min(ratios), max(ratios)
    ratio, least, most = map(rounded, ends)
    cells = [
        (TITLES | MODELS)[name],
        f"{ours['rate']:,.0f}",
        f"{theirs['rate']:,.{int(theirs['rate'] < 100)}f} {in_words(peer)}",
        f"**{ratio}×**" + f" ({least}–{most})" * (runs > 1),
        ", ".join(f"{each['warmup']:.2f} s" for each in (ours, theirs)),
        f"{max(disagreement(*pair) for pair in pairs):.1f}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*SUITES, *PROBLEMS, *MODELS])
    parser.add_argument("--search", nargs="*", metavar="PEER")
    parser.add_argument("--method", default="auto", help="for a model, auto or pymc")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--limit", type=int, default=CUT_OFF, help="of a search, in s")
    options = parser.parse_args()
    models = [name for name in options.names if name in MODELS]
    others = [name for name in options.names if name not in MODELS]
    for name in [*problems_named(others), *models]:
        if options.search is None:
            compare(name, f"foliax-{options.method}", options.runs)
        else:
            search(name, options.search, options.limit)


if __name__ == "__main__":
    main()
