"""`HCNN.fit` and `History`. Resuming is in test_fit_resume.py."""

import io
import pickle
import sys

import numpy as np
import pytest
from nets import assert_close, conv, dropout, make_data, make_net, make_reference

import hcnn
from hcnn import History, TrainParams

every_task = pytest.mark.parametrize("task", ["classification", "regression"])


def small(rows=40, **settings):
    net = make_net([conv(3, "tanh")], dim=4, **settings)
    return net, *make_data(net, rows)


def weights_after(**settings):
    net, x, y = small()
    net.fit(x, y, **{"epochs": 2, "batch_size": 8, **settings})
    return net.get_weights().tobytes()


def recorder(seen):
    def transform(rows, rng):
        seen.append((rows.copy(), rng.random()))
        return rows

    return transform


def test_it_learns():
    x = np.random.default_rng(0).standard_normal((600, 16))
    y = x[:, 0] + x[:, 5] > 0
    net = hcnn.HCNN.from_layers([conv(4)], dim=4, num_outputs=2)
    history = net.fit(x[:500], y[:500], learning_rate=0.02, validation_data=(x[500:], y[500:]))
    assert history.epochs == 10
    assert history["val_accuracy"][-1] > 90


@every_task
def test_unshuffled_it_is_train_epoch_on_a_cosine_schedule(task):
    (net, x, y), (twin, _, _) = small(task=task), small(task=task)
    history = net.fit(x, y, epochs=3, batch_size=16, learning_rate=0.01, weight_decay=0.1, shuffle=False)
    losses = [twin.train_epoch(x, y, 16, TrainParams(rate, 0, 0.1)) for rate in history["learning_rate"]]
    assert history["learning_rate"] == pytest.approx([0.01, 0.0055, 0.001])
    assert history["loss"] == pytest.approx(losses, rel=1e-14)  # From Python 3.12, `sum` rounds less.
    assert np.array_equal(net.get_weights(), twin.get_weights())
    assert history.best_epoch is None


def test_a_function_is_the_schedule():
    net, x, y = small()
    before = net.get_weights()
    assert net.fit(x, y, epochs=2, learning_rate=lambda epoch: 0)["learning_rate"] == [0, 0]
    assert np.array_equal(net.get_weights(), before)
    assert net.fit(x, y, epochs=3, learning_rate=lambda epoch: epoch / 8)["learning_rate"] == [0, 0.125, 0.25]


def test_settings_default_to_the_networks_and_leave_them_alone():
    settings = {"learning_rate": 0.01, "momentum": 0.9, "weight_decay": 0.1, "class_weights": [1, 2, 3]}
    (net, x, y), (twin, _, _) = small(), small()
    for each in net, twin:
        each.set_optimizer("sgd")
    net.set_train_defaults(TrainParams(**settings))
    net.fit(x, y, epochs=2)
    twin.fit(x, y, epochs=2, **settings)
    assert np.array_equal(net.get_weights(), twin.get_weights())
    assert twin.fit(x, y, epochs=1)["learning_rate"] == [1e-3]


def test_the_seed_fixes_the_run():
    assert weights_after(seed=1) == weights_after(seed=1)
    assert len({weights_after(seed=seed) for seed in (0, 1, 2**32 + 1, 2**64 - 1)}) == 4


def test_every_epoch_has_every_row_in_a_new_order_with_new_draws_across_calls_too():
    (net, x, y), seen = small(), []
    for _ in range(2):
        net.fit(x, y, epochs=2, batch_size=16, transform=recorder(seen))
    assert [len(rows) for rows, _ in seen] == [16, 16, 8] * 4
    epochs = np.concatenate([rows[:, 0] for rows, _ in seen]).reshape(4, 40)
    assert (np.sort(epochs) == np.sort(x[:, 0])).all()
    assert len(np.unique(epochs, axis=0)) == 4
    assert len({draw for _, draw in seen}) == 12


def test_the_thread_count_changes_nothing(eager_threads):
    results = set()
    for threads in 1, 3:
        net = make_net([conv(3, bn=True), dropout(0.3), conv(2)], num_threads=threads)
        net.fit(*make_data(net, 30), epochs=2, batch_size=16)
        results.add(net.get_weights().tobytes())
    assert len(results) == 1


@every_task
def test_weights_stay_with_their_shuffled_rows_and_match_the_reference(task):
    net, x, y = small(task=task)
    net.set_optimizer("sgd")
    weights, class_weights = np.random.default_rng(1).uniform(0, 3, len(x)), np.array([0.5, 2, 1])
    weights[:5] = 0
    factors, class_weights = (weights * class_weights[y], class_weights) if y.ndim == 1 else (weights, None)
    loss, gradient, _ = make_reference(net, len(x)).loss_and_gradients(x, y, factors)
    before = net.get_weights()
    history = net.fit(
        x, y, epochs=1, batch_size=40, learning_rate=1, sample_weights=weights, class_weights=class_weights
    )
    assert history["loss"] == pytest.approx([loss], rel=1e-5)
    assert_close(before - net.get_weights(), gradient, 1e-5)


def test_frames_and_sparse_matrices_train_like_arrays():
    pandas, sparse = pytest.importorskip("pandas"), pytest.importorskip("scipy.sparse")
    for convert in (lambda x: pandas.DataFrame(x, index=range(40, 0, -1))), sparse.coo_array:
        net, x, y = small()
        y = pandas.Series(y, index=range(40, 0, -1))
        net.fit(convert(x), y, epochs=2, batch_size=8, validation_data=(convert(x), y))
        assert net.get_weights().tobytes() == weights_after()


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_transform_takes_any_shape_may_work_in_place_and_skips_validation(shuffle):
    def flatten_doubled(images, rng):
        images *= 2
        return images.reshape(len(images), -1)

    net, x, y = small()
    halves = (x / 2).reshape(-1, 2, 2, 4)
    net.fit(
        halves, y, epochs=2, batch_size=8, shuffle=shuffle, transform=flatten_doubled, validation_data=(x, y)
    )
    assert net.get_weights().tobytes() == weights_after(shuffle=shuffle)
    assert np.array_equal(halves.reshape(x.shape), x / 2)


@every_task
def test_validation_scores_are_those_of_evaluate(task):
    net, x, y = small(task=task)
    validation = make_data(net, 20, seed=1)
    history = net.fit(x, y, epochs=2, validation_data=validation)
    if task == "classification":
        score = hcnn.evaluate_classification(net, *validation)
        expected = {"val_accuracy": score.accuracy}
    else:
        score = hcnn.evaluate_regression(net, *validation)
        expected = {"val_mse": score.mse, "val_r2": score.r2}
    expected["val_loss"] = make_reference(net, 20).loss(*validation)
    assert {name: history[name][-1] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert set(history) == {"loss", "learning_rate", "seconds", "samples_per_second", *expected}


@pytest.mark.parametrize(
    ("keep_best", "figure", "best"),
    [("loss", "val_loss", np.argmin), ("accuracy", "val_accuracy", np.argmax), ("loss", "loss", np.argmin)],
)
def test_it_ends_with_the_best_weights(keep_best, figure, best):
    (net, x, y), snapshots = small(), []
    history = net.fit(
        x,
        y,
        epochs=8,
        batch_size=8,
        learning_rate=lambda epoch: 0.01 if epoch < 6 else 5,
        validation_data=None if figure == "loss" else (x, y),
        keep_best=keep_best,
        callbacks=[lambda net, history: snapshots.append(net.get_weights())],
    )
    assert 0 < history.best_epoch == best(history[figure]) < 7
    assert np.array_equal(net.get_weights(), snapshots[history.best_epoch])


def test_patience_stops_the_run_and_keeps_the_best():
    net, x, y = small()
    noise = make_data(net, 30, seed=1)
    history = net.fit(x, y, epochs=100, learning_rate=0.02, validation_data=noise, patience=3)
    assert history.epochs == history.best_epoch + 4 < 100
    assert hcnn.evaluate_classification(net, *noise).loss == min(history["val_loss"])


def test_only_true_stops_a_run_and_every_callback_still_runs():
    (net, x, y), log = small(), io.StringIO()
    callbacks = [
        lambda net, history: np.int64(history.epochs) == 3,
        lambda net, history: log.write(str(history.epochs)),
    ]
    assert net.fit(x, y, callbacks=callbacks).epochs == 3
    assert log.getvalue() == "123"


def test_divergence_leaves_finite_weights():
    net, x, y = small(task="regression")
    net.set_optimizer("sgd")
    with pytest.raises(FloatingPointError, match="lower learning rate"):
        net.fit(x, y, epochs=50, learning_rate=1e6)
    assert np.isfinite(net.get_weights()).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"batch_size": 2.5}, "batch_size must be an integer"),
        ({"learning_rate": -1}, "learning_rate must be at least 0"),
        ({"learning_rate": lambda epoch: None}, r"learning_rate\(0\) must be a real"),
        ({"weight_decay": np.nan}, "weight_decay must be finite"),
        ({"class_weights": [1, 1]}, "one weight for each class"),
        ({"sample_weights": np.ones(39)}, "one weight for each row"),
        ({"sample_weights": -np.ones(40)}, "negative weight"),
        ({"seed": -1}, "seed must be"),
        ({"patience": 0}, "patience must be"),
        ({"keep_best": True}, "keep_best must be one of"),
        ({"keep_best": "accuracy"}, "needs a classification network and validation_data"),
        ({"validation_data": np.ones((2, 16))}, "must be a pair"),
        ({"validation_data": (np.ones((2, 16)), [0, 3])}, "validation_data's y has 3 at row 1"),
        ({"validation_data": (np.full((1, 16), np.nan), [0])}, "validation_data's x has NaN"),
        ({"validation_data": (np.ones((0, 16)), [])}, "validation_data's x has no rows"),
        ({"callbacks": print}, "callbacks must be a list"),
        ({"transform": 1}, "transform must be a function"),
        ({"transform": lambda rows, rng: None}, r"transform\(x\) must be an array"),
        ({"transform": lambda rows, rng: rows[1:]}, "returned 31 rows for a batch of 32"),
        ({"transform": lambda rows, rng: rows * np.nan}, r"transform\(x\) has NaN"),
        ({"resume": True}, "needs checkpoint"),
        ({"progress": "no"}, "progress must be True or False"),
        ({"x": np.vstack([np.ones((39, 16)), np.full(16, np.inf)])}, "infinite value at row 39"),
        ({"y": [0] * 39 + [3]}, "y has 3 at row 39"),
    ],
)
def test_bad_input_is_refused_before_anything_changes(settings, message):
    net, x, y = small()
    before = pickle.dumps(net)
    with pytest.raises(ValueError, match=message):
        net.fit(**{"x": x, "y": y, **settings})
    assert pickle.dumps(net) == before


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "shown"),
    [(io.StringIO, None, False), (io.StringIO, True, True), (Terminal, None, True), (Terminal, False, False)],
)
def test_the_bar_shows_in_a_terminal_or_on_request(stream, progress, shown, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", stream())
    net, x, y = small()
    history = net.fit(x, y, epochs=2, learning_rate=0.1, validation_data=(x, y), progress=progress)
    last_line = sys.stderr.getvalue().split("\r")[-1]
    assert capsys.readouterr().out == ""
    if shown:
        scores = f"loss={history['loss'][-1]:.4g}, val_loss={history['val_loss'][-1]:.4g}"
        assert all(part in last_line for part in ("epoch 2/2", "100%", "samples/s", scores)), last_line
    else:
        assert sys.stderr.getvalue() == ""


@pytest.mark.parametrize("stream", [None, object()])
def test_it_runs_where_stderr_is_no_file(stream, monkeypatch):
    expected = weights_after()
    monkeypatch.setattr(sys, "stderr", stream)
    assert weights_after() == expected


@pytest.fixture
def history():
    net, x, y = small()
    return net.fit(x, y, epochs=3, validation_data=(x, y), keep_best="loss")


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


def test_history_prints_and_pickles(history):
    assert repr(history).startswith(f"History(epochs=3, loss={history['loss'][-1]:.4g}, val_loss=")
    copy = pickle.loads(pickle.dumps(history))
    assert (copy, copy.best_epoch) == (history, history.best_epoch)


def test_history_as_a_frame(history):
    pytest.importorskip("pandas")
    frame = history.to_dataframe()
    assert frame.to_dict("list") == dict(history)
    assert (frame.index.name, frame["val_loss"].idxmin()) == ("epoch", history.best_epoch)


def test_history_plots_its_curves(history, pyplot):
    losses, accuracy = history.plot().axes
    curves = [list(line.get_ydata()) for line in (*losses.lines[:2], accuracy.lines[0])]
    assert curves == [history["loss"], history["val_loss"], history["val_accuracy"]]
    assert losses.lines[2].get_xdata()[0] == history.best_epoch
    assert all(tick.is_integer() for tick in losses.get_xticks())


def test_a_single_loss_of_zero_is_visible(pyplot):
    (axes,) = History({"loss": [0.0]}).plot().axes
    assert (axes.get_yscale(), axes.lines[0].get_marker()) == ("linear", "o")


def test_losses_of_many_magnitudes_get_a_log_scale(pyplot):
    assert History({"loss": [1.0, 1e-3]}).plot().axes[0].get_yscale() == "log"


def test_a_missing_extra_is_named(history, monkeypatch):
    for module, method in ("pandas", history.to_dataframe), ("matplotlib", history.plot):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(ModuleNotFoundError, match=r"hcnn\[plot\]"):
            method()


def test_an_optimizer_that_a_callback_sets_is_used_from_then_on():
    switched, by_hand = make_net([conv(2)]), make_net([conv(2)])
    x, y = make_data(switched, 8)
    settings = {"learning_rate": lambda epoch: 0.01, "shuffle": False}
    switched.fit(x, y, epochs=2, callbacks=[lambda net, history: net.set_optimizer("sgd")], **settings)
    by_hand.fit(x, y, epochs=1, **settings)
    by_hand.set_optimizer("sgd")
    by_hand.fit(x, y, epochs=1, **settings)
    assert np.array_equal(switched.get_weights(), by_hand.get_weights())


def test_a_refused_run_leaves_the_old_checkpoint(tmp_path):
    net, path = make_net([conv(2)]), tmp_path / "run.npz"
    x, y = make_data(net, 8)
    net.fit(x, y, epochs=1, checkpoint=path)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="too long"):
        make_net([conv(2)]).fit(x, y, checkpoint=path, transform=lambda rows, rng: np.tile(rows, 2))
    assert path.read_bytes() == saved
    assert list(tmp_path.iterdir()) == [path]


def test_a_checkpoint_holds_the_networks_defaults_and_not_the_runs(tmp_path):
    net = make_net([conv(2)])
    x, y = make_data(net, 8)
    net.fit(x, y, epochs=1, weight_decay=0.5, class_weights=[1, 2, 3], checkpoint=tmp_path / "run.npz")
    loaded = hcnn.HCNN.load_checkpoint(tmp_path / "run.npz")
    for each in net, loaded:
        each.train_batch(x, y)
    assert np.array_equal(loaded.get_weights(), net.get_weights())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"momentum": 0.9}, "momentum is for SGD"),
        ({"class_weights": [1, 1, 1]}, "are for classification"),
        ({"callbacks": [lambda net, history: net.randomize_weights()]}, "randomised during fit"),
    ],
)
def test_nothing_is_quietly_without_effect(settings, message):
    net = make_net([conv(2)], task="regression")
    with pytest.raises(ValueError, match=message):
        net.fit(*make_data(net, 8), **settings)


def test_divergence_that_validation_finds_suggests_a_lower_rate():
    net = make_net([conv(2), conv(2)])
    data = make_data(net, 8)
    with pytest.raises(FloatingPointError, match=r"validation_data.*lower learning rate"):
        net.fit(*data, learning_rate=1e15, validation_data=data)
