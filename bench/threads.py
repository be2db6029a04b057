"""What threads gain on an idle machine, and what they cost on a busy one."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import hcnn
from bench.report import Row, Tables
from bench.timing import interleave, ratio, timer
from bench.worker import hcnn_calls, worker
from bench.workloads import BATCH_CALLS, WORKLOADS, Call, Workload, conv

SHARED = {
    "image": WORKLOADS["image"],
    "one sample at dim 18": Workload(18, [conv(16), conv(16)], outputs=4, batch=1),
}
READING_SECONDS = 0.3


def run(rounds: int) -> Tables:
    efficiency = [row for name in SHARED for row in _efficiency(name, rounds)]
    idle = _automatic_over_one(rounds)
    with _busy_cores():
        busy = _automatic_over_one(3)
    return {
        "Two threads / two processes": efficiency,
        "Time with automatic threads / one thread": [
            {"workload": name, "call": call, "idle": idle[name, call], "busy": busy[name, call]}
            for name, call in idle
        ],
    }


def two_thread_calls(workload: Workload) -> dict[str, Call]:
    return workload.calls(hcnn, threads=2)


def _efficiency(name: str, rounds: int) -> Iterator[Row]:
    with worker(pinned=False) as threaded, worker(pinned=False) as first, worker(pinned=False) as second:
        threaded.load(two_thread_calls, SHARED[name])
        for process in first, second:
            process.load(hcnn_calls, SHARED[name])
        for call in BATCH_CALLS:

            def together(call: str = call) -> float:
                for process in first, second:
                    process.start(call, READING_SECONDS)
                return 1 / (1 / first.finish() + 1 / second.finish())

            seconds = interleave(
                {"threads": threaded.timer(call, READING_SECONDS), "processes": together}, rounds
            )
            yield {
                "workload": name,
                "call": call,
                "throughput": ratio(seconds["processes"], seconds["threads"]),
            }


def _automatic_over_one(rounds: int) -> dict[tuple[str, str], object]:
    ratios: dict[tuple[str, str], object] = {}
    for name, workload in WORKLOADS.items():
        one, automatic = workload.calls(hcnn, threads=1), workload.calls(hcnn, threads=0)
        for call in one:
            seconds = interleave({"one": timer(one[call]), "automatic": timer(automatic[call])}, rounds)
            ratios[name, call] = ratio(seconds["automatic"], seconds["one"])
    return ratios


@contextmanager
def _busy_cores() -> Iterator[None]:
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100000))"  # Ends if we are killed.
    processes = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(os.cpu_count() or 1)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
