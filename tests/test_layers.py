"""What dropout, instance normalisation and the symmetric layers do, as a user sees it."""

import numpy as np
import pytest
from nets import assert_close, conv, dropout, every_layer, make_data, make_net, net_around, pool
from numpy.testing import assert_allclose, assert_array_equal

from hcnn import HCNN, TrainParams, evaluate_classification, evaluate_regression
from hcnn.datasets import make_boolean_functions

either_dropout = pytest.mark.parametrize("channels", [False, True], ids=["values", "channels"])


class Masks:
    """Reads the factors of dropout layers at the input from the input's gradient.

    The conv sums the channels and the readout takes their mean. At an input of 0 with a target of -1,
    the output's gradient is 1 whatever was dropped.
    """

    def __init__(self, layers, shape=(64, 64, 16), seed=0):
        self.x, self.y = np.zeros(shape), -np.ones((shape[0], 1))
        dim = shape[2].bit_length() - 1
        self.net = HCNN.from_layers(
            [*layers, conv(1, "none", use_bias=False, isotropic=True)],
            dim=dim,
            num_outputs=1,
            input_channels=shape[1],
            task="regression",
            readout="mean",
            weight_seed=seed,
        )
        self.net.set_weights([*[0, 1] * shape[1], 1, 0])

    def factors(self, rows=None):
        x = self.x[:rows]
        return self.net.input_gradients(x, self.y[:rows]) * len(x) * x.shape[2]

    def kept(self, rows=None):
        return self.factors(rows) > 0.5

    def step(self):
        self.net.train_batch(self.x, self.y, TrainParams(learning_rate=0))


def draws(kept, channels):
    return kept[..., :1] if channels else kept


def assert_independent(first, second):
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 4 / np.sqrt(first.size)


@either_dropout
@pytest.mark.parametrize("p", [0, 0.1, 0.5, 0.9])
def test_dropout_has_its_rate_and_rescales_the_rest(isa, p, channels):
    factors = Masks([dropout(p, channels)]).factors()
    kept = factors > 0.5
    assert_allclose(factors, kept / (1 - p), atol=1e-5)
    assert abs(kept.mean() - (1 - p)) <= 4 * np.sqrt(p * (1 - p) / draws(kept, channels).size)
    assert (kept == kept[..., :1]).all() == (channels or p == 0)


@either_dropout
def test_the_forward_pass_uses_the_same_mask(channels):
    masks = Masks([dropout(0.3, channels)], shape=(8, 8, 16))
    x = np.random.default_rng(0).standard_normal(masks.x.shape)
    outputs = (x * masks.factors()).sum(axis=1).mean(axis=1)
    assert masks.net.loss_and_gradients(x, masks.y)[0] == pytest.approx(np.mean((outputs + 1) ** 2) / 2, 1e-5)


@either_dropout
def test_masks_are_independent_between_samples_and_channels(channels):
    kept = draws(Masks([dropout(0.5, channels)]).kept(), channels)
    for gap in 1, 2, 8, 32:
        assert_independent(kept[gap:], kept[:-gap])
        assert_independent(kept[:, gap:], kept[:, :-gap])
    assert_independent(kept[1:, :-1], kept[:-1, 1:])


def test_masks_are_independent_between_neighbouring_vertices():
    kept = Masks([dropout(0.5)], shape=(8, 8, 1024)).kept()
    for axis in range(10):
        assert_independent(*kept.reshape(-1, 2, 1 << axis).swapaxes(0, 1))


@either_dropout
def test_each_step_seed_and_layer_has_a_fresh_mask(channels):
    layer = dropout(0.5, channels)
    masks = Masks([layer])
    first = masks.kept()
    masks.net.predict(masks.x)
    assert_array_equal(masks.kept(), first)
    assert_array_equal(masks.kept(rows=5), first[:5])
    masks.step()
    for other in masks, Masks([layer], seed=1):
        assert_independent(draws(other.kept(), channels), draws(first, channels))
    assert Masks([layer, layer]).kept().mean() == pytest.approx(0.25, abs=0.03)


@either_dropout
def test_dropout_is_absent_in_prediction(channels):
    with_it, without = (make_net([conv(4), *middle, conv(3)]) for middle in ([dropout(0.5, channels)], []))
    x, y = make_data(without, 6)
    assert_array_equal(with_it.predict(x), without.predict(x))
    assert with_it.loss_and_gradients(x, y)[0] != without.loss_and_gradients(x, y)[0]


def test_instance_norm_gives_each_channel_its_beta_and_gamma():
    net = make_net([conv(3, "none", norm="instance")])
    features, weights = net.features(make_data(net, 5)[0]).reshape(5, 3, -1), net.named_weights()
    assert_allclose(features.mean(axis=2), [weights["conv0.beta"]] * 5, atol=1e-6)
    assert_allclose(features.std(axis=2), [weights["conv0.gamma"]] * 5, rtol=1e-4)
    assert not any("running" in name for name in weights)


def test_instance_norm_ignores_a_samples_brightness_and_contrast():
    net = make_net([conv(3, norm="instance"), conv(2)])
    x = make_data(net, 3)[0]
    assert_close(net.predict(x * [[0.5], [3], [100]] + [[1], [-2], [0]]), net.predict(x), 1e-3)
    assert_close(net.predict(np.zeros(32)), net.predict(np.ones(32)), 1e-3)  # No variance at all.


@pytest.mark.parametrize(("norm", "same"), [({"norm": "instance"}, True), ({"bn": True}, False)])
def test_only_instance_norm_predicts_as_it_trains(norm, same):
    net = make_net([conv(3, **norm)])
    x, y = make_data(net, 8)
    assert np.isclose(evaluate_classification(net, x, y).loss, net.loss_and_gradients(x, y)[0]) == same


def test_summary_shows_each_layer(conv_strategy):
    layers = [conv(8, bn=True), pool("avg"), dropout(0.25, True), conv(200, "tanh", False, norm="instance")]
    net = HCNN.from_layers(layers, dim=7, num_outputs=3, input_channels=2, readout="mean")
    assert [" ".join(line.split()) for line in net.summary().splitlines()] == [
        "layer settings output weights strategy",
        "input 2 x 128",
        f"conv0 bn, relu 8 x 128 168 {conv_strategy}",
        "pool0 avg 8 x 64 0",
        "dropout0 0.25 of the channels 8 x 64 0",
        f"conv1 no bias, instance norm, tanh 200 x 64 11,600 {conv_strategy}",
        "readout mean 3 603",
        "total 12,371",
    ]


@every_layer
def test_summary_counts_every_weight(spec):
    net = net_around(spec)
    *_, total = lines = net.summary().splitlines()
    assert lines[3].startswith(spec.kind)
    assert total.split() == ["total", f"{net.get_weights().size:,}"]


def symmetric_net(**settings):
    return HCNN.from_layers([conv(16, isotropic=True)] * 2, dim=6, readout="mean", **settings)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_symmetry_beats_an_mlp_by_thirty_points_on_boolean_families():
    mlp = pytest.importorskip("sklearn.neural_network").MLPClassifier(learning_rate_init=1e-2, random_state=0)
    x, y = make_boolean_functions(1500)
    net = symmetric_net(num_outputs=5)
    net.fit(x[:500], y[:500], epochs=60, learning_rate=1e-2)
    rival = 100 * mlp.fit(x[:500], y[:500]).score(x[500:], y[500:])
    assert evaluate_classification(net, x[500:], y[500:]).accuracy >= max(rival + 30, 90)


def test_total_influence_is_learnt_from_500_tables():
    x, y = make_boolean_functions(1500, target="influence")
    net = symmetric_net(num_outputs=1, task="regression")
    net.fit(x[:500], y[:500], epochs=60, learning_rate=1e-2)
    assert evaluate_regression(net, x[500:], y[500:]).r2 >= 0.995


def test_instance_norm_reads_digits_of_any_brightness():
    x, y = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    train, test = np.split(rng.permutation(len(x)), [1000])
    x = x / 16 * 3 ** rng.uniform(-1, 1, (len(x), 1))
    net = HCNN.from_layers([conv(16, norm="instance")] * 2, dim=6)
    net.fit(x[train], y[train], epochs=20, learning_rate=3e-3)
    assert evaluate_classification(net, x[test], y[test]).accuracy >= 97
