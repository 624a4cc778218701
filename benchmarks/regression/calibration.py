"""Simulation-based calibration of the less common families and links. Nothing is timed.

    python -m benchmarks.regression.calibration --repeats 200

Prints the least p-value of each case's tests, times their number.
"""

import argparse
import warnings

import foliax
from tests.regression.families.calibration import CASES, p_value

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--repeats", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", foliax.ConvergenceWarning)  # The runs are short.
    for case in options.cases or CASES:
        print(f"| {case} | {min(p_value(case, options.repeats), 1):.2g} |", flush=True)
