"""What a model accepts, refuses and says before any sampling."""

import numpy as np
import pytest

import foliax
from foliax.priors import LKJ, Exponential, Flat, HalfFlat, HalfNormal, Laplace, Normal
from foliax.regression.design import build_design
from tests.regression.simulate import table

X = np.arange(6.0)


def refusal(formula, data, **options):
    with pytest.raises(foliax.InputError) as caught:
        foliax.Model(formula, data, **options)
    return str(caught.value)


def test_default_priors_are_scaled_to_the_data():
    data = table("gaussian")
    sd = data.y.std(ddof=0)
    found = foliax.Model("y ~ x", data).priors
    assert found["Intercept"].arguments == pytest.approx(
        {"mu": data.y.mean(), "sigma": 2.5 * sd}
    )
    assert found["x"].sigma == pytest.approx(2.5 * sd / data.x.std(ddof=0))
    assert found["sigma"].lam == pytest.approx(1 / sd)
    assert "x         ~ Normal(mu=0, sigma=" in str(foliax.Model("y ~ x", data))


@pytest.mark.parametrize("options", [{"center_predictors": False}, {}])
@pytest.mark.parametrize("formula", ["y ~ year", "y ~ 0 + kind"])
def test_default_priors_cover_a_response_far_from_zero(formula, options):
    data = table("gaussian").assign(
        year=lambda d: 2000 + d.x, y=lambda d: 1e6 + d.x + d.y
    )
    matrix = build_design(formula, data).matrix
    name, prior = next(iter(foliax.Model(formula, data, **options).priors.items()))
    estimate = np.linalg.lstsq(matrix, data.y)[0][0]
    if name == "Intercept" and not options:
        estimate = data.y.mean()
    assert abs(estimate - prior.mu) < prior.sigma


def test_the_narrowest_name_wins():
    given = {
        "coefficients": Normal(0, 3),
        "kind": "laplace(0, 2)",
        "kind[c]": Flat(),
        "I(x**2)": Normal(1, 1),
        "group_sd": HalfNormal(2),
        "x | few": Exponential(3),
        "few_cor": LKJ(4),
    }
    formula, data = "y ~ z + kind + I(x ** 2) + (x | few)", table("gaussian")
    found = foliax.Model(formula, data, priors=given).priors
    assert list(found.values())[1:5] == [
        Normal(0, 3),
        Laplace(0, 2),
        Flat(),
        Normal(1, 1),
    ]
    assert list(found.values())[6:] == [HalfNormal(2), Exponential(3), LKJ(4)]
    assert found["Intercept"].mu == pytest.approx(data.y.mean())
    assert foliax.Model(formula, data, priors=found).priors == found


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"family": "poison"}, "Did you mean 'poisson'"),
        ({"family": "bernoulli", "link": "probot"}, "Did you mean 'probit'"),
        ({"family": "poisson", "link": "logit"}, "takes the link 'log'"),
        ({"family": "binomial"}, "p(successes, trials)"),
        ({"priors": {"sigam": Flat()}}, "Did you mean 'sigma'"),
        ({"priors": {"x": "Normel(0, 1)"}}, "Did you mean 'Normal'"),
        ({"priors": {"x": 2.5}}, "foliax.priors"),
        ({"priors": {"x": LKJ()}}, "only correlations"),
        ({"priors": Normal()}, "must be a dict"),
    ],
)
def test_wrong_names_and_options(options, said):
    assert said in refusal("y ~ x", {"y": X**2, "x": X}, **options)


@pytest.mark.parametrize(
    ("left", "family", "bad"),
    [
        ("y", "poisson", -1),
        ("y", "negativebinomial", 1.5),
        ("y", "bernoulli", 2),
        ("y", "gamma", 0),
        ("y", "gaussian", np.inf),
        ("p(y, 5)", "binomial", 6),
        ("p(0 * x, y)", "binomial", 0.5),
    ],
)
def test_a_response_outside_its_family_names_the_row(left, family, bad):
    message = refusal(f"{left} ~ x", {"y": [1, 1, 1, 1, bad, 1], "x": X}, family=family)
    assert "row 4" in message and "y" in message


def test_a_beta_response_may_not_touch_its_bounds():
    assert "row 0" in refusal("y ~ 1", {"y": X / 6}, family="beta")


def test_labels_need_the_bernoulli_family():
    assert "bernoulli" in refusal("y ~ x", {"y": list("ababab"), "x": X})


FLAT = {"Intercept": Flat(), "coefficients": Flat()}
COLUMNS = {"x": X, "twin": 2 * X, "late": X > 3}


@pytest.mark.parametrize(
    ("formula", "family", "y", "priors", "named"),
    [
        ("y ~ x + twin", "gaussian", X**2, FLAT, "on x, twin leaves"),
        ("y ~ x + late", "bernoulli", [0, 1, 0, 1, 1, 1], FLAT, "late leaves"),
        ("y ~ x + late", "poisson", [2, 1, 3, 1, 0, 0], FLAT, "late leaves"),
        ("y ~ 1", "bernoulli", [1] * 6, FLAT, "on Intercept leaves"),
        ("y ~ x", "negativebinomial", X, {"alpha": Flat()}, "on alpha leaves"),
        (
            "y ~ (1 | late)",
            "gaussian",
            X,
            FLAT | {"group_sd": Flat()},
            "1|late_sigma leaves",
        ),
    ],
)
def test_flat_priors_are_refused_if_improper(formula, family, y, priors, named):
    assert named in refusal(formula, {"y": y, **COLUMNS}, family=family, priors=priors)


@pytest.mark.parametrize(
    ("family", "y"),
    [("bernoulli", [0, 0, 1, 0, 1, 1]), ("poisson", [2, 1, 3, 1, 0, 0])],
)
def test_flat_priors_are_kept_if_proper(family, y):
    model = foliax.Model("y ~ x", {"y": y, **COLUMNS}, family=family, priors=FLAT)
    assert model.priors["x"] == Flat()


def test_a_half_flat_prior_is_improper_only_on_its_own_side():
    data, priors = {"y": X > 2, "x": X}, {"x": HalfFlat()}
    assert "improper" in refusal("y ~ x", data, family="bernoulli", priors=priors)
    model = foliax.Model("y ~ x", data | {"x": -X}, family="bernoulli", priors=priors)
    assert model.priors["x"] == HalfFlat()


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("gaussian", 3 * X + 1),
        ("t", 0 * X + 7),
        ("gamma", np.exp(X)),
        ("gamma", 0 * X + 1),
    ],
)
def test_an_exact_fit_is_refused(family, y):
    assert "exactly" in refusal("y ~ x", {"y": y, "x": X}, family=family)


def test_a_column_may_not_take_a_parameters_name():
    assert "'sigma'" in refusal("y ~ sigma", {"y": X**2, "sigma": X})
    assert "'draw'" in refusal("y ~ draw", {"y": X**2, "draw": X})


def test_limits_are_refused():
    data = {"y": np.arange(5002.0), "g": np.arange(5002)}
    assert "5,000" in refusal("y ~ C(g)", data)
    assert "limit is 16" in refusal("y ~ (C(g % 20) | g)", data)


def test_a_response_that_is_constant_within_groups_is_refused():
    data = {"y": X // 2, "g": list("aabbcc")}
    assert "constant within each level of 'g'" in refusal("y ~ (1 | g)", data)
    data |= {"x": X**2, "y": X // 2 + 0.3 * X**2}
    assert "exactly there" in refusal("y ~ x + (1 | g)", data)


@pytest.mark.parametrize(
    ("formula", "y", "options", "said"),
    [
        ("y ~ C(x)", X**2, {"weights": X + 5}, "use se()"),
        (
            "y ~ 1",
            [0, 0, 0, 0, 1.5, -2],
            {"family": "t"},
            "67% of the responses equal 0",
        ),
        ("y ~ 0 + Intercept", X**2, {}, "Rename it"),
        ("y ~ offset(100 * x)", X, {"family": "poisson"}, "offset(log(exposure))"),
        (
            "y ~ (1 | g)",
            X < 2,
            {"family": "bernoulli", "priors": {"1|g": Flat()}},
            "'g'",
        ),
        (
            "y ~ 0 + twin",
            X > 9,
            {"family": "bernoulli", "priors": {"twin": Flat()}},
            "on twin leaves",
        ),
    ],
)
def test_other_models_with_no_sound_posterior(formula, y, options, said):
    data = {"y": y, **COLUMNS, "Intercept": X + 1, "g": X // 2}
    assert said in refusal(formula, data, **options)


def test_separation_is_judged_where_the_intercepts_prior_applies():
    data = {"y": X > 0.5, "x": X - 0.5}
    options = {"family": "bernoulli", "priors": {"x": Flat()}}
    assert foliax.Model("y ~ x", data, **options).priors["x"] == Flat()
    assert "improper" in refusal("y ~ x", data, center_predictors=False, **options)


def test_a_prior_reaches_only_the_column_it_names():
    data = {"y": X**3, "a b": X, "ab": X**2}
    found = foliax.Model("y ~ `a b` + ab", data, priors={"ab": Normal(1, 2)}).priors
    assert found["ab"] == Normal(1, 2) != found["a b"]


def test_a_row_of_no_weight_changes_no_prior():
    data, formula = table("gaussian").assign(weight=1.0), "y ~ x + (0 + x | few)"
    data.loc[0, ["x", "weight"]] = 1e5, 0
    found, expected = (
        foliax.Model(formula, each, weights="weight").priors
        for each in (data, data[1:])
    )
    assert list(map(str, found.values())) == list(map(str, expected.values()))
