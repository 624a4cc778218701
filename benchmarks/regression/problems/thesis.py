"""Three GLMs for the thesis's samplers, chosen before any was timed."""

from benchmarks.regression.problems.core import raw


def swiss_labor():
    formula = (
        "participation ~ income + age + I(age ** 2) + education + youngkids + oldkids"
        " + foreign"
    )
    return raw(formula, "bernoulli", "AER", "SwissLabor")


def doctor_visits():
    formula = (
        "visits ~ gender + age + income + illness + reduced + health + private"
        " + freepoor + freerepat + nchronic + lchronic"
    )
    return raw(formula, "poisson", "AER", "DoctorVisits")


def recreation():
    formula = "trips ~ quality + ski + income + userfee + costC + costS + costH"
    return raw(formula, "negativebinomial", "AER", "RecreationDemand")
