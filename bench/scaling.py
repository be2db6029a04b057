"""How time and memory grow with the rows, the cube and the length of a run."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import hcnn
from bench.report import Row, Tables
from bench.timing import interleave, ratio, timer
from bench.workloads import BATCH_CALLS, WORKLOADS, Call, Workload, conv

ROWS = 2048
DEAD_STEPS = 1500  # Adam's first moments reach the subnormal range after about 800 steps of zero gradient.


def run(rounds: int) -> Tables:
    return {
        f"From {ROWS:,} to {10 * ROWS:,} float64 rows of series": list(_more_rows(min(rounds, 3))),
        "From dim 16 to dim 20": list(_larger_cube(rounds)),
        "Behind dead relus": [_dead_relus(rounds)],
    }


def _more_rows(rounds: int) -> Iterator[Row]:
    workload = WORKLOADS["series"]
    net, (x, y) = workload.build(hcnn), workload.data(10 * ROWS)
    net.prepare_buffers()
    wide, params = x.astype(np.float64), hcnn.TrainParams(1e-5, shuffle_seed=1)
    calls: dict[str, Any] = {
        "train_epoch": lambda rows: net.train_epoch(wide[:rows], y[:rows], 32, params),
        "forward_batch": lambda rows: net.forward_batch(wide[:rows]),
    }
    for name, call in calls.items():
        few, many = partial(call, ROWS), partial(call, 10 * ROWS)
        seconds = interleave({"few": timer(few, 1), "many": timer(many)}, rounds)
        yield {
            "call": name,
            "time grows by": ratio(seconds["many"], seconds["few"]),
            "peak MiB before": _peak_megabytes(few),
            "peak MiB after": _peak_megabytes(many),
        }


def _peak_megabytes(call: Call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def _larger_cube(rounds: int) -> Iterator[Row]:
    layers = {"large": WORKLOADS["large"].layers, "conv 16, 16": [conv(16), conv(16)]}
    for name in layers:
        small, large = (Workload(dim, layers[name], outputs=4, batch=4) for dim in (16, 20))
        small_calls, large_calls = small.calls(hcnn), large.calls(hcnn)
        for call in BATCH_CALLS:
            seconds = interleave(
                {"small": timer(small_calls[call]), "large": timer(large_calls[call])}, min(rounds, 5)
            )
            scaled = [time * large.flops(call) / small.flops(call) for time in seconds["small"]]
            yield {"layers": name, "call": call, "time per flop grows by": ratio(seconds["large"], scaled)}


def _dead_relus(rounds: int) -> Row:
    workload = Workload(8, [conv(8), conv(8)], outputs=10, batch=1)
    (x, y), alive, dead = workload.data(), workload.build(hcnn), workload.build(hcnn)
    dead.train_batch(x, y)
    weights = dead.named_weights()
    weights["conv1.bias"][:] = -1e3
    dead.set_weights(np.concatenate([array.ravel() for array in weights.values()]))
    for _ in range(DEAD_STEPS):
        dead.train_batch(x, y)
    # Random labels keep the live network's gradients from fading.
    rng = np.random.default_rng(0)
    nets = {"alive": alive, "dead": dead}
    timers = {
        name: timer(partial(lambda net: net.train_step(x[0], rng.integers(10)), net))
        for name, net in nets.items()
    }
    seconds = interleave(timers, rounds)
    return {"steps": DEAD_STEPS, "time / a live network's": ratio(seconds["dead"], seconds["alive"])}
