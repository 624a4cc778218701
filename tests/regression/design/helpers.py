from foliax.regression.design import build_design


def names(design):
    return [name for term in design.terms for name in term.column_names]


def columns(right, data):
    """The matrix of the terms in `right`, with no intercept."""
    return build_design(f"y ~ 0 + {right}", data).matrix
