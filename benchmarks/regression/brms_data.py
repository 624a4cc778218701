"""Tables of the form and size of those in brms's examples, simulated from seeds."""

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.special import expit

INCOMES = ["below_20", "20_to_40", "40_to_100", "greater_100"]


def inhaler():
    """A crossover trial: 286 subjects rate two inhalers from 1 to 4, mostly with 1."""
    random, subject = np.random.default_rng(1), np.tile(np.arange(286), 2)
    period = np.repeat([0.5, -0.5], 286)
    order = np.where(subject < 142, 1, -1)
    treat, carry = period * order, (period < 0) * -order
    eta = 0.2 * period - 0.8 * treat - 0.2 * carry + random.normal(size=286)[subject]
    goes_on = eta[:, None] + random.logistic(size=(572, 3)) > [0.7, 2.4, 3]
    rating = 1 + goes_on.cumprod(1).sum(1)
    columns = {"period": period, "treat": treat, "carry": carry, "subject": subject}
    return pd.DataFrame(columns | {"rating": rating})


def loss():
    """A triangle of cumulative insurance losses: ten accident years, 55 rows."""
    random = np.random.default_rng(2)
    year, step = np.nonzero(np.tri(10)[::-1])
    months, ultimate = 6 + 12 * step, random.normal(5300, 700, 10)[year]
    paid = ultimate * (1 - np.exp(-((months / 46) ** 1.34))) + random.normal(0, 140, 55)
    return pd.DataFrame({"AY": 1991 + year, "dev": months, "cum": paid})


def normal():
    x, y = np.random.default_rng(3).normal(size=(2, 100))
    return pd.DataFrame({"x": x, "y": y})


def rent():
    """The rents of 3,082 flats in 336 districts."""
    random = np.random.default_rng(4)
    area = random.gamma(8, 8.4, 3082).clip(20, 160).round()
    year = random.triangular(1900, 1970, 1998, 3082).clip(1918).round()
    district = random.permutation(np.r_[:336, random.integers(336, size=2746)])
    spread = [[0.36, 0.048], [0.048, 0.012]]
    level, scatter = random.multivariate_normal([0, 0], spread, 336)[district].T
    mean = 4.6 + 110 / area + 3 * expit((year - 1978) / 7) + level
    sigma = np.exp(0.65 - 0.003 * (area - 67) + scatter)
    columns = {"area": area, "yearc": year, "district": district}
    return pd.DataFrame(columns | {"rentsqm": random.normal(mean, sigma)})


def schools():
    """1,000 pupils in ten schools, of whom a tenth change school."""
    random = np.random.default_rng(5)
    first, moves = random.integers(10, size=1000), np.arange(1000) < 100
    second = (first + moves * random.integers(1, 10, 1000)) % 10
    share = np.where(moves, random.uniform(size=1000), 0.5)
    effects = random.normal(0, 3, 10)
    y = random.normal(19 + share * effects[first] + (1 - share) * effects[second], 3.5)
    columns = {"s1": first, "s2": second, "w1": share, "w2": 1 - share}
    return pd.DataFrame(columns | {"y": y})


def nhanes():
    """25 people in three age groups, of whom 9 lack bmi, 10 cholesterol, and 7 both."""
    random = np.random.default_rng(6)
    age = random.permutation(np.repeat([1, 2, 3], [12, 7, 6]))
    chl = random.normal(140 + 28 * age, 40).round()
    bmi = random.normal(22 - 3.5 * age + 0.055 * chl, 3.3).round(1)
    bmi[:9] = chl[2:12] = np.nan
    error = random.exponential(0.5, 25)
    return pd.DataFrame({"age": age, "bmi": bmi, "chl": chl, "se": error})


def imputed():
    """Five completions of `nhanes`, by values that others of the same age have."""
    random, data = np.random.default_rng(7), nhanes()

    def filled(values):
        return values.where(values.notna(), random.choice(values.dropna(), len(values)))

    by_age = data.groupby("age")[["bmi", "chl"]]
    return [data.fillna(by_age.transform(filled)) for _ in range(5)]


def satisfaction(seed=8):
    """100 people's satisfaction with life, by four bands of income, in ten cities."""
    random = np.random.default_rng(seed)
    band, city = random.integers(4, size=100), np.arange(100) // 10
    score = random.normal(np.array([30, 60, 70, 75])[band], 7)
    return pd.DataFrame(
        {
            "income": pd.Categorical.from_codes(band, INCOMES, ordered=True),
            "age": random.normal(40, 10, 100),
            "city": city,
            "ls": score,
            "ls_by_city": score + random.normal(0, 10, 10)[city],
        }
    )


def blue_tits():
    """828 chicks of 106 dams in 104 nests. Half are fostered, in a paired nest."""
    random = np.random.default_rng(9)
    dam = np.r_[:106, random.integers(106, size=722)]
    nest = (dam ^ random.integers(2, size=828)) % 104
    sex = random.choice(["Fem", "Male", "UNK"], 828, p=[0.45, 0.49, 0.06])
    date = (
        random.normal(size=53)[dam // 2] + 0.2 * random.normal(size=106)[dam]
    ).round(1)

    def pairs(first, second, correlation, count):
        shape = np.array([[1, correlation], [correlation, 1]])
        spread = shape * np.outer([first, second], [first, second])
        return random.multivariate_normal([0, 0], spread, count)

    y = pairs(0.48, 0.25, -0.5, 106)[dam] + pairs(0.27, 0.35, 0.7, 104)[nest]
    y += pairs(0.76, 0.9, -0.05, 828)
    y += np.column_stack([0.77 * (sex == "Male") - 0.4, -0.09 * date])
    columns = {"sex": sex, "hatchdate": date, "dam": dam, "fosternest": nest}
    return pd.DataFrame(columns | {"tarsus": y[:, 0], "back": y[:, 1]})


def growth():
    x, noise = np.random.default_rng(10).normal(size=(2, 100))
    return pd.DataFrame({"x": x, "y": 2 * np.exp(0.75 * x) + noise})


def answers():
    """300 answers to a question with three choices, of which one may be guessed."""
    random = np.random.default_rng(11)
    ability = random.normal(size=300)
    right = random.binomial(1, 0.33 + 0.67 * expit(ability))
    return pd.DataFrame({"ability": ability, "answer": right})


def tree():
    """The shared branch lengths of 200 species, on a tree of height 1."""
    places = np.random.default_rng(12).normal(size=(200, 3))
    apart = squareform(hierarchy.cophenet(hierarchy.linkage(places, "complete")))
    names = [f"sp_{i}" for i in range(200)]
    return pd.DataFrame(1 - apart / apart.max(), names, names)


def species(repeats=1):
    """So many rows for each species of `tree`, with a response for each example."""
    random, related = np.random.default_rng(13), tree()
    row, count = np.repeat(np.arange(200), repeats), 200 * repeats
    inherited = (np.linalg.cholesky(related) @ random.normal(size=200))[row]
    own, typical = random.normal(size=200)[row], random.normal(10, 5, 200)[row]
    data = pd.DataFrame({"phylo": related.index[row], "obs": np.arange(count)})
    data["cofactor"] = typical + random.normal(0, 2, count) * (repeats > 1)
    means = data.groupby("phylo").cofactor.transform("mean")
    noise = 5 * own * (repeats > 1) + random.normal(0, 9, count)
    size = random.integers(10, 100, count)
    rate = np.exp(0.25 * typical - 2 + 0.2 * inherited + 0.2 * own)
    return data.assign(
        species=data.phylo,
        spec_mean_cf=means,
        within_spec_cf=data.cofactor - means,
        phen=38 + 5 * typical + 14 * inherited + noise,
        N=size,
        Zr=random.normal(0.16 + 0.06 * inherited + 0.05 * own, (size - 3) ** -0.5),
        phen_pois=random.poisson(rate),
    )
