"""`fit` on tables. Most tests share one shape of flow, and so one compilation."""

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from foliax import flows
from foliax.errors import InputError
from foliax.flows import _data, _train
from tests.flows.random_layers import SMALL_CONV, randomise

QUICK = {"blocks": 1, "components": 1, "width": 16, "batch_size": 64, "latent_dim": 1}


def curve(count, seed=0):
    """Points near a curve in three dimensions, and their mean log density."""
    s, a, b = np.random.default_rng(seed).normal(size=(3, count))
    x = np.stack([s, s + 0.3 * np.sin(2 * s) + 0.05 * a, -s + 0.05 * b], 1)
    return x, stats.norm.logpdf([s, a, b]).sum(0).mean() - 2 * np.log(0.05)


def score(flow, x):
    return np.mean(np.array(flow.log_prob(x)))


def same(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


TRAIN, (TEST, TRUTH) = curve(2000)[0], curve(500, seed=1)


def test_it_learns_a_curve_and_stops_by_itself(tmp_path):
    history = []
    flow = flows.fit(TRAIN, callback=history.append, **QUICK)
    gaussian = stats.multivariate_normal(TRAIN.mean(0), np.cov(TRAIN.T)).logpdf(TEST)
    assert gaussian.mean() + 1 < TRUTH - 0.15 < score(flow, TEST) < TRUTH + 0.05
    assert history[-1].validation < max(p.validation for p in history[:-4]) + 0.01
    flow.save(tmp_path / "flow")
    loaded = flows.load(tmp_path / "flow")
    np.testing.assert_array_equal(loaded.log_prob(TEST), flow.log_prob(TEST))
    z = flow.encode(TEST)
    assert z.shape == (500, 1)
    assert np.median(abs(np.array(flow.decode(z)) - TEST)) < 0.05
    bits = np.mean(np.array(flow.bits_per_dim(TEST)))
    assert bits == pytest.approx(-score(flow, TEST) / 3 / np.log(2), rel=1e-4)


def test_units_do_not_matter():
    scale = np.array([1e8, 1, 1e-6])
    plain, scaled = (
        flows.fit(x, max_steps=60, **QUICK) for x in (TRAIN, TRAIN * scale)
    )
    expected = score(plain, TEST) - np.log(scale).sum()
    assert score(scaled, TEST * scale) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("heavy", [False, True])
def test_far_points_have_finite_densities_and_gradients(heavy):
    x = np.random.default_rng(0).standard_cauchy((2000, 3)) if heavy else TRAIN
    flow = flows.fit(x, max_steps=200, **QUICK)
    for size in (1e3, 1e8, 1e30):
        batch_of_one = np.float32([[size, -size, size]])
        assert all(
            np.isfinite(a).all() for a in jax.tree.leaves(slopes((flow, batch_of_one)))
        )
    if heavy:
        assert score(flow, x[:500]) > stats.cauchy.logpdf(x[:500]).sum(1).mean() - 0.3


@eqx.filter_jit
@eqx.filter_value_and_grad
def slopes(pair):
    return pair[0].log_prob(pair[1]).sum()


def test_weights_shift_the_fit_and_zero_weight_removes_a_row():
    tilted = flows.fit(TRAIN, weights=1e6 * np.exp(TRAIN[:, 0] / 2), **QUICK)
    draws = np.array(tilted.sample(jax.random.key(0), (2000,)))
    assert draws[:, 0].mean() == pytest.approx(0.5, abs=0.12)
    padded, weights = np.vstack([TRAIN, TEST + 50]), np.arange(2500) < 2000
    options = QUICK | {"max_steps": 30}
    assert same(
        flows.fit(padded, weights=weights, **options), flows.fit(TRAIN, **options)
    )


def reshuffled():
    rng = np.random.default_rng(0)
    return lambda: iter(np.array_split(rng.permutation(TRAIN), 37))


def test_batches_train_as_well_as_an_array():
    assert score(flows.fit(reshuffled(), **QUICK), TEST) > TRUTH - 0.15


def test_held_out_rows_stay_out_when_batches_change_order():
    options = {"names": None, "condition_names": None, "validation": 0.1, "seed": 0}
    data = _data.Data(reshuffled(), None, None, **options)
    batches = data.batches(64, 0)
    for _ in range(2):
        epoch = [next(batches) for _ in range(29)]
        seen = np.concatenate([rows.x[rows.weights > 0, 0] for rows in epoch])
        assert sorted([*seen, *data.validation.x[:, 0]]) == sorted(TRAIN[:, 0])


def test_data_generated_from_the_same_seed_is_split_at_random():
    x = np.random.default_rng(0).random(2000)
    options = {"names": None, "condition_names": None, "validation": 0.1, "seed": 0}
    held = _data.Data(x, None, None, **options).validation.x
    assert stats.kstest(held.ravel(), "uniform").pvalue > 0.001


def test_resuming_gives_the_flow_of_an_unbroken_run(tmp_path):
    options = QUICK | {"checkpoint": tmp_path / "state.npz"}
    early = flows.fit(TRAIN, max_steps=41, **options)
    history = []
    resumed = flows.fit(TRAIN, max_steps=100, callback=history.append, **options)
    assert history[0].step > 41
    assert same(resumed, flows.fit(TRAIN, max_steps=100, **QUICK))
    assert not same(resumed, early)

    saved = options["checkpoint"].read_bytes()
    for x, change in [(TRAIN + 1, {}), (TRAIN, {"width": 8})]:
        with pytest.raises(InputError, match="other data or other options"):
            flows.fit(x, **options | change)
    assert options["checkpoint"].read_bytes() == saved
    assert flows.load(options["checkpoint"]).shape == (3,)


def test_a_checkpoint_refuses_whatever_would_change_the_result(tmp_path):
    options = QUICK | {"checkpoint": tmp_path / "state.npz", "max_steps": 5}
    flows.fit(TRAIN, **options)
    saved = options["checkpoint"].read_bytes()
    for change, words in [
        ({"learning_rate": 0.01}, "learning_rate=0.003, not 0.01"),
        ({"patience": 3}, "patience=8, not 3"),
        ({"max_steps": 4}, "5 steps, more than max_steps=4"),
        ({"batch_size": 32}, "other options"),
        ({"validation": 0.2}, "other options"),
        ({"seed": 1}, "other options"),
        ({"weights": np.arange(1, 2001)}, "other data"),
    ]:
        with pytest.raises(InputError, match=words):
            flows.fit(TRAIN, **options | change)
    with pytest.raises(InputError, match="other data"):
        flows.fit(FRAME, **options)
    with jax.enable_x64(), pytest.raises(InputError, match="float32, not float64"):
        flows.fit(TRAIN, **options)
    assert options["checkpoint"].read_bytes() == saved


def test_a_checkpoint_knows_the_flow_that_it_started_from(tmp_path):
    def train(matrix, lower=-np.inf, **options):
        layers = [flows.Logit(3, lower, np.inf), flows.Dense(3, matrix=matrix)]
        flow = flows.Flow([*layers, flows.MixtureCoupling(3, components=1, **options)])
        return flows.fit(TRAIN, flow, max_steps=1, checkpoint=tmp_path / "state.npz")

    eye = np.eye(3)
    assert same(train(eye), train(eye * (1 + 2e-7)))  # as another processor rounds it
    for matrix, options in [
        (eye[::-1], {}),
        (eye, {"seed": 1}),
        (eye, {"flip": True}),
        (eye, {"lower": -99}),
        (eye, {"defensive": 0.1}),
    ]:
        with pytest.raises(InputError, match="started from another flow"):
            train(matrix, **options)


def test_a_checkpoint_knows_its_batches_in_any_order(tmp_path):
    options = QUICK | {"checkpoint": tmp_path / "state.npz", "max_steps": 1}
    flows.fit(lambda: [TRAIN], **options)
    flows.fit(lambda: [TRAIN[100:], TRAIN[:100]], **options)
    with pytest.raises(InputError, match="other data"):
        flows.fit(lambda: [TRAIN + 1], **options)


def test_images_taken_singly_train_as_a_batch_does(monkeypatch):
    images = np.random.default_rng(0).integers(4, size=(10, 2, 2, 1))
    flow = flows.Flow([flows.Dequantise((2, 2, 1), 4), flows.Dense((2, 2, 1))])
    monkeypatch.setattr(_train, "SMALL_VALIDATION", 0)
    histories = [], []
    for pixels, history in zip((4, 5), histories, strict=True):
        monkeypatch.setattr(_train, "LARGE_IMAGE", pixels)
        flows.fit(images, flow, max_steps=50, batch_size=4, callback=history.append)
    np.testing.assert_allclose(*histories, rtol=1e-5)


def test_progress_shows_when_asked(capsys):
    flows.fit(TRAIN, max_steps=30, progress=True, **QUICK)
    assert "validation=" in capsys.readouterr().err


def test_a_frame_with_bounds_counts_and_a_condition(tmp_path):
    rng = np.random.default_rng(0)
    dose = rng.normal(5000, 100, 1500)
    table = pd.DataFrame(
        {
            "level": (dose - 5000) / 50 + rng.normal(0, 0.3, 1500),
            "share": np.r_[0, 1, rng.beta(0.7, 2, 1498)],
            "count": rng.poisson(1, 1500),
        }
    )
    bounds = {"share": (0, 1), "count": (0, None)}
    options = QUICK | {"latent_dim": 2, "factored": False, "max_steps": 500}
    flows.fit(table, condition=dose, bounds=bounds, **options).save(tmp_path / "flow")
    flow, key = flows.load(tmp_path / "flow"), jax.random.key(0)
    level, share, count = np.array(flow.sample(key, (2000,), 5100)).T
    assert level.mean() == pytest.approx(2, abs=0.2) and level.std() < 0.5
    assert ((share > 0) & (share < 1)).all()
    assert (count >= 0).all() and (count % 1 == 0).all()
    assert count.mean() == pytest.approx(1, abs=0.2)

    rows = table[:3].assign(share=[0, 1, 1.5])
    bound = np.array(flow.log_prob_bound(key, rows, dose[:3]))
    assert np.isfinite(bound[:2]).all() and bound[2] == -np.inf
    reordered = rows.assign(note="x").iloc[:, ::-1]
    np.testing.assert_array_equal(flow.log_prob_bound(key, reordered, dose[:3]), bound)
    with pytest.raises(InputError, match="lacks the column 'count'"):
        flow.log_prob_bound(key, rows[["level", "share"]], dose[:3])


def test_the_parts_of_an_image_coupling_learn_at_their_own_rates():
    """Adam's first step moves a parameter by its rate, over 20 for warm-up."""
    coupling = flows.MixtureCoupling((2, 2, 2), components=1, network=SMALL_CONV)
    start = randomise(flows.Flow([flows.Dense((2, 2, 2)), coupling]))
    x = np.random.default_rng(0).normal(size=(10, 2, 2, 2))
    end = flows.fit(x, start, validation=0, max_steps=1, learning_rate=0.2)

    def parts(flow):
        dense, coupling = flow.layers
        network = coupling.network
        return dense.matrix, network.kernels[0], network.head.weights[0], coupling.own

    moves = map(np.subtract, parts(end), parts(start))
    largest = [abs(move).max() for move in moves]
    np.testing.assert_allclose(largest, [0.01, 0.001, 0.03, 0.1], rtol=1e-3)


@pytest.fixture
def untrained(monkeypatch):
    """`fit` returns the flow that it would start from."""
    trainer = _train.Trainer
    monkeypatch.setattr(
        trainer, "start", lambda self, flow: setattr(self, "flow", flow)
    )
    monkeypatch.setattr(trainer, "run", lambda self, *_: self.flow)


def test_the_latent_space_starts_on_the_principal_components(untrained):
    rng = np.random.default_rng(0)
    plane = np.linalg.qr(rng.normal(size=(30, 3)))[0]
    x = rng.normal(size=(500, 3)) @ plane.T + 0.01 * rng.normal(size=(500, 30))
    flow = flows.fit(x, factored=False)
    assert flow.latent_shape == (3,)
    matrix = np.array(flow.layers[1].matrix) * x.std(0)[:, None]
    np.testing.assert_allclose(plane @ plane.T @ matrix, matrix, atol=0.01)
    assert flows.fit(rng.normal(size=(500, 2))).latent_shape == (2,)
    assert flows.fit(x[:20]).latent_shape == (3,)  # more columns than rows


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_flow_follows_its_datas_dtype(untrained, x64, dtype):
    flow = flows.fit(TRAIN.astype(dtype), **QUICK)
    assert eqx.filter_eval_shape(flow.log_prob, TEST).dtype == dtype
    assert eqx.filter_eval_shape(flow.sample, jax.random.key(0)).dtype == dtype


def test_conditions_may_depend_on_each_other(untrained):
    one_hot = np.eye(4, dtype=bool)[np.arange(2000) % 3]
    assert flows.fit(TRAIN, condition=one_hot).cond_shape == (4,)


def test_the_networks_reach_covers_a_skewed_condition(untrained):
    dose = np.random.default_rng(1).lognormal(size=(2000, 1))
    flow = flows.fit(TRAIN, condition=dose, validation=0, max_steps=1, **QUICK)
    seen = jax.vmap(flow.condition_layer.inverse)(dose)
    assert abs(seen).max() == pytest.approx(flow.layers[-2].network.reach)


def test_a_spike_gets_a_warning(untrained):
    with pytest.warns(UserWarning, match="column 3"):
        flows.fit(np.c_[TRAIN, np.maximum(curve(2000, 2)[0][:, 0], 0)])


FRAME = pd.DataFrame(TRAIN, columns=["a", "b", "c"])
PLAIN = flows.Flow([flows.Dense(3)])


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (FRAME.assign(d=2.5), {}, "constant.*column 'd'"),
        (FRAME.assign(d=7), {}, "constant.*column 'd'"),
        (FRAME.assign(d=FRAME.b), {}, "columns 'b', 'd' is a copy"),
        (FRAME.assign(d=FRAME.a - 2 * FRAME.c + 1), {}, "columns 'a', 'c', 'd' is a"),
        (FRAME.assign(b=FRAME.b + 1e9), {}, "too coarse.*column 'b'"),
        (FRAME.assign(c=FRAME.c.where(FRAME.index != 5)), {}, "column 'c'.*row 5"),
        (FRAME.assign(d="many"), {}, "`d` is not an array of numbers.*many"),
        (FRAME[:0], {}, "has 0"),
        (FRAME, {"bounds": {"a": (0, None)}}, "beyond the bounds in column 'a'"),
        (FRAME, {"bounds": {"A": (0, 1)}}, "Did you mean 'a'"),
        (FRAME, {"discrete": ["a"]}, "Only whole numbers.*column 'a'"),
        (FRAME, {"discrete": [False, True, False]}, "not as a mask"),
        (FRAME, {"condition": FRAME.b}, "`condition` determines column 'b'"),
        (FRAME, {"latent_dim": 4}, "from 1 to 3"),
        (FRAME, {"weights": -np.ones(2000)}, "not negative"),
        (FRAME, {"condition": np.ones(5)}, "`condition` has 5"),
        (FRAME, {"validation": 0}, "max_steps"),
        (FRAME, {"batch_size": 0}, "batch_size"),
        (FRAME.assign(b=FRAME.index), {"flow": PLAIN}, "column 'b'.*Dequantise"),
        (TRAIN[:, :2], {"flow": PLAIN}, r"shape \(3,\)"),
        (iter([TRAIN]), {}, "Pass a function"),
        (lambda: [TRAIN, TRAIN[:, :2]], {}, "one batch"),
        (lambda: [{"data": TRAIN, "weight": 1}], {}, "Did you mean 'weights'"),
        (np.ones((20, 4, 4, 1)), {}, "multiscale_flow"),
        (np.ones((10, 5000)), {}, "4096 columns"),
    ],
)
def test_bad_input_is_named(data, options, words):
    with pytest.raises(InputError, match=words):
        flows.fit(data, **options)
