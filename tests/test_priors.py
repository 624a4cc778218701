import pytest

from foliax import InputError, priors


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("Normal(0, 2.5)", priors.Normal(0, 2.5)),
        (" student_t (3, mu=-1, sigma=1e2) ", priors.StudentT(3, -1, 100)),
        ("half-normal(2)", priors.HalfNormal(2)),
        ("flat", priors.Flat()),
        (
            "truncated(normal(1, 2), upper=3)",
            priors.Truncated(priors.Normal(1, 2), upper=3),
        ),
        ("dirichlet([2, 1, 1])", priors.Dirichlet((2, 1, 1))),
        ("constant(-1)", priors.Constant(-1)),
        ("log_normal(0, 1)", priors.LogNormal()),
    ],
)
def test_parse(text, prior):
    assert priors.parse(text) == prior
    assert priors.parse(str(prior)) == prior


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Normal(0, -1)", "sigma must be a positive number"),
        ("Normal('a', 1)", "mu must be a finite number"),
        ("Normal(0, 1e999)", "positive number"),
        ("Truncated(Beta(2, 2), lower=2)", "leaves nothing"),
        ("Gamma(2)", r"Write Gamma\(alpha, beta\)"),
        ("Normal(0, 1", "Cannot read"),
        ("Normal(0, 1)(2)", "Cannot read"),
        ("Normal(0, print('ran'))", "Cannot read"),
        ("Expnential(1)", "Did you mean 'Exponential'"),
    ],
)
def test_bad_priors_name_the_cause_and_run_nothing(text, said, capsys):
    with pytest.raises(InputError, match=said):
        priors.parse(text)
    assert not capsys.readouterr().out
