"""A run of `fit` that is broken off and resumed."""

import itertools
import pickle

import numpy as np
import pytest
from nets import conv, dropout, make_data, make_net, run_python

from hcnn import HCNN

BATCHES, EPOCHS = 4, 8


def new_net(seed=0, channels=3):
    return make_net([conv(channels, bn=True), dropout(0.3), conv(2), dropout(0.2, True)], seed, dim=4)


def run(net, interrupt=None, at_batch=None, **settings):
    """The rate ruins the last epochs, so the best weights lie in the middle of the run."""
    x, y = make_data(net, 8 * BATCHES)
    batches = itertools.count()

    def add_noise(rows, rng):
        if next(batches) == at_batch:
            interrupt()
        return rows + rng.normal(0, 0.1, rows.shape)

    defaults = {
        "epochs": EPOCHS,
        "batch_size": 8,
        "learning_rate": lambda epoch: 0.01 if epoch < 4 else 3,
        "seed": 5,
        "transform": add_noise,
        "validation_data": (x, y),
        "keep_best": "loss",
    }
    return net.fit(**{"x": x, "y": y, **defaults, **settings})


def outcome(net, history):
    """The network's whole state, moments and all, and the figures that do not depend on the clock."""
    figures = {name: values for name, values in history.items() if "second" not in name}
    return pickle.dumps(net), figures, history.best_epoch


def unbroken(**settings):
    net = new_net()
    return outcome(net, run(net, **settings))


def press_ctrl_c():
    raise KeyboardInterrupt


def test_a_process_killed_twice_ends_with_the_same_bits(tmp_path):
    code = """
        import os, signal, sys
        from test_fit_resume import new_net, run
        kill = lambda: os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        run(new_net(), kill, int(sys.argv[2]), checkpoint=sys.argv[1], resume=True)
    """
    path, net, resumed_epochs = tmp_path / "run.npz", new_net(), []
    for epochs in 2, 4:
        killed = run_python(code, path, epochs * BATCHES + 2, check=False)
        assert (killed.returncode != 0, killed.stderr) == (True, "")
    history = run(net, checkpoint=path, resume=True, callbacks=[lambda _, h: resumed_epochs.append(h.epochs)])
    assert resumed_epochs == [7, 8]
    assert 0 < history.best_epoch < 6
    assert outcome(net, history) == unbroken()


@pytest.mark.parametrize("at_batch", [0, 1, BATCHES, 5 * BATCHES + 1])
@pytest.mark.parametrize("settings", [{"keep_best": None, "learning_rate": 0.01}, {"patience": 3}], ids=str)
def test_the_checkpoint_replaces_all_of_the_networks_state(tmp_path, at_batch, settings):
    path, net = tmp_path / "run.npz", new_net()
    with pytest.raises(KeyboardInterrupt):
        run(net, press_ctrl_c, at_batch, checkpoint=path, **settings)
    net.randomize_weights(seed=9)
    net.set_optimizer("sgd")
    assert outcome(net, run(net, checkpoint=path, resume=True, **settings)) == unbroken(**settings)


@pytest.mark.parametrize("settings", [{}, {"patience": 1}], ids=str)
def test_a_finished_run_resumes_without_training(tmp_path, settings):
    path, net = tmp_path / "run.npz", new_net()
    run(new_net(), checkpoint=path, **settings)
    history = run(net, pytest.fail, 0, checkpoint=path, resume=True, **settings)
    assert outcome(net, history) == unbroken(**settings)


def test_a_finished_run_goes_on_for_more_epochs_from_its_last_weights(tmp_path):
    path, net, last = tmp_path / "run.npz", new_net(), []
    run(net, epochs=6, checkpoint=path, callbacks=[lambda net, _: last.append(net.get_weights())])
    assert np.array_equal(HCNN.load_checkpoint(path).get_weights(), last[-1])
    assert outcome(net, run(net, checkpoint=path, resume=True)) == unbroken()


@pytest.mark.parametrize(
    ("channels", "settings", "message"),
    [
        (4, {}, "another architecture"),
        (3, {"seed": 6}, "its run has seed=5, and this one has 6"),
        (3, {"batch_size": 4}, "batch_size=8"),
        (3, {"shuffle": False}, "shuffle=True"),
        (3, {"keep_best": "accuracy"}, "keep_best='loss'"),
        (3, {"validation_data": None}, "validated=True"),
        (3, {"x": np.ones((2, 16)), "y": [0, 1]}, "rows=32"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, channels, settings, message):
    path, net = tmp_path / "run.npz", new_net(channels=channels)
    run(new_net(), epochs=1, checkpoint=path)
    before = path.read_bytes(), pickle.dumps(net)
    with pytest.raises(ValueError, match=message):
        run(net, checkpoint=path, resume=True, **settings)
    assert (path.read_bytes(), pickle.dumps(net)) == before


def test_files_that_cannot_serve_show_before_training(tmp_path):
    path, net = tmp_path / "run.npz", new_net()
    net.save_checkpoint(path)
    with pytest.raises(OSError, match=r"run\.npz"):
        run(net, pytest.fail, 0, checkpoint=path / "below a file.npz")
    with pytest.raises(ValueError, match="not from a run of fit"):
        run(net, pytest.fail, 0, checkpoint=path, resume=True)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        run(net, pytest.fail, 0, checkpoint=path, resume=True)
