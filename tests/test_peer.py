"""hcnn against the installed hypercube-cnn: its surface, its numbers and its files."""

import dataclasses
import inspect
import io
import pickle
import sys

import hypercube_cnn as peer
import numpy as np
import pytest
from nets import assert_close, make_data
from numpy.testing import assert_allclose, assert_array_equal

import hcnn

LAYERS = {
    "relu": [{"c_out": 4}, {"c_out": 3}],
    "pools": [{"c_out": 4, "activation": "leaky_relu"}, "max", {"c_out": 3, "activation": "none"}, "avg"],
    "bn": [{"c_out": 4, "use_bias": False, "use_bn": True}, "avg", {"c_out": 3, "use_bias": False}],
    "pool first": ["max", {"c_out": 17}, "max", "avg", "max"],
    "tanh": [{"c_out": 4, "activation": "tanh", "use_bn": True}, {"c_out": 3, "activation": "tanh"}],
}
TASKS = ["classification", "regression"]
every_task = pytest.mark.parametrize("task", TASKS)


def arch(layers="relu", task="classification", channels=2):
    keys = [
        {"kind": "pool", "pool_type": layer} if isinstance(layer, str) else {"kind": "conv", **layer}
        for layer in LAYERS[layers]
    ]
    sizes = {"dim": 5, "num_outputs": 3, "input_channels": channels}
    return {"format": "hcnn_arch", "version": 1, **sizes, "task": task, "layers": keys}


def twins(*arguments, **settings):
    return [hc.HCNN.from_arch(arch(*arguments), num_threads=1, **settings) for hc in (hcnn, peer)]


def public_names(module):
    defined = [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", "") == module.__name__
    ]
    return getattr(module, "__all__", defined)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, repr(p.default)) for p in found]


def assert_extends(ours, theirs):
    ours, theirs = parameters(ours), parameters(theirs)
    assert ours[: len(theirs)] == theirs
    for _, kind, default in ours[len(theirs) :]:
        assert kind is inspect.Parameter.KEYWORD_ONLY
        assert default != repr(inspect.Parameter.empty)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (module, name)
        for module in ["", ".arch", ".metrics", ".spatial"]
        for name in public_names(sys.modules[f"hypercube_cnn{module}"])
    ],
)
def test_every_public_name_has_the_peers_members_and_signatures(module, name):
    ours, theirs = (getattr(sys.modules[package + module], name) for package in ("hcnn", "hypercube_cnn"))
    assert name in sys.modules["hcnn" + module].__all__
    if not callable(theirs):
        assert ours == theirs or name == "__version__"
    elif hasattr(theirs, "__members__"):
        assert all(int(ours[key]) == ours[key].value == int(n) for key, n in theirs.__members__.items())
    elif inspect.isclass(theirs):
        fields = [field.name for field in dataclasses.fields(ours)] if dataclasses.is_dataclass(ours) else []
        for member in (member for member in dir(theirs) if member[0] != "_"):
            assert hasattr(ours, member) or member in fields, member
            if callable(getattr(theirs, member)):
                assert_extends(getattr(ours, member), getattr(theirs, member))
        if inspect.isfunction(theirs.__init__):
            assert_extends(ours, theirs)
    elif inspect.isfunction(theirs):
        assert_extends(ours, theirs)
    else:  # A compiled function shows its signature in its docstring only.
        assert all(f"{name}: " in theirs.__doc__ for name, _, _ in parameters(ours))


MISTAKES = """
hc.HCNN(2); hc.HCNN(31); hc.HCNN(4.0); hc.HCNN(4, 0); hc.HCNN(4, 1, 0); hc.HCNN(4, num_threads=-1)
hc.HCNN(4, task=1); bare.weight_count; bare.export_arch(); bare.predict(x[0]); bare.get_weights()
bare.set_weights(x); bare.train_step(x[0], 0); bare.save("m"); bare.load_weights("m"); bare.add_conv(0)
bare.add_conv(2, 1); bare.add_pool(1); [bare.add_pool() for _ in range(3)]
bare.add_pool() or bare.add_conv(1)
bare.apply_layers([]); bare.apply_layers([hc.LayerSpec.pool()]); bare.apply_layers([3])
net.predict(np.ones(65)); net.forward(np.ones(63)); net.forward_batch(x[0])
net.forward_batch(np.ones((2, 65)))
net.forward_batch(np.ones((2, 2, 4, 8))); regressor.predict_class(x[0]); net.train_step(x[0], 3)
net.train_step(x[0], -1); net.train_batch(x, [0]); net.train_batch(x, [0, 3]); net.train_batch(x[0], [0])
net.train_batch(x[:0], []); regressor.train_batch(x, np.ones((3, 2))); regressor.train_step(x[0], 1)
net.train_epoch(x, [0, 1], 0); net.train_epoch(x, [0, 1], 1.5); net.train_epoch(x, [0, 3], 1)
net.train_batch(x, [0, 1], hc.TrainParams(class_weights=[1, 2])); net.set_train_defaults(None)
net.set_weights(x); net.set_optimizer(1); net.randomize_weights(seed=-1); net.randomize_weights(seed=True)
net.randomize_weights(seed=1.0); net.randomize_weights(seed=2**64); hc.evaluate_classification(net, x[:0], [])
hc.evaluate_classification(net, x, [0, 4]); hc.evaluate_regression(regressor, x, np.ones(5))
hc.LayerSpec.conv(0); hc.LayerSpec.conv(2, "leaky"); hc.LayerSpec.conv(2, 1); hc.LayerSpec.pool("mean")
hc.LayerSpec.from_dict({}); hc.LayerSpec.from_dict({"kind": "conv"}); hc.summarize_arch(4, 3, 1, [])
hc.HCNNConfig().build(); hc.HCNN.from_arch({}); hc.HCNN.from_arch([]); hc.HCNN.from_arch({"version": 1})
hc.HCNN.from_arch({**arch(), "version": 3}); hc.HCNN.from_arch({**arch(), "format": "other"})
hc.HCNN.load("missing"); net.load_weights("missing"); net.load_weights(__file__); net.save_weights(".")
net.save_weights("m") or regressor.load_weights("m"); net.__setstate__({}); hc.SpatialEmbedder(0)
hc.SpatialEmbedder(4).plan(5, 5); hc.SpatialEmbedder(4).embed(x[0]); hc.SpatialAugmenter(noise_sigma=-1)
"""


@pytest.mark.parametrize("code", MISTAKES.strip().replace("\n", "; ").split("; "))
def test_a_mistake_raises_the_peers_type(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(hc):
        net, regressor = (hc.HCNN.from_arch(arch(task=task), num_threads=1) for task in TASKS)
        names = {"net": net, "regressor": regressor, "bare": hc.HCNN(3, num_threads=1)}
        eval(code, {**globals(), **names, "hc": hc, "x": np.ones((2, 64), np.float32)})

    with pytest.raises((ValueError, TypeError, RuntimeError, KeyError, OSError)) as theirs:
        run(peer)
    with pytest.raises(theirs.type):
        run(hcnn)


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize(("scale", "seed"), [(0, 42), (0, 0), (0, 2**32 - 1), (0.3, 7), (-1, 7)])
@pytest.mark.parametrize("channels", [1, 2])
def test_initial_weights_are_the_peers(layers, scale, seed, channels):
    ours, theirs = twins(layers, "classification", channels, weight_scale=scale, weight_seed=seed)
    assert_array_equal(ours.get_weights(), theirs.get_weights(), strict=True)


@pytest.mark.parametrize("layers", LAYERS)
def test_descriptions_are_the_peers(layers):
    ours, theirs = twins(layers, "regression")
    assert ours.export_arch() == theirs.export_arch()
    for name, member in vars(peer.HCNN).items():
        if isinstance(member, property) and name != "layers":
            assert repr(getattr(ours, name)) == repr(getattr(theirs, name))
    counts = [hc.HCNNConfig.from_arch_dict(arch(layers)).summarize() for hc in (hcnn, peer)]
    assert vars(counts[0]) == vars(counts[1])
    assert hcnn.arch.layers_from_iterable(spec.to_dict() for spec in ours.layers) == ours.layers


@every_task
@pytest.mark.parametrize("layers", LAYERS)
def test_outputs_and_scores_are_the_peers(layers, task):
    ours, theirs = twins(layers, task)
    x, y = make_data(ours, 9)
    for batch in x, x[:, :41], x.reshape(9, 2, 32):
        assert_close(ours.forward_batch(batch), theirs.forward_batch(batch), 1e-5)
        assert_close(ours.predict(batch[0]), theirs.predict(batch[0]), 1e-5)
    assert_close(ours.forward(x[0]), theirs.forward(x[0]), 1e-5)
    if task == "classification":
        assert [ours.predict_class(row) for row in x] == [theirs.predict_class(row) for row in x]
    scores = vars(getattr(hcnn, f"evaluate_{task}")(ours, x, y))
    expected = getattr(peer, f"evaluate_{task}")(theirs, x, y)
    assert scores == pytest.approx({name: getattr(expected, name) for name in scores}, rel=1e-5)


def test_the_cosine_schedule_is_the_peers():
    for epochs in -1, 0, 1, 2, 7:
        for epoch in range(-1, 9):
            expected = peer.cosine_lr(0.3, 0.01, epoch, epochs)
            assert hcnn.cosine_lr(0.3, 0.01, epoch, epochs) == pytest.approx(expected, rel=1e-5)


@every_task
@pytest.mark.parametrize("layers", [name for name in LAYERS if name != "tanh"])  # Its gradient differs.
@pytest.mark.parametrize("optimizer", ["ADAM", "SGD"])
def test_training_follows_the_peer(layers, task, optimizer):
    ours, theirs = twins(layers, task)
    (x, y), start = make_data(ours, 11), ours.get_weights()
    for hc, net in (hcnn, ours), (peer, theirs):
        # A large eps, because Adam turns the rounding error of a zero gradient into a full step.
        net.set_optimizer(getattr(hc.OptimizerType, optimizer), 0.8, 0.99, 1e-4)
        params = hc.TrainParams(3e-3, 0.7, 0.1, class_weights=np.array([0.5, 1, 2], np.float32))
        net.train_step(x[0], y[0], params)
        net.train_batch(x, y, params)
        net.set_train_defaults(params)
        net.train_epoch(x, y, 4)
        net.set_weights(net.get_weights())
        net.train_step(x[1], y[1])
        net.set_weights(net.get_weights(), reset_optimizer_moments=True)
        net.train_batch(x, y)
    assert_close(ours.get_weights() - start, theirs.get_weights() - start, 1e-4)
    assert_close(ours.forward_batch(x), theirs.forward_batch(x), 1e-5)


@every_task
@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize(("writer", "reader"), [(hcnn, peer), (peer, hcnn)], ids=["to", "from"])
def test_models_load_both_ways(writer, reader, layers, task, tmp_path):
    net, other = (hc.HCNN.from_arch(arch(layers, task), num_threads=1) for hc in (writer, reader))
    x, y = make_data(twins(layers, task)[0], 8)
    net.train_epoch(x, y, 2)
    net.save(tmp_path / "model")
    net.save_weights(tmp_path / "weights")
    other.load_weights(tmp_path / "weights")
    for loaded in reader.HCNN.load(tmp_path / "model", num_threads=1), other:
        assert_array_equal(loaded.get_weights(), net.get_weights())
        assert_allclose(loaded.forward_batch(x), net.forward_batch(x), rtol=0, atol=1e-5)


def test_the_peer_refuses_a_true_tanh(tmp_path):
    hcnn.HCNN.from_layers([hcnn.LayerSpec.conv(2, "tanh")], dim=4).save(tmp_path / "model")
    with pytest.raises(ValueError, match="version 2"):
        peer.HCNN.load(tmp_path / "model")


def test_the_peers_weights_in_a_true_tanh_get_a_warning(tmp_path):
    twins("tanh")[1].save_weights(tmp_path / "weights")
    net = hcnn.HCNN.from_arch({**arch("tanh"), "version": 2})
    with pytest.warns(UserWarning, match="tanh_pade") as caught:
        net.load_weights(tmp_path / "weights")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("optimizer", ["ADAM", "SGD"])
def test_the_peers_pickle_opens_under_its_module_name(optimizer, monkeypatch):
    ours, theirs = twins("tanh")
    theirs.set_optimizer(getattr(peer.OptimizerType, optimizer))
    stored, (x, _) = io.BytesIO(pickle.dumps(theirs)), make_data(ours, 4)
    monkeypatch.setitem(sys.modules, "hypercube_cnn", hcnn)
    net = pickle.load(stored)
    assert type(net) is hcnn.HCNN
    assert net.optimizer.name == optimizer
    assert_close(net.predict(x), theirs.forward_batch(x), 1e-5)
