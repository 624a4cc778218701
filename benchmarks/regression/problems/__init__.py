"""The timed posteriors, as the arguments of `foliax.fit`."""

import sys

from benchmarks.regression.problems import core, related, thesis, unseen, wider

_SUITES = {
    "glm": {
        core.chimpanzees: "Chimpanzees, logistic",
        core.german: "German credit, logistic",
        core.rwm5yr: "`rwm5yr`, Poisson",
        core.caravan: "`Caravan`, logistic",
    },
    "multilevel": {
        core.contraception: "`Contraception`, 60 groups",
        core.verbagg: "`VerbAgg`, crossed",
        core.insteval: "`InstEval`, crossed, 4,114 levels",
    },
    "held_out": {
        core.spam: "`spam7`, logistic, heavy-tailed predictors",
        core.nmes: "`NMES1988`, negative binomial",
        core.boston: "`Boston`, t",
    },
    "structures": {
        core.sleepstudy: "`sleepstudy`, correlated slopes",
        core.grouseticks: "`grouseticks`, Poisson, nested",
        core.cbpp: "`cbpp`, binomial",
        core.radon: "Minnesota radon, correlated slopes",
        core.nested_binary: "Simulated binary, two rows a level, nested",
    },
    "tiny_groups": {
        core.muscatine: "`muscatine`, binary, two rows a level",
        core.immunisation: "`guImmun`, binary, 1.4 rows a level, nested",
    },
    "families": {
        wider.cumulative: "`bfi`, cumulative",
        wider.categorical: "`BEPS`, categorical",
        wider.inflated_poisson: "`bioChemists`, zero-inflated Poisson, `psi ~`",
        wider.inflated_negative: "`NMES1988`, zero-inflated negative binomial",
        wider.inflated_binomial: "`cbpp`, zero-inflated binomial",
        wider.hurdle_poisson: "`bioChemists`, hurdle Poisson",
        wider.hurdle_negative: "`NMES1988`, hurdle negative binomial, `psi ~`",
        wider.lognormal: "`cancer`, censored lognormal",
        wider.weibull: "`rotterdam`, censored Weibull",
        wider.tobit: "`Affairs`, censored Gaussian",
        wider.truncated: "`medpar`, Poisson without zeros",
        wider.dispersion: "`CPS1985`, `sigma ~`",
        wider.own_family: "`Boston`, a user's logistic family",
        wider.horseshoe_hitters: "`Hitters`, horseshoe on 19 correlated columns",
        wider.horseshoe_sparse: "Simulated logistic, horseshoe on 200 columns",
    },
    "fields": {wider.traffic: "New York traffic accidents, BYM2 on 1,921 areas"},
    "related": {
        related.phylogeny_gaussian: "A tree of 500 species, Gaussian",
        related.phylogeny_poisson: "A tree of 500 species, overdispersed Poisson",
    },
    "unseen": {
        unseen.wells: "`Wells`, logistic, 3,020 rows",
        unseen.diamond_prices: "`diamonds`, gamma, 53,940 rows",
        unseen.quine: "`quine`, negative binomial, 146 rows",
        unseen.insurance: "`Insurance`, Poisson with an offset, 64 rows",
        unseen.gasoline: "`GasolineYield`, beta, 32 rows",
        unseen.exam: "`Exam`, correlated slopes, 4,059 rows",
        unseen.penicillin: "`Penicillin`, crossed, 144 rows",
        unseen.epil: "`epil`, negative binomial, 59 groups",
        unseen.chem97: "`Chem97`, nested, 31,022 rows",
        unseen.respiratory: "`respiratory`, logistic, 111 groups",
    },
    "thesis": {
        thesis.swiss_labor: "`SwissLabor`, logistic, 872 rows",
        thesis.doctor_visits: "`DoctorVisits`, Poisson, 5,190 rows",
        thesis.recreation: "`RecreationDemand`, negative binomial, 659 rows",
    },
}
SUITES = {name: list(suite) for name, suite in _SUITES.items()}
PROBLEMS = {problem.__name__: problem for suite in SUITES.values() for problem in suite}
TITLES = {p.__name__: title for suite in _SUITES.values() for p, title in suite.items()}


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
