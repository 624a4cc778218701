"""What a family says of itself.

The flags that allow shortcuts are off by default, and again in any subclass with a
kernel of its own. So a family that sets none is slower, and never wrong.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from foliax.regression.formula._labels import Labelling
from foliax.regression.terms._constants import Auxiliary

SHORTCUTS = (
    "affine concave log_concave single_precision elementary normal student_t binary "
    "link_variance true_values"
)


class Edge(NamedTuple):
    """A predictor for which the likelihood is zero beyond some value."""

    parameter: str
    sign: int
    """1 if it must lie above that, and −1 if below."""


class Traits:
    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    """The first is the default."""
    parameters: ClassVar[tuple[Auxiliary, ...]] = ()
    normalised: ClassVar[int | None] = None
    """How many of those the normaliser reads, if not all."""
    residual: ClassVar[bool] = False
    """The response goes into the offset, so the kernel sees η − origin(y)."""
    continuous: ClassVar[bool] = False
    """The likelihood grows without bound if the predictors fit the response exactly."""
    discrete: ClassVar[bool] = False
    mixed: ClassVar[bool] = False
    """Some values, such as 0, have a probability, and the others a density."""
    circular: ClassVar[bool] = False
    """The response is an angle."""
    quantile: ClassVar[float | None] = None
    """The one that its predictor stands for, if it is only a working likelihood."""
    drifts: ClassVar[bool] = False
    """Its parameters move the predictor that fits, as its `drift` says."""
    kinked: ClassVar[bool] = False
    """The kernel is straight on either side of η = 0."""
    sharpens: ClassVar[bool] = False
    """As its first parameter nears 0, the density comes to end in an edge at η."""
    edge: ClassVar[Edge | None] = None
    relinked: ClassVar[bool] = False
    """The link is not the scale on which the response is usually summarised."""
    least_spread: ClassVar[float] = 0.0
    """Of the predictor in default priors, under the identity link."""
    affine: ClassVar[bool] = False
    """The kernel is affine in the statistic, so that merged rows can average theirs.
    Unless the family has its own `summarise`, so is the normaliser in the value."""
    concave: ClassVar[bool] = False
    """Each row's likelihood has one peak in η, or rises for ever on one side."""
    log_concave: ClassVar[bool] = False
    """The kernel is strictly concave in η, and not quadratic."""
    normal: ClassVar[bool] = False
    """The kernel is −½ (η / σ)², where σ is the one parameter, or else 1."""
    student_t: ClassVar[bool] = False
    """The kernel is Student's t of η / σ, with the parameters σ and ν."""
    binary: ClassVar[bool] = False
    """The kernel is y log μ + (1 − y) log(1 − μ)."""
    ratios: ClassVar[Mapping[str, str]] = {
        "log": "Ratio of means",
        "logit": "Odds ratio",
        "softmax": "Odds ratio",
    }
    """By link, what the exponential of a coefficient is."""
    predicts_quantile: ClassVar[bool] = False
    """What stands for its mean is a quantile."""
    link_variance: Any = False
    """A method, if it has a residual variance on the link's scale. It takes the rows
    fitted, their weights, and the auxiliary parameters by name."""
    true_values: ClassVar[Literal["identity", "log", False]] = False
    """The scale on which `mi()` samples unknown responses, if it can. The kernel must
    see only the residual on that scale."""
    one_mode: ClassVar[bool] = False
    """Its parameters cannot give the posterior a second mode."""
    single_peaked: ClassVar[tuple[str, ...]] = ()
    """The same, of some of them."""
    takes_trials: ClassVar[bool] = False
    takes_parts: ClassVar[bool] = False
    """The response has a column for each label, and so has each of its draws."""
    takes_labels: ClassVar[bool] = False
    takes_formulas: ClassVar[bool] = True
    relative: ClassVar[tuple[str, ...]] = ()
    """Parameters that exist only with a formula, whose intercept is then 0."""
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """What its name can be given in brackets, each with its choices."""
    known_errors: ClassVar[bool] = False
    own_limits: ClassVar[bool] = False
    """Its kernel and its draws deal with censoring, late entry and strata."""
    semiparametric: ClassVar[bool] = False
    """Its density takes its shape from the response before any prior applies."""
    own: ClassVar[bool] = False
    """It is a user's code, which only JAX can run."""
    labelling: ClassVar[Labelling] = False
    """How to code a response of several labels."""
    copies: ClassVar[int | None] = None
    """If the mean's formula serves each label but the first, how many those are. The
    predictors after the first are then the auxiliary parameters."""
    intercept_as: ClassVar[str | None] = None
    """The variable of its `constants` that takes the intercept's place."""
    centred_on_data: ClassVar[bool] = True
    """The intercept's default prior is centred on the response, not on η = 0."""
    single_precision: ClassVar[bool] = False
    """The kernel's gradient is good enough in float32."""
    elementary: ClassVar[bool] = False
    """The gradients of the normaliser and the tails are good enough in float32 too."""
    row_work: ClassVar[float] = 4.0
    """Roughly the nanoseconds that one row's kernel takes."""
    tail_work: ClassVar[float | None] = None
    """Likewise for `log_tails`, if the family has them."""

    def __init_subclass__(cls) -> None:
        for flag in SHORTCUTS.split() if "kernel" in vars(cls) else ():
            setattr(cls, flag, vars(cls).get(flag, False))
