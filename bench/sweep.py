"""Awkward shapes: looks for cliffs, and compares the automatic conv strategy with each forced one."""

import dataclasses

import hcnn
from bench import machine
from bench.report import Row, Tables
from bench.timing import interleave, ratio, timer
from bench.workloads import BATCH_CALLS, Call, Workload, conv
from hcnn._core import strategy

DIMS = range(4, 19, 2)
CHANNELS = (3, 13, 21, 40)
OUTPUTS = (1, 10, 100)
MOST_WEIGHTS = 30_000_000


def run(rounds: int) -> Tables:
    rows, probe = [], machine.fma_probe()
    for column, channels in enumerate(CHANNELS):
        for line, dim in enumerate(DIMS):
            outputs = max(1, min(OUTPUTS[(line + column) % 3], MOST_WEIGHTS // (channels << dim)))
            batch = max(1, min(64, 2**18 >> dim))
            workload = Workload(dim, [conv(channels)] * 2, outputs, batch, regression=True)
            rows.append(_measure(workload, probe, rounds if dim < 16 else 3))
    return {"Sweep": rows}


def _measure(workload: Workload, probe: tuple[Call, float], rounds: int) -> Row:
    channels = workload.layers[0]["c_out"]
    calls = {name: _calls(workload, name) for name in strategy.STRATEGIES}
    calls["auto"] = _calls(workload, None)
    # A cliff would show as an awkward count that takes longer than the next round one.
    calls["rounded"] = _calls(dataclasses.replace(workload, layers=[conv(channels // 4 * 4 + 4)] * 2), None)
    row: Row = {"dim": workload.dim, "channels": channels, "outputs": workload.outputs}
    for call in BATCH_CALLS:
        timers = {name: timer(named[call], 0.01) for name, named in calls.items()}
        seconds = interleave({**timers, "limit": timer(probe[0], 0.005)}, rounds)
        at_the_limit = [time * workload.flops(call) / probe[1] for time in seconds["limit"]]
        verb = call.partition("_")[0]
        row[f"{verb}: x FMA limit"] = ratio(at_the_limit, seconds["auto"]).median
        row[f"{verb}: time / best forced"] = max(
            ratio(seconds["auto"], seconds[name]).median for name in strategy.STRATEGIES
        )
        row[f"{verb}: time / rounded up"] = ratio(seconds["auto"], seconds["rounded"]).median
    return row


def _calls(workload: Workload, forced: str | None) -> dict[str, Call]:
    before, strategy.forced = strategy.forced, forced
    try:
        return workload.calls(hcnn)
    finally:
        strategy.forced = before
