"""hcnn against the peer, plain PyTorch and the core's FMA limit, on one thread each."""

from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec

import hcnn
from bench import machine
from bench.report import Row, Tables
from bench.timing import Figure, interleave, ratio
from bench.worker import Factory, hcnn_calls, peer_calls, worker
from bench.workloads import BATCH_CALLS, WORKLOADS, Call, Workload

# After waiting its turn, PyTorch's first step is slow to get its large allocations back from the system.
READING_SECONDS = {"PyTorch": 0.5, "to_torch": 0.5}
SINGLE_SAMPLE_FLOORS = {"series": 20, "tiny": 3}


def torch_calls(workload: Workload) -> dict[str, Call]:
    from bench import torch_baseline

    return torch_baseline.calls(workload)


def to_torch_calls(workload: Workload) -> dict[str, Call]:
    from bench import torch_baseline
    from hcnn.torch import to_torch

    return torch_baseline.module_calls(to_torch(workload.build(hcnn)), workload)


def run(rounds: int) -> Tables:
    tables: Tables = {}
    probe_flops = machine.fma_probe()[1]
    for name in WORKLOADS:
        for title, row in _measure(name, rounds, probe_flops):
            tables.setdefault(title, []).append({"workload": name, **row})
    return tables


def _measure(name: str, rounds: int, probe_flops: float) -> Iterator[tuple[str, Row]]:
    workload = WORKLOADS[name]
    floor = workload.floor * {"avx512": 1, "portable": 0}.get(hcnn.runtime_info().isa, 0.5)
    contenders: dict[str, tuple[str, Factory]] = {
        "hcnn": ("hcnn", hcnn_calls),
        "peer": ("hypercube_cnn", peer_calls),
    }
    if find_spec("torch"):
        contenders["PyTorch"] = "torch", torch_calls
        if name == "image":
            contenders["to_torch"] = "torch", to_torch_calls
    with ExitStack() as stack:
        workers = {who: stack.enter_context(worker(module)) for who, (module, _) in contenders.items()}
        for who, (_, factory) in contenders.items():
            workers[who].load(factory, workload)
        probe = stack.enter_context(worker())
        probe.load(machine.fma_calls, workload)

        for call in BATCH_CALLS:
            timers = {
                who: process.timer(call, READING_SECONDS.get(who, 0.1)) for who, process in workers.items()
            }
            seconds = interleave({**timers, "limit": probe.timer("fma", 0.03)}, rounds)
            at_the_limit = [time * workload.flops(call) / probe_flops for time in seconds["limit"]]
            row = {
                "call": call,
                "samples/s": workload.batch / Figure.of(seconds["hcnn"]).median,
                "x peer": ratio(seconds["peer"], seconds["hcnn"]),
                "floor": f"{floor:g}",
                "x FMA limit": ratio(at_the_limit, seconds["hcnn"]).median,
                "limit, GFLOP/s": probe_flops / Figure.of(seconds["limit"]).median / 1e9,
            }
            if "PyTorch" in seconds:
                row["x PyTorch"] = ratio(seconds["PyTorch"], seconds["hcnn"])
            yield "Batches", row
            if "to_torch" in seconds:
                yield "to_torch", {"call": call, "x PyTorch": ratio(seconds["PyTorch"], seconds["to_torch"])}
        yield "Peak memory, MiB", {who: process.peak_megabytes() for who, process in workers.items()}

        for call in ("train_step", "predict") if name in SINGLE_SAMPLE_FLOORS else ():
            seconds = interleave({who: workers[who].timer(call) for who in ("hcnn", "peer")}, rounds)
            row = {
                "call": call,
                "microseconds": 1e6 * Figure.of(seconds["hcnn"]).median,
                "x peer": ratio(seconds["peer"], seconds["hcnn"]),
                "floor": SINGLE_SAMPLE_FLOORS[name],
            }
            yield "One sample at a time", row
