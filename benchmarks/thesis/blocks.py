"""Orthogonal Gibbs on the chimpanzees, by block size and subsampler.

    python -m benchmarks.thesis.blocks 5:hamiltonian 1:hamiltonian 1:slice

Prints ESS per draw and per second, as `benchmarks.regression.rate` measures them, and
that rate over the best NUTS's.
"""

import json
import sys

from benchmarks.regression import rate
from benchmarks.regression.problems.core import chimpanzees
from benchmarks.regression.samplers import measure, run_foliax
from foliax.samplers import Method


def main(choices):
    peer = json.loads(rate.BEST.read_text())["chimpanzees"][0]
    (nuts,) = rate.run("chimpanzees", peer, 1)
    for size, subsampler in (choice.split(":") for choice in choices):
        method = Method("orthogonal_gibbs", block_size=int(size), subsampler=subsampler)
        (run,) = run_foliax(chimpanzees(), method, 1)
        found = measure(*run)
        cells = (
            size,
            subsampler,
            f"{found['ess_per_draw']:.2f}",
            f"{found['rate']:,.0f}",
            f"{found['rate'] / nuts['rate']:.2g}×",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
