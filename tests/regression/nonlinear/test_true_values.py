"""`mi()` and `me()`: missing values and measurement error."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import foliax
from foliax import InputError
from foliax.cli import main
from foliax.regression.analysis import Draws
from foliax.regression.analysis._integrated import integrated
from foliax.regression.posterior import _true_values
from tests.quick import quick_compilation  # noqa: F401
from tests.regression.analysis.made_up import made_up
from tests.regression.nonlinear.twin import gaps, gradient_error
from tests.regression.test_calibration import least_p_value
from tests.shared import SLOW

MISSING = ["y ~ mi(x) + z", "mi(x) ~ z"]
normal = stats.norm.logpdf


def table(rows=30, seed=0):
    """x is missing where y is high, and w measures it with the error e."""
    random = np.random.default_rng(seed)
    z = random.normal(size=rows)
    x = random.normal(1 + 0.6 * z)
    y = random.normal(1 + x - 0.5 * z, 0.7)
    e, v = random.uniform(0.4, 0.9, rows), random.lognormal(0.3 * x, 0.4)
    gone = random.random(rows) < special.expit(2 * (y - 2.6))
    data = {"y": y, "z": z, "x": np.where(gone, np.nan, x), "w": random.normal(x, e)}
    data |= {"e": e, "v": np.where(random.random(rows) < 0.3, np.nan, v), "u": v}
    return pd.DataFrame(data | {"g": np.arange(rows) % 5, "b": 1 * (y > 2)})


def fit(formula, data, **options):
    return foliax.fit(formula, data, seed=0, progress=False, **options)


def model_of(formula, data, **options):
    """With N(0, 2²) priors on all, or halves of that, and their log density."""
    names = foliax.Model(formula, data, **options).priors
    priors = {
        k: "HalfNormal(2)" if "sigma" in k[-5:] else "Normal(0, 2)" for k in names
    }
    model = foliax.Model(
        formula, data, priors=priors, center_predictors=False, **options
    )
    return model, lambda at: normal([at[name] for name in names], 0, 2).sum()


def completed(column, values):
    found = column.to_numpy().copy()
    found[np.isnan(found)] = values
    return found


def chained():
    """Two variables with gaps, one positive, in an interaction and in a function."""
    d = table()
    formula = [
        "b ~ mi(x) * log(mi(v)) + z:mi(x)",
        "mi(v) ~ mi(x)",
        "mi(x) ~ z + (1 | g)",
    ]
    model, prior = model_of(formula, d, family=["bernoulli", "lognormal", "gaussian"])

    def twin(at):
        x, v = completed(d.x, at["x_missing"]), completed(d.v, at["v_missing"])
        eta = at["b_Intercept"] + (at["b_mi(x)"] + at["b_z:mi(x)"] * d.z) * x
        eta += (at["b_log(mi(v))"] + at["b_mi(x):log(mi(v))"] * x) * np.log(v)
        middle = np.exp(at["v_Intercept"] + at["v_mi(x)"] * x)
        mean = at["x_Intercept"] + at["x_z"] * d.z + at["x_1|g"][d.g]
        return (
            special.log_expit((2 * d.b - 1) * eta).sum()
            + stats.lognorm.logpdf(v, at["v_sigma"], scale=middle).sum()
            + normal(x, mean, at["x_sigma"]).sum()
            + normal(at["x_1|g"], 0, at["x_1|g_sigma"]).sum()
            + prior(at)
        )

    return model, twin


def measured():
    """The true values nest in a factor with many levels."""
    d = table(44).assign(g=np.arange(44) // 2)
    model, prior = model_of(["y ~ me(w, e) * z + (1 | g)", "sigma ~ z"], d)

    def twin(at):
        x = at["w_true"]
        mean = at["Intercept"] + (at["me(w, e)"] + at["me(w, e):z"] * d.z) * x
        mean += at["z"] * d.z + at["1|g"][d.g]
        own = at["w_Intercept"] + at["w_z"] * d.z + at["w_1|g"][d.g]
        return (
            normal(d.y, mean, np.exp(at["sigma_Intercept"] + at["sigma_z"] * d.z)).sum()
            + (normal(x, own, at["w_sigma"]) + normal(d.w, x, d.e)).sum()
            + sum(normal(at[k], 0, at[f"{k}_sigma"]).sum() for k in ("1|g", "w_1|g"))
            + prior(at)
        )

    return model, twin


def both():
    """Gaps and errors in a predictor of a nonlinear formula, and gaps in its
    response."""
    d = table()
    d = d.assign(y=d.y.where(d.g > 0), e=d.e.where(d.x.notna()) * (d.g != 1))
    formula = ["mi(y) ~ a + exp(r * mi(x))", "a ~ 1", "r ~ 1", "mi(x, e) ~ z"]
    given = {"y_a_Intercept": "Normal(0, 2)", "y_r_Intercept": "Normal(0, 2)"}
    given |= dict.fromkeys(["x_Intercept", "x_z"], "Normal(0, 2)")
    given |= dict.fromkeys(["x_sigma", "y_sigma"], "HalfNormal(2)")
    model = foliax.Model(formula, d, family=["t", "gaussian"], center_predictors=False,
                         priors=given | {"y_nu": "Exponential(0.1)"})  # fmt: skip
    d = d[d.y.notna() | d.x.notna()]

    def twin(at):
        x = completed(d.x.where(d.e == 0), at["x_true"])
        mean = at["y_a_Intercept"] + np.exp(at["y_r_Intercept"] * x)
        return (
            np.nansum(stats.t.logpdf(d.y, at["y_nu"], mean, at["y_sigma"]))
            + normal(x, at["x_Intercept"] + at["x_z"] * d.z, at["x_sigma"]).sum()
            + np.nansum(normal(d.x, x, d.e.where(d.e > 0)))
            + normal([at[name] for name in given], 0, 2).sum()
            - 0.1 * at["y_nu"]
        )

    return model, twin


@pytest.mark.parametrize("case", [chained, measured, both])
def test_the_density_is_the_textbooks(case):
    assert np.ptp(gaps(*case())) < 1e-5


def test_a_map_that_lacks_its_determinant_is_rejected(monkeypatch):
    place = _true_values.TrueValuesLast.place

    def broken(self, position):
        inner = self.rest.place(position[: self.rest.size])
        return place(self, position)._replace(log_density=inner.log_density)

    monkeypatch.setattr(_true_values.TrueValuesLast, "place", broken)
    assert np.ptp(gaps(*chained())) > 0.1


def test_the_gradient_is_that_of_the_density():
    assert gradient_error(model_of(MISSING, table())[0]) < 1e-5


def test_mi_recovers_what_complete_cases_bias():
    data, truth = table(600), {"Intercept": 1, "mi(x)": 1, "z": -0.5, "sigma": 0.7}
    found = fit(MISSING, data)["y"].summary()
    assert np.all(np.abs(found["mean"] - pd.Series(truth)) < 2.5 * found["sd"])
    complete = fit("y ~ x + z", data, missing="drop").summary()
    assert complete["mean"]["x"] < 1 - 3.5 * complete["sd"]["x"]


def test_me_undoes_the_attenuation_and_spares_a_correlated_predictor():
    data = table(300)
    found, naive = (fit(f"y ~ {x} + z", data).summary() for x in ("me(w, e)", "w"))
    for name, plain, true in (("me(w, e)", "w", 1), ("z", "z", -0.5)):
        assert abs(found["mean"][name] - true) < 2.5 * found["sd"][name]
        assert abs(naive["mean"][plain] - true) > 2.5 * naive["sd"][plain]


def test_a_response_with_errors_has_their_variance_added():
    d = table(60)
    found = fit("mi(w, e) ~ z", d)
    at = found.trace["posterior"]
    mean, sigma = at["Intercept"] + at["z"] * d.z[7], at["sigma"]
    wanted = normal(d.w[7], mean, np.hypot(sigma, d.e[7]))
    np.testing.assert_allclose(found.log_likelihood()[..., 7], wanted)
    twin = fit("se(w, e) ~ z + (1 | row)", d.assign(row=d.index)).summary()
    assert found.summary()["mean"]["sigma"] == pytest.approx(
        twin["mean"]["1|row_sigma"], abs=0.03
    )
    with pytest.raises(InputError, match=r"Use loo\(\)"):
        found.kfold(2, progress=False)


def test_a_response_that_nothing_reads_just_lacks_its_rows():
    found, dropped = fit("mi(x) ~ z", table()), fit("x ~ z", table(), missing="drop")
    pd.testing.assert_frame_equal(found.summary(), dropped.summary())
    assert "add nothing" in found.notes[0]
    assert np.isfinite(found.predict(table(), kind="response")).all()


@pytest.fixture(scope="module")
def imputed():
    return fit(["y ~ mi(x) * z", "mi(x) ~ z"], table(60).set_index(np.arange(60) + 100))


def test_rows_that_were_fitted_read_their_own_draws(imputed, tmp_path):
    imputed.save(tmp_path / "fit.nc")
    loaded, at, d = (
        foliax.load(tmp_path / "fit.nc"),
        imputed.trace["posterior"],
        table(60),
    )
    gone = np.flatnonzero(d.x.isna())
    assert at["x_missing_dim"].values.tolist() == list(map(str, gone + 100))
    x = np.tile(d.x, (*at["y_z"].shape, 1))
    x[..., gone] = at["x_missing"]
    a, b, c, both = (
        at[f"y_{k}"].values[..., None] for k in ("Intercept", "mi(x)", "z", "mi(x):z")
    )
    z = d.z.to_numpy()
    np.testing.assert_allclose(loaded["y"].predict(), a + c * z + (b + both * z) * x)
    slopes = loaded["y"].slopes()["mean"]
    np.testing.assert_allclose(
        slopes, [(b + both * z).mean(), (c + both * x).mean()], 1e-6
    )
    contrast = loaded["y"].contrasts("x", [0, 2])["mean"].item()
    assert contrast == pytest.approx(2 * slopes["x"])
    assert np.isfinite(loaded["y"].conditional_effects("z")).all(axis=None)
    assert not loaded["x"].log_likelihood()[..., gone].any()
    assert np.isnan(loaded.trace["observed_data"]["x"][gone]).all()


def test_new_rows_draw_their_gaps_from_the_model(imputed):
    at, new = imputed.trace["posterior"], {"x": [2.0, np.nan], "z": [0.0, 1.0]}
    found = imputed["y"].predict(new, seed=0)
    np.testing.assert_allclose(found[..., 0], at["y_Intercept"] + 2 * at["y_mi(x)"])
    x = (found[..., 1] - at["y_Intercept"] - at["y_z"]) / (
        at["y_mi(x)"] + at["y_mi(x):z"]
    )
    scores = (x - at["x_Intercept"] - at["x_z"]) / at["x_sigma"]
    assert stats.kstest(scores.values.ravel(), "norm").pvalue > 1e-3


def test_new_measurements_are_shrunk_and_effects_are_of_true_values():
    found = fit("y ~ me(w, e)", table(60))
    at = found.trace["posterior"]
    predicted = found.predict({"w": [4.0, 4.0], "e": [0.0, 1.0]}, seed=0)
    x = (predicted - at["Intercept"]) / at["me(w, e)"]
    np.testing.assert_allclose(x[..., 0], 4)
    share = at["w_sigma"] ** 2 / (at["w_sigma"] ** 2 + 1)
    scores = (x[..., 1] - 4 * share - (1 - share) * at["w_Intercept"]) / share**0.5
    assert stats.kstest(scores.values.ravel(), "norm").pvalue > 1e-3
    slope = at["me(w, e)"].mean().item()
    assert found.slopes()["mean"].to_dict() == pytest.approx({"w": slope})
    curve = found.conditional_effects("w", at={"w": [0, 1]})["mean"]
    assert curve.diff().iloc[1] == pytest.approx(slope)


def test_loo_integrates_the_true_values_out():
    """Given the measurement, y is normal with the variance σ² + slope² · var(x | w)."""
    d = table(60)
    found = fit("y ~ me(w, e)", d)
    at = {k: v.values.ravel() for k, v in found.trace["posterior"].data_vars.items()}
    w, e, y = (d[name].to_numpy()[:, None] for name in "wey")
    share = at["w_sigma"] ** 2 / (at["w_sigma"] ** 2 + e**2)
    mean = at["Intercept"] + at["me(w, e)"] * (
        share * w + (1 - share) * at["w_Intercept"]
    )
    sd = np.sqrt(at["sigma"] ** 2 + at["me(w, e)"] ** 2 * share * e**2)
    wanted = -np.log(np.exp(-normal(y, mean, sd)).mean(1))
    np.testing.assert_allclose(found.loo().elpd_i, wanted, atol=0.02)


@pytest.mark.parametrize("sigma", [1, 0.001])
def test_a_true_value_is_integrated_however_well_the_response_tells_it(sigma):
    d, slope = table(), "me(w, e)"
    fixed = {"Intercept": 0, slope: 2, "sigma": sigma, "w_Intercept": 0, "w_sigma": 1}
    found, share = made_up(f"y ~ {slope}", d, fixed=fixed), 1 / (1 + d.e**2)
    wanted = normal(d.y, 2 * share * d.w, np.sqrt(sigma**2 + 4 * share * d.e**2))
    scores = integrated(found, found._training, Draws(found.trace, 100))(d.index)
    np.testing.assert_allclose(scores, np.tile(wanted, (100, 1)).T, atol=1e-3)


def test_a_peak_that_fixed_nodes_miss_leaves_a_row_its_own_draws():
    d = table()
    fixed = {"Intercept": 0, "me(w, e)": 1, "me(z, 1)": 1, "sigma": 1e-4}
    found = made_up(
        "y ~ me(w, e) + me(z, 1)", d, fixed=fixed | {"w_true": d.y - d.z, "z_true": d.z}
    )
    scores = integrated(found, found._training, Draws(found.trace, 8))(d.index)
    np.testing.assert_allclose(scores, normal(0, 0, 1e-4))


def test_prior_draws_of_missing_values_come_from_their_model():
    at = (
        model_of(MISSING, table())[0]
        .sample_prior(seed=0, progress=False)
        .trace["posterior"]
    )
    z = table().z[table().x.isna()].iloc[0]
    scores = (at["x_missing"][..., 0] - at["x_Intercept"] - at["x_z"] * z) / at[
        "x_sigma"
    ]
    assert stats.kstest(scores.values.ravel(), "norm").pvalue > 1e-3


def test_the_command_fits_and_predicts(tmp_path, capsys):
    table().to_csv(data := tmp_path / "rows.csv", index=False)
    formula, saved = (
        "y ~ a * exp(r * mi(x)); a ~ 1; r ~ 1; mi(x) ~ z",
        tmp_path / "fit.nc",
    )
    options = (
        "--seed",
        0,
        "--no-progress",
        "--no-cache",
        "--prior",
        "y_r_Intercept=Normal(0, 1)",
    )
    for arguments in (
        ("fit", formula, data, "-o", saved, *options),
        ("predict", saved, data),
    ):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert stop.value.code == 0
    assert "nan" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, r"mi\(x\).*foliax.pool"),
        ("y ~ mi(x)", {}, r"such as 'mi\(x\) ~ 1'"),
        (["y ~ mi(x)", "x ~ z"], {}, r"such as 'mi\(x\) ~ 1'"),
        (["y ~ mi(x)", "mi(x) ~ y"], {}, "read one another"),
        (["y ~ u", "u ~ y"], {}, "read one another"),
        (["y ~ mi(x)", "mi(x) ~ v"], {}, "Missing values.*in 'v'"),
        (["y ~ (mi(x) | g)", "mi(x) ~ z"], {}, "not in a group term"),
        (["y ~ s(mi(x))", "mi(x) ~ z"], {}, "not in a group term, a smooth"),
        (["y ~ poly(mi(x), 2)", "mi(x) ~ z"], {}, "one number a row"),
        (["y ~ scale(mi(x))", "mi(x) ~ z"], {}, "'scale' cannot be applied"),
        (["y ~ mi(log(v))", "mi(v) ~ z"], {}, "takes a column's name"),
        (["y ~ mi(v)", "mi(v) ~ z"], {"family": ["gaussian", "gamma"]}, "lognormal"),
        (MISSING, {"weights": "e"}, "weights must be 0 or 1"),
        (MISSING, {"priors": {"y_mi(x)": "Horseshoe()"}}, "a prior of its own"),
        (["y ~ me(w, e)", "u ~ z"], {}, r"mi\(x, error\)"),
        ("y ~ me(w, z)", {}, "must be 0 or more, but 'z' is"),
        ("y ~ me(w)", {}, "'error'"),
    ],
)
def test_errors_name_their_cause(formula, options, message):
    with pytest.raises(InputError, match=message):
        foliax.Model(formula, table(), **options)


def test_a_true_value_with_two_separate_modes_is_refused():
    d = table(100)
    d = d.assign(y=3 * d.w**2 + d.z / 5, w=d.w.where(d.g > 0))
    with pytest.raises(InputError, match="two separate"):
        fit(["y ~ I(mi(w) ** 2)", "mi(w) ~ 1"], d)


def missing_at_random(random):
    z, (a, b, c, d) = np.linspace(-2, 2, 20), random.normal(size=4)
    sigmas = random.gamma(8, 1 / 8, 2)
    x = random.normal(c + d * z, sigmas[0])
    y = random.normal(a + b * x, sigmas[1])
    gone = random.random(20) < special.expit(stats.zscore(y) - 1)
    gone[0] = True
    truth = {"y_Intercept": a, "y_mi(x)": b, "x_Intercept": c, "x_z": d}
    truth |= {"x_sigma": sigmas[0], "y_sigma": sigmas[1], "x_missing[0]": x[0]}
    data = pd.DataFrame({"y": y, "z": z, "x": np.where(gone, np.nan, x)})
    return ["y ~ mi(x)", "mi(x) ~ z"], "gaussian", data, truth, None


@SLOW
@pytest.mark.filterwarnings("ignore::foliax.ConvergenceWarning")
def test_ranks_are_uniform():
    priors = dict.fromkeys(["Intercept", "coefficients"], "Normal(0, 1)")
    priors |= {"sigma": "Gamma(8, 8)"}
    assert least_p_value(missing_at_random, 80, "auto", priors=priors) > 1e-3


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ me(w, e) + s(z, k=5)",
        "y ~ me(w, e) + s(z, g, bs='fs', k=4)",
        "y ~ a * me(w, e) + c * z + d; a ~ 1; c ~ 1; d ~ 1",
    ],
)
def test_the_true_values_depend_on_what_smooths_and_curves_read(formula):
    found = made_up(formula, table(100))
    own = [name for name in found.priors if name.startswith("w_")]
    assert own == ["w_Intercept", "w_z", "w_sigma"]
    assert np.isfinite(found.predict(table(5), seed=0)).all()


def test_a_new_row_has_one_true_value_for_all_formulas_that_read_it():
    fixed = {"y_mi(x)": 1, "y_mi(v)": -1, "v_mi(x)": 1, "v_sigma": 1e-9}
    fixed |= {"y_Intercept": 0, "v_Intercept": 0}
    formula = ["y ~ mi(x) + mi(v)", "mi(x) ~ z", "mi(v) ~ mi(x)"]
    new = {"z": [0.0, 1.0, 2.0], "x": [np.nan, np.nan, 3.0], "v": [1, np.nan, np.nan]}
    means = made_up(formula, table(), fixed=fixed)["y"].predict(new, seed=0).values
    assert means[..., 0].std() > 0.1
    np.testing.assert_allclose(means[..., 1:], 0, atol=1e-6)


def test_a_gap_that_two_gaps_rest_on_is_drawn_once_or_refused():
    values = np.random.default_rng(0).normal(size=(30, 4))
    values[[0, 1, 2], [1, 2, 3]] = np.nan
    formulas = ["y ~ mi(a) + mi(b)", "mi(a) ~ mi(c)", "mi(b) ~ mi(c)", "mi(c) ~ 1"]
    fit = made_up(formulas, pd.DataFrame(values, columns=list("yabc")))["y"]
    new = pd.DataFrame({"a": np.nan, "b": [np.nan, 1], "c": np.nan})
    assert np.isfinite(fit.predict(new[:1])).all()
    with pytest.raises(foliax.InputError, match="rest on 'c'"):
        fit.predict(new)
