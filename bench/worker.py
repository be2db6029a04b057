"""Calls that are timed in a process of their own, so that libraries share no threads, heap or imports."""

import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from bench.timing import Timer, timer
from bench.workloads import Call, Workload

Factory = Callable[[Workload], dict[str, Call]]


class Worker:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def load(self, factory: Factory, workload: Workload) -> None:
        self._connection.send(("load", factory, workload))
        self._connection.recv()

    def start(self, call: str, seconds: float) -> None:
        self._connection.send(("time", call, seconds))

    def finish(self) -> float:
        return float(self._connection.recv())

    def timer(self, call: str, seconds: float = 0.1) -> Timer:
        def read() -> float:
            self.start(call, seconds)
            return self.finish()

        return read

    def peak_megabytes(self) -> float:
        """The peak resident memory beyond what the imports took."""
        self._connection.send(("memory", None, None))
        return self.finish()


@contextmanager
def worker(*modules: str, path: str | None = None, pinned: bool = True) -> Iterator[Worker]:
    """Imports `modules`, looking in `path` first. Pinned workers all take turns on one core."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, modules, path, pinned), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Worker(ours)
    finally:
        process.kill()
        process.join()


def hcnn_calls(workload: Workload) -> dict[str, Call]:
    return workload.calls(import_module("hcnn"))


def peer_calls(workload: Workload) -> dict[str, Call]:
    return workload.calls(import_module("hypercube_cnn"))


def _serve(connection: Connection, modules: tuple[str, ...], path: str | None, pinned: bool) -> None:
    if pinned and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if path is not None:
        sys.path.insert(0, path)
    for name in modules:
        location = str(import_module(name).__file__)
        assert location.startswith(path or ""), f"{name} came from {location}"
    after_imports = _peak_megabytes()
    calls: dict[str, Call] = {}
    timers: dict[Any, Timer] = {}
    while True:
        request, first, second = connection.recv()
        if request == "load":
            calls, timers = first(second), {}
            connection.send(None)
        elif request == "time":
            if (first, second) not in timers:
                timers[first, second] = timer(calls[first], second)
            connection.send(timers[first, second]())
        else:
            connection.send(_peak_megabytes() - after_imports)


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # There, getrusage also counts the parent's memory from before the exec.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
