"""Traits of species on a simulated phylogeny."""

import numpy as np
import pandas as pd

SPECIES = 500


def yule_tree(tips, random):
    """The tips' correlations under Brownian motion, on a tree of pure birth."""
    shared = np.zeros((2, 2))
    while True:
        shared += np.eye(len(shared)) * random.exponential(1 / len(shared))
        if len(shared) == tips:
            break
        lineages = np.append(np.arange(len(shared)), random.integers(len(shared)))
        shared = shared[np.ix_(lineages, lineages)]
    labels = [f"sp{i:03}" for i in range(tips)]
    return pd.DataFrame(shared / shared[0, 0], labels, labels)


def _species():
    """One row a species, with a predictor that is itself partly inherited."""
    random = np.random.default_rng(0)
    tree = yule_tree(SPECIES, random)
    inherited = np.linalg.cholesky(tree) @ random.normal(size=(SPECIES, 2))
    x = 0.7 * (inherited[:, 0] + random.normal(size=SPECIES))
    data = pd.DataFrame({"species": tree.index, "obs": np.arange(SPECIES), "x": x})
    return data, tree, 1.5 + 0.5 * x + 0.7 * inherited[:, 1], random


def phylogeny_gaussian():
    data, tree, eta, random = _species()
    return {
        "formula": "y ~ x + (1 | gr(species, cov=A))",
        "data": data.assign(y=random.normal(eta, 0.5)),
        "family": "gaussian",
        "matrices": {"A": tree},
    }


def phylogeny_poisson():
    data, tree, eta, random = _species()
    return {
        "formula": "y ~ x + (1 | gr(species, cov=A)) + (1 | obs)",
        "data": data.assign(y=random.poisson(np.exp(random.normal(eta, 0.3)))),
        "family": "poisson",
        "matrices": {"A": tree},
    }
