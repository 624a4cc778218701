"""Orthogonal Gibbs on the chimpanzees, by block size and subsampler.

    python -m benchmarks.thesis.blocks 3:hamiltonian 1:hamiltonian 1:slice

The rate is that of `benchmarks.regression.rate`, and the peer's is the one on record.
"""

import json
import sys

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.regression.problems import chimpanzees
from benchmarks.regression.rate import BEST
from benchmarks.regression.samplers import run_foliax
from foliax.samplers import Method


def main(choices):
    peer = max(json.loads(BEST.read_text())["chimpanzees"].values())
    for size, subsampler in (choice.split(":") for choice in choices):
        method = Method("orthogonal_gibbs", block_size=int(size), subsampler=subsampler)
        named, seconds, _ = run_foliax(chimpanzees(), 0, method)
        draws = np.stack(list(named.values()))
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        ess = min(array_stats.ess(draws).min(), tail.min())
        print(
            f"| {size} | {subsampler} | {ess / draws[0].size:.2f} | "
            f"{ess / seconds:,.0f} | {ess / seconds / peer:.2f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
