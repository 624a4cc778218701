"""Fit generated problems with several modes or a funnel, beside quadrature.

    python -m benchmarks.regression.traps                 # every kind
    python -m benchmarks.regression.traps outliers --first 20 --problems 5

Prints a row for each kind, and a line for each fit that is wrong or has not converged.
The exit status is 1 if one is wrong and called converged.
"""

import argparse
import sys

import numpy as np

from tests.regression.traps import KINDS, families, spring, terms, usual

SUITES = {
    each.__name__.rpartition(".")[2]: [kind.__name__ for kind in each.KINDS]
    for each in (usual, families, terms)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", choices=[*KINDS, *SUITES])
    parser.add_argument(
        "--first", type=int, default=500, help="lower ones were tuned on"
    )
    parser.add_argument("--problems", type=int, default=20, help="of each kind")
    parser.add_argument("--seeds", type=int, default=1, help="for each problem")
    asked, misled = parser.parse_args(), 0
    for kind in (k for name in asked.kinds or KINDS for k in SUITES.get(name, [name])):
        counts = np.zeros(3, int)
        for number in range(asked.first, asked.first + asked.problems):
            seeds = range(number * asked.seeds, (number + 1) * asked.seeds)
            for fit, wrong in spring(kind, number, seeds):
                counts += 1, fit.converged, fit.converged and bool(wrong)
                if wrong or not fit.converged:
                    print(kind, number, fit.verdict or "Converged.", *wrong, flush=True)
        print(f"| `{kind}` | {' | '.join(map(str, counts))} |", flush=True)
        misled += counts[2]
    sys.exit(int(misled > 0))


if __name__ == "__main__":
    main()
