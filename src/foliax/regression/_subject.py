"""What tells one regression's checkpoint from another's."""

import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from foliax import priors
from foliax._devices import digest
from foliax.inference import Subject
from foliax.regression.analysis import Recipe, Rows


def subject_of(
    recipe: Recipe, chosen: Mapping[str, priors.Prior], rows: Rows
) -> Subject:
    """Every value in the rows counts. What was computed from them counts to eight
    digits, since another processor may round it differently."""
    model: list[Any] = [
        *(recipe.formula, recipe.learned, recipe.family.spec, recipe.labels),
        *(recipe.center_predictors, recipe.prior_only),
        re.sub(r" at 0x\w+", "", repr(recipe.method)),
        {name: [type(p).__name__, p.arguments] for name, p in chosen.items()},
    ]
    text = json.dumps(model, default=float)
    rounded = json.loads(text, parse_float=lambda number: f"{float(number):.8g}")
    hashes = pd.util.hash_pandas_object(rows.table, index=False).to_numpy()
    text = json.dumps([rounded, digest(hashes, rows.weights).hex()], sort_keys=True)
    if recipe.family.spec["own"] or any(
        type(prior).__module__ != priors.__name__ for prior in chosen.values()
    ):
        return Subject(text)  # Only the density shows what the user's code does.
    return Subject(text, lambda draws: ())
