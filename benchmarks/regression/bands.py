"""How often a smooth's 95% band covers a curve with a sharp bend, beside mgcv's.

    python -m benchmarks.regression.bands

A cell has the percentage over all rows, and over the twentieth of them at the bend.
`Rscript` must be on the path. Nothing is timed.
"""

import argparse
import io
import subprocess

import numpy as np
import pandas as pd

import foliax

ROWS, NOISE = 200, 0.3
CURVES = {
    "log x": (np.log, 0.0),
    "A narrow peak on a line": (lambda x: x + 2 * np.exp(-400 * (x - 0.5) ** 2), 0.5),
}
MGCV = """suppressMessages(library(mgcv))
for (rows in split(d <- read.csv(file("stdin")), d$table)) {
  fit <- gam(y ~ s(x, k = rows$k[1]), data = rows, method = "REML")
  found <- predict(fit, se = TRUE)
  cat(1 * (abs(found$fit - rows$truth) < 1.96 * found$se.fit), "\\n")
}"""


def in_mgcv(tables):
    command, text = ["Rscript", "-e", MGCV], tables.to_csv()
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, check=True
    )
    return np.loadtxt(io.StringIO(done.stdout)).ravel()


def simulated(random, curve, number):
    x = random.uniform(size=ROWS)
    rows = pd.DataFrame({"x": x, "truth": curve(x), "table": number})
    rows["y"] = random.normal(rows.truth, NOISE)
    fit = foliax.fit("y ~ s(x)", rows, seed=number, progress=False)
    band, knots = fit.predict_summary(), fit.trace["posterior"].sizes["s(x)_dim"] + 2
    return rows.assign(k=knots, held=rows.truth.between(band["2.5%"], band["97.5%"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    repeats, random = parser.parse_args().repeats, np.random.default_rng(0)
    for name, (curve, bend) in CURVES.items():
        tables = pd.concat([simulated(random, curve, i) for i in range(repeats)])
        distance = (tables.x - bend).abs().to_numpy()
        near = distance < np.quantile(distance, 0.05)
        every = tables.held.to_numpy(), in_mgcv(tables), in_mgcv(tables.assign(k=10))
        cells = (f"{100 * e.mean():.0f}, {100 * e[near].mean():.0f}" for e in every)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
