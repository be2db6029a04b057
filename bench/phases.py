"""Where a training step's time goes, by layer and direction."""

import numpy as np

import hcnn
from bench.report import Row, Tables
from bench.timing import timer
from bench.workloads import LEARNING_RATE, WORKLOADS, Workload


def run(rounds: int) -> Tables:
    return {
        f"Share of train_batch on {name}, %": _shares(workload, rounds)
        for name, workload in WORKLOADS.items()
    }


def _shares(workload: Workload, rounds: int) -> list[Row]:
    net, (x, y), params = workload.build(hcnn), workload.data(), hcnn.TrainParams(LEARNING_RATE)
    layers = [layer for layers in net._engine.core_layers for layer in layers]
    names = [
        f"conv, {layer.strategy}" if layer.strategy else type(layer).__name__.lower() for layer in layers
    ]
    seconds, calls = np.zeros((len(layers) + 1, 2)), []
    net._engine.network.seconds = seconds
    read = timer(lambda: calls.append(net.train_batch(x, y, params)))
    readings = []
    for _ in range(rounds):
        seconds.fill(0)
        calls.clear()
        total = read() * len(calls)
        readings.append(100 * seconds / total)
    shares = np.median(readings, axis=0)
    rows = [
        {"layer": name, "forward": forward, "backward": backward}
        for name, (forward, backward) in zip([*names, "readout"], shares.tolist(), strict=True)
    ]
    return [*rows, {"layer": "checks, loss and update", "backward": 100 - float(shares.sum())}]
