"""The timed posteriors, as the arguments of `foliax.fit`."""

import sys

from benchmarks.regression.problems import core, unseen, wider


def _suite(module, names):
    return [getattr(module, name) for name in names.split()]


SUITES = {
    "glm": _suite(core, "chimpanzees german rwm5yr caravan"),
    "held_out": _suite(core, "spam nmes boston"),
    "multilevel": _suite(core, "contraception verbagg insteval"),
    "structures": _suite(core, "sleepstudy grouseticks cbpp radon nested_binary"),
    "families": _suite(
        wider,
        "cumulative categorical inflated_poisson inflated_negative inflated_binomial "
        "hurdle_poisson hurdle_negative lognormal weibull tobit truncated dispersion "
        "own_family horseshoe_hitters horseshoe_sparse",
    ),
    "fields": _suite(wider, "traffic"),
    "unseen": _suite(
        unseen,
        "wells diamonds quine insurance gasoline exam penicillin epil chem97 respiratory",
    ),
}
PROBLEMS = {problem.__name__: problem for suite in SUITES.values() for problem in suite}


def problems_named(names):
    """The problems of these suites or names, less those whose data is absent."""
    for name in names:
        for problem in SUITES.get(name) or [PROBLEMS[name]]:
            try:
                problem()
            except FileNotFoundError as error:
                absent = f"Skipping {problem.__name__}: {error.filename} is absent."
                print(absent, file=sys.stderr)
            else:
                yield problem.__name__
