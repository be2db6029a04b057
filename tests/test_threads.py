"""Threads change how long things take, and nothing else."""

import os
import platform
import shutil
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import threadpoolctl
from nets import conv, dropout, every_layer, every_readout, make_data, make_net, net_around, pool, run_python

import hcnn
import hcnn.cube
from hcnn._core import threads

THREAD_COUNTS = (1, 2, 3, 8)
needs_openmp = pytest.mark.skipif(not threads.OPENMP_VERSION, reason="built without OpenMP")
needs_two_cpus = pytest.mark.skipif(hcnn.runtime_info().threads < 2, reason="one automatic thread")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def assert_same_at_any_thread_count(build, batch_sizes):
    results = []
    for count in THREAD_COUNTS:
        net, seen = build(count), []
        for rows in batch_sizes:
            x, y = make_data(net, rows, seed=rows)
            seen += [
                net.train_batch(x, y),
                net.forward_batch(x),
                net.input_gradients(x, y),
                net.get_weights(),
            ]
        results.append(np.concatenate([np.ravel(values) for values in seen]))
    for result in results[1:]:
        assert np.array_equal(result, results[0])


@every_layer
@every_readout
def test_every_layer_trains_to_the_same_bits(eager_threads, spec, readout):
    assert_same_at_any_thread_count(
        lambda count: net_around(spec, readout=readout, num_threads=count), (1, 150)
    )


@pytest.mark.parametrize(("dim", "batch_sizes"), [(4, (600,)), (9, (5, 70)), (13, (1, 9)), (17, (2,))])
def test_every_way_of_sharing_gives_the_same_bits(isa, conv_strategy, eager_threads, dim, batch_sizes):
    layers = [conv(3, bn=True), dropout(0.2), conv(2, isotropic=True), pool(), conv(3, "tanh")]
    assert_same_at_any_thread_count(lambda count: make_net(layers, dim=dim, num_threads=count), batch_sizes)


@pytest.mark.parametrize("dim", [3, 4, 6, 11])
@every_readout
def test_a_row_is_predicted_the_same_alone_and_in_any_batch(isa, conv_strategy, dim, readout):
    layers = [conv(13, bn=True), conv(7, "tanh", isotropic=True), conv(17, "leaky_relu"), pool()]
    net = make_net(layers, dim=dim, num_outputs=13, readout=readout)
    x, _ = make_data(net, 37)
    alone = np.array([net.predict(row) for row in x])
    for batch_size in (2, 3, 5, 16, 37):
        batched = [net.predict(x[start : start + batch_size]) for start in range(0, 37, batch_size)]
        assert np.array_equal(np.concatenate(batched), alone)


def test_weights_round_trip_exactly():
    net = make_net([conv(3, bn=True), pool(), conv(2)])
    blob = net.get_weights()
    blob[:3] = 1e-42, -0.0, 3.4e38
    net.set_weights(blob)
    assert net.get_weights().tobytes() == blob.tobytes()


def test_a_training_step_allocates_no_arrays():
    net = make_net([conv(8, bn=True), pool(), conv(8)], dim=12, num_threads=2)
    x, y = make_data(net, 40)
    net.prepare_buffers()
    tracemalloc.start()
    for rows in (40, 1, 7):
        net.train_batch(x[:rows], y[:rows])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x[0].nbytes / 2


COUNTING_MALLOC = """
#include <stddef.h>
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
long allocations;
void *malloc(size_t size) { allocations++; return __libc_malloc(size); }
void *calloc(size_t count, size_t size) { allocations++; return __libc_calloc(count, size); }
void *memalign(size_t alignment, size_t size) { allocations++; return __libc_memalign(alignment, size); }
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not shutil.which("cc") or "LD_PRELOAD" in os.environ,
    reason="counts the calls of glibc's malloc",
)
def test_a_training_step_never_calls_malloc(tmp_path):
    counter = tmp_path / "counter.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", counter], input=COUNTING_MALLOC, text=True, check=True
    )
    code = """
        import ctypes, sys
        from nets import *
        allocations = ctypes.c_long.in_dll(ctypes.CDLL(sys.argv[1]), "allocations")
        for threads in map(int, sys.argv[2:]):
            net = make_net(list(EXAMPLES.values()), dim=9, num_threads=threads)
            x, y = make_data(net, 40)
            counts = []
            for step in range(30):
                before = allocations.value
                net._engine.network.backpropagate(x, y, None, None, None, 0, None, threads)
                net._engine.parameters.update(True, 1e-3, 0, 0.9, 0.999, 1e-8, True, threads)
                counts.append(allocations.value - before)
            print(counts[0] > 0, sum(counts[20:]))
    """
    # LLVM's OpenMP runtime allocates for its own scheduling.
    counts = (1,) if "libomp" in (hcnn.runtime_info().openmp or "") else (1, 2)
    result = run_python(code, counter, *counts, LD_PRELOAD=str(counter))
    assert result.stdout.split() == ["True", "0"] * len(counts)


def test_prediction_memory_does_not_grow_with_the_batch():
    net, peaks = make_net([conv(2)], dim=10, num_threads=1), []
    net.prepare_buffers()
    for rows in (2048, 20480):
        x = np.ones((rows, 1024), np.uint8)
        tracemalloc.start()
        out = net.forward_batch(x)
        peaks.append(tracemalloc.get_traced_memory()[1] - out.nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_subnormal_moments_are_flushed_and_the_float_mode_is_put_back(eager_threads):
    net = make_net([conv(2)], num_threads=2)
    net.apply_gradients(np.full(net.weight_count, 1e-30))
    for _ in range(170):
        net.apply_gradients(np.zeros(net.weight_count))
    assert not net._engine.parameters.moments[0].any()
    assert (np.float32(1e-38) / np.float32(100)).view(np.uint32) > 0


THREADS_STARTED = """
    import os, sys, threadpoolctl, contextlib
    from nets import *
    net = make_net([conv(16), conv(16)], dim=int(sys.argv[1]), num_threads=int(sys.argv[2]))
    x, y = make_data(net, int(sys.argv[3]))
    before = len(os.listdir("/proc/self/task"))
    with threadpoolctl.threadpool_limits(1, "openmp") if "limit" in sys.argv else contextlib.nullcontext():
        net.train_batch(x, y)
    print(1 + len(os.listdir("/proc/self/task")) - before)
"""


@needs_openmp
@needs_proc
@pytest.mark.parametrize(
    ("arguments", "omp_num_threads", "expected"),
    [
        ((10, 3, 64), "1", 3),
        ((10, 1, 64), "2", 1),
        ((10, 0, 64), "1", 1),
        pytest.param((10, 0, 64), "2", 2, marks=needs_two_cpus),
        ((10, 0, 64, "limit"), "2", 1),
        ((16, 3, 1), "1", 3),
        ((4, 3, 2), "2", 1),
    ],
    ids=["explicit", "one", "variable", "automatic", "threadpoolctl", "one large sample", "small job"],
)
def test_the_threads_that_really_start(arguments, omp_num_threads, expected):
    assert int(run_python(THREADS_STARTED, *arguments, OMP_NUM_THREADS=omp_num_threads).stdout) == expected


@needs_two_cpus
def test_the_report_follows_threadpoolctl():
    with threadpoolctl.threadpool_limits(1):
        assert hcnn.runtime_info().threads == 1
    assert hcnn.runtime_info().threads > 1


@needs_proc
def test_automatic_threads_follow_cpu_affinity():
    code = """
        import hcnn, os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(hcnn.runtime_info().threads)
    """
    assert run_python(code, OMP_NUM_THREADS="4").stdout == "1\n"


def test_the_gil_is_released_while_computing():
    """With no switching by the clock, this thread can only run again if the other lets go inside its call."""
    net, inside = make_net([conv(16), conv(16)], dim=12, num_threads=1), []
    x, y = make_data(net, 128)
    out, labels, network = np.empty((128, 3), np.float32), y.astype(np.intp), net._engine.network
    net.prepare_buffers()

    def compute(call):
        inside.append(True)
        for _ in range(200):  # A busy machine may be slow to wake the other thread.
            if inside:
                call()
        inside.clear()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        for call in (
            lambda: network.predict(x, out, False, 1),
            lambda: network.backpropagate(x, labels, None, None, None, 0, None, 1),
        ):
            thread = threading.Thread(target=compute, args=(call,))
            thread.start()
            assert inside
            inside.clear()
            thread.join()
    finally:
        sys.setswitchinterval(interval)


def test_the_calling_thread_flushes_subnormals_as_the_workers_do():
    for rows in 1, 512:
        assert not hcnn.cube.walsh_hadamard(np.full((rows, 1024), 1e-39, np.float32)).any()


@pytest.mark.parametrize(
    "kind", [lambda **threads: hcnn.HCNN(3, **threads), hcnn.SpatialEmbedder, hcnn.SpatialAugmenter]
)
def test_more_threads_than_could_start_are_refused(kind):
    with pytest.raises(ValueError, match="num_threads"):
        kind(num_threads=10**6)
