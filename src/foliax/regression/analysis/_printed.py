"""A fit with many parameters, cut down to one screen."""

import itertools
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foliax.regression.analysis._interest import MANY, described, of_interest, stem

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

WHOLE = 30
"""So many parameters, or priors, are all printed."""
ROWS, PRIORS = 24, 10
"""Of more, so many are. With the lines around them they take under 50."""
NAMED = 3  # of the variables that are left out


def abridged_summary(
    fit: "Fit", summary: pd.DataFrame, most: int = ROWS
) -> tuple[pd.DataFrame, str]:
    """A short summary as it is. Of a long one, `most` rows with the terms of interest
    first, and a sentence on the rest."""
    if len(summary) <= max(WHOLE, most):
        return summary, ""
    every, wanted = described(fit), set(of_interest(fit))
    owners = np.repeat(list(every), [each.size for each in every.values()])
    first = np.flatnonzero([name in wanted for name in owners])
    # Then come the intercepts and the sds, and the shorter variables before the longer.
    others = {
        name: each.size > MANY
        for name, each in every.items()
        if each.role in ("intercept", "other") and name not in wanted
    }
    second = [i for i, name in enumerate(owners) if others.get(name) is False]
    second = second[: max(most // 3, most - len(first))]
    shown = [*first[: most - len(second)], *second]
    rest = Counter(
        f"{stem(name)}…" if every[name][:2] == ("dummies", 1) else name
        for name in np.delete(owners, shown).tolist()
    )
    parts = [f"{count:,} of {name}" for name, count in rest.most_common(NAMED)]
    if more := sum(count for _, count in rest.most_common()[NAMED:]):
        parts.append(f"{more:,} more")
    note = f"Not shown: {', '.join(parts)}. summary() has all {len(summary):,}."
    return summary.iloc[shown], note


def abridged_priors(description: str) -> str:
    """A model's text, with a few of its priors if it has many.

    It works on the text, which is what a saved fit holds.
    """
    head, mark, tail = description.partition("\nPriors:\n")
    lines = tail.split("\n")
    listed = list(itertools.takewhile(lambda e: not e.startswith("Note: "), lines))
    if len(listed) <= WHOLE:
        return description
    pairs = [[part.strip() for part in line.partition(" ~ ")[::2]] for line in listed]
    stems = [stem(name) for name, _ in pairs]
    sizes, firsts = Counter(stems), {key: stems.index(key) for key in set(stems)}
    # Each of a few, and the first of many that are named alike.
    kept = [i for i, key in enumerate(stems) if sizes[key] <= MANY or firsts[key] == i]
    shown = [pairs[i] for i in kept[:PRIORS]]
    width = max(len(name) for name, _ in shown)
    own = [f"  {name:<{width}} ~ {prior}" for name, prior in shown]
    own.append(f"  and {len(listed) - len(shown):,} more, which describe() lists")
    return head + mark + "\n".join([*own, *lines[len(listed) :]])
