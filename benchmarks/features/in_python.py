"""Each feature in Python: foliax's call, and Bambi's or ArviZ's if they have one.

Where both calls return a float, the two must agree.
"""

import io
from functools import cached_property

import arviz_plots
import arviz_stats
import bambi
import xarray as xr
from matplotlib import pyplot as plt

import foliax
from benchmarks.features.inputs import read

QUIET = {"seed": 0, "progress": False}
SAMPLING = {"chains": 4, "draws": 250} | QUIET
"""Few draws, since the peer holds several arrays of rows × draws."""
OVER = "chain", "draw"


class Sides:
    """One set of draws, with each library's model."""

    def __init__(self, case, data):
        self.model = foliax.Model(case.formula, data, family=case.family)
        self.fit = self.model.fit(**SAMPLING)
        self.peer = bambi.Model(case.formula, data, family=case.family)
        self.peer.build()
        self.rows = range(len(data))
        every = self.fit.trace["posterior"].data_vars
        self.shown = [name for name in every if name != f"1|{case.group}"]

    def trace(self):
        """A copy, as Bambi would have it."""
        tree = self.fit.trace.copy()
        observed = tree["observed_data"].dataset
        tree["observed_data"] = observed.assign_coords(__obs__=self.rows)
        return tree

    def predicted(self, kind="response_params", draws=None):
        tree = self.trace().isel(draw=slice(draws))
        return self.peer.predict(tree, kind=kind, inplace=False)

    @cached_property
    def scored(self):
        """Made once, on the clock of `log_likelihood` alone, since it takes long."""
        tree = self.peer.compute_log_likelihood(self.trace(), inplace=False)
        tree["posterior"] = self.fit.trace["posterior"]  # Bambi's would change r_eff.
        return tree


def tasks(case, data, folder):
    both = Sides(case, data)
    simpler = foliax.fit(case.simpler, data, family=case.family, **SAMPLING)
    return {
        **sampling(case, data, both),
        **estimates(case, both),
        **criticism(case, both, simpler),
        **files(both.fit, folder),
        **plots(case, both, folder),
        **survival(*case.follow_up),
    }


def sampling(case, data, both):
    model, fit, stated = both.model, both.fit, (case.formula, data)
    second = model.fit(**SAMPLING | {"seed": 1})
    return {
        "`Model`": (
            lambda: foliax.Model(*stated, family=case.family),
            lambda: bambi.Model(*stated, family=case.family).build(),
        ),
        "`sample_prior`": (
            lambda: model.sample_prior(**QUIET),
            lambda: both.peer.prior_predictive(1000, var_names=both.shown),
        ),
        "`extend`": (lambda: fit.extend(250, progress=False), None),
        "`pool`": (lambda: foliax.pool([fit, second]), None),
    }


def estimates(case, both):
    fit, number, label = both.fit, case.number, case.label

    def interpret(name, *arguments, **options):
        function = getattr(bambi.interpret, name)
        return lambda: function(both.peer, both.trace(), *arguments, **options)

    def intervals():
        mu = both.predicted()["posterior"]["mu"]
        mu.std(OVER), mu.quantile([0.025, 0.975], OVER)
        return float(mu.mean(OVER).sum())

    found = {
        "`summary`": (
            lambda: fit.summary(levels=True),
            lambda: arviz_stats.summary(fit.trace, kind="stats"),
        ),
        "`predict`": (
            lambda: fit.predict(kind="response", seed=0),
            lambda: both.predicted("response"),
        ),
        "`predict_summary`": (
            lambda: float(fit.predict_summary()["mean"].sum()),
            intervals,
        ),
        "`conditional_effects`": (
            lambda: fit.conditional_effects(number, points=50),
            interpret("predictions", number),
        ),
        "`means`": (lambda: fit.means(label), interpret("predictions", label)),
        "`average`": (
            lambda: fit.average(by=label),
            interpret("predictions", average_by=label),
        ),
        "`slopes`": (
            lambda: fit.slopes(number),
            interpret("slopes", number, average_by="all"),
        ),
        "`contrasts`": (
            lambda: fit.contrasts(label),
            interpret("comparisons", label, average_by="all"),
        ),
        "`hypothesis`": (lambda: fit.hypothesis(f"{number} > 0"), None),
        "`group_coefficients`": (fit.group_coefficients, None),
        "`variance_shares`": (fit.variance_shares, None),
        "`tabulate`": (lambda: str(foliax.tabulate(fit)), None),
    }
    return found | ({} if fit.link == "identity" else {"`ratios`": (fit.ratios, None)})


def criticism(case, both, simpler):
    fit = both.fit
    scores = {
        k: v.loo(progress=False, budget=0) for k, v in (("a", fit), ("b", simpler))
    }

    def sensitivity():
        tree = both.peer.compute_log_prior(both.scored, inplace=False)
        return arviz_stats.psense_summary(tree, var_names=both.shown)

    return {
        "`r2`": (fit.r2, lambda: both.peer.r2_score(both.trace())),
        "`log_likelihood`": (
            lambda: float(fit.log_likelihood().sum()),
            lambda: float(both.scored["log_likelihood"][case.response].sum()),
        ),
        "`to_arviz`": (fit.to_arviz, None),
        "`loo`": (
            lambda: fit.loo(progress=False),
            lambda: arviz_stats.loo(both.scored, pointwise=True),
        ),
        "`compare`": (
            lambda: foliax.compare(scores),
            lambda: arviz_stats.compare(scores),
        ),
        "`kfold`": (lambda: fit.kfold(progress=False), None),
        "`sensitivity`": (fit.sensitivity, sensitivity),
        "`evidence`": (lambda: fit.evidence(**QUIET), None),
        "`bayes_factor`": (lambda: foliax.bayes_factor(fit, simpler, **QUIET), None),
    }


def files(fit, folder):
    """They leave the files that the commands read."""
    ours, theirs = folder / "ours.nc", folder / "theirs.nc"
    return {
        "`save`": (
            lambda: fit.save(ours),
            lambda: fit.trace.to_netcdf(theirs, engine="h5netcdf"),
        ),
        "`load`": (
            lambda: foliax.load(ours),
            lambda: xr.load_datatree(theirs, engine="h5netcdf"),
        ),
    }


def drawn(figure):
    """Most of a plot's work is put off until it is drawn."""
    figure.savefig(io.BytesIO(), format="png", dpi=100)
    plt.close("all")


def plots(case, both, folder):
    fit, shown = both.fit, {"var_names": both.shown}

    def ours(kind, **options):
        return lambda: drawn(fit.plot(kind, **options))

    def theirs(name, tree=both.trace, **options):
        def by_arviz():
            found = getattr(arviz_plots, name)(tree(), backend="matplotlib", **options)
            drawn(found.viz["figure"].item())

        return by_arviz

    def with_prior():
        tree = both.trace()
        tree["prior"] = both.peer.prior_predictive(1000, **shown)["prior"]
        return tree

    def conditional():
        found = bambi.interpret.plot_predictions(both.peer, both.trace(), case.number)
        found.save(io.BytesIO(), format="png", dpi=100)

    averages = fit.average(by=case.label)
    return {
        "Coefficient plot": (
            ours("coefficients"),
            theirs("plot_forest", var_names=[case.number, case.label]),
        ),
        "Trace plot": (ours("trace"), theirs("plot_trace", **shown)),
        "Rank plot": (ours("rank"), theirs("plot_rank", **shown)),
        "Pairs plot": (ours("pairs"), theirs("plot_pair", **shown)),
        "Prior plot": (
            ours("prior"),
            theirs("plot_prior_posterior", with_prior, **shown),
        ),
        "Predictive plot": (
            ours("predictive"),
            theirs("plot_ppc_dist", lambda: both.predicted("response", 50)),
        ),
        "Conditional plot": (ours("conditional", names=case.number), conditional),
        "Groups plot": (
            ours("groups"),
            theirs("plot_forest", var_names=[f"1|{case.group}"], combined=True),
        ),
        "`plot_table`": (lambda: drawn(foliax.plots.plot_table(averages)), None),
        "`report`": (lambda: fit.report(folder / "report.html"), None),
    }


def survival(table, *columns):
    time, event, arm = columns
    formula = f"Surv({time}, {event}) ~ age + {arm}"
    fit = foliax.fit(formula, read(table, [*columns, "age"]), family="cox", **SAMPLING)
    return {
        "`survival`": (lambda: fit.survival(by=arm), None),
        "Survival plot": (lambda: drawn(fit.plot("survival", by=arm)), None),
    }
