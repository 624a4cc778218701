"""Ten regressions as their textbooks state them, chosen before any was timed."""

from benchmarks.regression.problems.core import raw


def wells():
    formula = "switch ~ arsenic * distance + education + association"
    return raw(formula, "bernoulli", "carData", "Wells")


def diamond_prices():
    formula = "price ~ log(carat) + cut + color + clarity"
    return raw(formula, "gamma", "ggplot2", "diamonds")


def quine():
    return raw("Days ~ Eth + Sex + Age + Lrn", "negativebinomial", "MASS", "quine")


def insurance():
    formula = "Claims ~ C(District) + Group + Age + offset(log(Holders))"
    return raw(formula, "poisson", "MASS", "Insurance")


def gasoline():
    return raw("`yield` ~ C(batch) + temp", "beta", "betareg", "GasolineYield")


def exam():
    formula = "normexam ~ standLRT + sex + schavg + (1 + standLRT | school)"
    return raw(formula, "gaussian", "mlmRev", "Exam")


def penicillin():
    formula = "diameter ~ 1 + (1 | plate) + (1 | sample)"
    return raw(formula, "gaussian", "lme4", "Penicillin")


def epil():
    formula = "y ~ lbase * trt + lage + V4 + (1 | subject)"
    return raw(formula, "negativebinomial", "MASS", "epil")


def chem97():
    formula = "score ~ gcsescore + gender + age + (1 | lea) + (1 | school)"
    return raw(formula, "gaussian", "mlmRev", "Chem97")


def respiratory():
    formula = "status ~ centre + treatment + sex + age + month + (1 | subject)"
    return raw(formula, "bernoulli", "HSAUR", "respiratory")
