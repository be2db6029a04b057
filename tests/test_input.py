"""What every entry point accepts, refuses and warns about, and what divergence leaves behind."""

import copy
import pickle
import tempfile
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from limits import peak_below
from nets import conv, make_data, make_net, pool
from numpy.testing import assert_array_equal
from scipy import sparse

import hcnn
from hcnn import HCNN, SpatialEmbedder, TrainParams, _arrays, _machine


def small_net(**settings):
    return make_net([conv(2, bn=True)], **{"dim": 4, "input_channels": 2, **settings})


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def mapped(array):
    with tempfile.TemporaryFile() as file:
        file.write(array.tobytes())
        file.flush()
        return np.memmap(file, array.dtype, "r", shape=array.shape)


def table(array):
    labels = range(len(array), 0, -1)  # Rows count by their place, whatever the index says.
    return (pd.DataFrame if array.ndim == 2 else pd.Series)(array, index=labels)


def mixed(array):
    return table(array).astype({0: bool, 1: "Int8", 2: "f8"} if array.ndim == 2 else "Int8")


DTYPES = ["?", "u1", "i1", ">i2", "<u4", ">i8", "u8", "f2", ">f4", "f8", ">f8", "g", "O"]
FORMS = {
    **{f"dtype {dtype}": lambda a, dtype=dtype: a.astype(dtype) for dtype in DTYPES},
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "Fortran": np.asfortranarray,
    "unaligned": unaligned,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "mapped": mapped,
    "masked": np.ma.masked_invalid,
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "frame": table,
    "mixed frame": mixed,
    **{f"frame {d}": lambda a, d=d: table(a).astype(d) for d in ["Float32", "Int64", "boolean", "category"]},
    **{f"sparse {f}": lambda a, f=f: getattr(sparse, f)(a) if a.ndim == 2 else a for f in
       ["csr_matrix", "csc_array", "coo_matrix", "lil_array", "dok_array"]},
}  # fmt: skip
PREDICTING = {
    "predict": lambda net, x, y: net.predict(x),
    "forward_batch": lambda net, x, y: net.forward_batch(x),
    "features": lambda net, x, y: net.features(x),
}
TRAINING = {
    "train_batch": lambda net, x, y: net.train_batch(x, y),
    "train_epoch": lambda net, x, y: net.train_epoch(x, y, 2, TrainParams(shuffle_seed=1)),
    "fit": lambda net, x, y: net.fit(x, y, epochs=1, batch_size=2, progress=False)["loss"],
    "loss_and_gradients": lambda net, x, y: net.loss_and_gradients(x, y)[1],
    "input_gradients": lambda net, x, y: net.input_gradients(x, y),
    "evaluate": lambda net, x, y: getattr(hcnn, f"evaluate_{net.task.name.lower()}")(net, x, y),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
every_call = pytest.mark.parametrize("call", (PREDICTING | TRAINING).values(), ids=PREDICTING | TRAINING)
every_call_with_targets = pytest.mark.parametrize("call", TRAINING.values(), ids=TRAINING)


def bits(*shape):
    """Zeros and ones, which every dtype holds exactly."""
    return np.random.default_rng(0).integers(2, size=shape).astype(np.float32)


def assert_refused(net, call, *arguments, match, error=ValueError):
    before = pickle.dumps(net)
    with pytest.raises(error, match=match):
        call(net, *arguments)
    assert pickle.dumps(net) == before


@every_form
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_any_batch_gives_the_result_of_the_clean_array(form, task, monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_VALUES", 100)
    net, twin = small_net(task=task), small_net(task=task)
    x, y = bits(5, 32), bits(5).astype(int) if task == "classification" else bits(5, 3)
    for call in (PREDICTING | TRAINING).values():
        assert_array_equal(call(net, form(x), form(y)), call(twin, x, y), strict=True)
    assert pickle.dumps(net) == pickle.dumps(twin)


@every_form
def test_any_sample_blob_or_image_gives_the_result_of_the_clean_array(form):
    net, twin = small_net(task="regression"), small_net(task="regression")
    y, blob = bits(3), bits(net.weight_count)
    for x in bits(32), bits(2, 16):
        assert_array_equal(net.predict(form(x)), twin.predict(x.ravel()), strict=True)
        assert_array_equal(net.forward(form(x)), twin.predict(x.ravel()), strict=True)
        assert net.train_step(form(x), form(y)) == twin.train_step(x.ravel(), y)
    net.apply_gradients(form(blob))
    twin.apply_gradients(blob)
    assert pickle.dumps(net) == pickle.dumps(twin)
    net.set_weights(form(blob))
    assert_array_equal(net.get_weights(), blob)
    assert_array_equal(SpatialEmbedder(4).embed(form(bits(4, 4))), bits(16))


@every_call_with_targets
def test_labels_may_be_a_column_or_whole_floats(call):
    x, y = make_data(small_net(), 6)
    for labels in y[:, None], y.astype("f4"), y[:, None].astype(">f8"), pd.DataFrame(y, dtype="Int64"):
        assert_array_equal(call(small_net(), x, labels), call(small_net(), x, y))


def test_short_rows_are_padded_at_the_tail_and_short_channels_each_by_itself():
    net, x = small_net(), np.random.default_rng(0).standard_normal((3, 2, 11))
    flat, padded = x.reshape(3, 22), np.pad(x, [(0, 0), (0, 0), (0, 5)]).reshape(3, 32)
    assert_array_equal(net.predict(flat), net.predict(np.pad(flat, [(0, 0), (0, 10)])))
    assert_array_equal(net.predict(x), net.predict(padded))
    gradients = net.input_gradients(padded, [0, 1, 2]).reshape(3, 2, 16)[..., :11]
    assert_array_equal(net.input_gradients(x, [0, 1, 2]), gradients, strict=True)
    twin = copy.deepcopy(net)
    assert net.train_epoch(x, [0, 1, 2], 2) == twin.train_epoch(padded, [0, 1, 2], 2)
    assert net.train_step(x[0], 1) == twin.train_step(padded[0], 1)


@pytest.mark.parametrize(
    ("channels", "shape", "rows"),
    [(1, (16,), ()), (1, (1, 16), (1,)), (1, (4, 4), (4,)), (2, (2, 16), ()), (2, (2, 15), (2,)),
     (2, (1, 2, 16), (1,)), (2, (0, 32), (0,)), (2, (0, 2, 9), (0,))],
)  # fmt: skip
def test_the_shape_says_whether_it_is_a_sample_or_a_batch(channels, shape, rows):
    net = small_net(input_channels=channels)
    assert net.predict(np.ones(shape)).shape == (*rows, 3)
    assert np.shape(net.predict_class(np.ones(shape))) == rows


@pytest.mark.parametrize("empty", [[], pd.DataFrame(), sparse.csr_matrix((0, 32))])
def test_an_empty_batch_predicts_an_empty_array(empty):
    assert small_net().forward_batch(empty).shape == (0, 3)


@every_call
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e39, "beyond")])
def test_a_bad_value_is_refused_with_its_row(call, value, cause, monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_VALUES", 100)
    net = small_net()
    x, y = make_data(net, 8)
    x = x.astype(np.float64)
    x[7, 30] = value
    for form in np.asarray, table, sparse.coo_matrix:
        assert_refused(net, call, form(x), y, match=f"x has .*{cause}.* row 7, position 30")
    assert_refused(net, call, x.reshape(8, 2, 16), y, match="row 7, position 1, 14")


@every_call
def test_a_missing_value_is_refused_with_its_row(call):
    x, y = bits(4, 32), [0, 1, 2, 0]
    frame, rows, mask = table(x).astype("Int64"), x.tolist(), np.zeros(x.shape, bool)
    frame.iloc[3, 5], rows[3][5], mask[3, 5] = pd.NA, None, True
    for holed in frame, frame.astype(object), rows, np.ma.array(x, mask=mask):
        assert_refused(small_net(), call, holed, y, match="missing value.* row 3, position 5")


@pytest.mark.parametrize("call", [HCNN.predict, HCNN.forward, lambda net, x: net.train_step(x, 0)])
def test_one_sample_is_checked_too(call):
    x = bits(32)
    assert_refused(small_net(), call, bits(33), match="too long")
    assert_refused(small_net(), call, x[:0], match="empty")
    x[31] = np.nan
    assert_refused(small_net(), call, x, match="NaN.* position 31")


@every_call
@pytest.mark.parametrize(
    ("x", "error", "cause"),
    [
        (bits(3, 33), ValueError, "too long"),
        (bits(3, 2, 17), ValueError, "too long"),
        (bits(3, 0), ValueError, "empty"),
        (bits(3, 16, 2), ValueError, "swapped"),
        (bits(3, 2, 4, 4), ValueError, "shape"),
        (1.0, ValueError, "shape"),
        ([[1, 2], [3], [4, 5]], ValueError, "equal length"),
        (None, TypeError, "None"),
        (bits(3, 32) + 0j, TypeError, "complex"),
        ([["1", "2"]] * 3, TypeError, "real numbers"),
        (pd.DataFrame({"a": [1, 2, 3], "b": ["4", "5", "6"]}), TypeError, "such as '4'"),
        (pd.DataFrame({"a": [1, 2, 3], "b": pd.date_range("2020", periods=3)}), TypeError, "Timestamp"),
        (np.array([[np.complex64(1j)]] * 3, object), TypeError, "real numbers"),
    ],
    ids=range(13),
)
def test_a_bad_batch_is_refused(call, x, error, cause):
    assert_refused(small_net(), call, x, [0, 1, 2], match=rf"\bx\b.*{cause}", error=error)


@every_call_with_targets
@pytest.mark.parametrize("label", [1.7, -1, 3, 2**32 + 1, 2**63, 2**70, np.nan, np.inf, None])
def test_a_bad_label_in_the_last_row_is_refused_before_the_first_update(call, label):
    assert_refused(small_net(), call, bits(5, 32), [0, 1, 2, 0, label], match="(targets|y) has .* at row 4")


@pytest.mark.parametrize("label", [1.7, -1, 3, 2**32 + 1, np.uint64(2**64 - 1), np.int8(-1), np.nan, [0, 1]])
def test_one_bad_label_is_refused(label):
    assert_refused(small_net(), HCNN.train_step, bits(32), label, match="target .*label")


@every_call_with_targets
def test_targets_must_fit_and_be_finite(call):
    net, regressor, x, y = small_net(), small_net(task="regression"), bits(5, 32), bits(5, 3)
    assert_refused(net, call, x, [0, 1, 2, 0], match="each of the 5 rows")
    assert_refused(net, call, x, y, match="one label")
    assert_refused(net, call, x[:0], [], match="no rows")
    assert_refused(net, call, x, list("01201"), match="real numbers", error=TypeError)
    for wrong in y[:4], y.T, y[:, 0]:
        assert_refused(regressor, call, x, wrong, match=r"shape \(5, 3\)")
    y[4, 1] = np.inf
    assert_refused(regressor, call, x, y, match="infinite.* row 4")


BAD_NUMBERS = [-1e-3, np.nan, np.inf, 1e39, 10**400, Fraction(10**400), "0.1", None, True, np.complex64(1)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, [*BAD_NUMBERS, np.ones(2)]) for name in ["learning_rate", "momentum", "weight_decay"]),
        ("shuffle_seed", [-1, 2**64, 1.0, True]),
        ("class_weights", [[1, 2], [1, -1, 1], [1, np.nan, 1], [1, 1e39, 1], np.ones((3, 3)), "balanced"]),
    ],
)
def test_a_bad_training_setting_is_named(name, values):
    net, x, y = small_net(), bits(2, 32), [0, 1]
    for params in (TrainParams(**{name: value}) for value in values):
        assert_refused(net, HCNN.set_train_defaults, params, match=name)
        assert_refused(net, HCNN.train_step, x[0], 0, params, match=name)
        assert_refused(net, HCNN.train_batch, x, y, params, match=name)
        assert_refused(net, HCNN.train_epoch, x, y, 1, params, match=name)
        assert_refused(net, HCNN.apply_gradients, net.get_weights(), params, match=name)


def test_bad_optimiser_settings_and_blobs_are_refused():
    net = small_net()
    net.train_step(bits(32), 0)
    for value in BAD_NUMBERS:
        assert_refused(net, HCNN.set_optimizer, "sgd", value, match="beta1")
        assert_refused(net, HCNN.set_optimizer, "sgd", 0.9, value, match="beta2")
        assert_refused(net, HCNN.set_optimizer, "sgd", 0.9, 0.99, value, match="eps")
    assert_refused(net, HCNN.randomize_weights, np.nan, match="scale")
    blob = net.get_weights()
    assert_refused(net, HCNN.set_weights, -blob, match="negative variance in conv0.running_var")
    blob[9] = np.nan
    for call in HCNN.set_weights, HCNN.apply_gradients:
        assert_refused(net, call, blob, match="NaN.* position 9")
        assert_refused(net, call, blob[10:], match=f"{net.weight_count} weights")


def test_strings_and_numpy_numbers_work_as_settings():
    net = HCNN(np.int8(4), np.uint64(3), np.int32(2), "Regression", np.int64(1))
    net.add_conv(np.int16(2), "LEAKY_RELU", np.True_)
    net.add_pool("avg")
    net.set_optimizer("sgd", np.float16(0.5))
    net.randomize_weights(np.float32(0), np.uint64(5))
    layers = [conv(2, hcnn.Activation.LEAKY_RELU), pool(hcnn.PoolType.AVG)]
    twin = hcnn.HCNNConfig(4, 3, 2, hcnn.TaskType.Regression, 1, layers, weight_seed=5).build()
    twin.set_optimizer(hcnn.OptimizerType.SGD, 0.5)
    assert net.__getstate__() == twin.__getstate__()


def test_the_defaults_are_a_copy():
    net, twin, params = small_net(), small_net(), TrainParams(0.1, class_weights=np.ones(3, np.float32))
    net.set_train_defaults(params)
    params.learning_rate = params.class_weights[0] = np.nan
    assert net.train_epoch(bits(2, 32), [0, 0], 1) == twin.train_epoch(
        bits(2, 32), [0, 0], 1, TrainParams(0.1)
    )


@pytest.mark.parametrize(
    ("dim", "channels", "readout"), [(20, 4096, "flatten"), (20, 4096, "mean"), (30, 2**31 - 1, "flatten")]
)
def test_a_model_too_large_says_what_it_needs_before_allocating(dim, channels, readout, monkeypatch):
    monkeypatch.setattr(_machine, "available_memory", lambda: 2**30)
    with peak_below(1e6), pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB .* 1.00 GiB is available"):
        HCNN.from_layers([conv(channels)], dim=dim, readout=readout)


def test_a_model_too_large_to_train_still_predicts(monkeypatch):
    net = HCNN.from_layers([conv(1)], dim=14, num_outputs=128, num_threads=1)
    monkeypatch.setattr(_machine, "available_memory", lambda: 40 << 20)
    assert_refused(net, HCNN.train_step, [1], 0, match="needs", error=MemoryError)
    assert net.predict([1]).shape == (128,)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_large_input_is_converted_in_pieces(form, monkeypatch):
    monkeypatch.setattr(_arrays, "PIECE_VALUES", 1 << 14)
    net, x = make_net([pool()] * 7 + [conv(1)], dim=10, num_threads=1), form(np.eye(1024, dtype=np.uint8))
    net.prepare_buffers()
    with peak_below(1024 * 1024):
        net.train_epoch(x, np.zeros(1024), 32, TrainParams(shuffle_seed=1))
        hcnn.evaluate_classification(net, x, np.zeros(1024))


def test_a_memory_map_of_more_than_2_to_the_31_values_trains(tmp_path):
    net = HCNN.from_layers([pool("avg")] * 11 + [conv(1, "none")], dim=14, num_outputs=1, task="regression")
    net.set_optimizer("sgd")
    twin, start, path = copy.deepcopy(net), net.get_weights(), tmp_path / "pixels"
    # The file is a hole but for its last row. Zeros with a target of zero leave a new network as it is.
    x = np.memmap(path, np.uint8, "w+", shape=(2**17 + 1, 2**14))
    y = np.zeros(len(x))
    x[-1], y[-1] = np.arange(2**14) % 7, 1
    with peak_below(32e6):
        net.train_epoch(x, y, 16)
    twin.train_step(x[-1], y[-1])
    del x
    path.unlink()
    assert_array_equal(net.get_weights(), twin.get_weights())
    assert (net.get_weights() != start).all()


@every_call
def test_another_width_is_warned_about_at_the_callers_line(call):
    net, y = small_net(), [0, 1, 2]
    call(net, bits(3, 9), y)
    net.randomize_weights()
    net.train_batch(bits(3, 20), y)
    call(net, bits(3, 20), y)
    with pytest.warns(UserWarning, match="width 21.* trained on 20") as caught:
        call(net, bits(3, 21), y)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_saved_model_remembers_its_width(tmp_path):
    net = small_net()
    net.train_step(bits(20), 0)
    net.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="width 32.* trained on 20"):
        HCNN.load(tmp_path / "model").predict(bits(32))


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 50), ("adam", 1e9), ("sgd", 3e38)])
def test_divergence_keeps_the_last_finite_step(optimizer, rate):
    net = make_net([conv(3, bn=True), conv(3, "none")], task="regression")
    net.set_optimizer(optimizer)
    (x, y), twin, params = make_data(net, 200), copy.deepcopy(net), TrainParams(rate, momentum=0.5)
    with pytest.raises(FloatingPointError, match="lower learning rate"):
        net.train_epoch(x, y, 2, params)
    steps = net._engine.parameters.steps
    if steps:
        twin.train_epoch(x[: 2 * steps], y[: 2 * steps], 2, params)
    assert net.__getstate__() == twin.__getstate__()
    assert np.isfinite(net.get_weights()).all()


def test_an_output_that_overflows_is_an_error():
    net = make_net([conv(2, "none")])
    net.set_weights(np.ones(net.weight_count))
    x = np.zeros((3, 32), np.float32)
    x[2] = 3e38
    assert_refused(net, HCNN.predict, x, match="row 2", error=FloatingPointError)
    assert_refused(net, HCNN.predict, x[2], match="overflows", error=FloatingPointError)
