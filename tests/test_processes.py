"""Forks, Python threads and Ctrl-C."""

import copy
import importlib.util
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nets import conv, make_data, make_net, run_python
from numpy.testing import assert_array_equal

from hcnn import _arrays

linux = pytest.mark.skipif(sys.platform != "linux", reason="forks")
with_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

FORKING = """
    import copy, os, signal, threading, traceback

    def in_child(check):
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(40)  # A child that hangs must not outlive the test.
            try:
                check()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    def work():
        import hcnn
        from nets import conv, make_data, make_net

        net = make_net([conv(8), conv(8)], dim=9, num_threads=2)
        x, y = make_data(net, 64)
        net.train_epoch(x, y, 32)
        images = hcnn.SpatialAugmenter(rot_deg_max=9, num_threads=2).apply_batch(x.reshape(8, 64, 64))
        return net.predict(x).tobytes() + images.tobytes()

    def same_twice(expected, work=work):
        def check():
            assert work() == expected
        in_child(lambda: (check(), in_child(check)))
"""


def run_forking(code, *arguments):
    return run_python(FORKING + code, *arguments, OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive").stdout


@linux
def test_a_child_and_a_grandchild_work_after_the_parent_used_threads():
    code = """
    expected = work()
    same_twice(expected)
    print(work() == expected)
    """
    assert run_forking(code) == "True\n"


@linux
@with_torch
def test_hcnn_and_torch_survive_each_others_threads():
    code = """
    import sys, torch

    def torch_work():
        return torch.ones(1 << 20).exp().sum().item()

    def import_late():
        assert "hcnn" not in sys.modules
        same_twice(work())

    total = torch_work()
    in_child(import_late)
    expected = work()
    torch_work()
    same_twice(expected)
    work()
    in_child(lambda: os._exit(torch_work() != total))
    print("done")
    """
    assert run_forking(code) == "done\n"


@linux
def test_a_child_can_use_a_network_that_another_thread_was_training():
    code = """
    from nets import conv, make_data, make_net

    net, stop = make_net([conv(8), conv(8)], dim=9, num_threads=2), threading.Event()
    x, y = make_data(net, 64)

    def train():
        while not stop.is_set():
            net.train_batch(x, y)

    def check():
        twin = copy.deepcopy(net)
        assert net.train_batch(x, y) == twin.train_batch(x, y)

    threading.Thread(target=train, daemon=True).start()
    for _ in range(10):
        in_child(check)
    stop.set()
    print("done")
    """
    assert run_forking(code) == "done\n"


def test_threads_on_one_network_get_the_results_of_taking_turns():
    net = make_net([conv(8, bn=True), conv(8)], dim=8, num_threads=1)
    (x, y), twin, steps = make_data(net, 8), copy.deepcopy(net), 60

    def views(net):
        return [
            lambda: net.predict(x).tobytes(),
            lambda: net.predict(x[3]).tobytes(),
            lambda: pickle.dumps(net),
        ]

    # Every step is the same one, so any order of turns goes through the same states.
    losses, states = [], {view() for view in views(twin)}
    for _ in range(steps):
        losses.append(twin.train_batch(x, y))
        states.update(view() for view in views(twin))
    with ThreadPoolExecutor(6) as threads:
        jobs = [[threads.submit(job) for job in (lambda: net.train_batch(x, y), *views(net))] for _ in losses]
    assert sorted(training.result() for training, *_ in jobs) == sorted(losses)
    assert {job.result() for _, *looking in jobs for job in looking} <= states
    assert pickle.dumps(net) == pickle.dumps(twin)


@pytest.fixture
def pieces(monkeypatch):
    """The rows of each piece of input that is read. The third read sets off a Ctrl-C from another thread."""
    pieces, read = [], _arrays.Source.read
    ctrl_c = threading.Timer(0, os.kill, (os.getpid(), signal.SIGINT))

    def spy(source, rows):
        pieces.append(rows)
        if len(pieces) == 3:
            ctrl_c.start()
        return read(source, rows)

    monkeypatch.setattr(_arrays.Source, "read", spy)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield pieces
    signal.signal(signal.SIGINT, before)


@linux
def test_ctrl_c_stops_an_epoch_between_batches(pieces):
    net = make_net([conv(32), conv(32)], dim=12, num_threads=1)
    twin, x, y = copy.deepcopy(net), np.ones((4000, 9), np.uint8), np.arange(4000) % 3
    with pytest.raises(KeyboardInterrupt):
        net.train_epoch(x, y, 4)
    done = 4 * net._engine.parameters.steps
    assert 8 <= done < 1000
    twin.train_epoch(x[:done], y[:done], 4)
    assert pickle.dumps(net) == pickle.dumps(twin)


@linux
def test_ctrl_c_stops_a_long_prediction(pieces):
    net, x = make_net([conv(128), conv(128)], dim=10, num_threads=1), np.ones((4000, 9), np.float32)
    expected = net.predict(x[0])
    with pytest.raises(KeyboardInterrupt):
        net.forward_batch(x)
    assert pieces[-1].stop < 2000
    with ThreadPoolExecutor(1) as other_thread:
        assert_array_equal(other_thread.submit(net.predict, x[0]).result(), expected)
