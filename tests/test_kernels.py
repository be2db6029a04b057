"""Every instruction set and conv strategy against the float64 reference."""

import numpy as np
import pytest
from nets import (
    EXAMPLES,
    assert_close,
    conv,
    data_clear_of_kinks,
    every_layer,
    every_readout,
    make_data,
    make_net,
    make_reference,
    net_around,
    pool,
)

import hcnn

pytestmark = pytest.mark.usefixtures("isa")


def check_against_reference(net, rows):
    x, y = data_clear_of_kinks(net, rows)
    reference = make_reference(net, rows)
    loss, gradients, input_gradients = reference.loss_and_gradients(x, y)
    net.prepare_buffers()
    net._engine.network.poison()
    assert_close(net.forward_batch(x), reference.predict(x), 1e-5)
    assert_close(net.features(x.reshape(rows, net.input_channels, -1)), reference.features(x), 1e-5)
    actual_loss, actual_gradients = net.loss_and_gradients(x, y)
    assert actual_loss == pytest.approx(loss, rel=1e-5, abs=1e-6)
    assert_close(actual_gradients, gradients, 1e-4)
    assert_close(net.input_gradients(x, y), input_gradients, 1e-4)
    # Small arrays must be right too, apart from a bias whose gradient a normalisation cancels.
    layout = net._engine.architecture
    for name, expected in layout.named(gradients).items():
        if np.abs(expected).max() > 1e-3 * np.abs(gradients).max():
            assert_close(layout.named(actual_gradients)[name], expected, 1e-4)


def random_net(seed):
    rng = np.random.default_rng(seed)
    dim = left = int(rng.integers(3, 10))
    layers = []
    while len(layers) < rng.integers(1, 6) or not any(layer.kind == "conv" for layer in layers):
        spec = hcnn.LayerSpec(**vars(rng.choice(list(EXAMPLES.values()))))
        spec.c_out = int(rng.choice([1, 2, 3, 4, 7, 8, 13, 17]))
        has_conv = any(layer.kind == "conv" for layer in layers)
        if left >= {"conv": 3, "pool": 2 if has_conv else 4}.get(spec.kind, 0):
            layers.append(spec)
            left -= spec.kind == "pool"
    return make_net(
        layers,
        seed,
        dim=dim,
        input_channels=int(rng.choice([1, 1, 3, 17])),
        num_outputs=int(rng.choice([2, 3, 10, 29])),
        task=str(rng.choice(["classification", "regression"])),
        readout=str(rng.choice(["flatten", "flatten", "mean"])),
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_architectures(conv_strategy, seed):
    check_against_reference(random_net(seed), rows=(1, 2, 3, 4, 7, 19)[seed % 6])


@every_layer
@every_readout
def test_every_layer_kind(conv_strategy, spec, readout):
    check_against_reference(net_around(spec, readout=readout), rows=5)


@pytest.mark.parametrize("dim", [12, 13, 17])
def test_cubes_of_many_tiles(conv_strategy, dim):
    layers = [conv(3, "tanh"), conv(2, "none", isotropic=True), pool("avg"), conv(5, "tanh_pade", bn=True)]
    check_against_reference(make_net(layers, dim=dim, input_channels=2), rows=5 if dim < 17 else 2)


def test_rectifiers_on_a_cube_beyond_the_cache(conv_strategy):
    check_against_reference(make_net([conv(2, "leaky_relu"), conv(2)], dim=14), rows=1)


def test_pools_down_to_two_vertices(conv_strategy):
    check_against_reference(make_net([conv(3), pool(), pool("avg"), pool()], dim=4), rows=3)


def test_batches_of_many_waves(conv_strategy):
    check_against_reference(make_net([conv(3, "tanh")], dim=4, num_threads=1), rows=700)


def test_gradients_at_gamma_zero():
    net = make_net([conv(2, "tanh", bn=True)])
    blob = net.get_weights()
    net._engine.architecture.named(blob)["conv0.gamma"][0] = 0
    net.set_weights(blob)
    check_against_reference(net, rows=3)


def identity_net(layers, dim):
    """Its first conv passes its input through, exactly."""
    net = hcnn.HCNN.from_layers(layers, dim=dim, num_outputs=1, task="regression")
    blob = np.ones(net.weight_count, np.float32)
    blob[: dim + 2] = np.eye(dim + 2)[dim]
    net.set_weights(blob)
    return net


@pytest.mark.parametrize("conv_strategy", ["block"], indirect=True)
def test_tanh_is_within_a_millionth_everywhere(conv_strategy):
    every_magnitude = np.arange(0, 0x7F800000, 0x7F800000 >> 20, dtype=np.uint32).view(np.float32)
    x = np.concatenate([every_magnitude, -every_magnitude, np.linspace(-10, 10, 2**20, dtype=np.float32)])
    y = identity_net([conv(1, "tanh")], dim=10).features(x.reshape(-1, 1024)).ravel()
    assert np.abs(y - np.tanh(x.astype(np.float64))).max() < 1e-6
    assert np.abs(y).max() == 1


@pytest.mark.parametrize("conv_strategy", ["block"], indirect=True)
def test_values_at_the_edges(conv_strategy):
    huge = np.resize([1e20, -1e20], 32)
    assert np.array_equal(identity_net([conv(1, "tanh_pade")], 5).features(huge), np.sign(huge))
    zeros = np.zeros(32)
    assert not identity_net([conv(1)], 5).input_gradients(zeros, 0).any()
    np.testing.assert_allclose(identity_net([conv(1, "leaky_relu")], 5).input_gradients(zeros, 0), 0.01)
    tied = identity_net([conv(1, "none"), pool()], 5).input_gradients(zeros, 0)
    assert np.array_equal(tied, np.repeat([1, 0], 16))


@every_layer
def test_central_differences(spec):
    """Differences of the float64 loss, which share no backward code with either implementation."""
    net = net_around(spec, dim=4)
    x, y = data_clear_of_kinks(net, 2, margin=1e-4)
    blob, step = net.get_weights().astype(np.float64), 1e-6
    gradients = net.loss_and_gradients(x, y)[1].astype(np.float64)
    rng = np.random.default_rng(0)
    for segment in net._engine.architecture.segments:
        for index in rng.integers(segment.span.start, segment.span.stop, 4):
            nudge = step * (np.arange(blob.size) == index)
            up, down = (make_reference(net, 2, blob + sign * nudge).loss(x, y) for sign in (1, -1))
            assert gradients[index] == pytest.approx(
                (up - down) / (2 * step), abs=1e-4 * np.abs(gradients).max()
            )


def test_class_weights_scale_each_sample():
    net = make_net([conv(2, "tanh")])
    x, y = make_data(net, 9)
    weights = np.array([0.0, 0.5, 3.0])
    loss, gradients = net.loss_and_gradients(x, y, hcnn.TrainParams(class_weights=weights))
    expected = make_reference(net, 9).loss_and_gradients(x, y, weights[y])
    assert loss == pytest.approx(expected[0], rel=1e-5)
    assert_close(gradients, expected[1], 1e-4)


def test_cross_entropy_is_stable_for_large_logits():
    net = make_net([conv(2, "none")])
    x, y = make_data(net, 4)
    assert net.loss_and_gradients(1e4 * x, y)[0] == pytest.approx(
        make_reference(net, 4).loss(1e4 * x, y), rel=1e-5
    )


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_updates_follow_their_formulas(optimizer):
    net = make_net([conv(3, "tanh", use_bias=False, bn=True), conv(2, "tanh")])
    net.set_optimizer(optimizer, beta1=0.8, beta2=0.9, eps=1e-4)
    params = hcnn.TrainParams(learning_rate=0.01, momentum=0.7, weight_decay=0.3)
    layout, w, m, u = net._engine.architecture, net.get_weights().astype(np.float64), 0, 0
    decay = np.zeros_like(w)
    for name, array in layout.named(decay).items():
        array[...] = 0.3 * name.endswith(("kernel", "matrix"))
    for t in range(1, 5):
        x, y = make_data(net, 6, seed=t)
        reference = make_reference(net, 6, w)
        loss, g, _ = reference.loss_and_gradients(x, y)
        if optimizer == "adam":
            m, u = 0.8 * m + 0.2 * g, 0.9 * u + 0.1 * g**2
            w = w - 0.01 * (m / (1 - 0.8**t) / (np.sqrt(u / (1 - 0.9**t)) + 1e-4) + decay * w)
        else:
            m = 0.7 * m + g + decay * w
            w = w - 0.01 * m
        for statistic in "mean", "var":
            running = layout.named(w)[f"conv0.running_{statistic}"]
            running += 0.1 * (reference.weights["conv0"][f"batch_{statistic}"] - running)
        assert net.train_batch(x, y, params) == pytest.approx(loss, rel=1e-5)
        assert_close(net.get_weights(), w, 1e-5)
