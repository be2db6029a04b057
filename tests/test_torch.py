import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nets import (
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

from hcnn import HCNN

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from hcnn import _torch_ops  # noqa: E402
from hcnn.torch import Conv, Dropout, Embed, Pool, Readout, from_torch, to_torch  # noqa: E402


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=["kernels", "plain float32", "plain float64"])
def dtype(request, monkeypatch):
    """Selects a path, and takes the other away."""
    monkeypatch.delattr(_torch_ops, "spectral_conv" if request.param == "kernels" else "LayerCall")
    if request.param == "plain float32":
        monkeypatch.setattr(_torch_ops, "_suit_fast_path", lambda *tensors: False)
    return torch.float64 if request.param == "plain float64" else torch.float32


def results(module, x, dy=None):
    """The output, then the gradients of the input and the weights."""
    x = x.detach().requires_grad_()
    y = module(x)
    dy = torch.linspace(-1, 2, y.numel()).sin().view(y.shape) if dy is None else dy
    return [y.detach(), *torch.autograd.grad(y, [x, *module.parameters()], dy.to(y.dtype))]


def assert_all_close(actual, expected, tolerance=2e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours.detach().double().numpy(), theirs.detach().numpy(), tolerance)


def assert_matches_float64(module, x, dy=None):
    assert_all_close(results(module, x, dy), results(copy.deepcopy(module).double(), x.double(), dy))


@every_layer
@every_readout
def test_outputs_gradients_and_statistics_match_the_core(spec, readout, dtype, monkeypatch):
    net = net_around(spec, readout=readout)
    model, (x, y) = to_torch(net).to(dtype), data_clear_of_kinks(net, 5)
    inputs = torch.tensor(x, dtype=dtype, requires_grad=True)
    assert_close(model.eval()(inputs).detach(), net.predict(x), 2e-5)

    for mask in make_reference(net, 5).masks:  # The core's mask, in place of PyTorch's.
        name = "dropout1d" if spec.channels else "dropout"
        monkeypatch.setattr(nn.functional, name, lambda x, p, on, mask=mask: x * torch.tensor(mask) / (1 - p))
    loss = nn.functional.cross_entropy(model.train()(inputs), torch.tensor(y))
    loss.backward()
    expected_loss, gradients = net.loss_and_gradients(x, y)
    found = [w.grad if w.requires_grad else 0 * w for w in model.state_dict(keep_vars=True).values()]
    assert loss.item() == pytest.approx(expected_loss, rel=1e-5)
    assert_close(torch.cat([gradient.flatten() for gradient in found]), gradients, 2e-5)
    assert_close(inputs.grad, net.input_gradients(x, y), 2e-5)

    net.train_batch(x, y)
    for name, statistic in model.named_buffers():
        assert_close(statistic, net.named_weights()[name], 1e-6)


@every_layer
@every_readout
def test_gradcheck_in_float64(spec, readout):
    model = to_torch(net_around(spec, readout=readout, dim=4)).double()
    weights = dict(model.named_parameters())

    def function(x, *values):
        torch.default_generator.manual_seed(0)
        return torch.func.functional_call(model, dict(zip(weights, values, strict=True)), x)

    x = torch.randn(2, 32, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(function, (x, *weights.values()), fast_mode=True)


@every_layer
@every_readout
def test_round_trips_are_exact_copies(spec, readout):
    net, rng = net_around(spec, readout=readout, task="regression"), torch.get_rng_state()
    model, weights = to_torch(net), net.get_weights()
    assert torch.equal(torch.get_rng_state(), rng)
    assert list(model.state_dict()) == list(net.named_weights())
    assert b"hcnn._" not in pickle.dumps(model)
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double(), model:
        back = from_torch(twin)
        nn.init.zeros_(twin.conv0.kernel)
        assert back.export_arch() == net.export_arch()
        np.testing.assert_array_equal(back.get_weights(), weights)
    np.testing.assert_array_equal(net.get_weights(), weights)


SHAPES = [(1, 1, 1, 3), (3, 17, 2, 4), (37, 3, 5, 5), (301, 2, 2, 3), (9, 1, 17, 9), (5, 3, 2, 13)]


@pytest.mark.parametrize("isotropic", [False, True])
@pytest.mark.parametrize(("rows", "c_in", "c_out", "dim"), SHAPES)
def test_kernels_on_awkward_shapes_and_threads(
    rows, c_in, c_out, dim, isotropic, isa, conv_strategy, eager_threads, monkeypatch
):
    monkeypatch.setattr(_torch_ops, "_allocate", lambda *shape: torch.full(shape, torch.nan))
    layer = Conv(c_in, c_out, dim, "leaky_relu" if dim < 9 else "none", rows != 3, isotropic=isotropic)
    if layer.bias is not None:
        nn.init.normal_(layer.bias)
    # Off any vector's alignment, and between NaNs that a stray read would pick up.
    x = torch.full(((rows * c_in << dim) + 66,), torch.nan)[33:-33].normal_().view(rows, c_in, -1)
    dy = torch.randn(rows, c_out, 1 << dim)
    assert_matches_float64(layer, x, dy)

    alone = results(layer, x, dy)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert all(map(torch.equal, results(layer, x, dy), alone))
    assert torch.equal(torch.autograd.grad(layer(x), layer.kernel, dy)[0], alone[2])  # Without dx.


def test_kernels_share_a_very_large_sample_between_threads(conv_strategy, monkeypatch):
    layer, x = Conv(1, 9, 16, "none"), torch.randn(2, 1, 1 << 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert_matches_float64(layer, x, torch.randn(2, 9, 1 << 16))


def test_kernels_get_the_tensors_own_memory_and_thread_count(monkeypatch):
    seen = []

    class Spy(_torch_ops.LayerCall):
        def __init__(self, layer, weights, x, threads):
            super().__init__(layer, weights, x, threads)
            seen.extend([threads, x.ctypes.data])

        def backward(self, y, dy, dx, gradients):
            super().backward(y, dy, dx, gradients)
            seen.extend(array.ctypes.data for array in (y, dy, dx))

    monkeypatch.setattr(_torch_ops, "LayerCall", Spy)
    torch.set_num_threads(2)
    x, dy = torch.randn(3, 2, 8), torch.randn(3, 4, 8)
    y, dx, *_ = results(Conv(2, 4, 3), x, dy)
    assert seen == [2, x.data_ptr(), 2, *(tensor.data_ptr() for tensor in (x, y, dy, dx))]


def test_strided_and_expanded_tensors():
    layer = Conv(2, 3, 4)
    layer.kernel = nn.Parameter(torch.randn(5, 2, 3).permute(2, 1, 0))
    inputs = torch.randn(16, 2, 5).permute(2, 1, 0), torch.randn(10, 2, 32)[::2, :, ::2], torch.randn(16)
    for x in inputs:
        for dy in torch.ones(()), torch.randn(16, 3, 5).permute(2, 1, 0):
            assert_matches_float64(layer, x.expand(5, 2, 16), dy.expand(5, 3, 16))


@every_layer
def test_an_empty_batch_gives_zero_gradients_and_changes_nothing(spec):
    net = net_around(spec)
    model = to_torch(net)
    y, dx, *gradients = results(model, torch.empty(0, 64))
    assert (y.shape, dx.shape) == ((0, 3), (0, 64))
    assert not any(gradient.any() for gradient in gradients)
    np.testing.assert_array_equal(from_torch(model).get_weights(), net.get_weights())


@pytest.fixture
def model(monkeypatch):
    """It uses one conv twice, and both of the custom autograd functions."""
    monkeypatch.setattr(_torch_ops, "HUGE_PAGE_VALUES", 1)
    twice = Conv(2, 2, 4, "leaky_relu")
    return nn.Sequential(Embed(2, 4), twice, twice, Conv(2, 3, 4, "tanh", False), Pool(), Readout(3, 3, 2))


def test_first_and_second_derivatives(model):
    def penalty_gradients(model, x):
        inputs = [x.requires_grad_(), *model.parameters()]
        first = torch.autograd.grad(model(x).square().sum(), inputs, create_graph=True)
        return *first, *torch.autograd.grad(sum(gradient.square().sum() for gradient in first), inputs)

    x = torch.randn(3, 32)
    assert_matches_float64(model, x)
    expected = penalty_gradients(copy.deepcopy(model).double(), x.double())
    assert_all_close(penalty_gradients(model, x), expected)


def test_function_transforms(model):
    x = torch.randn(3, 32)
    each = torch.vmap(torch.func.grad(lambda row: model(row[None]).sum()))(x)
    assert_all_close([each], [results(model, x, torch.ones(3, 2))[1]])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_forward_mode_needs_float64(model):
    x, direction = torch.randn(2, 1, 32, dtype=torch.float64)
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(model, (x.float(),), (direction.float(),))
    _, slope = torch.func.jvp(model.double(), (x,), (direction,))
    assert_all_close([slope], [(model(x + 1e-7 * direction) - model(x)) / 1e-7])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "trace",
    [
        torch.jit.trace,
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.compile(model, backend="eager", fullgraph=True),
    ],
    ids=["trace", "export", "compile"],
)
def test_tracers_record_the_conv(trace):
    model, x = to_torch(make_net([conv(2), pool()], dim=3)), torch.randn(3, 8)
    assert_all_close([trace(model, torch.randn(3, 8))(x)], [model(x)])


def test_other_dtypes_and_devices(model):
    x, smooth = torch.randn(3, 32), nn.Sequential(model[0], model[3], Readout(3, 4, 2))
    with torch.autocast("cpu"):
        y = smooth(x)
    assert_all_close(
        results(smooth, x, torch.ones(3, 2))[2:], torch.autograd.grad(y.sum(), smooth.parameters()), 0.03
    )
    assert_all_close([copy.deepcopy(smooth).bfloat16()(x.bfloat16())], [smooth(x)], 0.05)
    assert all(
        tensor.is_meta for tensor in results(model.to("meta"), x.to("meta"), torch.ones(3, 2).to("meta"))
    )


def test_python_threads_share_a_module(model):
    batches = list(torch.randn(8, 40, 32))
    with ThreadPoolExecutor(4) as threads:
        for x, found in zip(batches, threads.map(lambda x: results(model, x), batches), strict=True):
            assert_all_close(found, results(model, x))


def test_changes_in_place_are_right_or_refused():
    x, linear = torch.randn(2, 2, 8, requires_grad=True), Conv(2, 2, 3, "none")
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (linear(x).add_(x), linear(x) + x)))
    with pytest.raises(RuntimeError, match="inplace"):
        Conv(2, 2, 3)(x).add_(x).sum().backward()
    y = linear(x)
    x.data = torch.randn(9, 2, 8)
    with pytest.raises(ValueError, match="changed shape"):
        y.sum().backward()


def test_ties_kinks_and_saturation():
    assert results(Pool(), torch.ones(1, 1, 4), torch.ones(1, 1, 2))[1].tolist() == [[[1, 1, 0, 0]]]
    for dtype in torch.float32, torch.float64:
        zeros = torch.zeros(1, 1, 8, dtype=dtype)
        for activation, slope in ("relu", 0), ("leaky_relu", 0.01):
            d_bias = results(Conv(1, 1, 3, activation).to(dtype), zeros, zeros + 1)[-1]
            assert d_bias.item() == pytest.approx(8 * slope)
        y, dx, *_ = results(Conv(1, 1, 3, "tanh_pade").to(dtype), zeros + 1e20)
        assert (y.abs() == 1).all()
        assert not dx.any()


@pytest.mark.parametrize("channels", [False, True])
def test_dropout_masks(channels):
    y = Dropout(0.2, channels)(torch.ones(100, 50, 8))
    assert y.unique().tolist() == [0, 1.25]
    assert y.mean().item() == pytest.approx(1, abs=0.03)
    assert (y == y[..., :1]).all() == channels


@pytest.mark.parametrize("shape", [(4, 50), (4, 2, 20), (4, 2, 32)])
def test_short_rows_are_padded_as_in_the_core(shape):
    net, x = net_around(pool()), torch.randn(shape)
    assert_close(to_torch(net)(x).detach(), net.predict(x.numpy()), 2e-5)


def test_new_modules_start_in_the_cores_ranges():
    model = nn.Sequential(Pool(), nn.Sequential(Conv(8, 16, 6, bn=True), Dropout(0.5)), Readout(16, 6, 3))
    net = from_torch(model)
    assert (net.dim, net.input_channels) == (7, 8)
    x, _ = make_data(net, 3)
    assert_close(model.eval()(torch.tensor(x).view(3, 8, -1)).detach(), net.predict(x), 2e-5)
    ours = net.named_weights()
    net.randomize_weights()
    for name, array in net.named_weights().items():
        assert (ours[name].min(), ours[name].max()) == pytest.approx((array.min(), array.max()), rel=0.03)


def test_state_dicts_load_without_unpickling_code():
    file, source, target = io.BytesIO(), *(to_torch(make_net([conv(2, bn=True)], seed)) for seed in (1, 2))
    torch.save(source.state_dict(), file)
    target.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    np.testing.assert_array_equal(from_torch(target).get_weights(), from_torch(source).get_weights())


@pytest.mark.parametrize(
    ("module", "shapes"),
    [
        (Embed(2, 3), [(16,), (1, 17), (1, 0), (1, 8, 2), (1, 2, 9), (1, 2, 2, 4)]),
        (Conv(2, 3, 3), [(), (2, 8), (1, 3, 8), (1, 2, 16), (1, 2, 8, 1)]),
        (Pool(), [(2, 8), (1, 2, 6), (1, 2, 2)]),
        (Readout(2, 3, 1), [(1, 16), (1, 4, 4)]),
    ],
)
def test_wrong_input_shapes_are_refused(module, shapes):
    for shape in shapes:
        with pytest.raises(ValueError, match="x must have shape"):
            module(torch.zeros(shape))


@pytest.mark.parametrize(
    ("name", "shape"), [("kernel", (3, 1, 4)), ("kernel", (3, 2, 3)), ("kernel", (3, 8)), ("bias", (2,))]
)
def test_replaced_weights_never_reach_the_kernels(name, shape):
    layer = Conv(2, 3, 3)
    setattr(layer, name, nn.Parameter(torch.zeros(shape)))
    with pytest.raises(ValueError, match="do not fit"):
        layer(torch.zeros(1, 2, 8))
    with pytest.raises(ValueError, match=f"conv0.{name} must be a tensor of shape"):
        from_torch(nn.Sequential(layer, Readout(3, 3, 1)))


def test_conversions_refuse_what_they_cannot_carry():
    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    layer, head, diverged = Conv(2, 2, 4), Readout(2, 4, 3), Conv(2, 2, 4)
    nn.init.constant_(diverged.bias, torch.nan)
    for parts, message in [
        ([], "must end in"),
        ([layer], "must end in"),
        ([head], "at least one conv"),
        ([layer, head, head], "only at its end"),
        ([layer, nn.ReLU(), head], "found a ReLU"),
        ([Residual(layer), head], "found a Residual"),
        ([layer, Pool(), head], "readout takes"),
        ([diverged, head], "NaN|finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_torch(nn.Sequential(*parts))
    with pytest.raises(TypeError, match="must be an HCNN"):
        to_torch(layer)
    with pytest.raises(RuntimeError, match="randomize_weights"):
        to_torch(HCNN(5))


def test_large_outputs_share_memory_only_once_nothing_sees_it():
    layer, x = Conv(1, 16, dim=10), torch.randn(64, 1, 1024)
    with torch.no_grad():
        kept = layer(x)[3:].numpy()
        expected, address = kept.copy(), kept.ctypes.data
        assert layer(-x)[3:].data_ptr() != address
        assert np.array_equal(kept, expected)
        del kept
        outputs = [layer(x) for _ in range(6)]
        assert address in [y[3:].data_ptr() for y in outputs]
