import numpy as np
import pytest
from nets import assert_close, conv, every_layer, every_readout, make_data, make_net, net_around, pool

from hcnn import HCNN, Activation

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

import hcnn.onnx  # noqa: E402


def exported(net, folder):
    hcnn.onnx.export(net, folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(["y"], {"x": x})[0]


@every_layer
@every_readout
def test_outputs_match_at_any_batch_size(spec, readout, tmp_path):
    net = net_around(spec, readout=readout)
    predict = exported(net, tmp_path)
    for rows in 1, 7:
        x, _ = make_data(net, rows)
        assert_close(predict(x), net.predict(x), 2e-5)
    assert predict(x[:0]).shape == (0, 3)

    model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 13)]


@pytest.mark.parametrize(
    ("layers", "dim"),
    [
        ([conv(1), pool("avg"), pool("max")], 3),
        ([pool("max"), conv(17, bn=True), pool("avg"), conv(3, norm="instance", isotropic=True)], 13),
    ],
)
def test_smallest_and_large_cubes(layers, dim, tmp_path):
    net = make_net(layers, dim=dim, num_outputs=1, task="regression")
    x, _ = make_data(net, 5)
    assert_close(exported(net, tmp_path)(x), net.predict(x), 2e-5)
    assert (tmp_path / "model.onnx").stat().st_size < 4 * net.weight_count + 30_000


@pytest.mark.parametrize("activation", Activation)
def test_huge_inputs(activation, tmp_path):
    net = make_net([conv(3, activation)])
    x = make_data(net, 4)[0] * np.float32(1e20)
    assert_close(exported(net, tmp_path)(x), net.predict(x), 2e-5)


def test_refusals_write_nothing(tmp_path, monkeypatch):
    net, path = make_net([conv(3)]), tmp_path / "model.onnx"
    with pytest.raises(RuntimeError, match="randomize_weights"):
        hcnn.onnx.export(HCNN(5), path)
    with pytest.raises(TypeError, match="net must be an HCNN"):
        hcnn.onnx.export(path, net)
    with pytest.raises(OSError, match="Not a regular file"):
        hcnn.onnx.export(net, tmp_path)
    monkeypatch.setattr(hcnn.onnx, "_MOST_WEIGHT_BYTES", 4 * net.weight_count - 1)
    with pytest.raises(ValueError, match="less than 2 GiB"):
        hcnn.onnx.export(net, path)
    assert not list(tmp_path.iterdir())
