import json

from foliax.regression.design import build_design, redesign


def again(design, data, **options):
    """The design of new rows, from nothing but what a saved fit holds."""
    saved = json.dumps(design.learned, allow_nan=False, sort_keys=True)
    return redesign(design.formula, json.loads(saved), data, **options)


def names(design):
    return [name for term in design.terms for name in term.column_names]


def columns(right, data):
    """The matrix of the terms in `right`, with no intercept."""
    return build_design(f"y ~ 0 + {right}", data).matrix
