"""Join a response's regression with the models of its variables in `me()`."""

from dataclasses import replace

from foliax.errors import prefixed
from foliax.regression.model._choices import Choices
from foliax.regression.model._joint import named_after, renumbered
from foliax.regression.model._propriety import check_proper
from foliax.regression.model._regression import Regression
from foliax.regression.model._specify import specify_response
from foliax.regression.model._true_values import with_borrowed
from foliax.regression.terms import Design, predictor_of


def with_measured(
    regression: Regression, design: Design, choices: Choices, centred: bool
) -> Regression:
    """Each model's variables start with the name of what is measured."""
    for name, own in design.measured.items():
        with prefixed(f"For the true values of {name}: "):
            part, _, y = specify_response(
                own,
                "gaussian",
                None,
                choices.of(name, alone=True),
                centred=centred,
                centred_slopes=True,
                across=regression.across,
            )
            check_proper(part, y)
        places = {k: (len(regression.terms) + k, None) for k in part.terms}
        terms = {
            places[k][0]: named_after(term, name, {}) for k, term in part.terms.items()
        }
        likelihoods = (renumbered(each, name, places) for each in part.likelihoods)
        predictors = {predictor_of(name, k): at for k, at in part.predictors.items()}
        regression = replace(
            regression,
            likelihoods=(*regression.likelihoods, *likelihoods),
            predictors={**regression.predictors, **predictors},
            terms={**regression.terms, **terms},
        )
    regression.check_names()
    return with_borrowed(regression)
